"""Time the suite's products and convolutions on an OpenCL device, beside CLBlast.

Both work on buffers of one context, each in its own layout. CLBlast counts at its fastest routine,
with its own parameters or with those that its tuners left in the folder of --clblast-tuning.
"""

import argparse
import ctypes
import json
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from statistics import geometric_mean, median
from typing import Any, NamedTuple

import numpy as np
import onnx
import pyopencl as cl
from onnx import helper, numpy_helper

import nnkiln
import page
from accuracy import Array, relative_error
from suite import EXPORTED_MODELS, Entry, chosen

ROW_MAJOR, AS_IS, CORRELATION, SINGLE = 101, 111, 151, 32
CRASHING_PATCH_BYTES = (
    100e6  # on PoCL, CLBlast's Xgemm kernel faults on an im2col matrix this large
)
Run = Callable[[], object]


class Layer(NamedTuple):
    """A matrix product is a convolution of one row of pixels."""

    height: int
    width: int
    inputs: int
    outputs: int
    kernel: int = 1
    stride: int = 1
    pad: int = 0

    @property
    def result(self) -> tuple[int, int]:
        reach = 2 * self.pad - self.kernel
        return (self.height + reach) // self.stride + 1, (self.width + reach) // self.stride + 1

    @property
    def is_product(self) -> bool:
        return self.kernel == self.stride == 1

    @property
    def patch_bytes(self) -> int:
        return 4 * self.result[0] * self.result[1] * self.inputs * self.kernel**2

    @property
    def flops(self) -> float:
        return 2.0 * self.result[0] * self.result[1] * self.inputs * self.outputs * self.kernel**2


def layers_of(entry: Entry) -> Iterator[Layer]:
    """CLBlast has no grouped convolution, so those are left out."""
    graph = onnx.shape_inference.infer_shapes(onnx.load(entry.path), data_prop=True).graph
    shapes = {
        value.name: [dim.dim_value for dim in value.type.tensor_type.shape.dim]
        for value in [*graph.input, *graph.value_info]
    }
    weights = {tensor.name: list(tensor.dims) for tensor in graph.initializer}
    for node in graph.node:
        given = {a.name: helper.get_attribute_value(a) for a in node.attribute}
        if node.op_type not in ("Conv", "MatMul", "Gemm") or node.input[1] not in weights:
            continue
        x, w = shapes.get(node.input[0], [0]), weights[node.input[1]]
        if node.op_type == "Conv" and given.get("group", 1) == 1 and all(x):
            yield Layer(x[2], x[3], w[1], w[0], w[2], given["strides"][0], given["pads"][0])
        elif node.op_type != "Conv" and all(x):
            inputs, outputs = w[::-1] if given.get("transB") else w
            yield Layer(1, int(np.prod(x[:-1])), inputs, outputs)


def model_of(layer: Layer, weights: Array) -> bytes:
    nodes = [
        helper.make_node("Transpose", ["x"], ["planes"], perm=[0, 3, 1, 2]),
        helper.make_node(
            "Conv", ["planes", "w"], ["sums"], strides=[layer.stride] * 2, pads=[layer.pad] * 4
        ),
        helper.make_node("Transpose", ["sums"], ["y"], perm=[0, 2, 3, 1]),
    ]
    x = helper.make_tensor_value_info(
        "x", onnx.TensorProto.FLOAT, [1, layer.height, layer.width, layer.inputs]
    )
    graph = helper.make_graph(
        nodes,
        "layer",
        [x],
        [onnx.ValueInfoProto(name="y")],
        [numpy_helper.from_array(weights, "w")],
    )
    return bytes(
        helper.make_model(graph, opset_imports=[helper.make_opsetid("", 19)]).SerializeToString()
    )


