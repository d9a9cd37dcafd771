"""Generated C and the runtime on other CPUs and systems."""

import functools
import subprocess
from types import SimpleNamespace

import numpy as np
import pytest

import loops
import nnkiln
import node_suite
import test_kernels
import tools
from graphs import Graph, assert_close, heavy_product, small_network
from quantized_sweeps import Quantized
from test_byte_kernels import Published, shapes_of
from test_kernels import run_module

pytestmark = pytest.mark.toolchain

FLOAT_MODEL = "mlperf-resnet/pretrainedResnet.tflite"
BYTE_MODEL = "mlperf-vww/vww_96_int8.tflite"


@functools.cache
def case(name):
    g = Published(name)
    return g, nnkiln.InferenceSession(g.bytes(), target="generic").run(None, g.feed)


def build(g, like, tmp_path, system, before="", **options):
    nnkiln.compile(g.bytes(), tmp_path / "c", name="model", shapes=shapes_of(g), **options)
    cross = tools.CROSS[system]
    tools.need(cross.emulator[0])
    return tools.build_program(
        tmp_path / "c", g.feed, like, compiler=cross.compiler, flags=cross.flags, before=before
    )


@pytest.mark.parametrize("name", [FLOAT_MODEL, BYTE_MODEL])
@pytest.mark.parametrize(
    ("target", "system"),
    [("arm", "armv7"), ("arm", "aarch64"), ("rv64gcv", "rv64gcv"), ("wasm32", "wasm32")],
)
def test_published_models(target, system, name, tmp_path):
    g, expected = case(name)
    program = build(g, expected, tmp_path, system, target=target)
    emulators = [tools.CROSS[system].emulator]
    if target == "rv64gcv":
        emulators += [tools.qemu_riscv(256), tools.qemu_riscv(1024)]
    for emulator in emulators:
        assert_close(tools.run_program(program, g.feed, expected, emulator), expected)


def cross_run(g, tmp_path, system, before="", **options):
    expected = g.by_ort()
    program = build(g, expected, tmp_path, system, before, **options)
    results = tools.run_program(program, g.feed, expected, tools.CROSS[system].emulator)
    assert_close(results, expected)


@pytest.mark.parametrize("system", ["aarch64", "armv7"])
def test_clang_for_arm(system, tmp_path):
    """The extensions are inline assembly, whose constraints each compiler reads in its own way."""
    g = Quantized()
    g.finish_image(g.conv(g.image(3, 3, 16), 16, 16, (1, 1)), 1)
    g.output(g.MatMul(g.input(5, 32), g.normal(32, 64)))
    flags = {
        "aarch64": ["--target=aarch64-linux-gnu"],
        "armv7": ["--target=arm-linux-gnueabihf", "-mfpu=neon"],
    }
    expected = g.run(precision="f16", target="generic")
    nnkiln.compile(g.bytes(), tmp_path / "c", name="model", target="arm", precision="f16")
    flags = [*flags[system], "-static", "-fuse-ld=lld"]
    program = tools.build_program(
        tmp_path / "c", g.feed, expected, compiler="clang-19", flags=flags
    )
    results = tools.run_program(program, g.feed, expected, tools.CROSS[system].emulator)
    assert_close(results, expected, tolerance=2e-3)


def test_another_cpu_is_named_when_the_code_is_built(tmp_path):
    nnkiln.compile(small_network().bytes(), tmp_path, name="model", target="arm")
    command = [tools.need("x86_64-w64-mingw32-gcc"), "-fsyntax-only", tmp_path / "model_neon32.c"]
    assert "generated for arm" in subprocess.run(command, capture_output=True, text=True).stderr


@pytest.mark.parametrize("system", ["armv7", "rv64gcv", "wasm32"])
def test_weights_in_an_included_file(system, tmp_path):
    cross_run(difference_from_constant(), tmp_path, system, target=system, weights="incbin")


def difference_from_constant():
    g = Graph()
    return g.output(g.Sub(g.input(40, 30), g.normal(40, 30)))


def two_gigabytes():
    g = Graph()
    return g.output(g.ReduceSum(g.CumSum(g.Expand(g.input(1, 1), [1 << 15, 1 << 14]), 0)))


