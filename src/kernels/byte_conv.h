/* Convolution of bytes, as a product whose rows are patches of the input.
 * Packed: the rows of byte_shape.h, each group's panels, and for row sums a panel of ones. */
#ifndef NK_KERNELS_BYTE_CONV_H
#define NK_KERNELS_BYTE_CONV_H

#include "kernels/byte_patches.h"
#include "kernels/byte_sink.h"
#include "kernels/byte_tile.h"
#include "kernels/byte_vector.h"

enum { NK_MOST_BYTE_ROWS = NK_LANES > 1 ? 1008 : 24, NK_SHORT_DEPTH = 512 };

typedef struct NkByteProduct {
    NkByteStrip strip;
    NkSink sink;
    NkByteShape shape;
    NkDots dots;
    bool scales_in_tiles;
    const int8_t *panels;
    /* The block of pixels in hand, where its first patch starts, and the sum of each patch. */
    NkSpan pixels;
    const uint8_t *a;
    ptrdiff_t left_in_line;
    int32_t row_sums[NK_MOST_BYTE_ROWS];
} NkByteProduct;

NK_INLINE void nk_take_row_sums(const NkByteProduct *p, vi *sums, NkSpan pixels, ptrdiff_t column,
                                int vectors) {
    for (int v = 0; v < vectors; v++) {
        vi zeros = nk_packed_at(&p->sink, NK_ROW_WEIGHT_ZERO, column + v * NK_LANES),
           *sum = sums + v;
        for (ptrdiff_t i = pixels.begin; i < pixels.end; i++, sum += vectors)
            *sum = vi_sub(*sum, vi_mul(zeros, vi_set(p->row_sums[i - p->pixels.begin])));
    }
}

/* Returns the pixels that are left over. */
NK_INLINE NkSpan nk_multiply_and_scale(NkByteProduct *p, NkSpan channels, ptrdiff_t column,
                                       int vectors) {
    NkByteStrip *strip = &p->strip;
    const int height = nk_byte_tile_rows(vectors, NK_DOTS_EXTENDED),
              tiles = (int)nk_length(p->pixels) / height;
    for (int v = 0; v < vectors; v++)
        strip->scalers[v] = nk_scaler_at(&p->sink, column + v * NK_LANES);
    strip->out = (uint8_t *)p->sink.out + p->pixels.begin * strip->out_stride + channels.begin;
    strip->width = nk_length(channels);
    nk_scaling_tiles_of(p->sink.kind, vectors)(strip, tiles);
    return (NkSpan){p->pixels.begin + (ptrdiff_t)tiles * height, p->pixels.end};
}

static void nk_multiply_and_drain(NkByteProduct *p, NkSpan pixels, NkSpan channels,
                                  ptrdiff_t column, int vectors) {
    vi sums[NK_BUFFERED];
    const NkByteTiles *by_height = nk_byte_tiles_of(p->dots, vectors);
    NkTiling left =
        nk_tiling((int)nk_length(pixels), nk_byte_tile_rows(vectors, p->dots), NK_FOR_SIZE);
    const int at_once = NK_BUFFERED / NK_TILE_ROWS / vectors;
    for (NkSpan done = {0, pixels.begin}; done.end < pixels.end;) {
        p->strip.sums = sums, done.begin = done.end;
        NK_UNROLL
        for (int i = 0, room = at_once; i < 2; i++) {
            const int now = (int)nk_min(left.count[i], room);
            if (now) by_height[left.height[i] - 1](&p->strip, now);
            left.count[i] -= now, room -= now, done.end += now * left.height[i];
        }
        for (ptrdiff_t i = 0; !channels.end && i < nk_length(done); i++)
            memcpy(&p->row_sums[done.begin - p->pixels.begin + i], &sums[i], sizeof(int32_t));
        if (!channels.end) continue;
        if (p->sink.call->layer->plan.form & NK_FORM_ROW_SUMS)
            nk_take_row_sums(p, sums, done, column, vectors);
        p->sink.drains[vectors - 1](&p->sink, sums, done, channels, column);
    }
    p->strip.sums = NULL;
}

