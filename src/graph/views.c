/* Operators that only change how elements are addressed. */
#include "graph/builder.h"

int nk_axis(NkGraph *g, int64_t axis, int rank) {
    if (axis < -rank || axis >= rank)
        NK_INVALID(g, "axis %lld is out of range for rank %d", (long long)axis, rank);
    return (int)(axis < 0 ? axis + rank : axis);
}

static void check_rank(NkGraph *g, int rank) {
    if (rank > NK_MAX_AXES)
        NK_UNSUPPORTED(g, "an intermediate rank of %d exceeds the limit of %d", rank, NK_MAX_AXES);
}

static NkViewMap compose(const NkNode *inner, const NkViewMap *outer, int rank) {
    NkViewMap map = *inner->view;
    for (int i = 0; i < inner->shape.rank; i++) {
        int axis = inner->view->axis[i];
        if (axis >= 0)
            map.start[axis] =
                nk_dim_add(map.start[axis], nk_dim_mul(outer->start[i], inner->view->step[i]));
    }
    for (int i = 0; i < rank; i++) {
        map.axis[i] = outer->axis[i] < 0 ? -1 : inner->view->axis[outer->axis[i]];
        if (map.axis[i] >= 0)
            map.step[i] = nk_dim_mul(outer->step[i], inner->view->step[outer->axis[i]]);
    }
    return map;
}

static bool is_identity(const NkViewMap *map, const NkShape *source, const NkShape *shape) {
    for (int i = 0; i < shape->rank; i++)
        if (map->axis[i] != i && !nk_dim_is(shape->dims[i], 1)) return false;
    return nk_same_shape(source, shape) && nk_is_permutation(map, source, shape);
}

static bool is_static_layout(const NkLayout *layout) {
    for (int i = 0; i < layout->shape.rank; i++)
        if (layout->strides[i].sum) return false;
    return nk_is_static(&layout->shape) && !layout->offset.sum;
}

/* The same constant or symbolic values, seen differently. */
static NkNode *with_layout(NkGraph *g, const NkNode *x, const NkLayout *layout) {
    NkNode *node = nk_node(g, x->op, x->element, &layout->shape, NULL, 0);
    node->data = x->data, node->layout = nk_duplicate(g->context, layout, sizeof *layout);
    const NkDim *values = x->op == NK_OP_dims ? nk_known_values(g, node) : NULL;
    return values ? nk_dims(g, x->element, &layout->shape, values) : nk_finish(g, node);
}

NkNode *nk_view(NkGraph *g, NkNode *x, NkViewMap map, const NkShape *shape) {
    if (x->op == NK_OP_view) map = compose(x, &map, shape->rank), x = x->inputs[0];
    for (int i = 0; i < NK_MAX_AXES; i++)
        if (i >= shape->rank || map.axis[i] < 0 || nk_dim_is(shape->dims[i], 1) ||
            nk_dim_is(map.step[i], 0))
            map.axis[i] = -1, map.step[i] = nk_dim(0);
    if (is_identity(&map, &x->shape, shape)) return x;
    if (x->layout) {
        NkLayout layout = nk_view_layout(x->layout, &map, shape);
        if (is_static_layout(&layout)) return with_layout(g, x, &layout);
    }
    NkNode *node = nk_node(g, NK_OP_view, x->element, shape, &x, 1);
    node->view = nk_duplicate(g->context, &map, sizeof map);
    return nk_finish(g, node);
}

NkNode *nk_transpose(NkGraph *g, NkNode *x, const int *axes, int count) {
    check_rank(g, count);
    NkViewMap map = nk_identity_map(0);
    NkShape shape = {.rank = count};
    for (int i = 0; i < count; i++) {
        map.axis[i] = axes[i];
        shape.dims[i] = axes[i] < 0 ? nk_dim(1) : x->shape.dims[nk_axis(g, axes[i], x->shape.rank)];
    }
    return nk_view(g, x, map, &shape);
}

NkNode *nk_move_axis(NkGraph *g, NkNode *x, int from, int to) {
    int axes[NK_MAX_AXES], rank = x->shape.rank;
    from = nk_axis(g, from, rank), to = nk_axis(g, to, rank);
    for (int i = 0, next = 0; i < rank; i++) {
        next += next == from && i != to;
        axes[i] = i == to ? from : next++;
    }
    return nk_transpose(g, x, axes, rank);
}

NkNode *nk_squeeze(NkGraph *g, NkNode *x, unsigned axes) {
    int kept[NK_MAX_AXES] = {0}, count = 0;
    for (int i = 0; i < x->shape.rank; i++) {
        if (axes >> i & 1)
            nk_require_equal(g, x->shape.dims[i], nk_dim(1), "the size of a squeezed axis");
        else
            kept[count++] = i;
    }
    return nk_transpose(g, x, kept, count);
}

