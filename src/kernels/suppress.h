/* Greedy non-maximum suppression.
 *
 *   0 out     [B, C, K] of int64: the boxes kept for each class, then -1
 *   1 order   [B, C, N] of int64: the candidates, best first; a negative one ends them
 *   2 boxes   [B, N, 4]: top, left, bottom, right
 *   3 limit   [1]: the most overlap, as intersection over union, that a kept box may have */
#ifndef NK_KERNELS_SUPPRESS_H
#define NK_KERNELS_SUPPRESS_H

#include "kernels/layer.h"

NK_INLINE float nk_overlap(const float *a, const float *b) {
    float height = fminf(a[2], b[2]) - fmaxf(a[0], b[0]),
          width = fminf(a[3], b[3]) - fmaxf(a[1], b[1]);
    if (!(height > 0 && width > 0)) return 0;
    return height * width /
           ((a[2] - a[0]) * (a[3] - a[1]) + (b[2] - b[0]) * (b[3] - b[1]) - height * width);
}

static NkOutcome nk_run_suppress(const NkCall *call, const NkWorker *worker) {
    NkSpan classes = nk_share(worker, nk_count(call->axes[0], 2), 1);
    NkAxis box = call->axes[2][1];
    ptrdiff_t room = call->axes[0][2].size;
    float limit = *(const float *)call->data[3];
    for (ptrdiff_t c = classes.begin; c < classes.end; c++) {
        int64_t *kept = nk_at(call, 0, 2, c);
        const int64_t *order = nk_at(call, 1, 2, c);
        const float *boxes = nk_at(call, 2, 1, c / call->axes[0][1].size);
        ptrdiff_t count = 0;
        for (ptrdiff_t i = 0; i < box.size && count < room && order[i] >= 0; i++) {
            if (order[i] >= box.size) return NK_BAD_INDEX;
            ptrdiff_t j = 0;
            while (j < count && !(nk_overlap(boxes + order[i] * box.stride,
                                             boxes + kept[j] * box.stride) > limit))
                j++;
            if (j == count) kept[count++] = order[i];
        }
        while (count < room) kept[count++] = -1;
    }
    return NK_DONE;
}

#endif
