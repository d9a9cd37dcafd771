"""The microcontrollers' kernels give the host's bits, and their code is freestanding and small."""

import functools
import itertools
import re

import numpy as np
import pytest

import loops
import nnkiln
import quantized_sweeps
import sweeps
import tflite_models as tflite
import tools
from graphs import Graph, assert_close, small_network
from quantized_sweeps import I8, U8, Quantized
from suite import MODELS, ROOT
from test_byte_kernels import CASES, Published, case, shapes_of
from test_tflite_quantized import BYTES, arithmetic, images, layers, parameters, spanning

FLAGS = {
    "cortex-m0plus": "arm-none-eabi-gcc -mthumb -mcpu=cortex-m0plus",
    "cortex-m4": "arm-none-eabi-gcc -mthumb -mcpu=cortex-m4 -mfloat-abi=hard",
    "cortex-m55": "arm-none-eabi-gcc -mthumb -mcpu=cortex-m55 -mfloat-abi=hard",
    "rv32imc": "riscv64-unknown-elf-gcc -march=rv32imc -mabi=ilp32",
}
TINY = {
    "mlperf-kws/kws_ref_model.tflite": (11_400, 68_690),
    "mlperf-resnet/pretrainedResnet_quant.tflite": (27_200, 120_725),
    "mlperf-vww/vww_96_int8.tflite": (36_000, 284_222),
    "mlperf-ad/ad01_int8.tflite": (1_500, 285_933),
}
RESNET = "mlperf-resnet/pretrainedResnet_quant.tflite"
toolchain = pytest.mark.toolchain


