"""Running on other CPUs: the results, the figures, and what goes wrong."""

import json
import multiprocessing
import os
import platform
import re
import shlex
import subprocess
import time
from dataclasses import asdict
from pathlib import Path

import numpy as np
import pytest

import nnkiln
from graphs import Graph, assert_close, difference
from suite import MODELS, ROOT, Entry, make_feed
from tools import BUILD, cli, execute, need, need_file

toolchain = pytest.mark.toolchain

DIGITS = ROOT / "examples/digits/digits.onnx"
KEYWORDS = MODELS / "mlperf-kws/kws_ref_model.tflite"
SPEECH = MODELS / "tflm-micro-speech/micro_speech_quantized.tflite"
MLPERF_TINY = [
    KEYWORDS,
    MODELS / "mlperf-resnet/pretrainedResnet_quant.tflite",
    MODELS / "mlperf-vww/vww_96_int8.tflite",
    MODELS / "mlperf-ad/ad01_int8.tflite",
]
# One CPU for each way of starting, counting and failing.
COMPILERS = {
    "cortex-m0plus": "arm-none-eabi-gcc",
    "cortex-m55": "arm-none-eabi-gcc",
    "rv32imc": "riscv64-unknown-elf-gcc",
    "aarch64": "aarch64-linux-gnu-gcc",
    "armv7": "arm-linux-gnueabihf-gcc",
    "rv64gcv": "clang-19",
    "x86-64": "x86_64-linux-gnu-gcc",
    "wasm32": "clang-19",
}
FOREVER = "for (volatile int on = 1; on;) continue;"


