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
    demo = BUILD / "lint-demo"
    model = ROOT / "examples/digits/digits.onnx"
    subprocess.run(
        [BUILD / "nnkiln", "compile", model, "-o", demo], check=True, capture_output=True
    )
    return [*jobs, [str(ROOT / "examples/digits/main.c"), *flags, f"-I{demo}"]]


def check(arguments: list[str]) -> bool:
    result = subprocess.run(["clang-tidy", "--quiet", *arguments], capture_output=True, text=True)
    if result.returncode:
        print(result.stdout or result.stderr, flush=True)
    return result.returncode == 0


if __name__ == "__main__":
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        sys.exit(not all(list(pool.map(check, commands()))))
