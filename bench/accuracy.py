"""What counts as a right answer."""

from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime as ort
from numpy.typing import NDArray
from onnx import TensorProto, numpy_helper
from onnx.reference import ReferenceEvaluator

import tflite_client
from suite import Feed

TOLERANCE = 1e-4
DRIFT_OVER_PEERS = 2

Array = NDArray[Any]


def relative_error(actual: Array, expected: Array) -> float:
    """The largest difference, as a share of the largest expected value."""
    if actual.shape != expected.shape:
        return float("inf")
    difference = np.abs(actual.astype(np.float64) - expected).max(initial=0)
    error = float(difference / max(float(np.abs(expected).max(initial=0)), 1e-30))
    return float("inf") if np.isnan(error) else error


def distance(actual: Array, expected: Array) -> float:
    """The norm of the difference over that of the expected values."""
    wide = expected.astype(np.float64)
    ratio = float(np.linalg.norm(actual - wide) / max(float(np.linalg.norm(wide)), 1e-30))
    return float("inf") if np.isnan(ratio) else ratio


def _widen(array: Array) -> Array:
    return array.astype(np.float64) if array.dtype == np.float32 else array


def _in_float64(path: Path, feed: Feed) -> list[Array]:
    model = onnx.load(path)
    attributes = [attribute for node in model.graph.node for attribute in node.attribute]
    for tensor in [*model.graph.initializer, *(a.t for a in attributes if a.HasField("t"))]:
        tensor.CopyFrom(numpy_helper.from_array(_widen(numpy_helper.to_array(tensor)), tensor.name))
    for attribute in attributes:
        if attribute.name == "to" and attribute.i == TensorProto.FLOAT:
            attribute.i = TensorProto.DOUBLE
    outputs = ReferenceEvaluator(model).run(None, {name: _widen(x) for name, x in feed.items()})
    return [np.asarray(output) for output in outputs]


def _onnxruntime_outputs(path: Path, feed: Feed, optimized: bool) -> list[Array]:
    options = ort.SessionOptions()
    options.log_severity_level = 3
    if not optimized:
        options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    return list(ort.InferenceSession(path, options).run(None, feed))


class Reference:
    """An output is right within 1e-4 of ONNX Runtime's, or else within four times ONNX Runtime's
    own distance from ONNX's reference evaluator in float64."""

    def __init__(self, path: Path, feed: Feed) -> None:
        self.path, self.feed = path, feed
        self.outputs = _onnxruntime_outputs(path, feed, optimized=True)
        self._exact: list[Array] = []

    def wrong_outputs(self, actual: list[Array]) -> list[int]:
        wrong = []
        for i, (got, peer) in enumerate(zip(actual, self.outputs, strict=True)):
            if got.dtype == peer.dtype and relative_error(got, peer) <= TOLERANCE:
                continue
            self._exact = self._exact or _in_float64(self.path, self.feed)
            allowed = 4 * relative_error(peer, self._exact[i])
            if got.dtype != peer.dtype or relative_error(got, self._exact[i]) > allowed:
                wrong.append(i)
        return wrong


class TfliteReference:
    """TensorFlow's reference kernels. Integers must equal theirs, and floats be within 1e-4."""

    def __init__(self, path: Path, feed: Feed) -> None:
        model = tflite_client.call("repaired", path.read_bytes())
        self.outputs: list[Array] = tflite_client.call("run", model, [list(feed.values())])[0]

    def wrong_outputs(self, actual: list[Array]) -> list[int]:
        return [
            i
            for i, (got, wanted) in enumerate(zip(actual, self.outputs, strict=True))
            if relative_error(got, wanted) > (TOLERANCE if wanted.dtype.kind == "f" else 0)
        ]


class QuantizedReference:
    """ONNX Runtime with no optimisation. One rounding that falls the other way spreads through a
    quantised model, so an output may be twice as far from it as the optimised peers' are."""

    def __init__(self, path: Path, feed: Feed) -> None:
        self.outputs = _onnxruntime_outputs(path, feed, optimized=False)
        self.peers: list[list[Array]] = []

    def wrong_outputs(self, actual: list[Array]) -> list[int]:
        def allowed(i: int) -> float:
            drift = max((distance(peer[i], self.outputs[i]) for peer in self.peers), default=0)
            return max(DRIFT_OVER_PEERS * drift, TOLERANCE)

        return [i for i, got in enumerate(actual) if distance(got, self.outputs[i]) > allowed(i)]
