"""Run the makers' own magika and rapidocr on ONNX Runtime, and with nnkiln in its place."""

import argparse
import importlib
import json
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from statistics import median
from typing import Any

from PIL import Image, ImageDraw, ImageFont

ROOT = Path(__file__).resolve().parent.parent
LINES = ["Invoice 2041, due 17 March", "Three crates of apples", "Total: 148.50", "Thank you!"]
ROUNDS = 3


def magika() -> Callable[[], list[str]]:
    classifier = importlib.import_module("magika").Magika()
    files = sorted(
        path
        for folder in ("docs", "cmake", "examples", "bench")
        for path in (ROOT / folder).rglob("*.*")
        if "__pycache__" not in path.parts
    )
    return lambda: [str(result.output.label) for result in classifier.identify_paths(files)]


def rapidocr() -> Callable[[], list[str]]:
    reader = importlib.import_module("rapidocr").RapidOCR(params={"Global.log_level": "error"})
    picture = Image.new("RGB", (640, 320), "white")
    for row, line in enumerate(LINES):
        ImageDraw.Draw(picture).text((30, 30 + 70 * row), line, "black", ImageFont.load_default(36))
    return lambda: list(reader(picture).txts)


PACKAGES = {"magika": magika, "rapidocr": rapidocr}


def measure(package: str, runtime: str) -> dict[str, Any]:
    start = time.perf_counter()
    sys.modules["onnxruntime"] = importlib.import_module(runtime)
    job = PACKAGES[package]()
    answers, first, times = job(), time.perf_counter() - start, []
    for _ in range(5):
        start = time.perf_counter()
        job()
        times.append(time.perf_counter() - start)
    return {"answers": answers, "first": first, "later": median(times)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--one", nargs=2, metavar=("PACKAGE", "RUNTIME"))
    if one := parser.parse_args().one:
        print(json.dumps(measure(*one)))
        return
    for package in PACKAGES:
        runs: dict[str, list[Any]] = {"onnxruntime": [], "nnkiln": []}
        for runtime in [*runs] * ROUNDS:
            command = [sys.executable, __file__, "--one", package, runtime]
            runs[runtime].append(json.loads(subprocess.check_output(command)))
        theirs, ours = (results[0]["answers"] for results in runs.values())
        same = sum(a == b for a, b in zip(ours, theirs, strict=True))
        print(f"{package}: {same} of {len(theirs)} answers are the same")
        for runtime, results in runs.items():
            first, later = (1e3 * median(r[key] for r in results) for key in ("first", "later"))
            print(f"  {runtime}: {first:.0f} ms to import, load and answer, then {later:.0f} ms")


if __name__ == "__main__":
    main()
