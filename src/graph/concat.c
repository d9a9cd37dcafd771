/* Concatenation, and padding, which is a concatenation of views. */
#include "graph/builder.h"

static NkShape joined_shape(NkGraph *g, NkNode *const *inputs, int count, int axis) {
    NkShape shape = inputs[0]->shape;
    for (int i = 1; i < count; i++) {
        const NkNode *x = inputs[i];
        if (x->element != inputs[0]->element || x->shape.rank != shape.rank)
            NK_INVALID(g, "cannot join %s and %s", nk_type_text(g->context, inputs[0]),
                       nk_type_text(g->context, x));
        for (int j = 0; j < shape.rank; j++) {
            if (j != axis)
                nk_require_equal(g, x->shape.dims[j], shape.dims[j],
                                 "the size of an axis that is not joined");
            if (j == axis || !x->shape.dims[j].sum)
                shape.dims[j] =
                    j == axis ? nk_dim_add(shape.dims[j], x->shape.dims[j]) : x->shape.dims[j];
        }
    }
    return shape;
}

NkNode *nk_concat(NkGraph *g, NkNode *const *inputs, int count, int axis) {
    axis = nk_axis(g, axis, inputs[0]->shape.rank);
    NkShape shape = joined_shape(g, inputs, count, axis);
    NkNodes parts = {0};
    shape.dims[axis] = nk_settle(g, shape.dims[axis]);
    for (int i = 0; i < count; i++) {
        NkShape part = shape;
        part.dims[axis] = nk_size(inputs[i], axis);
        if (!nk_dim_is(part.dims[axis], 0) || (i == count - 1 && !parts.count))
            NK_PUSH(g->context, parts, nk_view(g, inputs[i], nk_identity_map(part.rank), &part));
    }
    if (parts.count == 1) return parts.items[0];
    NkNode *node = nk_symbolic_concat(g, parts.items, parts.count, axis, &shape);
    if (node) return node;
    node = nk_node(g, NK_OP_concat, inputs[0]->element, &shape, parts.items, parts.count);
    node->index = axis;
    return nk_finish(g, node);
}

static NkNode *border(NkGraph *g, NkNode *x, int axis, NkDim amount, bool after, NkPadMode mode,
                      NkNode *value) {
    NkDim size = nk_size(x, axis);
    NkShape shape = x->shape;
    shape.dims[axis] = amount;
    if (nk_dim_is(amount, 0)) return nk_slice(g, x, axis, nk_dim(0), amount, 1);
    if (mode == NK_PAD_CONSTANT) return nk_broadcast(g, value, &shape);
    if (mode == NK_PAD_EDGE || nk_dim_is(size, 1))
        return nk_broadcast(
            g, nk_slice(g, x, axis, after ? nk_dim_plus(size, -1) : nk_dim(0), nk_dim(1), 1),
            &shape);
    if (mode == NK_PAD_WRAP)
        return nk_slice(g, x, axis, after ? nk_dim(0) : nk_dim_sub(size, amount), amount, 1);
    return nk_slice(g, x, axis, after ? nk_dim_plus(size, -2) : amount, amount, -1);
}

static NkNode *with_borders(NkGraph *g, NkNode *x, int axis, NkDim before, NkDim after,
                            NkPadMode mode, NkNode *value) {
    return nk_concat(g,
                     NK_NODES(border(g, x, axis, before, false, mode, value), x,
                              border(g, x, axis, after, true, mode, value)),
                     axis);
}

/* A crop on one side may reach into the other side's border. */
static NkNode *pad_then_crop(NkGraph *g, NkNode *x, int axis, NkDim before, NkDim after,
                             NkNode *value) {
    NkDim zero = nk_dim(0), size = nk_dim_add(nk_size(x, axis), nk_dim_add(before, after));
    x = with_borders(g, x, axis, nk_dim_max(before, zero), nk_dim_max(after, zero), NK_PAD_CONSTANT,
                     value);
    return nk_slice(g, x, axis, nk_dim_max(nk_dim_times(before, -1), zero), size, 1);
}

/* A border longer than the tensor goes round it more than once. */
static NkNode *pad_by_index(NkGraph *g, NkNode *x, int axis, NkDim before, NkDim after,
                            NkPadMode mode) {
    NkDim size = nk_size(x, axis),
          period = mode == NK_PAD_WRAP ? size : nk_dim_times(nk_dim_plus(size, -1), 2);
    NkNode *length = nk_dim_scalar(g, NK_I64, period);
    NkNode *index = NK_MAP(g, SUB, nk_iota(g, nk_dim_add(size, nk_dim_add(before, after))),
                           nk_dim_scalar(g, NK_I64, before));
    index = NK_MAP(g, REMAINDER, mode == NK_PAD_WRAP ? index : NK_MAP(g, ABS, index), length);
    return nk_gather(
        g, x, mode == NK_PAD_WRAP ? index : NK_MAP(g, MIN, index, NK_MAP(g, SUB, length, index)),
        axis);
}

NkNode *nk_pad(NkGraph *g, NkNode *x, int axis, NkDim before, NkDim after, NkPadMode mode,
               NkNode *value) {
    if (mode == NK_PAD_CONSTANT && (nk_dim_range(before).low < 0 || nk_dim_range(after).low < 0))
        return pad_then_crop(g, x, axis, before, after, value);
    NkDim zero = nk_dim(0), cut_before = nk_dim_min(before, zero),
          cut_after = nk_dim_min(after, zero);
    x = nk_slice(g, x, axis, nk_dim_sub(zero, cut_before),
                 nk_dim_add(nk_size(x, axis), nk_dim_add(cut_before, cut_after)), 1);
    before = nk_dim_max(before, zero), after = nk_dim_max(after, zero);
    NkDim room = nk_dim_sub(nk_dim_plus(nk_size(x, axis), -(mode == NK_PAD_REFLECT)),
                            nk_dim_max(before, after));
    if ((mode == NK_PAD_REFLECT || mode == NK_PAD_WRAP) && nk_dim_range(room).high < 0 &&
        !nk_dim_is(nk_size(x, axis), 1))
        return pad_by_index(g, x, axis, before, after, mode);
    return with_borders(g, x, axis, before, after, mode, value);
}
