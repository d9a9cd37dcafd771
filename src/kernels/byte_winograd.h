/* Winograd F(4,3) on bytes, which is exact. The transforms keep to 16 bits, and the sums come out
 * 576 times too large, modulo 2^32. Nine has an inverse there, which leaves a result of 26 bits.
 * Packed: the rows of byte_shape.h, then [columns / 64][36 points][4 panels][pairs][16][2].
 * The first half of the pairs are channels 4i and 4i + 2, and the rest 4i + 1 and 4i + 3. */
#ifndef NK_KERNELS_BYTE_WINOGRAD_H
#define NK_KERNELS_BYTE_WINOGRAD_H

#include "kernels/byte_patches.h"
#include "kernels/byte_tile.h"
#include "kernels/cpu.h"

enum { NK_PAIR_VECTORS = NK_LANES == 8 ? 2 : 4, NK_TILES_TO_DRAIN = 4 };

/* Only x86 selects this kernel, and may run it in ISO C. */
NK_INLINE bool nk_builds_pair_tile(int rows, NkDots dots) {
    return (NK_BUILDS_avx2 || NK_LANES == 1) && nk_builds_dots(dots) &&
           rows <= nk_byte_rows_that_fit(NK_PAIR_VECTORS, dots);
}

#define NK_ROW(rows, vectors, by)                                                                  \
    static void nk_pair_tiles_##rows##_##by(NkByteStrip *strip, ptrdiff_t count) {                 \
        for (; nk_builds_pair_tile(rows, NK_DOTS_##by) && count; count--)                          \
            nk_buffered_tile(strip, rows, vectors, NK_DOTS_##by | NK_DOTS_PAIRS);                  \
    }
NK_BYTE_HEIGHTS(NK_ROW, NK_PAIR_VECTORS, BASE)
NK_BYTE_HEIGHTS(NK_ROW, NK_PAIR_VECTORS, EXTENDED)
#undef NK_ROW

/* Each lane holds two numbers, as low + 65536 high. */
NK_INLINE void nk_spread_pairs(vu *to, ptrdiff_t step, const vu *d) {
    const vu a = d[4] - (d[2] << 2), b = d[3] - (d[1] << 2), c = d[4] - d[2], e = d[3] - d[1];
    to[0] = ((d[0] - d[2]) << 2) + c, to[step] = a + b, to[2 * step] = a - b;
    to[3 * step] = c + e + e, to[4 * step] = c - e - e, to[5 * step] = d[5] - d[3] - (e << 2);
}

NK_INLINE void nk_spread_byte_tile(const NkImage *in, const uint8_t *from, uint8_t *to,
                                   ptrdiff_t point, ptrdiff_t bytes, ptrdiff_t stored,
                                   const int odd) {
    vu columns[36], line[6], points[6];
    for (ptrdiff_t x = 0; x < 6; x++, from += in->pixel) {
        NK_UNROLL
        for (int y = 0; y < 6; y++)
            line[y] = (vu)vb_load_n(from + y * in->row, bytes) >> 8 * odd & 0x00FF00FF;
        nk_spread_pairs(columns + x, 6, line);
    }
    for (ptrdiff_t y = 0; y < 6; y++) {
        nk_spread_pairs(points, 1, columns + 6 * y);
        NK_UNROLL
        for (int x = 0; x < 6; x++, to += point) // gives back what a negative low half borrowed
            vb_store_n(to, (vi)((points[x] + 0x8000) ^ 0x8000), stored);
    }
}

static void nk_spread_byte_tiles(const NkImage *in, ptrdiff_t down, ptrdiff_t across, uint8_t *to,
                                 ptrdiff_t point) {
    const ptrdiff_t half = nk_round_up(in->channels, 4);
    for (ptrdiff_t tile = 0; tile < down * across; tile++, to += 2 * half) {
        const uint8_t *from =
            (const uint8_t *)in->data + 4 * (tile / across * in->row + tile % across * in->pixel);
        ptrdiff_t c = 0;
        for (; c + NK_BYTES <= in->channels; c += NK_BYTES) {
            nk_spread_byte_tile(in, from + c, to + c, point, NK_BYTES, NK_BYTES, 0);
            nk_spread_byte_tile(in, from + c, to + half + c, point, NK_BYTES, NK_BYTES, 1);
        }
        for (int odd = 0; odd < 2 && c < in->channels; odd++)
            nk_spread_byte_tile(in, from + c, to + odd * half + c, point, in->channels - c,
                                half - c, odd);
    }
}

/* The weights of the last point lack a factor of 4, which would overflow them. */
NK_INLINE void nk_collect_pairs(vu *to, ptrdiff_t step, const vu *m, ptrdiff_t from) {
    const vu a = m[from] + m[2 * from], b = m[from] - m[2 * from], c = m[3 * from] + m[4 * from],
             e = m[3 * from] - m[4 * from];
    to[0] = m[0] + a + c, to[step] = b + e + e, to[2 * step] = a + (c << 2);
    to[3 * step] = b + ((e + e + m[5 * from]) << 2);
}

NK_INLINE void nk_collect_byte_tile(const vu *products, ptrdiff_t point, vi bias, vi *sums,
                                    ptrdiff_t row, ptrdiff_t pixel) {
    const uint32_t ninth = 0x38E38E39;
    vu rows[24], results[4];
    NK_UNROLL
    for (int x = 0; x < 6; x++) nk_collect_pairs(rows + x, 6, products + x * point, 6 * point);
    NK_UNROLL
    for (int y = 0; y < 4; y++, sums += row) {
        nk_collect_pairs(results, 1, rows + 6 * y, 1);
        NK_UNROLL
        for (int x = 0; x < 4; x++) sums[x * pixel] = vi_add((vi)(results[x] * ninth) >> 6, bias);
    }
}

/* A block of output, in whole tiles. */
typedef struct NkByteTiling {
    NkSpan rows, pixels;
    ptrdiff_t down, across, depth;
    uint8_t *spread;
    vi *products;
} NkByteTiling;

static void nk_multiply_points(const NkByteTiling *t, const NkSink *sink, ptrdiff_t column) {
#define NK_ROW(rows, vectors, by) nk_pair_tiles_##rows##_##by,
    static const NkByteTiles all[] = {NK_BYTE_HEIGHTS(NK_ROW, , BASE)
                                          NK_BYTE_HEIGHTS(NK_ROW, , EXTENDED)};
#undef NK_ROW
    const NkDots dots = nk_cpu_has_dots() ? NK_DOTS_EXTENDED : NK_DOTS_BASE;
    const NkByteTiles *by_height = all + dots * NK_TILE_ROWS;
    const ptrdiff_t count = t->down * t->across,
                    tiles = nk_div_up(count, nk_byte_rows_that_fit(NK_PAIR_VECTORS, dots));
    const ptrdiff_t panel = t->depth * NK_PANEL, in_block = column % NK_WIDE_PANEL;
    NkByteStrip strip = {.a_stride = t->depth,
                         .line = PTRDIFF_MAX,
                         .left_in_line = PTRDIFF_MAX,
                         .run = t->depth,
                         .runs = 1,
                         .panel_bytes = panel,
                         .last_ahead = 7 * panel};
    strip.b = nk_column_weights(nk_packed_weights(sink) + (column - in_block) * 36 * t->depth,
                                panel, in_block);
    for (ptrdiff_t point = 0; point < 36; point++, strip.b += 4 * panel) {
        strip.a = t->spread + point * nk_point_bytes(count, t->depth), strip.ahead = 4 * panel;
        strip.sums = t->products + point * (count * NK_PAIR_VECTORS + 1);
        if (count % tiles) by_height[count / tiles](&strip, count % tiles);
        by_height[count / tiles - 1](&strip, tiles - count % tiles);
    }
}

static void nk_drain_tiles(const NkByteTiling *t, const NkBand *band, NkSink *sink,
                           NkSpan channels) {
    enum { ROW = 4 * NK_TILES_TO_DRAIN * NK_PAIR_VECTORS };
    const ptrdiff_t vectors = nk_div_up(nk_length(channels), NK_LANES),
                    point = t->down * t->across * NK_PAIR_VECTORS + 1;
    vi sums[4 * ROW];
    for (ptrdiff_t y = t->rows.begin, tile = 0; y < t->rows.end; y += 4)
        for (NkSpan pixels = {0, t->pixels.begin}; pixels.end < t->pixels.end;) {
            pixels = (NkSpan){pixels.end,
                              nk_min(pixels.end + 4 * (ptrdiff_t)NK_TILES_TO_DRAIN, t->pixels.end)};
            for (ptrdiff_t x = 0; x < nk_length(pixels); x += 4, tile++)
                for (ptrdiff_t v = 0; v < vectors; v++)
                    nk_collect_byte_tile((const vu *)t->products + tile * NK_PAIR_VECTORS + v,
                                         point, nk_first_sums(sink, channels.begin + v * NK_LANES),
                                         sums + x * vectors + v, ROW, vectors);
            for (ptrdiff_t i = 0; i < nk_min(t->rows.end - y, 4); i++) {
                nk_aim_sink(sink, band, y + i);
                sink->drains[vectors - 1](sink, sums + i * ROW, pixels, channels, channels.begin);
            }
        }
}

static void nk_byte_winograd_block(const NkCall *call, const NkBand *band, NkSpan rows,
                                   NkSpan pixels) {
    NkSink sink = nk_sink(call, band, nk_round_up(band->out.channels, NK_WIDE_PANEL));
    NkByteTiling t = {rows,
                      pixels,
                      nk_div_up(nk_length(rows), 4),
                      nk_div_up(nk_length(pixels), 4),
                      2 * nk_round_up(band->in.channels, 4),
                      (uint8_t *)band->scratch + (0 - (uintptr_t)band->scratch) % 64,
                      NULL};
    const ptrdiff_t point = nk_point_bytes(t.down * t.across, t.depth);
    NkRegion region = {nk_window_input(call, 0, rows), nk_window_input(call, 1, pixels)};
    const ptrdiff_t needed = region.rows.end;
    region.rows.end = region.rows.begin + 4 * t.down + 2,
    region.columns.end = region.columns.begin + 4 * t.across + 2;
    // The products take the staged input's place. Rows that no output needs may not be there yet.
    NkImage staged = band->in, in = band->in;
    staged.data = t.products = (vi *)(t.spread + 36 * point), in.height = nk_min(in.height, needed);
    staged.pixel = staged.channels, staged.row = nk_length(region.columns) * staged.pixel;
    nk_stage_bytes(call, &in, region, &staged);
    nk_spread_byte_tiles(&staged, t.down, t.across, t.spread, point);
    for (NkSpan strip = {0, band->channels.begin}; strip.end < band->channels.end;) {
        strip =
            (NkSpan){strip.end, nk_min(strip.end + NK_PAIR_VECTORS * NK_LANES, band->channels.end)};
        nk_multiply_points(&t, &sink, strip.begin);
        nk_drain_tiles(&t, band, &sink, strip);
    }
    for (ptrdiff_t y = rows.begin; y < rows.end; y++)
        nk_finish_block(call, band, y, pixels, band->channels);
}

static void nk_byte_winograd_band(const NkCall *call, const NkBand *band) {
    const int32_t *block = call->layer->plan.block;
    const ptrdiff_t height = 4 * nk_even_block(nk_div_up(nk_length(band->rows), 4), block[0]);
    for (ptrdiff_t y = band->rows.begin; y < band->rows.end; y += height)
        for (ptrdiff_t x = 0; x < band->out.width; x += 4 * (ptrdiff_t)block[1])
            nk_byte_winograd_block(
                call, band, (NkSpan){y, nk_min(y + height, band->rows.end)},
                (NkSpan){x, nk_min(x + 4 * (ptrdiff_t)block[1], band->out.width)});
}

static NkOutcome nk_run_byte_winograd(const NkCall *call, const NkWorker *worker) {
    return nk_for_bands(call, worker, 4, 0, nk_byte_winograd_band);
}

#endif
