/* Computes quantisation by its definition, in floating point. */
#include "passes/passes.h"

/* Input 1 or 2 of a quantised node, lined up with its elements. */
static NkNode *parameter(NkGraph *g, const NkNode *quantized, int input, NkElement element) {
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
    NkNode *x =
        nk_cast(g, NK_MAP(g, DIV, nk_cast(g, node->inputs[0], real), parameter(g, node, 1, real)),
                real == NK_F32 ? real : NK_F64);
    x = nk_cast(g, x, NK_F32);
    if (!nk_is_real(node->element))
        x = nk_map(g, node->index == NK_ROUND_HALF_AWAY ? NK_FN_ROUND_AWAY : NK_FN_ROUND, &x, 1);
    x = NK_MAP(g, ADD, x, parameter(g, node, 2, NK_F32));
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
    NkNode *source = node->inputs[0],
           *stored = source->op == NK_OP_annotate ? source->inputs[0] : source;
    // Block scales grow to the size of the weights on the way.
    g->fold_allowance = nk_is_constant(stored) ? nk_elements(&stored->shape).constant : 0;
    NkNode *centred = NK_MAP(g, SUB, nk_cast(g, stored, NK_F32), parameter(g, source, 2, NK_F32));
    return nk_cast(g, NK_MAP(g, MUL, centred, parameter(g, source, 1, NK_F32)), node->element);
}

/* Nodes whose inputs have just become constants. */
static NkNode *refold(NkGraph *g, NkNode *node, void *state) {
    (void)state;
    for (int i = 0; i < node->input_count; i++)
        if (!nk_is_constant(node->inputs[i])) return NULL;
    if (node->op == NK_OP_view) return nk_view(g, node->inputs[0], *node->view, &node->shape);
    return node->input_count ? nk_finish(g, nk_clone(g, node, 0)) : NULL;
}

void nk_expand_quantization(NkGraph *g) {
    bool any = false;
    for (int i = 0; i < g->nodes.count; i++) any |= g->nodes.items[i]->quantization != NULL;
    if (!any) return;
    nk_rewrite(g, dequantize, NULL);
    g->fold_allowance = 0;
    nk_rewrite(g, expand, NULL);
    nk_rewrite(g, refold, NULL);
}
