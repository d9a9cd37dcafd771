/* Convolution and pooling over one, two or three axes, all through the two-dimensional core. */
#include "import/onnx/composite.h"

#include <float.h>

/* Reads part `part` of `parts` of an attribute that has a value for each spatial axis. */
static void read_axes(NkOnnxOp *op, const char *name, int count, int part, int parts,
                      int32_t *values, int32_t fallback) {
    NkIntegers given = nk_ints(op, name);
    if (given.count && given.count != parts * count)
        NK_INVALID(op->g, "'%s' must have %d values", name, parts * count);
    for (int i = 0; i < NK_MAX_SPATIAL; i++) {
        int axis = i - (NK_MAX_SPATIAL - count);
        values[i] = axis >= 0 && given.count
                        ? nk_bounded(op->g, given.items[part * count + axis], fallback, name)
                        : fallback;
    }
}

static NkGeometry read_geometry(NkOnnxOp *op) {
    enum { NOT_SET, SAME_UPPER, SAME_LOWER, VALID };
    NkGeometry w = {.count = nk_in(op, 0)->shape.rank - 2,
                    .padding = nk_choice(op, "auto_pad", "NOTSET SAME_UPPER SAME_LOWER VALID"),
                    .groups = nk_bounded(op->g, nk_int(op, "group", 1), 1, "group")};
    if (w.count < 1 || w.count > NK_MAX_SPATIAL)
        NK_UNSUPPORTED(op->g, "it needs from 1 to %d spatial axes", NK_MAX_SPATIAL);
    read_axes(op, "kernel_shape", w.count, 0, 1, w.size, 1);
    read_axes(op, "strides", w.count, 0, 1, w.stride, 1);
    read_axes(op, "dilations", w.count, 0, 1, w.dilation, 1);
    read_axes(op, "pads", w.count, 0, 2, w.before, 0);
    read_axes(op, "pads", w.count, 1, 2, w.after, 0);
    for (int i = 0; i < NK_MAX_SPATIAL && w.padding; i++) w.before[i] = w.after[i] = 0;
    if (w.padding == VALID) w.padding = NOT_SET;
    return w;
}

/* [N, C, ...] to [N, D, H, W, C], and back. */
static NkNode *to_volume(NkGraph *g, NkNode *x) {
    while (x->shape.rank < 2 + NK_MAX_SPATIAL) x = nk_unsqueeze(g, x, 2);
    return nk_move_axis(g, x, 1, -1);
}

static NkNode *from_volume(NkGraph *g, NkNode *x, int count) {
    return nk_squeeze(g, nk_move_axis(g, x, -1, 1), ((1u << (NK_MAX_SPATIAL - count)) - 1) << 2);
}

static NkNode *read_filter(NkGraph *g, NkOnnxOp *op, NkNode *filter, NkGeometry *w) {
    if (filter->shape.rank != w->count + 2) NK_INVALID(g, "the filter must have the input's rank");
    if (!nk_is_static(&filter->shape))
        NK_UNSUPPORTED(g, "a filter's shape must be fixed; set it with --shape");
    filter = nk_move_axis(g, to_volume(g, filter), 0, -1);
    for (int i = 0; i < NK_MAX_SPATIAL; i++) {
        if (nk_ints(op, "kernel_shape").count)
            nk_require_equal(g, nk_dim(w->size[i]), nk_size(filter, i), "a size in 'kernel_shape'");
        w->size[i] = nk_bounded(g, nk_size(filter, i).constant, 1, "the filter");
    }
    return filter;
}

NkNode *nk_onnx_convolve(NkOnnxOp *op, NkConvolve convolve, NkNode *x, NkNode *filter,
                         NkNode *bias) {
    NkGraph *g = op->g;
    NkGeometry w = read_geometry(op);
    filter = read_filter(g, op, filter, &w);
    return from_volume(g, nk_convolve_volume(g, convolve, to_volume(g, x), filter, bias, &w),
                       w.count);
}

