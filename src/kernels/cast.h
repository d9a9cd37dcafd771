/* Conversion between element types. */
#ifndef NK_KERNELS_CAST_H
#define NK_KERNELS_CAST_H

#include "kernels/runs.h"

static void nk_cast_run(const NkCall *call, NkNumber values[][NK_RUN], ptrdiff_t count) {
    NkElement from = nk_element(call, 1), to = nk_element(call, 0);
    for (ptrdiff_t i = 0; i < count; i++) values[0][i] = nk_convert(values[0][i], from, to);
}

static NkOutcome nk_run_cast(const NkCall *call, const NkWorker *worker) {
    return nk_for_runs(call, worker, nk_cast_run);
}

#endif
