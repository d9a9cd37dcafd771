/* The inner loops for Helium, the vectors of Cortex-M55. cores/plain.h documents each function.
 * Products take int8, so the packed biases hold the zero's share. */
#ifndef NK_CORE_H
#define NK_CORE_H

#include "kernels/micro_shape.h"

#ifndef __ARM_FEATURE_MVE
#error "this code needs Helium: build it with -mcpu=cortex-m55 -mfloat-abi=hard"
#endif
#include <arm_mve.h>

NK_INLINE uint8_t nk_saturate_byte(int32_t x) { return (uint8_t)nk_min(nk_max(x, 0), 255); }

/* Levels less 128. */
NK_INLINE int8x16_t nk_signed_bytes(int8x16_t bytes, int32_t form) {
    return veorq_s8(bytes, vdupq_n_s8((int8_t)(nk_micro_flip(form) ^ 0x80)));
}

NK_INLINE ptrdiff_t nk_patch_bytes(const NkMicroProduct *p) { return (p->depth + 15) & ~15; }

/* Patches are rows of whole vectors. */
NK_INLINE void nk_stage_quads(const NkMicroProduct *p, ptrdiff_t at, const uint8_t *const *from,
                              ptrdiff_t count, const int pixels) {
    const ptrdiff_t row = nk_patch_bytes(p);
    const int32_t form = p->form;
    const int8_t *x[NK_MICRO_PIXELS];
    int8_t *to = (int8_t *)p->patches + at;
    NK_UNROLL
    for (int i = 0; i < pixels; i++) x[i] = (const int8_t *)from[i];
    for (; count >= 16; count -= 16, to += 16) {
        NK_UNROLL
        for (int i = 0; i < pixels; x[i++] += 16)
            vstrbq_s8(to + i * row, nk_signed_bytes(vldrbq_s8(x[i]), form));
    }
    if (!count) return;
    const mve_pred16_t rest = vctp8q((uint32_t)count);
    NK_UNROLL
    for (int i = 0; i < pixels; i++)
        vstrbq_p_s8(to + i * row, nk_signed_bytes(vldrbq_z_s8(x[i], rest), form), rest);
}

NK_INLINE int nk_staged_at(const NkMicroProduct *p, int pixels, int pixel, ptrdiff_t k) {
    return (void)pixels, ((const int8_t *)p->patches)[pixel * nk_patch_bytes(p) + k];
}

NK_INLINE uint32_t nk_staged_total(const NkMicroProduct *p, int pixels, int pixel) {
    const int8_t *x = (const int8_t *)p->patches + pixel * nk_patch_bytes(p);
    int32_t total = 0;
    for (ptrdiff_t left = p->depth & ~3; left > 0; left -= 16, x += 16)
        total = vaddvaq_p_s8(total, vldrbq_s8(x), vctp8q((uint32_t)left));
    return (void)pixels, (uint32_t)total;
}

/* GCC makes no loop that predicates its own tail, so the inner ones are assembly. Their sums need
 * even registers, of which there are seven. */
#define NK_LOOP(body) "dlstp.8 lr, %[depth]\n1:\n" body "letp lr, 1b"
#define NK_NEXT(vector, pointer) "vldrb.8 " vector ", [%[" pointer "]], #16\n"
#define NK_ADD(sum, a, b) "vmladava.s8 %[" sum "], " a ", " b "\n"
#define NK_PIXEL(x, first, second)                                                                 \
    NK_NEXT("q2", x) NK_ADD(first, "q2", "q0") NK_ADD(second, "q2", "q1")
#define NK_SUM(i) [s##i] "+Te"(sums[i])
#define NK_POINTER(name, i) [name##i] "+r"(name[i])
#define NK_USES : [depth] "r"(depth) : "q0", "q1", "q2", "lr", "memory"

