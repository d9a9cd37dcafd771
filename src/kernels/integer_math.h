/* What the integer forms of the elementwise functions call, in C that OpenCL also builds. */
#ifndef NK_KERNELS_INTEGER_MATH_H
#define NK_KERNELS_INTEGER_MATH_H

#include "kernels/inline.h"

NK_INLINE bool nk_below(uint64_t a, uint64_t b, bool is_signed) {
    return is_signed ? (int64_t)a < (int64_t)b : a < b;
}

/* Rounds toward zero, and never traps: division by zero gives zero. */
NK_INLINE uint64_t nk_quotient(uint64_t a, uint64_t b, bool is_signed) {
    if (!b) return 0;
    if (!is_signed) return a / b;
    return b == UINT64_MAX ? 0 - a : (uint64_t)((int64_t)a / (int64_t)b);
}

NK_INLINE uint64_t nk_power(uint64_t base, uint64_t exponent, bool is_signed) {
    if (nk_below(exponent, 0, is_signed) && base != 1 && base != UINT64_MAX) return 0;
    uint64_t result = 1;
    for (; exponent; exponent >>= 1, base *= base)
        if (exponent & 1) result *= base;
    return result;
}

#endif
