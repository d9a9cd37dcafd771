/* Operators whose results depend on the order of elements. */
#include "graph/builder.h"

static NkNode *over_lines(NkGraph *g, NkOp op, NkElement element, const NkShape *shape, NkNode *x,
                          NkLines lines) {
    NkNode *node = nk_node(g, op, element, shape, &x, 1);
    node->attributes.lines = lines;
    return nk_finish(g, node);
}

NkNode *nk_accumulate(NkGraph *g, NkNode *x, NkLines lines) {
    if (lines.logarithm && !nk_is_real(x->element))
        NK_INVALID(g, "it needs floating-point numbers");
    return over_lines(g, NK_OP_accumulate, x->element, &x->shape, x, lines);
}

NkNode *nk_sort(NkGraph *g, NkNode *x, int axis, NkDim count, bool largest_first) {
    NkShape shape = x->shape;
    axis = nk_axis(g, axis, shape.rank);
    nk_require_at_least(g, shape.dims[axis], count, "the size of the sorted axis");
    shape.dims[axis] = count;
    if (nk_dim_is(nk_size(x, axis), 1)) return nk_filled(g, NK_I64, &shape, 0);
    return over_lines(
        g, NK_OP_sort, NK_I64, &shape, x,
        (NkLines){.axes = 1 << axis,
                  .reduction = largest_first ? NK_REDUCE_ARG_MAX : NK_REDUCE_ARG_MIN});
}

/* Each true element scatters its position to its rank among them, and the false ones to a spare. */
NkNode *nk_true_positions(NkGraph *g, NkNode *mask) {
    NkDim size = nk_size(mask, 0), room = nk_dim_plus(size, 1);
    NkNode *ones = nk_cast(g, nk_cast(g, mask, NK_BOOL), NK_I64),
           *ranks = nk_accumulate(g, ones, (NkLines){.axes = 1});
    NkNode *positions = nk_scatter_elements(g, nk_filled(g, NK_I64, &NK_SHAPE(room), 0),
                                            NK_MAP(g, MUL, ranks, ones), nk_iota(g, size), 0, 0);
    return nk_slice(g, positions, 0, nk_dim(1),
                    nk_count_of(g, nk_reduce(g, ones, (NkLines){.axes = 1}), size), 1);
}

NkNode *nk_suppress(NkGraph *g, NkNode *order, NkNode *boxes, NkNode *limit, NkDim room) {
    NkShape shape = NK_SHAPE(nk_size(order, 0), nk_size(order, 1), room),
            corners = NK_SHAPE(nk_size(order, 0), nk_size(order, 2), nk_dim(4));
    NkNode *inputs[] = {order, nk_broadcast(g, nk_cast(g, boxes, NK_F32), &corners),
                        nk_reshape(g, nk_cast(g, limit, NK_F32), &NK_SHAPE(nk_dim(1)))};
    return nk_finish(g, nk_node(g, NK_OP_suppress, NK_I64, &shape, inputs, NK_COUNT(inputs)));
}
