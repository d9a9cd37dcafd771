/* The inner loops for the DSP instructions of Cortex-M4 and M7, which multiply pairs of int16.
 * cores/plain.h documents each function. Other CPUs get the instructions in C, so that firmware can
 * be tested on them. */
#ifndef NK_CORE_H
#define NK_CORE_H

#include "kernels/micro_shape.h"

#if defined(__ARM_FEATURE_DSP) && defined(__thumb2__) && defined(__GNUC__)
#define NK_HAS_DSP 1
#define NK_DSP(name, instruction, meaning)                                                         \
    NK_INLINE uint32_t name(uint32_t a, uint32_t b, uint32_t c) {                                  \
        uint32_t result;                                                                           \
        __asm__(instruction : "=r"(result) : "r"(a), "r"(b), "r"(c));                              \
        return result;                                                                             \
    }
#else
#define NK_HAS_DSP 0
#define NK_DSP(name, instruction, meaning)                                                         \
    NK_INLINE uint32_t name(uint32_t a, uint32_t b, uint32_t c) {                                  \
        return (void)b, (void)c, (uint32_t)(meaning);                                              \
    }
#endif

#define NK_LOWS ((uint32_t)((int16_t)a * (int16_t)b))
#define NK_HIGHS ((uint32_t)((int16_t)(a >> 16) * (int16_t)(b >> 16)))
#define NK_HALVES(type, at, plus)                                                                  \
    ((uint16_t)((type)(a >> (at)) + (plus)) |                                                      \
     (uint32_t)((type)(a >> (16 + (at))) + ((plus) >> 16)) << 16)

/* Those that need fewer operands get the first again. */
NK_DSP(nk_smlad, "smlad %0, %1, %2, %3", NK_LOWS + NK_HIGHS + c)
NK_DSP(nk_smlabb, "smlabb %0, %1, %2, %3", NK_LOWS + c)
NK_DSP(nk_smlatt, "smlatt %0, %1, %2, %3", NK_HIGHS + c)
NK_DSP(nk_smmlar, "smmlar %0, %1, %2, %3",
       c + (uint32_t)(((int64_t)(int32_t)a * (int32_t)b + 0x80000000) >> 32))
NK_DSP(nk_usat, "usat %0, #8, %1", nk_min(nk_max((int32_t)a, 0), 255))
NK_DSP(nk_usat_half, "usat %0, #8, %1, asr #1", nk_min(nk_max((int32_t)a >> 1, 0), 255))
NK_DSP(nk_sxtb16, "sxtb16 %0, %1", NK_HALVES(int8_t, 0, 0))
NK_DSP(nk_sxtb16_odd, "sxtb16 %0, %1, ror #8", NK_HALVES(int8_t, 8, 0))
NK_DSP(nk_uxtb16, "uxtb16 %0, %1", NK_HALVES(uint8_t, 0, 0))
NK_DSP(nk_uxtb16_odd, "uxtb16 %0, %1, ror #8", NK_HALVES(uint8_t, 8, 0))
NK_DSP(nk_sxtab16, "sxtab16 %0, %2, %1", NK_HALVES(int8_t, 0, b))
NK_DSP(nk_sxtab16_odd, "sxtab16 %0, %2, %1, ror #8", NK_HALVES(int8_t, 8, b))
NK_DSP(nk_uxtab16, "uxtab16 %0, %2, %1", NK_HALVES(uint8_t, 0, b))
NK_DSP(nk_uxtab16_odd, "uxtab16 %0, %2, %1, ror #8", NK_HALVES(uint8_t, 8, b))
#undef NK_LOWS
#undef NK_HIGHS
#undef NK_HALVES

NK_INLINE int32_t nk_high_product(int32_t x, int32_t twice) {
    return (int32_t)nk_smmlar((uint32_t)x, (uint32_t)twice, (uint32_t)x);
}
NK_INLINE uint8_t nk_saturate_byte(int32_t x) {
    return (uint8_t)nk_usat((uint32_t)x, (uint32_t)x, (uint32_t)x);
}
NK_INLINE uint8_t nk_saturate_half(int32_t x) {
    return (uint8_t)nk_usat_half((uint32_t)x, (uint32_t)x, (uint32_t)x);
}

