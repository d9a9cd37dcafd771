"""ONNX's own node tests, from the installed package, and what may remain unsupported."""

import functools
import re
import warnings

import numpy as np
import onnx
from onnx.backend.test.case.node import collect_testcases
from onnx.backend.test.runner import Runner

import nnkiln.backend
from graphs import assert_close, run_ort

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


def _exact_inverse_dft(case, x):
    y = np.fft.ifft(x[..., 0].astype(np.float64) + 1j * x[..., 1], axis=1)
    return np.stack([y.real, y.imag], -1).astype(np.float32)


def _by_ort(case, x):
    return run_ort(case.model.SerializeToString(), {"x": x})[0]


# The suite's expected values are not the operator's definition, so these have another reference.
DISPUTED = {
    # It counts what overhangs the padding as padding.
    "test_averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True": _by_ort,
    # It has float32 rounding noise, above its own tolerance, where the true values are 0.
    "test_dft_inverse": _exact_inverse_dft,
    "test_dft_inverse_opset19": _exact_inverse_dft,
}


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
        elif case.name in DISPUTED:
            assert_close(actual, [DISPUTED[case.name](case, inputs[0])])
        else:
            Runner.assert_similar_outputs(expected, actual, case.rtol, case.atol)
