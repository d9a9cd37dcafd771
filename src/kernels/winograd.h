/* 3x3 convolution by Winograd's F(2x2, 3x3) or F(4x4, 3x3): a tile of m x m outputs takes
 * (m + 2)^2 multiplications for each pair of channels, not 9 m^2.
 * Packed weights: the bias, then for each 64 output channels and each point, panels over the input
 * channels. That is the order they are read in. */
#ifndef NK_KERNELS_WINOGRAD_H
#define NK_KERNELS_WINOGRAD_H

#include "kernels/conv_shape.h"
#include "kernels/product.h"
#include "kernels/winograd_points.h"

NK_INLINE void nk_spread_vector(const float *const *rows, NkSpan columns, ptrdiff_t offset,
                                ptrdiff_t pixel, float *to, ptrdiff_t matrix, int lanes,
                                const int m, const bool edge) {
    vf half[NK_MAX_POINTS][NK_MAX_POINTS], line[NK_MAX_POINTS];
    NK_UNROLL
    for (int i = 0; i < m + 2; i++) {
        uintptr_t at = (uintptr_t)rows[i] + (uintptr_t)offset * sizeof *to;
        NK_UNROLL
        for (int j = 0; j < m + 2; j++, at += (uintptr_t)pixel * sizeof *to) {
            NK_OPAQUE(at);
            line[j] = !edge || (rows[i] && j >= columns.begin && j < columns.end)
                          ? vf_held(vf_load_n((const float *)at, lanes))
                          : vf_set(0);
        }
        nk_winograd_spread(line, m);
        NK_UNROLL
        for (int j = 0; j < m + 2; j++) half[j][i] = line[j];
    }
    NK_UNROLL
    for (int j = 0; j < m + 2; j++) {
        nk_winograd_spread(half[j], m);
        NK_UNROLL
        for (int i = 0; i < m + 2; i++, to += matrix) {
            NK_OPAQUE(to);
            vf_store(to, half[j][i]);
        }
    }
}

/* Transforms the input tile whose corner is (y, x), into one row of each point's matrix. */
NK_INLINE void nk_spread_tile(const NkImage *in, NkSpan needed, ptrdiff_t y, ptrdiff_t x, float *to,
                              ptrdiff_t matrix, const int m) {
    const float *rows[NK_MAX_POINTS];
    ptrdiff_t bottom = nk_min(needed.end, in->height), pixel = in->pixel, channels = in->channels,
              c = 0;
    for (int i = 0; i < m + 2; i++)
        rows[i] = y + i >= 0 && y + i < bottom ? nk_image_row(in, y + i) : NULL;
    NkSpan columns = {-x, in->width - x};
    if (rows[0] && rows[m + 1] && x >= 0 && columns.end >= m + 2)
        for (; c + NK_LANES <= channels; c += NK_LANES)
            nk_spread_vector(rows, columns, x * pixel + c, pixel, to + c, matrix, NK_LANES, m,
                             false);
    for (; c < channels; c += NK_LANES)
        nk_spread_vector(rows, columns, x * pixel + c, pixel, to + c, matrix,
                         NK_LANES_OF(PARTIAL_TRANSFORMS, channels - c), m, true);
}

/* Where a finished tile goes. */
typedef struct NkTileOutput {
    float *rows[NK_MAX_POINTS];
    const float *residual;
    ptrdiff_t height, width, pixel, residual_row, residual_pixel;
    float low, high;
} NkTileOutput;

NK_INLINE void nk_collect_vector(const NkTileOutput *out, ptrdiff_t channel, const float *from,
                                 ptrdiff_t matrix, vf bias, int lanes, const int m) {
    vf half[NK_MAX_POINTS][NK_MAX_POINTS], line[NK_MAX_POINTS];
    NK_UNROLL
    for (int j = 0; j < m + 2; j++) {
        NK_UNROLL
        for (int i = 0; i < m + 2; i++, from += matrix) {
            NK_OPAQUE(from);
            line[i] = vf_load_n(from, lanes);
        }
        nk_winograd_collect(line, vf_set(-0.0f), m); // adding -0 costs nothing
        NK_UNROLL
        for (int i = 0; i < m; i++) half[i][j] = line[i];
    }
    NK_UNROLL
    for (int i = 0; i < m; i++) {
        if (i >= out->height) break;
        nk_winograd_collect(half[i], bias, m);
        NK_UNROLL
        for (int j = 0; j < m; j++) {
            if (j >= out->width) break;
            vf x = half[i][j];
            if (out->residual)
                x = vf_add(x, vf_load_n(out->residual + i * out->residual_row +
                                            j * out->residual_pixel + channel,
                                        lanes));
            vf_store_n(out->rows[i] + j * out->pixel + channel,
                       vf_clamp(x, vf_set(out->low), vf_set(out->high)), lanes);
        }
    }
}

NK_INLINE void nk_collect_tile(const NkCall *call, const NkBand *band, ptrdiff_t y, ptrdiff_t x,
                               NkSpan channels, const float *from, ptrdiff_t matrix, const int m) {
    const NkPlan *plan = &call->layer->plan;
    NkTileOutput out = {.height = nk_min(band->rows.end - y, m),
                        .width = nk_min(band->out.width - x, m),
                        .pixel = band->out.pixel,
                        .low = plan->low,
                        .high = plan->high};
    NK_UNROLL
    for (int i = 0; i < m; i++)
        out.rows[i] = nk_image_row(&band->out, y + nk_min(i, out.height - 1)) + x * out.pixel;
    if (plan->residual) {
        NkImage residual = nk_image(call, plan->residual, band->image);
        out.residual = nk_image_row(&residual, y) + x * residual.pixel;
        out.residual_row = residual.row, out.residual_pixel = residual.pixel;
    }
    for (ptrdiff_t c = channels.begin; c < channels.end; c += NK_LANES)
        nk_collect_vector(&out, c, from + (c - channels.begin), matrix, vf_load(call->packed + c),
                          NK_LANES_OF(PARTIAL_TRANSFORMS, channels.end - c), m);
    for (int i = 0; i < out.height; i++)
        nk_finish_pixels(call, band, y + i, (NkSpan){x, x + out.width}, channels);
}