/* The even or the odd bytes of a word, as a pair. */
NK_INLINE uint32_t nk_widened(uint32_t x, const bool odd, const bool is_signed) {
    if (is_signed) return odd ? nk_sxtb16_odd(x, x, x) : nk_sxtb16(x, x, x);
    return odd ? nk_uxtb16_odd(x, x, x) : nk_uxtb16(x, x, x);
}

NK_INLINE uint32_t nk_centred(uint32_t x, uint32_t plus, const bool odd, const bool is_signed) {
    if (is_signed) return odd ? nk_sxtab16_odd(x, plus, x) : nk_sxtab16(x, plus, x);
    return odd ? nk_uxtab16_odd(x, plus, x) : nk_uxtab16(x, plus, x);
}

/* What takes the zero from both of a pair. */
NK_INLINE uint32_t nk_centring(int zero, const bool is_signed) {
    return (uint16_t)(128 * is_signed - zero) * 0x10001u;
}

NK_INLINE uint32_t nk_word(const void *p) {
    uint32_t word;
    memcpy(&word, p, sizeof word);
    return word;
}

/* Loads words and moves on, in one instruction that compilers do not choose. Only a single word may
 * be unaligned. */
NK_INLINE void nk_next_words(uint32_t *to, const char **from, const int count) {
#if NK_HAS_DSP
    if (count == 3) {
        register uint32_t a __asm__("r8"), b __asm__("r10"), c __asm__("r12"); // they must ascend
        __asm__ volatile("ldmia %3!, {%0, %1, %2}" : "=r"(a), "=r"(b), "=r"(c), "+r"(*from));
        to[0] = a, to[1] = b, to[2] = c;
    } else if (count == 2) {
        __asm__ volatile("ldrd %0, %1, [%2], #8" : "=r"(to[0]), "=r"(to[1]), "+r"(*from));
    } else {
        __asm__ volatile("ldr %0, [%1], #4" : "=r"(to[0]), "+r"(*from));
    }
#else
    memcpy(to, *from, 4 * (size_t)count), *from += 4 * count;
#endif
}

/* Those loads do not tell the compiler what they read. */
#if NK_HAS_DSP
#define NK_FINISH_STORES() __asm__ volatile("" : : : "memory")
#else
#define NK_FINISH_STORES() ((void)0)
#endif

/* Patches are pairs, less the zero: [depth / 2][pixel][2], in the order of quads. */
NK_INLINE void nk_stage_words(const NkMicroProduct *p, ptrdiff_t at, const uint8_t *const *from,
                              ptrdiff_t count, const int pixels, const bool is_signed) {
    const uint32_t plus = nk_centring(p->zero, is_signed);
    const uint8_t *x[NK_MICRO_PIXELS];
    uint32_t *to = (uint32_t *)p->patches + (size_t)at / 2 * pixels;
    NK_UNROLL
    for (int i = 0; i < pixels; i++) x[i] = from[i];
    for (const uint8_t *end = *x + count; *x != end; to += 2 * pixels) {
        uint32_t words[NK_MICRO_PIXELS];
        NK_UNROLL
        for (int i = 0; i < pixels; i++) words[i] = nk_word(x[i]), x[i] += 4;
        NK_UNROLL
        for (int i = 0; i < 2 * pixels; i++)
            to[i] = nk_centred(words[i % pixels], plus, i / pixels, is_signed);
    }
}

NK_INLINE void nk_stage_quads(const NkMicroProduct *p, ptrdiff_t at, const uint8_t *const *from,
                              ptrdiff_t count, const int pixels) {
    if (NK_MICRO_HAS(p->form, SIGNED))
        nk_stage_words(p, at, from, count, pixels, true);
    else
        nk_stage_words(p, at, from, count, pixels, false);
}

NK_INLINE int nk_staged_at(const NkMicroProduct *p, int pixels, int pixel, ptrdiff_t k) {
    k = nk_in_quad_order(k);
    return (int16_t)(((const uint32_t *)p->patches)[k / 2 * pixels + pixel] >> k % 2 * 16);
}

