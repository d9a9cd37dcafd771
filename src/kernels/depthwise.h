/* Depthwise convolution, with vectors along the channels. With a channel multiplier, each input
 * channel is first repeated into scratch, so that the same tiles apply.
 * Packed weights, for each panel of channels: the bias, then each tap. */
#ifndef NK_KERNELS_DEPTHWISE_H
#define NK_KERNELS_DEPTHWISE_H

#include "kernels/band.h"
#include "kernels/vector_math.h"

enum { NK_DEPTHWISE_PIXELS = 8, NK_DEPTHWISE_HEIGHT = 32 };

/* One row of output, and the input rows under the taps that fall inside the image. */
typedef struct NkDepthwiseRow {
    const float *in[NK_DEPTHWISE_HEIGHT];
    const float *bias, *weights;
    float *out;
    ptrdiff_t height, in_width, in_pixel, left, out_width, out_pixel, panel_stride;
    NkSpan channels;
    int width, stride, dilation;
    float low, high;
} NkDepthwiseRow;

/* Each input pixel is loaded once, and feeds every output whose window covers it. */
NK_INLINE void nk_slide(vf *sums, const float *in, ptrdiff_t offset, ptrdiff_t pixel,
                        uint64_t inside, const float *weights, int lanes, const int width,
                        const int stride, const int count) {
    uintptr_t at = (uintptr_t)in + (uintptr_t)offset * sizeof *in; // it may start in the padding
    vf taps[8];
    NK_UNROLL
    for (int k = 0; k < width; k++) taps[k] = vf_load(weights + k * NK_PANEL);
    NK_UNROLL
    for (int j = 0; j < (count - 1) * stride + width; j++, at += (uintptr_t)pixel * sizeof *in) {
        NK_OPAQUE(at);
        if (!(inside >> j & 1)) continue;
        nk_feed_windows(sums, count, vf_held(vf_load_n((const float *)at, lanes)), j, taps, width,
                        stride);
    }
}

NK_INLINE void nk_slide_any(vf *sums, const NkDepthwiseRow *row, const float *in, ptrdiff_t start,
                            const float *weights, int lanes) {
    for (int k = 0; k < row->width; k++, start += row->dilation) {
        vf tap = vf_load(weights + (ptrdiff_t)k * NK_PANEL);
        NK_UNROLL
        for (int i = 0; i < NK_DEPTHWISE_PIXELS; i++) {
            ptrdiff_t x = start + (ptrdiff_t)i * row->stride;
            if ((size_t)x < (size_t)row->in_width)
                sums[i] = vf_fma(vf_load_n(in + x * row->in_pixel, lanes), tap, sums[i]);
        }
    }
}

/* A width of zero takes any window from `row`. */
NK_INLINE void nk_depthwise_tile(const NkDepthwiseRow *row, ptrdiff_t x, ptrdiff_t channel,
                                 int pixels, uint64_t inside, int lanes, const int width,
                                 const int stride, const int count) {
    ptrdiff_t place =
        (ptrdiff_t)((size_t)channel / NK_PANEL) * row->panel_stride + (channel & (NK_PANEL - 1));
    ptrdiff_t start = x * row->stride - row->left;
    const float *weights = row->weights + place;
    vf sums[2 * NK_DEPTHWISE_PIXELS];
    NK_UNROLL
    for (int i = 0; i < count; i++) sums[i] = vf_load(row->bias + place);
    for (ptrdiff_t i = 0; i < row->height; i++, weights += (ptrdiff_t)row->width * NK_PANEL) {
        if (width)
            nk_slide(sums, row->in[i], start * row->in_pixel + channel, row->in_pixel, inside,
                     weights, lanes, width, stride, count);
        else
            nk_slide_any(sums, row, row->in[i] + channel, start, weights, lanes);
    }
    const ptrdiff_t pixel = row->out_pixel;
    float *out = row->out + x * pixel + channel;
    nk_clamp_all(sums, count, row->low, row->high);
    NK_UNROLL
    for (ptrdiff_t i = 0, at = 0; i < count; i++, at += pixel) {
        NK_OPAQUE(at);
        if (i < pixels) vf_store_n(out + at, sums[i], lanes);
    }
}

