/* Walks the lines of a reduction, a running total or a sort, one at a time. */
#ifndef NK_KERNELS_SCALAR_LINES_H
#define NK_KERNELS_SCALAR_LINES_H

#include "kernels/lines.h"
#include "kernels/runs.h"
#include "kernels/scalar_functions.h"

typedef struct NkScalarLine {
    char *data;
    NkAxis axis;
    NkElement element;
} NkScalarLine;

typedef void (*NkScalarLineTask)(const NkLines *attributes, NkScalarLine in, NkScalarLine out);

NK_INLINE void *nk_line_at(NkScalarLine line, ptrdiff_t index) {
    return line.data + index * line.axis.stride * nk_element_bytes(line.element);
}

NK_INLINE NkScalarLine nk_scalar_line(const NkCall *call, int operand, ptrdiff_t index) {
    bool along_rows = nk_along_rows(call);
    NkScalarLine line = {NULL, nk_inner(call, operand, along_rows), nk_element(call, operand)};
    line.data = nk_plane_at(call, operand, index / line.axis.size);
    return (NkScalarLine){nk_line_at(line, index % line.axis.size),
                          nk_inner(call, operand, !along_rows), line.element};
}

NK_SHARED NkOutcome nk_for_scalar_lines(const NkCall *call, const NkWorker *worker,
                                        NkScalarLineTask task) {
    ptrdiff_t planes = nk_count(call->axes[0], nk_rank(call, 0) - 2);
    NkSpan span = nk_share(worker, planes * nk_inner(call, 0, nk_along_rows(call)).size, 1);
    for (ptrdiff_t i = span.begin; i < span.end; i++)
        task(&call->layer->attributes.lines, nk_scalar_line(call, 1, i),
             nk_scalar_line(call, 0, i));
    return NK_DONE;
}

/* The elementwise function of a sum, mean, maximum, minimum or product. */
NK_INLINE int nk_reduction_function(int kind) {
    return kind == NK_REDUCE_MAX       ? NK_FN_MAX
           : kind == NK_REDUCE_MIN     ? NK_FN_MIN
           : kind == NK_REDUCE_PRODUCT ? NK_FN_MUL
                                       : NK_FN_ADD;
}

/* Negative, zero or positive. NaN counts as the largest value. */
NK_INLINE int nk_compare(NkElement element, NkNumber a, NkNumber b) {
    if (!nk_is_real(element))
        return nk_below(b.integer, a.integer, element != NK_U64) -
               nk_below(a.integer, b.integer, element != NK_U64);
    return (a.real > b.real) - (a.real < b.real) + !!isnan(a.real) - !!isnan(b.real);
}

#endif
