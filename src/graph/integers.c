/* The nodes of quantised layers. They never fold: a pass decides what they become. */
#include "graph/integers.h"

NkIntegerRange nk_full_range(NkElement element, int32_t zero_point) {
    NkFormat format = nk_element_format(element);
    int32_t high = INT32_MAX >> (31 - nk_size_min(format.bits - format.is_signed, 31));
    return (NkIntegerRange){element, zero_point, format.is_signed ? -high - 1 : 0, high};
}

static void require_integers(NkGraph *g, const NkNode *x, int most_bytes) {
    if (nk_is_real(x->element) || nk_element_bytes(x->element) > most_bytes)
        NK_INVALID(g, "expected integers of at most %d bits, not %s", 8 * most_bytes,
                   nk_type_text(g->context, x));
}

static NkNode *product(NkGraph *g, NkOp op, NkIntegerOperands in, const NkShape *shape,
                       NkWindow window) {
    NkShape channels = NK_SHAPE(shape->dims[shape->rank - 1]);
    require_integers(g, in.x, 2), require_integers(g, in.weights, 2);
    if (in.bias->element != NK_I32 && in.bias->element != NK_I64)
        NK_INVALID(g, "the bias must be int32 or int64");
    nk_require_rank(g, in.x_zero_point, 0, "the input's zero point");
    NkNode *node =
        nk_node(g, op, in.bias->element, shape,
                NK_NODES(in.x, in.weights, nk_shaped(g, in.bias, channels, "the bias"),
                         in.x_zero_point, nk_broadcast(g, in.weight_zero_point, &channels)));
    node->attributes.window = window;
    return nk_finish(g, node);
}

NkNode *nk_integer_conv(NkGraph *g, NkIntegerOperands in, NkWindow window) {
    NkShape shape = nk_convolved_shape(g, NK_OP_conv, in.x, in.weights, in.bias, &window);
    return product(g, NK_OP_integer_conv, in, &shape, window);
}

NkNode *nk_integer_conv_transpose(NkGraph *g, NkIntegerOperands in, NkWindow window) {
    NkShape shape = nk_convolved_shape(g, NK_OP_conv_transpose, in.x, in.weights, in.bias, &window);
    return product(g, NK_OP_integer_conv_transpose, in, &shape, window);
}

NkNode *nk_integer_matmul(NkGraph *g, NkIntegerOperands in) {
    if (in.x->shape.rank < 2 || in.weights->shape.rank < 2) NK_INVALID(g, "it needs two matrices");
    NkShape shape = nk_align_matrices(g, &in.x, &in.weights);
    return product(g, NK_OP_integer_matmul, in, &shape, (NkWindow){0});
}

static NkNode *rescaled(NkGraph *g, NkOp op, const NkShape *shape, NkRescaling rescaling,
                        NkNode *const *inputs, int count) {
    NkNode *node = nk_node(g, op, rescaling.output.element, shape, inputs, count);
    require_integers(g, node, 4);
    node->rescaling = nk_duplicate(g->context, &rescaling, sizeof rescaling);
    return nk_finish(g, node);
}

NkNode *nk_requantize(NkGraph *g, NkNode *x, int32_t zero_point, NkMultipliers multiplier,
                      NkFixedRounding rounding, NkIntegerRange output) {
    require_integers(g, x, 8);
    NkShape shape = nk_broadcast_shape(g, &x->shape, &multiplier.mantissa->shape);
    return rescaled(g, NK_OP_requantize, &shape,
                    (NkRescaling){rounding, {zero_point}, .output = output},
                    NK_NODES(nk_broadcast(g, x, &shape), nk_cast(g, multiplier.mantissa, NK_I32),
                             nk_cast(g, multiplier.shift, NK_I32)));
}

NkNode *nk_integer_map(NkGraph *g, NkFunction function, NkNode *a, NkNode *b,
                       NkRescaling rescaling) {
    require_integers(g, a, 2), require_integers(g, b, 2);
    NkShape shape = nk_broadcast_shape(g, &a->shape, &b->shape);
    NkNode *node = rescaled(g, NK_OP_integer_map, &shape, rescaling,
                            NK_NODES(nk_broadcast(g, a, &shape), nk_broadcast(g, b, &shape)));
    node->function = function;
    return node;
}

NkNode *nk_every_byte(NkGraph *g, NkElement element) {
    return nk_cast(g, NK_WITH(g, ADD, nk_iota(g, nk_dim(256)), nk_full_range(element, 0).low),
                   element);
}

NkNode *nk_lookup(NkGraph *g, NkNode *x, NkNode *table) {
    require_integers(g, x, 1);
    table = nk_shaped(g, table, NK_SHAPE(nk_dim(256)), "a table");
    return nk_finish(g, nk_node(g, NK_OP_lookup, table->element, &x->shape, NK_NODES(x, table)));
}

NkNode *nk_integer_pool(NkGraph *g, NkNode *x, NkWindow window) {
    require_integers(g, x, 2);
    NkShape shape = nk_pooled_shape(g, x, &window, false);
    NkNode *node = nk_node(g, NK_OP_integer_pool, x->element, &shape, &x, 1);
    node->attributes.window = window;
    return nk_finish(g, node);
}
