/* Depthwise convolution of bytes.
 * Packed: the rows of byte_shape.h, then a row of quads for each tap across and each three down.
 * Weights with zeros come as `plan.factor` parts that add up. */
#ifndef NK_KERNELS_BYTE_DEPTHWISE_H
#define NK_KERNELS_BYTE_DEPTHWISE_H

#include "kernels/byte_quads.h"
#include "kernels/byte_sink.h"

/* Whether to build the tiles that keep many weights in registers. */
#define NK_ROOMY (NK_REGISTERS > 16 && !NK_FOR_SIZE)

NK_INLINE vi nk_taps_at(const NkSink *sink, ptrdiff_t quad, ptrdiff_t column) {
    return nk_packed_at(sink, nk_packed_rows(sink->call->layer->plan.form) + quad, column);
}

/* Four vectors that narrow into one. Each has its own channels and pixel, so that any number of
 * channels fills them. */
typedef struct NkSlots {
    vi bias[4], weights[4][3];
    NkScaler scalers[4];
    const uint8_t *quads[4];
} NkSlots;

NK_INLINE vi nk_slot_levels(const NkSlots *slots, const uint8_t *const *quads, ptrdiff_t at,
                            ptrdiff_t tap, const NkNarrowing *narrowing, const int method,
                            const bool plain) {
    vi four[4];
    NK_UNROLL
    for (int s = 0; s < 4; s++) four[s] = slots->bias[s];
    NK_UNROLL
    for (int i = 0; i < 3; i++, at += tap) {
        NK_OPAQUE(at);
        NK_UNROLL
        for (int s = 0; s < 4; s++)
            four[s] = vi_dot(four[s], vi_load(quads[s] + at), slots->weights[s][i], true);
    }
    return nk_levels_of(four, 4, slots->scalers, narrowing, 4, method, plain);
}

/* The slots recur every so many pixels, a unit, and they start `at` bytes into each. */
NK_INLINE void nk_slide_slots(const NkQuads *q, const NkBand *band, const NkSink *sink,
                              NkSlots *slots, ptrdiff_t pixels, ptrdiff_t at, const int method,
                              const bool plain) {
    const NkNarrowing narrowing = nk_narrowing_of(sink);
    const ptrdiff_t channels = nk_length(q->channels), tap = q->tap, step = pixels * q->step;
    const ptrdiff_t unit = pixels * channels, n = nk_min(unit - at, NK_BYTES),
                    stride = pixels * sink->stride;
    const ptrdiff_t bytes = nk_length(q->pixels) * channels - at,
                    start = q->pixels.begin * sink->stride + q->channels.begin + at;
    for (ptrdiff_t first = q->rows.begin; first < q->rows.begin + q->rows_per_line; first++) {
        for (ptrdiff_t y = first, line = 0; y < q->rows.end;
             y += q->rows_per_line, line += q->line) {
            uint8_t *out = nk_byte_row(&band->out, y) + start;
            ptrdiff_t left = bytes, in = line;
            for (; left >= NK_BYTES && n == NK_BYTES; left -= unit, in += step, out += stride)
                vi_store(out,
                         nk_slot_levels(slots, slots->quads, in, tap, &narrowing, method, plain));
            for (; left > 0; left -= unit, in += step, out += stride) {
                const uint8_t *present[4]; // the last unit may lack some of the pixels
                NK_UNROLL
                for (int s = 0; s < 4; s++)
                    present[s] = left > s * NK_LANES ? slots->quads[s] : slots->quads[0];
                vb_store_n(out, nk_slot_levels(slots, present, in, tap, &narrowing, method, plain),
                           nk_min(n, left));
            }
        }
        NK_UNROLL
        for (int i = 0; i < 12; i++)
            slots->weights[i / 3][i % 3] = nk_next_row_weights(slots->weights[i / 3][i % 3]);
    }
}

/* How many pixels make whole vectors, if the output is dense and no slot straddles a gap. */
NK_INLINE ptrdiff_t nk_unit_pixels(const NkQuads *q, const NkSink *sink) {
    enum { MOST = 8 };
    const ptrdiff_t channels = nk_length(q->channels);
    if (sink->stride != channels || (q->step != q->pixel && channels % NK_LANES)) return 1;
    return nk_min(nk_min(NK_BYTES / nk_min(channels & -channels, NK_BYTES),
                         nk_max(MOST, NK_BYTES / channels)),
                  nk_length(q->pixels));
}

