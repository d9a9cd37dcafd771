/* Finds d / sqrt(mean(d * d) + epsilon), where d is x - mean(x) for LayerNorm, or x for RMSNorm. */
#include "passes/passes.h"

/* What a view merely broadcasts, with every axis in its place; else the node itself. */
static NkNode *before_broadcast(NkNode *node) {
    if (node->op != NK_OP_view || node->inputs[0]->shape.rank != node->shape.rank) return node;
    const NkNode *source = node->inputs[0];
    for (int i = 0; i < node->shape.rank; i++) {
        bool kept = node->view->axis[i] == i && nk_dim_is(node->view->step[i], 1) &&
                    nk_dim_equal(nk_size(source, i), nk_size(node, i));
        if (!nk_dim_is(node->view->start[i], 0) ||
            !(kept || (node->view->axis[i] < 0 && nk_dim_is(nk_size(source, i), 1))))
            return node;
    }
    return node->inputs[0];
}

static bool is_mean(const NkNode *node) {
    return node->op == NK_OP_reduce && node->attributes.lines.reduction == NK_REDUCE_MEAN;
}

/* The x of x - mean(x), or NULL. */
static NkNode *centred_from(const NkNode *node, int axes) {
    if (!nk_is_map(node, NK_FN_SUB)) return NULL;
    const NkNode *mean = before_broadcast(node->inputs[1]);
    return is_mean(mean) && mean->attributes.lines.axes == axes &&
                   mean->inputs[0] == node->inputs[0]
               ? node->inputs[0]
               : NULL;
}

static NkNode *match(NkGraph *g, NkNode *numerator, const NkNode *deviation) {
    if (!nk_is_map(deviation, NK_FN_SQRT)) return NULL;
    const NkNode *variance = deviation->inputs[0];
    double epsilon = 0;
    for (int side = 0; side < 2 && nk_is_map(variance, NK_FN_ADD); side++)
        if (is_mean(variance->inputs[!side]) && nk_is_uniform(variance->inputs[side], &epsilon))
            variance = variance->inputs[!side];
    const NkNode *square = is_mean(variance) ? variance->inputs[0] : NULL;
    if (!square || !nk_is_map(square, NK_FN_MUL) || square->inputs[0] != square->inputs[1])
        return NULL;
    NkLines lines = {.axes = variance->attributes.lines.axes, .epsilon = (float)epsilon};
    NkNode *x = centred_from(numerator, lines.axes);
    if (x && x == centred_from(square->inputs[0], lines.axes)) return nk_normalize(g, x, lines);
    lines.keep_mean = true;
    return numerator == square->inputs[0] ? nk_normalize(g, numerator, lines) : NULL;
}

static NkNode *recognize(NkGraph *g, NkNode *node, void *state) {
    (void)state;
    if (node->element != NK_F32) return NULL;
    if (nk_is_map(node, NK_FN_DIV))
        return match(g, node->inputs[0], before_broadcast(node->inputs[1]));
    for (int side = 0; side < 2 && nk_is_map(node, NK_FN_MUL); side++) {
        const NkNode *reciprocal = before_broadcast(node->inputs[side]);
        if (nk_is_map(reciprocal, NK_FN_DIV) && nk_is_filled_with(reciprocal->inputs[0], 1))
            return match(g, node->inputs[!side], reciprocal->inputs[1]);
    }
    return NULL;
}

void nk_recognize_normalization(NkGraph *g) { nk_rewrite(g, recognize, NULL); }
