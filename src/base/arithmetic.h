/* Shape arithmetic. It saturates, so a size that overflows fails the next check of a limit. */
#ifndef NK_BASE_ARITHMETIC_H
#define NK_BASE_ARITHMETIC_H

#include <stdint.h>

#define NK_HUGE (INT64_MAX / 2)

static inline int64_t nk_size_min(int64_t a, int64_t b) { return a < b ? a : b; }
static inline int64_t nk_size_max(int64_t a, int64_t b) { return a > b ? a : b; }
static inline int64_t nk_saturate(int64_t a) {
    return nk_size_max(nk_size_min(a, NK_HUGE), -NK_HUGE);
}

static inline int64_t nk_size_add(int64_t a, int64_t b) {
    return nk_saturate(nk_saturate(a) + nk_saturate(b));
}

static inline int64_t nk_size_mul(int64_t a, int64_t b) {
    a = nk_saturate(a), b = nk_saturate(b);
    const int64_t x = a < 0 ? -a : a, y = b < 0 ? -b : b;
    if ((x | y) >> 31 && y && x > NK_HUGE / y) return (a < 0) == (b < 0) ? NK_HUGE : -NK_HUGE;
    return a * b;
}

/* Rounds down. Division by zero gives zero. */
static inline int64_t nk_size_div(int64_t a, int64_t b) {
    a = nk_saturate(a);
    return b ? a / b - (a % b && (a < 0) != (b < 0)) : 0;
}

#endif
