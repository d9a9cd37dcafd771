/* Reductions of integers, and positions of their extremes. The reduced axis has LENGTH elements,
 * IN_NEXT apart. */
#include "backends/opencl/kernels/elements.cl"
#include "kernels/integer_math.h"

NK_INLINE OUT_TYPE NAME(element)(OPERANDS, int row, int column) {
    global const IN_TYPE *line = in + IN_LINE(row) + column * IN_STEP;
    const bool is_signed = SIGNED;
    ulong a = NOTHING;
    int position = 0;
    for (int i = 0; i < LENGTH; i++) {
        const ulong b = line[i * IN_NEXT], before = a;
        a = FUNCTION;
        if (a != before || (LAST_INDEX && a == b)) position = i;
    }
    if (REDUCTION == NK_REDUCE_MEAN) a = nk_quotient(a, LENGTH, is_signed);
    return REDUCTION >= NK_REDUCE_ARG_MAX ? position : OUT_BOOL ? a != 0 : (OUT_TYPE)a;
}
