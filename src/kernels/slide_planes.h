/* Pooling and depthwise convolution of [N, C, H, W] operands, with vectors along the width. A block
 * of each plane is first staged with its padding. Weights are packed as in depthwise.h. */
#ifndef NK_KERNELS_SLIDE_PLANES_H
#define NK_KERNELS_SLIDE_PLANES_H

#include "kernels/move.h"
#include "kernels/planar.h"
#include "kernels/planes.h"

typedef enum NkSliding { NK_SLIDE_MAX, NK_SLIDE_MEAN, NK_SLIDE_FILTER } NkSliding;

typedef struct NkSlideBlock {
    NkRegion out, in;
    float *staged, *column_scales;
    ptrdiff_t phase, row, taps, offsets[NK_PLANAR_REACH]; /* of one row of the window */
    uintptr_t ahead; /* each tile fetches some of the input that follows the block */
    ptrdiff_t lines_ahead;
} NkSlideBlock;

static void nk_stage_plane(const NkCall *call, NkSlideBlock *block, ptrdiff_t plane,
                           float padding) {
    const NkAxis height = call->axes[1][2], width = call->axes[1][3];
    const ptrdiff_t stride = call->layer->attributes.window.stride[1], top = block->in.rows.begin;
    const NkSpan rows = {nk_max(top, 0),
                         nk_max(nk_min(block->in.rows.end, height.size), nk_max(top, 0))};
    const ptrdiff_t above = nk_min(rows.begin, block->in.rows.end) - top, inside = nk_length(rows);
    const float *from = nk_at(call, 1, 2, plane);
    block->ahead = (uintptr_t)from + (uintptr_t)(rows.end * height.stride) * sizeof *from;
    block->lines_ahead = nk_count(call->axes[1], 4) < NK_BEYOND_CACHE
                             ? 0
                             : NK_PLANAR_ROWS * stride * call->layer->attributes.window.stride[0];
    nk_fill_floats(block->staged, vf_set(padding), above * block->row);
    nk_fill_floats(block->staged + (above + inside) * block->row, vf_set(padding),
                   (nk_length(block->in.rows) - above - inside) * block->row);
    for (ptrdiff_t phase = 0; phase < stride && inside; phase++) {
        ptrdiff_t left = block->in.columns.begin + phase;
        ptrdiff_t total = nk_div_up(nk_max(block->in.columns.end - left, 0), stride);
        ptrdiff_t first = nk_min(nk_div_up(nk_max(-left, 0), stride), total);
        ptrdiff_t last =
            nk_max(nk_min(nk_div_up(nk_max(width.size - left, 0), stride), total), first);
        float *to = block->staged + above * block->row + phase * block->phase;
        for (ptrdiff_t y = 0; y < inside && last - first < total; y++) {
            nk_fill_floats(to + y * block->row, vf_set(padding), first);
            nk_fill_floats(to + y * block->row + last, vf_set(padding), total - last);
        }
        if (first == last) continue;
        nk_move(&(NkMove){to + first, from + rows.begin * height.stride + left + first * stride,
                          inside, last - first, block->row, 1, height.stride, stride},
                sizeof(float));
    }
}

NK_INLINE vf nk_pool_pair(vf a, vf b, const NkSliding kind) {
    return kind == NK_SLIDE_MAX ? vf_max(a, b) : vf_add(a, b);
}

/* Pools each staged row along the width, in place. */
NK_INLINE void nk_pool_across(const NkSlideBlock *block, const NkSliding kind) {
    const ptrdiff_t width = nk_length(block->out.columns), taps = block->taps, row = block->row;
    for (ptrdiff_t y = 0; y < nk_length(block->in.rows); y += NK_ROWS_ACROSS)
        for (float *at = block->staged + y * row, *end = at + width; at < end; at += NK_LANES) {
            vf pooled[NK_ROWS_ACROSS];
            NK_UNROLL
            for (int r = 0; r < NK_ROWS_ACROSS; r++) pooled[r] = vf_load(at + r * row);
            for (ptrdiff_t tap = 1; tap < taps; tap++) {
                NK_UNROLL
                for (int r = 0; r < NK_ROWS_ACROSS; r++)
                    pooled[r] = nk_pool_pair(
                        pooled[r], vf_held(vf_load(at + r * row + block->offsets[tap])), kind);
            }
            NK_UNROLL
            for (int r = 0; r < NK_ROWS_ACROSS; r++) vf_store(at + r * row, pooled[r]);
        }
}

