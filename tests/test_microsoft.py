"""The operators of com.microsoft, against ONNX Runtime."""

import numpy as np
import pytest

import nnkiln
from graphs import Graph, assert_close

MS = {"domain": "com.microsoft"}
f32, u8, i8, i32 = np.float32, np.uint8, np.int8, np.int32


def batch(g, *shape, value=None):
    value = g.normal(*shape) if value is None else value
    return g.input(value=value, declared=["n", *value.shape[1:]])


def integers(g, dtype, *shape):
    limits = np.iinfo(dtype)
    return g.random.integers(limits.min, limits.max, shape, dtype, endpoint=True)


def weights(g, *shape):
    """Seven bits, because ONNX Runtime's AVX2 kernels saturate with eight."""
    return integers(g, i8, *shape) // 2


def scales(g, *shape):
    return g.random.uniform(0.01, 0.02, shape).astype(f32)


def test_fused_products():
    g = Graph()
    x, w, z = batch(g, 2, 3, 5, 5), g.normal(4, 3, 3, 3), batch(g, 2, 4, 3, 3)
    for activation in ("Relu", "Tanh", "Sigmoid"):
        g.output(g.FusedConv(x, w, g.normal(4), z, activation=activation, **MS))
    for activation, values in {
        "LeakyRelu": [0.2],
        "Clip": [-1.0, 2.0],
        "HardSigmoid": [0.3, 0.4],
    }.items():
        g.output(g.FusedConv(x, w, activation=activation, activation_params=values, **MS))
    gemm = batch(g, 2, 6), g.normal(4, 6), g.normal(4)
    g.output(g.FusedGemm(*gemm, transB=1, activation="Relu", **MS))
    gate = {"activation": "HardSigmoid", "activation_alpha": 0.1, "activation_beta": 0.3}
    g.output(g.FusedGemm(*gemm, transB=1, alpha=0.5, **gate, **MS))
    g.output(g.FusedMatMul(z, z, transB=1, alpha=0.5, **MS))
    a, b = g.input(4, 2, 3, 5), g.input(4, 2, 3, 6)
    g.output(g.FusedMatMul(a, b, transA=1, transBatchA=1, transBatchB=1, **MS)).check()


def test_activations():
    g = Graph()
    x, bias = batch(g, 2, 3, 8), g.normal(8)
    g.output(g.Gelu(x, **MS), g.BiasGelu(x, bias, **MS), g.QuickGelu(x, alpha=1.5, **MS))
    g.output(g.FastGelu(x, **MS), g.FastGelu(x, bias, **MS)).check()


def test_layer_normalizations():
    g = Graph()
    x, skip, (scale, shift, bias) = batch(g, 2, 3, 8), g.input(1, 3, 8), g.normal(3, 8)
    g.SkipLayerNormalization(x, skip, scale, shift, bias, outputs=["y", "", "", "sum"], **MS)
    g.output("y", "sum", g.SimplifiedLayerNormalization(x, scale, epsilon=0.1))
    g.output(g.SkipSimplifiedLayerNormalization(x, skip, scale, bias, epsilon=0.1, **MS))
    ids, mask = (
        batch(g, value=i32([[4, 0, 2], [1, 1, 3]])),
        batch(g, value=i32([[1, 1, 0], [1, 0, 0]])),
    )
    words, places, segments = g.normal(3, 5, 8)
    inputs = ids, mask, words, places, segments, scale, shift, mask
    g.output(*g.EmbedLayerNormalization(*inputs, outputs=3, **MS))
    inputs = ids, "", words, places, "", scale, shift, "", ids
    g.output(*g.EmbedLayerNormalization(*inputs, outputs=2, **MS)).check()