NK_INLINE void nk_depthwise_pixels(const NkDepthwiseRow *row, ptrdiff_t x, const int width,
                                   const int stride, const int count) {
    const int span = (count - 1) * stride + width;
    ptrdiff_t start = x * stride - row->left, c = row->channels.begin;
    ptrdiff_t first = nk_min(nk_max(-start, 0), span),
              last = nk_max(nk_min(row->in_width - start, span), first);
    int pixels = (int)nk_min(row->out_width - x, count);
    const uint64_t inside = ((uint64_t)1 << last) - ((uint64_t)1 << first);
    // The usual padding reaches no further than this, so the columns between need no test.
    const uint64_t middle = ((uint64_t)1 << (span - width / 2)) - ((uint64_t)1 << width / 2);
    const bool masks_are_free = NK_LANES == NK_PANEL;
    if (width && (inside & middle) == middle && pixels == count)
        for (; c + (masks_are_free ? 1 : NK_LANES) <= row->channels.end; c += NK_LANES)
            nk_depthwise_tile(row, x, c, count, inside | middle,
                              masks_are_free ? nk_lanes(row->channels.end - c) : NK_LANES, width,
                              stride, count);
    for (; c < row->channels.end; c += NK_LANES)
        nk_depthwise_tile(row, x, c, pixels, inside,
                          NK_LANES_OF(PARTIAL_DEPTHWISE, row->channels.end - c), width, stride,
                          count);
}

/* Eight sums only just hide the latency of a multiply-add, so take more where registers allow. */
NK_INLINE void nk_depthwise_tiles(const NkDepthwiseRow *row, const int width, const int stride) {
    ptrdiff_t x = 0;
    for (; NK_REGISTERS > 16 && width == 3 && row->out_width - x > NK_DEPTHWISE_PIXELS; x += 16)
        nk_depthwise_pixels(row, x, width, stride, 16);
    for (; x < row->out_width; x += NK_DEPTHWISE_PIXELS)
        nk_depthwise_pixels(row, x, width, stride, NK_DEPTHWISE_PIXELS);
}

