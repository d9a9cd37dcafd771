/* Makes the table that kernels/resize.cl reads, whenever a resize's sizes change. */
#ifndef NK_OPENCL_TAPS_H
#define NK_OPENCL_TAPS_H

#include "backends/opencl/host/instance.h"
#include "kernels/resize_taps.h"

/* Positions count the output's rows, and then its columns. */
static inline NkTaps nk_cl_taps_at(const NkCall *call, ptrdiff_t position) {
    const ptrdiff_t height = call->axes[0][NK_HEIGHT].size;
    return position < height ? nk_resize_taps(call, 0, position)
                             : nk_resize_taps(call, 1, position - height);
}

static inline bool nk_cl_update_taps(NkClInstance *s, int base, const NkCall *call) {
    const ptrdiff_t sizes[] = {call->axes[0][NK_HEIGHT].size, call->axes[0][NK_WIDTH].size,
                               call->axes[1][NK_HEIGHT].size, call->axes[1][NK_WIDTH].size};
    const ptrdiff_t positions = sizes[0] + sizes[1];
    ptrdiff_t *made_for = s->buffers[base].made_for, words = 2;
    if (!memcmp(sizes, made_for, sizeof sizes)) return true;
    for (ptrdiff_t i = 0; i < positions; i++)
        words = nk_max(words, 2 + nk_cl_taps_at(call, i).count);
    const int64_t bytes = (1 + (int64_t)positions * words) * (int64_t)sizeof(uint32_t);
    made_for[0] = 0;
    uint32_t *table =
        nk_cl_reserve(s, base, bytes, 0) ? nk_cl_allocate(&s->error, (size_t)bytes, 1) : NULL;
    if (!table) return false;
    table[0] = (uint32_t)words;
    for (ptrdiff_t i = 0; i < positions; i++) {
        const NkTaps taps = nk_cl_taps_at(call, i);
        uint32_t *entry = table + 1 + i * words;
        entry[0] = (uint32_t)taps.first, entry[1] = (uint32_t)taps.count;
        for (ptrdiff_t j = 0; j < taps.count; j++)
            entry[2 + j] = nk_float_bits(nk_tap_weight(&call->layer->attributes.resize, &taps, j));
    }
    if (nk_cl_upload(s, base, 0, bytes, table, true)) memcpy(made_for, sizes, sizeof sizes);
    return free(table), !s->error.outcome;
}

#endif
