"""ONNX's own node tests, from the installed package, and what may remain unsupported."""

import functools
import re
import warnings

import numpy as np
import onnx
from onnx.backend.test.case.node import collect_testcases
from onnx.backend.test.runner import Runner

import nnkiln.backend

TEXT_OPERATORS = {
    "ImageDecoder",
    "RegexFullMatch",
    "StringConcat",
    "StringNormalizer",
    "StringSplit",
    "TfIdfVectorizer",
}


@functools.cache
def cases():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return {case.name: case for case in collect_testcases(None)}


def expects_numpy_draws(name):
    return bool(re.match(r"test_(bernoulli|training_dropout(?!_zero_ratio))", name))


def may_be_refused(case):
    """Training, text processing and image decoding."""
    graph = case.model.graph
    return any(
        node.domain == "ai.onnx.preview.training" or node.op_type in TEXT_OPERATORS
        for node in graph.node
    ) or any(port.type.tensor_type.elem_type == onnx.TensorProto.STRING for port in graph.input)


def _values(items):
    return [onnx.numpy_helper.to_array(x) if isinstance(x, onnx.TensorProto) else x for x in items]


def _items(outputs):
    """The suite's own comparison cannot take a scalar inside a sequence, so unpack sequences."""
    unpacked = []
    for output in outputs:
        unpacked += [np.array(len(output)), *output] if isinstance(output, list) else [output]
    return unpacked


def run(case, engine):
    """Raises nnkiln.Error for a refusal, and AssertionError for a wrong result."""
    prepared = nnkiln.backend.prepare(case.model, engine=engine)
    for inputs, outputs in case.data_sets:
        actual, expected = _items(prepared.run(_values(inputs))), _items(_values(outputs))
        if expects_numpy_draws(case.name):
            assert [(x.shape, x.dtype) for x in actual] == [(x.shape, x.dtype) for x in expected]
        else:
            Runner.assert_similar_outputs(expected, actual, case.rtol, case.atol)
