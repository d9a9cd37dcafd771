"""The OpenCL engine and target as users meet them: devices, the cache, the tuner, errors and C."""

import json
import multiprocessing
import os
import re
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import nnkiln
import test_control
import test_state
import tools
from graphs import Graph, assert_close, difference, run_ort, small_network
from opencl_tools import command, report, run, split_of, under_oclgrind, under_spy


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("NNKILN_CACHE", str(tmp_path / "cache"))
    monkeypatch.delenv("NNKILN_OPENCL_CACHE")
    return tmp_path / "cache"


def mixed():
    """A running sum, which only the CPU has, between two layers of the device."""
    g = Graph()
    return g.output(g.Neg(g.CumSum(g.Exp(g.input(5, 20)), np.int64(1), name="running")))


def calls_in(log):
    return log.read_text().split()


def test_devices_are_listed():
    (listed, *_), (device, *_) = (
        json.loads(tools.cli("devices", "--json").stdout)["devices"],
        nnkiln.devices(),
    )
    assert (listed["name"], listed["memory_bytes"] > 0) == (device.name, True)
    assert sum(device.is_default for device in nnkiln.devices()) == 1
    assert device.name in tools.cli("devices").stdout
    tools.cli("devices", "--threads", "2", status=2)


def test_a_device_is_chosen_by_number_or_by_name(monkeypatch):
    g, name = difference(), nnkiln.devices()[0].name
    for wish in 0, "0", name[1:-1].upper():
        assert g.session(engine="opencl", device=wish).instruction_set == name
    for wish in 99, "no such thing":
        with pytest.raises(nnkiln.Error, match=f"no OpenCL device matches '{wish}'"):
            g.session(engine="opencl", device=wish)
    monkeypatch.setenv("NNKILN_OPENCL_DEVICE", "99")
    with pytest.raises(nnkiln.Error, match="matches '99'"):
        g.session(engine="opencl")


@pytest.mark.parametrize(
    ("variable", "value", "message"),
    [
        ("NNKILN_OPENCL_LIBRARY", "libabsent.so", "cannot load the OpenCL library 'libabsent.so'"),
        ("NNKILN_OPENCL_LIBRARY", "libm.so.6", "lacks clGetPlatformIDs"),
        ("OCL_ICD_VENDORS", "/nowhere", "there is no OpenCL device"),
    ],
)
def test_without_opencl_only_that_engine_fails(variable, value, message, tmp_path):
    model, variables = difference().save(tmp_path / "model.onnx"), os.environ | {variable: value}
    assert message in command("bench", model, variables=variables, status=1).stderr
    assert message in tools.cli("devices", env=variables, status=1).stderr
    tools.cli("bench", model, "--runs", "1", env=variables)
    tools.cli("compile", model, "--target", "opencl", "-o", tmp_path / "c", env=variables)


def test_a_failed_build_shows_the_drivers_log(tmp_path):
    _, log = run(difference(), tmp_path, variables=under_spy(suffix="#error no luck\n"), status=1)
    assert "failed to build the kernels" in log and "no luck" in log


@pytest.mark.toolchain
def test_too_little_device_memory(tmp_path):
    g, small = Graph(), under_oclgrind() | {"OCLGRIND_GLOBAL_MEM_SIZE": "100000"}
    g.output(g.MatMul(g.input(1, 200), g.normal(200, 208)))
    message = "too little device memory for the weights: it takes 166400 bytes"
    assert message in run(g, tmp_path, variables=small, status=1)[1]
    g = Graph()
    g.output(g.ReduceSum(g.Softmax(g.Add(g.input(300, 1), g.input(1, 300)))))
    assert (
        "too little device memory for the arena" in run(g, tmp_path, variables=small, status=1)[1]
    )


@pytest.mark.toolchain
@pytest.mark.parametrize("code", [-4, -30])
def test_any_call_may_fail(code, cache, tmp_path):
    """The command then gives an error or the right answer."""
    g, failed = mixed(), 0
    run(g, tmp_path)
    expected, _ = run(g, tmp_path, variables=under_spy(log=tmp_path / "log"))
    calls = [
        name for name in calls_in(tmp_path / "log") if not name.startswith(("Release", "Retain"))
    ]
    for number in range(1 + (code == -4), len(calls) + 1, 2):
        results, log = run(g, tmp_path, variables=under_spy(fail=number, code=code), status=None)
        assert (
            ("OpenCL" in log or "device memory" in log)
            if not results
            else np.array_equal(results, expected)
        ), calls[number - 1]
        failed += not results
    assert failed > len(calls) / 6


