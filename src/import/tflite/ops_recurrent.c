/* RNN, LSTM and SVDF. Their states are variable tensors, which last from run to run. */
#include "graph/flow.h"
#include "import/tflite/recurrent.h"

static void keep_state(const NkLiteOp *op, int index, NkNode *value) {
    const NkLiteTensor *t = nk_lite_source(op, index);
    if (!t->state) NK_INVALID(op->g, "input %d must be a variable tensor", index);
    NkShape shape = nk_lite_declared_shape(t);
    nk_lite_write_state(op->g, t->state, nk_reshape(op->g, value, &shape));
}

typedef struct Steps {
    NkLiteScan scan;
    NkNode *sequence;
} Steps;

static NkNodes scan_round(NkGraph *g, void *data, NkDim round, NkNodes carried) {
    const Steps *s = data;
    NkNodes results = {0};
    NK_PUSH(g->context, results, nk_scalar(g, NK_BOOL, 1));
    for (int i = 0; i < carried.count; i++) NK_PUSH(g->context, results, carried.items[i]);
    s->scan.step(g, s->scan.data, nk_pick(g, s->sequence, 0, round), results.items + 1);
    for (int i = 0; i < carried.count; i++)
        results.items[1 + i] =
            nk_shaped(g, results.items[1 + i], carried.items[i]->shape, "a state");
    NkNode *output = results.items[1];
    NK_PUSH(g->context, results, output);
    return results;
}

NkNode *nk_lite_scan(NkLiteOp *op, NkNode *sequence, NkLiteScan scan) {
    NkGraph *g = op->g;
    Steps steps = {scan, scan.reverse ? nk_flip(g, sequence, 0) : sequence};
    NkDim count = nk_size(sequence, 0);
    NkNodes states = {0};
    for (int i = 0; i < scan.state_count; i++) {
        NkNode *state = nk_lite_in(op, scan.first_state + i);
        if (state->shape.rank != 2)
            state = nk_split_into(g, nk_flatten(g, state), 0, nk_size(sequence, 1));
        NK_PUSH(g->context, states, state);
    }
    bool once = nk_dim_is(count, 1);
    NkNode **last = once
                        ? scan_round(g, &steps, nk_dim(0), states).items + 1
                        : nk_loop(g, (NkLoop){&count, nk_dim(1), states, scan_round, &steps}).items;
    for (int i = 0; i < scan.state_count; i++) keep_state(op, scan.first_state + i, last[i]);
    NkNode *y = once ? nk_unsqueeze(g, last[0], 0) : last[scan.state_count];
    return scan.reverse ? nk_flip(g, y, 0) : y;
}

NkNode *nk_lite_matrix(const NkLiteOp *op, int index) {
    nk_require_rank(op->g, nk_lite_in(op, index), 2, nk_format(op->g->context, "input %d", index));
    return nk_move_axis(op->g, op->inputs[index], 0, 1);
}

NkNode *nk_lite_sums(const NkLiteOp *op, NkNode *x, int32_t zero_point, int matrix, NkNode *bias) {
    NkGraph *g = op->g;
    NkNode *weights = nk_lite_matrix(op, matrix);
    bias =
        bias ? nk_cast(g, bias, NK_I32) : nk_filled(g, NK_I32, &NK_SHAPE(nk_size(weights, 1)), 0);
    return nk_integer_matmul(g, (NkIntegerOperands){x, weights, bias, nk_like(g, x, zero_point),
                                                    nk_like(g, weights, 0)});
}

/* The variants: one step, a sequence, and a sequence in both directions. */
enum { ONE_STEP, FORWARD, BOTH_WAYS };

static NkNode *as_sequence(const NkLiteOp *op, NkNode *x, bool time_major) {
    nk_require_rank(op->g, x, op->variant == ONE_STEP ? 2 : 3, "the input");
    return op->variant == ONE_STEP ? nk_unsqueeze(op->g, x, 0)
                                   : nk_move_axis(op->g, x, !time_major, 0);
}

static NkNode *from_sequence(const NkLiteOp *op, NkNode *y, bool time_major) {
    return op->variant == ONE_STEP ? nk_squeeze(op->g, y, 1)
                                   : nk_move_axis(op->g, y, 0, !time_major);
}

