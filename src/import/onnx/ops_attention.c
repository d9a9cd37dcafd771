/* Attention, and the operators around it. Tensors are [batch, heads, positions, width]. */
#include "import/onnx/composite.h"

/* Rank 3 packs the heads, which the attribute counts, into the last axis. */
static NkNode *with_heads(NkGraph *g, NkOnnxOp *op, NkNode *x, const char *attribute) {
    if (x->shape.rank == 3)
        return nk_move_axis(
            g, nk_split_into(g, x, 2, nk_dim(nk_count_attribute(op, attribute, 0, 1))), 2, 1);
    nk_require_rank(g, x, 4, "an input with heads");
    if (nk_int(op, attribute, 0))
        nk_require_equal(g, nk_size(x, 1), nk_dim(nk_int(op, attribute, 0)), "the number of heads");
    return x;
}

static NkNode *like_first_input(NkGraph *g, NkOnnxOp *op, NkNode *y) {
    if (nk_in(op, 0)->shape.rank == 3) y = nk_merge_axes(g, nk_move_axis(g, y, 1, 2), 2, 2);
    return nk_narrowed(op, y);
}

/* Adjacent heads of `a` share a head of `b`, which is never copied. */
static NkNode *grouped_product(NkGraph *g, NkNode *a, NkNode *b) {
    nk_require_equal(g, nk_size(b, 0), nk_size(a, 0), "the batch size");
    if (nk_dim_equal(nk_size(a, 1), nk_size(b, 1))) return nk_matmul(g, a, b);
    NkNode *y = nk_matmul(g, nk_merge_axes(g, nk_split_into(g, a, 1, nk_size(b, 1)), 2, 2), b);
    return NK_RESHAPE(g, y, nk_size(a, 0), nk_size(a, 1), nk_size(a, 2), nk_size(b, 3));
}

static NkNode *scale_of(NkGraph *g, NkOnnxOp *op, const NkNode *q) {
    if (nk_attribute(op, "scale")) return nk_scalar(g, NK_F64, nk_float(op, "scale", 1));
    return NK_WITH(g, POW, nk_dim_scalar(g, NK_F64, nk_size(q, 3)), -0.5);
}

static NkNode *scores_of(NkGraph *g, NkOnnxOp *op, NkNode *q, NkNode *k) {
    q = nk_widened(g, q);
    return grouped_product(g, NK_MAP(g, MUL, q, nk_cast(g, scale_of(g, op, q), q->element)),
                           nk_move_axis(g, nk_widened(g, k), 2, 3));
}

static NkNode *at_softmax_precision(NkGraph *g, NkOnnxOp *op, NkNode *x) {
    NkElement element = nk_onnx_element(g->context, nk_int(op, "softmax_precision", x->element));
    if (!nk_is_real(element)) NK_INVALID(g, "'softmax_precision' must be a floating-point type");
    return nk_cast(g, x, element);
}

static NkNode *blend(NkGraph *g, NkNode *probabilities, NkNode *v) {
    v = nk_widened(g, v);
    return grouped_product(g, nk_cast(g, probabilities, v->element), v);
}

/* Adds minus infinity where `allowed` is zero. No bias at all is NULL. */
static NkNode *restricted(NkGraph *g, NkNode *bias, NkNode *allowed, const NkNode *scores) {
    return nk_where(g, allowed, bias ? bias : nk_like(g, scores, 0), nk_like(g, scores, -INFINITY));
}

static NkNode *mask_bias(NkGraph *g, NkOnnxOp *op, const NkNode *scores) {
    NkNode *mask = nk_optional(op, 3);
    if (!mask) return NULL;
    mask = mask->element == NK_BOOL ? restricted(g, NULL, mask, scores)
                                    : nk_cast(g, mask, scores->element);
    if (!mask->shape.rank || (op->opset < 24 && nk_dim_is(nk_size(mask, -1), 1))) return mask;
    NkDim keys = nk_size(scores, 3);
    nk_require_at_least(g, keys, nk_size(mask, -1), "the number of keys");
    mask = nk_pad(g, mask, mask->shape.rank - 1, nk_dim(0),
                  nk_dim_max(nk_dim_sub(keys, nk_size(mask, -1)), nk_dim(0)), NK_PAD_CONSTANT,
                  nk_like(g, mask, -INFINITY));
    return nk_slice(g, mask, -1, nk_dim(0), keys, 1);
}

static NkNode *window_bound(NkGraph *g, NkOnnxOp *op, const char *name) {
    int64_t size = nk_int(op, name, -1);
    if (size < -1) NK_INVALID(g, "'%s' must be at least -1", name);
    return size < 0 ? NULL : nk_scalar(g, NK_F32, (double)size);
}

/* Adds what causality, the window and the valid lengths forbid. Positions are float32, whose
 * comparisons are vectorised and exact up to 2^24 keys. */
