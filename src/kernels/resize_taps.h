/* Which input samples make one resized sample, and with what weights. */
#ifndef NK_KERNELS_RESIZE_TAPS_H
#define NK_KERNELS_RESIZE_TAPS_H

#include "kernels/band.h"

enum { NK_CACHED_TAPS = 4 };

/* Taps past an edge read the edge. None at all means a point outside the crop. */
typedef struct NkTaps {
    ptrdiff_t first, count, size;
    float offset, narrowing, normalizer; /* the filter at tap i is f((offset + i) * narrowing) */
    float weights[NK_CACHED_TAPS];
} NkTaps;

NK_INLINE double nk_source_position(const NkResize *resize, int axis, double in, double out,
                                    double x) {
    // Without a given scale, dividing last keeps exact positions exact.
    double top = resize->scale[axis] != 0 ? 1 : in,
           bottom = resize->scale[axis] != 0 ? resize->scale[axis] : out;
    double length = in * bottom / top, start = resize->crop_start[axis],
           end = resize->crop_end[axis];
    switch (resize->grid) {
    case NK_GRID_HALF_PIXEL_SYMMETRIC:
        return in / 2 * (1 - out / length) + (x + 0.5) * top / bottom - 0.5;
    case NK_GRID_PYTORCH_HALF_PIXEL: return out > 1 ? (x + 0.5) * top / bottom - 0.5 : 0;
    case NK_GRID_ALIGN_CORNERS: return out > 1 ? x * (in - 1) / (out - 1) : 0;
    case NK_GRID_ASYMMETRIC: return x * top / bottom;
    case NK_GRID_TF_HALF_PIXEL: return (x + 0.5) * top / bottom;
    case NK_GRID_CROP:
        return (in - 1) * (out > 1 ? start + x * (end - start) / (out - 1) : (start + end) / 2);
    default: return (x + 0.5) * top / bottom - 0.5;
    }
}

NK_INLINE double nk_nearest(int rounding, double x) {
    switch (rounding) {
    case NK_NEAREST_HALF_DOWN: return ceil(x - 0.5);
    case NK_NEAREST_HALF_UP: return floor(x + 0.5);
    case NK_NEAREST_FLOOR: return floor(x);
    default: return ceil(x);
    }
}

NK_INLINE float nk_filter_weight(const NkResize *resize, const NkTaps *taps, ptrdiff_t i) {
    float x = fabsf((taps->offset + (float)i) * taps->narrowing), a = resize->cubic;
    if (resize->exclude_outside && (size_t)(taps->first + i) >= (size_t)taps->size) return 0;
    if (resize->method == NK_RESIZE_LINEAR) return x < 1 ? (1 - x) * taps->normalizer : 0;
    float weight = x <= 1  ? ((a + 2) * x - (a + 3)) * x * x + 1
                   : x < 2 ? a * (((x - 5) * x + 8) * x - 4)
                           : 0;
    return weight * taps->normalizer;
}

NK_INLINE float nk_tap_weight(const NkResize *resize, const NkTaps *taps, ptrdiff_t i) {
    return i < NK_CACHED_TAPS ? taps->weights[i] : nk_filter_weight(resize, taps, i);
}

NK_INLINE ptrdiff_t nk_tap_index(const NkTaps *taps, ptrdiff_t i) {
    return nk_min(nk_max(taps->first + i, 0), taps->size - 1);
}

NK_SHARED NkTaps nk_resize_taps(const NkCall *call, int axis, ptrdiff_t position) {
    const NkResize *resize = &call->layer->attributes.resize;
    NkTaps taps = {0, 1, nk_extent(call, 1, axis, resize->planar), 0, 1, 1, {1}};
    double in = (double)taps.size, out = (double)nk_extent(call, 0, axis, resize->planar);
    double x = nk_source_position(resize, axis, in, out, (double)position);
    if (resize->grid == NK_GRID_CROP && !(x >= 0 && x <= in - 1)) taps.count = 0;
    x = x > -1 ? x < in ? x : in : -1;
    double scale = resize->scale[axis] != 0 ? resize->scale[axis] : out / in;
    if (resize->antialias && scale < 1) taps.narrowing = (float)fmax(scale, 1 / in);
    if (!taps.count || resize->method == NK_RESIZE_NEAREST ||
        (x == floor(x) && taps.narrowing == 1)) {
        taps.first = (ptrdiff_t)nk_nearest(resize->rounding, x);
        return taps;
    }
    double radius = (resize->method == NK_RESIZE_CUBIC ? 2.0 : 1.0) / taps.narrowing;
    taps.first = (ptrdiff_t)floor(x - radius) + 1;
    taps.count = (ptrdiff_t)ceil(x + radius) - taps.first;
    taps.offset = (float)((double)taps.first - x);
    float total = 0;
    for (ptrdiff_t i = 0; i < taps.count; i++) total += nk_filter_weight(resize, &taps, i);
    taps.normalizer = 1 / total;
    for (int i = 0; i < nk_min(taps.count, NK_CACHED_TAPS); i++)
        taps.weights[i] = nk_filter_weight(resize, &taps, i);
    return taps;
}

/* The input rows that a span of output rows needs. */
NK_INLINE NkSpan nk_resize_input(const NkCall *call, NkSpan rows) {
    NkSpan needed = {PTRDIFF_MAX, 0};
    for (ptrdiff_t y = rows.begin; y < rows.end; y++) {
        NkTaps taps = nk_resize_taps(call, 0, y);
        needed.begin = nk_min(needed.begin, nk_tap_index(&taps, 0));
        needed.end = nk_max(needed.end, nk_tap_index(&taps, taps.count - 1) + 1);
    }
    return needed;
}

#endif
