/* Compiler hints, and the few headers that kernels need. */
#ifndef NK_KERNELS_INLINE_H
#define NK_KERNELS_INLINE_H

#include "base/element.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#if __STDC_HOSTED__ || !defined(__GNUC__)
#include <math.h>
#include <string.h>
#else
#if NK_REALS || __has_include(<math.h>)
#include <math.h>
#endif
#define memcpy __builtin_memcpy
#define memmove __builtin_memmove
#define memset __builtin_memset
#define memcmp __builtin_memcmp
#endif

/* With Helium, the GNU assembler misreads the conditional `vcvtne` that GCC may write. */
#if NK_REALS && defined(__ARM_FEATURE_MVE) && !defined(__clang__)
#pragma GCC optimize("no-if-conversion", "no-if-conversion2")
#endif

#if defined(__riscv) || (defined(__arm__) && !defined(__ARM_FEATURE_UNALIGNED))
#define NK_LOADS_UNALIGNED 0
#else
#define NK_LOADS_UNALIGNED 1
#endif

#ifdef __GNUC__
#define NK_INLINE static inline __attribute__((always_inline, unused))
#define NK_SHARED static __attribute__((noinline, unused))
#define NK_PREFETCH(address) __builtin_prefetch((const void *)(address), 0, 2)
/* Hides where a value came from, so that it is kept in a register and not worked out again. */
#define NK_OPAQUE(value) __asm__("" : "+r"(value))
/* Stops a compiler that is short of registers from loading everything before it computes. */
#define NK_KEEP_ORDER(value) __asm__ volatile("" : "+r"(value))
#define NK_UNLIKELY(condition) __builtin_expect(condition, 0)
#define NK_IS_KNOWN(value) __builtin_constant_p(value)
#else
#define NK_IS_KNOWN(value) 0
#define NK_UNLIKELY(condition) (condition)
#define NK_INLINE static inline
#define NK_SHARED static
#define NK_PREFETCH(address) ((void)(address))
#define NK_OPAQUE(value) ((void)0)
#define NK_KEEP_ORDER(value) ((void)0)
#endif

/* OpenCL C spells these differently, in the headers that it shares. */
#define NK_TABLE static const
#define NK_GLOBAL

#if defined(__clang__)
#define NK_UNROLL _Pragma("unroll")
#elif defined(__GNUC__)
#define NK_UNROLL _Pragma("GCC unroll 64")
#else
#define NK_UNROLL
#endif

/* How many bytes ahead to fetch in a stream that work interrupts. */
enum { NK_AHEAD = 2048 };
/* A tensor with this many floats is likely to come from beyond a core's own cache. */
enum { NK_BEYOND_CACHE = 1 << 17 };

NK_INLINE ptrdiff_t nk_min(ptrdiff_t a, ptrdiff_t b) { return a < b ? a : b; }
NK_INLINE ptrdiff_t nk_max(ptrdiff_t a, ptrdiff_t b) { return a > b ? a : b; }
NK_INLINE ptrdiff_t nk_div_up(ptrdiff_t a, ptrdiff_t b) { return (a + b - 1) / b; }
NK_INLINE ptrdiff_t nk_round_up(ptrdiff_t a, ptrdiff_t b) { return nk_div_up(a, b) * b; }

/* The size of the fewest equal blocks, each at most `limit`, that cover a positive `total`. */
NK_INLINE ptrdiff_t nk_even_block(ptrdiff_t total, ptrdiff_t limit) {
    return total <= limit ? total : nk_div_up(total, nk_div_up(total, limit));
}

NK_INLINE uint32_t nk_float_bits(float value) {
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

NK_INLINE float nk_float_from_bits(uint32_t bits) {
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

#endif
