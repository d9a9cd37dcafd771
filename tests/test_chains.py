"""Layers that run together over rings of rows."""

import numpy as np
import pytest

import nnkiln
from graphs import Graph, assert_close, run_ort
from sweeps import add_chain


@pytest.mark.parametrize("seed", range(24))
def test_random_chains_at_fixed_and_free_sizes(seed):
    g = Graph(seed=seed)
    g.output(add_chain(g, g.input(2, 5, 101, 67, name="x", declared=["n", 5, "h", "w"]), 5))
    fixed, free, shared = (
        g.session(shapes={"x": (2, 5, 101, 67)}),
        g.session(),
        g.session(threads=5),
    )
    assert_close(fixed.run(None, g.feed), g.by_ort())
    for shape in (2, 5, 101, 67), (1, 5, 47, 150):
        feed = {"x": g.normal(*shape)}
        outputs = free.run(None, feed)
        assert_close(outputs, run_ort(g.bytes(), feed))
        np.testing.assert_array_equal(shared.run(None, feed)[0], outputs[0])


def inverted_residual(declared=None):
    g = Graph()
    x = g.Relu(g.Conv(g.input(1, 3, 128, 128, declared=declared), g.normal(8, 3, 1, 1)))
    wide = g.Relu(g.Conv(x, g.normal(48, 8, 1, 1)))
    wide = g.Relu(g.Conv(wide, g.normal(48, 1, 3, 3), group=48, pads=[1] * 4))
    return g.output(g.GlobalAveragePool(g.Add(x, g.Conv(wide, g.normal(8, 48, 1, 1)))))


def test_the_wide_tensors_never_exist_whole(tmp_path):
    g = inverted_residual().check()
    assert nnkiln.compile(g.bytes(), tmp_path).arena_bytes < 128 * 128 * 48 * 4 / 2


def test_free_sizes_are_chained_too():
    assert "chained" in inverted_residual(["n", 3, "h", "w"]).check().session().bytecode()


def test_a_tensor_with_two_readers_is_kept():
    g = Graph()
    x = g.Conv(g.input(1, 3, 96, 96), g.normal(16, 3, 1, 1))
    g.output(g.MaxPool(x, kernel_shape=[2, 2]), g.AveragePool(x, kernel_shape=[3, 3])).check()
    assert "chained" not in g.session().bytecode()
