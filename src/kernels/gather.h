/* out[p] = table[p, first[p], second[p], ...]. Broadcast operands make this every kind of gather.
 */
#ifndef NK_KERNELS_GATHER_H
#define NK_KERNELS_GATHER_H

#include "kernels/indexing.h"
#include "kernels/move.h"

/* Whether four-byte elements come from one row, by adjacent int64 indices, as is most common. */
NK_INLINE bool nk_gathers_words(const NkCall *call, const NkIndexedRow *row) {
    return row->size == 4 && call->layer->operand_count == 3 && nk_element(call, 2) == NK_I64 &&
           nk_inner(call, 2, 0).stride == 1 && nk_inner(call, 1, 0).stride == 1 &&
           row->plain_stride == 1 && !row->table_stride;
}

NK_INLINE NkOutcome nk_gather_words(char *to, const char *from, ptrdiff_t size,
                                    const int64_t *indices, ptrdiff_t count) {
    for (ptrdiff_t at = 0; at < count; at++) {
        int64_t index = indices[at];
        if (NK_UNLIKELY((uint64_t)index >= (uint64_t)size) && (index >= 0 || (index += size) < 0))
            return NK_BAD_INDEX;
        memcpy(to + 4 * at, from + 4 * index, 4);
    }
    return NK_DONE;
}

/* Whether whole rows of a matrix are looked up by a list, as for an embedding. */
NK_INLINE bool nk_looks_up_rows(const NkCall *call) {
    return nk_rank(call, 0) == 2 && call->layer->operand_count == 3 && !call->axes[2][1].stride &&
           call->axes[0][1].stride == 1 && call->axes[1][1].stride == 1 &&
           nk_element_bytes(nk_element(call, 0)) == 4;
}

static NkOutcome nk_look_up_rows(const NkCall *call, NkSpan rows) {
    const NkAxis table = call->axes[1][2];
    for (ptrdiff_t row = rows.begin; row < rows.end; row++) {
        int64_t index =
            nk_index_at(call, 2, call->data[2], row * call->axes[2][0].stride, table.size);
        if (index < 0) return NK_BAD_INDEX;
        nk_move_floats((float *)call->data[0] + row * call->axes[0][0].stride,
                       (const float *)call->data[1] + row * call->axes[1][0].stride +
                           index * table.stride,
                       call->axes[0][1].size);
    }
    return NK_DONE;
}

static NkOutcome nk_run_gather(const NkCall *call, const NkWorker *worker) {
    NkSpan rows = nk_share(worker, nk_count(call->axes[0], nk_rank(call, 0) - 1), 1);
    if (NK_LANES > 1 && nk_looks_up_rows(call)) return nk_look_up_rows(call, rows);
    for (ptrdiff_t index = rows.begin; index < rows.end; index++) {
        NkIndexedRow row = nk_indexed_row(call, 1, index);
        if (nk_gathers_words(call, &row)) {
            if (nk_gather_words(row.plain, row.table, nk_inner(call, 1, 0).size,
                                (const int64_t *)row.indices[2], row.columns))
                return NK_BAD_INDEX;
            continue;
        }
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
