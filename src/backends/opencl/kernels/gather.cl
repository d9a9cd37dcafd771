/* out[p] = table[p, first[p], second[p], ...]. An index out of range leaves the layer's number in
 * `fault`, and gives zero. */
#define FOLLOW_INDEX(x, X, size, stride)                                                           \
    {                                                                                              \
        const long index = *AT(x, X, row, column);                                                 \
        const bool inside = index >= -(long)(size) && index < (size);                              \
        valid &= inside;                                                                           \
        if (inside) from += (int)(index < 0 ? index + (size) : index) * (stride);                  \
    }

NK_INLINE void NAME(fetch)(OPERANDS, int row, int column, int n) {
    global const OUT_TYPE *from = AT(table, TABLE, row, column);
    bool valid = true;
    EACH_INDEX(FOLLOW_INDEX)
    WIDE(OUT_TYPE) values = 0;
    if (valid)
        values = JOIN(load_, OUT_TYPE)(from, TABLE_STEP, n);
    else
        atomic_cmpxchg(fault, 0, number);
    JOIN(store_, OUT_TYPE)(AT(out, OUT, row, column), OUT_STEP, n, values);
}

NK_INLINE void NAME(run)(OPERANDS, Work work) {
#if SAME_INDEX
    NAME(fetch)(ARGUMENTS, work.row, work.column, LANES_AT(work.column));
#else
    for (int i = 0; i < LANES_AT(work.column); i++) {
        NAME(fetch)(ARGUMENTS, work.row, work.column + i, 1);
    }
#endif
}
