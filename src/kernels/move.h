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
        vf zipped[NK_PANEL];
        NK_UNROLL
        for (int i = 0; i < count / 2; i++)
            vf_zip(vectors[i], vectors[i + count / 2], &zipped[2 * i], &zipped[2 * i + 1]);
        NK_UNROLL
        for (int i = 0; i < count; i++) vectors[i] = zipped[i];
    }
}

NK_INLINE void nk_transpose_tile(float *to, ptrdiff_t to_row, const float *from,
                                 ptrdiff_t from_column, int rows, int columns, const bool far) {
    enum { AHEAD = 256 };
    vf tile[NK_LANES];
    NK_UNROLL
    for (int i = 0; i < NK_LANES; i++, from += from_column) {
        NK_OPAQUE(from);
        if (far) NK_PREFETCH((uintptr_t)from + AHEAD);
        tile[i] = i < columns ? vf_load_n(from, rows) : vf_set(0);
    }
    nk_shuffle(tile, NK_LANES, NK_LOG2_LANES);
    NK_UNROLL
    for (int i = 0; i < NK_LANES; i++, to += to_row) {
        NK_OPAQUE(to);
        if (far) NK_PREFETCH((uintptr_t)to + AHEAD);
        if (i < rows) vf_store_n(to, tile[i], columns);
    }
}

NK_SHARED void nk_transpose(NkMove m) {
    enum { BLOCK = 64 }; // columns whose source lines stay in L1 while the rows advance
    // The hardware cannot follow so many streams from beyond its cache.
    const bool far = m.rows * m.columns >= NK_BEYOND_CACHE;
    for (ptrdiff_t block = 0; block < m.columns; block += BLOCK)
        for (ptrdiff_t row = 0; row < m.rows; row += NK_LANES)
            for (ptrdiff_t at = block; at < nk_min(block + BLOCK, m.columns); at += NK_LANES) {
                float *to = (float *)m.to + row * m.to_row + at;
                const float *from = (const float *)m.from + at * m.from_column + row;
                bool whole = row + NK_LANES <= m.rows && at + NK_LANES <= m.columns;
                if (whole && far)
                    nk_transpose_tile(to, m.to_row, from, m.from_column, NK_LANES, NK_LANES, true);
                else if (whole)
                    nk_transpose_tile(to, m.to_row, from, m.from_column, NK_LANES, NK_LANES, false);
                else
                    nk_transpose_tile(to, m.to_row, from, m.from_column, nk_lanes(m.rows - row),
                                      nk_lanes(m.columns - at), false);
            }
}

/* Lane i takes lane at[i] of up to four vectors in a row. */
NK_INLINE vf nk_pick_of(const vf *v, const int count, vf at) {
    vf low = vf_pick(v[0], v[1], at);
    return count == 2
               ? low
               : vf_select(vf_less(at, vf_set(2 * NK_LANES)), low, vf_pick(v[2], v[count - 1], at));
}

NK_INLINE void nk_interleave_some(float *to, const float *from, ptrdiff_t stride, const vf *at,
                                  int pixels, const int count) {
    vf planes[8];
    NK_UNROLL
    for (int i = 0; i < count; i++) planes[i] = vf_load_n(from + i * stride, pixels);
    if (count == 8) nk_shuffle(planes, 8, 3);
    NK_UNROLL
    for (int i = 0; i < count; i++)
        if (pixels * count > i * NK_LANES)
            vf_store_n(to + i * NK_LANES, count == 8 ? planes[i] : nk_pick_of(planes, count, at[i]),
                       nk_lanes(pixels * count - i * NK_LANES));
}

/* A few planes become the channels of pixels. */
NK_INLINE void nk_interleave(NkMove m, const int count) {
    vf at[8];
    NK_UNROLL
    for (int i = 0; i < count; i++) {
        vf element = vf_add(vf_lane_numbers(), vf_set((float)i * NK_LANES));
        vf pixel = vf_floor(vf_mul(vf_add(element, vf_set(0.5f)), vf_set(1.0f / (float)count)));
        at[i] = vf_fma(vf_fma(pixel, vf_set((float)-count), element), vf_set(NK_LANES), pixel);
    }
    ptrdiff_t i = 0;
    for (; i + NK_LANES <= m.rows; i += NK_LANES)
        nk_interleave_some((float *)m.to + i * count, (const float *)m.from + i, m.from_column, at,
                           NK_LANES, count);
    if (i < m.rows)
        nk_interleave_some((float *)m.to + i * count, (const float *)m.from + i, m.from_column, at,
                           (int)(m.rows - i), count);
}

