/* Depthwise convolution of bytes. Four rows of the input are interleaved into scratch, so that a
 * dot product takes a column of three taps in each channel. The same quads serve the next row of
 * output, with the weights one byte along. Packed: the rows of byte_shape.h, then for each panel of
 * channels a quad of weights for each tap across and each three down. Weights with zeros come as
 * `plan.factor` parts that add up. */
#ifndef NK_KERNELS_BYTE_DEPTHWISE_H
#define NK_KERNELS_BYTE_DEPTHWISE_H

#include "kernels/byte_patches.h"
#include "kernels/byte_sink.h"

/* A block of pixels and channels. Its quads are [down][column][channel], and distances in bytes. */
typedef struct NkQuads {
    uint8_t *data;
    ptrdiff_t pixel, layer, step, tap;
    ptrdiff_t down, across, parts;
    NkSpan columns, channels, pixels;
} NkQuads;

/* Takes the rows under outputs from y, for the columns inside the image. */
static void nk_gather_quads(const NkCall *call, const NkImage *in, const NkQuads *block,
                            ptrdiff_t y, int outputs) {
    const NkQuads q = *block;
    const NkWindow *window = &call->layer->attributes.window;
    const ptrdiff_t top = nk_window_input(call, 0, (NkSpan){y, y + 1}).begin, pixel = in->pixel;
    const ptrdiff_t first = nk_max(q.columns.begin, 0),
                    count = nk_min(q.columns.end, in->width) - first,
                    channels = nk_length(q.channels);
    const vi flip = vb_set(nk_dot_flip(call));
    uint8_t padding[NK_BYTES];
    vi_store(padding, vb_set(nk_padding_byte(call)));
    for (ptrdiff_t i = 0; i < q.down && count > 0; i++) {
        NkStreams rows;
        for (int j = 0; j < 4; j++) {
            const ptrdiff_t tap = i * NK_QUAD_TAPS + j, at = top + tap * window->dilation[0];
            const bool is_read = at >= 0 && at < in->height && j < NK_QUAD_TAPS + outputs - 1 &&
                                 tap < window->size[0] + outputs - 1;
            rows.data[j] =
                is_read ? nk_byte_row(in, at) + first * pixel + q.channels.begin : padding;
            rows.masks[j] = -(ptrdiff_t)is_read;
        }
        uint8_t *to = q.data + i * q.layer + (first - q.columns.begin) * q.pixel;
        const bool is_dense = pixel == channels && q.pixel == 4 * channels;
        const ptrdiff_t run = is_dense ? count * channels : channels;
        for (ptrdiff_t x = 0; x < (is_dense ? 1 : count); x++, to += q.pixel)
            nk_interleave_bytes(to, &rows, (NkSpan){x * pixel, x * pixel + run}, flip);
    }
}

NK_INLINE vi nk_next_row_weights(vi weights) { return (vi)((vu)weights << 8); }

/* Adds `down` by `across` quads into the sums of one vector of channels, which are `vectors` apart.
 * With no bias they add to what is there. */
NK_INLINE void nk_slide_quads(const NkQuads *q, const uint8_t *in, const int8_t *packed,
                              const vi *bias, vi *sums, ptrdiff_t vectors, const int down,
                              const int across, const int outputs, const bool extended) {
    const ptrdiff_t count = nk_length(q->pixels) * vectors, layer = q->layer, tap = q->tap,
                    step = q->step;
    const vi first = bias ? *bias : vi_set(0);
    vi weights[10];
    NK_UNROLL
    for (int i = 0; i < down * across; i++) weights[i] = vi_load(packed + i * 4 * NK_PANEL);
    for (const vi *end = sums + count; sums < end; sums += vectors, in += step) {
        vi upper = bias ? first : sums[0], lower = bias || outputs == 1 ? first : sums[count];
        NK_UNROLL
        for (int i = 0; i < down * across; i++) {
            vi x = vi_load(in + i / across * layer + i % across * tap);
            upper = vi_dot(upper, x, weights[i], extended);
            if (outputs == 2) lower = vi_dot(lower, x, nk_next_row_weights(weights[i]), extended);
        }
        sums[0] = upper;
        if (outputs == 2) sums[count] = lower;
    }
}

/* Any window, a few taps at a time. */
NK_INLINE void nk_slide_any_quads(const NkQuads *q, const uint8_t *in, const int8_t *packed,
                                  const vi *bias, vi *sums, ptrdiff_t vectors, const int outputs,
                                  const bool extended) {
    for (ptrdiff_t i = 0; i < nk_length(q->pixels) * outputs; i++) sums[i * vectors] = *bias;
    for (ptrdiff_t i = 0; i < q->parts * q->down; i++)
        for (ptrdiff_t x = 0, now; x < q->across; x += now, packed += now * 4 * NK_PANEL) {
            const uint8_t *at = in + i % q->down * q->layer + x * q->tap;
            now = q->across - x >= 3 ? 3 : 1;
            if (now == 3)
                nk_slide_quads(q, at, packed, NULL, sums, vectors, 1, 3, outputs, extended);
            else
                nk_slide_quads(q, at, packed, NULL, sums, vectors, 1, 1, outputs, extended);
        }
}

