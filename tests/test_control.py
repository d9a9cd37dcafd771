"""If, Loop, Scan, sequences, and sizes that depend on data, on every engine and in a module."""

import itertools

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper

import nnkiln
from graphs import BUILT_ENGINES, Graph, assert_close, run_ort

ENGINES = ["vm", "module", *BUILT_ENGINES]
FLOAT, INT64, BOOL = TensorProto.FLOAT, TensorProto.INT64, TensorProto.BOOL
_subgraphs = itertools.count()


def subgraph(build, *input_types):
    """`build(g, *inputs)` returns the outputs. Its names differ from every other graph's."""
    g, prefix = Graph(), f"s{next(_subgraphs)}_"
    inputs = [f"{prefix}in{i}" for i in range(len(input_types))]
    g.outputs = [g.Identity(name) for name in build(g, *inputs)]
    local = {name for node in g.nodes for name in node.output} | {t.name for t in g.initializers}
    return _renamed(g, prefix, local, inputs, input_types)


def _renamed(g, prefix, local, inputs, input_types):
    for node in g.nodes:
        for names in (node.input, node.output):
            names[:] = [prefix + name if name in local else name for name in names]
    for tensor in g.initializers:
        tensor.name = prefix + tensor.name
    ports = [
        helper.make_tensor_value_info(name, kind, None if kind == FLOAT else [])
        if isinstance(kind, int)
        else onnx.ValueInfoProto(name=name, type=kind)
        for name, kind in zip(inputs, input_types, strict=True)
    ]
    outputs = [onnx.ValueInfoProto(name=prefix + name) for name in g.outputs]
    return helper.make_graph(g.nodes, prefix, ports, outputs, g.initializers)


@pytest.fixture(params=ENGINES)
def start(request, tmp_path):
    def open_session(g, **options):
        if request.param != "module":
            return g.session(engine=request.param, **options)
        nnkiln.compile(g.bytes(), tmp_path / "m.nnk", **options)
        return nnkiln.InferenceSession(tmp_path / "m.nnk")

    return open_session


def agree(g, session, *changes):
    for change in changes:
        feed = g.feed | {
            name: np.asarray(value, g.feed[name].dtype) for name, value in change.items()
        }
        assert_close(session.run(None, feed), run_ort(g.bytes(), feed), g.outputs)


def test_if_reads_outer_values_and_may_change_sizes(start):
    g = Graph()
    x, flag = g.input(4, 20, name="x"), g.input(value=True, name="flag")
    weights, doubled = g.constant(g.normal(20, 20), "weights"), g.Add(x, x, outputs=["doubled"])
    yes = subgraph(lambda s: [s.Relu(s.MatMul(doubled, weights)), s.Slice(x, [0], [1])])
    no = subgraph(lambda s: [doubled, s.Concat(x, doubled, axis=0)])
    same, resized = g.If(flag, then_branch=yes, else_branch=no, outputs=2)
    g.output(g.Sub(same, doubled), g.Softmax(resized), g.Shape(resized))
    agree(g, start(g), {"flag": True}, {"flag": False}, {"flag": True})


def test_a_branch_that_does_not_fit_fails_only_when_taken(start):
    g = Graph()
    x, flag = g.input(6, name="x"), g.input(value=True, name="flag")
    yes, no = subgraph(lambda s: [s.Reshape(x, [2, 3])]), subgraph(lambda s: [s.Reshape(x, [2, 4])])
    session = start(g.output(g.If(flag, then_branch=yes, else_branch=no)))
    with pytest.raises(nnkiln.Error, match=r"branch cannot run.*Reshape"):
        session.run(None, g.feed | {"flag": np.array(False)})
    assert np.array_equal(session.run(None, g.feed)[0], g.feed["x"].reshape(2, 3))


def test_a_branch_on_a_dimension_guards_its_own_sizes(start):
    g = Graph()
    x = g.input(1, 1, 9, declared=[1, 1, "n"], name="x")
    long = g.Greater(g.Gather(g.Shape(x), 2), 4)
    yes = subgraph(lambda s: [s.Conv(x, s.normal(1, 1, 5))])
    g.output(g.If(long, then_branch=yes, else_branch=subgraph(lambda s: [s.Neg(x)])))
    agree(g, start(g), *({"x": g.normal(1, 1, n)} for n in (9, 2, 5, 4, 300)))


