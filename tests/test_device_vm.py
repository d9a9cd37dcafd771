"""The device VM runs ordinary modules in place, gives the host's bits, and refuses the rest."""

import json
import re
import struct

import numpy as np
import pytest

import device_vm
import nnkiln
import quantized_sweeps
import sweeps
import tools
from graphs import Graph, assert_close, small_network
from quantized_sweeps import Quantized
from suite import MODELS
from test_byte_kernels import case
from test_control import subgraph
from test_module_format import MODELS as GRAPHS
from test_module_format import Module
from test_small_memory import least_ram, tall_network
from tflite_models import random_values

pytestmark = pytest.mark.toolchain

M4 = "cortex-m4"
SANITIZE = ["-Og", "-fsanitize=address,undefined", "-fno-sanitize-recover=all"]
SPEECH = MODELS / "tflm-micro-speech/micro_speech_quantized.tflite"
WAKE_WORD = MODELS / "micro-wake-word/okay_nabu.tflite"
LSTM = MODELS / "tflm-mnist-lstm/trained_lstm_int8.tflite"
CHECK, BYTE_CONV, BYTE_POOL = 9, 50, 51
OTHER_FAMILIES = ["matmul", "conv", "depthwise", "conv_transpose", "pool", "resize", "slide_planes"]
OTHER_FAMILIES += ["resize_planes", "lines", "recurrent", "attention", "elementwise", "indexing"]


def write_vm(folder, *arguments, target=M4):
    command = "runtime", "-o", folder, "--target", target, "--json", *arguments
    return json.loads(tools.cli(*command).stdout)["kernels"]


@pytest.fixture(scope="module")
def board(tmp_path_factory):
    tools.need("arm-none-eabi-gcc"), tools.need("qemu-system-arm")
    folder = tmp_path_factory.mktemp("board")
    write_vm(folder, "--kernels", "bytes,cast,map_scalar")
    with device_vm.on_cortex_m4(folder) as device:
        yield device


@pytest.fixture(scope="module")
def host(tmp_path_factory):
    folder = tmp_path_factory.mktemp("host")
    write_vm(folder, "--kernels", "all", target="rv32imc")
    with device_vm.on_host(folder, *SANITIZE) as device:
        yield device


@pytest.fixture
def module_of(tmp_path):
    def compile_module(g, **options):
        shapes = {name: x.shape for name, x in g.feed.items()}
        options = {"target": M4, "shapes": shapes} | options
        nnkiln.compile(g.bytes(), tmp_path / "model.nnk", **options)
        return (tmp_path / "model.nnk").read_bytes()

    return compile_module


def run(device, module, feed, dimensions=()):
    assert device.open(module, dimensions).status == "OK"
    reply, outputs = device.run(list(feed.values()))
    assert reply.status == "OK"
    return outputs


def compiled(path, folder, *options):
    tools.cli("compile", tools.need_file(path), "-o", folder / "m.nnk", "--target", M4, *options)
    return (folder / "m.nnk").read_bytes()


def assert_runs_like_the_host(device, path, runs):
    session, random = nnkiln.InferenceSession(path), np.random.default_rng(0)
    names, results = [port.name for port in session.get_inputs()], []
    for _ in range(runs):
        inputs = [random_values(random, port.dtype.name, port.shape) for port in device.inputs]
        reply, outputs = device.run(inputs)
        assert reply.status == "OK"
        assert_close(outputs, session.run(None, dict(zip(names, inputs, strict=True))))
        results.append((inputs, outputs))
    for ours, theirs in zip(device.outputs, session.get_outputs(), strict=True):
        assert (ours.scale, ours.zero_point) == (theirs.scale or 0, theirs.zero_point or 0)
    return results


@pytest.mark.parametrize("options", [(), ("--io=arena",)])
@pytest.mark.parametrize("path", [*device_vm.TINY.values(), SPEECH], ids=lambda path: path.stem)
def test_one_firmware_runs_published_models(board, path, options, tmp_path):
    assert board.open(compiled(path, tmp_path, *options)).status == "OK"
    assert_runs_like_the_host(board, path, 2)


