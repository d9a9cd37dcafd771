/* 0, 1, 2, ... as int64. */
#ifndef NK_KERNELS_IOTA_H
#define NK_KERNELS_IOTA_H

#include "kernels/layer.h"

static NkOutcome nk_run_iota(const NkCall *call, const NkWorker *worker) {
    NkAxis axis = call->axes[0][0];
    NkSpan span = nk_share(worker, axis.size, NK_PANEL);
    for (ptrdiff_t i = span.begin; i < span.end; i++)
        ((int64_t *)call->data[0])[i * axis.stride] = i;
    return NK_DONE;
}

#endif
