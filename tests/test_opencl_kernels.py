"""OpenCL's kernels pass the CPU's sweeps on PoCL, and Oclgrind finds no fault in them."""

import copy
import functools
import itertools
import os

import numpy as np
import pytest

import nnkiln
import opencl_tools
import quantized_sweeps
import sweeps
import test_block_weights
import test_byte_kernels
import test_kernels
import test_precision
import tools
from graphs import Graph, assert_close

pytestmark = pytest.mark.toolchain


def transforms():
    """Both of Winograd's sizes, with partial tiles and vectors, and in more than one chunk."""
    g = Graph()
    for inputs, outputs, size in [
        (64, 96, (11, 13)),
        (67, 61, (16, 14)),
        (150, 140, (8, 5)),
        (130, 157, (8, 7)),
        (32, 48, (16, 15)),
        (35, 40, (131, 127)),
    ]:
        weights = g.normal(outputs, inputs, 3, 3, scale=(9 * inputs) ** -0.5)
        x = sweeps.image(g, inputs, *size, batch=1 + outputs % 2)
        sweeps.finish(g, g.Conv(x, weights, g.normal(outputs), pads=[1, 1, 1, 2]))
    return g


def teams():
    """Long sums of few outputs, which a GPU's work-items share."""
    g = Graph()
    g.output(
        g.MatMul(g.input(1, 301), g.normal(301, 9)), g.MatMul(g.input(3, 130), g.input(130, 5))
    )
    sweeps.add_conv(g, 37, 6, (3, 3), (3, 3))
    sweeps.add_conv(g, 3, 5, (7, 7), (7, 8))
    for pool in g.MaxPool, g.AveragePool:
        g.output(pool(g.input(1, 5, 9, 40), kernel_shape=[7, 37], pads=[1, 2, 0, 3]))
    for x in g.input(2, 1030), g.Transpose(g.input(300, 6)):
        g.output(g.ReduceMean(x, [1]), g.ArgMax(x, axis=1), g.Softmax(x), g.LogSoftmax(x))
        g.output(g.LayerNormalization(x, np.float32([1.5])))
    bytes_ = g.input(value=g.random.integers(0, 256, (2, 1031), np.uint8))
    weights = g.random.integers(0, 256, (1031, 7), np.uint8)
    return g.output(g.MatMulInteger(bytes_, weights, np.uint8(3), np.uint8(120)))


OWN = {"transforms": transforms, "teams": teams}
CASES = [
    *sweeps.FAMILIES,
    *OWN,
    "blocks",
    *(f"bytes-{name}" for name in [*quantized_sweeps.FAMILIES, "network"]),
]
HEAVY = {"toom_cook", "bytes-deep_3x3", "bytes-network"}


@functools.cache
def case(name):
    """Byte layers must give the CPU's bits, and the others what the CPU's tests expect."""
    if name in OWN:
        g = OWN[name]()
        return g, g.by_ort()
    if name.startswith("bytes-"):
        return test_byte_kernels.case(name.removeprefix("bytes-"))
    return test_block_weights.sweep() if name == "blocks" else test_kernels.case(name)


def part_of(g, expected, count, largest):
    """At most `count` outputs, evenly spread among those of up to `largest` elements."""
    small = [i for i, y in enumerate(expected) if y.size <= largest]
    chosen = small[:: -(-len(small) // count)]
    part = copy.copy(g)
    part.outputs = [g.outputs[i] for i in chosen]
    return part, [expected[i] for i in chosen]


def check(name, g, results, expected):
    assert_close(results, expected, g.outputs, 0 if name.startswith("bytes-") else 2e-5)


@pytest.mark.parametrize("name", CASES)
def test_sweeps(name):
    g, expected = case(name)
    check(name, g, g.run(engine="opencl"), expected)


@pytest.mark.parametrize("lanes", [pytest.param(4, id="gpu"), 8])
@pytest.mark.parametrize("count", [5, pytest.param(1000, marks=pytest.mark.slow)])
@pytest.mark.parametrize("name", CASES)
def test_tiles_of_other_devices(name, count, lanes, monkeypatch):
    monkeypatch.setenv("NNKILN_OPENCL_LANES", str(lanes))
    g, expected = part_of(*case(name), 1000 if name in OWN else count, np.inf)
    check(name, g, g.run(engine="opencl"), expected)


@pytest.mark.parametrize("lanes", [pytest.param(4, id="gpu"), 16])
@pytest.mark.parametrize("count", [4, pytest.param(1000, marks=pytest.mark.slow)])
@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=[pytest.mark.slow] * (name in HEAVY)) for name in CASES]
)
def test_oclgrind_finds_nothing(name, count, lanes, tmp_path):
    g, expected = case(name)
    largest = max(3000 if count < 1000 else 20000, min(y.size for y in expected))
    g, expected = part_of(g, expected, 1000 if name == "teams" else count, largest)
    results, log = opencl_tools.run(g, tmp_path, variables=opencl_tools.under_oclgrind(lanes))
    assert [line for line in log.splitlines() if not line.endswith(" generated.")] == []
    check(name, g, results, expected)


def test_oclgrind_would_see_a_read_past_a_tail(tmp_path):
    g = Graph()
    g.output(g.Neg(g.input(7)))
    folder = nnkiln.compile(g.bytes(), tmp_path / "c", name="model", target="opencl").path
    source = folder / "model_opencl.h"
    source.write_text(source.read_text().replace("LANES_OF(COLUMNS, column)", "LANES"))
    program = tools.build_program(folder, g.feed, g.run(), before="model_open(arena, NULL);")
    variables = os.environ | opencl_tools.under_oclgrind() | {"OCLGRIND_LOG": str(tmp_path / "log")}
    tools.execute(program, input=tools.raw_inputs(g.feed), env=variables)
    assert "Invalid read" in (tmp_path / "log").read_text()


