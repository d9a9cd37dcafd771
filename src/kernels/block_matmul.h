/* matmul by weights of 4 or 8 bits, [panels, words], which block_shape.h describes. Few rows take
 * the codes straight into registers. More share each block of them, expanded into scratch. */
#ifndef NK_KERNELS_BLOCK_MATMUL_H
#define NK_KERNELS_BLOCK_MATMUL_H

#include "kernels/block_shape.h"
#include "kernels/matmul_parts.h"
#include "kernels/move.h"

enum {
    NK_CODE_ROWS = 4,
    NK_CODE_VECTORS = NK_REGISTERS / 8,
    NK_CODE_COLUMNS = NK_CODE_VECTORS * NK_LANES,
    NK_CODE_PANELS = (NK_CODE_COLUMNS + NK_PANEL - 1) / NK_PANEL
};

NK_INLINE const uint32_t *nk_codes_at(const NkCall *call, ptrdiff_t column) {
    return (const uint32_t *)call->data[2] + column / NK_PANEL * call->axes[2][0].stride +
           column % NK_PANEL;
}

NK_INLINE vf nk_zero_points(const NkCodeBlocks *blocks, const uint32_t *codes, NkBlockPlace place,
                            const int bits) {
    return blocks->has_zeros ? vf_load_field(codes + place.zeros, place.zero_shift, (1 << bits) - 1)
                             : vf_set((float)blocks->zero);
}

/* Code `i` of each word. All but the last are left where they lie, which spares a shift. */
NK_INLINE vf nk_codes_in_place(const uint32_t *words, const int i, const int bits) {
    return i == 32 / bits - 1 ? vf_load_field(words, i * bits, -1)
                              : vf_load_field(words, 0, ((1 << bits) - 1) << i * bits);
}

/* Divides each input by the place value that its codes will have. */
static void nk_stage_runs(const NkCodeBlocks *blocks, const float *from, NkAxis depth, float *to) {
    const ptrdiff_t length = nk_run_length(blocks), each = 32 / blocks->bits;
    float factors[NK_LANES + NK_BLOCK_UNIT];
    for (int i = 0; i < NK_LANES + NK_BLOCK_UNIT; i++)
        factors[i] = (i + 1) & (each - 1) ? 1 / (float)(1 << i * blocks->bits % 32) : 1;
    for (ptrdiff_t start = 0; start < depth.size; start += length, to += 1 + length) {
        const float *run = from + start * depth.stride;
        if (depth.stride != 1 || start + length > depth.size) {
            for (ptrdiff_t k = 0; k < length; k++)
                to[1 + k] = start + k < depth.size ? run[k * depth.stride] : 0;
            run = to + 1;
        }
        vf sum = vf_set(0), low, high;
        for (ptrdiff_t k = 0; k < length; k += NK_LANES) {
            vf x = vf_load_n(run + k, nk_lanes(length - k));
            vf_store_n(to + 1 + k, vf_mul(x, vf_load(factors + k % NK_BLOCK_UNIT)),
                       nk_lanes(length - k));
            sum = vf_sub(sum, x);
        }
        for (int round = 0; round < NK_LOG2_LANES; round++)
            vf_zip(sum, sum, &low, &high), sum = vf_add(low, high);
        vf_store_n(to, sum, 1);
    }
}

typedef struct NkCodeTile {
    NkCodeBlocks blocks;
    const uint32_t *codes[NK_CODE_VECTORS];
    const float *x;
    ptrdiff_t x_stride, depth;
    uintptr_t next;
    vf totals[NK_CODE_ROWS][NK_CODE_VECTORS];
} NkCodeTile;

/* While it reads its panels side by side, a tile fetches the next ones in order, as memory likes.
 */
NK_INLINE void nk_fetch_codes(const NkCodeTile *t, ptrdiff_t at) {
    NK_UNROLL
    for (int i = 0; i < NK_CODE_PANELS; i++)
        NK_PREFETCH(t->next + (uintptr_t)(at * NK_CODE_PANELS + i * NK_PANEL) * sizeof(uint32_t));
}

/* Adds the products with one row of words. `sums` has `sets` for each row of x, to hide latency. */
NK_INLINE void nk_multiply_words(vf (*sums)[NK_CODE_VECTORS], const NkCodeTile *t, const float *x,
                                 ptrdiff_t at, const int rows, const int sets, const int bits) {
    const int each = 32 / bits;
    nk_fetch_codes(t, at);
    NK_UNROLL
    for (int i = 0; i < each; i++) {
        NK_UNROLL
        for (int v = 0; v < NK_CODE_VECTORS; v++) {
            vf codes = nk_codes_in_place(t->codes[v] + at, i, bits);
            NK_UNROLL
            for (int r = 0; r < rows; r++) {
                vf *sum = &sums[i % sets * rows + r][v];
                *sum = vf_fma(vf_set(x[r * t->x_stride + i]), codes, *sum);
            }
        }
    }
}

