/* Sums, products and tables of levels, over rows of bytes. */
#ifndef NK_KERNELS_BYTE_COMBINE_H
#define NK_KERNELS_BYTE_COMBINE_H

#include "kernels/byte_scaling.h"

/* The output, then the inputs. The last may repeat one byte along each row. */
typedef struct NkByteRows {
    uint8_t *data[3];
    ptrdiff_t stride[3];
    int flip[3];
    ptrdiff_t rows, columns;
    bool repeats;
} NkByteRows;

/* Rows that follow each other become one, which fills the vectors. */
NK_INLINE NkByteRows nk_joined_rows(NkByteRows r, const int operands) {
    for (int i = 0; i < operands; i++)
        if (r.stride[i] != r.columns || (i == 2 && r.repeats)) return r;
    r.columns *= r.rows, r.rows = 1;
    return r;
}

NK_INLINE void nk_look_up_with(NkByteRows r, const uint8_t *given, const bool extended) {
    _Alignas(64) uint8_t table[256]; // no store can change this copy, so it stays in registers
    const vi flip = vb_set(r.flip[1]);
    NK_UNROLL
    for (int i = 0; i < 256; i += NK_BYTES)
        vi_store(table + i, vi_load(given + i) ^ vb_set(r.flip[0]));
    for (; r.rows; r.rows--, r.data[0] += r.stride[0], r.data[1] += r.stride[1]) {
        ptrdiff_t at = 0;
        for (; at + NK_BYTES <= r.columns; at += NK_BYTES)
            vi_store(r.data[0] + at, vb_look_up(table, vi_load(r.data[1] + at) ^ flip, extended));
        if (at == r.columns) continue;
        vi levels = vb_load_n(r.data[1] + at, r.columns - at) ^ flip;
        vb_store_n(r.data[0] + at, vb_look_up(table, levels, extended), r.columns - at);
    }
}

NK_SHARED void nk_look_up_bytes(const NkByteRows *rows, const uint8_t *table) {
    if (nk_cpu_has_wide_tables())
        nk_look_up_with(nk_joined_rows(*rows, 2), table, true);
    else
        nk_look_up_with(nk_joined_rows(*rows, 2), table, false);
}

typedef struct NkCombiner {
    vi flips[2], zeros[2], sign, offset;
    NkScaler terms[2], result;
    NkNarrowing narrowing;
} NkCombiner;

NK_INLINE NkCombiner nk_combiner(const NkCombination *c, const int *flips, const int method) {
    NkCombiner k;
    k.sign = vi_set(c->function == NK_FN_SUB ? -1 : 1), k.offset = vi_set(0);
    for (int i = 0; i < 2; i++) {
        vi mantissa = vi_set(c->mantissas[i]);
        if (i && method != NK_SCALE_FIXED) mantissa *= k.sign;
        k.flips[i] = vi_set(flips[1 + i]), k.zeros[i] = vi_set(c->zeros[i]);
        k.terms[i] = nk_scaler(mantissa, vi_set(c->shifts[i]));
        k.offset = vi_sub(k.offset, vi_mul(k.zeros[i], mantissa));
    }
    k.result = nk_scaler_of(&c->scaling, method), k.narrowing = nk_narrowing(&c->scaling, flips[0]);
    if (method == NK_SCALE_SHIFT) k.result.multiplier = vi_add(k.result.multiplier, k.offset);
    return k;
}

/* The float method scales the second factor first, which a gate needs only once. */
NK_INLINE vf nk_gain(const NkCombiner *k, vi b) {
    return vf_mul(vi_to_float((b ^ k->flips[1]) - k->zeros[1]), vi_as_float(k->result.multiplier));
}

NK_INLINE vi nk_gained(const NkCombiner *k, vi a, vf gain, const bool plain) {
    vf y = vf_mul(vi_to_float((plain ? a : a ^ k->flips[0]) - k->zeros[0]), gain);
    return vi_from_float(plain && NK_LANES > 1 ? y : vf_at_most(y, vf_set(256)));
}

NK_INLINE vi nk_combine_levels(const NkCombiner *k, vi a, vi b, const bool multiplies,
                               const int method, const bool plain) {
    if (multiplies && method == NK_SCALE_FLOAT) return nk_gained(k, a, nk_gain(k, b), plain);
    if (!plain) a ^= k->flips[0], b ^= k->flips[1];
    if (multiplies)
        return nk_scale((a - k->zeros[0]) * (b - k->zeros[1]), &k->result, method, false);
    if (method != NK_SCALE_FIXED) {
        vi sum = vi_add(vi_mul(a, k->terms[0].multiplier), vi_mul(b, k->terms[1].multiplier));
        return nk_scale(method == NK_SCALE_SHIFT ? sum : vi_add(sum, k->offset), &k->result, method,
                        false);
    }
    a = vi_fixed_product((a - k->zeros[0]) * (1 << NK_HEADROOM), k->terms[0].multiplier);
    b = vi_fixed_product((b - k->zeros[1]) * (1 << NK_HEADROOM), k->terms[1].multiplier);
    return nk_scale(nk_shift_away(a, &k->terms[0]) + nk_shift_away(b, &k->terms[1]) * k->sign,
                    &k->result, method, false);
}

