/* Nearest, linear and cubic resizing, with vectors along the channels. */
#ifndef NK_KERNELS_RESIZE_H
#define NK_KERNELS_RESIZE_H

#include "kernels/move.h"
#include "kernels/resize_taps.h"

enum { NK_RESIZE_PIXELS = 64, NK_RESIZE_FLOATS = 1024 };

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

/* Where an output pixel's first two taps lie in a row. */
typedef struct NkPair {
    ptrdiff_t left, right;
} NkPair;

/* The taps of some neighbouring output pixels, and how many from each on have exactly two. */
typedef struct NkAcross {
    NkTaps taps[NK_RESIZE_PIXELS];
    NkPair pairs[NK_RESIZE_PIXELS];
    int linear[NK_RESIZE_PIXELS + 1];
} NkAcross;

NK_INLINE void nk_bilinear_pixels(const float *upper, const float *lower, const NkTaps *down,
                                  const NkAcross *across, ptrdiff_t first, float *out,
                                  ptrdiff_t step, int lanes) {
    const vf up = vf_set(down->weights[0]), low = vf_set(down->weights[1]);
    for (ptrdiff_t i = first, end = first + across->linear[first]; i < end; i++, out += step) {
        const NkPair at = across->pairs[i];
        vf a = vf_set(across->taps[i].weights[0]), b = vf_set(across->taps[i].weights[1]);
        vf top = vf_fma(vf_load_n(upper + at.left, lanes), a,
                        vf_mul(vf_load_n(upper + at.right, lanes), b));
        vf bottom = vf_fma(vf_load_n(lower + at.left, lanes), a,
                           vf_mul(vf_load_n(lower + at.right, lanes), b));
        vf_store_n(out, vf_fma(top, up, vf_mul(bottom, low)), lanes);
    }
}

static void nk_resize_row(const NkCall *call, const NkBand *band, ptrdiff_t y, NkSpan pixels,
                          const NkAcross *across) {
    NkTaps down = nk_resize_taps(call, 0, y);
    const float *upper = nk_image_row(&band->in, nk_tap_index(&down, 0));
    const float *lower = nk_image_row(&band->in, nk_tap_index(&down, 1));
    const ptrdiff_t step = band->out.pixel, first = band->channels.begin, end = band->channels.end;
    float *row = nk_image_row(&band->out, y) + pixels.begin * step;
    for (ptrdiff_t i = 0; i < nk_length(pixels); i++) {
        float *out = row + i * step;
        if (down.count == 1 && across->taps[i].count == 1) {
            nk_move_floats(out + first, upper + across->pairs[i].left + first, end - first);
        } else if (down.count == 2 && across->linear[i]) {
            for (ptrdiff_t c = first; c < end; c += NK_LANES)
                nk_bilinear_pixels(upper + c, lower + c, &down, across, i, out + c, step,
                                   nk_lanes(end - c));
            i += across->linear[i] - 1;
        } else {
            nk_blend_pixel(&call->layer->attributes.resize, band, &down, &across->taps[i], out);
        }
    }
    nk_finish_pixels(call, band, y, pixels, band->channels);
}

static void nk_resize_band(const NkCall *call, const NkBand *band) {
    // A pass for each vector of channels must find the lines of the last one still in L1.
    const int most = (int)nk_max(NK_RESIZE_FLOATS / nk_max(band->out.channels, 1), 1);
    NkAcross across;
    for (ptrdiff_t x = 0; x < band->out.width; x += NK_RESIZE_PIXELS) {
        NkSpan pixels = {x, nk_min(x + NK_RESIZE_PIXELS, band->out.width)};
        across.linear[nk_length(pixels)] = 0;
        for (ptrdiff_t i = nk_length(pixels) - 1; i >= 0; i--) {
            const NkTaps taps = across.taps[i] = nk_resize_taps(call, 1, x + i);
            across.pairs[i] = (NkPair){nk_tap_index(&taps, 0) * band->in.pixel,
                                       nk_tap_index(&taps, 1) * band->in.pixel};
            across.linear[i] = taps.count == 2 ? (int)nk_min(across.linear[i + 1] + 1, most) : 0;
        }
        for (ptrdiff_t y = band->rows.begin; y < band->rows.end; y++)
            nk_resize_row(call, band, y, pixels, &across);
    }
}

static NkOutcome nk_run_resize(const NkCall *call, const NkWorker *worker) {
    if (!nk_count(call->axes[1], 4)) return NK_BAD_SIZE;
    return nk_for_bands(call, worker, 1, 0, nk_resize_band);
}

#endif
