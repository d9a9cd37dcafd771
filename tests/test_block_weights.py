"""Quantised weights with float activations stay small, and give what their definition does."""

import functools
import itertools
import json

import ml_dtypes
import numpy as np
import pytest

import nnkiln
import tools
from graphs import Graph, assert_close
from sweeps import pick
from test_kernels import TARGETS, run_module
from test_module_format import assert_edits_are_safe
from tflite_models import Tensor, chain, op, write

MS = {"domain": "com.microsoft"}
TYPES = [ml_dtypes.int4, ml_dtypes.uint4, np.int8, np.uint8]


def levels(g, dtype, shape):
    limits = ml_dtypes.iinfo(dtype)
    return g.random.integers(limits.min, limits.max + 1, shape).astype(dtype)


def quantized(g, shape, dtype, axis=None, block=0, zeros=False, real=np.float32):
    """A DequantizeLinear of random codes, and its value in float64."""
    sizes = [size if block or i == axis else 1 for i, size in enumerate(shape)]
    if block:
        sizes[axis] = -(-shape[axis] // block)
    codes = levels(g, dtype, shape)
    scale = (g.random.uniform(0.5, 1, sizes) / ml_dtypes.iinfo(dtype).max).astype(real)
    zero = levels(g, dtype, sizes) if zeros else np.zeros(sizes, dtype)
    given = [x if block else x.reshape(() if axis is None else -1) for x in (scale, zero)]
    name = g.DequantizeLinear(codes, *given[: 1 + zeros], axis=axis or 0, block_size=block)
    if block:
        scale, zero = (x.take(np.arange(shape[axis]) // block, axis) for x in (scale, zero))
    return name, (codes.astype(float) - zero.astype(float)) * scale


def finish(g, y, value):
    """Adds an output after a random epilogue, and returns its value."""
    if pick(g, False, True):
        bias = g.normal(value.shape[-1])
        y, value = g.Add(y, bias), value + bias
    kind = pick(g, "none", "clip", "residual", "gate", "scale")
    if kind == "clip":
        y, value = g.Clip(y, -5.0, 9.0), value.clip(-5, 9)
    elif kind == "residual":
        other = g.normal(*value.shape)
        y, value = g.Relu(g.Add(y, g.input(value=other))), np.maximum(value + other, 0)
    elif kind == "gate":
        other = g.normal(*value.shape[:-1], 1)
        y, value = g.Mul(y, g.input(value=other)), value * other
    elif kind == "scale":
        other = g.normal(value.shape[-1])
        y, value = g.Mul(y, other), value * other
    g.output(y)
    return value.astype(np.float32)


def add_product(g, rows, dtype, block):
    depth = pick(g, 67, 128, 203, 1029 + rows)
    columns = pick(g, 63, 64, 81, 100, 209) if depth < 1000 else pick(g, 15, 33, 115)
    transposed, zeros = pick(g, False, True), pick(g, False, True)
    axis = int(transposed) if block else pick(g, None, int(not transposed))
    w, value = quantized(g, (depth, columns)[:: 1 - 2 * transposed], dtype, axis, block, zeros)
    if transposed:
        w, value = g.Transpose(w), value.T
    x = g.normal(*pick(g, (), (), (2,)), rows, depth)
    if pick(g, False, False, True):
        name = g.Transpose(
            g.input(value=x.swapaxes(-1, -2).copy()), perm=[0, 2, 1] if x.ndim > 2 else [1, 0]
        )
    else:
        name = g.input(value=x)
    return finish(g, g.MatMul(name, w), x @ value)


@functools.cache
def sweep():
    g = Graph(opset=21)
    cases = itertools.product([1, 2, 3, 4, 5, 7, 12, 13, 50, 131], TYPES, [0, 16, 24, 32, 128])
    return g, [add_product(g, *case) for case in cases]


def report(model, tmp_path, *options):
    (tmp_path / "model").write_bytes(model)
    return json.loads(tools.cli("inspect", tmp_path / "model", "--json", *options).stdout)


def kept(g):
    return g.instructions().count("block_matmul")


def test_the_sweep_reaches_the_kernel():
    g, expected = sweep()
    assert kept(g) == len(expected)


@pytest.mark.parametrize("target", TARGETS)
def test_vm(target, tmp_path):
    g, expected = sweep()
    assert_close(run_module(g, expected, target, tmp_path), expected, g.outputs)


def test_generated_c():
    g, expected = sweep()
    g.check(expected, engine="c", threads=2)


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
def test_generated_c_has_no_warnings(compiler, tmp_path):
    g = Graph(opset=21)
    expected = [add_product(g, rows, ml_dtypes.int4, 32) for rows in (1, 20)]
    nnkiln.compile(g.bytes(), tmp_path / "c", name="model")
    program = tools.build_program(tmp_path / "c", g.feed, expected, compiler=compiler)
    assert_close(tools.run_program(program, g.feed, expected), expected)


def test_any_share_of_the_work_gives_the_same_bits(tmp_path):
    g, _ = sweep()
    model = g.save(tmp_path / "model.onnx")
    tools.execute(tools.BUILD / "tests/c/share_work", model, input=tools.raw_inputs(g.feed))
    assert_close(g.run(threads=3), g.run(), tolerance=0)


@pytest.mark.parametrize("engine", ["vm", "c"])
def test_any_number_of_rows(engine):
    g = Graph(opset=21)
    w, value = quantized(g, (100, 70), ml_dtypes.uint4, 0, 32, zeros=True)
    g.output(g.MatMul(g.input(1, 1, 100, declared=["batch", "rows", 100]), w))
    session = g.session(engine=engine)
    for batch, rows in itertools.product([1, 3], [*range(1, 20), 200]):
        x = g.normal(batch, rows, 100)
        assert_close(session.run(None, {"x0": x}), [np.float32(x @ value)])


def test_long_sums_of_positive_inputs_stay_accurate():
    g = Graph(opset=21)
    w, value = quantized(g, (16384, 16), np.int8, 1)
    x = np.abs(g.normal(1, 16384))
    g.output(g.MatMul(g.input(value=x), w)).check([np.float32(x @ value)])


@pytest.mark.parametrize("bits", [2, 4, 8])
@pytest.mark.parametrize("has_zeros", [False, True])
def test_matmul_n_bits(bits, has_zeros):
    g, depth, columns, blocks = Graph(), 150, 45, 5
    codes = levels(g, np.uint8, (columns, blocks, 4 * bits))
    zeros = levels(g, np.uint8, (columns, -(-blocks * bits // 8))) if has_zeros else ""
    weights = codes, g.normal(columns, blocks), zeros, "", g.normal(columns)
    for rows in 1, 20:
        x = g.input(rows, depth)
        g.output(g.MatMulNBits(x, *weights, K=depth, N=columns, bits=bits, block_size=32, **MS))
    assert kept(g.check()) == 2


def test_gemm_slices_and_half_precision():
    g = Graph(opset=21)
    x, bias = g.normal(3, 128), g.normal(80)
    w, value = quantized(g, (80, 128), ml_dtypes.int4, 1, 32)
    g.output(g.Gemm(g.input(value=x), w, bias, transB=1, alpha=0.5))
    expected = [0.5 * x @ value.T + bias]
    w, value = quantized(g, (200, 100), np.uint8, 0, 32, zeros=True)
    g.output(g.MatMul(g.input(value=x), g.Slice(w, [64, 7], [192, 90])))
    expected.append(x @ value[64:192, 7:90])
    w, value = quantized(g, (128, 64), np.int8, 1, real=np.float16)
    g.output(g.Cast(g.MatMul(g.input(value=np.float16(x)), w), to=1))
    results = g.run()
    assert_close(results[:2], [np.float32(y) for y in expected])
    assert_close(results[2:], [np.float32(np.float16(x) @ value)], tolerance=2**-11)
    assert kept(g) == 3


def test_pointwise_convolution():
    g = Graph(opset=21)
    x = g.input(2, 70, 9, 5)
    for outputs, inputs in (90, 70), (50, 90):
        w, _ = quantized(g, (outputs, inputs, 1, 1), np.int8, 0)
        x = g.Relu(g.Conv(x, w, g.normal(outputs)))
    assert kept(g.output(x).check(g.by_onnx())) == 2


@pytest.mark.parametrize(
    ("shape", "axis", "block", "start"),
    [
        ((32, 32), 1, 0, 0),  # small
        ((4096, 2), 1, 0, 0),  # mostly padding
        ((128, 128), 0, 0, 0),  # a scale for each row
        ((128, 128), 1, 32, 0),  # blocks along the rows
        ((128, 128), 0, 20, 0),  # blocks that end inside a word
        ((128, 128), 0, 32, 5),  # a slice that starts inside a block
    ],
)
def test_weights_that_stay_float(shape, axis, block, start):
    g = Graph(opset=21)
    w, value = quantized(g, shape, np.int8, axis, block, zeros=True)
    x = g.normal(3, shape[0] - start)
    g.output(g.MatMul(g.input(value=x), g.Slice(w, [start], [shape[0]])))
    assert not kept(g.check([np.float32(x @ value[start:])]))


def test_a_batch_of_different_matrices_stays_float():
    g = Graph(opset=21)
    w, value = quantized(g, (2, 64, 64), np.int8, 2)
    x = g.normal(2, 3, 64)
    assert not kept(g.output(g.MatMul(g.input(value=x), w)).check([np.float32(x @ value)]))


def assert_takes(model, size, tmp_path, **options):
    """In the module, in the VM and in generated C."""
    nnkiln.compile(model, tmp_path / "model.nnk", **options)
    nnkiln.compile(model, tmp_path / "c", weights="file", **options)
    module = (tmp_path / "model.nnk").read_bytes()
    in_c = (tmp_path / "c/model.weights").stat().st_size
    for actual in len(module), report(module, tmp_path)["weight_bytes"], in_c:
        assert size <= actual < size + 2048


@pytest.mark.parametrize(
    ("dtype", "axis", "block", "zeros", "bits"),
    [
        (ml_dtypes.int4, 0, 32, False, 4 + 32 / 32),
        (ml_dtypes.uint4, 0, 64, True, 4 + 36 / 64),
        (np.int8, 1, 0, False, 8 + 32 / 512),
    ],
)
def test_weights_are_small_and_shared(dtype, axis, block, zeros, bits, tmp_path):
    g = Graph(opset=21)
    w, _ = quantized(g, (512, 256), dtype, axis, block, zeros)
    g.output(g.MatMul(g.input(1, 512), w), g.MatMul(g.input(40, 512), w))
    assert_takes(g.bytes(), 512 * 256 * bits / 8, tmp_path)


@pytest.mark.parametrize(("weights", "bits"), [("int4", 4 + 32 / 32), ("int8", 8 + 32 / 256)])
def test_schemes_that_quantise_only_weights(weights, bits, tmp_path):
    g = Graph()
    g.output(g.MatMul(g.input(8, 256), g.normal(256, 64)))
    options = {"weights": weights, "activations": "float32", "float_layers": False}
    scheme = json.loads(nnkiln.quantize(g.bytes(), [g.feed], **options).text)
    g.check(g.run(quant=scheme, optimize=False), quant=scheme)
    assert_takes(g.bytes(), 256 * 64 * bits / 8, tmp_path, quant=scheme)


def test_tflite_dynamic_range(tmp_path):
    g = Graph()
    weights = Tensor("int8", scale=0.01).holding(levels(g, np.int8, (64, 256)))
    x, y = Tensor("float32", (2, 256)), Tensor("float32", (2, 64))
    model, feed = write(chain(op("FULLY_CONNECTED", [x, weights], y))), {"t0": g.normal(2, 256)}
    results = [nnkiln.InferenceSession(model, optimize=o).run(None, feed) for o in (True, False)]
    assert_close(*results)
    assert_takes(model, 64 * 256, tmp_path)


@pytest.mark.parametrize("engine", ["vm", "c"])
def test_lookups(engine):
    g, expected = Graph(opset=21), []
    layouts = [(None, 0), (0, 0), (1, 0), (1, 20), (1, 32)]
    for dtype, (axis, block), zeros in itertools.product(TYPES, layouts, [False, True]):
        table, value = quantized(g, (90, pick(g, 64, 75)), dtype, axis, block, zeros)
        rows = g.random.integers(-90, 90, pick(g, (), (5,), (2, 3)))
        g.output(g.Gather(table, g.input(value=rows)))
        expected.append(np.float32(value[rows]))
    assert_close(g.run(engine=engine), expected, tolerance=0)


@pytest.mark.parametrize("dtype", TYPES[:2])
def test_gather_block_quantized_keeps_half_a_byte(dtype, tmp_path):
    g = Graph(opset=21)
    rows = g.input(value=np.int64([[3, -1, 200]]), declared=[1, "tokens"])
    table = levels(g, dtype, (256, 128)), rows, g.normal(256, 4)
    g.output(g.GatherBlockQuantized(*table, block_size=32, **MS)).check()
    assert_takes(g.bytes(), 256 * 128 * 5 / 8, tmp_path)
    with pytest.raises(nnkiln.Error, match="out of range"):
        g.session().run(None, {rows: np.int64([[256]])})


@pytest.mark.parametrize("declared", [None, ["rows", 72]])
@pytest.mark.parametrize("rows", [3, 14])
def test_edited_modules_are_refused_or_stay_in_their_memory(rows, declared, tmp_path):
    g = Graph(opset=21)
    w, _ = quantized(g, (72, 60), ml_dtypes.uint4, 0, 16, zeros=True)
    g.output(g.Add(g.MatMul(g.input(rows, 72, declared=declared), w), g.normal(60)))
    assert kept(g)
    assert_edits_are_safe(g, tmp_path, lambda byte: (0, 4, 8, byte + 2, byte + 8, byte - 2))