static NkNode *position_bias(NkGraph *g, NkOnnxOp *op, NkNode *bias, const NkNode *scores) {
    NkNode *key = nk_ramp(g, NK_F32, nk_size(scores, 3), 3, 4), *offset = nk_like(g, key, 0);
    NkNode *left = window_bound(g, op, "left_window_size"),
           *right = window_bound(g, op, "right_window_size"), *lengths = nk_optional(op, 6);
    if (lengths) {
        lengths = nk_shaped(g, lengths, NK_SHAPE(nk_size(scores, 0)), "the valid lengths");
        lengths = nk_along(g, nk_cast(g, lengths, NK_F32), 0, 4);
        bias = restricted(g, bias, NK_MAP(g, LESS, key, lengths), scores);
        offset = NK_WITH_DIM(g, SUB, lengths, nk_size(scores, 2));
    }
    if (nk_optional(op, 4)) offset = nk_dim_scalar(g, NK_F32, nk_size(nk_in(op, 4), 2));
    NkNode *query = NK_MAP(g, ADD, nk_ramp(g, NK_F32, nk_size(scores, 2), 2, 4), offset);
    if (nk_int(op, "is_causal", 0)) right = nk_like(g, key, 0);
    if (left)
        bias = restricted(g, bias, NK_MAP(g, LESS_EQUAL, NK_MAP(g, SUB, query, left), key), scores);
    if (right)
        bias =
            restricted(g, bias, NK_MAP(g, LESS_EQUAL, key, NK_MAP(g, ADD, query, right)), scores);
    return bias;
}

/* A row with no key to attend to gives zeros, where softmax gives NaN. */
static NkNode *without_masked_rows(NkGraph *g, NkNode *x, NkNode *bias) {
    if (!bias) return x;
    NkNode *best = bias->shape.rank
                       ? nk_reduce_axes(g, bias, NK_REDUCE_MAX, 1u << (bias->shape.rank - 1))
                       : bias;
    NkNode *masked = NK_WITH(g, EQUAL, best, -INFINITY);
    bool never = nk_is_constant(masked) &&
                 nk_is_filled_with(
                     nk_reduce_axes(g, masked, NK_REDUCE_SUM, (1u << masked->shape.rank) - 1), 0);
    return never ? x : nk_where(g, masked, nk_like(g, x, 0), x);
}

/* Input 1 or 2 after its past, which is also the output of the same number. */
static NkNode *cached(NkGraph *g, NkOnnxOp *op, int index) {
    NkNode *x = with_heads(g, op, nk_in(op, index), "kv_num_heads");
    if (nk_optional(op, 4) || nk_optional(op, 5))
        x = nk_concat(g, NK_NODES(nk_in(op, index + 3), x), 2);
    nk_give(op, index, x);
    return x;
}

static NkNode *attention(NkGraph *g, NkOnnxOp *op) {
    enum { PRODUCT, CAPPED, BIASED, PROBABILITIES, STAGES };
    NkNode *q = with_heads(g, op, nk_in(op, 0), "q_num_heads"), *k = cached(g, op, 1),
           *v = cached(g, op, 2), *stages[STAGES];
    if (!nk_is_real(q->element)) NK_INVALID(g, "it needs floating-point numbers");
    NkNode *x = stages[PRODUCT] = scores_of(g, op, q, k);
    float cap = nk_float(op, "softcap", 0);
    if (cap > 0) x = NK_WITH(g, MUL, NK_MAP(g, TANH, NK_WITH(g, DIV, x, cap)), cap);
    NkNode *bias = position_bias(g, op, mask_bias(g, op, x), x);
    stages[CAPPED] = x;
    stages[BIASED] = x = bias ? NK_MAP(g, ADD, x, nk_broadcast(g, bias, &x->shape)) : x;
    x = nk_softmax(g, at_softmax_precision(g, op, x), (NkLines){.axes = 1 << 3});
    stages[PROBABILITIES] = without_masked_rows(g, x, bias);
    int shown = nk_count_attribute(op, "qk_matmul_output_mode", PRODUCT, 0);
    if (shown >= STAGES) NK_INVALID(g, "'qk_matmul_output_mode' must be from 0 to 3");
    nk_give(op, 3, nk_narrowed(op, stages[shown]));
    return like_first_input(g, op, without_masked_rows(g, blend(g, x, v), bias));
}

static NkNode *modified(NkGraph *g, NkOnnxOp *op, const char *attribute, NkNode *x) {
    if (!nk_attribute(op, attribute)) return x;
    NkNodes outputs = nk_import_subgraph(op, attribute, &x, 1);
    if (outputs.count != 1 || outputs.items[0]->element != x->element)
        NK_INVALID(g, "'%s' must give one tensor of its input's type", attribute);
    return nk_shaped(g, outputs.items[0], x->shape, "a modifier's output");
}

