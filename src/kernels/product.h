/* The one matrix product under matmul, convolution, Winograd and the recurrent cells.
 *
 * A register tile holds up to 8 rows by 4 vectors of C. It broadcasts elements of A, so A may have
 * any strides and is never packed. B is packed in panels: [columns / 16][depth][16]. */
#ifndef NK_KERNELS_PRODUCT_H
#define NK_KERNELS_PRODUCT_H

#include "kernels/layer.h"
#include "kernels/vector_math.h"

typedef struct NkProduct {
    ptrdiff_t rows, columns;
    /* Row m of A starts at a + m / line.size * line.stride + m % line.size * a_stride. Its elements
     * are then three nested loops, which is how a convolution reads a patch in place. */
    const float *a;
    ptrdiff_t a_stride;
    NkAxis line, depth[3];
    const float *b;
    ptrdiff_t panel_stride;
    float *c;
    ptrdiff_t c_stride;
    /* C = clamp(initial + A B + residual). A bias is an `initial` with stride 0. */
    const float *initial, *residual;
    ptrdiff_t initial_stride, residual_stride;
    float low, high;
    /* An expression to run on each finished block, whose column 0 is `first_column` there. */
    const NkCall *call;
    const NkPlane *plane;
    ptrdiff_t first_row, first_column;
} NkProduct;

/* Progress down one strip of columns. */
typedef struct NkStrip {
    ptrdiff_t row, column;
    ptrdiff_t a_offset, left_in_line;
    const float *b;
    int lanes; /* of the last vector */
    /* A row of A is `runs` runs of `run` adjacent elements. Short runs are better read through a
     * list of every element's offset. */
    ptrdiff_t runs, run;
    NkAxis loops[3];
    const ptrdiff_t *offsets;
    /* At batch 1 weights are cold, so each tile fetches a panel of the next strip as it goes. */
    ptrdiff_t ahead, last_ahead;
} NkStrip;

enum { NK_TILE_ROWS = 8, NK_TILE_VECTORS = 4, NK_SHORT_RUN = 16, NK_MAX_OFFSETS = 768 };

