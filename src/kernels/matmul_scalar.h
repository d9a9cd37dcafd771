/* Matmul for integers and doubles, which has no bias. */
#ifndef NK_KERNELS_MATMUL_SCALAR_H
#define NK_KERNELS_MATMUL_SCALAR_H

#include "kernels/planes.h"
#include "kernels/runs.h"

static void nk_matmul_run(const NkCall *call, ptrdiff_t plane, ptrdiff_t row, NkSpan columns) {
    NkElement element = nk_element(call, 0);
    ptrdiff_t size = nk_element_bytes(element), count = nk_length(columns);
    NkAxis depth = nk_inner(call, 1, 0), b_column = nk_inner(call, 2, 0);
    const char *a = nk_plane_at(call, 1, plane), *b = nk_plane_at(call, 2, plane);
    NkNumber sums[NK_RUN] = {{0}}, values[NK_RUN];
    for (ptrdiff_t k = 0; k < depth.size; k++) {
        NkNumber x = nk_number_at(element, a, row * nk_inner(call, 1, 1).stride + k * depth.stride);
        nk_read(element,
                b + (k * nk_inner(call, 2, 1).stride + columns.begin * b_column.stride) * size,
                b_column.stride, values, count);
        for (ptrdiff_t i = 0; i < count; i++) {
            if (nk_is_real(element))
                sums[i].real += x.real * values[i].real;
            else
                sums[i].integer += x.integer * values[i].integer;
        }
    }
    nk_write(element, nk_run_at(call, 0, plane * nk_inner(call, 0, 1).size + row, columns.begin),
             nk_inner(call, 0, 0).stride, sums, count);
}

static NkOutcome nk_matmul_scalar_plane(const NkCall *call, const NkWorker *worker, ptrdiff_t plane,
                                        const NkRegion *region) {
    (void)worker;
    for (ptrdiff_t row = region->rows.begin; row < region->rows.end; row++)
        for (ptrdiff_t at = region->columns.begin; at < region->columns.end; at += NK_RUN)
            nk_matmul_run(call, plane, row, (NkSpan){at, nk_min(at + NK_RUN, region->columns.end)});
    return NK_DONE;
}

static NkOutcome nk_run_matmul_scalar(const NkCall *call, const NkWorker *worker) {
    return nk_for_planes(call, worker, NK_CUT_EITHER, nk_matmul_scalar_plane);
}

#endif