NK_INLINE void nk_combine_vector(const NkCombiner *k, const NkByteRows *r, const uint8_t *b,
                                 ptrdiff_t at, ptrdiff_t n, const bool multiplies, const int method,
                                 const bool plain) {
    vi four[4];
    NK_UNROLL
    for (int v = 0; v < 4; v++) {
        const int lanes = nk_lanes(n - v * NK_LANES);
        four[v] =
            lanes <= 0
                ? vi_set(0)
                : nk_combine_levels(k, vi_widen_n(r->data[1] + at + v * NK_LANES, lanes),
                                    vi_widen_n(b + v * NK_LANES, lanes), multiplies, method, plain);
    }
    vb_store_n(r->data[0] + at, nk_narrow_sums(four, &k->narrowing, method, plain), n);
}

NK_INLINE void nk_combine_with(NkByteRows r, const NkCombination *c, const bool multiplies,
                               const int method, const bool plain) {
    const NkCombiner k = nk_combiner(c, r.flip, method);
    const ptrdiff_t mask = r.repeats ? 0 : -1;
    uint8_t repeated[NK_BYTES];
    for (; r.rows; r.rows--) {
        const uint8_t *b = r.repeats ? repeated : r.data[2];
        if (r.repeats) vi_store(repeated, vb_set(*r.data[2]));
        ptrdiff_t at = 0;
        for (; at + NK_BYTES <= r.columns; at += NK_BYTES)
            nk_combine_vector(&k, &r, b + (at & mask), at, NK_BYTES, multiplies, method, plain);
        if (at < r.columns)
            nk_combine_vector(&k, &r, b + (at & mask), at, r.columns - at, multiplies, method,
                              plain);
        NK_UNROLL
        for (int i = 0; i < 3; i++) r.data[i] += r.stride[i];
    }
}

/* `count` vectors that are `step` apart in the output and in the input. */
NK_INLINE void nk_gate_vectors(const NkCombiner *k, const vf *gains, uint8_t *to,
                               const uint8_t *from, ptrdiff_t count, ptrdiff_t step) {
    for (; count; count--, to += step, from += step) {
        vi four[4];
        NK_UNROLL
        for (int v = 0; v < 4; v++)
            four[v] = nk_gained(k, vi_widen(from + v * NK_LANES), gains[v], true);
        vi_store(to, nk_narrow_sums(four, &k->narrowing, NK_SCALE_FLOAT, true));
    }
}

/* Squeeze-and-excite multiplies dense rows by one row, whose gains repeat after a few vectors.
 * Returns the rows that are left over. */
NK_INLINE NkByteRows nk_gate_rows(NkByteRows r, const NkCombination *c) {
    enum { MOST_PERIOD = 2048, BLOCK_BYTES = 16 << 10 };
    const NkCombiner k = nk_combiner(c, r.flip, NK_SCALE_FLOAT);
    const ptrdiff_t rows = NK_BYTES / nk_min(r.columns & -r.columns, NK_BYTES),
                    period = rows * r.columns;
    uint8_t gates[MOST_PERIOD];
    if (period > MOST_PERIOD || r.rows < 2 * rows) return r;
    for (ptrdiff_t i = 0; i < rows; i++)
        nk_move_bytes(gates + i * r.columns, r.data[2], r.columns, vi_set(0));
    for (ptrdiff_t count; (count = nk_min(r.rows / rows, BLOCK_BYTES / period + 8));) {
        for (ptrdiff_t at = 0; at < period; at += NK_BYTES) {
            vf gains[4];
            NK_UNROLL
            for (int v = 0; v < 4; v++) gains[v] = nk_gain(&k, vi_widen(gates + at + v * NK_LANES));
            nk_gate_vectors(&k, gains, r.data[0] + at, r.data[1] + at, count, period);
        }
        r.rows -= count * rows, r.data[0] += count * period, r.data[1] += count * period;
    }
    return r;
}

NK_SHARED void nk_combine_rows(const NkByteRows *rows, const NkCombination *c) {
    const NkByteRows r = nk_joined_rows(*rows, 3);
    const int method = c->scaling.method;
    const bool plain = nk_narrows_plainly(&c->scaling, r.flip[0] | r.flip[1] | r.flip[2]);
    const bool gates = NK_LANES > 1 && plain && !r.stride[2] && !r.repeats &&
                       r.stride[0] == r.columns && r.stride[1] == r.columns &&
                       fabsf(c->scaling.scale) <= 256;
    if (c->function == NK_FN_MUL && method == NK_SCALE_FIXED)
        nk_combine_with(r, c, true, NK_SCALE_FIXED, false);
    else if (c->function == NK_FN_MUL)
        nk_combine_with(gates ? nk_gate_rows(r, c) : r, c, true, NK_SCALE_FLOAT, false);
    else if (method == NK_SCALE_FIXED)
        nk_combine_with(r, c, false, NK_SCALE_FIXED, false);
    else if (method != NK_SCALE_SHIFT)
        nk_combine_with(r, c, false, NK_SCALE_FLOAT, false);
    else if (plain)
        nk_combine_with(r, c, false, NK_SCALE_SHIFT, true);
    else
        nk_combine_with(r, c, false, NK_SCALE_SHIFT, false);
}

#endif
