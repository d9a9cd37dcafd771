/* An LSTM with int8 inputs, weights and outputs, and int16 gates and cell state. */
#include "import/tflite/fixed_math.h"
#include "import/tflite/recurrent.h"

/* The node's intermediate tensors hold only scales: each gate's sum, then the hidden value. */
enum { INTERMEDIATES = 8, HIDDEN = NK_LSTM_GATES };

static const NkFixed gate_format = {16, 3};

static const NkLiteTensor *intermediate(const NkLiteLstm *l, int which) {
    NkFlatVector all = nk_flat_vector(l->op->table, INTERMEDIATES, 4);
    if (all.count != HIDDEN + 1)
        NK_UNSUPPORTED(l->op->g, "an integer LSTM needs %d intermediate tensors, not %d",
                       HIDDEN + 1, all.count);
    return nk_lite_tensor(l->op->scope, nk_flat_integer_at(all, which));
}

static float scale_of(const NkLiteLstm *l, int input) {
    return nk_lite_quantized(l->op, input)->scale;
}
static float gate_scale(const NkLiteLstm *l, int gate) {
    return l->norms ? intermediate(l, gate)->scale : 0x1p-12f;
}

/* The cell state's scale is a power of two. */
static int cell_whole_bits(const NkLiteLstm *l) {
    float whole = 15 + roundf(log2f(scale_of(l, l->states + 1)));
    if (whole < 0 || whole > 6)
        NK_UNSUPPORTED(l->op->g, "the cell state's scale must be from 2^-15 to 2^-9");
    return (int)whole;
}

/* One operand's share of every gate, as [..., gates, size]. */
static NkNode *shares(NkGraph *g, const NkLiteLstm *l, NkNode *x, int source, int weights,
                      NkElement element) {
    NkNode *parts[NK_LSTM_GATES];
    int count = 0;
    for (int gate = nk_lite_first_gate(l); gate < NK_LSTM_GATES; gate++) {
        int matrix = l->weights + weights + gate;
        NkNode *bias = weights == NK_LSTM_INPUT && !l->norms
                           ? nk_lite_in(l->op, l->weights + NK_LSTM_BIAS + gate)
                           : NULL;
        double real = scale_of(l, matrix) * scale_of(l, source) / gate_scale(l, gate);
        NkNode *sums = nk_lite_sums(l->op, x, l->op->sources[source]->zero_point, matrix, bias);
        parts[count++] = nk_lite_requantize(g, sums, 0, &real, 1, nk_full_range(element, 0));
    }
    return nk_stack(g, parts, count, -2);
}

/* The mean has ten more bits than the sums. */
static NkNode *normalized(NkGraph *g, const NkLiteLstm *l, NkNode *x, int gate) {
    NkDim size = nk_size(x, -1);
    unsigned axis = 1u << (x->shape.rank - 1);
    float scale = scale_of(l, l->norms + gate);
    NkNode *fine = NK_WITH(g, MUL, x, 1024),
           *mean = NK_WITH_DIM(g, DIV, nk_reduce_axes(g, fine, NK_REDUCE_SUM, axis), size);
    NkNode *squares =
        NK_WITH_DIM(g, MUL, nk_reduce_axes(g, NK_MAP(g, MUL, x, x), NK_REDUCE_SUM, axis),
                    nk_dim_div(nk_dim(1 << 20), size));
    NkNode *variance =
        NK_WITH(g, DIV, NK_MAP(g, SUB, squares, NK_MAP(g, MUL, mean, mean)), 1 << 20);
    variance = NK_MAP(g, SELECT, NK_WITH(g, LESS, variance, 1),
                      nk_like(g, x, fminf(fmaxf(10000 * scale, 1), 0x1p30f)), variance);
    x = nk_rescale(g, NK_MAP(g, SUB, fine, mean), nk_fixed_inverse_root(g, variance),
                   NK_ROUND_TWICE);
    x = NK_MAP(g, ADD, NK_MAP(g, MUL, x, nk_cast(g, l->op->inputs[l->norms + gate], NK_I64)),
               nk_cast(g, nk_lite_in(l->op, l->weights + NK_LSTM_BIAS + gate), NK_I64));
    return nk_saturate_bits(g, nk_lite_scaled(g, nk_fixed_shift(g, x, -10, 32), ldexp(scale, 12)),
                            16);
}

static NkNode *gate_sum(NkGraph *g, const NkLiteLstm *l, NkNode *sums, int gate, NkNode *state) {
    NkNode *x = nk_pick(g, sums, 1, nk_dim(gate - nk_lite_first_gate(l)));
    int peephole = nk_lite_peephole(l, gate);
    if (peephole) {
        float real = ldexpf(scale_of(l, peephole), cell_whole_bits(l) - 15) / gate_scale(l, gate);
        NkNode *seen = NK_MAP(g, MUL, state, nk_cast(g, l->op->inputs[peephole], NK_I64));
        x = nk_saturate_bits(g, NK_MAP(g, ADD, x, nk_lite_scaled(g, seen, real)), 16);
    }
    return l->norms ? normalized(g, l, x, gate) : x;
}

