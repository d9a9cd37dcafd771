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

#endif
