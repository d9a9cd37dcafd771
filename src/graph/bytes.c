#include "graph/bytes.h"

static NkNode *instruction(NkGraph *g, NkOp op, NkElement element, const NkShape *shape,
                           NkByteLayer layer, NkNode *const *inputs, int count) {
    NkNode *node = nk_node(g, op, element, shape, inputs, count);
    node->attributes.bytes = layer;
    return nk_finish(g, node);
}

static NkNode *retyped(NkGraph *g, NkNode *x, NkElement element) {
    return x->element == element
               ? x
               : nk_bitcast(g,
                            NK_MAP(g, XOR, x,
                                   nk_like(g, x, nk_full_range(x->element, 0).low ? -128 : 128)),
                            element);
}

NkNode *nk_levels_in(NkGraph *g, NkNode *x) { return retyped(g, x, NK_U8); }

static NkNode *single(NkGraph *g, NkNode *x) { return NK_RESHAPE(g, x, nk_dim(1)); }

/* A constant that a batch shares, as a pointwise filter. */
static NkNode *matrix_as_filter(NkGraph *g, NkNode *weights) {
    NkShape shape = NK_SHAPE(nk_dim(1), nk_dim(1), nk_size(weights, -2), nk_size(weights, -1));
    weights = nk_unbroadcast(g, weights);
    while (weights->shape.rank > 2 && nk_dim_is(nk_size(weights, 0), 1))
        weights = nk_squeeze(g, weights, 1);
    return weights->shape.rank == 2 ? nk_broadcast(g, weights, &shape) : NULL;
}

static bool suits_kernels(NkIntegerOperands in) {
    if (!in.weights || !nk_is_constant(in.weights) || !nk_is_constant(in.bias) ||
        !nk_is_constant(in.weight_zero_point) || nk_is_constant(in.x))
        return false;
    return nk_is_byte(in.x->element) && nk_is_byte(in.weights->element) &&
           in.bias->element == NK_I32 && !nk_dim_is(nk_elements(&in.weights->shape), 0);
}

static NkNode *columns_of(NkGraph *g, NkIntegerOperands in) {
    const int64_t count = nk_size(in.weights, -1).constant;
    const NkNode *zeros = nk_broadcast(g, retyped(g, in.weight_zero_point, NK_I8), &in.bias->shape);
    int32_t *columns = NK_NEW(g->context, int32_t, NK_ROW_TOTAL * count);
    for (int64_t i = 0; i < count; i++) {
        columns[NK_ROW_BIAS * count + i] = (int32_t)nk_constant_at(in.bias, i).integer;
        columns[NK_ROW_WEIGHT_ZERO * count + i] = (int32_t)nk_constant_at(zeros, i).integer;
    }
    return nk_constant(g, NK_I32, &NK_SHAPE(nk_dim(NK_ROW_TOTAL), nk_dim(count)), columns);
}

bool nk_has_weight_zeros(const NkNode *columns) {
    const int64_t count = nk_size(columns, 1).constant;
    for (int64_t i = 0; i < count; i++)
        if (nk_real_at(columns, NK_ROW_WEIGHT_ZERO * count + i) != 0) return true;
    return false;
}

/* A depthwise layer with a multiplier reads each channel that many times. */
static NkNode *repeat_channels(NkGraph *g, NkNode *x, NkDim outputs) {
    x = nk_unsqueeze(g, x, 4);
    NkShape shape = x->shape;
    shape.dims[4] = nk_dim_div(outputs, shape.dims[NK_CHANNELS]);
    return nk_merge_axes(g, nk_broadcast(g, x, &shape), NK_CHANNELS, 2);
}

NkNode *nk_byte_product(NkGraph *g, NkOp op, NkIntegerOperands in, NkWindow window,
                        const NkShape *shape) {
    enum { MOST_REPEATS = 8 };
    NkShape image = *shape;
    if (op == NK_OP_integer_matmul) in.weights = matrix_as_filter(g, in.weights);
    if (!suits_kernels(in)) return NULL;
    const NkDim inputs = nk_size(in.weights, 2), outputs = nk_size(in.weights, 3);
    if (op == NK_OP_integer_matmul) {
        NkShape batch = *shape;
        batch.rank--;
        window = (NkWindow){{1, 1}, {1, 1}, {1, 1}, .groups = 1};
        image = NK_SHAPE(nk_dim(1), nk_dim(1), nk_elements(&batch), outputs);
        in.x = NK_RESHAPE(g, in.x, nk_dim(1), nk_dim(1), image.dims[NK_WIDTH], inputs);
    } else if (window.groups > 1 && nk_dim_is(inputs, 1) && outputs.constant > window.groups &&
               outputs.constant <= (int64_t)MOST_REPEATS * window.groups) {
        in.x = repeat_channels(g, in.x, outputs), window.groups = (int32_t)outputs.constant;
    }
    NkNode *columns = columns_of(g, in);
    // A phase that no tap reaches gets weights of zero.
    if (op == NK_OP_integer_conv_transpose && nk_has_weight_zeros(columns)) return NULL;
    NkNode *no_table = nk_constant(g, NK_U8, &NK_SHAPE(nk_dim(0)), "");
    NkNode *sums = instruction(
        g, op == NK_OP_integer_conv_transpose ? NK_OP_byte_conv_transpose : NK_OP_byte_conv, NK_I32,
        &image, (NkByteLayer){.window = window},
        NK_NODES(in.x, retyped(g, in.weights, NK_I8), columns,
                 nk_levels_in(g, single(g, in.x_zero_point)), no_table));
    return op == NK_OP_integer_matmul ? nk_reshape(g, sums, shape) : sums;
}

