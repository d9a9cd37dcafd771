/* Convolution and pooling over one, two or three axes, all through the two-dimensional core. */
#include "import/onnx/operator.h"

enum { MAX_SPATIAL = 3, LIMIT = 1 << 24 };

/* Axes are depth, height and width. Fewer spatial axes leave the first ones at size one. */
typedef struct Geometry {
    int count;
    int32_t size[MAX_SPATIAL], stride[MAX_SPATIAL], dilation[MAX_SPATIAL], before[MAX_SPATIAL],
        after[MAX_SPATIAL];
    int padding, groups;
} Geometry;

static int32_t bounded(NkGraph *g, int64_t value, int64_t least, const char *name) {
    if (value < least || value > LIMIT)
        NK_INVALID(g, "'%s' has %lld, which is out of range", name, (long long)value);
    return (int32_t)value;
}

/* Reads part `part` of `parts` of an attribute that has a value for each spatial axis. */
static void read_axes(NkOnnxOp *op, const char *name, int count, int part, int parts,
                      int32_t *values, int32_t fallback) {
    NkIntegers given = nk_ints(op, name);
    if (given.count && given.count != parts * count)
        NK_INVALID(op->g, "'%s' must have %d values", name, parts * count);
    for (int i = 0; i < MAX_SPATIAL; i++) {
        int axis = i - (MAX_SPATIAL - count);
        values[i] = axis >= 0 && given.count
                        ? bounded(op->g, given.items[part * count + axis], fallback, name)
                        : fallback;
    }
}

static Geometry read_geometry(NkOnnxOp *op) {
    enum { NOT_SET, SAME_UPPER, SAME_LOWER, VALID };
    Geometry w = {.count = nk_in(op, 0)->shape.rank - 2,
                  .padding = nk_choice(op, "auto_pad", "NOTSET SAME_UPPER SAME_LOWER VALID"),
                  .groups = bounded(op->g, nk_int(op, "group", 1), 1, "group")};
    if (w.count < 1 || w.count > MAX_SPATIAL)
        NK_UNSUPPORTED(op->g, "it needs from 1 to %d spatial axes", MAX_SPATIAL);
    read_axes(op, "kernel_shape", w.count, 0, 1, w.size, 1);
    read_axes(op, "strides", w.count, 0, 1, w.stride, 1);
    read_axes(op, "dilations", w.count, 0, 1, w.dilation, 1);
    read_axes(op, "pads", w.count, 0, 2, w.before, 0);
    read_axes(op, "pads", w.count, 1, 2, w.after, 0);
    for (int i = 0; i < MAX_SPATIAL && w.padding; i++) w.before[i] = w.after[i] = 0;
    if (w.padding == VALID) w.padding = NOT_SET;
    return w;
}

static NkWindow window_over(const Geometry *w, int height, int width) {
    return (NkWindow){{w->size[height], w->size[width]},
                      {w->stride[height], w->stride[width]},
                      {w->dilation[height], w->dilation[width]},
                      {w->before[height], w->before[width]},
                      {w->after[height], w->after[width]},
                      w->padding,
                      w->groups,
                      0};
}

/* [N, C, ...] to [N, D, H, W, C], and back. */
static NkNode *to_volume(NkGraph *g, NkNode *x) {
    while (x->shape.rank < 2 + MAX_SPATIAL) x = nk_unsqueeze(g, x, 2);
    return nk_move_axis(g, x, 1, -1);
}

static NkNode *from_volume(NkGraph *g, NkNode *x, int count) {
    return nk_squeeze(g, nk_move_axis(g, x, -1, 1), ((1u << (MAX_SPATIAL - count)) - 1) << 2);
}

static NkNode *as_images(NkGraph *g, NkNode *volume) { return nk_merge_axes(g, volume, 0, 2); }
static NkNode *as_volume(NkGraph *g, NkNode *images, const NkNode *like) {
    return nk_split_axis(g, images, 0, nk_size(like, 0), nk_size(like, 1));
}

