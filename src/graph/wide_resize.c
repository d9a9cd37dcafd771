/* Resizing of float64 and wide integers, one axis at a time, by the rules of
 * kernels/resize_taps.h. With fixed sizes the positions and weights fold to constants. */
#include "graph/compose.h"
#include "kernels/band.h"

/* Float64 scalars. The scale is `bottom / top`, and dividing last keeps exact positions exact. */
typedef struct Stretch {
    NkNode *in, *out, *top, *bottom;
} Stretch;

static NkNode *unscaled(NkGraph *g, Stretch s, NkNode *x) {
    return NK_MAP(g, DIV, NK_MAP(g, MUL, x, s.top), s.bottom);
}

/* Spreads the outputs evenly over a part of the input, or puts a single one at `alone`. */
static NkNode *spread(NkGraph *g, Stretch s, NkNode *x, double start, double end, double alone) {
    NkNode *last = NK_WITH(g, SUB, s.in, 1), *gaps = NK_WITH(g, SUB, s.out, 1);
    x = NK_MAP(g, DIV, NK_MAP(g, MUL, NK_WITH(g, MUL, x, end - start), last), gaps);
    return NK_MAP(g, SELECT, gaps, NK_MAP(g, ADD, x, NK_WITH(g, MUL, last, start)),
                  NK_WITH(g, MUL, last, alone));
}

static NkNode *source_positions(NkGraph *g, const NkResize *resize, int axis, Stretch s,
                                NkNode *x) {
    NkNode *centre = unscaled(g, s, NK_WITH(g, ADD, x, 0.5)), *half = NK_WITH(g, SUB, centre, 0.5);
    double start = resize->crop_start[axis], end = resize->crop_end[axis];
    switch (resize->grid) {
    case NK_GRID_HALF_PIXEL_SYMMETRIC:
        return NK_MAP(g, ADD, half,
                      NK_WITH(g, DIV, NK_MAP(g, SUB, s.in, unscaled(g, s, s.out)), 2));
    case NK_GRID_PYTORCH_HALF_PIXEL:
        return NK_MAP(g, SELECT, NK_WITH(g, SUB, s.out, 1), half, nk_like(g, x, 0));
    case NK_GRID_ALIGN_CORNERS: return spread(g, s, x, 0, 1, 0);
    case NK_GRID_ASYMMETRIC: return unscaled(g, s, x);
    case NK_GRID_TF_HALF_PIXEL: return centre;
    case NK_GRID_CROP: return spread(g, s, x, start, end, (start + end) / 2);
    default: return half;
    }
}

static NkNode *nearest(NkGraph *g, int rounding, NkNode *x) {
    switch (rounding) {
    case NK_NEAREST_HALF_DOWN: return NK_MAP(g, CEIL, NK_WITH(g, SUB, x, 0.5));
    case NK_NEAREST_HALF_UP: return NK_MAP(g, FLOOR, NK_WITH(g, ADD, x, 0.5));
    case NK_NEAREST_FLOOR: return NK_MAP(g, FLOOR, x);
    default: return NK_MAP(g, CEIL, x);
    }
}

static NkNode *inside(NkGraph *g, Stretch s, NkNode *places) {
    return NK_MAP(g, CLAMP, places, nk_like(g, places, 0), NK_WITH(g, SUB, s.in, 1));
}

/* How many samples the filter reaches on each side. */
static NkDim filter_radius(const NkResize *resize, int axis, NkDim in, NkDim out) {
    NkDim widening = nk_dim(1);
    if (resize->antialias && resize->scale[axis] != 0)
        widening = nk_dim((int64_t)fmin(ceil(1.0 / resize->scale[axis]), INT32_MAX));
    else if (resize->antialias)
        widening = nk_dim_plus(nk_dim_div(in, nk_dim_max(out, nk_dim(1))), 1);
    return nk_dim_times(widening, resize->method == NK_RESIZE_CUBIC ? 2 : 1);
}

/* Along the last axis of x. */
static NkNode *interpolate(NkGraph *g, NkNode *x, const NkResize *resize, Stretch s,
                           NkNode *positions, NkDim radius) {
    NkNode *offsets = NK_WITH_DIM(g, SUB, nk_ramp(g, NK_F64, nk_dim_times(radius, 2), 0, 2),
                                  nk_dim_plus(radius, -1));
    NkNode *taps = NK_MAP(g, ADD, NK_MAP(g, FLOOR, positions), offsets), *read = inside(g, s, taps);
    NkNode *distance = NK_MAP(g, SUB, taps, positions);
    if (resize->antialias)
        distance = NK_MAP(g, MUL, distance, NK_WITH(g, MIN, NK_MAP(g, DIV, s.bottom, s.top), 1));
    NkNode *weights = resize->method == NK_RESIZE_CUBIC
                          ? nk_cubic_weight(g, distance, resize->cubic)
                          : nk_linear_weight(g, distance);
    if (resize->exclude_outside) weights = NK_MAP(g, MUL, weights, NK_MAP(g, EQUAL, taps, read));
    weights = NK_MAP(g, DIV, weights, nk_reduce_axes(g, weights, NK_REDUCE_SUM, 1));
    x = nk_gather(g, nk_cast(g, x, NK_F64), nk_cast(g, read, NK_I64), -1);
    return nk_collapse(g, nk_weighted(g, x, weights), NK_REDUCE_SUM, -2);
}

/* Resizes the last axis, and clears `within` where it falls outside the crop. */
static NkNode *resize_axis(NkGraph *g, NkNode *x, const NkResize *resize, int axis, NkDim size,
                           NkNode **within) {
    Stretch s = {.in = nk_dim_scalar(g, NK_F64, nk_size(x, -1)),
                 .out = nk_dim_scalar(g, NK_F64, size)};
    bool given = resize->scale[axis] != 0;
    s.top = given ? nk_like(g, s.in, 1) : s.in;
    s.bottom = given ? nk_like(g, s.in, resize->scale[axis]) : s.out;
    NkNode *positions = source_positions(g, resize, axis, s, nk_ramp(g, NK_F64, size, 0, 1));
    NkNode *kept = NK_MAP(g, EQUAL, positions, inside(g, s, positions));
    *within = NK_MAP(g, MUL, *within, nk_along(g, kept, NK_HEIGHT + axis, 4));
    if (resize->method != NK_RESIZE_NEAREST)
        return interpolate(g, x, resize, s, positions,
                           filter_radius(resize, axis, nk_size(x, -1), size));
    positions = inside(g, s, nearest(g, resize->rounding, positions));
    return nk_gather(g, x, nk_cast(g, positions, NK_I64), -1);
}

NkNode *nk_wide_resize(NkGraph *g, NkNode *x, const NkResize *resize, const NkShape *shape) {
    NkNode *within = nk_scalar(g, NK_F64, 1);
    for (int i = 0, axis = NK_HEIGHT; i < 2; i++, axis++) {
        x = resize_axis(g, nk_move_axis(g, x, axis, -1), resize, i, shape->dims[axis], &within);
        x = nk_move_axis(g, x, -1, axis);
    }
    return resize->grid == NK_GRID_CROP ? nk_where(g, within, x, nk_like(g, x, resize->outside))
                                        : x;
}
