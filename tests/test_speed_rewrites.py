"""Rewrites that change how a layer is computed fire where they should, and not on near misses."""

import json

import numpy as np
import pytest

import nnkiln
import tools
from graphs import Graph, assert_close
from test_passes import operators


def kernels(g, tmp_path):
    g.check()
    return json.loads(tools.cli("inspect", g.save(tmp_path / "m.onnx"), "--json").stdout)["kernels"]


def channels_last(g, channels, height, width):
    return g.Transpose(g.input(1, height, width, channels), perm=[0, 3, 1, 2])


def leave_channels_last(g, y):
    return g.output(g.Transpose(y, perm=[0, 2, 3, 1]))


ATTENTIONS = {
    "plain": (True, lambda g, s: g.Softmax(s)),
    "scaled and masked": (True, lambda g, s: g.Softmax(g.Add(g.Div(s, 3.0), g.input(9)))),
    "another axis": (False, lambda g, s: g.Softmax(s, axis=1)),
    "logarithm": (False, lambda g, s: g.LogSoftmax(s)),
    "scaled after masking": (False, lambda g, s: g.Softmax(g.Mul(g.Add(s, g.input(9)), 2.0))),
    "divided into": (False, lambda g, s: g.Softmax(g.Div(1e-3, s))),
    "scaled by an input": (False, lambda g, s: g.Softmax(g.Mul(s, g.input(1)))),
    "scores are an output": (False, lambda g, s: g.output(s).Softmax(s)),
}


@pytest.mark.parametrize("name", ATTENTIONS)
def test_attention(name):
    fuses, weigh = ATTENTIONS[name]
    g = Graph()
    g.output(g.MatMul(weigh(g, g.MatMul(g.input(2, 5, 8), g.input(2, 8, 9))), g.input(2, 9, 4)))
    assert ("attention" in operators(g)) == fuses


@pytest.mark.parametrize("engine", ["vm", "c"])
def test_attention_at_any_length(engine):
    g = Graph()
    q, k = g.input(1, 3, 8, declared=[1, "m", 8]), g.input(1, 8, 5, declared=[1, 8, "n"])
    g.output(g.MatMul(g.Softmax(g.MatMul(q, k)), g.input(1, 5, 4, declared=[1, "n", 4])))
    session = g.session(engine=engine, dims={"n": (0, 2000)})
    assert "attention" in session.graph()
    for m, n in [(1, 1), (40, 257), (3, 1300)]:
        g.feed = {"x0": g.normal(1, m, 8), "x1": g.normal(1, 8, n), "x2": g.normal(1, n, 4)}
        assert_close(session.run(None, g.feed), g.by_ort())
    feed = {"x0": g.normal(1, 2, 8), "x1": g.normal(1, 8, 0), "x2": g.normal(1, 0, 4)}
    assert_close(session.run(None, feed), [np.zeros((1, 2, 4), np.float32)])


@pytest.mark.parametrize(
    ("gate", "size", "moves"),
    [((1, 8, 1, 1), 12, True), ((1, 8, 1, 1), 2, False), ((1, 8, 12, 1), 12, False)],
)
def test_gate_moves_into_the_weights(gate, size, moves):
    g = Graph()
    x = g.Mul(g.Conv(g.input(1, 3, size, size), g.normal(8, 3, 1, 1)), g.input(*gate))
    leave_channels_last(g, g.Conv(x, g.normal(6, 8, 1, 1), g.normal(6)))
    assert ("matmul" in operators(g)) == moves


@pytest.mark.parametrize(
    ("scale", "kernel", "first"), [(2.0, 1, "conv"), (0.5, 1, "resize"), (2.0, 3, "resize")]
)
def test_channels_mix_before_an_image_grows(scale, kernel, first):
    g = Graph()
    x = g.Resize(channels_last(g, 32, 8, 8), "", [1.0, 1.0, scale, scale], mode="linear")
    leave_channels_last(g, g.Conv(x, g.normal(8, 32, kernel, kernel), g.normal(8)))
    assert next(name for name in operators(g) if name in ("conv", "resize")) == first


def test_taps_that_only_meet_padding_are_dropped():
    g = Graph()
    weights = g.normal(8, 8, 3, 3)
    g.output(g.Conv(g.input(1, 8, 4, 9), weights, dilations=[4, 4], pads=[4] * 4))
    assert "size=1,3" in g.check().session().graph()


@pytest.mark.parametrize(("size", "kernel"), [(16, "winograd"), (3, "by_tap")])
def test_dilated_convolutions(size, kernel, tmp_path):
    g = Graph()
    y = g.Conv(
        channels_last(g, 64, size, size), g.normal(64, 64, 3, 3), dilations=[2, 2], pads=[2] * 4
    )
    assert kernel in kernels(leave_channels_last(g, y), tmp_path)


