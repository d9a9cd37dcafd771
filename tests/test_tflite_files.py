"""TFLite ports, options and errors, and files that are damaged."""

import json
import re

import numpy as np
import pytest

import nnkiln
import test_tflite_operators
import test_tflite_quantized
import test_tflite_state
import tools
from suite import ROOT
from tflite_models import (
    Graph,
    Node,
    Tensor,
    assert_same,
    chain,
    feeds_for,
    ints,
    op,
    random_values,
    real,
    run,
    tensorflow,
    truth,
    write,
)


def difference(*shape):
    return chain(op("SUB", [real(*shape), real(*shape)], None, "Sub"))


def names(ports):
    return [port.name for port in ports]


def test_signature_names_the_ports_in_the_models_order():
    signature = "serving_default", 0, {"b": 1, "a": 0}, {"y": 2}
    session = nnkiln.InferenceSession(write(difference(2), signatures=[signature]))
    assert (names(session.get_inputs()), names(session.get_outputs())) == (["a", "b"], ["y"])
    assert session.run(["y"], {"a": np.float32([5, 7]), "b": np.float32([1, 2])})[0].tolist() == [
        4,
        5,
    ]


def two_signatures():
    signatures = [
        ("negate", 0, {"x": 0}, {"minus": 1}),
        ("serving_default", 1, {"x": 0}, {"square": 1}),
    ]
    return write(chain(op("NEG", [real(2)])), chain(op("SQUARE", [real(2)])), signatures=signatures)


def test_default_signature_is_chosen_and_named(tmp_path):
    result = nnkiln.compile(two_signatures(), tmp_path / "model.nnk")
    assert result.notes == ["using signature 'serving_default', of 'negate', 'serving_default'"]
    assert run(nnkiln.InferenceSession(result.path), [np.float32([3, 4])])[0].tolist() == [9, 16]


def test_signature_is_chosen_by_name(tmp_path):
    path = tmp_path / "model.tflite"
    path.write_bytes(two_signatures())
    session = nnkiln.InferenceSession(path, signature="negate")
    assert session.run(["minus"], {"x": np.float32([3, 4])})[0].tolist() == [-3, -4]
    assert "minus" in tools.cli("inspect", path, "--signature", "negate").stdout
    with pytest.raises(nnkiln.Error, match="no signature 'other'; the model has 'negate', 'serv"):
        nnkiln.compile(path, tmp_path / "c", signature="other")
    with pytest.raises(nnkiln.Error, match="only TFLite models"):
        nnkiln.InferenceSession(ROOT / "examples/digits/digits.onnx", signature="negate")


def test_quantised_ports_tell_their_scales(tmp_path):
    data = write(
        chain(op("QUANTIZE", [Tensor("uint8", (2,), 0.25, 7)], Tensor("int8", (2,), 0.5, -3)))
    )
    assert nnkiln.compile(data, tmp_path / "model.nnk").notes == [
        "input 't0' has scale 0.25 and zero point 7",
        "output 't1' has scale 0.5 and zero point -3",
    ]


def requantizing(type="uint8", zero=7):
    """Two quantised ports, and then two that are not."""
    x, y = Tensor(type, (2,), 0.1, zero), Tensor("int8", (2,), 2.0, -3)
    nodes = [op("QUANTIZE", [x], y), op("NEG", [real(2)])]
    return write(Graph([n.inputs[0] for n in nodes], nodes, [n.outputs[0] for n in nodes]))


@pytest.mark.parametrize(("type", "zero"), [("uint8", 200), ("int8", -128), ("int16", 0)])
def test_scales_reach_python_and_survive_in_a_module(type, zero, tmp_path):
    data = requantizing(type, zero)
    nnkiln.compile(data, tmp_path / "model.nnk")
    for source in data, tmp_path / "model.nnk":
        session = nnkiln.InferenceSession(source)
        ports = session.get_inputs() + session.get_outputs()
        expected = [(float(np.float32(0.1)), zero), (None, None), (2, -3), (None, None)]
        assert [(port.scale, port.zero_point) for port in ports] == expected


def test_inspect_shows_scales(tmp_path):
    path = tmp_path / "model.tflite"
    path.write_bytes(requantizing())
    text = tools.cli("inspect", path).stdout
    assert "uint8[2], scale 0.100000001, zero point 7\n" in text and "float32[2]\n" in text
    report = json.loads(tools.cli("inspect", path, "--json").stdout)
    assert np.float32(report["inputs"][0]["scale"]) == np.float32(0.1)
    assert [port.get("zero_point") for port in report["outputs"]] == [-3, None]
    assert "scale" not in report["inputs"][1]