/* A window of one quad by three, which is scaled in registers. */
NK_INLINE void nk_scale_quads(const NkQuads *q, const NkBand *band, const NkSink *sink,
                              const int method, const bool plain) {
    const ptrdiff_t channels = nk_length(q->channels), pixels = nk_unit_pixels(q, sink);
    for (ptrdiff_t at = 0, c = 0, pixel = 0; at < pixels * channels; at += NK_BYTES) {
        NkSlots slots;
        NK_UNROLL
        for (int s = 0; s < 4; s++) {
            const ptrdiff_t column = q->channels.begin + c;
            slots.quads[s] = q->data + (pixel < pixels ? pixel * q->step + 4 * c : 0);
            slots.bias[s] = nk_first_sums(sink, column),
            slots.scalers[s] = nk_scaler_at(sink, column);
            NK_UNROLL
            for (int i = 0; i < 3; i++) slots.weights[s][i] = nk_taps_at(sink, i, column);
            for (c += NK_LANES; c >= channels; c -= channels) pixel++;
        }
        nk_slide_slots(q, band, sink, &slots, pixels, at, method, plain);
    }
}

#define NK_ROW(name, method, plain, unused)                                                        \
    static void nk_scale_quads_##name(const NkQuads *q, const NkBand *band, const NkSink *sink) {  \
        if (NK_BUILDS_DOTS && NK_ROOMY && NK_BUILDS_KIND(name))                                    \
            nk_scale_quads(q, band, sink, method, plain);                                          \
    }
NK_LEVEL_KINDS(NK_ROW, )
#undef NK_ROW

/* One vector of channels in a block, whose sums are `vectors` apart. */
typedef struct NkSlider {
    const NkQuads *q;
    const NkSink *sink;
    vi *sums;
    ptrdiff_t column, vectors;
} NkSlider;

/* Adds `down` by `across` quads from `first` on. Unless it is the start, sums hold the others. */
NK_INLINE void nk_slide_quads(const NkSlider *slider, ptrdiff_t first, const bool starts,
                              const int down, const int across, const int outputs,
                              const bool extended) {
    const NkQuads q = *slider->q;
    const ptrdiff_t vectors = slider->vectors, count = nk_length(q.pixels) * vectors,
                    layer = q.down > 1 ? q.layer : 0;
    const vi bias = nk_first_sums(slider->sink, slider->column);
    const uint8_t *line = q.data + 4 * (slider->column - q.channels.begin);
    if (!starts) line += first / q.across % q.down * q.layer + first % q.across * q.tap;
    vi weights[10], *sums = slider->sums;
    NK_UNROLL
    for (int i = 0; i < down * across; i++)
        weights[i] = nk_taps_at(slider->sink, first + i, slider->column);
    for (ptrdiff_t y = q.rows.begin; y < q.rows.end;
         y += outputs, line += q.line, sums += (outputs - 1) * count) {
        const uint8_t *in = line;
        for (const vi *end = sums + count; sums < end; sums += vectors, in += q.step) {
            vi upper = starts ? bias : sums[0], lower = starts || outputs == 1 ? bias : sums[count];
            NK_UNROLL
            for (int i = 0; i < down * across; i++) {
                vi x = vi_load(in + i / across * layer + i % across * q.tap);
                upper = vi_dot(upper, x, weights[i], extended);
                if (outputs == 2)
                    lower = vi_dot(lower, x, nk_next_row_weights(weights[i]), extended);
            }
            sums[0] = upper;
            if (outputs == 2) sums[count] = lower;
        }
    }
}

NK_INLINE void nk_slide_window(const NkSlider *slider, const int outputs, const bool extended) {
    const NkQuads *q = slider->q;
    const ptrdiff_t quads = q->parts * q->down * q->across;
    const bool is_roomy = NK_ROOMY && extended;
    ptrdiff_t done = is_roomy && quads == 2 * q->across && (quads == 10 || quads == 6) ? quads
                     : q->across >= 3                                                  ? 3
                                                                                       : 1;
    if (is_roomy && done == 10)
        nk_slide_quads(slider, 0, true, 2, 5, outputs, extended);
    else if (is_roomy && done == 6)
        nk_slide_quads(slider, 0, true, 2, 3, outputs, extended);
    else if (done == 3)
        nk_slide_quads(slider, 0, true, 1, 3, outputs, extended);
    else
        nk_slide_quads(slider, 0, true, 1, 1, outputs, extended);
    while (done < quads)
        if (q->across - done % q->across >= 3)
            nk_slide_quads(slider, done, false, 1, 3, outputs, extended), done += 3;
        else
            nk_slide_quads(slider, done++, false, 1, 1, outputs, extended);
}

NK_SHARED void nk_sum_quads(const NkSlider *slider, bool extended) {
    const bool paired = slider->q->rows_per_line == 2;
    if (NK_BUILDS_DOTS && extended)
        paired ? nk_slide_window(slider, 2, true) : nk_slide_window(slider, 1, true);
    else
        paired ? nk_slide_window(slider, 2, false) : nk_slide_window(slider, 1, false);
}

