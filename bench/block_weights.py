"""Products by 4-bit and 8-bit weights, beside ONNX Runtime's MatMulNBits, on one thread."""

import itertools
import time
from collections.abc import Sequence
from statistics import median
from typing import Any

import numpy as np
import onnx
import onnxruntime as ort
from onnx import helper, numpy_helper

import nnkiln
from suite import EXPORTED, Feed

# ONNX Runtime's accuracy levels: the default is float32, and 4 rounds the input to 8 bits.
LEVELS = (0, 4)
random = np.random.default_rng(0)


def products(rows: int, depth: int, columns: int, bits: int, block: int, count: int) -> Any:
    """`count` products of one input, so that the weights' size decides where they come from."""
    nodes, weights, shape = [], [], (columns, depth // block)
    sizes: dict[str, Any] = {"K": depth, "N": columns, "bits": bits, "block_size": block}
    for i in range(count):
        codes = random.integers(0, 256, (*shape, block * bits // 8), np.uint8)
        weights.append(numpy_helper.from_array(codes, f"w{i}"))
        weights.append(numpy_helper.from_array(random.random(shape, np.float32), f"s{i}"))
        inputs = ["x", f"w{i}", f"s{i}"]
        nodes.append(
            helper.make_node("MatMulNBits", inputs, [f"y{i}"], domain="com.microsoft", **sizes)
        )
    x = helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, [rows, depth])
    outputs = [onnx.ValueInfoProto(name=f"y{i}") for i in range(count)]
    opsets = [helper.make_opsetid("", 21), helper.make_opsetid("com.microsoft", 1)]
    graph = helper.make_graph(nodes, "products", [x], outputs, weights)
    return helper.make_model(graph, opset_imports=opsets, ir_version=10)


def peer(model: onnx.ModelProto, level: int) -> Any:
    changed = onnx.ModelProto()
    changed.CopyFrom(model)
    for node in changed.graph.node:
        if node.op_type == "MatMulNBits" and level:
            node.attribute.append(helper.make_attribute("accuracy_level", level))
    options = ort.SessionOptions()
    options.intra_op_num_threads = 1
    return ort.InferenceSession(changed.SerializeToString(), options)


def contestants(model: onnx.ModelProto) -> list[Any]:
    return [nnkiln.InferenceSession(model.SerializeToString()), *(peer(model, n) for n in LEVELS)]


def microseconds(session: Any, feed: Feed) -> float:
    """Of the third run, by when whatever fits is in the caches."""
    for _ in range(3):
        start = time.thread_time()
        session.run(None, feed)
    return (time.thread_time() - start) * 1e6


def compare(sessions: Sequence[Any], feed: Feed, count: int = 1) -> str:
    ours, expected = (session.run(None, feed)[0] for session in sessions[:2])
    assert np.abs(ours - expected).max() <= 1e-4 * np.abs(expected).max()
    rounds = [[microseconds(session, feed) / count for session in sessions] for _ in range(7)]
    mine, *theirs = (median(times) for times in zip(*rounds, strict=True))
    return f"{mine:.0f} | " + " | ".join(f"{t:.0f} ({t / mine:.2f}x)" for t in theirs)


def single_products() -> None:
    print("| Weights | Bits | Block | Rows | MB in all | µs | ONNX Runtime | At level 4 |")
    for (depth, columns), (bits, block), (rows, total) in itertools.product(
        [(768, 3072), (4096, 4096)],
        [(4, 32), (4, 128), (8, 32)],
        [(1, 8), (1, 96), (4, 8), (128, 8)],
    ):
        count = max((total << 23) // (depth * columns * bits), 1)
        feed: Feed = {"x": random.standard_normal((rows, depth), np.float32)}
        sessions = contestants(products(rows, depth, columns, bits, block, count))
        times = compare(sessions, feed, count)
        print(f"| {depth}x{columns} | {bits} | {block} | {rows} | {total} | {times} |", flush=True)


def quantized_gpt() -> Any:
    """The export has Gemm, which the quantiser passes over."""
    from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer

    model, nodes = onnx.load(EXPORTED / "distilgpt2.onnx"), []
    for node in model.graph.node:
        if node.op_type == "Gemm":
            product = f"{node.name}.product"
            nodes.append(helper.make_node("MatMul", node.input[:2], [product], product))
            node = helper.make_node("Add", [product, node.input[2]], node.output, node.name)
        nodes.append(node)
    graph = model.graph
    graph.CopyFrom(helper.make_graph(nodes, "gpt", graph.input, graph.output, graph.initializer))
    quantizer = MatMulNBitsQuantizer(
        model, block_size=32, is_symmetric=True, op_types_to_quantize=("MatMul", "Gather")
    )
    quantizer.process()
    return quantizer.model.model


def language_model() -> None:
    model = quantized_gpt()
    sessions = contestants(model)
    for new, past in (1, 64), (4, 64), (128, 0):
        cache = random.standard_normal((1, 12, past, 64), np.float32)
        feed: Feed = {port.name: cache for port in model.graph.input[1:]}
        feed["ids"] = random.integers(50000, size=(1, new))
        print(f"| distilgpt2, {new} tokens after {past} | {compare(sessions, feed)} |", flush=True)


if __name__ == "__main__":
    single_products()
    language_model()
