/* Max and average pooling, with vectors along the channels. */
#ifndef NK_KERNELS_POOL_H
#define NK_KERNELS_POOL_H

#include "kernels/band.h"
#include "kernels/vector_math.h"

enum { NK_POOL_PIXELS = 8, NK_POOL_SPAN = 2 * NK_POOL_PIXELS + 1 };

/* Neighbouring outputs of one row. */
typedef struct NkPoolTile {
    const NkImage *in;
    ptrdiff_t top, height, row_step; /* the rows of the window that are inside the image */
    ptrdiff_t left, out_pixel;
    float *out, scales[NK_POOL_PIXELS];
    int pixels;
} NkPoolTile;

NK_INLINE vf nk_empty_pool(const bool maximum) { return vf_set(maximum ? -INFINITY : 0); }
NK_INLINE vf nk_pool_with(vf a, vf b, const bool maximum) {
    return maximum ? vf_max(a, b) : vf_add(a, b);
}

/* Pools each column once, and then along the row. */
NK_INLINE void nk_pool_sliding(vf *results, const NkPoolTile *tile, ptrdiff_t channel, int lanes,
                               uint32_t inside, const int width, const int stride,
                               const bool maximum) {
    const int span = (NK_POOL_PIXELS - 1) * stride + width;
    const uintptr_t pixel = (uintptr_t)tile->in->pixel * sizeof(float);
    vf columns[NK_POOL_SPAN];
    NK_UNROLL
    for (int j = 0; j < span; j++) columns[j] = nk_empty_pool(maximum);
    for (ptrdiff_t i = 0; i < tile->height; i++) {
        uintptr_t at =
            (uintptr_t)(nk_image_row(tile->in, tile->top + i * tile->row_step) + channel) +
            (uintptr_t)tile->left * pixel;
        NK_UNROLL
        for (int j = 0; j < span; j++, at += pixel) {
            NK_OPAQUE(at);
            if (inside >> j & 1)
                columns[j] =
                    nk_pool_with(columns[j], vf_held(vf_load_n((const float *)at, lanes)), maximum);
        }
    }
    NK_UNROLL
    for (int p = 0; p < NK_POOL_PIXELS; p++) {
        results[p] = nk_pool_with(columns[p * stride], columns[p * stride + 1], maximum);
        if (width == 3) results[p] = nk_pool_with(results[p], columns[p * stride + 2], maximum);
    }
}

NK_INLINE void nk_pool_any(vf *results, const NkPoolTile *tile, const NkWindow *window,
                           ptrdiff_t channel, int lanes, const bool maximum) {
    const ptrdiff_t width = tile->in->width, stride = window->stride[1], pixel = tile->in->pixel;
    const ptrdiff_t first =
        nk_taps_inside(window, 1, tile->left + (tile->pixels - 1) * stride, width).begin;
    const ptrdiff_t end = nk_taps_inside(window, 1, tile->left, width).end;
    NK_UNROLL
    for (int p = 0; p < NK_POOL_PIXELS; p++) results[p] = nk_empty_pool(maximum);
    for (ptrdiff_t i = 0; i < tile->height; i++) {
        const float *row = nk_image_row(tile->in, tile->top + i * tile->row_step) + channel;
        for (ptrdiff_t tap = first; tap < end; tap++) {
            ptrdiff_t x = tile->left + tap * window->dilation[1];
            NK_UNROLL
            for (int p = 0; p < NK_POOL_PIXELS; p++, x += stride)
                if ((size_t)x < (size_t)width)
                    results[p] =
                        nk_pool_with(results[p], vf_load_n(row + x * pixel, lanes), maximum);
        }
    }
}

/* A width of zero takes any window. */
NK_INLINE void nk_pool_tile_of(const NkPoolTile *tile, const NkWindow *window, NkSpan channels,
                               const int width, const int stride, const bool maximum) {
    const int span = (NK_POOL_PIXELS - 1) * stride + width;
    const ptrdiff_t first = nk_min(nk_max(-tile->left, 0), span),
                    last = nk_max(nk_min(tile->in->width - tile->left, span), first);
    for (ptrdiff_t c = channels.begin; c < channels.end; c += NK_LANES) {
        const int lanes = nk_lanes(channels.end - c);
        vf results[NK_POOL_PIXELS];
        if (width)
            nk_pool_sliding(results, tile, c, lanes, (1u << last) - (1u << first), width, stride,
                            maximum);
        else
            nk_pool_any(results, tile, window, c, lanes, maximum);
        float *out = tile->out + c;
        NK_UNROLL
        for (int p = 0; p < NK_POOL_PIXELS; p++, out += tile->out_pixel) {
            if (p >= tile->pixels) break;
            vf_store_n(out, maximum ? results[p] : vf_mul(results[p], vf_set(tile->scales[p])),
                       lanes);
        }
    }
}

NK_INLINE void nk_pool_row(const NkCall *call, const NkBand *band, ptrdiff_t y,
                           const bool maximum) {
    const NkWindow *window = &call->layer->attributes.window;
    const ptrdiff_t top = nk_window_input(call, 0, (NkSpan){y, y + 1}).begin,
                    before = nk_padding(call, 1).begin;
    const NkSpan rows = nk_taps_inside(window, 0, top, band->in.height);
    const int shape = window->dilation[1] == 1 && window->stride[1] <= 2
                          ? window->size[1] * 10 + window->stride[1]
                          : 0;
    const ptrdiff_t down = maximum ? 1 : nk_mean_taps(call, 0, y);
    NkPoolTile tile;
    tile.in = &band->in, tile.top = top + rows.begin * window->dilation[0],
    tile.height = nk_length(rows);
    tile.row_step = window->dilation[0], tile.out_pixel = band->out.pixel;
    for (ptrdiff_t x = 0; x < band->out.width; x += NK_POOL_PIXELS) {
        tile.left = x * window->stride[1] - before,
        tile.pixels = (int)nk_min(band->out.width - x, NK_POOL_PIXELS);
        tile.out = nk_image_row(&band->out, y) + x * tile.out_pixel;
        for (int p = 0; p < tile.pixels && !maximum; p++)
            tile.scales[p] = 1 / (float)(down * nk_mean_taps(call, 1, x + p));
        switch (shape) {
        case 22: nk_pool_tile_of(&tile, window, band->channels, 2, 2, maximum); break;
        case 31: nk_pool_tile_of(&tile, window, band->channels, 3, 1, maximum); break;
        case 32: nk_pool_tile_of(&tile, window, band->channels, 3, 2, maximum); break;
        default: nk_pool_tile_of(&tile, window, band->channels, 0, 1, maximum); break;
        }
    }
}

static void nk_pool_band(const NkCall *call, const NkBand *band) {
    for (ptrdiff_t y = band->rows.begin; y < band->rows.end; y++) {
        if (call->layer->attributes.window.pooling == NK_POOL_MAX)
            nk_pool_row(call, band, y, true);
        else
            nk_pool_row(call, band, y, false);
        nk_finish_pixels(call, band, y, (NkSpan){0, band->out.width}, band->channels);
    }
}

static NkOutcome nk_run_pool(const NkCall *call, const NkWorker *worker) {
    return nk_for_bands(call, worker, 1, nk_count(call->axes[0], 2) < worker->count ? NK_PANEL : 0,
                        nk_pool_band);
}

#endif
