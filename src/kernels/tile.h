/* The register tiles of the matrix product.
 *
 * A tile holds up to 8 rows by 4 vectors of C. It broadcasts elements of A, so A may have any
 * strides and is never packed. B is packed in panels: [columns / 16][depth][16], or in bfloat16
 * [columns / 16][depth / 2][16][2]. */
#ifndef NK_KERNELS_TILE_H
#define NK_KERNELS_TILE_H

#include "kernels/matrix_step.h"
#include "kernels/variants.h"
#include "kernels/vector_math.h"

/* Generated C names the types that its model has, and is spared the other tiles. */
#ifndef NK_WEIGHT_TYPES
#define NK_WEIGHT_TYPES (1 << NK_F32 | 1 << NK_F16 | 1 << NK_BF16)
#endif

/* Half-precision weights widen as they load, unless A has been rounded to their type: to pairs of
 * bfloat16, or to halves, which are float16. Sums are always float32. */
typedef enum NkArithmetic {
    NK_BY_F32,
    NK_BY_F16,
    NK_BY_BF16,
    NK_BY_PAIRS,
    NK_BY_HALVES
} NkArithmetic;

typedef struct NkProduct {
    ptrdiff_t rows, columns;
    /* Row m of A starts at a + m / line.size * line.stride + m % line.size * a_stride. Its elements
     * are then three nested loops, which is how a convolution reads a patch in place. */
    const float *a;
    ptrdiff_t a_stride;
    NkAxis line, depth[3];
    const char *b;
    NkElement weights;
    NkAxis rounded; /* how many rows of A fit in `scratch` once rounded, and their stride */
    float *scratch;
    float *c;
    ptrdiff_t c_stride;
    /* C = clamp(initial + A B + residual). A bias is an `initial` with stride 0. */
    const float *initial, *residual;
    ptrdiff_t initial_stride, residual_stride;
    float low, high;
    const float *slopes; /* for each column, what negative results are multiplied by */
    /* An expression to run on each finished block, whose column 0 is `first_column` there. */
    const NkCall *call;
    const NkPlane *plane;
    ptrdiff_t first_row, first_column;
} NkProduct;

/* Progress down one strip of columns. */
typedef struct NkStrip {
    ptrdiff_t row, column;
    ptrdiff_t a_offset, left_in_line;
    const char *b;
    NkArithmetic arithmetic;
    int lanes; /* of the last vector */
    /* A row of A is `runs` runs of `run` adjacent elements. Short runs are better read through a
     * list of every element's offset. */
    ptrdiff_t runs, run;
    NkAxis loops[3];
    const ptrdiff_t *offsets;
    /* At batch 1 weights are cold, so each tile fetches a panel of the next strip as it goes. */
    ptrdiff_t panel_bytes, ahead, last_ahead;
} NkStrip;

enum { NK_SHORT_RUN = 16, NK_MAX_OFFSETS = 768 };

NK_INLINE int nk_widest_tile(NkArithmetic by) {
    return by == NK_BY_F16 && NK_F16_REGISTERS > 0 ? 2 : NK_TILE_VECTORS;
}

NK_INLINE int nk_tile_rows(int vectors, NkArithmetic by) {
    const int widening = by == NK_BY_F16    ? NK_F16_REGISTERS
                         : by == NK_BY_BF16 ? NK_BF16_REGISTERS
                                            : 0;
    if (vectors > nk_widest_tile(by)) return 0;
    // Only few rows ever take a strip that is wider than usual.
    const int like = vectors > nk_usual_vectors(NK_VECTOR_UNIT) ? NK_TILE_VECTORS : vectors;
    return (int)nk_min(nk_rows_in(NK_REGISTERS - widening, like),
                       nk_limit_of(NK_TILE_LIMITS, vectors));
}

NK_INLINE int nk_last_lanes(const NkStrip *strip) {
    return NK_BUILDS_PART(PARTIAL_PRODUCTS) ? strip->lanes : NK_LANES;
}

NK_INLINE void nk_tile_add(vf *sums, const float *from, ptrdiff_t stride, int lanes, const int rows,
                           const int vectors, const bool first) {
    NK_UNROLL
    for (int r = 0; r < rows; r++) {
        NK_UNROLL
        for (int v = 0; v < vectors; v++) {
            vf x = vf_load_n(from + v * NK_LANES, v == vectors - 1 ? lanes : NK_LANES);
            sums[r * vectors + v] = first ? x : vf_add(sums[r * vectors + v], x);
        }
        from += stride;
    }
}

