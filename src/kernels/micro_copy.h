/* Any copy, in little code. */
#ifndef NK_KERNELS_MICRO_COPY_H
#define NK_KERNELS_MICRO_COPY_H

#include "kernels/layer.h"

static NkOutcome nk_run_micro_copy(const NkCall *call, const NkWorker *worker) {
    const int outer = nk_rank(call, 0) - 1;
    const ptrdiff_t size = nk_element_bytes(nk_element(call, 0));
    const NkAxis out = nk_inner(call, 0, 0), in = nk_inner(call, 1, 0);
    const NkSpan rows = nk_share(worker, nk_count(call->axes[0], outer), 1);
    for (ptrdiff_t row = rows.begin; row < rows.end; row++) {
        char *to = nk_at(call, 0, outer, row);
        const char *from = nk_at(call, 1, outer, row);
        if (out.stride == 1 && in.stride == 1) {
            memmove(to, from, (size_t)(out.size * size));
            continue;
        }
        for (ptrdiff_t byte = 0; byte < size; byte++)
            for (ptrdiff_t i = 0; i < out.size; i++)
                to[i * out.stride * size + byte] = from[i * in.stride * size + byte];
    }
    return NK_DONE;
}

#endif
