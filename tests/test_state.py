"""--state, and the streaming models."""

import wave
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnxruntime as ort
import pytest

import nnkiln
import tools
from graphs import BUILT_ENGINES, Graph, assert_close, run_ort
from suite import MODELS

ENGINES = ["vm", *BUILT_ENGINES]


def read_wav(path):
    with wave.open(str(tools.need_file(path))) as recording:
        return np.frombuffer(recording.readframes(recording.getnframes()), np.int16)


def cache_model():
    g = Graph()
    new = g.input(2, 1, 5, declared=[2, "new", 5], name="new")
    past = g.input(2, 0, 5, declared=[2, "past", 5], name="past")
    present = g.Concat(past, g.Relu(new), axis=1, outputs=["present"])
    return g.output(g.MatMul(new, g.Transpose(present, perm=[0, 2, 1])), present)


@pytest.mark.parametrize("engine", ENGINES)
def test_states_update_together_and_reset(engine):
    g = Graph()
    x, a, b, line = (g.input(3, name=name) for name in ("x", "a", "b", "line"))
    g.Identity(b, outputs=["next_a"]), g.Add(a, x, outputs=["next_b"])
    g.Slice(g.Concat(line, g.Slice(x, [0], [1]), axis=0), [1], [4], outputs=["next_line"])
    g.output("next_a", a, "next_b", line, "next_line")
    session = g.session(engine=engine, state={"next_a": "a", "next_b": "b", "next_line": "line"})
    assert [port.name for port in session.get_inputs() + session.get_outputs()] == [
        "x",
        "a",
        "line",
    ]
    for _ in range(2):
        seen = [session.run(None, {"x": np.full(3, i, np.float32)}) for i in range(1, 6)]
        assert [a[0] for a, _ in seen] == [0, 0, 1, 2, 4]
        assert seen[-1][1].tolist() == [2, 3, 4]
        session.reset()


@pytest.mark.parametrize("engine", ENGINES)
def test_a_cache_grows_in_place_up_to_its_bound(engine):
    g = cache_model()
    session = g.session(engine=engine, state={"present": "past"}, dims={"past": (0, 40)})
    assert "copy" not in g.instructions(state={"present": "past"}, dims={"past": (0, 40)})
    for lengths in ([3, 1, 1, 30, 4], [2]):
        g.feed["past"] = g.normal(2, 0, 5)
        for length in lengths:
            g.feed["new"] = g.normal(2, length, 5)
            scores, g.feed["past"] = g.by_ort()
            assert_close(session.run(None, {"new": g.feed["new"]}), [scores])
        with pytest.raises(nnkiln.Error, match="full state"):
            session.run(None, {"new": g.normal(2, 39, 5)})
        session.reset()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"state": {"present": "past"}}, r"bound it with --dim past\.1=0\.\.LIMIT"),
        ({"state": {"absent": "past"}}, "no output 'absent'"),
        ({"state": {"present": "absent"}}, "no input 'absent'"),
    ],
)
def test_bad_states_are_explained(options, message):
    with pytest.raises(nnkiln.Error, match=message):
        cache_model().session(dims={"new": 1}, **options)


def test_concurrent_calls_take_turns_on_one_state():
    g = Graph()
    g.output(g.Add(g.input(5000, name="count"), 1.0, outputs=["next"]), "count")
    session = g.session(state={"next": "count"})
    with ThreadPoolExecutor(4) as pool:
        counts = pool.map(lambda _: session.run(None, {})[0][-1], range(200))
    assert sorted(counts) == list(range(200))


@pytest.mark.parametrize("engine", ENGINES)
def test_silero_streams_its_recording(engine):
    path = tools.need_file(MODELS / "silero-vad/silero_vad.onnx")
    samples = np.pad(read_wav(MODELS / "silero-vad/test.wav"), (64, 0)).astype(np.float32) / 32768
    session = nnkiln.InferenceSession(path, engine=engine, state={"stateN": "state"})
    peer, state = ort.InferenceSession(path), np.zeros((2, 1, 128), np.float32)
    ours, theirs = [], []
    for start in range(0, len(samples) - 576, 512):
        feed = {"input": samples[None, start : start + 576], "sr": np.array(16000)}
        probability, state = peer.run(None, feed | {"state": state})
        ours += session.run(None, feed)
        theirs.append(probability)
    assert_close([np.array(ours)], [np.array(theirs)], tolerance=1e-4)
    assert 0.5 < np.mean(np.array(ours) > 0.5) < 0.95


def test_silero_serves_both_rates_and_any_batch():
    path = tools.need_file(MODELS / "silero-vad/silero_vad.onnx")
    g, session = Graph(), nnkiln.InferenceSession(path)
    for batch, rate, length in [(1, 16000, 576), (3, 8000, 288), (2, 16000, 576)]:
        feed = {
            "input": g.normal(batch, length),
            "state": g.normal(2, batch, 128),
            "sr": np.array(rate),
        }
        assert_close(session.run(None, feed), run_ort(path, feed), tolerance=1e-4)


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("file", ["gtcrn.onnx", "gtcrn_simple.onnx"])
def test_gtcrn_reproduces_its_makers_audio(file, engine):
    state = {f"{name}_cache_out": f"{name}_cache" for name in ("conv", "tra", "inter")}
    session = nnkiln.InferenceSession(
        tools.need_file(MODELS / "gtcrn" / file), engine=engine, state=state
    )
    noisy = np.pad(read_wav(MODELS / "gtcrn/mix.wav") / 32768, 256, "reflect")
    analysis, synthesis = np.sqrt(np.hanning(513)[:-1]), np.sqrt(np.hanning(512))
    audio, weights = np.zeros((2, len(noisy)))
    for start in range(0, len(noisy) - 511, 256):
        frame = slice(start, start + 512)
        spectrum = np.fft.rfft(noisy[frame] * analysis).astype(np.complex64)
        (clean,) = session.run(None, {"mix": spectrum.view(np.float32).reshape(1, 257, 1, 2)})
        audio[frame] += np.fft.irfft(clean.view(np.complex64).ravel()) * synthesis
        weights[frame] += synthesis**2
    expected = read_wav(MODELS / "gtcrn/enh_stream.wav")
    kept = slice(256, 256 + len(expected))
    assert np.abs(np.round(audio[kept] / weights[kept] * 32768) - expected).max() <= 2
