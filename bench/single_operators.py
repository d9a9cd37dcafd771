"""Time single operators beside ONNX Runtime and memcpy, at a small, an odd and a large shape.

These run on the VM, which has the kernels of generated C and needs no build for each case.
"""

import argparse
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from onnx import ValueInfoProto, helper, numpy_helper

import page
from accuracy import Array
from contest import Setting, contest_on

IMAGES = [(1, 16, 16, 16), (1, 35, 37, 53), (1, 64, 224, 224)]
FEATURES = [(1, 16, 16, 16), (1, 35, 37, 53), (1, 64, 112, 112)]
BLOCKS = [(1, 16, 16, 16), (1, 36, 38, 54), (1, 64, 224, 224)]
MATRICES = [(16, 64), (197, 391), (1024, 1024)]
SEQUENCES = [(8, 1, 32), (37, 3, 75), (100, 16, 256)]
Shape = tuple[int, ...]
random = np.random.default_rng(0)


@dataclass(frozen=True)
class Fed:
    """An operand that is an input of the model. The others are constants."""

    value: Array


@dataclass(frozen=True)
class Case:
    name: str
    operator: str
    shapes: Sequence[Shape]
    attributes: dict[str, Any]
    more: Callable[..., list[Array | Fed | None]] = lambda *_: []
    moves_data: bool = False
    outputs: int = 1
    element: type = np.float32


def normal(*shape: int) -> Array:
    return random.standard_normal(shape, np.float32)


def weights(*shape: int) -> Array:
    return normal(*shape) / np.float32(np.prod(shape[1:]) ** 0.5)


def integers(*values: int) -> Array:
    return np.array(values, np.int64)


def pool(kind: str, size: int, stride: int, pad: int) -> Case:
    window = {"kernel_shape": [size] * 2, "strides": [stride] * 2, "pads": [pad] * 4}
    return Case(f"{kind} {size}x{size}/{stride}", kind, IMAGES, window, moves_data=True)


def resize(mode: str, scale: float) -> Case:
    scales = np.array([1, 1, scale, scale], np.float32)
    shapes = FEATURES if scale > 1 else IMAGES
    return Case(
        f"Resize {mode} x{scale}", "Resize", shapes, {"mode": mode}, lambda *_: [None, scales], True
    )