def test_loop_swaps_grows_collects_and_stops(start):
    g = Graph()
    trips, limit = g.input(value=9, name="trips"), g.input(value=np.float32(50), name="limit")

    def body(s, i, go, a, b, history):
        total = s.Add(a, b)
        going = s.Less(s.ReduceMax(total, keepdims=0), limit)
        return [going, b, total, s.Concat(history, a, axis=0), s.Mul(a, s.Cast(i, to=FLOAT))]

    one = g.input(value=np.float32([1, 2]), name="one")
    loop = subgraph(body, INT64, BOOL, FLOAT, FLOAT, FLOAT)
    g.output(*g.Loop(trips, True, one, one, one, body=loop, outputs=4))
    session = start(g)
    agree(g, session, {}, {"trips": 1}, {"trips": 60, "limit": 1e9}, {"limit": 0})
    assert session.run(None, g.feed | {"trips": np.array(0)})[3].shape == (0, 2)


def test_loops_and_ifs_nest(start):
    g = Graph()
    x, n = g.input(3, 18, name="x"), g.input(value=4, name="n")
    outer_value = g.Tanh(x, outputs=["outer_value"])

    def inner(s, j, go, y):
        odd = s.Equal(s.Mod(j, 2), 1)
        yes, no = subgraph(lambda t: [t.Add(y, outer_value)]), subgraph(lambda t: [t.Mul(y, 0.5)])
        return [go, s.If(odd, then_branch=yes, else_branch=no)]

    def outer(s, i, go, y):
        y = s.Loop(i, "", s.Sigmoid(y), body=subgraph(inner, INT64, BOOL, FLOAT))
        return [go, y, s.ReduceSum(y, [1])]

    g.output(*g.Loop(n, "", x, body=subgraph(outer, INT64, BOOL, FLOAT), outputs=2))
    agree(g, start(g), {}, {"n": 1}, {"n": 7})


def test_scan_takes_any_length_axis_and_direction_with_a_static_arena(start, tmp_path):
    g = Graph()
    x = g.input(5, 7, declared=[5, "n"], name="x")
    weights = g.constant(g.normal(5, 5), "weights")

    def body(s, state, item):
        state = s.Tanh(s.Add(s.MatMul(state, weights), item))
        return [state, s.Neg(state)]

    axes = {"scan_input_axes": [1], "scan_output_axes": [-1]}
    options = {"scan_input_directions": [1], "scan_output_directions": [1], "num_scan_inputs": 1}
    g.output(
        *g.Scan(g.input(5), x, body=subgraph(body, FLOAT, FLOAT), outputs=2, **axes, **options)
    )
    agree(g, start(g, dims={"n": (1, 50)}), *({"x": g.normal(5, n)} for n in (7, 1, 50)))
    assert "heap" not in g.session(dims={"n": (1, 50)}).bytecode()


def test_a_sequence_grows_in_a_loop_of_any_length(start):
    g = Graph()
    x, n = g.input(2, 3, name="x"), g.input(value=3, name="n")
    sequence = helper.make_sequence_type_proto(helper.make_tensor_type_proto(FLOAT, None))
    body = subgraph(
        lambda s, i, go, items: [go, s.SequenceInsert(items, s.Mul(x, s.Cast(i, to=FLOAT)))],
        INT64,
        BOOL,
        sequence,
    )
    items = g.Loop(n, "", g.SequenceEmpty(), body=body)
    g.output(
        g.ConcatFromSequence(items, axis=1),
        g.SequenceAt(items, -1),
        g.SequenceLength(g.SequenceErase(items)),
    )
    agree(g, start(g), {}, {"n": 1}, {"n": 40})


def test_selections_feed_further_layers(start):
    g = Graph()
    x, k = g.input(40, 6, declared=["n", 6], name="x"), g.input(value=[3], name="k")
    scores = g.ReduceMax(x, [1], keepdims=0)
    rows = g.Gather(x, g.Squeeze(g.NonZero(g.Greater(scores, 1.0)), [0]))
    g.output(g.Relu(g.MatMul(rows, g.normal(6, 20))), *g.TopK(x, k, axis=0, outputs=2))
    g.output(*g.Unique(g.Round(x), sorted=0, outputs=4), g.Compress(x, g.Less(scores, 1.0), axis=0))
    boxes, classes = g.Unsqueeze(g.Slice(x, [0], [4], [1]), [0]), g.Unsqueeze(g.Transpose(x), [0])
    g.output(g.NonMaxSuppression(boxes, classes, k, [0.2], [0.1]))
    changes = [{}, {"x": g.normal(300, 6), "k": [25]}, {"x": np.full((3, 6), -1.0), "k": [1]}]
    session = start(g, dims={"n": (1, 300)})
    agree(g, session, *changes)
    with pytest.raises(nnkiln.Error):
        session.run(None, g.feed | {"k": np.array([41])})
    assert "heap" not in g.session(dims={"n": (1, 300)}).bytecode()


