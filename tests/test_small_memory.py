"""Plans for little RAM: streams, the order of nodes, ports in the arena and --ram-limit."""

import re

import numpy as np
import pytest

import nnkiln
import quantized_sweeps
import tools
from graphs import Graph, assert_close, difference, small_network
from quantized_sweeps import Quantized, random_layer
from sweeps import add_chain

MICRO = "cortex-m4"  # which the VM runs in ISO C


def least_ram(g, **options):
    with pytest.raises(nnkiln.Error, match="no plan fits in 1 bytes") as refusal:
        g.session(ram_limit=1, **options)
    return int(re.search(r"the least is (\d+)", str(refusal.value))[1])


def tall_network(seed):
    g, earlier = Quantized(seed=seed), []
    channels = g.pick(1, 3, 8, 20)
    x = g.image(g.pick(9, 24, 37), g.pick(1, 4, 5, 14), channels, planar=seed % 4 == 0)
    for _ in range(g.pick(2, 5, 8)):
        earlier.append((x, channels))
        x, channels = random_layer(g, x, channels, earlier)
        x = g.round_trip(g.pick(x, g.Relu(x)), level=g.pick(0, 128, 100))
    if seed % 5 == 0:
        g.finish_image(earlier[0][0] if earlier else x)
    g.finish_image(g.pick(x, x, g.GlobalAveragePool(x), g.GlobalMaxPool(x)))
    return g


@pytest.mark.parametrize("target", [MICRO, None])
@pytest.mark.parametrize("seed", range(60))
def test_every_plan_gives_the_same_bits(seed, target):
    g = tall_network(seed)
    options = {"target": target, "io": "arena" if seed % 3 else "caller"}
    expected, least = g.run(optimize=False, target="generic"), least_ram(g, **options)
    for limit in least, least * 5 // 4, 2 * least:
        assert_close(g.run(ram_limit=limit, **options), expected)


@pytest.mark.parametrize("seed", range(24))
def test_float_layers_stream_too(seed):
    g = Graph(seed=seed)
    x = add_chain(g, g.input(1, 5, 61, 23), 5)
    g.output(x)
    options = {"target": [None, MICRO][seed % 2], "io": "arena"}
    g.check(ram_limit=least_ram(g, **options), **options)


def residual_blocks():
    g = Quantized()
    x = g.image(64, 16, 16)
    for _ in range(2):
        y = g.round_trip(g.Relu(g.conv(x, 16, 16, (3, 3), pads=[1] * 4)), level=0)
        y = g.round_trip(g.conv(y, 16, 16, (3, 3), pads=[1] * 4), level=128)
        x = g.round_trip(g.Add(x, y), 3, level=128)
    g.finish_image(g.GlobalAveragePool(x))
    return g


def test_no_image_exists_whole_between_residual_blocks_and_a_mean(tmp_path):
    g = residual_blocks()
    written = nnkiln.compile(g.bytes(), tmp_path, target=MICRO)
    assert written.arena_bytes < 64 * 16 * 16 / 3
    assert g.instructions(target=MICRO)[-1] == "byte_total"
    assert_close(g.run(target=MICRO), g.run())


def test_an_output_takes_the_rows_that_its_input_has_given_up(tmp_path):
    g = Quantized()
    g.finish_image(g.conv(g.image(64, 16, 16), 16, 16, (3, 3), pads=[1] * 4))
    written = nnkiln.compile(g.bytes(), tmp_path, target=MICRO, io="arena")
    assert written.arena_bytes < 64 * 16 * 16 * 1.2
    assert_close(g.run(target=MICRO, io="arena"), g.run())