/* Multiplies the block by a strip of packed columns. No channels stand for the panel of ones. */
static void nk_multiply_bytes(NkByteProduct *p, NkSpan channels, ptrdiff_t column, int vectors) {
    NkByteStrip *strip = &p->strip;
    NkSpan pixels = p->pixels;
    strip->a = p->a, strip->left_in_line = p->left_in_line;
    strip->b = nk_column_weights(p->panels, strip->panel_bytes, column);
    strip->ahead = nk_div_up((ptrdiff_t)vectors * NK_LANES, NK_PANEL) * strip->panel_bytes;
    strip->last_ahead = strip->ahead + (NK_LANES == NK_PANEL ? 3 : 0) * strip->panel_bytes;
    for (int v = 0; v < vectors; v++)
        strip->bias[v] = channels.end ? nk_first_sums(&p->sink, column + v * NK_LANES) : vi_set(0);
    if (p->scales_in_tiles && nk_builds_scaling_tiles(vectors) && nk_length(pixels) >= NK_TILE_ROWS)
        pixels = nk_multiply_and_scale(p, channels, column, vectors);
    if (nk_length(pixels)) nk_multiply_and_drain(p, pixels, channels, column, vectors);
}

NK_INLINE void nk_multiply_groups(NkByteProduct *p, NkSpan channels) {
    const NkByteShape *shape = &p->shape;
    const uint8_t *first = p->a;
    for (ptrdiff_t at = channels.begin, group = at < shape->outputs ? 0 : at / shape->outputs;
         at < channels.end; group++) {
        const ptrdiff_t end = nk_min((group + 1) * shape->outputs, channels.end);
        p->a = first + group * shape->inputs;
        if (p->sink.call->layer->plan.form & NK_FORM_ROW_SUMS)
            nk_multiply_bytes(p, (NkSpan){0, 0}, p->sink.packed_row, 1);
        while (at < end) {
            const ptrdiff_t column = at + group * (shape->columns - shape->outputs);
            const int vectors =
                nk_built_vectors(NK_BYTE_TILE_LIMITS, NK_LANES, column,
                                 nk_byte_strip_vectors(NK_VECTOR_UNIT, nk_length(p->pixels), column,
                                                       nk_div_up(end - at, NK_LANES)));
            const NkSpan strip = {at, nk_min(at + (ptrdiff_t)vectors * NK_LANES, end)};
            nk_multiply_bytes(p, strip, column, vectors);
            at = strip.end;
        }
    }
}

/* Pixels run on from output row y. As in product.h, blocks fit L1 where the weights are small. */
static void nk_multiply_pixels(NkByteProduct *p, const NkBand *band, const uint8_t *a, ptrdiff_t y,
                               NkSpan pixels) {
    const NkByteStrip *strip = &p->strip;
    const ptrdiff_t limit = nk_min(p->sink.call->layer->plan.block[0], NK_MOST_BYTE_ROWS);
    const ptrdiff_t block =
        nk_length(pixels) <= limit
            ? limit
            : nk_min(nk_round_up(nk_even_block(nk_length(pixels), limit), 24), limit);
    nk_aim_sink(&p->sink, band, y);
    for (ptrdiff_t at = 0; at < nk_length(pixels); at += block) {
        const ptrdiff_t lines = at < strip->line ? 0 : at / strip->line;
        p->a = a + at * strip->a_stride + lines * strip->line_gap;
        p->left_in_line = (lines + 1) * strip->line - at;
        p->pixels = (NkSpan){pixels.begin + at, nk_min(pixels.begin + at + block, pixels.end)};
        nk_multiply_groups(p, band->channels);
        nk_finish_block(p->sink.call, band, y, p->pixels, band->channels);
    }
}

