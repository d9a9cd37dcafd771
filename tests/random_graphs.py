"""Grows random valid graphs, and computes every value with NumPy as it goes."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from graphs import Graph

SIZES = [3, 1, 2, 5, 1, 4, 7, 2, 17, 3, 6, 0]
MAX_ELEMENTS = 20000
END = 2**63 - 1


@dataclass
class Value:
    """A tensor, with its float64 contents for each feed."""

    name: str
    arrays: list

    @property
    def rank(self):
        return self.arrays[0].ndim

    @property
    def shape(self):
        """A size that differs between feeds is a tuple."""
        sizes = zip(*(array.shape for array in self.arrays), strict=True)
        return [size[0] if len(set(size)) == 1 else size for size in sizes]

    def least(self, axis):
        return min(array.shape[axis] for array in self.arrays)

    def is_static(self, axis):
        return isinstance(self.shape[axis], int)


class RandomGraph:
    def __init__(self, random, steps, dynamic):
        self.random, self.g = random, Graph(opset=20)
        self.feeds = [{} for _ in range(3 if dynamic else 1)]
        self.values, self.peak, self.dims = [], 1.0, {}
        shape = [self.pick(SIZES) for _ in range(self.pick([4, 2, 3, 4, 1, 4, 0, 5]))]
        while math.prod(shape) > MAX_ELEMENTS / 20:
            shape[shape.index(max(shape))] = 2
        symbols = [self.pick([(4, 9, 1), (6, 2, 0)]), (7, 3, 5)] if dynamic and shape else []
        for symbol in symbols[: self.between(1, 2)]:
            shape[self.between(0, len(shape) - 1)] = symbol
        self.values.append(self.input(shape))
        for _ in range(self.between(1, 12)):
            x = self.pick(self.values) if self.chance(4) else self.values[-1]
            if max(array.size for array in x.arrays) > MAX_ELEMENTS or x.rank > 6:
                continue
            y = self.pick(steps)(self, x)
            if y and max(np.abs(array).max(initial=0) for array in y.arrays) > 30:
                y = self.apply("Tanh", np.tanh, y)
            self.values += [y] if y else []
        extra = [self.pick(self.values) for _ in range(self.pick([0, 0, 1, 3]))]
        self.outputs = [self.values[-1], *extra]
        self.g.output(*(value.name for value in self.outputs))

    def session(self, **options):
        return self.g.session(dims=self.dims, **options)

    def between(self, low, high):
        return self.random.randint(low, high)

    def pick(self, choices):
        return choices[self.between(0, len(choices) - 1)]

    def chance(self, one_in):
        return self.between(1, one_in) == one_in

    def axis(self, x):
        return self.between(-x.rank, x.rank - 1)

    def axes(self, x):
        return sorted({self.axis(x) % x.rank for _ in range(self.between(1, 3))})

    def input(self, shape):
        arrays = [
            self.g.normal(*(size if isinstance(size, int) else size[i] for size in shape))
            for i in range(len(self.feeds))
        ]
        declared = [s if isinstance(s, int) else "n" + "_".join(map(str, s)) for s in shape]
        for symbol, size in zip(declared, shape, strict=True):
            if isinstance(size, tuple) and symbol not in self.dims:
                bounded = min(size) == 0 or self.chance(3)
                self.dims[symbol] = (min(size), max(size)) if bounded else "any"
        name = self.g.input(value=arrays[0], declared=declared)
        for feed, array in zip(self.feeds, arrays, strict=True):
            feed[name] = array
        return Value(name, [array.astype(np.float64) for array in arrays])

    def constant(self, value):
        array = np.asarray(value, np.float32)
        return Value(self.g.constant(array), [array.astype(np.float64)] * len(self.feeds))

    def operand(self, shape, scale=1.0):
        """An earlier value of this shape, a new input, or a constant."""
        earlier = [value for value in self.values if value.shape == shape]
        if earlier and self.chance(2):
            return self.pick(earlier)
        if any(isinstance(size, tuple) for size in shape) or self.chance(4):
            return self.input(shape)
        return self.constant(self.g.normal(*shape, scale=scale))

    def narrowed(self, shape):
        """A shape that broadcasts to this one."""
        return [1 if self.chance(2) else size for size in shape[self.between(0, len(shape)) :]]

    def apply(self, op_type, function, *inputs, **attributes):
        """Adds a node. `function` gets only the inputs that are Values."""
        names = [x.name if isinstance(x, Value) else x for x in inputs]
        feeds = zip(*(x.arrays for x in inputs if isinstance(x, Value)), strict=True)
        arrays = [np.asarray(function(*feed)) for feed in feeds]
        self.peak = max(self.peak, *(np.abs(array).max(initial=0) for array in arrays))
        return Value(getattr(self.g, op_type)(*names, **attributes), arrays)

    def sizes(self, x, groups):
        """A shape made as exporters do: each size is the product of a group of x's axes."""
        g, parts = self.g, []
        for group in groups:
            part = g.constant([1])
            for axis in group:
                part = g.Mul(part, g.Unsqueeze(g.Gather(g.Shape(x.name), axis), [0]))
            parts.append(part)
        return g.Concat(*parts, axis=0)


