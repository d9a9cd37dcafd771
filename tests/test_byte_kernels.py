"""The kernels for int8 and uint8: each layer is within one step of ONNX's definition, and every
instruction set, extension and engine gives the same bits."""

import functools
import json

import numpy as np
import onnx
import pytest

import nnkiln
import quantized_sweeps as sweeps
import tools
from graphs import assert_close, run_ort
from quantized_sweeps import I8, U8, Quantized
from suite import MODELS, QDQ_MODELS, make_feed
from test_kernels import TARGETS, run_module
from tflite_models import random_values

TFLITE = [
    "coral/mobilenet_v1_0.25_128_quant.tflite",
    "mlperf-resnet/pretrainedResnet_quant.tflite",
    "mlperf-vww/vww_96_int8.tflite",
    "tflm-micro-speech/micro_speech_quantized.tflite",
]
FLOAT_KERNELS = {
    "conv",
    "depthwise",
    "winograd",
    "matmul",
    "pool",
    "map",
    "reduce",
    "resize",
    "cast",
}


class Published:
    """A model file, with as much of a Graph as running it takes."""

    def __init__(self, name):
        self.data, random = tools.need_file(MODELS / name).read_bytes(), np.random.default_rng(0)
        self.feed = {
            port.name: random_values(
                random,
                port.type[7:-1].replace("float", "float32"),
                [size if isinstance(size, int) else 1 for size in port.shape],
            )
            for port in nnkiln.InferenceSession(self.data).get_inputs()
        }

    def bytes(self):
        return self.data


@functools.cache
def case(name):
    """For TFLite, the unoptimised graph computes each layer by its definition."""
    g = (
        Published(name)
        if name in TFLITE
        else sweeps.residual_network()
        if name == "network"
        else sweeps.build(name)
    )
    return g, nnkiln.InferenceSession(g.bytes(), target="generic", optimize=False).run(None, g.feed)


def shapes_of(g):
    return {name: x.shape for name, x in g.feed.items()}


def kernels_of(g, tmp_path):
    return json.loads(tools.cli("inspect", g.save(tmp_path / "model.onnx"), "--json").stdout)[
        "kernels"
    ]


def assert_within_a_step(actual, expected, names):
    for got, wanted, name in zip(actual, expected, names, strict=True):
        assert (got.dtype, got.shape) == (wanted.dtype, wanted.shape), name
        steps = np.abs(got.astype(np.int64) - wanted)
        assert steps.max() <= (got.itemsize == 1), name
        assert np.count_nonzero(steps) <= 2 + steps.size / 50, name


CASES = [*sweeps.FAMILIES, "network", *TFLITE]


@pytest.mark.parametrize("family", sweeps.FAMILIES)
def test_each_layer_is_within_a_step(family):
    g, results = case(family)
    assert_within_a_step(results, g.by_ort(), g.outputs)
    assert np.mean([len(np.unique(y)) > min(y.size / 8, 8) for y in results]) > 0.9


@pytest.mark.parametrize("family", ["tiles", "conv", "depthwise", "elementwise", "pool", "network"])
def test_no_float_is_computed(family, tmp_path):
    assert not FLOAT_KERNELS & set(kernels_of(case(family)[0], tmp_path))


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("name", CASES)
def test_vm(name, target, tmp_path):
    g, expected = case(name)
    assert_close(run_module(g, expected, target, tmp_path, shapes=shapes_of(g)), expected)


@pytest.mark.parametrize("name", [*sweeps.FAMILIES, "network"])
def test_any_share_of_the_work_gives_the_same_bits(name, tmp_path):
    g, _ = case(name)
    model = g.save(tmp_path / "model.onnx")
    tools.execute(tools.BUILD / "tests/c/share_work", model, input=tools.raw_inputs(g.feed))


@pytest.mark.parametrize("cpu", ["cortex-a53", "cortex-a76"])
@pytest.mark.parametrize("name", CASES)
def test_arm_without_its_extensions(name, cpu, tmp_path, monkeypatch):
    """The first has no dot product, and the second no matrix product."""
    g, expected = case(name)
    if not tools.ON_X86:
        return
    monkeypatch.setenv("QEMU_CPU", cpu)
    assert_close(run_module(g, expected, "aarch64", tmp_path, shapes=shapes_of(g)), expected)


def everything():
    g = Quantized(seed=2)
    for family in sweeps.FAMILIES.values():
        family(g)
    return g