static void nk_byte_conv_block(NkByteProduct *p, const NkBand *band, NkSpan rows, NkSpan pixels) {
    const NkCall *call = p->sink.call;
    const NkWindow *window = &call->layer->attributes.window;
    const NkImage patches = nk_byte_patches(call, band, &p->shape, rows, pixels);
    const ptrdiff_t width = nk_length(pixels), down = window->stride[0] * patches.row;
    NkByteStrip *strip = &p->strip;
    strip->a_stride = width > 1 ? window->stride[1] * patches.pixel : down;
    strip->line_gap = down - width * strip->a_stride;
    strip->line = strip->line_gap ? width : width * nk_length(rows);
    const ptrdiff_t across = window->dilation[1] * patches.pixel,
                    below = window->dilation[0] * patches.row;
    strip->left_across = strip->runs_across = p->shape.runs > 1 ? p->shape.runs : 0;
    strip->run_gap = (p->shape.runs > 1 ? across : below) - strip->run;
    strip->down_gap = below - p->shape.runs * across;
    if (width == band->out.width && nk_rows_adjoin(call, band))
        nk_multiply_pixels(p, band, patches.data, rows.begin, (NkSpan){0, nk_length(rows) * width});
    else
        for (ptrdiff_t y = rows.begin; y < rows.end; y++)
            nk_multiply_pixels(p, band, (uint8_t *)patches.data + (y - rows.begin) * down, y,
                               pixels);
}

static void nk_byte_conv_pixels(const NkCall *call, const NkBand *band, NkSpan pixels) {
    const NkPlan *plan = &call->layer->plan;
    NkByteProduct p;
    p.shape = nk_byte_shape(call, plan->form);
    p.sink = nk_sink(call, band, call->layer->attributes.window.groups * p.shape.columns);
    p.panels = nk_packed_weights(&p.sink);
    p.strip.run = p.shape.run, p.strip.panel_bytes = p.shape.depth * NK_PANEL;
    p.dots = p.shape.run % 8 == 0 && nk_length(band->rows) * nk_length(pixels) >= 4 &&
                     nk_cpu_has_matrices()
                 ? NK_DOTS_MATRIX
             : nk_cpu_has_dots() ? NK_DOTS_EXTENDED
                                 : NK_DOTS_BASE;
    p.strip.runs = call->layer->attributes.window.size[0] * p.shape.runs;
    p.strip.narrowing = nk_narrowing_of(&p.sink), p.strip.out_stride = p.sink.stride;
    p.scales_in_tiles = NK_BUILDS_DOTS && p.dots == NK_DOTS_EXTENDED &&
                        p.sink.kind < NK_KIND_SUMS && !(plan->form & NK_FORM_ROW_SUMS) &&
                        p.shape.depth <= NK_SHORT_DEPTH;
    ptrdiff_t height = nk_length(band->rows);
    if (plan->worker_scratch && height > 1)
        height = nk_even_block(height, nk_staged_rows(call, p.shape.pixel, plan->worker_scratch,
                                                      nk_min(nk_length(pixels), plan->block[1])));
    for (ptrdiff_t y = band->rows.begin; y < band->rows.end; y += height)
        for (ptrdiff_t x = pixels.begin; x < pixels.end; x += plan->block[1])
            nk_byte_conv_block(&p, band, (NkSpan){y, nk_min(y + height, band->rows.end)},
                               (NkSpan){x, nk_min(x + plan->block[1], pixels.end)});
}

static void nk_byte_conv_band(const NkCall *call, const NkBand *band) {
    nk_byte_conv_pixels(call, band, (NkSpan){0, band->out.width});
}

static NkOutcome nk_run_byte_conv(const NkCall *call, const NkWorker *worker) {
    if (call->layer->plan.form & NK_FORM_DENSE && nk_count(call->axes[0], 3) == 1 && !worker->band)
        return nk_multiply_vector(call, worker), NK_DONE;
    const ptrdiff_t unit = worker->count > 1 ? nk_weights_to_share(call, worker) : 0;
    if (nk_count(call->axes[0], 2) > 1 || unit || worker->band)
        return nk_for_bands(call, worker, 1, unit, nk_byte_conv_band);
    const NkBand band = nk_only_row(call, worker);
    nk_byte_conv_pixels(call, &band, nk_share(worker, band.out.width, 1));
    return NK_DONE;
}

#endif