def tiles():
    """Every height of block, with depths and channels on both sides of each unrolled step."""
    channels = itertools.cycle([(1, 5), (4, 2), (16, 33), (20, 7), (36, 70), (3, 8), (64, 12)])
    for type, width, size in itertools.product(BYTES, [1, 2, 3, 4, 8], [1, 3]):
        inputs, outputs = next(channels)
        x = spanning(type, 1.7, 1, min(width, 5), width, inputs, zero=[-128, 9][width % 2])
        y = spanning(type, 2 * size * inputs**0.5, zero=[-128, 6][inputs % 3 % 2])
        window = {"padding": tflite.SAME, "stride_h": 1, "stride_w": 1 + (width == 8)}
        weights = parameters(x, (outputs, size, size, inputs), 0, by_channel=width > 1)
        yield tflite.op("CONV_2D", [x, *weights], y, "Conv2D", **window)
        weights = parameters(x, (1, 3, 5 - size + size // 3, inputs), 3)
        # A multiplier above one takes the slow way through the drain.
        y = y.but(scale=[0.02, 0.0001][inputs == 20])
        yield tflite.op(
            "DEPTHWISE_CONV_2D", [x, *weights], y, "DepthwiseConv2D", depth_multiplier=1, **window
        )


class Operators:
    """TFLite's integer operators side by side, whose scaling is fixed where ONNX's is float."""

    def __init__(self):
        nodes = [*tiles(), *layers(), *arithmetic(), *images()]
        nodes = [n for n in nodes if n.inputs[0].type != "int16" and "BILINEAR" not in n.name]
        graph = tflite.chain(*nodes)
        graph.outputs = [node.outputs[0] for node in nodes]
        self.data, [values] = tflite.write(graph), tflite.feeds_for(graph, 1)
        ports = nnkiln.InferenceSession(self.data).get_inputs()
        self.feed = {port.name: x for port, x in zip(ports, values, strict=True)}

    def bytes(self):
        return self.data


def onnx_sweep(*families):
    g = Quantized()
    for family in families:
        quantized_sweeps.FAMILIES[family](g)
    return g


# Each fits the boards' RAM.
SWEEPS = {
    "tflite": functools.cache(Operators),
    "products": lambda: onnx_sweep("tiles", "conv", "elementwise", "operators"),
    "windows": lambda: onnx_sweep("depthwise", "pool"),
}


def check(g, **options):
    expected = nnkiln.InferenceSession(g.bytes()).run(None, g.feed)
    session = nnkiln.InferenceSession(g.bytes(), shapes=shapes_of(g), **options)
    assert_close(session.run(None, g.feed), expected)
    return session


def check_on_board(g, target, folder, **options):
    """Also holds the header to its word."""
    costs = check(g, target=target, engine="emulator", **options).costs()
    nnkiln.compile(g.bytes(), folder, target=target, shapes=shapes_of(g), **options)
    stated = dict(re.findall(r"MODEL_(\w+)_BYTES (\d+)", (folder / "model.h").read_text()))
    assert costs.arena_bytes == int(stated["ARENA"]) and costs.stack_bytes <= int(stated["STACK"])
    return costs


@pytest.mark.parametrize("optimize", ["speed", "size"])
@pytest.mark.parametrize("name", [*CASES, "tflite"])
def test_kernels_in_iso_c(name, optimize):
    check(SWEEPS[name]() if name in SWEEPS else case(name)[0], target="rv32imc", optimize=optimize)


@toolchain
@pytest.mark.parametrize("sweep", SWEEPS)
@pytest.mark.parametrize(
    ("target", "optimize"), [*((target, "speed") for target in FLAGS), ("cortex-m4", "size")]
)
def test_kernels_on_each_core(target, optimize, sweep, tmp_path):
    check_on_board(SWEEPS[sweep](), target, tmp_path, optimize=optimize)


@toolchain
@pytest.mark.parametrize(
    ("target", "families"),
    [
        ("cortex-m7", "slopes dots lines recurrent elementwise indexing"),
        ("cortex-m55", "slopes dots lines recurrent elementwise indexing chunks reorder"),
        ("cortex-m55", "matmul conv depthwise pool resize attention"),
    ],
)
def test_float_kernels_on_a_board(target, families, tmp_path):
    g = Graph()
    for family in families.split():
        sweeps.FAMILIES[family](g)
    check_on_board(g, target, tmp_path)


@toolchain
@pytest.mark.parametrize("precision", ["f16", "bf16"])
def test_half_weights_on_helium(precision):
    g = small_network()
    expected = g.run(precision=precision, target="generic")
    assert_close(g.run(precision=precision, target="cortex-m55", engine="emulator"), expected)


@toolchain
@pytest.mark.parametrize("target", ["cortex-m4", "cortex-m55"])
@pytest.mark.parametrize("name", TINY)
def test_memory_of_mlperf_tiny(name, target, tmp_path):
    costs, (ram, flash) = check_on_board(Published(name), target, tmp_path, io="arena"), TINY[name]
    assert costs.ram_bytes <= ram and costs.flash_bytes < flash
    nnkiln.compile(MODELS / name, tmp_path, target=target, io="arena", ram_limit=ram)


def test_float_scaling_in_integers_rounds_as_float32_does():
    """Sums up to 2^27 lose bits as floats, and scales of few bits make many ties."""
    g = Quantized()
    for scale in 2.0**-19, 3 * 2.0**-21, 1.7e-6, 2.0**-3, 5 * 2.0**-7, 3.0:
        one, reach = np.float32(1), int(min(100 / scale, 2**27))
        bias = g.DequantizeLinear(g.random.integers(-reach, reach + 1, 256, np.int32), one)
        weights = g.DequantizeLinear(g.levels(I8, 256, 1, 1, 1) // 64, one)
        y = g.Conv(g.image(16, 16, 1, code=(one, U8(128))), weights, bias)
        g.output(g.QuantizeLinear(y, np.float32(1 / scale), I8(0)))
    check(g, target="rv32imc")


@toolchain
def test_pairs_give_way_where_a_sum_would_not_fit(tmp_path):
    g = Quantized()
    for depth, pair in (256, [-5, 127]), (260, [127, 127]), (256, [100, -128]), (8, [-1, -128]):
        x = g.input(value=np.full((4, depth), 255, U8))
        g.output(g.MatMulInteger(x, np.tile(np.array(pair, I8), (depth, 1))))
    check_on_board(g, "cortex-m4", tmp_path)


@toolchain
@pytest.mark.parametrize("core", ["plain", "dsp", "helium"])
def test_any_kernels_can_share_a_file(core):
    names = ["simd/generic.h", f"cores/{core}.h", "execute.h", "pack.h", "isa/all.h"]
    names += [path.name for path in (ROOT / "src/kernels").glob("micro_*.h")]
    source = "".join(f'#include "kernels/{name}"\n' for name in names).encode()
    flags = ["-std=c11", "-Werror", "-fsyntax-only", f"-I{ROOT / 'src'}", "-xc", "-"]
    tools.execute(*FLAGS["cortex-m55"].split(), *flags, input=source)


def needed_symbols(folder, compiler):
    program, *flags = compiler.split()
    flags += [*tools.STRICT, "-std=c11", "-Wvla", "-ffreestanding", "-nostdlib", "-r"]
    tools.execute(tools.need(program), *flags, *sorted(folder.glob("*.c")), "-o", folder / "all.o")
    symbols = tools.execute(program.replace("gcc", "nm"), folder / "all.o").decode().splitlines()
    assert not [line for line in symbols if line.split()[-2] in "bBdDsSgG"]
    return {line.split()[-1] for line in symbols if line.split()[-2] == "U"}


@toolchain
@pytest.mark.parametrize(
    ("name", "target"),
    [
        *((RESNET, target) for target in FLAGS),
        ("micro-wake-word/okay_nabu.tflite", "cortex-m0plus"),
        ("tflm-mnist-lstm/trained_lstm_int8.tflite", "cortex-m0plus"),
        ("tflite", "cortex-m0plus"),
        ("onnx", "rv32imc"),
    ],
)
def test_an_integer_model_needs_no_floating_point_and_no_library(name, target, tmp_path):
    g = Quantized()
    g.finish_image(g.GlobalAveragePool(g.round_trip(g.conv(g.image(6, 6, 4), 4, 8, (3, 3)))))
    model = g if name == "onnx" else SWEEPS[name]() if name in SWEEPS else Published(name)
    nnkiln.compile(model.bytes(), tmp_path, target=target)
    integer_helpers = (
        r"mem(cpy|set|move|cmp)|__aeabi_(u?[il]div(mod)?|lmul|l[la]s[lr])|__\w+di3|__gnu_thumb1_\w+"
    )
    assert not [
        s for s in needed_symbols(tmp_path, FLAGS[target]) if not re.fullmatch(integer_helpers, s)
    ]


@toolchain
@pytest.mark.parametrize("level", ["-O0", "-O2 -fno-omit-frame-pointer"])
@pytest.mark.parametrize("target", ["cortex-m4", "cortex-m55"])
@pytest.mark.parametrize("compiler", ["arm-none-eabi-gcc", "clang-19 --target=arm-none-eabi"])
def test_other_builds_find_enough_registers(compiler, target, level, tmp_path):
    nnkiln.compile(tools.need_file(MODELS / next(iter(TINY))), tmp_path, target=target)
    words = f"{compiler} {FLAGS[target].partition(' ')[2]} -Wall -Wextra -Werror {level}".split()
    tools.execute(*words, "-ffreestanding", "-c", "model_generic.c", "model.c", cwd=tmp_path)


@toolchain
@pytest.mark.parametrize(("target", "features"), [("cortex-m4", "+dsp"), ("cortex-m55", "+mve")])
def test_inner_loops_spill_nothing(target, features, tmp_path):
    nnkiln.compile(tools.need_file(MODELS / next(iter(TINY))), tmp_path, target=target)
    tools.execute(*FLAGS[target].split(), "-O2", "-c", "model_generic.c", cwd=tmp_path)
    found = [
        (name, loop)
        for name, code in loops.functions(tmp_path / "model_generic.o", features).items()
        for loop in loops.innermost(code)
        if any(re.match("smla[db]|vmlava|vmladava|vmullb", text) for text in loop)
    ]
    assert {"nk_micro_tile3", "nk_micro_dots", "nk_filter_pixel"} <= {name for name, _ in found}
    assert [name for name, loop in found if any(re.match(r"v?st.*\bsp\b", s) for s in loop)] == []


@toolchain
def test_code_for_cortex_m4_also_runs_on_the_host(tmp_path):
    g = SWEEPS["tflite"]()
    expected = nnkiln.InferenceSession(g.bytes()).run(None, g.feed)
    nnkiln.compile(g.bytes(), tmp_path / "c", target="cortex-m4")
    flags = ["-fsanitize=address,undefined", "-fno-sanitize-recover=all", "-O1"]
    program = tools.build_program(tmp_path / "c", g.feed, expected, flags=flags)
    assert_close(tools.run_program(program, g.feed, expected), expected)


@toolchain
@pytest.mark.parametrize("weights", ["c", "incbin"])
def test_weights_go_in_the_named_section(weights, tmp_path):
    options = {"target": "cortex-m4", "section": ".qspi.model_1", "weights": weights}
    written = nnkiln.compile(small_network().bytes(), tmp_path, **options)
    tools.execute(*FLAGS["cortex-m4"].split(), "-c", "model_weights.c", cwd=tmp_path)
    table = tools.execute("arm-none-eabi-objdump", "-h", tmp_path / "model_weights.o").decode()
    size, flags = re.search(r"\.qspi\.model_1 +(\w+).*\n(.*)", table).groups()
    assert int(size, 16) >= written.weight_bytes and "ALLOC, LOAD, READONLY" in flags


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"section": 'a"b'}, "letters, digits"),
        ({"section": ""}, "letters, digits"),
        ({"section": ".flash", "weights": "file"}, "no section"),
        ({"threads": 2}, "one thread"),
    ],
)
def test_refusals(options, message, tmp_path):
    with pytest.raises(nnkiln.Error, match=message):
        nnkiln.compile(small_network().bytes(), tmp_path, target="cortex-m4", **options)
    assert not list(tmp_path.iterdir())


def test_size_makes_depthwise_weights_smaller(tmp_path):
    g = Quantized()
    g.finish_image(g.conv(g.image(8, 8, 64), 64, 64, (3, 3), 64))
    speed, size = (
        nnkiln.compile(g.bytes(), tmp_path, target="cortex-m4", optimize=goal).weight_bytes
        for goal in ("speed", "size")
    )
    assert speed - size == 9 * 64
