"""Turns the benchmark's results into the table and chart of docs/performance.md."""

import re
import subprocess
from dataclasses import dataclass
from pathlib import Path
from statistics import geometric_mean

from matplotlib import rc_context
from matplotlib.figure import Figure

import page
import peers
from page import LARGEST_COUNTED_LEAD, mean_lead
from suite import EXPORTED_MODELS


@dataclass(frozen=True)
class Result:
    """Median times in milliseconds."""

    model: str
    threads: int
    c: float
    vm: float
    peers: dict[str, float]

    @property
    def lead(self) -> float:
        return min(self.peers.values()) / self.c


def _by_threads(results: list[Result]) -> dict[int, list[Result]]:
    return {n: [r for r in results if r.threads == n] for n in sorted({r.threads for r in results})}


def summary(results: list[Result]) -> str:
    exported = {entry.name for entry in EXPORTED_MODELS}
    lines = []
    for threads, rows in _by_threads(results).items():
        worst = min(rows, key=lambda row: row.lead)
        first_ten = mean_lead(row.lead for row in rows if row.model in exported)
        overhead = geometric_mean(row.vm / row.c for row in rows)
        least = f"{worst.lead:.2f}x ({worst.model})"
        lines.append(
            [str(threads), mean_lead(row.lead for row in rows), first_ten, least, f"{overhead:.2f}"]
        )
    return page.table(["Threads", "Mean lead", "First ten", "Least lead", "VM time over C"], lines)


def _peers_in(results: list[Result]) -> list[str]:
    return [name for name in peers.TITLES if any(name in result.peers for result in results)]


def table(rows: list[Result]) -> str:
    names = _peers_in(rows)
    return page.table(
        ["Model", "nnkiln C", "nnkiln VM", *(peers.TITLES[name] for name in names), "Lead"],
        (
            [r.model, r.c, r.vm, *(r.peers.get(name, "") for name in names), f"{r.lead:.2f}x"]
            for r in rows
        ),
    )


def sections(results: list[Result]) -> list[str]:
    """For each number of threads, a sentence and a table."""
    parts = []
    for threads, rows in _by_threads(results).items():
        leads = [row.lead for row in rows]
        count = f"{threads} thread{'s' * (threads > 1)}"
        parts += [
            f"On {count} the mean lead is {mean_lead(leads)}, and the least {min(leads):.2f}x.",
            table(rows),
        ]
    return parts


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


def conditions(results: list[Result]) -> str:
    return f"Measured on {_hardware()}, against {peers.versions(_peers_in(results))}."


def write_docs(results: list[Result]) -> None:
    parts = [
        conditions(results),
        summary(results),
        "![Lead for each model](performance.svg)",
    ]
    for threads, rows in _by_threads(results).items():
        parts += [f"### Milliseconds on {threads} thread{'s' * (threads > 1)}", table(rows)]
    page.write("the suite", *parts)
    _draw_chart(results, page.DOCS / "performance.svg")
