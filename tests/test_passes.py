"""Each rewrite fires where it should, and leaves its near misses right."""

import math

import numpy as np
import pytest
from onnx import TensorProto

from graphs import Graph


def operators(g):
    """The operators of the optimised graph, whose results are checked first."""
    expected = g.by_ort()
    g.check(expected).check(expected, optimize=False)
    return [line.split()[2] for line in g.session().graph().splitlines() if line.startswith("%")]


def work(g):
    """The instructions that compute, without the copies that change the layout."""
    operators(g)
    return [name for name in g.instructions() if name != "copy"]


def conv(g, x, bias=True, **attributes):
    return g.Conv(x, g.normal(8, 8, 3, 3, scale=0.2), *[g.normal(8)] * bias, **attributes)


def image(g):
    return g.input(1, 8, 6, 6)


def batch_norm(g, x):
    return g.BatchNormalization(x, g.normal(8), g.normal(8), g.normal(8), 1 + g.normal(8) ** 2)


LAYERS = {
    "conv": lambda g: conv(g, image(g)),
    "conv without bias": lambda g: conv(g, image(g), bias=False),
    "depthwise": lambda g: g.Conv(image(g), g.normal(8, 1, 3, 3), group=8),
    "transposed": lambda g: g.ConvTranspose(image(g), g.normal(8, 4, 2, 2), group=2),
}
AFFINES = {
    "batch norm": batch_norm,
    "scale": lambda g, x: g.Mul(g.normal(8, 1, 1), x),
    "divide": lambda g, x: g.Div(x, 2 + g.normal(8, 1, 1) ** 2),
    "shift then scale": lambda g, x: g.Mul(g.Sub(x, g.normal(1, 8, 1, 1)), 3.0),
    "negate": lambda g, x: g.Neg(x),
}


def has_arithmetic(g):
    return any(f"{name}(" in g.session().graph() for name in ("ADD", "SUB", "MUL", "DIV", "NEG"))


@pytest.mark.parametrize("affine", AFFINES)
@pytest.mark.parametrize("layer", LAYERS)
def test_affine_goes_into_the_weights(layer, affine):
    g = Graph()
    g.output(AFFINES[affine](g, LAYERS[layer](g)))
    assert "map" not in operators(g) and not has_arithmetic(g)


def test_affine_goes_into_a_matmul():
    g = Graph()
    g.output(batch_norm(g, g.Gemm(g.input(8, 5), g.normal(8, 5), g.normal(8), transB=1)))
    assert work(g) == ["matmul"] and not has_arithmetic(g)


@pytest.mark.parametrize(
    "outputs",
    [
        pytest.param(lambda g, y: [g.Mul(y, g.normal(8, 8))], id="per pixel"),
        pytest.param(lambda g, y: [g.Mul(y, g.normal(8))], id="per column"),
        pytest.param(lambda g, y: [g.Add(y, g.normal(2, 8, 1, 1))], id="widens the batch"),
        pytest.param(lambda g, y: [g.Sub(g.normal(8, 1, 1), y)], id="subtrahend"),
        pytest.param(lambda g, y: [g.Div(g.normal(8, 1, 1), g.Add(y, 50.0))], id="divisor"),
        pytest.param(lambda g, y: [g.Mul(y, np.float32("inf"))], id="infinite"),
        pytest.param(lambda g, y: [g.Div(y, 0.0)], id="by zero"),
        pytest.param(lambda g, y: [g.Mul(y, g.input(8, 1, 1))], id="run-time scale"),
        pytest.param(lambda g, y: [g.Mul(g.Relu(y), -2.0)], id="after an activation"),
        pytest.param(lambda g, y: [batch_norm(g, y), y], id="also an output"),
        pytest.param(lambda g, y: [batch_norm(g, y), g.Tanh(y)], id="shared"),
    ],
)
def test_affine_near_misses(outputs):
    g = Graph()
    g.output(*outputs(g, conv(g, g.input(1, 8, 10, 10))))
    assert work(g).count("conv") == 1 and has_arithmetic(g)


def test_shared_weights_keep_their_values():
    g = Graph()
    x, weights = image(g), g.constant(g.normal(8, 8, 1, 1))
    g.output(g.Mul(g.Conv(x, weights), 2.0), g.Conv(g.Relu(x), weights), weights).check()


