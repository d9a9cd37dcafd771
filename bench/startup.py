"""Measure the time from the start of a process to its first result, and its peak memory."""

import argparse
import time
from dataclasses import dataclass
from pathlib import Path
from statistics import median

import page
from contest import PEERS, Contest, Setting, contest_on
from suite import SUITE, Entry, chosen, make_feed

CONTESTANTS = ["c", "vm", *PEERS]
STARTS = 9


@dataclass(frozen=True)
class Costs:
    """For each contestant."""

    model: str
    milliseconds: list[float]
    megabytes: list[float]


def start(contest: Contest, program: Path) -> tuple[float, float]:
    before = time.monotonic()
    printed = contest.run(program, rounds=0)
    return printed["ready"] - before, printed["peak"]


def measure(entry: Entry) -> Costs:
    with contest_on(entry.path, make_feed(entry), Setting()) as contest:
        programs = [contest.build([name]) for name in CONTESTANTS]
        starts = [[start(contest, program) for program in programs] for _ in range(STARTS)]
        for name in CONTESTANTS:
            contest.check(name)
    each = list(zip(*starts, strict=True))
    weights = entry.path.stat().st_size
    costs = Costs(
        entry.name,
        [1e3 * median(seconds for seconds, _ in runs) for runs in each],
        [(median(peak for _, peak in runs) - weights) / 1e6 for runs in each],
    )
    print(
        f"{entry.name:18}", *(f"{x:8.1f}" for x in costs.milliseconds + costs.megabytes), flush=True
    )
    return costs


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "models", nargs="*", help="parts of names, or ONNX files; leaves the docs alone"
    )
    words = parser.parse_args().models
    results = [measure(entry) for entry in chosen(words, SUITE)]
    heads = ["Model", "C ms", "VM ms", "ONNX Runtime ms", "OpenVINO ms", "C lead", "VM lead"]
    heads += ["C MB", "VM MB", "Better peer MB"]
    rows: list[list[str | float]] = []
    for r in results:
        leads = [f"{min(r.milliseconds[2:]) / ours:.1f}x" for ours in r.milliseconds[:2]]
        memory = [f"{mb:.1f}" for mb in (*r.megabytes[:2], min(r.megabytes[2:]))]
        rows.append([r.model, *r.milliseconds, *leads, *memory])
    if not words:
        page.write("start-up", page.table(heads, rows))


if __name__ == "__main__":
    main()