@pytest.mark.parametrize(("taps", "kernel"), [(7, "toom_cook"), (3, "conv")])
def test_long_strided_filters_are_transformed(taps, kernel, tmp_path):
    g = Graph()
    y = g.Conv(
        g.input(1, 3, 64, 128), g.normal(64, 3, taps, taps), strides=[2, 2], pads=[taps // 2] * 4
    )
    assert kernel in kernels(leave_channels_last(g, y), tmp_path)


def test_planes_need_no_reorder(tmp_path):
    g = Graph()
    x = g.MaxPool(g.input(1, 8, 64, 64), kernel_shape=[2, 2], strides=[2, 2])
    g.output(g.Resize(g.Relu(x), "", [1.0, 1.0, 2.0, 2.0], mode="linear"))
    assert kernels(g, tmp_path) == {"slide_planes": 1, "resize_planes": 1}
    g = Graph()
    leave_channels_last(g, g.MaxPool(channels_last(g, 8, 64, 64), kernel_shape=[2, 2]))
    assert kernels(g, tmp_path) == {"pool": 1}


def test_comparisons_write_bool():
    g = Graph()
    g.output(g.Less(g.input(3, 70), g.input(70)))
    assert g.check().instructions() == ["map"]


def fourier_bank(window, middle):
    angles = np.outer(np.arange(40), np.arange(len(window)) - middle) * 2 * np.pi / len(window)
    return (np.concatenate([np.cos(angles), np.sin(angles)]) * window)[:, None].astype(np.float32)


BANKS = {
    "periodic": (True, fourier_bank(np.hanning(97)[:-1], 0)),
    "symmetric and even": (True, fourier_bank(np.hamming(96), 47.5)),
    "symmetric and odd": (True, fourier_bank(np.hamming(81), 40)),
    "cosines alone": (True, np.tile(fourier_bank(np.hanning(97)[:-1], 0)[:40], (2, 1, 1))),
    "first tap is not zero": (False, fourier_bank(np.hamming(97)[:-1], 0)),
    "off centre": (False, fourier_bank(np.hamming(96), 47.499)),
}


@pytest.mark.parametrize("name", BANKS)
def test_mirrored_filters_fold(name):
    folds, bank = BANKS[name]
    g = Graph()
    g.output(g.Conv(g.input(2, 1, 400), bank, g.normal(80), strides=[32], pads=[7, 20]))
    assert ("matmul" in operators(g)) == folds


@pytest.mark.parametrize("grid", ["half_pixel", "half_pixel_symmetric", "asymmetric"])
def test_planes_resize_where_a_position_is_all_but_whole(grid):
    g = Graph()
    x = g.input(1, 2, 31, 47)
    for scale in np.arange(6, 40, dtype=np.float32) / 10:
        scales = np.array([1, 1, scale, scale], np.float32)
        g.output(g.Resize(x, "", scales, mode="cubic", coordinate_transformation_mode=grid))
    g.check(g.run(optimize=False))


def test_comparisons_and_casts_of_tensors_that_die():
    g = Graph()
    a, b = (g.MatMul(g.input(40, 9), g.normal(9, 70)) for _ in range(2))
    g.output(g.Not(g.Less(a, b)), g.Neg(g.Cast(g.MatMul(g.input(40, 9), g.normal(9, 70)), to=6)))
    g.check()


@pytest.mark.parametrize(
    ("pool", "size", "attributes", "reductions"),
    [
        ("AveragePool", (5, 7), {"kernel_shape": [5, 7]}, 1),
        ("AveragePool", (33, 35), {"kernel_shape": [33, 35]}, 2),
        ("AveragePool", (5, 7), {"kernel_shape": [5, 6], "strides": [2, 2]}, 0),
        (
            "AveragePool",
            (5, 7),
            {"kernel_shape": [5, 7], "strides": [2, 2], "pads": [1, 0, 0, 0]},
            0,
        ),
        ("MaxPool", (5, 7), {"kernel_shape": [5, 7]}, 0),
    ],
)
def test_a_pool_of_the_whole_image_is_a_mean(pool, size, attributes, reductions):
    g = Graph()
    g.output(getattr(g, pool)(g.input(2, 19, *size), **attributes))
    assert operators(g).count("reduce") == reductions


@pytest.mark.parametrize("shared", [False, True])
@pytest.mark.parametrize("other", [(5, 7), (1, 1)])
def test_a_sum_is_not_written_for_its_mean(other, shared):
    g = Graph()
    total = g.Add(*(g.Conv(g.input(1, 4, *size), g.normal(8, 4, 1, 1)) for size in [(5, 7), other]))
    g.output(g.AveragePool(total, kernel_shape=[5, 7]), *[total] * shared)
    assert operators(g).count("reduce") == 2 - shared


@pytest.mark.parametrize("width", [3, 21])
@pytest.mark.parametrize(
    ("filter", "attributes", "layers"),
    [
        ((1, 2, 2), {"strides": [2, 2]}, 2),
        ((5, 4, 3), {"strides": [2, 3], "pads": [1, 0, 1, 0]}, 2),
        ((16, 2, 2), {"strides": [2, 2]}, 4),
        ((1, 2, 3), {"strides": [2, 2]}, 4),
        ((1, 2, 2), {"strides": [2, 2], "pads": [0, 1, 0, 0]}, 4),
        ((1, 2, 2), {"strides": [2, 2], "output_padding": [0, 1]}, 4),
        ((1, 2, 2), {"strides": [2, 2], "dilations": [1, 2]}, 4),
        ((1, 2, 2), {"strides": [2, 2], "group": 2}, 4),
    ],
)
def test_phases_that_tile_the_width_join(filter, attributes, layers, width):
    g = Graph()
    bias = g.normal(filter[0] * attributes.get("group", 1))
    g.output(g.ConvTranspose(g.input(2, 18, 4, width), g.normal(18, *filter), bias, **attributes))
    assert g.check().instructions().count("conv") == layers


@pytest.mark.parametrize(
    ("rows", "columns", "last", "narrows"),
    [(1, 500, 0.5, True), (1, 500, 0.1, False), (2, 500, 0.5, False), (1, 50, 0.5, False)],
)
def test_streamed_weights_narrow_if_nothing_is_lost(rows, columns, last, narrows, tmp_path):
    g = Graph()
    weights = np.float32(np.float16(g.normal(300, columns, scale=0.05)))
    weights[-1, -1] = last
    g.output(g.MatMul(g.input(rows, 300), weights))
    nnkiln.compile(g.check().bytes(), tmp_path / "m.nnk")
    assert ((tmp_path / "m.nnk").stat().st_size < weights.nbytes) == narrows
