/* What the select, pack and run steps of the microcontrollers' byte kernels must agree on. These
 * kernels use integers alone, and little stack.
 *
 * Packed: a bias for each output; a multiplier and then an int8 shift, for each or for all; any
 * zeros of the weights; and the weights. A layer that is not packed reads the same from its
 * operands. */
#ifndef NK_KERNELS_MICRO_SHAPE_H
#define NK_KERNELS_MICRO_SHAPE_H

#include "kernels/byte_shape.h"

/* A block of sums has a row of this length for each pixel. */
enum { NK_MICRO_PIXELS = 3, NK_MICRO_CHANNELS = 32 };

/* Each alternative has a flag of its own, so that a model is spared the code of the others. */
enum {
    NK_MICRO_ROWS = 1 << 0,    /* int8 weights: [output][depth], or for depthwise [tap][channel] */
    NK_MICRO_PAIRS = 1 << 1,   /* int16 of 256 * odd output + even output: [output / 2][depth] */
    NK_MICRO_WIDE = 1 << 2,    /* depthwise int16, at nk_wide_place */
    NK_MICRO_DIRECT = 1 << 3,  /* one pixel is the only patch, and is read in place */
    NK_MICRO_STAGED = 1 << 4,  /* patches go to scratch, as the core multiplies them */
    NK_MICRO_GATHERS = 1 << 5, /* by way of bytes, since their runs are not whole quads */
    NK_MICRO_UNIFORM = 1 << 6, /* a direct layer's outputs share a multiplier */
    NK_MICRO_WEIGHT_ZEROS = 1 << 7,
    NK_MICRO_SIGNED = 1 << 8, /* the input is int8 */
    NK_MICRO_UNSIGNED = 1 << 9,
    NK_MICRO_RECTIFIED = 1 << 10, /* fixed scaling to all the levels of uint8, with a zero of 0 */
    NK_MICRO_SATURATED = 1 << 11, /* the same with any zero, and either type */
    NK_MICRO_AS_FLOAT = 1 << 12,  /* something is scaled as float32 would be */
    NK_MICRO_IN_PLACE = 1 << 13,  /* it is not packed */
    NK_MICRO_UNROLLED = 1 << 14,  /* speed matters more than size */
    NK_MICRO_SINGLES = 1 << 15,   /* it may have blocks of one pixel, */
    NK_MICRO_DOUBLES = 1 << 16,   /* of two, */
    NK_MICRO_TRIPLES = 1 << 17,   /* and of three */
    NK_MICRO_FINISHES = 1 << 18   /* with a table or a combination */
};

#ifndef NK_MICRO_FORMS
#define NK_MICRO_FORMS (-1)
#endif
#define NK_MICRO_HAS(form, flag) ((NK_MICRO_FORMS & NK_MICRO_##flag & (form)) != 0)
#define NK_MICRO_BUILDS(flag) NK_MICRO_HAS(-1, flag)

/* The 16-bit cores take each quad in the order 0, 2, 1, 3, which is how bytes widen in pairs. */
NK_INLINE ptrdiff_t nk_in_quad_order(ptrdiff_t k) { return (k & ~3) | (k & 1) << 1 | (k & 2) >> 1; }

/* [channel / width][tap][width], where the width is the core's: a quad, or eight in plain order. */
NK_INLINE ptrdiff_t nk_wide_place(ptrdiff_t width, ptrdiff_t channel, ptrdiff_t tap,
                                  ptrdiff_t taps) {
    const ptrdiff_t lane = channel & (width - 1);
    return (channel - lane) * taps + tap * width + (width == 4 ? nk_in_quad_order(lane) : lane);
}

NK_INLINE ptrdiff_t nk_whole_quads(ptrdiff_t count) { return (count + 3) & ~3; }

/* In int32, from the start of the packed layer. */
typedef struct NkMicroPlaces {
    ptrdiff_t shifts, zeros, weights;
} NkMicroPlaces;

NK_INLINE NkMicroPlaces nk_micro_places(int32_t form, ptrdiff_t outputs) {
    const ptrdiff_t scales = form & NK_MICRO_UNIFORM ? 1 : outputs,
                    zeros = outputs + scales +
                            (NK_MICRO_HAS(form, IN_PLACE) ? scales : (scales + 3) >> 2);
    return (NkMicroPlaces){outputs + scales, zeros,
                           zeros + (form & NK_MICRO_WEIGHT_ZEROS ? outputs : 0)};
}

/* A product of a block of patches by the weights of some outputs. */
typedef struct NkMicroProduct {
    int32_t *sums;
    void *patches;
    ptrdiff_t depth;
    int32_t form;
    int zero; /* the input's level */
} NkMicroProduct;

/* The same for a depthwise layer: where each tap of a window starts. */
typedef struct NkMicroWindow {
    const uint8_t **taps;
    ptrdiff_t count, channels;
    const void *weights;
    int32_t form;
    int zero;
} NkMicroWindow;

/* Nine taps are unrolled. */
#define NK_FOR_TAPS(i, count, step)                                                                \
    if (NK_IS_KNOWN(count) && (count) == 9) {                                                      \
        NK_UNROLL                                                                                  \
        for (ptrdiff_t i = 0; (i) < 9; (i)++) step;                                                \
    } else {                                                                                       \
        for (ptrdiff_t i = 0; (i) < (count); (i)++) step;                                          \
    }

/* How sums become levels. The steps are from one output to the next, and may be zero. */
typedef struct NkMicroScales {
    const int32_t *biases, *multipliers;
    const int8_t *shifts;
    ptrdiff_t step, shift_step;
    const NkScaling *scaling;
    int flip;
} NkMicroScales;

NK_INLINE int nk_micro_flip(int32_t form) { return NK_MICRO_HAS(form, SIGNED) ? 0x80 : 0; }

#endif
