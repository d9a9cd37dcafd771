/* 0, 1, 2 and so on. */
#include "backends/opencl/kernels/elements.cl"

NK_INLINE OUT_TYPE NAME(element)(OPERANDS, int row, int column) { return column; }
