"""What ONNX's node tests leave out: other types, ranks and attributes, and dynamic shapes."""

import numpy as np
import pytest

import nnkiln
from graphs import Graph, assert_close

each = pytest.mark.parametrize
both_shapes = each("dynamic", [False, True])


def image(g, *shape, dynamic=False, dtype=np.float32, value=None):
    """An input whose axes, other than the channels, may be symbols."""
    value = g.normal(*shape).astype(dtype) if value is None else value
    declared = [f"d{i}" if dynamic and i != 1 else n for i, n in enumerate(value.shape)]
    return g.input(value=value, declared=declared)


def check_float64(build):
    """Agrees with ONNX Runtime's float32, and follows a change in x that float32 would lose."""
    narrow, wide = Graph(), Graph()
    narrow.output(build(narrow, np.float32))
    wide.output(build(wide, np.float64))
    (y,) = wide.run()
    assert_close([y], [narrow.by_ort()[0].astype(np.float64)])
    wide.feed["x0"] = wide.feed["x0"] * (1 + 1e-11)
    assert_close(wide.run(), [y * (1 + 1e-11)], tolerance=1e-13)


GRIDS = ["half_pixel", "half_pixel_symmetric", "align_corners", "asymmetric", "tf_crop_and_resize"]
WINDOWS = [
    {"kernel_shape": [3], "strides": [2], "auto_pad": "SAME_LOWER"},
    {"kernel_shape": [3, 2], "strides": [2, 3], "pads": [1, 0, 2, 1], "dilations": [2, 1]},
    {"kernel_shape": [2, 3, 2], "strides": [2, 1, 2], "pads": [1, 0, 1, 0, 1, 1]},
]


def volume(window):
    return [2, 4, 7, 8, 6][: 2 + len(window["kernel_shape"])]


@both_shapes
@each("window", WINDOWS)
@each("name", ["Conv", "ConvTranspose"])
def test_float64_convolution(name, window, dynamic):
    def build(g, dtype):
        x = image(g, *volume(window), dynamic=dynamic, dtype=dtype)
        weights = g.normal(4, 2, *window["kernel_shape"]).astype(dtype)
        return getattr(g, name)(x, weights, group=2, **window)

    check_float64(build)


@both_shapes
@each("window", WINDOWS)
@each("ceil_mode", [0, 1])
@each("name, padded", [("MaxPool", None), ("AveragePool", 0), ("AveragePool", 1)])
def test_float64_pooling(name, padded, ceil_mode, window, dynamic):
    def build(g, dtype):
        x = image(g, *volume(window), dynamic=dynamic, dtype=dtype)
        return getattr(g, name)(x, ceil_mode=ceil_mode, count_include_pad=padded, **window)

    check_float64(build)


@both_shapes
@each(
    "grid",
    ["half_pixel", "half_pixel_symmetric", "align_corners", "asymmetric", "tf_crop_and_resize"],
)
@each("mode, antialias", [("nearest", 0), ("linear", 0), ("linear", 1), ("cubic", 0), ("cubic", 1)])
@each("dtype", [np.float32, np.float64])
def test_resize(dtype, mode, antialias, grid, dynamic):
    g = Graph()
    x = image(g, 2, 2, 11, 5, dynamic=dynamic, dtype=dtype)
    region = np.array([0, 0, 0.125, -0.25, 1, 1, 0.875, 1.125], dtype)
    options = {"mode": mode, "antialias": antialias, "coordinate_transformation_mode": grid}
    g.output(g.Resize(x, region, "", [2, 2, 4, 12], exclude_outside=antialias, **options))
    if grid != "tf_crop_and_resize":
        g.output(g.Resize(x, "", [1, 1, 0.375, 1.75], **options))
    g.check(g.by_onnx())


@each("mode", ["nearest", "linear", "cubic"])
def test_float64_resize(mode):
    def build(g, dtype):
        return g.Resize(image(g, 1, 2, 5, 6, dtype=dtype), "", "", [1, 2, 9, 4], mode=mode)

    check_float64(build)


