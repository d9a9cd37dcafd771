/* One elementwise function of any type but float32. Its arguments are the inputs, in order. */
#ifndef NK_KERNELS_MAP_SCALAR_H
#define NK_KERNELS_MAP_SCALAR_H

#include "kernels/runs.h"
#include "kernels/scalar_functions.h"

static void nk_map_run(const NkCall *call, NkNumber values[][NK_RUN], ptrdiff_t count) {
    int last = call->layer->operand_count - 2, function = call->layer->plan.factor;
    const NkNumber *b = values[last > 0], *c = values[last];
    for (ptrdiff_t i = 0; i < count; i++)
        values[0][i] = nk_compute(function, nk_element(call, 0), values[0][i], b[i], c[i]);
}

static NkOutcome nk_run_map_scalar(const NkCall *call, const NkWorker *worker) {
    return nk_for_runs(call, worker, nk_map_run);
}

#endif
