/* Gathers, scatters, and operators that pick elements by their values. */
#include "import/tflite/operator.h"

#include <float.h>

static NkNode *indices_in(const NkLiteOp *op, int index) {
    NkNode *x = nk_lite_in(op, index);
    return x->element == NK_I16 ? nk_cast(op->g, x, NK_I32) : x;
}

/* With batch axes, the gathered axis comes right after them for a while. */
static NkNode *gather(NkGraph *g, NkLiteOp *op) {
    NkNode *x = nk_lite_in(op, 0), *indices = indices_in(op, 1);
    int axis = nk_axis(g, nk_lite_int(op, 0), x->shape.rank), rank = indices->shape.rank;
    int batch = nk_lite_int(op, 1) == rank ? rank
                : nk_lite_int(op, 1)       ? nk_axis(g, nk_lite_int(op, 1), rank)
                                           : 0;
    if (!batch) return nk_gather(g, x, indices, axis);
    if (batch > axis) NK_INVALID(g, "the batch axes must come before the gathered one");
    x = nk_gather_nd(g, nk_move_axis(g, x, axis, batch), nk_unsqueeze(g, indices, -1), batch);
    for (int i = batch; i < axis; i++) x = nk_move_axis(g, x, rank + i - batch, i);
    return x;
}

static NkNode *gather_nd(NkGraph *g, NkLiteOp *op) {
    return nk_gather_nd(g, nk_lite_in(op, 0), indices_in(op, 1), 0);
}

/* Only the chosen rows are dequantised, so that the table stays small. */
static NkNode *look_up_embeddings(NkGraph *g, NkLiteOp *op) {
    NkNode *ids = indices_in(op, 0), *table = nk_lite_in(op, 1);
    const NkLiteTensor *t = op->sources[1];
    if (!nk_lite_is_quantized(t) || !nk_is_real(nk_lite_target(op, 0)->element))
        return nk_gather(g, table, ids, 0);
    if (t->element == NK_U8) table = nk_bitcast(g, table, NK_I8);
    NkNode *rows = nk_cast(g, nk_gather(g, table, ids, 0), NK_F32);
    if (t->scales.count == 1) return NK_WITH(g, MUL, rows, t->scale);
    nk_require_equal(g, nk_dim(t->scales.count), nk_size(table, 0), "the number of scales");
    NkNode *scales = nk_along(g, nk_lite_scales(g, t), 0, table->shape.rank);
    return NK_MAP(g, MUL, rows, nk_gather(g, scales, ids, 0));
}

/* A key that is absent gives a row of zeros. */
static NkNode *look_up_keys(NkGraph *g, NkLiteOp *op) {
    NkNode *wanted = nk_lite_in(op, 0), *values = nk_lite_in(op, 2);
    nk_require_rank(g, wanted, 1, "the keys to look up");
    NkNode *matches =
        NK_MAP(g, EQUAL, nk_unsqueeze(g, wanted, 1), nk_flatten(g, nk_lite_in(op, 1)));
    NkNode *hits = nk_collapse(g, matches, NK_REDUCE_MAX, 1);
    NkNode *rows = nk_gather(g, values, nk_collapse(g, matches, NK_REDUCE_ARG_MAX, 1), 0);
    nk_lite_give(op, 1, hits);
    return nk_where(g, nk_along(g, hits, 0, rows->shape.rank), rows, nk_like(g, rows, 0));
}

static NkNode *scatter_nd(NkGraph *g, NkLiteOp *op) {
    NkNode *updates = nk_lite_in(op, 1);
    NkShape shape = nk_checked_shape_of(g, nk_lite_sizes(op, 2, -1));
    return nk_scatter_nd(g, nk_filled(g, updates->element, &shape, 0), indices_in(op, 0), updates,
                         NK_FN_ADD);
}