def test_the_sweeps_reach_every_kernel_and_leave_little_to_the_cpu(tmp_path):
    splits = [opencl_tools.split_of(case(name)[0], tmp_path) for name in CASES]
    files = (tools.ROOT / "src/backends/opencl/kernels").glob("*.cl")
    kernels = {
        path.stem
        for path in files
        if "NAME(run)(OPERANDS" in path.read_text() or "NAME(element)(OPERANDS" in path.read_text()
    }
    elsewhere = {"elements", "iota", "byte_softmax"}  # a driver, and two that models reach
    assert {kernel for split in splits for kernel in split["kernels"]} == kernels - elsewhere
    assert splits[CASES.index("transforms")]["kernels"]["winograd"] == 6
    left = {layer["operator"] for split in splits for layer in split["cpu_layers"]}
    assert left == {"accumulate", "cast", "matmul", "recurrent", "scatter", "sort"}


@pytest.mark.parametrize("precision", test_precision.HALVES)
@pytest.mark.parametrize("count", [5, pytest.param(1000, marks=pytest.mark.slow)])
@pytest.mark.parametrize("family", test_precision.FAMILIES)
def test_half_weights(family, count, precision):
    g, expected = part_of(*test_precision.case(family), count, np.inf)
    assert_close(
        g.run(engine="opencl", precision=precision),
        expected,
        g.outputs,
        test_precision.tolerance(family),
    )


def test_half_weights_stay_half_on_the_device(tmp_path):
    g, expected = test_precision.with_halves(transforms())
    whole, half = (
        opencl_tools.split_of(g, tmp_path, "--precision", p)["weight_bytes"] for p in ("f32", "f16")
    )
    assert half < 0.51 * whole
    assert_close(
        g.run(engine="opencl", precision="f16"),
        expected,
        tolerance=test_precision.tolerance("winograd"),
    )


@pytest.fixture(params=[pytest.param(4, id="gpu"), 16])
def any_lanes(request, monkeypatch):
    monkeypatch.setenv("NNKILN_OPENCL_LANES", str(request.param))


def test_functions_are_accurate_over_their_whole_range(any_lanes):
    g, exact = test_kernels.whole_ranges()
    for name, result in zip(exact, g.run(engine="opencl"), strict=True):
        np.testing.assert_allclose(result, exact[name], rtol=6e-7, atol=2e-38, err_msg=name)


def test_values_that_are_not_finite(any_lanes):
    g, expected = test_kernels.not_finite()
    assert_close(g.run(engine="opencl"), expected, g.outputs)


def test_casts_give_the_cpus_bits(any_lanes):
    g = Graph()
    edges = [
        0,
        -0.0,
        0.5,
        -1.5,
        127,
        128,
        255.9,
        300,
        -129,
        65519,
        65520,
        3e9,
        -3e9,
        1e19,
        2e19,
        1e-7,
    ]
    reals = np.float32([*edges, np.nan, np.inf, -np.inf, 1 + 2**-8, 1 + 3 * 2**-8, 1 + 2**-11])
    with np.errstate(over="ignore"):
        sources = [reals, reals.astype(np.float16), np.int64([0, -1, 2**24 + 1, -(2**63), 70000])]
    sources += [np.uint64([0, 2**64 - 1, 257]), np.int8([-128, 5]), np.array([True, False])]
    for source, to in itertools.product(sources, [1, 3, 4, 7, 9, 10, 13, 16]):
        g.output(g.Cast(g.input(value=source), to=to))
    for name, got, wanted in zip(g.outputs, g.run(engine="opencl"), g.run(), strict=True):
        np.testing.assert_array_equal(
            *(y.astype(np.float32) if y.dtype.kind == "V" else y for y in (got, wanted)), name
        )


def test_quantizing_divides_exactly(any_lanes):
    """Each input lies within a few units of a tie."""
    g = Graph()
    for scale in np.float32([0.0123, 0.3, 7.7]):
        ties = ((np.arange(-128, 128) + 0.5) * scale).astype(np.float32)
        near = (ties.view(np.int32)[:, None] + np.arange(-3, 4, dtype=np.int32)).view(np.float32)
        g.output(g.QuantizeLinear(g.input(value=near), scale, np.int8(0)))
    assert_close(g.run(engine="opencl"), g.by_onnx())


@pytest.mark.parametrize("lanes", [4, 16])
def test_the_source_is_opencl_1_2_without_warnings(lanes, tmp_path):
    """The spy fails the build once it has the source. Specialising leaves code unused, and makes
    conditions constant."""
    flags = [
        "-x",
        "cl",
        "-cl-std=CL1.2",
        "-Xclang",
        "-finclude-default-header",
        "--target=spir64",
        "-fsyntax-only",
        "-pedantic",
        "-Wall",
        "-Wextra",
        "-Werror",
        "-Wno-unused-parameter",
        "-Wno-unused-function",
        "-Wno-constant-logical-operand",
    ]
    for name in CASES:
        spy = opencl_tools.under_spy(source=tmp_path / "all.cl", refuse=1) | {
            "NNKILN_OPENCL_LANES": str(lanes)
        }
        opencl_tools.run(case(name)[0], tmp_path, variables=spy, status=1)
        tools.execute(tools.need("clang"), *flags, tmp_path / "all.cl")
