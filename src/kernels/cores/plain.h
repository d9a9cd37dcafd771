/* The inner loops of the microcontrollers' byte kernels, in ISO C. Each core has a header with
 * these names, and a file includes one of them before any such kernel. */
#ifndef NK_CORE_H
#define NK_CORE_H

#include "kernels/micro_shape.h"

#if defined(__thumb__) && !defined(__thumb2__)
#define NK_IS_THUMB_1 1
#else
#define NK_IS_THUMB_1 0
#endif

/* x * m / 2^31 with ties upward, given the low 32 bits of 2m, where m is at least 2^30. */
NK_INLINE int32_t nk_high_product(int32_t x, int32_t twice) {
#if NK_IS_THUMB_1 /* which multiplies only to 32 bits */
    const uint32_t low = (uint16_t)x, by = (uint16_t)twice, above = (uint32_t)twice >> 16;
    const int32_t high = x >> 16, middle = high * (int32_t)by + (int32_t)(low * by >> 16);
    const uint32_t rest = low * above + (uint16_t)middle + 0x8000;
    return (int32_t)((uint32_t)high * above + (uint32_t)(middle >> 16) + (rest >> 16));
#else
    const int64_t product = (int64_t)x * twice;
    return (int32_t)((uint32_t)x + (uint32_t)(product >> 32) + ((uint32_t)product >> 31));
#endif
}

NK_INLINE uint8_t nk_saturate_byte(int32_t x) {
    return (uint8_t)(NK_UNLIKELY((uint32_t)x > 255) ? ~x >> 31 : x);
}
NK_INLINE uint8_t nk_saturate_half(int32_t x) { return nk_saturate_byte(x >> 1); }

/* Puts a run of whole quads of each pixel at position `at` of the patches. Here they are int16,
 * less the zero: [depth][pixel]. */
NK_INLINE void nk_stage_quads(const NkMicroProduct *p, ptrdiff_t at, const uint8_t *const *from,
                              ptrdiff_t count, const int pixels) {
    const int flip = nk_micro_flip(p->form), zero = p->zero;
    for (int i = 0; i < pixels; i++) {
        int16_t *to = (int16_t *)p->patches + at * pixels + i;
        for (const uint8_t *x = from[i], *end = x + count; x != end; x += 4) {
            NK_UNROLL
            for (int k = 0; k < 4; k++, to += pixels) *to = (int16_t)((x[k] ^ flip) - zero);
        }
    }
}

/* What the weight at position k multiplies. */
NK_INLINE int nk_staged_at(const NkMicroProduct *p, int pixels, int pixel, ptrdiff_t k) {
    return ((const int16_t *)p->patches)[k * pixels + pixel];
}

/* The sum of those, over the whole quads. */
NK_INLINE uint32_t nk_staged_total(const NkMicroProduct *p, int pixels, int pixel) {
    uint32_t total = 0;
    for (ptrdiff_t k = 0; k < (p->depth & ~3); k++)
        total += (uint32_t)nk_staged_at(p, pixels, pixel, k);
    return total;
}

/* Thumb-1 has eight registers to compute in, and RISC-V has thirty. */
enum { NK_PLAIN_ROWS = NK_IS_THUMB_1 ? 1 : 4 };

NK_INLINE void nk_plain_step(uint32_t *sums, const void *patches, const int8_t *const *rows, int k,
                             int flip, int zero, const int pixels, const int height,
                             const bool direct) {
    int weights[4];
    NK_UNROLL
    for (int r = 0; r < height; r++) weights[r] = (int)rows[r][k];
    NK_UNROLL
    for (int i = 0; i < pixels; i++) {
        int x = direct ? (((const uint8_t *)patches)[k] ^ flip) - zero
                       : ((const int16_t *)patches)[k * pixels + i];
        NK_KEEP_ORDER(x);
        NK_UNROLL
        for (int r = 0; r < height; r++) {
            sums[i * height + r] += (uint32_t)(x * weights[r]);
            NK_KEEP_ORDER(sums[i * height + r]);
        }
    }
}

NK_INLINE void nk_plain_tile(const NkMicroProduct *p, const int8_t *weights, ptrdiff_t channels,
                             const int pixels, const int height, const bool direct) {
    const int flip = nk_micro_flip(p->form), zero = p->zero;
    for (ptrdiff_t c = 0; c < channels; c += height) {
        const int8_t *rows[4];
        const char *x = p->patches;
        uint32_t sums[4 * NK_MICRO_PIXELS];
        NK_UNROLL
        for (int i = 0; i < height * pixels; i++)
            sums[i] = 0,
            rows[i % height] = weights + nk_min(c + i % height, channels - 1) * p->depth;
        for (const int8_t *end = *rows + (p->depth & ~3); *rows != end;
             x += direct ? 4 : 8 * pixels) {
            NK_KEEP_ORDER(x); // also keeps GCC from unrolling this loop in place of the next
            NK_UNROLL
            for (int k = 0; k < 4; k++)
                nk_plain_step(sums, x, rows, k, flip, zero, pixels, height, direct);
            NK_UNROLL
            for (int r = 0; r < height; r++) rows[r] += 4;
        }
        NK_UNROLL
        for (int i = 0; i < height * pixels; i++)
            p->sums[i / height * NK_MICRO_CHANNELS + c + i % height] = (int32_t)sums[i];
    }
}

/* Sets the sums of some outputs, over whole quads of the depth at least. May set up to three more.
 * Returns how much of the depth it took. */
NK_INLINE ptrdiff_t nk_multiply_staged(const NkMicroProduct *p, const int8_t *weights,
                                       ptrdiff_t channels, const int pixels) {
    nk_plain_tile(p, weights, channels, pixels, NK_PLAIN_ROWS, false);
    return p->depth & ~3;
}

/* The same, where the one patch is the input itself and has whole quads. */
NK_INLINE void nk_multiply_direct(const NkMicroProduct *p, const int8_t *weights,
                                  ptrdiff_t channels) {
    nk_plain_tile(p, weights, channels, 1, NK_PLAIN_ROWS > 1 ? 4 : 2, true);
}

enum { NK_FILTER_WIDTH = 4 };

NK_INLINE void nk_filter_tap(uint32_t *sums, const uint8_t *x, const void *weights, int zero,
                             const bool wide, const bool is_signed) {
    NK_UNROLL
    for (int i = 0; i < 4; i++) {
        const int a = is_signed ? (int8_t)x[i] : x[i];
        sums[i] += (uint32_t)(wide ? a * ((const int16_t *)weights)[nk_in_quad_order(i)]
                                   : (a + 128 * is_signed - zero) * ((const int8_t *)weights)[i]);
        NK_KEEP_ORDER(sums[i]);
    }
}

/* Sets the sums of that many channels of a depthwise layer, whose inputs are `offset` past each
 * tap, and moves on to the next weights. Wide ones multiply the bytes as they are, and the others
 * levels less the zero. */
NK_INLINE void nk_filter_channels(int32_t *to, const NkMicroWindow *w, ptrdiff_t offset,
                                  const char **next, const ptrdiff_t taps, const bool wide,
                                  const bool is_signed) {
    const char *weights = *next;
    const ptrdiff_t step = wide ? 2 * NK_FILTER_WIDTH : w->channels;
    uint32_t sums[4] = {0};
    NK_FOR_TAPS(
        i, taps,
        nk_filter_tap(sums, w->taps[i] + offset, weights + i * step, w->zero, wide, is_signed))
    *next += wide ? taps * step : NK_FILTER_WIDTH;
    NK_UNROLL
    for (int i = 0; i < 4; i++) to[i] = (int32_t)sums[i];
}

#endif
