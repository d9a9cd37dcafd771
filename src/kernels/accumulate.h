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
            else if (attributes->logarithm)
                total.real = nk_log_add(total.real, run[i].real);
            else
                total = nk_compute(nk_reduction_function(attributes->reduction), in.element, total,
                                   run[i], total);
        }
        nk_write(out.element, nk_line_at(out, start), out.axis.stride, run, count);
    }
}

static NkOutcome nk_run_accumulate(const NkCall *call, const NkWorker *worker) {
    return nk_for_scalar_lines(call, worker, nk_accumulate_line);
}

#endif
