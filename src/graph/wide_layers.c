/* Layers on float64 and wide integers, composed from operators that take any type. */
#include "graph/compose.h"
#include "kernels/band.h"

/* [H, W, C, outputs] to [groups, H, W, C, outputs / groups]. */
static NkNode *grouped_filter(NkGraph *g, NkNode *filter, NkDim groups) {
    return nk_move_axis(g, nk_split_into(g, filter, 3, groups), 3, 0);
}

NkNode *nk_wide_conv(NkGraph *g, NkNode *x, NkNode *filter, const NkWindow *window,
                     NkMultiply multiply) {
    NkDim groups = nk_dim(window->groups);
    NkSlide slides[] = {nk_slide(g, window, 0, nk_size(x, NK_HEIGHT), false),
                        nk_slide(g, window, 1, nk_size(x, NK_WIDTH), false)};
    NkNode *taps = nk_unfold(g, nk_split_into(g, x, NK_CHANNELS, groups), NK_HEIGHT, slides, 2, 0);
    taps = nk_transpose(g, taps, NK_AXES(3, 0, 1, 2, 5, 6, 4));
    NkNode *y = multiply(g, nk_merge_axes(g, nk_merge_axes(g, taps, 4, 3), 1, 3),
                         nk_merge_axes(g, grouped_filter(g, filter, groups), 1, 3));
    return NK_RESHAPE(g, nk_move_axis(g, y, 0, 1), nk_size(x, 0), slides[0].count, slides[1].count,
                      nk_size(filter, 3));
}

NkNode *nk_wide_conv_transpose(NkGraph *g, NkNode *x, NkNode *filter, const NkWindow *window,
                               const NkShape *shape) {
    NkDim groups = nk_dim(window->groups);
    NkNode *pixels = nk_move_axis(g, nk_split_into(g, nk_merge_axes(g, x, 0, 3), 1, groups), 1, 0);
    filter = nk_move_axis(g, grouped_filter(g, filter, groups), 3, 1);
    NkNode *y = NK_RESHAPE(g, nk_matmul(g, pixels, nk_merge_axes(g, filter, 2, 3)), groups,
                           nk_size(x, 0), nk_size(x, 1), nk_size(x, 2), nk_size(filter, 2),
                           nk_size(filter, 3), nk_size(filter, 4));
    y = nk_transpose(g, y, NK_AXES(1, 4, 2, 5, 3, 0, 6));
    for (int i = 0; i < 2; i++) {
        NkSlide slide = {nk_dim(window->size[i]), nk_dim(window->stride[i]),
                         nk_dim(window->before[i]), nk_size(x, NK_HEIGHT + i), window->dilation[i]};
        y = nk_overlap_add(g, y, NK_HEIGHT + i, slide, shape->dims[NK_HEIGHT + i]);
    }
    return nk_merge_axes(g, y, NK_CHANNELS, 2);
}

/* How many taps each window's mean divides by. What overhangs the padding never counts. */
static NkNode *counted_taps(NkGraph *g, const NkWindow *window, int axis, NkSlide slide,
                            NkDim size) {
    if (window->pooling == NK_POOL_MEAN_WITH_PADDING) {
        if (window->padding) return nk_scalar(g, NK_F64, window->size[axis]);
        size = nk_dim_plus(nk_dim_add(size, slide.before), window->after[axis]);
        slide.before = nk_dim(0);
    }
    NkNode *taps = nk_unfold(g, nk_filled(g, NK_F64, &NK_SHAPE(size), 1), 0, &slide, 1, 0);
    return nk_along(g, NK_WITH(g, MAX, nk_collapse(g, taps, NK_REDUCE_SUM, 1), 1), NK_HEIGHT + axis,
                    4);
}

NkNode *nk_wide_pool(NkGraph *g, NkNode *x, const NkWindow *window, bool round_up) {
    bool maximum = window->pooling == NK_POOL_MAX;
    for (int i = 0; i < 2; i++) {
        NkDim size = nk_size(x, NK_HEIGHT + i);
        NkSlide slide = nk_slide(g, window, i, size, round_up);
        x = nk_collapse(g, nk_unfold(g, x, NK_HEIGHT + i, &slide, 1, maximum ? -INFINITY : 0),
                        maximum ? NK_REDUCE_MAX : NK_REDUCE_SUM, -1);
        if (!maximum) x = NK_MAP(g, DIV, x, counted_taps(g, window, i, slide, size));
    }
    return x;
}

NkNode *nk_wide_softmax(NkGraph *g, NkNode *x, NkLines lines) {
    unsigned axes = (unsigned)lines.axes;
    x = NK_MAP(g, SUB, x, nk_reduce_axes(g, x, NK_REDUCE_MAX, axes));
    NkNode *powers = NK_MAP(g, EXP, x);
    if (!lines.logarithm)
        return NK_MAP(g, DIV, powers, nk_reduce_axes(g, powers, NK_REDUCE_SUM, axes));
    // The maxima are summed apart, since their ones would swallow a small remainder.
    NkNode *ones = NK_WITH(g, EQUAL, x, 0);
    NkNode *rest =
        NK_MAP(g, ADD, nk_reduce_axes(g, NK_MAP(g, SUB, powers, ones), NK_REDUCE_SUM, axes),
               NK_WITH(g, SUB, nk_reduce_axes(g, ones, NK_REDUCE_SUM, axes), 1));
    return NK_MAP(g, SUB, x, NK_MAP(g, LOG1P, rest));
}

NkNode *nk_wide_normalize(NkGraph *g, NkNode *x, NkLines lines) {
    unsigned axes = (unsigned)lines.axes;
    if (!lines.keep_mean) x = NK_MAP(g, SUB, x, nk_reduce_axes(g, x, NK_REDUCE_MEAN, axes));
    NkNode *variance = nk_reduce_axes(g, NK_MAP(g, MUL, x, x), NK_REDUCE_MEAN, axes);
    return NK_MAP(g, DIV, x, NK_MAP(g, SQRT, NK_WITH(g, ADD, variance, lines.epsilon)));
}
