/* Sums, products and tables of levels, over runs of bytes. */
#ifndef NK_KERNELS_MICRO_COMBINE_H
#define NK_KERNELS_MICRO_COMBINE_H

#include "kernels/micro_scale.h"

/* The output, then the inputs. A step of zero repeats the last. */
typedef struct NkByteRun {
    uint8_t *data[3];
    uint8_t flip[3], step;
    ptrdiff_t count;
} NkByteRun;

NK_INLINE void nk_look_up_run(const NkByteRun *run, const uint8_t *table) {
    const NkByteRun r = *run;
    for (ptrdiff_t i = 0; i < r.count; i++)
        r.data[0][i] = table[r.data[1][i] ^ r.flip[1]] ^ r.flip[0];
}

NK_INLINE int32_t nk_combine_two(const NkCombination *c, int32_t a, int32_t b) {
    const NkScaling *to = &c->scaling;
    const bool as_float = NK_MICRO_BUILDS(AS_FLOAT) && to->method != NK_SCALE_FIXED;
    const int32_t multiplier =
        to->method == NK_SCALE_FLOAT ? (int32_t)nk_scale_bits(to) : to->mantissa;
    a -= c->zeros[0], b -= c->zeros[1];
    if (c->function == NK_FN_MUL)
        return as_float ? nk_scale_as_float(a, nk_soft_product(nk_soft_float(nk_scale_bits(to)), b))
                        : nk_scale_fixed(a * b, multiplier, to->shift);
    uint32_t terms[] = {(uint32_t)a, (uint32_t)b};
    for (int i = 0; i < 2; i++)
        terms[i] = to->method == NK_SCALE_FIXED
                       ? (uint32_t)nk_scale_fixed((int32_t)(terms[i] << NK_HEADROOM),
                                                  c->mantissas[i], c->shifts[i])
                       : terms[i] * (uint32_t)c->mantissas[i];
    return nk_scale_one(
        (int32_t)(c->function == NK_FN_SUB ? terms[0] - terms[1] : terms[0] + terms[1]), to->method,
        multiplier, to->shift);
}

/* A residual sum, as linearize_sums.c leaves it. */
NK_INLINE bool nk_adds_plainly(const NkByteRun *r, const NkCombination *c) {
    return c->function == NK_FN_ADD && c->scaling.method == NK_SCALE_SHIFT &&
           c->scaling.shift <= 0 && r->step && !(c->zeros[0] | c->zeros[1]) && !c->scaling.zero &&
           !c->scaling.low && c->scaling.high == 255 && !(r->flip[0] | r->flip[1] | r->flip[2]);
}

NK_SHARED void nk_combine_run(const NkByteRun *r, const NkCombination *c) {
    uint8_t *to = r->data[0], *end = to + r->count;
    const uint8_t *a = r->data[1], *b = r->data[2];
    if (nk_adds_plainly(r, c)) {
        const uint32_t first = (uint32_t)c->mantissas[0], second = (uint32_t)c->mantissas[1],
                       offset = (uint32_t)c->scaling.mantissa;
        const int right = -c->scaling.shift;
        for (; end - to >= 4; to += 4, a += 4, b += 4) {
            NK_UNROLL
            for (int i = 0; i < 4; i++)
                to[i] = (uint8_t)nk_saturate_byte(
                    (int32_t)(a[i] * first + offset + b[i] * second) >> right);
        }
    }
    for (; to != end; a++, b += r->step)
        *to++ = (uint8_t)(nk_level_of(nk_combine_two(c, *a ^ r->flip[1], *b ^ r->flip[2]),
                                      &c->scaling) ^
                          r->flip[0]);
}

#endif
