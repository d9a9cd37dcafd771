/* Running sums, products and extremes, and the logarithm of a running sum of exponentials. */
#ifndef NK_KERNELS_ACCUMULATE_H
#define NK_KERNELS_ACCUMULATE_H

#include "kernels/scalar_lines.h"

NK_INLINE double nk_log_add(double a, double b) {
    if (a == b || isnan(a + b)) return a == b ? a + log(2) : isnan(a) || isnan(b) ? NAN : INFINITY;
    return fmax(a, b) + log1p(exp(-fabs(a - b)));
}

static void nk_accumulate_line(const NkLines *attributes, NkScalarLine in, NkScalarLine out) {
    NkNumber run[NK_RUN], total = {0};
    for (ptrdiff_t start = 0; start < in.axis.size; start += NK_RUN) {
        ptrdiff_t count = nk_min(in.axis.size - start, NK_RUN);
        nk_read(in.element, nk_line_at(in, start), in.axis.stride, run, count);
        for (ptrdiff_t i = 0; i < count; run[i++] = total) {
            if (!start && !i)
                total = run[0];
            else if (NK_REALS && attributes->logarithm)
                total.real = nk_log_add(total.real, run[i].real);
            else
                total = nk_compute(nk_reduction_function(attributes->reduction), in.element, total,
                                   run[i], total);
        }
        nk_write(out.element, nk_line_at(out, start), out.axis.stride, run, count);
    }
}

/* Along a row the total is a double, as in the general form. */
static NkOutcome nk_sum_floats(const NkCall *call, const NkWorker *worker, ptrdiff_t index,
                               const NkRegion *region) {
    const ptrdiff_t in_row = nk_inner(call, 1, 1).stride, out_row = nk_inner(call, 0, 1).stride;
    const NkSpan columns = region->columns;
    const bool along_rows = nk_along_rows(call);
    for (ptrdiff_t row = region->rows.begin; row < region->rows.end; row++) {
        const float *in = (const float *)nk_plane_at(call, 1, index) + row * in_row;
        float *out = (float *)nk_plane_at(call, 0, index) + row * out_row;
        double total = -0.0;
        for (ptrdiff_t i = 0; i < columns.end && along_rows; i++) out[i] = (float)(total += in[i]);
        for (ptrdiff_t i = columns.begin; i < columns.end && !along_rows; i += NK_LANES) {
            int lanes = nk_lanes(columns.end - i);
            vf x = vf_load_n(in + i, lanes);
            vf_store_n(out + i, row ? vf_add(x, vf_load_n(out - out_row + i, lanes)) : x, lanes);
        }
    }
    return (void)worker, NK_DONE;
}

static NkOutcome nk_run_accumulate(const NkCall *call, const NkWorker *worker) {
    const NkLines *attributes = &call->layer->attributes.lines;
    if (NK_REALS && nk_element(call, 0) == NK_F32 && attributes->reduction == NK_REDUCE_SUM &&
        !attributes->logarithm)
        return nk_for_planes(call, worker, nk_line_cut(call), nk_sum_floats);
    return nk_for_scalar_lines(call, worker, nk_accumulate_line);
}

#endif
