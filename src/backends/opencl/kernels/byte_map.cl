/* The sum, difference or product of two tensors of levels, or a table of one. */
#include "backends/opencl/kernels/levels.cl"

NK_INLINE void NAME(run)(OPERANDS, Work work) {
    const int n = LANES_AT(work.column);
    vi levels = READ_LEVELS(in, IN, work.row, work.column, n);
#if COMBINES
    levels = NAME(combine)(levels, READ_LEVELS(other, OTHER, work.row, work.column, n));
#else
    levels = look_up(table, levels);
#endif
    WRITE_LEVELS(work.row, work.column, n, levels);
}