def test_resize_keeps_wide_integers():
    g = Graph()
    x = np.array([2**62 + 1, -3], np.int64)
    g.output(g.Resize(g.input(value=x), "", [2.0])).check([x.repeat(2)])


@each("dtype", [np.uint8, np.int32])
def test_resize_rounds_and_saturates_integers(dtype):
    g = Graph()
    x = g.input(value=np.array([[0, 255, 255, 0, 0, 31]], dtype))
    g.output(g.Resize(x, "", "", [1, 17], mode="cubic")).check(g.by_onnx())


def test_float64_lines():
    g = Graph()
    x = image(g, 3, 4, 5, dynamic=True, dtype=np.float64)
    g.output(g.Softmax(x, axis=1), g.LogSoftmax(x), g.LayerNormalization(x, np.ones(5)))
    centred = g.feed[x] - g.feed[x].mean(-1, keepdims=True)
    normalized = centred / np.sqrt(centred.var(-1, keepdims=True) + np.float32(1e-5))
    assert_close(g.run(), [*g.by_onnx()[:2], normalized], tolerance=1e-12)


def test_gelu_keeps_its_negative_tail():
    g = Graph(20)
    x = np.linspace(-6, 6, 2001)
    g.output(g.Gelu(g.input(value=x.astype(np.float32))), g.Gelu(g.input(value=x)))
    g.output(g.Gelu(g.input(value=np.float32([-1e30, 1e30, np.inf, np.nan]))))
    narrow, wide, extremes = g.run()
    np.testing.assert_allclose(narrow, wide, rtol=1e-3)
    np.testing.assert_allclose(narrow, wide, rtol=2e-7, atol=5e-7)
    np.testing.assert_array_equal(extremes, np.float32([0, 1e30, np.inf, np.nan]))


@both_shapes
@each("window", WINDOWS)
@each("order", [0, 1])
def test_pooling_positions_and_norms(order, window, dynamic):
    g = Graph()
    x = image(g, *volume(window), dynamic=dynamic)
    g.output(*g.MaxPool(x, outputs=2, storage_order=order, ceil_mode=order, **window))
    g.output(g.LpPool(x, p=3, ceil_mode=order, **window)).check()


def regions(g):
    corners = g.random.uniform(-12, 50, (40, 2))
    sizes = g.random.uniform(0, 1, (40, 2)) ** 3 * 90
    return np.hstack([corners, corners + sizes]).astype(np.float32)


@both_shapes
def test_max_roi_pool(dynamic):
    g = Graph()
    x = image(g, 2, 3, 21, 70, dynamic=dynamic)
    boxes = np.hstack([np.float32(np.arange(40) % 2)[:, None], regions(g)])
    for shape in [1, 1], [3, 4]:
        g.output(g.MaxRoiPool(x, g.input(value=boxes), pooled_shape=shape, spatial_scale=0.75))
    g.check()


@both_shapes
@each("mode", ["avg", "max"])
@each("samples", [0, 3])
@each("grid", ["half_pixel", "output_half_pixel"])
def test_roi_align(grid, samples, mode, dynamic):
    g = Graph()
    x = image(g, dynamic=dynamic, value=g.normal(2, 2, 13, 17) - 1)
    options = {"mode": mode, "sampling_ratio": samples, "coordinate_transformation_mode": grid}
    inputs = x, g.input(value=regions(g)), g.input(value=np.arange(40) % 2)
    g.output(g.RoiAlign(*inputs, output_height=2, output_width=3, spatial_scale=0.25, **options))
    g.check(g.by_onnx())


@both_shapes
@each("aligned", [0, 1])
@each("padding", ["zeros", "border", "reflection"])
@each("mode", ["nearest", "linear", "cubic"])
def test_grid_sample(mode, padding, aligned, dynamic):
    g = Graph(20)
    x, grid = image(g, 2, 3, 4, 5, dynamic=dynamic), g.input(value=g.normal(2, 6, 7, 2, scale=2))
    g.output(g.GridSample(x, grid, mode=mode, padding_mode=padding, align_corners=aligned))
    g.check()


