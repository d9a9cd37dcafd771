"""The examples, built and run as their own instructions say."""

import functools
import http.server
import re
import sys
import threading

import numpy as np
import pytest
from selenium import webdriver
from selenium.webdriver.support.wait import WebDriverWait

import nnkiln
import tflite_client
from suite import MODELS, ROOT
from tools import BUILD, execute, need, need_file

pytestmark = pytest.mark.toolchain

EXAMPLES = ROOT / "examples"
# Strokes in pixels from the middle of the pad, of several sizes and not all centred.
DIGITS = {
    0: [[(60 * np.sin(a), 90 * np.cos(a)) for a in np.linspace(0, 2 * np.pi, 13)]],
    2: [[(-110, -100), (-90, -120), (-65, -110), (-65, -80), (-110, -30), (-50, -30)]],
    3: [[(-50, -90), (30, -95), (40, -50), (-10, -10), (55, 30), (40, 85), (-50, 90)]],
    4: [[(0, -100), (-70, 30), (70, 30)], [(30, -40), (20, 100)]],
    7: [[(-50, -90), (50, -90), (-15, 100)], [(-40, 0), (60, 0)]],
}


def make(example, *arguments):
    command = need("make"), "-sC", EXAMPLES / example, f"NNKILN={BUILD / 'nnkiln'}", *arguments
    return execute(*command, input=b"", timeout=300).decode()


def test_firmware_hears_yes_and_no_from_the_downloaded_files_alone(tmp_path):
    need("arm-none-eabi-gcc"), need("qemu-system-arm"), need_file(tflite_client.VENV)
    source, speech = MODELS / "tflm-micro-speech", tmp_path / "tflm-micro-speech"
    model = need_file(source / "micro_speech_quantized.tflite")
    speech.mkdir()
    for path in model, need_file(source / "yes_1000ms.wav"), *source.glob("[ns]*.wav"):
        (speech / path.name).symlink_to(path)
    options = f"NNKILN_MODELS={tmp_path}", f"TFLITE_VENV={tflite_client.VENV}"
    printed = make("firmware", f"OUT={tmp_path / 'out'}", *options)
    heard = re.findall(r"(\w+)_1000ms.wav: (\w+) \((\d+)%\)", printed)
    words = {"yes": "yes", "no": "no", "silence": "silence", "noise": "silence"}
    assert {clip: word for clip, word, _ in heard} == words

    session = nnkiln.InferenceSession(model)
    rows = re.findall(r'wav", {(.*?)}', (tmp_path / "out/clips.c").read_text())
    for (clip, _, percent), row in zip(heard, rows, strict=True):
        features = np.int8([[int(value) for value in row.split(",")]])
        [scores] = session.run(None, {session.get_inputs()[0].name: features})
        assert int(percent) == 100 * (int(scores.max()) + 128) // 256
        np.save(speech / f"{clip}_features.npy", features)
        (speech / f"{clip}_1000ms.wav").unlink()
    again = tmp_path / "again"
    make("firmware", f"OUT={again}", *options, again / "clips.c")
    assert (again / "clips.c").read_text() == (tmp_path / "out/clips.c").read_text()


@pytest.fixture
def site(tmp_path):
    need("clang-19")
    make("web", f"OUT={tmp_path}", "site")
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path / "site")
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever).start()
        yield f"http://127.0.0.1:{server.server_port}/"
        server.shutdown()


def draw(browser, strokes):
    pad, mouse = browser.find_element("id", "pad"), webdriver.ActionChains(browser, duration=0)
    for first, *rest in strokes:
        mouse.move_to_element_with_offset(pad, *first).click_and_hold()
        for point in rest:
            mouse.move_to_element_with_offset(pad, *point)
        mouse.release()
    mouse.perform()


def test_page_reads_drawn_digits(site, browser, tmp_path):
    def text(name):
        return browser.find_element("id", name).text

    def load():
        browser.get(site)
        WebDriverWait(browser, 30).until(lambda _: "Loading" not in text("status"))
        return text("status")

    assert "runs in this page" in load()
    session = nnkiln.InferenceSession(EXAMPLES / "digits/digits.onnx")
    for digit, strokes in DIGITS.items():
        browser.find_element("id", "clear").click()
        assert text("answer") == ""
        draw(browser, strokes)
        browser.save_screenshot(tmp_path / f"{digit}.png")  # for whoever looks into a failure
        assert text("answer") == str(digit)
        seen = "return [...seen.getContext('2d').getImageData(0, 0, 8, 8).data]"
        pixels = np.round(np.float32(browser.execute_script(seen)[3::4]) * 16 / 255)
        [expected] = session.run(None, {"pixels": pixels.reshape(1, 1, 8, 8)})
        bars = [bar.get_property("value") for bar in browser.find_elements("tag name", "meter")]
        np.testing.assert_allclose(bars, expected[0], atol=1e-5)
    assert "SEVERE" not in [entry["level"] for entry in browser.get_log("browser")]

    (tmp_path / "site/digits.wasm").unlink()
    assert "did not load" in load()


def test_a_dask_cluster_classifies_in_order(tmp_path):
    images = np.random.default_rng(0).random((2500, 1, 8, 8), np.float32)
    np.save(tmp_path / "images.npy", images)
    session = nnkiln.InferenceSession(EXAMPLES / "digits/digits.onnx")
    (scores,) = session.run(None, {session.get_inputs()[0].name: images})
    printed = execute(sys.executable, EXAMPLES / "batch/classify.py", tmp_path / "images.npy")
    assert [int(word) for word in printed.split()] == scores.argmax(1).tolist()
