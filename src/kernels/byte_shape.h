/* What the select, pack and run steps of the byte kernels must agree on.
 *
 * A byte_conv has these operands: the output, the input, int8 weights, a table of int32 with the
 * rows below and a column for each output channel, the input's zero level, and a table of 256
 * levels or none. Any more belong to its expression, or else to its combination. */
#ifndef NK_KERNELS_BYTE_SHAPE_H
#define NK_KERNELS_BYTE_SHAPE_H

#include "kernels/band.h"

enum { NK_BYTE_COLUMNS = 3, NK_BYTE_ZERO, NK_BYTE_TABLE, NK_BYTE_OTHER };
/* A multiplier is a mantissa, or the bits of a float. Packing adds the totals of the weights. */
enum { NK_ROW_BIAS, NK_ROW_MULTIPLIER, NK_ROW_SHIFT, NK_ROW_WEIGHT_ZERO, NK_ROW_TOTAL };

/* What a convolution's sums become: a name, the method of scaling, and whether it is plain.
 * A layer that combines its levels with others has the last kind as well. */
#define NK_LEVEL_KINDS(X, ...)                                                                     \
    X(FLOAT, NK_SCALE_FLOAT, false, __VA_ARGS__)                                                   \
    X(PLAIN_FLOAT, NK_SCALE_FLOAT, true, __VA_ARGS__)                                              \
    X(FIXED, NK_SCALE_FIXED, false, __VA_ARGS__)                                                   \
    X(PLAIN_FIXED, NK_SCALE_FIXED, true, __VA_ARGS__)

#define NK_ROW(name, ...) NK_KIND_##name,
enum { NK_LEVEL_KINDS(NK_ROW, ) NK_KIND_SUMS, NK_KIND_REALS, NK_KIND_COMBINED };
#undef NK_ROW

enum {
    NK_FORM_KIND = 7,
    NK_FORM_SIGNED = 8,     /* dot products take levels less 128 */
    NK_FORM_PLANAR = 16,    /* up to four planes become pixels of four bytes */
    NK_FORM_LATE_ZERO = 32, /* the input's zero is no constant, so the bias lacks its share */
    NK_FORM_ROW_SUMS = 64,  /* the weights have zeros, which multiply the sum of each patch */
    NK_FORM_DENSE = 128,    /* a patch is one whole pixel */
    NK_FORM_WIDE = 256      /* and there is only one, for which panels join in fours */
};

/* A depthwise quad holds three rows of the window, and one more for the next row of output. */
enum { NK_QUAD_TAPS = 3 };
/* The bytes that vectors may read past the last quad. */
enum { NK_QUADS_OVERRUN = 512 };

NK_INLINE bool nk_is_byte(NkElement element) { return element == NK_I8 || element == NK_U8; }

/* What turns an operand's bytes into levels, and back. */
NK_INLINE int nk_sign_flip(const NkCall *call, int operand) {
    return nk_element(call, operand) == NK_I8 ? 0x80 : 0;
}

NK_INLINE bool nk_narrows_plainly(const NkScaling *scaling, int flip) {
    return !flip && !scaling->low && scaling->high == 255 &&
           (!scaling->zero || scaling->method == NK_SCALE_FLOAT);
}

/* A table takes levels, and then flips them itself. */
NK_INLINE int nk_product_flip(const NkCall *call) {
    return call->axes[NK_BYTE_TABLE][0].size ? 0 : nk_sign_flip(call, 0);
}

NK_INLINE ptrdiff_t nk_packed_rows(int32_t form) {
    return form & (NK_FORM_LATE_ZERO | NK_FORM_ROW_SUMS) ? NK_ROW_TOTAL + 1 : NK_ROW_WEIGHT_ZERO;
}

/* A row of a patch is `runs` runs of `taps` neighbouring pixels, each padded to `run` bytes. */
typedef struct NkByteShape {
    ptrdiff_t inputs, outputs, columns; /* in a group */
    ptrdiff_t pixel;                    /* bytes, once staged */
    ptrdiff_t runs, taps, run, depth;
} NkByteShape;

NK_INLINE NkByteShape nk_byte_shape(const NkCall *call, int32_t form) {
    const NkWindow *window = &call->layer->attributes.window;
    const bool joins = window->groups == 1 && window->dilation[1] == 1;
    NkByteShape shape;
    shape.inputs = call->axes[2][2].size, shape.outputs = call->axes[2][3].size;
    if (window->groups > 1) shape.outputs /= window->groups;
    shape.columns = nk_round_up(shape.outputs, NK_PANEL);
    shape.pixel = form & NK_FORM_PLANAR ? 4 : shape.inputs * window->groups;
    shape.runs = joins ? 1 : window->size[1], shape.taps = joins ? window->size[1] : 1;
    shape.run = nk_round_up((shape.taps - 1) * shape.pixel + shape.inputs, 4);
    shape.depth = window->size[0] * shape.runs * shape.run;
    return shape;
}

/* The input under a block of output, with room for a last quad that runs over. */
NK_INLINE ptrdiff_t nk_staged_bytes(const NkCall *call, ptrdiff_t pixel, ptrdiff_t rows,
                                    ptrdiff_t pixels) {
    return 4 + pixel * nk_length(nk_window_input(call, 0, (NkSpan){0, rows})) *
                   nk_length(nk_window_input(call, 1, (NkSpan){0, pixels}));
}

/* The most output rows, at least one, whose input fits in `bytes`. */
NK_INLINE ptrdiff_t nk_staged_rows(const NkCall *call, ptrdiff_t pixel, ptrdiff_t bytes,
                                   ptrdiff_t pixels) {
    ptrdiff_t one = nk_staged_bytes(call, pixel, 1, pixels);
    return 1 + nk_max(bytes - one, 0) / nk_max(nk_staged_bytes(call, pixel, 2, pixels) - one, 1);
}

NK_INLINE ptrdiff_t nk_quads_down(const NkWindow *window) {
    return nk_div_up(window->size[0], NK_QUAD_TAPS);
}

NK_INLINE int nk_rows_per_quad(const NkWindow *window) {
    return 1 + (window->stride[0] == window->dilation[0]);
}

/* The channels repeat after the last, so that a vector can start at any. */
NK_INLINE ptrdiff_t nk_depthwise_columns(ptrdiff_t channels) {
    return nk_round_up(channels, NK_PANEL) + (channels % NK_PANEL ? NK_PANEL : 0);
}

/* Four panels. Winograd also packs this many columns together. */
enum { NK_WIDE_PANEL = 64 };

/* Columns after the last whole wide panel have ordinary ones. */
NK_INLINE bool nk_is_in_wide_panel(const NkCall *call, ptrdiff_t column) {
    return call->layer->plan.form & NK_FORM_WIDE &&
           (column | (NK_WIDE_PANEL - 1)) < call->axes[2][3].size;
}

/* An odd number of cache lines keeps the points of a tile out of each other's sets. */
NK_INLINE ptrdiff_t nk_point_bytes(ptrdiff_t tiles, ptrdiff_t depth) {
    return nk_round_up(tiles * depth, 64) | 64;
}

#endif
