"""Time nnkiln beside ONNX Runtime and OpenVINO, and write the table and chart of the docs.

Every contestant runs through its C API in one process, in turns, after its outputs are checked.
"""

import argparse
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np
import onnx

import nnkiln
import peers
import report
from accuracy import Reference, relative_error
from report import Result
from suite import ROOT, SUITE, Entry, Feed, make_feed

BENCH = ROOT / "bench"
BUILD = ROOT / "build" / "release"
THREADS = (1, 2)
# Peers are only checked for having computed the same thing; OpenVINO's erf and exp are coarse.
PEER_TOLERANCE = 0.05

ADAPTER = """#include "contest.h"
#include "model.h"
static _Alignas(MODEL_ARENA_ALIGN) unsigned char arena[MODEL_ARENA_BYTES];
static const Task *task;
static void run(void) {{ if (model_run(arena, {ports})) give_up("model_run failed"); }}
Run start_generated_c(const Task *t) {{
    task = t;
    model_init(arena);
#if MODEL_THREADS > 1
    static model_thread_pool pool;
    model_start_threads(arena, &pool);
#endif
    return run;
}}
"""


def with_fixed_shapes(entry: Entry, feed: Feed, path: Path) -> Path:
    model = onnx.load(entry.path)
    for port in model.graph.input:
        if port.name in feed:
            for dim, size in zip(
                port.type.tensor_type.shape.dim, feed[port.name].shape, strict=True
            ):
                dim.dim_value = size
    onnx.save(model, path)
    return path


def build_harness(folder: Path) -> list[str]:
    """Returns what a contest links with."""
    sources = [BENCH / name for name in ("contest.c", "peer_onnxruntime.c", "peer_openvino.c")]
    includes = [f"-I{ROOT / 'include'}", f"-I{ROOT / 'src'}", *peers.include_flags()]
    subprocess.run(["cc", "-O2", "-c", *includes, *sources], cwd=folder, check=True)
    libraries = [BUILD / "libnnkiln.a", BUILD / "libnnkiln_runtime.a"]
    objects = map(str, [*folder.glob("*.o"), *libraries])
    return [*objects, *peers.link_flags(folder), "-lcjson", "-lm"]


def build_contest(model: Path, threads: int, reference: Reference, link: list[str]) -> Path:
    folder = model.parent / f"threads{threads}"
    start = time.perf_counter()
    nnkiln.compile(model, folder, threads=threads)
    compiled = time.perf_counter()
    subprocess.run(["cc", "-O2", "-c", *sorted(folder.glob("*.c"))], cwd=folder, check=True)
    print(
        f"compiled in {compiled - start:.2f} s, built in {time.perf_counter() - compiled:.1f} s;",
        end="",
    )
    ports = [f"task->inputs[{i}].data" for i in range(len(reference.feed))]
    ports += [f"task->outputs[{i}].data" for i in range(len(reference.outputs))]
    (folder / "adapter.c").write_text(ADAPTER.format(ports=", ".join(ports)))
    command = ["cc", "-O2", f"-I{BENCH}", f"-I{ROOT / 'include'}", "adapter.c", "-o", "contest"]
    subprocess.run([*command, *folder.glob("*.o"), *link], cwd=folder, check=True)
    return folder


def check_outputs(name: str, data: bytes, reference: Reference) -> None:
    outputs, start = [], 0
    for like in reference.outputs:
        outputs.append(np.frombuffer(data, like.dtype, like.size, start).reshape(like.shape))
        start += like.nbytes
    if name in ("c", "vm"):
        right = not reference.wrong_outputs(outputs)
    else:
        right = max(map(relative_error, outputs, reference.outputs)) < PEER_TOLERANCE
    if not right:
        raise SystemExit(f"{name} gave a wrong result")


def measure(entry: Entry, threads: list[int], rounds: int, link: list[str]) -> list[Result]:
    feed = make_feed(entry)
    results = []
    with tempfile.TemporaryDirectory() as temporary:
        model = with_fixed_shapes(entry, feed, Path(temporary) / "model.onnx")
        reference = Reference(model, feed)
        for count in threads:
            print(f"{entry.name:18} {count}t: ", end="")
            folder = build_contest(model, count, reference, link)
            (folder / "inputs").write_bytes(b"".join(value.tobytes() for value in feed.values()))
            command = [folder / "contest", model, str(count), str(rounds), folder]
            lines = subprocess.check_output(list(map(str, command)), text=True).splitlines()
            times = {name: float(seconds) * 1e3 for name, seconds in map(str.split, lines)}
            for name in times:
                check_outputs(name, (folder / name).read_bytes(), reference)
            results.append(Result(entry.name, count, **times))
            print(
                "",
                *(f"{name} {ms:.4g}" for name, ms in times.items()),
                f"ms: {results[-1].lead:.2f}x",
                flush=True,
            )
    return results


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "models", nargs="*", help="parts of names, or ONNX files; leaves the docs alone"
    )
    parser.add_argument("--threads", type=int, nargs="+", default=list(THREADS))
    parser.add_argument("--rounds", type=int, default=5)
    arguments = parser.parse_args()
    words = [word.lower() for word in arguments.models]
    entries = [e for e in SUITE if not words or any(word in e.name.lower() for word in words)]
    entries += [
        Entry(Path(word).stem, Path(word)) for word in arguments.models if Path(word).is_file()
    ]
    with tempfile.TemporaryDirectory() as folder:
        link = build_harness(Path(folder))
        results = [
            r for e in entries for r in measure(e, arguments.threads, arguments.rounds, link)
        ]
    print(report.summary(results))
    if not words and tuple(arguments.threads) == THREADS:
        report.write_docs(results, peers.versions())


if __name__ == "__main__":
    main()
