/* Reorders, transposes, slices, fills and plain copies. */
#ifndef NK_KERNELS_COPY_H
#define NK_KERNELS_COPY_H

#include "kernels/move.h"
#include "kernels/planes.h"

static NkOutcome nk_copy_plane(const NkCall *call, const NkWorker *worker, ptrdiff_t plane,
                               const NkRegion *region) {
    (void)worker;
    ptrdiff_t size = nk_element_bytes(nk_element(call, 0));
    NkMove move = {.rows = nk_length(region->rows),
                   .columns = nk_length(region->columns),
                   .to_row = nk_inner(call, 0, 1).stride,
                   .to_column = nk_inner(call, 0, 0).stride,
                   .from_row = nk_inner(call, 1, 1).stride,
                   .from_column = nk_inner(call, 1, 0).stride};
    ptrdiff_t row = region->rows.begin, column = region->columns.begin;
    move.to =
        (char *)nk_plane_at(call, 0, plane) + (row * move.to_row + column * move.to_column) * size;
    move.from = (char *)nk_plane_at(call, 1, plane) +
                (row * move.from_row + column * move.from_column) * size;
    nk_move(&move, size);
    return NK_DONE;
}

static NkOutcome nk_run_copy(const NkCall *call, const NkWorker *worker) {
    return nk_for_planes(call, worker, NK_CUT_EITHER, nk_copy_plane);
}

#endif
