"""The Python package, which stands in for ONNX Runtime."""

import gc
import multiprocessing
import pickle
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from types import MappingProxyType

import numpy as np
import onnx
import onnxruntime
import pytest

import nnkiln
from graphs import Graph, assert_close, difference, heavy_product, run_ort, small_network

A, B = np.float32([[1, 2, 3], [4, 5, 6]]), np.float32([[0, 4, 1], [9, 2, 2]])


def ordinary_script(ort, path, x):
    options = ort.SessionOptions()
    options.intra_op_num_threads = 2
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_ENABLE_ALL
    options.execution_mode = ort.ExecutionMode.ORT_SEQUENTIAL
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    session = ort.InferenceSession(path, sess_options=options, providers=["CPUExecutionProvider"])
    ports = [(p.name, p.type, p.shape) for p in session.get_inputs() + session.get_outputs()]
    results = session.run([ports[1][0]], {ports[0][0]: x}, ort.RunOptions())
    return (ports, session.get_providers(), ort.get_device(), type(results)), results


def test_an_ordinary_script_runs_unchanged(tmp_path):
    g = small_network(declared=["batch", 3, 8, 8])
    path = str(g.save(tmp_path / "model.onnx"))
    ours, theirs = (ordinary_script(ort, path, g.feed["x"]) for ort in (nnkiln, onnxruntime))
    assert ours[0] == theirs[0]
    assert_close(ours[1], theirs[1])


@pytest.mark.parametrize("dtype", ["?", "i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8", "f2", "f8"])
def test_types_match_onnx_runtime(dtype):
    g = Graph()
    g.output(g.Transpose(g.input(value=B.astype(dtype)))).check()
    theirs = onnxruntime.InferenceSession(g.bytes())
    assert g.session().get_outputs()[0].type == theirs.get_outputs()[0].type


def test_outputs_by_name():
    g = Graph()
    x = g.input(value=A)
    session = g.output(g.Neg(x, outputs=["minus"]), g.Add(x, x, outputs=["twice"])).session()
    assert_close(session.run(["twice", "minus"], g.feed), [2 * A, -A])
    assert_close(session.run([], MappingProxyType(g.feed)), [-A, 2 * A])


def test_session_options_take_effect():
    g = small_network(declared=["batch", 3, 8, 8])
    options = nnkiln.SessionOptions()
    options.add_free_dimension_override_by_name("batch", 4)
    options.graph_optimization_level = nnkiln.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = nnkiln.InferenceSession(g.bytes(), options)
    assert session.get_outputs()[0].shape == [4, 5]
    assert session.graph() == g.session(dims={"batch": 4}, optimize=False).graph()
    assert session.graph() != g.session(dims={"batch": 4}).graph()


@pytest.mark.parametrize("form", ["path", "str", "bytes", "bytearray", "memoryview"])
@pytest.mark.parametrize("name", ["modèle.onnx", "model.nnk"])
def test_forms_of_a_model(name, form, tmp_path):
    g = small_network()
    nnkiln.compile(g.save(tmp_path / "modèle.onnx"), tmp_path / "model.nnk")
    path = tmp_path / name
    data = bytearray(path.read_bytes())
    forms = {"path": path, "str": str(path), "bytes": bytes(data), "bytearray": data}
    session = nnkiln.InferenceSession(forms.get(form, memoryview(data)))
    path.unlink()
    data[:] = bytes(len(data))
    assert_close(session.run(None, g.feed), g.by_ort())


@pytest.mark.parametrize(
    "value",
    [
        pytest.param(A.tolist(), id="list"),
        pytest.param(np.asfortranarray(A), id="fortran"),
        pytest.param(A.repeat(2, 1)[:, ::2], id="strided"),
        pytest.param(A[::-1].copy()[::-1], id="reversed"),
        pytest.param(A.astype(">f4"), id="big-endian"),
        pytest.param(np.frombuffer(b"\0" + A.tobytes(), "f4", offset=1).reshape(2, 3), id="odd"),
    ],
)
def test_forms_of_an_input(value):
    assert_close(difference().session().run(None, {"b": B, "a": value}), [A - B])


def test_results_are_the_callers_own():
    g = Graph()
    x = g.input(value=A.copy())
    session = g.output(x, g.Neg(x), g.constant(B)).session()
    for array in session.run(None, g.feed):
        array.fill(0)
    results = session.run(None, g.feed)
    session.run(None, {x: B})
    del session
    gc.collect()
    assert_close([g.feed[x], *results], [A, A, -A, B])


def test_calls_keep_no_references():
    session, a = difference().session(), A.copy()
    before = sys.getrefcount(a)
    session.run(None, {"a": a, "b": a})
    with pytest.raises(nnkiln.Error):
        session.run(None, {"a": a, "b": B.T})
    assert sys.getrefcount(a) == before


def test_pins():
    session = difference().session(pins={"b": B.tolist()})
    assert [port.name for port in session.get_inputs()] == ["a"]
    assert_close(session.run(None, {"a": A}), [A - B])


@pytest.mark.parametrize("engine", ["vm", pytest.param("c", marks=pytest.mark.toolchain)])
def test_concurrent_calls(engine):
    g = small_network(declared=[1, 3, "side", "side"])
    session = g.session(engine=engine, threads=2, target="generic")
    feeds = [{"x": g.normal(1, 3, side, side)} for side in (5, 90, 33, 64)]
    expected = [run_ort(g.bytes(), feed) for feed in feeds]
    with ThreadPoolExecutor(4) as pool:
        for i, results in enumerate(pool.map(lambda feed: session.run(None, feed), feeds * 25)):
            assert_close(results, expected[i % 4])