static NkNode *sparse_to_dense(NkGraph *g, NkLiteOp *op) {
    NkNode *indices = indices_in(op, 0);
    NkShape shape = nk_checked_shape_of(g, nk_lite_sizes(op, 1, -1));
    while (indices->shape.rank < 2) indices = nk_unsqueeze(g, indices, -1);
    return nk_scatter_nd(g, nk_broadcast(g, nk_as_scalar(g, nk_lite_in(op, 3)), &shape), indices,
                         nk_broadcast(g, nk_lite_in(op, 2), &NK_SHAPE(nk_size(indices, 0))), 0);
}

/* Positions along one axis are scattered into the slab that the later axes' updates make. */
static NkNode *update_from(NkGraph *g, NkNode *x, NkNode *update, NkNode *starts, int axis) {
    if (axis == x->shape.rank) return update;
    NkDim size = nk_size(update, axis), room = nk_dim_sub(nk_size(x, axis), size);
    if (nk_dim_is(room, 0)) return update_from(g, x, update, starts, axis + 1);
    nk_require_at_least(g, nk_size(x, axis), size, "a size of the updated tensor");
    NkNode *start =
        NK_WITH_DIM(g, MIN, NK_WITH(g, MAX, nk_pick(g, starts, 0, nk_dim(axis)), 0), room);
    NkNode *places = NK_MAP(g, ADD, nk_iota(g, size), start);
    update = update_from(g, nk_gather(g, x, places, axis), update, starts, axis + 1);
    places = nk_broadcast(g, nk_along(g, places, axis, x->shape.rank), &update->shape);
    return nk_scatter_elements(g, x, places, update, axis, 0);
}

static NkNode *update_slice(NkGraph *g, NkLiteOp *op) {
    NkNode *x = nk_lite_in(op, 0), *update = nk_lite_in(op, 1);
    nk_require_rank(g, update, x->shape.rank, "the update");
    NkNode *starts = nk_shaped(g, nk_lite_in(op, 2), NK_SHAPE(nk_dim(x->shape.rank)), "the starts");
    return update_from(g, x, update, nk_cast(g, starts, NK_I64), 0);
}

static double neutral_value(NkFunction combine, NkElement element) {
    if (combine == NK_FN_ADD || combine == NK_FN_MUL) return combine == NK_FN_MUL;
    if (nk_is_real(element)) return combine == NK_FN_MAX ? -FLT_MAX : FLT_MAX;
    return combine == NK_FN_MAX ? nk_full_range(element, 0).low : nk_full_range(element, 0).high;
}

/* Negative segments go to a spare row, which is dropped. Sorted ones end with the largest. */
static NkNode *reduce_segments(NkGraph *g, NkLiteOp *op) {
    NkNode *x = nk_lite_in(op, 0), *segments = nk_cast(g, nk_lite_in(op, 1), NK_I64);
    if (segments->shape.rank > x->shape.rank) NK_INVALID(g, "the segments have too many axes");
    x = nk_merge_axes(g, x, 0, segments->shape.rank);
    segments = NK_WITH(g, MAX, NK_WITH(g, ADD, nk_flatten(g, segments), 1), 0);
    NkDim count = nk_as_size(
        g, nk_lite_optional(op, 2)
               ? nk_lite_size(op, 2)
               : nk_dim_of(g, NK_WITH(g, MAX, nk_collapse(g, segments, NK_REDUCE_MAX, 0), 0)));
    NkShape shape = x->shape;
    shape.dims[0] = nk_dim_plus(count, 1);
    NkFunction combine = (NkFunction)op->variant;
    NkNode *y = nk_filled(g, x->element, &shape, neutral_value(combine, x->element));
    y = nk_scatter_nd(g, y, nk_unsqueeze(g, segments, 1), x, combine);
    return nk_slice(g, y, 0, nk_dim(1), count, 1);
}

static NkNode *one_hot(NkGraph *g, NkLiteOp *op) {
    NkNode *index = nk_lite_in(op, 0);
    return nk_one_hot(g, index, nk_as_size(g, nk_lite_size(op, 1)),
                      nk_axis(g, nk_lite_int(op, 0), index->shape.rank + 1),
                      nk_as_scalar(g, nk_lite_in(op, 2)), nk_as_scalar(g, nk_lite_in(op, 3)));
}

