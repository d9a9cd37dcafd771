"""Writes measured tables between the markers of a page in docs/."""

from collections.abc import Iterable, Sequence
from statistics import geometric_mean

from suite import ROOT

DOCS = ROOT / "docs"
LARGEST_COUNTED_LEAD = 5.0


def mean_lead(leads: Iterable[float]) -> str:
    counted = [min(lead, LARGEST_COUNTED_LEAD) for lead in leads]
    return f"{geometric_mean(counted):.2f}x" if counted else "-"


def table(heads: Sequence[str], rows: Iterable[Sequence[str | float]]) -> str:
    def cell(value: str | float) -> str:
        return value if isinstance(value, str) else f"{float(f'{value:.3g}'):g}"

    lines = [heads, ["---"] + ["---:"] * (len(heads) - 1), *rows]
    return "\n".join(f"| {' | '.join(map(cell, line))} |" for line in lines)


def write(section: str, *parts: str, name: str = "performance.md") -> None:
    start, end = f"<!-- make bench writes {section} -->", "<!-- to here -->"
    page = DOCS / name
    before, _, rest = page.read_text().partition(start)
    page.write_text("\n\n".join([before + start, *parts, end + rest.partition(end)[2]]))
