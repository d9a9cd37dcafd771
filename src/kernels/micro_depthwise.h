/* Depthwise convolution of bytes on a microcontroller. Each tap is a pointer, to the input or to a
 * pixel of padding. Scratch: a block of sums, the taps of each of its pixels, and that padding. */
#ifndef NK_KERNELS_MICRO_DEPTHWISE_H
#define NK_KERNELS_MICRO_DEPTHWISE_H

#include "kernels/micro_sink.h"

typedef struct NkMicroFilter {
    NkMicroWindow window;
    NkMicroSink sink;
    const NkWindow *shape;
    const NkImage *in;
    const uint8_t *padding;
    ptrdiff_t top;
} NkMicroFilter;

/* Returns whether none is padding. */
NK_SHARED bool nk_aim_taps(const NkMicroFilter *f, const uint8_t **taps, ptrdiff_t left) {
    const NkWindow *shape = f->shape;
    const NkImage *in = f->in;
    const ptrdiff_t across = shape->dilation[1], right = left + shape->size[1] * across;
    bool inside = left >= 0 && right - across < in->width;
    for (ptrdiff_t i = 0, y = f->top; i < shape->size[0]; i++, y += shape->dilation[0]) {
        const size_t width = (size_t)y < (size_t)in->height ? (size_t)in->width : 0;
        const uint8_t *row = nk_byte_row(in, width ? y : 0);
        for (ptrdiff_t x = left; x != right; x += across)
            *taps++ = (size_t)x < width ? row + x * in->pixel : f->padding;
        inside &= width != 0;
    }
    return inside;
}

NK_INLINE void nk_filter_span(int32_t *sums, const NkMicroWindow *given, ptrdiff_t offset,
                              NkSpan channels, const ptrdiff_t taps, const bool wide,
                              const bool is_signed) {
    const NkMicroWindow w = *given;
    const char *weights = (const char *)w.weights + channels.begin * (wide ? 2 * taps : 1);
    const ptrdiff_t end = offset + channels.end;
    for (offset += channels.begin; offset != end;
         offset += NK_FILTER_WIDTH, sums += NK_FILTER_WIDTH) {
        NK_KEEP_ORDER(offset); // or each tap gets a pointer of its own
        nk_filter_channels(sums, &w, offset, &weights, taps, wide, is_signed);
    }
}

NK_SHARED void nk_filter_pixel(int32_t *sums, const NkMicroWindow *w, ptrdiff_t offset,
                               ptrdiff_t first, ptrdiff_t end) {
    const NkSpan channels = {first, end};
    if (NK_MICRO_BUILDS(UNROLLED) && NK_MICRO_HAS(w->form, WIDE) &&
        NK_MICRO_HAS(w->form, UNSIGNED) && w->count == 9) {
        nk_filter_span(sums, w, offset, channels, 9, true, false);
        return;
    }
    NK_UNROLL
    for (int i = 0; i < 4; i++)
        if ((i & 1 ? NK_MICRO_HAS(w->form, WIDE) : NK_MICRO_HAS(w->form, ROWS)) &&
            (i & 2 ? NK_MICRO_HAS(w->form, SIGNED) : NK_MICRO_HAS(w->form, UNSIGNED)))
            nk_filter_span(sums, w, offset, channels, w->count, i & 1, i & 2);
}

NK_SHARED int32_t nk_filter_one(const NkMicroFilter *f, ptrdiff_t offset, ptrdiff_t c) {
    const NkMicroWindow *w = &f->window;
    const int flip = nk_micro_flip(w->form),
              zero = NK_MICRO_HAS(w->form, WEIGHT_ZEROS) ? f->sink.zeros[c] : 0;
    uint32_t sum = 0;
    for (ptrdiff_t tap = 0; tap < w->count; tap++) {
        const int level = w->taps[tap][offset + c] ^ flip;
        sum +=
            (uint32_t)(NK_MICRO_HAS(w->form, WIDE)
                           ? (level - flip) *
                                 ((const int16_t *)
                                      w->weights)[nk_wide_place(NK_FILTER_WIDTH, c, tap, w->count)]
                           : (level - w->zero) *
                                 (((const int8_t *)w->weights)[tap * w->channels + c] - zero));
    }
    return (int32_t)sum;
}

