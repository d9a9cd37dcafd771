/* Softmax and its logarithm. */
#ifndef NK_KERNELS_SOFTMAX_H
#define NK_KERNELS_SOFTMAX_H

#include "kernels/lines.h"

NK_INLINE vf nk_line_total(const NkLine *line, vf parts) {
    float lanes[NK_LANES];
    vf_store(lanes, parts);
    NkLine one = {.in = lanes, .steps = 1, .lanes = NK_LANES, .along_row = line->along_row};
    return nk_fold(&one, NK_REDUCE_SUM, NK_PLAIN, parts);
}

/* The sum of exp(x - largest), less one. The maxima are counted apart, since their ones would
 * swallow a small remainder. */
NK_INLINE vf nk_excess(const NkLine *line, vf largest) {
    enum { BLOCK = 256 }; // partial sums keep a long line accurate
    vf zero = vf_set(0), maxima = zero, rest = zero, part = zero;
    for (ptrdiff_t i = 0; i < line->steps + (line->tail != 0); i++) {
        int lanes = i < line->steps ? line->lanes : line->tail;
        vf x = vf_sub(vf_load_n(line->in + i * line->in_step, lanes), largest);
        x = vf_select(vf_lanes_below(lanes), x, vf_set(-INFINITY));
        maxima = vf_add(maxima, vf_truth(vf_equal(x, zero)));
        part = vf_add(part, vf_select(vf_equal(x, zero), zero, vf_exp(x)));
        if (i % BLOCK == BLOCK - 1) rest = vf_add(rest, part), part = zero;
    }
    return vf_add(nk_line_total(line, vf_add(rest, part)),
                  vf_sub(nk_line_total(line, maxima), vf_set(1)));
}

static inline void nk_softmax_line(const NkLines *attributes, const NkLine *line) {
    vf largest = nk_fold(line, NK_REDUCE_MAX, NK_PLAIN, vf_set(0));
    if (attributes->logarithm) {
        vf logarithm = vf_log1p(nk_excess(line, largest));
        // Two subtractions, because a large maximum would swallow the logarithm.
        nk_rescale(line, line->in, line->in_step, largest, vf_set(1));
        nk_rescale(line, line->out, line->out_step, logarithm, vf_set(1));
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