NkNode *nk_onnx_convolve_integers(NkOnnxOp *op, NkIntegerOperands in) {
    NkGraph *g = op->g;
    NkGeometry w = read_geometry(op);
    in.weights = nk_squeeze(g, read_filter(g, op, in.weights, &w), 1);
    in.x = nk_squeeze(g, to_volume(g, in.x), 2);
    if (!in.bias) in.bias = nk_filled(g, NK_I32, &NK_SHAPE(nk_size(in.weights, -1)), 0);
    return from_volume(g, nk_unsqueeze(g, nk_integer_conv(g, in, nk_window_over(&w, 1, 2)), 1),
                       w.count);
}

static NkNode *conv(NkGraph *g, NkOnnxOp *op) {
    return nk_narrowed(op, nk_onnx_convolve(op, nk_conv, nk_widened(g, nk_in(op, 0)), nk_in(op, 1),
                                            nk_optional(op, 2)));
}

/* Turns the output's padding and wanted size into plain crops. */
static void settle_crops(NkGraph *g, NkOnnxOp *op, const NkNode *x, NkGeometry *w) {
    int32_t extra[NK_MAX_SPATIAL];
    NkIntegers wanted = nk_ints(op, "output_shape");
    if (wanted.count && wanted.count != w->count && wanted.count != w->count + 2)
        NK_INVALID(g, "'output_shape' must have %d values", w->count);
    read_axes(op, "output_padding", w->count, 0, 1, extra, 0);
    for (int i = NK_MAX_SPATIAL - w->count; i < NK_MAX_SPATIAL; i++) {
        NkDim size = nk_size(x, 1 + i),
              full = nk_dim_plus(nk_dim_times(nk_dim_plus(size, -1), w->stride[i]),
                                 (int64_t)(w->size[i] - 1) * w->dilation[i] + 1 + extra[i]);
        NkDim total =
            nk_dim_sub(full, wanted.count ? nk_dim(wanted.items[wanted.count - NK_MAX_SPATIAL + i])
                                          : nk_dim_times(size, w->stride[i]));
        if (total.sum)
            NK_UNSUPPORTED(g, "'output_shape' needs a fixed input size; set it with --shape");
        if (wanted.count || w->padding) {
            int32_t crop = nk_bounded(g, total.constant, -NK_MAX_COUNT, "output_shape");
            w->before[i] = crop < 0                          ? 0
                           : w->padding == NK_PAD_SAME_UPPER ? crop / 2
                                                             : crop - crop / 2;
            w->after[i] = crop - w->before[i];
        }
        w->after[i] -= extra[i];
    }
    w->padding = NK_PAD_EXPLICIT;
}

static NkNode *conv_transpose(NkGraph *g, NkOnnxOp *op) {
    NkGeometry w = read_geometry(op);
    NkNode *x = to_volume(g, nk_wide_in(op, 0)), *filter = nk_in(op, 1);
    if (filter->shape.rank < 3) NK_INVALID(g, "the filter must have the input's rank");
    filter = nk_split_axis(g, filter, 0, nk_dim(w.groups),
                           nk_dim_div(nk_size(filter, 0), nk_dim(w.groups)));
    filter = read_filter(g, op, nk_merge_axes(g, nk_move_axis(g, filter, 1, 2), 0, 2), &w);
    settle_crops(g, op, x, &w);
    x = nk_convolve_volume_transposed(g, x, filter, nk_optional(op, 2), w);
    return nk_narrowed(op, from_volume(g, x, w.count));
}