class Bench:
    def __init__(self, folder: Path, tuning: Path | None) -> None:
        self.folder = folder
        default = next(device.name for device in nnkiln.devices() if device.is_default)
        devices = [device for platform in cl.get_platforms() for device in platform.get_devices()]
        self.device = next(device for device in devices if device.name == default)
        self.queue = cl.CommandQueue(cl.Context([self.device]))
        self.clblast = ctypes.CDLL("libclblast.so.1")
        self.tuned_clblast = self._tuned_copy(tuning) if tuning else None

    def _tuned_copy(self, tuning: Path) -> ctypes.CDLL:
        """Parameters belong to the library, so a second copy of it takes the tuned ones."""
        maps = Path("/proc/self/maps").read_text().split()
        copy = self.folder / "tuned_clblast.so"
        copy.write_bytes(Path(next(word for word in maps if "libclblast" in word)).read_bytes())
        library = ctypes.CDLL(str(copy))
        results = [json.loads(path.read_text()) for path in tuning.glob("clblast_*.json")]
        for result in sorted(results, key=lambda result: -float(result["best_time"])):
            pairs = [
                word.split("=")
                for word in result["best_parameters"].split()
                if "PRECISION" not in word
            ]
            names = (ctypes.c_char_p * len(pairs))(*(name.encode() for name, _ in pairs))
            values = (ctypes.c_size_t * len(pairs))(*(int(value) for _, value in pairs))
            kernel = result["best_kernel"].removesuffix("TN").removesuffix("Normal").encode()
            status = library.CLBlastOverrideParameters(
                ctypes.c_void_p(self.device.int_ptr),
                kernel,
                SINGLE,
                ctypes.c_size_t(len(pairs)),
                names,
                values,
            )
            assert status == 0, f"CLBlast refused the tuning of {kernel}: {status}"
        return library

    def buffer(self, array: Array) -> cl.Buffer:
        return cl.Buffer(
            self.queue.context, cl.mem_flags.COPY_HOST_PTR, hostbuf=np.ascontiguousarray(array)
        )

    def read(self, buffer: cl.Buffer, *shape: int) -> Array:
        array = np.empty(shape, np.float32)
        cl.enqueue_copy(self.queue, array, buffer)
        return array

    def ours(self, layer: Layer, weights: Array, x: cl.Buffer, y: cl.Buffer) -> tuple[Run, Run]:
        """Returns what runs the layer, and what closes it."""
        folder = Path(tempfile.mkdtemp(dir=self.folder))
        result = nnkiln.compile(
            model_of(layer, weights), folder, name="model", target="opencl", weights="incbin"
        )
        sources = [str(path) for path in folder.glob("*.c")]
        subprocess.run(
            ["cc", "-O1", "-shared", "-fPIC", *sources, "-o", folder / "model.so"], check=True
        )
        library, memory = (
            ctypes.CDLL(str(folder / "model.so")),
            np.zeros((result.arena_bytes or 0) + 64, np.uint8),
        )
        arena = ctypes.c_void_p(memory.ctypes.data + -memory.ctypes.data % 64)
        library.model_init(arena)
        assert (
            library.model_open(arena, (ctypes.c_void_p * 4)(None, None, self.queue.int_ptr, None))
            == 0
        )
        ports = [ctypes.c_void_p(buffer.int_ptr) for buffer in (x, y)]
        return lambda: library.model_enqueue(arena, *ports), lambda: (
            library.model_close(arena),
            memory,
        )

    def call(self, function: Any, *arguments: int | float | cl.Buffer) -> None:
        """Enums take a register as sizes do."""
        values = [
            ctypes.c_void_p(a.int_ptr)
            if isinstance(a, cl.Buffer)
            else ctypes.c_float(a)
            if isinstance(a, float)
            else ctypes.c_size_t(a)
            for a in arguments
        ]
        status = function(*values, ctypes.byref(ctypes.c_void_p(self.queue.int_ptr)), None)
        assert status == 0, f"{function.__name__} failed: {status}"

    def routines(
        self, blast: ctypes.CDLL, layer: Layer, w: cl.Buffer, x: cl.Buffer, y: cl.Buffer
    ) -> Iterator[Run]:
        """Each takes and gives planes."""
        pixels, depth, outputs = (
            layer.result[0] * layer.result[1],
            layer.inputs * layer.kernel**2,
            layer.outputs,
        )
        window = [
            layer.inputs,
            layer.height,
            layer.width,
            *[layer.kernel] * 2,
            *[layer.pad] * 2,
            *[layer.stride] * 2,
            1,
            1,
        ]
        patches = x if layer.is_product else self.buffer(np.zeros((depth, pixels), np.float32))

        def by_gemm() -> None:
            if not layer.is_product:
                self.call(blast.CLBlastSim2col, CORRELATION, *window, x, 0, patches, 0)
            self.call(
                blast.CLBlastSgemm,
                ROW_MAJOR,
                AS_IS,
                AS_IS,
                outputs,
                pixels,
                depth,
                1.0,
                w,
                0,
                depth,
                patches,
                0,
                pixels,
                0.0,
                y,
                0,
                pixels,
            )

        yield by_gemm
        if not layer.is_product:
            yield lambda: self.call(
                blast.CLBlastSconvgemm, CORRELATION, *window, outputs, 1, x, 0, w, 0, y, 0
            )
        if pixels == 1 and layer.is_product:
            yield lambda: self.call(
                blast.CLBlastSgemv,
                ROW_MAJOR,
                AS_IS,
                outputs,
                depth,
                1.0,
                w,
                0,
                depth,
                x,
                0,
                1,
                0.0,
                y,
                0,
                1,
            )

    def seconds(self, run: Run, repeats: int) -> float:
        start = time.perf_counter()
        for _ in range(repeats):
            run()
        self.queue.finish()
        return (time.perf_counter() - start) / repeats

    def measure(self, layer: Layer, rounds: int) -> tuple[float, float]:
        """Our time and CLBlast's, in turns, once both have given the same answer."""
        random = np.random.default_rng(0)
        planes = random.standard_normal((layer.inputs, layer.height, layer.width), np.float32)
        weights = random.standard_normal(
            (layer.outputs, layer.inputs, layer.kernel, layer.kernel), np.float32
        )
        nothing = np.zeros((*layer.result, layer.outputs), np.float32)
        x, y = self.buffer(planes.transpose(1, 2, 0)), self.buffer(nothing)
        ours, close = self.ours(layer, weights, x, y)
        runs = [ours]
        self.seconds(ours, 1)
        expected = self.read(y, *nothing.shape).transpose(2, 0, 1)
        for blast in filter(None, [self.clblast, self.tuned_clblast]):
            result = self.buffer(nothing)
            for run in self.routines(
                blast, layer, self.buffer(weights), self.buffer(planes), result
            ):
                cl.enqueue_copy(self.queue, result, nothing)
                self.seconds(run, 1)
                assert relative_error(self.read(result, *expected.shape), expected) < 1e-4, layer
                runs.append(run)
        repeats = [min(max(int(0.02 / self.seconds(run, 1)), 1), 100) for run in runs]
        times = [
            [self.seconds(run, n) for run, n in zip(runs, repeats, strict=True)]
            for _ in range(rounds)
        ]
        close()
        medians = [median(column) for column in zip(*times, strict=True)]
        return medians[0], min(medians[1:])