static NkNode *from_both(NkLiteOp *op, NkNode *forward, NkNode *backward, bool time_major,
                         bool merges) {
    if (merges)
        forward = nk_concat(op->g, NK_NODES(forward, backward), 2);
    else
        nk_lite_give(op, 1, from_sequence(op, backward, time_major));
    return from_sequence(op, forward, time_major);
}

typedef struct Plain {
    NkNode *weights;
    int activation;
} Plain;

static void plain_step(NkGraph *g, const void *data, NkNode *input, NkNode **states) {
    const Plain *cell = data;
    states[0] = nk_lite_activate(g, NK_MAP(g, ADD, nk_matmul(g, states[0], cell->weights), input),
                                 cell->activation);
}

/* Each direction has weights, recurrent weights, a bias and a state. `extra` may be NULL. */
static NkNode *plain_direction(NkGraph *g, NkLiteOp *op, NkNode *x, NkNode *extra, int direction) {
    enum { EXTRA_WEIGHTS = 10 };
    int first = 1 + 4 * direction;
    x = NK_MAP(g, ADD, nk_matmul(g, x, nk_lite_matrix(op, first)),
               nk_flatten(g, nk_lite_in(op, first + 2)));
    if (extra)
        x = NK_MAP(g, ADD, x, nk_matmul(g, extra, nk_lite_matrix(op, EXTRA_WEIGHTS + direction)));
    Plain cell = {nk_lite_matrix(op, first + 1), nk_lite_byte(op, op->variant != ONE_STEP)};
    return nk_lite_scan(op, x, (NkLiteScan){plain_step, &cell, first + 3, 1, direction});
}

/* A second input goes to both directions if it has weights, and else replaces the backward one's.
 */
typedef struct Feeds {
    NkNode *inputs[2], *extra;
} Feeds;

static Feeds feeds_of(const NkLiteOp *op, int second, int its_weights, bool time_major) {
    NkNode *x = as_sequence(op, nk_lite_in(op, 0), time_major);
    if (op->variant != BOTH_WAYS || !nk_lite_optional(op, second)) return (Feeds){{x, x}, NULL};
    NkNode *other = as_sequence(op, op->inputs[second], time_major);
    return nk_lite_optional(op, its_weights) ? (Feeds){{x, x}, other} : (Feeds){{x, other}, NULL};
}

static NkNode *rnn(NkGraph *g, NkLiteOp *op) {
    enum { TIME_MAJOR, MERGES = 2, SECOND_INPUT = 9 };
    bool time_major = nk_lite_byte(op, TIME_MAJOR);
    Feeds feeds = feeds_of(op, SECOND_INPUT, SECOND_INPUT + 1, time_major);
    NkNode *y = plain_direction(g, op, feeds.inputs[0], feeds.extra, 0);
    if (op->variant != BOTH_WAYS) return from_sequence(op, y, time_major);
    return from_both(op, y, plain_direction(g, op, feeds.inputs[1], feeds.extra, 1), time_major,
                     nk_lite_byte(op, MERGES));
}

static NkNode *lstm(NkGraph *g, NkLiteOp *op) {
    enum { LAYOUT_OR_KERNEL = 3, STATES = 18, NORMS = 20 };
    bool time_major = nk_lite_byte(op, LAYOUT_OR_KERNEL);
    if (op->variant == ONE_STEP && time_major)
        NK_UNSUPPORTED(g, "the basic kernel is not supported");
    NkLiteLstm cell = {op, 1, STATES, nk_lite_optional(op, NORMS + NK_GATE_FORGET) ? NORMS : 0,
                       .x = as_sequence(op, nk_lite_in(op, 0), time_major)};
    return from_sequence(
        op, (nk_is_real(cell.x->element) ? nk_lite_lstm : nk_lite_integer_lstm)(g, &cell),
        time_major);
}

static NkNode *bidirectional_lstm(NkGraph *g, NkLiteOp *op) {
    enum {
        MERGES = 3,
        TIME_MAJOR,
        WEIGHT_COUNT = 17,
        STATES = 35,
        SECOND_INPUT = 39,
        EXTRA_WEIGHTS
    };
    bool time_major = nk_flat_integer(op->options, TIME_MAJOR, 1, 1);
    Feeds feeds = feeds_of(op, SECOND_INPUT, EXTRA_WEIGHTS + NK_GATE_FORGET, time_major);
    NkNode *y[2];
    for (int i = 0; i < 2; i++)
        y[i] = nk_lite_lstm(g, &(NkLiteLstm){op, 1 + i * WEIGHT_COUNT, STATES + 2 * i, 0,
                                             EXTRA_WEIGHTS + i * NK_LSTM_GATES, feeds.inputs[i],
                                             feeds.extra, i});
    return from_both(op, y[0], y[1], time_major, nk_lite_byte(op, MERGES));
}

