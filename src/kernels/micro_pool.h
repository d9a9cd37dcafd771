/* Max and average pooling of levels, as byte_pool.h defines them. A byte_total takes a band of its
 * input's rows, not of its output's, and keeps what it has seen in its last operand. */
#ifndef NK_KERNELS_MICRO_POOL_H
#define NK_KERNELS_MICRO_POOL_H

#include "kernels/micro_scale.h"

NK_SHARED void nk_pool_pixel(const NkCall *call, int32_t *totals, const uint8_t *x,
                             ptrdiff_t count) {
    const int flip = nk_sign_flip(call, 1);
    if (call->layer->attributes.window.pooling == NK_POOL_MAX)
        for (ptrdiff_t c = 0; c < count; c++) totals[c] = (int32_t)nk_max(totals[c], x[c] ^ flip);
    else
        for (ptrdiff_t c = 0; c < count; c++)
            totals[c] = (int32_t)((uint32_t)totals[c] + (x[c] ^ flip));
}

/* The totals are of `seen` taps, and a mean divides by `taps`. */
NK_SHARED void nk_finish_pool(const NkCall *call, uint8_t *out, const int32_t *totals,
                              ptrdiff_t count, ptrdiff_t seen, ptrdiff_t taps) {
    const NkByteLayer *layer = &call->layer->attributes.bytes;
    const uint32_t zeros = (uint32_t)layer->input_zero * (uint32_t)seen;
    const int32_t divisor = (int32_t)nk_max((int32_t)taps, 1);
    NkSoftFloat share = {0, 0};
    if (NK_MICRO_BUILDS(AS_FLOAT) && layer->scaling.method == NK_SCALE_FLOAT)
        share = nk_soft_quotient(nk_soft_float(nk_scale_bits(&layer->scaling)), divisor);
    for (ptrdiff_t c = 0; c < count; c++) {
        int level = totals[c];
        if (layer->window.pooling != NK_POOL_MAX)
            level = nk_level_of(
                nk_mean_of((int32_t)((uint32_t)level - zeros), divisor, &layer->scaling, share),
                &layer->scaling);
        out[c] = (uint8_t)(level ^ nk_sign_flip(call, 0));
    }
}

NK_INLINE void nk_total_rows(const NkCall *call, const NkBand *band) {
    int32_t *totals = (int32_t *)call->data[2];
    const NkImage *in = &band->in;
    if (!band->rows.begin) memset(totals, 0, (size_t)in->channels * sizeof *totals);
    for (ptrdiff_t y = band->rows.begin; y < band->rows.end; y++)
        for (ptrdiff_t x = 0; x < in->width; x++)
            nk_pool_pixel(call, totals, nk_byte_row(in, y) + x * in->pixel, in->channels);
    if (band->rows.end == in->height)
        nk_finish_pool(call, band->out.data, totals, in->channels, in->height * in->width,
                       in->height * in->width);
}

NK_SHARED void nk_pool_window(const NkCall *call, const NkBand *band, ptrdiff_t y, ptrdiff_t x) {
    const NkWindow *window = &call->layer->attributes.window;
    const ptrdiff_t at[] = {y, x}, sizes[] = {band->in.height, band->in.width};
    ptrdiff_t first[2], seen[2], taps = 1;
    for (int axis = 0; axis < 2; axis++) {
        const ptrdiff_t start = at[axis] * window->stride[axis] - nk_padding(call, axis).begin;
        const NkSpan inside = nk_taps_inside(window, axis, start, sizes[axis]);
        first[axis] = start + inside.begin * window->dilation[axis];
        seen[axis] = nk_max(nk_length(inside), 0), taps *= nk_mean_taps(call, axis, at[axis]);
    }
    uint8_t *out = nk_byte_row(&band->out, y) + x * band->out.pixel;
    for (ptrdiff_t c = 0; c < band->out.channels; c += NK_MICRO_CHANNELS) {
        const ptrdiff_t count = nk_min(band->out.channels - c, NK_MICRO_CHANNELS);
        memset(band->scratch, 0, (size_t)count * sizeof(int32_t));
        for (ptrdiff_t i = 0; i < seen[0]; i++) {
            const uint8_t *row = nk_byte_row(&band->in, first[0] + i * window->dilation[0]) + c;
            for (ptrdiff_t j = 0; j < seen[1]; j++)
                nk_pool_pixel(call, band->scratch,
                              row + (first[1] + j * window->dilation[1]) * band->in.pixel, count);
        }
        nk_finish_pool(call, out + c, band->scratch, count, seen[0] * seen[1], taps);
    }
}

static void nk_micro_pool_band(const NkCall *call, const NkBand *band) {
    if (call->layer->operand_count > 2) {
        nk_total_rows(call, band);
        return;
    }
    for (ptrdiff_t y = band->rows.begin; y < band->rows.end; y++)
        for (ptrdiff_t x = 0; x < band->out.width; x++) nk_pool_window(call, band, y, x);
}

static NkOutcome nk_run_micro_pool(const NkCall *call, const NkWorker *worker) {
    return nk_for_bands(call, worker, 1, 0, nk_micro_pool_band);
}

#endif
