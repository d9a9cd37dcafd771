/* Reductions, running totals, and softmax. */
#include "import/onnx/composite.h"

enum { L1 = NK_REDUCE_ARG_MIN + 1, L2, SUM_SQUARE, LOG_SUM, LOG_SUM_EXP };

static NkNode *sum(NkGraph *g, NkNode *x, unsigned axes) {
    return nk_reduce(g, x, (NkLines){.axes = (int32_t)axes});
}

/* Shifting by an infinite maximum would give NaN. */
static NkNode *log_sum_exp(NkGraph *g, NkNode *x, unsigned axes) {
    if (!nk_is_real(x->element))
        return nk_cast(g, log_sum_exp(g, nk_cast(g, x, NK_F64), axes), x->element);
    NkNode *largest = nk_reduce(g, x, (NkLines){.axes = (int32_t)axes, .reduction = NK_REDUCE_MAX});
    largest = NK_MAP(g, SELECT, NK_MAP(g, LESS, NK_MAP(g, ABS, largest), nk_like(g, x, INFINITY)),
                     largest, nk_like(g, x, 0));
    return NK_MAP(g, ADD, NK_MAP(g, LOG, sum(g, NK_MAP(g, EXP, NK_MAP(g, SUB, x, largest)), axes)),
                  largest);
}

static NkNode *reduce_over(NkGraph *g, NkNode *x, unsigned axes, int kind) {
    switch (kind) {
    case L1: return sum(g, NK_MAP(g, ABS, x), axes);
    case L2: return NK_MAP(g, SQRT, reduce_over(g, x, axes, SUM_SQUARE));
    case SUM_SQUARE: return sum(g, NK_MAP(g, MUL, x, x), axes);
    case LOG_SUM: return NK_MAP(g, LOG, sum(g, x, axes));
    case LOG_SUM_EXP: return log_sum_exp(g, x, axes);
    default: return nk_reduce(g, x, (NkLines){.axes = (int32_t)axes, .reduction = kind});
    }
}

static NkNode *keep_or_drop(NkGraph *g, NkOnnxOp *op, NkNode *y, unsigned axes) {
    return nk_int(op, "keepdims", 1) ? y : nk_squeeze(g, y, axes);
}

static NkNode *reduce(NkGraph *g, NkOnnxOp *op) {
    NkNode *x = nk_wide_in(op, 0);
    unsigned axes = nk_axis_mask(g, nk_integers(op, "axes", 1), x->shape.rank);
    if (!nk_int(op, "noop_with_empty_axes", 0) && !axes) axes = (1u << x->shape.rank) - 1;
    return keep_or_drop(g, op, nk_narrowed(op, reduce_over(g, x, axes, op->variant)), axes);
}

static NkNode *find_extreme(NkGraph *g, NkOnnxOp *op) {
    NkLines lines = {.axes = 1 << nk_axis_attribute(op, 0, nk_in(op, 0)->shape.rank),
                     .reduction = op->variant,
                     .last_index = nk_int(op, "select_last_index", 0) != 0};
    return keep_or_drop(g, op, nk_reduce(g, nk_in(op, 0), lines), (unsigned)lines.axes);
}

static unsigned spatial_axes(const NkNode *x) { return ((1u << x->shape.rank) - 1) & ~3u; }
static NkNode *global_pool(NkGraph *g, NkOnnxOp *op) {
    return reduce_over(g, nk_in(op, 0), spatial_axes(nk_in(op, 0)), op->variant);
}

static NkNode *global_lp_pool(NkGraph *g, NkOnnxOp *op) {
    double p = nk_count_attribute(op, "p", 2, 1);
    NkNode *x = NK_WITH(g, POW, NK_MAP(g, ABS, nk_real_in(op, 0)), p);
    return nk_narrowed(op, NK_WITH(g, POW, sum(g, x, spatial_axes(x)), 1 / p));
}

static NkNode *cumulative(NkGraph *g, NkOnnxOp *op) {
    NkNode *x = nk_in(op, 0);
    return nk_running_total(g, x, nk_known_axis(op, 1, x->shape.rank), (NkReduction)op->variant,
                            nk_int(op, "exclusive", 0), nk_int(op, "reverse", 0));
}

static NkNode *log_cum_sum_exp(NkGraph *g, NkOnnxOp *op) {
    int axis = nk_axis_attribute(op, 0, nk_in(op, 0)->shape.rank);
    return nk_accumulate(g, nk_in(op, 0), (NkLines){.axes = 1 << axis, .logarithm = true});
}

/* Before opset 13, every axis from `axis` on counts as one. */
static NkNode *softmax(NkGraph *g, NkOnnxOp *op) {
    int rank = nk_in(op, 0)->shape.rank,
        axis = nk_axis_attribute(op, op->opset < 13 ? 1 : -1, rank);
    return nk_softmax(g, nk_in(op, 0),
                      (NkLines){.axes = op->opset < 13 ? (1 << rank) - (1 << axis) : 1 << axis,
                                .logarithm = op->variant});
}

static NkNode *hardmax(NkGraph *g, NkOnnxOp *op) {
    NkNode *x = nk_in(op, 0);
    int axis = nk_axis_attribute(op, op->opset < 13 ? 1 : -1, x->shape.rank);
    if (op->opset < 13) x = nk_merge_axes(g, x, axis, x->shape.rank - axis);
    NkNode *best = nk_reduce(g, x, (NkLines){.axes = 1 << axis, .reduction = NK_REDUCE_ARG_MAX});
    NkNode *hot =
        NK_MAP(g, EQUAL, best, nk_along(g, nk_iota(g, nk_size(x, axis)), axis, x->shape.rank));
    return nk_reshape(g, nk_cast(g, hot, x->element), &nk_in(op, 0)->shape);
}

const NkOnnxOperator nk_onnx_reductions[] = {
    {"ArgMax", find_extreme, NK_REDUCE_ARG_MAX},
    {"ArgMin", find_extreme, NK_REDUCE_ARG_MIN},
    {"CumProd", cumulative, NK_REDUCE_PRODUCT},
    {"CumSum", cumulative, NK_REDUCE_SUM},
    {"GlobalAveragePool", global_pool, NK_REDUCE_MEAN},
    {"GlobalLpPool", global_lp_pool, 0},
    {"GlobalMaxPool", global_pool, NK_REDUCE_MAX},
    {"Hardmax", hardmax, 0},
    {"LogCumSumExp", log_cum_sum_exp, 0},
    {"LogSoftmax", softmax, true},
    {"ReduceL1", reduce, L1},
    {"ReduceL2", reduce, L2},
    {"ReduceLogSum", reduce, LOG_SUM},
    {"ReduceLogSumExp", reduce, LOG_SUM_EXP},
    {"ReduceMax", reduce, NK_REDUCE_MAX},
    {"ReduceMean", reduce, NK_REDUCE_MEAN},
    {"ReduceMin", reduce, NK_REDUCE_MIN},
    {"ReduceProd", reduce, NK_REDUCE_PRODUCT},
    {"ReduceSum", reduce, NK_REDUCE_SUM},
    {"ReduceSumSquare", reduce, SUM_SQUARE},
    {"Softmax", softmax, false},
    {0},
};
