"""Bad usage, models and inputs end in a status and a message that helps."""

import os
import resource
from pathlib import Path

import numpy as np
import onnx
import pytest

import nnkiln
from graphs import Graph, assert_close, difference, save_with_external_data, small_network
from tools import cli, contents


@pytest.fixture(autouse=True)
def workplace(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    g = small_network(declared=["batch", 3, 8, 8])
    g.save(Path("net.onnx"))
    np.save("x", g.feed["x"])


def fails(command, *parts, status=1, **options):
    result = cli(*command.split(), status=status, **options)
    assert result.stdout == "" and result.stderr.startswith("nnkiln: ")
    assert [part for part in parts if part not in result.stderr] == [], result.stderr


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("", "name a command"),
        ("frobnicate", "frobnicate"),
        ("run", "name a model"),
        ("run net.onnx --fast", "--fast"),
        ("run net.onnx --threads", "needs a value"),
        ("run net.onnx --threads 0", "from 1 to"),
        ("run net.onnx --threads 99999999999999999999", "--threads"),
        ("run net.onnx --engine gpu", "gpu"),
        ("run net.onnx --weights c", "not an option of run"),
        ("compile net.onnx", "-o"),
        ("compile net.onnx net.onnx -o c", "both be called"),
        ("compile net.onnx net.onnx -o m.nnk", "one model"),
        ("compile net.onnx -o c --name 9lives", "9lives"),
        ("compile net.onnx -o c --name ../up", "../up"),
        ("compile net.onnx -o c --target z80", "z80"),
        ("inspect net.onnx --shape x=1x3x", "--shape"),
        ("inspect net.onnx --shape x=1x3", "rank"),
        ("inspect net.onnx --shape x=1x4x8x8", "declares"),
        ("inspect net.onnx --shape z=1", "no input 'z'"),
        ("inspect net.onnx --dim batch=-1", "--dim"),
        ("inspect net.onnx --dim batch=5..2", "in order"),
        ("inspect net.onnx --dim seq=4", "'seq'"),
        ("inspect net.onnx --pin z=1", "no input 'z'"),
    ],
)
def test_bad_usage(command, message):
    fails(command, message, status=2)
    assert sorted(contents(Path())) == ["net.onnx", "x.npy"]


@pytest.mark.parametrize(
    "data", [b"", b"hello\n", b"<!DOCTYPE html>", b"\0" * 99, b"\xff" * 99, b"PK\3\4", b"\x93NUMPY"]
)
def test_not_a_model(data):
    Path("bad.onnx").write_bytes(data)
    fails("inspect bad.onnx", "bad.onnx")


def test_not_a_file():
    Path("folder").mkdir()
    fails("inspect absent.onnx", "absent.onnx", "No such file")
    fails("inspect folder", "folder")


def saved(suffix):
    nnkiln.compile("net.onnx", "net.nnk")
    return Path(f"net.{suffix}").read_bytes()


