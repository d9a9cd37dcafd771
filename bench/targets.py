"""Count the instructions of real models on each vector target, beside the ISO C kernels."""

import argparse
import json
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import onnx

import mobilenet_v1
import page
from suite import MODELS, ROOT

FLOAT_MODELS = {
    "ResNet-8": MODELS / "mlperf-resnet/pretrainedResnet.tflite",
    "wake words": MODELS / "mlperf-vww/vww_96_float.tflite",
    "YuNet": MODELS / "yunet/yunet_n_320_320.onnx",
}
BYTE_MODELS = {
    "ResNet-8": MODELS / "mlperf-resnet/pretrainedResnet_quant.tflite",
    "wake words": MODELS / "mlperf-vww/vww_96_int8.tflite",
    "keywords": MODELS / "mlperf-kws/kws_ref_model.tflite",
}
CPUS = ["aarch64", "cortex-a53", "armv7", "rv64gcv", "wasm32"]


def measure(model: Path, *options: str) -> dict[str, int]:
    command = [str(ROOT / "build/release/nnkiln"), "bench", str(model), "--json", *options]
    result: dict[str, int] = json.loads(subprocess.check_output([*command, "--timeout", "600"]))
    return result


def millions(model: Path, *options: str) -> float:
    return measure(model, *options)["instructions"] / 1e6


def beside_generic(name: str, model: Path, cpu: str) -> list[str | float]:
    tuned, generic = (millions(model, "--cpu", cpu, *more) for more in ([], ["--target=generic"]))
    return [name, f"`{cpu}`", tuned, generic, f"{generic / tuned:.1f}x"]


def targets_table(pool: ThreadPoolExecutor) -> str:
    # The second CPU differs from the first only in its instructions for bytes.
    cases = [
        (f"{name}, {kind}", model, cpu)
        for kind, models in [("float32", FLOAT_MODELS), ("int8", BYTE_MODELS)]
        for name, model in models.items()
        for cpu in CPUS
        if kind == "int8" or cpu != "cortex-a53"
    ]
    rows = pool.map(lambda case: beside_generic(*case), cases)
    return page.table(["Model", "CPU", "Target", "`generic`", "Ratio"], rows)


def options_table(pool: ThreadPoolExecutor, mobilenet: Path) -> str:
    def row(name: str, model: Path, options: str) -> list[str | float]:
        result = measure(model, "--target=aarch64", *options.split())
        label = f"`{options}`" if options else "none"
        return [name, label, result["instructions"] / 1e6, f"{result['weight_bytes']:,}"]

    choices = ["", "--optimize size", "--precision f16", "--precision bf16"]
    cases = [("MobileNetV1", mobilenet, options) for options in choices]
    cases += [("ResNet-8", FLOAT_MODELS["ResNet-8"], options) for options in choices]
    cases += [("wake words, int8", BYTE_MODELS["wake words"], options) for options in choices[:2]]
    rows = pool.map(lambda case: row(*case), cases)
    return page.table(["Model", "Options", "Instructions", "Bytes of weights"], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jobs", type=int, default=2)
    with ThreadPoolExecutor(parser.parse_args().jobs) as pool, tempfile.TemporaryDirectory() as own:
        mobilenet = Path(own) / "mobilenet_v1.onnx"
        onnx.save(mobilenet_v1.build(), mobilenet)
        page.write("vector targets", targets_table(pool), name="targets.md")
        page.write("AArch64 options", options_table(pool, mobilenet), name="targets.md")


if __name__ == "__main__":
    main()
