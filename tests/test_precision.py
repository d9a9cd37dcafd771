"""Half-precision weights and arithmetic."""

import functools
import json

import ml_dtypes
import numpy as np
import pytest
from onnx import numpy_helper

import nnkiln
import sweeps
import tools
from graphs import Graph, assert_close, heavy_product
from test_kernels import TARGETS, run_module

HALVES = ["bf16", "f16"]
FAMILIES = [
    "matmul",
    "conv",
    "conv_transpose",
    "recurrent",
    "depthwise",
    "winograd",
    "toom_cook",
    "by_tap",
]


def rounded(x):
    """To values that both half types hold."""
    if x.dtype != np.float32:
        return x
    return x.astype(np.float16).astype(ml_dtypes.bfloat16).astype(np.float32)


def with_halves(g):
    """With such weights and inputs, only a transform's weights lose anything."""
    g.feed = {name: rounded(x) for name, x in g.feed.items()}
    g.initializers = [
        numpy_helper.from_array(rounded(numpy_helper.to_array(t)), t.name) for t in g.initializers
    ]
    return g, g.by_ort()


@functools.cache
def case(family):
    return with_halves(sweeps.build(family))


def tolerance(family):
    return 2e-5 if family in ("matmul", "depthwise") else 6e-3


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("precision", HALVES)
@pytest.mark.parametrize("family", FAMILIES)
def test_vm(family, precision, target, tmp_path):
    g, expected = case(family)
    results = run_module(g, expected, target, tmp_path, precision=precision)
    assert_close(results, expected, g.outputs, tolerance(family))


@pytest.mark.toolchain
@pytest.mark.parametrize("precision", HALVES)
def test_arm_multiplies_in_half_precision_where_it_can(precision, tmp_path, monkeypatch):
    """Only a CPU with the instructions rounds the input, and rounding is all that it loses."""
    g = Graph()
    x, weights = g.normal(23, 70), rounded(g.normal(70, 91))
    g.output(g.MatMul(g.input(value=x), weights))
    half = np.float16 if precision == "f16" else ml_dtypes.bfloat16
    for cpu, seen in ("max", x.astype(half).astype(np.float32)), ("cortex-a76", x):
        monkeypatch.setenv("QEMU_CPU", cpu)
        expected = [seen @ weights]
        assert_close(run_module(g, expected, "aarch64", tmp_path, precision=precision), expected)


@pytest.mark.toolchain
def test_inputs_outside_the_range_of_float16_keep_their_digits(tmp_path):
    g = Graph()
    scales = g.random.choice([0, 1e-20, 1e-6, 1, 1, 1, 1e5, 1e20], (60, 1)).astype(np.float32)
    g.output(g.MatMul(g.input(value=g.normal(60, 64) * scales), g.normal(64, 64)))
    (expected,) = g.by_ort()
    (result,) = run_module(g, [expected], "aarch64", tmp_path, precision="f16")
    assert_close(result, expected, tolerance=2e-3)


@pytest.mark.parametrize("precision", HALVES)
def test_generated_c_and_threads_give_the_same_bits(precision):
    g, _ = case("matmul")
    alone = g.run(precision=precision)
    assert_close(g.run(precision=precision, threads=3), alone, tolerance=0)
    assert_close(g.run(precision=precision, threads=2, engine="c"), alone, tolerance=1e-6)


def embedding_and_product():
    g = Graph()
    tokens = g.input(value=np.arange(0, 500, 7))
    return g.output(g.MatMul(g.Gather(g.normal(500, 128), tokens), g.normal(128, 256)))


@pytest.mark.parametrize("precision", HALVES)
def test_weights_halve(precision, tmp_path):
    g = embedding_and_product()
    sizes = {}
    for choice in (None, precision):
        nnkiln.compile(g.bytes(), tmp_path / "model.nnk", precision=choice)
        in_c = nnkiln.compile(g.bytes(), tmp_path / "c", precision=choice).weight_bytes
        sizes[choice] = np.array([(tmp_path / "model.nnk").stat().st_size, in_c])
    assert (sizes[precision] < 0.51 * sizes[None]).all()
    assert_close(g.run(precision=precision), g.by_ort(), tolerance=1e-2)


