/* LSTM, GRU and RNN: for each direction, one matmul over every step, then the recurrent cell. */
#include "import/onnx/operator.h"

enum { INPUT, WEIGHTS, RECURRENCE, BIAS, LENGTHS, HIDDEN, STATE, PEEPHOLES };
enum { FORWARD, REVERSE, BIDIRECTIONAL };

typedef struct Activation {
    int kind;
    bool takes_alpha, takes_beta;
    float alpha, beta;
} Activation;

static const char activation_names[] = "Sigmoid Tanh Relu LeakyRelu Affine ThresholdedRelu "
                                       "ScaledTanh HardSigmoid Elu Softsign Softplus";
static const Activation activations[] = {
    {NK_GATE_SIGMOID, 0, 0, 0, 0},     {NK_GATE_TANH, 0, 0, 0, 0},
    {NK_GATE_THRESHOLD, 0, 0, 0, 0},   {NK_GATE_LEAKY, 1, 0, 0.01f, 0},
    {NK_GATE_AFFINE, 1, 1, 1, 0},      {NK_GATE_THRESHOLD, 1, 0, 1, 0},
    {NK_GATE_SCALED_TANH, 1, 1, 1, 1}, {NK_GATE_HARD_SIGMOID, 1, 1, 0.2f, 0.5f},
    {NK_GATE_ELU, 1, 0, 1, 0},         {NK_GATE_SOFTSIGN, 0, 0, 0, 0},
    {NK_GATE_SOFTPLUS, 0, 0, 0, 0},
};

/* The alphas and betas go, in order, to the activations that take them. */
static void read_activations(NkOnnxOp *op, NkCell *cells, int directions) {
    NkStrings names = nk_strings(op, "activations");
    NkReals alphas = nk_floats(op, "activation_alpha"), betas = nk_floats(op, "activation_beta");
    int each = op->variant + 1, count = 0, next_alpha = 0, next_beta = 0;
    while (count < names.count && count < each * directions) {
        Activation a =
            activations[nk_position(op, "activation", names.items[count], activation_names)];
        NkCell *cell = &cells[count / each];
        int which = count++ % each;
        cell->activation[which] = a.kind;
        cell->alpha[which] = a.takes_alpha && next_alpha < alphas.count
                                 ? (float)alphas.items[next_alpha++]
                                 : a.alpha;
        cell->beta[which] =
            a.takes_beta && next_beta < betas.count ? (float)betas.items[next_beta++] : a.beta;
    }
    if (count && count < each * directions)
        NK_INVALID(op->g, "it needs %d activations", each * directions);
}

static NkNode *of_direction(NkOnnxOp *op, int input, int axis, int direction) {
    return nk_optional(op, input) ? nk_pick(op->g, nk_in(op, input), axis, nk_dim(direction))
                                  : NULL;
}

/* Both biases are added to the gates beforehand, except the part inside GRU's reset gate. */
static void add_biases(NkGraph *g, NkRecurrentInputs *in, NkNode *bias, const NkCell *cell) {
    NkDim width = nk_size(in->gates, -1), size = nk_size(in->weights, 0),
          twice = nk_dim_times(size, 2), zero = nk_dim(0);
    bias = nk_split_axis(g, bias, 0, nk_dim(2), width);
    NkNode *second = nk_pick(g, bias, 0, nk_dim(1)), *nothing = nk_like(g, bias, 0);
    if (cell->kind == NK_CELL_GRU) {
        in->extra = nk_pad(g, nk_slice(g, second, 0, twice, size, 1), 0, zero, twice,
                           NK_PAD_CONSTANT, nothing);
        second = nk_pad(g, nk_slice(g, second, 0, zero, twice, 1), 0, zero, size, NK_PAD_CONSTANT,
                        nothing);
    }
    in->gates = NK_MAP(g, ADD, in->gates, NK_MAP(g, ADD, nk_pick(g, bias, 0, zero), second));
}

static NkNode *run_direction(NkGraph *g, NkOnnxOp *op, NkNode *x, const NkCell *cell, int direction,
                             bool batch_first) {
    NkRecurrentInputs in = {
        nk_matmul(g, x, nk_move_axis(g, of_direction(op, WEIGHTS, 0, direction), 0, 1)),
        nk_move_axis(g, of_direction(op, RECURRENCE, 0, direction), 0, 1),
        of_direction(op, PEEPHOLES, 0, direction),
        of_direction(op, HIDDEN, batch_first, direction),
        of_direction(op, STATE, batch_first, direction),
        nk_optional(op, LENGTHS)};
    if (nk_attribute(op, "hidden_size"))
        nk_require_equal(g, nk_dim(nk_int(op, "hidden_size", 0)), nk_size(in.weights, 0),
                         "'hidden_size'");
    if (nk_optional(op, BIAS)) add_biases(g, &in, of_direction(op, BIAS, 0, direction), cell);
    return nk_recurrent(g, in, *cell);
}

/* Joins a part of each direction's result, as [count, batch, directions, size], which is the order
 * that models go on to read. */
static NkNode *joined(NkGraph *g, NkNode *const *results, int directions, NkDim start,
                      NkDim count) {
    NkNode *parts[2];
    for (int i = 0; i < directions; i++)
        parts[i] = nk_unsqueeze(g, nk_slice(g, results[i], 0, start, count, 1), 2);
    return nk_concat(g, parts, directions, 2);
}

static NkNode *recurrent(NkGraph *g, NkOnnxOp *op) {
    int direction = nk_choice(op, "direction", "forward reverse bidirectional"),
        directions = 1 + (direction == BIDIRECTIONAL);
    bool batch_first = nk_int(op, "layout", 0);
    nk_attribute(op, "output_sequence");
    if (nk_in(op, INPUT)->shape.rank != 3 || nk_in(op, WEIGHTS)->shape.rank != 3 ||
        nk_in(op, RECURRENCE)->shape.rank != 3)
        NK_INVALID(g, "the input and the weights must have rank 3");
    NkCell cell = {
        op->variant,
        direction == REVERSE,
        nk_int(op, "linear_before_reset", 0) != 0,
        nk_int(op, "input_forget", 0) != 0,
        {op->variant == NK_CELL_PLAIN ? NK_GATE_TANH : NK_GATE_SIGMOID, NK_GATE_TANH, NK_GATE_TANH},
        .clip = nk_float(op, "clip", 0)};
    NkCell cells[] = {cell, cell};
    NkNode *x = nk_move_axis(g, nk_in(op, INPUT), batch_first, 0), *results[2];
    cells[1].reverse = true;
    read_activations(op, cells, directions);
    for (int i = 0; i < directions; i++)
        results[i] = run_direction(g, op, x, &cells[i], i, batch_first);
    NkDim steps = nk_size(x, 0);
    for (int i = 1; i < 2 + (op->variant == NK_CELL_LSTM); i++) {
        NkNode *last = nk_pick(
            g, joined(g, results, directions, nk_dim_plus(steps, i - 1), nk_dim(1)), 0, nk_dim(0));
        nk_give(op, i, nk_move_axis(g, last, 1, batch_first));
    }
    NkNode *y = joined(g, results, directions, nk_dim(0), steps);
    return batch_first ? nk_move_axis(g, y, 1, 0) : nk_move_axis(g, y, 2, 1);
}

const NkOnnxOperator nk_onnx_recurrent[] = {{"GRU", recurrent, NK_CELL_GRU},
                                            {"LSTM", recurrent, NK_CELL_LSTM},
                                            {"RNN", recurrent, NK_CELL_PLAIN},
                                            {0}};
