/* What gather and scatter share. One operand, the table, has the other's axes and then one more
 * for each index operand. */
#ifndef NK_KERNELS_INDEXING_H
#define NK_KERNELS_INDEXING_H

#include "kernels/number.h"

/* A row of the operand without extra axes, and where it lies in the table. */
typedef struct NkIndexedRow {
    char *plain, *table;
    const char *indices[NK_MAX_OPERANDS];
    ptrdiff_t size, columns, plain_stride, table_stride;
    bool same_index; /* along the whole row */
} NkIndexedRow;

NK_INLINE NkIndexedRow nk_indexed_row(const NkCall *call, int table, ptrdiff_t index) {
    int last = nk_rank(call, 2) - 1;
    NkIndexedRow row; // clearing it all would cost as much as copying a short row
    row.plain = nk_at(call, !table, last, index), row.table = nk_at(call, table, last, index);
    row.size = nk_element_bytes(nk_element(call, 0)), row.columns = call->axes[2][last].size;
    row.plain_stride = call->axes[!table][last].stride,
    row.table_stride = call->axes[table][last].stride;
    row.same_index = true;
    for (int i = 2; i < call->layer->operand_count; i++) {
        row.indices[i] = nk_at(call, i, last, index);
        row.same_index &= !call->axes[i][last].stride;
    }
    return row;
}

/* A negative index counts from the end. The result is negative if it is out of range. */
NK_INLINE int64_t nk_index_at(const NkCall *call, int operand, const void *indices, ptrdiff_t place,
                              ptrdiff_t size) {
    int64_t index = nk_element(call, operand) == NK_I32 ? ((const int32_t *)indices)[place]
                                                        : ((const int64_t *)indices)[place];
    return index < 0 ? index + size : index < size ? index : -1;
}

/* The table's element for a column, or NULL when an index is out of range. */
NK_INLINE char *nk_indexed(const NkCall *call, int table, const NkIndexedRow *row, ptrdiff_t at) {
    int rank = nk_rank(call, 2);
    ptrdiff_t offset = at * row->table_stride;
    for (int i = 2; i < call->layer->operand_count; i++) {
        NkAxis axis = call->axes[table][rank + i - 2];
        int64_t index =
            nk_index_at(call, i, row->indices[i], at * call->axes[i][rank - 1].stride, axis.size);
        if (index < 0) return NULL;
        offset += (ptrdiff_t)index * axis.stride;
    }
    return row->table + offset * row->size;
}

NK_INLINE void nk_copy_element(void *to, const void *from, ptrdiff_t size) {
    if (size == 4)
        memcpy(to, from, 4);
    else
        memcpy(to, from, (size_t)size);
}

#endif
