"""Trained Hugging Face models with dynamic shapes, against ONNX Runtime."""

import json

import numpy as np
import onnxruntime as ort
import pytest
from PIL import Image

import nnkiln
import tools
from accuracy import Reference
from graphs import assert_close
from suite import EXPORTED, MODELS

pytestmark = [pytest.mark.slow, pytest.mark.parametrize("engine", ["vm", "c"])]


class Pair:
    """Runs both runtimes on each call, and checks that they agree."""

    def __init__(self, name, **options):
        self.path = tools.need_file(EXPORTED / f"{name}.onnx")
        self.ours = nnkiln.InferenceSession(self.path, **options)
        self.ours.bytecode()  # there is one module already, so no call compiles another

    def run(self, feed):
        outputs = self.ours.run(None, feed)
        assert Reference(self.path, feed).wrong_outputs(outputs) == []
        return outputs


def vocabulary(name):
    ids = json.loads(tools.need_file(EXPORTED / f"{name}.json").read_text())
    return ids, {number: token.replace("Ġ", " ") for token, number in ids.items()}


def test_minilm_at_any_batch_and_length(engine):
    pair, random = Pair("minilm_dynamic", engine=engine), np.random.default_rng(0)
    for batch, length in [(1, 128), (3, 7), (1, 1), (2, 333)]:
        ids = random.integers(1000, 20000, (batch, length))
        mask = np.arange(length) < random.integers(1, length + 1, (batch, 1))
        pair.run(
            {"input_ids": ids, "attention_mask": mask.astype(np.int64), "token_type_ids": 0 * ids}
        )


def test_detr_finds_the_cat_at_two_sizes(engine):
    cat, pair = 17, Pair("detr", engine=engine)
    mean, deviation = [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]
    photo = Image.open(tools.need_file(MODELS / "photos/chelsea.png")).convert("RGB")
    for size in [(451, 300), (640, 427)]:
        pixels = (np.asarray(photo.resize(size)) / 255 - mean) / deviation
        logits, _ = pair.run({"pixels": pixels.transpose(2, 0, 1)[None].astype(np.float32)})
        assert cat in logits[0].argmax(axis=1)


def test_distilgpt2_generates_with_its_cache_kept_as_state(engine):
    path = tools.need_file(EXPORTED / "distilgpt2.onnx")
    peer, (ids, tokens) = ort.InferenceSession(path), vocabulary("distilgpt2")
    caches = [port.name for port in peer.get_inputs()[1:]]
    state = {name.replace("past", "present"): name for name in caches}
    session = nnkiln.InferenceSession(
        path, engine=engine, state=state, dims={"past": (0, 64), "new": (1, 16)}
    )
    past, text = [np.zeros((1, 12, 0, 64), np.float32)] * len(caches), ""
    new = [ids[word] for word in ("The", "Ġpresident", "Ġof", "Ġthe", "ĠUnited")]
    for _ in range(20):
        feed = {"ids": np.array([new])}
        expected, *past = peer.run(None, feed | dict(zip(caches, past, strict=True)))
        (logits,) = session.run(None, feed)
        assert_close([logits], [expected], tolerance=1e-4)
        new = [logits[0, -1].argmax()]
        text += tokens[new[0]]
    assert text.startswith(" States")


def test_whisper_transcribes_speech(engine):
    ids, tokens = vocabulary("whisper")
    (audio,) = Pair("whisper_encoder", engine=engine).run(
        {"features": np.load(EXPORTED / "whisper.npy")}
    )
    decoder = Pair("whisper", engine=engine)
    said = [
        ids[f"<|{word}|>"] for word in ("startoftranscript", "en", "transcribe", "notimestamps")
    ]
    while len(said) < 30 and said[-1] != ids["<|endoftext|>"]:
        said.append(decoder.run({"ids": np.array([said]), "audio": audio})[0].argmax())
    assert "How do I get to Dublin?" in "".join(tokens[number] for number in said[4:])
