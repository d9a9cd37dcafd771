/* Computes quantisation by its definition, in floating point. */
#include "passes/coded.h"

NkNode *nk_parameter_of(NkGraph *g, const NkNode *quantized, int input, NkElement element) {
    const NkQuantization *q = quantized->quantization;
    NkNode *values = nk_cast(g, quantized->inputs[input], element);
    if (nk_dim_is(nk_elements(&values->shape), 1)) return nk_reshape(g, values, &(NkShape){0});
    if (!q->block)
        return nk_broadcast(g, nk_along(g, values, q->axis, quantized->shape.rank),
                            &quantized->shape);
    NkNode *blocks = NK_MAP(g, DIV, nk_iota(g, nk_size(quantized, q->axis)),
                            nk_scalar(g, NK_I64, (double)q->block));
    return nk_broadcast(g, nk_gather(g, values, blocks, q->axis), &quantized->shape);
}

static NkNode *quantize(NkGraph *g, const NkNode *node) {
    NkElement real = node->inputs[1]->element;
    NkNode *x = nk_cast(
        g, NK_MAP(g, DIV, nk_cast(g, node->inputs[0], real), nk_parameter_of(g, node, 1, real)),
        real == NK_F32 ? real : NK_F64);
    x = nk_cast(g, x, NK_F32);
    if (!nk_is_real(node->element))
        x = nk_map(g, node->index == NK_ROUND_HALF_AWAY ? NK_FN_ROUND_AWAY : NK_FN_ROUND, &x, 1);
    x = NK_MAP(g, ADD, x, nk_parameter_of(g, node, 2, NK_F32));
    return node->index == NK_ROUND_WITH_OVERFLOW ? nk_cast(g, x, node->element)
                                                 : nk_saturate_to(g, x, node->element);
}

static NkNode *expand(NkGraph *g, NkNode *node, void *state) {
    (void)state;
    if (node->op == NK_OP_annotate) return node->inputs[0];
    return node->op == NK_OP_quantize ? quantize(g, node) : NULL;
}

static NkNode *dequantize(NkGraph *g, NkNode *node, void *state) {
    (void)state;
    if (node->op != NK_OP_dequantize) return NULL;
    NkNode *source = node->inputs[0], *stored = nk_stored(source);
    // Block scales grow to the size of the weights on the way.
    g->fold_allowance = nk_is_constant(stored) ? nk_elements(&stored->shape).constant : 0;
    NkNode *centred =
        NK_MAP(g, SUB, nk_cast(g, stored, NK_F32), nk_parameter_of(g, source, 2, NK_F32));
    return nk_cast(g, NK_MAP(g, MUL, centred, nk_parameter_of(g, source, 1, NK_F32)),
                   node->element);
}

/* Nodes whose inputs have just become constants. */
static NkNode *refold(NkGraph *g, NkNode *node, void *state) {
    (void)state;
    for (int i = 0; i < node->input_count; i++)
        if (!nk_is_constant(node->inputs[i])) return NULL;
    if (node->op == NK_OP_view) return nk_view(g, node->inputs[0], *node->view, &node->shape);
    return node->input_count ? nk_finish(g, nk_clone(g, node, 0)) : NULL;
}

static NkNode *fold(NkGraph *g, NkNode *node, void *state) {
    if (node->op == NK_OP_quantize && nk_is_constant(node->inputs[0]) &&
        nk_is_byte(node->element)) {
        NkQuantization q = *node->quantization;
        q.scale = node->inputs[1], q.zero_point = node->inputs[2];
        return nk_annotate(g, quantize(g, node), q);
    }
    if (node->op != NK_OP_dequantize)
        return node->op < NK_OP_annotate ? refold(g, node, state) : NULL;
    const NkNode *stored = nk_stored(node->inputs[0]);
    return nk_is_constant(stored) && stored->element == NK_I32 ? dequantize(g, node, state) : NULL;
}

void nk_fold_quantization(NkGraph *g) {
    nk_rewrite(g, fold, NULL);
    g->fold_allowance = 0;
}

void nk_expand_quantization(NkGraph *g) {
    nk_rewrite(g, dequantize, NULL);
    g->fold_allowance = 0;
    nk_rewrite(g, expand, NULL);
    nk_rewrite(g, refold, NULL);
}