NK_SHARED void nk_depthwise_line(const NkDepthwiseRow *row) {
#define NK_ROW(across, step)                                                                       \
    if (NK_BUILDS_PART(WINDOW_##across##_##step) && row->width == (across) &&                      \
        row->stride == (step) && row->dilation == 1)                                               \
        nk_depthwise_tiles(row, across, step);                                                     \
    else
    NK_DEPTHWISE_WINDOWS(NK_ROW) nk_depthwise_tiles(row, 0, 1);
#undef NK_ROW
}

/* With a dilation, each phase of the row is a plain row of its own. */
NK_INLINE void nk_depthwise_row(const NkDepthwiseRow *row) {
    const ptrdiff_t step = row->dilation;
    if (NK_FOR_SIZE || step == 1 || row->stride > 1 || row->out_width < 4 * step ||
        row->in_width < step) {
        nk_depthwise_line(row);
        return;
    }
    NkDepthwiseRow part = *row;
    part.dilation = 1, part.in_pixel *= step, part.out_pixel *= step;
    for (ptrdiff_t phase = 0; phase < step; phase++) {
        ptrdiff_t first = ((phase - row->left) % step + step) % step;
        for (ptrdiff_t i = 0; i < row->height; i++) part.in[i] = row->in[i] + first * row->in_pixel;
        part.out = row->out + phase * row->out_pixel,
        part.left = (first - phase + row->left) / step;
        part.in_width = nk_div_up(row->in_width - first, step),
        part.out_width = nk_div_up(row->out_width - phase, step);
        nk_depthwise_line(&part);
    }
}

/* Points the row at the image rows under output row y. */
NK_INLINE void nk_depthwise_aim(NkDepthwiseRow *row, const NkCall *call, const NkImage *in,
                                ptrdiff_t y) {
    const NkWindow *window = &call->layer->attributes.window;
    ptrdiff_t top = nk_window_input(call, 0, (NkSpan){y, y + 1}).begin;
    NkSpan taps = nk_taps_inside(window, 0, top, in->height);
    row->height = nk_length(taps);
    row->weights = row->bias + (row->height > 0 ? (1 + taps.begin * row->width) * NK_PANEL : 0);
    for (ptrdiff_t i = taps.begin; i < taps.end; i++)
        row->in[i - taps.begin] = nk_image_row(in, top + i * window->dilation[0]);
}

static void nk_repeat_channels(float *to, const float *from, const NkImage *in, ptrdiff_t pixels,
                               ptrdiff_t multiplier) {
    for (ptrdiff_t x = 0; x < pixels; x++, from += in->pixel) {
        ptrdiff_t c = 0;
        for (; multiplier == 2 && c + NK_LANES <= in->channels; c += NK_LANES) {
            vf low, high, values = vf_load(from + c);
            vf_zip(values, values, &low, &high);
            vf_store(to, low), vf_store(to + NK_LANES, high);
            to += 2 * (ptrdiff_t)NK_LANES;
        }
        // A store may run ahead: later ones overwrite the excess, and the row has room after it.
        for (; c < in->channels; c++, to += multiplier)
            for (ptrdiff_t i = 0; i < multiplier; i += NK_LANES) vf_store(to + i, vf_set(from[c]));
    }
}

/* Repeats each input row once, into a ring of as many rows as the window spans. */
static void nk_depthwise_multiplied(const NkCall *call, const NkBand *band, NkDepthwiseRow *row,
                                    NkSpan pixels) {
    const NkPlan *plan = &call->layer->plan;
    NkSpan needed = nk_window_input(call, 1, pixels);
    NkSpan columns = {nk_max(needed.begin, 0), nk_min(needed.end, band->in.width)};
    NkImage ring = band->in;
    ring.data = band->scratch, ring.ring = plan->block[0];
    row->in_width = nk_max(nk_length(columns), 0), row->in_pixel = band->out.channels;
    row->left = columns.begin - needed.begin, row->out_width = nk_length(pixels);
    ring.row = row->in_width * row->in_pixel + NK_PANEL;
    for (ptrdiff_t y = band->rows.begin, ready = 0; y < band->rows.end; y++) {
        NkSpan rows = nk_window_input(call, 0, (NkSpan){y, y + 1});
        for (ready = nk_max(ready, rows.begin);
             ready < nk_min(rows.end, ring.height) && row->in_width; ready++)
            nk_repeat_channels(nk_image_row(&ring, ready),
                               nk_image_row(&band->in, ready) + columns.begin * band->in.pixel,
                               &band->in, row->in_width, plan->factor);
        nk_depthwise_aim(row, call, &ring, y);
        row->out = nk_image_row(&band->out, y) + pixels.begin * row->out_pixel;
        nk_depthwise_row(row);
        nk_finish_pixels(call, band, y, pixels, band->channels);
    }
}

static void nk_depthwise_band(const NkCall *call, const NkBand *band) {
    const NkPlan *plan = &call->layer->plan;
    const NkWindow *window = &call->layer->attributes.window;
    NkDepthwiseRow row;
    row.bias = call->packed,
    row.panel_stride = (1 + (ptrdiff_t)window->size[0] * window->size[1]) * NK_PANEL;
    row.in_width = band->in.width, row.in_pixel = band->in.pixel,
    row.left = nk_padding(call, 1).begin;
    row.out_width = band->out.width, row.out_pixel = band->out.pixel, row.channels = band->channels;
    row.width = window->size[1], row.stride = window->stride[1], row.dilation = window->dilation[1];
    row.low = plan->low, row.high = plan->high;
    if (NK_BUILDS_PART(MULTIPLIERS) && plan->factor > 1) {
        for (ptrdiff_t x = 0; x < band->out.width; x += plan->block[1])
            nk_depthwise_multiplied(call, band, &row,
                                    (NkSpan){x, nk_min(x + plan->block[1], band->out.width)});
        return;
    }
    for (ptrdiff_t y = band->rows.begin; y < band->rows.end; y++) {
        nk_depthwise_aim(&row, call, &band->in, y);
        row.out = nk_image_row(&band->out, y);
        nk_depthwise_row(&row);
        nk_finish_pixels(call, band, y, (NkSpan){0, band->out.width}, band->channels);
    }
}

static NkOutcome nk_run_depthwise(const NkCall *call, const NkWorker *worker) {
    return nk_for_bands(call, worker, 1, nk_shares_channels(call, worker) ? NK_PANEL : 0,
                        nk_depthwise_band);
}

#endif
