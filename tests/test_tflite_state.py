"""TFLite's recurrent layers, variables and control flow."""

import itertools

import numpy as np
import pytest

import nnkiln
from tflite_models import (
    RELU,
    TANH,
    Graph,
    Node,
    Tensor,
    assert_same,
    chain,
    check,
    compare,
    feeds_for,
    ints,
    op,
    real,
    run,
    tensorflow,
    truth,
    whole,
    write,
)

BATCH, STEPS, INPUTS, CELLS = 2, 5, 3, 8


def variable(*shape, like=None):
    return (like or real()).but(shape=shape, is_variable=True)


class Weights:
    """Makes a different constant each time."""

    def __init__(self):
        self.count = 0

    def __call__(self, *shape, like=None):
        self.count += 1
        return (like or real(span=(-0.7, 0.7))).but(shape=shape).fixed(self.count)


def gates(make, coupled):
    return [None if coupled else make(), make(), make(), make()]


def lstm_weights(fresh, *, coupled=False, peephole=False, projection=False, kinds=None):
    """The seventeen inputs of one direction, and the size of its output."""
    matrix, vector, bias = kinds or (None, None, None)
    outputs = 4 if projection and not peephole else CELLS
    peepholes = [fresh(CELLS, like=vector) if peephole else None for _ in range(3)]
    return [
        *gates(lambda: fresh(CELLS, INPUTS, like=matrix), coupled),
        *gates(lambda: fresh(CELLS, outputs, like=matrix), coupled),
        *([None, *peepholes[1:]] if coupled else peepholes),
        *gates(lambda: fresh(CELLS, like=bias), coupled),
        *(
            [fresh(outputs, CELLS, like=matrix), fresh(outputs, like=bias)]
            if projection
            else [None] * 2
        ),
    ], outputs


def lstm(x, *, norms=False, time_major=False, fresh=None, **shape):
    fresh = fresh or Weights()
    weights, outputs = lstm_weights(fresh, **shape)
    inputs = [x, *weights, variable(BATCH, outputs), variable(BATCH, CELLS)]
    inputs += gates(lambda: fresh(CELLS), shape.get("coupled")) if norms else [None] * 4
    options = {"fused_activation_function": TANH, "cell_clip": 0.8, "proj_clip": 0.3}
    if len(x.shape) == 2:
        return op("LSTM", inputs, None, "LSTM", **options)
    return op(
        "UNIDIRECTIONAL_SEQUENCE_LSTM",
        inputs,
        None,
        "UnidirectionalSequenceLSTM",
        time_major=time_major,
        **options,
    )


VARIANTS = [{}, {"coupled": True}, {"peephole": True}, {"projection": True}, {"norms": True}]
VARIANTS.append({name: True for variant in VARIANTS for name in variant})
every_variant = pytest.mark.parametrize("variant", VARIANTS, ids="+".join)


@every_variant
def test_lstm(variant):
    check(lstm(real(BATCH, INPUTS), **variant))
    check(lstm(real(BATCH, STEPS, INPUTS), **variant))
    check(lstm(real(STEPS, BATCH, INPUTS), time_major=True, **variant))


def test_lstm_with_diagonal_recurrent_weights():
    node, fresh = lstm(real(BATCH, STEPS, INPUTS)), Weights()
    node.inputs[5:9] = gates(lambda: fresh(CELLS), False)
    node.options[1]["diagonal_recurrent_tensors"] = True
    check(node)


def test_lstm_with_dynamic_range_weights():
    kinds = Tensor("int8", (), 0.004, span=(-127, 127)), None, None
    check(lstm(real(BATCH, STEPS, INPUTS), kinds=kinds), tolerance=0.02)


def integer_lstm(variant, cell_bits):
    kinds = (
        Tensor("int8", (), 0.0061, span=(-127, 127)),
        Tensor("int16", (), 2e-5),
        Tensor("int32", (), 1e-4, span=(-4000, 4000)),
    )
    node = lstm(Tensor("int8", (BATCH, 30, INPUTS), 0.031, 9), kinds=kinds, **variant)
    output = Tensor("int8", (), 0.0059, -7)
    node.outputs, node.inputs[18] = [output], variable(*node.inputs[18].shape, like=output)
    node.inputs[19] = variable(BATCH, CELLS, like=Tensor("int16", (), 2.0**-cell_bits))
    node.inputs[20:] = [
        norm and Weights()(CELLS, like=Tensor("int16", (), 4e-5)) for norm in node.inputs[20:]
    ]
    node.intermediates = [Tensor("int16", (), 0.0003 + i * 1e-4) for i in range(4)] + [output.but()]
    node.options[1]["cell_clip"] = 2.5
    return node


