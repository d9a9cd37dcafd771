"""Finds the built programs, cross tools and models, and builds generated C."""

import os
import platform
import shutil
import subprocess
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest

from suite import ROOT

BUILD = Path(os.environ.get("NNKILN_BUILD", ROOT / "build" / "release"))
ON_X86 = platform.machine() == "x86_64"
CPU_FLAGS = Path("/proc/cpuinfo").read_text().split()
STRICT = ["-O2", "-Wall", "-Wextra", "-Werror"]


class Cross(NamedTuple):
    """How to build and run generated C for another CPU or system."""

    compiler: str
    flags: list[str]
    emulator: list[str]


def qemu_riscv(bits):
    return ["qemu-riscv64", "-cpu", f"rv64,v=true,vext_spec=v1.0,vlen={bits}"]


# Node 20 sometimes aborts in its fast calls to WASI, once a program has used much memory.
NODE = ["node", "--experimental-wasi-unstable-preview1", "--no-turbo-fast-api-calls"]
CROSS = {
    "aarch64": Cross("aarch64-linux-gnu-gcc", ["-static"], ["qemu-aarch64"]),
    "armv7": Cross("arm-linux-gnueabihf-gcc", ["-static"], ["qemu-arm", "-cpu", "cortex-a8"]),
    "rv64gcv": Cross(
        "clang-19", ["--target=riscv64-linux-gnu", "-static", "-fuse-ld=lld"], qemu_riscv(128)
    ),
    "wasm32": Cross(
        "clang-19",
        ["--target=wasm32-wasi", "-Wl,-z,stack-size=1048576"],
        [*NODE, str(ROOT / "tests/run_wasi.mjs")],
    ),
    "windows": Cross("x86_64-w64-mingw32-gcc", [], ["wine"]),
}


def need(program):
    return shutil.which(program) or pytest.skip(
        f"{program} is not installed; 'make test' does that"
    )


def need_file(path):
    return path if path.exists() else pytest.skip(f"{path} is missing; 'make models' gets it")


def execute(*command, **options):
    result = subprocess.run([str(word) for word in command], capture_output=True, **options)
    assert result.returncode == 0, result.stderr.decode(errors="replace")
    return result.stdout


def cli(*arguments, status=0, **options):
    command = [str(word) for word in (BUILD / "nnkiln", *arguments)]
    result = subprocess.run(command, capture_output=True, text=True, errors="replace", **options)
    assert result.returncode in ((0, 1) if status is None else (status,)), result.stderr
    assert "Sanitizer" not in result.stderr and "runtime error" not in result.stderr
    return result


def launcher(target):
    """The build folder and the emulator, if any, that run a target's code here."""
    if target == "x86-64-v4" and "avx512vl" not in CPU_FLAGS:
        pytest.skip("this CPU has no AVX-512")
    if target in CROSS and (ON_X86 or target != "aarch64"):
        emulator, *options = CROSS[target].emulator
        return need_file(ROOT / "build" / target), [need(emulator), *options]
    if target == "x86-64-v3" and not ON_X86:
        pytest.skip("AVX2 needs an x86-64 host")
    if target == "x86-64-v3" and "avx2" not in CPU_FLAGS:
        return ROOT / "build" / "release", [need("qemu-x86_64"), "-cpu", "max"]
    return BUILD, []


def raw_inputs(feed):
    return b"".join(value.tobytes() for value in feed.values())


def split_outputs(data, like):
    outputs, start = [], 0
    for array in like:
        outputs.append(np.frombuffer(data, array.dtype, array.size, start).reshape(array.shape))
        start += array.nbytes
    assert start == len(data)
    return outputs


MAIN_START = """
#include <model.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#ifdef _WIN32
#include <fcntl.h>
#include <io.h>
static void *aligned(size_t bytes) { return _aligned_malloc(bytes, MODEL_ARENA_ALIGN); }
#else
static void *aligned(size_t bytes) {
    void *memory;
    return posix_memalign(&memory, MODEL_ARENA_ALIGN, bytes) ? NULL : memory;
}
#endif
void *kept;
int main(void) {
#ifdef _WIN32
_setmode(0, _O_BINARY), _setmode(1, _O_BINARY);
#endif
"""


def build_program(folder, feed, outputs, *, compiler="cc", flags=(), before="", dims=None):
    """Builds `model` with a main that reads raw inputs and writes raw outputs."""
    inputs = list(feed.values())
    buffers = [f"b{i}" for i in range(len(inputs) + len(outputs))]
    sizes = [array.nbytes for array in inputs + list(outputs)]
    lines = [f"void *{name} = malloc({size});" for name, size in zip(buffers, sizes, strict=True)]
    for name, size in zip(buffers[: len(inputs)], sizes, strict=False):
        lines.append(f"if (fread({name}, 1, {size}, stdin) != {size}) return 9;")
    if dims:
        lines.append(f"model_dims dims = {{{dims}}};")
    arena_bytes = "model_arena_bytes(&dims)" if dims else "MODEL_ARENA_BYTES"
    lines += [
        f"void *arena = aligned({arena_bytes});",
        f"memset(arena, 0xFF, {arena_bytes});",
        "model_init(arena);",
        before,
        f"int status = model_run(arena, {'&dims, ' if dims else ''}{', '.join(buffers)});",
    ]
    for name, size in list(zip(buffers, sizes, strict=True))[len(inputs) :]:
        lines.append(f"fwrite({name}, 1, {size}, stdout);")
    lines += [f"free({name});" for name in buffers]
    main = folder.parent / "main.c"
    body = "\n".join(lines)
    main.write_text(f"{MAIN_START}{body}\nkept = arena;\nreturn status;\n}}\n")
    program = folder.parent / ("program.exe" if "mingw" in compiler else "program")
    sources = sorted(folder.glob("*.c"))
    execute(need(compiler), *STRICT, *flags, "-I", folder, main, *sources, "-lm", "-o", program)
    return program


def run_program(program, feed, like, emulator=()):
    return split_outputs(execute(*emulator, program, input=raw_inputs(feed)), like)


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def run_main(folder, source, *flags):
    """Builds `source` with the generated C in `folder`, and returns what it prints."""
    main, program = folder.parent / "main.c", folder.parent / "program"
    main.write_text(source)
    sources = sorted(folder.glob("*.c"))
    execute(need("cc"), *STRICT, *flags, "-I", folder, main, *sources, "-lm", "-o", program)
    return execute(program).decode()
