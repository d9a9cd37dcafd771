/* Sizes that select and run must agree on, for spatial kernels on [N, C, H, W] operands. */
#ifndef NK_KERNELS_PLANAR_H
#define NK_KERNELS_PLANAR_H

#include "kernels/band.h"

enum { NK_PLANAR_ROWS = 8, NK_ROWS_ACROSS = 4, NK_PLANAR_STRIDE = 4, NK_PLANAR_REACH = 64 };

NK_INLINE bool nk_suits_planes(const NkWindow *window) {
    return nk_min(window->size[0], window->size[1]) > 0 &&
           nk_max(window->stride[0], window->stride[1]) <= NK_PLANAR_STRIDE &&
           nk_max(nk_reach(window, 0), nk_reach(window, 1)) <= NK_PLANAR_REACH;
}

/* A staged row holds each phase of the stride apart, so that every tap reads adjacent floats. */
NK_INLINE ptrdiff_t nk_phase_floats(const NkWindow *window, ptrdiff_t columns) {
    return nk_round_up(columns, NK_PANEL) +
           nk_round_up((nk_reach(window, 1) - 1) / window->stride[1], NK_PANEL);
}

enum { NK_STRETCH_ROWS = 128, NK_STRETCH_COLUMNS = 512, NK_STRETCH_TAPS = 4 };

/* One tap of each output along an axis. */
typedef struct NkStretchTap {
    float weights[NK_STRETCH_COLUMNS];
    float lanes[NK_STRETCH_COLUMNS]; /* its source, less that of the vector's first output */
    ptrdiff_t sources[NK_STRETCH_COLUMNS];
} NkStretchTap;

/* Resizing's scratch. Its kernel uses the first taps of each array. */
typedef struct NkStretch {
    float rows[NK_STRETCH_TAPS][NK_STRETCH_COLUMNS]; /* input rows, resized along the width */
    NkStretchTap across[NK_STRETCH_TAPS];
    float weights[NK_STRETCH_ROWS][NK_STRETCH_TAPS];
    ptrdiff_t sources[NK_STRETCH_ROWS][NK_STRETCH_TAPS];
    ptrdiff_t plain_columns; /* whose taps all come from two whole vectors */
} NkStretch;

NK_INLINE bool nk_stretches_planes(const NkResize *resize) {
    return !resize->antialias && resize->grid != NK_GRID_CROP;
}

#endif
