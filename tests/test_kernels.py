"""Every kernel on every instruction set, in the VM and in generated C."""

import functools
import json
import math

import numpy as np
import pytest

import nnkiln
import sweeps
import tools
from graphs import Graph, assert_close

INSTRUCTION_SETS = {
    "x86-64-v4": "avx512",
    "x86-64-v3": "avx2",
    "aarch64": "neon",
    "armv7": "neon32",
    "rv64gcv": "rvv",
    "wasm32": "simd128",
    "generic": "generic",
}
# No sanitizer sees what an emulator runs.
TARGETS = [
    pytest.param(target, marks=[pytest.mark.toolchain] * (target in tools.CROSS))
    for target in INSTRUCTION_SETS
]


@functools.cache
def case(family):
    g = sweeps.build(family)
    return g, g.by_ort()


def run_module(g, like, target, tmp_path, system=None, **options):
    build, emulator = tools.launcher(system or target)
    nnkiln.compile(g.bytes(), tmp_path / "model.nnk", **options)
    command = [
        *emulator,
        build / "tests/c" / ("run_module.exe" if system == "windows" else "run_module"),
        tmp_path / "model.nnk",
        target,
        INSTRUCTION_SETS[target],
    ]
    return tools.split_outputs(tools.execute(*command, input=tools.raw_inputs(g.feed)), like)


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("family", sweeps.FAMILIES)
def test_vm(family, target, tmp_path):
    g, expected = case(family)
    assert_close(run_module(g, expected, target, tmp_path), expected, g.outputs)


@pytest.mark.parametrize("family", sweeps.FAMILIES)
def test_unoptimized(family):
    g, expected = case(family)
    g.check(expected, optimize=False)


@pytest.mark.parametrize("family", sweeps.FAMILIES)
def test_generated_c(family):
    g, expected = case(family)
    g.check(expected, engine="c", threads=2)


@pytest.mark.parametrize("family", sweeps.FAMILIES)
def test_any_share_of_the_work_gives_the_same_bits(family, tmp_path):
    g, _ = case(family)
    model = g.save(tmp_path / "model.onnx")
    report = tools.execute(
        tools.BUILD / "tests/c/share_work", model, input=tools.raw_inputs(g.feed)
    )
    if family in ("conv", "dots", "winograd", "toom_cook", "depthwise", "pool", "resize"):
        assert int(report) > 0, "no layer ran from a ring"


@pytest.mark.parametrize(
    "family",
    [
        "dots",
        "winograd",
        "toom_cook",
        "depthwise",
        "slide_planes",
        "resize_planes",
        "by_tap",
        "attention",
    ],
)
def test_sweeps_reach_their_kernels(family, tmp_path):
    model = case(family)[0].save(tmp_path / "model.onnx")
    assert json.loads(tools.cli("inspect", model, "--json").stdout)["kernels"][family] >= 8


def whole_ranges():
    magnitudes = np.concatenate(
        [np.geomspace(1e-30, 3e38, 4000), np.linspace(0, 12, 4000), [np.inf]]
    )
    x = np.concatenate([magnitudes, -magnitudes, [np.nan]]).astype(np.float32)
    wide = x.astype(np.float64)
    with np.errstate(all="ignore"):
        exact = {
            "Exp": np.exp(wide),
            "Log": np.log(wide),
            "Tanh": np.tanh(wide),
            "Erf": np.vectorize(math.erf)(wide),
            "Sigmoid": 1 / (1 + np.exp(-wide)),
            "Softplus": np.logaddexp(wide, 0),
            "Sin": np.sin(wide),
            "Cos": np.cos(wide),
            "Relu": np.maximum(wide, 0),
        }
        exact = {name: values.astype(np.float32) for name, values in exact.items()}
    g = Graph()
    return g.output(*(getattr(g, name)(g.input(value=x)) for name in exact)), exact


@pytest.mark.parametrize("target", TARGETS)
def test_functions_are_accurate_over_their_whole_range(target, tmp_path):
    g, exact = whole_ranges()
    results = run_module(g, list(exact.values()), target, tmp_path)
    for name, result in zip(exact, results, strict=True):
        np.testing.assert_allclose(result, exact[name], rtol=6e-7, atol=2e-38, err_msg=name)


def not_finite():
    g = Graph()
    x = g.normal(9, 200)
    x[1, 77], x[2, 199], x[3, 3], x[4, 150], x[4, 9], x[5, 0] = (
        np.nan,
        np.nan,
        np.inf,
        np.nan,
        np.nan,
        3e9,
    )
    name = g.input(value=x)
    g.output(g.ArgMax(name, axis=1, keepdims=0), g.ArgMin(name, axis=0, keepdims=0))
    g.output(g.TopK(name, [3], outputs=2)[1], g.Cast(name, to=7))
    g.output(g.IsNaN(g.Softmax(name)), g.IsNaN(g.LogSoftmax(name)))
    g.output(g.Resize(g.Reshape(name, [1, 1, 9, 200]), "", [1.0, 1.0, 1.0, 2.0], mode="nearest"))
    order = np.lexsort((-np.nan_to_num(x), ~np.isnan(x)))[:, :3]
    whole = np.where(np.isinf(x), 2**63 - 1, np.nan_to_num(x, posinf=0).astype(np.int64))
    spoiled = np.broadcast_to(~np.isfinite(x).all(1, keepdims=True), x.shape)
    expected = [
        x.argmax(1),
        x.argmin(0),
        order,
        whole,
        spoiled,
        spoiled,
        x.repeat(2, 1)[None, None],
    ]
    return g, expected


@pytest.mark.parametrize("target", TARGETS)
def test_values_that_are_not_finite(target, tmp_path):
    g, expected = not_finite()
    assert_close(run_module(g, expected, target, tmp_path), expected, g.outputs)