/* Pooling separates, so depth is a second pass. */
static NkNode *pool(NkGraph *g, NkOnnxOp *op, NkNode *x, int kind) {
    NkGeometry w = read_geometry(op);
    bool round_up = nk_int(op, "ceil_mode", 0);
    NkWindow window = nk_window_over(&w, 1, 2);
    window.pooling = kind;
    x = to_volume(g, x);
    x = nk_as_volume(g, nk_pool(g, nk_as_images(g, x), window, round_up), x);
    if (w.count < NK_MAX_SPATIAL) return from_volume(g, x, w.count);
    w.size[1] = w.stride[1] = w.dilation[1] = 1, w.before[1] = w.after[1] = 0;
    window = nk_window_over(&w, 0, 1), window.pooling = kind;
    NkNode *y = nk_pool(g, nk_merge_axes(g, x, 2, 2), window, round_up);
    return from_volume(g, nk_split_axis(g, y, 2, nk_size(x, 2), nk_size(x, 3)), w.count);
}

/* Returns the number of spatial axes. */
static int read_slides(NkGraph *g, NkOnnxOp *op, NkSlide slides[NK_MAX_SPATIAL]) {
    NkGeometry w = read_geometry(op);
    for (int i = 0, axis = NK_MAX_SPATIAL - w.count; i < w.count; i++, axis++) {
        NkWindow window = nk_window_over(&w, axis, axis);
        slides[i] =
            nk_slide(g, &window, 0, nk_size(nk_in(op, 0), 2 + i), nk_int(op, "ceil_mode", 0));
    }
    return w.count;
}

/* Which tap of each window is the first largest. Clamping ranks every element above padding. */
static NkNode *best_taps(NkGraph *g, NkNode *x, const NkSlide *slides, int count) {
    x = x->element == NK_F64 ? nk_clamp(g, x, -DBL_MAX, INFINITY)
                             : nk_clamp(g, nk_to_float(g, x), -FLT_MAX, INFINITY);
    x = nk_merge_axes(g, nk_unfold(g, x, 2, slides, count, -INFINITY), 2 + count, count);
    return nk_collapse(g, x, NK_REDUCE_ARG_MAX, -1);
}

/* Positions in the flattened input, whose spatial axes may be in column-major order. */
static NkNode *max_positions(NkGraph *g, NkOnnxOp *op, bool column_major) {
    NkNode *x = nk_in(op, 0), *coordinates[NK_MAX_SPATIAL];
    NkSlide slides[NK_MAX_SPATIAL];
    int count = read_slides(g, op, slides), rank = 2 + count;
    NkNode *tap = best_taps(g, x, slides, count);
    for (int i = count - 1; i >= 0; tap = NK_WITH_DIM(g, DIV, tap, slides[i].size), i--) {
        NkSlide s = slides[i];
        NkNode *start = NK_WITH_DIM(g, MUL, nk_ramp(g, NK_I64, s.count, 2 + i, rank), s.stride);
        coordinates[i] =
            NK_MAP(g, ADD, NK_WITH_DIM(g, SUB, start, s.before),
                   NK_WITH_DIM(g, MUL, NK_WITH_DIM(g, REMAINDER, tap, s.size), nk_dim(s.dilation)));
    }
    NkNode *position =
        NK_WITH_DIM(g, MUL, nk_ramp(g, NK_I64, nk_size(x, 0), 0, rank), nk_size(x, 1));
    position = NK_MAP(g, ADD, position, nk_ramp(g, NK_I64, nk_size(x, 1), 1, rank));
    for (int i = 0; i < count; i++) {
        int axis = column_major ? count - 1 - i : i;
        position =
            NK_MAP(g, ADD, NK_WITH_DIM(g, MUL, position, nk_size(x, 2 + axis)), coordinates[axis]);
    }
    return position;
}

static NkNode *max_pool(NkGraph *g, NkOnnxOp *op) {
    bool column_major = nk_int(op, "storage_order", 0);
    if (nk_wants(op, 1)) nk_give(op, 1, max_positions(g, op, column_major));
    return pool(g, op, nk_in(op, 0), NK_POOL_MAX);
}

static NkNode *average_pool(NkGraph *g, NkOnnxOp *op) {
    int kind = nk_int(op, "count_include_pad", 0) ? NK_POOL_MEAN_WITH_PADDING : NK_POOL_MEAN;
    return nk_narrowed(op, pool(g, op, nk_wide_in(op, 0), kind));
}