/* Any window, through the buffer. */
static void nk_drain_quads(const NkQuads *q, const NkBand *band, NkSink *sink, bool extended) {
    vi sums[2 * NK_BUFFERED];
    const ptrdiff_t width = nk_length(q->pixels);
    const ptrdiff_t together =
        width == band->out.width && nk_rows_adjoin(sink->call, band) ? nk_length(q->rows) : 1;
    for (NkSpan strip = {0, q->channels.begin}; strip.end < q->channels.end;) {
        strip = (NkSpan){strip.end, nk_min(strip.end + NK_BYTES, q->channels.end)};
        const ptrdiff_t vectors = nk_div_up(nk_length(strip), NK_LANES);
        for (ptrdiff_t v = 0; v < vectors; v++)
            nk_sum_quads(&(NkSlider){q, sink, sums + v, strip.begin + v * NK_LANES, vectors},
                         extended);
        for (ptrdiff_t i = 0; i < nk_length(q->rows); i += together) {
            nk_aim_sink(sink, band, q->rows.begin + i);
            sink->drains[vectors - 1](sink, sums + i * width * vectors,
                                      (NkSpan){q->pixels.begin, q->pixels.begin + together * width},
                                      strip, strip.begin);
        }
    }
}

/* Takes a range of pixels and channels down the band. */
static void nk_byte_depthwise_column(const NkBand *band, NkSink *sink, NkQuads *q,
                                     ptrdiff_t most_sums) {
#define NK_ROW(name, ...) nk_scale_quads_##name,
    static void (*const scale_quads[])(const NkQuads *, const NkBand *,
                                       const NkSink *) = {NK_LEVEL_KINDS(NK_ROW, )};
#undef NK_ROW
    const NkCall *call = sink->call;
    ptrdiff_t rows =
        (call->layer->plan.worker_scratch - NK_QUADS_OVERRUN) / q->line * q->rows_per_line;
    if (most_sums) rows = nk_min(rows, most_sums / 2 / nk_length(q->pixels) * 2);
    for (ptrdiff_t y = band->rows.begin; y < band->rows.end; y += rows) {
        q->rows = (NkSpan){y, nk_min(y + rows, band->rows.end)};
        nk_gather_quads(call, &band->in, q);
        if (most_sums)
            nk_drain_quads(q, band, sink, nk_cpu_has_dots());
        else
            scale_quads[sink->kind](q, band, sink);
    }
}

static void nk_byte_depthwise_band(const NkCall *call, const NkBand *band) {
    const NkPlan *plan = &call->layer->plan;
    const NkWindow *window = &call->layer->attributes.window;
    NkSink sink = nk_sink(call, band, nk_depthwise_columns(band->out.channels));
    NkQuads q = {band->scratch, .down = nk_quads_down(window), .across = window->size[1],
                 .parts = plan->factor, .rows_per_line = nk_rows_per_quad(window)};
    const bool in_registers = NK_ROOMY && q.across == 3 && q.down * q.parts == 1 &&
                              sink.kind < NK_KIND_SUMS && nk_cpu_has_dots();
    for (ptrdiff_t c = band->channels.begin; c < band->channels.end; c += plan->block[0]) {
        q.channels = (NkSpan){c, nk_min(c + plan->block[0], band->channels.end)};
        q.pixel = 4 * nk_length(q.channels);
        q.step = window->stride[1] * q.pixel, q.tap = window->dilation[1] * q.pixel;
        const ptrdiff_t most_sums =
            in_registers ? 0
                         : 2 * NK_BUFFERED / nk_min(nk_div_up(nk_length(q.channels), NK_LANES), 4);
        const ptrdiff_t width = most_sums ? nk_min(plan->block[1], most_sums / 2) : plan->block[1];
        for (ptrdiff_t x = 0; x < band->out.width; x += width) {
            q.pixels = (NkSpan){x, nk_min(x + width, band->out.width)};
            q.columns = nk_window_input(call, 1, q.pixels);
            q.layer = nk_length(q.columns) * q.pixel, q.line = q.down * q.layer;
            nk_byte_depthwise_column(band, &sink, &q, most_sums);
        }
    }
    const ptrdiff_t together = nk_rows_adjoin(call, band) ? nk_length(band->rows) : 1;
    for (ptrdiff_t y = band->rows.begin; y < band->rows.end; y += together)
        nk_finish_block(call, band, y, (NkSpan){0, together * band->out.width}, band->channels);
}

static NkOutcome nk_run_byte_depthwise(const NkCall *call, const NkWorker *worker) {
    return nk_for_bands(call, worker, 2, nk_shares_channels(call, worker) ? NK_BYTES : 0,
                        nk_byte_depthwise_band);
}

#endif