typedef NkNode *(*Convolve)(NkGraph *g, NkNode *x, NkNode *filter, NkNode *bias, NkWindow window);

/* One two-dimensional convolution for each tap in depth. The filter is [D, H, W, C, outputs]. */
static NkNode *convolve_volume(NkGraph *g, Convolve convolve, NkNode *x, NkNode *filter,
                               NkNode *bias, const Geometry *w) {
    int64_t taps = w->size[0], reach = (taps - 1) * w->dilation[0] + 1;
    NkDim depth = nk_size(x, 1), before = nk_dim(w->before[0]), after = nk_dim(w->after[0]);
    if (w->padding) {
        NkDim last =
            nk_dim_times(nk_dim_plus(nk_dim_div_up(depth, w->stride[0]), -1), w->stride[0]);
        NkDim total = nk_dim_max(nk_dim_sub(nk_dim_plus(last, reach), depth), nk_dim(0));
        before = nk_dim_div(nk_dim_plus(total, w->padding == NK_PAD_SAME_LOWER), nk_dim(2)),
        after = nk_dim_sub(total, before);
    }
    x = nk_pad(g, x, 1, before, after, NK_PAD_CONSTANT, nk_like(g, x, 0));
    NkDim count =
        nk_dim_plus(nk_dim_div(nk_dim_plus(nk_size(x, 1), -reach), nk_dim(w->stride[0])), 1);
    NkNode *sum = NULL, *part = x;
    for (int64_t tap = 0; tap < taps; tap++) {
        part = nk_slice(g, x, 1, nk_dim(tap * w->dilation[0]), count, w->stride[0]);
        NkNode *y = convolve(g, as_images(g, part), nk_pick(g, filter, 0, nk_dim(tap)),
                             tap ? NULL : bias, window_over(w, 1, 2));
        sum = tap ? NK_MAP(g, ADD, y, sum) : y;
    }
    return as_volume(g, sum, part);
}

static NkNode *read_filter(NkGraph *g, NkOnnxOp *op, NkNode *filter, Geometry *w) {
    if (filter->shape.rank != w->count + 2) NK_INVALID(g, "the filter must have the input's rank");
    if (!nk_is_static(&filter->shape))
        NK_UNSUPPORTED(g, "a filter's shape must be fixed; set it with --shape");
    filter = nk_move_axis(g, to_volume(g, filter), 0, -1);
    for (int i = 0; i < MAX_SPATIAL; i++) {
        if (nk_ints(op, "kernel_shape").count)
            nk_require_equal(g, nk_dim(w->size[i]), nk_size(filter, i), "a size in 'kernel_shape'");
        w->size[i] = bounded(g, nk_size(filter, i).constant, 1, "the filter");
    }
    return filter;
}

static NkNode *conv(NkGraph *g, NkOnnxOp *op) {
    Geometry w = read_geometry(op);
    NkNode *filter = read_filter(g, op, nk_in(op, 1), &w);
    return from_volume(
        g, convolve_volume(g, nk_conv, to_volume(g, nk_in(op, 0)), filter, nk_optional(op, 2), &w),
        w.count);
}

