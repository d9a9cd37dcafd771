/* Turns a vector of a product's sums into the layer's output. `column` counts within the group. */
#include "backends/opencl/kernels/finish.cl"
#include "backends/opencl/kernels/levels.cl"

#if BYTES
/* `columns` has the rows of kernels/byte_shape.h, with each group padded to whole panels. */
#define COLUMN_ROW(row, group, column)                                                             \
    load_int(columns + ((row)*GROUPS + (group)) * DIV_UP(COLUMNS, NK_PANEL) * NK_PANEL + (column), \
             1, LANES)

NK_INLINE void NAME(drain)(OPERANDS, vi sums, int row, int group, int column) {
    const int at = group * COLUMNS + column, n = LANES_AT(column);
    sums = vi_add(sums, COLUMN_ROW(NK_ROW_BIAS, group, column));
#if OUT_REAL
    NAME(finish)
    (ARGUMENTS, CONVERT(float, sums) * as_vf(COLUMN_ROW(NK_ROW_MULTIPLIER, group, column)), row, at,
     n);
#elif OUT_INT32
    store_int(AT(out, OUT, row, at), OUT_STEP, n, sums);
#else
    sums = scale_sums(sums, SCALING_METHOD, COLUMN_ROW(NK_ROW_MULTIPLIER, group, column),
                      COLUMN_ROW(NK_ROW_SHIFT, group, column));
    vi levels = TO_LEVELS(sums, SCALING);
#if HAS_TABLE
    levels = look_up(table, levels);
#endif
#if COMBINES
    levels = NAME(combine)(levels, READ_LEVELS(other, OTHER, row, at, n));
#endif
    WRITE_LEVELS(row, at, n, levels);
#endif
}
#else
NK_INLINE void NAME(drain)(OPERANDS, vf sums, int row, int group, int column) {
    const int at = group * COLUMNS + column, n = LANES_AT(column);
#if HAS_BIAS
    sums += READ(bias, BIAS, 0, at, n);
#endif
    NAME(finish)(ARGUMENTS, sums, row, at, n);
}
#endif