NK_INLINE int nk_tile_rows(int vectors) {
    return (int)nk_min((NK_REGISTERS - vectors - 1) / vectors, NK_TILE_ROWS);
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

NK_INLINE void nk_tile_step(vf *sums, const float *const *a, ptrdiff_t k, const float *b,
                            ptrdiff_t panel, ptrdiff_t ahead, const int rows, const int vectors) {
    vf weights[NK_TILE_VECTORS];
    if (rows * vectors > NK_TILE_ROWS) NK_PREFETCH((uintptr_t)b + (uintptr_t)ahead * sizeof *b);
    NK_UNROLL
    for (int v = 0; v < vectors; v++)
        weights[v] = vf_load(b + v * NK_LANES / NK_PANEL * panel + v * NK_LANES % NK_PANEL);
    NK_UNROLL
    for (int r = 0; r < rows; r++) {
        vf x = vf_set(a[r][k]);
        NK_UNROLL
        for (int v = 0; v < vectors; v++)
            sums[r * vectors + v] = vf_fma(x, weights[v], sums[r * vectors + v]);
    }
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
                                  const int vectors) {
    const float *a[NK_TILE_ROWS], *b = strip->b;
    ptrdiff_t offset = strip->a_offset, left = strip->left_in_line;
    NK_UNROLL
    for (int r = 0; r < rows; r++) {
        a[r] = p->a + offset;
        NK_OPAQUE(a[r]);
        offset += p->a_stride;
        if (!--left) left = p->line.size, offset += p->line.stride - left * p->a_stride;
    }
    strip->a_offset = offset, strip->left_in_line = left;
    const ptrdiff_t panel = p->panel_stride, ahead = strip->ahead;
    if (ahead < strip->last_ahead) strip->ahead += panel;
    if (strip->offsets) {
        for (const ptrdiff_t *k = strip->offsets, *end = k + strip->run; k != end;
             k++, b += NK_PANEL)
            nk_tile_step(sums, a, *k, b, panel, ahead, rows, vectors);
        return;
    }
    for (ptrdiff_t runs = strip->runs, start = 0, counts[2] = {0, 0}; runs; runs--) {
        for (ptrdiff_t k = start, end = k + strip->run; k != end; k++, b += NK_PANEL)
            nk_tile_step(sums, a, k, b, panel, ahead, rows, vectors);
        if (runs > 1) start += nk_next_run(strip->loops, counts);
    }
}

NK_INLINE void nk_tile(const NkProduct *p, NkStrip *strip, const int rows, const int vectors) {
    vf sums[NK_TILE_ROWS * NK_TILE_VECTORS];
    if (p->initial_stride) {
        nk_tile_add(sums, p->initial + strip->row * p->initial_stride + strip->column,
                    p->initial_stride, strip->lanes, rows, vectors, true);
    } else {
        static const float zeros[NK_TILE_VECTORS * NK_LANES] = {0};
        nk_tile_add(sums, p->initial ? p->initial + strip->column : zeros, 0, strip->lanes, rows,
                    vectors, true);
    }
    nk_tile_accumulate(p, strip, sums, rows, vectors);
    NK_OPAQUE(p); // or the compiler holds what follows in registers that the loop needs
    NK_OPAQUE(strip);
    const ptrdiff_t row = strip->row, column = strip->column, stride = p->c_stride;
    const int lanes = strip->lanes;
    if (p->residual)
        nk_tile_add(sums, p->residual + row * p->residual_stride + column, p->residual_stride,
                    lanes, rows, vectors, false);
    nk_clamp_all(sums, rows * vectors, p->low, p->high);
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

#define NK_TILE_HEIGHTS(X, v) X(1, v) X(2, v) X(3, v) X(4, v) X(5, v) X(6, v) X(7, v) X(8, v)
#define NK_TILE_SHAPES(X)                                                                          \
    NK_TILE_HEIGHTS(X, 1) NK_TILE_HEIGHTS(X, 2) NK_TILE_HEIGHTS(X, 3) NK_TILE_HEIGHTS(X, 4)
#define NK_ROW(rows, vectors)                                                                      \
    static void nk_tiles_##rows##x##vectors(const NkProduct *p, NkStrip *strip, ptrdiff_t count) { \
        if ((rows) > nk_tile_rows(vectors)) return;                                                \
        for (; count; count--) nk_tile(p, strip, rows, vectors);                                   \
    }
NK_TILE_SHAPES(NK_ROW)
#undef NK_ROW

/* Few rows need wide tiles to hide latency. Otherwise take the tile with the fewest loads. */
NK_INLINE int nk_strip_vectors(ptrdiff_t rows, ptrdiff_t column, ptrdiff_t vectors_left) {
    bool starts_panel = column % NK_PANEL == 0 || NK_TILE_VECTORS * NK_LANES <= NK_PANEL;
    if (rows <= nk_tile_rows(NK_TILE_VECTORS) && starts_panel) return (int)nk_min(vectors_left, 4);
    if (NK_LANES == NK_PANEL) return vectors_left == 4 ? 2 : (int)nk_min(vectors_left, 3);
    return (int)nk_min(vectors_left, NK_REGISTERS == 16 && NK_LANES > 1 ? 2 : 4);
}

static void nk_multiply_strip(const NkProduct *p, NkStrip *strip, NkSpan rows, NkSpan columns,
                              int vectors) {
#define NK_ROW(rows, vectors) nk_tiles_##rows##x##vectors,
    static const NkTiles shapes[] = {NK_TILE_SHAPES(NK_ROW)};
#undef NK_ROW
    const NkTiles *by_height = shapes + (ptrdiff_t)(vectors - 1) * NK_TILE_ROWS;
    int count = (int)nk_length(rows), tiles = 1, height = count, taller = 0;
    if (count > nk_tile_rows(vectors)) {
        tiles = (count - 1) / nk_tile_rows(vectors) + 1;
        height = count / tiles, taller = count % tiles;
    }
    ptrdiff_t line = rows.begin < p->line.size ? 0 : rows.begin / p->line.size,
              in_line = rows.begin - line * p->line.size;
    strip->row = rows.begin, strip->column = columns.begin;
    strip->a_offset = line * p->line.stride + in_line * p->a_stride,
    strip->left_in_line = p->line.size - in_line;
    strip->b = p->b + columns.begin / NK_PANEL * p->panel_stride + columns.begin % NK_PANEL;
    strip->lanes = (int)nk_length(columns) - (vectors - 1) * NK_LANES;
    strip->ahead = nk_div_up(nk_length(columns), NK_PANEL) * p->panel_stride;
    strip->last_ahead = strip->ahead + (NK_LANES == NK_PANEL ? 2 : 0) * p->panel_stride;
    if (taller) by_height[height](p, strip, taller);
    by_height[height - 1](p, strip, tiles - taller);
}

NK_INLINE void nk_find_runs(const NkProduct *p, NkStrip *strip, ptrdiff_t *offsets) {
    const NkAxis *depth = p->depth;
    bool adjacent = depth[2].stride == 1;
    strip->loops[0] = adjacent ? (NkAxis){1, 0} : depth[0];
    strip->loops[1] = depth[!adjacent], strip->loops[2] = depth[1 + !adjacent];
    strip->run = adjacent ? depth[2].size : 1, strip->runs = nk_count(strip->loops, 3);
    strip->offsets = NULL;
    if (strip->runs < 2 || strip->run >= NK_SHORT_RUN || strip->runs * strip->run > NK_MAX_OFFSETS)
        return;
    strip->offsets = offsets;
    for (ptrdiff_t i = 0, start = 0, counts[2] = {0, 0}; i < strip->runs;
         i++, start += nk_next_run(strip->loops, counts))
        for (ptrdiff_t k = 0; k < strip->run; k++) *offsets++ = start + k;
    strip->run *= strip->runs;
}

/* The rows of a block stay in cache while each strip of B passes over them. Small weights are
 * cheap to read again, so their blocks fit L1 and keep A and C streaming in order. */
NK_INLINE ptrdiff_t nk_block_rows(const NkProduct *p) {
    if (p->rows <= 24) return p->rows;
    ptrdiff_t depth = p->depth[0].size * p->depth[1].size * p->depth[2].size;
    ptrdiff_t floats = nk_min(nk_max(depth * p->columns, 4096), 98304);
    ptrdiff_t limit = nk_max(floats / (p->depth[2].size + nk_min(p->columns, 128)), 48);
    return nk_round_up(nk_even_block(p->rows, limit), NK_TILE_ROWS);
}

NK_SHARED void nk_multiply(const NkProduct *p) {
    ptrdiff_t offsets[NK_MAX_OFFSETS];
    NkStrip strip;
    nk_find_runs(p, &strip, offsets);
    for (ptrdiff_t row = 0, block = nk_block_rows(p); row < p->rows; row += block) {
        NkSpan rows = {row, nk_min(row + block, p->rows)}, columns = {0, 0};
        while (columns.end < p->columns) {
            ptrdiff_t at = columns.end;
            int vectors =
                nk_strip_vectors(nk_length(rows), at, nk_div_up(p->columns - at, NK_LANES));
            columns = (NkSpan){at, nk_min(at + (ptrdiff_t)vectors * NK_LANES, p->columns)};
            nk_multiply_strip(p, &strip, rows, columns, vectors);
        }
        if (p->plane)
            nk_evaluate_region(p->call, p->plane,
                               (NkRegion){{p->first_row + rows.begin, p->first_row + rows.end},
                                          {p->first_column, p->first_column + p->columns}});
    }
}

/* A product of plain matrices, with no bias or epilogue. */
NK_INLINE NkProduct nk_product(const float *a, NkAxis rows, NkAxis depth, const float *b, float *c,
                               ptrdiff_t columns, ptrdiff_t c_stride) {
    NkProduct p;
    p.rows = rows.size, p.columns = columns;
    p.a = a, p.a_stride = rows.stride;
    p.line = (NkAxis){PTRDIFF_MAX, 0};
    p.depth[0] = p.depth[1] = (NkAxis){1, 0}, p.depth[2] = depth;
    p.b = b, p.panel_stride = depth.size * NK_PANEL;
    p.c = c, p.c_stride = c_stride;
    p.initial = p.residual = NULL, p.initial_stride = 0;
    p.low = -INFINITY, p.high = INFINITY, p.plane = NULL;
    return p;
}

/* Directs the product into a layer's output at (row, column), through the layer's epilogue. */
NK_INLINE void nk_product_finishes(NkProduct *p, const NkCall *call, const NkPlane *plane,
                                   ptrdiff_t row, ptrdiff_t column) {
    const NkPlan *plan = &call->layer->plan;
    p->c_stride = plane->stride[0];
    p->c = plane->data[0] + row * p->c_stride + column;
    p->low = plan->low, p->high = plan->high;
    if (plan->residual) {
        p->residual_stride = plane->stride[plan->residual];
        p->residual = plane->data[plan->residual] + row * p->residual_stride + column;
    }
    p->call = call, p->plane = plan->expression ? plane : NULL;
    p->first_row = row, p->first_column = column;
}

#endif
