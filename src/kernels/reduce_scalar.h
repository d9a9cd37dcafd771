/* Positions of extremes, and reductions of types other than float32. */
#ifndef NK_KERNELS_REDUCE_SCALAR_H
#define NK_KERNELS_REDUCE_SCALAR_H

#include "kernels/lines.h"
#include "kernels/runs.h"
#include "kernels/scalar_functions.h"

/* The result of reducing nothing. */
static NkNumber nk_empty_reduction(int kind, NkElement element) {
    if (kind != NK_REDUCE_MAX && kind != NK_REDUCE_MIN)
        return nk_convert((NkNumber){kind == NK_REDUCE_PRODUCT}, NK_F64, element);
    if (nk_is_real(element)) return (NkNumber){kind == NK_REDUCE_MAX ? -INFINITY : INFINITY};
    bool is_signed =
        element == NK_I8 || element == NK_I16 || element == NK_I32 || element == NK_I64;
    uint64_t largest = UINT64_MAX >> (64 - 8 * nk_element_bytes(element) + is_signed);
    return (NkNumber){.integer = kind == NK_REDUCE_MIN ? largest : is_signed ? ~largest : 0};
}

/* As in NumPy, a NaN is the most extreme value. */
NK_INLINE bool nk_beats(const NkLines *attributes, NkElement element, NkNumber x, NkNumber best) {
    bool largest = attributes->reduction == NK_REDUCE_ARG_MAX, real = nk_is_real(element);
    if (real && (isnan(x.real) || isnan(best.real)))
        return isnan(x.real) && (attributes->last_index || !isnan(best.real));
    if (real ? x.real == best.real : x.integer == best.integer) return attributes->last_index;
    return largest ==
           (real ? best.real < x.real : nk_below(best.integer, x.integer, element != NK_U64));
}

static NkNumber nk_reduce_numbers(const NkLines *attributes, NkElement element, const char *in,
                                  NkAxis axis) {
    static const uint8_t functions[] = {NK_FN_ADD, NK_FN_ADD, NK_FN_MAX, NK_FN_MIN, NK_FN_MUL};
    int kind = attributes->reduction;
    NkNumber result = nk_empty_reduction(kind, element), position = {.integer = 0}, run[NK_RUN];
    for (ptrdiff_t i = 0; i < axis.size; i++) {
        if (i % NK_RUN == 0)
            nk_read(element, in + i * axis.stride * nk_element_bytes(element), axis.stride, run,
                    nk_min(axis.size - i, NK_RUN));
        NkNumber x = run[i % NK_RUN];
        if (kind < NK_REDUCE_ARG_MAX)
            result = nk_compute(functions[kind], element, result, x, x);
        else if (!i || nk_beats(attributes, element, x, result))
            result = x, position.integer = (uint64_t)i;
    }
    NkNumber length = nk_convert((NkNumber){.integer = (uint64_t)axis.size}, NK_I64, element);
    if (kind == NK_REDUCE_MEAN) return nk_compute(NK_FN_DIV, element, result, length, length);
    return kind < NK_REDUCE_ARG_MAX ? result : position;
}

static NkOutcome nk_run_reduce_scalar(const NkCall *call, const NkWorker *worker) {
    bool along_rows = nk_along_rows(call);
    NkAxis reduced = nk_inner(call, 1, !along_rows), kept = nk_inner(call, 1, along_rows);
    int rank = nk_rank(call, 0);
    NkSpan span = nk_share(worker, nk_count(call->axes[0], rank), 1);
    for (ptrdiff_t i = span.begin; i < span.end; i++) {
        const char *in = nk_plane_at(call, 1, i / kept.size);
        in += i % kept.size * kept.stride * nk_element_bytes(nk_element(call, 1));
        NkNumber result =
            nk_reduce_numbers(&call->layer->attributes.lines, nk_element(call, 1), in, reduced);
        nk_write(nk_element(call, 0), nk_at(call, 0, rank, i), 0, &result, 1);
    }
    return NK_DONE;
}

#endif