/* Applies `height` taps of a filter's column. Each row is loaded once, and feeds every output whose
 * window covers it. */
NK_INLINE void nk_slide_down(vf *sums, const float *in, ptrdiff_t row, const float *weights,
                             ptrdiff_t tap_stride, const int height, const int stride) {
    vf taps[8];
    NK_UNROLL
    for (int k = 0; k < height; k++) taps[k] = vf_set(weights[k * tap_stride]);
    NK_UNROLL
    for (int j = 0; j < (NK_PLANAR_ROWS - 1) * stride + height; j++, in += row) {
        NK_OPAQUE(in);
        nk_feed_windows(sums, NK_PLANAR_ROWS, vf_held(vf_load(in)), j, taps, height, stride);
    }
}

NK_INLINE void nk_filter_tile(vf *sums, const NkWindow *window, const NkSlideBlock *block,
                              const float *in, const float *weights) {
    const ptrdiff_t row = block->row, tap_stride = block->taps * NK_PANEL;
    const int shape = window->dilation[0] == 1 ? window->size[0] * 10 + window->stride[0] : 0;
    NK_UNROLL
    for (int r = 0; r < NK_PLANAR_ROWS; r++) sums[r] = vf_set(*weights);
    for (ptrdiff_t tap = 0; tap < block->taps; tap++) {
        const float *column = in + block->offsets[tap], *first = weights + (1 + tap) * NK_PANEL;
        if (shape == 31)
            nk_slide_down(sums, column, row, first, tap_stride, 3, 1);
        else if (shape == 51)
            nk_slide_down(sums, column, row, first, tap_stride, 5, 1);
        else
            for (ptrdiff_t y = 0; y < window->size[0]; y++)
                nk_slide_down(sums, column + y * window->dilation[0] * row, row * window->stride[0],
                              first + y * tap_stride, 0, 1, 1);
    }
}

NK_INLINE void nk_pool_tile(vf *sums, const NkWindow *window, const NkSlideBlock *block,
                            const float *in, const NkSliding kind) {
    const ptrdiff_t step = block->row * window->stride[0];
    NK_UNROLL
    for (int r = 0; r < NK_PLANAR_ROWS; r++) sums[r] = vf_load(in + r * step);
    for (int y = 1; y < window->size[0]; y++) {
        in += block->row * window->dilation[0];
        NK_UNROLL
        for (int r = 0; r < NK_PLANAR_ROWS; r++)
            sums[r] = nk_pool_pair(sums[r], vf_load(in + r * step), kind);
    }
}

NK_INLINE void nk_slide_rows(const NkCall *call, NkSlideBlock *block, ptrdiff_t y,
                             const NkPlane *plane, const float *weights, const NkSliding kind) {
    const NkPlan *plan = &call->layer->plan;
    const NkWindow *window = &call->layer->attributes.window;
    const ptrdiff_t height = block->out.rows.end - y, width = nk_length(block->out.columns),
                    out_row = plane->stride[0];
    const float *in = block->staged + (y - block->out.rows.begin) * block->row * window->stride[0];
    float scales[NK_PLANAR_ROWS];
    for (int r = 0; r < NK_PLANAR_ROWS && kind == NK_SLIDE_MEAN; r++)
        scales[r] = 1 / (float)nk_mean_taps(call, 0, y + r);
    for (ptrdiff_t x = 0; x < width; x += NK_LANES) {
        vf sums[NK_PLANAR_ROWS];
        for (ptrdiff_t i = block->lines_ahead; i; i--, block->ahead += sizeof(vf))
            NK_PREFETCH(block->ahead);
        if (kind == NK_SLIDE_FILTER)
            nk_filter_tile(sums, window, block, in + x, weights),
                nk_clamp_all(sums, NK_PLANAR_ROWS, plan->low, plan->high);
        else
            nk_pool_tile(sums, window, block, in + x, kind);
        float *out = plane->data[0] + y * out_row + block->out.columns.begin + x;
        NK_UNROLL
        for (int r = 0; r < NK_PLANAR_ROWS; r++, out += out_row) {
            if (r >= height) break;
            if (kind == NK_SLIDE_MEAN)
                sums[r] =
                    vf_mul(sums[r], vf_mul(vf_load(block->column_scales + x), vf_set(scales[r])));
            NK_PREFETCH((uintptr_t)out + (uintptr_t)out_row * NK_PLANAR_ROWS * sizeof *out);
            vf_store_n(out, sums[r], nk_lanes(width - x));
        }
    }
}

