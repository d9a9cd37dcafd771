/* Reorders, transposes, slices, fills and plain copies. */
#ifndef NK_KERNELS_COPY_H
#define NK_KERNELS_COPY_H

#include "kernels/move.h"
#include "kernels/planes.h"

NK_INLINE NkMove nk_plane_move(const NkCall *call, ptrdiff_t plane) {
    NkAxis rows = nk_inner(call, 0, 1), columns = nk_inner(call, 0, 0);
    return (NkMove){nk_plane_at(call, 0, plane),
                    nk_plane_at(call, 1, plane),
                    rows.size,
                    columns.size,
                    rows.stride,
                    columns.stride,
                    nk_inner(call, 1, 1).stride,
                    nk_inner(call, 1, 0).stride};
}

static NkOutcome nk_copy_plane(const NkCall *call, const NkWorker *worker, ptrdiff_t plane,
                               const NkRegion *region) {
    (void)worker;
    ptrdiff_t size = nk_element_bytes(nk_element(call, 0));
    NkMove move = nk_plane_move(call, plane);
    ptrdiff_t row = region->rows.begin, column = region->columns.begin;
    move.rows = nk_length(region->rows), move.columns = nk_length(region->columns);
    move.to = (char *)move.to + (row * move.to_row + column * move.to_column) * size;
    move.from = (const char *)move.from + (row * move.from_row + column * move.from_column) * size;
    nk_move(&move, size);
    return NK_DONE;
}

/* Planes may be tiny, so the axis around them is walked, not worked out for each. */
static NkOutcome nk_run_copy(const NkCall *call, const NkWorker *worker) {
    const ptrdiff_t planes = nk_count(call->axes[0], nk_rank(call, 0) - 2);
    if (planes < 4 * (ptrdiff_t)worker->count)
        return nk_for_planes(call, worker, NK_CUT_EITHER, nk_copy_plane);
    const ptrdiff_t size = nk_element_bytes(nk_element(call, 0));
    const NkAxis to = nk_inner(call, 0, 2), from = nk_inner(call, 1, 2);
    NkSpan share = nk_share(worker, planes, 1);
    for (ptrdiff_t i = share.begin; i < share.end;) {
        NkMove move = nk_plane_move(call, i);
        for (ptrdiff_t end = nk_min(i - i % to.size + to.size, share.end);
             nk_move(&move, size), ++i < end;)
            move.to = (char *)move.to + to.stride * size,
            move.from = (const char *)move.from + from.stride * size;
    }
    return NK_DONE;
}

#endif