@both_shapes
def test_deformable_convolution(dynamic):
    g = Graph()
    x, offsets = image(g, 2, 4, 7, 8, dynamic=dynamic), g.input(2, 24, 3, 3)
    inputs = x, g.normal(6, 2, 3, 2), offsets, g.normal(6), g.input(2, 12, 3, 3)
    g.output(g.DeformConv(*inputs, group=2, offset_group=2, **WINDOWS[1])).check(g.by_onnx())


@both_shapes
@each("length", [1, 7, 400, 1031, 2 * 1031, 1 << 15])
def test_fourier_transforms(length, dynamic):
    g = Graph(20)
    x = g.normal(2, length, 2)
    declared = [2, "n" if dynamic else length]
    z, real = g.input(value=x, declared=[*declared, 2]), x[..., :1].copy()
    half = g.DFT(g.input(value=real, declared=[*declared, 1]), onesided=1)
    back = g.DFT(half, g.Gather(g.Shape(z), 1), onesided=1, inverse=1)
    g.output(g.DFT(z), g.DFT(z, inverse=1), half, back)
    x = x[..., 0] + 1j * x[..., 1]
    spectra = np.fft.fft(x), np.fft.ifft(x), np.fft.rfft(x.real)
    g.check([np.stack([y.real, y.imag], -1).astype(np.float32) for y in spectra] + [real])


def test_stft_of_any_length():
    g = Graph()
    x = g.input(2, 1500, 1, declared=["batch", "samples", 1])
    g.output(g.STFT(x, 160, g.HannWindow(400))).check(g.by_onnx())


@each("valid", [False, True])
def test_attention_of_any_length(valid):
    g = Graph(25)
    q, k, v = (g.input(2, 3, n, declared=["batch", "new", n]) for n in (16, 8, 8))
    past = [g.input(2, 2, 5, 4, declared=["batch", 2, "old", 4]) for _ in range(2)]
    mask = g.input(value=np.tri(3, 2, -1, bool), declared=["new", "masked"])
    rest = ["", "", g.input(value=[1, 3], declared=["batch"])] if valid else past
    g.output(g.Attention(q, k, v, mask, *rest, q_num_heads=4, kv_num_heads=2, is_causal=1))
    g.check(g.by_onnx())


@each("length", [0, 1, 9])
def test_causal_convolution_of_any_length(length):
    g = Graph(29)
    x = image(g, 2, 3, length, dynamic=length > 0)
    g.output(*g.CausalConvWithState(x, g.normal(3, 1, 4), g.normal(3), outputs=2, dilation=2))
    g.check(g.by_onnx())


def test_integer_products_are_exact():
    g = Graph()
    a, b = (g.random.integers(200, 256, s, np.uint8) for s in [(5, 3001), (3001, 4)])
    rows = np.arange(5, dtype=np.uint8)
    g.output(g.MatMulInteger(g.input(value=a), b, rows))
    g.check([(a.astype(np.int32) - rows[:, None]) @ b.astype(np.int32)])
    g = Graph()
    x, w = (g.random.integers(200, 256, s, np.uint8) for s in [(1, 128, 9, 9), (32, 64, 3, 3)])
    x, zero = image(g, value=x, dynamic=True), np.uint8(3)
    g.output(g.ConvInteger(x, w, zero, group=2, auto_pad="SAME_UPPER")).check()


def test_quantized_convolution_by_channel():
    g = Graph()
    x = g.input(value=g.random.integers(0, 256, (2, 4, 7, 8), np.uint8))
    w, scales = g.random.integers(-128, 128, (6, 4, 3, 2), np.int8), abs(g.normal(6, scale=0.01))
    inputs = x, 0.1, np.uint8(120), w, scales, np.zeros(6, np.int8), 0.2, np.uint8(101)
    g.output(g.QLinearConv(*inputs, np.arange(6, dtype=np.int32) * 99, **WINDOWS[1])).check()