/* Each logistic is a long chain of operators, so gates share one. The output gate must wait for the
 * new cell state if it has a peephole. Sets the input, forget and output gates. */
static void open_gates(NkGraph *g, const NkLiteLstm *l, NkNode *sums, NkNode *state,
                       NkNode **gates) {
    NkNode *parts[NK_LSTM_GATES];
    int which[NK_LSTM_GATES], count = 0;
    for (int gate = nk_lite_first_gate(l); gate < NK_LSTM_GATES; gate++)
        if (gate <= NK_GATE_FORGET || (gate == NK_GATE_OUTPUT && !nk_lite_peephole(l, gate)))
            which[count] = gate, parts[count++] = gate_sum(g, l, sums, gate, state);
    NkNode *all = nk_fixed_logistic(g, nk_stack(g, parts, count, 0), gate_format);
    for (int i = 0; i < count; i++) gates[which[i]] = nk_pick(g, all, 0, nk_dim(i));
    if (!gates[NK_GATE_INPUT])
        gates[NK_GATE_INPUT] = NK_MAP(g, SUB, nk_like(g, all, INT16_MAX), gates[NK_GATE_FORGET]);
}

static NkNode *clipped(NkGraph *g, const NkLiteLstm *l, NkNode *x, int field, int state,
                       float most) {
    float limit = truncf(fminf(nk_lite_float(l->op, field) / scale_of(l, state), most));
    return limit > 0 ? nk_clamp(g, x, -limit, limit) : x;
}

/* From a product of two fractions to the output. Before a projection, the zero point is negated. */
static NkNode *output_of(NkGraph *g, const NkLiteLstm *l, NkNode *x) {
    const NkLiteTensor *hidden = intermediate(l, HIDDEN),
                       *output = nk_lite_quantized(l->op, l->states);
    int matrix = l->weights + NK_LSTM_PROJECTION;
    bool projects = nk_lite_optional(l->op, matrix);
    int32_t zero_point = projects ? -hidden->zero_point : hidden->zero_point;
    x = nk_into_range(g, nk_lite_scaled(g, x, (float)(0x1p-30 / hidden->scale)),
                      nk_full_range(NK_I8, zero_point));
    if (!projects) return x;
    // A zero point of 128 needs the wider type.
    x = nk_lite_sums(l->op, zero_point > INT8_MAX ? nk_cast(g, x, NK_I16) : x, zero_point, matrix,
                     nk_lite_optional(l->op, matrix + 1));
    double real = scale_of(l, matrix) * hidden->scale / output->scale;
    x = nk_lite_requantize(g, x, 0, &real, 1, nk_full_range(NK_I8, output->zero_point));
    return clipped(g, l, x, NK_LSTM_PROJECTION_CLIP, l->states, INT8_MAX);
}

static void step(NkGraph *g, const void *data, NkNode *input, NkNode **states) {
    const NkLiteLstm *l = data;
    int whole = cell_whole_bits(l);
    NkNode *state = nk_cast(g, states[1], NK_I64), *gates[NK_LSTM_GATES] = {0};
    NkNode *sums =
        nk_cast(g, shares(g, l, states[0], l->states, NK_LSTM_RECURRENT, NK_I32), NK_I64);
    sums = nk_saturate_bits(g, NK_MAP(g, ADD, sums, nk_cast(g, input, NK_I64)), 16);
    open_gates(g, l, sums, state, gates);
    NkNode *fresh = nk_fixed_tanh(g, gate_sum(g, l, sums, NK_GATE_CELL, state), gate_format);
    fresh = nk_fixed_shift(g, NK_MAP(g, MUL, gates[NK_GATE_INPUT], fresh), -15 - whole, 32);
    state = nk_fixed_shift(g, NK_MAP(g, MUL, gates[NK_GATE_FORGET], state), -15, 32);
    state = clipped(g, l, nk_saturate_bits(g, NK_MAP(g, ADD, state, fresh), 16), NK_LSTM_CELL_CLIP,
                    l->states + 1, INT16_MAX);
    if (!gates[NK_GATE_OUTPUT])
        gates[NK_GATE_OUTPUT] =
            nk_fixed_logistic(g, gate_sum(g, l, sums, NK_GATE_OUTPUT, state), gate_format);
    states[0] = output_of(
        g, l, NK_MAP(g, MUL, gates[NK_GATE_OUTPUT], nk_fixed_tanh(g, state, (NkFixed){16, whole})));
    states[1] = nk_cast(g, state, NK_I16);
}

NkNode *nk_lite_integer_lstm(NkGraph *g, const NkLiteLstm *l) {
    if (l->x->element != NK_I8 || nk_lite_in(l->op, l->states)->element != NK_I8 ||
        nk_lite_in(l->op, l->states + 1)->element != NK_I16)
        NK_UNSUPPORTED(g, "an integer LSTM needs int8 inputs and outputs, and an int16 cell state");
    return nk_lite_scan(l->op, shares(g, l, l->x, 0, NK_LSTM_INPUT, NK_I16),
                        (NkLiteScan){step, l, l->states, 2, l->reverse});
}
