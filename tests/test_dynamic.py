"""One session, module or piece of generated C serves many shapes."""

import pytest

import nnkiln
import tools
from graphs import BUILT_ENGINES, Graph, assert_close, run_ort, small_network


@pytest.fixture(params=["vm", "module", *BUILT_ENGINES])
def open_session(request, tmp_path):
    def open_(g, **options):
        if request.param != "module":
            return g.session(engine=request.param, **options)
        return nnkiln.InferenceSession(
            nnkiln.compile(g.bytes(), tmp_path / "m.nnk", **options).path
        )

    return open_


def feed_of(g, *shapes):
    return {name: g.normal(*shape) for name, shape in zip(g.feed, shapes, strict=True)}


def check(g, session, *shapes):
    feed = feed_of(g, *shapes)
    assert_close(session.run(None, feed), run_ort(g.bytes(), feed), g.outputs)


def test_free_image_sizes(open_session):
    g = small_network(declared=["batch", 3, "height", "width"])
    session = open_session(g)
    for shape in (1, 3, 8, 8), (3, 3, 1, 1), (2, 3, 67, 41), (1, 3, 2, 130), (1, 3, 8, 8):
        check(g, session, shape)


def test_same_padding_follows_the_size(open_session):
    g = Graph()
    x = g.input(1, 4, 5, 5, declared=[1, 4, "height", "width"])
    for mode in "SAME_UPPER", "SAME_LOWER":
        window = {"auto_pad": mode, "strides": [2, 3], "kernel_shape": [3, 4]}
        g.output(g.Conv(x, g.normal(6, 4, 3, 4), **window), g.AveragePool(x, **window))
        g.output(g.Conv(x, g.normal(4, 1, 3, 4), group=4, **window), g.MaxPool(x, **window))
    session = open_session(g)
    for size in range(1, 9):
        check(g, session, (1, 4, size, 10 - size))


def test_attention_over_a_growing_cache(open_session):
    g = Graph()
    x, cache = g.input(1, 8, declared=["new", 8]), g.input(1, 8, declared=["past", 8])
    keys = g.Concat(cache, x, axis=0)
    g.output(g.MatMul(g.Softmax(g.MatMul(x, g.Transpose(keys))), keys), keys)
    session = open_session(g, dims={"past": (0, 64)})
    for new, past in (5, 0), (1, 5), (19, 64):
        check(g, session, (new, 8), (past, 8))


def test_two_symbols_broadcast(open_session):
    g = Graph()
    g.output(g.Add(g.input(2, 3, declared=["n", 3]), g.input(2, 3, declared=["m", 3])))
    session = open_session(g)
    for n, m in (4, 4), (1, 5), (5, 1), (1, 1):
        check(g, session, (n, 3), (m, 3))
    with pytest.raises(nnkiln.Error):
        session.run(None, feed_of(g, (2, 3), (3, 3)))


def test_sizes_that_are_zero_or_one_broadcast(open_session):
    g = Graph()
    g.output(g.Add(g.input(1, declared=["n"]), g.input(1, declared=["m"])))
    session = open_session(g, dims={"n": (0, 1), "m": (0, 1)})
    for n, m in (1, 1), (0, 1), (1, 0), (0, 0):
        check(g, session, (n,), (m,))


def test_sizes_as_values(open_session):
    g = Graph()
    x = g.input(2, 3, declared=["n", "m"])
    width = g.Gather(g.Shape(x), 1)
    g.output(g.Shape(x), g.Size(x), g.Range(0, width, 2), g.Div(x, g.Cast(width, to=1)))
    g.output(g.ConstantOfShape(g.Add(g.Shape(x), [1, 0])))
    session = open_session(g)
    for shape in (2, 3), (1, 1), (7, 20):
        check(g, session, shape)


def test_sizes_outside_the_bounds(open_session):
    g = small_network(declared=[1, 3, "side", "side"])
    session = open_session(g, dims={"side": (4, 9)})
    for height, width in (3, 3), (10, 10), (4, 5):
        with pytest.raises(nnkiln.Error, match="side"):
            session.run(None, feed_of(g, (1, 3, height, width)))
    for side in 4, 9:
        check(g, session, (1, 3, side, side))


