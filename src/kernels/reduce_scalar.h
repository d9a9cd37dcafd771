/* Positions of extremes, and reductions of types other than float32. */
#ifndef NK_KERNELS_REDUCE_SCALAR_H
#define NK_KERNELS_REDUCE_SCALAR_H

#include "kernels/scalar_lines.h"

/* The result of reducing nothing. */
static NkNumber nk_empty_reduction(int kind, NkElement element) {
    if (kind != NK_REDUCE_MAX && kind != NK_REDUCE_MIN)
        return nk_convert((NkNumber){.integer = kind == NK_REDUCE_PRODUCT}, NK_I64, element);
    if (nk_is_real(element)) return (NkNumber){kind == NK_REDUCE_MAX ? -INFINITY : INFINITY};
    bool is_signed = nk_element_format(element).is_signed;
    uint64_t largest = UINT64_MAX >> (64 - nk_element_format(element).bits + is_signed);
    return (NkNumber){.integer = kind == NK_REDUCE_MIN ? largest : is_signed ? ~largest : 0};
}

/* As in NumPy, a NaN is the most extreme value either way. */
NK_INLINE bool nk_beats(const NkLines *attributes, NkElement element, NkNumber x, NkNumber best) {
    int order = nk_compare(element, x, best);
    bool either_nan = nk_is_real(element) && (isnan(x.real) || isnan(best.real));
    return order ? (order > 0) == (either_nan || attributes->reduction == NK_REDUCE_ARG_MAX)
                 : attributes->last_index;
}

static void nk_reduce_numbers(const NkLines *attributes, NkScalarLine in, NkScalarLine out) {
    int kind = attributes->reduction;
    NkNumber result = nk_empty_reduction(kind, in.element), position = {.integer = 0}, run[NK_RUN];
    for (ptrdiff_t i = 0; i < in.axis.size; i++) {
        if (i % NK_RUN == 0)
            nk_read(in.element, nk_line_at(in, i), in.axis.stride, run,
                    nk_min(in.axis.size - i, NK_RUN));
        NkNumber x = run[i % NK_RUN];
        if (kind < NK_REDUCE_ARG_MAX)
            result = nk_compute(nk_reduction_function(kind), in.element, result, x, x);
        else if (!i || nk_beats(attributes, in.element, x, result))
            result = x, position.integer = (uint64_t)i;
    }
    NkNumber length = nk_convert((NkNumber){.integer = (uint64_t)in.axis.size}, NK_I64, in.element);
    if (kind == NK_REDUCE_MEAN) result = nk_compute(NK_FN_DIV, in.element, result, length, length);
    nk_write(out.element, out.data, 0, kind < NK_REDUCE_ARG_MAX ? &result : &position, 1);
}

static NkOutcome nk_run_reduce_scalar(const NkCall *call, const NkWorker *worker) {
    return nk_for_scalar_lines(call, worker, nk_reduce_numbers);
}

#endif
