/* Gathers and scatters. Views turn each kind into the one form of kernels/indexing.h. Constant
 * indices that step evenly need no kernel at all. */
#include "graph/builder.h"

#include <stdlib.h>

enum { MAX_INDEX_OPERANDS = NK_MAX_OPERANDS - 2, MAX_SYMBOLIC_PICKS = 16 };

/* Positions of `shape` lead to the data by `map`, apart from the indexed axes. */
typedef struct Access {
    NkShape shape;
    NkViewMap map;
    int count, axes[MAX_INDEX_OPERANDS];
    NkNode *indices[MAX_INDEX_OPERANDS]; /* each of `shape` */
} Access;

static void add_axis(NkGraph *g, Access *access, NkDim size, int data_axis) {
    if (access->shape.rank == NK_MAX_AXES)
        NK_UNSUPPORTED(g, "the ranks of the data and the indices are too high");
    access->map.axis[access->shape.rank] = data_axis;
    access->shape.dims[access->shape.rank++] = size;
}

/* `index` lies along the access's axes from `first`. */
static void add_index(NkGraph *g, Access *access, NkNode *index, int first, int data_axis) {
    if (index->element != NK_I32 && index->element != NK_I64)
        NK_INVALID(g, "indices must be int32 or int64");
    if (access->count == MAX_INDEX_OPERANDS) NK_UNSUPPORTED(g, "too many axes are indexed at once");
    NkViewMap map = nk_identity_map(0);
    for (int i = 0; i < index->shape.rank; i++) map.axis[first + i] = i;
    access->axes[access->count] = data_axis;
    access->indices[access->count++] = nk_view(g, index, map, &access->shape);
}

static NkDim wrapped(NkDim index, NkDim size) {
    return nk_dim_range(index).high < 0 ? nk_dim_add(index, size) : index;
}

/* Folds a constant index that is an affine function of the position into the map. */
static bool absorb_index(NkGraph *g, const NkNode *data, Access *access, int which) {
    const NkNode *index = nk_unbroadcast(g, access->indices[which]);
    int64_t count = nk_elements(&index->shape).constant, axis = access->axes[which];
    if (!nk_is_constant(index) || !count) return false;
    NkLayout affine = nk_dense_layout(&index->shape, nk_row_major(index->shape.rank));
    int64_t first = (int64_t)nk_constant_at(index, 0).integer, least = first, most = first;
    affine.offset = nk_dim(nk_saturate(first));
    for (int i = 0; i < index->shape.rank; i++) {
        int64_t next = nk_dim_is(nk_size(index, i), 1)
                           ? first
                           : (int64_t)nk_constant_at(index, affine.strides[i].constant).integer;
        affine.strides[i] = nk_dim(nk_size_add(next, -nk_saturate(first)));
        if (llabs(affine.strides[i].constant) > INT32_MAX ||
            (next != first && access->map.axis[i] >= 0))
            return false;
    }
    for (int64_t i = 0; i < count; i++) {
        int64_t value = (int64_t)nk_constant_at(index, i).integer;
        if (value != nk_offset_of(&affine, i)) return false;
        least = nk_size_min(least, value), most = nk_size_max(most, value);
    }
    if (least < 0 && most >= 0) return false;
    nk_require_at_least(g, data->shape.dims[axis], nk_dim(least < 0 ? -least : most + 1),
                        "the size of an indexed axis");
    access->map.start[axis] = wrapped(nk_dim(first), data->shape.dims[axis]);
    for (int i = 0; i < index->shape.rank; i++)
        if (affine.strides[i].constant)
            access->map.axis[i] = (int)axis, access->map.step[i] = affine.strides[i];
    return true;
}

/* Returns whether none remain. */
static bool absorb_indices(NkGraph *g, const NkNode *data, Access *access) {
    int kept = 0;
    for (int i = 0; i < access->count; i++)
        if (!absorb_index(g, data, access, i))
            access->axes[kept] = access->axes[i], access->indices[kept++] = access->indices[i];
    return (access->count = kept) == 0;
}

