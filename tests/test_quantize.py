"""The quantiser's methods, and what a scheme does to a model."""

import base64
import copy
import json
import re

import numpy as np
import pytest

import nnkiln
import quantization
from graphs import Graph, small_network
from nnkiln import Error, quantize
from suite import MODELS
from tools import need_file

PLAIN = {"equalize": False, "compensate": False, "correct_bias": False, "float_layers": False}


def samples_for(g, count=32, seed=1):
    random = np.random.default_rng(seed)
    return [
        {name: random.standard_normal(x.shape).astype("f") for name, x in g.feed.items()}
        for _ in range(count)
    ]


def outputs(g, samples, **options):
    session = g.session(**options)
    return np.stack([session.run(None, sample)[0] for sample in samples])


def error_of(g, samples, scheme, **options):
    exact = outputs(g, samples)
    return np.linalg.norm(outputs(g, samples, quant=scheme, **options) - exact) / np.linalg.norm(
        exact
    )


def scheme_of(g, samples=None, **options):
    return json.loads(quantize(g.bytes(), samples or samples_for(g), **options).text)


def product(weights, rows=1):
    g = Graph()
    return g.output(g.MatMul(g.input(rows, len(weights), name="x"), weights, outputs=["y"]))


def conv(g, x, inputs, outputs, size=3, group=1, name=None, **attributes):
    weights = g.normal(outputs, inputs // group, size, size, scale=(group / inputs) ** 0.5 / size)
    attributes |= {"outputs": [name]} if name else {}
    bias = g.normal(outputs, scale=0.1)
    return g.Conv(x, weights, bias, pads=[size // 2] * 4, group=group, **attributes)


def residual_network(declared=None):
    g = Graph()
    x = conv(g, g.input(1, 3, 12, 12, name="x", declared=declared), 3, 8)
    norm = [1 + g.normal(8, scale=0.1), g.normal(8), g.normal(8), np.ones(8, "f")]
    x = g.Relu(g.BatchNormalization(x, *norm, outputs=["stem"]), outputs=["active"])
    x = g.MaxPool(x, kernel_shape=[2, 2], strides=[2, 2], outputs=["pooled"])
    y = g.HardSwish(conv(g, x, 8, 8, group=8, name="depthwise"), outputs=["swish"])
    y = g.Relu(g.Add(conv(g, y, 8, 8, 1, name="pointwise"), x), outputs=["block"])
    y = g.Flatten(g.GlobalAveragePool(y, outputs=["mean"]))
    return g.output(g.Gemm(y, g.normal(10, 8), g.normal(10), transB=1, outputs=["y"]))


def mixed_network():
    """Grouped, strided, dilated and transposed convolutions, a gate and a concatenation."""
    g = Graph()
    x = g.LeakyRelu(conv(g, g.input(2, 4, 9, 11), 4, 12, group=2, strides=[2, 1]))
    gate = g.Sigmoid(conv(g, g.Relu(conv(g, g.GlobalAveragePool(x), 12, 4, 1)), 4, 12, 1))
    x = g.Relu(conv(g, g.Mul(gate, x), 12, 6, group=3, dilations=[1, 2]))
    x = g.Concat(conv(g, x, 6, 4, 1), g.Relu(conv(g, x, 6, 2)), axis=1)
    x = g.Relu(g.Conv(x, g.normal(8, 6, 2, 3, scale=0.2), auto_pad="SAME_UPPER"))
    x = g.Relu(g.ConvTranspose(x, g.normal(8, 3, 2, 2, scale=0.3), strides=[2, 2], group=2))
    return g.output(conv(g, x, 6, 2))


def transformer(declared=None):
    g = Graph(opset=20)
    x = g.input(2, 6, 16, name="x", declared=declared)
    normal = g.LayerNormalization(x, np.geomspace(0.05, 3, 16, dtype="f"), g.normal(16, scale=0.1))
    q, k, v = (g.MatMul(normal, g.normal(16, 16, scale=0.15)) for _ in range(3))
    x = g.Add(x, g.MatMul(g.Softmax(g.MatMul(q, g.Transpose(k, perm=[0, 2, 1]))), v))
    hidden = g.Gelu(g.Add(g.MatMul(x, g.normal(16, 40, scale=0.25)), g.normal(40)))
    return g.output(g.Add(x, g.MatMul(hidden, g.normal(40, 16, scale=0.2))))


NETWORKS = [residual_network, mixed_network, transformer]


@pytest.mark.parametrize("activations", ["uint8", "int8", "int16"])
def test_a_layer_computes_what_the_scheme_defines(activations):
    weights = Graph().normal(20, 7)
    g = product(weights, rows=5)
    scheme = scheme_of(g, activations=activations, **PLAIN)
    scheme["activations"]["x"] |= {"min": -1, "max": 1.55}
    x = g.feed["x"]
    if activations == "int16":
        seen = np.clip(np.rint(x / (1.55 / 32767)), -32768, 32767) * (1.55 / 32767)
    else:
        seen = np.clip(np.rint(x / 0.01), -100, 155) * 0.01
    scales = np.abs(weights).max(0) / 127
    expected = seen @ (np.rint(weights / scales) * scales)
    np.testing.assert_allclose(g.run(quant=scheme)[0], expected, atol=1e-5)


@pytest.mark.parametrize("block", [32, 8])
def test_each_block_of_int4_weights_has_its_own_sixteen_levels(block):
    values = Graph().normal(70, 3) * np.repeat([1, 100, 0.01], 32)[:70, None].astype("f")
    g = product(values, rows=70)
    scheme = quantize(g.bytes(), samples_for(g), weights="int4", block=block, **PLAIN)
    (stored,) = g.session(quant=scheme).run(None, {"x": np.eye(70, dtype="f")})
    for start in range(0, 70, block):
        got, exact = stored[start : start + block], values[start : start + block]
        assert all(len(np.unique(column)) <= 16 for column in got.T)
        assert 0.005 < np.linalg.norm(got - exact) / np.linalg.norm(exact) < 0.12


def test_tensors_are_quantised_in_the_standard_places_under_their_own_names():
    scheme = scheme_of(residual_network())
    assert list(scheme["layers"]) == ["stem", "depthwise", "pointwise", "y"]
    ranges = scheme["activations"]
    assert " ".join(ranges) == "x active pooled depthwise swish pointwise block mean"
    assert ranges["pooled"] == ranges["active"] and ranges["block"]["min"] == 0
    assert ranges["depthwise"]["min"] >= -3


@pytest.mark.parametrize("network", NETWORKS)
@pytest.mark.parametrize(
    ("options", "limit"),
    [
        ({}, 0.04),
        ({"activations": "int16"}, 0.012),
        ({"activations": "float32"}, 0.012),
        ({"weights": "int4"}, 0.25),
        ({"weights": "int4", "activations": "int8", "block": 4}, 0.25),
    ],
)
def test_the_error_is_small_and_is_what_the_report_says(network, options, limit):
    g = network()
    result = quantize(g.bytes(), samples_for(g), **options)
    assert 1e-4 < error_of(g, samples_for(g, seed=2), result) < limit
    assert error_of(g, samples_for(g), result) == pytest.approx(result.error, rel=0.02)


@pytest.mark.parametrize("network", NETWORKS)
def test_equalisation_alone_changes_nothing(network):
    g = network()
    scheme = scheme_of(g)
    factors = [np.frombuffer(base64.b64decode(x), "f") for x in scheme["equalization"].values()]
    assert len(factors) >= 1 and all(np.ptp(x) > 0.05 for x in factors)
    assert error_of(g, samples_for(g), scheme | {"layers": {}}) < 2e-6


def test_equalisation_rescues_quiet_channels():
    g, loudness = Graph(), np.geomspace(1, 30, 16, dtype="f")
    x = g.Relu(g.MatMul(g.input(50, 16), g.normal(16, 16) * loudness))
    g.output(g.MatMul(x, g.normal(16, 8) / loudness[:, None]))
    samples = samples_for(g)
    plain, equalised = (quantize(g.bytes(), samples, **PLAIN | {"equalize": e}) for e in (0, 1))
    assert equalised.error < 0.6 * plain.error


@pytest.mark.parametrize("weights", ["int8", "int4"])
@pytest.mark.parametrize("kind", ["conv", "grouped", "wide matmul"])
def test_compensation_exploits_correlated_inputs(weights, kind):
    g = Graph()
    if kind == "wide matmul":
        g.output(g.MatMul(g.input(64, 601), g.normal(601, 130)))
    else:
        x = g.input(1, 8, 16, 16)
        g.output(conv(g, x, 8, 8, group=2 if kind == "grouped" else 1, strides=[2, 1]))
    samples = [{"x0": np.cumsum(s["x0"], -1)} for s in samples_for(g, 40)]
    options = PLAIN | {"weights": weights, "activations": "float32"}
    errors = [
        error_of(g, samples[20:], quantize(g.bytes(), samples[:20], **options | {"compensate": c}))
        for c in (False, True)
    ]
    assert errors[1] < 0.8 * errors[0]


def test_bias_correction_removes_the_mean_error():
    g = product(Graph().normal(32, 8), rows=40)
    samples = [{"x": s["x"] + 5} for s in samples_for(g)]

    def drift(correct):
        scheme = quantize(g.bytes(), samples, weights="int4", **PLAIN | {"correct_bias": correct})
        return np.abs((outputs(g, samples, quant=scheme) - outputs(g, samples)).mean((0, 1))).max()

    assert drift(True) < 1e-4 and drift(False) > 1


def test_each_method_chooses_its_range():
    g = product(np.eye(4, dtype="f"), rows=20000)
    values = np.random.default_rng(0).laplace(size=(8, 20000, 4)).astype("f")
    values[:2] *= 1e-3  # so that the histogram must grow
    values[5, 0, 0] = 40

    def chosen(**options):
        entry = scheme_of(g, list(values), **PLAIN, **options)["activations"]["x"]
        return entry["min"], entry["max"]

    def squared_error(low, high):
        step = (high - low) / 255
        zero = np.rint(-low / step)
        return np.mean((np.clip(np.rint(values / step), -zero, 255 - zero) * step - values) ** 2)

    whole = chosen(ranges="min-max")
    assert whole == pytest.approx((values.min(), 40), rel=1e-5)
    percentiles = np.percentile(values, [0.1, 99.9])
    assert chosen(ranges="percentile", percentile=99.9) == pytest.approx(percentiles, abs=0.05)
    best = min(squared_error(-low, high) for low in range(6, 14) for high in range(8, 41, 4))
    assert squared_error(*chosen()) < 1.1 * best < 0.8 * squared_error(*whole)
    assert 7 < chosen(ranges="kl")[1] < 20


def fragile_classifier():
    """Of four products, the second loses its input's detail under one huge channel."""
    g, identity = Graph(), np.eye(12, dtype="f")
    spike = np.zeros(12, "f")
    spike[0] = 400
    x = g.MatMul(g.input(1, 12, name="x"), g.normal(12, 12, scale=0.3), outputs=["first"])
    x = g.Add(g.Softmax(x), spike)
    x = g.Mul(g.Add(g.MatMul(x, identity), -spike), 10.0, outputs=["fragile"])
    x = g.MatMul(g.Softmax(x), identity, outputs=["third"])
    return g.output(g.MatMul(g.Softmax(x), identity, outputs=["y"]))


def test_the_report_ranks_layers_and_a_target_keeps_the_fewest_in_float():
    g = fragile_classifier()
    samples = samples_for(g, 100)
    result = quantize(g.bytes(), samples, equalize=False)
    assert result.agreement < 0.7 and result.accuracy is None
    assert result.layers[0].name == "fragile" and result.layers[0].share > 0.9
    assert sum(layer.share for layer in result.layers) == pytest.approx(1)
    assert [x.error for x in result.layers] == sorted(x.error for x in result.layers)[::-1]

    labels = outputs(g, samples).argmax(-1).ravel()
    labels[:10] = (labels[:10] + 1) % 12
    for target in {"agreement": 0.9}, {"accuracy": 0.8, "labels": labels}:
        result = quantize(g.bytes(), samples, equalize=False, **target)
        assert [x.name for x in result.layers if x.weights == "float32"] == ["fragile"]
        right = outputs(g, samples, quant=result).argmax(-1).ravel() == labels
        assert result.agreement >= 0.9
    assert (result.accuracy, result.float_accuracy) == (right.mean(), 0.9)
    with pytest.raises(Error, match=r"own accuracy is 0\.9, below the target of 0\.95"):
        quantize(g.bytes(), samples, accuracy=0.95, labels=labels)


def test_by_default_a_harmful_layer_stays_in_float_only_if_it_is_small():
    def kept(width, **options):
        g, spike = Graph(), np.array([300, 0, 0, 0], "f")
        x = g.Add(g.Softmax(g.input(8, 4)), spike)
        x = g.Softmax(g.Add(g.MatMul(x, np.eye(4, dtype="f")), -spike, outputs=["fragile"]))
        g.output(g.MatMul(x, g.normal(4, width)))
        result = quantize(g.bytes(), samples_for(g), equalize=False, **options)
        return [layer.name for layer in result.layers if layer.weights == "float32"]

    assert (kept(200), kept(8), kept(200, float_layers=False)) == (["fragile"], [], [])


def test_a_function_takes_its_input_unrounded_only_if_the_model_suffers():
    def hidden_type(loudness, **options):
        g, weights = Graph(), np.float32([1, loudness]).reshape(2, 1, 1, 1)
        x = g.HardSwish(g.Conv(g.input(1, 1, 8, 8), weights, outputs=["hidden"]))
        g.output(g.Conv(x, np.float32([1, 0]).reshape(1, 2, 1, 1)))
        return scheme_of(g, **options)["activations"]["hidden"]["type"]

    assert hidden_type(1) == hidden_type(100, float_layers=False) == "uint8"
    assert hidden_type(100) == "float32"


def test_a_transformer_quantises_only_the_equalised_inputs_of_its_layers():
    names = list(scheme_of(transformer())["activations"])
    assert names == ["LayerNormalization0_0#scaled", "Add8_0#scaled", "Gelu11_0#scaled"]


@pytest.mark.parametrize(
    ("network", "free"), [(residual_network, ["n", 3, "h", "w"]), (transformer, ["n", "t", 16])]
)
def test_a_scheme_suits_any_shapes_engine_and_optimisation(network, free):
    g = network(free)
    samples, fixed = samples_for(g), {"shapes": {"x": g.feed["x"].shape}}
    for made, used in ({}, fixed), (fixed, {}), ({}, {"optimize": False, "target": "generic"}):
        scheme = quantize(g.bytes(), samples, **made)
        assert error_of(g, samples, scheme, **used) == pytest.approx(scheme.error, rel=0.1)


@pytest.mark.toolchain
def test_generated_c_computes_the_same():
    g = residual_network()
    scheme = scheme_of(g)
    np.testing.assert_allclose(g.run(quant=scheme, engine="c"), g.run(quant=scheme), atol=1e-5)


def test_the_same_samples_give_the_same_scheme_and_it_the_same_bytes(tmp_path):
    g = mixed_network()
    first, second = (quantize(g.bytes(), samples_for(g), threads=n).text for n in (1, 2))
    assert first == second
    reordered = json.dumps(json.loads(first), sort_keys=True, indent=1)
    modules = []
    for i, text in enumerate([first, first, "\ufeff" + reordered.replace("\n", "\r\n")]):
        (tmp_path / "scheme.json").write_bytes(text.encode())
        nnkiln.compile(g.bytes(), tmp_path / f"{i}.nnk", quant=tmp_path / "scheme.json")
        modules.append((tmp_path / f"{i}.nnk").read_bytes())
    assert modules[0] == modules[1] == modules[2]


def test_roundings_take_under_two_bits_each():
    g = product(Graph().normal(256, 256), rows=64)
    assert len(base64.b64decode(scheme_of(g)["tuning"]["y"]["roundings"])) < 256 * 256 / 4


def test_edits_take_effect(tmp_path):
    g = residual_network()
    samples, scheme = samples_for(g), scheme_of(g)
    before = error_of(g, samples, scheme)
    edited = copy.deepcopy(scheme)
    edited["activations"]["block"]["max"] /= 4
    assert error_of(g, samples, edited) > 5 * before
    edited["activations"]["block"] = {"type": "float32"}
    assert error_of(g, samples, edited) < 1.5 * before
    edited["layers"]["y"]["weights"] = "int4"
    assert error_of(g, samples, edited) > 3 * before
    notes = nnkiln.compile(g.bytes(), tmp_path / "m.nnk", quant=edited).notes
    assert notes == ["the tuning of 'y' is for other settings, so it rounds to nearest"]
    edited["layers"] = {name: {"weights": "float32"} for name in edited["layers"]}
    assert error_of(g, samples, edited) < 2e-6


@pytest.mark.parametrize(
    ("path", "value", "message"),
    [
        ("format", "other", "not a scheme from 'nnkiln quantize'"),
        ("version", 2, "has version 2, and this nnkiln reads version 1"),
        ("layer", {}, "'layer' is not one of these keys"),
        ("layers", [], "layers: expected an object"),
        ("layers/y/weights", "int3", "'y' in layers: 'weights' is 'int3', and must be one of"),
        ("layers/y/block", 1.5, "whole number"),
        ("layers/nothing", {"weights": "int8"}, "names 'nothing', which the model lacks"),
        ("layers/mean", {"weights": "int8"}, "'mean' is no layer with weights"),
        ("activations/x/min", "-1", "'x' in activations: 'min' must be given, as a finite number"),
        ("activations/x/min", 100, "'min' is above 'max'"),
        ("activations/x/scale", 1, "'scale' is not one of these keys: type min max"),
        ("equalization/y", "AAAA", "equalises 'y'"),
        ("equalization/stem", "AAAA", "equalization of 'stem' is damaged"),
        ("tuning/y/roundings", "AAAA", "layer 'y' of the scheme: its stored roundings are damaged"),
        ("tuning/y/roundings", "/" * 400, "roundings are damaged"),
        ("tuning/y/bias", "AAAA", "bias is damaged"),
        ("tuning/y/bias", "A-AA", "'y' in tuning: this is not base64"),
    ],
)
def test_a_bad_edit_is_named(path, value, message):
    g = residual_network()
    entry = scheme = scheme_of(g, samples_for(g, 2))
    *parents, key = path.split("/")
    for parent in parents:
        entry = entry[parent]
    entry[key] = value
    with pytest.raises(Error, match=re.escape(message)):
        g.session(quant=scheme)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda text: b"", "is empty"),
        (lambda text: text.encode("utf-16"), "save it as UTF-8"),
        (lambda text: text[:200].encode(), "not valid JSON"),
        (lambda text: text.replace("1,", "1", 1).encode(), "see line 4"),
        (lambda text: text.replace('"version"', '"model": "", "version"').encode(), "twice"),
    ],
)
def test_a_damaged_file_is_named(tmp_path, change, message):
    g, path = small_network(), tmp_path / "scheme.json"
    path.write_bytes(change(quantize(g.bytes(), samples_for(g, 2)).text))
    with pytest.raises(Error, match=rf"scheme\.json: .*{message}"):
        g.session(quant=path)


