/* Layer, group, instance and RMS normalisation. The scale and the shift are an epilogue. */
#ifndef NK_KERNELS_NORMALIZE_H
#define NK_KERNELS_NORMALIZE_H

#include "kernels/lines.h"

static inline void nk_normalize_lines(const NkLines *attributes, const NkLineGroup *lines) {
    NkPerLine means, scales;
    vf length = vf_set((float)lines->length);
    if (!attributes->keep_mean) nk_fold(lines, NK_REDUCE_SUM, NK_PLAIN, NULL, &means);
    for (int i = 0; i < lines->count; i++)
        means.of[i] = attributes->keep_mean ? vf_set(0) : vf_div(means.of[i], length);
    nk_fold(lines, NK_REDUCE_SUM, NK_SQUARED_DISTANCE, &means, &scales);
    for (int i = 0; i < lines->count; i++) {
        vf variance = vf_div(scales.of[i], length);
        scales.of[i] = vf_div(vf_set(1), vf_sqrt(vf_add(variance, vf_set(attributes->epsilon))));
    }
    nk_rescale(*lines, &means, &scales, NULL);
}

static NkOutcome nk_normalize_plane(const NkCall *call, const NkWorker *worker, ptrdiff_t index,
                                    const NkRegion *region) {
    return (void)worker, nk_for_lines(call, index, region, nk_normalize_lines);
}

static NkOutcome nk_run_normalize(const NkCall *call, const NkWorker *worker) {
    return nk_for_planes(call, worker, nk_line_cut(call), nk_normalize_plane);
}

#endif