enum { FEATURE_WEIGHTS = 1, TIME_WEIGHTS, SVDF_BIAS, HISTORY };

/* Appends each filter's newest feature to its history, and weighs that. Gives [batch, units]. */
static NkNode *filter_history(NkGraph *g, NkLiteOp *op, NkNode *features, NkElement wide) {
    NkNode *weights = nk_move_axis(g, nk_lite_matrix(op, TIME_WEIGHTS), 0, 1);
    NkDim length = nk_size(weights, 1), rank = nk_dim(nk_bounded(g, nk_lite_int(op, 0), 1, "rank"));
    NkNode *history =
        NK_RESHAPE(g, nk_lite_in(op, HISTORY), nk_size(features, 0), nk_size(weights, 0), length);
    history = nk_slice(g, history, 2, nk_dim(1), nk_dim_plus(length, -1), 1);
    history = nk_concat(g, NK_NODES(history, nk_unsqueeze(g, features, 2)), 2);
    keep_state(op, HISTORY, history);
    NkNode *y = NK_MAP(g, MUL, nk_cast(g, history, wide), nk_cast(g, weights, wide));
    y = nk_split_axis(g, y, 1, nk_dim_div(nk_size(y, 1), rank), rank);
    y = nk_collapse(g, nk_merge_axes(g, y, 2, 2), NK_REDUCE_SUM, 2);
    return nk_lite_optional(op, SVDF_BIAS) ? NK_MAP(g, ADD, y, op->inputs[SVDF_BIAS]) : y;
}

static NkNode *svdf(NkGraph *g, NkLiteOp *op) {
    nk_require_rank(g, nk_lite_in(op, 0), 2, "the input");
    NkNode *features = nk_matmul(g, op->inputs[0], nk_lite_matrix(op, FEATURE_WEIGHTS));
    return nk_lite_activate(g, filter_history(g, op, features, NK_F32), nk_lite_byte(op, 1));
}

/* The output's range does the work of the activation. */
static NkNode *integer_svdf(NkGraph *g, NkLiteOp *op) {
    const NkLiteTensor *in = nk_lite_quantized(op, 0), *history = nk_lite_quantized(op, HISTORY);
    nk_require_rank(g, op->inputs[0], 2, "the input");
    if (history->element != NK_I16) NK_UNSUPPORTED(g, "the state must be int16");
    double to_history = in->scale * nk_lite_quantized(op, FEATURE_WEIGHTS)->scale / history->scale,
           to_output = history->scale * nk_lite_quantized(op, TIME_WEIGHTS)->scale /
                       nk_lite_quantized_result(op)->scale;
    NkNode *features = nk_lite_sums(op, op->inputs[0], in->zero_point, FEATURE_WEIGHTS, NULL);
    features = nk_lite_requantize(g, features, 0, &to_history, 1, nk_full_range(NK_I16, 0));
    return nk_lite_requantize(g, filter_history(g, op, features, NK_I32), 0, &to_output, 1,
                              nk_lite_range(op, NK_LITE_NONE));
}

const NkLiteOperator nk_lite_recurrent[] = {
    {"BIDIRECTIONAL_SEQUENCE_LSTM", bidirectional_lstm, BOTH_WAYS, .domain = NK_LITE_REAL},
    {"BIDIRECTIONAL_SEQUENCE_RNN", rnn, BOTH_WAYS, .domain = NK_LITE_REAL},
    {"LSTM", lstm, ONE_STEP, NK_LITE_REAL, lstm},
    {"RNN", rnn, ONE_STEP, .domain = NK_LITE_REAL},
    {"SVDF", svdf, 0, NK_LITE_REAL, integer_svdf},
    {"UNIDIRECTIONAL_SEQUENCE_LSTM", lstm, FORWARD, NK_LITE_REAL, lstm},
    {"UNIDIRECTIONAL_SEQUENCE_RNN", rnn, FORWARD, .domain = NK_LITE_REAL},
    {0},
};