/* Takes every `step`th element from each of `starts` neighbours, and reads nothing after the last.
 */
NK_INLINE void nk_take_some(float *to, ptrdiff_t to_row, const float *from, int pixels,
                            const int starts, const int step) {
    vf in[4], at = vf_mul(vf_lane_numbers(), vf_set((float)step));
    NK_UNROLL
    for (int i = 0; i < step; i++) {
        int left = (pixels - 1) * step + starts - i * NK_LANES;
        in[i] = left > 0 ? vf_load_n(from + i * NK_LANES, nk_lanes(left)) : vf_set(0);
    }
    NK_UNROLL
    for (int i = 0; i < starts; i++)
        vf_store_n(to + i * to_row, nk_pick_of(in, step, vf_add(at, vf_set((float)i))), pixels);
}

NK_INLINE void nk_take_every(NkMove m, const int starts, const int step) {
    for (ptrdiff_t row = 0; row < m.rows; row += starts) {
        float *to = (float *)m.to + row * m.to_row;
        const float *from = (const float *)m.from + row * m.from_row;
        ptrdiff_t i = 0;
        for (; i + NK_LANES <= m.columns; i += NK_LANES)
            nk_take_some(to + i, m.to_row, from + i * step, NK_LANES, starts, step);
        if (i < m.columns)
            nk_take_some(to + i, m.to_row, from + i * step, (int)(m.columns - i), starts, step);
    }
}

NK_INLINE bool nk_move_by_few(NkMove m, const int few) {
    if (m.from_row == 1 && m.columns == few && m.to_row == few)
        nk_interleave(m, few);
    else if (m.from_column != few)
        return false;
    else if (m.from_row == 1 && m.rows == few)
        nk_take_every(m, few, few);
    else
        nk_take_every(m, 1, few);
    return true;
}

/* Four-byte elements that are contiguous along the destination's rows. */
NK_INLINE bool nk_move_vectors(NkMove m) {
    float *to = m.to;
    const float *from = m.from;
    if (m.from_column == 1 && m.columns >= 256) return false; // the library's copy is best
    if (m.from_column == 1) {
        for (ptrdiff_t i = 0; i < m.rows; i++)
            nk_move_floats(to + i * m.to_row, from + i * m.from_row, m.columns);
    } else if (m.from_column == 0) {
        for (ptrdiff_t i = 0; i < m.rows; i++)
            nk_fill_floats(to + i * m.to_row, vf_set(from[i * m.from_row]), m.columns);
    } else if (nk_move_by_few(m, 2) || nk_move_by_few(m, 3) || nk_move_by_few(m, 4)) {
        return true;
    } else if (NK_LANES > 8 && m.from_row == 1 && m.columns == 8 && m.to_row == 8) {
        nk_interleave(m, 8);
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

/* Two planes of bytes become pairs, as in a channel shuffle, in chunks that compilers vectorise. */
NK_INLINE bool nk_zip_bytes(NkMove m) {
    enum { CHUNK = 16 };
    if (m.columns != 2 || m.to_row != 2 || m.to_column != 1 || m.from_row != 1 || m.rows < CHUNK)
        return false;
    for (ptrdiff_t i = 0; i < m.rows; i += CHUNK) {
        const ptrdiff_t at = nk_min(i, m.rows - CHUNK);
        const uint8_t *from = (const uint8_t *)m.from + at;
        uint8_t pairs[2 * CHUNK];
        for (ptrdiff_t j = 0; j < CHUNK; j++)
            pairs[2 * j] = from[j], pairs[2 * j + 1] = from[m.from_column + j];
        memcpy((uint8_t *)m.to + 2 * at, pairs, sizeof pairs);
    }
    return true;
}

NK_SHARED void nk_move(const NkMove *move, ptrdiff_t size) {
    NkMove m = *move;
    const bool by_vectors = NK_LANES > 1 && NK_BUILDS_PART(VECTOR_MOVES);
    if (by_vectors && size == 4 && m.to_column == 1 && m.columns > 1 && nk_move_vectors(m)) return;
    if (by_vectors && size == 1 && nk_zip_bytes(m)) return;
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
