/* Convolution by Toom-Cook along the width: m outputs take 8 multiplications for each piece of a
 * filter row. Pieces start m taps apart, so each one reads the next tile's transformed input.
 * Packed weights: the bias, then for each 64 output channels and each point, panels over
 * [height][piece][input channel]. */
#ifndef NK_KERNELS_TOOM_COOK_H
#define NK_KERNELS_TOOM_COOK_H

#include "kernels/conv_shape.h"
#include "kernels/product.h"

NK_INLINE vf nk_toom_mix(vf a, float p, vf b, float q, vf c) {
    return vf_fma(a, vf_set(p), vf_fma(b, vf_set(q), c));
}

/* B^T d, at the points 0, 1, -1, 2, -2, 1/2, -1/2 and infinity. */
NK_INLINE void nk_toom_spread(vf *d) {
    vf even[] = {nk_toom_mix(d[2], 1, d[4], -4.25f, d[6]),
                 nk_toom_mix(d[2], 0.25f, d[4], -1.25f, d[6]),
                 nk_toom_mix(d[2], 4, d[4], -5, d[6])};
    vf middle = vf_mul(d[3], vf_set(-2.5f));
    vf odd[] = {nk_toom_mix(d[1], 1, d[3], -4.25f, d[5]), nk_toom_mix(d[1], 0.5f, d[5], 2, middle),
                nk_toom_mix(d[1], 2, d[5], 0.5f, middle)};
    d[0] = vf_fma(vf_sub(d[4], d[2]), vf_set(5.25f), vf_sub(d[0], d[6]));
    d[7] = vf_fma(vf_sub(d[3], d[5]), vf_set(5.25f), vf_sub(d[7], d[1]));
    NK_UNROLL
    for (int i = 0; i < 3; i++)
        d[2 * i + 1] = vf_add(even[i], odd[i]), d[2 * i + 2] = vf_sub(even[i], odd[i]);
}

/* Row j of A^T s. */
NK_INLINE vf nk_toom_output(const vf *s, const int j, const int m) {
    vf pairs[3];
    NK_UNROLL
    for (int i = 0; i < 3; i++)
        pairs[i] = j % 2 ? vf_sub(s[2 * i + 1], s[2 * i + 2]) : vf_add(s[2 * i + 1], s[2 * i + 2]);
    vf y = nk_toom_mix(pairs[1], (float)(1 << j), pairs[2], 1 / (float)(1 << j), pairs[0]);
    return j == 0 ? vf_add(y, s[0]) : j == m - 1 ? vf_add(y, s[7]) : y;
}

/* Transforms the 8 pixels from (y, x), into one row of each point's matrix. */
static void nk_toom_spread_tile(const NkImage *in, ptrdiff_t y, ptrdiff_t x, float *to,
                                ptrdiff_t matrix) {
    const float *row = y >= 0 && y < in->height ? nk_image_row(in, y) : NULL;
    const ptrdiff_t width = row ? in->width : 0, pixel = in->pixel, channels = in->channels;
    for (ptrdiff_t c = 0; c < channels; c += NK_LANES) {
        int lanes = NK_LANES_OF(PARTIAL_TRANSFORMS, channels - c);
        vf d[NK_TOOM_POINTS];
        NK_UNROLL
        for (int i = 0; i < NK_TOOM_POINTS; i++)
            d[i] = (size_t)(x + i) < (size_t)width ? vf_load_n(row + (x + i) * pixel + c, lanes)
                                                   : vf_set(0);
        nk_toom_spread(d);
        NK_UNROLL
        for (int i = 0; i < NK_TOOM_POINTS; i++) vf_store_n(to + i * matrix + c, d[i], lanes);
    }
}

NK_INLINE void nk_toom_collect_row(const NkCall *call, const NkPlane *plane, NkRegion region,
                                   const float *from, ptrdiff_t matrix, const int m) {
    const NkPlan plan = call->layer->plan;
    const ptrdiff_t columns = nk_round_up(nk_length(region.columns), NK_PANEL);
    for (ptrdiff_t x = region.rows.begin; x < region.rows.end; x += m, from += columns)
        for (ptrdiff_t c = region.columns.begin; c < region.columns.end; c += NK_LANES) {
            int lanes = NK_LANES_OF(PARTIAL_TRANSFORMS, region.columns.end - c);
            vf sums[NK_TOOM_POINTS];
            NK_UNROLL
            for (int i = 0; i < NK_TOOM_POINTS; i++)
                sums[i] = vf_load_n(from + i * matrix + c - region.columns.begin, lanes);
            sums[1] = vf_add(sums[1], vf_load(call->packed + c)); // it reaches every output once
            NK_UNROLL
            for (int j = 0; j < m; j++) {
                if (x + j >= region.rows.end) break;
                vf y = nk_toom_output(sums, j, m);
                if (plan.residual)
                    y = vf_add(y, vf_load_n(plane->data[plan.residual] +
                                                (x + j) * plane->stride[plan.residual] + c,
                                            lanes));
                vf_store_n(plane->data[0] + (x + j) * plane->stride[0] + c,
                           vf_clamp(y, vf_set(plan.low), vf_set(plan.high)), lanes);
            }
        }
    if (plan.expression) nk_evaluate_region(call, plane, region);
}

