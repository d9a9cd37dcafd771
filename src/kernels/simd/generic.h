/* The vector layer in ISO C, with one lane. Each instruction set has a header with these names.
 * A file includes one of them before any kernel, and ends with NK_SIMD_END. */
#ifndef NK_SIMD_H
#define NK_SIMD_H

#include "kernels/narrow.h"

#define NK_SIMD_END
#define NK_LANES 1
#define NK_REGISTERS 16

typedef float vf;
typedef bool vmask;

NK_INLINE vf vf_set(float x) { return x; }
NK_INLINE vf vf_load(const float *p) { return *p; }
NK_INLINE void vf_store(float *p, vf a) { *p = a; }

/* These touch only the first n lanes, where 1 <= n <= NK_LANES. The others load as zero. */
NK_INLINE vf vf_load_n(const float *p, int n) { return (void)n, *p; }
NK_INLINE void vf_store_n(float *p, vf a, int n) { (void)n, *p = a; }

NK_INLINE vf vf_load_f16(const uint16_t *p) { return nk_from_f16(*p); }

NK_INLINE void vf_store_f16(uint16_t *p, vf a) { *p = nk_to_f16(a); }

/* The first or the second of each pair. */
NK_INLINE vf vf_load_bf16(const uint16_t *p, const int half) {
    return nk_float_from_bits((uint32_t)p[half] << 16);
}

/* Some bits of each word, as a number, which must be below 2^31. */
NK_INLINE vf vf_load_field(const uint32_t *p, int shift, int32_t mask) {
    return (float)((int32_t)(*p >> shift) & mask);
}

/* Stops the compiler from loading a value again at each use. */
NK_INLINE vf vf_held(vf a) { return a; }

NK_INLINE vf vf_add(vf a, vf b) { return a + b; }
NK_INLINE vf vf_sub(vf a, vf b) { return a - b; }
NK_INLINE vf vf_mul(vf a, vf b) { return a * b; }
NK_INLINE vf vf_div(vf a, vf b) { return a / b; }
NK_INLINE vf vf_fma(vf a, vf b, vf c) { return a * b + c; }
NK_INLINE vf vf_sqrt(vf a) { return sqrtf(a); }
NK_INLINE vf vf_abs(vf a) { return fabsf(a); }

/* A NaN in `a` passes through. One in the bound may or may not. */
NK_INLINE vf vf_at_least(vf a, vf low) { return low > a ? low : a; }
NK_INLINE vf vf_at_most(vf a, vf high) { return high < a ? high : a; }

/* Ties go to even. */
NK_INLINE vf vf_round(vf a) { return rintf(a); }
NK_INLINE vf vf_floor(vf a) { return floorf(a); }
NK_INLINE vmask vf_equal(vf a, vf b) { return a == b; }
NK_INLINE vmask vf_less(vf a, vf b) { return a < b; }
NK_INLINE vf vf_select(vmask m, vf a, vf b) { return m ? a : b; }

NK_INLINE vf vf_power_of_two(int n) { return nk_float_from_bits((uint32_t)(n + 127) << 23); }

/* a * 2^n, for a whole n between -250 and 250. n may be NaN when `a` is. */
NK_INLINE vf vf_scale(vf a, vf n) {
    int whole = isnan(n) ? 0 : (int)n;
    return a * vf_power_of_two(whole / 2) * vf_power_of_two(whole - whole / 2);
}

/* floor(log2(a)), for a positive normal number. */
NK_INLINE vf vf_exponent(vf a) { return (float)(nk_float_bits(a) >> 23 & 255) - 127; }

NK_INLINE bool vf_any(vmask m) { return m; }

/* Lane i takes lane at[i] of `a` and then `b`, counted modulo their number. */
NK_INLINE vf vf_pick(vf a, vf b, vf at) { return (int)at & 1 ? b : a; }

/* Interleaves: a0 b0 a1 b1 ... fills `low`, then `high`. */
NK_INLINE void vf_zip(vf a, vf b, vf *low, vf *high) { *low = a, *high = b; }

