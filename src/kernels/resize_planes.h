/* Resizing of [N, C, H, W] operands, with vectors along the width. Each input row is resized once
 * along the width, and output rows blend those. */
#ifndef NK_KERNELS_RESIZE_PLANES_H
#define NK_KERNELS_RESIZE_PLANES_H

#include "kernels/planar.h"
#include "kernels/planes.h"
#include "kernels/resize_taps.h"
#include "kernels/vector_math.h"

/* A position with fewer than `count` taps takes its last in parts that add up exactly, since a
 * weight of zero would turn an infinity into NaN. */
NK_INLINE float nk_stretch_tap(const NkTaps *taps, int tap, int count, ptrdiff_t *source) {
    int last = (int)nk_min(taps->count, count) - 1;
    *source = nk_tap_index(taps, nk_min(tap, last));
    return tap < last ? taps->weights[tap]
                      : taps->weights[last] / (float)(1 << (count - nk_max(tap, last + 1)));
}

static void nk_find_columns(const NkCall *call, NkStretch *s, NkSpan columns, int count) {
    for (ptrdiff_t x = 0; x < nk_round_up(nk_length(columns), NK_LANES); x++) {
        NkTaps taps = nk_resize_taps(call, 1, nk_min(columns.begin + x, columns.end - 1));
        for (int i = 0; i < count; i++)
            s->across[i].weights[x] = nk_stretch_tap(&taps, i, count, &s->across[i].sources[x]);
    }
    s->plain_columns = nk_length(columns);
    for (NkStretchTap *tap = s->across; tap < s->across + count; tap++)
        for (ptrdiff_t x = 0; x < nk_length(columns); x += NK_LANES) {
            bool near = true;
            for (ptrdiff_t i = x; i < x + NK_LANES; i++) {
                tap->lanes[i] = (float)(tap->sources[i] - tap->sources[x]);
                near &= tap->lanes[i] >= 0 && tap->lanes[i] < 2 * NK_LANES;
            }
            if (!near) tap->lanes[x] = -1;
            if (!near || tap->sources[x] + 2 * (ptrdiff_t)NK_LANES > call->axes[1][3].size)
                s->plain_columns = nk_min(s->plain_columns, x);
        }
}

NK_INLINE vf nk_sample_row(const NkStretchTap *tap, const float *row, ptrdiff_t width, ptrdiff_t x,
                           const bool plain) {
    if (!plain && tap->lanes[x] < 0) {
        float samples[NK_LANES];
        for (int i = 0; i < NK_LANES; i++) samples[i] = row[tap->sources[x + i]];
        return vf_load(samples);
    }
    ptrdiff_t first = tap->sources[x], left = plain ? 2 * (ptrdiff_t)NK_LANES : width - first;
    vf low = vf_load_n(row + first, nk_lanes(left));
    vf high = left > NK_LANES ? vf_load_n(row + first + NK_LANES, nk_lanes(left - NK_LANES)) : low;
    return vf_pick(low, high, vf_load(tap->lanes + x));
}

NK_INLINE vf nk_stretched(const NkStretchTap *taps, const float *row, ptrdiff_t width, ptrdiff_t x,
                          const int count, const bool plain) {
    vf sum = nk_sample_row(taps, row, width, x, plain);
    if (count > 1) sum = vf_mul(sum, vf_load(taps->weights + x));
    NK_UNROLL
    for (int i = 1; i < count; i++)
        sum = vf_fma(nk_sample_row(taps + i, row, width, x, plain), vf_load(taps[i].weights + x),
                     sum);
    return sum;
}

NK_INLINE void nk_stretch_row(const NkStretch *s, const float *row, ptrdiff_t width, float *to,
                              ptrdiff_t columns, const int count) {
    ptrdiff_t x = 0;
    for (ptrdiff_t end = s->plain_columns; x < end; x += NK_LANES) {
        NK_PREFETCH((uintptr_t)(row + s->across->sources[x]) + NK_AHEAD);
        vf_store(to + x, nk_stretched(s->across, row, width, x, count, true));
    }
    for (; x < columns; x += NK_LANES)
        vf_store(to + x, nk_stretched(s->across, row, width, x, count, false));
}

