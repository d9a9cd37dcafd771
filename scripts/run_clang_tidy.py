"""Run clang-tidy on every C file of the project."""

import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
BUILD = ROOT / "build" / "release"
sys.path.append(str(ROOT / "bench"))

RISCV = "--target=riscv64-linux-gnu"
WASI = "--target=wasm32-wasi"
WINDOWS = "--target=x86_64-w64-mingw32"
# Only clang-tidy 19 has the intrinsics for RISC-V. It takes them for our own reserved names, and
# has two checks of style that the usual release lacks.
LATER_TIDY = [
    "clang-tidy-19",
    "--checks=-bugprone-reserved-identifier,-bugprone-assignment-in-if-condition,"
    "-bugprone-switch-missing-default-case",
]
# Files with code that the host's build leaves out, and the flags that reach it.
OTHER_SYSTEMS = [
    ("kernels/isa/neon.c", "--target=aarch64-linux-gnu"),
    ("kernels/isa/neon32.c", "--target=arm-linux-gnueabihf", "-mfpu=neon"),
    ("kernels/isa/rvv.c", RISCV),
    ("kernels/isa/simd128.c", WASI),
    ("base/jump.c", WASI, "-mexception-handling"),
    ("base/system.c", WINDOWS),
    ("vm/instance.c", WINDOWS),
]

Jobs = list[tuple[Path, list[str]]]
CORTEX_M = ["--target=thumbv7em-none-eabihf", "-isystem/usr/include/newlib"]


def harness() -> Jobs:
    """nnkiln embeds these, and builds them only when it runs an emulator."""
    cpus = {"cortex_m": CORTEX_M, "riscv": ["--target=riscv32-unknown-elf", "-ffreestanding"]}
    return [(path, cpus.get(path.stem, [])) for path in (ROOT / "src/harness").glob("*.c")]


def device() -> Jobs:
    """These are built only as the sources that `nnkiln runtime` writes."""
    return [(path, ["-DNK_DEVICE=1"]) for path in (ROOT / "src/device").glob("*.c")]


def cores() -> Jobs:
    """Only generated C has these, so each stands in for the host's in the same kernels."""
    kernels = ROOT / "src/kernels"
    helium = ["--target=thumbv8.1m.main-none-eabihf", "-mcpu=cortex-m55", *CORTEX_M[1:]]
    return [
        (kernels / "isa/micro.c", [*CORTEX_M, f"-include{kernels}/cores/dsp.h"]),
        (kernels / "isa/micro.c", [*helium, f"-include{kernels}/cores/helium.h"]),
        (kernels / "isa/generic.c", [*helium, f"-include{kernels}/simd/mve.h"]),
    ]


def header_of(model: Path, *options: str) -> str:
    """The flag that finds the model's generated header."""
    folder = BUILD / "lint-demo"
    command = [str(BUILD / "nnkiln"), "compile", str(model), "-o", str(folder), *options]
    subprocess.run(command, check=True, capture_output=True)
    return f"-I{folder}"


def examples() -> Jobs:
    from suite import MODELS

    digits = header_of(ROOT / "examples/digits/digits.onnx")
    model = MODELS / "tflm-micro-speech/micro_speech_quantized.tflite"
    speech = header_of(model, "--name=speech", "--target=cortex-m4", "--io=arena")
    flags = {
        "digits": [digits],
        "firmware": [speech, *CORTEX_M],
        "web": [digits, "--target=wasm32", "-ffreestanding"],
    }
    return [(path, flags[path.parent.name]) for path in (ROOT / "examples").glob("*/*.c")]


def commands() -> list[list[str]]:
    import peers

    built = [
        Path(entry["file"]) for entry in json.loads((BUILD / "compile_commands.json").read_text())
    ]
    jobs = [
        ["-p", str(BUILD), str(path)] for path in sorted(set(built)) if BUILD not in path.parents
    ]
    flags = ["--", "-std=c11", "-D_GNU_SOURCE", f"-I{ROOT / 'src'}", f"-I{ROOT / 'include'}"]
    jobs += [[str(ROOT / "src" / path), *flags, *options] for path, *options in OTHER_SYSTEMS]
    jobs += [[str(path), *flags, *peers.include_flags()] for path in (ROOT / "bench").glob("*.c")]
    return jobs + [
        [str(path), *flags, *more] for path, more in harness() + cores() + device() + examples()
    ]


def check(arguments: list[str]) -> bool:
    program = LATER_TIDY if RISCV in arguments else ["clang-tidy"]
    result = subprocess.run([*program, "--quiet", *arguments], capture_output=True, text=True)
    if result.returncode:
        print(result.stdout or result.stderr, flush=True)
    return result.returncode == 0


if __name__ == "__main__":
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        sys.exit(not all(list(pool.map(check, commands()))))
