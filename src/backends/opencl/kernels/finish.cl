/* Passes a vector of results through the layer's expression, and stores it. */
#if OUT_REAL || OUT_BOOL
NK_INLINE void NAME(finish)(OPERANDS, vf x, int row, int column, int n) {
    x = NAME(evaluate)(ARGUMENTS, x, row, column, n);
    OUT_WRITE(AT(out, OUT, row, column), OUT_STEP, n, x);
}
#endif