def test_diffusion_operators():
    """ONNX Runtime has these only for GPUs, so it runs their definitions."""

    def operands():
        g = Graph(opset=21)
        return g, batch(g, 2, 3, 5, 8), batch(g, 2, 3, 8), g.normal(4, 2, 3, 8), *g.normal(2, 8)

    g, image, x, w, scale, bias = operands()
    planes = g.Transpose(image, perm=[0, 3, 1, 2])
    normal = g.GroupNormalization(planes, scale, bias, num_groups=2)
    left, right = g.Split(g.Add(x, bias), axis=2, num_outputs=2, outputs=2)
    g.output(g.Add(g.Add(x, bias), x), g.Mul(left, g.Gelu(right)), normal)
    for y in g.Mul(normal, g.Sigmoid(normal)), g.Conv(planes, w.transpose(0, 3, 1, 2)):
        g.output(g.Transpose(y, perm=[0, 2, 3, 1]))
    expected = g.by_ort()

    g, image, x, w, scale, bias = operands()
    planes = g.Transpose(image, perm=[0, 3, 1, 2])
    g.output(g.BiasAdd(x, bias, x, **MS), g.BiasSplitGelu(x, bias, **MS))
    g.output(g.GroupNorm(planes, scale, bias, groups=2, activation=0, channels_last=0, **MS))
    g.output(g.GroupNorm(image, scale, bias, groups=2, activation=1, **MS))
    g.output(g.NhwcConv(image, w, **MS)).check(expected)


MASKS = {
    "none": None,
    "ends": i32([3, 5]),
    "ends_and_starts": i32([4, 5, 0, 1]),
    "keys": i32([[1, 1, 0, 1, 0], [1, 1, 1, 1, 1]]),
    "pairs": i32([np.tri(3, 5, 1), np.tri(3, 5, 2)]),
}


@pytest.mark.parametrize("causal", [0, 1])
@pytest.mark.parametrize("mask", MASKS)
def test_attention(mask, causal):
    g = Graph()
    mask = "" if MASKS[mask] is None else g.input(value=MASKS[mask])
    inputs = g.input(2, 3, 6), g.normal(6, 24), g.normal(24), mask, g.input(2, 2, 2, 2, 4)
    g.output(*g.Attention(*inputs, outputs=2, num_heads=2, unidirectional=causal, **MS)).check()


def test_attention_with_a_bias_and_unequal_sizes():
    g = Graph()
    x, bias = (
        g.input(2, 3, 6, declared=["n", "s", 6]),
        g.input(1, 2, 3, 3, declared=[1, 2, "s", "s"]),
    )
    inputs = x, g.normal(6, 20), g.normal(20), batch(g, value=i32([2, 3])), "", bias
    g.output(g.Attention(*inputs, num_heads=2, qkv_hidden_sizes=[8, 8, 4], scale=0.3, **MS)).check()


@pytest.mark.parametrize("mask", ["none", "ends", "keys", "pairs"])
def test_multi_head_attention(mask):
    g = Graph()
    mask = "" if MASKS[mask] is None else batch(g, value=MASKS[mask])
    q, k, v = (batch(g, 2, 3, 8) for _ in range(3))
    past = [g.input(2, 2, 2, 4, declared=["n", 2, "past", 4]) for _ in range(2)]
    inputs, common = (
        (q, k, v, g.normal(24), mask, g.input(1, 2, 3, 5), *past),
        MS | {"num_heads": 2},
    )
    g.output(*g.MultiHeadAttention(*inputs, outputs=3, unidirectional=1, **common))
    g.output(g.MultiHeadAttention(q, batch(g, 2, 5, 8), batch(g, 2, 5, 6), "", mask, **common))
    g.output(g.MultiHeadAttention(q, *past, g.normal(24), **common)).check()


def test_packed_multi_head_attention():
    g = Graph()
    x, common = g.normal(2, 3, 2, 3, 4), MS | {"num_heads": 2}
    q, k, v = (g.input(value=x[:, :, :, i].reshape(2, 3, 8)) for i in range(3))
    expected = g.output(g.MultiHeadAttention(q, k, v, **common)).by_ort()
    g.output(g.MultiHeadAttention(g.input(value=x), **common))
    g.output(g.MultiHeadAttention(q, g.input(value=x[:, :, :, 1:].copy()), **common))
    g.check(expected * 3)


