/* Softmax and its logarithm. */
#ifndef NK_KERNELS_SOFTMAX_H
#define NK_KERNELS_SOFTMAX_H

#include "kernels/lines.h"

/* The maxima are counted apart, since their ones would swallow a small remainder. For the same
 * reason the maximum and the logarithm are subtracted in turn. */
static inline void nk_log_softmax(const NkLineGroup *lines, const NkPerLine *largest) {
    NkPerLine maxima, rest;
    nk_fold(lines, NK_REDUCE_SUM, NK_IS_CENTRE, largest, &maxima);
    nk_fold(lines, NK_REDUCE_SUM, NK_EXPONENTIAL_BELOW, largest, &rest);
    for (int i = 0; i < lines->count; i++)
        rest.of[i] = vf_log1p(vf_add(rest.of[i], vf_sub(maxima.of[i], vf_set(1))));
    nk_rescale(*lines, largest, NULL, &rest);
}

static inline void nk_softmax_lines(const NkLines *attributes, const NkLineGroup *lines) {
    NkPerLine largest, scales;
    nk_fold(lines, NK_ROUGH_MAX, NK_PLAIN, NULL, &largest); // a NaN reaches the sum anyway
    if (attributes->logarithm) {
        nk_log_softmax(lines, &largest);
        return;
    }
    nk_fold(lines, NK_REDUCE_SUM, NK_STORED_EXPONENTIAL, &largest, &scales);
    for (int i = 0; i < lines->count; i++) scales.of[i] = vf_div(vf_set(1), scales.of[i]);
    nk_rescale(nk_in_place(*lines), NULL, &scales, NULL);
}

static NkOutcome nk_softmax_plane(const NkCall *call, const NkWorker *worker, ptrdiff_t index,
                                  const NkRegion *region) {
    return (void)worker, nk_for_lines(call, index, region, nk_softmax_lines);
}

static NkOutcome nk_run_softmax(const NkCall *call, const NkWorker *worker) {
    return nk_for_planes(call, worker, nk_line_cut(call), nk_softmax_plane);
}

#endif
