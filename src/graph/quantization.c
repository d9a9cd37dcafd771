/* Types that carry scales and zero points. These nodes never fold: a pass decides what they become.
 * The parameters are also the node's inputs 1 and 2, which keeps them alive through rewrites. */
#include "graph/builder.h"

static NkNode *quantized(NkGraph *g, NkOp op, NkNode *x, NkQuantization q) {
    if (!nk_is_real(q.scale->element)) q.scale = nk_cast(g, q.scale, NK_F64);
    if (q.block < 0) NK_INVALID(g, "the block size must not be negative");
    if (!nk_dim_is(nk_elements(&q.scale->shape), 1) || q.block)
        q.axis = nk_axis(g, q.axis, x->shape.rank);
    NkNode *node =
        nk_node(g, op, q.zero_point->element, &x->shape, NK_NODES(x, q.scale, q.zero_point));
    node->quantization = nk_duplicate(g->context, &q, sizeof q);
    return nk_finish(g, node);
}

NkNode *nk_annotate(NkGraph *g, NkNode *x, NkQuantization quantization) {
    if (x->element != quantization.zero_point->element)
        NK_INVALID(g, "the zero point must have the tensor's type");
    return quantized(g, NK_OP_annotate, x, quantization);
}

NkNode *nk_quantize(NkGraph *g, NkNode *x, NkQuantization quantization, NkRounding rounding) {
    NkNode *node = quantized(g, NK_OP_quantize, x, quantization);
    node->index = rounding;
    return node;
}

NkNode *nk_dequantize(NkGraph *g, NkNode *x) {
    if (!x->quantization) NK_INVALID(g, "%s is not quantised", nk_type_text(g->context, x));
    const NkQuantization *q = x->quantization;
    return nk_finish(g, nk_node(g, NK_OP_dequantize, q->scale->element, &x->shape, &x, 1));
}
