/* ONNX Runtime's attention operators. Each becomes the standard Attention over tensors of
 * [batch, heads, sequence, size], with all its masks added into one bias. */
#include "import/onnx/composite.h"
#include "import/onnx/microsoft.h"

enum { QUERY, KEY, VALUE };

/* Hands one of op's attributes on to `node`, under the standard's name for it. */
static void hand_on(NkOnnxOp *op, NkOnnxNode *node, const char *name, const char *standard_name) {
    const NkBytes *value = nk_attribute(op, name);
    if (value)
        NK_PUSH(op->g->context, node->attributes, (NkOnnxAttribute){standard_name, *value, true});
}

static NkNode *as_standard(const NkOnnxOp *op, NkOnnxNode *node, NkNode *const *inputs, int count) {
    NkOnnxOp other = *op;
    other.node = node, other.output_count = 0;
    return nk_as_operator(&other, node->type, inputs, count);
}

static NkNode *of_rank(NkGraph *g, NkNode *x, int rank, const char *what) {
    nk_require_rank(g, x, rank, what);
    return x;
}

static NkDim head_count(NkOnnxOp *op, const char *name) {
    return nk_dim(nk_count_attribute(op, name, 0, 1));
}

static NkNode *split_heads(NkGraph *g, NkNode *x, NkDim heads) {
    x = of_rank(g, x, 3, "a sequence");
    return nk_move_axis(g, nk_split_into(g, x, 2, heads), 2, 1);
}

static NkNode *join_heads(NkGraph *g, NkNode *x) {
    return nk_merge_axes(g, nk_move_axis(g, x, 1, 2), 2, 2);
}

static NkNode *either_or_sum(NkGraph *g, NkNode *a, NkNode *b) {
    return a && b ? NK_MAP(g, ADD, a, nk_cast(g, b, a->element)) : a ? a : b;
}

static NkNode *attend(NkGraph *g, NkOnnxOp *op, NkNode *const *qkv, NkNode *bias) {
    NkOnnxNode node = {.name = op->node->name, .type = "Attention"};
    if (nk_float(op, "scale", 0) != 0) hand_on(op, &node, "scale", "scale");
    hand_on(op, &node, "softcap", "softcap");
    if (bias) { // the standard would pad a short last axis
        NkShape shape = bias->shape;
        shape.dims[nk_axis(g, -1, shape.rank)] = nk_size(qkv[KEY], 2);
        bias = nk_broadcast(g, bias, &shape);
    }
    return join_heads(g, as_standard(op, &node, NK_NODES(qkv[QUERY], qkv[KEY], qkv[VALUE], bias)));
}

/* Positions are compared as float32, which is exact for any length that attention can afford. */
static NkNode *positions(NkGraph *g, NkDim count) { return nk_cast(g, nk_iota(g, count), NK_F32); }

static NkNode *penalty(NkGraph *g, NkNode *allowed, double value) {
    return NK_MAP(g, SELECT, allowed, nk_like(g, allowed, 0), nk_like(g, allowed, value));
}

/* A vector mask holds each sequence's end, and then perhaps each one's start. */
static NkNode *between_ends(NkGraph *g, NkNode *mask, NkDim batch, NkDim keys) {
    NkNode *key = positions(g, keys);
    mask = nk_along(g, mask, 0, 4);
    NkNode *allowed = NK_MAP(g, LESS, key, nk_slice(g, mask, 0, nk_dim(0), batch, 1));
    if (nk_dim_equal(nk_size(mask, 0), nk_dim_times(batch, 2)))
        return NK_MAP(g, MUL, allowed,
                      NK_MAP(g, LESS_EQUAL, nk_slice(g, mask, 0, batch, batch, 1), key));
    nk_require_equal(g, nk_size(mask, 0), batch, "the length of the mask");
    return allowed;
}

