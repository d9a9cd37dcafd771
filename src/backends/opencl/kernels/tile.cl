/* The register tile of every product: TILE_ROWS rows of input by TILE_VECTORS vectors of weights. A
 * tile that overhangs the last row or column repeats it, and drops those sums. */
#include "backends/opencl/kernels/dots.cl"
#include "backends/opencl/kernels/drain.cl"
#include "backends/opencl/kernels/weights.cl"

#define Sum NAME(Sum)
#define Tile NAME(Tile)
#define EACH_ROW(r)                                                                                \
    NK_UNROLL                                                                                      \
    for (int r = 0; r < TILE_ROWS; r++)
#define EACH_VECTOR(v)                                                                             \
    NK_UNROLL                                                                                      \
    for (int v = 0; v < TILE_VECTORS; v++)
#define ROW_OF(work, r) (ROWS % TILE_ROWS ? MIN((work).row + (r), ROWS - 1) : (work).row + (r))
#define COLUMN_OF(work, v)                                                                         \
    (DIV_UP(COLUMNS, LANES) % TILE_VECTORS                                                         \
         ? MIN((work).column + (v)*LANES, (COLUMNS - 1) / LANES * LANES)                           \
         : (work).column + (v)*LANES)
/* The inputs that are loaded together. */
#define UNIT (BYTES || ON_GPU ? 4 : 1)

#if BYTES
typedef vi Sum;
#else
typedef vf Sum;
#endif

typedef struct {
    Sum sums[TILE_ROWS][TILE_VECTORS];
    int totals[TILE_ROWS]; /* of each row's levels, which the weights' zeros multiply */
} Tile;

#if BYTES
NK_INLINE uint NAME(quad_at)(OPERANDS, global const uchar *row, bool inside, int k, int count) {
    uint quad = 0;
    if (!inside)
        quad = (*zero ^ IN_FLIP) * 0x01010101u;
    else if (IN_STEP == 1 && count == 4)
        quad = as_uint(vload4(0, row + k));
    else
        for (int i = 0; i < count; i++) quad |= (uint)row[(k + i) * IN_STEP] << 8 * i;
    return (quad ^ IN_FLIP * 0x01010101u) & ~0u >> (32 - 8 * count);
}

NK_INLINE void NAME(step)(OPERANDS, Work work, Tile *tile, global const uchar **rows,
                          const bool *inside, int tap, int k, int count) {
    vi quads[TILE_VECTORS];
    EACH_VECTOR(v)
    quads[v] = load_int(PACKED_AT(work.outer, tap, k / 4, COLUMN_OF(work, v)), 1, LANES);
    EACH_ROW(r) {
        const uint quad = NAME(quad_at)(ARGUMENTS, rows[r], inside[r], k, count);
        EACH_VECTOR(v) tile->sums[r][v] = dot_quads(tile->sums[r][v], quad, quads[v]);
        if (HAS_ZEROS)
            tile->totals[r] +=
                (int)(((quad & 0x00FF00FF) + (quad >> 8 & 0x00FF00FF)) * 0x10001 >> 16);
    }
}
#else
NK_INLINE void NAME(step)(OPERANDS, Work work, Tile *tile, global const float **rows,
                          const bool *inside, int tap, int k, int count) {
    float inputs[TILE_ROWS][4];
    const bool adjacent = IN_STEP == 1 && count == 4;
    EACH_ROW(r) if (adjacent) vstore4(inside[r] ? vload4(0, rows[r] + k) : 0, 0, inputs[r]);
    NK_UNROLL
    for (int i = 0; i < UNIT; i++) {
        if (i >= count) break;
        vf vectors[TILE_VECTORS];
        EACH_VECTOR(v)
        vectors[v] = NAME(weights_at)(ARGUMENTS, work.outer, tap, k + i, COLUMN_OF(work, v));
        EACH_ROW(r) {
            const float x = adjacent ? inputs[r][i] : inside[r] ? rows[r][(k + i) * IN_STEP] : 0;
            EACH_VECTOR(v) tile->sums[r][v] = vf_fma(x, vectors[v], tile->sums[r][v]);
        }
    }
}
#endif

/* Adds one tap's products. A row that is not inside is padding, and is never read. */
NK_INLINE void NAME(multiply)(OPERANDS, Work work, Tile *tile, global const IN_TYPE **rows,
                              const bool *inside, int tap) {
    const int whole = DEPTH / UNIT * UNIT;
#if FEW_INPUTS && TEAM == 1
    NK_UNROLL
#else
#pragma unroll 1
#endif
    for (int k = work.member * UNIT; k < whole; k += TEAM * UNIT) {
        NAME(step)(ARGUMENTS, work, tile, rows, inside, tap, k, UNIT);
    }
    if (whole < DEPTH && !work.member)
        NAME(step)(ARGUMENTS, work, tile, rows, inside, tap, whole, DEPTH - whole);
}

NK_INLINE Sum NAME(whole_sum)(OPERANDS, Work work, const Tile *tile, int r, int v) {
#if BYTES
    const int group = GROUP_OF(work.outer), column = COLUMN_OF(work, v);
    vi sum = tile->sums[r][v];
    if (HAS_ZEROS)
        sum = vi_add(sum, vi_mul(-tile->totals[r], COLUMN_ROW(NK_ROW_WEIGHT_ZERO, group, column)));
    sum = as_vi(fold_team(work, TEAM, FOLD_INTEGER_SUM, as_vf(sum)));
    return vi_add(sum, vi_mul(-(int)*zero, COLUMN_ROW(NK_ROW_TOTAL, group, column)));
#else
    return fold_team(work, TEAM, NK_REDUCE_SUM, tile->sums[r][v]);
#endif
}

NK_INLINE void NAME(store_tile)(OPERANDS, Work work, const Tile *tile) {
    Tile done; // indexing the tile itself by a variable would keep it out of registers
    EACH_ROW(r) {
        EACH_VECTOR(v) done.sums[r][v] = tile->sums[r][v];
        done.totals[r] = tile->totals[r];
    }
    UNROLL_ON_GPU
    for (int v = 0; v < TILE_VECTORS; v++) {
        const int column = work.column + v * LANES;
        UNROLL_ON_GPU
        for (int r = 0; r < TILE_ROWS; r++) {
            const Sum sum = NAME(whole_sum)(ARGUMENTS, work, &done, r, v);
            if (!work.member && column < COLUMNS && work.row + r < ROWS) NAME(drain)
            (ARGUMENTS, sum, FLAT_ROW(work.outer, work.row + r), GROUP_OF(work.outer), column);
        }
    }
}