def test_options_that_do_not_suit_opencl(tmp_path):
    model = difference().save(tmp_path / "model.onnx")
    module = nnkiln.compile(model, tmp_path / "model.nnk").path
    assert "needs the source model" in command("bench", module, status=2).stderr
    assert (
        "needs the source model"
        in tools.cli("compile", module, "--target", "opencl", "-o", tmp_path / "c", status=2).stderr
    )
    for option in "--target=generic", "--target=cortex-m4", "--io=arena", "--ram-limit=1M":
        command("bench", model, option, status=2)
    for option in "--tune", "--device=0":
        tools.cli("bench", model, option, status=2)


def test_inspect_shows_the_split_and_its_transfers(tmp_path):
    split = split_of(mixed(), tmp_path)
    assert split["kernels"] == {"map": 2}
    assert split["cpu_layers"] == [
        {
            "layer": 1,
            "name": "running",
            "operator": "accumulate",
            "from_device_bytes": 400,
            "to_device_bytes": 400,
        }
    ]
    assert re.search(
        r"accumulate +400 bytes from the device, +400 bytes back +running",
        command("inspect", tmp_path / "model.onnx").stdout,
    )
    mixed().check(engine="opencl")


def test_a_run_waits_once_and_allocates_nothing(tmp_path):
    model = small_network(declared=["n", 3, "h", "w"]).save(tmp_path / "model.onnx")
    command("bench", model, "--runs", "3", variables=under_spy(log=tmp_path / "log"))
    calls = " ".join(name for name in calls_in(tmp_path / "log") if name != "SetKernelArg")
    assert (
        calls.count(f"Finish EnqueueWriteBuffer {'EnqueueNDRangeKernel ' * 4}EnqueueReadBuffer")
        == 4
    )


def test_every_object_is_released(tmp_path):
    model = small_network().save(tmp_path / "model.onnx")
    command("bench", model, "--runs", "2", "--profile", variables=under_spy(log=tmp_path / "log"))
    calls = calls_in(tmp_path / "log")
    for kind in "Context", "CommandQueue", "Program", "Kernel", "MemObject":
        makers = (f"Create{kind}", f"Retain{kind}") + ("CreateBuffer",) * (kind == "MemObject")
        assert sum(call.startswith(makers) for call in calls) == calls.count(f"Release{kind}") > 0


def test_new_shapes_build_nothing(tmp_path, monkeypatch):
    for name, value in under_spy(log=tmp_path / "log").items():
        monkeypatch.setenv(name, value)
    g = Graph()
    x = g.Conv(
        g.input(1, 32, 8, 8, declared=["n", 32, "h", "w"]),
        g.normal(32, 32, 3, 3, scale=0.1),
        auto_pad="SAME_UPPER",
    )
    session = g.output(g.Resize(x, "", [1.0, 1.0, 1.5, 2.0], mode="linear")).session(
        engine="opencl"
    )
    for shape in (1, 32, 8, 8), (3, 32, 1, 5), (2, 32, 91, 97), (1, 32, 8, 8):
        feed = {"x0": g.normal(*shape)}
        assert_close(session.run(None, feed), run_ort(g.bytes(), feed))
    assert calls_in(tmp_path / "log").count("BuildProgram") == 1
    assert "winograd" in split_of(g, tmp_path)["kernels"]


def test_a_warm_start_builds_nothing(cache, tmp_path):
    model = small_network().save(tmp_path / "model.onnx")
    assert report("bench", model, "--runs", "1")["built"]
    fresh = under_spy(log=tmp_path / "log") | {"POCL_CACHE_DIR": str(tmp_path / "pocl")}
    assert not report("bench", model, "--runs", "1", variables=fresh)["built"]
    assert "CreateProgramWithSource" not in calls_in(tmp_path / "log")
    assert report("bench", model, "--runs", "1", variables={"NNKILN_OPENCL_LANES": "4"})["built"]
    assert report("bench", difference().save(model), "--runs", "1")["built"]