/* Integers. C's operators work on these lanes, and functions named vb_ see them as bytes. */
typedef int32_t vi;
typedef uint32_t vu;

NK_INLINE vi vi_min(vi a, vi b) { return a < b ? a : b; }
NK_INLINE vi vi_max(vi a, vi b) { return a > b ? a : b; }
NK_INLINE vf vi_to_float(vi a) { return (float)a; }
/* Ties go to even. A number beyond 2^22 in size need only stay there, and none may pass 2^31. */
NK_INLINE vi vi_from_float(vf a) { return a > -0x1p31f ? (vi)rintf(a) : INT32_MIN; }

/* a * m / 2^31 with ties upward, where m is not negative. */
NK_INLINE vi vi_fixed_product(vi a, vi m) { return (vi)(((int64_t)a * m + (1 << 30)) >> 31); }

/* The same product, then a shift by at least one, again with ties upward. */
typedef struct NkTwice {
    vi multiplier, right;
} NkTwice;

NK_INLINE NkTwice vi_twice(vi m, vi right) { return (NkTwice){m, right}; }
NK_INLINE vi vi_round_twice(vi a, const NkTwice *by) {
    vi halves = vi_fixed_product(a, by->multiplier) >> (by->right - 1);
    return (halves >> 1) + (halves & 1);
}

/* Adds to each lane four products of a byte of `a` and a signed byte of `b`. Those of `a` are
 * signed if NK_SIGNED_DOTS is. A set may have a better instruction that only some CPUs have, which
 * `extended` asks for: see byte_math.h. */
#define NK_SIGNED_DOTS 0
NK_INLINE vi vi_dot(vi sum, vi a, vi b, const bool extended) {
    vu total = (vu)sum;
    NK_UNROLL
    for (int i = 0; i < 32; i += 8) total += (vu)((uint8_t)(a >> i) * (int8_t)(b >> i));
    return (void)extended, (vi)total;
}

/* A set with no such instruction may define NK_DOT_PARTS, and so give tiles a quicker way. Each
 * part of the quads loads as a `vq`, by vq_weights or vq_repeat, and vq_dot adds the products of
 * two. NK_DOT_REGISTERS says how many registers that takes beside the sums. */

/* A byte for each lane. */
NK_INLINE vi vi_widen(const uint8_t *p) { return *p; }

/* The lanes of four vectors in turn, plus an offset from 0 to 255, saturated to unsigned bytes. */
NK_INLINE vi vb_narrow(const vi *four, int offset) {
    vu bytes = 0;
    NK_UNROLL
    for (int i = 0; i < 4; i++)
        bytes |= (vu)(vi_min(vi_max(four[i], -offset), 255 - offset) + offset) << 8 * i;
    return (vi)bytes;
}

NK_INLINE vi vb_max(vi a, vi b) {
    vu bytes = 0;
    NK_UNROLL
    for (int i = 0; i < 32; i += 8) bytes |= (vu)vi_max(a >> i & 255, b >> i & 255) << i;
    return (vi)bytes;
}

NK_INLINE vi vb_min(vi a, vi b) { return ~vb_max(~a, ~b); }

/* Lane i, counted through all four vectors, comes to hold byte i of each. */
NK_INLINE void vb_interleave(vi *four) {
    vu lanes[4] = {0};
    NK_UNROLL
    for (int i = 0; i < 16; i++) lanes[i / 4] |= (vu)(four[i % 4] >> i / 4 * 8 & 255) << i % 4 * 8;
    memcpy(four, lanes, sizeof lanes);
}

NK_INLINE vi vb_look_up(const uint8_t *table, vi at, const bool extended) {
    vu bytes = 0;
    NK_UNROLL
    for (int i = 0; i < 32; i += 8) bytes |= (vu)table[at >> i & 255] << i;
    return (void)extended, (vi)bytes;
}

#endif
