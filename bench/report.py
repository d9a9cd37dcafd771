"""Turns the benchmark's results into the table and chart of docs/performance.md."""

import re
import subprocess
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from statistics import geometric_mean

from matplotlib import rc_context
from matplotlib.figure import Figure

from suite import EXPORTED_MODELS, ROOT

DOCS = ROOT / "docs"
LARGEST_COUNTED_LEAD = 5.0
START, END = "<!-- make bench writes from here -->", "<!-- to here -->"


@dataclass(frozen=True)
class Result:
    """Median times in milliseconds."""

    model: str
    threads: int
    c: float
    vm: float
    onnxruntime: float
    openvino: float

    @property
    def lead(self) -> float:
        return min(self.onnxruntime, self.openvino) / self.c


def _mean_lead(results: Iterable[Result]) -> str:
    leads = [min(result.lead, LARGEST_COUNTED_LEAD) for result in results]
    return f"{geometric_mean(leads):.2f}x" if leads else "-"


def _by_threads(results: list[Result]) -> dict[int, list[Result]]:
    return {n: [r for r in results if r.threads == n] for n in sorted({r.threads for r in results})}


def summary(results: list[Result]) -> str:
    exported = {entry.name for entry in EXPORTED_MODELS}
    lines = [
        "| Threads | Mean lead | First ten | Least lead | VM time over C |",
        "| --- " * 5 + "|",
    ]
    for threads, rows in _by_threads(results).items():
        worst = min(rows, key=lambda row: row.lead)
        first_ten = _mean_lead(row for row in rows if row.model in exported)
        overhead = geometric_mean(row.vm / row.c for row in rows)
        least = f"{worst.lead:.2f}x ({worst.model})"
        lines.append(f"| {threads} | {_mean_lead(rows)} | {first_ten} | {least} | {overhead:.2f} |")
    return "\n".join(lines)


def _table(rows: list[Result]) -> str:
    lines = [
        "| Model | nnkiln C | nnkiln VM | ONNX Runtime | OpenVINO | Lead |",
        "| --- " + "| ---: " * 5 + "|",
    ]
    for row in rows:
        times = " | ".join(
            f"{ms:.3g}" if ms >= 1e-4 else f"{ms:.6f}"
            for ms in (row.c, row.vm, row.onnxruntime, row.openvino)
        )
        lines.append(f"| {row.model} | {times} | {row.lead:.2f}x |")
    return "\n".join(lines)


def _draw_chart(results: list[Result], path: Path) -> None:
    figure = Figure(figsize=(8, 7), layout="constrained")
    axes = figure.subplots()
    for i, (threads, rows) in enumerate(_by_threads(results).items()):
        leads = [min(row.lead, LARGEST_COUNTED_LEAD) for row in rows]
        bars = axes.barh(
            [y + 0.4 * i for y in range(len(rows))],
            leads,
            0.4,
            label=f"{threads} thread{'s' * (threads > 1)}",
        )
        axes.bar_label(bars, [f"{row.lead:.2f}" for row in rows], padding=2, fontsize=7)
        axes.set_yticks([y + 0.2 for y in range(len(rows))], [row.model for row in rows])
    axes.axvline(1, color="black", linewidth=0.8)
    axes.set_xlim(0, LARGEST_COUNTED_LEAD + 0.5)
    axes.invert_yaxis()
    axes.set_xlabel(
        "Speed of generated C over the faster of ONNX Runtime and OpenVINO (bars stop at 5x)"
    )
    axes.legend()
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": "nnkiln"}):
        figure.savefig(path, metadata={"Date": None})


def _hardware() -> str:
    facts = dict(
        re.findall(r"^(model name|cpu family)\s*: (.*)$", Path("/proc/cpuinfo").read_text(), re.M)
    )
    compiler = subprocess.check_output(["cc", "--version"], text=True).splitlines()[0]
    name, family = facts.get("model name", "an unnamed CPU"), facts.get("cpu family", "?")
    return f"{name} (family {family}) with `{compiler}`"


def write_docs(results: list[Result], versions: str) -> None:
    parts = [
        f"Measured on {_hardware()}, against {versions}.",
        summary(results),
        "![Lead for each model](performance.svg)",
    ]
    for threads, rows in _by_threads(results).items():
        parts += [f"### Milliseconds on {threads} thread{'s' * (threads > 1)}", _table(rows)]
    page = DOCS / "performance.md"
    before, _, rest = page.read_text().partition(START)
    page.write_text("\n\n".join([before + START, *parts, END + rest.partition(END)[2]]))
    _draw_chart(results, DOCS / "performance.svg")
