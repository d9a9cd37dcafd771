/* Reductions and running totals. */
#include "graph/flow.h"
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

typedef struct Product {
    NkNode *factors; /* along the first axis */
    double scale;
} Product;

static NkNodes multiply_next(NkGraph *g, void *data, NkDim round, NkNodes carried) {
    const Product *p = data;
    NkNode *y = NK_MAP(g, MUL, carried.items[0], nk_pick(g, p->factors, 0, nk_dim_plus(round, 1)));
    y = nk_lite_requantize(g, y, 0, &p->scale, 1, nk_full_range(NK_I32, 0));
    NkNodes results = {0};
    NK_PUSH(g->context, results, nk_scalar(g, NK_BOOL, 1));
    NK_PUSH(g->context, results, nk_cast(g, y, NK_I64));
    return results;
}

/* Each factor brings an equal share of the change of scale, and a rounding. */
static NkNode *integer_product(NkGraph *g, NkLiteOp *op) {
    NkDim count = reduced_count(op), rounds = nk_dim_plus(count, -1);
    if (count.sum || !count.constant) return NULL;
    NkNode *x = nk_lite_centred(op, 0);
    NkShape kept = x->shape;
    int moved = 0;
    for (int i = 0; i < kept.rank; i++)
        if (axes_of(op) >> i & 1) x = nk_move_axis(g, x, i, moved++), kept.dims[i] = nk_dim(1);
    Product p = {nk_merge_axes(g, x, 0, moved),
                 op->sources[0]->scale /
                     pow(nk_lite_quantized_result(op)->scale, 1 / (double)count.constant)};
    NkNode *y = nk_pick(g, p.factors, 0, nk_dim(0));
    if (rounds.constant)
        y = nk_loop(g, (NkLoop){&rounds, nk_dim(1), {&y, 1, 1}, multiply_next, &p}).items[0];
    y = nk_lite_requantize(g, y, 0, &p.scale, 1, nk_lite_range(op, NK_LITE_NONE));
    return keep_or_drop(op, nk_reshape(g, y, &kept));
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
    {"REDUCE_PROD", reduce, NK_REDUCE_PRODUCT, NK_LITE_REAL, integer_product},
    {"SUM", reduce, NK_REDUCE_SUM, NK_LITE_REAL, integer_total},
    {0},
};
