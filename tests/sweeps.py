"""For each kernel family, one model that covers its partial tiles, borders and variants."""

import itertools

import numpy as np
from onnx.helper import tensor_dtype_to_np_dtype

from graphs import Graph

FAMILIES = {}


def family(build):
    FAMILIES[build.__name__] = build
    return build


def pick(g, *options):
    return options[g.random.integers(len(options))]


def image(g, channels, height, width, batch=1):
    """Half the time channels-last in memory, as between two convolutions."""
    if pick(g, False, True):
        return g.input(batch, channels, height, width)
    return g.Transpose(g.input(batch, height, width, channels), perm=[0, 3, 1, 2])


def finish(g, y, shape=None):
    """A random epilogue."""
    kind = pick(g, "none", "relu", "clip", "silu", "residual", "gate")
    if kind in ("residual", "gate") and shape:
        other = g.input(*shape) if kind == "residual" else g.input(*shape[:-1], 1)
        y = g.Relu(g.Add(y, other)) if kind == "residual" else g.Mul(y, other)
    elif kind == "relu":
        y = g.Relu(y)
    elif kind == "clip":
        y = g.Clip(y, -0.5, 1.0)
    elif kind == "silu":
        y = g.Mul(y, g.Sigmoid(y))
    g.output(y)


def add_conv(
    g, inputs, outputs, kernel, size, group=1, strides=(1, 1), dilations=(1, 1), pads=None
):
    pads = pads or [int(g.random.integers(k)) for k in (*kernel, *kernel)]
    reach = [(k - 1) * d + 1 for k, d in zip(kernel, dilations, strict=True)]
    size = [max(s, r) for s, r in zip(size, reach, strict=True)]
    batch = pick(g, 1, 1, 2)
    shape = (outputs, inputs // group, *kernel)
    weights = g.normal(*shape, scale=np.prod(shape[1:]) ** -0.5)
    weights = g.input(value=weights) if g.random.random() < 0.1 else weights
    y = g.Conv(
        image(g, inputs, *size, batch), weights, g.normal(outputs),
        group=group, strides=strides, dilations=dilations, pads=pads,
    )  # fmt: skip
    out = [(size[i] + pads[i] + pads[i + 2] - reach[i]) // strides[i] + 1 for i in range(2)]
    finish(g, y, (batch, outputs, *out))


@family
def matmul(g):
    for rows, columns in itertools.product(
        [*range(1, 10), 13, 31], [1, 7, 16, 17, 33, 48, 61, 64, 100]
    ):
        depth = pick(g, 1, 3, 16, 37)
        b = pick(g, g.normal, g.input)(depth, columns)
        finish(g, g.Add(g.MatMul(g.input(rows, depth), b), g.normal(columns)), (rows, columns))
    finish(g, g.MatMul(g.input(3, 2, 5, 1100), g.input(2, 1100, 70)), (3, 2, 5, 70))
    finish(g, g.MatMul(g.input(2, 150, 200), g.normal(200, 130)), (2, 150, 130))
    finish(g, g.MatMul(g.normal(9, 20), g.Transpose(g.input(3, 50, 20), perm=[0, 2, 1])))
    finish(
        g, g.Gemm(g.input(11, 9), g.normal(40, 11), g.normal(9, 1), transA=1, transB=1, alpha=0.5)
    )
    g.output(g.MatMul(g.input(7), g.input(2, 7, 3)), g.MatMul(g.input(2, 7), g.input(7)))
    integers = g.random.integers(-9, 9, (3, 40))
    g.output(g.MatMul(g.input(value=integers), integers.T.copy()))


@family
def conv(g):
    for _ in range(120):
        group = pick(g, 1, 1, 1, 2, 3)
        add_conv(
            g, group * pick(g, 1, 2, 3, 5, 17), group * pick(g, 1, 2, 3, 8, 9, 16, 35, 70),
            (pick(g, 1, 2, 3, 5), pick(g, 1, 2, 3, 7)), (pick(g, 1, 4, 9), pick(g, 1, 5, 18, 45)),
            group, (pick(g, 1, 2, 3), pick(g, 1, 2, 3)), (pick(g, 1, 1, 2), pick(g, 1, 1, 3)),
        )  # fmt: skip
    add_conv(g, 1, 1, (1, 64), (1, 200000), strides=(1, 2))
    add_conv(g, 70, 20, (5, 5), (6, 400))
    add_conv(g, 8, 24, (3, 3), (90, 70), strides=(2, 2))
    add_conv(g, 4, 8, (3, 3), (5, 5), pads=[4, 5, 6, 7])


@family
def slopes(g):
    """Tiles apply PRELU slopes that hold for a row. The others are left to an expression."""
    height, width = 3, 11
    for outputs in 16, 21, 48, 70:
        for varying in (1, 1), (height, 1), (1, width), (height, width):
            x = image(g, 6, height, width, batch=2)
            y = g.Conv(x, g.normal(outputs, 6, 1, 1), g.normal(outputs))
            y = g.Transpose(y, perm=[0, 2, 3, 1])
            if pick(g, False, True):
                y = g.Add(y, g.input(2, height, width, outputs))
            g.output(g.PRelu(y, g.normal(*varying, outputs)))
    grouped = g.Conv(image(g, 8, height, width), g.normal(40, 4, 3, 3), group=2, strides=[2, 2])
    g.output(g.PRelu(grouped, g.normal(40, 1, 1)))


@family
def winograd(g):
    for size in itertools.product([1, 4, 7, 8, 14], [3, 8, 13, 30]):
        add_conv(g, pick(g, 16, 24, 35, 64), pick(g, 9, 16, 33, 64, 100, 150), (3, 3), size)
    for size in [(36, 42), (47, 59)]:
        add_conv(g, 48, 40, (3, 3), size)
    for batch, outputs in [(5, 200), (6, 24)]:
        y = g.Conv(image(g, 32, 7, 9, batch), g.normal(outputs, 32, 3, 3, scale=0.06), pads=[1] * 4)
        finish(g, y, (batch, outputs, 7, 9))


@family
def toom_cook(g):
    for kernel in [(1, 2), (1, 3), (1, 4), (1, 5), (1, 7), (1, 9), (1, 22), (5, 5), (7, 7), (2, 3)]:
        for size in [(kernel[0], 530), (12, 47)]:
            channels = pick(g, 24, 35, 64), pick(g, 33, 64, 100, 150)
            add_conv(g, *channels, kernel, size, 1, (pick(g, 1, 2), 1))


@family
def by_tap(g):
    for dilation, size in itertools.product([3, 7, 12], [(8, 13), (14, 9), (3, 4), (13, 15)]):
        channels, strides = (pick(g, 40, 64), pick(g, 17, 48, 100)), pick(g, (1, 1), (1, 1), (2, 1))
        weights = g.normal(channels[1], channels[0], 3, 3, scale=0.05)
        window = {"dilations": [dilation] * 2, "pads": [dilation] * 4, "strides": strides}
        finish(
            g,
            g.Conv(
                image(g, channels[0], *size, pick(g, 1, 2)),
                weights,
                g.normal(channels[1]),
                **window,
            ),
        )


@family
def attention(g):
    for queries, keys in itertools.product([1, 7, 30], [1, 16, 37, 300, 530]):
        heads, depth, width = pick(g, 1, 3), pick(g, 5, 32), pick(g, 7, 16, 80)
        k = g.Transpose(g.input(2, keys, heads, depth), perm=[0, 2, 3, 1])
        scores = pick(g, g.Mul, g.Div)(
            g.MatMul(g.Mul(g.input(2, heads, queries, depth), 0.5), k), 0.7
        )
        shape = pick(g, None, (keys,), (2, 1, queries, keys), (queries, 1))
        if shape:
            mask = g.normal(*shape)
            mask[..., : shape[-1] * 2 // 3] = -np.inf
            scores = g.Add(g.input(value=mask), scores)
        finish(g, g.MatMul(g.Softmax(scores), g.input(pick(g, 1, 2), heads, keys, width)))
    g.output(g.MatMul(g.Softmax(g.MatMul(g.input(1100, 8), g.input(8, 270))), g.input(270, 9)))


@family
def rewrites(g):
    """Convolutions that passes turn into others."""
    for kernel, stride, inputs, outputs in [
        (7, 2, 3, 64),
        (39, 1, 8, 8),
        (5, 2, 16, 32),
        (9, 1, 5, 16),
        (11, 3, 4, 40),
    ]:
        add_conv(
            g,
            inputs,
            outputs,
            (7, kernel),
            (16, 128 * stride + kernel - stride),
            1,
            (2, stride),
            pads=[3, 0, 2, 0],
        )
        add_conv(
            g,
            inputs,
            outputs,
            (7, kernel),
            (16, 128 * stride),
            1,
            (2, stride),
            pads=[3, kernel // 2] * 2,
        )
    for dilation, size in [(2, (8, 12)), (3, (14, 17))]:
        add_conv(g, 32, 40, (3, 3), size, dilations=[dilation] * 2, pads=[dilation] * 4)
    for size, stride, dilation in itertools.product([(1, 1), (2, 1), (3, 2)], [1, 2], [1, 4]):
        window = {"pads": [2 * dilation] * 4, "strides": [stride] * 2, "dilations": [dilation] * 2}
        group = pick(g, 1, 6)
        g.output(g.Conv(image(g, 6, *size), g.normal(6, 6 // group, 5, 5), group=group, **window))
    for mode in ("nearest", "linear", "cubic"):
        larger = g.Resize(image(g, 40, 5, 6, 2), "", [1.0, 1.0, 2.0, 2.0], mode=mode)
        joined = g.Concat(image(g, 7, 10, 12, 2), larger, axis=1)
        finish(g, g.Conv(joined, g.normal(24, 47, 1, 1), g.normal(24)))
        larger = g.Resize(image(g, 40, 5, 6), "", [1.0, 1.0, 3.0, 2.0], mode=mode)
        finish(g, g.Conv(larger, g.normal(9, 40, 1, 1), g.normal(9)))
    for batch in (1, 3):
        gated = g.Mul(g.input(batch, 21, 1, 1), image(g, 21, 9, 11, batch))
        finish(g, g.Conv(gated, g.normal(12, 21, 1, 1), g.normal(12)), (batch, 12, 9, 11))


@family
def dots(g):
    for outputs, kernel in itertools.product([1, 2, 3], [(1, 1), (3, 3), (7, 2), (1, 5)]):
        strides, dilations = pick(g, (1, 1), (2, 3)), pick(g, (1, 1), (1, 1), (2, 2))
        size = pick(g, 1, 9), pick(g, 5, 16, 43)
        add_conv(g, pick(g, 24, 33, 64), outputs, kernel, size, 1, strides, dilations)


def add_chain(g, x, channels):
    """A few layers, each of which feeds only the next."""
    for step in range(pick(g, 2, 3, 5)):
        kind = pick(g, "dense", "dense", "depthwise", "pool") if step else "dense"
        kernel, stride = [pick(g, 1, 1, 3, 3, 5)] * 2, pick(g, 1, 1, 1, 2) if step else 1
        window = {"strides": [stride] * 2, "pads": [int(g.random.integers(k)) for k in kernel * 2]}
        if kind == "pool":
            x = pick(g, g.MaxPool, g.AveragePool)(x, kernel_shape=kernel, **window)
            continue
        group = channels if kind == "depthwise" else 1
        outputs = channels * pick(g, 1, 1, 2) if kind == "depthwise" else pick(g, 16, 20)
        shape, channels = (outputs, channels // group, *kernel), outputs
        weights = g.normal(*shape, scale=np.prod(shape[1:]) ** -0.5)
        x = g.Conv(x, weights, g.normal(outputs), group=group, **window)
        x = pick(g, g.Identity, g.Relu, g.Tanh)(x)
    return x


@family
def chain(g):
    for _ in range(6):
        channels = pick(g, 3, 8)
        x = image(g, channels, pick(g, 90, 131), pick(g, 53, 64), pick(g, 1, 2))
        g.output(add_chain(g, x, channels))


@family
def depthwise(g):
    for width, stride, channels in itertools.product([1, 3, 4, 5, 7], [1, 2, 3], [3, 16, 37]):
        size = (pick(g, 1, 7, 12), pick(g, 3, 7, 16, 41))
        dilations = pick(g, (1, 1), (1, 1), (2, 3))
        add_conv(
            g,
            channels,
            channels,
            (pick(g, 1, 3, 5), width),
            size,
            channels,
            (stride, stride),
            dilations,
        )
    for kernel, dilation in itertools.product([3, 5], [2, 3]):
        add_conv(g, 20, 20, (3, kernel), (6, 23), 20, dilations=(1, dilation))
    for multiplier, channels in itertools.product([2, 3, 4, 5, 8, 19, 32, 40], [2, 21]):
        stride = pick(g, 1, 2)
        add_conv(g, channels, channels * multiplier, (3, 3), (7, 50), channels, (stride, stride))


@family
def conv_transpose(g):
    for _ in range(50):
        group, strides = pick(g, 1, 1, 2, 6), [pick(g, 1, 2, 3), pick(g, 1, 2, 4)]
        inputs, outputs = group * pick(g, 1, 3, 16), pick(g, 1, 5, 20)
        kernel = [pick(g, 1, 2, 3, 4), pick(g, 1, 3, 5)]
        y = g.ConvTranspose(
            image(g, inputs, pick(g, 4, 7), pick(g, 5, 12), pick(g, 1, 2)),
            g.normal(inputs, outputs, *kernel), g.normal(outputs * group),
            group=group, strides=strides, dilations=[pick(g, 1, 2), pick(g, 1, 1, 2)],
            pads=[pick(g, 0, 1) for _ in range(4)],
            output_padding=[int(g.random.integers(s)) for s in strides],
        )  # fmt: skip
        finish(g, y)


@family
def pool(g):
    for _ in range(80):
        kernel = [pick(g, 1, 2, 3), pick(g, 2, 3, 5)]
        options = {
            "kernel_shape": kernel,
            "strides": [pick(g, 1, 2), pick(g, 1, 2, 3)],
            "pads": [int(g.random.integers(k // 2 + 1)) for k in kernel * 2],
            "ceil_mode": pick(g, 0, 1),
        }
        x = image(g, pick(g, 1, 5, 16, 35), pick(g, 5, 8), pick(g, 9, 12, 31), pick(g, 1, 2))
        if pick(g, False, True):
            finish(g, g.MaxPool(x, dilations=[pick(g, 1, 2), pick(g, 1, 2)], **options))
        else:
            finish(g, g.AveragePool(x, count_include_pad=pick(g, 0, 1), **options))


@family
def resize(g):
    grids = ["half_pixel", "pytorch_half_pixel", "align_corners", "asymmetric"]
    for mode, grid, _ in itertools.product(["nearest", "linear", "cubic"], grids, range(4)):
        x = image(g, pick(g, 1, 5, 16, 35), pick(g, 4, 8), pick(g, 8, 20), pick(g, 1, 2))
        scales = [1.0, 1.0, pick(g, 0.5, 1.0, 2.0, 4.0), pick(g, 0.25, 2.0, 2.0, 4.0)]
        rounding = pick(g, "floor", "ceil", "round_prefer_floor", "round_prefer_ceil")
        finish(
            g,
            g.Resize(
                x, "", scales, mode=mode, coordinate_transformation_mode=grid, nearest_mode=rounding
            ),
        )


@family
def slide_planes(g):
    for _ in range(90):
        channels, kernel = pick(g, 2, 3, 19), [pick(g, 1, 2, 3, 3, 5), pick(g, 2, 3, 5)]
        strides, dilations = [pick(g, 1, 1, 2), pick(g, 1, 2, 3, 4)], [pick(g, 1, 1, 2)] * 2
        size = pick(g, 9, 21, 70), pick(g, 24, 33, 64, 300) * strides[1] + 8
        pads = [int(g.random.integers(k)) for k in kernel * 2]
        x, window = g.input(pick(g, 1, 2), channels, *size), {"strides": strides, "pads": pads}
        kind = pick(g, "depthwise", "max", "mean")
        if kind == "depthwise":
            outputs = channels * pick(g, 1, 1, 3)
            weights = pick(g, g.normal, g.normal, g.input)(outputs, 1, *kernel)
            y = g.Conv(x, weights, g.normal(outputs), group=channels, dilations=dilations, **window)
        elif kind == "max":
            y = g.MaxPool(x, kernel_shape=kernel, dilations=dilations, **window)
        else:
            y = g.AveragePool(x, kernel_shape=kernel, count_include_pad=pick(g, 0, 1), **window)
        finish(g, pick(g, y, g.Mul(y, g.input(1, 1, 1, 1))))
    g.output(g.Conv(g.input(2, 5, 7, 9), g.normal(11, 5, 1, 1), g.normal(11)))


@family
def resize_planes(g):
    grids = ["half_pixel", "align_corners", "asymmetric"]
    for mode, grid, scale in itertools.product(
        ["nearest", "linear", "cubic"], grids, [0.25, 0.5, 1.5, 2, 8]
    ):
        x = g.input(pick(g, 1, 2), pick(g, 1, 3, 6), pick(g, 4, 20), pick(g, 100, 132))
        scales = [1.0, 1.0, pick(g, 0.5, 1.0, 2.0, 8.0), scale]
        finish(g, g.Resize(x, "", scales, mode=mode, coordinate_transformation_mode=grid))
    g.output(g.Resize(image(g, 21, 9, 12), "", [1.0, 1.0, 4.0, 4.0], mode="linear"))


@family
def chunks(g):
    """Other types, in rows long enough for their quick loops."""
    reals = g.input(value=g.normal(3, 203, scale=40))
    for to in (3, 5, 6, 7, 9, 10, 11):
        narrow = g.Cast(g.Clip(reals, -127.0, 127.0), to=to)
        g.output(
            narrow,
            g.Cast(
                g.input(value=g.random.integers(0, 99, 131).astype(tensor_dtype_to_np_dtype(to))),
                to=1,
            ),
        )
    for dtype, other in itertools.product([np.int32, np.int64, np.float32], [(3, 203), (3, 1)]):
        a, b = (g.input(value=g.random.integers(-5, 5, s).astype(dtype)) for s in [(3, 203), other])
        names = "Less LessOrEqual Greater Equal Add Sub Mul Min Max"
        names += "" if dtype == np.float32 else " BitwiseAnd BitwiseOr BitwiseXor"
        g.output(*(getattr(g, name)(*pick(g, (a, b), (b, a))) for name in names.split()))
    ties = g.input(value=g.random.integers(-9, 9, (37, 150)).astype(np.float32))
    for axis, flag in itertools.product([0, 1], [0, 1]):
        g.output(*(op(ties, axis=axis, select_last_index=flag) for op in (g.ArgMax, g.ArgMin)))
        g.output(g.CumSum(ties, np.int64(axis), reverse=flag))
        for count in (1, 4, 16, 30):
            g.output(
                *g.TopK(
                    pick(g, ties, g.input(37, 150)), [count], axis=axis, largest=flag, outputs=2
                )
            )


@family
def reorder(g):
    for dtype, _ in itertools.product(
        [np.float32, np.float32, np.uint8, np.int16, np.int64], range(14)
    ):
        shape = [pick(g, 1, 2, 3, 7, 16, 37) for _ in range(pick(g, 2, 3, 4))]
        x = g.input(value=g.random.integers(0, 100, shape).astype(dtype))
        g.output(g.Transpose(x, perm=g.random.permutation(len(shape)).tolist()))
        g.output(g.Slice(x, [pick(g, 0, 1)], [99], [-1], [pick(g, 1, 2, 3)]))
    for length in (1, 9, 16, 43):
        g.output(g.Concat(g.input(3, length, 1), g.input(3, length, 1), axis=2))
        g.output(g.Expand(g.input(3, 1), [2, 3, length]), g.Tile(g.input(2, length), [2, 3]))
    for few, length in itertools.product([2, 3, 4, 8], [5, 16, 43]):
        g.output(g.Transpose(g.input(few, length)), g.Transpose(g.input(length, few)))
        g.output(g.Slice(g.input(3, few * length), [1], [999], [1], [few]))
    g.output(g.Transpose(g.input(400, 340)))
    for mode in ("constant", "reflect", "edge", "wrap"):
        g.output(g.Pad(g.input(2, 5, 19), [0, 2, 3, 1, 0, 4], mode=mode))
    g.output(g.DepthToSpace(image(g, 18, 5, 21), blocksize=3, mode="CRD"))
    g.output(g.SpaceToDepth(image(g, 3, 6, 40), blocksize=2), g.Transpose(g.input(150, 131)))


@family
def lines(g):
    for length, axes in itertools.product(
        [1, 3, 16, 21, 70], [[0], [1], [2], [0, 2], [1, 2], [0, 1, 2]]
    ):
        x = g.input(pick(g, 1, 3), pick(g, 2, 19), length)
        reduce = pick(g, g.ReduceL1, g.ReduceMax, g.ReduceMin, g.ReduceL2, g.ReduceLogSumExp)
        g.output(reduce(x, axes, keepdims=pick(g, 0, 1)), g.ReduceMean(g.Abs(x), axes))
        g.output(pick(g, g.Softmax, g.LogSoftmax)(x, axis=axes[0]))
        g.output(pick(g, g.ArgMax, g.ArgMin)(x, axis=axes[0]))
    for length in (3, 16, 21, 70):
        finish(g, g.LayerNormalization(g.input(2, 11, length), g.normal(length), g.normal(length)))
        finish(
            g,
            g.InstanceNormalization(image(g, length, 5, 7, 2), g.normal(length), g.normal(length)),
        )
        g.output(g.ReduceProd(g.input(5, length), [0]), g.GlobalMaxPool(image(g, length, 7, 7)))
    g.output(
        g.ReduceSum(g.Abs(g.input(3, 9000)), [1]), g.GlobalAveragePool(g.Abs(image(g, 20, 40, 40)))
    )
    g.output(g.ReduceSum(g.input(value=np.arange(600).reshape(3, 200)), [1]))


@family
def recurrent(g):
    for (op, gates), size, _ in itertools.product(
        [("RNN", 1), ("GRU", 3), ("LSTM", 4)], [3, 16, 21], range(4)
    ):
        direction = pick(g, "forward", "reverse", "bidirectional")
        ways, steps, batch = 1 + (direction == "bidirectional"), pick(g, 1, 5), pick(g, 1, 3, 60)
        lengths = g.input(value=g.random.integers(1, steps + 1, batch).astype(np.int32))
        inputs = [
            g.input(steps, batch, 7),
            g.normal(ways, gates * size, 7, scale=0.3),
            g.normal(ways, gates * size, size, scale=0.3),
            pick(g, "", g.normal(ways, 2 * gates * size)),
            pick(g, "", lengths),
            pick(g, "", g.input(ways, batch, size)),
        ]
        options = {"linear_before_reset": pick(g, 0, 1)} if op == "GRU" else {}
        if op == "LSTM":
            inputs += [g.input(ways, batch, size), pick(g, "", g.normal(ways, 3 * size))]
        count = 2 + (op == "LSTM")
        g.output(
            *getattr(g, op)(
                *inputs, outputs=count, hidden_size=size, direction=direction, **options
            )
        )


@family
def elementwise(g):
    unary = "Abs Neg Floor Ceil Round Exp Tanh Erf Sigmoid Softplus HardSwish Sin Atan"
    unary += " Sign Elu Mish Softsign"
    for name in unary.split():
        g.output(getattr(g, name)(g.input(value=g.normal(pick(g, 5, 37, 1000), scale=4))))
    positive = g.Abs(g.input(333))
    g.output(g.Log(positive), g.Sqrt(positive), g.Pow(positive, 1.7))
    shapes = [(3, 5, 21), (21,), (5, 1), (3, 1, 1), (1,), (3, 1, 21)]
    for a, b in itertools.product(shapes, shapes):
        x, y = g.input(*a), g.input(*b)
        combined = pick(g, g.Add, g.Sub, g.Mul, g.Max, g.Min)(x, y)
        g.output(g.Where(g.Less(x, y), combined, g.LeakyRelu(y)))
    integers = g.input(value=g.random.integers(-50, 50, (4, 45)).astype(np.int32))
    g.output(g.Div(integers, np.int32(7)), g.Mod(integers, np.int32(-7)), g.Cast(integers, to=10))


@family
def indexing(g):
    for axis in range(3):
        data = g.input(6, 7, 19)
        indices = g.input(value=g.random.integers(-6, 6, (2, 3)))
        g.output(g.Gather(data, indices, axis=axis), g.Gather(data, [[1, 2], [3, 4]], axis=axis))
        unique = np.argsort(g.normal(5, 5, 5), axis)
        g.output(g.GatherElements(data, g.input(value=unique), axis=axis))
        g.output(g.ScatterElements(data, g.input(value=unique), g.input(5, 5, 5), axis=axis))
    pairs = g.input(value=np.array([[0, 1], [5, 6], [0, 1]]))
    g.output(g.GatherND(data, pairs), g.ScatterND(data, pairs, g.input(3, 19), reduction="add"))
    g.output(g.ScatterND(data, [[2], [3]], g.input(2, 7, 19)))


def build(name):
    g = Graph()
    FAMILIES[name](g)
    return g