@pytest.mark.parametrize("interleaved", [0, 1])
def test_rotary_embedding(interleaved):
    g = Graph()
    tables, common = g.normal(2, 9, 4), MS | {"interleaved": interleaved}
    x, places = batch(g, 2, 3, 32), batch(g, value=np.array([[0, 1, 2], [8, 3, 5]]))
    g.output(g.RotaryEmbedding(x, g.input(value=[4]), *tables, **common))
    g.output(g.RotaryEmbedding(x, places, *tables, num_heads=2, rotary_embedding_dim=8, **common))
    g.output(g.RotaryEmbedding(batch(g, 2, 2, 3, 8), places, *tables, **common)).check()


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"do_rotary": 1, "local_window_size": 2},
        {"do_rotary": 1, "rotary_interleaved": 1, "softcap": 1.5, "scale": 0.4},
        {"smooth_softmax": 1},
    ],
)
@pytest.mark.parametrize(
    ("fresh", "room", "lengths"), [(3, 0, [3, 3]), (1, 4, [5, 5]), (1, 7, [3, 5]), (2, 3, [5])]
)
def test_group_query_attention(fresh, room, lengths, options):
    g = Graph()
    n, common = len(lengths), MS | options | {"num_heads": 4, "kv_num_heads": 2, "outputs": 3}
    qkv = [g.input(n, fresh, 16 * heads, declared=["n", "s", 16 * heads]) for heads in (4, 2, 2, 8)]
    filled = np.arange(room)[:, None] < np.reshape(lengths, (n, 1, 1, 1)) - fresh
    past = [
        g.input(
            value=g.normal(n, 2, room, 16) * filled, declared=["n", 2, "room" if room else 0, 16]
        )
        for _ in range(2)
    ]
    total = g.Cast(g.Shape(g.input(max(lengths), declared=["total"])), to=6)
    rest = *past, batch(g, value=i32(lengths) - 1), total, *g.normal(2, 9, 8)
    g.output(*g.GroupQueryAttention(*qkv[:3], *rest, **common))
    extras = "", g.input(1, 4, fresh, max(lengths)), g.normal(4)
    g.output(*g.GroupQueryAttention(qkv[3], "", "", *rest, *extras, **common)).check()


@pytest.mark.parametrize("dtype", [u8, i8])
def test_quantized_maps_and_pools(dtype):
    g = Graph()
    zero = dtype(3 if dtype == i8 else 120)
    a, b = ((batch(g, value=integers(g, dtype, 2, 3, 4, 5)), scales(g), zero) for _ in range(2))
    y, unit = (f32(0.0213), zero), (f32(1 / 256), dtype(np.iinfo(dtype).min))
    g.output(g.QLinearAdd(*a, *b, *y, **MS), g.QLinearMul(*a, *b, *y, **MS))
    g.output(g.QLinearSigmoid(*a, *unit, **MS), g.QLinearLeakyRelu(*a, *y, alpha=0.3, **MS))
    g.output(g.QLinearConcat(*y, *a, *b, axis=1, **MS))
    g.output(g.QLinearWhere(g.normal(2, 3, 4, 5) > 0, *a, *b, *y, **MS))
    g.output(*(g.QLinearSoftmax(*a, *unit, axis=2, opset=opset, **MS) for opset in (12, 13)))
    for last in (0, 1):
        g.output(g.QLinearGlobalAveragePool(*a, *y, channels_last=last, **MS))
        window = {"kernel_shape": [2, 3], "pads": [1, 0, 0, 1], "channels_last": last}
        g.output(g.QLinearAveragePool(*a, *y, **window, **MS))
    g.output(g.QuantizeLinear(g.DequantizeLinear(*a, **MS), *y, **MS)).check()