/* Tiles are numbered on through the images that follow the band's. Returns the number within one.
 */
NK_INLINE ptrdiff_t nk_find_tile(const NkCall *call, const NkBand *first, NkBand *band,
                                 ptrdiff_t tile, ptrdiff_t in_image) {
    ptrdiff_t image = first->image + (tile < in_image ? 0 : tile / in_image);
    if (image != band->image)
        band->image = image, band->in = nk_image(call, 1, image),
        band->out = nk_image(call, 0, image);
    return tile - (image - first->image) * in_image;
}

NK_INLINE void nk_winograd_block(const NkCall *call, const NkBand *first, NkSpan tiles,
                                 const int m) {
    const int points = (m + 2) * (m + 2);
    NkBand current = *first, *band = &current;
    ptrdiff_t across = nk_div_up(band->out.width, m), count = nk_length(tiles),
              in_image = across * nk_div_up(nk_length(band->rows), m);
    ptrdiff_t inputs = band->in.channels, row = nk_round_up(inputs, NK_PANEL);
    ptrdiff_t in_matrix = nk_winograd_matrix(count, inputs), left = nk_padding(call, 1).begin;
    NkSpan needed = nk_window_input(call, 0, band->rows);
    float *spread = band->scratch, *sums = spread + points * in_matrix;
    for (ptrdiff_t i = 0; i < count; i++) {
        ptrdiff_t t = nk_find_tile(call, first, band, tiles.begin + i, in_image);
        nk_spread_tile(&band->in, needed, needed.begin + t / across * m, t % across * m - left,
                       spread + i * row, in_matrix, m);
    }
    for (ptrdiff_t c = band->channels.begin; c < band->channels.end; c += NK_WINOGRAD_COLUMNS) {
        NkSpan channels = {c, nk_min(c + NK_WINOGRAD_COLUMNS, band->channels.end)};
        ptrdiff_t columns = nk_round_up(nk_length(channels), NK_PANEL);
        ptrdiff_t out_matrix = nk_winograd_matrix(count, columns);
        NkProduct p = nk_product(spread, (NkAxis){count, row}, (NkAxis){inputs, 1}, sums,
                                 nk_length(channels), columns);
        for (int i = 0; i < points; i++) {
            p.a = spread + i * in_matrix, p.c = sums + i * out_matrix;
            nk_product_reads(&p, call, (c * points + i * columns) * inputs);
            nk_multiply(&p);
        }
        for (ptrdiff_t i = 0; i < count; i++) {
            ptrdiff_t t = nk_find_tile(call, first, band, tiles.begin + i, in_image);
            nk_collect_tile(call, band, band->rows.begin + t / across * m, t % across * m, channels,
                            sums + i * columns, out_matrix, m);
        }
    }
}

static void nk_winograd_images(const NkCall *call, const NkBand *band, ptrdiff_t images) {
    int m = call->layer->plan.factor;
    ptrdiff_t total = images * nk_div_up(nk_length(band->rows), m) * nk_div_up(band->out.width, m);
    ptrdiff_t block = nk_even_block(total, call->layer->plan.block[0]);
    for (ptrdiff_t t = 0; t < total; t += block) {
        NkSpan tiles = {t, nk_min(t + block, total)};
        if (m == 2)
            nk_winograd_block(call, band, tiles, 2);
        else
            nk_winograd_block(call, band, tiles, 4);
    }
}

static void nk_winograd_band(const NkCall *call, const NkBand *band) {
    nk_winograd_images(call, band, 1);
}

static NkOutcome nk_run_winograd(const NkCall *call, const NkWorker *worker) {
    const NkAxis *out = call->axes[0];
    int m = call->layer->plan.factor;
    ptrdiff_t tiles = nk_count(out, 3) / m / m, channels = out[NK_CHANNELS].size;
    bool by_channel = tiles < 32 * (ptrdiff_t)worker->count &&
                      channels >= (ptrdiff_t)NK_WINOGRAD_COLUMNS * worker->count;
    if (!worker->band && out[NK_BATCH_AXIS].size > 1 &&
        (by_channel || out[NK_BATCH_AXIS].size % worker->count == 0)) {
        NkSpan images = {0, out[NK_BATCH_AXIS].size}, part = {0, channels};
        if (by_channel)
            part = nk_share(worker, channels, NK_WINOGRAD_COLUMNS);
        else
            images = nk_share(worker, images.end, 1);
        NkBand band = {nk_image(call, 1, images.begin),
                       nk_image(call, 0, images.begin),
                       images.begin,
                       {0, out[NK_HEIGHT].size},
                       part,
                       worker->scratch};
        return nk_winograd_images(call, &band, nk_length(images)), NK_DONE;
    }
    return nk_for_bands(call, worker, m, by_channel ? NK_WINOGRAD_COLUMNS : 0, nk_winograd_band);
}

#endif
