/* Softmax and its logarithm, by the same steps as kernels/softmax.h. */
#include "backends/opencl/kernels/lines.cl"

NK_INLINE void NAME(run)(OPERANDS, Work work) {
    const vf largest = NAME(fold)(ARGUMENTS, work, NK_REDUCE_MAX, PLAIN, 0);
#if STORES_EXPONENTIALS
    const vf scale = 1 / NAME(fold)(ARGUMENTS, work, NK_REDUCE_SUM, STORED_EXPONENTIAL, largest);
#else
    const vf maxima = NAME(fold)(ARGUMENTS, work, NK_REDUCE_SUM, IS_CENTRE, largest);
    const vf rest = NAME(fold)(ARGUMENTS, work, NK_REDUCE_SUM, EXPONENTIAL_BELOW, largest);
    const vf logarithm = vf_log1p(rest + (maxima - 1));
#endif
#pragma unroll 1
    for (int i = work.member; i < LINE_VECTORS; i += TEAM) {
        global float *to = AT(out, OUT, LINE_ROW(work, i), LINE_COLUMN(work, i));
        const int n = LINE_LANES(work, i);
#if STORES_EXPONENTIALS
        store_float(to, OUT_STEP, n, load_float(to, OUT_STEP, n) * scale);
#else
        store_float(to, OUT_STEP, n, NAME(line_vector)(ARGUMENTS, work, i) - largest - logarithm);
#endif
    }
}