NK_INLINE void nk_sum_strip(const NkQuads *q, const NkSink *sink, NkSpan channels, vi *sums,
                            const int outputs, const bool extended) {
    const ptrdiff_t vectors = nk_div_up(nk_length(channels), NK_LANES),
                    taps = q->parts * q->down * q->across;
    const int8_t *panels =
        (const int8_t *)(sink->packed +
                         nk_packed_rows(sink->call->layer->plan.form) * sink->packed_row);
    for (size_t c = (size_t)channels.begin; c < (size_t)channels.end; c += NK_LANES, sums++) {
        const int8_t *packed = panels + (c / NK_PANEL * (size_t)taps * NK_PANEL + c % NK_PANEL) * 4;
        const uint8_t *in = q->data + 4 * ((ptrdiff_t)c - q->channels.begin);
        const vi bias = nk_first_sums(sink, (ptrdiff_t)c);
        if (taps == 3 && q->across == 3)
            nk_slide_quads(q, in, packed, &bias, sums, vectors, 1, 3, outputs, extended);
        else if (NK_REGISTERS > 16 && extended && taps == 10 && q->across == 5 && q->down == 2)
            nk_slide_quads(q, in, packed, &bias, sums, vectors, 2, 5, outputs, extended);
        else
            nk_slide_any_quads(q, in, packed, &bias, sums, vectors, outputs, extended);
    }
}

NK_SHARED void nk_sum_quads(const NkQuads *q, const NkSink *sink, NkSpan channels, vi *sums,
                            int outputs, bool extended) {
    if (NK_BUILDS_DOTS && extended)
        outputs == 2 ? nk_sum_strip(q, sink, channels, sums, 2, true)
                     : nk_sum_strip(q, sink, channels, sums, 1, true);
    else
        outputs == 2 ? nk_sum_strip(q, sink, channels, sums, 2, false)
                     : nk_sum_strip(q, sink, channels, sums, 1, false);
}

static void nk_byte_depthwise_block(const NkBand *band, NkSink *sink, const NkQuads *q) {
    const NkCall *call = sink->call;
    const NkWindow *window = &call->layer->attributes.window;
    const bool extended = nk_cpu_has_dots();
    const vi padding = vb_set(nk_padding_byte(call) ^ nk_dot_flip(call));
    const ptrdiff_t left = nk_min(nk_max(-q->columns.begin, 0) * q->pixel, q->layer),
                    right = nk_min(nk_max(q->columns.end - band->in.width, 0) * q->pixel, q->layer);
    vi sums[NK_BUFFERED];
    for (ptrdiff_t i = 0; i < q->down; i++) {
        nk_fill_bytes(q->data + i * q->layer, padding, left);
        nk_fill_bytes(q->data + (i + 1) * q->layer - right, padding, right);
    }
    for (ptrdiff_t y = band->rows.begin; y < band->rows.end;) {
        const int outputs =
            1 + (window->stride[0] == window->dilation[0] && y + 1 < band->rows.end);
        nk_gather_quads(call, &band->in, q, y, outputs);
        for (NkSpan strip = {0, q->channels.begin}; strip.end < q->channels.end;) {
            strip = (NkSpan){strip.end, nk_min(strip.end + NK_BYTES, q->channels.end)};
            const ptrdiff_t vectors = nk_div_up(nk_length(strip), NK_LANES);
            nk_sum_quads(q, sink, strip, sums, outputs, extended);
            for (int i = 0; i < outputs; i++) {
                nk_aim_sink(sink, band, y + i);
                sink->drains[vectors - 1](sink, sums + i * vectors * nk_length(q->pixels),
                                          q->pixels, strip, strip.begin);
            }
        }
        for (int i = 0; i < outputs; i++) nk_finish_block(call, band, y++, q->pixels, q->channels);
    }
}

static void nk_byte_depthwise_band(const NkCall *call, const NkBand *band) {
    const NkPlan *plan = &call->layer->plan;
    const NkWindow *window = &call->layer->attributes.window;
    NkSink sink = nk_sink(call, band, nk_round_up(band->out.channels, NK_PANEL));
    NkQuads q = {band->scratch, .down = nk_quads_down(window), .across = window->size[1],
                 .parts = plan->factor};
    for (ptrdiff_t c = band->channels.begin; c < band->channels.end; c += plan->block[0]) {
        q.channels = (NkSpan){c, nk_min(c + plan->block[0], band->channels.end)};
        q.pixel = 4 * nk_length(q.channels);
        q.step = window->stride[1] * q.pixel, q.tap = window->dilation[1] * q.pixel;
        const ptrdiff_t vectors = nk_min(nk_div_up(nk_length(q.channels), NK_LANES), 4);
        const ptrdiff_t width =
            nk_even_block(band->out.width, nk_min(plan->block[1], NK_BUFFERED / 2 / vectors));
        for (ptrdiff_t x = 0; x < band->out.width; x += width) {
            q.pixels = (NkSpan){x, nk_min(x + width, band->out.width)};
            q.columns = nk_window_input(call, 1, q.pixels),
            q.layer = nk_length(q.columns) * q.pixel;
            nk_byte_depthwise_block(band, &sink, &q);
        }
    }
}

static NkOutcome nk_run_byte_depthwise(const NkCall *call, const NkWorker *worker) {
    return nk_for_bands(call, worker, 2, nk_shares_channels(call, worker) ? NK_BYTES : 0,
                        nk_byte_depthwise_band);
}

#endif