static void nk_toom_block(const NkCall *call, const NkBand *band, NkSpan rows, NkSpan pixels) {
    const NkWindow *window = &call->layer->attributes.window;
    const int m = call->layer->plan.factor;
    NkSpan needed = nk_window_input(call, 0, rows);
    ptrdiff_t inputs = band->in.channels, pieces = nk_toom_pieces(window, m);
    ptrdiff_t tiles = nk_div_up(nk_length(pixels), m), across = tiles + pieces - 1;
    ptrdiff_t in_matrix = nk_winograd_matrix(nk_length(needed) * across, inputs);
    ptrdiff_t left = nk_window_input(call, 1, pixels).begin, line = across * inputs;
    float *spread = band->scratch, *sums = spread + NK_TOOM_POINTS * in_matrix;
    for (ptrdiff_t y = 0; y < nk_length(needed); y++)
        for (ptrdiff_t t = 0; t < across; t++)
            nk_toom_spread_tile(&band->in, needed.begin + y, left + t * m,
                                spread + y * line + t * inputs, in_matrix);
    NkProduct p = nk_product(NULL, (NkAxis){nk_length(rows) * tiles, inputs},
                             (NkAxis){pieces * inputs, 1}, NULL, 0, 0);
    p.line = (NkAxis){tiles, window->stride[0] * line};
    p.depth[1] = (NkAxis){window->size[0], window->dilation[0] * line};
    ptrdiff_t depth = window->size[0] * pieces * inputs;
    for (ptrdiff_t c = band->channels.begin; c < band->channels.end; c += NK_WINOGRAD_COLUMNS) {
        NkRegion region = {pixels, {c, nk_min(c + NK_WINOGRAD_COLUMNS, band->channels.end)}};
        p.columns = nk_length(region.columns), p.c_stride = nk_round_up(p.columns, NK_PANEL);
        ptrdiff_t out_matrix = nk_winograd_matrix(p.rows, p.columns);
        for (int i = 0; i < NK_TOOM_POINTS; i++) {
            nk_product_reads(&p, call, (c * NK_TOOM_POINTS + i * p.c_stride) * depth);
            p.a = spread + i * in_matrix, p.c = sums + i * out_matrix;
            nk_multiply(&p);
        }
        for (ptrdiff_t y = rows.begin; y < rows.end; y++) {
            NkPlane plane = nk_band_plane(call, band, y);
            const float *from = sums + (y - rows.begin) * tiles * p.c_stride;
            if (m == 4)
                nk_toom_collect_row(call, &plane, region, from, out_matrix, 4);
            else if (m == 5)
                nk_toom_collect_row(call, &plane, region, from, out_matrix, 5);
            else
                nk_toom_collect_row(call, &plane, region, from, out_matrix, 6);
        }
    }
}

static void nk_toom_band(const NkCall *call, const NkBand *band) {
    const NkPlan *plan = &call->layer->plan;
    ptrdiff_t height = nk_even_block(nk_length(band->rows), plan->block[0]);
    ptrdiff_t width =
        nk_even_block(nk_div_up(band->out.width, plan->factor), plan->block[1]) * plan->factor;
    for (ptrdiff_t y = band->rows.begin; y < band->rows.end; y += height)
        for (ptrdiff_t x = 0; x < band->out.width; x += width)
            nk_toom_block(call, band, (NkSpan){y, nk_min(y + height, band->rows.end)},
                          (NkSpan){x, nk_min(x + width, band->out.width)});
}

static NkOutcome nk_run_toom_cook(const NkCall *call, const NkWorker *worker) {
    bool by_channel = nk_count(call->axes[0], 2) < 4 * (ptrdiff_t)worker->count &&
                      call->axes[0][NK_CHANNELS].size > NK_WINOGRAD_COLUMNS;
    return nk_for_bands(call, worker, 1, by_channel ? NK_WINOGRAD_COLUMNS : 0, nk_toom_band);
}

#endif
