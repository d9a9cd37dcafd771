"""Generated C builds only what its model needs, and less still when asked to favour size."""

import json

import onnx
import pytest

import mobilenet_v1
import test_byte_kernels
import test_kernels
import tools
from graphs import Graph, assert_close
from quantized_sweeps import Quantized

pytestmark = pytest.mark.toolchain


def emit(model, tmp_path, *options):
    """Returns the folder."""
    tools.cli("compile", model, "-o", tmp_path / "c", "--name", "model", *options)
    return tmp_path / "c"


def code_bytes(folder):
    sources = [folder / "model.c", folder / "model_neon.c"]
    tools.execute(tools.need("aarch64-linux-gnu-gcc"), *tools.STRICT, "-c", *sources, cwd=folder)
    listing = tools.execute("aarch64-linux-gnu-size", "-A", *folder.glob("*.o")).decode()
    return sum(int(line.split()[1]) for line in listing.splitlines() if line.startswith(".text"))


def test_mobilenet_v1_for_aarch64(tmp_path):
    model = tmp_path / "model.onnx"
    onnx.save(mobilenet_v1.build(), model)
    fast, small = (
        code_bytes(emit(model, tmp_path, "--target", "aarch64", "--optimize", goal))
        for goal in ("speed", "size")
    )
    assert fast <= 40_000
    assert small <= 24_000


def check(g, expected, tmp_path, target, *options):
    emulator = tools.launcher(target)[1]
    compiler, flags = tools.CROSS[target][:2] if emulator and target in tools.CROSS else ("cc", [])
    folder = emit(g.save(tmp_path / "model.onnx"), tmp_path, "--target", target, *options)
    program = tools.build_program(folder, g.feed, expected, compiler=compiler, flags=flags)
    assert_close(tools.run_program(program, g.feed, expected, emulator), expected, g.outputs)


@pytest.mark.parametrize(
    ("family", "target"),
    [
        ("matmul", "x86-64-v3"),
        ("conv", "aarch64"),
        ("depthwise", "armv7"),
        ("lines", "rv64gcv"),
        ("pool", "wasm32"),
        ("resize", "x86-64-v3"),
    ],
)
def test_floats_for_size(family, target, tmp_path):
    check(*test_kernels.case(family), tmp_path, target, "--optimize", "size")


@pytest.mark.parametrize(("family", "target"), [("tiles", "aarch64"), ("depthwise", "x86-64-v3")])
def test_bytes_for_size(family, target, tmp_path):
    check(*test_byte_kernels.case(family), tmp_path, target, "--optimize", "size")


@pytest.mark.parametrize("family", ["winograd", "toom_cook", "rewrites"])
def test_size_transforms_no_weights(family, tmp_path):
    model = test_kernels.case(family)[0].save(tmp_path / "model.onnx")
    fast, small = (
        json.loads(tools.cli("inspect", model, "--json", "--optimize", goal).stdout)
        for goal in ("speed", "size")
    )
    assert not {"winograd", "toom_cook"} & set(small["kernels"])
    assert small["weight_bytes"] < fast["weight_bytes"]


def test_an_unused_tile_is_left_out(tmp_path):
    g = Quantized()
    g.finish_image(g.conv(g.image(9, 9, 32), 32, 32, (1, 1)), 1)
    folder = emit(g.save(tmp_path / "model.onnx"), tmp_path, "--target", "aarch64")
    assert code_bytes(folder) < 50_000


@pytest.mark.parametrize("threads", [1, 3])
def test_each_width_of_product_alone(threads):
    """A tile or a partial vector that was left out by mistake would leave the output wrong."""
    for rows, columns in (1, 100), (2, 16), (40, 83):
        g = Graph()
        g.output(g.MatMul(g.input(rows, 700), g.normal(700, columns)))
        g.check(engine="c", target="x86-64-v3" if tools.ON_X86 else None, threads=threads)