NK_INLINE void nk_add_two_rows(int32_t *sums, const int8_t **x, const int8_t **w, ptrdiff_t depth,
                               const int pixels) {
    // clang-format off
#define NK_START NK_NEXT("q0", "w0") NK_NEXT("q1", "w1") NK_PIXEL("x0", "s0", "s1")
#define NK_FIRST NK_SUM(0), NK_SUM(1), NK_POINTER(w, 0), NK_POINTER(w, 1), NK_POINTER(x, 0)
#ifndef __OPTIMIZE__ /* which leaves too few registers for several pixels at once */
    const int8_t *const rows[] = {w[0], w[1]};
    for (int i = 0; i < pixels; i++, sums += 2, x++) {
        w[0] = rows[0], w[1] = rows[1];
        __asm__(NK_LOOP(NK_START) : NK_FIRST NK_USES);
    }
#else
    if (pixels == 1)
        __asm__(NK_LOOP(NK_START) : NK_FIRST NK_USES);
    else if (pixels == 2)
        __asm__(NK_LOOP(NK_START NK_PIXEL("x1", "s2", "s3"))
                : NK_FIRST, NK_SUM(2), NK_SUM(3), NK_POINTER(x, 1) NK_USES);
    else
        __asm__(NK_LOOP(NK_START NK_PIXEL("x1", "s2", "s3") NK_PIXEL("x2", "s4", "s5"))
                : NK_FIRST, NK_SUM(2), NK_SUM(3), NK_SUM(4), NK_SUM(5), NK_POINTER(x, 1),
                  NK_POINTER(x, 2) NK_USES);
#endif
    // clang-format on
}

NK_INLINE ptrdiff_t nk_multiply_staged(const NkMicroProduct *p, const int8_t *weights,
                                       ptrdiff_t channels, const int pixels) {
    const ptrdiff_t depth = p->depth, row = nk_patch_bytes(p);
    const int8_t *w[] = {weights, weights}, *x[NK_MICRO_PIXELS];
    int32_t *volatile next = p->sums, *volatile last = next + channels;
    NK_UNROLL
    for (int i = 0; i < pixels; i++) x[i] = (const int8_t *)p->patches + i * row;
    for (int32_t *to = next; to < last; next = to += 2) {
        int32_t sums[2 * NK_MICRO_PIXELS];
        NK_UNROLL
        for (int i = 0; i < 2 * pixels; i++) sums[i] = 0;
        w[1] = w[0] + depth;
        nk_add_two_rows(sums, x, w, depth, pixels);
        to = next, w[0] = w[1] + (depth - row);
        NK_UNROLL
        for (int i = 0; i < pixels; i++) {
            to[i * NK_MICRO_CHANNELS] = sums[2 * i],
                   to[i * NK_MICRO_CHANNELS + 1] = sums[2 * i + 1];
            x[i] -= row;
        }
    }
    return depth;
}

NK_INLINE void nk_multiply_direct(const NkMicroProduct *p, const int8_t *weights,
                                  ptrdiff_t channels) {
    const ptrdiff_t depth = p->depth;
    const int8x16_t flip = nk_signed_bytes(vdupq_n_s8(0), p->form);
    for (int32_t *to = p->sums, *end = to + channels; to < end; to += 4, weights += 4 * depth) {
        const int8_t *w[] = {weights, weights + depth, weights + 2 * depth, weights + 3 * depth},
                     *x[] = {p->patches};
        int32_t sums[4] = {0};
        // clang-format off
#define NK_WEIGHTS(i) NK_NEXT("q0", "w" #i) NK_ADD("s" #i, "q2", "q0")
        __asm__(NK_LOOP(NK_NEXT("q2", "x0") "veor q2, q2, %q[flip]\n"
                        NK_WEIGHTS(0) NK_WEIGHTS(1) NK_WEIGHTS(2) NK_WEIGHTS(3))
                : NK_FIRST, NK_SUM(2), NK_SUM(3), NK_POINTER(w, 2), NK_POINTER(w, 3)
                : [depth] "r"(depth), [flip] "w"(flip) : "q0", "q2", "lr", "memory");
        // clang-format on
        NK_UNROLL
        for (int i = 0; i < 4; i++) to[i] = sums[i];
    }
}

