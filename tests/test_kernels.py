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

TARGETS = {"x86-64-v4": "avx512", "x86-64-v3": "avx2", "aarch64": "neon", "generic": "generic"}


@functools.cache
def case(family):
    g = sweeps.build(family)
    return g, g.by_ort()


def run_module(g, like, target, tmp_path, **options):
    build, emulator = tools.launcher(target)
    nnkiln.compile(g.bytes(), tmp_path / "model.nnk", **options)
    command = [
        *emulator,
        build / "tests/c/run_module",
        tmp_path / "model.nnk",
        target,
        TARGETS[target],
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
    windowed = family in (
        "conv",
        "dots",
        "winograd",
        "toom_cook",
        "depthwise",
        "conv_transpose",
        "pool",
        "resize",
    )
    assert (int(report) > 0) == windowed or family == "chain"


@pytest.mark.parametrize("family", ["dots", "winograd", "toom_cook", "depthwise"])
def test_sweeps_reach_their_kernels(family, tmp_path):
    model = case(family)[0].save(tmp_path / "model.onnx")
    assert json.loads(tools.cli("inspect", model, "--json").stdout)["kernels"][family] >= 8


@pytest.mark.parametrize("target", TARGETS)
def test_functions_are_accurate_over_their_whole_range(target, tmp_path):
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
            "Relu": np.maximum(wide, 0),
        }
        exact = {name: values.astype(np.float32) for name, values in exact.items()}
    g = Graph()
    g.output(*(getattr(g, name)(g.input(value=x)) for name in exact))
    results = run_module(g, list(exact.values()), target, tmp_path)
    for name, result in zip(exact, results, strict=True):
        np.testing.assert_allclose(result, exact[name], rtol=6e-7, atol=2e-38, err_msg=name)
