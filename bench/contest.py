"""Builds and runs contest.c, in which contestants take turns on one model through their C APIs."""

import os
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Literal

import numpy as np
import onnx

import nnkiln
import peers
from accuracy import Array, QuantizedReference, Reference, TfliteReference, distance, relative_error
from suite import ROOT, Feed

BENCH = ROOT / "bench"
INCLUDES = [f"-I{folder}" for folder in (BENCH, ROOT / "include", ROOT / "src")]
PEERS = ("onnxruntime", "openvino")
# Peers are only checked for having computed the same thing; OpenVINO's erf and exp are coarse.
PEER_TOLERANCE = 0.05
# Their integer kernels round in other ways, and the differences grow from layer to layer.
INTEGER_PEER_DISTANCE = 0.5

ADAPTER = """#include "contest.h"
#include "model.h"
static _Alignas(MODEL_ARENA_ALIGN) unsigned char arena[MODEL_ARENA_BYTES];
static const Task *task;
static void run(void) {{ if (model_run(arena, {ports})) give_up("model_run failed"); }}
Run start_c(Task *given) {{
    task = given;
    model_init(arena);
#if MODEL_THREADS > 1
    static model_thread_pool pool;
    model_start_threads(arena, &pool);
#endif
    return run;
}}
"""

Model = onnx.ModelProto | Path

_objects = tempfile.TemporaryDirectory()


@dataclass(frozen=True)
class Setting:
    threads: int = 1
    precision: Literal["f32", "bf16"] = "f32"
    quantized: bool = False
    avx2_only: bool = False

    @property
    def target(self) -> str | None:
        return "x86-64-v3" if self.avx2_only else None


@cache
def _link_flags(source: str) -> list[str]:
    folder = Path(_objects.name)
    command = ["cc", "-O2", "-D_GNU_SOURCE", "-c", *INCLUDES, *peers.include_flags()]
    subprocess.run([*command, BENCH / f"{source}.c"], cwd=folder, check=True)
    peer = source.removeprefix("contestant_")
    library = peers.link_flags(peer, folder) if peer in peers.TITLES else []
    return [str(folder / f"{source}.o"), *library]


def _describe(ports: Feed) -> str:
    lines = [str(len(ports))]
    for name, x in ports.items():
        numbers = [onnx.helper.np_dtype_to_tensor_dtype(x.dtype), x.ndim, *x.shape]
        lines.append(" ".join(map(str, [*numbers, name])))
    return "\n".join(lines) + "\n"


def _with_fixed_shapes(model: onnx.ModelProto, feed: Feed) -> onnx.ModelProto:
    for port in model.graph.input:
        sizes = feed[port.name].shape if port.name in feed else ()
        for dim, size in zip(port.type.tensor_type.shape.dim, sizes, strict=False):
            dim.dim_value = size
    return model


class Contest:
    """One model with fixed shapes, in a folder of its own."""

    reference: Reference | QuantizedReference | TfliteReference

    def __init__(self, model: Model, feed: Feed, setting: Setting, folder: Path) -> None:
        self.folder, self.setting, self.feed = folder, setting, feed
        if isinstance(model, Path) and model.suffix == ".tflite":
            self.model = model.resolve()
            self.reference = TfliteReference(model, feed)
        else:
            self.model = folder / "model.onnx"
            proto = onnx.load(model) if isinstance(model, Path) else model
            onnx.save(_with_fixed_shapes(proto, feed), self.model)
            self.reference = (QuantizedReference if setting.quantized else Reference)(
                self.model, feed
            )
        module, shapes = folder / "model.nnk", {name: x.shape for name, x in feed.items()}
        nnkiln.compile(self.model, module, shapes=shapes, precision=setting.precision)
        names = [port.name for port in nnkiln.InferenceSession(module).get_outputs()]
        outputs = dict(zip(names, self.reference.outputs, strict=True))
        (folder / "ports").write_text(_describe(feed) + _describe(outputs))
        (folder / "inputs").write_bytes(b"".join(value.tobytes() for value in feed.values()))

    def _generated_objects(self) -> list[str]:
        folder, setting = self.folder / "generated", self.setting
        nnkiln.compile(
            self.folder / "model.nnk", folder, threads=setting.threads, target=setting.target
        )
        ports = [f"task->inputs.tensors[{i}].data" for i in range(len(self.feed))]
        ports += [f"task->outputs.tensors[{i}].data" for i in range(len(self.reference.outputs))]
        (folder / "adapter.c").write_text(ADAPTER.format(ports=", ".join(ports)))
        sources = sorted(folder.glob("*.c"))
        subprocess.run(["cc", "-O2", "-c", *INCLUDES, *sources], cwd=folder, check=True)
        return [str(source.with_suffix(".o")) for source in sources]

    def build(self, contestants: Sequence[str]) -> Path:
        program = self.folder / "-".join(["contest", *contestants])
        flags = list(_link_flags("contest"))
        for name in contestants:
            flags += self._generated_objects() if name == "c" else _link_flags(f"contestant_{name}")
        runtime = ROOT / "build" / "release" / "libnnkiln_runtime.a"
        subprocess.run(["cc", "-o", program, *flags, runtime, "-lm"], check=True)
        return program

    def run(self, program: Path, rounds: int, seconds: float = 0.1) -> dict[str, float]:
        setting = self.setting
        arguments = [setting.threads, setting.precision, setting.target or "", rounds, seconds]
        limit = {"ONEDNN_MAX_CPU_ISA": "AVX2"} if setting.avx2_only else {}
        command = [str(word) for word in (program, *arguments, self.model)]
        environment = os.environ | limit
        done = subprocess.run(
            command, cwd=self.folder, env=environment, text=True, capture_output=True
        )
        if done.returncode:
            raise SystemExit(f"{done.stderr}{program.name} ended with status {done.returncode}")
        return {name: float(value) for name, value in map(str.split, done.stdout.splitlines())}

    def _outputs(self, name: str) -> list[Array]:
        data, outputs, start = (self.folder / name).read_bytes(), [], 0
        for like in self.reference.outputs:
            outputs.append(np.frombuffer(data, like.dtype, like.size, start).reshape(like.shape))
            start += like.nbytes
        return outputs

    def error(self, name: str) -> float:
        return max(map(relative_error, self._outputs(name), self.reference.outputs))

    def distance(self, name: str) -> float:
        return max(map(distance, self._outputs(name), self.reference.outputs))

    def check(self, name: str) -> None:
        if name in peers.TITLES and self.setting.quantized:
            right = self.distance(name) < INTEGER_PEER_DISTANCE
        elif name in peers.TITLES:
            right = self.error(name) < PEER_TOLERANCE
        else:
            right = name == "memcpy" or not self.reference.wrong_outputs(self._outputs(name))
        if not right:
            raise SystemExit(f"{name} gave a wrong result")

    def milliseconds(
        self, contestants: Sequence[str], rounds: int, seconds: float = 0.1
    ) -> dict[str, float]:
        """In bfloat16 there is no right result, so the caller compares errors."""
        times = self.run(self.build(contestants), rounds, seconds)
        if isinstance(self.reference, QuantizedReference):
            self.reference.peers = [self._outputs(name) for name in times if name in peers.TITLES]
        for name in times if self.setting.precision == "f32" else []:
            self.check(name)
        return {name: 1e3 * value for name, value in times.items()}


@contextmanager
def contest_on(model: Model, feed: Feed, setting: Setting) -> Iterator[Contest]:
    with tempfile.TemporaryDirectory() as folder:
        yield Contest(model, feed, setting, Path(folder))
