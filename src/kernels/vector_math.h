/* Functions that every instruction set gets from its vector layer. */
#ifndef NK_KERNELS_VECTOR_MATH_H
#define NK_KERNELS_VECTOR_MATH_H

#include "kernels/elementary.h"
#include "kernels/variants.h"

#define NK_LOG2_LANES (NK_LANES == 16 ? 4 : NK_LANES / 4 + (NK_LANES > 1))

/* Extensions are assembly, chosen as the kernel runs, so they need no second build of the rest.
 * NK_EXTENSIONS limits them: 0 is none, 1 allows dot products of bytes and wide tables, and 2 all.
 */
#ifndef NK_EXTENSIONS
#define NK_EXTENSIONS (NK_FOR_SIZE ? 1 : 2)
#endif

/* A vector layer may multiply pairs of bfloat16, and add both products to each lane of `c`. */
#ifdef NK_HAS_PAIRS
#define NK_BUILDS_PAIRS (NK_EXTENSIONS >= 2)
#define nk_cpu_has_pairs() NK_HAS_PAIRS()
#else
#define NK_BUILDS_PAIRS 0
#define nk_cpu_has_pairs() false
#define vf_dot_pairs(a, b, c) (c)
#define vf_store_bf16(p, a) ((void)(p), (void)(a))
#endif

/* It may multiply float16, and add the products to float32. */
#ifdef NK_HAS_HALVES
#define NK_BUILDS_HALVES (NK_EXTENSIONS >= 2)
#define nk_cpu_has_halves() NK_HAS_HALVES()
#else
#define NK_BUILDS_HALVES 0
#define nk_cpu_has_halves() false
#define vf_suits_halves(sizes) false
#endif

/* The registers that a tile must leave for widening its weights. */
#ifndef NK_F16_REGISTERS
#define NK_F16_REGISTERS 0
#endif
#ifndef NK_BF16_REGISTERS
#define NK_BF16_REGISTERS 0
#endif
/* How many steps of a product's depth share one turn of its loop. */
#ifndef NK_STEPS_AT_ONCE
#define NK_STEPS_AT_ONCE 1
#endif

/* How many lanes to use when `left` elements remain. */
NK_INLINE int nk_lanes(ptrdiff_t left) { return (int)nk_min(left, NK_LANES); }

/* Skips a bound that is infinite, since the operations compete with multiplications. */
NK_INLINE void nk_clamp_all(vf *values, const int count, float low, float high) {
    if (low > -INFINITY) {
        NK_UNROLL
        for (int i = 0; i < count; i++) values[i] = vf_at_least(values[i], vf_set(low));
    }
    if (high < INFINITY) {
        NK_UNROLL
        for (int i = 0; i < count; i++) values[i] = vf_at_most(values[i], vf_set(high));
    }
}

/* Adds input `j` of a line into each of `count` sums whose window covers it. */
NK_INLINE void nk_feed_windows(vf *sums, const int count, vf x, const int j, const vf *taps,
                               const int width, const int stride) {
    NK_UNROLL
    for (int k = j % stride; k < width; k += stride)
        if (j >= k && (j - k) / stride < count)
            sums[(j - k) / stride] = vf_fma(x, taps[k], sums[(j - k) / stride]);
}

#endif
