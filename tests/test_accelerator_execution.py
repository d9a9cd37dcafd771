"""Executed schedules and tiled C give the CPU's results, and move the bytes that were predicted."""

import json

import numpy as np
import pytest

import nnkiln
import tools
from accelerator_tools import command, description, execute, named, simulate, tiled
from graphs import Graph, assert_close
from suite import EXPORTED, EXPORTED_MODELS, INT8_MODELS, make_feed
from test_control import BOOL, FLOAT, INT64, subgraph
from test_opencl_kernels import CASES, HEAVY, case, part_of

SHARED = {"all": {"bytes": 100000, "holds": ["input", "weights", "output"]}}
ACCELERATORS = {
    "array": description(size=8192),
    "banks": {
        "bank": {"units": 4, "lanes": 8},
        "scratchpads": SHARED,
        "alignment": 8,
        "accelerators": 3,
    },
}
HOOKS = """
static long moved;
static NkTileCopy late[NK_COPY_TAGS];
static void start(void *c, int unit, const NkTileCopy *copy) {
    (void)c, (void)unit, late[copy->tag] = *copy;
}
static void finish(void *c, int unit, int tag) {
    const NkTileView *t = &late[tag].tile;
    (void)c, (void)unit, model_copy_tile(&late[tag]);
    moved += t->size[0] * t->size[1] * t->size[2] * t->size[3] * nk_element_bytes(t->element);
}
static const NkTileHooks hooks = {.start_copy = start, .wait_for_copy = finish};
static _Alignas(MODEL_ARENA_ALIGN) char arena[MODEL_ARENA_BYTES];
static float x[8 * 20 * 20], y[2][8 * 10 * 10];
int main(void) {
    for (int i = 0; i < 8 * 20 * 20; i++) x[i] = (float)(i % 13) - 6;
    model_init(arena), model_run(arena, x, y[0]);
    model_set_hooks(arena, &hooks), model_run(arena, x, y[1]);
    return printf("%ld %d", moved, memcmp(y[0], y[1], sizeof y[0])) < 0;
}
"""
STATEFUL = """
#include <model.h>
#include <stdio.h>
static _Alignas(MODEL_ARENA_ALIGN) char arena[MODEL_ARENA_BYTES];
int main(void) {
    float x[40], y[40];
    for (int i = 0; i < 40; i++) x[i] = (float)i;
    model_init(arena);
    for (int run = 0; run < 4; run++) {
        if (run == 3) model_reset(arena);
        model_run(arena, x, y), printf("%g ", y[39]);
    }
}
"""


def worst(report):
    return max(output["error"] for output in report["execution"]["outputs"])


def block(seed=0):
    g = Graph(seed=seed)
    x = g.Relu(g.Conv(g.input(1, 8, 20, 20), g.normal(8, 8, 3, 3, scale=0.1), pads=[1] * 4))
    y = g.Conv(x, g.normal(8, 1, 3, 3), g.normal(8), group=8, pads=[1] * 4)
    return g.output(g.MaxPool(g.Add(x, y), kernel_shape=[2, 2], strides=[2, 2]))


@pytest.mark.parametrize("accelerator", ACCELERATORS)
@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=[pytest.mark.slow] * (name in HEAVY)) for name in CASES]
)
def test_sweeps(name, accelerator, tmp_path):
    g, expected = case(name)
    report = execute(g, g.feed, ACCELERATORS[accelerator], tmp_path, "-o", tmp_path / "out")
    results = [np.load(tmp_path / "out" / f"{output}.npy") for output in g.outputs]
    assert_close(results, expected, g.outputs, 0 if name.startswith("bytes-") else 2e-5)
    assert tiled(report) or name in ("reorder", "indexing")


