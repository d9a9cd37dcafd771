/* Quantises float32: round(x / scale) + zero. A NaN gives the zero. */
#include "backends/opencl/kernels/levels.cl"

NK_INLINE void NAME(run)(OPERANDS, Work work) {
    const int n = LANES_AT(work.column);
    vf x = vf_exact_div(READ(in, IN, work.row, work.column, n), *scale);
    x = x == x ? x : 0;
    if (TIES_AWAY) x = copysign(floor(vf_abs(x) + 0x1.fffffep-2f), x);
    WRITE_LEVELS(work.row, work.column, n, vi_clamp(round_steps(x) + (int)*zero, 0, 255));
}