/* Turns the output's padding and wanted size into plain crops. */
static void settle_crops(NkGraph *g, NkOnnxOp *op, const NkNode *x, Geometry *w) {
    int32_t extra[MAX_SPATIAL];
    NkIntegers wanted = nk_ints(op, "output_shape");
    if (wanted.count && wanted.count != w->count && wanted.count != w->count + 2)
        NK_INVALID(g, "'output_shape' must have %d values", w->count);
    read_axes(op, "output_padding", w->count, 0, 1, extra, 0);
    for (int i = MAX_SPATIAL - w->count; i < MAX_SPATIAL; i++) {
        NkDim size = nk_size(x, 1 + i),
              full = nk_dim_plus(nk_dim_times(nk_dim_plus(size, -1), w->stride[i]),
                                 (int64_t)(w->size[i] - 1) * w->dilation[i] + 1 + extra[i]);
        NkDim total =
            nk_dim_sub(full, wanted.count ? nk_dim(wanted.items[wanted.count - MAX_SPATIAL + i])
                                          : nk_dim_times(size, w->stride[i]));
        if (total.sum)
            NK_UNSUPPORTED(g, "'output_shape' needs a fixed input size; set it with --shape");
        if (wanted.count || w->padding) {
            int32_t crop = bounded(g, total.constant, -LIMIT, "output_shape");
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
    Geometry w = read_geometry(op);
    NkNode *x = to_volume(g, nk_in(op, 0)), *filter = nk_in(op, 1);
    if (filter->shape.rank < 3) NK_INVALID(g, "the filter must have the input's rank");
    filter = nk_split_axis(g, filter, 0, nk_dim(w.groups),
                           nk_dim_div(nk_size(filter, 0), nk_dim(w.groups)));
    filter = read_filter(g, op, nk_merge_axes(g, nk_move_axis(g, filter, 1, 2), 0, 2), &w);
    settle_crops(g, op, x, &w);
    // In depth, this is a convolution by the flipped filter over the input with zeros inserted.
    x = nk_pad(g, nk_unsqueeze(g, x, 2), 2, nk_dim(0), nk_dim(w.stride[0] - 1), NK_PAD_CONSTANT,
               nk_like(g, x, 0));
    int32_t span = bounded(g, (int64_t)(w.size[0] - 1) * w.dilation[0], 0, "dilations");
    w.before[0] = span - w.before[0], w.after[0] = span - w.after[0] - (w.stride[0] - 1),
    w.stride[0] = 1;
    filter = nk_slice(g, filter, 0, nk_dim(w.size[0] - 1), nk_dim(w.size[0]), -1);
    return from_volume(g,
                       convolve_volume(g, nk_conv_transpose, nk_merge_axes(g, x, 1, 2), filter,
                                       nk_optional(op, 2), &w),
                       w.count);
}

/* Pooling separates, so depth is a second pass. */
static NkNode *pool(NkGraph *g, NkOnnxOp *op, NkNode *x, int kind) {
    Geometry w = read_geometry(op);
    bool round_up = nk_int(op, "ceil_mode", 0);
    NkWindow window = window_over(&w, 1, 2);
    window.pooling = kind;
    x = to_volume(g, x);
    x = as_volume(g, nk_pool(g, as_images(g, x), window, round_up), x);
    if (w.count < MAX_SPATIAL) return from_volume(g, x, w.count);
    w.size[1] = w.stride[1] = w.dilation[1] = 1, w.before[1] = w.after[1] = 0;
    window = window_over(&w, 0, 1), window.pooling = kind;
    NkNode *y = nk_pool(g, nk_merge_axes(g, x, 2, 2), window, round_up);
    return from_volume(g, nk_split_axis(g, y, 2, nk_size(x, 2), nk_size(x, 3)), w.count);
}

static NkNode *max_pool(NkGraph *g, NkOnnxOp *op) {
    nk_attribute(op, "storage_order"); // of the indices only
    return pool(g, op, nk_in(op, 0), NK_POOL_MAX);
}

static NkNode *average_pool(NkGraph *g, NkOnnxOp *op) {
    return pool(g, op, nk_in(op, 0),
                nk_int(op, "count_include_pad", 0) ? NK_POOL_MEAN_WITH_PADDING : NK_POOL_MEAN);
}

const NkOnnxOperator nk_onnx_windows[] = {
    {"AveragePool", average_pool, 0},
    {"Conv", conv, 0},
    {"ConvTranspose", conv_transpose, 0},
    {"MaxPool", max_pool, 0},
    {0},
};
