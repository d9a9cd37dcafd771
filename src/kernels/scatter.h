/* out[p, first[p], second[p], ...] = updates[p], in order, so that a repeated index is defined. */
#ifndef NK_KERNELS_SCATTER_H
#define NK_KERNELS_SCATTER_H

#include "kernels/indexing.h"
#include "kernels/move.h"
#include "kernels/scalar_functions.h"

static void nk_scatter_element(const NkCall *call, void *to, const void *from) {
    NkElement element = nk_element(call, 0);
    NkNumber old = nk_number_at(element, to, 0), update = nk_number_at(element, from, 0);
    NkNumber result =
        nk_compute(call->layer->attributes.indexing.combine, element, old, update, old);
    nk_write(element, to, 0, &result, 1);
}

static NkOutcome nk_run_scatter(const NkCall *call, const NkWorker *worker) {
    ptrdiff_t rows = worker->index ? 0 : nk_count(call->axes[1], nk_rank(call, 1) - 1);
    for (ptrdiff_t index = 0; index < rows; index++) {
        NkIndexedRow row = nk_indexed_row(call, 0, index);
        for (ptrdiff_t at = 0; at < row.columns; at++) {
            char *to = nk_indexed(call, 0, &row, at);
            const char *from = row.plain + at * row.plain_stride * row.size;
            if (!to) return NK_BAD_INDEX;
            if (row.same_index && !call->layer->attributes.indexing.combine) {
                nk_move(
                    &(NkMove){to, from, 1, row.columns, 0, row.table_stride, 0, row.plain_stride},
                    row.size);
                break;
            }
            if (call->layer->attributes.indexing.combine)
                nk_scatter_element(call, to, from);
            else
                nk_copy_element(to, from, row.size);
        }
    }
    return NK_DONE;
}

#endif