NK_INLINE uint32_t nk_staged_total(const NkMicroProduct *p, int pixels, int pixel) {
    const uint32_t *x = (const uint32_t *)p->patches + pixel;
    uint32_t total = 0;
    for (ptrdiff_t quads = p->depth >> 2; quads; quads--, x += 2 * pixels)
        total = nk_smlad(x[0], 0x10001, nk_smlad(x[pixels], 0x10001, total));
    return total;
}

/* A word of paired weights multiplies as it is, and then as its low bytes. The second sum is the
 * even output's, and the first exceeds it by 256 times the odd one's. That spares an unpacking. */
NK_INLINE void nk_add_pair(uint32_t *sums, const uint32_t *x, uint32_t weights, const int pixels) {
    NK_UNROLL
    for (int i = 0; i < pixels; i++) sums[2 * i + 1] = nk_smlad(x[i], weights, sums[2 * i + 1]);
    weights = nk_widened(weights, false, true);
    NK_UNROLL
    for (int i = 0; i < pixels; i++) sums[2 * i] = nk_smlad(x[i], weights, sums[2 * i]);
}

NK_INLINE void nk_store_pair(int32_t *to, const uint32_t *sums) {
    to[0] = (int32_t)sums[0], to[1] = (int32_t)(sums[1] - sums[0]) >> 8;
}

NK_INLINE void nk_add_quad(uint32_t *sums, const char **patches, const char **weights,
                           const int pixels, const bool pairs) {
    uint32_t w[2], x[NK_MICRO_PIXELS];
    nk_next_words(w, weights, 1 + pairs);
    NK_UNROLL
    for (int half = 0; half < 2; half++) {
        nk_next_words(x, patches, pixels);
        if (pairs) nk_add_pair(sums, x, w[half], pixels);
        NK_UNROLL
        for (int i = 0; i < pixels; i++)
            if (!pairs) sums[i] = nk_smlad(x[i], nk_widened(*w, half, true), sums[i]);
    }
}

/* The main loops take the quads that this mask leaves, four to a turn. GCC ignores a request to
 * unroll these. */
#define NK_RUN_QUADS (NK_MICRO_BUILDS(UNROLLED) ? -4 : 0)
#define NK_RUN_OF(step) (step, step, step, step)

/* The inner loop takes every register, so the rest are read from memory when they are needed. */
NK_INLINE void nk_dsp_tile(const NkMicroProduct *p, const char *weights, ptrdiff_t channels,
                           const int pixels, const bool pairs) {
    const ptrdiff_t quads = (pairs ? p->depth + 3 : p->depth) >> 2, step = 8 * pixels;
    const char *volatile first = p->patches, *volatile end = first + quads * step,
                         *volatile middle = first + (quads & NK_RUN_QUADS) * step;
    int32_t *volatile next = p->sums, *volatile last = next + channels;
    NK_FINISH_STORES();
    for (int32_t *to = next; to < last; next = to += 1 + pairs) {
        uint32_t sums[2 * NK_MICRO_PIXELS];
        const char *patches = first;
        NK_UNROLL
        for (int i = 0; i < 2 * pixels; i++) sums[i] = 0;
        while (NK_RUN_QUADS && patches != middle)
            NK_RUN_OF(nk_add_quad(sums, &patches, &weights, pixels, pairs));
        while (patches != end) nk_add_quad(sums, &patches, &weights, pixels, pairs);
        to = next;
        NK_UNROLL
        for (int i = 0; i < pixels; i++)
            if (pairs)
                nk_store_pair(to + i * NK_MICRO_CHANNELS, sums + 2 * i);
            else
                to[i * NK_MICRO_CHANNELS] = (int32_t)sums[i];
        if (!pairs) weights += p->depth & 3;
    }
}

NK_INLINE ptrdiff_t nk_multiply_staged(const NkMicroProduct *p, const int8_t *weights,
                                       ptrdiff_t channels, const int pixels) {
    if (NK_MICRO_HAS(p->form, PAIRS))
        return nk_dsp_tile(p, (const char *)weights, channels, pixels, true), p->depth;
    if (NK_MICRO_HAS(p->form, ROWS)) nk_dsp_tile(p, (const char *)weights, channels, pixels, false);
    return p->depth & ~3;
}

