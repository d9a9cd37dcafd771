/* Max and average pooling of levels, with vectors along the channels. With no method of scaling, a
 * mean's ties go away from the input's zero. A fixed multiplier includes the division. */
#ifndef NK_KERNELS_BYTE_POOL_H
#define NK_KERNELS_BYTE_POOL_H

#include "kernels/byte_scaling.h"

/* The taps of one window that are inside the image. */
typedef struct NkBytePatch {
    const NkImage *in;
    ptrdiff_t top, rows, row_step, left, columns, column_step;
    int flip;
} NkBytePatch;

NK_INLINE const uint8_t *nk_patch_row(const NkBytePatch *patch, ptrdiff_t i, ptrdiff_t channel) {
    return nk_byte_row(patch->in, patch->top + i * patch->row_step) + patch->left + channel;
}

NK_INLINE vi nk_largest_levels(const NkBytePatch *patch, ptrdiff_t channel, ptrdiff_t n) {
    vi largest = vi_set(0), flip = vb_set(patch->flip);
    for (ptrdiff_t i = 0; i < patch->rows; i++) {
        const uint8_t *row = nk_patch_row(patch, i, channel);
        for (ptrdiff_t j = 0; j < patch->columns; j++)
            largest = vb_max(largest, vb_load_n(row + j * patch->column_step, n) ^ flip);
    }
    return largest;
}

/* Even and odd bytes add up as pairs of 16 bits, for as long as those cannot overflow. */
NK_INLINE void nk_total_levels(vi *four, const NkBytePatch *patch, ptrdiff_t channel, ptrdiff_t n) {
    enum { MOST_TERMS = 256 };
    const vi flip = vb_set(patch->flip);
    vu totals[4] = {0};
    for (ptrdiff_t i = 0; i < patch->rows; i++) {
        const uint8_t *row = nk_patch_row(patch, i, channel);
        for (ptrdiff_t j = 0; j < patch->columns;) {
            vu even = {0}, odd = {0};
            for (ptrdiff_t end = nk_min(j + MOST_TERMS, patch->columns); j < end; j++) {
                vu levels = (vu)(vb_load_n(row + j * patch->column_step, n) ^ flip);
                even += levels & 0x00FF00FF, odd += levels >> 8 & 0x00FF00FF;
            }
            totals[0] += even & 0xFFFF, totals[1] += odd & 0xFFFF;
            totals[2] += even >> 16, totals[3] += odd >> 16;
        }
    }
    memcpy(four, totals, sizeof totals);
}

/* Up to the limit, rounding the reciprocal cannot change a result. */
NK_INLINE vi nk_divide_away(vi x, int32_t count) {
    enum { LIMIT = 2048 };
    vi sign = x >> 31, size = vi_sub(x ^ sign, sign);
    if (count >= LIMIT)
        size = (vi)(((vu)size + (uint32_t)count / 2) / (uint32_t)count);
    else if (count > 1)
        size = vi_fixed_product(size, vi_set(INT32_MAX / count + 1));
    return vi_sub(size ^ sign, sign);
}

NK_INLINE vi nk_mean_levels(const NkByteLayer *layer, const NkBytePatch *patch, ptrdiff_t taps,
                            ptrdiff_t channel, ptrdiff_t n) {
    const NkScaling *scaling = &layer->scaling;
    const vi zeros =
        vi_mul(vi_set(layer->input_zero), vi_set((int32_t)(patch->rows * patch->columns)));
    NkScaler scaler = nk_scaler_of(scaling, NK_SCALE_FIXED);
    if (scaling->method == NK_SCALE_FLOAT)
        scaler.multiplier = vi_set((int32_t)nk_float_bits(scaling->scale / (float)taps));
    vi four[4], levels = vi_set(0);
    nk_total_levels(four, patch, channel, n);
    NK_UNROLL
    for (int i = 0; i < 4; i++) {
        vi x = vi_sub(four[i], zeros);
        x = scaling->method == NK_SCALE_FLOAT   ? nk_scale(x, &scaler, NK_SCALE_FLOAT, false)
            : scaling->method == NK_SCALE_FIXED ? nk_scale(x, &scaler, NK_SCALE_FIXED, false)
                                                : nk_divide_away(x, (int32_t)taps);
        x = vi_min(vi_max(x, vi_set(scaling->low - scaling->zero)),
                   vi_set(scaling->high - scaling->zero));
        levels |= vi_shift_left(x + scaling->zero, vi_set(8 * i));
    }
    return levels;
}

static void nk_byte_pool_band(const NkCall *call, const NkBand *band) {
    const NkByteLayer *layer = &call->layer->attributes.bytes;
    const NkWindow window = layer->window;
    const NkSpan channels = band->channels;
    const vi flip = vb_set(nk_sign_flip(call, 0));
    const bool maximum = window.pooling == NK_POOL_MAX;
    const ptrdiff_t before = nk_padding(call, 1).begin, pixel = band->in.pixel;
    NkBytePatch patch = {&band->in, .row_step = window.dilation[0],
                         .column_step = window.dilation[1] * pixel, .flip = nk_sign_flip(call, 1)};
    for (ptrdiff_t y = band->rows.begin; y < band->rows.end; y++) {
        const ptrdiff_t top = nk_window_input(call, 0, (NkSpan){y, y + 1}).begin;
        const NkSpan down = nk_taps_inside(&window, 0, top, band->in.height);
        uint8_t *out = nk_byte_row(&band->out, y);
        patch.top = top + down.begin * patch.row_step;
        for (ptrdiff_t x = 0; x < band->out.width; x++, out += band->out.pixel) {
            const ptrdiff_t left = x * window.stride[1] - before,
                            taps =
                                maximum ? 1 : nk_mean_taps(call, 0, y) * nk_mean_taps(call, 1, x);
            const NkSpan across = nk_taps_inside(&window, 1, left, band->in.width);
            patch.left = left * pixel + across.begin * patch.column_step;
            patch.columns = nk_length(across);
            patch.rows = patch.columns > 0 ? nk_max(nk_length(down), 0) : 0;
            for (ptrdiff_t c = channels.begin; c < channels.end; c += NK_BYTES) {
                const ptrdiff_t n = nk_min(channels.end - c, NK_BYTES);
                vi levels = maximum ? nk_largest_levels(&patch, c, n)
                                    : nk_mean_levels(layer, &patch, taps, c, n);
                vb_store_n(out + c, levels ^ flip, n);
            }
        }
    }
}

static NkOutcome nk_run_byte_pool(const NkCall *call, const NkWorker *worker) {
    return nk_for_bands(call, worker, 1, nk_count(call->axes[0], 2) < worker->count ? NK_BYTES : 0,
                        nk_byte_pool_band);
}

#endif
