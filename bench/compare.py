"""Time nnkiln beside its peers, and write the tables and chart of the docs."""

import argparse
from collections.abc import Sequence
from statistics import geometric_mean

import page
import report
from contest import PEERS, Setting, contest_on
from report import Result
from suite import INT8_MODELS, MEDIAPIPE_MODELS, OTHER_MODELS, SUITE, Entry, chosen, make_feed

THREADS = [1, 2]
TABLES = {
    "suite": SUITE,
    "others": OTHER_MODELS,
    "avx2": SUITE,
    "bf16": SUITE,
    "int8": INT8_MODELS,
    "mediapipe": MEDIAPIPE_MODELS,
}


def peers_for(entry: Entry, setting: Setting) -> Sequence[str]:
    if entry.path.suffix != ".tflite":
        return PEERS
    return ["openvino", "litert", "tflite"] if setting.quantized else ["litert"]


def measure(entry: Entry, setting: Setting, rounds: int) -> Result:
    with contest_on(entry.path, make_feed(entry), setting) as contest:
        times = contest.milliseconds(["c", "vm", *peers_for(entry, setting)], rounds)
        distances = " ".join(f"{contest.distance(name):.2g}" for name in times)
    listed = " ".join(f"{name} {ms:.4g}" for name, ms in times.items())
    result = Result(entry.name, setting.threads, times.pop("c"), times.pop("vm"), times)
    note = f" (distances {distances})" if setting.quantized else ""
    print(f"{entry.name:23} {setting.threads}t: {listed} ms: {result.lead:.2f}x{note}", flush=True)
    return result


def against_openvino(entries: list[Entry], setting: Setting, rounds: int) -> list[str]:
    rows: list[list[str | float]] = []
    leads, errors = [], []
    for entry in entries:
        with contest_on(entry.path, make_feed(entry), setting) as contest:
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
        "models", nargs="*", help="parts of names, or ONNX or TFLite files; leaves the docs alone"
    )
    parser.add_argument("--table", choices=TABLES, default="suite")
    parser.add_argument(
        "--threads",
        type=int,
        nargs="+",
        help="1 and 2 for the suite, else 1; leaves the docs alone",
    )
    parser.add_argument("--rounds", type=int, default=5)
    arguments = parser.parse_args()
    table, rounds = arguments.table, arguments.rounds
    entries = chosen(arguments.models, TABLES[table])
    for_docs = not arguments.models and not arguments.threads
    if table in ("avx2", "bf16"):
        setting = Setting(avx2_only=True) if table == "avx2" else Setting(precision="bf16")
        parts = against_openvino(entries, setting, rounds)
        print(parts[0])
    else:
        counts = arguments.threads or (THREADS if table == "suite" else [1])
        settings = [Setting(threads, quantized=table == "int8") for threads in counts]
        results = [measure(entry, setting, rounds) for entry in entries for setting in settings]
        print(report.summary(results))
        parts = [report.conditions(results), *report.sections(results)]
    if for_docs and table == "suite":
        report.write_docs(results)
    elif for_docs:
        page.write(table, *parts)


if __name__ == "__main__":
    main()
