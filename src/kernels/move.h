/* Strided copies and transposes of a matrix of any element size. */
#ifndef NK_KERNELS_MOVE_H
#define NK_KERNELS_MOVE_H

#include "kernels/layer.h"
#include "kernels/vector_math.h"

/* Strides are in elements. */
typedef struct NkMove {
    void *to;
    const void *from;
    ptrdiff_t rows, columns;
    ptrdiff_t to_row, to_column, from_row, from_column;
} NkMove;

NK_INLINE void nk_move_floats(float *to, const float *from, ptrdiff_t count) {
    ptrdiff_t i = 0;
    for (; i + NK_LANES <= count; i += NK_LANES) vf_store(to + i, vf_load(from + i));
    if (i < count) vf_store_n(to + i, vf_load_n(from + i, (int)(count - i)), (int)(count - i));
}

NK_INLINE void nk_fill_floats(float *to, vf value, ptrdiff_t count) {
    ptrdiff_t i = 0;
    for (; i + NK_LANES <= count; i += NK_LANES) vf_store(to + i, value);
    if (i < count) vf_store_n(to + i, value, (int)(count - i));
}

/* Each round of zips rotates the bits of an element's position by one. */
NK_INLINE void nk_shuffle(vf *vectors, const int count, const int rounds) {
    NK_UNROLL
    for (int round = 0; round < rounds; round++) {
        vf zipped[NK_LANES + 1];
        NK_UNROLL
        for (int i = 0; i < count / 2; i++)
            vf_zip(vectors[i], vectors[i + count / 2], &zipped[2 * i], &zipped[2 * i + 1]);
        NK_UNROLL
        for (int i = 0; i < count; i++) vectors[i] = zipped[i];
    }
}

NK_INLINE void nk_transpose_tile(float *to, ptrdiff_t to_row, const float *from,
                                 ptrdiff_t from_column, int rows, int columns) {
    vf tile[NK_LANES];
    NK_UNROLL
    for (int i = 0; i < NK_LANES; i++)
        tile[i] = i < columns ? vf_load_n(from + i * from_column, rows) : vf_set(0);
    nk_shuffle(tile, NK_LANES, NK_LOG2_LANES);
    NK_UNROLL
    for (int i = 0; i < NK_LANES; i++)
        if (i < rows) vf_store_n(to + i * to_row, tile[i], columns);
}

NK_SHARED void nk_transpose(NkMove m) {
    enum { BLOCK = 64 }; // columns whose source lines stay in L1 while the rows advance
    for (ptrdiff_t block = 0; block < m.columns; block += BLOCK)
        for (ptrdiff_t row = 0; row < m.rows; row += NK_LANES)
            for (ptrdiff_t at = block; at < nk_min(block + BLOCK, m.columns); at += NK_LANES)
                nk_transpose_tile((float *)m.to + row * m.to_row + at, m.to_row,
                                  (const float *)m.from + at * m.from_column + row, m.from_column,
                                  nk_lanes(m.rows - row), nk_lanes(m.columns - at));
}

NK_INLINE void nk_interleave(float *to, const float *first, const float *second, ptrdiff_t count) {
    for (ptrdiff_t i = 0; i < count; i += NK_LANES) {
        int n = nk_lanes(count - i);
        vf low, high;
        vf_zip(vf_load_n(first + i, n), vf_load_n(second + i, n), &low, &high);
        vf_store_n(to + 2 * i, low, nk_lanes(2 * (ptrdiff_t)n));
        if (2 * n > NK_LANES) vf_store_n(to + 2 * i + NK_LANES, high, 2 * n - NK_LANES);
    }
}

/* Takes every second element, and reads nothing after the last one taken. */
NK_INLINE void nk_take_alternate(float *to, const float *from, ptrdiff_t count) {
    for (ptrdiff_t i = 0; i < count; i += NK_LANES) {
        int n = nk_lanes(count - i), beyond = 2 * n - 1 - NK_LANES;
        vf pair[2] = {vf_load_n(from + 2 * i, nk_lanes(2 * n - 1)),
                      beyond > 0 ? vf_load_n(from + 2 * i + NK_LANES, beyond) : vf_set(0)};
        nk_shuffle(pair, 2, NK_LOG2_LANES);
        vf_store_n(to + i, pair[0], n);
    }
}

/* Four-byte elements that are contiguous along the destination's rows. */
NK_INLINE bool nk_move_vectors(NkMove m) {
    float *to = m.to;
    const float *from = m.from;
    if (m.from_column == 1) {
        for (ptrdiff_t i = 0; i < m.rows; i++)
            nk_move_floats(to + i * m.to_row, from + i * m.from_row, m.columns);
    } else if (m.from_column == 0) {
        for (ptrdiff_t i = 0; i < m.rows; i++)
            nk_fill_floats(to + i * m.to_row, vf_set(from[i * m.from_row]), m.columns);
    } else if (m.from_row == 1 && m.columns == 2 && m.to_row == 2) {
        nk_interleave(to, from, from + m.from_column, m.rows);
    } else if (m.from_column == 2) {
        for (ptrdiff_t i = 0; i < m.rows; i++)
            nk_take_alternate(to + i * m.to_row, from + i * m.from_row, m.columns);
    } else if (m.from_row == 1 && nk_lanes(m.rows) * nk_lanes(m.columns) > 2 * NK_LANES) {
        nk_transpose(m);
    } else {
        return false;
    }
    return true;
}

NK_INLINE void nk_move_elements(NkMove m, const ptrdiff_t size) {
    enum { BLOCK = 64 };
    for (ptrdiff_t block = 0; block < m.columns; block += BLOCK)
        for (ptrdiff_t row = 0; row < m.rows; row++)
            for (ptrdiff_t at = block; at < nk_min(block + BLOCK, m.columns); at++)
                memcpy((char *)m.to + (row * m.to_row + at * m.to_column) * size,
                       (const char *)m.from + (row * m.from_row + at * m.from_column) * size,
                       (size_t)size);
}

NK_SHARED void nk_move(const NkMove *move, ptrdiff_t size) {
    NkMove m = *move;
    if (NK_LANES > 1 && size == 4 && m.to_column == 1 && m.columns > 1 && nk_move_vectors(m))
        return;
    if (m.to_column == 1 && m.from_column == 1 && m.columns * size > 8) {
        for (ptrdiff_t i = 0; i < m.rows; i++)
            memcpy((char *)m.to + i * m.to_row * size, (const char *)m.from + i * m.from_row * size,
                   (size_t)(m.columns * size));
        return;
    }
    if (m.columns < 8 && m.rows > m.columns)
        m = (NkMove){m.to,        m.from,   m.columns,     m.rows,
                     m.to_column, m.to_row, m.from_column, m.from_row};
    switch (size) {
    case 1: nk_move_elements(m, 1); break;
    case 2: nk_move_elements(m, 2); break;
    case 4: nk_move_elements(m, 4); break;
    default: nk_move_elements(m, 8); break;
    }
}

#endif