NK_INLINE void nk_slide_block(const NkCall *call, NkSlideBlock *block, ptrdiff_t input,
                              const NkSliding kind) {
    const NkPlan *plan = &call->layer->plan;
    nk_stage_plane(call, block, input, kind == NK_SLIDE_MAX ? -INFINITY : 0);
    if (kind != NK_SLIDE_FILTER) nk_pool_across(block, kind);
    for (ptrdiff_t output = input * plan->factor; output < (input + 1) * plan->factor; output++) {
        NkPlane plane = nk_expression_plane(call, output);
        ptrdiff_t channel = output % call->axes[0][1].size;
        ptrdiff_t taps = block->taps * call->layer->attributes.window.size[0];
        const float *weights = kind == NK_SLIDE_FILTER
                                   ? call->packed + channel / NK_PANEL * NK_PANEL * taps + channel
                                   : NULL;
        for (ptrdiff_t y = block->out.rows.begin; y < block->out.rows.end; y += NK_PLANAR_ROWS)
            nk_slide_rows(call, block, y, &plane, weights, kind);
        block->lines_ahead = 0;
        if (plan->expression) nk_evaluate_region(call, &plane, block->out);
    }
}

static NkOutcome nk_run_slide_planes(const NkCall *call, const NkWorker *worker) {
    const NkWindow *window = &call->layer->attributes.window;
    const int32_t *most = call->layer->plan.block;
    const ptrdiff_t height = call->axes[0][2].size, width = call->axes[0][3].size;
    const bool filters = call->layer->first_extra > 2,
               averages = !filters && window->pooling != NK_POOL_MAX;
    NkSlideBlock block;
    block.phase = nk_phase_floats(window, most[1]), block.row = block.phase * window->stride[1];
    block.column_scales = worker->scratch, block.staged = block.column_scales + block.phase,
    block.taps = 0;
    for (ptrdiff_t x = 0; x < nk_reach(window, 1); x += window->dilation[1])
        block.offsets[block.taps++] = x % window->stride[1] * block.phase + x / window->stride[1];
    ptrdiff_t down = nk_div_up(height, most[0]);
    NkSpan share = nk_share(worker, nk_count(call->axes[1], 2) * down, 1);
    for (ptrdiff_t x = 0; x < width; x += most[1]) {
        block.out.columns = (NkSpan){x, nk_min(x + most[1], width)};
        block.in.columns = nk_window_input(call, 1, block.out.columns);
        for (ptrdiff_t i = x; i < block.out.columns.end && averages; i++)
            block.column_scales[i - x] = 1 / (float)nk_mean_taps(call, 1, i);
        for (ptrdiff_t i = share.begin; i < share.end; i++) {
            block.out.rows = (NkSpan){i % down * most[0], nk_min((i % down + 1) * most[0], height)};
            block.in.rows = nk_window_input(call, 0, block.out.rows);
            if (filters)
                nk_slide_block(call, &block, i / down, NK_SLIDE_FILTER);
            else if (averages)
                nk_slide_block(call, &block, i / down, NK_SLIDE_MEAN);
            else
                nk_slide_block(call, &block, i / down, NK_SLIDE_MAX);
        }
    }
    return NK_DONE;
}

#endif
