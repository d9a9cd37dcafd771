/* A band: the window of output rows that a spatial kernel computes in one go. Operands are
 * [N, H, W, C]. Threads cut a layer into bands, and rows may come from a ring buffer. */
#ifndef NK_KERNELS_BAND_H
#define NK_KERNELS_BAND_H

#include "kernels/layer.h"

enum { NK_BATCH_AXIS, NK_HEIGHT, NK_WIDTH, NK_CHANNELS };

/* One image of an operand. */
typedef struct NkImage {
    void *data;
    ptrdiff_t height, width, channels;
    ptrdiff_t row, pixel, channel; /* strides */
    ptrdiff_t ring;                /* if not zero, row y is stored at y % ring */
} NkImage;

typedef struct NkBand {
    NkImage in, out;
    ptrdiff_t image;
    NkSpan rows, channels;
    void *scratch;
} NkBand;

typedef void (*NkBandTask)(const NkCall *call, const NkBand *band);

NK_INLINE ptrdiff_t nk_row_start(const NkImage *image, ptrdiff_t y) {
    return (image->ring ? y % image->ring : y) * image->row;
}
NK_INLINE float *nk_image_row(const NkImage *image, ptrdiff_t y) {
    return (float *)image->data + nk_row_start(image, y);
}
NK_INLINE uint8_t *nk_byte_row(const NkImage *image, ptrdiff_t y) {
    return (uint8_t *)image->data + nk_row_start(image, y);
}

NK_INLINE bool nk_wraps(const NkImage *image, NkSpan rows) {
    return image->ring && rows.begin % image->ring + nk_length(rows) > image->ring;
}

NK_INLINE NkImage nk_image(const NkCall *call, int operand, ptrdiff_t index) {
    const NkAxis *a = call->axes[operand];
    return (NkImage){index ? nk_at(call, operand, 1, index) : call->data[operand],
                     a[NK_HEIGHT].size,
                     a[NK_WIDTH].size,
                     a[NK_CHANNELS].size,
                     a[NK_HEIGHT].stride,
                     a[NK_WIDTH].stride,
                     a[NK_CHANNELS].stride,
                     a[-1].size};
}

NK_INLINE ptrdiff_t nk_reach(const NkWindow *window, int axis) {
    return (ptrdiff_t)(window->size[axis] - 1) * window->dilation[axis] + 1;
}

NK_INLINE ptrdiff_t nk_extent(const NkCall *call, int operand, int axis, int32_t planar) {
    return call->axes[operand][NK_HEIGHT + axis + planar].size;
}

/* The padding before and after the input, along the height (0) or the width (1). */
NK_INLINE NkSpan nk_padding(const NkCall *call, int axis) {
    const NkWindow *window = &call->layer->attributes.window;
    if (!window->padding) return (NkSpan){window->before[axis], window->after[axis]};
    ptrdiff_t last = (nk_extent(call, 0, axis, window->planar) - 1) * window->stride[axis];
    ptrdiff_t total =
        nk_max(last + nk_reach(window, axis) - nk_extent(call, 1, axis, window->planar), 0);
    ptrdiff_t before = (total + (window->padding == NK_PAD_SAME_LOWER)) / 2;
    return (NkSpan){before, total - before};
}

/* The input that a span of a convolution's or pool's output needs, padding included. */
NK_INLINE NkSpan nk_window_input(const NkCall *call, int axis, NkSpan output) {
    const NkWindow *window = &call->layer->attributes.window;
    ptrdiff_t before = nk_padding(call, axis).begin;
    return (NkSpan){output.begin * window->stride[axis] - before,
                    (output.end - 1) * window->stride[axis] - before + nk_reach(window, axis)};
}

/* The taps of a window that starts at `start` which fall in [0, size). */
NK_INLINE NkSpan nk_taps_inside(const NkWindow *window, int axis, ptrdiff_t start, ptrdiff_t size) {
    ptrdiff_t taps = window->size[axis], step = window->dilation[axis];
    if (step == 1) return (NkSpan){nk_max(-start, 0), nk_min(size - start, taps)};
    return (NkSpan){nk_div_up(nk_max(-start, 0), step),
                    nk_min(nk_div_up(nk_max(size - start, 0), step), taps)};
}