def test_sizes_that_the_graph_cannot_take(open_session):
    g = Graph()
    x = g.input(1, 1, 6, declared=[1, 1, "length"])
    g.output(g.Conv(x, g.normal(2, 1, 5)), g.Reshape(x, [-1, 3]))
    session = open_session(g)
    for length in 3, 7:
        with pytest.raises(nnkiln.Error, match=f"length.*{length}"):
            session.run(None, feed_of(g, (1, 1, length)))
    check(g, session, (1, 1, 9))


@pytest.mark.parametrize(
    ("options", "shape"),
    [
        ({}, ["batch", 3, "x.2", 8]),
        ({"dims": {"batch": 2, "x.2": (1, 9)}}, [2, 3, "x.2", 8]),
        ({"dims": {"x.2": 5}}, ["batch", 3, 5, 8]),
        ({"shapes": {"x": (2, 3, 5, 8)}}, [2, 3, 5, 8]),
    ],
)
def test_options_fix_dimensions(options, shape):
    g = small_network(declared=["batch", 3, None, 8])
    session = g.session(**options)
    assert session.get_inputs()[0].shape == shape
    check(g, session, (2, 3, 5, 8))


def test_declared_output_shapes_are_hints():
    g = small_network(declared=["batch", 3, 8, 8])
    model = g.model()
    model.graph.output[0].type.tensor_type.shape.dim.add().dim_value = 1
    check(g, nnkiln.InferenceSession(model.SerializeToString()), (4, 3, 8, 8))


@pytest.mark.toolchain
def test_standalone_c_takes_its_sizes_in_a_struct(tmp_path):
    g = small_network(declared=["batch", 3, "side", "side"])
    result = nnkiln.compile(g.bytes(), tmp_path / "c", dims={"batch": "any"}, target="native")
    feed = feed_of(g, (3, 3, 21, 21))
    expected = run_ort(g.bytes(), feed)
    program = tools.build_program(result.path, feed, expected, dims=".batch = 3, .side = 21")
    assert_close(tools.run_program(program, feed, expected), expected)


SIZE_QUERIES = r"""
#include "model.h"
#include <assert.h>
#include <stdio.h>

static _Alignas(MODEL_ARENA_ALIGN) unsigned char arena[MODEL_ARENA_BYTES];

int main(void) {
    static float x[100], y[200];
    int64_t shape[8], bad[] = {1, 101, -1, INT64_MAX};
    model_init(arena);
    for (int64_t n = 2; n <= 100; n++) {
        model_dims dims = {.n = n};
        assert(model_arena_bytes(&dims) > 0 && model_arena_bytes(&dims) <= sizeof arena);
        assert(model_output_shape(&dims, 0, shape) == 2 && shape[0] == 1 && shape[1] == 2 * n);
        assert(model_output_shape(&dims, 1, shape) == -1);
        assert(model_output_bytes(&dims, 0) == 2 * n * sizeof(float));
        assert(model_run(arena, &dims, x, y) == MODEL_OK);
    }
    for (int i = 0; i < 4; i++) {
        model_dims dims = {.n = bad[i]};
        assert(model_arena_bytes(&dims) == 0 && model_output_shape(&dims, 0, shape) == -1);
        assert(model_run(arena, &dims, x, y) == MODEL_BAD_SIZE);
    }
    printf("%.4f", y[199]);
}
"""


@pytest.mark.toolchain
def test_standalone_c_reports_sizes(tmp_path):
    g = Graph()
    x = g.input(1, 2, declared=[1, "n"])
    g.output(g.Softmax(g.Concat(x, g.Relu(x), axis=1)))
    result = nnkiln.compile(g.bytes(), tmp_path / "c", dims={"n": (2, 100)}, target="generic")
    assert tools.run_main(result.path, SIZE_QUERIES) == "0.0050"
