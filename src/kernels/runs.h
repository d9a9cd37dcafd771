/* Walks elementwise operands of any type in short runs of numbers. */
#ifndef NK_KERNELS_RUNS_H
#define NK_KERNELS_RUNS_H

#include "kernels/number.h"

enum { NK_RUN = 32 };

/* Gets a run of each input, and leaves the result in the first. */
typedef void (*NkRunTask)(const NkCall *call, NkNumber values[][NK_RUN], ptrdiff_t count);

NK_INLINE void *nk_run_at(const NkCall *call, int operand, ptrdiff_t row, ptrdiff_t column) {
    return (char *)nk_at(call, operand, nk_rank(call, 0) - 1, row) +
           column * nk_inner(call, operand, 0).stride * nk_element_bytes(nk_element(call, operand));
}

NK_SHARED NkOutcome nk_for_runs(const NkCall *call, const NkWorker *worker, NkRunTask task) {
    ptrdiff_t columns = nk_inner(call, 0, 0).size;
    NkSpan span = nk_share(worker, nk_count(call->axes[0], nk_rank(call, 0)), NK_RUN);
    NkNumber values[3][NK_RUN];
    for (ptrdiff_t at = span.begin; at < span.end;) {
        ptrdiff_t row = at / columns, column = at % columns;
        ptrdiff_t count = nk_min(nk_min(columns - column, span.end - at), NK_RUN);
        for (int i = 1; i < call->layer->operand_count; i++)
            nk_read(nk_element(call, i), nk_run_at(call, i, row, column),
                    nk_inner(call, i, 0).stride, values[i - 1], count);
        task(call, values, count);
        nk_write(nk_element(call, 0), nk_run_at(call, 0, row, column), nk_inner(call, 0, 0).stride,
                 values[0], count);
        at += count;
    }
    return NK_DONE;
}

#endif