static NkNode *flex_attention(NkGraph *g, NkOnnxOp *op) {
    for (int i = 0; i < 3; i++) nk_require_rank(g, nk_in(op, i), 4, "each input");
    NkNode *x = at_softmax_precision(g, op, scores_of(g, op, nk_real_in(op, 0), nk_in(op, 1)));
    x = nk_softmax(g, modified(g, op, "score_mod", x), (NkLines){.axes = 1 << 3});
    return nk_narrowed(op, blend(g, modified(g, op, "prob_mod", x), nk_in(op, 2)));
}

/* The cosines or sines of input `index`, laid out to suit `half`. */
static NkNode *rotation(NkGraph *g, NkOnnxOp *op, int index, const NkNode *half) {
    NkNode *x =
        nk_optional(op, 3) ? nk_gather(g, nk_in(op, index), nk_in(op, 3), 0) : nk_in(op, index);
    nk_require_rank(g, x, 3, "the rotation of each position");
    nk_require_equal(g, nk_size(x, 2), nk_size(half, 3), "the width of a rotation cache");
    return nk_broadcast(g, nk_unsqueeze(g, nk_widened(g, x), 1), &half->shape);
}

static NkNode *rotary_embedding(NkGraph *g, NkOnnxOp *op) {
    NkNode *x = with_heads(g, op, nk_real_in(op, 0), "num_heads");
    NkDim width = nk_dim(nk_count_attribute(op, "rotary_embedding_dim", 0, 0));
    if (nk_dim_is(width, 0)) width = nk_size(x, 3);
    NkDim half = nk_dim_div(width, nk_dim(2));
    nk_require_equal(g, width, nk_dim_times(half, 2), "the rotated width");
    bool interleaved = nk_int(op, "interleaved", 0);
    NkNode *a = nk_slice(g, x, 3, nk_dim(0), half, 1 + interleaved),
           *b = nk_slice(g, x, 3, interleaved ? nk_dim(1) : half, half, 1 + interleaved);
    NkNode *cosine = rotation(g, op, 1, a), *sine = rotation(g, op, 2, a);
    NkNode *parts[] = {NK_MAP(g, SUB, NK_MAP(g, MUL, a, cosine), NK_MAP(g, MUL, b, sine)),
                       NK_MAP(g, ADD, NK_MAP(g, MUL, a, sine), NK_MAP(g, MUL, b, cosine))};
    NkNode *turned = nk_merge_axes(g, nk_stack(g, parts, 2, 3 + interleaved), 3, 2);
    NkNode *rest = nk_slice(g, x, 3, width, nk_dim_sub(nk_size(x, 3), width), 1);
    return like_first_input(g, op, nk_concat(g, NK_NODES(turned, rest), 3));
}

static NkNode *causal_conv(NkGraph *g, NkOnnxOp *op) {
    NkNode *x = nk_in(op, 0), *filter = nk_real_in(op, 1), *past = nk_optional(op, 3);
    nk_require_rank(g, x, 3, "the input"), nk_require_rank(g, filter, 3, "the filter");
    int32_t dilation = nk_count_attribute(op, "dilation", 1, 1);
    NkDim length = nk_size(x, 2),
          kept = nk_dim_times(nk_dim_plus(nk_size(filter, 2), -1), dilation);
    NkShape state = NK_SHAPE(nk_size(x, 0), nk_size(x, 1), kept);
    past = past ? nk_shaped(g, past, state, "the state") : nk_filled(g, x->element, &state, 0);
    x = nk_concat(g, NK_NODES(past, x), 2);
    nk_give(op, 1, nk_slice(g, x, 2, length, kept, 1));
    // A convolution needs one whole window, so an input that may be empty gets a spare output.
    NkWindow window = {.stride = {1, 1},
                       .dilation = {1, dilation},
                       .after = {0, nk_dim_range(length).low < 1},
                       .groups = (int32_t)nk_size_min(nk_size(filter, 0).constant, INT32_MAX)};
    x = nk_conv(g, nk_transpose(g, nk_widened(g, x), NK_AXES(0, -1, 2, 1)),
                nk_transpose(g, filter, NK_AXES(-1, 2, 1, 0)),
                nk_optional(op, 2) ? nk_wide_in(op, 2) : NULL, window);
    if (nk_choice(op, "activation", "none silu swish")) x = NK_MAP(g, SILU, x);
    x = nk_transpose(g, nk_slice(g, x, 2, nk_dim(0), length, 1), NK_AXES(0, 3, 2));
    return nk_narrowed(op, x);
}

const NkOnnxOperator nk_onnx_attention[] = {
    {"Attention", attention, 0},
    {"CausalConvWithState", causal_conv, 0},
    {"LinearAttention", nk_onnx_linear_attention, 0},
    {"RotaryEmbedding", rotary_embedding, 0},
    {"ai.onnx.preview.FlexAttention", flex_attention, 0},
    {0},
};