BORDER = [0, 0, 1, 2, 0, 0, 2, 1]
WINDOWS = {
    "conv": conv,
    "padded conv": lambda g, x: conv(g, x, pads=[1, 0, 0, 1], strides=[2, 2]),
    "mean": lambda g, x: g.AveragePool(x, kernel_shape=[2, 2]),
    "mean with padding": lambda g, x: g.AveragePool(
        x, kernel_shape=[3, 3], pads=[1] * 4, count_include_pad=1
    ),
}
OTHER_WINDOWS = {
    "max": lambda g, x: g.MaxPool(x, kernel_shape=[2, 2]),
    "mean without padding": lambda g, x: g.AveragePool(x, kernel_shape=[3, 3], pads=[1] * 4),
}


@pytest.mark.parametrize("window", [*WINDOWS, *OTHER_WINDOWS])
def test_zero_padding_folds_where_it_counts(window):
    g = Graph()
    g.output((WINDOWS | OTHER_WINDOWS)[window](g, g.Pad(image(g), BORDER)))
    assert ("concat" in operators(g)) == (window in OTHER_WINDOWS)


@pytest.mark.parametrize("window", WINDOWS)
@pytest.mark.parametrize(
    "pad",
    [
        pytest.param(lambda g: g.Pad(image(g), BORDER, 1.5), id="not zero"),
        pytest.param(lambda g: g.Pad(image(g), BORDER, mode="reflect"), id="reflect"),
        pytest.param(lambda g: g.Pad(image(g), BORDER, mode="edge"), id="edge"),
        pytest.param(lambda g: g.Pad(image(g), BORDER, g.input()), id="run-time value"),
        pytest.param(lambda g: g.Pad(image(g), [0, 0, -1, 2, 0, 0, 1, -2]), id="negative"),
        pytest.param(lambda g: g.Pad(image(g), [0, 0, 7, 0, 0, 0, 0, 9]), id="wide"),
        pytest.param(lambda g: g.Pad(g.input(1, 6, 6, 6), [0, 1, 1, 0] * 2), id="channels"),
        pytest.param(lambda g: g.Pad(g.input(1, 8, 0, 6), [0, 0, 2, 0] * 2), id="empty"),
    ],
)
def test_padding_near_misses(pad, window):
    g = Graph()
    operators(g.output(WINDOWS[window](g, pad(g))))


@pytest.mark.parametrize("counted", [0, 1])
@pytest.mark.parametrize("size", [2, 3])
@pytest.mark.parametrize("after", [1, 2, 3])
def test_padding_before_a_pool_that_rounds_up(after, size, counted):
    g = Graph()
    x = g.Pad(image(g), [0, 0, 0, 1, 0, 0, after, after])
    window = {"kernel_shape": [size] * 2, "strides": [2, 2], "count_include_pad": counted}
    padded = np.pad(g.feed["x0"], [(0, 0), (0, 0), (0, after), (1, after)])
    rows, columns = (range(0, min(n, n - size + 2), 2) for n in padded.shape[2:])
    means = [[padded[..., i : i + size, j : j + size].mean((2, 3)) for j in columns] for i in rows]
    g.output(g.AveragePool(x, ceil_mode=1, **window)).check([np.transpose(means, (2, 3, 0, 1))])


def erf_gate(g, x):
    return g.Add(g.Erf(g.Div(x, math.sqrt(2))), 1.0)


def tanh_gate(g, x, cube, factor=0.044715):
    return g.Add(g.Tanh(g.Mul(math.sqrt(2 / math.pi), g.Add(x, g.Mul(cube, factor)))), 1.0)


def relu6(g, x, shift=3.0):
    return g.Clip(g.Add(x, shift), 0.0, 6.0)


def fast_gelu(g, x):
    inner = g.Mul(g.Mul(x, 0.7978845608), g.Add(1.0, g.Mul(g.Mul(0.044715, x), x)))
    return g.Mul(g.Mul(0.5, x), g.Add(1.0, g.Tanh(inner)))


