/* Turns int32 sums into levels. Every instruction set gives the same bits. */
#ifndef NK_KERNELS_BYTE_SCALING_H
#define NK_KERNELS_BYTE_SCALING_H

#include "kernels/byte_math.h"

/* A multiplier for each lane, with what follows from its shift. */
typedef struct NkScaler {
    vi multiplier, left, right, half;
    NkTwice twice;
} NkScaler;

NK_INLINE NkScaler nk_scaler(vi multiplier, vi shift) {
    vi right = vi_max(-shift, vi_set(0));
    return (NkScaler){multiplier, shift + right, right,
                      (vi)((vu)vi_shift_left(vi_set(1), right) >> 1), vi_twice(multiplier, right)};
}

NK_INLINE NkScaler nk_scaler_of(const NkScaling *scaling, const int method) {
    return nk_scaler(vi_set(method == NK_SCALE_FLOAT ? (int32_t)nk_float_bits(scaling->scale)
                                                     : scaling->mantissa),
                     vi_set(scaling->shift));
}

/* x / 2^right with ties away from zero, where x is at most 2^30 in size. */
NK_INLINE vi nk_shift_away(vi x, const NkScaler *by) {
    return vi_add(x, vi_max(by->half + (x >> 31), vi_set(0))) >> by->right;
}

/* `plain` promises a multiplier below one. A fixed one is below a half, and all negative results
 * are alike. */
NK_INLINE vi nk_scale(vi x, const NkScaler *by, const int method, const bool plain) {
    if (method == NK_SCALE_SHIFT) return vi_add(x, by->multiplier) >> by->right;
    if (method == NK_SCALE_FLOAT) {
        vf y = vf_mul(vi_to_float(x), vi_as_float(by->multiplier));
        return vi_from_float(plain && NK_LANES > 1 ? y : vf_at_most(y, vf_set(256)));
    }
    if (plain) return vi_round_twice(x, &by->twice);
    const vi most = vi_set(INT32_MAX) >> by->left, has_half = vi_min(by->half, vi_set(1));
    x = vi_fixed_product(vi_shift_left(vi_max(vi_min(x, most), ~most), by->left), by->multiplier);
    x = vi_sub(x, (vi)((vu)x >> 31) & has_half);
    return (x >> by->right) + vi_min(x & by->half, has_half);
}

typedef struct NkNarrowing {
    vi low, high, flip;
    int zero;
} NkNarrowing;

NK_INLINE NkNarrowing nk_narrowing(const NkScaling *scaling, int flip) {
    return (NkNarrowing){vb_set(scaling->low), vb_set(scaling->high), vb_set(flip), scaling->zero};
}

/* `plain` promises uint8 with its whole range, and but for the float method a zero of zero. */
NK_INLINE vi nk_narrow_sums(const vi *four, const NkNarrowing *to, const int method,
                            const bool plain) {
    if (plain) return method == NK_SCALE_FLOAT ? vb_narrow(four, to->zero) : vb_narrow(four, 0);
    return vb_min(vb_max(vb_narrow(four, to->zero), to->low), to->high) ^ to->flip;
}

#endif