static NkNode *padding_bias(NkGraph *g, NkOnnxOp *op, NkNode *mask, NkDim batch, NkDim keys) {
    float filter = nk_float(op, "mask_filter_value", -10000);
    if (!mask) return NULL;
    if (mask->shape.rank < 1 || mask->shape.rank > 3)
        NK_UNSUPPORTED(g, "the mask must have a rank from 1 to 3");
    mask = nk_cast(g, mask, NK_F32);
    if (mask->shape.rank == 1) return penalty(g, between_ends(g, mask, batch, keys), filter);
    while (mask->shape.rank < 4) mask = nk_unsqueeze(g, mask, 1);
    return penalty(g, NK_MAP(g, LESS, nk_like(g, mask, 0), mask), filter);
}

/* Appends the new keys and values to any past ones, in place, and attends to them all. */
static NkNode *attend_with_past(NkGraph *g, NkOnnxOp *op, NkNode **qkv, NkNode *const *past,
                                NkNode *mask, NkNode *bias) {
    NkDim fresh = nk_size(qkv[KEY], 2);
    for (int i = KEY; i <= VALUE && past[0]; i++)
        qkv[i] = nk_concat(g, NK_NODES(past[i - KEY], qkv[i]), 2);
    NkDim keys = nk_size(qkv[KEY], 2);
    bias = either_or_sum(g, padding_bias(g, op, mask, nk_size(qkv[QUERY], 0), keys), bias);
    if (nk_int(op, "unidirectional", 0)) {
        NkNode *last = NK_MAP(g, ADD, nk_unsqueeze(g, positions(g, nk_size(qkv[QUERY], 2)), 1),
                              nk_dim_scalar(g, NK_F32, nk_dim_sub(keys, fresh)));
        bias = either_or_sum(
            g, penalty(g, NK_MAP(g, LESS_EQUAL, positions(g, keys), last), -INFINITY), bias);
    }
    return attend(g, op, qkv, bias);
}

static NkNode *part_of(NkGraph *g, NkNode *x, int axis, const NkDim *sizes, int which) {
    NkDim start = nk_dim(0);
    for (int i = 0; i < which; i++) start = nk_dim_add(start, sizes[i]);
    nk_require_equal(g, nk_size(x, axis), nk_dim_add(sizes[0], nk_dim_add(sizes[1], sizes[2])),
                     "the joint size of the query, key and value");
    return nk_slice(g, x, axis, start, sizes[which], 1);
}

/* Attention over one projection of x to the query, key and value side by side. */
static NkNode *self_attention(NkGraph *g, NkOnnxOp *op, NkNode *x, NkNode *weights, NkNode *mask,
                              NkNode *past, NkNode *bias) {
    nk_attribute(op, "rotary_embedding_dim");
    if (nk_int(op, "do_rotary", 0) || nk_int(op, "past_present_share_buffer", 0))
        NK_UNSUPPORTED(g, "'do_rotary' and 'past_present_share_buffer' are not supported");
    NkIntegers given = nk_ints(op, "qkv_hidden_sizes");
    if (given.count && given.count != 3) NK_INVALID(g, "'qkv_hidden_sizes' must have 3 values");
    x = nk_matmul(g, of_rank(g, x, 3, "the input"), of_rank(g, weights, 2, "the weights"));
    x = either_or_sum(g, x, nk_optional(op, 2));
    NkDim sizes[3];
    NkNode *qkv[3], *old[2] = {0};
    for (int i = 0; i < 3; i++)
        sizes[i] = given.count ? nk_dim(given.items[i]) : nk_dim_div(nk_size(x, 2), nk_dim(3));
    for (int i = 0; i < 3; i++)
        qkv[i] = split_heads(g, part_of(g, x, 2, sizes, i), head_count(op, "num_heads"));
    for (int i = 0; i < 2 && past; i++) old[i] = nk_pick(g, past, 0, nk_dim(i));
    NkNode *y = attend_with_past(g, op, qkv, old, mask, bias);
    if (nk_wants(op, 1)) nk_give(op, 1, nk_stack(g, qkv + KEY, 2, 0));
    return y;
}

