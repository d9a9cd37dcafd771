/* softmax(q k * scale + mask) v becomes one layer, whose scores never exist whole. */
#include "kernels/attention_shape.h"
#include "passes/passes.h"

static bool is_plain_product(const NkNode *x) {
    return x->op == NK_OP_matmul && x->element == NK_F32 && nk_dim_is(nk_size(x->inputs[2], 0), 0);
}

/* Moves a uniform factor of moderate size from `x` into `scale`. */
static NkNode *without_scale(NkNode *x, double *scale) {
    bool divides = nk_is_map(x, NK_FN_DIV);
    double factor;
    for (int side = divides; side < 2 && (divides || nk_is_map(x, NK_FN_MUL)); side++)
        if (x->uses == 1 && nk_is_uniform(x->inputs[side], &factor) &&
            fabs(log2(fabs(factor))) < 10)
            return *scale *= divides ? 1 / factor : factor, x->inputs[!side];
    return x;
}

static NkNode *scaled_product(NkNode *scores, double *scale) {
    *scale = 1;
    NkNode *product = without_scale(scores, scale);
    return is_plain_product(product) && product->uses == 1 ? product : NULL;
}

static bool is_head_size(NkDim size) { return !size.sum && size.constant <= NK_LARGEST_HEAD; }

static NkNode *recognize(NkGraph *g, NkNode *node, void *state) {
    (void)state;
    if (!is_plain_product(node)) return NULL;
    const NkNode *weights = node->inputs[0];
    const NkLines *lines = &weights->attributes.lines;
    if (weights->op != NK_OP_softmax || weights->uses > 1 || lines->logarithm ||
        lines->axes != 1 << (node->shape.rank - 1))
        return NULL;
    NkShape unmasked = weights->shape;
    unmasked.dims[unmasked.rank - 1] = nk_dim(0);
    double scale;
    NkNode *scores = weights->inputs[0], *mask = nk_filled(g, NK_F32, &unmasked, 0),
           *product = scaled_product(scores, &scale);
    for (int side = 0; side < 2 && !product && nk_is_map(scores, NK_FN_ADD); side++)
        product = scaled_product(scores->inputs[side], &scale), mask = scores->inputs[!side];
    if (!product || scores->uses > 1 || !is_head_size(nk_size(product->inputs[0], -1)) ||
        !is_head_size(nk_size(node, -1)))
        return NULL;
    NkNode *queries = without_scale(product->inputs[0], &scale),
           *keys = without_scale(product->inputs[1], &scale);
    NkNode *layer = nk_node(g, NK_OP_attention, NK_F32, &node->shape,
                            NK_NODES(queries, keys, node->inputs[1], mask));
    layer->attributes.attention.scale = (float)scale;
    return nk_finish(g, layer);
}

void nk_recognize_attention(NkGraph *g) { nk_rewrite(g, recognize, NULL); }