@pytest.mark.parametrize("columns", [(), (5,)])
def test_quantized_products(columns):
    g = Graph()
    a, a_scale, a_zero = batch(g, value=integers(g, u8, 3, 12)), scales(g), u8(110)
    b, b_scale, b_zero = weights(g, 12, 5), scales(g, *columns), weights(g, *columns) // 8
    left, right, bias = (a, a_scale, a_zero), (b_scale, b_zero), i32(g.normal(5, scale=999))
    g.output(g.QGemm(*left, b, *right, bias, alpha=0.5, **MS))
    g.output(g.QGemm(*left, b.T, *right, bias, f32(0.05), u8(128), transB=1, **MS))
    g.output(g.MatMulIntegerToFloat(a, b, a_scale, b_scale, a_zero, b_zero, g.normal(5), **MS))
    g.output(g.DynamicQuantizeMatMul(batch(g, 3, 2, 12), b, *right, g.normal(5), **MS)).check()


def test_quantized_attention():
    g = Graph()
    x, mask = batch(g, value=integers(g, u8, 2, 5, 8)), batch(g, value=MASKS["keys"])
    inputs = x, weights(g, 8, 24), g.normal(24), scales(g), scales(g, 24), mask, u8(128)
    g.output(g.QAttention(*inputs, np.zeros(24, i8), num_heads=2, **MS)).check()


@pytest.mark.parametrize("shape", [(2,), (2, 12)])
def test_quantized_lstm_is_the_lstm_of_its_weights(shape):
    g = Graph()
    x, bias, scale = g.input(4, 2, 5), g.normal(2, 24), scales(g, *shape)
    stored, zero = [weights(g, 2, 5, 12), weights(g, 2, 3, 12)], np.ones(shape, i8)
    real = [((w - 1) * scale.reshape(2, 1, -1)).transpose(0, 2, 1) for w in stored]
    common = {"hidden_size": 3, "direction": "bidirectional", "outputs": 3}
    expected = g.output(*g.LSTM(x, *real, bias, **common)).by_ort()
    inputs = x, *stored, bias, "", "", "", "", scale, zero, scale, zero
    assert_close(g.output(*g.DynamicQuantizeLSTM(*inputs, **common, **MS)).run(), expected * 2)


@pytest.mark.parametrize("bits", [2, 4, 8])
def test_block_quantized_weights(bits):
    g = Graph()
    x, common = batch(g, 2, 40), MS | {"bits": bits, "block_size": 16}
    data, scale = integers(g, u8, 5, 3, 2 * bits), scales(g, 5, 3)
    zeros = integers(g, u8, 5, (3 * bits + 7) // 8)
    for rest in [(), (zeros, "", g.normal(5))] + [(g.normal(5, 3),)] * (bits == 4):
        g.output(g.MatMulNBits(x, data, scale, *rest, K=40, N=5, **common))
    rows = batch(g, value=np.array([[4, 0], [-2, 1]]))
    for rest in [(), (zeros,)]:
        g.output(g.GatherBlockQuantized(data.reshape(5, -1), rows, scale, *rest, **common))
    g.check()


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda g, x: g.Attention(x, g.normal(8, 24), num_heads=0, **MS), "out of range"),
        (lambda g, x: g.Attention(x, g.normal(8, 25), num_heads=2, **MS), "joint size"),
        (lambda g, x: g.MultiHeadAttention(x, x, x, num_heads=3, **MS), "split evenly"),
        (lambda g, x: g.FusedConv(x, g.normal(1, 3, 1), activation="Clip", **MS), "too few"),
        (lambda g, x: g.MatMulNBits(x, u8([1]), [1.0], K=8, N=1, **MS), "packed values"),
    ],
)
def test_bad_models_are_refused(build, message):
    g = Graph()
    with pytest.raises(nnkiln.Error, match=message):
        g.output(build(g, g.input(2, 3, 8))).run()