NkNode *nk_unsqueeze(NkGraph *g, NkNode *x, int axis) {
    int axes[NK_MAX_AXES + 1];
    axis = nk_axis(g, axis, x->shape.rank + 1);
    for (int i = 0; i <= x->shape.rank; i++) axes[i] = i == axis ? -1 : i - (i > axis);
    return nk_transpose(g, x, axes, x->shape.rank + 1);
}

NkNode *nk_slice(NkGraph *g, NkNode *x, int axis, NkDim start, NkDim size, int64_t step) {
    NkViewMap map = nk_identity_map(x->shape.rank);
    NkShape shape = x->shape;
    axis = nk_axis(g, axis, shape.rank);
    if (nk_dim_range(size).high > 0) {
        NkDim any = nk_dim_range(size).low > 0
                        ? nk_dim(1)
                        : nk_dim_min(size, nk_dim(1)); // an empty slice may lie anywhere
        NkDim last = nk_dim_add(start, nk_dim_times(nk_dim_plus(size, -1), step));
        NkDim lowest = step < 0 ? last : start, end = nk_dim_plus(step < 0 ? start : last, 1);
        if (nk_dim_range(lowest).low < 0)
            nk_require_at_least(g, nk_dim_mul(any, lowest), nk_dim(0), "a position");
        if (nk_dim_range(nk_dim_sub(shape.dims[axis], end)).low < 0)
            nk_require_at_least(g, shape.dims[axis], nk_dim_mul(any, end),
                                "the size of an indexed axis");
    }
    if (nk_dim_is(size, 0)) start = nk_dim(0), step = 1;
    map.start[axis] = start, map.step[axis] = nk_dim(step), shape.dims[axis] = nk_settle(g, size);
    return nk_view(g, x, map, &shape);
}

NkNode *nk_pick(NkGraph *g, NkNode *x, int axis, NkDim position) {
    return nk_squeeze(g, nk_slice(g, x, axis, position, nk_dim(1), 1),
                      1u << nk_axis(g, axis, x->shape.rank));
}

static bool may_be_one(NkDim size) {
    return nk_dim_range(size).low <= 1 && nk_dim_range(size).high >= 1;
}

static NkDim broadcast_size(NkDim a, NkDim b) {
    if (nk_dim_equal(a, b) || nk_dim_is(b, 1)) return a;
    if (nk_dim_is(a, 1)) return b;
    if (!may_be_one(a) && (!a.sum || may_be_one(b))) return a;
    if (!may_be_one(b)) return b;
    return nk_dim_mul(nk_dim_max(a, b), nk_dim_min(nk_dim_min(a, b), nk_dim(1)));
}

NkShape nk_broadcast_shape(NkGraph *g, const NkShape *a, const NkShape *b) {
    if (a->rank < b->rank) return nk_broadcast_shape(g, b, a);
    NkShape shape = *a;
    for (int i = 0; i < b->rank; i++) {
        NkDim *size = &shape.dims[a->rank - b->rank + i], other = b->dims[i];
        if (!size->sum && !other.sum && size->constant != other.constant && size->constant != 1 &&
            other.constant != 1)
            NK_INVALID(g, "shapes %s and %s do not broadcast", nk_shape_text(g->context, a),
                       nk_shape_text(g->context, b));
        *size = broadcast_size(*size, other);
    }
    return shape;
}

/* 1, or 0 when `size` turns out to be one and must repeat. */
static NkDim broadcast_step(NkGraph *g, NkDim size, NkDim wanted) {
    if (nk_dim_equal(size, wanted)) return nk_dim(1);
    NkDim step = may_be_one(size)
                     ? nk_dim_min(nk_dim_max(nk_dim_plus(size, -1), nk_dim(0)), nk_dim(1))
                     : nk_dim(1);
    NkDim one_or_wanted = nk_dim_plus(nk_dim_mul(step, nk_dim_plus(wanted, -1)), 1);
    if (nk_dim_range(size).low < 1)
        one_or_wanted = nk_dim_min(one_or_wanted, nk_dim_max(wanted, size));
    nk_require_equal(g, size, one_or_wanted, "the size of a broadcast axis");
    return step;
}

