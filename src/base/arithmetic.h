/* Shape arithmetic. It saturates, so a size that overflows fails the next check of a limit. */
#ifndef NK_BASE_ARITHMETIC_H
#define NK_BASE_ARITHMETIC_H

#include <stdbool.h>
#include <stdint.h>

#define NK_HUGE (INT64_MAX / 2)

static inline int64_t nk_size_min(int64_t a, int64_t b) { return a < b ? a : b; }
static inline int64_t nk_size_max(int64_t a, int64_t b) { return a > b ? a : b; }

#if defined(NK_DEVICE) && NK_DEVICE && defined(__GNUC__)
__attribute__((noinline, unused)) static
#else
static inline
#endif
    int64_t
    nk_saturate(int64_t a) {
    return nk_size_max(nk_size_min(a, NK_HUGE), -NK_HUGE);
}

static inline int64_t nk_size_add(int64_t a, int64_t b) {
    return nk_saturate(nk_saturate(a) + nk_saturate(b));
}

static inline uint64_t nk_magnitude(int64_t a) { return a < 0 ? 0 - (uint64_t)a : (uint64_t)a; }

static inline int64_t nk_size_mul(int64_t a, int64_t b) {
    const uint64_t x = nk_magnitude(a), y = nk_magnitude(b), large = x > y ? x : y,
                   small = x > y ? y : x;
    const uint64_t high = (large >> 32) * (uint32_t)small,
                   low = (uint64_t)(uint32_t)large * (uint32_t)small;
    const bool huge = small >> 32 || high >> 30 || low > NK_HUGE - (high << 32);
    const int64_t size = huge ? NK_HUGE : (int64_t)(low + (high << 32));
    return (a < 0) == (b < 0) ? size : -size;
}

/* The device VM divides seldom, and libgcc's routine would be a tenth of it. */
static inline uint64_t nk_long_quotient(uint64_t a, uint64_t b) {
#if defined(NK_DEVICE) && NK_DEVICE
    uint64_t rest = 0;
    for (int i = 0; i < 64; i++) {
        rest = rest << 1 | a >> 63, a <<= 1;
        if (rest >= b) rest -= b, a++;
    }
    return a;
#else
    return a / b;
#endif
}

/* Rounds down. Division by zero gives zero. */
static inline int64_t nk_size_div(int64_t a, int64_t b) {
    if (!b) return 0;
    const bool negative = (a < 0) != (b < 0);
    const uint64_t y = nk_magnitude(b), x = nk_magnitude(nk_saturate(a)) + (negative ? y - 1 : 0);
    const int64_t size = (int64_t)nk_long_quotient(x, y);
    return negative ? -size : size;
}

#endif