@every_variant
@pytest.mark.parametrize("cell_bits", [11, 13])
def test_integer_lstm(variant, cell_bits):
    session, expected = check(integer_lstm(variant, cell_bits))
    assert len(np.unique(expected)) > 50
    assert "float" not in session.graph()


def test_lstm_called_twice_equals_one_run_of_two_steps():
    x = np.random.default_rng(0).normal(size=(BATCH, 2, INPUTS)).astype(np.float32)
    _, [[whole_run]] = compare(write(chain(lstm(real(*x.shape)))), [[x]])
    session = nnkiln.InferenceSession(write(chain(lstm(real(BATCH, 1, INPUTS)))))
    for _ in range(2):
        steps = [run(session, [x[:, [step]]])[0] for step in range(2)]
        assert_same([np.concatenate(steps, 1)], [whole_run])
        session.reset()


def test_lstm_over_any_number_of_steps():
    data = write(chain(lstm(real(BATCH, -1, INPUTS))))
    session = nnkiln.InferenceSession(data)
    for steps in 1, 7:
        feed = [real(BATCH, steps, INPUTS).random(np.random.default_rng(0))]
        session.reset()
        assert_same(run(session, feed), tensorflow("run", data, [feed])[0])


TWO_WAY_CASES = list(itertools.product([False, True], ["none", "weighted", "backward"]))


def second_input(x, second, make, count):
    if second == "none":
        return [None] * (count + 1)
    return [x.but(), *(make() if second == "weighted" else None for _ in range(count))]


@pytest.mark.parametrize(("merges", "second"), TWO_WAY_CASES)
def test_bidirectional_lstm(merges, second):
    # The reference misplaces the states of merged outputs, unless time comes first.
    x, fresh = real(STEPS, BATCH, INPUTS) if merges else real(BATCH, STEPS, INPUTS), Weights()
    inputs = [x, *lstm_weights(fresh)[0], *lstm_weights(fresh, peephole=True)[0]]
    inputs += [variable(BATCH, CELLS) for _ in range(4)]
    inputs += second_input(x, second, lambda: fresh(CELLS, INPUTS), 8)
    options = {"fused_activation_function": TANH, "merge_outputs": merges, "time_major": merges}
    check(
        op(
            "BIDIRECTIONAL_SEQUENCE_LSTM",
            inputs,
            [x] * (2 - merges),
            "BidirectionalSequenceLSTM",
            **options,
        )
    )


def rnn_inputs(fresh):
    return [fresh(CELLS, INPUTS), fresh(CELLS, CELLS), fresh(CELLS), variable(BATCH, CELLS)]


def test_rnn():
    check(
        op(
            "RNN",
            [real(BATCH, INPUTS), *rnn_inputs(Weights())],
            None,
            "RNN",
            fused_activation_function=RELU,
        )
    )
    inputs = [real(BATCH, STEPS, INPUTS), *rnn_inputs(Weights())]
    check(
        op(
            "UNIDIRECTIONAL_SEQUENCE_RNN",
            inputs,
            None,
            "SequenceRNN",
            fused_activation_function=TANH,
        )
    )


@pytest.mark.parametrize(("merges", "second"), TWO_WAY_CASES)
def test_bidirectional_rnn(merges, second):
    x, fresh = real(STEPS, BATCH, INPUTS), Weights()
    inputs = [
        x,
        *rnn_inputs(fresh),
        *rnn_inputs(fresh),
        *second_input(x, second, lambda: fresh(CELLS, INPUTS), 2),
    ]
    options = {"fused_activation_function": TANH, "merge_outputs": merges, "time_major": True}
    check(
        op(
            "BIDIRECTIONAL_SEQUENCE_RNN",
            inputs,
            [x] * (2 - merges),
            "BidirectionalSequenceRNN",
            **options,
        )
    )


def test_svdf():
    fresh = Weights()
    inputs = [
        real(BATCH, INPUTS),
        fresh(CELLS, INPUTS),
        fresh(CELLS, 3),
        fresh(4),
        variable(BATCH, CELLS * 3),
    ]
    check(op("SVDF", inputs, None, "SVDF", rank=2, fused_activation_function=RELU), runs=6)


