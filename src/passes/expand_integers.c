/* Computes quantised layers by their definitions, with integer operators alone. */
#include "graph/integers.h"
#include "passes/passes.h"

/* Operand 0 or 1 of a product, less its zero point, in the type of the sums. */
static NkNode *operand(NkGraph *g, const NkNode *node, int which) {
    NkNode *x = nk_cast(g, node->inputs[which], node->element);
    return NK_MAP(g, SUB, x, nk_cast(g, node->inputs[3 + which], node->element));
}

static NkNode *product(NkGraph *g, const NkNode *node) {
    NkNode *x = operand(g, node, 0), *weights = operand(g, node, 1), *bias = node->inputs[2];
    if (node->op == NK_OP_integer_matmul) return NK_MAP(g, ADD, nk_matmul(g, x, weights), bias);
    return (node->op == NK_OP_integer_conv ? nk_conv : nk_conv_transpose)(g, x, weights, bias,
                                                                          node->attributes.window);
}

static NkNode *requantize(NkGraph *g, const NkNode *node) {
    const NkRescaling *r = node->rescaling;
    NkNode *x = nk_centred(g, node->inputs[0], r->input_zero_points[0]);
    x = nk_rescale(g, x, (NkMultipliers){node->inputs[1], node->inputs[2]}, r->rounding);
    return nk_into_range(g, x, r->output);
}

static NkNode *combine(NkGraph *g, const NkNode *node) {
    const NkRescaling *r = node->rescaling;
    NkNode *terms[2];
    for (int i = 0; i < 2; i++) {
        terms[i] = nk_centred(g, node->inputs[i], r->input_zero_points[i]);
        if (node->function != NK_FN_MUL)
            terms[i] = nk_rescale(g, NK_WITH(g, MUL, terms[i], ldexp(1, r->headroom)),
                                  nk_multipliers(g, &r->input_multipliers[i], 1), r->rounding);
    }
    NkNode *y = nk_map(g, node->function, terms, 2);
    return nk_into_range(g, nk_rescale(g, y, nk_multipliers(g, &r->multiplier, 1), r->rounding),
                         r->output);
}

static NkNode *look_up(NkGraph *g, NkNode *x, NkNode *table) {
    return nk_gather(g, table,
                     NK_WITH(g, SUB, nk_cast(g, x, NK_I32), nk_full_range(x->element, 0).low), 0);
}

static NkNode *reduce_windows(NkGraph *g, NkNode *x, const NkWindow *window, NkReduction kind,
                              double fill) {
    for (int i = 0; i < 2; i++) {
        NkSlide slide = nk_slide(g, window, i, nk_size(x, 1 + i), false);
        x = nk_collapse(g, nk_unfold(g, x, 1 + i, &slide, 1, fill), kind, -1);
    }
    return x;
}

static NkNode *pool(NkGraph *g, NkNode *x, const NkWindow *window) {
    if (window->pooling == NK_POOL_MAX)
        return reduce_windows(g, x, window, NK_REDUCE_MAX, nk_full_range(x->element, 0).low);
    NkNode *ones =
        nk_filled(g, NK_I64, &NK_SHAPE(nk_dim(1), nk_size(x, 1), nk_size(x, 2), nk_dim(1)), 1);
    NkNode *sums = reduce_windows(g, nk_cast(g, x, NK_I64), window, NK_REDUCE_SUM, 0),
           *counts = reduce_windows(g, ones, window, NK_REDUCE_SUM, 0);
    return nk_cast(g, nk_divide_half_away(g, sums, counts), x->element);
}

NkNode *nk_expand_integer(NkGraph *g, NkNode *node) {
    switch (node->op) {
    case NK_OP_integer_conv:
    case NK_OP_integer_conv_transpose:
    case NK_OP_integer_matmul: return product(g, node);
    case NK_OP_integer_map: return combine(g, node);
    case NK_OP_integer_pool: return pool(g, node->inputs[0], &node->attributes.window);
    case NK_OP_requantize: return requantize(g, node);
    case NK_OP_lookup: return look_up(g, node->inputs[0], node->inputs[1]);
    default: return NULL;
    }
}

static NkNode *expand(NkGraph *g, NkNode *node, void *state) {
    return (void)state, nk_expand_integer(g, node);
}

void nk_expand_integers(NkGraph *g) { nk_rewrite(g, expand, NULL); }