@pytest.mark.parametrize("target", ["armv7", "arm", "wasm32"])
def test_too_large_for_32_bits(target, tmp_path):
    with pytest.raises(nnkiln.Error, match="less than 1 GiB on a 32-bit CPU"):
        nnkiln.compile(two_gigabytes().bytes(), tmp_path / "c", target=target)
    nnkiln.compile(two_gigabytes().bytes(), tmp_path / "c", target="rv64gcv")


@pytest.mark.parametrize("target", ["armv7", "wasm32"])
def test_a_32_bit_runtime_refuses_it_too(target, tmp_path):
    with pytest.raises(AssertionError, match="less than 1 GiB on a 32-bit CPU"):
        run_module(two_gigabytes(), [], target, tmp_path)


@pytest.fixture(scope="module")
def wine():
    """Wine's own files take long to make, so they stay in the build folder."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("WINEPREFIX", str(tools.launcher("windows")[0] / "wine"))
        patch.setenv("WINEDEBUG", "-all")
        yield


LOAD_WEIGHTS = """
    static _Alignas(MODEL_ARENA_ALIGN) char weights[MODEL_WEIGHTS_BYTES];
    if (!fread(weights, sizeof weights, 1, fopen("FOLDER/c/model.weights", "rb"))) return 2;
    if (model_set_weights(arena, weights, sizeof weights)) return 3;
"""
START_THREADS = """
    static model_thread_pool pool;
    model_start_threads(arena, &pool);
    if (model_run(arena, b0, b1)) return 4;
    model_stop_threads(arena, &pool);
    model_start_threads(arena, &pool);
"""


@pytest.mark.parametrize(
    ("weights", "target"), [("c", "x86-64"), ("incbin", "generic"), ("file", "generic")]
)
def test_windows(weights, target, wine, tmp_path):
    before = LOAD_WEIGHTS.replace("FOLDER", str(tmp_path)) * (weights == "file") + START_THREADS
    options = {"target": target, "weights": weights, "threads": 3}
    cross_run(heavy_product(), tmp_path, "windows", before, **options)


@pytest.mark.parametrize("target", ["x86-64-v4", "x86-64-v3"])
def test_runtime_on_windows(target, wine, tmp_path):
    """These kernels keep vectors on the stack, which Windows aligns to only 16 bytes."""
    tools.launcher(target)
    for g, expected in test_kernels.case("winograd"), test_kernels.case("lines"), case(BYTE_MODEL):
        results = run_module(g, expected, target, tmp_path, "windows", shapes=shapes_of(g))
        assert_close(results, expected)


@pytest.mark.parametrize(
    ("build", "features"), [("aarch64", "+all"), ("armv7", "+neon"), ("rv64gcv", "+v")]
)
def test_products_spill_nothing(build, features):
    folder = tools.launcher(build)[0]
    found = list(loops.product_loops(folder / "tests/c/run_module", features))
    assert {"nk_tiles_4x2_F32", "nk_byte_tiles_4x2_BASE"} <= {name for name, _ in found}
    assert [name for name, loop in found if any(map(loops.SPILLS.match, loop))] == []


def test_the_hosts_products_spill_nothing():
    found = list(loops.product_loops(tools.ROOT / "build/release/tests/c/run_module", ""))
    assert len(found) > 100
    assert [name for name, loop in found if any(map(loops.SPILLS.match, loop))] == []


@pytest.mark.slow
@pytest.mark.parametrize("target", ["armv7", "rv64gcv", "wasm32"])
def test_onnx_node_suite(target, tmp_path):
    """Each case that is plain tensors of fixed shapes, against this CPU."""
    ran = 0
    for name, node_case in node_suite.cases().items():
        names, values = (
            [port.name for port in node_case.model.graph.input],
            node_case.data_sets[0][0],
        )
        if not all(isinstance(value, np.ndarray) for value in values):
            continue
        g = SimpleNamespace(
            bytes=node_case.model.SerializeToString, feed=dict(zip(names, values, strict=True))
        )
        try:
            expected = nnkiln.InferenceSession(g.bytes()).run(None, g.feed)
            run_module(g, expected, "generic", tmp_path)
        except (nnkiln.Error, AssertionError, AttributeError):
            continue
        assert_close(run_module(g, expected, target, tmp_path), expected, [name] * len(expected))
        ran += 1
    assert ran > 1000
