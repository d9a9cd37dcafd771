"""Class names, WAV files, and the page of `inspect --html`."""

import json
import struct

import numpy as np
import pytest

import nnkiln
from graphs import Graph
from suite import MODELS, ROOT
from tools import cli, need_file

DIGITS = ROOT / "examples/digits/digits.onnx"


@pytest.fixture
def scores(tmp_path):
    g = Graph()
    g.output(g.Neg(g.input(2, 4)))
    np.save(tmp_path / "x.npy", -np.array([[1, 7, np.nan, 7], [4, 3, 2, 5]], np.float32))
    return g.save(tmp_path / "m.onnx"), tmp_path / "x.npy"


@pytest.mark.parametrize(
    "text",
    ["a\nb, c\n\nd\n", "a\r\nb, c\r\n\r\nd", "\ufeffa\nb, c\n\nd\n\n\n", "a \rb, c\t\r\r d\r"],
)
def test_top_classes(text, scores, tmp_path):
    (tmp_path / "names.txt").write_bytes(text.encode())
    options = ["--labels", tmp_path / "names.txt", "--top", "3"]
    rows = json.loads(cli("run", *scores, *options, "--json").stdout)["classes"]
    assert [[entry["label"] for entry in row] for row in rows] == [
        ["b, c", "d", "a"],
        ["d", "a", "b, c"],
    ]
    assert cli("run", *scores, *options).stdout.startswith("   7.0000     1  b, c\n")


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"a\nb\nc\n", "background"),
        (b"\n", "no names"),
        ("a\nb".encode("utf-16"), "save it as UTF-8"),
    ],
)
def test_labels_that_do_not_fit(data, message, scores, tmp_path):
    (tmp_path / "names.txt").write_bytes(data)
    assert message in cli("run", *scores, "--labels", tmp_path / "names.txt", status=1).stderr


def test_a_photo_gets_its_names_and_real_scores():
    model = need_file(MODELS / "coral/mobilenet_v1_0.25_128_quant.tflite")
    names, photo = (
        MODELS / "coral/imagenet_labels.txt",
        min(need_file(MODELS / "clothing/hat").iterdir()),
    )
    report = json.loads(cli("run", model, photo, "--labels", names, "--json").stdout)
    levels, (row,) = report["outputs"][0]["values"], report["classes"]
    assert [entry["score"] for entry in row] == [level / 256 for level in sorted(levels)[:-6:-1]]
    assert row[0]["label"] == names.read_text().splitlines()[np.argmax(levels)]


def write_wav(path, samples, kind="<i2", rate=16000):
    """`samples` is [frames, channels], from -1 to 1."""
    scale, zero = {"<i2": (32768, 0), "<i4": (2**31, 0), "u1": (128, 128)}.get(kind, (1, 0))
    data, width = (samples * scale + zero).astype(kind).tobytes(), np.dtype(kind).itemsize
    block = samples.shape[1] * width
    form = struct.pack(
        "<HHIIHH", 3 if "f" in kind else 1, samples.shape[1], rate, rate * block, block, 8 * width
    )
    body = (
        b"WAVEfmt " + struct.pack("<I", 16) + form + b"data" + struct.pack("<I", len(data)) + data
    )
    path.write_bytes(b"RIFF" + struct.pack("<I", len(body)) + body)
    return path


def run_on(g, sound, folder, *options):
    cli("run", g.save(folder / "m.onnx"), sound, "-o", folder / "out", *options)
    return np.load(folder / "out" / f"{g.outputs[0]}.npy")