@pytest.fixture(autouse=True)
def workplace(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    difference().save(Path("sub.onnx"))


def report(*arguments):
    return json.loads(cli(*arguments, "--json").stdout)


def run(model, feed, options):
    np.savez("inputs.npz", **feed)
    result = report("run", model, "inputs.npz", "-o", "out", *options.split())
    return [np.load(output["file"]) for output in result["outputs"]], result


def check(model, options):
    """Integers must have the host's bits."""
    feed = make_feed(Entry("", need_file(model)))
    outputs, figures = run(model, feed, options)
    assert_close(outputs, nnkiln.InferenceSession(model).run(None, feed))
    assert figures["instructions"] > 0 and figures["stack_bytes"] > 0
    return figures


@pytest.fixture
def wrap(tmp_path, monkeypatch):
    """Puts a script in the place of a tool, which is "$tool" there."""
    folder = tmp_path / "bin"
    folder.mkdir()
    monkeypatch.setenv("NNKILN_CACHE", str(tmp_path / "a cache, with a comma"))

    def replace(tool, script):
        (folder / tool).write_text(f"#!/bin/sh\ntool={need(tool)}\n{script}\n")
        (folder / tool).chmod(0o755)
        monkeypatch.setenv("PATH", f"{folder}:{os.environ['PATH']}")

    return replace


@pytest.fixture
def plant(wrap):
    """Has the compiler add C to the start of model_run."""

    def insert(compiler, code):
        Path("planted.c").write_text(f"{code}\n")
        edit = shlex.quote(f"/^int model_run(/r {Path.cwd() / 'planted.c'}")
        script = f'for a; do case $a in */model.c) sed -i {edit} "$a";; esac; done'
        wrap(compiler, f'{script}\nexec $tool "$@"')

    return insert


@toolchain
@pytest.mark.parametrize("io", ["caller", "arena"])
@pytest.mark.parametrize("target", ["cortex-m4", "cortex-m55"])
@pytest.mark.parametrize("model", MLPERF_TINY, ids=lambda path: path.stem)
def test_mlperf_tiny_gives_the_bits_of_the_host(model, target, io):
    figures = check(model, f"--target {target} --io {io}")
    assert figures["cpu"] == target and (figures["io_bytes"] == 0) == (io == "arena")


@toolchain
@pytest.mark.parametrize("model", [KEYWORDS, SPEECH, DIGITS], ids=lambda path: path.stem)
@pytest.mark.parametrize("target", ["cortex-m0plus", "cortex-m7", "rv32imc"])
def test_other_microcontrollers(target, model):
    check(model, f"--target {target} --engine c")


@toolchain
@pytest.mark.parametrize("model", [KEYWORDS, DIGITS], ids=lambda path: path.stem)
@pytest.mark.parametrize("cpu", ["aarch64", "armv7", "rv64gcv", "wasm32"])
def test_application_cpus(cpu, model):
    option = "--cpu" if cpu == platform.machine() else "--target"
    assert check(model, f"{option} {cpu}")["cpu"] == cpu


@toolchain
def test_older_arm_cpus_take_more_instructions_for_bytes():
    counts = [
        check(KEYWORDS, f"--cpu {cpu}")["instructions"]
        for cpu in ("aarch64", "cortex-a76", "cortex-a53")
    ]
    assert counts[0] < counts[1] < counts[2]


@toolchain
@pytest.mark.parametrize(
    ("target", "cpu"),
    [("arm", "aarch64"), ("arm", "armv7"), ("rv64gcv", "rv64gcv-256"), ("x86-64-v3", "x86-64")],
)
def test_vectors_take_fewer_instructions_than_iso_c(target, cpu):
    g = Graph()
    path = g.output(g.MatMul(g.input(24, 64), g.normal(64, 64))).save(Path("product.onnx"))
    vectors, plain = (check(path, f"--target {name} --cpu {cpu}") for name in (target, "generic"))
    assert vectors["instructions"] < plain["instructions"]


@toolchain
@pytest.mark.parametrize("cpu", COMPILERS)
def test_planted_work_is_measured(cpu, plant):
    nops = '__asm__ volatile("' + "nop\\n" * 1000 + '" : : "r"(deep));'
    plant(COMPILERS[cpu], f"volatile char deep[3000]; deep[0] = 1; {nops} return 0;")
    figures = report("bench", "sub.onnx", "--target", "generic", "--cpu", cpu)
    assert 1003 <= figures["instructions"] <= 1020
    assert 3000 <= figures["stack_bytes"] <= 3032


@toolchain
def test_counts_are_those_of_a_trace(wrap):
    plain = report("bench", need_file(SPEECH), "--target", "cortex-m4", "--profile")
    awk = '/ model_run$/ { on = 1 } / native_run$/ { on = 0 } on { n++ } END { print n > "count" }'
    trace = "-singlestep -d exec,nochain -D log"
    wrap("qemu-system-arm", f'exec $tool {trace} "$@"')
    os.mkfifo("log")
    with subprocess.Popen(["awk", awk, "log"]):
        traced = report("bench", SPEECH, "--target", "cortex-m4", "--profile")
    assert traced == plain
    assert int(Path("count").read_text()) == plain["instructions"]
    assert sum(f["instructions"] for f in plain["functions"]) == plain["instructions"]


@toolchain
@pytest.mark.parametrize(("goal", "level"), [("speed", "-O2"), ("size", "-Os")])
def test_sizes_are_those_of_what_compile_writes(goal, level):
    options = need_file(SPEECH), "--target", "cortex-m4", "--optimize", goal
    figures = report("bench", *options)
    [compiled] = report("compile", *options, "--name", "model", "-o", "c")["models"]
    flags = f"-mcpu=cortex-m4 -mfloat-abi=hard {level} -ffunction-sections -fdata-sections"
    link = "-nostartfiles -Wl,--gc-sections,-e,model_run,-u,model_init -lm -o alone"
    execute(need("arm-none-eabi-gcc"), *flags.split(), *Path("c").glob("*.c"), *link.split())
    text, data, bss = map(int, execute("arm-none-eabi-size", "alone").split()[6:9])
    # The two linker scripts pad differently before the weights.
    assert abs(figures["flash_bytes"] - (text + data)) < 128
    assert figures["static_bytes"] == data + bss
    assert figures["flash_bytes"] == figures["code_bytes"] + compiled["weight_bytes"]
    assert figures["ram_bytes"] == compiled["arena_bytes"] + data + bss + figures["stack_bytes"]
    assert figures["io_bytes"] == 1960 + 4


def test_every_command_reports_the_same_and_builds_once(wrap):
    wrap("arm-none-eabi-gcc", 'echo >> builds\nexec $tool "$@"')
    options = "sub.onnx", "--target", "cortex-m4"
    _, ran = run("sub.onnx", difference().feed, "--target cortex-m4")
    builds = Path("builds").read_text()
    figures = {key: value for key, value in ran.items() if key != "outputs"}
    bench, text = report("bench", *options), cli("bench", *options).stdout
    assert Path("builds").read_text() == builds
    assert not list(Path(os.environ["NNKILN_CACHE"]).glob("build-*"))
    assert bench.keys() - figures.keys() == {"inputs"} and " ms" not in text
    assert figures.items() <= bench.items()
    assert figures.items() <= report("verify", *options).items()
    for key in "flash_bytes", "ram_bytes", "stack_bytes", "instructions":
        assert f" {figures[key]} " in text


@toolchain
def test_other_weights_are_not_taken_from_the_cache():
    for seed in range(2):
        g = Graph(seed=seed)
        check(g.output(g.Add(g.input(5), g.normal(5))).save(Path("add.onnx")), "--target cortex-m4")


@toolchain
def test_verify_finds_a_wrong_result(plant):
    plant("arm-none-eabi-gcc", "input1 = input0;")
    np.savez("inputs.npz", **difference().feed)
    error = cli("verify", "sub.onnx", "inputs.npz", "--cpu", "cortex-m4", status=1).stderr
    assert "first part at node 'y' (Sub)" in error


@toolchain
def test_a_board_fixes_the_batch_as_compile_does():
    g = Graph()
    path = g.output(g.Relu(g.input(3, 4, declared=["batch", 4]))).save(Path("relu.onnx"))
    outputs, given = run(path, g.feed, "--target cortex-m4")
    assert_close(outputs, g.by_ort())
    fixed, free = (run(path, g.feed, f"--target cortex-m4 --dim batch={n}")[1] for n in (3, "any"))
    assert given == fixed and given["code_bytes"] < free["code_bytes"]
    assert report("bench", path, "--target", "cortex-m4")["inputs"][0]["shape"] == [1, 4]


@toolchain
@pytest.mark.parametrize("target", ["cortex-m4", "aarch64"])
def test_a_module_with_dynamic_shapes(target):
    g = Graph()
    g.output(g.Neg(g.input(3, 4, declared=["rows", "columns"]))).save(Path("neg.onnx"))
    cli("compile", "neg.onnx", "-o", "neg.nnk")
    assert_close(run("neg.nnk", g.feed, f"--cpu {target}")[0], g.by_ort())


@toolchain
@pytest.mark.parametrize("cpu", ["cortex-m4", "aarch64", "wasm32"])
def test_ports_in_the_arena_with_a_bounded_size(cpu):
    g = Graph()
    x = g.input(7, declared=["n"])
    path = g.output(g.Neg(x), g.ReduceSum(g.Cast(g.NonZero(g.Relu(x)), to=1))).save(
        Path("late.onnx")
    )
    outputs, figures = run(path, g.feed, f"--cpu {cpu} --io arena --dim n=1..20")
    assert_close(outputs, g.by_ort())
    assert figures["io_bytes"] == figures["heap_bytes"] == 0


@toolchain
@pytest.mark.parametrize("cpu", ["cortex-m4", "rv32imc", "wasm32"])
def test_one_session_keeps_state_while_sizes_change(cpu):
    g = Graph()
    x, total = g.input(5, declared=["n"], name="x"), g.input(1, name="total")
    n = g.input(value=np.int64(4), name="count")
    g.Add(total, g.ReduceSum(g.Neg(x)), outputs=["next"])
    g.output("next", total, g.NonZero(g.Greater(x, 0.0)), g.Range(np.int64(0), n, np.int64(1)))
    options = {"state": {"next": "total"}, "target": "generic"}
    there, here = g.session(cpu=cpu, **options), g.session(**options)
    arenas = []
    for step, size in enumerate([5, 3000, 1, 40]):
        if step == 3:
            there.reset(), here.reset()
        feed = {"x": g.normal(size).round(), "count": np.array(size - 1)}
        assert_close(there.run(None, feed), here.run(None, feed))
        arenas.append(there.costs().arena_bytes)
    assert arenas[2] < arenas[1] and there.costs().heap_bytes >= 8 * 2999


@toolchain
def test_python_gives_the_figures_of_the_command():
    g = difference()
    with pytest.raises(nnkiln.Error, match="need a run under an emulator"):
        g.session(target="cortex-m4").costs()
    for options, words in [
        ({"target": "cortex-m4", "engine": "emulator"}, "--target cortex-m4"),
        ({"cpu": "cortex-m4", "io": "arena"}, "--target cortex-m4 --io arena"),
        ({"target": "wasm32"}, "--target wasm32"),
    ]:
        session = g.session(**options)
        assert_close(session.run(None, g.feed), g.by_ort())
        costs = asdict(session.costs())
        assert sum(costs.pop("functions").values()) == costs["instructions"]
        assert costs.items() <= run("sub.onnx", g.feed, words)[1].items()


def test_a_refused_input_leaves_the_session_working():
    g = Graph()
    g.output(g.Gather(g.input(3, name="x"), g.input(value=np.int64([2]), name="i")))
    session = g.session(cpu="cortex-m4")
    with pytest.raises(nnkiln.Error, match="an index is out of range"):
        session.run(None, g.feed | {"i": np.int64([3])})
    assert_close(session.run(None, g.feed), g.by_ort())


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_leaves_the_emulator_and_its_state_to_the_parent():
    g = Graph()
    total = g.Add(g.input(1, name="x"), g.input(1, name="total"), outputs=["next"])
    session = g.output(total, g.Neg(total)).session(cpu="cortex-m4", state={"next": "total"})

    def step():
        return session.run(None, {"x": np.float32([1])})[0].item()

    def in_child():
        with pytest.raises(nnkiln.Error, match="does not survive fork"):
            step()
        assert step() == -1

    assert step() == -1
    child = multiprocessing.get_context("fork").Process(target=in_child)
    child.start(), child.join()
    assert child.exitcode == 0 and step() == -2


def test_too_much_for_the_board():
    g = Graph()
    g.output(
        g.Add(g.input(1 << 20), g.normal(1 << 20), outputs=["y"]), g.Mul("y", g.normal(1 << 20))
    )
    error = cli("bench", g.save(Path("wide.onnx")), "--target", "cortex-m4", status=1).stderr
    assert re.search(r"weights take 8\d+ bytes, .* cortex-m4 board has 4194304 of flash", error)

    g = Graph()
    session = g.output(g.Neg(g.input(3, declared=["n"], name="x"))).session(cpu="cortex-m4")
    with pytest.raises(nnkiln.Error, match="RAM has no room for a block of 4800000 bytes"):
        session.run(None, {"x": g.normal(1200000)})
    assert_close(session.run(None, g.feed), g.by_ort())


@toolchain
@pytest.mark.parametrize(
    ("cpu", "code", "message"),
    [
        ("cortex-m0plus", "__builtin_trap();", "a fault at address 0x"),
        ("cortex-m55", "*(volatile int *)0xF0000000 = 1;", "a fault at address 0x28"),
        ("cortex-m55", "volatile char a[999999]; a[0] = 1; model_reset((void *)a);", "stack"),
        ("rv32imc", "*(volatile int *)4 = 1;", "a fault at address 0x80"),
        ("rv32imc", "volatile char a[270000]; for (int i = 0; i < 270000; i++) a[i] = 1;", "stack"),
        ("aarch64", "*(volatile int *)4 = 1;", "Segmentation fault"),
        ("wasm32", "__builtin_trap();", "unreachable"),
    ],
)
def test_a_crash_is_reported(cpu, code, message, plant):
    plant(COMPILERS[cpu], code)
    error = cli("bench", "sub.onnx", "--target", "generic", "--cpu", cpu, status=1).stderr
    assert f"stopped on the emulated {cpu}" in error and message in error


def test_a_hang_is_reported():
    body = Graph()
    body.input(value=np.int64(0), name="i"), body.input(value=True, name="go")
    body.output(body.Identity("go"), body.Neg(body.input(1, name="value")))
    g = Graph()
    g.output(g.Loop("", g.input(value=True), g.input(1), body=body.graph()))
    np.savez("inputs.npz", **g.feed)
    options = "inputs.npz", "--target", "cortex-m4", "--timeout", "0.5"
    error = cli("run", g.save(Path("loop.onnx")), *options, status=1, timeout=120).stderr
    assert "did not finish within 0.5 seconds" in error


def wait_for(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.1)


@toolchain
@pytest.mark.parametrize(
    ("cpu", "emulator"), [("rv32imc", "qemu-system-riscv32"), ("wasm32", "node")]
)
def test_a_hung_emulator_ends_with_nnkiln(cpu, emulator, plant, wrap):
    def status():
        """Empty once it has gone."""
        try:
            return Path(f"/proc/{int(Path('id').read_text())}/stat").read_text().split()
        except (OSError, ValueError):
            return []

    plant(COMPILERS[cpu], FOREVER)
    wrap(emulator, 'echo $$ > id\nexec $tool "$@"')
    with subprocess.Popen([BUILD / "nnkiln", "bench", "sub.onnx", "--cpu", cpu]) as command:
        wait_for(lambda: (fields := status()) and int(fields[13]) > 70)  # ticks of CPU time
        command.kill()
    wait_for(lambda: status()[2:3] in ([], ["Z"]))


@pytest.mark.parametrize(
    ("cpu", "programs", "packages"),
    [
        ("cortex-m4", "arm-none-eabi-gcc and qemu-system-arm", "libnewlib-arm-none-eabi"),
        ("rv32imc", "riscv64-unknown-elf-gcc and qemu-system-riscv32", "qemu-system-misc"),
        ("aarch64", "aarch64-linux-gnu-gcc and qemu-aarch64", "libc6-dev-arm64-cross qemu-user"),
        ("wasm32", "clang-19 and node", "wasi-libc libclang-rt-19-dev-wasm32 nodejs"),
    ],
)
def test_missing_tools_are_named_with_their_packages(cpu, programs, packages, monkeypatch):
    monkeypatch.setenv("PATH", "empty")
    error = cli("bench", "sub.onnx", "--cpu", cpu, status=1).stderr
    assert f"needs {programs} on the PATH" in error and packages in error


def test_broken_tools_are_reported(wrap):
    options = "bench", "sub.onnx", "--target", "cortex-m4"
    wrap("qemu-system-arm", "echo no such machine >&2; exit 1")
    assert "cortex-m4: no such machine" in cli(*options, status=1).stderr
    wrap("arm-none-eabi-gcc", "echo string.h: No such file; exit 1")
    error = cli(*options, "--optimize", "size", status=1).stderr
    assert "string.h: No such file" in error and "libnewlib-arm-none-eabi" in error


@pytest.mark.parametrize(
    ("options", "status", "message"),
    [
        ("--cpu z80", 2, "unknown CPU 'z80'; choose from cortex-m0plus"),
        ("--target aarch64 --cpu armv7", 2, "choose from aarch64, cortex-a76, cortex-a53"),
        ("--target x86-64-v4 --cpu x86-64", 1, "cannot emulate target 'x86-64-v4'"),
        ("--target cortex-m4 --threads 2", 2, "drop --threads"),
        ("--target cortex-m4 --runs 2", 2, "drop --runs"),
        ("--timeout 3", 2, "--timeout is for an emulator"),
    ],
)
def test_bad_options(options, status, message):
    assert message in cli("bench", "sub.onnx", *options.split(), status=status).stderr
