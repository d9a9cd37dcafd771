/* Softmax and its logarithm. */
#ifndef NK_KERNELS_SOFTMAX_H
#define NK_KERNELS_SOFTMAX_H

#include "kernels/lines.h"

static inline void nk_softmax_line(const NkLines *attributes, const NkLine *line) {
    vf largest = nk_fold(line, NK_REDUCE_MAX, NK_PLAIN, vf_set(0));
    if (attributes->logarithm) {
        vf total = nk_fold(line, NK_REDUCE_SUM, NK_EXPONENTIAL, largest);
        // Two subtractions, because a large maximum would swallow the logarithm.
        nk_rescale(line, line->in, line->in_step, largest, vf_set(1));
        nk_rescale(line, line->out, line->out_step, vf_log(total), vf_set(1));
    } else {
        vf total = nk_fold(line, NK_REDUCE_SUM, NK_STORED_EXPONENTIAL, largest);
        nk_rescale(line, line->out, line->out_step, vf_set(0), vf_div(vf_set(1), total));
    }
}

static NkOutcome nk_softmax_plane(const NkCall *call, const NkWorker *worker, ptrdiff_t index,
                                  const NkRegion *region) {
    return (void)worker, nk_for_lines(call, index, region, nk_softmax_line);
}

static NkOutcome nk_run_softmax(const NkCall *call, const NkWorker *worker) {
    return nk_for_planes(call, worker, nk_line_cut(call), nk_softmax_plane);
}

#endif
