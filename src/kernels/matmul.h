/* out[..., M, N] = a[..., M, K] b[..., K, N] + bias[N], where the bias may be empty. */
#ifndef NK_KERNELS_MATMUL_H
#define NK_KERNELS_MATMUL_H

#include "kernels/matmul_parts.h"
#include "kernels/panels.h"

static void nk_pack_b(const NkCall *call, ptrdiff_t index, NkSpan depth, NkSpan columns,
                      float *panels) {
    nk_pack_block(call, 2, index, depth, columns, panels);
}

static NkOutcome nk_matmul_plane(const NkCall *call, const NkWorker *worker, ptrdiff_t index,
                                 const NkRegion *region) {
    if (call->layer->plan.prepacked) {
        NkPlane plane = nk_expression_plane(call, index);
        nk_matmul_block(call, index, &plane, *region, (NkSpan){0, nk_inner(call, 1, 0).size},
                        worker->scratch);
    } else {
        nk_matmul_by_blocks(call, index, *region, nk_pack_b, worker->scratch);
    }
    return NK_DONE;
}

static NkOutcome nk_run_matmul(const NkCall *call, const NkWorker *worker) {
    // Cutting rows keeps each worker on its own activations, but has all of them read all of B.
    ptrdiff_t rows = nk_inner(call, 0, 1).size;
    bool few_rows = rows < nk_min(nk_inner(call, 0, 0).size, 48 * (ptrdiff_t)worker->count);
    bool batched = nk_rank(call, 0) > 2 && call->axes[0][0].size % worker->count == 0;
    return nk_for_planes(call, worker, few_rows || batched ? NK_CUT_COLUMNS : NK_CUT_ROWS,
                         nk_matmul_plane);
}

#endif
