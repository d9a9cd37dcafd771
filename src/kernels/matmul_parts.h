/* The parts of a matmul that do not depend on how its B is stored. */
#ifndef NK_KERNELS_MATMUL_PARTS_H
#define NK_KERNELS_MATMUL_PARTS_H

#include "kernels/planes.h"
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

typedef void (*NkFillPanels)(const NkCall *call, ptrdiff_t index, NkSpan depth, NkSpan columns,
                             float *panels);

/* For a B that reaches scratch one block at a time. */
NK_INLINE void nk_matmul_by_blocks(const NkCall *call, ptrdiff_t index, NkRegion region,
                                   NkFillPanels fill, void *scratch) {
    const NkPlan *plan = &call->layer->plan;
    NkPlane plane = nk_expression_plane(call, index);
    ptrdiff_t total = nk_inner(call, 1, 0).size;
    for (ptrdiff_t at = region.columns.begin; at < region.columns.end; at += plan->block[1]) {
        NkSpan columns = {at, nk_min(at + plan->block[1], region.columns.end)}, depth = {0, 0};
        do {
            depth = (NkSpan){depth.end, nk_min(depth.end + plan->block[0], total)};
            fill(call, index, depth, columns, scratch);
            nk_matmul_block(call, index, &plane, (NkRegion){region.rows, columns}, depth, scratch);
        } while (depth.end < total);
    }
}

#endif