def test_runs_release_the_gil():
    g = heavy_product()
    session, go, seen = g.session(), threading.Event(), []
    other = threading.Thread(target=lambda: seen.append(go.wait()))
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1000)  # so that only a call that releases the GIL lets the other run
    try:
        other.start()
        go.set()
        released = any(session.run(None, g.feed) and seen for _ in range(2000))
    finally:
        sys.setswitchinterval(interval)
        other.join()
    assert released


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize("engine", ["vm", pytest.param("c", marks=pytest.mark.toolchain)])
def test_threads_survive_fork(engine):
    g = heavy_product()
    sessions, expected = [g.session(engine=engine, threads=2, target="generic")], g.by_ort()

    def run():
        assert_close(sessions[0].run(None, g.feed), expected)

    run()
    child = multiprocessing.get_context("fork").Process(target=lambda: (run(), sessions.clear()))
    child.start()
    child.join(60)
    child.kill()
    assert child.exitcode == 0
    run()


def test_compile(tmp_path):
    model = small_network(declared=["batch", 3, 8, 8]).bytes()
    result = nnkiln.compile(model, str(tmp_path / "c"), name="kws")
    assert f"KWS_ARENA_BYTES {result.arena_bytes}\n" in (result.path / "kws.h").read_text()
    assert len(result.notes) == 1 and "'batch' is fixed at 1" in result.notes[0]
    module = nnkiln.compile(model, tmp_path / "kws.nnk")
    assert (module.notes, module.arena_bytes) == ([], None)
    assert nnkiln.InferenceSession(module.path).get_inputs()[0].shape == ["batch", 3, 8, 8]


@pytest.mark.parametrize(
    ("names", "feed", "message"),
    [
        (None, {"a": A}, "'b'"),
        (None, {"a": A, "b": B, "c": B}, "no input 'c'"),
        (None, {"a": A, "b": B.T}, r"\[3,2\].*\[2,3\]"),
        (None, {"a": A, "b": B.astype(np.float64)}, "float64.*float32"),
        (None, {"a": A, "b": B.astype(np.complex64)}, "'b'"),
        (None, {"a": A, "b": "text"}, "'b'"),
        (None, {"a": A, "b": None}, "'b'"),
        (None, {"a": A, "b": [[1], [2, 3]]}, "'b'"),
        (None, {"a": A, "b": np.zeros([1] * 9, np.float32)}, "'b'"),
        (["z"], {"a": A, "b": B}, "no output 'z'"),
    ],
)
def test_bad_calls(names, feed, message):
    session = difference().session()
    with pytest.raises(nnkiln.Error, match=message):
        session.run(names, feed)
    assert_close(session.run(None, {"a": A, "b": B}), [A - B])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"engine": "gpu"}, "gpu"),
        ({"target": "z80"}, "z80"),
        ({"threads": 0}, "threads"),
        ({"threads": 10**6}, "threads"),
        ({"dims": {"n": 0}}, "'n'"),
        ({"shapes": {"a": (2, 4)}}, "'a'"),
        ({"shapes": {"a": [1] * 9}}, "rank|'a'"),
        ({"pins": {"a": "text"}}, "'a'"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(nnkiln.Error, match=message):
        difference().session(**options)


@pytest.mark.parametrize("model", [None, 3, b"", "absent.onnx", "a\0b"])
def test_bad_models(model):
    with pytest.raises(nnkiln.Error):
        nnkiln.InferenceSession(model)


def test_a_session_pickles_with_its_options(tmp_path, monkeypatch):
    g = Graph()
    g.output(g.Add(g.input(3, name="x"), g.input(3, name="y"))).save(tmp_path / "m.onnx")
    monkeypatch.chdir(tmp_path)
    for model in "m.onnx", memoryview(g.bytes()):
        session = nnkiln.InferenceSession(model, target="generic", pins={"y": g.feed["y"]})
        with monkeypatch.context() as elsewhere:
            elsewhere.chdir(tmp_path.parent)
            copy = pickle.loads(pickle.dumps(session))
        assert copy.instruction_set == "generic"
        assert_close(copy.run(None, {"x": g.feed["x"]}), g.by_ort())


def test_state_is_never_dropped_by_pickling():
    g = Graph()
    g.output(g.Add(g.input(1, name="count"), 1.0, outputs=["next"]), "count")
    session = g.session(state={"next": "count"})
    session.run(None, {})
    with pytest.raises(nnkiln.Error, match="call reset"):
        pickle.dumps(session)
    session.reset()
    copy = pickle.loads(pickle.dumps(session))
    assert [copy.run(None, {})[0][0] for _ in range(2)] == [0, 1]


def test_metadata_is_onnx_runtimes(tmp_path):
    g = Graph()
    model = g.output(g.Neg(g.input(1))).model()
    model.producer_name, model.domain, model.doc_string, model.model_version = "p", "d", "é", 7
    model.graph.doc_string = "g"
    onnx.helper.set_model_props(model, {"character": "一\n二\n", "empty": ""})
    ours, theirs = (
        r.InferenceSession(model.SerializeToString()).get_modelmeta() for r in (nnkiln, onnxruntime)
    )
    assert vars(ours) == {field: getattr(theirs, field) for field in vars(ours)}
    module = nnkiln.compile(model.SerializeToString(), tmp_path / "m.nnk").path
    assert nnkiln.InferenceSession(module).get_modelmeta().custom_metadata_map == {}
