"""Random valid graphs give NumPy's results, optimised or not.

For a longer hunt, set NNKILN_EXAMPLES to the number of graphs for each test.
"""

import os

import numpy as np
import onnx
import pytest
from hypothesis import HealthCheck, given, note, settings
from hypothesis import strategies as st

import nnkiln
from random_graphs import MIXES, RandomGraph

EXAMPLES = int(os.environ.get("NNKILN_EXAMPLES", 150))


def examples(count):
    return settings(max_examples=count, suppress_health_check=list(HealthCheck))


def check(graph, session):
    for i, feed in enumerate(graph.feeds):
        for got, value in zip(session.run(None, feed), graph.outputs, strict=True):
            want = value.arrays[i]
            assert (got.dtype, got.shape) == (np.float32, want.shape), value.name
            np.testing.assert_allclose(got, want, 0, 2e-5 * graph.peak, err_msg=value.name)


def grow(random, mix, dynamic):
    graph = RandomGraph(random, MIXES[mix], dynamic)
    note(onnx.printer.to_text(graph.g.graph()))
    return graph


@pytest.mark.parametrize("dynamic", [False, True], ids=["static", "dynamic"])
@pytest.mark.parametrize("mix", MIXES)
@examples(EXAMPLES)
@given(random=st.randoms(use_true_random=True))
def test_vm(mix, dynamic, random):
    graph = grow(random, mix, dynamic)
    check(graph, graph.session(optimize=False))
    check(graph, graph.session())


@examples(EXAMPLES // 2)
@given(random=st.randoms(use_true_random=True), dynamic=st.booleans())
def test_saved_module_on_plain_kernels(tmp_path_factory, random, dynamic):
    graph = grow(random, "everything", dynamic)
    path = tmp_path_factory.getbasetemp() / "random.nnk"
    nnkiln.compile(graph.g.bytes(), path, dims=graph.dims)
    check(graph, nnkiln.InferenceSession(path, target="generic", threads=2))


@examples(EXAMPLES)
@given(random=st.randoms(use_true_random=True), dynamic=st.booleans())
def test_planned_for_a_microcontroller(random, dynamic):
    graph = grow(random, "everything", dynamic)
    check(graph, graph.session(target="rv32imc", io="caller" if dynamic else "arena"))


@pytest.mark.toolchain
@examples(EXAMPLES // 40)
@given(random=st.randoms(use_true_random=True), dynamic=st.booleans())
def test_generated_c(random, dynamic):
    graph = grow(random, "everything", dynamic)
    check(graph, graph.session(engine="c"))


@pytest.mark.toolchain
@examples(EXAMPLES // 5)
@given(random=st.randoms(use_true_random=True), dynamic=st.booleans())
def test_opencl(random, dynamic):
    graph = grow(random, "everything", dynamic)
    check(graph, graph.session(engine="opencl"))