@each("word", [2, 12])
@each("radix, digits", [(2, 1), (32, 1), (3, 5), (3, 39), (255, 7)])
def test_packing(radix, digits, word):
    g = Graph(29)
    codes = g.random.integers(0, radix, (83, 2), np.uint8)
    x, code = image(g, value=codes, dynamic=True), {"radix": radix, "group_size": digits, "axis": 0}
    words = g.Pack(x, output_type=word, **code)
    g.output(words, g.Unpack(words, g.Gather(g.Shape(x), 0), **code)).check(g.by_onnx())


BLOCKS = """q1_0 128 18, q2_0 64 18, q4_0 32 18, q4_1 32 20, q5_0 32 22, q5_1 32 24, q8_0 32 34,
    q8_1 32 36, q2_k 256 84, q3_k 256 110, q4_k 256 144, q5_k 256 176, q6_k 256 210, q8_k 256 292,
    iq4_nl 32 18, iq4_xs 256 136, tq1_0 256 54, tq2_0 256 66, mxfp4 32 17, nvfp4 64 36"""


@each("name, values, size", [row.split() for row in BLOCKS.split(",")])
def test_block_formats(name, values, size):
    g = Graph(29)
    x = g.input(value=g.random.integers(0, 256, 60 * int(size), np.uint8))
    g.output(g.DequantizePacked(x, format=f"gguf:{name}", shape=[30, 2 * int(values)]))
    with np.errstate(all="ignore"):
        np.testing.assert_allclose(g.run()[0], g.by_onnx()[0], rtol=1e-6, atol=1e-36)


def test_determinants_pivot():
    g = Graph()
    x = g.normal(4, 9, 9)
    x[1, 0, 0] = x[2, :, 3] = 0
    g.output(g.Det(image(g, value=x))).check([np.linalg.det(x)])


def test_integer_scatter_mean_rounds_down_without_overflow():
    g = Graph(29)
    top = 2**63 - 1
    data, updates = g.input(value=[top, -1, 5]), g.input(value=[top, -2, top - 1])
    g.output(g.ScatterElements(data, [0, 1, 0], updates, reduction="mean"))
    g.check([np.array([top - 1, -2, 5])])


def test_indexing_of_any_size():
    g = Graph()
    x = image(g, 3, 2, 7, 4, dynamic=True)
    g.output(g.CenterCropPad(x, [4, 7], axes=[2, 3]), g.CumSum(x, 2, exclusive=1, reverse=1))
    g.output(g.ReverseSequence(x, g.input(value=[2, 3])))
    columns = g.Reshape(x, [0, 2, -1])
    g.output(g.Col2Im(columns, [7, 5], [1, 2])).check()


@each(
    "name, shapes, attributes",
    [
        ("Attention", [(1, 3, 2, 4), (1, 2, 2, 4), (1, 2, 2, 4)], {}),
        ("Attention", [(1, 2, 4)] * 3, {"q_num_heads": 0, "kv_num_heads": 1}),
        ("DFT", [(4, 3)], {}),
        ("DFT", [(0, 1)], {}),
        ("Det", [(2, 3)], {}),
        ("GeGLU", [(2, 3), (1, 3)], {}),
        ("GridSample", [(1, 1, 2, 2), (1, 2, 2, 3)], {}),
        ("LinearAttention", [(1, 2, 4)] * 3, {"q_num_heads": 1, "kv_num_heads": 1}),
        ("MaxRoiPool", [(1, 1, 2, 2), (1, 4)], {"pooled_shape": [1, 1]}),
        ("NegativeLogLikelihoodLoss", [(2,), (2,)], {}),
        ("Pack", [(2,)], {"radix": 2, "group_size": 63}),
    ],
)
def test_bad_models_are_refused(name, shapes, attributes):
    g = Graph(29)
    g.output(getattr(g, name)(*(g.input(*shape) for shape in shapes), **attributes))
    with pytest.raises(nnkiln.Error, match=name):
        g.run()
