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

Jobs = list[tuple[Path, list[str]]]
CORTEX_M = ["--target=thumbv7em-none-eabihf", "-isystem/usr/include/newlib"]


def harness() -> Jobs:
    """nnkiln embeds these, and builds them only when it runs an emulator."""
    cpus = {"cortex_m": CORTEX_M, "riscv": ["--target=riscv32-unknown-elf", "-ffreestanding"]}
    return [(path, cpus.get(path.stem, [])) for path in (ROOT / "src/harness").glob("*.c")]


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
    jobs.append([str(ROOT / "src/kernels/isa/neon.c"), *flags, "--target=aarch64-linux-gnu"])
    jobs += [[str(path), *flags, *peers.include_flags()] for path in (ROOT / "bench").glob("*.c")]
    return jobs + [[str(path), *flags, *more] for path, more in harness() + examples()]


def check(arguments: list[str]) -> bool:
    result = subprocess.run(["clang-tidy", "--quiet", *arguments], capture_output=True, text=True)
    if result.returncode:
        print(result.stdout or result.stderr, flush=True)
    return result.returncode == 0


if __name__ == "__main__":
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        sys.exit(not all(list(pool.map(check, commands()))))