static NkNode *attention(NkGraph *g, NkOnnxOp *op) {
    enum { INPUT, WEIGHTS, MASK = 3, PAST, BIAS };
    return self_attention(g, op, nk_in(op, INPUT), nk_in(op, WEIGHTS), nk_optional(op, MASK),
                          nk_optional(op, PAST), nk_optional(op, BIAS));
}

static NkNode *quantized_attention(NkGraph *g, NkOnnxOp *op) {
    enum { INPUT, WEIGHTS, INPUT_SCALE = 3, WEIGHT_SCALE, MASK, INPUT_ZERO, WEIGHT_ZERO, PAST };
    return self_attention(g, op, nk_dequantized_input(op, INPUT, INPUT_SCALE, INPUT_ZERO, -1),
                          nk_dequantized_input(op, WEIGHTS, WEIGHT_SCALE, WEIGHT_ZERO, -1),
                          nk_optional(op, MASK), nk_optional(op, PAST), NULL);
}

/* An input of rank 5 is [batch, sequence, heads, parts, size], and holds the later ones too. One
 * of rank 4 already has its heads. */
static NkNode *operand(NkGraph *g, NkOnnxOp *op, int which) {
    for (int i = 0; i <= which; i++)
        if (nk_in(op, i)->shape.rank == 5)
            return nk_move_axis(g, nk_pick(g, nk_in(op, i), 3, nk_dim(which - i)), 2, 1);
    NkNode *x = nk_in(op, which);
    return which && x->shape.rank == 4 ? x : split_heads(g, x, head_count(op, "num_heads"));
}

static NkNode *multi_head_attention(NkGraph *g, NkOnnxOp *op) {
    enum { BIAS = 3, MASK, SCORE_BIAS, PAST_KEY, PAST_VALUE, PAST_LENGTH, INDIRECTION };
    if (nk_optional(op, PAST_LENGTH) || nk_optional(op, INDIRECTION))
        NK_UNSUPPORTED(g, "a shared past buffer is not supported");
    NkNode *qkv[3], *past[2] = {0}, *bias = nk_optional(op, BIAS);
    NkDim sizes[3], heads = head_count(op, "num_heads");
    for (int i = 0; i < 3; i++)
        qkv[i] = operand(g, op, i), sizes[i] = nk_dim_mul(heads, nk_size(qkv[i], 3));
    bool is_projected = nk_optional(op, KEY) && nk_in(op, KEY)->shape.rank == 4;
    for (int i = 0; bias && i < (is_projected ? 1 : 3); i++)
        qkv[i] = either_or_sum(
            g, qkv[i], split_heads(g, part_of(g, nk_along(g, bias, 2, 3), 2, sizes, i), heads));
    for (int i = 0; i < 2 && nk_optional(op, PAST_KEY); i++) past[i] = nk_in(op, PAST_KEY + i);
    NkNode *y =
        attend_with_past(g, op, qkv, past, nk_optional(op, MASK), nk_optional(op, SCORE_BIAS));
    nk_give(op, 1, qkv[KEY]), nk_give(op, 2, qkv[VALUE]);
    return y;
}

/* Rotates as much of each head as the tables cover. `places` is [batch, sequence], or one offset.
 */
static NkNode *rotate(NkGraph *g, NkOnnxOp *op, const char *interleaved, NkNode *x, NkNode *cosines,
                      NkNode *sines, NkNode *places) {
    NkOnnxNode node = {.name = op->node->name, .type = "RotaryEmbedding"};
    hand_on(op, &node, interleaved, "interleaved");
    NkDim width = nk_dim_times(nk_size(of_rank(g, cosines, 2, "the table"), 1), 2);
    nk_require_at_least(g, nk_size(x, 3), width, "the size of a head");
    places = nk_cast(g, places, NK_I64);
    if (places->shape.rank < 2)
        places = NK_MAP(g, ADD, nk_iota(g, nk_size(x, 2)), nk_as_scalar(g, places));
    places = nk_broadcast(g, places, &NK_SHAPE(nk_size(x, 0), nk_size(x, 2)));
    NkNode *turned = as_standard(
        op, &node, NK_NODES(nk_slice(g, x, 3, nk_dim(0), width, 1), cosines, sines, places));
    return nk_concat(
        g, NK_NODES(turned, nk_slice(g, x, 3, width, nk_dim_sub(nk_size(x, 3), width), 1)), 3);
}

