/* The fused floating-point operators that ONNX Runtime's optimisers write. */
#include "import/onnx/operator.h"

static NkNode *plus(NkGraph *g, NkNode *x, NkNode *addend) {
    return addend ? NK_MAP(g, ADD, x, nk_broadcast(g, nk_cast(g, addend, x->element), &x->shape))
                  : x;
}

static NkNode *conv_activation(NkGraph *g, NkOnnxOp *op, NkNode *y) {
    enum { IDENTITY, RELU, TANH, SIGMOID, HARD_SWISH, LEAKY, CLIP, HARD_SIGMOID };
    int kind = nk_choice(op, "activation",
                         "Identity Relu Tanh Sigmoid HardSwish LeakyRelu Clip HardSigmoid");
    NkReals p = nk_floats(op, "activation_params");
    if (p.count < (kind >= LEAKY) + (kind >= CLIP))
        NK_INVALID(g, "'activation_params' has too few values");
    switch (kind) {
    case IDENTITY: return y;
    case RELU: return nk_clamp(g, y, 0, INFINITY);
    case TANH: return NK_MAP(g, TANH, y);
    case SIGMOID: return NK_MAP(g, SIGMOID, y);
    case HARD_SWISH: return NK_MAP(g, HARD_SWISH, y);
    case LEAKY: return NK_MAP(g, LEAKY, y, nk_like(g, y, p.items[0]));
    case CLIP: return nk_clamp(g, y, p.items[0], p.items[1]);
    default:
        y = NK_MAP(g, MUL, y, nk_like(g, y, p.items[0]));
        return nk_clamp(g, NK_MAP(g, ADD, y, nk_like(g, y, p.items[1])), 0, 1);
    }
}

static NkNode *fused_conv(NkGraph *g, NkOnnxOp *op) {
    NkNode *y = nk_as_operator(op, "Conv", op->inputs, op->input_count);
    return conv_activation(g, op, plus(g, y, nk_optional(op, 3)));
}

static NkNode *channels_last_conv(NkGraph *g, NkOnnxOp *op) {
    NkNode *x = nk_move_axis(g, nk_in(op, 0), -1, 1), *w = nk_move_axis(g, nk_in(op, 1), -1, 1);
    return nk_move_axis(g, nk_as_operator(op, "Conv", NK_NODES(x, w, nk_optional(op, 2))), 1, -1);
}

/* The activation is a standard operator, whose attributes carry a prefix. */
static NkNode *fused_gemm(NkGraph *g, NkOnnxOp *op) {
    static const char *const parameters[] = {"alpha", "beta", "gamma"};
    NkNode *y = nk_as_operator(op, "Gemm", op->inputs, op->input_count);
    NkOnnxNode activation = {.name = op->node->name,
                             .type = nk_string(op, "activation", "Identity"),
                             .domain = "",
                             .overload = ""};
    nk_position(op, "activation", activation.type,
                "Identity Celu Elu HardSigmoid LeakyRelu Relu Selu Sigmoid Softplus Softsign Tanh "
                "ThresholdedRelu");
    for (int i = 0; i < NK_COUNT(parameters); i++) {
        const NkBytes *value =
            nk_attribute(op, nk_format(g->context, "activation_%s", parameters[i]));
        if (value)
            NK_PUSH(g->context, activation.attributes,
                    (NkOnnxAttribute){parameters[i], *value, true});
    }
    return nk_apply_operator(op->scope, &activation, &y, 1)[0];
}

static NkNode *factor(NkOnnxOp *op, int index, const char *batch, const char *matrix) {
    NkNode *x = nk_in(op, index);
    bool rows_first = nk_int(op, batch, 0), transposed = nk_int(op, matrix, 0);
    if (rows_first) x = nk_move_axis(op->g, x, 0, -2);
    return transposed && x->shape.rank > 1 ? nk_move_axis(op->g, x, -1, -2) : x;
}

static NkNode *fused_matmul(NkGraph *g, NkOnnxOp *op) {
    NkNode *a = factor(op, 0, "transBatchA", "transA"), *b = factor(op, 1, "transBatchB", "transB");
    return NK_MAP(g, MUL, nk_matmul(g, a, b), nk_like(g, a, nk_float(op, "alpha", 1)));
}

static NkNode *gelu(NkGraph *g, NkOnnxOp *op) {
    return nk_map(g, op->variant, NK_NODES(plus(g, nk_in(op, 0), nk_optional(op, 1))));
}

static NkNode *quick_gelu(NkGraph *g, NkOnnxOp *op) {
    NkNode *x = nk_in(op, 0), *alpha = nk_like(g, x, nk_float(op, "alpha", 1.702f));
    return NK_MAP(g, MUL, x, NK_MAP(g, SIGMOID, NK_MAP(g, MUL, x, alpha)));
}

static NkNode *bias_add(NkGraph *g, NkOnnxOp *op) {
    return plus(g, plus(g, nk_in(op, 0), nk_in(op, 1)), nk_in(op, 2));
}

static NkNode *bias_split_gelu(NkGraph *g, NkOnnxOp *op) {
    NkNode *x = plus(g, nk_in(op, 0), nk_in(op, 1));
    int last = nk_axis(g, -1, x->shape.rank);
    x = nk_split_axis(g, x, last, nk_dim(2), nk_dim_div(nk_size(x, last), nk_dim(2)));
    return NK_MAP(g, MUL, nk_pick(g, x, last, nk_dim(0)),
                  NK_MAP(g, GELU, nk_pick(g, x, last, nk_dim(1))));
}

