"""Each subcommand and option, as a user types it."""

import json
from pathlib import Path

import numpy as np
import onnx
import pytest

import nnkiln
from graphs import Graph, assert_close, difference, small_network
from tools import cli

A, B = np.float32([[1, 2, 3], [4, 5, 6]]), np.float32([[0, 4, 1], [9, 2, 2]])


@pytest.fixture(autouse=True)
def workplace(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    difference().save(Path("sub.onnx"))
    g = small_network(declared=["batch", 3, "side", "side"])
    g.save(Path("net.onnx"))
    for name, value in {"a": A, "b": B, **g.feed}.items():
        np.save(name, value)


def report(command):
    return json.loads(cli(*command.split(), "--json").stdout)


def values(command):
    return report(command)["outputs"][0]["values"]


def test_version_and_overview():
    assert cli("--version").stdout == f"nnkiln {nnkiln.__version__}\n"
    assert {"compile", "run", "bench", "inspect"} <= set(cli("--help").stdout.split())


@pytest.mark.parametrize(
    ("command", "option"),
    [("compile", "--weights"), ("run", "--engine"), ("bench", "--runs"), ("inspect", "--graph")],
)
def test_help(command, option):
    assert option in cli(command, "--help").stdout


def test_compile_reports_what_the_header_says():
    (model,) = report("compile net.onnx -o c --name kws --shape x=1x3x8x8 --threads 3")["models"]
    header = Path("c/kws.h").read_text()
    assert model["name"] == "kws" and model["weight_bytes"] >= 4 * (8 * 27 + 8 + 8 * 5 + 5)
    assert f"#define KWS_ARENA_BYTES {model['arena_bytes']}\n" in header
    assert "#define KWS_THREADS 3\n" in header


def test_compile_fixes_the_batch_and_says_so():
    assert "'batch' is fixed at 1" in cli("compile", "net.onnx", "-o", "c").stderr
    assert "[1, 3, side, side]" in Path("c/net.h").read_text()
    assert cli("compile", "net.onnx", "-o", "c", "--dim", "batch=any").stderr == ""
    assert "[batch, 3, side, side]" in Path("c/net.h").read_text()


def test_compile_names_models_after_their_files():
    difference().save(Path("2 fast.v1.onnx"))
    cli("compile", "sub.onnx", "2 fast.v1.onnx", "-o", "deep/c")
    assert Path("deep/c/sub.h").exists() and Path("deep/c/model_2_fast_v1.h").exists()


@pytest.mark.parametrize(
    ("target", "sets"),
    [
        ("generic", {"generic"}),
        ("x86-64", {"generic", "avx2", "avx512"}),
        ("x86-64-v4", {"avx512"}),
        ("aarch64", {"neon"}),
    ],
)
def test_compile_for_a_target(target, sets):
    cli("compile", "net.onnx", "-o", "c", "--target", target)
    known = ("generic", "avx2", "avx512", "neon")
    assert {name for name in known if Path(f"c/net_{name}.c").exists()} == sets


def test_a_module_is_recognised_by_its_content():
    assert report("compile net.onnx -o net.nnk")["output"] == "net.nnk"
    cli("compile", "net.nnk", "-o", "again.nnk")
    assert Path("again.nnk").read_bytes() == Path("net.nnk").read_bytes()
    Path("net.nnk").rename("disguised.onnx")
    assert values("run disguised.onnx x.npy") == values("run net.onnx x.npy")
    assert report("compile disguised.onnx -o c")["models"][0]["layers"] > 0


@pytest.mark.parametrize(
    "options",
    [
        "",
        "--threads 2",
        "--no-optimize",
        "--target generic",
        "--dim side=4..8",
        pytest.param("--engine c", marks=pytest.mark.toolchain),
    ],
)
def test_run(options):
    (output,) = report(f"run net.onnx x.npy -o out {options}")["outputs"]
    assert (output["name"], output["type"], output["shape"]) == ("y", "float32", [1, 5])
    saved = np.load("out/y.npy")
    assert_close([saved], small_network().by_ort())
    np.testing.assert_array_equal(np.float32(output["values"]), saved[0])


def test_run_prints_values():
    assert cli("run", "sub.onnx", "a.npy", "b.npy").stdout == "y: float32[2,3]\n  1 -2 2 -5 3 4\n"


@pytest.mark.parametrize(
    "inputs",
    [
        "b=b.npy a=a.npy",
        "b=b.npy a.npy",
        "named.npz",
        "compressed.npz",
        "ordered.npz",
        "b.pb a.pb",
        "a.npy --pin b=b.npy",
    ],
)
def test_ways_to_give_inputs(inputs):
    np.savez("named", b=B, a=A)
    np.savez_compressed("compressed", b=B, a=A)
    np.savez("ordered", A, B)
    onnx.save_tensor(onnx.numpy_helper.from_array(A, "a"), "a.pb")
    onnx.save_tensor(onnx.helper.make_tensor("b", 1, B.shape, B.ravel().tolist()), "b.pb")
    assert values(f"run sub.onnx {inputs}") == (A - B).ravel().tolist()


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("dtype", ["<f4", ">f4", "<f8", ">f8", "<f2", ">i2", "u1", "<i8"])
def test_npy_layouts(dtype, order):
    np.save("a", A.astype(dtype, order))
    assert values("run sub.onnx a.npy b.npy") == (A - B).ravel().tolist()


@pytest.mark.parametrize(
    "value", [np.int64(-(2**62) - 1), np.bool_([1, 0]), np.zeros((0, 2), "f4"), np.float16([0.1])]
)
def test_outputs_keep_their_type_and_shape(value):
    g = Graph()
    g.output(g.Identity(g.input(value=value), outputs=["y"])).save(Path("same.onnx"))
    np.save("value", value)
    cli("run", "same.onnx", "value.npy", "-o", "out")
    assert_close([np.load("out/y.npy")], [value], tolerance=0)


def test_output_names_stay_inside_the_folder():
    g = Graph()
    x, names = g.input(value=A), ["../up", "a/b", "a_b", "A_B", ".."]
    g.output(*(g.Add(x, float(i), outputs=[name]) for i, name in enumerate(names)))
    g.save(Path("names.onnx"))
    files = [Path(entry["file"]) for entry in report("run names.onnx a.npy -o out")["outputs"]]
    assert sorted(files) == sorted(Path("out").iterdir())
    assert_close([np.load(file) for file in files], [A + i for i in range(len(names))])


def test_json_is_valid_with_values_that_are_not_finite():
    np.save("a", np.float32([[np.nan, np.inf, -np.inf], [9, 2, 2]]))
    text = cli("run", "sub.onnx", "a.npy", "b.npy", "--json").stdout
    assert json.loads(text, parse_constant=pytest.fail)["outputs"][0]["values"][3:] == [0, 0, 0]


def test_pinned_numbers():
    g = Graph()
    x = g.Reshape(g.input(value=A), g.input(value=[1, 6], name="shape"))
    g.output(g.Mul(x, g.input(name="gain"))).save(Path("pins.onnx"))
    (output,) = report("run pins.onnx a.npy --pin shape=3,2 --pin gain=-0.5")["outputs"]
    assert (output["shape"], output["values"]) == ([3, 2], (A / -2).ravel().tolist())


def test_bench():
    result = report("bench net.onnx --runs 3 --profile --shape x=2x3x8x8 --target generic")
    assert (result["runs"], result["engine"], result["instruction_set"]) == (3, "vm", "generic")
    assert result["inputs"] == [{"name": "x", "shape": [2, 3, 8, 8]}]
    assert 0 < result["min_ms"] <= result["median_ms"] <= result["p90_ms"]
    (stem,) = (layer for layer in result["layers"] if layer["kernel"] == "conv")
    assert "stem" in stem["name"] and stem["multiply_adds"] == 2 * 8 * 8 * 8 * 27
    assert stem["bytes"] >= 4 * (2 * 8 * 8 * (3 + 8) + 8 * 27)
    flops = 2 * stem["multiply_adds"] / (stem["ms"] / 1e3)
    assert stem["of_compute_limit"] == pytest.approx(flops / result["limits"]["flops"])
    assert stem["of_memory_limit"] > 0 and result["limits"]["reads"][0]["bytes_per_second"] > 0


def test_bench_on_given_inputs():
    text = cli("bench", "net.onnx", "x.npy", "--runs", 2, "--profile").stdout
    assert all(part in text for part in ("x [1,3,8,8]", "over 2 runs", "of arena", "stem"))


def test_inspect():
    result = report("inspect net.onnx --dim batch=2 --dim side=4..9 --graph --bytecode")
    assert result["inputs"] == [{"name": "x", "type": "float32", "shape": [2, 3, "side", "side"]}]
    assert result["outputs"] == [{"name": "y", "type": "float32", "shape": [2, 5]}]
    assert result["dimensions"] == [{"name": "side", "min": 4, "max": 9}]
    assert sum(result["kernels"].values()) == result["layers"]
    assert "= conv " in result["graph"] and "body:" in result["bytecode"]
    assert report("inspect net.onnx --no-optimize")["layers"] > result["layers"]


def test_inspect_as_text():
    text = cli("inspect", "net.onnx", "--graph", "--bytecode").stdout
    assert all(part in text for part in ("x: float32[batch,3,side,side]", "= conv ", "body:"))


@pytest.mark.parametrize("engine", ["vm", pytest.param("c", marks=pytest.mark.toolchain)])
def test_verify_agrees(engine):
    result = report(f"verify net.onnx x.npy --engine {engine}")
    assert result["agrees"] and "first_difference" not in result
    assert result["layers"][0]["name"] == "stem"


def test_verify_names_the_first_layer_that_parts():
    """Only the convolution rounds differently, so a tolerance of 0 makes it the fault."""
    g = Graph()
    x = g.Neg(g.input(1, 32, 20, 20), name="exact")
    g.output(g.Abs(g.Conv(x, g.normal(32, 32, 3, 3), name="rounded"), name="after"))
    g.save(Path("conv.onnx"))
    message = cli("verify", "conv.onnx", "--tolerance", "0", status=1).stderr
    assert "first part at node 'rounded' (Conv)" in message