NK_INLINE void nk_multiply_run(NkCodeTile *t, const float *x, NkBlockPlace place, NkSpan words,
                               const int rows, const int bits) {
    const int sets = rows == 1 ? 2 : 1;
    vf sums[NK_CODE_ROWS][NK_CODE_VECTORS];
    NK_UNROLL
    for (int v = 0; v < NK_CODE_VECTORS; v++) {
        vf zeros = nk_zero_points(&t->blocks, t->codes[v], place, bits);
        NK_UNROLL
        for (int r = 0; r < rows * sets; r++)
            sums[r][v] = r < rows ? vf_mul(zeros, vf_set(x[r * t->x_stride])) : vf_set(0);
    }
    x++;
    for (ptrdiff_t word = words.begin; word < words.end; word++, x += 32 / bits)
        nk_multiply_words(sums, t, x, place.scales + (1 + word) * NK_PANEL, rows, sets, bits);
    NK_UNROLL
    for (int v = 0; v < NK_CODE_VECTORS; v++) {
        vf scales = vf_load((const float *)t->codes[v] + place.scales);
        NK_UNROLL
        for (int r = 0; r < rows; r++)
            t->totals[r][v] = vf_fma(sets == 2 ? vf_add(sums[0][v], sums[1][v]) : sums[r][v],
                                     scales, t->totals[r][v]);
    }
}

NK_INLINE void nk_code_tile(NkCodeTile *t, const int rows, const int bits) {
    const ptrdiff_t each = 32 / bits, length = nk_run_length(&t->blocks),
                    block_words = t->blocks.size / each;
    const float *x = t->x;
    for (ptrdiff_t block = 0, left = nk_div_up(t->depth, each); left > 0;
         block++, left -= block_words) {
        NkBlockPlace place = nk_block_place(&t->blocks, block, bits);
        nk_fetch_codes(t, place.scales);
        if (t->blocks.has_zeros && !place.zero_shift) nk_fetch_codes(t, place.zeros);
        for (ptrdiff_t word = 0, end = nk_min(left, block_words); word < end;
             word += length / each, x += 1 + length)
            nk_multiply_run(t, x, place, (NkSpan){word, nk_min(word + length / each, end)}, rows,
                            bits);
    }
}

#define NK_CODE_TILES(X) X(1, 4) X(2, 4) X(3, 4) X(4, 4) X(1, 8) X(2, 8) X(3, 8) X(4, 8)
#define NK_ROW(rows, bits)                                                                         \
    static void nk_code_tile_##rows##_##bits(NkCodeTile *t) { nk_code_tile(t, rows, bits); }
NK_CODE_TILES(NK_ROW)
#undef NK_ROW

static void nk_multiply_codes(const NkProduct *p, NkCodeTile *t, NkSpan rows, ptrdiff_t column) {
#define NK_ROW(rows, bits) nk_code_tile_##rows##_##bits,
    static void (*const tiles[])(NkCodeTile *) = {NK_CODE_TILES(NK_ROW)};
#undef NK_ROW
    memset(t->totals, 0, sizeof t->totals);
    t->x = p->a + rows.begin * p->a_stride;
    tiles[t->blocks.bits / 8 * NK_CODE_ROWS + nk_length(rows) - 1](t);
    for (ptrdiff_t row = rows.begin; row < rows.end; row++) {
        const vf *total = t->totals[row - rows.begin];
        for (ptrdiff_t at = column; at < nk_min(column + NK_CODE_COLUMNS, p->columns);
             at += NK_LANES) {
            int lanes = nk_lanes(p->columns - at);
            vf y = *total++;
            if (p->initial) y = vf_add(y, vf_load_n(p->initial + at, lanes));
            if (p->residual)
                y = vf_add(y, vf_load_n(p->residual + row * p->residual_stride + at, lanes));
            nk_clamp_all(&y, 1, p->low, p->high);
            vf_store_n(p->c + row * p->c_stride + at, y, lanes);
        }
    }
}

