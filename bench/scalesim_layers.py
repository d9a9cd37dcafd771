"""Runs SCALE-Sim on convolutions with ample memory. It lives in an environment of its own."""

import csv
import subprocess
import tempfile
from pathlib import Path
from typing import NamedTuple

CONFIGURATION = """
[general]
run_name = run
[run_presets]
InterfaceBandwidth = CALC
UseRamulatorTrace = False
[architecture_presets]
ArrayHeight = {rows}
ArrayWidth = {cols}
Dataflow = {dataflow}
IfmapSramSzkB = 4096
FilterSramSzkB = 4096
OfmapSramSzkB = 4096
IfmapOffset = 0
FilterOffset = 10000000
OfmapOffset = 20000000
ReadRequestBuffer = 32
WriteRequestBuffer = 32
[layout]
IfmapCustomLayout = False
FilterCustomLayout = False
IfmapSRAMBankBandwidth = 10
IfmapSRAMBankNum = 10
IfmapSRAMBankPort = 2
FilterSRAMBankBandwidth = 10
FilterSRAMBankNum = 10
FilterSRAMBankPort = 2
[sparsity]
SparsitySupport = false
"""
PROGRAM = """
from scalesim.scale_sim import scalesim
scalesim(True, False, "run.cfg", "layers.csv", "layout.csv").run_scale(".")
"""


class Layer(NamedTuple):
    """The height and width include any padding."""

    height: int
    width: int
    kernel: int
    inputs: int
    outputs: int
    stride: int


def compute_cycles(
    python: Path, layers: list[Layer], array: dict[str, int | str], timeout: float | None = None
) -> list[int]:
    """Each layer's total less its stalls."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        rows = [
            f"l{i},{x.height},{x.width},{x.kernel},{x.kernel},{x.inputs},{x.outputs},{x.stride},"
            for i, x in enumerate(layers)
        ]
        (folder / "run.cfg").write_text(CONFIGURATION.format(**array))
        (folder / "layers.csv").write_text("\n".join(["heads", *rows]))
        (folder / "layout.csv").write_text("heads\n")
        subprocess.run([python.absolute(), "-c", PROGRAM], cwd=folder, check=True, timeout=timeout)
        with (folder / "run/COMPUTE_REPORT.csv").open() as file:
            report = list(csv.DictReader(file, skipinitialspace=True))
    return [int(float(row["Total Cycles"]) - float(row["Stall Cycles"])) for row in report]