def sigmoid(x):
    return 0.5 + 0.5 * np.tanh(x / 2)


UNARY = {
    "Relu": lambda x: np.maximum(x, 0),
    "Neg": np.negative,
    "Abs": np.abs,
    "Tanh": np.tanh,
    "Sigmoid": sigmoid,
    "Identity": lambda x: x,
    "HardSwish": lambda x: x * np.clip(x / 6 + 0.5, 0, 1),
}
BINARY = {
    "Add": np.add,
    "Mul": np.multiply,
    "Sub": np.subtract,
    "Max": np.maximum,
    "Min": np.minimum,
}
REDUCTIONS = {
    "ReduceSum": np.sum,
    "ReduceMean": np.mean,
    "ReduceMax": np.max,
    "ReduceMin": np.min,
}


def unary(r, x):
    return r.apply(*r.pick(list(UNARY.items())), x)


def binary(r, x):
    other = r.operand(x.shape if r.chance(3) else r.narrowed(x.shape))
    return r.apply(*r.pick(list(BINARY.items())), *r.pick([(x, other), (other, x)]))


def outer(r, x):
    shape = [r.between(2, 5) if size == 1 else 1 for size in x.shape]
    return r.apply("Add", np.add, x, r.operand([2] * r.chance(3) + shape))


def divide(r, x):
    shape = [size if isinstance(size, int) else 1 for size in r.narrowed(x.shape)]
    return r.apply("Div", np.divide, x, r.constant(1 + np.abs(r.g.normal(*shape))))


def silu(r, x):
    r.values.append(r.apply("Sigmoid", sigmoid, x))
    return r.apply("Mul", np.multiply, x, r.values[-1])


def where(r, x):
    mask = r.g.normal(*(size if isinstance(size, int) else 1 for size in r.narrowed(x.shape))) > 0
    other = r.operand(r.narrowed(x.shape))
    return r.apply("Where", lambda a, b: np.where(mask, a, b), mask, x, other)


def cast(r, x):
    return r.apply("Cast", np.copy, r.apply("Cast", np.copy, x, to=11), to=1)


def transpose(r, x):
    if x.rank:
        order = r.random.sample(range(x.rank), x.rank)
        return r.apply("Transpose", lambda a: a.transpose(order), x, perm=order)


def unsqueeze(r, x):
    axis = r.between(-x.rank - 1, x.rank)
    return r.apply("Unsqueeze", lambda a: np.expand_dims(a, axis), x, [axis])


def squeeze(r, x):
    ones = [axis for axis, size in enumerate(x.shape) if size == 1]
    if ones:
        axis = r.pick(ones)
        return r.apply("Squeeze", lambda a: a.squeeze(axis), x, [axis])