/* How many taps a mean divides by, at one output. What overhangs the padding never counts. */
NK_INLINE ptrdiff_t nk_mean_taps(const NkCall *call, int axis, ptrdiff_t position) {
    const NkWindow *window = &call->layer->attributes.window;
    NkSpan padding = nk_padding(call, axis);
    ptrdiff_t start = position * window->stride[axis],
              size = nk_extent(call, 1, axis, window->planar);
    NkSpan taps = window->pooling == NK_POOL_MEAN_WITH_PADDING
                      ? nk_taps_inside(window, axis, start, padding.begin + size + padding.end)
                      : nk_taps_inside(window, axis, start - padding.begin, size);
    return nk_max(nk_length(taps), 1);
}

/* The pixels of output row y, and those of the epilogue's operands. */
NK_SHARED NkPlane nk_band_plane(const NkCall *call, const NkBand *band, ptrdiff_t y) {
    NkPlane plane;
    plane.data[0] = nk_image_row(&band->out, y), plane.stride[0] = band->out.pixel;
    for (int i = call->layer->first_extra; i < call->layer->operand_count; i++) {
        NkImage extra = nk_image(call, i, band->image);
        plane.data[i] = nk_image_row(&extra, y), plane.stride[i] = extra.pixel;
    }
    return plane;
}

/* Whether such a plane runs on into the next rows. */
NK_INLINE bool nk_rows_adjoin(const NkCall *call, const NkBand *band) {
    bool adjoin =
        !nk_wraps(&band->out, band->rows) && band->out.row == band->out.width * band->out.pixel;
    for (int i = call->layer->first_extra; i < call->layer->operand_count; i++)
        adjoin &=
            call->axes[i][NK_HEIGHT].stride == band->out.width * call->axes[i][NK_WIDTH].stride;
    return adjoin;
}

NK_INLINE void nk_finish_pixels(const NkCall *call, const NkBand *band, ptrdiff_t y, NkSpan pixels,
                                NkSpan channels) {
    if (!call->layer->plan.expression) return;
    NkPlane plane = nk_band_plane(call, band, y);
    nk_evaluate_region(call, &plane, (NkRegion){pixels, channels});
}

/* Gives each worker rows, in multiples of `row_unit`, or else channels if `channel_unit` is set. */
NK_SHARED NkOutcome nk_for_bands(const NkCall *call, const NkWorker *worker, ptrdiff_t row_unit,
                                 ptrdiff_t channel_unit, NkBandTask task) {
    if (worker->band) return task(call, worker->band), NK_DONE;
    const NkAxis *out = call->axes[0];
    ptrdiff_t height = out[NK_HEIGHT].size,
              padded = row_unit > 1 ? nk_round_up(height, row_unit) : height;
    NkSpan rows = {0, out[NK_BATCH_AXIS].size * padded};
    NkBand band = {.channels = {0, out[NK_CHANNELS].size}, .scratch = worker->scratch};
    if (channel_unit)
        band.channels = nk_share(worker, band.channels.end, channel_unit);
    else
        rows = nk_share(worker, rows.end, row_unit);
    if (!nk_length(rows) || !nk_length(band.channels)) return NK_DONE;
    for (band.image = rows.begin ? rows.begin / padded : 0; band.image * padded < rows.end;
         band.image++) {
        ptrdiff_t top = band.image * padded;
        band.in = nk_image(call, 1, band.image), band.out = nk_image(call, 0, band.image);
        band.rows = (NkSpan){nk_max(rows.begin - top, 0), nk_min(rows.end - top, height)};
        task(call, &band);
    }
    return NK_DONE;
}

/* Workers share whichever is larger: a convolution's pixels, or its weights. Returns the unit of
 * channels for the second, or zero. */
NK_INLINE ptrdiff_t nk_weights_to_share(const NkCall *call, const NkWorker *worker) {
    const ptrdiff_t groups = call->layer->attributes.window.groups,
                    channels = call->axes[0][NK_CHANNELS].size;
    if (nk_count(call->axes[0], 3) >= nk_min(channels, 64 * (ptrdiff_t)worker->count)) return 0;
    return groups > 1 ? channels / groups : NK_PANEL;
}

/* A depthwise layer is cut like the pointwise ones around it, so activations stay with their
 * worker. */
NK_INLINE bool nk_shares_channels(const NkCall *call, const NkWorker *worker) {
    return nk_count(call->axes[0], 2) < worker->count || nk_weights_to_share(call, worker);
}

/* An image with one row, which has only its pixels to share. */
NK_INLINE NkBand nk_only_row(const NkCall *call, const NkWorker *worker) {
    return (NkBand){
        nk_image(call, 1, 0), nk_image(call, 0, 0), 0, {0, 1}, {0, call->axes[0][NK_CHANNELS].size},
        worker->scratch};
}

#endif
