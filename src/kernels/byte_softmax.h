/* TFLite's softmax of bytes, along the rows of a matrix. Operand 2 holds exp(-d) as a fraction of
 * 31 bits, for each distance d below a row's maximum. Results span their type, of 8 or 16 bits. */
#ifndef NK_KERNELS_BYTE_SOFTMAX_H
#define NK_KERNELS_BYTE_SOFTMAX_H

#include "kernels/byte_shape.h"

NK_INLINE int64_t nk_shift_up(int64_t x, int count) {
    return (x + ((int64_t)1 << (count - 1))) >> count;
}

/* 1 / x, where x has 32 bits and one of them is whole, by three steps of Newton's method. */
NK_INLINE int64_t nk_reciprocal_of(int64_t x) {
    const int64_t half = x >> 1;
    int64_t y = nk_shift_up(half * -1010580540, 31) + 1515870810; // 48/17 - 32/17 half
    for (int step = 0; step < 3; step++)
        y += 4 * nk_shift_up(y * ((1 << 29) - nk_shift_up(half * y, 31)), 31);
    return 2 * y < INT32_MAX ? 2 * y : INT32_MAX;
}

static void nk_byte_softmax_row(const NkCall *call, const uint8_t *in, void *out, ptrdiff_t count) {
    enum { SUM_BITS = 12 };
    const int32_t *powers = (const int32_t *)call->data[2];
    const NkFormat format = nk_element_format(nk_element(call, 0));
    const int flip = nk_sign_flip(call, 1), top = (1 << format.bits) - 1;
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
                                31 + SUM_BITS - zeros - format.bits);
        int level = (int)(y < top ? y : top) ^ format.is_signed << (format.bits - 1);
        if (format.bits == 8)
            ((uint8_t *)out)[i] = (uint8_t)level;
        else
            ((uint16_t *)out)[i] = (uint16_t)level;
    }
}

static NkOutcome nk_run_byte_softmax(const NkCall *call, const NkWorker *worker) {
    NkSpan rows = nk_share(worker, call->axes[0][0].size, 1);
    for (ptrdiff_t row = rows.begin; row < rows.end; row++)
        nk_byte_softmax_row(call, nk_at(call, 1, 1, row), nk_at(call, 0, 1, row),
                            call->axes[0][1].size);
    return NK_DONE;
}

#endif