static NkNode *rotary_embedding(NkGraph *g, NkOnnxOp *op) {
    if (nk_int(op, "is_packed_batching", 0) || nk_float(op, "scale", 1) != 1)
        NK_UNSUPPORTED(g, "'is_packed_batching' and 'scale' are not supported");
    NkNode *x = nk_in(op, 0), *tables[2];
    int64_t width = nk_int(op, "rotary_embedding_dim", 0), heads = nk_int(op, "num_heads", 0);
    for (int i = 0; i < 2; i++) {
        tables[i] = of_rank(g, nk_in(op, 2 + i), 2, "the table");
        if (width) tables[i] = nk_slice(g, tables[i], 1, nk_dim(0), nk_dim(width / 2), 1);
    }
    bool is_joined = x->shape.rank == 3;
    if (is_joined)
        x = split_heads(g, x,
                        heads ? head_count(op, "num_heads")
                              : nk_dim_div(nk_size(x, 2), nk_dim_times(nk_size(tables[0], 1), 2)));
    x = rotate(g, op, "interleaved", of_rank(g, x, 4, "the input"), tables[0], tables[1],
               nk_in(op, 1));
    return is_joined ? join_heads(g, x) : x;
}

/* The later inputs of GroupQueryAttention. */
enum { CACHE = 3, LAST_KEY = 5, TOTAL, COSINES, SINES, PLACES, GROUP_BIAS, SINKS, UNSUPPORTED };

static void refuse_cache_options(NkGraph *g, NkOnnxOp *op) {
    nk_choice(op, "k_quant_type", "NONE"), nk_choice(op, "v_quant_type", "NONE");
    nk_attribute(op, "kv_cache_bit_width"), nk_attribute(op, "qk_norm_epsilon");
    nk_attribute(op, "qk_output"); // these three describe only inputs and outputs that are refused
    if (nk_int(op, "sliding_window_cache", 0))
        NK_UNSUPPORTED(g, "'sliding_window_cache' is not supported");
    for (int i = UNSUPPORTED; i < op->input_count; i++)
        if (nk_optional(op, i)) NK_UNSUPPORTED(g, "input %d is not supported", i);
}

static NkNode *grouped_operand(NkGraph *g, NkOnnxOp *op, int which) {
    NkDim groups = head_count(op, "kv_num_heads"),
          heads[] = {head_count(op, "num_heads"), groups, groups};
    if (nk_optional(op, KEY)) return split_heads(g, nk_in(op, which), heads[which]);
    NkNode *all = split_heads(g, nk_in(op, QUERY), nk_dim_add(heads[0], nk_dim_times(groups, 2)));
    return part_of(g, all, 1, heads, which);
}

/* Writes x into its cache, which grows to the total length. If that is known only from the data,
 * the cache grows by all of x. */
static NkNode *cached(NkGraph *g, NkOnnxOp *op, NkNode *past, NkNode *x, NkNode *places) {
    if (!past) return x;
    const NkDim *total = nk_known_values(g, nk_as_scalar(g, nk_in(op, TOTAL)));
    NkDim size = nk_size(of_rank(g, past, 4, "the cache"), 2);
    past = nk_with_length(g, past, 2,
                          total ? nk_dim_max(*total, size) : nk_dim_add(size, nk_size(x, 2)));
    return nk_scatter_elements(g, past, nk_broadcast(g, nk_cast(g, places, NK_I32), &x->shape), x,
                               2, 0);
}

