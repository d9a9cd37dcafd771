"""Quantised TFLite operators equal TensorFlow's reference kernels bit for bit."""

import numpy as np
import pytest

import nnkiln
from tflite_models import (
    RELU,
    RELU6,
    RELU_N1_TO_1,
    SAME,
    VALID,
    Tensor,
    assert_same,
    chain,
    check,
    compare,
    feeds_for,
    ints,
    op,
    real,
    run,
    truth,
    whole,
    write,
)

BYTES = "int8", "uint8"
TYPES = (*BYTES, "int16")


def spanning(type, reach, *shape, zero=0):
    """A tensor for numbers up to about `reach`. `zero` moves the zero point of bytes."""
    if type == "int16":
        return Tensor(type, shape, reach / 32768)
    return Tensor(type, shape, reach / 128, zero + 128 * (type == "uint8"))


def probability(type):
    return Tensor(type, (), 1 / 32768) if type == "int16" else spanning(type, 0.5, zero=-128)


def check_exactly(node, runs=3):
    """Also makes sure that the results are not all saturated, and that no float is computed."""
    session, expected = check(node, runs=runs)
    assert len(np.unique([outputs[0] for outputs in expected])) > (
        1 if node.outputs[0].type == "bool" else 8
    )
    return session


def name_of(node):
    return "-".join([node.name, *(t.type for t in (node.inputs[0], node.outputs[0]))])


def functions():
    """Each is given every value of its input."""
    for type in TYPES:
        for reach in 0.93, 5.7, 8, 16, 23:
            x = spanning(type, reach, zero=-9)
            yield op("LOGISTIC", [x], probability(type))
            yield op("TANH", [x], spanning(type, 1))
        x, y = spanning(type, 7.3, zero=11), spanning(type, 4.1, zero=-40)
        for name in "RELU", "RELU6", "RELU_0_TO_1", "RELU_N1_TO_1":
            if type in BYTES or name in ("RELU", "RELU6"):
                yield op(name, [x], y)
        yield op("LEAKY_RELU", [x], y, "LeakyRelu", alpha=0.17)
        yield op("QUANTIZE", [x], y)
        yield op("QUANTIZE", [x], spanning("uint8" if type == "int8" else "int8", 7.3, zero=11))
        if type != "uint8":
            yield from (op(name, [x], y) for name in ("ABS", "EXP"))
            positive = x.but(span=(x.zero + 1, np.iinfo(type).max))
            yield from (op(name, [positive], y) for name in ("LOG", "RSQRT"))
        if type in BYTES:
            for reach in 0.6, 2.9, 7.3, 40:
                yield op(
                    "HARD_SWISH",
                    [spanning(type, reach, zero=5)],
                    spanning(type, reach / 2, zero=-100),
                )
            yield from (op("GELU", [x], y, "Gelu", approximate=flag) for flag in (False, True))
    yield op("ELU", [spanning("int8", 4)], spanning("int8", 2.5, zero=-70))
    yield op("QUANTIZE", [spanning("int16", 4)], Tensor("int32", (), 3e-5))


@pytest.mark.parametrize("node", list(functions()), ids=name_of)
def test_function(node):
    [x] = node.inputs
    low, high = x.span or (np.iinfo(x.type).min, np.iinfo(x.type).max)
    values = np.arange(low, high + 1).astype(x.type)
    node.inputs = [x.but(shape=values.shape)]
    session, _ = check(node, feeds=[[values]])
    assert "float" not in session.graph()