/* The region has all of the plane's rows. */
static NkOutcome nk_stream_codes(const NkCall *call, const NkWorker *worker, ptrdiff_t index,
                                 const NkRegion *region) {
    const NkAxis rows = nk_inner(call, 1, 1), depth = nk_inner(call, 1, 0);
    const ptrdiff_t first = region->columns.begin;
    NkCodeTile t = {.blocks = call->layer->attributes.blocks, .depth = depth.size};
    t.x_stride = nk_staged_floats(&t.blocks, depth.size);
    for (ptrdiff_t row = 0; row < rows.size; row++)
        nk_stage_runs(&t.blocks, (const float *)nk_plane_at(call, 1, index) + row * rows.stride,
                      depth, (float *)worker->scratch + row * t.x_stride);
    NkPlane plane = nk_expression_plane(call, index);
    NkProduct p = nk_product(worker->scratch, (NkAxis){rows.size, t.x_stride}, depth, NULL,
                             nk_length(region->columns), 0);
    if (call->axes[3][0].size) p.initial = (const float *)call->data[3] + first;
    nk_product_finishes(&p, call, &plane, 0, first);
    const ptrdiff_t height = nk_even_block(rows.size, NK_CODE_ROWS);
    for (ptrdiff_t column = 0; column < p.columns; column += NK_CODE_COLUMNS) {
        // Vectors past the last column repeat the first, and are never stored.
        for (ptrdiff_t v = 0, at = column; v < NK_CODE_VECTORS; v++, at += NK_LANES)
            t.codes[v] = nk_codes_at(call, first + (at < p.columns ? at : column));
        t.next = (uintptr_t)t.codes[0] +
                 (uintptr_t)call->axes[2][0].stride * NK_CODE_PANELS * sizeof(uint32_t);
        for (ptrdiff_t row = 0; row < rows.size; row += height)
            nk_multiply_codes(&p, &t, (NkSpan){row, nk_min(row + height, rows.size)}, column);
    }
    if (p.plane) nk_evaluate_region(call, &plane, *region);
    return NK_DONE;
}

/* `depth` starts at a word. The last word is expanded whole, so `to` needs room for that. */
NK_INLINE void nk_expand_vector(const NkCodeBlocks *blocks, const uint32_t *codes, NkSpan depth,
                                float *to, const int bits) {
    const int each = 32 / bits;
    for (ptrdiff_t k = depth.begin, block = k / blocks->size; k < depth.end; block++) {
        NkBlockPlace place = nk_block_place(blocks, block, bits);
        vf zeros = nk_zero_points(blocks, codes, place, bits),
           scales = vf_load((const float *)codes + place.scales);
        const uint32_t *word =
            codes + place.scales + (1 + (k - block * blocks->size) / each) * NK_PANEL;
        for (ptrdiff_t end = nk_min((block + 1) * blocks->size, depth.end); k < end;
             k += each, word += NK_PANEL) {
            NK_PREFETCH((uintptr_t)word + NK_AHEAD);
            NK_UNROLL
            for (int i = 0; i < each; i++, to += NK_PANEL)
                vf_store(to, vf_mul(vf_sub(vf_load_field(word, i * bits, (1 << bits) - 1), zeros),
                                    scales));
        }
    }
}

static void nk_expand_codes(const NkCall *call, ptrdiff_t index, NkSpan depth, NkSpan columns,
                            float *panels) {
    const NkCodeBlocks blocks = call->layer->attributes.blocks;
    (void)index;
    for (ptrdiff_t at = 0; at < nk_length(columns); at += NK_LANES) {
        float *to = panels + (at - at % NK_PANEL) * nk_length(depth) + at % NK_PANEL;
        if (blocks.bits == 4)
            nk_expand_vector(&blocks, nk_codes_at(call, columns.begin + at), depth, to, 4);
        else
            nk_expand_vector(&blocks, nk_codes_at(call, columns.begin + at), depth, to, 8);
    }
}

static NkOutcome nk_multiply_expanded(const NkCall *call, const NkWorker *worker, ptrdiff_t index,
                                      const NkRegion *region) {
    nk_matmul_by_blocks(call, index, *region, nk_expand_codes, worker->scratch);
    return NK_DONE;
}

static NkOutcome nk_run_block_matmul(const NkCall *call, const NkWorker *worker) {
    ptrdiff_t rows = nk_inner(call, 0, 1).size;
    if (rows <= call->layer->plan.factor)
        return nk_for_planes(call, worker, NK_CUT_COLUMNS, nk_stream_codes);
    // Workers that share rows each expand all of the weights.
    return nk_for_planes(call, worker,
                         rows > nk_inner(call, 0, 0).size ? NK_CUT_ROWS : NK_CUT_COLUMNS,
                         nk_multiply_expanded);
}

#endif