/* The access's own axes, then one for each index. */
static Access table_of(NkGraph *g, const NkNode *data, Access access) {
    for (int i = 0; i < access.count; i++)
        add_axis(g, &access, data->shape.dims[access.axes[i]], access.axes[i]);
    return access;
}

static NkNode *gather(NkGraph *g, NkNode *data, Access access) {
    if (absorb_indices(g, data, &access)) return nk_view(g, data, access.map, &access.shape);
    Access table = table_of(g, data, access);
    NkNode *inputs[NK_MAX_OPERANDS] = {nk_view(g, data, table.map, &table.shape)};
    memcpy(inputs + 1, access.indices, sizeof access.indices);
    return nk_finish(
        g, nk_node(g, NK_OP_gather, data->element, &access.shape, inputs, 1 + access.count));
}

/* An update of whole slices along one axis is a concatenation, which needs no indices. */
static NkNode *scatter_as_concat(NkGraph *g, NkNode *data, NkNode *updates, const Access *access) {
    NkShape box = data->shape;
    NkViewMap map = access->map;
    int partial = -1;
    for (int i = 0; i < box.rank; i++) box.dims[i] = nk_dim(1), map.start[i] = nk_dim(0);
    for (int i = 0; i < access->shape.rank; i++)
        if (map.axis[i] >= 0 && !nk_dim_is(access->shape.dims[i], 1))
            box.dims[map.axis[i]] = access->shape.dims[i];
    for (int i = 0; i < box.rank; i++) {
        if (nk_dim_equal(box.dims[i], data->shape.dims[i])) continue;
        if (partial >= 0) return NULL;
        partial = i;
    }
    if (!nk_is_permutation(&map, &box, &access->shape)) return NULL;
    updates = nk_view(g, updates, nk_inverse_map(&map, &box, &access->shape), &box);
    if (partial < 0) return updates;
    NkDim start = access->map.start[partial], end = nk_dim_add(start, box.dims[partial]);
    return nk_concat(
        g,
        NK_NODES(nk_slice(g, data, partial, nk_dim(0), start, 1), updates,
                 nk_slice(g, data, partial, end, nk_dim_sub(nk_size(data, partial), end), 1)),
        partial);
}

static NkNode *scatter(NkGraph *g, NkNode *data, NkNode *updates, Access access,
                       NkFunction combine) {
    if (updates->element != data->element || updates->shape.rank != access.shape.rank)
        NK_INVALID(g, "the updates must be %s%s", nk_element_name(data->element),
                   nk_shape_text(g->context, &access.shape));
    for (int i = 0; i < access.shape.rank; i++)
        nk_require_equal(g, nk_size(updates, i), access.shape.dims[i], "a size of the updates");
    updates = nk_view(g, updates, nk_identity_map(access.shape.rank), &access.shape);
    Access affine = access;
    NkNode *node = !combine && absorb_indices(g, data, &affine)
                       ? scatter_as_concat(g, data, updates, &affine)
                       : NULL;
    if (node) return node;
    Access table = table_of(g, data, access);
    NkNode *inputs[NK_MAX_OPERANDS] = {data, updates};
    memcpy(inputs + 2, access.indices, sizeof access.indices);
    node = nk_node(g, NK_OP_scatter, data->element, &data->shape, inputs, 2 + access.count);
    node->view = nk_duplicate(g->context, &table.map, sizeof table.map);
    node->view_shape = nk_duplicate(g->context, &table.shape, sizeof table.shape);
    node->attributes.indexing.combine = combine;
    return nk_finish(g, node);
}

