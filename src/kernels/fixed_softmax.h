/* TFLite's softmax of one row of bytes, in C that OpenCL also builds. */
#ifndef NK_KERNELS_FIXED_SOFTMAX_H
#define NK_KERNELS_FIXED_SOFTMAX_H

#include "kernels/inline.h"

NK_INLINE int64_t nk_shift_up(int64_t x, int count) {
    return (x + ((int64_t)1 << (count - 1))) >> count;
}

/* 1 / x, where x has 32 bits and one of them is whole, by three steps of Newton's method. */
NK_INLINE int64_t nk_reciprocal_of(int64_t x) {
    const int64_t halved = x >> 1;
    int64_t y = nk_shift_up(halved * -1010580540, 31) + 1515870810; // 48/17 - 32/17 halved
    for (int step = 0; step < 3; step++)
        y += 4 * nk_shift_up(y * ((1 << 29) - nk_shift_up(halved * y, 31)), 31);
    return 2 * y < INT32_MAX ? 2 * y : INT32_MAX;
}

/* `powers` holds exp(-d) as a fraction of 31 bits, for each distance d below the row's maximum.
 * Results span their type, of 8 or 16 bits. */
NK_INLINE void nk_fixed_softmax(NK_GLOBAL const int32_t *powers, NK_GLOBAL const uint8_t *in,
                                int flip, NK_GLOBAL void *out, int bits, int is_signed,
                                ptrdiff_t count) {
    enum { SUM_BITS = 12 };
    const int top = (1 << bits) - 1;
    int largest = 0, zeros = 1;
    int64_t sum = 0;
    for (ptrdiff_t i = 0; i < count; i++) largest = (int)nk_max(largest, in[i] ^ flip);
    for (ptrdiff_t i = 0; i < count; i++)
        sum += nk_shift_up(powers[largest - (in[i] ^ flip)], SUM_BITS);
    sum = sum < 1 << 16 ? 1 << 16 : sum < INT32_MAX ? sum : INT32_MAX;
    while (!(sum << zeros >> 31)) zeros++;
    const int64_t share = nk_reciprocal_of(sum << zeros);
    for (ptrdiff_t i = 0; i < count; i++) {
        int64_t y = nk_shift_up(nk_shift_up(powers[largest - (in[i] ^ flip)] * share, 31),
                                31 + SUM_BITS - zeros - bits);
        int level = (int)(y < top ? y : top) ^ is_signed << (bits - 1);
        if (bits == 8)
            ((NK_GLOBAL uint8_t *)out)[i] = (uint8_t)level;
        else
            ((NK_GLOBAL uint16_t *)out)[i] = (uint16_t)level;
    }
}

#endif