def test_a_scheme_for_another_model_is_refused():
    scheme = scheme_of(small_network())
    for other in small_network(seed=1), residual_network():
        with pytest.raises(Error, match="made for another model"):
            other.session(quant=scheme)


def test_layers_in_branches_stay_in_float():
    g, branch = Graph(), Graph()
    x = g.MatMul(g.input(4, 8), g.normal(8, 8), outputs=["outside"])
    body = branch.output(branch.MatMul(x, branch.constant(g.normal(8, 8), "w"))).graph()
    other = Graph()
    otherwise = other.output(other.Neg(x)).graph()
    x = g.If(g.Greater(g.ReduceSum("x0", keepdims=0), 0.0), then_branch=body, else_branch=otherwise)
    g.output(g.MatMul(x, g.normal(8, 3), outputs=["after"]))
    result = quantize(g.bytes(), samples_for(g))
    assert {layer.name for layer in result.layers} == {"outside", "after"}
    assert 0 < error_of(g, samples_for(g), result) < 0.03


def test_a_scheme_suits_the_model_with_its_state_inside():
    g = Graph()
    both = g.Add(*(g.MatMul(g.input(1, 8, name=n), g.normal(8, 8, scale=0.2)) for n in "xh"))
    g.output(g.Neg(g.Tanh(both, outputs=["next"])), "next")
    scheme = scheme_of(g)
    inside, outside = g.session(quant=scheme, state={"next": "h"}), g.session(quant=scheme)
    state = np.zeros((1, 8), "f")
    for sample in samples_for(g, 3):
        y, state = outside.run(None, {"x": sample["x"], "h": state})
        np.testing.assert_allclose(inside.run(None, {"x": sample["x"]})[0], y, atol=1e-6)


