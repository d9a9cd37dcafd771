/* Stores weights and lookup tables in half precision. A layer whose weights have such a type may
 * also round its input to it. */
#include "passes/passes.h"

/* Smaller ones save nothing that matters, and are often exact numbers that the model relies on. */
enum { MIN_WEIGHTS = 256, MIN_EMBEDDING = 16 };

typedef struct Narrowing {
    bool allows_bf16;
    NkTable done; /* so that shared weights stay shared */
} Narrowing;

static float largest_of(const NkNode *weights) {
    float largest = 0;
    for (size_t i = 0; i < weights->data.size / sizeof(float); i++)
        largest = nk_larger_size(largest, ((const float *)weights->data.data)[i]);
    return largest;
}

/* Bfloat16 only gains from its lost digits where products run in it. */
static bool multiplies_in_pairs(const NkNode *layer) {
    if (layer->op == NK_OP_gather || layer->op == NK_OP_recurrent) return false;
    int64_t columns = nk_size(layer->inputs[1], -1).constant,
            depth = nk_size(layer->inputs[1], -2).constant;
    return nk_suits_pairs(nk_dim_range(nk_elements(&layer->shape)).typical / nk_max(columns, 1),
                          depth);
}

static NkNode *narrowed(NkGraph *g, const NkNode *layer, NkNode *weights, Narrowing *narrowing) {
    void **known = nk_entry(g->context, &narrowing->done, &weights, sizeof(NkNode *));
    if (*known) return *known;
    if (nk_elements(&nk_unbroadcast(g, weights)->shape).constant < MIN_WEIGHTS)
        return *known = weights;
    float largest = largest_of(weights);
    bool bf16 = narrowing->allows_bf16 && largest < 0x1p127f &&
                (multiplies_in_pairs(layer) || !nk_suits_f16(largest));
    return *known = nk_cast(g, weights, bf16 ? NK_BF16 : nk_suits_f16(largest) ? NK_F16 : NK_F32);
}

static bool is_one_matrix(NkGraph *g, NkNode *weights) {
    const NkNode *distinct = nk_unbroadcast(g, weights);
    for (int axis = 0; axis < weights->shape.rank - 2; axis++)
        if (!nk_dim_is(nk_size(distinct, axis), 1)) return false;
    return !nk_size(weights, -1).sum && !nk_size(weights, -2).sum;
}

/* Tables of single numbers hold thresholds and codes, which must stay exact. */
static bool is_embedding(const NkNode *gather) {
    int last = gather->shape.rank - 1;
    return last >= 0 && nk_dim_range(nk_size(gather, last)).low >= MIN_EMBEDDING &&
           !nk_repeats_along(gather->inputs[0], last);
}

/* The input that holds weights which can be packed ahead of time, or -1. */
static int weights_input(NkGraph *g, const NkNode *node) {
    switch (node->op) {
    case NK_OP_conv:
    case NK_OP_conv_transpose: return nk_is_constant(node->inputs[2]) ? 1 : -1;
    case NK_OP_matmul: return is_one_matrix(g, node->inputs[1]) ? 1 : -1;
    case NK_OP_recurrent: return 1;
    case NK_OP_gather: return is_embedding(node) ? 0 : -1;
    default: return -1;
    }
}

static NkNode *narrow(NkGraph *g, NkNode *node, void *state) {
    int at = node->element == NK_F32 ? weights_input(g, node) : -1;
    if (at < 0) return NULL;
    // Weights that repeat along a dynamic axis are a view of the constant.
    NkNode *given = node->inputs[at], *stored = given->op == NK_OP_view ? given->inputs[0] : given;
    if (!nk_is_constant(nk_unbroadcast(g, given))) return NULL;
    NkNode *weights = narrowed(g, node, stored, state), *layer = nk_clone(g, node, 0);
    if (weights->element == NK_F32 || !nk_is_constant(weights)) return NULL;
    layer->inputs[at] =
        given == stored ? weights : nk_view(g, weights, *given->view, &given->shape);
    if (node->op == NK_OP_gather) layer->element = weights->element;
    return nk_cast(g, nk_finish(g, layer), NK_F32);
}

/* Whether each weight is used once, comes from beyond the cache, and is a float16 in all but type.
 */
static bool streams_halves(const NkNode *layer) {
    if (layer->op != NK_OP_conv && layer->op != NK_OP_matmul) return false;
    const NkNode *weights = layer->inputs[1];
    const size_t count = weights->data.size / sizeof(float);
    bool exact = nk_is_constant(weights) && weights->element == NK_F32 &&
                 count >= NK_BEYOND_CACHE &&
                 nk_dim_equal(nk_elements(&layer->shape), nk_size(layer, -1));
    const float *values = (const float *)weights->data.data;
    for (size_t i = 0; exact && i < count; i++)
        exact = nk_from_f16(nk_to_f16(values[i])) == values[i];
    return exact;
}

static NkNode *narrow_exactly(NkGraph *g, NkNode *node, void *state) {
    return streams_halves(node) ? narrow(g, node, state) : NULL;
}

/* Models often store float16 and compute in float32. This changes no result. */
void nk_narrow_exactly(NkGraph *g) { nk_rewrite(g, narrow_exactly, &(Narrowing){0}); }

void nk_narrow_weights(NkGraph *g, NkElement half) {
    nk_rewrite(g, narrow, &(Narrowing){.allows_bf16 = half == NK_BF16});
}