def arithmetic():
    for type in TYPES:
        a, b = spanning(type, 3.1, 20, 50, zero=7), spanning(type, 1.3, 50, zero=-20)
        for name, activation in ("Add", 0), ("Add", RELU), ("Sub", RELU_N1_TO_1), ("Mul", 0):
            yield op(
                name.upper(),
                [a, b],
                spanning(type, 3.7, zero=3),
                name,
                fused_activation_function=activation,
            )
        yield op("MAXIMUM", [a, a.but()])
        yield op("PAD", [a, ints([[1, 0], [2, 1]])])
        yield op("REDUCE_MAX", [spanning(type, 1, 30, 2), ints([1])], None, "Reducer")
        image = spanning(type, 2, 2, 7, 5, 16, zero=-30)
        for reach in 2, 0.37:
            yield op(
                "MEAN",
                [image, ints([1, 2])],
                spanning(type, reach, zero=-9),
                "Reducer",
                keep_dims=True,
            )
        if type in BYTES:
            yield op("ARG_MAX", [a, ints(1)], whole(), "ArgMax", output_type=2)
            yield op("PRELU", [a, b.fixed()], spanning(type, 2.9, zero=5))
            yield op("SPACE_TO_BATCH_ND", [image, ints([2, 3]), ints([[1, 0], [1, 0]])])
            for name in ["EQUAL", "NOT_EQUAL", "LESS", "LESS_EQUAL", "GREATER", "GREATER_EQUAL"]:
                yield op(name, [a, b.but(scale=a.scale / 2)], truth())
    for type in "int8", "int16":
        factors = spanning(type, 1.9, 2, 50, 2, zero=5)
        yield op("REDUCE_PROD", [factors, ints([0, 2])], spanning(type, 3, zero=-4), "Reducer")
    for name in "Add", "Sub":
        pair = [spanning("int16", 8, 500), spanning("int16", 1, 500)]
        yield op(name.upper(), pair, None, name, pot_scale_int16=True)
        yield op(name.upper(), pair, None, name, pot_scale_int16=False)
    pair = [spanning("int8", 3.1, 20, 50, zero=7), spanning("int8", 1.3, 50, zero=-20)]
    yield op("SQUARED_DIFFERENCE", pair, spanning("int8", 9, zero=-128))
    divisor = spanning("uint8", 1.3, 1000, zero=-100).but(span=(40, 255))
    # Near a dividend of zero, the reference shifts by more than its word.
    for span in (0, 125), (145, 255):
        dividend = spanning("uint8", 3.1, 1000, zero=7).but(span=span)
        yield op("DIV", [dividend, divisor], spanning("uint8", 5), "Div")
    parts = [spanning("uint8", 3.1, 9, 50, zero=7), spanning("uint8", 1.3, 9, 50, zero=-20)]
    yield op("CONCATENATION", parts, None, "Concatenation", axis=1)
    yield op("PACK", [parts[0], parts[0].but()], None, "Pack", values_count=2)


def normalizations():
    for type in TYPES:
        for reach, depth in (1.1, 5), (6.3, 40), (60, 300):
            yield op(
                "SOFTMAX",
                [spanning(type, reach, 50, depth)],
                probability(type),
                "Softmax",
                beta=0.9,
            )
    yield op(
        "SOFTMAX",
        [spanning("int8", 5, 50, 9)],
        Tensor("int16", (), 1 / 65536, -32768),
        "Softmax",
        beta=1,
    )
    for type in BYTES:
        for reach, depth in (1.1, 5), (6.3, 40), (60, 300):
            yield op("LOG_SOFTMAX", [spanning(type, reach, 50, depth)], spanning(type, 8, zero=127))
            yield op(
                "L2_NORMALIZATION",
                [spanning(type, reach, 50, depth, zero=3)],
                spanning(type, 1),
                "L2Norm",
            )


def images():
    for type in TYPES:
        x = spanning(type, 8, 2, 7, 9, 3, zero=-5)
        for name in "AVERAGE_POOL_2D", "MAX_POOL_2D":
            size = {"filter_height": 3, "filter_width": 2, "stride_h": 2, "stride_w": 1}
            yield op(name, [x], None, "Pool2D", padding=SAME, **size)
            yield op(
                name, [x], None, "Pool2D", padding=VALID, fused_activation_function=RELU6, **size
            )
        for grid in {}, {"align_corners": True}, {"half_pixel_centers": True}:
            for size in [14, 23], [5, 4]:
                yield op("RESIZE_BILINEAR", [x, ints(size)], None, "ResizeBilinear", **grid)
            yield op(
                "RESIZE_NEAREST_NEIGHBOR",
                [x, ints([14, 23])],
                None,
                "ResizeNearestNeighbor",
                **grid,
            )


def parameters(x, shape, axis, *, by_channel=True, bias=None):
    """Weights and a bias for a layer of `x`, with the outputs along `axis`."""
    count = shape[axis]
    if x.type == "uint8":
        weights = Tensor("uint8", shape, 0.0071, 119)
    else:
        scales = np.linspace(0.003, 0.011, count).tolist() if by_channel else 0.0071
        weights = Tensor("int8", shape, scales, axis=axis, span=(-127, 127))
    bias = bias or ("int64" if x.type == "int16" else "int32")
    scales = (np.float32(weights.scale) * np.float32(x.scale)).tolist()
    return [weights.fixed(), Tensor(bias, (count,), scales, span=(-9000, 9000)).fixed()]