def test_dead_channels_and_constant_inputs_are_harmless():
    g, weights = Graph(), Graph().normal(6, 6)
    weights[:, 2] = 0
    g.output(g.MatMul(g.Relu(g.MatMul(g.input(1, 6), weights)), weights))
    for value in 0, 1:
        samples = [{"x0": np.full((1, 6), value, "f")}]
        actual = outputs(g, samples, quant=quantize(g.bytes(), samples))
        np.testing.assert_allclose(actual, outputs(g, samples), atol=0.05 * value)


def test_models_and_options_that_cannot_work_are_refused():
    g = Graph()
    with pytest.raises(Error, match="nothing to quantise"):
        quantize(g.output(g.Relu(g.input(2))).bytes(), samples_for(g))
    g = Graph()
    x = g.DequantizeLinear(g.QuantizeLinear(g.input(1, 2), 0.1), 0.1)
    with pytest.raises(Error, match="already quantised"):
        quantize(g.output(g.MatMul(x, g.normal(2, 2))).bytes(), samples_for(g))
    g = mixed_network()
    with pytest.raises(Error, match="a target needs an output with several classes"):
        quantize(g.bytes(), samples_for(g, 2), agreement=0.9)
    g = small_network()
    for options, message in [
        ({"weights": "int2"}, "weights must be one of"),
        ({"agreement": 99}, "share from 0 to 1"),
        ({"percentile": 0.999}, "above 50"),
        ({"accuracy": 0.5}, "accuracy needs labels"),
        ({"labels": [0, 5]}, "sample 1 has label 5, but there are 5 classes"),
        ({"labels": [0]}, "1 labels for 2 samples"),
    ]:
        with pytest.raises(Error, match=message):
            quantize(g.bytes(), samples_for(g, 2), **options)


@pytest.mark.parametrize("activations", ["uint8", "float32"])
@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_a_sample_that_is_not_finite_is_named(activations, value):
    g = small_network()
    samples = samples_for(g, 3)
    samples[2]["x"][0, 1, 2, 3] = value
    with pytest.raises(Error, match="sample 2 gives NaN or infinity in 'x'"):
        quantize(g.bytes(), samples, activations=activations)


@pytest.mark.slow
@pytest.mark.parametrize("name", quantization.CLASSIFIERS)
def test_trained_classifiers_lose_less_than_with_onnx_runtime(name):
    model = quantization.CLASSIFIERS[name]
    need_file(model.path), need_file(MODELS / "clothing")
    ours, peer = quantization.own_score(model), quantization.ort_scores(model).values()
    assert ours.error <= 0.7 * min(score.error for score in peer)
    assert ours.agreement >= max(score.agreement for score in peer)


@pytest.mark.slow
def test_minilm_keeps_its_embeddings():
    pytest.importorskip("tokenizers"), need_file(quantization.MINILM)
    assert quantization.minilm_cosines().min() >= 0.99
