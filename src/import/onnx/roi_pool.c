/* MaxRoiPool. Tables hold the maximum of every run of 1, 2, 4, ... pixels, so a few overlapping
 * runs cover a bin of any size. */
#include "graph/taps.h"
#include "import/onnx/composite.h"

enum { MAX_LEVELS = 6 };

/* Any number is correct. More levels make larger tables and fewer taps. */
static int levels_for(NkDim size) {
    int levels = 1;
    while (levels < MAX_LEVELS && (int64_t)1 << levels < nk_dim_range(size).typical) levels++;
    return levels;
}

/* The tables of each level, one after another along the axis. */
static NkNode *run_maxima(NkGraph *g, NkNode *x, int axis) {
    NkDim size = nk_size(x, axis);
    NkNode *tables[MAX_LEVELS] = {x};
    int levels = levels_for(size);
    for (int i = 1; i < levels; i++) {
        NkDim half = nk_dim(1 << (i - 1));
        NkNode *longer =
            nk_pad(g, x, axis, nk_dim(0), half, NK_PAD_CONSTANT, nk_like(g, x, -INFINITY));
        tables[i] = x = NK_MAP(g, MAX, x, nk_slice(g, longer, axis, half, size, 1));
    }
    return nk_concat(g, tables, levels, axis);
}

/* Places in those tables that cover `length` pixels from `start`. An empty bin has no weight. */
static NkSampleTaps covering(NkGraph *g, NkNode *start, NkNode *length, NkDim size) {
    int levels = levels_for(size);
    NkNode *level = nk_like(g, start, 0);
    for (int i = 1; i < levels; i++)
        level = NK_MAP(g, ADD, level, NK_MAP(g, LESS_EQUAL, nk_like(g, start, 1 << i), length));
    NkNode *run = NK_MAP(g, POW, nk_like(g, start, 2), level);
    NkDim count = nk_dim_max(nk_dim_div_up(size, 1 << (levels - 1)), nk_dim(2));
    NkNode *at = NK_MAP(g, MUL, nk_ramp(g, start->element, count, 0, 4), run);
    at = NK_MAP(g, ADD, start, NK_MAP(g, MIN, at, NK_MAP(g, SUB, length, run)));
    NkNode *weights = nk_broadcast(g, NK_MAP(g, LESS, nk_like(g, start, 0), length), &at->shape);
    NkSampleTaps taps = nk_taps_within(g, (NkSampleTaps){at, weights}, size, false);
    return (NkSampleTaps){NK_MAP(g, ADD, taps.places, NK_WITH_DIM(g, MUL, level, size)), weights};
}

/* `corners` is [regions, 1, 1, 5], in whole pixels, both ends included. */
static NkSampleTaps bin_taps(NkGraph *g, NkNode *corners, int axis, int count, NkDim size) {
    NkNode *first = nk_pick(g, corners, 3, nk_dim(2 - axis)), *zero = nk_like(g, first, 0);
    NkNode *span =
        NK_WITH(g, ADD, NK_MAP(g, SUB, nk_pick(g, corners, 3, nk_dim(4 - axis)), first), 1);
    NkNode *step = NK_WITH(g, DIV, NK_WITH(g, MAX, span, 1), count);
    NkNode *bin = nk_ramp(g, first->element, nk_dim(count), 1 + axis, 3),
           *limit = nk_dim_scalar(g, first->element, size);
    NkNode *start = NK_MAP(g, FLOOR, NK_MAP(g, MUL, bin, step)),
           *end = NK_MAP(g, CEIL, NK_MAP(g, MUL, NK_WITH(g, ADD, bin, 1), step));
    start = NK_MAP(g, CLAMP, NK_MAP(g, ADD, start, first), zero, limit);
    end = NK_MAP(g, CLAMP, NK_MAP(g, ADD, end, first), zero, limit);
    return covering(g, start, NK_MAP(g, SUB, end, start), size);
}

NkNode *nk_onnx_max_roi_pool(NkGraph *g, NkOnnxOp *op) {
    NkIntegers bins = nk_ints(op, "pooled_shape");
    if (bins.count != 2) NK_INVALID(g, "'pooled_shape' must have 2 values");
    nk_require_rank(g, nk_in(op, 0), 4, "the image"),
        nk_require_rank(g, nk_in(op, 1), 2, "the regions");
    NkNode *x = nk_move_axis(g, nk_real_in(op, 0), 1, -1), *regions = nk_real_in(op, 1);
    nk_require_equal(g, nk_size(regions, 1), nk_dim(5), "the number of values in a region");
    regions = nk_transpose(g, regions, NK_AXES(0, -1, -1, 1));
    NkNode *corners =
        NK_MAP(g, ROUND_AWAY, NK_WITH(g, MUL, regions, nk_float(op, "spatial_scale", 1)));
    NkSampleTaps taps[2];
    for (int i = 0; i < 2; i++) {
        taps[i] = bin_taps(g, corners, i, nk_bounded(g, bins.items[i], 1, "pooled_shape"),
                           nk_size(x, 1 + i));
        x = run_maxima(g, x, 1 + i);
    }
    x = nk_read_taps(g, x, nk_pick(g, regions, 3, nk_dim(0)), taps);
    return nk_narrowed(op, nk_move_axis(g, nk_collapse(g, x, NK_REDUCE_MAX, 0), -1, 1));
}