def test_integer_svdf():
    inputs = [
        Tensor("int8", (BATCH, INPUTS), 0.02, 5),
        Tensor("int8", (CELLS, INPUTS), 0.007).fixed(),
        Tensor("int16", (CELLS, 3), 1e-3, span=(-900, 900)).fixed(),
        Tensor("int32", (4,), 2e-7, span=(-(10**6), 10**6)).fixed(),
        variable(BATCH, CELLS * 3, like=Tensor("int16", (), 2e-4)),
    ]
    node = op(
        "SVDF",
        inputs,
        Tensor("int8", (), 0.03, -20),
        "SVDF",
        rank=2,
        fused_activation_function=RELU,
    )
    assert len(np.unique(check(node, runs=6)[1])) > 20


def test_if_takes_either_branch():
    a, b = real(2, 3), real(2, 3)
    main = chain(
        op("IF", [truth(1), real(2, 3)], real(), "If", then_subgraph_index=1, else_subgraph_index=2)
    )
    data = write(main, chain(op("TANH", [a])), chain(op("TILE", [b, ints([2, 1])])))
    x = a.random(np.random.default_rng(0))
    _, results = compare(data, [[np.array([choice]), x] for choice in (True, False, True)])
    assert [y.shape for [y] in results] == [(2, 3), (4, 3), (2, 3)]


def test_if_fails_only_when_it_takes_a_branch_that_cannot_run():
    main = chain(
        op("IF", [truth(1), real(6)], real(), "If", then_subgraph_index=1, else_subgraph_index=2)
    )
    data = write(main, chain(op("NEG", [real(6)])), chain(op("RESHAPE", [real(6), ints([4])])))
    session, x = nnkiln.InferenceSession(data), np.ones(6, np.float32)
    assert_same(run(session, [np.array([True]), x]), [-x])
    with pytest.raises(nnkiln.Error, match="the chosen branch cannot run"):
        run(session, [np.array([False]), x])


def test_while_grows_a_value_and_keeps_its_weights_constant():
    def carried():
        return [whole(), real(-1, 3), real(3, 3)]

    count, _, _ = state = carried()
    condition = Graph(state, [test := op("GREATER", [count, ints(0)], truth())], test.outputs)
    count, rows, weights = state = carried()
    less = op("SUB", [count, ints(1)], None, "Sub")
    product = op("FULLY_CONNECTED", [rows, weights, None], None, "FullyConnected")
    longer = op("CONCATENATION", [rows, *product.outputs], None, "Concatenation")
    body = Graph(state, [less, product, longer], [*less.outputs, *longer.outputs, weights])
    inputs = [whole(), real(1, 3), real(3, 3).fixed()]
    main = chain(op("WHILE", inputs, inputs, "While", cond_subgraph_index=1, body_subgraph_index=2))
    feeds = [[np.array(rounds, np.int32), np.float32([[0.1, -0.2, 0.3]])] for rounds in (3, 0, 1)]
    session, results = compare(write(main, condition, body), feeds)
    assert [len(outputs[1]) for outputs in results] == [8, 1, 2]
    assert any(
        "matmul" in line and "constant[3,3]" in line for line in session.graph().splitlines()
    )


def test_loop_over_a_fixed_tensor_list_needs_no_heap():
    feed = [real(4, 2, 5).random(np.random.default_rng(0))]
    session, _ = compare(tensorflow("convert", "FixedRecurrence", "float"), [feed])
    assert sorted(port.shape for port in session.get_outputs()) == [[2, 7], [4, 2, 7]]
    assert "reserve" not in session.bytecode()


def test_composite_runs_its_decomposition():
    options = {
        "name": "example.square",
        "decomposition_subgraph_index": 1,
        "composite_attributes": [0],
    }
    main = chain(Node("STABLEHLO_COMPOSITE", [real(4)], [real(4)], ("StableHLOComposite", options)))
    compare(write(main, chain(op("SQUARE", [real(4)]))), feeds_for(main))


@pytest.mark.parametrize("engine", ["vm", pytest.param("c", marks=pytest.mark.toolchain)])
def test_variables_start_from_their_initial_values(engine):
    data = tensorflow("convert", "Accumulator", "float")
    feeds = [[np.float32(x)] for x in ([1, 2, 3], [-0.1, 0.2, 0], [9, 9, 9], [-5, 0, 0])]
    session, expected = compare(data, feeds, engine=engine)
    session.reset()
    assert_same(run(session, feeds[0]), expected[0])
