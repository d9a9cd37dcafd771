/* Reductions and running totals. */
#include "import/tflite/fixed_math.h"
#include "import/tflite/operator.h"

static unsigned axes_of(const NkLiteOp *op) {
    int rank = nk_lite_in(op, 0)->shape.rank;
    return rank ? nk_axis_mask(op->g, nk_lite_integers(op, 1), rank) : 0;
}

static NkNode *keep_or_drop(const NkLiteOp *op, NkNode *y) {
    return nk_lite_byte(op, 0) ? y : nk_squeeze(op->g, y, axes_of(op));
}

static NkNode *reduce(NkGraph *g, NkLiteOp *op) {
    return keep_or_drop(
        op, nk_reduce_axes(g, nk_lite_in(op, 0), (NkReduction)op->variant, axes_of(op)));
}

static NkDim reduced_count(const NkLiteOp *op) {
    NkDim count = nk_dim(1);
    unsigned axes = axes_of(op);
    for (int i = 0; i < op->inputs[0]->shape.rank; i++)
        if (axes >> i & 1) count = nk_dim_mul(count, nk_size(op->inputs[0], i));
    return count;
}

/* The mantissa is shifted up as far as the quotient allows. */
static NkMultipliers divided(NkGraph *g, NkMultiplier m, NkNode *count) {
    NkNode *room = NK_MAP(g, SUB, nk_like(g, count, 31), nk_leading_zeros(g, count));
    room = nk_clamp(g, room, 0, 31 + m.shift);
    return (NkMultipliers){
        NK_MAP(g, DIV, NK_MAP(g, SHIFT_LEFT, nk_like(g, room, m.mantissa), room), count),
        NK_MAP(g, SUB, nk_like(g, room, m.shift), room)};
}

static NkNode *integer_total(NkGraph *g, NkLiteOp *op) {
    const NkLiteTensor *from = nk_lite_quantized(op, 0), *to = nk_lite_quantized_result(op);
    NkDim count = reduced_count(op);
    NkNode *sums = nk_reduce_axes(g, nk_cast(g, op->inputs[0], NK_I32), NK_REDUCE_SUM, axes_of(op));
    sums = NK_WITH_DIM(g, SUB, sums, nk_dim_times(count, from->zero_point));
    NkMultiplier m = nk_multiplier((double)from->scale / to->scale);
    // The copy is an ordinary tensor, which keeps a dynamic count's bits out of the shape code.
    NkMultipliers multiplier = op->variant == NK_REDUCE_MEAN
                                   ? divided(g, m, nk_own_copy(g, nk_dim_scalar(g, NK_I64, count)))
                                   : nk_multipliers(g, &m, 1);
    return keep_or_drop(
        op, nk_requantize(g, sums, 0, multiplier, NK_ROUND_TWICE, nk_lite_range(op, NK_LITE_NONE)));
}

static NkNode *find_extreme(NkGraph *g, NkLiteOp *op) {
    NkNode *x = nk_lite_in(op, 0);
    return nk_lite_as_declared(
        op, nk_collapse(g, x, (NkReduction)op->variant, nk_lite_axis(op, 1, x->shape.rank)));
}

static NkNode *running_sum(NkGraph *g, NkLiteOp *op) {
    NkNode *x = nk_lite_in(op, 0);
    return nk_running_total(g, x, nk_lite_axis(op, 1, x->shape.rank), NK_REDUCE_SUM,
                            nk_lite_byte(op, 0), nk_lite_byte(op, 1));
}

const NkLiteOperator nk_lite_reductions[] = {
    {"ARG_MAX", find_extreme, NK_REDUCE_ARG_MAX, .domain = NK_LITE_STORED},
    {"ARG_MIN", find_extreme, NK_REDUCE_ARG_MIN, .domain = NK_LITE_STORED},
    {"CUMSUM", running_sum, .domain = NK_LITE_REAL},
    {"MEAN", reduce, NK_REDUCE_MEAN, NK_LITE_REAL, integer_total},
    {"REDUCE_ALL", reduce, NK_REDUCE_MIN, .domain = NK_LITE_STORED},
    {"REDUCE_ANY", reduce, NK_REDUCE_MAX, .domain = NK_LITE_STORED},
    {"REDUCE_MAX", reduce, NK_REDUCE_MAX, .domain = NK_LITE_STORED},
    {"REDUCE_MIN", reduce, NK_REDUCE_MIN, .domain = NK_LITE_STORED},
    {"REDUCE_PROD", reduce, NK_REDUCE_PRODUCT, .domain = NK_LITE_REAL},
    {"SUM", reduce, NK_REDUCE_SUM, NK_LITE_REAL, integer_total},
    {0},
};