NK_INLINE void nk_tile_leak(vf *sums, const float *slopes, int lanes, const int rows,
                            const int vectors) {
    NK_UNROLL
    for (int v = 0; v < vectors; v++) {
        vf slope = vf_load_n(slopes + v * NK_LANES, v == vectors - 1 ? lanes : NK_LANES);
        NK_UNROLL
        for (int i = v; i < rows * vectors; i += vectors) sums[i] = vf_leaky(sums[i], slope);
    }
}

NK_INLINE ptrdiff_t nk_column_bytes(const NkArithmetic by) {
    return by == NK_BY_F16 || by == NK_BY_HALVES ? 2 : 4;
}

#ifdef NK_HAS_HALVES
/* An element of A is two halves here, and a vector of weights serves two of sums. */
NK_INLINE void nk_halves_step(vf *sums, const float *const *a, ptrdiff_t k, const char *b,
                              const int rows, const int vectors) {
    vi weights[2][NK_TILE_VECTORS / 2];
    NK_UNROLL
    for (int i = 0; i < 2 * vectors; i++)
        if (i / 2 % 2 == 0)
            weights[i % 2][i / 4] = vi_halves(
                (const uint16_t *)b + i % 2 * NK_PANEL + i / 2 * NK_LANES, i / 2 + 1 < vectors);
    NK_UNROLL
    for (int r = 0; r < rows; r++) {
        const float two = a[r][k];
        NK_UNROLL
        for (int i = 0; i < 2 * vectors; i++) {
            const int half = i / vectors, v = i % vectors;
            sums[r * vectors + v] =
                vf_fma_halves(two, half, weights[half][v / 2], v % 2, sums[r * vectors + v]);
        }
    }
}
#else
#define nk_halves_step(...) ((void)0)
#endif

#ifdef NK_MULTIPLIES_MATRICES
/* Takes the pairs of bfloat16 two at a time, and returns how many that was. */
NK_INLINE ptrdiff_t nk_pairs_by_matrices(vf *sums, const float *const *a, ptrdiff_t pairs,
                                         const char *b, ptrdiff_t ahead, const int rows,
                                         const int vectors) {
    vi held[NK_TILE_ROWS * NK_TILE_VECTORS];
    const uint8_t *bytes[NK_TILE_ROWS];
    if (rows == 1) return 0;
    NK_UNROLL
    for (int r = 0; r < rows; r++) bytes[r] = (const uint8_t *)a[r];
    NK_UNROLL
    for (int i = 0; i < (rows + rows % 2) * vectors; i++) held[i] = (vi)sums[i % (rows * vectors)];
    nk_swap_corners(held, rows, vectors);
    for (ptrdiff_t k = 0; k != pairs / 2 * 8; k += 8, b += 8 * NK_PANEL) {
        NK_OPAQUE(b);
        NK_PREFETCH((uintptr_t)b + (uintptr_t)ahead);
        nk_matrix_step(held, bytes, k, b, rows, vectors, true);
    }
    nk_swap_corners(held, rows, vectors);
    NK_UNROLL
    for (int i = 0; i < rows * vectors; i++) sums[i] = (vf)held[i];
    return pairs / 2 * 2;
}
#else
#define nk_pairs_by_matrices(...) 0
#endif

#ifndef NK_MULTIPLIES_BY_SCALARS
NK_INLINE vf vf_fma_scalar(float a, vf b, vf c) { return vf_fma(vf_set(a), b, c); }
#endif

NK_INLINE void nk_tile_multiply(vf *sums, const float *const *a, ptrdiff_t k, const char *b,
                                ptrdiff_t panel, const int rows, const int vectors,
                                const NkArithmetic by, const int half) {
    vf weights[NK_TILE_VECTORS];
    NK_UNROLL
    for (int v = 0; v < vectors; v++) {
        const void *at =
            b + v * NK_LANES / NK_PANEL * panel + v * NK_LANES % NK_PANEL * nk_column_bytes(by);
        weights[v] = by == NK_BY_F16    ? vf_load_f16(at)
                     : by == NK_BY_BF16 ? vf_load_bf16(at, half)
                                        : vf_load(at);
    }
    NK_UNROLL
    for (int r = 0; r < rows; r++) {
        const float x = a[r][k + half];
        vf *sum = sums + r * vectors;
        NK_UNROLL
        for (int v = 0; v < vectors; v++)
            sum[v] = by == NK_BY_PAIRS ? vf_dot_pairs(vf_set(x), weights[v], sum[v])
                                       : vf_fma_scalar(x, weights[v], sum[v]);
    }
}

