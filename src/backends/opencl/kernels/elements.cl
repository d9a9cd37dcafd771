/* Drives a kernel that computes one element at a time. All of a vector is read before any of it is
 * stored, so that the compiler may join the lanes though the output can be an input. */
NK_INLINE OUT_TYPE NAME(element)(OPERANDS, int row, int column);

NK_INLINE void NAME(run)(OPERANDS, Work work) {
    OUT_TYPE results[LANES];
    const int n = LANES_AT(work.column);
    for (int i = 0; i < n; i++) results[i] = NAME(element)(ARGUMENTS, work.row, work.column + i);
    for (int i = 0; i < n; i++) *AT(out, OUT, work.row, work.column + i) = results[i];
}