static NkNode *scale_and_shift(NkGraph *g, NkNode *x, NkNode *scale, NkNode *shift) {
    return plus(g, NK_MAP(g, MUL, x, nk_broadcast(g, nk_cast(g, scale, x->element), &x->shape)),
                shift);
}

static NkNode *normalize_last(NkGraph *g, NkOnnxOp *op, NkNode *x, bool keep_mean) {
    return nk_normalize(g, x,
                        (NkLines){.axes = 1 << nk_axis(g, -1, x->shape.rank),
                                  .keep_mean = keep_mean,
                                  .epsilon = nk_float(op, "epsilon", 1e-12f)});
}

/* The simplified form keeps the mean, and has no shift among its inputs. */
static NkNode *skip_layer_norm(NkGraph *g, NkOnnxOp *op) {
    bool simplified = op->variant;
    NkNode *sum = plus(g, plus(g, nk_in(op, 0), nk_optional(op, 4 - simplified)), nk_in(op, 1));
    nk_give(op, 3, sum);
    return scale_and_shift(g, normalize_last(g, op, sum, simplified), nk_in(op, 2),
                           simplified ? NULL : nk_optional(op, 3));
}

static NkNode *simplified_layer_norm(NkGraph *g, NkOnnxOp *op) {
    if (nk_wants(op, 1)) NK_UNSUPPORTED(g, "the statistics for training are not supported");
    return nk_as_operator(op, "RMSNormalization", NK_NODES(nk_in(op, 0), nk_in(op, 1)));
}

static NkNode *embed_layer_norm(NkGraph *g, NkOnnxOp *op) {
    enum { IDS, SEGMENT_IDS, WORDS, POSITIONS, SEGMENTS, SCALE, SHIFT, MASK, POSITION_IDS };
    nk_attribute(op, "mask_index_type"); // says only whether the second output is used
    NkNode *ids = nk_in(op, IDS), *mask = nk_optional(op, MASK);
    if (ids->shape.rank != 2) NK_INVALID(g, "the ids must have rank 2");
    NkNode *places =
        nk_optional(op, POSITION_IDS) ? nk_in(op, POSITION_IDS) : nk_iota(g, nk_size(ids, 1));
    NkNode *sum = plus(g, nk_gather(g, nk_in(op, WORDS), ids, 0),
                       nk_gather(g, nk_in(op, POSITIONS), places, 0));
    if (nk_optional(op, SEGMENT_IDS))
        sum = plus(g, sum, nk_gather(g, nk_in(op, SEGMENTS), nk_in(op, SEGMENT_IDS), 0));
    mask = nk_broadcast(g, mask ? mask : nk_scalar(g, NK_I32, 0), &ids->shape);
    nk_give(op, 1, nk_squeeze(g, nk_reduce(g, mask, (NkLines){.axes = 2}), 2));
    nk_give(op, 2, sum);
    return scale_and_shift(g, normalize_last(g, op, sum, false), nk_in(op, SCALE),
                           nk_in(op, SHIFT));
}

static NkNode *group_norm(NkGraph *g, NkOnnxOp *op) {
    int channels = nk_int(op, "channels_last", 1) ? -1 : 1;
    int64_t groups = nk_required_int(op, "groups");
    NkNode *x = nk_move_axis(g, nk_in(op, 0), channels, -1);
    if (groups < 1 || x->shape.rank != 4) NK_INVALID(g, "it needs groups, and an input of rank 4");
    NkNode *y = nk_split_axis(g, x, 3, nk_dim(groups), nk_dim_div(nk_size(x, 3), nk_dim(groups)));
    y = nk_normalize(
        g, y,
        (NkLines){.axes = 1 << 1 | 1 << 2 | 1 << 4, .epsilon = nk_float(op, "epsilon", 1e-5f)});
    y = scale_and_shift(g, nk_reshape(g, y, &x->shape), nk_in(op, 1), nk_in(op, 2));
    return nk_move_axis(g, nk_required_int(op, "activation") ? NK_MAP(g, SILU, y) : y, -1,
                        channels);
}

const NkOnnxOperator nk_onnx_microsoft[] = {
    {"SimplifiedLayerNormalization", simplified_layer_norm, 0},
    {"com.microsoft.BiasAdd", bias_add, 0},
    {"com.microsoft.BiasGelu", gelu, NK_FN_GELU},
    {"com.microsoft.BiasSplitGelu", bias_split_gelu, 0},
    {"com.microsoft.EmbedLayerNormalization", embed_layer_norm, 0},
    {"com.microsoft.FastGelu", gelu, NK_FN_GELU_TANH},
    {"com.microsoft.FusedConv", fused_conv, 0},
    {"com.microsoft.FusedGemm", fused_gemm, 0},
    {"com.microsoft.FusedMatMul", fused_matmul, 0},
    {"com.microsoft.Gelu", gelu, NK_FN_GELU},
    {"com.microsoft.GroupNorm", group_norm, 0},
    {"com.microsoft.NhwcConv", channels_last_conv, 0},
    {"com.microsoft.QuickGelu", quick_gelu, 0},
    {"com.microsoft.SkipLayerNormalization", skip_layer_norm, false},
    {"com.microsoft.SkipSimplifiedLayerNormalization", skip_layer_norm, true},
    {0},
};
