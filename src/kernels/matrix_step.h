/* A step of a tile whose instruction multiplies two rows of 8 bytes by two columns of 8, which hold
 * bytes or bfloat16. Each pair of rows then holds its sums as 2x2 matrices. */
#ifndef NK_KERNELS_MATRIX_STEP_H
#define NK_KERNELS_MATRIX_STEP_H

#include "kernels/tile_shape.h"

#ifdef NK_MULTIPLIES_MATRICES
/* Takes two rows of a panel, which have four bytes for each column. */
NK_INLINE void nk_matrix_step(vi *sums, const uint8_t *const *a, ptrdiff_t k, const void *b,
                              const int rows, const int vectors, const bool reals) {
    vi x[NK_TILE_ROWS / 2];
    NK_UNROLL
    for (int r = 0; r < rows; r += 2) x[r / 2] = vi_two_rows(a[r] + k, a[r + (r + 1 < rows)] + k);
    NK_UNROLL
    for (int i = 0; i < 2 * vectors; i++) {
        const int32_t *words = (const int32_t *)b + i / 2 * NK_LANES;
        vi weights = vi_zip(vi_load(words), vi_load(words + NK_PANEL), i % 2);
        NK_UNROLL
        for (int r = 0; r < rows; r += 2) {
            vi *sum = &sums[(r + i % 2) * vectors + i / 2];
            *sum = vi_matrix_dot(*sum, x[r / 2], weights, reals);
        }
    }
}

/* Turns rows into such matrices, or back. */
NK_INLINE void nk_swap_corners(vi *sums, const int rows, const int vectors) {
    NK_UNROLL
    for (int i = 0; i < rows * vectors; i++) {
        if (i / vectors % 2) continue;
        vi upper = sums[i], lower = sums[i + vectors];
        sums[i] = vi_zip_halves(upper, lower, 0),
        sums[i + vectors] = vi_zip_halves(upper, lower, 1);
    }
}
#else
#define nk_matrix_step(...) ((void)0)
#define nk_swap_corners(...) ((void)0)
#endif

#endif
