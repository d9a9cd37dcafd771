/* Recognises a matrix that is some view of a dequantised constant. */
#ifndef NK_PASSES_QUANTIZED_MATRIX_H
#define NK_PASSES_QUANTIZED_MATRIX_H

#include "graph/builder.h"

/* A constant's elements, by row (or block of rows) and column. */
typedef struct NkGridWalk {
    const void *data;
    int64_t offset, down, across;
} NkGridWalk;

/* Every `block` rows of a column share a scale and a zero point. It has no padding, so it can be a
 * table's key. */
typedef struct NkQuantizedMatrix {
    int64_t rows, columns, block;
    NkGridWalk codes, scales, zeros;
    int32_t mask, sign;  /* the bits of a stored byte */
    int32_t least, bits; /* levels, less the least, fit in 4 bits or 8 */
} NkQuantizedMatrix;

/* The matrix is the last two axes, and must repeat along any others. */
bool nk_match_quantized_matrix(NkGraph *g, const NkNode *x, NkQuantizedMatrix *matrix);

static inline int64_t nk_grid_offset(const NkGridWalk *walk, int64_t row, int64_t column) {
    return walk->offset + row * walk->down + column * walk->across;
}

/* A code or a zero point, as an unsigned number. */
static inline int nk_level_at(const NkQuantizedMatrix *m, const NkGridWalk *walk, int64_t row,
                              int64_t column) {
    int stored = ((const uint8_t *)walk->data)[nk_grid_offset(walk, row, column)];
    return ((stored & m->mask) ^ m->sign) - m->least;
}

static inline float nk_scale_at(const NkQuantizedMatrix *m, int64_t block, int64_t column) {
    return ((const float *)m->scales.data)[nk_grid_offset(&m->scales, block, column)];
}

static inline int64_t nk_block_count(const NkQuantizedMatrix *m) {
    return (m->rows + m->block - 1) / m->block;
}

/* Whether every zero point is the same. */
bool nk_has_one_zero(const NkQuantizedMatrix *m);

#endif
