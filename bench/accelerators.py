"""Measure the tiler beside the first-fit rule, and the simulator beside SCALE-Sim."""

import argparse
import contextlib
import subprocess
import time
from collections.abc import Iterator
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

import nnkiln
import page
from scalesim_layers import Layer, compute_cycles
from suite import EXPORTED

MODELS = {"ResNet-50": "resnet50", "MobileNetV2": "mobilenet_v2", "MiniLM-L6": "minilm"}
ARRAYS = [(32, 32), (8, 24), (20, 6)]
PATIENCE = 60  # seconds


def traffic_table() -> list[str]:
    rows, slower = [], 0
    for file in MODELS.values():
        path = EXPORTED / f"{file}.onnx"
        rule, apart = (
            nnkiln.simulate(path, "smv", tiling=t, fusion=False) for t in ("first-fit", "time")
        )
        slower += sum(
            ours["cycles"] > theirs["cycles"]
            for ours, theirs in zip(apart["layers"], rule["layers"], strict=True)
        )
        fused, least, fastest = (
            nnkiln.simulate(path, "smv", tiling=t) for t in ("first-fit", "traffic", "time")
        )
        megabytes = [r["dram_bytes"] for r in (rule, fused, least)] + [
            least["compulsory_bytes"],
            least["least_bytes"],
        ]
        rows.append([*megabytes, rule["total_cycles"], fastest["total_cycles"]])
    numbers = np.array([*rows, np.sum(rows, 0)]) / 1e6
    heads = [
        "Model",
        "Rule, MB",
        "Rule with fusion, MB",
        "Least traffic, MB",
        "Compulsory, MB",
        "Weights and ports, MB",
        "Rule, ms",
        "Least time, ms",
    ]
    total = numbers[-1]
    return [
        f"Least traffic is {total[2] / total[0]:.2f} of the rule's, "
        f"and {total[2] / total[1]:.2f} of the rule's with fusion. "
        f"With fusion off for both, {slower} layers are slower than the rule's.",
        page.table(
            heads,
            [[name, *row] for name, row in zip([*MODELS, "All"], numbers.tolist(), strict=True)],
        ),
    ]


def random_layers(count: int) -> Iterator[Layer]:
    random = np.random.default_rng(0)
    for _ in range(count):
        kernel, stride = int(random.choice([1, 1, 3, 5])), int(random.integers(1, 3))
        height, width = (int(steps) * stride + kernel for steps in random.integers(0, 9, 2))
        inputs, outputs = random.integers(2, 70, 2).tolist()
        yield Layer(height, width, kernel, inputs // kernel + 1, outputs, stride)


def our_cycles(layer: Layer, array: dict[str, Any]) -> int:
    weights = np.random.default_rng(0).standard_normal(
        (layer.outputs, layer.inputs, layer.kernel, layer.kernel), np.float32
    )
    x = helper.make_tensor_value_info(
        "x", onnx.TensorProto.FLOAT, [1, layer.inputs, layer.height, layer.width]
    )
    conv = helper.make_node("Conv", ["x", "w"], ["y"], strides=[layer.stride] * 2)
    graph = helper.make_graph(
        [conv],
        "layer",
        [x],
        [onnx.ValueInfoProto(name="y")],
        [numpy_helper.from_array(weights, "w")],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 19)])
    return int(nnkiln.simulate(model.SerializeToString(), {"array": array})["compute_cycles"])


def agreement(python: Path) -> str:
    layers, pairs = list(random_layers(30)), list[tuple[int, int]]()
    for rows, cols in ARRAYS:
        for dataflow in ("ws", "os", "is"):
            array: dict[str, Any] = {"rows": rows, "cols": cols, "dataflow": dataflow}
            pairs += zip(
                (our_cycles(layer, array) for layer in layers),
                compute_cycles(python, layers, array),
                strict=True,
            )
    for ours, theirs in pairs:
        if ours != theirs:
            print(f"{ours} cycles, where SCALE-Sim has {theirs}")
    return f"Compute cycles are equal in {sum(a == b for a, b in pairs)} of {len(pairs)} cases."


def convolutions_of(path: Path) -> Iterator[Layer]:
    graph = onnx.shape_inference.infer_shapes(onnx.load(path)).graph
    shapes = {v.name: [d.dim_value for d in v.type.tensor_type.shape.dim] for v in graph.value_info}
    weights = {tensor.name: tensor.dims for tensor in graph.initializer}
    for node in (node for node in graph.node if node.op_type == "Conv"):
        outputs, inputs, kernel, _ = weights[node.input[1]]
        stride = next(a.ints[0] for a in node.attribute if a.name == "strides")
        height, width = ((size - 1) * stride + kernel for size in shapes[node.output[0]][2:])
        yield Layer(height, width, kernel, inputs, outputs, stride)


def speed(python: Path) -> str:
    path, times = EXPORTED / "resnet50.onnx", []
    array: dict[str, Any] = {"rows": 32, "cols": 32, "dataflow": "ws"}
    for _ in range(5):
        start = time.perf_counter()
        nnkiln.simulate(path, {"array": array})
        times.append(time.perf_counter() - start)
    layers, start, verdict = list(convolutions_of(path)), time.perf_counter(), "was stopped after"
    with contextlib.suppress(subprocess.TimeoutExpired):
        compute_cycles(python, layers, array, PATIENCE)
        verdict = "took"
    theirs = time.perf_counter() - start
    return (
        f"ResNet-50 is read, tiled and simulated in {median(times):.2f} s. "
        f"On its convolutions SCALE-Sim {verdict} {theirs:.0f} s, "
        f"so the lead is at least {theirs / median(times):.0f}x."
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("python", type=Path, help="an interpreter that has scalesim")
    python = parser.parse_args().python
    for section, parts in [
        ("traffic", traffic_table()),
        ("scalesim", [agreement(python), speed(python)]),
    ]:
        print(*parts, sep="\n\n")
        page.write(section, *parts, name="accelerators.md")


if __name__ == "__main__":
    main()
