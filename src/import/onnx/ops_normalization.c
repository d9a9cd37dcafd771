/* Every kind of normalisation. */
#include "import/onnx/composite.h"

static float epsilon_of(NkOnnxOp *op) {
    nk_attribute(op, "stash_type"); // statistics are always at least float32
    return nk_float(op, "epsilon", 1e-5f);
}

static int32_t axes_from(int axis, int rank) { return (1 << rank) - (1 << axis); }
static NkNode *mean_over(NkGraph *g, NkNode *x, int32_t axes) {
    return nk_reduce(g, x, (NkLines){.axes = axes, .reduction = NK_REDUCE_MEAN});
}

static NkNode *variance_over(NkGraph *g, NkNode *x, int32_t axes) {
    NkNode *centred = NK_MAP(g, SUB, x, mean_over(g, x, axes));
    return mean_over(g, NK_MAP(g, MUL, centred, centred), axes);
}

/* Input `index`, laid along the channels of x. */
static NkNode *per_channel(NkGraph *g, NkOnnxOp *op, int index, const NkNode *x) {
    NkNode *values = nk_cast(g, nk_in(op, index), x->element);
    if (x->shape.rank < 2) return values;
    if (values->shape.rank > 1) return nk_unsqueeze(g, values, 0);
    return nk_along(g, values, 1, x->shape.rank);
}

static NkNode *scale_and_shift(NkGraph *g, NkNode *x, NkNode *scale, NkNode *shift) {
    x = NK_MAP(g, MUL, x, nk_broadcast(g, nk_cast(g, scale, x->element), &x->shape));
    return shift ? NK_MAP(g, ADD, x, nk_broadcast(g, nk_cast(g, shift, x->element), &x->shape)) : x;
}

static NkNode *running_average(NkGraph *g, NkNode *old, NkNode *current, float momentum) {
    current = nk_cast(g, nk_reshape(g, current, &old->shape), old->element);
    return NK_MAP(g, ADD, NK_MAP(g, MUL, old, nk_like(g, old, momentum)),
                  NK_MAP(g, MUL, current, nk_like(g, old, 1 - momentum)));
}

static NkNode *batch_norm(NkGraph *g, NkOnnxOp *op) {
    NkNode *x = nk_in(op, 0), *wide = x->element == NK_F64 ? x : nk_to_float(g, x);
    NkNode *mean = per_channel(g, op, 3, wide), *variance = per_channel(g, op, 4, wide);
    float momentum = nk_float(op, "momentum", 0.9f);
    nk_attribute(op, "spatial"), nk_attribute(op, "is_test"); // the parameters' rank tells the same
    if (nk_int(op, "training_mode", 0)) {
        int32_t axes = axes_from(0, x->shape.rank) & ~2;
        mean = mean_over(g, wide, axes), variance = variance_over(g, wide, axes);
        nk_give(op, 1, running_average(g, nk_in(op, 3), mean, momentum));
        nk_give(op, 2, running_average(g, nk_in(op, 4), variance, momentum));
    }
    NkNode *scale =
        NK_MAP(g, DIV, per_channel(g, op, 1, wide),
               NK_MAP(g, SQRT, NK_MAP(g, ADD, variance, nk_like(g, wide, epsilon_of(op)))));
    NkNode *shift = NK_MAP(g, SUB, per_channel(g, op, 2, wide), NK_MAP(g, MUL, mean, scale));
    return nk_cast(g, scale_and_shift(g, wide, scale, shift), x->element);
}

static NkNode *instance_norm(NkGraph *g, NkOnnxOp *op) {
    NkNode *x = nk_wide_in(op, 0);
    if (x->shape.rank < 3) NK_INVALID(g, "it needs a rank of at least 3");
    x = nk_normalize(g, x,
                     (NkLines){.axes = axes_from(2, x->shape.rank), .epsilon = epsilon_of(op)});
    return nk_narrowed(op,
                       scale_and_shift(g, x, per_channel(g, op, 1, x), per_channel(g, op, 2, x)));
}

