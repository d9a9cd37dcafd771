/* A convolution or matmul of dequantised bytes by dequantised weights multiplies the bytes, and
 * scales its sums. */
#include "passes/coded.h"

/* Deeper sums could overflow. */
enum { MOST_DEPTH = 1 << 15 };

/* The parameters get the weights' shape, so that they follow them through any view. */
static bool find_weights(NkGraph *g, NkNode *x, NkCoded *weights, int depth) {
    if (depth && nk_is_alias(x)) {
        if (!find_weights(g, x->inputs[0], weights, depth - 1)) return false;
        *weights = (NkCoded){nk_seen_as(g, weights->bytes, x), nk_seen_as(g, weights->scale, x),
                             nk_seen_as(g, weights->zero_point, x)};
        return true;
    }
    if (x->op != NK_OP_dequantize || x->element != NK_F32) return false;
    NkNode *source = x->inputs[0], *stored = nk_stored(source);
    if (!nk_is_constant(stored) || source->quantization->block || nk_is_real(stored->element) ||
        nk_element_bytes(stored->element) > 1)
        return false;
    NkElement element = nk_is_byte(stored->element) ? stored->element : NK_I8;
    *weights = (NkCoded){nk_cast(g, stored, element),
                         nk_broadcast(g, nk_parameter_of(g, source, 1, NK_F32), &x->shape),
                         nk_broadcast(g, nk_parameter_of(g, source, 2, element), &x->shape)};
    return true;
}

/* NULL unless it is a constant that varies along the last axis alone. */
static NkNode *by_column(NkGraph *g, NkNode *x) {
    NkNode *distinct = nk_unbroadcast(g, x);
    NkDim count = nk_elements(&distinct->shape);
    if (!nk_is_constant(distinct) || !nk_dim_equal(count, nk_size(distinct, -1))) return NULL;
    return nk_broadcast(g, NK_RESHAPE(g, distinct, count), &NK_SHAPE(nk_size(x, -1)));
}

static NkNode *scaled(NkGraph *g, NkNode *sums, const NkNode *scales) {
    const int64_t count = nk_size(scales, 0).constant;
    int32_t *columns;
    NkNode *product =
        nk_rescaled_product(g, nk_product_in(sums, NK_I32), NK_F32, (NkScaling){0}, &columns);
    for (int64_t i = 0; i < count; i++)
        columns[NK_ROW_MULTIPLIER * count + i] =
            (int32_t)nk_float_bits((float)nk_real_at(scales, i));
    return nk_with_product(g, sums, nk_finish(g, product));
}

static NkNode *recognize(NkGraph *g, NkNode *node, void *state) {
    NkOp op = node->op == NK_OP_conv             ? NK_OP_integer_conv
              : node->op == NK_OP_conv_transpose ? NK_OP_integer_conv_transpose
                                                 : NK_OP_integer_matmul;
    NkCoded x, w;
    (void)state;
    if ((op == NK_OP_integer_matmul && node->op != NK_OP_matmul) ||
        !nk_find_coded(g, node->inputs[0], &x) || !find_weights(g, node->inputs[1], &w, 8))
        return NULL;
    NkDim depth = nk_size(w.bytes, -2);
    for (int i = 0; i < 2 && op != NK_OP_integer_matmul; i++)
        depth = nk_dim_mul(depth, nk_size(w.bytes, i));
    NkNode *scales = by_column(g, w.scale), *zeros = by_column(g, w.zero_point),
           *bias = node->inputs[2];
    if (!scales || !zeros || depth.sum || depth.constant > MOST_DEPTH) return NULL;
    NkNode *y = nk_byte_product(g, op,
                                (NkIntegerOperands){x.bytes, w.bytes,
                                                    nk_filled(g, NK_I32, &scales->shape, 0),
                                                    x.zero_point, zeros},
                                node->attributes.window, &node->shape);
    if (!y) return NULL;
    NkNode *step = nk_reshape(g, x.scale, &(NkShape){0});
    y = nk_is_constant(step) ? scaled(g, y, NK_MAP(g, MUL, scales, step))
                             : NK_MAP(g, MUL, scaled(g, y, scales), step);
    return nk_dim_is(nk_size(bias, 0), 0) ? y : NK_MAP(g, ADD, y, bias);
}

void nk_recognize_byte_products(NkGraph *g) { nk_rewrite(g, recognize, NULL); }