/* `places` is each query's position, and `last` that of its sequence's last key. */
static NkNode *window_bias(NkGraph *g, NkOnnxOp *op, NkNode *places, NkNode *last, NkDim keys) {
    int64_t window = nk_int(op, "local_window_size", -1);
    NkNode *key = positions(g, keys), *bias = nk_optional(op, GROUP_BIAS);
    NkNode *allowed =
        NK_MAP(g, LESS_EQUAL, key, nk_int(op, "causal", 1) ? NK_MAP(g, MIN, places, last) : last);
    if (window >= 0)
        allowed =
            NK_MAP(g, MUL, allowed,
                   NK_MAP(g, LESS, NK_MAP(g, SUB, places, nk_like(g, key, (double)window)), key));
    if (bias) bias = nk_with_length(g, of_rank(g, bias, 4, "the bias"), 3, keys);
    return either_or_sum(g, penalty(g, allowed, -INFINITY), bias);
}

/* A sink is one more key and value, both zero, whose score is all bias. */
static NkNode *add_sinks(NkGraph *g, NkNode **qkv, NkNode *bias, NkNode *sinks) {
    for (int i = KEY; i <= VALUE; i++)
        qkv[i] = nk_with_length(g, qkv[i], 2, nk_dim_plus(nk_size(qkv[i], 2), 1));
    sinks = sinks ? nk_along(g, nk_cast(g, sinks, bias->element), 1, 4) : nk_like(g, bias, 0);
    NkShape shape = nk_broadcast_shape(g, &bias->shape, &sinks->shape), column = shape;
    column.dims[3] = nk_dim(1);
    return nk_concat(g, NK_NODES(nk_broadcast(g, bias, &shape), nk_broadcast(g, sinks, &column)),
                     3);
}

/* The new tokens end at `last`, except that a padded prompt starts at zero. */
static NkNode *query_places(NkGraph *g, NkNode *last, NkDim count) {
    NkNode *first = NK_MAP(g, SUB, last, nk_dim_scalar(g, NK_F32, nk_dim_plus(count, -1)));
    return NK_MAP(g, ADD, nk_clamp(g, first, 0, INFINITY), nk_along(g, positions(g, count), 2, 4));
}

static NkNode *group_query_attention(NkGraph *g, NkOnnxOp *op) {
    refuse_cache_options(g, op);
    NkNode *qkv[3], *last = nk_cast(g, nk_in(op, LAST_KEY), NK_F32);
    for (int i = 0; i < 3; i++) qkv[i] = grouped_operand(g, op, i);
    last = nk_along(g, nk_reshape(g, last, &NK_SHAPE(nk_size(qkv[QUERY], 0))), 0, 4);
    NkNode *places = query_places(g, last, nk_size(qkv[QUERY], 2));
    NkNode *angles = nk_optional(op, PLACES) ? nk_in(op, PLACES) : nk_squeeze(g, places, 2 | 8);
    nk_attribute(op, "rotary_interleaved");
    for (int i = QUERY; i <= KEY && nk_int(op, "do_rotary", 0); i++)
        qkv[i] = rotate(g, op, "rotary_interleaved", qkv[i], nk_in(op, COSINES), nk_in(op, SINES),
                        angles);
    for (int i = KEY; i <= VALUE; i++) {
        qkv[i] = cached(g, op, nk_optional(op, CACHE + i - KEY), qkv[i], places);
        nk_give(op, i, qkv[i]);
    }
    NkNode *bias = window_bias(g, op, places, last, nk_size(qkv[KEY], 2));
    if (nk_int(op, "smooth_softmax", 0) == 1 || nk_optional(op, SINKS))
        bias = add_sinks(g, qkv, bias, nk_optional(op, SINKS));
    return attend(g, op, qkv, bias);
}

const NkOnnxOperator nk_onnx_microsoft_attention[] = {
    {"com.microsoft.Attention", attention, 0},
    {"com.microsoft.GroupQueryAttention", group_query_attention, 0},
    {"com.microsoft.MultiHeadAttention", multi_head_attention, 0},
    {"com.microsoft.QAttention", quantized_attention, 0},
    {"com.microsoft.RotaryEmbedding", rotary_embedding, 0},
    {0},
};