def layers():
    for type in TYPES:
        x, y = spanning(type, 1.7, 2, 7, 6, 4, zero=-11), spanning(type, 5.3, zero=6)
        for options in (
            {"padding": SAME, "stride_h": 2, "stride_w": 1, "fused_activation_function": RELU},
            {"padding": VALID, "stride_h": 1, "stride_w": 1, "dilation_w_factor": 2},
        ):
            yield op("CONV_2D", [x, *parameters(x, (6, 3, 2, 4), 0)], y, "Conv2D", **options)
            yield op(
                "DEPTHWISE_CONV_2D",
                [x, *parameters(x, (1, 3, 2, 8), 3)],
                y,
                "DepthwiseConv2D",
                depth_multiplier=2,
                **options,
            )
        yield op(
            "CONV_2D", [x, *parameters(x, (6, 3, 3, 2), 0)], y, "Conv2D", stride_h=1, stride_w=2
        )
        for by_channel in False, True:
            yield op(
                "FULLY_CONNECTED",
                [x, *parameters(x, (9, 24), 0, by_channel=by_channel)],
                y,
                "FullyConnected",
            )
        weights, bias = parameters(x, (5, 3, 2, 4), 0)
        yield op(
            "TRANSPOSE_CONV",
            [ints([2, 15, 12, 5]), weights, x, bias],
            y,
            "TransposeConv",
            padding=VALID,
            stride_h=2,
            stride_w=2,
        )
        if type != "uint8":
            yield op(
                "BATCH_MATMUL",
                [x, spanning(type, 1.2, 7, 5, 4, zero=8)],
                y,
                "BatchMatMul",
                adj_y=True,
            )
            yield op(
                "FULLY_CONNECTED",
                [x, parameters(x, (9, 4), 0)[0], None],
                y,
                "FullyConnected",
                keep_num_dims=True,
            )
    x, y = spanning("int16", 1.7, 2, 7, 6, 4), spanning("int16", 5.3)
    narrow = {"quantized_bias_type": 2}
    yield op(
        "CONV_2D",
        [x, *parameters(x, (6, 3, 2, 4), 0, bias="int32")],
        y,
        "Conv2D",
        stride_h=1,
        stride_w=1,
        **narrow,
    )
    yield op(
        "FULLY_CONNECTED",
        [x, *parameters(x, (9, 24), 0, bias="int32")],
        y,
        "FullyConnected",
        **narrow,
    )
    x = spanning("int8", 1, 3, 6, 4)
    yield op("BATCH_MATMUL", [x, spanning("int8", 1, 4, 5)], whole(), "BatchMatMul")


@pytest.mark.parametrize(
    "node", [*arithmetic(), *normalizations(), *images(), *layers()], ids=name_of
)
def test_operator(node):
    graph = check_exactly(node).graph()
    assert "float" not in graph or name_of(node) == "RESIZE_BILINEAR-uint8-uint8"


def test_sum():
    """The reference reads int8 as uint8 here, so the same numbers in uint8 stand in for it."""
    nodes = [
        op(
            "SUM",
            [spanning(type, 2, 7, 90, zero=-30), ints([0])],
            spanning(type, 9, zero=4),
            "Reducer",
        )
        for type in BYTES
    ]
    [[x]] = feeds_for(chain(nodes[1]), 1)
    _, [[y]] = check(nodes[1], feeds=[[x]])
    session = nnkiln.InferenceSession(write(chain(nodes[0])))
    assert_same(run(session, [(x ^ 128).view(np.int8)]), [(y ^ 128).view(np.int8)])


def test_fully_connected_uses_each_channels_own_scale():
    x = Tensor("int8", (1, 2), 1.0)
    weights = Tensor("int8", scale=[1.0, 0.5, 0.25]).holding([[4, 4]] * 3)
    data = write(chain(op("FULLY_CONNECTED", [x, weights, None], x, "FullyConnected")))
    _, [[y]] = compare(data, [[np.int8([[3, 5]])]])
    assert y.tolist() == [[32, 16, 8]]