NkNode *nk_product_in(NkNode *x, NkElement element) {
    while (x->uses == 1 && (x->op == NK_OP_reshape || nk_is_permuted(x))) x = x->inputs[0];
    return x->uses == 1 && nk_is_byte_product(x) && x->element == element ? x : NULL;
}

NkNode *nk_with_product(NkGraph *g, NkNode *x, NkNode *product) {
    return nk_is_byte_product(x) ? product
                                 : nk_seen_as(g, nk_with_product(g, x->inputs[0], product), x);
}

NkNode *nk_rescaled_product(NkGraph *g, const NkNode *product, NkElement element, NkScaling scaling,
                            int32_t **columns) {
    const NkNode *old = product->inputs[NK_BYTE_COLUMNS - 1];
    *columns = nk_duplicate(g->context, old->data.data, old->data.size);
    NkNode *node = nk_clone(g, product, 0);
    node->inputs[NK_BYTE_COLUMNS - 1] = nk_constant(g, NK_I32, &old->shape, *columns);
    node->element = element, node->attributes.bytes.scaling = scaling;
    return node;
}

NkNode *nk_byte_map(NkGraph *g, NkNode *a, NkNode *b, NkElement element,
                    NkCombination combination) {
    int repeats = 0;
    for (int i = 0; i < a->shape.rank; i++)
        repeats += nk_repeats_along(a, i) - nk_repeats_along(b, i);
    // Only the second operand may repeat along the rows.
    if (repeats > 0 && nk_swap_terms(&combination))
        return nk_byte_map(g, b, a, element, combination);
    return instruction(g, NK_OP_byte_map, element, &a->shape,
                       (NkByteLayer){.combination = combination}, NK_NODES(a, b));
}

bool nk_swap_terms(NkCombination *c) {
    const NkCombination old = *c;
    for (int i = 0; i < 2 && c->function != NK_FN_SUB; i++)
        c->zeros[i] = old.zeros[!i], c->mantissas[i] = old.mantissas[!i],
        c->shifts[i] = old.shifts[!i];
    return c->function != NK_FN_SUB;
}

NkNode *nk_byte_lookup(NkGraph *g, NkNode *x, NkElement element, NkNode *levels) {
    NkNode *distinct = nk_unbroadcast(g, x);
    return nk_broadcast(g,
                        instruction(g, NK_OP_byte_lookup, element, &distinct->shape,
                                    (NkByteLayer){0}, NK_NODES(distinct, levels)),
                        &x->shape);
}

NkNode *nk_byte_table(NkGraph *g, NkNode *x, NkNode *table) {
    return nk_byte_lookup(g, x, table->element, nk_levels_in(g, table));
}

NkNode *nk_byte_round(NkGraph *g, NkNode *x, NkNode *scale, NkNode *zero_point, bool ties_away) {
    NkNode *distinct = nk_unbroadcast(g, x);
    return nk_broadcast(
        g,
        instruction(g, NK_OP_byte_round, zero_point->element, &distinct->shape,
                    (NkByteLayer){.ties_away = ties_away},
                    NK_NODES(distinct, single(g, scale), nk_levels_in(g, single(g, zero_point)))),
        &x->shape);
}

NkNode *nk_byte_pool(NkGraph *g, NkNode *x, NkElement element, const NkShape *shape,
                     NkByteLayer layer) {
    bool overflows = (int64_t)layer.window.size[0] * layer.window.size[1] > INT32_MAX / 255;
    return overflows ? NULL : instruction(g, NK_OP_byte_pool, element, shape, layer, &x, 1);
}

NkNode *nk_byte_mean(NkGraph *g, NkNode *x, unsigned axes, NkElement element, NkByteLayer layer) {
    const int rank = x->shape.rank;
    NkShape shape = x->shape;
    if (rank == 3 ? axes != 2 : rank != 4 || (axes != 6 && axes != 12)) return NULL;
    for (int i = 0; i < rank; i++)
        if (axes >> i & 1) shape.dims[i] = nk_dim(1);
    x = rank == 3 ? nk_unsqueeze(g, x, 1) : nk_move_axis(g, x, axes == 6 ? 3 : 1, 3);
    layer.window = (NkWindow){{0}, {1, 1}, {1, 1}, .groups = 1, .pooling = NK_POOL_MEAN};
    for (int i = 0; i < 2; i++) {
        NkDim size = nk_size(x, NK_HEIGHT + i);
        if (size.sum || size.constant < 1 || size.constant > 1 << 20) return NULL;
        layer.window.size[i] = (int32_t)size.constant;
    }
    x = nk_byte_pool(g, x, element, &NK_SHAPE(nk_size(x, 0), nk_dim(1), nk_dim(1), nk_size(x, 3)),
                     layer);
    return x ? nk_reshape(g, x, &shape) : NULL;
}

NkNode *nk_byte_softmax(NkGraph *g, NkNode *x, NkElement element, NkNode *powers) {
    NkNode *rows = nk_merge_axes(g, x, 0, x->shape.rank - 1);
    return nk_reshape(g,
                      instruction(g, NK_OP_byte_softmax, element, &rows->shape, (NkByteLayer){0},
                                  NK_NODES(rows, powers)),
                      &x->shape);
}