@pytest.mark.parametrize(("path", "runs"), [(WAKE_WORD, 12), (LSTM, 2)], ids=["branch", "loop"])
def test_state_lasts_until_it_is_reset(board, path, runs, tmp_path):
    assert board.open(compiled(path, tmp_path)).status == "OK"
    results = assert_runs_like_the_host(board, path, runs)
    assert board.reset().status == "OK"
    for inputs, outputs in results:
        assert_close(board.run(inputs)[1], outputs)


def test_reset_clears_a_running_total(host, module_of):
    g, step = Graph(), np.int32([1, 2, 3])
    total = g.Add(g.input(value=step), g.input(value=step))
    g.output(total, g.Neg(total))
    assert host.open(module_of(g, state={g.outputs[0]: list(g.feed)[1]})).status == "OK"
    for _ in range(2):
        for count in 1, 2, 3:
            assert_close(host.run([step])[1], [-count * step])
        assert host.reset().status == "OK"


@pytest.mark.parametrize("family", sorted(set(quantized_sweeps.FAMILIES) - {"deep_3x3"}))
def test_byte_kernels_on_plain_weights(host, family, module_of):
    g, expected = case(family)
    assert_close(run(host, module_of(g), g.feed), expected)


@pytest.mark.parametrize("family", ["tiles", "conv", "deep_3x3", "depthwise"])
def test_dsp_instructions_on_plain_weights(board, family, module_of):
    g, expected = case(family)
    assert_close(run(board, module_of(g), g.feed), expected)


@pytest.mark.parametrize("seed", range(20))
def test_streams(host, seed, module_of):
    g, options = tall_network(seed), {"io": "arena" if seed % 3 else "caller"}
    module = module_of(g, ram_limit=least_ram(g, target=M4, **options), **options)
    assert_close(run(host, module, g.feed), g.run(optimize=False, target="generic"))


@pytest.mark.parametrize("family", OTHER_FAMILIES)
def test_other_layers(host, family, module_of):
    g = sweeps.build(family)
    assert_close(run(host, module_of(g), g.feed), g.run(target="generic"))


def test_float_layers_in_a_stream(host, module_of):
    g = Graph()
    x = g.Transpose(g.input(1, 90, 20, 4), perm=[0, 3, 1, 2])
    x = g.Relu(g.Conv(x, g.normal(24, 4, 3, 3), g.normal(24), pads=[1] * 4))
    x = g.Tanh(g.Conv(x, g.normal(24, 1, 3, 3), group=24, pads=[1] * 4))
    g.output(g.MaxPool(x, kernel_shape=[4, 4], strides=[4, 4]))
    module = module_of(g, io="arena", ram_limit=least_ram(g, target=M4, io="arena"))
    assert "streamed" in nnkiln.InferenceSession(module).bytecode()
    assert_close(run(host, module, g.feed), g.by_ort())


def test_dimensions_are_given_on_opening(host, module_of):
    g = small_network(declared=["n", 3, "h", "w"])
    module = module_of(g, shapes={}, dims={"n": (1, 4)})
    for n, h, w in (3, 8, 8), (1, 12, 9):
        g.feed = {"x": g.normal(n, 3, h, w)}
        assert_close(run(host, module, g.feed, [n, h, w]), g.by_ort())
    for dimensions in [5, 8, 8], [-1, 8, 8], [1, 8, 8, 8]:
        assert host.open(module, dimensions).status == "BAD_DIMENSIONS"


def test_sizes_that_a_branch_decides(host, module_of):
    g = Graph(opset=18)
    x = g.input(1, 3, 6, 70, declared=[1, 3, "h", "w"], name="x")
    flag = g.input(value=True, name="flag")
    yes = subgraph(lambda s: [s.Conv(x, s.normal(3, 3, 3, 3), pads=[1] * 4)])
    no = subgraph(lambda s: [s.Concat(x, x, axis=2)])
    g.output(g.ReduceMax(g.Tanh(g.If(flag, then_branch=yes, else_branch=no)), [2]))
    assert host.open(module_of(g, shapes={}), [6, 70]).status == "OK"
    for taken in True, False, True:
        g.feed["flag"] = np.asarray(taken)
        assert_close(host.run(list(g.feed.values()))[1], g.by_ort())


