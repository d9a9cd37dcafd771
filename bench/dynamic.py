"""What dynamic shapes cost: the speed beside a static build, and a change of shape."""

import time
from pathlib import Path
from statistics import median
from typing import Literal

import numpy as np

import nnkiln
from suite import EXPORTED, MODELS, Feed

MODEL = EXPORTED / "minilm_dynamic.onnx"
DETECTOR = MODELS / "yunet/yunet_s_dynamic.onnx"
Engine = Literal["vm", "c"]
ENGINES: list[Engine] = ["vm", "c"]


def feed_for(batch: int, length: int) -> Feed:
    ones = np.ones((batch, length), np.int64)
    return {"input_ids": 2000 * ones, "attention_mask": ones, "token_type_ids": 0 * ones}


def milliseconds(session: nnkiln.InferenceSession, feed: Feed) -> float:
    start = time.perf_counter()
    session.run(None, feed)
    return (time.perf_counter() - start) * 1e3


def compare_with_static(model: Path, engine: Engine, feed: Feed) -> str:
    shapes = {name: x.shape for name, x in feed.items()}
    dynamic = nnkiln.InferenceSession(model, engine=engine)
    static = nnkiln.InferenceSession(model, engine=engine, shapes=shapes)
    pairs = [(milliseconds(dynamic, feed), milliseconds(static, feed)) for _ in range(60)]
    ours, fixed = (median(times) for times in zip(*pairs, strict=True))
    return f"{ours:.2f} ms, {ours / fixed:.3f} of the static build's time"


def cost_of_a_change(session: nnkiln.InferenceSession) -> float:
    """In microseconds: the first run at a shape, less a run that repeats it."""
    feeds = [feed_for(1, 1), feed_for(1, 2)]
    extra = [milliseconds(session, feed) - milliseconds(session, feed) for feed in feeds * 300]
    return median(extra) * 1e3


def main() -> None:
    for engine in ENGINES:
        for shape in [(1, 16), (1, 128), (4, 77)]:
            print(engine, "MiniLM", shape, compare_with_static(MODEL, engine, feed_for(*shape)))
        for size in [(96, 128), (480, 640)]:
            feed: Feed = {"input": np.ones((1, 3, *size), np.float32)}
            print(engine, "YuNet", size, compare_with_static(DETECTOR, engine, feed))
        session = nnkiln.InferenceSession(MODEL, engine=engine)
        print(engine, f"a change of shape costs {cost_of_a_change(session):.0f} microseconds")


if __name__ == "__main__":
    main()
