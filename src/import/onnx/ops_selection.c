/* Operators that pick elements by their values, so that their sizes may depend on data. */
#include "import/onnx/operator.h"

static NkNode *flat(NkGraph *g, NkNode *x) { return nk_merge_axes(g, x, 0, x->shape.rank); }
static NkNode *number(NkGraph *g, NkDim value) { return nk_dim_scalar(g, NK_I64, value); }

static NkNode *top_k(NkGraph *g, NkOnnxOp *op) {
    NkNode *x = nk_in(op, 0);
    int axis = nk_axis_attribute(op, -1, x->shape.rank);
    NkDim k = nk_as_size(g, op->opset < 10 ? nk_dim(nk_required_int(op, "k"))
                                           : nk_dim_of(g, nk_in(op, 1)));
    nk_attribute(op, "sorted"); // sorted is also a valid unsorted order
    nk_require_at_least(g, nk_size(x, axis), k, "the size of the searched axis");
    NkNode *positions = nk_sort(g, x, axis, nk_dim_is_late(k) ? nk_dim_min(k, nk_size(x, axis)) : k,
                                nk_int(op, "largest", 1));
    nk_give(op, 1, positions);
    return nk_gather_elements(g, x, positions, axis);
}

static NkNode *non_zero(NkGraph *g, NkOnnxOp *op) {
    NkNode *x = nk_in(op, 0), *rest = nk_unsqueeze(g, nk_true_positions(g, flat(g, x)), 0),
           *rows[NK_MAX_AXES];
    if (!x->shape.rank) return nk_slice(g, rest, 0, nk_dim(0), nk_dim(0), 1);
    for (int axis = x->shape.rank - 1; axis >= 0; axis--) {
        rows[axis] = axis ? NK_MAP(g, REMAINDER, rest, number(g, nk_size(x, axis))) : rest;
        rest = NK_MAP(g, DIV, rest, number(g, nk_size(x, axis)));
    }
    return nk_concat(g, rows, x->shape.rank, 0);
}

static NkNode *compress(NkGraph *g, NkOnnxOp *op) {
    NkNode *x = nk_attribute(op, "axis") ? nk_in(op, 0) : flat(g, nk_in(op, 0));
    return nk_gather(g, x, nk_true_positions(g, flat(g, nk_in(op, 1))),
                     nk_axis_attribute(op, 0, x->shape.rank));
}

/* Stable sorts by each column, last first. */
static NkNode *sorted_rows(NkGraph *g, NkNode *rows) {
    enum { MAX_COLUMNS = 1024 };
    NkDim count = nk_size(rows, 0), columns = nk_size(rows, 1);
    if (columns.sum || columns.constant > MAX_COLUMNS)
        NK_UNSUPPORTED(g, "its slices must have at most %d elements; fix them with --shape",
                       MAX_COLUMNS);
    NkNode *order = nk_iota(g, count);
    for (int64_t i = columns.constant - 1; i >= 0; i--)
        order = nk_gather(
            g, order,
            nk_sort(g, nk_gather(g, nk_pick(g, rows, 1, nk_dim(i)), order, 0), 0, count, false), 0);
    return order;
}

/* 1 for each sorted row that differs from the one before it. NaNs count as equal. */
static NkNode *group_starts(NkGraph *g, NkNode *sorted) {
    NkNode *positions = nk_iota(g, nk_size(sorted, 0)), *zero = nk_like(g, positions, 0),
           *one = nk_like(g, positions, 1);
    NkNode *before = nk_gather(g, sorted, NK_MAP(g, SUB, positions, one), 0);
    NkNode *either_number =
        NK_MAP(g, MAX, NK_MAP(g, EQUAL, sorted, sorted), NK_MAP(g, EQUAL, before, before));
    NkNode *differs =
        nk_cast(g, NK_MAP(g, LESS, NK_MAP(g, EQUAL, sorted, before), either_number), NK_I64);
    differs = nk_squeeze(g, nk_reduce(g, differs, (NkLines){.axes = 2}), 2);
    return NK_MAP(g, MIN, NK_MAP(g, ADD, differs, NK_MAP(g, EQUAL, positions, zero)), one);
}

static NkNode *inverse_permutation(NkGraph *g, NkNode *order) {
    return nk_sort(g, order, 0, nk_size(order, 0), false);
}