def test_a_branch_that_does_not_fit_fails_only_when_taken(host, module_of):
    g = Graph()
    x, flag = g.input(6, name="x"), g.input(value=True, name="flag")
    yes = subgraph(lambda s: [s.Neg(x)])
    no = subgraph(lambda s: [s.Reshape(x, [4])])
    g.output(g.If(flag, then_branch=yes, else_branch=no))
    assert_close(run(host, module_of(g), g.feed), [-g.feed["x"]])
    reply, _ = host.run([g.feed["x"], np.asarray(False)])
    assert (reply.status, reply.opcode) == ("BAD_INPUT", CHECK)


def pooled():
    g = Quantized()
    x = g.round_trip(g.conv(g.image(40, 9, 4), 4, 24, (3, 3), pads=[1] * 4))
    y = g.round_trip(g.conv(x, 24, 24, (3, 3), 24, pads=[1] * 4))
    g.finish(g.GlobalAveragePool(g.round_trip(g.Add(x, y))))
    return g


def flipped(data, position):
    return data[:position] + bytes([data[position] ^ 1]) + data[position + 1 :]


def test_broken_files_are_refused(host, module_of):
    module = module_of(pooled())
    broken = [
        ("NOT_A_MODULE", b""),
        ("NOT_A_MODULE", flipped(module, 1)),
        ("OTHER_VERSION", flipped(module, 4)),
        ("TRUNCATED", module[:20]),
        ("TRUNCATED", module[:-1]),
        ("DAMAGED", flipped(module, len(module) - 1)),
        ("OK", module + b"\xff" * 100),
    ]
    end = 32 + struct.unpack_from("<Q", module, 16)[0]
    broken += [("DAMAGED", flipped(module, position)) for position in range(16, end)]
    assert [host.open_in(data, 1 << 16).status for _, data in broken] == [s for s, _ in broken]
    assert host.run([])[0].status == host.reset().status == "NOT_OPEN"
    assert host.open_in(module, 1 << 16, skew=4).status == "MISALIGNED"


def test_a_module_tells_the_ram_that_it_needs(board, module_of):
    module, size = module_of(pooled()), 1
    needed = board.open(module).ram_bytes
    for reply in board.open_in(module, needed - 1), board.open_in(module, 2048):
        assert (reply.status, reply.ram_bytes) == ("NEEDS_RAM", needed)
    while (reply := board.open_in(module, size)).status == "NEEDS_RAM":
        assert size < reply.ram_bytes <= needed
        size = reply.ram_bytes
    assert (reply.status, size) == ("OK", needed)


def test_a_missing_kernel_names_its_instruction(board, module_of, tmp_path):
    g = pooled()
    module, names = module_of(g, ram_limit=10**6), g.instructions(target=M4, ram_limit=10**6)
    for kernels, position, opcode in [
        ("micro_conv,micro_depthwise", names.index("byte_pool"), BYTE_POOL),
        ("micro_conv,micro_pool", 1, BYTE_CONV),
    ]:
        write_vm(tmp_path, "--kernels", kernels)
        with device_vm.on_host(tmp_path, "-O0") as device:
            assert device.open(module)[:3] == ("NEEDS_KERNEL", position, opcode)
    g = Graph()
    g.output(g.Cast(g.input(value=np.int8([1, 2])), to=1))
    assert board.open(module_of(g))[:2] == ("NEEDS_KERNEL", 0)


def test_what_needs_a_heap_or_another_plan_is_refused(host, module_of, tmp_path):
    assert host.open(module_of(pooled(), target="generic")).status == "OTHER_TARGET"
    g = Graph()
    g.output(g.NonZero(g.input(value=np.arange(5))))
    assert host.open(module_of(g)).status == "NEEDS_HEAP"
    command = "runtime", tmp_path / "model.nnk", "-o", tmp_path, "--target", M4
    assert "depends on data" in tools.cli(*command, status=1).stderr


