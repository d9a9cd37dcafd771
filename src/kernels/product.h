/* The one matrix product under matmul, convolution, Winograd and the recurrent cells. */
#ifndef NK_KERNELS_PRODUCT_H
#define NK_KERNELS_PRODUCT_H

#include "kernels/tile.h"

static void nk_multiply_strip(const NkProduct *p, NkStrip *strip, NkSpan rows, NkSpan columns,
                              int vectors) {
    const NkTiles *by_height = nk_tiles_of(strip->arithmetic, vectors);
    const NkTiling tiling =
        nk_tiling((int)nk_length(rows), nk_tile_rows(vectors, strip->arithmetic), NK_FOR_SIZE);
    strip->row = rows.begin, strip->column = columns.begin;
    strip->b = p->b + columns.begin / NK_PANEL * strip->panel_bytes +
               columns.begin % NK_PANEL * nk_column_bytes(strip->arithmetic);
    strip->lanes = (int)nk_length(columns) - (vectors - 1) * NK_LANES;
    strip->ahead = nk_div_up(nk_length(columns), NK_PANEL) * strip->panel_bytes;
    strip->last_ahead = strip->ahead + (NK_LANES == NK_PANEL ? 2 : 0) * strip->panel_bytes;
    if (tiling.count[0]) by_height[tiling.height[0] - 1](p, strip, tiling.count[0]);
    by_height[tiling.height[1] - 1](p, strip, tiling.count[1]);
}

