#include "graph/layout.h"

NkShape nk_static_shape(const int64_t *sizes, int rank) {
    NkShape shape = {.rank = rank};
    for (int i = 0; i < rank; i++) shape.dims[i] = nk_dim(sizes[i]);
    return shape;
}

NkDim nk_elements(const NkShape *shape) {
    NkDim count = nk_dim(1);
    for (int i = 0; i < shape->rank; i++) count = nk_dim_mul(count, shape->dims[i]);
    return count;
}

bool nk_is_static(const NkShape *shape) {
    for (int i = 0; i < shape->rank; i++)
        if (shape->dims[i].sum) return false;
    return true;
}

bool nk_is_late(const NkShape *shape) {
    for (int i = 0; i < shape->rank; i++)
        if (nk_dim_is_late(shape->dims[i])) return true;
    return false;
}

bool nk_same_shape(const NkShape *a, const NkShape *b) {
    for (int i = 0; i < a->rank && a->rank == b->rank; i++)
        if (!nk_dim_equal(a->dims[i], b->dims[i])) return false;
    return a->rank == b->rank;
}

const char *nk_shape_text(NkContext *context, const NkShape *shape) {
    NkText text = nk_text(context);
    nk_print(&text, "[");
    for (int i = 0; i < shape->rank; i++)
        nk_print(&text, "%s%s", i ? "," : "", nk_dim_text(context, shape->dims[i]));
    nk_print(&text, "]");
    return text.data;
}

NkViewMap nk_identity_map(int rank) {
    NkViewMap map = {0};
    for (int i = 0; i < NK_MAX_AXES; i++) map.axis[i] = i < rank ? i : -1, map.step[i] = nk_dim(1);
    return map;
}

bool nk_is_permutation(const NkViewMap *map, const NkShape *source, const NkShape *result) {
    int uses[NK_MAX_AXES] = {0};
    for (int i = 0; i < result->rank; i++) {
        int axis = map->axis[i];
        if (nk_dim_is(result->dims[i], 1)) continue;
        if (axis < 0 || !nk_dim_is(map->step[i], 1) ||
            !nk_dim_equal(result->dims[i], source->dims[axis]))
            return false;
        uses[axis]++;
    }
    for (int i = 0; i < source->rank; i++)
        if (!nk_dim_is(map->start[i], 0) || uses[i] != !nk_dim_is(source->dims[i], 1)) return false;
    return true;
}

NkViewMap nk_inverse_map(const NkViewMap *map, const NkShape *source, const NkShape *result) {
    NkViewMap inverse = nk_identity_map(0);
    for (int i = 0; i < result->rank; i++)
        if (map->axis[i] >= 0 && map->axis[i] < source->rank) inverse.axis[map->axis[i]] = i;
    return inverse;
}

NkOrder nk_row_major(int rank) {
    NkOrder order = {.count = rank};
    for (int i = 0; i < rank; i++) order.axes[i] = i;
    return order;
}

NkLayout nk_dense_layout(const NkShape *shape, NkOrder order) {
    NkLayout layout = {.shape = *shape};
    NkDim stride = nk_dim(1);
    for (int i = order.count - 1; i >= 0; i--) {
        layout.strides[order.axes[i]] = stride;
        stride = nk_dim_mul(stride, shape->dims[order.axes[i]]);
    }
    return layout;
}

NkLayout nk_view_layout(const NkLayout *source, const NkViewMap *map, const NkShape *shape) {
    NkLayout layout = {.shape = *shape, .offset = source->offset};
    for (int i = 0; i < source->shape.rank; i++)
        layout.offset = nk_dim_add(layout.offset, nk_dim_mul(map->start[i], source->strides[i]));
    for (int i = 0; i < shape->rank; i++)
        if (map->axis[i] >= 0)
            layout.strides[i] = nk_dim_mul(map->step[i], source->strides[map->axis[i]]);
    return layout;
}

/* From the innermost axis out, each run of source axes that is one loop in memory must split
 * exactly into axes of the result. */
bool nk_reshape_layout(const NkLayout *source, const NkShape *shape, NkLayout *result) {
    NkLayout dense = nk_dense_layout(&source->shape, nk_row_major(source->shape.rank));
    *result = nk_dense_layout(shape, nk_row_major(shape->rank));
    result->offset = source->offset;
    if (nk_same_strides(source, &dense) || nk_dim_is(nk_elements(shape), 0)) return true;
    int from = source->shape.rank - 1, to = shape->rank - 1;
    while (from >= 0) {
        NkDim stride = source->strides[from], size = source->shape.dims[from], covered = nk_dim(1);
        if (from--, nk_dim_is(size, 1)) continue;
        for (; from >= 0; size = nk_dim_mul(size, source->shape.dims[from--]))
            if (!nk_dim_is(source->shape.dims[from], 1) &&
                !nk_dim_equal(source->strides[from], nk_dim_mul(stride, size)))
                break;
        for (; !nk_dim_equal(covered, size); covered = nk_dim_mul(covered, shape->dims[to--])) {
            if (to < 0) return false;
            result->strides[to] = nk_dim_mul(stride, covered);
        }
    }
    for (; to >= 0; to--)
        if (!nk_dim_is(shape->dims[to], 1)) return false;
    return true;
}

bool nk_same_strides(const NkLayout *a, const NkLayout *b) {
    for (int i = 0; i < a->shape.rank; i++)
        if (!nk_dim_is(a->shape.dims[i], 1) && !nk_dim_equal(a->strides[i], b->strides[i]))
            return false;
    return true;
}

int64_t nk_offset_of(const NkLayout *layout, int64_t position) {
    int64_t offset = layout->offset.constant;
    for (int i = layout->shape.rank - 1; i >= 0 && position; i--) {
        offset += position % layout->shape.dims[i].constant * layout->strides[i].constant;
        position /= layout->shape.dims[i].constant;
    }
    return offset;
}
