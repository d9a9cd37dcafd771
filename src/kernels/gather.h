/* out[p] = table[p, first[p], second[p], ...]. Broadcast operands make this every kind of gather.
 */
#ifndef NK_KERNELS_GATHER_H
#define NK_KERNELS_GATHER_H

#include "kernels/indexing.h"
#include "kernels/move.h"

static NkOutcome nk_run_gather(const NkCall *call, const NkWorker *worker) {
    NkSpan rows = nk_share(worker, nk_count(call->axes[0], nk_rank(call, 0) - 1), 1);
    for (ptrdiff_t index = rows.begin; index < rows.end; index++) {
        NkIndexedRow row = nk_indexed_row(call, 1, index);
        for (ptrdiff_t at = 0; at < (row.same_index ? 1 : row.columns); at++) {
            const char *from = nk_indexed(call, 1, &row, at);
            if (!from) return NK_BAD_INDEX;
            if (row.same_index)
                nk_move(&(NkMove){row.plain, from, 1, row.columns, 0, row.plain_stride, 0,
                                  row.table_stride},
                        row.size);
            else
                nk_copy_element(row.plain + at * row.plain_stride * row.size, from, row.size);
        }
    }
    return NK_DONE;
}

#endif
