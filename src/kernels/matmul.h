/* out[..., M, N] = a[..., M, K] b[..., K, N] + bias[N], where the bias may be empty. */
#ifndef NK_KERNELS_MATMUL_H
#define NK_KERNELS_MATMUL_H

#include "kernels/panels.h"
#include "kernels/product.h"

static void nk_matmul_block(const NkCall *call, ptrdiff_t index, const NkPlane *plane,
                            NkRegion region, NkSpan depth, void *scratch) {
    NkAxis rows = {nk_length(region.rows), nk_inner(call, 1, 1).stride}, k = nk_inner(call, 1, 0);
    const float *a = nk_plane_at(call, 1, index);
    float *c = plane->data[0] + region.rows.begin * plane->stride[0] + region.columns.begin;
    NkProduct p = nk_product(a + region.rows.begin * rows.stride + depth.begin * k.stride, rows,
                             (NkAxis){nk_length(depth), k.stride}, c, nk_length(region.columns),
                             plane->stride[0]);
    if (call->layer->plan.prepacked)
        nk_product_reads(&p, call, region.columns.begin * k.size);
    else
        p.b = scratch;
    nk_product_rounds(&p, &call->layer->plan, scratch);
    if (depth.begin)
        p.initial = c, p.initial_stride = p.c_stride;
    else if (call->axes[3][0].size)
        p.initial = (const float *)call->data[3] + region.columns.begin;
    if (depth.end == k.size)
        nk_product_finishes(&p, call, plane, region.rows.begin, region.columns.begin);
    nk_multiply(&p);
}

static NkOutcome nk_matmul_plane(const NkCall *call, const NkWorker *worker, ptrdiff_t index,
                                 const NkRegion *region) {
    const NkPlan *plan = &call->layer->plan;
    NkPlane plane = nk_expression_plane(call, index);
    ptrdiff_t total = nk_inner(call, 1, 0).size;
    if (plan->prepacked) {
        nk_matmul_block(call, index, &plane, *region, (NkSpan){0, total}, worker->scratch);
        return NK_DONE;
    }
    for (ptrdiff_t at = region->columns.begin; at < region->columns.end; at += plan->block[1]) {
        NkSpan columns = {at, nk_min(at + plan->block[1], region->columns.end)}, depth = {0, 0};
        do {
            depth = (NkSpan){depth.end, nk_min(depth.end + plan->block[0], total)};
            nk_pack_block(call, 2, index, depth, columns, worker->scratch);
            nk_matmul_block(call, index, &plane, (NkRegion){region->rows, columns}, depth,
                            worker->scratch);
        } while (depth.end < total);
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