def test_shapes_given_as_inputs_need_no_recompiling(start):
    g = Graph()
    x, shape, bounds = (
        g.input(4, 6, name="x"),
        g.input(value=[3, -1], name="shape"),
        g.input(value=[1, 3], name="bounds"),
    )
    first, last = g.Split(bounds, num_outputs=2, outputs=2)
    g.output(g.Exp(g.Reshape(x, shape)), g.Slice(x, first, last, [1]), g.Tile(x, g.Abs(shape)))
    g.output(g.Range(g.Squeeze(first, [0]), g.Squeeze(g.Min(last, [50]), [0]), 2))
    session = start(g)
    agree(
        g,
        session,
        {},
        {"shape": [0, 6], "bounds": [-4, 2**63 - 1]},
        {"shape": [-1, 2], "bounds": [5, 2]},
    )
    with pytest.raises(nnkiln.Error):
        session.run(None, g.feed | {"shape": np.array([5, 5])})


def test_axes_given_as_inputs_are_specialised_or_asked_for(tmp_path):
    g = Graph()
    g.output(g.ReduceSum(g.input(2, 3, 4), g.input(value=[1], name="axes"), keepdims=0))
    agree(g, g.session(), {}, {"axes": [2]}, {"axes": [1]})
    with pytest.raises(nnkiln.Error, match="fix 'axes' with --pin"):
        nnkiln.compile(g.bytes(), tmp_path / "out")


def test_functions_take_attributes_defaults_and_omitted_inputs():
    text = """
    <ir_version: 10, opset_import: ["": 18, "local": 1]>
    main (float[5] x) => (float[5] a, float[5] b) {
        a = local.twice <slope = 0.5> (x)
        b = local.twice (x, x)
    }
    <domain: "local", opset_import: ["": 18, "local": 1]>
    twice <slope: float = 0.25> (x, high) => (y) {
        once = local.leaky <alpha: float = @slope> (x)
        again = local.leaky <alpha: float = @slope> (once)
        y = Clip (again, "", high)
    }
    <domain: "local", opset_import: ["": 18]>
    leaky <alpha> (x) => (y) { y = LeakyRelu <alpha: float = @alpha> (x) }
    """
    x = np.float32([-16, -4, 0, 1, 2])
    a, b = nnkiln.InferenceSession(onnx.parser.parse_model(text).SerializeToString()).run(
        None, {"x": x}
    )
    assert (a.tolist(), b.tolist()) == ([-4, -1, 0, 1, 2], x.tolist())


def test_random_numbers_have_their_distributions_and_restart_on_reset(start):
    g, n = Graph(), 40000
    ones = g.input(value=np.ones(n, np.float32))
    g.output(
        g.RandomUniformLike(ones, low=2.0, high=6.0),
        g.RandomNormal(shape=[n], mean=3.0, scale=2.0, seed=1.0),
    )
    g.output(g.Bernoulli(g.Mul(ones, 0.3)), *g.Dropout(ones, 0.75, True, outputs=2))
    g.output(g.Multinomial(np.log(np.float32([[0.1, 0.6, 0.3]])), sample_size=n))
    session = start(g)
    first = uniform, normal, coins, dropped, kept, classes = session.run(None, g.feed)
    assert uniform.min() >= 2 and uniform.max() < 6
    measured = [
        uniform.mean(),
        uniform.var(),
        normal.mean(),
        normal.std(),
        np.mean(abs(normal - 3) < 2),
        coins.mean(),
        kept.mean(),
    ]
    np.testing.assert_allclose(measured, [4, 16 / 12, 3, 2, 0.6827, 0.3, 0.25], rtol=0.03)
    np.testing.assert_allclose(np.bincount(classes[0]) / n, [0.1, 0.6, 0.3], atol=0.01)
    assert np.array_equal(dropped, 4 * kept) and abs(np.corrcoef(uniform, coins)[0, 1]) < 0.02
    assert abs(np.corrcoef(uniform, session.run(None, g.feed)[0])[0, 1]) < 0.02
    session.reset()
    assert_close(session.run(None, g.feed), first, tolerance=0)