def test_the_generated_header_has_scales(tmp_path):
    nnkiln.compile(requantizing(), tmp_path / "c", name="net", target="generic")
    source = """#include "net.h"
#if defined NET_INPUT1_SCALE || defined NET_OUTPUT1_ZERO_POINT
#error floats have no scale
#endif
int main(void) {
    return NET_INPUT0_SCALE != 0.1f || NET_INPUT0_ZERO_POINT != 7 || NET_OUTPUT0_SCALE != 2 ||
           1 -NET_OUTPUT0_ZERO_POINT != 4;
}
"""
    tools.run_main(tmp_path / "c", source)


def test_outputs_that_are_an_input_a_constant_or_repeated():
    x, constant = real(2), ints([4, 5])
    node = op("NEG", [x])
    session = nnkiln.InferenceSession(write(Graph([x], [node], [x, constant, *node.outputs * 2])))
    assert len(set(names(session.get_outputs()))) == 4
    assert [y.tolist() for y in run(session, [np.float32([1, 2])])] == [
        [1, 2],
        [4, 5],
        [-1, -2],
        [-1, -2],
    ]


def test_shapes_dimensions_pins_and_states():
    data, ones = write(difference(-1, 2)), np.ones((3, 2), np.float32)
    assert nnkiln.InferenceSession(data).get_inputs()[0].shape == ["t0.0", 2]
    session = nnkiln.InferenceSession(data, shapes={"t0": (3, 2)}, pins={"t1": ones})
    assert session.get_outputs()[0].shape == [3, 2]
    assert_same(run(session, [ones * 3]), [ones * 2])
    with pytest.raises(nnkiln.Error, match=r"t0\.0"):
        run(nnkiln.InferenceSession(data, dims={"t0.0": (1, 2)}), [ones, ones])
    graph = difference(3, 2)
    graph.nodes.append(op("NEG", graph.outputs))
    graph.outputs = graph.outputs + graph.nodes[-1].outputs
    session = nnkiln.InferenceSession(write(graph), state={"t2": "t0"})
    assert [run(session, [ones])[0][0, 0] for _ in range(3)] == [1, 2, 3]


def test_axis_that_is_an_input_is_pinned_on_the_first_call():
    x = real(2, 3)
    session = nnkiln.InferenceSession(
        write(chain(op("SUM", [x, Tensor("int32", (1,))], None, "Reducer")))
    )
    for axis, expected in (0, [2, 2, 2]), (1, [3, 3]):
        assert run(session, [np.ones((2, 3), np.float32), np.int32([axis])])[0].tolist() == expected


def test_data_after_the_flatbuffer():
    graph = chain(
        op(
            "FULLY_CONNECTED",
            [real(2, 3), real(4, 3).fixed(), real(4).fixed()],
            None,
            "FullyConnected",
        )
    )
    data, [feed] = write(graph), feeds_for(graph, 1)
    appended = tensorflow("with_data_appended", data)
    assert appended.endswith(graph.nodes[0].inputs[2].data)
    assert_same(run(nnkiln.InferenceSession(appended), feed), tensorflow("run", data, [feed])[0])
    with pytest.raises(nnkiln.Error, match="truncated"):
        nnkiln.InferenceSession(appended[:-1])


def test_all_unsupported_operators_are_listed_at_once(tmp_path):
    nodes = [op(name, [real(2)]) for name in ("SKIP_GRAM", "NEG", "FlexErf", "SKIP_GRAM")]
    path = tmp_path / "model.bin"
    path.write_bytes(write(chain(*nodes), chain(op("STABLEHLO_SORT", [real(2)]))))
    message = tools.cli("inspect", path, status=1).stderr
    assert (
        "SKIP_GRAM (node 't4'), custom FlexErf (node 't6'), STABLEHLO_SORT (node 't1')." in message
    )
    assert str(path) in message


def calls_itself():
    return op("IF", [truth().holding([True]), real(2)], real(), "If")


