/* Convolution as one product for each tap, over just the pixels where that tap is inside the image.
 * It suits windows that lie mostly in the padding.
 * Packed weights: the bias, then for each tap, panels over the input channels. */
#ifndef NK_KERNELS_BY_TAP_H
#define NK_KERNELS_BY_TAP_H

#include "kernels/conv_shape.h"
#include "kernels/move.h"
#include "kernels/product.h"

static void nk_add_tap(const NkCall *call, const NkBand *band, NkProduct *p, NkRegion out,
                       ptrdiff_t tap) {
    const NkWindow *window = &call->layer->attributes.window;
    ptrdiff_t y =
        nk_window_input(call, 0, out.rows).begin + tap / window->size[1] * window->dilation[0];
    ptrdiff_t x =
        nk_window_input(call, 1, out.columns).begin + tap % window->size[1] * window->dilation[1];
    p->a = nk_image_row(&band->in, y) + x * band->in.pixel;
    p->line.size = nk_length(out.columns), p->rows = nk_length(out.rows) * p->line.size;
    nk_multiply(p);
    const float *from = p->c;
    for (y = out.rows.begin; y < out.rows.end; y++)
        for (x = out.columns.begin; x < out.columns.end; x++, from += p->c_stride) {
            float *to = nk_image_row(&band->out, y) + x * band->out.pixel + band->channels.begin;
            for (ptrdiff_t c = 0; c < p->columns; c += NK_LANES) {
                int lanes = nk_lanes(p->columns - c);
                vf_store_n(to + c, vf_add(vf_load_n(to + c, lanes), vf_load_n(from + c, lanes)),
                           lanes);
            }
        }
}

static void nk_by_tap_band(const NkCall *call, const NkBand *band) {
    const NkPlan *plan = &call->layer->plan;
    const NkWindow *window = &call->layer->attributes.window;
    const ptrdiff_t columns = nk_length(band->channels), most = plan->block[0];
    for (ptrdiff_t y = band->rows.begin; y < band->rows.end; y++)
        nk_move(&(NkMove){nk_image_row(&band->out, y) + band->channels.begin,
                          call->packed + band->channels.begin, band->out.width, columns,
                          band->out.pixel, 1, 0, 1},
                sizeof(float));
    NkProduct p = nk_product(NULL, (NkAxis){0, band->in.pixel * window->stride[1]},
                             (NkAxis){band->in.channels, 1}, band->scratch, columns,
                             nk_round_up(columns, NK_PANEL));
    p.line.stride = band->in.row * window->stride[0];
    nk_product_rounds(&p, plan, band->scratch);
    for (ptrdiff_t tap = 0; tap < nk_count(call->axes[2], 2); tap++) {
        NkSpan rows = nk_tap_outputs(call, 0, tap / window->size[1]),
               pixels = nk_tap_outputs(call, 1, tap % window->size[1]);
        rows = (NkSpan){nk_max(rows.begin, band->rows.begin), nk_min(rows.end, band->rows.end)};
        if (nk_length(rows) <= 0 || !nk_length(pixels)) continue;
        nk_product_reads(&p, call, (tap * plan->biases + band->channels.begin) * band->in.channels);
        ptrdiff_t height = nk_even_block(nk_length(rows), nk_max(most / nk_length(pixels), 1));
        for (ptrdiff_t y = rows.begin; y < rows.end; y += height)
            for (ptrdiff_t x = pixels.begin; x < pixels.end; x += most)
                nk_add_tap(call, band, &p,
                           (NkRegion){{y, nk_min(y + height, rows.end)},
                                      {x, nk_min(x + most, pixels.end)}},
                           tap);
    }
    for (ptrdiff_t y = band->rows.begin; y < band->rows.end; y++)
        nk_finish_pixels(call, band, y, (NkSpan){0, band->out.width}, band->channels);
}

static NkOutcome nk_run_by_tap(const NkCall *call, const NkWorker *worker) {
    bool by_channel = call->axes[0][NK_CHANNELS].size >= 3 * (ptrdiff_t)NK_PANEL * worker->count;
    return nk_for_bands(call, worker, 1, by_channel ? NK_PANEL : 0, nk_by_tap_band);
}

#endif
