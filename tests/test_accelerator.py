"""The simulator's costs, its descriptions, and what it writes."""

import csv
import json
from xml.etree import ElementTree

import pytest

import nnkiln
import tools
from accelerator_tools import command, description, simulate, tiled
from graphs import Graph
from test_accelerator_execution import block
from test_opencl_kernels import case


def product(rows=256, outputs=128, depth=256):
    g = Graph()
    return g.output(g.MatMul(g.input(rows, depth), g.normal(depth, outputs)))


@pytest.mark.parametrize(("dataflow", "cycles"), [("ws", 11199), ("os", 10175), ("is", 14207)])
def test_compute_cycles_are_scale_sims(dataflow, cycles, tmp_path):
    accelerator = {"array": {"rows": 32, "cols": 32, "dataflow": dataflow}}
    assert simulate(product(), accelerator, tmp_path)["compute_cycles"] == cycles
    report = simulate(product(), accelerator, tmp_path, "--tiling", "traffic")
    (layer,) = report["layers"]
    assert layer["compute_cycles"] == cycles
    assert layer["dram_bytes"] == layer["compulsory_bytes"] == 4 * 256 * (256 + 2 * 128)
    assert report["total_cycles"] == cycles + layer["stall_cycles"] + layer["host_cycles"]
    assert layer["utilization"] == pytest.approx(256 * 128 * 256 / 1024 / layer["cycles"])


@pytest.mark.parametrize("name", ["conv", "matmul", "depthwise", "pool", "attention", "chain"])
def test_a_search_never_loses_to_the_first_fit(name):
    model = case(name)[0].bytes()
    rule, fastest, least = (
        nnkiln.simulate(model, "smv", tiling=tiling) for tiling in ("first-fit", "time", "traffic")
    )
    assert all(
        a["cycles"] <= b["cycles"] for a, b in zip(fastest["layers"], rule["layers"], strict=True)
    )
    assert least["dram_bytes"] <= rule["dram_bytes"]


def test_tensors_stay_on_the_chip_where_they_fit():
    kept, spilt = (
        nnkiln.simulate(block().bytes(), "edge", changes={"keeps_results": keeps, "alignment": 8})
        for keeps in (True, False)
    )
    assert "output" in tiled(kept)[0]["on_chip"]
    assert not any(layer["on_chip"] for layer in tiled(spilt))
    assert kept["dma_bytes"] < spilt["dma_bytes"] / 2


@pytest.mark.parametrize(
    ("changes", "figure"),
    [
        ({"dma.bytes_per_cycle": 1}, "stall_cycles"),
        ({"memory.bytes_per_cycle": 1}, "stall_cycles"),
        ({"dma.latency": 5000}, "stall_cycles"),
        ({"scratchpads.*.bytes": 2048}, "dram_bytes"),
        ({"bank.units": 2}, "compute_cycles"),
        ({"host.bytes_per_cycle": 1}, "host_cycles"),
        ({"energy_pj.f16": 30}, "energy_pj"),
    ],
)
def test_a_worse_part_costs_more(changes, figure):
    usual, worse = (nnkiln.simulate(product().bytes(), "smv", changes=c) for c in ({}, changes))
    assert worse[figure] > usual[figure]


def test_accelerators_share_the_work_and_the_memory():
    def cycles(count, bandwidth):
        changes = {"accelerators": count, "memory.bytes_per_cycle": bandwidth}
        report = nnkiln.simulate(product().bytes(), "smv", changes=changes)
        return report["total_cycles"] - report["host_cycles"]

    assert cycles(4, 1000) < 0.4 * cycles(1, 1000)
    assert cycles(4, 1) >= cycles(1, 1) * 0.9


def test_a_coherent_port_needs_no_flush():
    flushed, coherent = (
        nnkiln.simulate(product().bytes(), description(dma={"coherent": c}))["host_cycles"]
        for c in (False, True)
    )
    assert (flushed, coherent) == (100 + 4 * 256 * (256 + 128) / 8, 100)


def test_a_layer_that_cannot_fit_names_the_size_that_it_needs(tmp_path):
    g = Graph()
    g.output(g.Softmax(g.input(3, 2000)))
    message = command(
        g, description(), tmp_path, "--set", "scratchpads.output.bytes=8000", status=1
    ).stderr
    assert message.endswith("scratchpad 'input' has 4096 bytes and needs 8000\n")
    assert tiled(simulate(g, description(size=8000), tmp_path))