def test_a_limit_takes_the_fastest_plan_that_fits(tmp_path):
    g, streamed = residual_blocks(), []
    least = least_ram(g, target=MICRO)
    for limit in least, 24_000, 40_000, 100_000:
        nnkiln.compile(g.bytes(), tmp_path, target=MICRO, ram_limit=limit)
        sizes = re.findall(r"MODEL_(?:ARENA|STACK)_BYTES (\d+)", (tmp_path / "model.h").read_text())
        assert len(sizes) == 2 and sum(map(int, sizes)) <= limit
        streamed.append(g.session(target=MICRO, ram_limit=limit).bytecode().count("streamed"))
    assert streamed == sorted(streamed, reverse=True) and streamed[0] > streamed[-1] == 0
    with pytest.raises(nnkiln.Error, match=f"the least is {least} bytes"):
        g.session(target=MICRO, ram_limit=least - 1)


def test_branches_are_finished_one_at_a_time(tmp_path):
    g = Graph()
    x = g.input(4, 8)
    wide = [g.Tanh(g.MatMul(x, g.normal(8, 2000))) for _ in range(6)]
    g.output(g.Sum(*(g.MatMul(y, g.normal(2000, 8)) for y in wide)))
    assert nnkiln.compile(g.bytes(), tmp_path).arena_bytes > 6 * 32_000
    assert nnkiln.compile(g.bytes(), tmp_path, ram_limit=40_000).arena_bytes <= 40_000
    g.check(ram_limit=40_000)


@pytest.mark.parametrize("engine", ["vm", "c"])
def test_ports_in_the_arena_with_bounded_sizes(engine):
    g = small_network(declared=["n", 3, 8, 8])
    g.output("x", "y")
    session = g.session(io="arena", dims={"n": (1, 4)}, engine=engine)
    for batch in 3, 1:
        g.feed = {"x": g.normal(batch, 3, 8, 8)}
        assert_close(session.run(None, g.feed), g.run())


def test_the_calls_of_io_arena(tmp_path):
    tools.cli(
        "compile", difference().save(tmp_path / "model.onnx"), "-o", tmp_path / "c", "--io=arena"
    )
    main = """
        #include <stdio.h>
        #include "model.h"
        static _Alignas(MODEL_ARENA_ALIGN) unsigned char arena[MODEL_ARENA_BYTES];
        int main(void) {
            model_init(arena);
            float *a = model_input(arena, 0), *b = model_input(arena, 1);
            for (int i = 0; i < 6; i++) a[i] = (float)(i * i), b[i] = (float)i;
            if (model_run(arena) || model_input(arena, 2) || model_output(arena, -1)) return 1;
            for (int i = 0; i < 6; i++) printf("%g ", ((float *)model_output(arena, 0))[i]);
        }"""
    assert tools.run_main(tmp_path / "c", main) == "0 0 2 6 12 20 "


def test_a_streamed_module_runs_on_any_cpu(tmp_path):
    g = residual_blocks()
    nnkiln.compile(g.bytes(), tmp_path / "m.nnk", target=MICRO, io="arena")
    session = nnkiln.InferenceSession(tmp_path / "m.nnk", threads=2)
    assert "in a ring of 3" in session.bytecode()
    assert_close(session.run(None, g.feed), g.run())


def test_a_host_s_chains_run_on_a_microcontroller(tmp_path):
    g = quantized_sweeps.residual_network()
    nnkiln.compile(g.bytes(), tmp_path / "m.nnk")
    session = nnkiln.InferenceSession(tmp_path / "m.nnk", target=MICRO)
    assert "chained" in session.bytecode()
    assert_close(session.run(None, g.feed), g.run())


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"io": "arena"}, "--io arena needs a bound"),
        ({"ram_limit": 10**6}, "--ram-limit needs a bound"),
        ({"ram_limit": 0}, "positive"),
        ({"io": "heap"}, "'caller' or 'arena'"),
        ({"optimize": "small"}, "'speed', 'size'"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(nnkiln.Error, match=message):
        small_network(declared=["n", 3, 8, 8]).session(**options)


def test_an_output_that_depends_on_data_cannot_be_in_the_arena():
    g = Graph()
    with pytest.raises(nnkiln.Error, match="depends on the data"):
        g.output(g.NonZero(g.input(value=np.arange(5)))).session(io="arena")