/* Takes one row of each panel, which is two steps of the depth in bfloat16; or two rows of halves.
 */
NK_INLINE const char *nk_tile_step(vf *sums, const float *const *a, ptrdiff_t k, const char *b,
                                   ptrdiff_t panel, ptrdiff_t ahead, const int rows,
                                   const int vectors, const NkArithmetic by) {
    if (rows * vectors > NK_TILE_ROWS) NK_PREFETCH((uintptr_t)b + (uintptr_t)ahead);
    if (by == NK_BY_HALVES)
        nk_halves_step(sums, a, k, b, rows, vectors);
    else
        nk_tile_multiply(sums, a, k, b, panel, rows, vectors, by, 0);
    if (by == NK_BY_BF16) {
        if (NK_LANES == 4) NK_OPAQUE(b); // or the pairs stay in registers beside their halves
        nk_tile_multiply(sums, a, k, b, panel, rows, vectors, by, 1);
    }
    return b + NK_PANEL * (by == NK_BY_F16 ? 2 : 4);
}

/* Steps three nested loops, and returns how far that moves. */
NK_INLINE ptrdiff_t nk_next_run(const NkAxis *loops, ptrdiff_t *counts) {
    if (++counts[1] < loops[2].size) return loops[2].stride;
    ptrdiff_t back = (1 - counts[1]) * loops[2].stride;
    counts[1] = 0;
    if (++counts[0] < loops[1].size) return back + loops[1].stride;
    back += (1 - counts[0]) * loops[1].stride;
    counts[0] = 0;
    return back + loops[0].stride;
}

NK_INLINE void nk_tile_accumulate(const NkProduct *p, NkStrip *strip, vf *sums, const int rows,
                                  const int vectors, const NkArithmetic by) {
    const int step = by == NK_BY_BF16 ? 2 : 1;
    const float *a[NK_TILE_ROWS];
    const char *b = strip->b;
    ptrdiff_t offset = strip->a_offset, left = strip->left_in_line;
    NK_UNROLL
    for (int r = 0; r < rows; r++) {
        a[r] = p->a + offset;
        NK_OPAQUE(a[r]);
        offset += p->a_stride;
        if (!--left) left = p->line.size, offset += p->line.stride - left * p->a_stride;
    }
    strip->a_offset = offset, strip->left_in_line = left;
    const ptrdiff_t panel = strip->panel_bytes, ahead = strip->ahead;
    if (ahead < strip->last_ahead) strip->ahead += panel;
    if (by < NK_BY_PAIRS && !NK_FOR_SIZE && strip->offsets) {
        for (const ptrdiff_t *k = strip->offsets, *end = k + strip->run; k != end; k += step)
            b = nk_tile_step(sums, a, *k, b, panel, ahead, rows, vectors, by);
        return;
    }
    if (by >= NK_BY_PAIRS) {
        const ptrdiff_t run = strip->run;
        ptrdiff_t k =
            by == NK_BY_PAIRS ? nk_pairs_by_matrices(sums, a, run, b, ahead, rows, vectors) : 0;
        for (b += k * 4 * NK_PANEL; k != run; k++)
            b = nk_tile_step(sums, a, k, b, panel, ahead, rows, vectors, by);
        return;
    }
    const int steps = NK_FOR_SIZE || by != NK_BY_F32 || rows < 4 ? 1 : NK_STEPS_AT_ONCE;
    for (ptrdiff_t runs = strip->runs, start = 0, counts[2] = {0, 0}; runs; runs--) {
        ptrdiff_t k = start;
        const ptrdiff_t end = k + strip->run;
        for (; steps > 1 && k + steps <= end; k += steps) {
            NK_UNROLL
            for (int i = 0; i < steps; i++)
                b = nk_tile_step(sums, a, k + i, b, panel, ahead, rows, vectors, by);
        }
        for (; k != end; k += step)
            b = nk_tile_step(sums, a, k, b, panel, ahead, rows, vectors, by);
        if (runs > 1) start += nk_next_run(strip->loops, counts);
    }
}