SPELLINGS = [
    ("SILU", lambda g, x: g.Mul(x, g.Sigmoid(x))),
    ("SILU", lambda g, x: g.Mul(g.Sigmoid(g.Mul(x, 1.0)), x)),
    ("GELU", lambda g, x: g.Gelu(x)),
    ("GELU", lambda g, x: g.Mul(g.Mul(x, erf_gate(g, x)), 0.5)),
    ("GELU", lambda g, x: g.Mul(g.Mul(x, 0.5), erf_gate(g, x))),
    ("GELU", lambda g, x: g.Mul(x, g.Mul(0.5, erf_gate(g, x)))),
    ("GELU", lambda g, x: g.Mul(x, g.Add(0.5, g.Mul(0.5, g.Erf(g.Mul(x, math.sqrt(0.5))))))),
    ("GELU_TANH", lambda g, x: g.Gelu(x, approximate="tanh")),
    ("GELU_TANH", lambda g, x: g.Mul(g.Mul(x, 0.5), tanh_gate(g, x, g.Pow(x, 3.0)))),
    ("GELU_TANH", lambda g, x: g.Mul(0.5, g.Mul(x, tanh_gate(g, x, g.Mul(x, g.Mul(x, x)))))),
    ("GELU_TANH", fast_gelu),
    ("HARD_SWISH", lambda g, x: g.HardSwish(x)),
    ("HARD_SWISH", lambda g, x: g.Mul(x, g.HardSigmoid(x, alpha=1 / 6))),
    ("HARD_SWISH", lambda g, x: g.Div(g.Mul(x, relu6(g, x)), 6.0)),
    ("HARD_SWISH", lambda g, x: g.Mul(g.Mul(relu6(g, x), 1 / 6), x)),
]


@pytest.mark.parametrize("after_conv", [False, True])
@pytest.mark.parametrize(("name", "spelling"), SPELLINGS)
def test_activation_spellings(name, spelling, after_conv):
    g = Graph(opset=20)
    g.output(spelling(g, conv(g, image(g)) if after_conv else image(g)))
    assert work(g) == ["conv" if after_conv else "map"]
    assert f" {name}(@" in g.session().graph()


@pytest.mark.parametrize(
    "spelling",
    [
        lambda g, x: g.Mul(x, g.Sigmoid(g.Mul(x, 1.702))),
        lambda g, x: g.Mul(x, g.Sigmoid(image(g))),
        lambda g, x: g.Div(x, g.Sigmoid(x)),
        lambda g, x: g.Mul(g.Mul(x, erf_gate(g, x)), 0.501),
        lambda g, x: g.Mul(g.Mul(x, erf_gate(g, x)), [0.5] * 5 + [0.6]),
        lambda g, x: g.Mul(g.Mul(x, 0.5), g.Add(g.Erf(x), 1.0)),
        lambda g, x: g.Mul(g.Mul(x, 0.5), tanh_gate(g, x, g.Pow(x, 3.0), 0.05)),
        lambda g, x: g.Mul(g.Mul(x, 0.5), tanh_gate(g, x, g.Pow(x, 2.0))),
        lambda g, x: g.Mul(x, g.HardSigmoid(x)),
        lambda g, x: g.Div(g.Mul(x, relu6(g, x, 2.0)), 6.0),
        lambda g, x: g.Div(g.Mul(x, g.Clip(g.Add(x, 3.0), 1.0, 6.0)), 6.0),
    ],
)
def test_activation_near_misses(spelling):
    g = Graph()
    operators(g.output(spelling(g, image(g))))
    assert not any(name in g.session().graph() for name, _ in SPELLINGS)


def test_a_gate_that_is_also_an_output():
    g = Graph()
    x = conv(g, image(g))
    gate = g.Sigmoid(x)
    assert work(g.output(g.Mul(x, gate), gate)).count("conv") == 1


SQUARES = {"pow": lambda g, x: g.Pow(x, 2.0), "mul": lambda g, x: g.Mul(x, x)}
DIVISIONS = {
    "div": lambda g, x, variance: g.Div(x, g.Sqrt(variance)),
    "reciprocal": lambda g, x, variance: g.Mul(g.Reciprocal(g.Sqrt(variance)), x),
    "one over": lambda g, x, variance: g.Mul(x, g.Div(1.0, g.Sqrt(variance))),
    "power": lambda g, x, variance: g.Mul(x, g.Pow(variance, -0.5)),
}


