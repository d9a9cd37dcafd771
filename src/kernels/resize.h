/* Nearest, linear and cubic resizing, with vectors along the channels. */
#ifndef NK_KERNELS_RESIZE_H
#define NK_KERNELS_RESIZE_H

#include "kernels/move.h"
#include "kernels/resize_taps.h"

enum { NK_RESIZE_PIXELS = 32 };

NK_INLINE void nk_blend_pixel(const NkResize *resize, const NkBand *band, const NkTaps *down,
                              const NkTaps *across, float *out) {
    for (ptrdiff_t c = band->channels.begin; c < band->channels.end; c += NK_LANES) {
        int lanes = nk_lanes(band->channels.end - c);
        vf sum = vf_set(down->count && across->count ? 0 : resize->outside);
        for (ptrdiff_t i = 0; i < down->count; i++) {
            const float *row = nk_image_row(&band->in, nk_tap_index(down, i)) + c;
            float weight = nk_tap_weight(resize, down, i);
            for (ptrdiff_t j = 0; j < across->count; j++)
                sum = vf_fma(vf_load_n(row + nk_tap_index(across, j) * band->in.pixel, lanes),
                             vf_set(weight * nk_tap_weight(resize, across, j)), sum);
        }
        vf_store_n(out + c, sum, lanes);
    }
}

NK_INLINE void nk_bilinear_pixel(const NkBand *band, const float *upper, const float *lower,
                                 const NkTaps *down, const NkTaps *across, float *out) {
    ptrdiff_t left = nk_tap_index(across, 0) * band->in.pixel,
              right = nk_tap_index(across, 1) * band->in.pixel;
    vf a = vf_set(across->weights[0]), b = vf_set(across->weights[1]);
    vf up = vf_set(down->weights[0]), low = vf_set(down->weights[1]);
    for (ptrdiff_t c = band->channels.begin, end = band->channels.end; c < end; c += NK_LANES) {
        int n = nk_lanes(end - c);
        vf top =
            vf_fma(vf_load_n(upper + left + c, n), a, vf_mul(vf_load_n(upper + right + c, n), b));
        vf bottom =
            vf_fma(vf_load_n(lower + left + c, n), a, vf_mul(vf_load_n(lower + right + c, n), b));
        vf_store_n(out + c, vf_fma(top, up, vf_mul(bottom, low)), n);
    }
}

static void nk_resize_row(const NkCall *call, const NkBand *band, ptrdiff_t y, NkSpan pixels,
                          const NkTaps *across) {
    NkTaps down = nk_resize_taps(call, 0, y);
    const float *upper = nk_image_row(&band->in, nk_tap_index(&down, 0));
    const float *lower = nk_image_row(&band->in, nk_tap_index(&down, 1));
    float *row = nk_image_row(&band->out, y);
    ptrdiff_t first = band->channels.begin;
    for (ptrdiff_t x = pixels.begin; x < pixels.end; x++, across++) {
        float *out = row + x * band->out.pixel;
        if (down.count == 1 && across->count == 1)
            nk_move_floats(out + first, upper + nk_tap_index(across, 0) * band->in.pixel + first,
                           nk_length(band->channels));
        else if (down.count == 2 && across->count == 2)
            nk_bilinear_pixel(band, upper, lower, &down, across, out);
        else
            nk_blend_pixel(&call->layer->attributes.resize, band, &down, across, out);
    }
    nk_finish_pixels(call, band, y, pixels, band->channels);
}

static void nk_resize_band(const NkCall *call, const NkBand *band) {
    NkTaps across[NK_RESIZE_PIXELS];
    for (ptrdiff_t x = 0; x < band->out.width; x += NK_RESIZE_PIXELS) {
        NkSpan pixels = {x, nk_min(x + NK_RESIZE_PIXELS, band->out.width)};
        for (ptrdiff_t i = x; i < pixels.end; i++) across[i - x] = nk_resize_taps(call, 1, i);
        for (ptrdiff_t y = band->rows.begin; y < band->rows.end; y++)
            nk_resize_row(call, band, y, pixels, across);
    }
}

static NkOutcome nk_run_resize(const NkCall *call, const NkWorker *worker) {
    if (!nk_count(call->axes[1], 4)) return NK_BAD_SIZE;
    return nk_for_bands(call, worker, 1, 0, nk_resize_band);
}

#endif