@pytest.mark.parametrize("seed", range(24))
def test_random_accelerators(seed, tmp_path):
    random = np.random.default_rng(seed)
    name = ["conv", "depthwise", "matmul", "pool", "bytes-conv", "bytes-pool"][seed % 6]
    g, _ = part_of(*case(name), int(random.integers(8, 20)), np.inf)
    accelerator = description(
        str(random.choice(["ws", "os", "is"])),
        *random.integers(1, 20, 2).tolist(),
        int(random.integers(4000, 30000)),
        alignment=int(random.choice([1, 2, 4])),
        accelerators=int(random.choice([1, 1, 2, 5])),
        dma={"latency": int(random.choice([0, 500]))},
    )
    tiling = random.choice(["time", "traffic", "first-fit"])
    report = execute(g, g.feed, accelerator, tmp_path, "--tiling", tiling)
    assert worst(report) <= (0 if name.startswith("bytes-") else 2e-5)


@pytest.mark.parametrize(
    "entry", [e for e in INT8_MODELS if e.path.suffix == ".tflite"], ids=lambda e: e.name
)
def test_integer_models_give_the_cpus_bits(entry, tmp_path):
    report = execute(tools.need_file(entry.path), make_feed(entry), "edge", tmp_path)
    assert worst(report) == 0
    assert report["host_cycles"] < report["total_cycles"] / 2


@pytest.mark.slow
@pytest.mark.parametrize("entry", EXPORTED_MODELS, ids=lambda entry: entry.name)
def test_float_models(entry, tmp_path):
    report = execute(
        tools.need_file(entry.path), make_feed(entry), "smv", tmp_path, "--set", "types=f32"
    )
    assert worst(report) < 1e-4


@pytest.mark.slow
@pytest.mark.parametrize("name", ["mobilenet_v2", "resnet18", "minilm"])
def test_models_in_halves(name, tmp_path):
    assert (
        worst(simulate(tools.need_file(EXPORTED / f"{name}.onnx"), "smv", tmp_path, "--execute"))
        < 0.02
    )


@pytest.mark.slow
@pytest.mark.parametrize("name", ["mobilenet_v2_qdq", "resnet18_qdq"])
def test_quantized_models(name, tmp_path):
    report = simulate(
        tools.need_file(EXPORTED / f"{name}.onnx"),
        "edge",
        tmp_path,
        "--execute",
        "--set",
        "types=int8",
    )
    assert worst(report) == 0
    assert report["execution"]["dma_bytes"] == report["dma_bytes"]


def test_the_host_takes_a_reduction_that_is_too_long(tmp_path):
    g = Graph()
    g.output(g.ReduceMin(g.input(1, 9000)), g.ReduceMin(g.input(1, 90)))
    report = execute(g, g.feed, description(), tmp_path)
    assert sorted(layer["runs_on"] for layer in report["layers"]) == ["accelerator", "host"]


def test_log_softmax_keeps_tiny_terms(tmp_path):
    g = Graph()
    g.output(g.LogSoftmax(g.input(value=np.array([[0, -20, -21]], np.float32))))
    assert tiled(execute(g, g.feed, description(), tmp_path, "-o", tmp_path / "out"))
    result = np.load(tmp_path / "out" / f"{g.outputs[0]}.npy")
    assert result[0, 0] == pytest.approx(-np.exp(-20) - np.exp(-21), rel=1e-5, abs=0)


@pytest.mark.parametrize("types", ["f32", "f16"])
def test_a_loop_is_executed_whole_and_counted_once(types, tmp_path):
    g = Graph()
    weights = g.constant(g.normal(16, 16, scale=0.3))
    body = subgraph(
        lambda b, _, go, x: [b.Identity(go), b.Tanh(b.MatMul(x, weights))], INT64, BOOL, FLOAT
    )
    g.output(g.Loop(g.input(value=np.array(3)), np.array(True), g.input(4, 16), body=body))
    np.savez(tmp_path / "x.npz", **g.feed)
    result = command(
        g, description(types=[types]), tmp_path, tmp_path / "x.npz", "--execute", "--json"
    )
    report = json.loads(result.stdout)
    assert report["execution"]["dma_bytes"] == 3 * report["dma_bytes"] > 0
    assert "each is counted once" in result.stderr