/* Each pixel has its taps, and how far past them its inputs are. */
typedef struct NkAim {
    const uint8_t **taps;
    ptrdiff_t offset;
} NkAim;

NK_INLINE void nk_filter_block(NkMicroFilter *f, const NkAim *aims, int pixels, int32_t *sums,
                               uint8_t *out) {
    const ptrdiff_t channels = f->window.channels;
    for (ptrdiff_t c = 0; c < channels; c += NK_MICRO_CHANNELS) {
        const ptrdiff_t end = nk_min(c + NK_MICRO_CHANNELS, channels),
                        whole =
                            NK_MICRO_HAS(f->window.form, WEIGHT_ZEROS) ? c : end & -NK_FILTER_WIDTH;
        for (int i = 0; i < pixels; i++) {
            int32_t *row = sums + i * NK_MICRO_CHANNELS;
            f->window.taps = aims[i].taps;
            nk_filter_pixel(row, &f->window, aims[i].offset, c, whole);
            for (ptrdiff_t rest = whole; rest < end; rest++)
                row[rest - c] = nk_filter_one(f, aims[i].offset, rest);
        }
        nk_micro_drain(&f->sink, sums, out, (NkSpan){c, end}, pixels);
    }
}

/* Windows that have no padding follow each other along a row, so they share the first one's taps.
 */
NK_INLINE void nk_filter_row(NkMicroFilter *f, const NkBand *band, uint8_t *out, ptrdiff_t left,
                             const uint8_t **lists) {
    const ptrdiff_t stride = f->shape->stride[1], last = f->in->width - nk_reach(f->shape, 1);
    NkAim aims[NK_MICRO_PIXELS], shared = {NULL, 0};
    for (ptrdiff_t x = 0, pixels, turn = 0; x < band->out.width; x += pixels) {
        pixels = nk_micro_pixels(band->out.width - x);
        for (int i = 0; i < pixels; i++, left += stride) {
            if (shared.taps && left <= last) {
                shared.offset += stride * f->in->pixel, aims[i] = shared;
                continue;
            }
            aims[i] = (NkAim){lists + turn * f->window.count, 0};
            turn = turn == NK_MICRO_PIXELS - 1 ? 0 : turn + 1;
            if (nk_aim_taps(f, aims[i].taps, left)) shared = aims[i];
        }
        nk_filter_block(f, aims, (int)pixels, band->scratch, out + x * f->sink.pixel);
    }
}

static void nk_micro_depthwise_band(const NkCall *call, const NkBand *band) {
    const NkPlan *plan = &call->layer->plan;
    uint8_t *scratch = band->scratch;
    NkMicroFilter f;
    nk_open_sink(&f.sink, call);
    f.window = (NkMicroWindow){NULL,
                               nk_count(call->axes[2], 2),
                               band->out.channels,
                               f.sink.weights,
                               plan->form,
                               *(const uint8_t *)call->data[NK_BYTE_ZERO]};
    f.shape = &call->layer->attributes.window, f.in = &band->in,
    f.padding = scratch + plan->block[1];
    if (plan->factor) nk_fill_padding(call, scratch + plan->block[1], band->out.channels);
    for (ptrdiff_t y = band->rows.begin; y < band->rows.end; y++) {
        f.top = y * f.shape->stride[0] - nk_padding(call, 0).begin;
        nk_filter_row(&f, band,
                      nk_element(call, 0) == NK_I32 ? (uint8_t *)nk_image_row(&band->out, y)
                                                    : nk_byte_row(&band->out, y),
                      -nk_padding(call, 1).begin, (const uint8_t **)(scratch + plan->block[0]));
        if (NK_MICRO_HAS(plan->form, FINISHES)) nk_micro_finish(call, band, y);
    }
}

static NkOutcome nk_run_micro_depthwise(const NkCall *call, const NkWorker *worker) {
    return nk_for_micro_bands(call, worker, nk_micro_depthwise_band);
}

#endif