static NkNode *unique(NkGraph *g, NkOnnxOp *op) {
    NkNode *x = nk_attribute(op, "axis") ? nk_in(op, 0) : flat(g, nk_in(op, 0));
    int axis = nk_axis_attribute(op, 0, x->shape.rank);
    NkNode *rows = nk_merge_axes(g, nk_move_axis(g, x, axis, 0), 1, x->shape.rank - 1),
           *order = sorted_rows(g, rows);
    NkNode *is_start = group_starts(g, nk_gather(g, rows, order, 0)),
           *starts = nk_true_positions(g, is_start);
    NkNode *groups =
        NK_MAP(g, SUB, nk_accumulate(g, is_start, (NkLines){.axes = 1}), nk_like(g, order, 1));
    NkNode *ends =
        nk_pad(g, starts, 0, nk_dim(-1), nk_dim(1), NK_PAD_CONSTANT, number(g, nk_size(x, axis)));
    NkNode *firsts = nk_gather(g, order, starts, 0), *counts = NK_MAP(g, SUB, ends, starts),
           *inverse = nk_scatter_elements(g, order, order, groups, 0, 0);
    if (!nk_int(op, "sorted", 1)) {
        NkNode *by_arrival = inverse_permutation(g, firsts);
        firsts = nk_gather(g, firsts, by_arrival, 0), counts = nk_gather(g, counts, by_arrival, 0);
        inverse = nk_gather(g, inverse_permutation(g, by_arrival), inverse, 0);
    }
    nk_give(op, 1, firsts), nk_give(op, 2, inverse), nk_give(op, 3, counts);
    return nk_gather(g, x, firsts, axis);
}

/* [top, left, bottom, right], from two corners in either order or from a centre and a size. */
static NkNode *corners_of(NkGraph *g, NkNode *boxes, bool centred) {
    nk_require_equal(g, nk_size(boxes, 2), nk_dim(4), "the size of a box");
    NkNode *a = nk_slice(g, boxes, 2, nk_dim(0), nk_dim(2), 1),
           *b = nk_slice(g, boxes, 2, nk_dim(2), nk_dim(2), 1);
    if (!centred) return nk_concat(g, NK_NODES(NK_MAP(g, MIN, a, b), NK_MAP(g, MAX, a, b)), 2);
    b = NK_MAP(g, MUL, b, nk_like(g, b, 0.5));
    return nk_concat(g, NK_NODES(NK_MAP(g, SUB, a, b), NK_MAP(g, ADD, a, b)), 2);
}

static NkNode *suppress(NkGraph *g, NkOnnxOp *op) {
    NkNode *boxes = nk_in(op, 0), *scores = nk_in(op, 1);
    if (boxes->shape.rank != 3 || scores->shape.rank != 3)
        NK_INVALID(g, "the boxes and the scores must have rank 3");
    NkDim count = nk_size(scores, 2), classes = nk_size(scores, 1);
    NkDim room = nk_dim_min(
        nk_dim_max(nk_optional(op, 2) ? nk_dim_of(g, nk_in(op, 2)) : nk_dim(0), nk_dim(0)), count);
    NkNode *order = nk_sort(g, scores, 2, count, true), *none = nk_like(g, order, -1);
    if (nk_optional(op, 4))
        order = nk_where(
            g,
            NK_MAP(g, LESS, nk_as_scalar(g, nk_in(op, 4)), nk_gather_elements(g, scores, order, 2)),
            order, none);
    NkNode *limit = nk_optional(op, 3) ? nk_in(op, 3) : nk_scalar(g, NK_F32, 0);
    NkNode *kept =
        flat(g, nk_suppress(g, order, corners_of(g, boxes, nk_int(op, "center_point_box", 0)),
                            limit, room));
    NkNode *places = nk_unsqueeze(g, nk_true_positions(g, NK_MAP(g, LESS, none, kept)), 1),
           *lists = NK_MAP(g, DIV, places, number(g, room));
    return nk_concat(g,
                     NK_NODES(NK_MAP(g, DIV, lists, number(g, classes)),
                              NK_MAP(g, REMAINDER, lists, number(g, classes)),
                              nk_gather(g, kept, places, 0)),
                     1);
}

const NkOnnxOperator nk_onnx_selection[] = {
    {"Compress", compress, 0}, {"NonMaxSuppression", suppress, 0},
    {"NonZero", non_zero, 0},  {"TopK", top_k, 0},
    {"Unique", unique, 0},     {0},
};