@pytest.mark.parametrize(
    "damage",
    [
        lambda data: b"",
        lambda data: data[:-1],
        lambda data: data + b"x",
        lambda data: data[:99] + bytes([data[99] ^ 1]) + data[100:],
        lambda data: b"\xff" * len(data),
    ],
)
def test_a_damaged_cache_is_rebuilt(damage, cache, tmp_path):
    g = difference()
    run(g, tmp_path)
    (binary,) = cache.iterdir()
    binary.write_bytes(damage(binary.read_bytes()))
    assert [report("bench", tmp_path / "model.onnx", "--runs", "1")["built"] for _ in range(2)] == [
        True,
        False,
    ]
    assert_close(run(g, tmp_path)[0], g.by_ort())


@pytest.mark.toolchain
@pytest.mark.parametrize("lanes", ["4", "16"])
def test_tuning_is_cached_and_changes_no_result(lanes, cache, tmp_path, monkeypatch):
    monkeypatch.setenv("NNKILN_OPENCL_LANES", lanes)
    g = Graph()
    model = g.output(g.Softmax(g.MatMul(g.input(23, 70), g.normal(70, 50)))).save(
        tmp_path / "model.onnx"
    )
    assert not report("bench", model, "--runs", "1")["tuned"]
    session = g.session(engine="opencl")
    session.tune(g.feed)
    assert_close(session.run(None, g.feed), g.by_ort())
    later = report("bench", model, "--runs", "1")
    assert (later["tuned"], later["built"]) == (True, False)
    (tuning,) = cache.glob("*.tuning")
    tuning.write_bytes(tuning.read_bytes()[:-4] + b"\x40\0\0\x40")
    assert not report("bench", model, "--runs", "1")["tuned"]
    command("bench", model, "--runs", "1", "--tune")
    assert report("bench", model, "--runs", "1")["tuned"]


def test_a_profile_names_each_layers_kernel(tmp_path):
    layers = report("bench", mixed().save(tmp_path / "model.onnx"), "--runs", "3", "--profile")[
        "layers"
    ]
    assert [layer["kernel"] for layer in layers] == ["map", "accumulate", "map"]
    assert all(layer["ms"] > 0 for layer in layers)


def test_a_bad_index_names_its_node_and_is_forgotten():
    g = Graph()
    g.output(g.Neg(g.Gather(g.input(5, 3), g.input(value=[1, -5]), name="pick")))
    session = g.session(engine="opencl")
    for index in 5, -6, 2**32:
        with pytest.raises(nnkiln.Error, match="'pick': an index is out of range"):
            session.run(None, g.feed | {"x1": np.array([0, index])})
        assert_close(session.run(None, g.feed), g.by_ort())


def test_threads_share_a_session():
    g = small_network()
    session, feeds = g.session(engine="opencl"), [{"x": g.normal(1, 3, 8, 8)} for _ in range(40)]
    with ThreadPoolExecutor(4) as pool:
        for feed, results in zip(
            feeds, pool.map(lambda feed: session.run(None, feed), feeds), strict=True
        ):
            assert_close(results, run_ort(g.bytes(), feed))


def test_a_forked_child_gets_an_error_and_does_not_hang():
    g = difference()
    session = g.session(engine="opencl")

    def child():
        for use in lambda: session.run(None, g.feed), lambda: g.session(engine="opencl"):
            with pytest.raises(nnkiln.Error, match="after a fork"):
                use()

    process = multiprocessing.get_context("fork").Process(target=child, daemon=True)
    process.start()
    process.join(30)
    assert process.exitcode == 0