static NkNode *lp_pool(NkGraph *g, NkOnnxOp *op) {
    NkSlide slides[NK_MAX_SPATIAL];
    double p = nk_count_attribute(op, "p", 2, 1);
    NkNode *x = NK_WITH(g, POW, NK_MAP(g, ABS, nk_real_in(op, 0)), p);
    for (int i = 0, count = read_slides(g, op, slides); i < count; i++)
        x = nk_collapse(g, nk_unfold(g, x, 2 + i, &slides[i], 1, 0), NK_REDUCE_SUM, -1);
    return nk_narrowed(op, NK_WITH(g, POW, x, 1 / p));
}

static NkNode *max_unpool(NkGraph *g, NkOnnxOp *op) {
    NkNode *x = nk_in(op, 0), *places = nk_shaped(g, nk_in(op, 1), x->shape, "the indices");
    NkShape shape = x->shape;
    if (shape.rank < 3 || !nk_ints(op, "kernel_shape").count)
        NK_INVALID(g, "it needs spatial axes and 'kernel_shape'");
    for (int i = 2; i < shape.rank; i++) {
        NkWindow w = nk_axis_window(op, i - 2, shape.rank - 2);
        shape.dims[i] = nk_dim_plus(nk_dim_times(nk_dim_plus(shape.dims[i], -1), w.stride[0]),
                                    w.size[0] - w.before[0] - w.after[0]);
    }
    if (nk_optional(op, 2)) shape = nk_shape_of(g, nk_known(op, NULL, 2));
    NkNode *zeros = nk_filled(g, x->element, &NK_SHAPE(nk_elements(&shape)), 0);
    NkDim count = nk_elements(&x->shape);
    return nk_reshape(
        g,
        nk_scatter_elements(g, zeros, NK_RESHAPE(g, places, count), NK_RESHAPE(g, x, count), 0, 0),
        &shape);
}

static NkNode *col2im(NkGraph *g, NkOnnxOp *op) {
    NkNode *x = nk_wide_in(op, 0);
    nk_integers(op, NULL, 2); // the block must be a constant
    NkShape image = nk_shape_of(g, nk_known(op, NULL, 1)),
            block = nk_shape_of(g, nk_known(op, NULL, 2));
    int count = image.rank;
    nk_require_rank(g, x, 3, "the columns");
    if (block.rank != count || !nk_is_static(&block) || 2 + 2 * count > NK_MAX_AXES)
        NK_INVALID(g, "the block needs a fixed size for each of at most %d axes",
                   NK_MAX_AXES / 2 - 1);
    NkSlide slides[NK_MAX_AXES];
    NkShape shape = {2 + 2 * count,
                     {nk_size(x, 0), nk_dim_div(nk_size(x, 1), nk_elements(&block))}};
    for (int i = 0; i < count; i++) {
        NkWindow window = nk_axis_window(op, i, count);
        window.size[0] = nk_bounded(g, block.dims[i].constant, 1, "block_shape");
        slides[i] = nk_slide(g, &window, 0, image.dims[i], false);
        shape.dims[2 + i] = slides[i].size, shape.dims[2 + count + i] = slides[i].count;
    }
    x = nk_reshape(g, x, &shape);
    for (int i = 0; i < count; i++)
        x = nk_overlap_add(g, nk_move_axis(g, x, 2 + count, 3 + i), 2 + i, slides[i],
                           image.dims[i]);
    return nk_narrowed(op, x);
}

const NkOnnxOperator nk_onnx_windows[] = {
    {"AveragePool", average_pool, 0},
    {"Col2Im", col2im, 0},
    {"Conv", conv, 0},
    {"ConvTranspose", conv_transpose, 0},
    {"LpPool", lp_pool, 0},
    {"MaxPool", max_pool, 0},
    {"MaxUnpool", max_unpool, 0},
    {0},
};
