"""Valid graphs that other tools got wrong. The expected values come from the ONNX specification."""

import numpy as np
import pytest
from onnx import TensorProto, helper

import nnkiln
from graphs import BUILT_ENGINES, Graph, assert_close, save_with_external_data

f32 = np.float32


@pytest.fixture(params=["vm", *BUILT_ENGINES])
def engine(request):
    return request.param


def test_overhang_is_not_padding(engine):
    g = Graph()
    x = g.input(value=f32([[[1, 2, 3, 4, 5]]]))
    g.output(g.AveragePool(x, kernel_shape=[2], strides=[2], ceil_mode=1, count_include_pad=1))
    g.check([f32([[[1.5, 3.5, 5]]])], engine=engine)


def test_resize_uses_the_given_scale(engine):
    g = Graph()
    g.output(g.Resize(g.input(value=f32([[[[0, 1, 2]]]])), "", [1, 1, 1, 2.5], mode="nearest"))
    g.check([f32([[[[0, 0, 0, 1, 1, 2, 2]]]])], engine=engine)


def test_transposed_convolution_with_same_padding(engine):
    g = Graph()
    x, weights = g.input(value=f32([[[[1, 2], [3, 4]]]])), f32(range(1, 10)).reshape(1, 1, 3, 3)
    g.output(g.ConvTranspose(x, weights, auto_pad="SAME_UPPER"))
    g.check([f32([[[[23, 33], [53, 63]]]])], engine=engine)


def test_gather_checks_run_time_indices(engine):
    g = Graph()
    g.output(g.Gather(f32([1, 2, 3, 4, 5]), g.input(value=[-1, -3, 0], name="indices")))
    session = g.session(engine=engine)
    for bad in 5, -6, 2**32, -(2**63), 2**63 - 1:
        with pytest.raises(nnkiln.Error, match="index"):
            session.run(None, {"indices": np.array([0, bad, 1])})
    assert session.run(None, g.feed)[0].tolist() == [5, 3, 1]


@pytest.mark.parametrize(("opset", "axes"), [(11, (1, 2)), (13, 1)])
def test_softmax_follows_the_opset(opset, axes, engine):
    g = Graph(opset=opset)
    g.output(g.Softmax(g.input(2, 3, 4), axis=1))
    powers = np.exp(g.feed["x0"])
    g.check([powers / powers.sum(axes, keepdims=True)], engine=engine)


def test_reduction_without_axes(engine):
    g = Graph()
    x = g.input(2, 3)
    g.output(g.ReduceSum(x, noop_with_empty_axes=1), g.ReduceSum(x))
    g.output(g.ReduceSum(x, np.zeros(0, np.int64), noop_with_empty_axes=1))
    g.check([g.feed[x], g.feed[x].sum(keepdims=True), g.feed[x]], engine=engine)


def test_empty_tensors(engine):
    g = Graph()
    empty, pair, flat = g.input(0), g.input(2), g.input(3, 0)
    g.output(g.Concat(empty, pair, axis=0), g.Relu(empty), g.ReduceSum(flat, [1]))
    g.output(g.MatMul(flat, g.normal(0, 2)), g.ReduceMax(empty))
    zeros = [np.zeros(shape, f32) for shape in (0, (3, 1), (3, 2))]
    g.check([g.feed[pair], *zeros, f32([-np.inf])], engine=engine)


def test_gemm_bias_runs_along_columns(engine):
    g = Graph()
    a, b, bias = g.normal(3, 4), g.normal(4, 3), f32([10, 20, 30])
    x = g.input(value=a)
    g.output(g.Gemm(x, b, bias), g.Gemm(x, b, bias[:, None]))
    g.check([a @ b + bias, a @ b + bias[:, None]], engine=engine)


def test_an_empty_name_is_an_omitted_input(engine):
    g = Graph()
    x = g.input(value=f32([[1, 2]]))
    g.output(g.Pad(x, [0, 1, 0, 0], ""), g.Pad(x, [0, 1], "", [1]), g.Clip(x, "", 1.5))
    g.check([f32([[0, 1, 2]]), f32([[1, 2, 0]]), f32([[1, 1.5]])], engine=engine)


def test_every_output_is_filled(engine):
    g = Graph()
    x = g.input(value=f32([-1, 2]))
    y = g.Relu(x)
    g.output(x, g.constant([7.0]), y, y, g.Identity(y))
    g.check([f32([-1, 2]), f32([7]), *[f32([0, 2])] * 3], engine=engine)


