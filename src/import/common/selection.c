/* Picking elements by their values. */
#include "import/common/common.h"

NkNode *nk_top_positions(NkGraph *g, NkNode *x, int axis, NkDim k, bool largest) {
    k = nk_as_size(g, k);
    nk_require_at_least(g, nk_size(x, axis), k, "the size of the searched axis");
    return nk_sort(g, x, axis, nk_dim_is_late(k) ? nk_dim_min(k, nk_size(x, axis)) : k, largest);
}

NkNode *nk_true_coordinates(NkGraph *g, NkNode *x) {
    NkNode *rest = nk_unsqueeze(g, nk_true_positions(g, nk_flatten(g, x)), 0), *rows[NK_MAX_AXES];
    if (!x->shape.rank) return nk_slice(g, rest, 0, nk_dim(0), nk_dim(0), 1);
    for (int axis = x->shape.rank - 1; axis >= 0; axis--) {
        rows[axis] = axis ? NK_WITH_DIM(g, REMAINDER, rest, nk_size(x, axis)) : rest;
        rest = NK_WITH_DIM(g, DIV, rest, nk_size(x, axis));
    }
    return nk_concat(g, rows, x->shape.rank, 0);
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

NkUnique nk_unique(NkGraph *g, NkNode *x, int axis, bool sorted) {
    NkNode *rows = nk_merge_axes(g, nk_move_axis(g, x, axis, 0), 1, x->shape.rank - 1),
           *order = sorted_rows(g, rows);
    NkNode *is_start = group_starts(g, nk_gather(g, rows, order, 0)),
           *starts = nk_true_positions(g, is_start);
    NkNode *groups =
        NK_MAP(g, SUB, nk_accumulate(g, is_start, (NkLines){.axes = 1}), nk_like(g, order, 1));
    NkNode *ends = nk_pad(g, starts, 0, nk_dim(-1), nk_dim(1), NK_PAD_CONSTANT,
                          nk_dim_scalar(g, NK_I64, nk_size(x, axis)));
    NkNode *firsts = nk_gather(g, order, starts, 0), *counts = NK_MAP(g, SUB, ends, starts),
           *inverse = nk_scatter_elements(g, order, order, groups, 0, 0);
    if (!sorted) {
        NkNode *by_arrival = inverse_permutation(g, firsts);
        firsts = nk_gather(g, firsts, by_arrival, 0), counts = nk_gather(g, counts, by_arrival, 0);
        inverse = nk_gather(g, inverse_permutation(g, by_arrival), inverse, 0);
    }
    return (NkUnique){nk_gather(g, x, firsts, axis), firsts, inverse, counts};
}

NkNode *nk_box_corners(NkGraph *g, NkNode *boxes, bool centred) {
    nk_require_equal(g, nk_size(boxes, 2), nk_dim(4), "the size of a box");
    NkNode *a = nk_slice(g, boxes, 2, nk_dim(0), nk_dim(2), 1),
           *b = nk_slice(g, boxes, 2, nk_dim(2), nk_dim(2), 1);
    if (!centred) return nk_concat(g, NK_NODES(NK_MAP(g, MIN, a, b), NK_MAP(g, MAX, a, b)), 2);
    b = NK_MAP(g, MUL, b, nk_like(g, b, 0.5));
    return nk_concat(g, NK_NODES(NK_MAP(g, SUB, a, b), NK_MAP(g, ADD, a, b)), 2);
}
