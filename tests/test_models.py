"""Real models agree with ONNX Runtime on every road."""

import functools

import numpy as np
import pytest
from PIL import Image

import nnkiln
import tools
from accuracy import Reference
from suite import EXPORTED, EXPORTED_MODELS, MODELS, PUBLISHED_MODELS, ROOT, Entry, make_feed

ARENA_HEADER = 64
ENTRIES = {entry.path.stem: entry for entry in PUBLISHED_MODELS + EXPORTED_MODELS}
every_model = pytest.mark.parametrize(
    "name",
    [
        pytest.param(name, marks=[pytest.mark.slow] * (entry in EXPORTED_MODELS))
        for name, entry in ENTRIES.items()
    ],
)


@functools.cache
def reference(name):
    entry = ENTRIES[name]
    return Reference(tools.need_file(entry.path), make_feed(entry))


def compile_to_c(case, folder):
    shapes = {name: value.shape for name, value in case.feed.items()}
    return nnkiln.compile(case.path, folder, shapes=shapes, target="native")


@every_model
def test_vm(name):
    case = reference(name)
    assert case.wrong_outputs(nnkiln.InferenceSession(case.path).run(None, case.feed)) == []


@every_model
def test_saved_module(name, tmp_path):
    case = reference(name)
    module = nnkiln.compile(case.path, tmp_path / "model.nnk").path
    assert case.wrong_outputs(nnkiln.InferenceSession(module).run(None, case.feed)) == []


@pytest.mark.toolchain
@every_model
def test_standalone_c(name, tmp_path):
    case = reference(name)
    program = tools.build_program(compile_to_c(case, tmp_path / "c").path, case.feed, case.outputs)
    assert case.wrong_outputs(tools.run_program(program, case.feed, case.outputs)) == []


@every_model
def test_arena_is_near_the_least_possible(name, tmp_path):
    result = compile_to_c(reference(name), tmp_path)
    assert 0 < result.peak_live_bytes <= result.arena_bytes
    assert result.arena_bytes <= 1.1 * result.peak_live_bytes + ARENA_HEADER


def test_one_session_serves_two_image_sizes():
    path = tools.need_file(MODELS / "yunet/yunet_s_dynamic.onnx")
    session = nnkiln.InferenceSession(path)
    for shape in (1, 3, 96, 160), (2, 3, 224, 128), (1, 3, 96, 160):
        case = Reference(path, make_feed(Entry("YuNet", path, {"input": shape})))
        assert case.wrong_outputs(session.run(None, case.feed)) == []


def test_streaming_model_takes_its_own_caches():
    path = tools.need_file(MODELS / "gtcrn/gtcrn_simple.onnx")
    session = nnkiln.InferenceSession(path)
    feed = make_feed(Entry("GTCRN", path))
    for _ in range(2):
        outputs = session.run(None, feed)
        assert Reference(path, feed).wrong_outputs(outputs) == []
        feed = dict(zip(feed, outputs, strict=True))


@pytest.mark.slow
def test_resnet_names_a_cat():
    photo = Image.open(tools.need_file(MODELS / "photos/chelsea.png")).convert("RGB")
    pixels = np.asarray(photo.resize((224, 224))) / 255
    pixels = (pixels - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
    session = nnkiln.InferenceSession(tools.need_file(EXPORTED / "resnet18.onnx"))
    feed = {session.get_inputs()[0].name: np.float32(pixels.transpose(2, 0, 1)[None])}
    assert 281 <= session.run(None, feed)[0].argmax() <= 285


@pytest.mark.toolchain
def test_digits_example(tmp_path):
    example, folder, program = ROOT / "examples/digits", tmp_path / "c", tmp_path / "classify"
    tools.cli("compile", example / "digits.onnx", "-o", folder, "--target", "native")
    sources = [example / "main.c", *folder.glob("*.c")]
    tools.execute(tools.need("cc"), *tools.STRICT, "-I", folder, *sources, "-lm", "-o", program)
    assert b"answer   6 " in tools.execute(program, input=(example / "sample.txt").read_bytes())
