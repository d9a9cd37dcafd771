"""Time nnkiln beside ONNX Runtime and OpenVINO, and write the tables and chart of the docs."""

import argparse
from statistics import geometric_mean

import onnx

import page
import peers
import report
from contest import PEERS, Setting, contest_on
from report import Result
from suite import OTHER_MODELS, SUITE, Entry, chosen, make_feed

THREADS = [1, 2]


def measure(entry: Entry, threads: int, rounds: int) -> Result:
    with contest_on(onnx.load(entry.path), make_feed(entry), Setting(threads)) as contest:
        times = contest.milliseconds(["c", "vm", *PEERS], rounds)
    result = Result(entry.name, threads, **times)
    listed = " ".join(f"{name} {ms:.4g}" for name, ms in times.items())
    print(f"{entry.name:18} {threads}t: {listed} ms: {result.lead:.2f}x", flush=True)
    return result


def against_openvino(entries: list[Entry], setting: Setting, rounds: int) -> list[str]:
    rows: list[list[str | float]] = []
    leads, errors = [], []
    for entry in entries:
        with contest_on(onnx.load(entry.path), make_feed(entry), setting) as contest:
            ours, theirs = contest.milliseconds(["c", "openvino"], rounds).values()
            our_error, their_error = contest.error("c"), contest.error("openvino")
        leads.append(theirs / ours)
        rows.append([entry.name, ours, theirs, f"{leads[-1]:.2f}x"])
        if setting.precision != "f32":
            rows[-1] += [f"{our_error:.1e}", f"{their_error:.1e}"]
            errors.append(max(our_error, 1e-6) / max(their_error, 1e-6))
        print(*rows[-1], flush=True)
    heads = ["Model", "nnkiln C", "OpenVINO", "Lead", "Our error", "Its error"][: len(rows[0])]
    summary = f"The mean lead is {page.mean_lead(leads)}, and the least {min(leads):.2f}x."
    if errors:
        summary += f" Our error is {geometric_mean(errors):.2f} of OpenVINO's in the mean."
    return [summary, page.table(heads, rows)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "models", nargs="*", help="parts of names, or ONNX files; leaves the docs alone"
    )
    parser.add_argument("--table", choices=["suite", "others", "avx2", "bf16"], default="suite")
    parser.add_argument("--threads", type=int, nargs="+", default=THREADS, help="for the suite")
    parser.add_argument("--rounds", type=int, default=5)
    arguments = parser.parse_args()
    table, rounds = arguments.table, arguments.rounds
    entries = chosen(arguments.models, OTHER_MODELS if table == "others" else SUITE)
    if table == "suite":
        results = [measure(e, threads, rounds) for e in entries for threads in arguments.threads]
        print(report.summary(results))
        if not arguments.models and arguments.threads == THREADS:
            report.write_docs(results, peers.versions())
        return
    if table == "others":
        results = [measure(entry, 1, rounds) for entry in entries]
        mean = page.mean_lead(result.lead for result in results)
        parts = [f"The mean lead is {mean}.", report.table(results)]
    else:
        setting = Setting(avx2_only=True) if table == "avx2" else Setting(precision="bf16")
        parts = against_openvino(entries, setting, rounds)
    print(parts[0])
    if not arguments.models:
        page.write(table, *parts)


if __name__ == "__main__":
    main()