@pytest.mark.toolchain
@pytest.mark.parametrize("types", ["f32", "f16"])
def test_state_carries_from_run_to_run(types, tmp_path):
    g = Graph()
    x, total = g.input(value=np.arange(40, dtype=np.float32)), g.input(40, name="total")
    g.output(g.Neg(g.Add(x, total, outputs=["next"])), "next")
    nnkiln.compile(
        g.bytes(),
        tmp_path / "c",
        target="generic",
        state={"next": "total"},
        accelerator=description(size=64, types=[types]),
    )
    assert tools.run_main(tmp_path / "c", STATEFUL) == "-39 -78 -117 -39 "


def test_rounding_to_halves_is_seen(tmp_path):
    g = block()
    assert 1e-5 < worst(execute(g, g.feed, "smv", tmp_path)) < 3e-3
    result = command(g, "smv", tmp_path, "--execute", "--tolerance", "1e-6", status=1)
    assert "differ from the CPU's" in result.stderr


@pytest.mark.toolchain
@pytest.mark.parametrize(
    "name", ["conv", "matmul", "attention", "lines", "recurrent", "bytes-conv", "bytes-operators"]
)
def test_generated_c(name, tmp_path):
    g, expected = part_of(*case(name), 25, np.inf)
    folder = nnkiln.compile(
        g.bytes(), tmp_path / "c", target="generic", accelerator=ACCELERATORS["banks"]
    ).path
    program = tools.build_program(
        folder,
        g.feed,
        expected,
        flags=["-O1", "-fsanitize=address,undefined", "-fno-sanitize-recover=all"],
    )
    results = tools.run_program(program, g.feed, expected)
    assert_close(results, expected, g.outputs, 0 if name.startswith("bytes-") else 2e-5)


@pytest.mark.toolchain
def test_an_owners_hooks_see_the_predicted_bytes(tmp_path):
    g, accelerator = block(), description(size=1024, types=["f16"])
    model = g.save(tmp_path / "model.onnx")
    tools.cli(
        "compile",
        model,
        "-o",
        tmp_path / "c",
        "--target",
        "generic",
        "--accelerator",
        named(accelerator, tmp_path),
    )
    includes = "".join(
        f"#include <{name}.h>\n" for name in ("model", "model_hooks", "stdio", "string")
    )
    printed = tools.run_main(tmp_path / "c", includes + HOOKS)
    assert [int(word) for word in printed.split()] == [
        simulate(g, accelerator, tmp_path)["dma_bytes"],
        0,
    ]
    tools.cli("compile", model, "-o", tmp_path / "c", "--target", "generic")
    assert not [*(tmp_path / "c").glob("*_tiles.c"), *(tmp_path / "c").glob("*_hooks.h")]


@pytest.mark.toolchain
@pytest.mark.parametrize(
    "entry", [e for e in INT8_MODELS if "MLPerf" in e.name][:3:2], ids=lambda e: e.name
)
def test_the_default_hooks_serve_a_microcontroller(entry, tmp_path):
    feed = make_feed(entry)
    expected = nnkiln.InferenceSession(tools.need_file(entry.path)).run(None, feed)
    folder = nnkiln.compile(
        entry.path,
        tmp_path / "c",
        target="cortex-m0plus",
        accelerator="sram",
        changes={"scratchpads.sram.bytes": 2048},
    ).path
    program = tools.build_program(folder, feed, expected)
    np.testing.assert_array_equal(tools.run_program(program, feed, expected), expected)
    for source in folder.glob("*.c"):
        tools.execute(
            tools.need("arm-none-eabi-gcc"),
            *tools.STRICT,
            "-mcpu=cortex-m0plus",
            "-c",
            source,
            "-o",
            tmp_path / "part.o",
        )
