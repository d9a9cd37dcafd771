/* Sums, means, extremes and products of float32. */
#ifndef NK_KERNELS_REDUCE_H
#define NK_KERNELS_REDUCE_H

#include "kernels/lines.h"

static inline void nk_reduce_lines(const NkLines *attributes, const NkLineGroup *lines) {
    NkPerLine results;
    switch (attributes->reduction) {
    case NK_REDUCE_MAX: nk_fold(lines, NK_REDUCE_MAX, NK_PLAIN, NULL, &results); break;
    case NK_REDUCE_MIN: nk_fold(lines, NK_REDUCE_MIN, NK_PLAIN, NULL, &results); break;
    case NK_REDUCE_PRODUCT: nk_fold(lines, NK_REDUCE_PRODUCT, NK_PLAIN, NULL, &results); break;
    default: nk_fold(lines, NK_REDUCE_SUM, NK_PLAIN, NULL, &results); break;
    }
    for (int i = 0; i < lines->count; i++) {
        vf result = results.of[i];
        if (attributes->reduction == NK_REDUCE_MEAN)
            result = vf_div(result, vf_set((float)lines->length));
        vf_store_n(lines->out + i * lines->out_next, result, lines->along_row ? 1 : lines->lanes);
    }
}

static NkOutcome nk_reduce_plane(const NkCall *call, const NkWorker *worker, ptrdiff_t index,
                                 const NkRegion *region) {
    return (void)worker, nk_for_lines(call, index, region, nk_reduce_lines);
}

static NkOutcome nk_run_reduce(const NkCall *call, const NkWorker *worker) {
    return nk_for_planes(call, worker, nk_line_cut(call), nk_reduce_plane);
}

#endif