def test_a_missing_type_is_told(tmp_path):
    assert "lacks their type" in command(product(), description(types=["int8"]), tmp_path).stderr


@pytest.mark.parametrize(
    ("accelerator", "message"),
    [
        ({}, "either an 'array' or a 'bank'"),
        ({"array": {"rows": 4, "columns": 4}}, "'columns' is not one of these keys"),
        (description(rows=0), "'array.rows' must be a whole number"),
        (description(rows="8"), "without quotes"),
        (description("rs"), "only these words: ws os is"),
        (description(dma={"bytes_per_cycle": 0}), "dma.bytes_per_cycle"),
        (description(scratchpads={"input": {"bytes": 99}}), "no scratchpad holds the weights"),
        (description(version=9), "only version"),
        ("tpu", "neither a file nor one of the presets: edge server smv sram"),
    ],
)
def test_bad_descriptions(accelerator, message):
    with pytest.raises(nnkiln.Error, match=message):
        nnkiln.simulate(product().bytes(), accelerator)


def test_a_description_as_editors_save_it(tmp_path):
    text, path = json.dumps(description(), indent=1), tmp_path / "a.json"
    path.write_text(text, "utf-8-sig", newline="\r\n")
    assert nnkiln.simulate(product().bytes(), path) == simulate(product(), description(), tmp_path)
    path.write_text(text, "utf-16")
    with pytest.raises(nnkiln.Error, match="save it as UTF-8"):
        nnkiln.simulate(product().bytes(), path)


def test_modules_and_free_sizes_are_refused(tmp_path):
    module = nnkiln.compile(product().bytes(), tmp_path / "m.nnk").path
    assert "needs the source model" in command(module, "smv", tmp_path, status=2).stderr
    g = Graph()
    g.output(g.Relu(g.input(2, 5, declared=["batch", "length"])))
    assert "'length' one with --dim" in command(g, "smv", tmp_path, status=2).stderr
    assert tiled(simulate(g, "smv", tmp_path, "--dim", "length=7"))[0]["extent"][3] == 7


def test_the_timeline_adds_up(tmp_path):
    report = simulate(block(), description(size=2048), tmp_path, "--timeline", tmp_path / "t.json")
    events = [
        e for e in json.loads((tmp_path / "t.json").read_text())["traceEvents"] if e["ph"] == "X"
    ]
    assert max(e["ts"] + e["dur"] for e in events) == pytest.approx(
        report["milliseconds"] * 1e3, rel=1e-3
    )
    ends = {}
    for event in sorted(events, key=lambda event: event["ts"]):
        track = event["pid"], event["tid"]
        assert event["ts"] >= ends.get(track, 0) - 1e-5
        ends[track] = event["ts"] + event["dur"]
    assert len(ends) == 4


def test_a_sweep(tmp_path):
    options = [
        "--sweep",
        "array.rows=4,8,32",
        "--sweep",
        "scratchpads.*.bytes=2,2048,65536",
        "--pareto",
        "total_cycles,multipliers",
    ]
    command(
        product(),
        description(),
        tmp_path,
        *options,
        "--csv",
        tmp_path / "s.csv",
        "--plot",
        tmp_path / "s.svg",
    )
    rows = list(csv.DictReader((tmp_path / "s.csv").read_text().splitlines()))
    fitting = [row for row in rows if row["total_cycles"]]
    points = [(float(row["total_cycles"]), float(row["multipliers"])) for row in fitting]
    assert (len(rows), len(fitting)) == (9, 6)
    for row, point in zip(fitting, points, strict=True):
        alone = description(rows=int(row["array.rows"]), size=int(row["scratchpads.*.bytes"]))
        assert point[0] == nnkiln.simulate(product().bytes(), alone)["total_cycles"]
        is_beaten = any(p != point and p[0] <= point[0] and p[1] <= point[1] for p in points)
        assert row["pareto"] == str(int(not is_beaten))
    assert len(ElementTree.parse(tmp_path / "s.svg").findall(".//{*}circle")) == 6


def test_options_that_need_an_accelerator(tmp_path):
    model = product().save(tmp_path / "m.onnx")
    assert "--accelerator" in tools.cli("simulate", model, status=2).stderr
    assert (
        "--accelerator"
        in tools.cli("compile", model, "-o", tmp_path, "--set", "a=1", status=2).stderr
    )