def regroup(r, x):
    """A reshape that shuffles and merges the sizes."""
    groups = [[] for _ in range(r.between(1, 4))]
    owners = [r.between(0, len(groups) - 1) for _ in range(x.rank)]
    for axis, owner in enumerate(owners if r.chance(3) else sorted(owners)):
        groups[owner].append(axis)

    def reshape(a):
        return a.reshape([math.prod(a.shape[axis] for axis in group) for group in groups])

    return r.apply("Reshape", reshape, x, r.sizes(x, groups), allowzero=1)


def split_last_axis(r, x):
    if x.rank and x.is_static(-1) and all(array.size for array in x.arrays):
        size = r.pick([n for n in range(1, x.shape[-1] + 1) if x.shape[-1] % n == 0])
        shape = [0] * (x.rank - 1) + [-1, size]
        return r.apply("Reshape", lambda a: a.reshape(*a.shape[:-1], -1, size), x, shape)


def slice_(r, x):
    if not x.rank:
        return None
    axis, step = r.axis(x), r.pick([1, 1, 2, -1, 3, -2])
    start, end = r.pick([0, 1, 2, -2, -3]), r.pick([END, -1, 3, END, 1])
    if step < 0:
        start, end = r.pick([-1, END, 2]), r.pick([-END, 0, -4])
    index = (slice(None),) * (axis % x.rank) + (slice(start, end, step),)
    return r.apply("Slice", lambda a: a[index], x, [start], [end], [axis], [step])


def gather(r, x):
    if x.rank and x.least(axis := r.axis(x)):
        shape = r.pick([(), (1,), (3,), (2, 2), (0,)])
        index = np.asarray(r.g.random.integers(-x.least(axis), x.least(axis), shape))
        return r.apply("Gather", lambda a: np.take(a, index, axis), x, index, axis=axis)


def expand(r, x):
    shape = [2] * r.chance(3) + [r.between(1, 4) if size == 1 else 1 for size in x.shape] or [1]
    return r.apply("Expand", lambda a: a * np.ones(shape), x, shape)


def tile(r, x):
    if x.rank:
        repeats = [r.pick([1, 1, 2]) for _ in range(x.rank)]
        return r.apply("Tile", lambda a: np.tile(a, repeats), x, repeats)


def pad(r, x):
    if not x.rank:
        return None
    mode, widths = r.pick(["constant", "constant", "edge", "reflect", "wrap"]), [(0, 0)] * x.rank
    for axis in r.axes(x):
        most = 2 if mode == "constant" else max(min(x.least(axis) - 1, 2), 0)
        widths[axis] = r.between(0, most), r.between(0, most)
    fill = r.pick([0.0, 0.0, -1.5])
    options = {"constant_values": fill} if mode == "constant" else {}
    pads = np.transpose(widths).ravel()
    return r.apply("Pad", lambda a: np.pad(a, widths, mode, **options), x, pads, fill, mode=mode)


def concat(r, x):
    if not x.rank:
        return None
    axis, parts = r.axis(x), [x]
    for _ in range(r.between(0, 3)):
        shape = x.shape
        shape[axis] = r.pick([shape[axis], shape[axis], 1, 3, 0])
        part = r.operand(shape)
        if r.chance(2):
            r.values.append(part := unary(r, part))
        parts.insert(r.between(0, len(parts)), part)
    return r.apply("Concat", lambda *a: np.concatenate(a, axis), *parts, axis=axis)


def reduce(r, x):
    if not x.rank:
        return None
    axes, keep = r.axes(x), r.chance(2)
    name = r.pick(list(REDUCTIONS)) if all(map(x.least, axes)) else "ReduceSum"
    return r.apply(
        name, lambda a: REDUCTIONS[name](a, tuple(axes), keepdims=keep), x, axes, keepdims=int(keep)
    )


def softmax(r, x):
    if x.rank:
        axis = r.axis(x)
        return r.apply(
            "Softmax", lambda a: np.exp(a) / np.exp(a).sum(axis, keepdims=True), x, axis=axis
        )


