"""Memory and instructions on the emulated microcontrollers, for docs/microcontrollers.md."""

import json
import re
import subprocess
from typing import Any

import page
from suite import MODELS, ROOT

NNKILN = ROOT / "build/release/nnkiln"
TINY = {
    "keyword spotting": "mlperf-kws/kws_ref_model.tflite",
    "ResNet-8": "mlperf-resnet/pretrainedResnet_quant.tflite",
    "visual wake words": "mlperf-vww/vww_96_int8.tflite",
    "anomaly detection": "mlperf-ad/ad01_int8.tflite",
}
CORES = {
    "M4": "cortex-m4",
    "M4, ISO C": "cortex-m0plus --cpu cortex-m4",
    "M55": "cortex-m55",
    "M55, ISO C": "cortex-m0plus --cpu cortex-m55",
    "M0+": "cortex-m0plus",
    "RV32IMC": "rv32imc",
}


def bench(model: str, options: str) -> "subprocess.CompletedProcess[str]":
    words = f"--json --io arena --target {options}".split()
    return subprocess.run([NNKILN, "bench", MODELS / model, *words], capture_output=True, text=True)


def figures(model: str, options: str, *keys: str) -> list[str]:
    result = bench(model, options)
    result.check_returncode()
    report: dict[str, Any] = json.loads(result.stdout)
    return [f"{report[key]:,}" for key in keys]


def memory_row(model: str) -> list[str]:
    [least] = re.findall(r"the least is (\d+)", bench(model, "cortex-m4 --ram-limit 1").stderr)
    return [
        *figures(model, "cortex-m4", "ram_bytes", "stack_bytes", "flash_bytes", "instructions"),
        *figures(model, "cortex-m4 --ram-limit 1M", "ram_bytes", "instructions"),
        f"{int(least):,}",
        *figures(model, "cortex-m4 --optimize size", "flash_bytes", "instructions"),
    ]


def main() -> None:
    heads = ["Model", "RAM", "Of it, stack", "Flash", "Instructions"]
    heads += ["Fastest plan: RAM", "Instructions", "Least limit", "For size: flash", "Instructions"]
    rows = [[name, *memory_row(model)] for name, model in TINY.items()]
    page.write("memory", page.table(heads, rows), name="microcontrollers.md")
    rows = [
        [name, *(figures(model, core, "instructions")[0] for core in CORES.values())]
        for name, model in TINY.items()
    ]
    page.write("cores", page.table(["Model", *CORES], rows), name="microcontrollers.md")


if __name__ == "__main__":
    main()