@pytest.mark.toolchain
@pytest.mark.parametrize(
    ("target", "compiler", "extensions"),
    [
        ("x86-64-v4", "cc", 0),
        ("x86-64-v3", "cc", 0),
        ("x86-64-v4", "clang", 2),
        ("x86-64-v3", "clang", 2),
    ],
)
def test_generated_c(target, compiler, extensions, tmp_path):
    g, (_, emulator) = everything(), tools.launcher(target)
    expected = g.run(target="generic")
    nnkiln.compile(g.bytes(), tmp_path / "c", name="model", target=target)
    flags = [f"-DNK_EXTENSIONS={extensions}"]
    program = tools.build_program(tmp_path / "c", g.feed, expected, compiler=compiler, flags=flags)
    assert_close(tools.run_program(program, g.feed, expected, emulator), expected)


def test_winograd_takes_only_sums_that_it_can_hold(tmp_path):
    assert kernels_of(case("deep_3x3")[0], tmp_path)["byte_winograd"] >= 3
    for channels, kernel in (112, "byte_winograd"), (116, "byte_conv"):
        g = Quantized()
        x, w = np.full((1, channels, 26, 26), 255, U8), np.full((128, channels, 3, 3), -128, I8)
        g.output(g.ConvInteger(g.input(value=x), w)).check()
        assert kernel in kernels_of(g, tmp_path)


def test_tables_sums_and_chains_are_fused(tmp_path):
    g, _ = case("network")
    kernels = kernels_of(g, tmp_path)
    assert (kernels["byte_lookup"], kernels["byte_map"]) == (1, 1)  # after the pool, and the gate
    assert "chained" in g.session().bytecode()


def test_a_product_that_is_read_twice_stays_whole(tmp_path):
    g = Quantized()
    y = g.round_trip(g.conv(g.image(5, 5, 8), 8, 16, (1, 1)))
    g.finish_image(g.Tanh(y), 1), g.finish_image(g.Add(y, g.image(5, 5, 16)), 3)
    kernels = kernels_of(g, tmp_path)
    assert (kernels["byte_conv"], kernels["byte_lookup"], kernels["byte_map"]) == (1, 1, 1)
    assert_close(g.run(), g.run(optimize=False))


@pytest.mark.parametrize("seed", range(60))
def test_optimising_a_random_network_changes_no_bit(seed):
    g = sweeps.random_network(seed, dynamic=seed % 2)
    assert_close(g.run(threads=2), g.run(optimize=False, target="generic"), tolerance=0)


def test_a_dynamic_chain_through_one_channel():
    g = Quantized()
    x = g.round_trip(g.input(1, 1, 9, 8, declared=[1, 1, "h", "w"]))
    x = g.round_trip(g.conv(x, 1, 1, (3, 3), pads=[1] * 4))
    g.finish(g.conv(x, 1, 8, (3, 3), pads=[1] * 4))
    assert "chained" in g.session(optimize=False).bytecode()
    assert_close(g.run(optimize=False), g.run())


def test_dynamic_sizes_give_the_bits_of_fixed_ones():
    session = sweeps.residual_network(declared=[1, 3, "h", "w"]).session(threads=2)
    for size in 5, 40, 71:
        g = sweeps.residual_network(size=size)
        g.feed = {"x0": g.normal(1, 3, size, size)}
        fixed = sweeps.residual_network(declared=[1, 3, "h", "w"]).session(shapes=shapes_of(g))
        [got], [wanted] = session.run(None, g.feed), fixed.run(None, g.feed)
        np.testing.assert_array_equal(got, wanted)


@pytest.mark.parametrize("target", TARGETS)
def test_extreme_bytes_never_saturate(target, tmp_path):
    g = Quantized()
    x, w = np.full((9, 4096), 255, U8), np.tile(np.array([127, -128], I8), (4096, 20))
    g.output(g.MatMulInteger(g.input(value=x), w))
    expected = [x.astype(np.int32) @ w]
    assert_close(run_module(g, expected, target, tmp_path), expected)


def test_sums_of_short_binary_scales_tie_to_even():
    g = Quantized()
    a, b = (g.real(4096, code=(np.float32(0.25), I8(0))) for _ in range(2))
    g.output(g.QuantizeLinear(g.Add(a, b), np.float32(0.5), I8(0))).check()


