/* The transforms that Toom-Cook and the largest Winograd tile share. */
#ifndef NK_KERNELS_EIGHT_POINTS_H
#define NK_KERNELS_EIGHT_POINTS_H

#include "kernels/inline.h"

NK_INLINE vf nk_toom_mix(vf a, float p, vf b, float q, vf c) {
    return vf_fma(a, vf_set(p), vf_fma(b, vf_set(q), c));
}

/* B^T d, at the points 0, 1, -1, 2, -2, 1/2, -1/2 and infinity. */
NK_INLINE void nk_toom_spread(vf *d) {
    vf even[] = {nk_toom_mix(d[2], 1, d[4], -4.25f, d[6]),
                 nk_toom_mix(d[2], 0.25f, d[4], -1.25f, d[6]),
                 nk_toom_mix(d[2], 4, d[4], -5, d[6])};
    vf middle = vf_mul(d[3], vf_set(-2.5f));
    vf odd[] = {nk_toom_mix(d[1], 1, d[3], -4.25f, d[5]), nk_toom_mix(d[1], 0.5f, d[5], 2, middle),
                nk_toom_mix(d[1], 2, d[5], 0.5f, middle)};
    d[0] = vf_fma(vf_sub(d[4], d[2]), vf_set(5.25f), vf_sub(d[0], d[6]));
    d[7] = vf_fma(vf_sub(d[3], d[5]), vf_set(5.25f), vf_sub(d[7], d[1]));
    NK_UNROLL
    for (int i = 0; i < 3; i++)
        d[2 * i + 1] = vf_add(even[i], odd[i]), d[2 * i + 2] = vf_sub(even[i], odd[i]);
}

/* Row j of A^T s. */
NK_INLINE vf nk_toom_output(const vf *s, const int j, const int m) {
    vf pairs[3];
    NK_UNROLL
    for (int i = 0; i < 3; i++)
        pairs[i] = j % 2 ? vf_sub(s[2 * i + 1], s[2 * i + 2]) : vf_add(s[2 * i + 1], s[2 * i + 2]);
    vf y = nk_toom_mix(pairs[1], (float)(1 << j), pairs[2], 1 / (float)(1 << j), pairs[0]);
    return j == 0 ? vf_add(y, s[0]) : j == m - 1 ? vf_add(y, s[7]) : y;
}

#endif
