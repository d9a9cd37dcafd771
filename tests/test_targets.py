"""Generated C and the runtime on other CPUs and systems."""

import functools

import numpy as np
import pytest

import nnkiln
import tools
from graphs import Graph, assert_close
from test_byte_kernels import Published, shapes_of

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