@pytest.mark.parametrize("suffix", ["onnx", "nnk"])
def test_every_truncation(suffix):
    data = saved(suffix)
    for length in range(1, len(data)):
        with pytest.raises(nnkiln.Error, match="truncated" if length > 8 else "ONNX|truncated"):
            nnkiln.InferenceSession(data[:length])
    Path("cut").write_bytes(data[: len(data) // 2])
    fails("run cut x.npy", "cut", "truncated")


@pytest.mark.parametrize("suffix", ["onnx", "nnk"])
def test_a_damaged_byte_is_an_error_or_another_model(suffix):
    data, feed, refused = saved(suffix), {"x": np.load("x.npy")}, 0
    for position in range(len(data)):
        damaged = bytearray(data)
        damaged[position] ^= 1 << position % 8
        try:
            nnkiln.InferenceSession(damaged).run(None, feed)
        except nnkiln.Error:
            refused += 1
    assert refused > 100


def test_unsupported_operators_are_listed_together():
    g = Graph()
    x = g.Frobnicate(g.input(2), domain="org.example")
    g.output(g.Twiddle(g.Relu(x), domain="org.example")).save(Path("odd.onnx"))
    fails("inspect odd.onnx", "odd.onnx", "Frobnicate", "Twiddle", "org.example")


@pytest.mark.parametrize(
    ("node", "parts"),
    [
        (lambda g, x, **k: g.MatMul(x, g.normal(4, 5), **k), ["MatMul", "[2,3]", "[4,5]"]),
        (lambda g, x, **k: g.Add(x, g.normal(4), **k), ["Add", "[2,3]", "[4]"]),
        (lambda g, x, **k: g.Reshape(x, [5], **k), ["Reshape", "[2,3]"]),
        (lambda g, x, **k: g.Softmax(x, axis=2, **k), ["Softmax", "axis"]),
        (lambda g, x, **k: g.Transpose(x, perm=[0, 0], **k), ["Transpose"]),
        (lambda g, x, **k: g.Add(x, "ghost", **k), ["Add", "ghost"]),
        (lambda g, x, **k: g.Add(x, **k), ["Add"]),
    ],
)
def test_an_invalid_node_is_named(node, parts):
    g = Graph()
    g.output(node(g, g.input(2, 3), name="culprit")).save(Path("bad.onnx"))
    fails("inspect bad.onnx", "bad.onnx", "culprit", *parts)


def test_opset_from_the_future():
    g = Graph(opset=999)
    g.output(g.Relu(g.input(2))).save(Path("new.onnx"))
    fails("inspect new.onnx", "opset 999")


@pytest.mark.parametrize(
    ("inputs", "parts"),
    [
        ("", ["'x' is missing"]),
        ("z=x.npy", ["no input 'z'", "'x'"]),
        ("x.npy x.npy", ["too many"]),
        ("x=x.npy x=x.npy", ["twice"]),
        ("absent.npy", ["absent.npy"]),
        ("small.npy", ["'x'", "[1,3,8]", "[batch,3,8,8]"]),
        ("text.npy", ["text.npy", "not a number"]),
        ("x.npy --dim batch=2..4", ["'batch' is 1", "2..4"]),
    ],
)
def test_bad_inputs(inputs, parts):
    np.save("small", np.zeros((1, 3, 8), np.float32))
    np.save("text", ["a"])
    fails(f"run net.onnx {inputs} -o out", *parts)
    assert not Path("out").exists()


@pytest.mark.parametrize("value", [0.5, 300, -1, np.nan])
def test_a_value_that_the_input_type_cannot_hold(value):
    g = Graph()
    g.output(g.Identity(g.input(value=np.uint8([1])))).save(Path("bytes.onnx"))
    np.save("value", [value])
    fails("run bytes.onnx value.npy", "uint8", "cannot hold")


@pytest.mark.parametrize("suffix", ["npy", "npz", "pb"])
def test_truncated_tensor_files(suffix):
    np.savez_compressed("x", x=np.load("x.npy"))
    onnx.save_tensor(onnx.numpy_helper.from_array(np.load("x.npy")), "x.pb")
    data = Path(f"x.{suffix}").read_bytes()
    for length in 0, 1, 3, 7, 9, 40, 127, 128, len(data) - 1:
        Path("cut").write_bytes(data[:length])
        fails("run net.onnx cut", "cut")


@pytest.fixture
def external():
    Path("model").mkdir()
    g = small_network()
    path = save_with_external_data(g, Path("model/net.onnx"))
    assert_close(nnkiln.InferenceSession(path).run(None, g.feed), g.by_ort())
    return path


def test_missing_external_data(external):
    with pytest.raises(nnkiln.Error, match="by its path"):
        nnkiln.InferenceSession(external.read_bytes())
    os.truncate("model/weights.bin", 100)
    fails(f"inspect {external}", "weights.bin", "truncated")
    Path("model/weights.bin").unlink()
    fails(f"inspect {external}", "weights.bin")


@pytest.mark.parametrize("location", ["../outside.bin", "{}/outside.bin", "link.bin"])
def test_external_data_stays_in_the_models_folder(location, external, tmp_path):
    Path("model/weights.bin").rename("outside.bin")
    Path("model/link.bin").symlink_to("../outside.bin")
    model = onnx.load(external, load_external_data=False)
    for tensor in model.graph.initializer:
        (entry,) = (entry for entry in tensor.external_data if entry.key == "location")
        entry.value = location.format(tmp_path)
    external.write_bytes(model.SerializeToString())
    fails(f"inspect {external}", "outside the model's folder")


def limit_file_size():
    resource.setrlimit(resource.RLIMIT_FSIZE, (130, 130))


@pytest.mark.parametrize(
    "command", ["compile {} -o out --name m", "compile {} -o out/m.nnk", "run {} x.npy -o out"]
)
def test_earlier_output_survives_a_failure(command):
    Path("out").mkdir()
    Path("bad.onnx").write_text("not a model")
    cli(*command.format("net.onnx").split())
    before = contents(Path("out"))
    fails(command.format("bad.onnx"), "bad.onnx")
    small_network(seed=1).save(Path("other.onnx"))
    fails(command.format("other.onnx"), "out/", preexec_fn=limit_file_size)
    assert contents(Path("out")) == before


def test_output_folder_is_a_file():
    before = contents(Path())
    fails("compile net.onnx -o x.npy", "x.npy")
    assert contents(Path()) == before


def test_c_engine_without_a_compiler():
    difference().save(Path("sub.onnx"))
    environment = os.environ | {"CC": "absent-cc", "NNKILN_CACHE": "cache"}
    fails("bench sub.onnx --engine c", "absent-cc", env=environment)
