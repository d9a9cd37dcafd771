/* The inner loops of the microcontrollers' byte kernels, in ISO C. Each core has a header with
 * these names, and a file includes one of them before any such kernel. */
#ifndef NK_CORE_H
#define NK_CORE_H

#include "kernels/micro_shape.h"

/* x * m / 2^31 with ties upward, given the low 32 bits of 2m, where m is at least 2^30. */
NK_INLINE int32_t nk_high_product(int32_t x, int32_t twice) {
    const int64_t product = (int64_t)x * twice;
    return (int32_t)((uint32_t)x + (uint32_t)(product >> 32) + ((uint32_t)product >> 31));
}

NK_INLINE uint8_t nk_saturate_byte(int32_t x) {
    return (uint8_t)(NK_UNLIKELY((uint32_t)x > 255) ? ~x >> 31 : x);
}
NK_INLINE uint8_t nk_saturate_half(int32_t x) { return nk_saturate_byte(x >> 1); }

/* Puts a run of whole quads of each pixel at position `at` of the patches. Here they are int16,
 * less the zero: [depth][pixel]. */
NK_INLINE void nk_stage_runs(const NkMicroProduct *p, ptrdiff_t at, const uint8_t *const *from,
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

/* Thumb-1 has eight registers to compute in, and RISC-V has thirty. */
#if defined(__thumb__) && !defined(__thumb2__)
enum { NK_PLAIN_ROWS = 1 };
#else
enum { NK_PLAIN_ROWS = 4 };
#endif

NK_INLINE void nk_plain_tile(const NkMicroProduct *p, const int8_t *weights, ptrdiff_t channels,
                             const int pixels, const int height, const bool direct) {
    const int flip = nk_micro_flip(p->form), zero = p->zero;
    for (ptrdiff_t c = 0; c < channels; c += height) {
        const int8_t *rows[4];
        uint32_t sums[4 * NK_MICRO_PIXELS];
        NK_UNROLL
        for (int i = 0; i < height * pixels; i++)
            sums[i] = 0,
            rows[i % height] = weights + nk_min(c + i % height, channels - 1) * p->depth;
        const uint8_t *x = p->patches;
        const int16_t *staged = p->patches;
        for (const int8_t *end = *rows + (p->depth & ~3); *rows != end;) {
            NK_UNROLL
            for (int k = 0; k < 4; k++) {
                NK_UNROLL
                for (int i = 0; i < height * pixels; i++) {
                    const int a = direct ? (x[k] ^ flip) - zero : staged[k * pixels + i / height];
                    sums[i] += (uint32_t)(a * rows[i % height][k]);
                    NK_KEEP_ORDER(sums[i]);
                }
            }
            x += 4, staged += 4 * pixels;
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

/* Sets the sums of that many channels of a depthwise layer, from `c`, whose inputs are `offset`
 * past each tap. Wide weights multiply the bytes as they are, and the others levels less the zero.
 */
NK_INLINE void nk_filter_channels(int32_t *to, const NkMicroWindow *w, ptrdiff_t offset,
                                  ptrdiff_t c, const ptrdiff_t taps, const bool wide,
                                  const bool is_signed) {
    uint32_t sums[4] = {0};
    for (ptrdiff_t tap = 0; tap < taps; tap++) {
        const uint8_t *x = w->taps[tap] + offset;
        NK_UNROLL
        for (int i = 0; i < 4; i++) {
            const int a = is_signed ? (int8_t)x[i] : x[i];
            sums[i] +=
                (uint32_t)(wide ? a * ((const int16_t *)
                                           w->weights)[c * taps +
                                                       nk_wide_place(NK_FILTER_WIDTH, i, tap, taps)]
                                : (a + 128 * is_signed - w->zero) *
                                      ((const int8_t *)w->weights)[tap * w->channels + c + i]);
        }
    }
    NK_UNROLL
    for (int i = 0; i < 4; i++) to[i] = (int32_t)sums[i];
}

#endif
