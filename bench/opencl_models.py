"""Time whole models on an OpenCL device, beside OpenCV's DNN module on the same one.

Both are called from Python, with inputs and outputs on the host. OpenCV 5 has no OpenCL in that
module, so this needs OpenCV 4.
"""

import argparse
import os
import time
from collections.abc import Callable
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor
from multiprocessing import get_context
from statistics import median

import numpy as np

import nnkiln
import page
from accuracy import Array, Reference, relative_error
from contest import PEER_TOLERANCE
from suite import SUITE, Entry, Feed, chosen, make_feed

Run = Callable[[], list[Array]]
RECURRENT = {"GTCRN", "DTLN", "Silero VAD"}


def by_opencv(entry: Entry, feed: Feed, names: list[str], expected: list[Array]) -> Run | str:
    """Or else why it does not count."""
    device = next(device for device in nnkiln.devices() if device.is_default)
    os.environ["OPENCV_OPENCL_DEVICE"] = f":{device.kind}:{device.name}"
    os.environ["OPENCV_DNN_OPENCL_ALLOW_ALL_DEVICES"] = "1"
    import cv2  # which reads those as it starts

    assert cv2.ocl.useOpenCL() and cv2.ocl.Device.getDefault().name() == device.name

    def run() -> list[Array]:
        for name, value in feed.items():
            net.setInput(value, name)
        return list(net.forward(names))

    try:
        net = cv2.dnn.readNetFromONNX(str(entry.path))
        net.setPreferableBackend(cv2.dnn.DNN_BACKEND_OPENCV)
        net.setPreferableTarget(cv2.dnn.DNN_TARGET_OPENCL)
        pairs = list(zip(run(), expected, strict=True))
    except cv2.error:
        return "fails"
    agrees = all(
        a.size == b.size and relative_error(np.ravel(a), np.ravel(b)) < PEER_TOLERANCE
        for a, b in pairs
    )
    return run if agrees else "wrong"


def milliseconds(run: Run) -> float:
    """The median of the runs that a tenth of a second holds."""
    times: list[float] = []
    while sum(times) < 0.1:
        start = time.perf_counter()
        run()
        times.append(time.perf_counter() - start)
    return 1e3 * median(times)


def measure(entry: Entry, rounds: int, with_peer: bool) -> tuple[float, float | str]:
    feed = make_feed(entry)
    shapes = {name: value.shape for name, value in feed.items()}
    session, reference = (
        nnkiln.InferenceSession(entry.path, engine="opencl", shapes=shapes),
        Reference(entry.path, feed),
    )
    assert reference.wrong_outputs(session.run(None, feed)) == [], entry.name
    names = [port.name for port in session.get_outputs()]
    peer = by_opencv(entry, feed, names, reference.outputs) if with_peer else "crashes"
    runs = [lambda: session.run(None, feed)] + ([] if isinstance(peer, str) else [peer])
    times = [
        median(column)
        for column in zip(
            *([milliseconds(run) for run in runs] for _ in range(rounds)), strict=True
        )
    ]
    return times[0], peer if isinstance(peer, str) else times[1]


def measure_apart(entry: Entry, rounds: int, with_peer: bool = True) -> tuple[float, float | str]:
    """OpenCV crashes on some models."""
    try:
        with ProcessPoolExecutor(1, get_context("spawn")) as pool:
            return pool.submit(measure, entry, rounds, with_peer).result()
    except BrokenExecutor:
        if not with_peer:
            raise
        return measure_apart(entry, rounds, with_peer=False)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "models", nargs="*", help="parts of names, or ONNX files; leaves the docs alone"
    )
    parser.add_argument("--rounds", type=int, default=5)
    arguments = parser.parse_args()
    rows: list[list[str | float]] = []
    leads = []
    for entry in chosen(
        arguments.models, [entry for entry in SUITE if entry.name not in RECURRENT]
    ):
        ours, theirs = measure_apart(entry, arguments.rounds)
        if not isinstance(theirs, str):
            leads.append(theirs / ours)
        rows.append(
            [entry.name, ours, theirs, "-" if isinstance(theirs, str) else f"{leads[-1]:.1f}x"]
        )
        print(*rows[-1], flush=True)
    summary = (
        f"The mean lead is {page.mean_lead(leads)}, and the least {min(leads, default=0):.2f}x."
    )
    print(summary)
    if not arguments.models:
        page.write(
            "models",
            summary,
            page.table(["Model", "nnkiln, ms", "OpenCV, ms", "Lead"], rows),
            name="opencl.md",
        )


if __name__ == "__main__":
    main()
