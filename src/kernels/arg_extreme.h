/* Positions of the extremes of float32 lines that are short enough for a float to count. */
#ifndef NK_KERNELS_ARG_EXTREME_H
#define NK_KERNELS_ARG_EXTREME_H

#include "kernels/lines.h"

static inline void nk_find_extremes(const NkLines *attributes, const NkLineGroup *lines) {
    NkPerLine extremes, positions;
    if (attributes->reduction == NK_REDUCE_ARG_MAX)
        nk_fold(lines, NK_REDUCE_MAX, NK_PLAIN, NULL, &extremes);
    else
        nk_fold(lines, NK_REDUCE_MIN, NK_PLAIN, NULL, &extremes);
    if (attributes->last_index)
        nk_fold(lines, NK_REDUCE_MAX, NK_POSITION_OF_CENTRE, &extremes, &positions);
    else
        nk_fold(lines, NK_REDUCE_MIN, NK_POSITION_OF_CENTRE, &extremes, &positions);
    for (int i = 0; i < lines->count; i++) {
        float found[NK_LANES];
        int64_t *out = (int64_t *)lines->out + i * lines->out_next;
        vf_store(found, positions.of[i]);
        for (int lane = 0; lane < (lines->along_row ? 1 : lines->lanes); lane++)
            out[lane] = (int32_t)found[lane];
    }
}

static NkOutcome nk_arg_extreme_plane(const NkCall *call, const NkWorker *worker, ptrdiff_t index,
                                      const NkRegion *region) {
    return (void)worker, nk_for_lines(call, index, region, nk_find_extremes);
}

static NkOutcome nk_run_arg_extreme(const NkCall *call, const NkWorker *worker) {
    if (!nk_count(call->axes[1], nk_rank(call, 1))) return NK_BAD_SIZE;
    return nk_for_planes(call, worker, nk_line_cut(call), nk_arg_extreme_plane);
}

#endif