BYTE = Tensor("int8", (1, 4), 0.5)
FAULTS = [
    (
        op("ADD", [real(2, 3), real(4)]),
        "node 't2' (ADD of float32[2,3], float32[4]): shapes [2,3] and [4] do not broadcast",
    ),
    (op("ADD", [real(2)]), "input 1 is missing"),
    (op("NEG", [real(2)], truth()), "'t1' is declared as bool, but is float32[2]"),
    (op("NEG", [real(2).fixed().but(shape=(3,))]), "has shape [3], but only 2 values"),
    (op("NEG", [Tensor("string", (2,))]), "(string), which is not supported"),
    (op("ADD", [BYTE, BYTE.but(scale=None)]), "'t1' must hold quantised integers with one scale"),
    (op("RELU", [BYTE.but(scale=-1.0)]), "has a scale of -1"),
    (
        op("FULLY_CONNECTED", [BYTE, Tensor("int8", (3, 4), [1.0, 2.0]).fixed()]),
        "the number of scales is 2, and must be 3",
    ),
    (op("CONV_2D", [real(1, 2, 2, 1), real(1, 1, 1, 1)], None, "Conv2D"), "'stride' has 0"),
    (op("ADD", [real(2), real(2)], None, "Add", fused_activation_function=5), "fused activation 5"),
    (
        op("IF", [truth(1), real(2)], real(), "If", then_subgraph_index=3, else_subgraph_index=3),
        "there is no subgraph 3",
    ),
    (calls_itself(), "nest more than 64 deep"),
    (
        Node("TFLite_Detection_PostProcess", [real(1, 2, 4)], [real()], custom={"x": 1}),
        "option 'num_classes' is missing",
    ),
]


@pytest.mark.parametrize(("node", "message"), FAULTS, ids=[message for _, message in FAULTS])
def test_error_names_the_cause(node, message):
    with pytest.raises(nnkiln.Error, match=re.escape(message)):
        nnkiln.InferenceSession(write(chain(node)))


def test_index_out_of_range_is_an_error():
    data = write(chain(op("GATHER", [real(3), Tensor("int32", (1,))], None, "Gather")))
    with pytest.raises(nnkiln.Error, match="index"):
        run(nnkiln.InferenceSession(data), [np.zeros(3, np.float32), np.int32([3])])


def test_every_operator_is_documented():
    sources = "".join(path.read_text() for path in (ROOT / "src/import/tflite").glob("ops_*.c"))
    operators = set(re.findall(r'^    \{"(?:custom )?(\w+)",', sources, re.MULTILINE))
    page = (ROOT / "docs/tflite.md").read_text()
    assert (
        set(re.findall(r"`(\w+)`", page.partition("## Operators")[2].partition("\n## ")[0]))
        == operators
    )
    assert len(operators) >= 120


def damaged(random, data):
    """Changes a few bytes or aligned words, or cuts the file short."""
    data = np.frombuffer(data, np.uint8).copy()
    words = data[: len(data) // 4 * 4].view(np.int32)
    small = np.flatnonzero((words >= -1) & (words < 10))
    for _ in range(random.integers(1, 4)):
        if random.random() < 0.4:
            data[random.integers(8, len(data))] = random.integers(256)
        else:
            words[random.choice(small)] = random.choice(
                [-2, -1, 0, 1, 2, 3, 5, 64, 2**31 - 1, -(2**31)]
            )
    return data[: random.integers(len(data)) if random.random() < 0.05 else None].tobytes()


def outcome(data, random):
    """Only what stays small is run."""
    try:
        session = nnkiln.InferenceSession(data)
        shapes = [
            [size if isinstance(size, int) else 2 for size in port.shape]
            for port in session.get_inputs()
        ]
        if not re.search(r"\d{6}", re.sub(r"(?m)^[^:]*:", "", session.graph())):
            types = [port.type[7:-1].replace("double", "float64") for port in session.get_inputs()]
            types = ["float32" if type == "float" else type for type in types]
            run(
                session,
                [
                    random_values(random, type, shape, (0, 2))
                    for type, shape in zip(types, shapes, strict=True)
                ],
            )
    except nnkiln.Error as error:
        assert len(str(error)) > 10 and "internal error" not in str(error)
        return "refused"
    return "accepted"


def victims():
    quantized = test_tflite_quantized
    nodes = [
        *test_tflite_operators.CASES,
        *quantized.arithmetic(),
        *quantized.layers(),
        *quantized.normalizations(),
        *quantized.images(),
        *quantized.functions(),
    ]
    nodes += [test_tflite_operators.detection(regular, False) for regular in (False, True)]
    nodes += [
        test_tflite_state.lstm(real(2, 2, 3), norms=True),
        test_tflite_state.integer_lstm({"peephole": True, "norms": True}, 11),
    ]
    nodes += [op("DENSIFY", [stored]) for stored in test_tflite_operators.SPARSE_TENSORS]
    return [write(chain(node)) for node in nodes]


@pytest.mark.parametrize("rounds", [3, pytest.param(100, marks=pytest.mark.slow)])
def test_damaged_files_give_errors_and_never_crash(rounds):
    random = np.random.default_rng(0)
    outcomes = [outcome(damaged(random, data), random) for data in victims() for _ in range(rounds)]
    assert 0.2 < outcomes.count("refused") / len(outcomes) < 0.95