@pytest.mark.parametrize("channels", [1, 2])
@pytest.mark.parametrize("kind", ["u1", "<i2", "<i4", "<f4", "<f8"])
def test_a_wav_streams_through_state(kind, channels, tmp_path):
    samples = np.random.default_rng(0).integers(-128, 128, (22, channels)) / 128
    g = Graph()
    total = g.Add(g.input(1, 4), g.input(1, 4, name="total"), outputs=["next"])
    g.output(g.Neg(total), "next")
    result = run_on(
        g, write_wav(tmp_path / "a.wav", samples, kind), tmp_path, "--state", "next=total"
    )
    np.testing.assert_array_equal(
        result, -np.pad(samples.mean(1), (0, 2)).reshape(6, 1, 4).cumsum(0)
    )


def test_frames_overlap_and_a_free_length_takes_all(tmp_path):
    sound = write_wav(tmp_path / "a.wav", np.arange(1, 6)[:, None] / 32768)
    g = Graph()
    g.output(
        g.Identity(g.input(value=np.zeros((1, 3, 1), np.int16), declared=["batch", "length", 1]))
    )
    assert run_on(g, sound, tmp_path).tolist() == [[[[1], [2], [3], [4], [5]]]]
    frames = run_on(g, sound, tmp_path, "--frame", "3", "--hop", "2")
    assert frames.reshape(3, 3).tolist() == [[0, 1, 2], [2, 3, 4], [4, 5, 0]]


def test_sounds_that_do_not_fit(scores, tmp_path):
    sound, g = write_wav(tmp_path / "a.wav", np.zeros((9, 1)), rate=8000), Graph()
    model = g.output(g.Neg(g.input(4))).save(tmp_path / "row.onnx")
    assert "not one row of samples" in cli("run", scores[0], sound, status=1).stderr
    assert (
        "8000 samples a second, not 16000"
        in cli("run", model, sound, "--rate", "16000", status=1).stderr
    )
    assert "longer than the frame" in cli("run", model, sound, "--hop", "5", status=2).stderr
    assert "no samples" in cli("run", model, write_wav(sound, np.zeros((0, 1))), status=1).stderr


def test_silero_finds_speech_in_its_recording(tmp_path):
    model, sound = (
        need_file(MODELS / "silero-vad" / name) for name in ("silero_vad.onnx", "test.wav")
    )
    options = ["--state", "stateN=state", "--pin", "sr=16000", "--frame", "576", "--hop", "512"]
    cli("run", model, sound, *options, "-o", tmp_path)
    assert 0.5 < np.mean(np.load(tmp_path / "output.npy") > 0.5) < 0.95


def open_page(browser, folder, model, *options):
    cli("inspect", model, "--html", folder / "page.html", *options)
    browser.get((folder / "page.html").as_uri())
    return lambda selector: browser.find_elements("css selector", selector)


@pytest.mark.toolchain
def test_the_page(browser, tmp_path):
    np.save(tmp_path / "x.npy", np.random.default_rng(0).random((20, 1, 8, 8), np.float32))
    find = open_page(browser, tmp_path, DIGITS, "--data", tmp_path / "x.npy")
    assert any("byte_conv" in row.text for row in find("#times tr"))
    assert len(find("#errors tr")) > 2 and find("#graph path")
    frame = find("#arena")[0].rect
    for box in (box.rect for box in find("#arena rect")):
        assert (
            frame["y"] - 1
            <= box["y"]
            <= box["y"] + box["height"]
            <= frame["y"] + frame["height"] + 1
        )
    assert not browser.execute_script("return performance.getEntriesByType('resource').length")


@pytest.mark.toolchain
@pytest.mark.parametrize("as_module", [False, True])
def test_names_stay_text_on_the_page(as_module, browser, tmp_path):
    name, g = "</title></svg><img src='x'>&amp;", Graph()
    g.output(g.Softmax(g.MatMul(g.input(3, 9), g.normal(9, 5), outputs=[name])))
    model = g.save(tmp_path / "<b>.onnx")
    find = open_page(
        browser, tmp_path, nnkiln.compile(model, tmp_path / "m.nnk").path if as_module else model
    )
    assert not find("img, b") and len(find("#arena rect")) >= 1
    assert name in find("#times")[0].text
