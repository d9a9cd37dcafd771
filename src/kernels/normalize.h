/* Layer, group, instance and RMS normalisation. The scale and the shift are an epilogue. */
#ifndef NK_KERNELS_NORMALIZE_H
#define NK_KERNELS_NORMALIZE_H

#include "kernels/lines.h"

static inline void nk_normalize_line(const NkLines *attributes, const NkLine *line) {
    vf length = vf_set((float)line->length), mean = vf_set(0);
    if (!attributes->keep_mean) mean = vf_div(nk_fold(line, NK_REDUCE_SUM, NK_PLAIN, mean), length);
    vf variance = vf_div(nk_fold(line, NK_REDUCE_SUM, NK_SQUARED_DISTANCE, mean), length);
    vf deviation = vf_sqrt(vf_add(variance, vf_set(attributes->epsilon)));
    nk_rescale(line, line->in, line->in_step, mean, vf_div(vf_set(1), deviation));
}

static NkOutcome nk_normalize_plane(const NkCall *call, const NkWorker *worker, ptrdiff_t index,
                                    const NkRegion *region) {
    return (void)worker, nk_for_lines(call, index, region, nk_normalize_line);
}

static NkOutcome nk_run_normalize(const NkCall *call, const NkWorker *worker) {
    return nk_for_planes(call, worker, nk_line_cut(call), nk_normalize_plane);
}

#endif
