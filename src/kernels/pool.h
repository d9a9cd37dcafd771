/* Max and average pooling, with vectors along the channels. */
#ifndef NK_KERNELS_POOL_H
#define NK_KERNELS_POOL_H

#include "kernels/band.h"
#include "kernels/vector_math.h"

enum { NK_POOL_PIXELS = 4 };

/* Neighbouring outputs whose windows keep the same taps inside the image. */
typedef struct NkPoolRun {
    const NkImage *in;
    ptrdiff_t top, left; /* the first tap inside */
    ptrdiff_t height, width, row_step, tap_stride, window_stride;
    float *out;
    ptrdiff_t out_pixel;
    NkSpan channels;
    float scale;
} NkPoolRun;

NK_INLINE void nk_pool_pixels(const NkPoolRun *run, const int pixels, const bool maximum) {
    for (ptrdiff_t c = run->channels.begin; c < run->channels.end; c += NK_LANES) {
        int lanes = nk_lanes(run->channels.end - c);
        vf results[NK_POOL_PIXELS];
        NK_UNROLL
        for (int p = 0; p < pixels; p++) results[p] = vf_set(maximum ? -INFINITY : 0);
        for (ptrdiff_t i = 0; i < run->height; i++) {
            const float *row = nk_image_row(run->in, run->top + i * run->row_step) + c;
            for (ptrdiff_t j = 0, at = run->left * run->in->pixel; j < run->width;
                 j++, at += run->tap_stride) {
                NK_UNROLL
                for (int p = 0; p < pixels; p++) {
                    vf x = vf_load_n(row + at + p * run->window_stride, lanes);
                    results[p] = maximum ? vf_max(results[p], x) : vf_add(results[p], x);
                }
            }
        }
        NK_UNROLL
        for (int p = 0; p < pixels; p++)
            vf_store_n(run->out + p * run->out_pixel + c,
                       maximum ? results[p] : vf_mul(results[p], vf_set(run->scale)), lanes);
    }
}

NK_INLINE void nk_pool_row(const NkCall *call, const NkBand *band, ptrdiff_t y,
                           const bool maximum) {
    const NkWindow *window = &call->layer->attributes.window;
    ptrdiff_t top = nk_window_input(call, 0, (NkSpan){y, y + 1}).begin,
              before = nk_padding(call, 1).begin;
    ptrdiff_t reach = nk_reach(window, 1) + (NK_POOL_PIXELS - 1) * (ptrdiff_t)window->stride[1];
    NkSpan rows = nk_taps_inside(window, 0, top, band->in.height);
    NkPoolRun run = {.in = &band->in,
                     .top = top + rows.begin * window->dilation[0],
                     .height = nk_length(rows),
                     .row_step = window->dilation[0],
                     .tap_stride = window->dilation[1] * band->in.pixel,
                     .window_stride = window->stride[1] * band->in.pixel,
                     .out_pixel = band->out.pixel,
                     .channels = band->channels};
    for (ptrdiff_t x = 0; x < band->out.width;) {
        ptrdiff_t left = x * window->stride[1] - before;
        NkSpan columns = nk_taps_inside(window, 1, left, band->in.width);
        run.left = left + columns.begin * window->dilation[1], run.width = nk_length(columns);
        run.out = nk_image_row(&band->out, y) + x * run.out_pixel;
        if (!maximum) run.scale = 1 / (float)(nk_mean_taps(call, 0, y) * nk_mean_taps(call, 1, x));
        if (left >= 0 && left + reach <= band->in.width && x + NK_POOL_PIXELS <= band->out.width)
            nk_pool_pixels(&run, NK_POOL_PIXELS, maximum), x += NK_POOL_PIXELS;
        else
            nk_pool_pixels(&run, 1, maximum), x++;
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
