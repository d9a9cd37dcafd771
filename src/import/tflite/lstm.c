/* A floating-point LSTM. It is a loop, since the recurrent kernel cannot clip the cell state, which
 * converters nearly always ask for. The inputs' share of every step is one product beforehand. */
#include "import/tflite/recurrent.h"

typedef struct Cell {
    const NkLiteLstm *lstm;
    NkNode *recurrent_weights;
} Cell;

/* A vector stands for a diagonal matrix. */
static NkNode *matrix_of(NkGraph *g, const NkLiteOp *op, int index) {
    NkNode *x = nk_lite_in(op, index);
    if (x->shape.rank != 1) return nk_lite_matrix(op, index);
    NkNode *zeros = nk_filled(g, x->element, &NK_SHAPE(nk_size(x, 0), nk_size(x, 0)), 0);
    return nk_where(g, nk_diagonals(g, zeros), zeros, x);
}

/* The gates' matrices or biases from input `first` on, side by side. */
static NkNode *joined(NkGraph *g, const NkLiteLstm *l, int first, bool are_matrices) {
    NkNode *parts[NK_LSTM_GATES];
    int count = 0;
    for (int gate = nk_lite_first_gate(l); gate < NK_LSTM_GATES; gate++)
        parts[count++] = are_matrices ? matrix_of(g, l->op, first + gate)
                                      : nk_flatten(g, nk_lite_in(l->op, first + gate));
    return nk_concat(g, parts, count, -1);
}

/* `sums` is [batch, gates, size]. With layer normalisation, the bias comes after that. */
static NkNode *gate_value(NkGraph *g, const NkLiteLstm *l, NkNode *sums, int gate, NkNode *state) {
    NkNode *x = nk_pick(g, sums, 1, nk_dim(gate - nk_lite_first_gate(l)));
    int peephole = nk_lite_peephole(l, gate);
    if (peephole) x = NK_MAP(g, ADD, x, NK_MAP(g, MUL, state, l->op->inputs[peephole]));
    if (l->norms) {
        x = nk_normalize(g, x,
                         (NkLines){.axes = 1 << nk_axis(g, -1, x->shape.rank), .epsilon = 1e-8f});
        x = NK_MAP(g, ADD, NK_MAP(g, MUL, x, nk_lite_in(l->op, l->norms + gate)),
                   nk_lite_in(l->op, l->weights + NK_LSTM_BIAS + gate));
    }
    return gate == NK_GATE_CELL ? nk_lite_activate(g, x, nk_lite_byte(l->op, NK_LSTM_ACTIVATION))
                                : NK_MAP(g, SIGMOID, x);
}

static NkNode *clipped(NkGraph *g, const NkLiteLstm *l, NkNode *x, int field) {
    float limit = nk_lite_float(l->op, field);
    return limit > 0 ? nk_clamp(g, x, -limit, limit) : x;
}

static NkNode *projected(NkGraph *g, const NkLiteLstm *l, NkNode *x) {
    NkNode *bias = nk_lite_optional(l->op, l->weights + NK_LSTM_PROJECTION_BIAS);
    if (!nk_lite_optional(l->op, l->weights + NK_LSTM_PROJECTION)) return x;
    x = nk_matmul(g, x, nk_lite_matrix(l->op, l->weights + NK_LSTM_PROJECTION));
    return clipped(g, l, bias ? NK_MAP(g, ADD, x, bias) : x, NK_LSTM_PROJECTION_CLIP);
}

static void step(NkGraph *g, const void *data, NkNode *input, NkNode **states) {
    const Cell *cell = data;
    const NkLiteLstm *l = cell->lstm;
    NkNode *sums = NK_MAP(g, ADD, nk_matmul(g, states[0], cell->recurrent_weights), input),
           *state = states[1];
    sums = nk_split_into(g, sums, 1, nk_dim(NK_LSTM_GATES - nk_lite_first_gate(l)));
    NkNode *forget = gate_value(g, l, sums, NK_GATE_FORGET, state);
    NkNode *admit = nk_lite_first_gate(l) == NK_GATE_INPUT
                        ? gate_value(g, l, sums, NK_GATE_INPUT, state)
                        : NK_MAP(g, SUB, nk_like(g, forget, 1), forget);
    state = NK_MAP(g, ADD, NK_MAP(g, MUL, forget, state),
                   NK_MAP(g, MUL, admit, gate_value(g, l, sums, NK_GATE_CELL, state)));
    states[1] = state = clipped(g, l, state, NK_LSTM_CELL_CLIP);
    NkNode *shown = nk_lite_activate(g, state, nk_lite_byte(l->op, NK_LSTM_ACTIVATION));
    states[0] =
        projected(g, l, NK_MAP(g, MUL, gate_value(g, l, sums, NK_GATE_OUTPUT, state), shown));
}

NkNode *nk_lite_lstm(NkGraph *g, const NkLiteLstm *l) {
    NkNode *sums = nk_matmul(g, l->x, joined(g, l, l->weights + NK_LSTM_INPUT, true));
    if (!l->norms) sums = NK_MAP(g, ADD, sums, joined(g, l, l->weights + NK_LSTM_BIAS, false));
    if (l->extra)
        sums = NK_MAP(g, ADD, sums, nk_matmul(g, l->extra, joined(g, l, l->extra_weights, true)));
    Cell cell = {l, joined(g, l, l->weights + NK_LSTM_RECURRENT, true)};
    return nk_lite_scan(l->op, sums, (NkLiteScan){step, &cell, l->states, 2, l->reverse});
}