enum { NK_FILTER_WIDTH = 8 };

NK_INLINE void nk_filter_tap(int32x4_t *sums, const uint8_t *at, const int16_t **weights,
                             const bool is_signed) {
    const int16x8_t x =
        is_signed ? vldrbq_s16((const int8_t *)at) : vreinterpretq_s16_u16(vldrbq_u16(at));
    int16x8_t by;
    __asm__ volatile("vldrh.16 %q0, [%1], #16" : "=w"(by), "+r"(*weights));
    sums[0] = vaddq_s32(sums[0], vmullbq_int_s16(x, by));
    sums[1] = vaddq_s32(sums[1], vmulltq_int_s16(x, by));
    __asm__ volatile("" : "+w"(sums[0]), "+w"(sums[1])); // or GCC spills what it loads early
}

NK_INLINE void nk_filter_channels(int32_t *to, const NkMicroWindow *w, ptrdiff_t offset,
                                  const char **next, const ptrdiff_t taps, const bool wide,
                                  const bool is_signed) {
    const int16_t *weights = (const int16_t *)*next;
    const uint8_t *const *tap = w->taps;
    int32x4_t sums[] = {vdupq_n_s32(0), vdupq_n_s32(0)};
    (void)wide;
    NK_KEEP_ORDER(tap);
    NK_FOR_TAPS(i, taps, nk_filter_tap(sums, tap[i] + offset, &weights, is_signed))
    *next = (const char *)weights;
    const uint32x4_t places = vidupq_n_u32(0, 8);
    vstrwq_scatter_offset_s32(to, places, sums[0]);
    vstrwq_scatter_offset_s32(to + 1, places, sums[1]);
}

/* Takes the place of the scalar one in micro_sink.h. */
#define NK_DRAINS_VECTORS
NK_INLINE ptrdiff_t nk_drain_quickly(const NkMicroScales *given, const int32_t *sums, uint8_t *out,
                                     ptrdiff_t pixel, NkSpan channels, const int pixels,
                                     const bool rectified) {
    const NkMicroScales s = *given;
    const int32_t zero = rectified ? 0 : s.scaling->zero, lift = zero + s.flip;
    const int32x4_t none = vdupq_n_s32(0), low = vdupq_n_s32(-zero), high = vdupq_n_s32(255 - zero);
    const ptrdiff_t count = nk_length(channels) & ~3;
    for (ptrdiff_t c = channels.begin, end = c + count; c != end; c += 4, sums += 4) {
        const bool uniform = pixels == 1 && NK_MICRO_BUILDS(UNIFORM) && !s.step;
        const int32x4_t bias = vldrwq_s32(s.biases + c),
                        multiplier =
                            uniform ? vdupq_n_s32(*s.multipliers) : vldrwq_s32(s.multipliers + c),
                        shift = uniform ? vdupq_n_s32(*s.shifts) : vldrbq_s32(s.shifts + c);
        const int32x4_t left = vmaxq_s32(shift, none), right = vminq_s32(shift, none);
        NK_UNROLL
        for (int i = 0; i < pixels; i++) {
            int32x4_t x = vaddq_s32(vldrwq_s32(sums + i * NK_MICRO_CHANNELS), bias);
            x = vqrdmulhq_s32(vqshlq_s32(x, left), multiplier);
            if (!rectified) x = vaddq_s32(x, vshrq_n_s32(vandq_s32(x, right), 31));
            x = vminq_s32(vmaxq_s32(vrshlq_s32(x, right), low), high);
            vstrbq_s32((int8_t *)out + i * pixel + c, rectified ? x : vaddq_n_s32(x, lift));
        }
    }
    return count;
}

#endif