/* Two rows of weights, each for one output or a pair. */
NK_INLINE void nk_add_direct(uint32_t *sums, const char **from, uint32_t plus, const char **rows,
                             const bool pairs, const bool is_signed) {
    const uint32_t word = nk_word(*from), x[] = {nk_centred(word, plus, false, is_signed),
                                                 nk_centred(word, plus, true, is_signed)};
    *from += 4;
    NK_UNROLL
    for (int r = 0; r < 2; r++) {
        uint32_t w[2];
        nk_next_words(w, rows + r, 1 + pairs);
        NK_UNROLL
        for (int half = 0; half < 2; half++)
            if (pairs)
                nk_add_pair(sums + 2 * r, x + half, w[half], 1);
            else
                sums[r] = nk_smlad(x[half], nk_widened(*w, half, true), sums[r]);
    }
}

NK_INLINE void nk_direct_tile(const NkMicroProduct *p, const char *weights, ptrdiff_t channels,
                              const bool pairs, const bool is_signed) {
    const uint32_t plus = nk_centring(p->zero, is_signed);
    const int width = 1 + pairs;
    const char *volatile end = (const char *)p->patches + p->depth, *volatile middle =
                                                                        (const char *)p->patches +
                                                                        (p->depth >> 2 &
                                                                         NK_RUN_QUADS) *
                                                                            4;
    for (ptrdiff_t c = 0; c < channels; c += 2 * width) {
        const char *row = weights + c * p->depth, *x = p->patches;
        const char *rows[] = {row, c + width < channels ? row + width * p->depth : row};
        uint32_t sums[4] = {0};
        while (NK_RUN_QUADS && x != middle)
            NK_RUN_OF(nk_add_direct(sums, &x, plus, rows, pairs, is_signed));
        while (x != end) nk_add_direct(sums, &x, plus, rows, pairs, is_signed);
        NK_UNROLL
        for (int r = 0; r < 2; r++)
            if (pairs)
                nk_store_pair(p->sums + c + 2 * r, sums + 2 * r);
            else
                p->sums[c + r] = (int32_t)sums[r];
    }
}

NK_INLINE void nk_multiply_direct(const NkMicroProduct *p, const int8_t *weights,
                                  ptrdiff_t channels) {
    NK_UNROLL
    for (int i = 0; i < 4; i++)
        if ((i & 1 ? NK_MICRO_HAS(p->form, PAIRS) : NK_MICRO_HAS(p->form, ROWS)) &&
            (i & 2 ? NK_MICRO_HAS(p->form, SIGNED) : NK_MICRO_HAS(p->form, UNSIGNED)))
            nk_direct_tile(p, (const char *)weights, channels, i & 1, i & 2);
}

enum { NK_FILTER_WIDTH = 4 };

NK_INLINE void nk_filter_tap(uint32_t *sums, uint32_t word, const char **weights,
                             const NkMicroWindow *w, const bool wide, const bool is_signed) {
    const uint32_t plus = nk_centring(w->zero, is_signed);
    uint32_t pairs[2];
    if (wide)
        nk_next_words(pairs, weights, 2);
    else
        pairs[0] = nk_word(*weights), *weights += w->channels;
    NK_UNROLL
    for (int odd = 0; odd < 2; odd++) {
        const uint32_t x = wide ? nk_widened(word, odd, is_signed)
                                : nk_centred(word, plus, odd, is_signed),
                       by = wide ? pairs[odd] : nk_widened(*pairs, odd, true);
        sums[odd] = nk_smlabb(x, by, sums[odd]), sums[odd + 2] = nk_smlatt(x, by, sums[odd + 2]);
        NK_KEEP_ORDER(sums[odd + 2]);
    }
}

NK_INLINE void nk_filter_channels(int32_t *to, const NkMicroWindow *w, ptrdiff_t offset,
                                  const char **next, const ptrdiff_t taps, const bool wide,
                                  const bool is_signed) {
    const char *weights = *next;
    const uint8_t *const *tap = w->taps;
    uint32_t sums[4] = {0};
    NK_KEEP_ORDER(tap);
    NK_FOR_TAPS(i, taps,
                nk_filter_tap(sums, nk_word(tap[i] + offset), &weights, w, wide, is_signed))
    *next = wide ? weights : *next + NK_FILTER_WIDTH;
    NK_UNROLL
    for (int i = 0; i < 4; i++) to[i] = (int32_t)sums[i];
}

#endif
