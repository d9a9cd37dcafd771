/* Packs a block of an operand that is no constant, as the B of a product. */
#ifndef NK_KERNELS_PANELS_H
#define NK_KERNELS_PANELS_H

#include "kernels/move.h"
#include "kernels/planes.h"

static void nk_pack_block(const NkCall *call, int operand, ptrdiff_t index, NkSpan depth,
                          NkSpan columns, float *panels) {
    ptrdiff_t row_stride = nk_inner(call, operand, 1).stride,
              stride = nk_inner(call, operand, 0).stride;
    const float *b = (const float *)nk_plane_at(call, operand, index) + depth.begin * row_stride;
    for (ptrdiff_t at = columns.begin; at < columns.end; at += NK_PANEL) {
        ptrdiff_t width = nk_min(columns.end - at, NK_PANEL);
        if (width < NK_PANEL) nk_fill_floats(panels, vf_set(0), nk_length(depth) * NK_PANEL);
        nk_move(&(NkMove){panels, b + at * stride, nk_length(depth), width, NK_PANEL, 1, row_stride,
                          stride},
                sizeof(float));
        panels += nk_length(depth) * NK_PANEL;
    }
}

#endif