NK_INLINE void nk_find_runs(const NkProduct *p, NkStrip *strip, ptrdiff_t *offsets) {
    const NkAxis *depth = p->depth;
    bool adjacent = depth[2].stride == 1;
    strip->loops[0] = adjacent ? (NkAxis){1, 0} : depth[0];
    strip->loops[1] = depth[!adjacent], strip->loops[2] = depth[1 + !adjacent];
    strip->run = adjacent ? depth[2].size : 1, strip->runs = nk_count(strip->loops, 3);
    strip->offsets = NULL;
    if (NK_FOR_SIZE || strip->runs < 2 || strip->run >= NK_SHORT_RUN ||
        strip->runs * strip->run > NK_MAX_OFFSETS)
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

/* Where a row of A starts, and how many rows its line has left. */
NK_INLINE NkAxis nk_locate_row(const NkProduct *p, ptrdiff_t row) {
    ptrdiff_t line = row < p->line.size ? 0 : row / p->line.size,
              in_line = row - line * p->line.size;
    return (NkAxis){p->line.size - in_line, line * p->line.stride + in_line * p->a_stride};
}

NK_INLINE void nk_multiply_block(const NkProduct *p, NkStrip *strip, NkSpan rows, NkAxis start) {
    for (NkSpan columns = {0, 0}; columns.end < p->columns;) {
        ptrdiff_t at = columns.end;
        int vectors = nk_strip_vectors(NK_VECTOR_UNIT, nk_length(rows), at,
                                       nk_div_up(p->columns - at, NK_LANES));
        vectors = nk_built_vectors(NK_TILE_LIMITS, NK_LANES, at,
                                   (int)nk_min(vectors, nk_widest_tile(strip->arithmetic)));
        columns = (NkSpan){at, nk_min(at + (ptrdiff_t)vectors * NK_LANES, p->columns)};
        strip->a_offset = start.stride, strip->left_in_line = start.size;
        nk_multiply_strip(p, strip, rows, columns, vectors);
    }
    if (p->plane)
        nk_evaluate_region(p->call, p->plane,
                           (NkRegion){{p->first_row + rows.begin, p->first_row + rows.end},
                                      {p->first_column, p->first_column + p->columns}});
}

NK_INLINE void nk_store_rounded(uint16_t *to, vf x, vf *sizes, const NkArithmetic by) {
    if (by == NK_BY_PAIRS)
        vf_store_bf16(to, x);
    else
        vf_store_f16(to, x), *sizes = vf_at_least(*sizes, vf_abs(x));
}

/* Returns where it stopped: at the end, or at a row whose sizes float16 does not suit. A store may
 * run ahead, into the next run or the room after the row. */
NK_INLINE ptrdiff_t nk_round_rows(const NkProduct *p, NkSpan rows, const NkArithmetic by) {
    const NkAxis loops[] = {{1, 0}, p->depth[0], p->depth[1]};
    const ptrdiff_t run = p->depth[2].size, runs = nk_count(loops, 3);
    NkAxis start = nk_locate_row(p, rows.begin);
    for (ptrdiff_t row = rows.begin; row < rows.end; row++) {
        uint16_t *to = (uint16_t *)(p->scratch + (row - rows.begin) * p->rounded.stride);
        vf sizes = vf_set(0);
        for (ptrdiff_t i = 0, at = start.stride, counts[2] = {0, 0}; i < runs;
             i++, at += nk_next_run(loops, counts), to += run) {
            const float *from = p->a + at;
            ptrdiff_t k = 0;
            for (; k + NK_LANES <= run; k += NK_LANES)
                nk_store_rounded(to + k, vf_load(from + k), &sizes, by);
            if (k < run) nk_store_rounded(to + k, vf_load_n(from + k, (int)(run - k)), &sizes, by);
        }
        if (by == NK_BY_HALVES && !vf_suits_halves(sizes)) return row;
        start.stride += p->a_stride;
        if (!--start.size) start = nk_locate_row(p, row + 1);
    }
    return rows.end;
}

/* `widening` takes the rows that cannot be rounded. */
NK_INLINE void nk_multiply_rounded(const NkProduct *p, NkStrip *widening, const NkArithmetic by) {
    NkProduct rounded = *p;
    NkStrip strip;
    rounded.a = p->scratch, rounded.a_stride = p->rounded.stride;
    strip.arithmetic = by, strip.panel_bytes = widening->panel_bytes;
    strip.run = nk_count(p->depth, 3) / 2;
    ptrdiff_t block = nk_block_rows(p);
    if (block > p->rounded.size) block = nk_even_block(p->rows, p->rounded.size);
    for (NkSpan rows = {0, 0}; rows.end < p->rows; rows.begin = rows.end) {
        rows.end = nk_round_rows(p, (NkSpan){rows.begin, nk_min(rows.begin + block, p->rows)}, by);
        if (by == NK_BY_PAIRS || nk_length(rows))
            nk_multiply_block(&rounded, &strip, rows, (NkAxis){PTRDIFF_MAX, 0});
        else
            rows.end++, nk_multiply_block(p, widening, rows, nk_locate_row(p, rows.begin));
    }
}

NK_SHARED void nk_multiply(const NkProduct *p) {
    ptrdiff_t offsets[NK_FOR_SIZE ? 1 : NK_MAX_OFFSETS];
    NkStrip strip;
    strip.panel_bytes = nk_count(p->depth, 3) * NK_PANEL * (p->weights == NK_F32 ? 4 : 2);
    strip.arithmetic = p->weights == NK_F32   ? NK_BY_F32
                       : p->weights == NK_F16 ? NK_BY_F16
                                              : NK_BY_BF16;
    nk_find_runs(p, &strip, offsets);
    if (nk_is_built(NK_BY_PAIRS) && p->rounded.size && p->weights == NK_BF16 && nk_cpu_has_pairs())
        nk_multiply_rounded(p, &strip, NK_BY_PAIRS);
    else if (nk_is_built(NK_BY_HALVES) && p->rounded.size && p->weights == NK_F16 &&
             nk_cpu_has_halves())
        nk_multiply_rounded(p, &strip, NK_BY_HALVES);
    else
        for (ptrdiff_t row = 0, block = nk_block_rows(p); row < p->rows; row += block)
            nk_multiply_block(p, &strip, (NkSpan){row, nk_min(row + block, p->rows)},
                              nk_locate_row(p, row));
}

/* A product of plain matrices, with no bias or epilogue, and as yet no B. */
NK_INLINE NkProduct nk_product(const float *a, NkAxis rows, NkAxis depth, float *c,
                               ptrdiff_t columns, ptrdiff_t c_stride) {
    NkProduct p;
    p.rows = rows.size, p.columns = columns;
    p.a = a, p.a_stride = rows.stride;
    p.line = (NkAxis){PTRDIFF_MAX, 0};
    p.depth[0] = p.depth[1] = (NkAxis){1, 0}, p.depth[2] = depth;
    p.weights = NK_F32, p.rounded.size = 0;
    p.c = c, p.c_stride = c_stride;
    p.initial = p.residual = p.slopes = NULL, p.initial_stride = 0;
    p.low = -INFINITY, p.high = INFINITY, p.plane = NULL;
    return p;
}

/* Takes B from the layer's packed panels, `first` weights in. */
NK_INLINE void nk_product_reads(NkProduct *p, const NkCall *call, ptrdiff_t first) {
    const NkPlan *plan = &call->layer->plan;
    p->weights = (NkElement)plan->weights;
    p->b = (const char *)(call->packed + plan->biases) + first * (p->weights == NK_F32 ? 4 : 2);
}

/* Lets the product round A to its weights' type, at the end of the worker's scratch, if the plan
 * says so. */
NK_INLINE void nk_product_rounds(NkProduct *p, const NkPlan *plan, void *scratch) {
    p->rounded = plan->rounded;
    if (plan->rounded.size) p->scratch = (float *)scratch + nk_own_scratch_floats(plan);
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
    if (plan->slopes) p->slopes = plane->data[plan->slopes] + column;
    p->call = call, p->plane = plan->expression ? plane : NULL;
    p->first_row = row, p->first_column = column;
}

#endif
