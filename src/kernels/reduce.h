/* Sums, means, extremes and products of float32. */
#ifndef NK_KERNELS_REDUCE_H
#define NK_KERNELS_REDUCE_H

#include "kernels/lines.h"

static inline void nk_reduce_line(const NkLines *attributes, const NkLine *line) {
    vf result = vf_set(0);
    switch (attributes->reduction) {
    case NK_REDUCE_MAX: result = nk_fold(line, NK_REDUCE_MAX, NK_PLAIN, result); break;
    case NK_REDUCE_MIN: result = nk_fold(line, NK_REDUCE_MIN, NK_PLAIN, result); break;
    case NK_REDUCE_PRODUCT: result = nk_fold(line, NK_REDUCE_PRODUCT, NK_PLAIN, result); break;
    default: result = nk_fold(line, NK_REDUCE_SUM, NK_PLAIN, result); break;
    }
    if (attributes->reduction == NK_REDUCE_MEAN)
        result = vf_div(result, vf_set((float)line->length));
    vf_store_n(line->out, result, line->along_row ? 1 : line->lanes);
}

static NkOutcome nk_reduce_plane(const NkCall *call, const NkWorker *worker, ptrdiff_t index,
                                 const NkRegion *region) {
    return (void)worker, nk_for_lines(call, index, region, nk_reduce_line);
}

static NkOutcome nk_run_reduce(const NkCall *call, const NkWorker *worker) {
    return nk_for_planes(call, worker, nk_line_cut(call), nk_reduce_plane);
}

#endif
