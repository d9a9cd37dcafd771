/* A scale or shift for each output channel, such as batch normalisation, goes into the weights and
 * the bias of the convolution or matmul before it. */
#include "passes/passes.h"

/* The constant as a vector over the last axis, or NULL if it varies along another. */
static NkNode *per_channel(NkGraph *g, NkNode *x) {
    if (nk_size(x, -1).sum) return NULL;
    for (int i = 0; i < x->shape.rank - 1; i++)
        if (!nk_repeats_along(x, i)) return NULL;
    NkNode *narrow = nk_unbroadcast(g, x);
    if (!nk_is_constant(narrow)) return NULL;
    return nk_broadcast(g, nk_merge_axes(g, narrow, 0, narrow->shape.rank),
                        &NK_SHAPE(nk_size(x, -1)));
}

static bool has_weights(const NkNode *node) {
    bool weighted = node->op == NK_OP_conv || node->op == NK_OP_conv_transpose ||
                    node->op == NK_OP_matmul || node->op == NK_OP_block_matmul;
    return weighted && node->element == NK_F32 && node->uses == 1 &&
           nk_is_constant(node->inputs[2]);
}

static NkNode *absorb(NkGraph *g, const NkNode *layer, NkFunction function, NkNode *amount) {
    NkNode *result = nk_clone(g, layer, 0), **weights = &result->inputs[1],
           **bias = &result->inputs[2];
    bool scales = function == NK_FN_MUL || function == NK_FN_DIV,
         no_bias = nk_dim_is(nk_size(*bias, 0), 0);
    if (scales) {
        if (layer->op == NK_OP_block_matmul || !nk_is_constant(nk_unbroadcast(g, *weights)))
            return NULL;
        // An infinite factor would turn zero weights into NaN.
        if (!nk_is_finite(nk_map(g, function, NK_NODES(nk_like(g, amount, 1), amount))))
            return NULL;
        *weights = nk_map(g, function, NK_NODES(*weights, amount));
    }
    if (!scales || !no_bias)
        *bias = nk_map(g, function, NK_NODES(no_bias ? nk_like(g, amount, 0) : *bias, amount));
    return nk_finish(g, result);
}

static NkNode *fold(NkGraph *g, NkNode *node, void *state) {
    (void)state;
    if (nk_is_map(node, NK_FN_NEG) && has_weights(node->inputs[0]))
        return absorb(g, node->inputs[0], NK_FN_MUL, nk_like(g, node, -1));
    if (node->op != NK_OP_map || node->function > NK_FN_DIV) return NULL;
    bool commutes = node->function == NK_FN_ADD || node->function == NK_FN_MUL;
    for (int side = 0; side < 1 + commutes; side++) {
        NkNode *amount =
            has_weights(node->inputs[side]) ? per_channel(g, node->inputs[!side]) : NULL;
        if (amount) return absorb(g, node->inputs[side], node->function, amount);
    }
    return NULL;
}

void nk_fold_affine(NkGraph *g) { nk_rewrite(g, fold, NULL); }
