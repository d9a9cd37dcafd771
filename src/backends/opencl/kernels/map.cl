/* A chain of elementwise functions of floating-point tensors. */
#include "backends/opencl/kernels/finish.cl"

NK_INLINE void NAME(run)(OPERANDS, Work work) {
    NAME(finish)(ARGUMENTS, 0, work.row, work.column, LANES_AT(work.column));
}