@pytest.mark.toolchain
@pytest.mark.parametrize(
    ("compiler", "weights", "make"), [("gcc", "c", small_network), ("clang", "incbin", mixed)]
)
def test_standalone_c_needs_no_opencl_to_build(compiler, weights, make, tmp_path):
    g = make()
    folder = nnkiln.compile(
        g.bytes(), tmp_path / "c", name="model", target="opencl", weights=weights
    ).path
    assert b"<CL/" not in b"".join(tools.contents(folder).values())
    opening = "if (model_open(arena, NULL)) return puts(model_failure(arena)) < 0;"
    program = tools.build_program(
        folder, g.feed, g.by_ort(), compiler=compiler, flags=["-std=gnu11"], before=opening
    )
    assert_close(tools.run_program(program, g.feed, g.by_ort()), g.by_ort())
    printed = tools.execute(
        program, input=tools.raw_inputs(g.feed), env={"OCL_ICD_VENDORS": "/nowhere"}
    )
    assert b"there is no OpenCL device" in printed
    nnkiln.compile(g.bytes(), folder, name="model")
    assert "model_opencl.h" not in tools.contents(folder)


@pytest.mark.toolchain
@pytest.mark.parametrize(
    "compiler", ["aarch64-linux-gnu-gcc", "arm-linux-gnueabihf-gcc", "x86_64-w64-mingw32-gcc"]
)
def test_standalone_c_builds_for_other_hosts(compiler, tmp_path):
    folder = nnkiln.compile(mixed().bytes(), tmp_path / "c", name="model", target="opencl").path
    tools.execute(
        tools.need(compiler), *tools.STRICT, "-std=c11", "-c", *folder.glob("*.c"), cwd=tmp_path
    )
    tools.execute(tools.need("g++"), *tools.STRICT, "-fsyntax-only", "-xc++", folder / "model.h")


@pytest.mark.toolchain
def test_standalone_c_keeps_state_and_follows_the_data(monkeypatch):
    start = Graph.session
    monkeypatch.setattr(Graph, "session", lambda g, **options: start(g, target="opencl", **options))
    test_state.test_states_update_together_and_reset("c")
    test_state.test_a_cache_grows_in_place_up_to_its_bound("c")
    for test in (
        test_control.test_loop_swaps_grows_collects_and_stops,
        test_control.test_selections_feed_further_layers,
    ):
        test(lambda g, **options: g.session(engine="c", **options))


@pytest.mark.toolchain
def test_the_manuals_program(tmp_path):
    """It passes its own queue and buffers, here through a layer on the CPU, then tunes."""
    g = Graph()
    g.output(g.CumSum(g.Mul(g.input(4), np.float32(2)), np.int64(0)))
    folder = nnkiln.compile(g.bytes(), tmp_path / "c", name="net", target="opencl").path
    (function,) = re.findall(
        r"```c\n(#include <CL/cl.h>.*?)```", (tools.ROOT / "docs/opencl.md").read_text(), re.DOTALL
    )
    main = """
    int main(void) {
        float x[] = {1, 2, 3, 4}, y[4];
        cl_platform_id platform;
        cl_device_id device;
        clGetPlatformIDs(1, &platform, NULL);
        clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL);
        cl_context context = clCreateContext(NULL, 1, &device, NULL, NULL, NULL);
        cl_command_queue queue = clCreateCommandQueue(context, device, 0, NULL);
        cl_mem input = clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, sizeof x, x, NULL);
        cl_mem output = clCreateBuffer(context, 0, sizeof y, NULL, NULL);
        if (run_once(queue, input, output, ".")) return 1;
        if (net_run(arena, x, y) != NET_BAD_ARGUMENT) return 1;
        clEnqueueReadBuffer(queue, output, 1, 0, sizeof y, y, 0, NULL, NULL);
        printf("%g %g ", y[0], y[3]);
        if (net_open(arena, &(net_opencl){.cache = "."}) || net_tune(arena, x, y)) return 2;
        net_close(arena);
        printf("%g", y[2]);
    }"""
    source, program = tmp_path / "main.c", tmp_path / "program"
    source.write_text(function + main)
    tools.execute(
        "cc",
        *tools.STRICT,
        "-DCL_TARGET_OPENCL_VERSION=120",
        "-I",
        folder,
        source,
        *folder.glob("*.c"),
        "-lOpenCL",
        "-lm",
        "-o",
        program,
    )
    assert tools.execute(program, cwd=tmp_path) == b"2 20 12"
    assert list(tmp_path.glob("*.tuning")) and list(tmp_path.glob("*.opencl"))