/* Picks one by one, which keeps symbolic values symbolic. */
static NkNode *gather_known(NkGraph *g, NkNode *data, NkNode *indices, int axis) {
    const NkDim *values =
        data->op == NK_OP_dims || indices->op == NK_OP_dims ? nk_known_values(g, indices) : NULL;
    int64_t count = nk_elements(&indices->shape).constant;
    if (!values || indices->shape.rank > 1 || !count || count > MAX_SYMBOLIC_PICKS) return NULL;
    NkNode *picks[MAX_SYMBOLIC_PICKS];
    for (int i = 0; i < count; i++) {
        if (nk_dim_range(values[i]).low < 0 && nk_dim_range(values[i]).high >= 0) return NULL;
        picks[i] = nk_slice(g, data, axis, wrapped(values[i], nk_size(data, axis)), nk_dim(1), 1);
    }
    return nk_squeeze(g, nk_concat(g, picks, (int)count, axis),
                      indices->shape.rank ? 0 : 1u << axis);
}

NkNode *nk_gather(NkGraph *g, NkNode *data, NkNode *indices, int axis) {
    axis = nk_axis(g, axis, data->shape.rank);
    NkNode *known = gather_known(g, data, indices, axis);
    if (known) return known;
    Access access = {.map = nk_identity_map(0)};
    for (int i = 0; i < data->shape.rank; i++) {
        for (int j = 0; i == axis && j < indices->shape.rank; j++)
            add_axis(g, &access, nk_size(indices, j), -1);
        if (i != axis) add_axis(g, &access, nk_size(data, i), i);
    }
    add_index(g, &access, indices, axis, axis);
    return gather(g, data, access);
}

static Access element_access(NkGraph *g, const NkNode *data, NkNode *indices, int axis) {
    Access access = {.map = nk_identity_map(0)};
    axis = nk_axis(g, axis, data->shape.rank);
    if (indices->shape.rank != data->shape.rank)
        NK_INVALID(g, "the data and the indices must have the same rank");
    for (int i = 0; i < data->shape.rank; i++) {
        if (i != axis)
            nk_require_at_least(g, nk_size(data, i), nk_size(indices, i), "a size of the data");
        add_axis(g, &access, nk_size(indices, i), i == axis ? -1 : i);
    }
    add_index(g, &access, indices, 0, axis);
    return access;
}

static Access tuple_access(NkGraph *g, const NkNode *data, NkNode *indices, int batch_axes) {
    Access access = {.map = nk_identity_map(0)};
    NkDim width = indices->shape.rank ? nk_size(indices, -1) : nk_dim(0);
    if (width.sum || width.constant < 1 || batch_axes < 0 || batch_axes >= indices->shape.rank ||
        batch_axes + width.constant > data->shape.rank)
        NK_INVALID(
            g, "the last axis of the indices must have a fixed size, from 1 to the data's rank");
    for (int i = 0; i < indices->shape.rank - 1; i++) {
        if (i < batch_axes)
            nk_require_equal(g, nk_size(indices, i), nk_size(data, i), "the size of a batch axis");
        add_axis(g, &access, nk_size(indices, i), i < batch_axes ? i : -1);
    }
    for (int i = batch_axes + (int)width.constant; i < data->shape.rank; i++)
        add_axis(g, &access, nk_size(data, i), i);
    for (int i = 0; i < width.constant; i++)
        add_index(g, &access, nk_pick(g, indices, -1, nk_dim(i)), 0, batch_axes + i);
    return access;
}

NkNode *nk_gather_elements(NkGraph *g, NkNode *data, NkNode *indices, int axis) {
    return gather(g, data, element_access(g, data, indices, axis));
}

NkNode *nk_gather_nd(NkGraph *g, NkNode *data, NkNode *indices, int batch_axes) {
    return gather(g, data, tuple_access(g, data, indices, batch_axes));
}

NkNode *nk_scatter_elements(NkGraph *g, NkNode *data, NkNode *indices, NkNode *updates, int axis,
                            NkFunction combine) {
    return scatter(g, data, updates, element_access(g, data, indices, axis), combine);
}

NkNode *nk_scatter_nd(NkGraph *g, NkNode *data, NkNode *indices, NkNode *updates,
                      NkFunction combine) {
    return scatter(g, data, updates, tuple_access(g, data, indices, 0), combine);
}
