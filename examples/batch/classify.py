"""Classify many digits on a Dask cluster. A session pickles, so each worker gets its own."""

import argparse
from pathlib import Path

import numpy as np
from distributed import Client
from numpy.typing import NDArray

import nnkiln

DIGITS = Path(__file__).resolve().parent.parent / "digits"
CHUNK = 1000


def classify(images: NDArray[np.float32], session: nnkiln.InferenceSession) -> NDArray[np.int64]:
    (scores,) = session.run(None, {session.get_inputs()[0].name: images})
    return np.asarray(scores.argmax(axis=1))


def main() -> None:
    parser = argparse.ArgumentParser(description="Classify many digits on a Dask cluster.")
    parser.add_argument("images", type=Path, help="an .npy of shape [N, 1, 8, 8]")
    parser.add_argument("--scheduler", help="of a running cluster (default: start a local one)")
    arguments = parser.parse_args()
    images = np.load(arguments.images)
    # As bytes, the model travels with the session, and the workers need no shared disk.
    session = nnkiln.InferenceSession((DIGITS / "digits.onnx").read_bytes())
    local = (
        {}
        if arguments.scheduler
        else {"n_workers": 2, "dashboard_address": None, "host": "127.0.0.1"}
    )
    with Client(arguments.scheduler, **local) as client:
        shared = client.scatter(session, broadcast=True)
        chunks = [images[start : start + CHUNK] for start in range(0, len(images), CHUNK)]
        for digits in client.gather(client.map(classify, chunks, session=shared)):
            print(*digits, sep="\n")


if __name__ == "__main__":
    main()