@pytest.mark.parametrize("centre", [True, False], ids=["layer", "rms"])
@pytest.mark.parametrize("division", DIVISIONS)
@pytest.mark.parametrize("square", SQUARES)
def test_normalization_spellings(square, division, centre):
    g = Graph()
    x = g.input(2, 5, 12)
    x = g.Sub(x, g.ReduceMean(x, [-1])) if centre else x
    variance = g.Add(g.ReduceMean(SQUARES[square](g, x), [-1]), 0.1)
    g.output(g.Add(g.Mul(DIVISIONS[division](g, x, variance), g.normal(12)), g.normal(12)))
    assert work(g) == ["normalize"]


@pytest.mark.parametrize(
    "change",
    [
        {"mean_axis": 0},
        {"variance_axis": 0},
        {"keepdims": 0},
        {"power": 4.0},
        {"epsilon": [0.1, 0.2, 0.3, 0.4, 0.5]},
        {"share": True},
    ],
    ids=lambda change: next(iter(change)),
)
def test_normalization_near_misses(change):
    g = Graph()
    x, keep = g.input(5, 5), change.get("keepdims", 1)
    centred = g.Sub(x, g.ReduceMean(x, [change.get("mean_axis", 1)], keepdims=keep))
    square = g.Pow(centred, change.get("power", 2.0))
    variance = g.ReduceMean(square, [change.get("variance_axis", 1)], keepdims=keep)
    g.output(g.Div(centred, g.Sqrt(g.Add(variance, change.get("epsilon", 0.1)))))
    if "share" in change:
        g.output(centred, variance)
    assert "reduce" in work(g)


def one_hot(g, columns, dtype=np.int64):
    ids = g.input(value=np.array([[0], [5], [3], [-1], [6], [-7], [2**31 - 1], [1]], dtype))
    return g.Cast(g.Equal(ids, np.array(columns, dtype)), to=TensorProto.FLOAT)


@pytest.mark.parametrize("dtype", [np.int32, np.int64])
@pytest.mark.parametrize(
    "product",
    [
        pytest.param(lambda g, hot: g.MatMul(hot, g.normal(6, 4)), id="matmul"),
        pytest.param(lambda g, hot: g.Gemm(hot, g.normal(6, 4), g.normal(4)), id="bias"),
        pytest.param(
            lambda g, hot: g.Sigmoid(g.Add(g.MatMul(hot, g.normal(6, 4)), g.normal(4))), id="mapped"
        ),
    ],
)
def test_one_hot_product_is_a_lookup(product, dtype):
    g = Graph()
    found = operators(g.output(product(g, one_hot(g, range(6), dtype))))
    assert "gather" in found and "matmul" not in found and "SIGMOID" not in g.session().graph()


@pytest.mark.parametrize(
    ("columns", "first"), [(range(1, 7), 1), ([0, 1, 2, 3, 3, 5], 1), (range(6), np.inf)]
)
def test_one_hot_near_misses(columns, first):
    g = Graph()
    table = g.normal(6, 4)
    table[0, 0] = first
    assert "matmul" in operators(g.output(g.MatMul(one_hot(g, columns), table)))


@pytest.mark.parametrize("shape", [(), (4,), (9, 1), (9, 4), (2, 1, 4)])
def test_function_of_gathered_rows(shape):
    g = Graph()
    rows = g.Gather(g.normal(3, 4), g.input(value=np.arange(9) % 6 - 3))
    assert ("map" in operators(g.output(g.Tanh(g.Mul(rows, g.normal(*shape)))))) == (len(shape) > 1)


def test_residual_block_needs_reorders_only_at_its_ends():
    g = Graph()
    x = g.Relu(conv(g, image(g), pads=[1] * 4))
    y = g.Relu(batch_norm(g, conv(g, x, pads=[1] * 4)))
    y = g.Relu(g.Add(batch_norm(g, conv(g, y, pads=[1] * 4)), x))
    g.output(g.MaxPool(y, kernel_shape=[2, 2]))
    assert work(g) == ["conv", "conv", "conv", "pool"]
    assert "copy" not in g.instructions()[1:-1]


def test_channels_last_model_needs_no_reorder():
    g = Graph()
    x = g.Relu(conv(g, g.Transpose(g.input(1, 6, 6, 8), perm=[0, 3, 1, 2])))
    assert g.output(g.Transpose(x, perm=[0, 2, 3, 1])).check().instructions() == ["conv"]


def test_activation_passes_through_a_reshape():
    g = Graph()
    x = g.Reshape(g.MatMul(g.input(6, 5), g.normal(5, 8)), [2, 3, 8])
    assert g.output(g.Relu(x)).check().instructions() == ["matmul"]


