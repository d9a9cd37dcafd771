/* Convolution to very few channels, as dot products with vectors along each patch.
 * Packed weights: the bias repeated over a panel, then each output's [height][width][input]. */
#ifndef NK_KERNELS_DOTS_H
#define NK_KERNELS_DOTS_H

#include "kernels/patches.h"

enum { NK_DOT_PIXELS = 8 };

NK_INLINE void nk_dot_step(vf *sums, const float *const *a, ptrdiff_t k, const float *b,
                           ptrdiff_t depth, int lanes, const int pixels, const int outputs) {
    vf weights[NK_MOST_DOTS];
    NK_UNROLL
    for (int o = 0; o < outputs; o++) weights[o] = vf_load_n(b + o * depth, lanes);
    NK_UNROLL
    for (int i = 0; i < pixels; i++) {
        vf x = vf_load_n(a[i] + k, lanes);
        if (outputs > 1) x = vf_held(x);
        NK_UNROLL
        for (int o = 0; o < outputs; o++)
            sums[i * outputs + o] = vf_fma(x, weights[o], sums[i * outputs + o]);
    }
}

/* Lane i of the result is the total of vector i. */
NK_INLINE vf nk_totals(vf *vectors) {
    NK_UNROLL
    for (int round = 1; round <= NK_LOG2_LANES; round++) {
        const int half = NK_LANES >> round;
        NK_UNROLL
        for (int i = 0; i < half; i++) {
            vf low, high;
            vf_zip(vectors[i], vectors[i + half], &low, &high);
            vectors[i] = vf_add(low, high);
        }
    }
    return vectors[0];
}

NK_INLINE void nk_dot_tile(const NkProduct *p, ptrdiff_t first, const int pixels,
                           const int outputs) {
    const ptrdiff_t run = p->depth[2].size, depth = nk_count(p->depth, 3);
    const float *a[NK_DOT_PIXELS], *b = (const float *)p->b;
    vf sums[NK_PANEL];
    NK_UNROLL
    for (int i = 0; i < NK_PANEL; i++) sums[i] = vf_set(0);
    NK_UNROLL
    for (int i = 0; i < pixels; i++) a[i] = p->a + nk_min(first + i, p->rows - 1) * p->a_stride;
    for (ptrdiff_t y = 0; y < p->depth[0].size; y++)
        for (ptrdiff_t x = 0; x < p->depth[1].size; x++, b += run) {
            ptrdiff_t start = y * p->depth[0].stride + x * p->depth[1].stride, k = 0;
            for (; k + NK_LANES <= run; k += NK_LANES)
                nk_dot_step(sums, a, start + k, b + k, depth, NK_LANES, pixels, outputs);
            if (k < run)
                nk_dot_step(sums, a, start + k, b + k, depth, (int)(run - k), pixels, outputs);
        }
    float results[NK_PANEL];
    const bool adjacent = p->c_stride == outputs && first + pixels <= p->rows;
    NK_UNROLL
    for (int i = 0; i < pixels * outputs; i += NK_LANES)
        vf_store_n((adjacent ? p->c + first * outputs : results) + i,
                   vf_clamp(vf_add(nk_totals(sums + i), vf_load(p->initial + i)), vf_set(p->low),
                            vf_set(p->high)),
                   nk_lanes(pixels * outputs - i));
    for (ptrdiff_t i = 0; !adjacent && i < nk_min(pixels, p->rows - first); i++)
        memcpy(p->c + (first + i) * p->c_stride, results + i * outputs,
               sizeof(float) * (size_t)outputs);
}

NK_INLINE void nk_dot_row(const NkProduct *p, const int outputs) {
    const int pixels = outputs <= NK_REGISTERS / 16 ? NK_DOT_PIXELS : NK_DOT_PIXELS / 2;
    for (ptrdiff_t first = 0; first < p->rows; first += pixels)
        nk_dot_tile(p, first, pixels, outputs);
}

static void nk_dots_block(const NkCall *call, const NkBand *band, const NkConvShape *shape,
                          NkSpan rows, NkSpan pixels) {
    NkImage patches = nk_patches(&band->in, nk_window_input(call, 0, rows),
                                 nk_window_input(call, 1, pixels), band->scratch);
    NkProduct p =
        nk_patch_product(&call->layer->attributes.window, shape, &patches, 1, nk_length(pixels));
    p.initial = call->packed, p.b = (const char *)(call->packed + NK_PANEL),
    p.c_stride = band->out.pixel;
    p.low = call->layer->plan.low, p.high = call->layer->plan.high;
    for (ptrdiff_t y = rows.begin; y < rows.end; y++) {
        p.a = (float *)patches.data + (y - rows.begin) * p.line.stride;
        p.c = nk_image_row(&band->out, y) + pixels.begin * p.c_stride;
        switch (shape->outputs) {
        case 1: nk_dot_row(&p, 1); break;
        case 2: nk_dot_row(&p, 2); break;
        default: nk_dot_row(&p, NK_MOST_DOTS); break;
        }
        nk_finish_pixels(call, band, y, pixels, band->channels);
    }
}

static void nk_dots_band(const NkCall *call, const NkBand *band) {
    nk_for_blocks(call, band, nk_dots_block);
}

static NkOutcome nk_run_dots(const NkCall *call, const NkWorker *worker) {
    return nk_for_bands(call, worker, 1, 0, nk_dots_band);
}

#endif