NkNode *nk_broadcast(NkGraph *g, NkNode *x, const NkShape *shape) {
    int added = shape->rank - x->shape.rank;
    if (added < 0)
        NK_INVALID(g, "shape %s does not broadcast to %s", nk_shape_text(g->context, &x->shape),
                   nk_shape_text(g->context, shape));
    NkViewMap map = nk_identity_map(0);
    for (int i = 0; i < x->shape.rank; i++) {
        if (nk_dim_is(x->shape.dims[i], 1)) continue;
        map.axis[added + i] = i;
        map.step[added + i] = broadcast_step(g, x->shape.dims[i], shape->dims[added + i]);
    }
    return nk_view(g, x, map, shape);
}

NkNode *nk_along(NkGraph *g, NkNode *vector, int axis, int rank) {
    int axes[NK_MAX_AXES];
    if (vector->shape.rank != 1)
        NK_INVALID(g, "expected a vector, not %s", nk_type_text(g->context, vector));
    axis = nk_axis(g, axis, rank);
    for (int i = 0; i < rank; i++) axes[i] = i == axis ? 0 : -1;
    return nk_transpose(g, vector, axes, rank);
}

bool nk_repeats_along(const NkNode *x, int axis) {
    if (nk_dim_is(x->shape.dims[axis], 1)) return true;
    const NkNode *source = x->op == NK_OP_view ? x->inputs[0] : x;
    for (int i = 0; i < source->shape.rank; i++)
        if (nk_dim_range(source->shape.dims[i]).low < 1)
            return false; // it may have no element to repeat
    if (nk_dim_is(nk_elements(&x->shape), 0)) return false;
    return x->op == NK_OP_view ? x->view->axis[axis] < 0
                               : x->layout && nk_dim_is(x->layout->strides[axis], 0);
}

NkNode *nk_unbroadcast(NkGraph *g, NkNode *x) {
    NkShape shape = x->shape;
    for (int i = 0; i < shape.rank; i++)
        if (nk_repeats_along(x, i)) shape.dims[i] = nk_dim(1);
    return nk_view(g, x, nk_identity_map(shape.rank), &shape);
}

/* Matches the axes longer than one, in order. */
static bool differs_only_in_ones(const NkShape *from, const NkShape *to, NkViewMap *map) {
    int next = 0;
    for (int i = 0; i <= to->rank; i++) {
        while (next < from->rank && nk_dim_is(from->dims[next], 1)) next++;
        if (i == to->rank || nk_dim_is(to->dims[i], 1)) continue;
        if (next == from->rank || !nk_dim_equal(from->dims[next], to->dims[i])) return false;
        map->axis[i] = next++;
    }
    return next == from->rank;
}

NkNode *nk_reshape(NkGraph *g, NkNode *x, const NkShape *shape) {
    nk_require_equal(g, nk_elements(shape), nk_elements(&x->shape),
                     "the new shape's element count");
    if (x->op == NK_OP_reshape) x = x->inputs[0];
    NkViewMap map = nk_identity_map(0);
    if (differs_only_in_ones(&x->shape, shape, &map)) return nk_view(g, x, map, shape);
    NkLayout layout;
    if (x->layout && nk_is_static(shape) && nk_reshape_layout(x->layout, shape, &layout))
        return with_layout(g, x, &layout);
    return nk_finish(g, nk_node(g, NK_OP_reshape, x->element, shape, &x, 1));
}

NkNode *nk_seen_as(NkGraph *g, NkNode *x, const NkNode *alias) {
    return alias->op == NK_OP_view ? nk_view(g, x, *alias->view, &alias->shape)
                                   : nk_reshape(g, x, &alias->shape);
}

/* Replaces `count` axes by those of `part`. */
static NkNode *replace_axes(NkGraph *g, NkNode *x, int first, int count, NkShape part) {
    NkShape shape = {.rank = x->shape.rank - count + part.rank};
    check_rank(g, shape.rank);
    for (int i = 0; i < shape.rank; i++)
        shape.dims[i] = i < first               ? x->shape.dims[i]
                        : i < first + part.rank ? part.dims[i - first]
                                                : x->shape.dims[i - part.rank + count];
    return nk_reshape(g, x, &shape);
}

NkNode *nk_merge_axes(NkGraph *g, NkNode *x, int first, int count) {
    NkDim size = nk_dim(1);
    for (int i = first; i < first + count; i++) size = nk_dim_mul(size, x->shape.dims[i]);
    return replace_axes(g, x, first, count, NK_SHAPE(size));
}

NkNode *nk_split_axis(NkGraph *g, NkNode *x, int axis, NkDim outer, NkDim inner) {
    axis = nk_axis(g, axis, x->shape.rank);
    nk_require_equal(g, x->shape.dims[axis], nk_dim_mul(outer, inner),
                     "the size of an axis that is split evenly");
    return replace_axes(g, x, axis, 1, NK_SHAPE(outer, inner));
}
