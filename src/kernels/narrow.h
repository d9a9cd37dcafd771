/* Encodes and decodes the formats that C has no type for. */
#ifndef NK_KERNELS_NARROW_H
#define NK_KERNELS_NARROW_H

#include "base/element.h"
#include "kernels/inline.h"

/* Quicker than ldexp and ilogb, for the normal doubles that these formats need. */
NK_INLINE double nk_two_to(int exponent) {
    uint64_t bits = (uint64_t)(exponent + 1023) << 52;
    double value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

NK_INLINE int nk_exponent_of(double positive) {
    uint64_t bits;
    memcpy(&bits, &positive, sizeof bits);
    return (int)(bits >> 52) - 1023;
}

NK_INLINE int nk_fraction_bits(NkFormat f) { return f.bits - f.is_signed - f.exponent_bits; }
NK_INLINE int nk_exponent_bias(NkFormat f) {
    return (1 << (f.exponent_bits - 1)) - (f.specials != NK_NAN_AT_ZERO);
}
NK_INLINE uint32_t nk_magnitude_mask(NkFormat f) { return (1u << (f.bits - f.is_signed)) - 1; }

NK_INLINE uint32_t nk_largest_finite_bits(NkFormat f) {
    return nk_magnitude_mask(f) -
           (f.specials == NK_IEEE ? 1u << nk_fraction_bits(f) : f.specials == NK_NAN_AT_TOP);
}

NK_INLINE double nk_widen(uint32_t bits, NkFormat f) {
    uint32_t magnitude = bits & nk_magnitude_mask(f), one = 1u << nk_fraction_bits(f);
    double sign = f.is_signed && bits >> (f.bits - 1) & 1 ? -1 : 1;
    if (magnitude > nk_largest_finite_bits(f))
        return f.specials == NK_IEEE && magnitude % one == 0 ? sign * INFINITY : NAN;
    if (f.specials == NK_NAN_AT_ZERO && !magnitude && sign < 0) return NAN;
    int exponent = (int)(magnitude / one);
    bool subnormal = !exponent && one > 1;
    return sign * (magnitude % one + (subnormal ? 0 : one)) *
           nk_two_to(exponent + subnormal - nk_exponent_bias(f) - nk_fraction_bits(f));
}

/* Rounds to nearest, ties to even. What is too large becomes infinite, or else NaN, or else the
 * largest value. */
NK_INLINE uint32_t nk_narrow(double value, NkFormat f) {
    uint32_t sign = f.is_signed && signbit(value) ? nk_magnitude_mask(f) + 1 : 0,
             largest = nk_largest_finite_bits(f);
    uint32_t nan =
        f.specials >= NK_NAN_AT_ZERO ? nk_magnitude_mask(f) + 1 : sign | nk_magnitude_mask(f);
    int fraction = nk_fraction_bits(f), least = (fraction > 0) - nk_exponent_bias(f);
    if (isnan(value) || (!fraction && !(value >= nk_two_to(least)))) return nan;
    double magnitude = fabs(value) < 0x1p200 ? fabs(value) : 0x1p200;
    int exponent = (int)nk_max(nk_exponent_of(magnitude), least);
    // The leading one, and any carry out of the fraction, add to the exponent field.
    uint32_t bits = ((uint32_t)(exponent - least) << fraction) +
                    (uint32_t)rint(magnitude * nk_two_to(fraction - exponent)) - !fraction;
    if (bits > largest)
        return f.specials == NK_IEEE            ? sign | (largest + 1)
               : f.specials == NK_ALWAYS_FINITE ? sign | largest
                                                : nan;
    return bits || f.specials != NK_NAN_AT_ZERO ? sign | bits : 0;
}

NK_INLINE uint64_t nk_extend(uint32_t bits, NkFormat f) {
    uint64_t range = 1u << f.bits, sign = f.is_signed ? range / 2 : 0;
    return ((bits & (range - 1)) ^ sign) - sign;
}

/* Float16 is common enough to have quick forms of nk_widen and nk_narrow. */
NK_INLINE float nk_from_f16(uint16_t bits) {
    uint32_t size = bits & 0x7FFFu, bias = size >= 0x7C00 ? 224 : 112;
    float x =
        size < 0x400 ? (float)size * 0x1p-24f : nk_float_from_bits((size << 13) + (bias << 23));
    return nk_float_from_bits(nk_float_bits(x) | (bits & 0x8000u) << 16);
}

NK_INLINE uint16_t nk_to_f16(float x) {
    uint32_t size = nk_float_bits(x) & 0x7FFFFFFF;
    uint32_t bits = size > 0x7F800000    ? 0x7E00
                    : size >= 0x477FF000 ? 0x7C00
                    : size < 0x38800000
                        ? nk_float_bits(fabsf(x) + 0.5f) & 0x7FF // the sum rounds it
                        : (size - (112u << 23) + 0xFFF + (size >> 13 & 1)) >> 13;
    return (uint16_t)(bits | (nk_float_bits(x) >> 16 & 0x8000));
}

/* The larger magnitude, where a NaN beats everything. */
NK_INLINE float nk_larger_size(float largest, float x) {
    return isnan(x) ? INFINITY : fabsf(x) > largest ? fabsf(x) : largest;
}

/* Whether float16 holds weights up to this size, and sums of a few, without losing digits. */
NK_INLINE bool nk_suits_f16(float largest) { return largest >= 0x1p-10f && largest <= 0x1p12f; }

#endif
