/* Walks the planes of an output, which are its last two axes, and shares them among workers. */
#ifndef NK_KERNELS_PLANES_H
#define NK_KERNELS_PLANES_H

#include "kernels/layer.h"

typedef NkOutcome (*NkPlaneTask)(const NkCall *call, const NkWorker *worker, ptrdiff_t plane,
                                 const NkRegion *region);

typedef enum NkCut { NK_CUT_EITHER, NK_CUT_ROWS, NK_CUT_COLUMNS } NkCut;

/* The axes before the output's last two, in any operand. */
NK_INLINE void *nk_plane_at(const NkCall *call, int operand, ptrdiff_t plane) {
    return nk_at(call, operand, nk_rank(call, 0) - 2, plane);
}

NK_SHARED NkPlane nk_expression_plane(const NkCall *call, ptrdiff_t index) {
    NkPlane plane;
    for (int i = 0; i < call->layer->operand_count; i = i ? i + 1 : call->layer->first_extra) {
        plane.data[i] = nk_plane_at(call, i, index);
        plane.stride[i] = nk_inner(call, i, 1).stride;
    }
    return plane;
}

NK_SHARED NkOutcome nk_for_planes(const NkCall *call, const NkWorker *worker, NkCut cut,
                                  NkPlaneTask task) {
    ptrdiff_t planes = nk_count(call->axes[0], nk_rank(call, 0) - 2);
    ptrdiff_t rows = nk_inner(call, 0, 1).size, columns = nk_inner(call, 0, 0).size;
    NkRegion region = {{0, rows}, {0, columns}};
    NkSpan lines = {0, planes * rows};
    if (cut == NK_CUT_EITHER && planes * rows < 4 * (ptrdiff_t)worker->count) cut = NK_CUT_COLUMNS;
    if (cut != NK_CUT_COLUMNS)
        lines = nk_share(worker, planes * rows, 1);
    else if (planes >= 4 * (ptrdiff_t)worker->count || planes % worker->count == 0)
        lines = nk_share(worker, planes * rows, rows);
    else
        region.columns = nk_share(worker, columns, NK_PANEL);
    if (!nk_length(region.columns) || !nk_length(lines)) return NK_DONE;
    for (ptrdiff_t i = lines.begin ? lines.begin / rows : 0; i * rows < lines.end; i++) {
        region.rows.begin = nk_max(lines.begin - i * rows, 0);
        region.rows.end = nk_min(lines.end - i * rows, rows);
        NkOutcome outcome = task(call, worker, i, &region);
        if (outcome) return outcome;
    }
    return NK_DONE;
}

#endif