/* Before opset 21 there is a scale for each group, and from then one for each channel. */
static NkNode *group_norm(NkGraph *g, NkOnnxOp *op) {
    NkNode *x = nk_wide_in(op, 0), *parameters[2];
    NkDim groups = nk_dim(nk_required_int(op, "num_groups"));
    NkNode *y = nk_split_axis(g, x, 1, groups,
                              nk_dim_div(nk_size(x, nk_axis(g, 1, x->shape.rank)), groups));
    y = nk_normalize(g, y,
                     (NkLines){.axes = axes_from(2, y->shape.rank), .epsilon = epsilon_of(op)});
    for (int i = 0; i < 2; i++) {
        NkNode *values = per_channel(g, op, 1 + i, x);
        parameters[i] = nk_split_axis(g, values, 1, groups, nk_dim_div(nk_size(values, 1), groups));
    }
    return nk_narrowed(
        op, nk_reshape(g, scale_and_shift(g, y, parameters[0], parameters[1]), &x->shape));
}

static NkNode *layer_norm(NkGraph *g, NkOnnxOp *op) {
    NkNode *x = nk_in(op, 0);
    NkLines lines = {.axes = axes_from(nk_axis_attribute(op, -1, x->shape.rank), x->shape.rank),
                     .keep_mean = op->variant,
                     .epsilon = epsilon_of(op)};
    if (nk_wants(op, 1) || nk_wants(op, 2)) {
        NkNode *wide = nk_cast(g, x, NK_F32), *variance = variance_over(g, wide, lines.axes);
        nk_give(op, 1, mean_over(g, wide, lines.axes));
        nk_give(op, 2,
                NK_MAP(g, DIV, nk_like(g, wide, 1),
                       NK_MAP(g, SQRT, NK_MAP(g, ADD, variance, nk_like(g, wide, lines.epsilon)))));
    }
    return scale_and_shift(g, nk_cast(g, nk_normalize(g, x, lines), nk_in(op, 1)->element),
                           nk_in(op, 1), nk_optional(op, 2));
}

static NkNode *lp_norm(NkGraph *g, NkOnnxOp *op) {
    NkNode *x = nk_wide_in(op, 0);
    int64_t p = nk_int(op, "p", 2);
    if (p != 1 && p != 2) NK_INVALID(g, "'p' must be 1 or 2");
    NkNode *norm = nk_reduce(g, p == 1 ? NK_MAP(g, ABS, x) : NK_MAP(g, MUL, x, x),
                             (NkLines){.axes = 1 << nk_axis_attribute(op, -1, x->shape.rank)});
    if (p == 2) norm = NK_MAP(g, SQRT, norm);
    return nk_narrowed(op, NK_MAP(g, SELECT, norm, NK_MAP(g, DIV, x, norm), nk_like(g, x, 0)));
}

static NkNode *local_response(NkGraph *g, NkOnnxOp *op) {
    int64_t size = nk_required_int(op, "size");
    NkLocalResponse response = {size, nk_float(op, "bias", 1),
                                nk_float(op, "alpha", 1e-4f) / (double)size,
                                nk_float(op, "beta", 0.75f)};
    return nk_narrowed(op, nk_local_response(g, nk_wide_in(op, 0), 1, response));
}

/* Here epsilon is added after the square root. */
static NkNode *mean_variance_norm(NkGraph *g, NkOnnxOp *op) {
    static const int64_t all_but_channels[] = {0, 2, 3};
    NkNode *x = nk_real_in(op, 0);
    NkIntegers named = nk_ints(op, "axes");
    if (!named.given) named = (NkIntegers){all_but_channels, NK_COUNT(all_but_channels), true};
    int32_t axes =
        named.count ? (int32_t)nk_axis_mask(g, named, x->shape.rank) : axes_from(0, x->shape.rank);
    x = NK_MAP(g, SUB, x, mean_over(g, x, axes));
    NkNode *deviation = NK_MAP(g, SQRT, mean_over(g, NK_MAP(g, MUL, x, x), axes));
    return nk_narrowed(
        op, NK_MAP(g, DIV, x, NK_WITH(g, ADD, deviation, nk_float(op, "epsilon", 1e-9f))));
}

const NkOnnxOperator nk_onnx_normalization[] = {
    {"BatchNormalization", batch_norm, 0},
    {"GroupNormalization", group_norm, 0},
    {"InstanceNormalization", instance_norm, 0},
    {"LRN", local_response, 0},
    {"LayerNormalization", layer_norm, false},
    {"LpNormalization", lp_norm, 0},
    {"MeanVarianceNormalization", mean_variance_norm, 0},
    {"RMSNormalization", layer_norm, true},
    {0},
};
