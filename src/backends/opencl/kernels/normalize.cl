/* Layer, group, instance and RMS normalisation. The scale and the shift are the expression. */
#include "backends/opencl/kernels/finish.cl"
#include "backends/opencl/kernels/lines.cl"

NK_INLINE void NAME(run)(OPERANDS, Work work) {
    vf mean = 0;
    if (!KEEP_MEAN) mean = NAME(fold)(ARGUMENTS, work, NK_REDUCE_SUM, PLAIN, 0) / (float)LENGTH;
    const vf squares = NAME(fold)(ARGUMENTS, work, NK_REDUCE_SUM, SQUARED_DISTANCE, mean);
    const vf scale = 1 / sqrt(squares / (float)LENGTH + EPSILON);
#pragma unroll 1
    for (int i = work.member; i < LINE_VECTORS; i += TEAM) {
        NAME(finish)
        (ARGUMENTS, (NAME(line_vector)(ARGUMENTS, work, i) - mean) * scale, LINE_ROW(work, i),
         LINE_COLUMN(work, i), LINE_LANES(work, i));
    }
}