static NkNode *with_diagonal(NkGraph *g, NkNode *matrix, NkNode *diagonal) {
    NkNode *offsets = nk_diagonals(g, matrix);
    diagonal = nk_unsqueeze(g, nk_with_length(g, diagonal, -1, nk_size(matrix, -1)), -2);
    return nk_where(g, offsets, matrix, diagonal);
}

static NkNode *diagonal_matrix(NkGraph *g, NkLiteOp *op) {
    NkNode *x = nk_lite_in(op, 0);
    NkDim size = nk_size(x, nk_axis(g, -1, x->shape.rank));
    return with_diagonal(
        g, nk_filled(g, x->element, &NK_SHAPE(size, size), nk_lite_target(op, 0)->zero_point), x);
}

static NkNode *set_diagonal(NkGraph *g, NkLiteOp *op) {
    return with_diagonal(g, nk_lite_in(op, 0), nk_lite_in(op, 1));
}

static NkNode *reverse_sequences(NkGraph *g, NkLiteOp *op) {
    return nk_reverse_sequences(g, nk_lite_in(op, 0), nk_cast(g, nk_lite_in(op, 1), NK_I64),
                                nk_lite_int(op, 1), nk_lite_int(op, 0));
}

static NkNode *top_k(NkGraph *g, NkLiteOp *op) {
    NkNode *x = nk_lite_in(op, 0);
    NkNode *positions =
        nk_top_positions(g, x, nk_axis(g, -1, x->shape.rank), nk_lite_size(op, 1), true);
    nk_lite_give(op, 1, positions);
    return nk_gather_elements(g, x, positions, -1);
}

static NkNode *where(NkGraph *g, NkLiteOp *op) {
    return nk_move_axis(g, nk_true_coordinates(g, nk_lite_in(op, 0)), 0, 1);
}

static NkNode *unique(NkGraph *g, NkLiteOp *op) {
    nk_require_rank(g, nk_lite_in(op, 0), 1, "the input");
    NkUnique found = nk_unique(g, op->inputs[0], 0, false);
    nk_lite_give(op, 1, found.inverse);
    return found.values;
}

const NkLiteOperator nk_lite_indexing[] = {
    {"DYNAMIC_UPDATE_SLICE", update_slice, .domain = NK_LITE_ANY},
    {"EMBEDDING_LOOKUP", look_up_embeddings, .domain = NK_LITE_STORED},
    {"GATHER", gather, .domain = NK_LITE_ANY},
    {"GATHER_ND", gather_nd, .domain = NK_LITE_ANY},
    {"HASHTABLE_LOOKUP", look_up_keys, .domain = NK_LITE_STORED},
    {"MATRIX_DIAG", diagonal_matrix, .domain = NK_LITE_ANY},
    {"MATRIX_SET_DIAG", set_diagonal, .domain = NK_LITE_ANY},
    {"ONE_HOT", one_hot, .domain = NK_LITE_STORED},
    {"REVERSE_SEQUENCE", reverse_sequences, .domain = NK_LITE_ANY},
    {"SCATTER_ND", scatter_nd, .domain = NK_LITE_STORED},
    {"SEGMENT_SUM", reduce_segments, NK_FN_ADD, .domain = NK_LITE_REAL},
    {"SPARSE_TO_DENSE", sparse_to_dense, .domain = NK_LITE_STORED},
    {"TOPK_V2", top_k, .domain = NK_LITE_STORED},
    {"UNIQUE", unique, .domain = NK_LITE_STORED},
    {"UNSORTED_SEGMENT_MAX", reduce_segments, NK_FN_MAX, .domain = NK_LITE_REAL},
    {"UNSORTED_SEGMENT_MIN", reduce_segments, NK_FN_MIN, .domain = NK_LITE_REAL},
    {"UNSORTED_SEGMENT_PROD", reduce_segments, NK_FN_MUL, .domain = NK_LITE_REAL},
    {"UNSORTED_SEGMENT_SUM", reduce_segments, NK_FN_ADD, .domain = NK_LITE_REAL},
    {"WHERE", where, .domain = NK_LITE_STORED},
    {0},
};