def normalize(r, x):
    """LayerNorm or RMSNorm in pieces, which later steps may share."""
    if not x.rank or not all(map(x.least, axes := r.axes(x))):
        return None

    def mean(value):
        return r.apply("ReduceMean", lambda a: a.mean(tuple(axes), keepdims=True), value, axes)

    centred = x if r.chance(3) else r.apply("Sub", np.subtract, x, mean(x))
    variance = mean(r.apply("Mul", np.multiply, centred, centred))
    deviation = r.apply("Sqrt", np.sqrt, r.apply("Add", np.add, variance, r.constant(0.25)))
    r.values += [centred, deviation]
    return r.apply("Div", np.divide, centred, deviation)


def matmul(r, x):
    if not x.rank:
        return None
    batch, size = r.narrowed(x.shape[:-2]), r.pick(SIZES)
    if r.chance(3):
        depth = x.shape[-min(x.rank, 2)]
        return r.apply("MatMul", np.matmul, r.operand([*batch, size, depth], 0.4), x)
    shape = [x.shape[-1]] if r.chance(6) else [*batch, x.shape[-1], size]
    return r.apply("MatMul", np.matmul, x, r.operand(shape, 0.4))


def is_image(x):
    return x.rank in (3, 4) and x.is_static(1) and all(map(x.least, range(1, x.rank)))


