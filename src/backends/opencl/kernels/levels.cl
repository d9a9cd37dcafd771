/* The arithmetic of byte layers, with the same bits as kernels/byte_scaling.h and byte_combine.h.
 * int8 and uint8 both count as levels from 0, once X_FLIP has changed their top bit. */
#ifndef LOAD_LEVELS
#define LOAD_LEVELS(p, X, n) (CONVERT(int, load_uchar(p, X##_STEP, n)) ^ X##_FLIP)
#define READ_LEVELS(x, X, row, column, n) LOAD_LEVELS(AT(x, X, row, column), X, n)
#define WRITE_LEVELS(row, column, n, levels)                                                       \
    store_uchar(AT(out, OUT, row, column), OUT_STEP, n, CONVERT(uchar, (levels) ^ OUT_FLIP))

/* These wrap. */
NK_INLINE vi vi_add(vi a, vi b) { return as_vi(as_vu(a) + as_vu(b)); }
NK_INLINE vi vi_mul(vi a, vi b) { return as_vi(as_vu(a) * as_vu(b)); }

NK_INLINE vi vi_clamp(vi x, vi low, vi high) {
    x = x < low ? low : x;
    return x > high ? high : x;
}

/* Ties go to even. What lies beyond any level stays beyond, and NaN gives the least. */
NK_INLINE vi round_steps(vf x) {
    x = vf_at_most(x > -256 ? x : -256, 256);
    return as_vi(x + 0x1.8p23f) - 0x4B400000;
}

/* a * m / 2^31, with ties upward. */
NK_INLINE vi fixed_product(vi a, vi m) {
    return CONVERT(int, (CONVERT(long, a) * CONVERT(long, m) + (1 << 30)) >> 31);
}

/* x / 2^right, with ties away from zero. */
NK_INLINE vi shift_away(vi x, vi right) {
    const vi mask = as_vi(((vu)(1) << as_vu(right)) - 1);
    return (x >> right) - ((x & mask) > (mask >> 1) - (x >> 31));
}

NK_INLINE vi scale_sums(vi x, const int method, vi multiplier, vi shift) {
    const vi right = shift < 0 ? -shift : 0, left = shift + right, most = (vi)(INT_MAX) >> left;
    if (method == NK_SCALE_SHIFT) return vi_add(x, multiplier) >> right;
    if (method == NK_SCALE_FLOAT) return round_steps(CONVERT(float, x) * as_vf(multiplier));
    return shift_away(fixed_product(vi_clamp(x, ~most, most) << left, multiplier), right);
}

/* From steps about the zero of a scaling, whose macros start with S. */
#define TO_LEVELS(steps, S) (vi_clamp(steps, S##_LOW - S##_ZERO, S##_HIGH - S##_ZERO) + S##_ZERO)

NK_INLINE vi look_up(global const uchar *table, vi levels) {
    int lanes[LANES];
    WIDE(vstore)(levels, 0, lanes);
    NK_UNROLL
    for (int i = 0; i < LANES; i++) lanes[i] = table[lanes[i]];
    return WIDE(vload)(0, lanes);
}
#endif

#if COMBINES
NK_INLINE vi NAME(combine)(vi a, vi b) {
    const int method = RESULT_METHOD;
    a -= FIRST_ZERO, b -= SECOND_ZERO;
    if (MULTIPLIES && method != NK_SCALE_FIXED)
        return TO_LEVELS(
            round_steps(CONVERT(float, a) * (CONVERT(float, b) * as_float(RESULT_MULTIPLIER))),
            RESULT);
    if (MULTIPLIES) {
        a *= b;
    } else if (method == NK_SCALE_FIXED) {
        a = shift_away(fixed_product(a * (1 << NK_HEADROOM), FIRST_MANTISSA), FIRST_RIGHT);
        a +=
            SIGN * shift_away(fixed_product(b * (1 << NK_HEADROOM), SECOND_MANTISSA), SECOND_RIGHT);
    } else {
        a = vi_add(vi_mul(a, FIRST_MANTISSA), vi_mul(b * SIGN, SECOND_MANTISSA));
    }
    return TO_LEVELS(scale_sums(a, method, RESULT_MULTIPLIER, RESULT_SHIFT), RESULT);
}
#endif