def test_a_bad_index_stops_the_run(host, module_of):
    g = Graph()
    g.output(g.Gather(g.normal(6, 4), g.input(value=np.int64([1, 5]))))
    assert_close(run(host, module_of(g), g.feed), g.by_ort())
    assert host.run([np.int64([1, 6])])[0][:2] == ("BAD_INPUT", 0)


@pytest.mark.parametrize("plan", [{}, {"io": "arena", "ram_limit": 6000}], ids=["whole", "stream"])
def test_edited_code_is_refused_or_stays_in_its_memory(host, plan, module_of):
    g = pooled() if plan else GRAPHS["quantized"]()
    module, outcomes = Module(module_of(g, **plan)), set()
    for position, byte in enumerate(module.code):
        for value in 0, (byte + 2) % 256, byte ^ 64:
            code = module.code[:position] + bytes([value]) + module.code[position + 1 :]
            status = host.open(module.with_code(code)).status
            outcomes.add(status)
            if status == "OK":
                host.run([np.zeros(port.shape, port.dtype) for port in host.inputs])
    assert {"OK", "INVALID", "DAMAGED", "NEEDS_KERNEL"} <= outcomes


def test_a_vm_has_the_kernels_of_its_models(tmp_path):
    dense = tools.need_file(device_vm.TINY["anomaly detection"])
    assert write_vm(tmp_path, dense) == ["micro_conv"]
    both = write_vm(tmp_path, dense, tools.need_file(SPEECH), "--kernels=softmax")
    assert set(both) == {"micro_conv", "byte_softmax", "softmax", "reals"}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--target", M4], "name a model"),
        (["--kernels=bytes"], "name a microcontroller"),
        (["--target", M4, "--kernels=micro_conv,winograd"], "no kernel 'winograd'; choose from"),
    ],
)
def test_bad_usage(arguments, message, tmp_path):
    assert message in tools.cli("runtime", "-o", tmp_path, *arguments, status=2).stderr


def test_the_vm_fits_in_9_kb(tmp_path):
    tools.need("arm-none-eabi-gcc")
    write_vm(tmp_path, "--kernels=bytes")
    assert device_vm.flash_bytes(device_vm.cortex_m4_objects(tmp_path)[0]) <= 9 * 1024


def test_integer_kernels_need_no_floating_point_or_c_library(tmp_path):
    gcc = tools.need("arm-none-eabi-gcc"), "-mthumb", "-mcpu=cortex-m0plus"
    write_vm(tmp_path, "--kernels=integers", target="cortex-m0plus")
    joined, sources = tmp_path / "vm.o", sorted(tmp_path.glob("*.c"))
    tools.execute(*gcc, *tools.STRICT, "-ffreestanding", "-nostdlib", "-r", *sources, "-o", joined)
    symbols = [
        line.split()[-2:]
        for line in tools.execute("arm-none-eabi-nm", joined).decode().splitlines()
    ]
    integer_helpers = r"__aeabi_(u?[il]div(mod)?|lmul|ll?s[lr]|lasr)|__gnu_thumb1_case_\w+"
    allowed = f"mem(cpy|set|move|cmp)|{integer_helpers}"
    assert [name for kind, name in symbols if kind == "U" and not re.fullmatch(allowed, name)] == []
    assert [name for kind, name in symbols if kind in "bBdDC"] == []
    assert all(name.startswith("nnkiln_device_") for kind, name in symbols if kind in "TR")


@pytest.mark.parametrize(
    ("compiler", "kernels"),
    [
        ("cc", "bytes"),
        ("clang", "bytes"),
        ("clang --target=thumbv8.1m.main-none-eabi -mcpu=cortex-m55", "bytes"),
        ("clang -fsyntax-only", "all"),
    ],
)
def test_sources_build_without_a_warning(compiler, kernels, tmp_path):
    program, *flags = compiler.split()
    write_vm(tmp_path, "--kernels", kernels, target="cortex-m55")
    sources = sorted(tmp_path.glob("*.c"))
    tools.execute(
        tools.need(program), *flags, *tools.STRICT, "-ffreestanding", "-c", *sources, cwd=tmp_path
    )