def test_nothing_is_rounded_unless_asked():
    g = heavy_product()
    g.check()
    g.check(precision="f32")
    assert not np.array_equal(g.run(precision="bf16"), g.run())


@pytest.mark.parametrize("precision", HALVES)
@pytest.mark.parametrize("scale", [1e-12, 1e-5, 1e6, 1e20])
def test_weights_outside_the_range_of_float16_keep_their_digits(scale, precision):
    g = Graph()
    x = g.input(1, 32, 20, 20)
    g.output(g.Conv(x, g.normal(32, 32, 3, 3, scale=scale), pads=[1] * 4))
    g.output(g.MatMul(x, g.normal(20, 64, scale=scale)))
    assert_close(g.run(precision=precision), g.by_ort(), tolerance=1e-2)


@pytest.mark.parametrize("precision", HALVES)
def test_tables_of_single_numbers_stay_exact(precision):
    g = Graph()
    g.output(g.Gather(np.arange(5000, dtype=np.float32), g.input(value=np.arange(4900, 5000))))
    assert_close(g.run(precision=precision), g.by_ort(), tolerance=0)


@pytest.mark.parametrize("target", TARGETS)
def test_float16_weights_keep_every_value(target, tmp_path):
    values = np.arange(0x6C00, dtype=np.uint16).view(np.float16).astype(np.float32)
    weights = np.stack([values, -values])
    g = Graph()
    g.output(g.MatMul(g.input(value=np.eye(2, dtype=np.float32)), weights))
    (result,) = run_module(g, [weights], target, tmp_path, precision="f16")
    np.testing.assert_array_equal(result, weights)


@pytest.mark.parametrize("target", TARGETS)
def test_casts_of_every_float16(target, tmp_path):
    halves = np.arange(1 << 16, dtype=np.uint16).view(np.float16)
    g = Graph()
    with np.errstate(all="ignore"):
        ties = (halves[1:].astype(np.float32) + halves[:-1]) / 2
        reals = np.concatenate([ties, np.nextafter(ties, 0), ties * np.float32(1.0001)])
        expected = [halves.astype(np.float32), reals.astype(np.float16)]
    g.output(g.Cast(g.input(value=halves), to=1), g.Cast(g.input(value=reals), to=10))
    assert_close(run_module(g, expected, target, tmp_path), expected, tolerance=0)


def test_command_line(tmp_path):
    model = heavy_product().save(tmp_path / "model.onnx")
    report = json.loads(tools.cli("verify", model, "--precision", "bf16", "--json").stdout)
    assert report["agrees"] and 1e-4 < report["outputs"][0]["error"] < 1e-2
    tools.cli("compile", model, "-o", tmp_path / "model.nnk")
    refusal = tools.cli("run", tmp_path / "model.nnk", "--precision", "f16", status=2)
    assert "need the source model" in refusal.stderr
    with pytest.raises(nnkiln.Error, match="precision must be"):
        nnkiln.InferenceSession(model, precision="fp16")


@pytest.mark.parametrize("engine", ["vm", "c"])
@pytest.mark.parametrize("precision", HALVES)
def test_dynamic_shapes(precision, engine, tmp_path):
    g = Graph()
    tokens = g.input(value=np.zeros((1, 1), np.int64), declared=["batch", "length"])
    g.output(g.MatMul(g.Gather(g.normal(500, 128), tokens), g.normal(128, 256)))
    nnkiln.compile(g.bytes(), tmp_path / "model.nnk", precision=precision)
    assert (tmp_path / "model.nnk").stat().st_size < 0.51 * len(g.bytes())
    session = nnkiln.InferenceSession(tmp_path / "model.nnk", engine=engine)
    for shape in [(1, 1), (3, 7), (2, 400)]:
        g.feed[tokens] = g.random.integers(0, 500, shape)
        assert_close(session.run(None, g.feed), g.by_ort(), tolerance=1e-2)