NK_INLINE void nk_stretch_block(const NkCall *call, NkStretch *s, ptrdiff_t index, NkRegion block,
                                const int count) {
    const NkPlane plane = nk_expression_plane(call, index);
    const float *in = nk_plane_at(call, 1, index);
    const ptrdiff_t columns = nk_length(block.columns);
    ptrdiff_t held[NK_STRETCH_TAPS] = {-1, -1, -1, -1};
    for (ptrdiff_t y = 0; y < nk_length(block.rows); y++) {
        const float *rows[NK_STRETCH_TAPS];
        vf weights[NK_STRETCH_TAPS];
        NK_UNROLL
        for (int i = 0; i < count; i++) {
            ptrdiff_t source = s->sources[y][i], slot = source & (count - 1);
            if (held[slot] != source)
                nk_stretch_row(s, in + source * call->axes[1][2].stride, call->axes[1][3].size,
                               s->rows[slot], columns, count);
            held[slot] = source, rows[i] = s->rows[slot], weights[i] = vf_set(s->weights[y][i]);
        }
        float *out = plane.data[0] + (block.rows.begin + y) * plane.stride[0] + block.columns.begin;
        for (ptrdiff_t x = 0; x < columns; x += NK_LANES) {
            vf sum = count > 1 ? vf_mul(vf_load(rows[0] + x), weights[0]) : vf_load(rows[0] + x);
            NK_UNROLL
            for (int i = 1; i < count; i++) sum = vf_fma(vf_load(rows[i] + x), weights[i], sum);
            NK_PREFETCH((uintptr_t)(out + x) + NK_AHEAD);
            vf_store_n(out + x, sum, nk_lanes(columns - x));
        }
    }
    if (call->layer->plan.expression) nk_evaluate_region(call, &plane, block);
}

static void nk_stretch_planes(const NkCall *call, NkStretch *s, NkSpan planes, NkRegion block,
                              int count) {
    for (ptrdiff_t y = 0; y < nk_length(block.rows); y++) {
        NkTaps taps = nk_resize_taps(call, 0, block.rows.begin + y);
        for (int i = 0; i < count; i++)
            s->weights[y][i] = nk_stretch_tap(&taps, i, count, &s->sources[y][i]);
    }
    for (ptrdiff_t i = planes.begin; i < planes.end; i++) {
        if (count == 1)
            nk_stretch_block(call, s, i, block, 1);
        else if (count == 2)
            nk_stretch_block(call, s, i, block, 2);
        else
            nk_stretch_block(call, s, i, block, 4);
    }
}

static NkOutcome nk_run_resize_planes(const NkCall *call, const NkWorker *worker) {
    if (!nk_count(call->axes[1], 4)) return NK_BAD_SIZE;
    const int count = 1 << call->layer->attributes.resize.method;
    const ptrdiff_t width = call->axes[0][3].size, planes = nk_count(call->axes[0], 2);
    NkSpan rows = nk_share(worker, call->axes[0][2].size, 1);
    for (ptrdiff_t x = 0; x < width && nk_length(rows); x += NK_STRETCH_COLUMNS) {
        NkSpan columns = {x, nk_min(x + NK_STRETCH_COLUMNS, width)};
        nk_find_columns(call, worker->scratch, columns, count);
        for (ptrdiff_t y = rows.begin; y < rows.end; y += NK_STRETCH_ROWS)
            nk_stretch_planes(call, worker->scratch, (NkSpan){0, planes},
                              (NkRegion){{y, nk_min(y + NK_STRETCH_ROWS, rows.end)}, columns},
                              count);
    }
    return NK_DONE;
}

#endif
