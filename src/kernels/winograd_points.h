/* Winograd's transforms along one axis, in C that OpenCL also builds. */
#ifndef NK_KERNELS_WINOGRAD_POINTS_H
#define NK_KERNELS_WINOGRAD_POINTS_H

#include "kernels/conv_shape.h"

enum { NK_MAX_POINTS = 6 };

/* B^T d, at the points 0, 1, -1 and infinity, or else 0, +-sqrt(1/2), +-sqrt(2) and infinity,
 * which lose less than whole numbers do. */
NK_INLINE void nk_winograd_spread(vf *d, const int m) {
    if (m == 2) {
        vf t[] = {vf_sub(d[0], d[2]), vf_add(d[1], d[2]), vf_sub(d[2], d[1]), vf_sub(d[3], d[1])};
        d[0] = t[0], d[1] = t[1], d[2] = t[2], d[3] = t[3];
        return;
    }
    vf even = vf_fma(d[2], vf_set(-2), d[4]), odd = vf_fma(d[1], vf_set(-2), d[3]);
    vf far_even = vf_fma(d[2], vf_set(-0.5f), d[4]), far_odd = vf_fma(d[1], vf_set(-0.5f), d[3]);
    d[0] = vf_fma(d[2], vf_set(-2.5f), vf_add(d[0], d[4]));
    d[5] = vf_fma(d[3], vf_set(-2.5f), vf_add(d[1], d[5]));
    d[1] = vf_fma(odd, vf_set(NK_ROOT_2 / 2), even),
    d[2] = vf_fma(odd, vf_set(-NK_ROOT_2 / 2), even);
    d[3] = vf_fma(far_odd, vf_set(NK_ROOT_2), far_even),
    d[4] = vf_fma(far_odd, vf_set(-NK_ROOT_2), far_even);
}

/* A^T s plus a bias, into the first m entries. */
NK_INLINE void nk_winograd_collect(vf *s, vf bias, const int m) {
    vf sum = vf_add(s[1], s[2]), difference = vf_sub(s[1], s[2]);
    s[0] = vf_add(vf_add(s[0], bias), sum);
    if (m == 2) {
        s[1] = vf_add(difference, vf_add(s[3], bias));
        return;
    }
    vf far_sum = vf_add(s[3], s[4]), far_difference = vf_sub(s[3], s[4]);
    s[0] = vf_add(s[0], far_sum);
    s[1] =
        vf_fma(far_difference, vf_set(NK_ROOT_2), vf_fma(difference, vf_set(NK_ROOT_2 / 2), bias));
    s[2] = vf_fma(far_sum, vf_set(2), vf_fma(sum, vf_set(0.5f), bias));
    s[3] = vf_fma(far_difference, vf_set(2 * NK_ROOT_2),
                  vf_fma(difference, vf_set(NK_ROOT_2 / 4), vf_add(s[5], bias)));
}

#endif
