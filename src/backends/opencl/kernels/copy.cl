/* Moves elements between any two layouts: reorders, concatenations, slices and padding. */
NK_INLINE void NAME(run)(OPERANDS, Work work) {
    const int n = LANES_AT(work.column);
    JOIN(store_, OUT_TYPE)
    (AT(out, OUT, work.row, work.column), OUT_STEP, n,
     JOIN(load_, OUT_TYPE)(AT(in, IN, work.row, work.column), IN_STEP, n));
}
