/* Sums, means, products and extremes of floating-point lines, or the positions of the extremes. */
#include "backends/opencl/kernels/lines.cl"

NK_INLINE void NAME(run)(OPERANDS, Work work) {
    const int n = ALONG ? 1 : LANES_AT(work.column);
    const int kind = REDUCTION == NK_REDUCE_ARG_MAX   ? NK_REDUCE_MAX
                     : REDUCTION == NK_REDUCE_ARG_MIN ? NK_REDUCE_MIN
                                                      : REDUCTION;
    vf result = NAME(fold)(ARGUMENTS, work, kind, PLAIN, 0);
#if OUT_REAL
    if (REDUCTION == NK_REDUCE_MEAN) result /= (float)LENGTH;
    if (!work.member) OUT_WRITE(AT(out, OUT, work.row, work.column), OUT_STEP, n, result);
#else
    result = NAME(fold)(ARGUMENTS, work, LAST_INDEX ? NK_REDUCE_MAX : NK_REDUCE_MIN,
                        PLACE_OF_CENTRE, result);
    if (!work.member)
        store_ulong((global ulong *)AT(out, OUT, work.row, work.column), OUT_STEP, n,
                    CONVERT(ulong, as_vi(result) - LEAST_PLACE));
#endif
}