def random_window(r, x, dilate):
    """Attributes that fit x, and a function that gives [batch, channel, *position, *tap]."""
    rank, axes = x.rank - 2, tuple(range(2, x.rank))
    kernel, strides, dilations, widths = [], [], [], []
    for axis in axes:
        size, dilation = r.pick([3, 1, 3, 2, 5]), r.pick([1, 1, 2]) if dilate else 1
        before, after = r.between(0, size // 2), r.between(0, size // 2)
        if (size - 1) * dilation >= x.least(axis) + before + after:
            size, dilation, before, after = 3, 1, 1, 1
        kernel.append(size)
        strides.append(r.pick([1, 1, 2]))
        dilations.append(dilation)
        widths.append((before, after))

    def windows(a, fill):
        padded = np.pad(a, [(0, 0), (0, 0), *widths], constant_values=fill)
        spans = [(size - 1) * step + 1 for size, step in zip(kernel, dilations, strict=True)]
        index = [slice(None, None, step) for step in (1, 1, *strides, *dilations)]
        return sliding_window_view(padded, spans, axes)[tuple(index)]

    pads = [width[side] for side in (0, 1) for width in widths]
    attributes = {"kernel_shape": kernel, "strides": strides, "dilations": dilations, "pads": pads}
    return attributes, windows, tuple(range(-rank, 0))


def conv(r, x):
    if not is_image(x) or x.shape[1] > 64:
        return None
    attributes, windows, taps = random_window(r, x, dilate=True)
    group = r.pick([1, x.shape[1], *(n for n in (1, 2, 3) if x.shape[1] % n == 0)])
    filters = group * r.pick([1, 2] if group > 3 else [5, 1, 2, 8, 17])
    weights = r.operand([filters, x.shape[1] // group, *attributes["kernel_shape"]], 0.3)

    def convolve(a, w, bias=0):
        pairs = zip(np.split(windows(a, 0), group, 1), np.split(w, group), strict=True)
        parts = [np.tensordot(part, kernel, [(1, *taps)] * 2) for part, kernel in pairs]
        return np.moveaxis(np.concatenate(parts, -1) + bias, -1, 1)

    bias = [r.operand([filters])] if r.chance(2) else []
    return r.apply("Conv", convolve, x, weights, *bias, group=group, **attributes)


def pool(r, x):
    if not is_image(x):
        return None
    attributes, windows, taps = random_window(r, x, dilate=False)
    if r.chance(2):
        return r.apply("MaxPool", lambda a: windows(a, -np.inf).max(taps), x, **attributes)
    counted = r.between(0, 1)

    def average(a):
        return windows(a, 0).sum(taps) / windows(np.ones_like(a), counted).sum(taps)

    return r.apply("AveragePool", average, x, count_include_pad=counted, **attributes)


def upsample(r, x):
    if is_image(x):
        scales = [1.0] * (x.rank - 1) + [2.0]
        return r.apply("Resize", lambda a: a.repeat(2, -1), x, "", scales)


def channel_affine(r, x):
    if x.rank > 1:
        amount = r.operand([x.shape[1]] + [1] * (x.rank - 2))
        return r.apply(*r.pick(list(BINARY.items())[:3]), x, amount)


def split(r, x):
    if x.rank and x.is_static(axis := r.axis(x)):
        cut = r.between(0, x.shape[axis])
        names = r.g.Split(x.name, [cut, x.shape[axis] - cut], axis=axis, outputs=2)
        halves = zip(*(np.split(array, [cut], axis) for array in x.arrays), strict=True)
        first, second = map(Value, names, halves)
        r.values.append(first)
        return second


def run_time_indices(r, count, shape):
    index = np.asarray(r.g.random.integers(-count, count, shape))
    name = r.g.input(value=index)
    for feed in r.feeds:
        feed[name] = index
    return name, index


def lookup(r, x):
    """Rows of x, or of a constant table, chosen at run time."""
    if r.chance(2):
        x = r.constant(r.g.normal(*r.pick([(3,), (2, 5), (3, 1, 2), (4, 7)])))
    if x.rank and x.least(axis := r.axis(x)):
        name, index = run_time_indices(r, x.least(axis), r.pick([(), (1,), (9,), (2, 3), (0,)]))
        return r.apply("Gather", lambda a: np.take(a, index, axis), x, name, axis=axis)


def overwrite_row(r, x):
    if x.rank and x.least(0):
        name, index = run_time_indices(r, x.least(0), (1, 1))

        def scatter(a, row):
            result = a.copy()
            result[index[0]] = row
            return result

        return r.apply("ScatterND", scatter, x, name, r.operand([1, *x.shape[1:]]))


def gemm(r, x):
    if x.rank != 2:
        return None
    flip_a, flip_b, columns = r.between(0, 1), r.between(0, 1), r.pick(SIZES)
    rows, depth = x.shape[:: -1 if flip_a else 1]
    weights = r.operand([columns, depth] if flip_b else [depth, columns], 0.4)

    def product(a, b, c):
        return 0.5 * (a.T if flip_a else a) @ (b.T if flip_b else b) - 2 * c

    attributes = {"transA": flip_a, "transB": flip_b, "alpha": 0.5, "beta": -2.0}
    bias = r.operand(r.narrowed([rows, columns]))
    return r.apply("Gemm", product, x, weights, bias, **attributes)


def conv_transpose(r, x):
    if not is_image(x) or x.rank != 4 or x.shape[1] > 64:
        return None
    kernel, strides = ([r.between(1, 3), r.between(1, 3)] for _ in range(2))
    weights = r.operand([x.shape[1], r.pick([5, 1, 2, 8]), *kernel], 0.3)

    def scatter(a, w):
        height, width = (np.subtract(a.shape[2:], 1) * strides + 1).tolist()
        result = np.zeros((len(a), w.shape[1], height + kernel[0] - 1, width + kernel[1] - 1))
        for i, j in np.ndindex(*kernel):
            part = result[..., i : i + height : strides[0], j : j + width : strides[1]]
            part += np.einsum("nchw,cf->nfhw", a, w[..., i, j])
        return result

    return r.apply("ConvTranspose", scatter, x, weights, strides=strides)


VIEWS = [transpose, unsqueeze, squeeze, regroup, split_last_axis, slice_, split, gather, expand]
MOVES = [*VIEWS, tile, pad, concat, lookup, overwrite_row]
ELEMENTWISE = [unary, binary, binary, outer, divide, silu, where, cast, channel_affine]
LINES = [reduce, softmax, normalize, matmul, gemm]
WINDOWS = [conv, conv, conv, conv_transpose, pool, upsample]
MIXES = {
    "moves": [*MOVES, unary],
    "arithmetic": [*ELEMENTWISE, *LINES, transpose, regroup, slice_, lookup],
    "images": [*WINDOWS, pad, concat, split, slice_, unary, binary, channel_affine, silu],
    "everything": MOVES + ELEMENTWISE + LINES + WINDOWS,
}