@pytest.mark.parametrize("bias", [2**31 - 1, -(2**31), 2**24 + 1])
def test_a_huge_bias_does_not_wrap(bias):
    g = Quantized()
    scale, code = np.float32(2**-24), (np.float32(2**-7), U8(0))
    w = g.DequantizeLinear(g.levels(I8, 16, 64, 1, 1), scale)
    b = g.DequantizeLinear(np.full(16, bias, np.int32), scale * code[0])
    g.finish_image(g.Conv(g.image(4, 4, 64, code=code), w, b), level=128)
    assert_within_a_step(g.run(), g.by_ort(), g.outputs)


def test_dead_channels_keep_their_layer_in_integers(tmp_path):
    g = Quantized()
    w, scales = g.levels(I8, 64, 4), np.array([1e-3, 1, 1e-15, 1e-9], np.float32)
    w[:, 1] = 0
    y = g.MatMul(g.real(50, 64), g.DequantizeLinear(w, scales, axis=1))
    g.finish(g.Relu(g.Add(y, [0.1, 0.123, 0.77, -3.0])), level=0)
    assert kernels_of(g, tmp_path) == {"byte_conv": 1}
    assert_within_a_step(g.run(), g.by_ort(), g.outputs)


def test_a_bias_finer_than_the_sums_stays_in_float():
    g = Quantized()
    w = g.DequantizeLinear(g.levels(I8, 1, 16) // 100, np.float32(1))
    y = g.MatMul(g.real(50, 1, code=(np.float32(1), I8(0))), w)
    g.output(g.QuantizeLinear(g.Add(y, g.normal(16)), np.float32(0.01), I8(0)))
    assert_within_a_step(g.run(), g.by_ort(), g.outputs)


def test_weights_scaled_along_their_depth_stay_in_float(tmp_path):
    g = Quantized()
    g.finish(g.MatMul(g.real(5, 12), g.weights(12, 20, axis=0)))
    assert "byte_conv" not in kernels_of(g, tmp_path)
    assert_within_a_step(g.run(), g.by_ort(), g.outputs)


@pytest.mark.parametrize("target", TARGETS)
def test_quantising_what_is_not_finite(target, tmp_path):
    g = Quantized()
    x = np.array([np.inf, -np.inf, 3e38, -3e38, np.nan, 0.5, 1.5, -2.5], np.float32)
    g.output(g.QuantizeLinear(g.input(value=x), np.float32(1), I8(5)))
    expected = [np.array([127, -128, 127, -128, 5, 5, 7, 3], I8)]
    assert_close(run_module(g, expected, target, tmp_path), expected)


def test_dynamic_quantisation_ends_in_one_layer_with_its_activation(tmp_path):
    g = Quantized(opset=20)
    x, scale, zero = g.DynamicQuantizeLinear(g.input(2, 30, 72), outputs=3)
    sums = g.Cast(g.MatMulInteger(x, g.levels(I8, 72, 50), zero), to=1)
    y = g.Add(g.Mul(sums, g.Mul(scale, np.float32(0.002))), g.normal(50))
    g.output(g.Add(g.Gelu(y), g.input(2, 30, 50))).check()
    assert g.instructions()[-1] == "byte_conv"


def layers_of(model):
    """The same layers side by side, each with inputs of its own. Also names those tensors."""
    made = [node.output[0] for node in model.graph.node if node.op_type == "QuantizeLinear"]
    del model.graph.output[:], model.graph.value_info[:]
    model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in made)
    whole = model.SerializeToString()
    for node in model.graph.node:
        node.input[:] = [f"given {name}" if name in made else name for name in node.input]
    return whole, made


@pytest.mark.slow
@pytest.mark.parametrize("entry", QDQ_MODELS, ids=lambda entry: entry.path.stem)
def test_each_layer_of_a_real_model_is_within_a_step(entry):
    model, feed = onnx.load(tools.need_file(entry.path)), make_feed(entry)
    whole, names = layers_of(model)
    expected = run_ort(whole, feed)
    for name, x in zip(names, expected, strict=True):
        element = onnx.helper.np_dtype_to_tensor_dtype(x.dtype)
        model.graph.input.append(
            onnx.helper.make_tensor_value_info(f"given {name}", element, x.shape)
        )
        feed[f"given {name}"] = x
    session = nnkiln.InferenceSession(model.SerializeToString())
    assert "byte_conv" in session.bytecode()
    assert_within_a_step(session.run(None, feed), expected, names)