def test_awkward_names_stay_distinct(engine):
    g = Graph()
    names = ["input.1", "input1", "a.b", "a_b", "int", "*/", "вход", "输入"]
    for i, name in enumerate(names):
        g.output(g.Neg(g.input(value=f32([i]), name=name), outputs=[f"{name}."], name=name))
    g.check([f32([-i]) for i in range(len(names))], engine=engine)
    assert [port.name for port in g.session().get_inputs()] == names


def test_constants_that_are_not_finite(engine):
    g = Graph()
    x, special = g.input(value=f32([1, 2, 3])), f32([np.nan, np.inf, -np.inf])
    g.output(g.Add(x, special), *(g.Mul(x, value) for value in special))
    g.check([special, *(np.full(3, value) for value in special)], engine=engine)


def test_axes_in_external_data(engine, tmp_path):
    g = Graph()
    g.output(g.ReduceSum(g.input(2, 3), [1], keepdims=0))
    path = save_with_external_data(g, tmp_path / "model.onnx")
    assert (tmp_path / "weights.bin").stat().st_size == 8
    session = nnkiln.InferenceSession(path, engine=engine)
    assert_close(session.run(None, g.feed), [g.feed["x0"].sum(1)])


def test_zero_padding_wins_a_max_pool(engine):
    g = Graph()
    x = g.Pad(g.input(value=f32([[[[-1, -2], [-3, -4]]]])), [0, 0, 1, 1] * 2)
    g.output(g.MaxPool(x, kernel_shape=[2, 2]))
    g.check([f32([[[[0, 0, 0], [0, -1, 0], [0, 0, 0]]]])], engine=engine)


def recurrent(op_type, **attributes):
    g = Graph()
    rows = 5 * {"LSTM": 4, "GRU": 3}[op_type]
    operands = g.input(4, 2, 3), g.normal(1, rows, 3), g.normal(1, rows, 5), g.normal(1, 2 * rows)
    return g.output(getattr(g, op_type)(*operands, hidden_size=5, **attributes))


@pytest.mark.parametrize(
    ("op_type", "attributes"),
    [
        ("LSTM", {"activations": ["HardSigmoid", "Softsign", "Relu"]}),
        ("LSTM", {"input_forget": 1}),
        ("GRU", {"clip": 0.5}),
    ],
)
def test_recurrent_attributes_count(op_type, attributes, engine):
    target = None if engine == "opencl" else "generic"
    g = recurrent(op_type, **attributes).check(engine=engine, target=target)
    assert np.abs(g.by_ort()[0] - recurrent(op_type).by_ort()[0]).max() > 0.05


def test_an_unknown_attribute_is_not_ignored():
    g = Graph()
    with pytest.raises(nnkiln.Error, match="attribute 'leak'"):
        g.output(g.Relu(g.input(2), leak=0.1)).session()


@pytest.mark.parametrize("condition", [True, False])
def test_a_branch_sees_the_outer_graph(condition, engine):
    g = Graph()
    inputs = [g.input(value=f32([1, 2])), g.constant([10.0, 20.0])]

    def branch(op_type):
        result = helper.make_tensor_value_info(op_type, TensorProto.FLOAT, [2])
        return helper.make_graph([helper.make_node(op_type, inputs, [op_type])], "b", [], [result])

    g.output(g.If(condition, then_branch=branch("Add"), else_branch=branch("Mul")))
    g.check([f32([11, 22] if condition else [10, 40])], engine=engine)


def test_quantization_ties_go_to_even(engine):
    g = Graph()
    g.output(g.QuantizeLinear(g.input(value=f32([0.25, 0.75, 1.25, 1.75])), 0.5))
    g.check([np.uint8([0, 2, 2, 4])], engine=engine)


@pytest.mark.parametrize("threads", [1, 2])
def test_denormals_leave_the_floating_point_mode_alone(threads, engine):
    g = Graph()
    tiny = np.full((64, 64), 1000, np.uint32).view(f32)
    g.output(g.Add(g.MatMul(g.input(value=tiny), g.normal(64, 8)), g.input(value=f32(2))))
    g.check([np.full((64, 8), 2, f32)], engine=engine, threads=threads)
    assert np.all((tiny + tiny).view(np.uint32) == 2000)
