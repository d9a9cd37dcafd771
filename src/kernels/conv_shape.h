/* Sizes that a convolution's select, pack and run steps must agree on. */
#ifndef NK_KERNELS_CONV_SHAPE_H
#define NK_KERNELS_CONV_SHAPE_H

#include "kernels/band.h"

/* With few output channels, `fold` neighbouring pixels become one pixel with `fold` times the
 * channels, under a wider filter. The vectors then run along the width. */
typedef struct NkConvShape {
    ptrdiff_t inputs, outputs; /* channels in a group */
    ptrdiff_t fold, width, stride;
    ptrdiff_t columns, depth; /* of a group's packed weights */
} NkConvShape;

NK_INLINE NkConvShape nk_conv_shape(const NkCall *call, ptrdiff_t fold) {
    const NkWindow *window = &call->layer->attributes.window;
    NkConvShape shape = {call->axes[2][2].size, call->axes[2][3].size, fold, 0, 0, 0, 0};
    if (window->groups > 1) shape.outputs /= window->groups;
    shape.width = window->size[1] + (fold - 1) * window->stride[1];
    shape.stride = fold * window->stride[1];
    shape.columns = nk_round_up(fold * shape.outputs, NK_PANEL);
    shape.depth = window->size[0] * shape.width * shape.inputs;
    return shape;
}

/* The floats of scratch for a block of output: its folded results, and its padded input. */
NK_INLINE ptrdiff_t nk_folded_floats(const NkConvShape *shape, ptrdiff_t rows, ptrdiff_t pixels) {
    return shape->fold > 1
               ? rows * nk_round_up(nk_round_up(pixels, shape->fold) * shape->outputs, NK_PANEL)
               : 0;
}

NK_INLINE ptrdiff_t nk_conv_floats(const NkCall *call, const NkConvShape *shape, ptrdiff_t rows,
                                   ptrdiff_t pixels) {
    NkSpan down = nk_window_input(call, 0, (NkSpan){0, rows});
    NkSpan across = nk_window_input(
        call, 1, (NkSpan){0, shape->fold > 1 ? nk_round_up(pixels, shape->fold) : pixels});
    ptrdiff_t channels = shape->inputs * call->layer->attributes.window.groups;
    return nk_folded_floats(shape, rows, pixels) + nk_length(down) * nk_length(across) * channels;
}

/* The most output rows, at least one, whose block fits in `floats`. */
NK_INLINE ptrdiff_t nk_conv_rows(const NkCall *call, const NkConvShape *shape, ptrdiff_t floats,
                                 ptrdiff_t pixels) {
    ptrdiff_t one = nk_conv_floats(call, shape, 1, pixels);
    return 1 + nk_max(floats - one, 0) / nk_max(nk_conv_floats(call, shape, 2, pixels) - one, 1);
}

/* The outputs along an axis for which a tap falls inside the image. */
NK_INLINE NkSpan nk_tap_outputs(const NkCall *call, int axis, ptrdiff_t tap) {
    const NkWindow *window = &call->layer->attributes.window;
    ptrdiff_t start = tap * window->dilation[axis] - nk_padding(call, axis).begin,
              stride = window->stride[axis];
    ptrdiff_t end = nk_min(nk_div_up(nk_max(nk_extent(call, 1, axis, 0) - start, 0), stride),
                           nk_extent(call, 0, axis, 0));
    return (NkSpan){nk_min(nk_div_up(nk_max(-start, 0), stride), end), end};
}

/* The most output channels that dot products serve. */
enum { NK_MOST_DOTS = 3 };

#define NK_ROOT_2 1.41421356f

/* Winograd and Toom-Cook multiply this many output channels at a time. */
enum { NK_WINOGRAD_COLUMNS = 64, NK_TOOM_POINTS = 8 };

/* A tile of 6 takes up to 3 taps, and one of 5 takes 4. One of 4 takes any number, in pieces of 4
 * and a last of 5. */
NK_INLINE int nk_toom_tile(ptrdiff_t taps) { return taps <= 3 ? 6 : taps == 4 ? 5 : 4; }

NK_INLINE ptrdiff_t nk_toom_pieces(const NkWindow *window, int m) {
    return nk_div_up(window->size[1] - 1, m);
}

/* One more panel keeps the matrices of a Winograd tile out of each other's cache sets. */
NK_INLINE ptrdiff_t nk_winograd_matrix(ptrdiff_t tiles, ptrdiff_t channels) {
    return (tiles * nk_round_up(channels, NK_PANEL)) | NK_PANEL;
}

#endif
