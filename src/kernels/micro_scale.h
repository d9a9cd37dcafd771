/* Scales one number, to the bits that byte_scaling.h gives, in integers alone. */
#ifndef NK_KERNELS_MICRO_SCALE_H
#define NK_KERNELS_MICRO_SCALE_H

#include "kernels/micro_shape.h"

/* x * m / 2^31, and then / 2^-shift: the first with ties upward, and the second away from zero. */
NK_SHARED int32_t nk_scale_fixed(int32_t x, int32_t m, int32_t shift) {
    if (shift > 0) {
        const int32_t most = INT32_MAX >> shift;
        x = (int32_t)((uint32_t)nk_max(nk_min(x, most), ~most) << shift);
    }
    x = (int32_t)(((int64_t)x * m + (1 << 30)) >> 31);
    if (shift >= 0) return x;
    x = (int32_t)((uint32_t)x - (x < 0)) >> (~shift & 31);
    return (x >> 1) + (x & 1);
}

/* whole * 2^exponent */
typedef struct NkSoftFloat {
    int64_t whole;
    int exponent;
} NkSoftFloat;

/* Denormal numbers count as zero, as they do in the other kernels. */
NK_INLINE NkSoftFloat nk_soft_float(uint32_t bits) {
    const int32_t exponent = (int32_t)(bits >> 23 & 255),
                  whole = exponent ? (int32_t)(bits & 0x7FFFFF) | 1 << 23 : 0;
    return (NkSoftFloat){bits >> 31 ? -whole : whole, exponent - 150};
}

NK_INLINE uint32_t nk_scale_bits(const NkScaling *scaling) {
    uint32_t bits;
    memcpy(&bits, &scaling->scale, sizeof bits);
    return bits;
}

NK_SHARED int64_t nk_shift_to_even(int64_t x, int count) {
    return (x + ((int64_t)1 << (count - 1)) - 1 + (x >> count & 1)) >> count;
}

/* To the 24 bits of float32. */
NK_SHARED NkSoftFloat nk_soft_round(int64_t whole, int exponent) {
    int extra = 0;
    for (uint64_t size = (uint64_t)(whole < 0 ? -whole : whole) >> 24; size; size >>= 1) extra++;
    return (NkSoftFloat){extra ? nk_shift_to_even(whole, extra) : whole, exponent + extra};
}

NK_SHARED NkSoftFloat nk_soft_product(NkSoftFloat a, int32_t x) {
    const NkSoftFloat b = nk_soft_round(x, 0);
    return nk_soft_round(a.whole * b.whole, a.exponent + b.exponent);
}

/* The last bit stands for any remainder, so that it is rounded only once. */
NK_INLINE NkSoftFloat nk_soft_quotient(NkSoftFloat a, int32_t x) {
    const NkSoftFloat b = nk_soft_round(x, 0);
    const int64_t above = a.whole * ((int64_t)1 << 32), rest = above % b.whole;
    return nk_soft_round(above / b.whole * 2 + (rest > 0) - (rest < 0),
                         a.exponent - b.exponent - 33);
}

/* rintf((float)x * scale), or anything as far out of a byte's range. Only a result that is nearly a
 * tie depends on how float32 rounds. */
NK_SHARED int32_t nk_scale_as_float(int32_t x, NkSoftFloat scale) {
    enum { GUARD = 12, FAR = 512 };
    const int64_t product = (int64_t)x * (int32_t)scale.whole;
    const int right = -scale.exponent - GUARD;
    const int64_t fine = right >= 0 ? product >> nk_min(right, 63)
                         : product < -(FAR << GUARD) || product > FAR << GUARD
                             ? product
                             : product * ((int64_t)1 << nk_min(-right, 32));
    if (fine <= -(FAR << GUARD) || fine >= FAR << GUARD) return fine < 0 ? -FAR : FAR;
    const int32_t lifted = (int32_t)fine + (1 << (GUARD - 1));
    if ((lifted + 1) & ((1 << GUARD) - 2)) return lifted >> GUARD;
    const NkSoftFloat exact = nk_soft_product(scale, x);
    return (int32_t)nk_shift_to_even(exact.whole, -exact.exponent);
}

/* The multiplier is a mantissa, or the bits of a float. */
NK_INLINE int32_t nk_scale_one(int32_t x, int32_t method, int32_t multiplier, int32_t shift) {
    if (method == NK_SCALE_SHIFT)
        return (int32_t)((uint32_t)x + (uint32_t)multiplier) >> nk_max(-shift, 0);
    if (NK_MICRO_BUILDS(AS_FLOAT) && method == NK_SCALE_FLOAT)
        return nk_scale_as_float(x, nk_soft_float((uint32_t)multiplier));
    return nk_scale_fixed(x, multiplier, shift);
}

NK_INLINE int nk_level_of(int32_t scaled, const NkScaling *to) {
    return (int)nk_min(nk_max(scaled, to->low - to->zero), to->high - to->zero) + to->zero;
}

NK_INLINE int32_t nk_mean_of(int32_t sum, int32_t taps, const NkScaling *scaling,
                             NkSoftFloat share) {
    if (NK_MICRO_BUILDS(AS_FLOAT) && scaling->method == NK_SCALE_FLOAT)
        return nk_scale_as_float(sum, share);
    if (scaling->method == NK_SCALE_FIXED)
        return nk_scale_fixed(sum, scaling->mantissa, scaling->shift);
    const uint32_t size =
        ((sum < 0 ? 0u - (uint32_t)sum : (uint32_t)sum) + (uint32_t)taps / 2) / (uint32_t)taps;
    return (int32_t)(sum < 0 ? 0u - size : size);
}

#endif