NK_INLINE void nk_tile(const NkProduct *p, NkStrip *strip, const int rows, const int vectors,
                       const NkArithmetic by) {
    vf sums[NK_TILE_ROWS * NK_TILE_VECTORS];
    if (NK_BUILDS_PART(RUNNING_SUMS) && p->initial_stride) {
        nk_tile_add(sums, p->initial + strip->row * p->initial_stride + strip->column,
                    p->initial_stride, nk_last_lanes(strip), rows, vectors, true);
    } else {
        static const float zeros[NK_TILE_VECTORS * NK_LANES] = {0};
        nk_tile_add(sums, p->initial ? p->initial + strip->column : zeros, 0, nk_last_lanes(strip),
                    rows, vectors, true);
    }
    nk_tile_accumulate(p, strip, sums, rows, vectors, by);
    NK_OPAQUE(p); // or the compiler holds what follows in registers that the loop needs
    NK_OPAQUE(strip);
    const ptrdiff_t row = strip->row, column = strip->column, stride = p->c_stride;
    const int lanes = nk_last_lanes(strip);
    if (NK_BUILDS_PART(RESIDUALS) && p->residual)
        nk_tile_add(sums, p->residual + row * p->residual_stride + column, p->residual_stride,
                    lanes, rows, vectors, false);
    nk_clamp_all(sums, rows * vectors, p->low, p->high);
    if (NK_BUILDS_PART(SLOPES) && p->slopes)
        nk_tile_leak(sums, p->slopes + column, lanes, rows, vectors);
    float *c = p->c + row * stride + column;
    NK_UNROLL
    for (int r = 0; r < rows; r++, c += stride) {
        NK_UNROLL
        for (int v = 0; v < vectors; v++)
            vf_store_n(c + v * NK_LANES, sums[r * vectors + v],
                       v == vectors - 1 ? lanes : NK_LANES);
    }
    strip->row = row + rows;
}

typedef void (*NkTiles)(const NkProduct *p, NkStrip *strip, ptrdiff_t count);

#define NK_TILE_HEIGHTS(X, v, by)                                                                  \
    X(1, v, by) X(2, v, by) X(3, v, by) X(4, v, by) X(5, v, by) X(6, v, by) X(7, v, by) X(8, v, by)
#define NK_TILE_SHAPES(X, by)                                                                      \
    NK_TILE_HEIGHTS(X, 1, by)                                                                      \
    NK_TILE_HEIGHTS(X, 2, by) NK_TILE_HEIGHTS(X, 3, by) NK_TILE_HEIGHTS(X, 4, by)
#define NK_ALL_TILES(X)                                                                            \
    NK_TILE_SHAPES(X, F32)                                                                         \
    NK_TILE_SHAPES(X, F16)                                                                         \
    NK_TILE_SHAPES(X, BF16) NK_TILE_SHAPES(X, PAIRS) NK_TILE_SHAPES(X, HALVES)

NK_INLINE bool nk_is_built(const NkArithmetic by) {
    if (by == NK_BY_PAIRS) return NK_BUILDS_PAIRS && NK_WEIGHT_TYPES >> NK_BF16 & 1;
    if (by == NK_BY_HALVES) return NK_BUILDS_HALVES && NK_WEIGHT_TYPES >> NK_F16 & 1;
    return NK_WEIGHT_TYPES >> (by == NK_BY_F32 ? NK_F32 : by == NK_BY_F16 ? NK_F16 : NK_BF16) & 1;
}

#define NK_ROW(rows, vectors, by)                                                                  \
    static void nk_tiles_##rows##x##vectors##_##by(const NkProduct *p, NkStrip *strip,             \
                                                   ptrdiff_t count) {                              \
        if (!nk_builds_height(rows, nk_tile_rows(vectors, NK_BY_##by)) ||                          \
            !nk_is_built(NK_BY_##by))                                                              \
            return;                                                                                \
        for (; count; count--) nk_tile(p, strip, rows, vectors, NK_BY_##by);                       \
    }
NK_ALL_TILES(NK_ROW)
#undef NK_ROW

/* By height, from one row up. */
NK_INLINE const NkTiles *nk_tiles_of(NkArithmetic by, int vectors) {
#define NK_ROW(rows, vectors, by) nk_tiles_##rows##x##vectors##_##by,
    static const NkTiles all[] = {NK_ALL_TILES(NK_ROW)};
#undef NK_ROW
    return all + ((ptrdiff_t)by * NK_TILE_VECTORS + vectors - 1) * NK_TILE_ROWS;
}

#endif