def test_function_of_a_reshaped_empty_tensor():
    g = Graph()
    x = g.Relu(g.input(4, 3, 0, declared=["n", 3, 0]))
    shape = g.Concat([0], g.Mul(g.Shape(x, end=1), [3]), axis=0)
    g.output(g.Max(g.Reshape(x, shape, allowzero=1), 0.5)).check([np.zeros((0, 12), np.float32)])


def test_elementwise_chain_is_one_instruction():
    g = Graph()
    x, y = g.input(3, 7), g.input(7)
    shared = g.Tanh(g.Add(x, y))
    assert work(g.output(g.Max(g.Mul(shared, shared), g.Sub(shared, x)))) == ["map"]


@pytest.mark.parametrize("distinct_inputs", [False, True])
def test_chain_too_long_for_one_instruction(distinct_inputs):
    g = Graph()
    y = x = g.MatMul(g.input(3, 4), g.normal(4, 7))
    for i in range(60):
        y = g.Add(g.Mul(y, 0.5 + i / 200), g.input(3, 7) if distinct_inputs else x)
    assert 1 < len(work(g.output(y))) < 30


@pytest.mark.parametrize("declared", [None, ["batch", "length", 6]])
def test_shape_chains_vanish(declared):
    g = Graph()
    x = g.input(2, 5, 6, declared=declared)
    batch, length = (g.Unsqueeze(g.Gather(g.Shape(x), axis), [0]) for axis in (0, 1))
    shape = g.Concat(g.Mul(batch, length), g.Div(g.Shape(x, start=2), [3]), [-1], axis=0)
    assert g.output(g.Relu(g.Reshape(x, shape))).check().instructions() == ["map"]


def test_constants_fold_and_dead_code_goes():
    g = Graph()
    x = g.input(3, 4)
    g.Softmax(x)
    weights = g.Transpose(g.Tanh(g.MatMul(g.normal(5, 2), g.normal(2, 4))))
    assert g.output(g.Dropout(g.MatMul(g.Identity(x), weights))).check().instructions() == [
        "matmul"
    ]


def test_concat_needs_no_copies():
    g = Graph()
    x = g.Transpose(g.input(1, 6, 6, 8), perm=[0, 3, 1, 2])
    joined = g.Concat(g.Relu(conv(g, x)), g.Tanh(conv(g, x)), axis=1)
    g.output(g.Transpose(g.Conv(joined, g.normal(8, 16, 1, 1)), perm=[0, 2, 3, 1]))
    assert g.check().instructions() == ["conv"] * 3


def test_concat_of_shared_parts():
    g = Graph()
    x = g.input(3, 4)
    part = g.Tanh(x)
    first, second = g.Concat(part, x, part, axis=1), g.Concat(g.Neg(x), part, axis=0)
    operators(g.output(g.Relu(first), g.Softmax(second), part, second))


@pytest.mark.parametrize("dtype", [np.uint8, np.int8, np.uint16, np.int16])
@pytest.mark.parametrize(
    ("shape", "attributes"),
    [
        pytest.param((), {}, id="tensor"),
        pytest.param((4,), {"axis": 0}, id="rows"),
        pytest.param((7,), {"axis": -1}, id="columns"),
        pytest.param((2, 7), {"axis": 0, "block_size": 2}, id="blocks"),
        pytest.param((4, 3), {"axis": 1, "block_size": 3}, id="ragged blocks"),
    ],
)
def test_quantization(shape, attributes, dtype):
    g = Graph(opset=21)
    scale = np.asarray(g.random.uniform(0.5, 3, shape) / np.iinfo(dtype).max, np.float32)
    zero = np.asarray(g.random.integers(0, 100, shape), dtype)
    stored = g.QuantizeLinear(g.input(4, 7), scale, zero, **attributes)
    operators(g.output(stored, g.DequantizeLinear(stored, scale, zero, **attributes)))


def test_quantized_weights_become_constants():
    g = Graph()
    stored = g.random.integers(-128, 128, (5, 8), np.int8)
    weights = g.DequantizeLinear(stored, 0.1 + g.normal(8) ** 2, np.zeros(8, np.int8))
    assert work(g.output(g.MatMul(g.input(3, 5), weights))) == ["matmul"]
