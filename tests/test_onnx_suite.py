"""ONNX's backend suite: all of it on the VM, and on generated C and OpenCL a slice, or all
when slow."""

import unittest
import warnings

import numpy as np
import onnx.backend.test
import pytest

import nnkiln
import nnkiln.backend
import node_suite

PARTS, SLICE = 16, 40
NAMES = sorted(node_suite.cases())


def check(names, engine):
    failures = {}
    for name in names:
        case = node_suite.cases()[name]
        try:
            node_suite.run(case, engine)
        except nnkiln.Error as error:
            if not node_suite.may_be_refused(case):
                failures[name] = str(error)
        except AssertionError as error:
            failures[name] = str(error)
    assert not failures


@pytest.mark.parametrize("part", range(PARTS))
def test_nodes_on_the_vm(part):
    check(NAMES[part::PARTS], "vm")


@pytest.mark.parametrize(
    "part",
    [pytest.param(i, marks=pytest.mark.slow if i else pytest.mark.toolchain) for i in range(SLICE)],
)
def test_nodes_in_generated_c(part):
    check(NAMES[part::SLICE], "c")


@pytest.mark.parametrize(
    "part",
    [
        pytest.param(i, marks=pytest.mark.toolchain if i < 8 else pytest.mark.slow)
        for i in range(SLICE)
    ],
)
def test_nodes_on_opencl(part):
    check(NAMES[part::SLICE], "opencl")


def test_little_is_left_out():
    counted = [
        case
        for name, case in node_suite.cases().items()
        if not node_suite.expects_numpy_draws(name)
    ]
    assert len(NAMES) - len(counted) == 10
    assert sum(map(node_suite.may_be_refused, counted)) < 0.04 * len(counted)


def test_the_standard_runner_drives_the_backend():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        runner = onnx.backend.test.BackendTest(nnkiln.backend, __name__)
    runner.include(
        "test_(sequence_model|expand_shape_model|single_relu_model|shrink|sign_model).*_cpu"
    )
    result = unittest.TestResult()
    runner.test_suite.run(result)
    assert result.wasSuccessful(), result.errors + result.failures
    assert result.testsRun - len(result.skipped) >= 10


def test_run_node():
    node = onnx.helper.make_node("Sub", ["a", "b"], ["difference"])
    result = nnkiln.backend.run_node(node, [np.float32([5, 7]), np.float32([1, 2])])
    assert result.difference.tolist() == [4, 5]