def test_transposed_convolution_of_four_by_four_at_stride_two():
    x = spanning("int8", 1.7, 1, 5, 6, 3, zero=-11)
    weights, bias = parameters(x, (4, 4, 4, 3), 0)
    options = {"padding": SAME, "stride_h": 2, "stride_w": 2}
    check_exactly(
        op(
            "TRANSPOSE_CONV",
            [ints([1, 10, 12, 4]), weights, x, bias],
            spanning("int8", 5, zero=6),
            "TransposeConv",
            **options,
        )
    )


def test_four_bit_weights():
    x, values = spanning("int8", 1, 5, 7), np.random.default_rng(0).integers(-7, 8, 21)
    nibbles = np.append(values, 0) & 15
    packed = np.uint8(nibbles[::2] | nibbles[1::2] << 4).tobytes()
    weights = Tensor("int4", (3, 7), [0.1, 0.07, 0.05], data=packed)
    check_exactly(op("FULLY_CONNECTED", [x, weights, None], x, "FullyConnected"))


@pytest.mark.parametrize("type", TYPES)
def test_to_and_from_floats(type):
    stored = spanning(type, 2.3, 3000, zero=-7)
    check(op("DEQUANTIZE", [stored], real()), tolerance=0)
    halves = np.float32((np.arange(3000) - 1500) / 2) * np.float32(stored.scale)
    compare(write(chain(op("QUANTIZE", [real(3000)], stored))), [[halves], [halves * 100]])


def test_scales_along_an_axis():
    stored = Tensor("int8", (4, 3, 5), [0.01, 0.02, 0.3], axis=1)
    check(op("DEQUANTIZE", [stored], real()), tolerance=0)
    check(op("QUANTIZE", [real(4, 3, 5)], stored))


def dynamic_range():
    x, bias, strides = (
        real(2, 5, 6, 4, span=(-1, 3)),
        real(8).fixed(),
        {"stride_h": 1, "stride_w": 1},
    )
    for scales in 0.002, np.linspace(0.001, 0.002, 8).tolist():
        stored = Tensor("int8", (), scales, span=(-127, 127))
        filter, matrix = stored.but(shape=(8, 3, 3, 4)).fixed(), stored.but(shape=(8, 24)).fixed()
        yield op("CONV_2D", [x, filter, bias], None, "Conv2D", **strides)
        yield op("EMBEDDING_LOOKUP", [whole(9, span=(0, 7)), matrix], real())
        for flag in False, True:
            yield op(
                "FULLY_CONNECTED",
                [x, matrix, bias],
                None,
                "FullyConnected",
                asymmetric_quantize_inputs=flag,
            )
    yield op("TRANSPOSE_CONV", [ints([2, 5, 6, 8]), filter, x, bias], x, "TransposeConv", **strides)
    filter = stored.but(shape=(1, 3, 3, 8), axis=3).fixed()
    yield op(
        "DEPTHWISE_CONV_2D",
        [x, filter, bias],
        None,
        "DepthwiseConv2D",
        depth_multiplier=2,
        **strides,
    )
    matrix = stored.but(shape=(16, 8), scale=0.002).fixed()
    yield op("BATCH_MATMUL", [real(3, 16), matrix], None, "BatchMatMul")
    yield op("FULLY_CONNECTED", [x, matrix.but(type="uint8"), None], None, "FullyConnected")


@pytest.mark.parametrize("node", list(dynamic_range()), ids=name_of)
def test_dynamic_range_weights_see_rounded_inputs(node):
    check(node)
    if node.inputs[0].type == "float32":
        check(node, feeds=[[np.zeros(node.inputs[0].shape, np.float32)]])


@pytest.mark.parametrize("type", TYPES)
def test_operator_with_no_integer_kernel_rounds_its_real_result(type):
    x, y = spanning(type, 3, 500, zero=5), spanning(type, 1.1, zero=-3)
    graph = chain(op("SIN", [x], y))
    [feed] = feeds_for(graph, 1)
    exact = np.sin((np.float64(feed[0]) - x.zero) * x.scale) / y.scale + y.zero
    session = nnkiln.InferenceSession(write(graph))
    assert np.abs(run(session, feed)[0] - exact).max() < 0.51
    assert ("float" in session.graph()) == (type == "int16")
