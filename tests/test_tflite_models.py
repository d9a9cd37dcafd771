"""Published and converted TFLite models agree with TensorFlow's reference kernels."""

import csv
import functools
import json

import numpy as np
import pytest
from PIL import Image

import nnkiln
import tools
from suite import MODELS, ROOT
from tflite_models import assert_same, compare, random_values, run, tensorflow

with (ROOT / "scripts" / "models.tsv").open() as table:
    FILES = [row["file"] for row in csv.DictReader(table, delimiter="\t")]
PATHS = {(MODELS / file).stem: MODELS / file for file in FILES if file.endswith(".tflite")}
DYNAMIC_RANGE = "kws_ref_model_float32"
LARGE = "tf2_mobilenet_v2_1.0_224_ptq"
# One with variables, one with a loop, and one with a custom operator.
BUILT_IN_CI = "okay_nabu", "trained_lstm_int8", "selfie_segmentation"


def path_of(name):
    return tools.need_file(PATHS[name])


def random_input(random, port):
    """Noise of a random level and strength, so that the classes vary."""
    type = port.type.removeprefix("tensor(").rstrip(")").replace("float", "float32")
    shape = [size if isinstance(size, int) else 1 for size in port.shape]
    span = (-1, 1) if type == "float32" else (np.iinfo(type).min, np.iinfo(type).max)
    ends = np.sort(random_values(random, type, 2, span)).tolist()
    return random_values(random, type, shape, ends if random.random() < 0.7 else span)


@functools.cache
def reference(name, count):
    random, path = np.random.default_rng(0), path_of(name)
    ports = nnkiln.InferenceSession(path).get_inputs()
    feeds = [[random_input(random, port) for port in ports] for _ in range(count)]
    return feeds, tensorflow("run", tensorflow("repaired", path.read_bytes()), feeds)


def assert_agrees(name, actual, expected):
    for got, wanted in zip(actual, expected, strict=True):
        # Probabilities are measured against 1, even where all of them are small.
        rounding = 1e-4 * max(np.abs(wanted).max(), 1) if wanted.dtype.kind == "f" else None
        assert_same([got], [wanted], 0.02 if name == DYNAMIC_RANGE else rounding)


def check_model(name, count, model=None, **options):
    session = nnkiln.InferenceSession(model or path_of(name), **options)
    for feed, expected in zip(*reference(name, count), strict=True):
        assert_agrees(name, run(session, feed), expected)
    return session


@pytest.mark.parametrize("name", PATHS)
def test_vm(name):
    session = check_model(name, 1 if name == LARGE else 4)
    if "int8" in session.get_inputs()[0].type:
        assert "float" not in session.graph()


@pytest.mark.parametrize("name", ["okay_nabu", "vww_96_int8", "trained_lstm_int8"])
def test_every_layer_is_exact(name):
    """Noise hardly moves these models' own outputs."""
    compare(tensorflow("with_every_output", path_of(name).read_bytes()), reference(name, 4)[0])


@pytest.mark.slow
@pytest.mark.parametrize("engine", ["vm", "c"])
@pytest.mark.parametrize("name", PATHS)
def test_a_hundred_inputs(name, engine):
    check_model(name, 100, engine=engine)


@pytest.mark.toolchain
@pytest.mark.parametrize(
    "name",
    [pytest.param(name, marks=[pytest.mark.slow] * (name not in BUILT_IN_CI)) for name in PATHS],
)
def test_standalone_c(name, tmp_path):
    [feed], [expected] = reference(name, 1)
    folder = nnkiln.compile(path_of(name), tmp_path / "c", target="native").path
    program = tools.build_program(folder, dict(enumerate(feed)), expected)
    assert_agrees(name, tools.run_program(program, dict(enumerate(feed)), expected), expected)


@pytest.mark.parametrize("name", ["okay_nabu", "trained_lstm"])
def test_saved_module_keeps_its_state(name, tmp_path):
    check_model(name, 4, nnkiln.compile(path_of(name), tmp_path / "model.nnk").path)


def test_unoptimized_graph_is_exact_too():
    check_model("kws_ref_model", 4, optimize=False, threads=2)


def test_float16_weights_are_folded():
    graph = nnkiln.InferenceSession(path_of("face_detection_short_range")).graph()
    assert "float16" not in graph and "cast" not in graph


@pytest.mark.parametrize("name", ["okay_nabu", "trained_lstm", "kws_ref_model"])
def test_verify_compares_each_layer(name):
    report = json.loads(tools.cli("verify", path_of(name), "--json").stdout)
    assert report["agrees"]
    assert "FULLY_CONNECTED" in [layer["operator"] for layer in report["layers"]]


def sample(name, file):
    return tools.need_file(path_of(name).with_name(file))


def test_person_is_detected():
    session = nnkiln.InferenceSession(path_of("person_detect"))
    for label, file in enumerate(["no_person.bmp", "person.bmp"]):
        pixels = np.asarray(Image.open(sample("person_detect", file)).convert("L"))
        assert run(session, [pixels.view(np.int8)[None, :, :, None]])[0].argmax() == label


def test_yes_and_no_are_heard():
    name = "micro_speech_quantized"
    session = nnkiln.InferenceSession(path_of(name))
    for word, label in {"silence": 0, "noise": 0, "yes": 2, "no": 3}.items():
        features = np.load(sample(name, f"{word}_features.npy"))
        assert run(session, [features.reshape(1, -1)])[0].argmax() == label


@pytest.mark.parametrize("name", ["trained_lstm", "trained_lstm_int8"])
def test_digits_are_read(name):
    session = nnkiln.InferenceSession(path_of(name))
    for digit in range(10):
        pixels = np.asarray(Image.open(sample(name, f"sample{digit}.png")))[None]
        x = (pixels ^ 128).view(np.int8) if name.endswith("int8") else np.float32(pixels / 255)
        session.reset()
        assert run(session, [x])[0].argmax() == digit


SHAPES = {
    "Classifier": [(1, 8, 8, 3), (2, 13, 6, 3)],
    "Segmenter": [(1, 12, 10, 4)],
    "Attention": [(1, 6, 32)],
    "Recurrence": [(4, 2, 5), (1, 2, 5)],
    "Spectrogram": [(2, 200)],
}
TYPES = {"int8": "int8", "16x8": "int16"}


@pytest.mark.parametrize(
    ("program", "scheme"),
    [
        *((program, "float") for program in SHAPES),
        *(("Classifier", scheme) for scheme in ("float16", "dynamic", "int8", "16x8")),
        *((program, scheme) for program in ("Segmenter", "Attention") for scheme in TYPES),
    ],
)
def test_converted_program(program, scheme):
    """The reference set has no Fourier transform, and no dynamic-range scale for each channel."""
    random, type = np.random.default_rng(0), TYPES.get(scheme, "float32")
    feeds = [[random_values(random, type, shape)] for shape in SHAPES[program] * 2]
    options = {
        "reference": program != "Spectrogram" and scheme != "dynamic",
        "tolerance": 0.02 if scheme == "dynamic" else None,
    }
    compare(tensorflow("convert", program, scheme), feeds, **options)