def conv(size: int, stride: int = 1) -> Case:
    window = {"strides": [stride] * 2, "pads": [size // 2] * 4}
    return Case(
        f"Conv {size}x{size}/{stride}",
        "Conv",
        FEATURES,
        window,
        lambda _, c, *__: [weights(c, c, size, size), normal(c)],
    )


def depthwise(multiplier: int, size: int = 3, stride: int = 1) -> list[Case]:
    name = f"Depthwise {size}x{size}/{stride} x{multiplier}"
    window = {"strides": [stride] * 2, "pads": [size // 2] * 4}
    return [
        Case(
            name,
            "Conv",
            [shape],
            {**window, "group": shape[1]},
            lambda _, c, *__: [weights(c * multiplier, 1, size, size), normal(c * multiplier)],
        )
        for shape in [*FEATURES[:2], (1, 32, 112, 112)]
    ]


def recurrent(kind: str, gates: int) -> list[Case]:
    return [
        Case(
            kind,
            kind,
            [shape],
            {"hidden_size": shape[2]},
            lambda _, __, n: [weights(1, gates * n, n) * 3, weights(1, gates * n, n) * 3],
        )
        for shape in SEQUENCES
    ]


def reorder(name: str, operator: str, shapes: Sequence[Shape], **attributes: Any) -> Case:
    return Case(name, operator, shapes, attributes, moves_data=True)


def indices(count: int, *shape: int) -> Fed:
    return Fed(random.integers(0, count, shape))


CASES = [
    *(
        pool(kind, *window)
        for kind in ("MaxPool", "AveragePool")
        for window in [(2, 2, 0), (3, 2, 1), (3, 1, 1)]
    ),
    *(reorder(kind, kind, IMAGES) for kind in ("GlobalAveragePool", "GlobalMaxPool")),
    resize("nearest", 2),
    resize("linear", 2),
    resize("linear", 1.5),
    resize("cubic", 2),
    resize("linear", 0.5),
    reorder("To channels last", "Transpose", IMAGES, perm=[0, 2, 3, 1]),
    reorder(
        "To channels first", "Transpose", [(n, h, w, c) for n, c, h, w in IMAGES], perm=[0, 3, 1, 2]
    ),
    reorder(
        "Pixels to planes",
        "Transpose",
        [(1, 32, 32, 3), (1, 117, 93, 3), (1, 720, 1280, 3)],
        perm=[0, 3, 1, 2],
    ),
    reorder(
        "Planes to pixels",
        "Transpose",
        [(1, 3, 32, 32), (1, 3, 117, 93), (1, 3, 720, 1280)],
        perm=[0, 2, 3, 1],
    ),
    reorder("Transpose", "Transpose", MATRICES),
    reorder(
        "Swap heads",
        "Transpose",
        [(1, 16, 4, 16), (3, 77, 5, 40), (8, 512, 12, 64)],
        perm=[0, 2, 1, 3],
    ),
    reorder("DepthToSpace", "DepthToSpace", BLOCKS, blocksize=2, mode="CRD"),
    reorder("SpaceToDepth", "SpaceToDepth", BLOCKS, blocksize=2),
    Case("Concat", "Concat", IMAGES, {"axis": 1}, lambda *shape: [Fed(normal(*shape))], True),
    Case("Pad", "Pad", IMAGES, {}, lambda *_: [integers(0, 0, 1, 1, 0, 0, 1, 1)], True),
    Case(
        "Pad reflect",
        "Pad",
        IMAGES,
        {"mode": "reflect"},
        lambda *_: [integers(0, 0, 2, 2, 0, 0, 2, 2)],
        True,
    ),
    Case(
        "Slice",
        "Slice",
        IMAGES,
        {},
        lambda *_: [integers(1, 1), integers(-1, -1), integers(2, 3)],
        True,
    ),
    *(case for multiplier in [*range(1, 9), 32] for case in depthwise(multiplier)),
    *depthwise(1, 3, 2),
    *depthwise(1, 5),
    conv(1),
    conv(3),
    conv(3, 2),
    conv(5),
    Case(
        "ConvTranspose 4x4/2",
        "ConvTranspose",
        [*FEATURES[:2], (1, 64, 56, 56)],
        {"strides": [2, 2], "pads": [1] * 4},
        lambda _, c, *__: [weights(c, c, 4, 4)],
    ),
    Case("MatMul by weights", "MatMul", MATRICES, {}, lambda _, n: [weights(n, n)]),
    Case("MatMul by an input", "MatMul", MATRICES, {}, lambda _, n: [Fed(weights(n, n))]),
    Case(
        "Vector by weights",
        "MatMul",
        [(1, 64), (1, 391), (1, 2048)],
        {},
        lambda _, n: [weights(n, n)],
    ),
    *recurrent("LSTM", 4),
    *recurrent("GRU", 3),
    *(
        Case(kind, kind, MATRICES, {})
        for kind in ["Relu", "Sigmoid", "Tanh", "Exp", "Erf", "Sin", "Softmax", "LogSoftmax"]
    ),
    Case("Add", "Add", MATRICES, {}, lambda *shape: [Fed(normal(*shape))]),
    Case(
        "Add int32",
        "Add",
        MATRICES,
        {},
        lambda *shape: [Fed(normal(*shape).astype(np.int32))],
        element=np.int32,
    ),
    Case("Mul by channel", "Mul", IMAGES, {}, lambda _, c, *__: [normal(c, 1, 1)]),
    Case("Pow", "Pow", MATRICES, {}, lambda *_: [np.array(3, np.float32)]),
    Case("Less", "Less", MATRICES, {}, lambda *shape: [Fed(normal(*shape))]),
    Case("Cast to float16", "Cast", MATRICES, {"to": 10}),
    Case("Cast to int32", "Cast", MATRICES, {"to": 6}),
    Case("Cast from uint8", "Cast", MATRICES, {"to": 1}, element=np.uint8),
    Case("Softmax over channels", "Softmax", FEATURES, {"axis": 1}),
    Case(
        "LayerNormalization",
        "LayerNormalization",
        MATRICES,
        {},
        lambda _, n: [normal(n), normal(n)],
    ),
    Case(
        "InstanceNormalization",
        "InstanceNormalization",
        FEATURES,
        {},
        lambda _, c, *__: [normal(c), normal(c)],
    ),
    *(
        Case(f"{kind} axis {axis}", kind, MATRICES, {}, lambda *_, axis=axis: [integers(axis)])
        for kind in ("ReduceSum", "ReduceMax")
        for axis in (0, 1)
    ),
    *(Case(f"ArgMax axis {axis}", "ArgMax", MATRICES, {"axis": axis}) for axis in (0, 1)),
    *(
        Case(f"CumSum axis {axis}", "CumSum", MATRICES, {}, lambda *_, axis=axis: [np.array(axis)])
        for axis in (0, 1)
    ),
    Case("TopK", "TopK", MATRICES, {}, lambda *_: [integers(10)], outputs=2),
    Case("Gather rows", "Gather", MATRICES, {}, lambda rows, _: [indices(rows, rows)]),
    Case(
        "GatherElements", "GatherElements", MATRICES, {"axis": 1}, lambda m, n: [indices(n, m, n)]
    ),
    Case(
        "ScatterND",
        "ScatterND",
        MATRICES,
        {},
        lambda m, n: [Fed(random.permutation(m)[: m // 2, None]), Fed(normal(m // 2, n))],
    ),
]


def microseconds(case: Case, shape: Shape) -> list[float]:
    operands = [Fed(normal(*shape).astype(case.element)), *case.more(*shape)]
    names = ["" if x is None else f"x{i}" for i, x in enumerate(operands)]
    pairs = list(zip(names, operands, strict=True))
    feed = {name: x.value for name, x in pairs if isinstance(x, Fed)}
    constants = [numpy_helper.from_array(x, name) for name, x in pairs if isinstance(x, np.ndarray)]
    inputs = [
        helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
        for name, x in feed.items()
    ]
    outputs = [ValueInfoProto(name=f"y{i}") for i in range(case.outputs)]
    node = helper.make_node(case.operator, names, [y.name for y in outputs], **case.attributes)
    graph = helper.make_graph([node], case.name, inputs, outputs, constants)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 19)], ir_version=10)
    with contest_on(model, feed, Setting()) as contest:
        times = contest.milliseconds(["vm", "onnxruntime", "memcpy"], rounds=5, seconds=0.008)
    return [1e3 * ms for ms in times.values()]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("operators", nargs="*", help="parts of names; leaves the docs alone")
    words = [word.lower() for word in parser.parse_args().operators]
    rows: dict[str, list[str]] = {}
    for case in (c for c in CASES if not words or any(w in c.name.lower() for w in words)):
        for shape in case.shapes:
            ours, peer, copy = microseconds(case, shape)
            beside_copy = f" ({ours / copy:.2f})" if case.moves_data else ""
            rows.setdefault(case.name, []).append(f"{peer / ours:.2f}x{beside_copy}")
            if len(rows[case.name]) == 3:
                print(
                    f"{case.name:24}",
                    *(f"{cell:16}" for cell in rows[case.name]),
                    f"{ours:.0f} us",
                    flush=True,
                )
    if not words:
        heads = ["Operator", "Small", "Odd", "Large"]
        page.write("operators", page.table(heads, ([name, *cells] for name, cells in rows.items())))


if __name__ == "__main__":
    main()