def summary(kind: str, results: dict[Layer, tuple[float, float]]) -> list[str | float]:
    leads = [theirs / ours for ours, theirs in results.values()]
    rates = [
        geometric_mean(layer.flops / times[i] / 1e9 for layer, times in results.items())
        for i in (0, 1)
    ]
    return [kind, str(len(leads)), *rates, page.mean_lead(leads), f"{min(leads):.2f}x"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "models", nargs="*", help="parts of names, or ONNX files; leaves the docs alone"
    )
    parser.add_argument("--clblast-tuning", type=Path)
    parser.add_argument("--rounds", type=int, default=5)
    arguments = parser.parse_args()
    layers = sorted(
        {layer for entry in chosen(arguments.models, EXPORTED_MODELS) for layer in layers_of(entry)}
    )
    layers = [layer for layer in layers if layer.patch_bytes < CRASHING_PATCH_BYTES]
    results = {}
    with tempfile.TemporaryDirectory() as folder:
        bench = Bench(Path(folder), arguments.clblast_tuning)
        for layer in layers:
            ours, theirs = results[layer] = bench.measure(layer, arguments.rounds)
            print(
                *layer, f"{layer.flops / ours / 1e9:.0f} GFLOP/s, {theirs / ours:.1f}x", flush=True
            )
    kinds = {"matmul and 1x1 convolution": True, "other convolutions": False}
    groups = {
        kind: {x: results[x] for x in layers if x.is_product == is_product}
        for kind, is_product in kinds.items()
    }
    heads = ["Layers", "Shapes", "nnkiln GFLOP/s", "CLBlast GFLOP/s", "Mean lead", "Least lead"]
    table = page.table(heads, [summary(kind, group) for kind, group in groups.items() if group])
    print(table)
    if not arguments.models:
        page.write("layers", table, name="opencl.md")


if __name__ == "__main__":
    main()
