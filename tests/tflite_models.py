"""Describes small TFLite models, and compares nnkiln with TensorFlow's reference kernels."""

from dataclasses import dataclass, field, replace

import numpy as np
import pytest

import nnkiln
import tflite_client

SAME, VALID = 0, 1
RELU, RELU_N1_TO_1, RELU6, TANH = 1, 2, 3, 4
# These are compared with the ordinary kernels. The reference set lacks them, or for the last, ends
# each window one channel early.
ORDINARY = {
    "CEIL",
    "CUMSUM",
    "ELU",
    "RFFT2D",
    "ROUND",
    "SEGMENT_SUM",
    "LOCAL_RESPONSE_NORMALIZATION",
}


def tensorflow(name, *arguments, **options):
    """Calls a function of tflite_server.py."""
    if not (tflite_client.VENV / "installed").exists():
        pytest.skip(f"TensorFlow is not in {tflite_client.VENV}; 'make test' installs it")
    return tflite_client.call(name, *arguments, **options)


@dataclass(eq=False)
class Tensor:
    """An input unless it has data, is a variable, or a node makes it. A size of -1 is dynamic."""

    type: str = "float32"
    shape: tuple[int, ...] = ()
    scale: float | list[float] | None = None
    zero: int = 0
    axis: int = 0
    data: bytes | None = None
    is_variable: bool = False
    sparsity: dict | None = None
    span: tuple[float, float] | None = None  # of random inputs

    def but(self, **changes):
        return replace(self, **changes)

    def holding(self, values):
        values = np.asarray(values, self.type)
        return self.but(shape=values.shape, data=values.tobytes())

    def fixed(self, seed=0):
        return self.holding(self.random(np.random.default_rng([seed, *self.shape])))

    def random(self, random):
        return random_values(random, self.type, [abs(size) for size in self.shape], self.span)

    def described(self, name):
        scales = np.atleast_1d(self.scale).tolist()
        quantization = {
            "scale": scales,
            "zero_point": [self.zero] * len(scales),
            "quantized_dimension": self.axis,
        }
        return {
            "name": name,
            "type": self.type,
            "shape": [abs(size) for size in self.shape],
            "shape_signature": list(self.shape),
            "data": self.data,
            "is_variable": self.is_variable,
            "quantization": None if self.scale is None else quantization,
            "sparsity": self.sparsity,
        }


def random_values(random, type, shape, span=None):
    kind = np.dtype(type).kind
    if kind == "f":
        return np.asarray(random.uniform(*span, shape) if span else random.normal(size=shape), type)
    if kind == "b":
        return np.asarray(random.random(shape) < 0.5)
    low, high = span or (
        (-50, 50) if np.dtype(type).itemsize > 2 else (np.iinfo(type).min, np.iinfo(type).max)
    )
    return np.asarray(random.integers(low, high, shape, endpoint=True), type)


def real(*shape, span=None):
    return Tensor("float32", shape, span=span)


def whole(*shape, span=None):
    return Tensor("int32", shape, span=span)


def truth(*shape):
    return Tensor("bool", shape)


def ints(values):
    return whole().holding(values)


@dataclass
class Node:
    name: str
    inputs: list
    outputs: list
    options: tuple[str, dict] | None = None  # the table's name without "Options", and its fields
    custom: dict | bytes | None = None
    intermediates: list = field(default_factory=list)


@dataclass
class Graph:
    inputs: list
    nodes: list
    outputs: list

    def tensors(self):
        used = [t for node in self.nodes for t in node.inputs + node.outputs + node.intermediates]
        return list(dict.fromkeys(t for t in self.inputs + used + self.outputs if t))

    def described(self):
        tensors = self.tensors()

        def numbers(some):
            return [tensors.index(tensor) if tensor else -1 for tensor in some]

        nodes = [
            vars(node)
            | {key: numbers(getattr(node, key)) for key in ("inputs", "outputs", "intermediates")}
            for node in self.nodes
        ]
        described = [tensor.described(f"t{i}") for i, tensor in enumerate(tensors)]
        return described, nodes, numbers(self.inputs), numbers(self.outputs)


def chain(*nodes):
    """The graph whose inputs are all that the nodes lack, and whose outputs are the last one's."""
    made = [tensor for node in nodes for tensor in node.outputs]
    used = dict.fromkeys(tensor for node in nodes for tensor in node.inputs if tensor)
    inputs = [t for t in used if t.data is None and not t.is_variable and t not in made]
    return Graph(inputs, list(nodes), nodes[-1].outputs)


def op(name, inputs, outputs=None, table=None, /, **options):
    """A node whose output is like its first input, unless others are given."""
    outputs = outputs or inputs[0]
    outputs = [t.but(data=None) for t in (outputs if isinstance(outputs, list) else [outputs])]
    return Node(name, inputs, outputs, (table, options) if table else None)


def write(*graphs, signatures=()):
    return tensorflow("write", [graph.described() for graph in graphs], signatures)


def run(session, feed):
    names = [port.name for port in session.get_inputs()]
    return session.run(None, dict(zip(names, feed, strict=True)))


def assert_same(actual, expected, tolerance=None):
    """Integers are equal, unless a tolerance is given."""
    for got, wanted in zip(actual, expected, strict=True):
        assert (got.dtype, got.shape) == (wanted.dtype, wanted.shape)
        if tolerance is not None:
            np.testing.assert_allclose(np.float64(got), np.float64(wanted), rtol=0, atol=tolerance)
        elif wanted.dtype.kind == "f":
            np.testing.assert_allclose(got, wanted, rtol=2e-5, atol=2e-5)
        else:
            np.testing.assert_array_equal(got, wanted)


def compare(data, feeds, *, tolerance=None, reference=True, **options):
    """Runs the feeds in turn, and returns the session and the reference's outputs."""
    expected = tensorflow("run", data, feeds, reference=reference)
    session = nnkiln.InferenceSession(data, **options)
    for feed, outputs in zip(feeds, expected, strict=True):
        assert_same(run(session, feed), outputs, tolerance)
    return session, expected


def feeds_for(graph, count=3):
    random = np.random.default_rng(0)
    return [[tensor.random(random) for tensor in graph.inputs] for _ in range(count)]


def check(*nodes, runs=3, feeds=None, **options):
    graph = chain(*nodes)
    reference = not any(node.name in ORDINARY for node in nodes)
    return compare(write(graph), feeds or feeds_for(graph, runs), reference=reference, **options)
