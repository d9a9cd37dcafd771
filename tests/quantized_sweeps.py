"""Graphs of quantised layers that reach each path of the byte kernels. Every output is one layer
away from the inputs, so its definition bounds it."""

import itertools

import numpy as np

from graphs import Graph

U8, I8 = np.uint8, np.int8
TO_FIRST, TO_LAST = [0, 3, 1, 2], [0, 2, 3, 1]
MICROSOFT = {"domain": "com.microsoft"}


class Quantized(Graph):
    def pick(self, *choices):
        return choices[self.random.integers(len(choices))]

    def levels(self, type, *shape):
        limits = np.iinfo(type)
        return self.random.integers(limits.min, limits.max, shape, type, endpoint=True)

    def code(self, reach, type=None, level=None):
        """A scale and a zero point for numbers up to about `reach`."""
        type = type or self.pick(U8, U8, I8)
        level = self.pick(0, 0, 128, 77, 201) if level is None else level
        return np.float32(reach / 128 * self.random.uniform(0.9, 1.1)), type(
            level - 128 * (type is I8)
        )

    def real(self, *shape, code=None):
        scale, zero = code or self.code(1)
        return self.DequantizeLinear(
            self.input(value=self.levels(zero.dtype.type, *shape)), scale, zero
        )

    def image(self, height, width, channels, batch=1, planar=False, code=None):
        if planar:
            return self.real(batch, channels, height, width, code=code)
        return self.Transpose(self.real(batch, height, width, channels, code=code), perm=TO_FIRST)

    def weights(self, *shape, axis=0, depth=None, zeros=False):
        """Scaled so that sums are about as large as the inputs."""
        count = shape[axis]
        depth = depth or np.prod(shape) // count
        type = self.pick(U8, I8) if zeros else I8
        scales = (self.random.uniform(0.5, 1, count) / 74 / np.sqrt(depth)).astype(np.float32)
        points = self.levels(type, count) if zeros else np.zeros(count, I8)
        return self.DequantizeLinear(self.levels(type, *shape), scales, points, axis=axis)

    def bias(self, count):
        whole = self.random.integers(-(2**15), 2**15, count, np.int32)
        return self.DequantizeLinear(whole, np.float32(2**-16))

    def round_trip(self, x, reach=2, **options):
        code = self.code(reach, **options)
        return self.DequantizeLinear(self.QuantizeLinear(x, *code), *code)

    def finish(self, x, reach=2, **options):
        self.output(self.QuantizeLinear(x, *self.code(reach, **options)))

    def finish_image(self, x, reach=2, **options):
        self.finish(self.Transpose(x, perm=TO_LAST), reach, **options)

    def conv(self, x, inputs, outputs, kernel, group=1, zeros=False, **attributes):
        w = self.weights(outputs, inputs // group, *kernel, zeros=zeros)
        return self.Conv(x, w, self.bias(outputs), group=group, **attributes)


def tiles(g):
    for rows, columns in itertools.product(
        [1, 2, 3, 5, 7, 8, 13, 50], [1, 7, 16, 24, 32, 48, 64, 80, 131]
    ):
        depth = g.pick(1, 4, 8, 19, 32, 72, 520)
        y = g.MatMul(g.real(rows, depth), g.weights(depth, columns, axis=1, zeros=rows % 3 == 2))
        g.finish(g.pick(y, g.Add(y, g.normal(columns))))
    for depth, columns in (4, 64), (36, 200), (264, 128):
        g.finish(g.MatMul(g.real(1, depth), g.weights(depth, columns, axis=1)))
    g.finish(g.MatMul(g.real(2, 3, 700, 12), g.weights(12, 40, axis=1, zeros=True)))
    g.finish(g.Gemm(g.real(9, 40), g.weights(33, 40), g.bias(33), transB=1, alpha=0.7))


def conv(g):
    windows = [(1, 1), (3, 3), (1, 5), (2, 3), (7, 7)]
    for kernel, inputs, stride in itertools.product(windows, [1, 3, 4, 16, 22], [1, 2]):
        x = g.image(
            g.pick(7, 12), g.pick(8, 16, 19), inputs, g.pick(1, 1, 2), planar=g.pick(True, False)
        )
        pads = g.pick([0] * 4, [kernel[0] // 2, kernel[1] // 2] * 2, [0, 2, 1, 0])
        y = g.conv(
            x,
            inputs,
            g.pick(2, 8, 16, 40, 64),
            kernel,
            zeros=g.pick(False, False, True),
            strides=[stride] * 2,
            pads=pads,
        )
        g.finish_image(g.pick(y, g.Relu(y), g.Clip(y, -0.3, 0.9)))
    for group, inputs, outputs in (2, 8, 40), (3, 9, 6), (4, 4, 8), (2, 2, 40):
        for dilation in 1, 2:
            x = g.image(9, 10, inputs)
            g.finish_image(
                g.conv(
                    x,
                    inputs,
                    outputs,
                    (3, 3),
                    group,
                    dilation == 2,
                    dilations=[dilation] * 2,
                    pads=[1] * 4,
                )
            )
    g.finish_image(g.conv(g.image(9, 11, 8), 8, 20, (3, 2), dilations=[2, 3], pads=[3] * 4))
    g.finish_image(g.conv(g.image(3, 3000, 32), 32, 16, (3, 3), pads=[1] * 4))
    g.finish(g.conv(g.real(2, 12, 50), 12, 24, (5,), pads=[2, 2]))
    wider = g.image(6, 9, 24)
    g.finish_image(g.conv(g.Slice(wider, [4], [20], [1]), 16, 16, (3, 3)))
    for kernel, stride in (2, 2), (3, 2), (4, 2), (1, 3):
        w = g.weights(12, 20, kernel, kernel, axis=1)
        g.finish_image(g.ConvTranspose(g.image(5, 6, 12), w, g.bias(20), strides=[stride] * 2))


def deep_3x3(g):
    for height, width, inputs, outputs in (20, 24, 64, 64), (23, 31, 120, 124), (15, 123, 126, 128):
        for pads in [1] * 4, [0, 2, 0, 1]:
            x = g.image(height, width, inputs, g.pick(1, 2))
            g.finish_image(
                g.conv(x, inputs, outputs, (3, 3), zeros=not pads[0] and inputs == 96, pads=pads)
            )


def depthwise(g):
    windows = [(3, 3), (3, 3), (5, 5), (1, 7), (4, 2), (7, 3)]
    for kernel, channels in itertools.product(windows, [2, 8, 16, 19, 24, 64, 96, 144, 200]):
        stride, dilation = g.pick((1, 1), (1, 1), (2, 1), (2, 1), (1, 2), (2, 2), (3, 1))
        x = g.image(g.pick(7, 14), g.pick(7, 16, 37), channels, g.pick(1, 1, 2))
        pads = [size // 2 * dilation for size in kernel] * 2
        y = g.conv(
            x,
            channels,
            channels,
            kernel,
            channels,
            g.pick(False, False, True),
            strides=[stride] * 2,
            dilations=[dilation] * 2,
            pads=pads,
        )
        g.finish_image(g.pick(y, g.Relu(y)))
    g.finish_image(g.conv(g.image(5, 300, 8), 8, 8, (3, 3), 8, pads=[4, 70, 0, 70]))
    parts = [g.conv(g.image(6, 9, 16), 16, 16, (3, 3), 16, pads=[1] * 4) for _ in range(2)]
    g.finish_image(g.Concat(*parts, axis=1))


def elementwise(g):
    shapes = [((200,), (200,)), ((3, 70), (70,)), ((5, 66), (5, 1)), ((1, 9), (4, 9)), ((130,), ())]
    shapes += [((40, channels), (channels,)) for channels in (8, 16, 72, 96, 128)]
    for name, (a, b) in itertools.product(["Add", "Sub", "Mul"], shapes):
        g.finish(getattr(g, name)(g.real(*a), g.real(*b)), 3)
        plain = [g.real(*shape, code=g.code(1, U8)) for shape in (a, b)]
        g.finish(getattr(g, name)(*plain), 3, type=U8)
    g.finish(g.Relu(g.Add(g.Transpose(g.real(9, 70)), g.real(70, 9))))
    for count in 1, 63, 64, 300:
        x = g.real(count, code=g.code(6))
        g.finish(g.Mul(x, g.Sigmoid(x)), 6)
        g.finish(g.Tanh(g.real(2, count)), 1)
        g.finish(g.real(count), 1.3)
        g.finish(g.input(count), 2)
    g.finish(g.Transpose(g.real(3, 2, 58), perm=[0, 2, 1]))
    g.finish(g.Concat(g.real(3, 20), g.real(3, 70), axis=1))


def pool(g):
    for channels, kernel in itertools.product([1, 5, 64, 70], [(2, 2), (3, 3), (1, 4)]):
        window = {
            "kernel_shape": kernel,
            "strides": g.pick([1, 1], [2, 2]),
            "ceil_mode": g.pick(0, 1),
        }
        window["pads"] = [(size - 1) // 2 for size in kernel] * 2
        g.finish_image(g.MaxPool(g.image(9, 8, channels, 2), **window))
        g.finish_image(
            g.AveragePool(g.image(9, 8, channels), count_include_pad=g.pick(0, 1), **window)
        )
        g.finish(
            g.GlobalAveragePool(
                g.image(*g.pick((7, 7), (2, 600)), channels, 4, code=g.code(20, level=128))
            ),
            1,
            level=128,
        )
    g.finish(g.ReduceMean(g.real(2, 30, 40), [1]), 1)
    for mode in "asymmetric", "half_pixel":
        larger = g.Resize(
            g.image(5, 4, 16), "", [1, 1, 2.0, 1.5], coordinate_transformation_mode=mode
        )
        g.finish_image(larger)


def operators(g):
    for type, inputs in itertools.product([U8, I8], [3, 16]):
        x, code = g.input(value=g.levels(type, 1, inputs, 9, 8)), g.code(1, type)
        scales, zeros = np.full(20, 0.002, np.float32), np.zeros(20, I8)
        w, bias = g.levels(I8, 20, inputs, 3, 3), g.random.integers(-999, 999, 20, np.int32)
        g.output(g.QLinearConv(x, *code, w, scales, zeros, *g.code(3, type), bias, pads=[1] * 4))
        g.output(g.MaxPool(x, kernel_shape=[2, 2]), g.Clip(x, type(3), type(90)))
        g.output(g.QLinearAdd(x, *code, x, *g.code(1, type), *g.code(3, type), **MICROSOFT))
        rows, w = g.input(value=g.levels(type, 2, 9, inputs)), g.levels(I8, inputs, 30)
        g.output(g.QLinearMatMul(rows, *code, w, np.float32(0.003), I8(0), *g.code(2, type)))
    x = g.input(value=g.levels(U8, 1, 8, 9, 8))
    g.output(g.ConvInteger(x, g.levels(U8, 12, 4, 3, 3), U8(9), U8(140), group=2, pads=[1] * 4))
    g.output(g.MatMulInteger(x, g.levels(U8, 8, 33), g.input(value=U8(201)), g.levels(U8, 33)))
    g.output(g.DynamicQuantizeLinear(g.input(1, 8, 9, 8), outputs=3)[0])


FAMILIES = {
    family.__name__: family
    for family in [tiles, conv, deep_3x3, depthwise, elementwise, pool, operators]
}


def build(family):
    g = Quantized()
    FAMILIES[family](g)
    return g


def residual_network(declared=None, size=40):
    """Has tables, sums, a gate and a chain to fuse. Each layer's result is quantised."""
    g = Quantized(seed=1)
    x = g.round_trip(g.input(1, 3, size, size, declared=declared), 3, type=I8)
    x = stem = g.round_trip(g.Relu(g.conv(x, 3, 16, (3, 3), pads=[1] * 4)), level=0)
    x = g.round_trip(g.conv(x, 16, 192, (1, 1)), 4, level=128)
    x = g.round_trip(g.Mul(x, g.round_trip(g.Sigmoid(x), 0.5, level=0)), level=20)
    x = g.round_trip(g.conv(x, 192, 192, (3, 3), 192, pads=[1] * 4), level=128)
    x = g.round_trip(g.conv(x, 192, 16, (1, 1)), level=128)
    x = g.round_trip(g.Add(stem, x), 3, level=100)
    gate = g.round_trip(g.conv(g.round_trip(g.GlobalAveragePool(x), level=128), 16, 16, (1, 1)))
    x = g.round_trip(g.Mul(gate, x), level=128)
    g.finish(g.MaxPool(x, kernel_shape=[3, 3], strides=[2, 2]), level=128)
    return g


def random_layer(g, x, channels, earlier):
    """Returns it and its channels. `earlier` has such pairs, of the same height and width."""
    kind, zeros = g.pick(*LAYERS), g.pick(False, False, True)
    if kind == "dense":
        outputs, size = g.pick(4, 8, 24, 64, 96, 200), g.pick(1, 1, 3)
        return g.conv(
            x, channels, outputs, (size, size), zeros=zeros, pads=[size // 2] * 4
        ), outputs
    if kind == "concat":
        return g.Concat(x, earlier[0][0], axis=1), channels + earlier[0][1]
    if kind == "depthwise":
        size, stride = g.pick((3, 1), (3, 2), (5, 1))
        y = g.conv(
            x,
            channels,
            channels,
            (size, size),
            channels,
            zeros,
            pads=[size // 2] * 4,
            strides=[stride] * 2,
        )
        if stride > 1:
            earlier.clear()
    elif kind == "swish":
        y = g.Mul(x, g.round_trip(g.Sigmoid(x), 0.5, level=0))
    elif kind == "pair":
        other = next(tensor for tensor, count in earlier if count == channels)
        y = getattr(g, g.pick("Add", "Sub", "Mul"))(*g.pick((x, other), (other, x)))
    elif kind == "pool":
        y = getattr(g, g.pick("MaxPool", "AveragePool"))(x, kernel_shape=[3, 3], pads=[1] * 4)
    elif kind == "gate":
        y = g.Mul(x, g.round_trip(g.GlobalMaxPool(x)))
    else:
        y = g.conv(g.round_trip(g.Pad(x, [0, 0, 1, 1] * 2)), channels, channels, (3, 3))
    return y, channels


LAYERS = [
    "dense",
    "dense",
    "depthwise",
    "depthwise",
    "concat",
    "swish",
    "pair",
    "pool",
    "gate",
    "pad",
]


def random_network(seed, dynamic):
    g, earlier = Quantized(seed=seed), []
    channels = g.pick(1, 3, 8, 20)
    shape = g.pick(1, 1, 2), channels, g.pick(3, 9, 40, 70), g.pick(2, 16, 33, 64)
    x = g.round_trip(g.input(*shape, declared=["n", channels, "h", "w"] if dynamic else None), 3)
    for _ in range(6):
        earlier.append((x, channels))
        x, channels = random_layer(g, x, channels, earlier)
        x = g.round_trip(g.pick(x, g.Relu(x)), level=g.pick(0, 128, 100))
    return g.output(x)
