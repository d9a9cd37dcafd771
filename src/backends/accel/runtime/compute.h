/* The default compute hook, in plain C. It defines what each kind of job means. */
#ifndef NK_ACCEL_COMPUTE_H
#define NK_ACCEL_COMPUTE_H

#include "backends/accel/runtime/elements.h"
#include "kernels/micro_scale.h"

enum { NK_BLOCK_PIXELS = 8, NK_BLOCK_CHANNELS = 16 };

/* Some pixels by some channels of the output. */
typedef struct NkTileBlock {
    NkTilePlace places[NK_BLOCK_PIXELS];
    int pixels, channels;
    NkTileSum sums[NK_BLOCK_PIXELS][NK_BLOCK_CHANNELS];
} NkTileBlock;

NK_INLINE bool nk_on_bytes(const NkTileJob *job) { return !NK_REALS || job->layer->of_bytes; }

NK_INLINE ptrdiff_t nk_window_start(const NkTileJob *job, NkTilePlace p, int axis) {
    const NkWindow *w = &job->layer->attributes.window;
    return (job->origin[axis] + p.at[1 + axis]) * w->stride[axis] - w->before[axis];
}

/* The input's pixel under a tap, or NULL in the padding. */
NK_INLINE const char *nk_under_tap(const NkTileJob *job, NkTilePlace p, ptrdiff_t i, ptrdiff_t j) {
    const NkWindow *w = &job->layer->attributes.window;
    const ptrdiff_t y = nk_window_start(job, p, 0) + i * w->dilation[0],
                    x = nk_window_start(job, p, 1) + j * w->dilation[1];
    if (y < 0 || y >= job->layer->input_size[0] || x < 0 || x >= job->layer->input_size[1])
        return NULL;
    return nk_in_tile(&job->operands[1], (NkTilePlace){{p.at[0], y - job->input_origin[0],
                                                        x - job->input_origin[1], 0}});
}

NK_INLINE int32_t nk_column_at(const NkTileJob *job, int row, ptrdiff_t channel) {
    int32_t value;
    return memcpy(&value,
                  nk_in_tile(&job->operands[NK_TILE_COLUMNS], (NkTilePlace){{0, 0, row, channel}}),
                  sizeof value),
           value;
}

/* Bytes come less their zeros. */
NK_INLINE NkTileSum nk_input_at(const NkTileJob *job, const char *pixel, ptrdiff_t channel,
                                const bool bytes) {
    const NkTileView *in = &job->operands[1];
    if (!bytes) return (NkTileSum){nk_real_at(in, pixel + channel * in->stride[3])};
    return (NkTileSum){.whole = (uint32_t)(nk_level_at(in, pixel + channel * in->stride[3]) -
                                           *(const uint8_t *)job->operands[NK_TILE_ZERO].data)};
}

NK_INLINE NkTileSum nk_multiply_add(NkTileSum sum, NkTileSum a, NkTileSum b, const bool bytes) {
    return bytes ? (NkTileSum){.whole = sum.whole + a.whole * b.whole}
                 : (NkTileSum){sum.real + a.real * b.real};
}

NK_INLINE void nk_multiply_tap(const NkTileJob *job, NkTileBlock *block, const char *const *pixels,
                               ptrdiff_t i, ptrdiff_t j, const bool bytes) {
    const NkTileView *filter = &job->operands[2];
    const ptrdiff_t first = block->places->at[3];
    NkTileSum weights[NK_BLOCK_CHANNELS] = {{0}};
    int32_t zeros[NK_BLOCK_CHANNELS] = {0};
    for (int c = 0; bytes && c < block->channels; c++)
        zeros[c] = nk_column_at(job, NK_ROW_WEIGHT_ZERO, first + c);
    for (ptrdiff_t k = 0; k < filter->size[2]; k++) {
        const char *row = nk_in_tile(filter, (NkTilePlace){{i, j, k, first}});
        for (int c = 0; c < block->channels; c++)
            weights[c] = bytes
                             ? (NkTileSum){.whole = (uint32_t)(((const int8_t *)row)[c] - zeros[c])}
                             : (NkTileSum){nk_real_at(filter, row + c * filter->stride[3])};
        for (int p = 0; p < block->pixels; p++) {
            NkTileSum *sums = block->sums[p];
            if (!pixels[p]) continue;
            if (job->layer->kind == NK_TILE_DEPTHWISE) {
                for (int c = 0; c < block->channels; c++)
                    sums[c] = nk_multiply_add(
                        sums[c], nk_input_at(job, pixels[p], first + c, bytes), weights[c], bytes);
                continue;
            }
            const NkTileSum x = nk_input_at(job, pixels[p], k, bytes);
            for (int c = 0; c < NK_BLOCK_CHANNELS; c++)
                if (bytes)
                    sums[c].whole += x.whole * weights[c].whole;
                else
                    sums[c].real += x.real * weights[c].real;
        }
    }
}

NK_INLINE bool nk_takes_maximum(const NkTileJob *job) {
    return job->layer->kind == NK_TILE_POOL && job->layer->attributes.window.pooling == NK_POOL_MAX;
}

static inline void nk_pool_tap(const NkTileJob *job, NkTileBlock *block,
                               const char *const *pixels) {
    const NkTileView *in = &job->operands[1];
    for (int p = 0; p < block->pixels; p++)
        for (int c = 0; pixels[p] && c < block->channels; c++) {
            const char *at = pixels[p] + (block->places->at[3] + c) * in->stride[3];
            NkTileSum *sum = &block->sums[p][c];
            if (nk_on_bytes(job)) {
                const uint32_t level = (uint32_t)nk_level_at(in, at);
                sum->whole = !nk_takes_maximum(job) ? sum->whole + level
                             : level > sum->whole   ? level
                                                    : sum->whole;
            } else {
                const float x = nk_real_at(in, at);
                sum->real = !nk_takes_maximum(job)    ? sum->real + x
                            : x > sum->real || x != x ? x
                                                      : sum->real;
            }
        }
}

static inline void nk_put_pooled(const NkTileJob *job, NkTilePlace p, NkTileSum sum) {
    const NkByteLayer *layer = &job->layer->attributes.bytes;
    const NkWindow *w = &layer->window;
    ptrdiff_t seen = 1, taps = 1;
    for (int axis = 0; axis < 2; axis++) {
        const ptrdiff_t start = nk_window_start(job, p, axis), size = job->layer->input_size[axis];
        const ptrdiff_t inside = nk_max(nk_length(nk_taps_inside(w, axis, start, size)), 0);
        const NkSpan padded = nk_taps_inside(w, axis, start + w->before[axis],
                                             w->before[axis] + size + w->after[axis]);
        seen *= inside,
            taps *= nk_max(w->pooling == NK_POOL_MEAN_WITH_PADDING ? nk_length(padded) : inside, 1);
    }
    if (!nk_on_bytes(job)) {
        nk_put_real(job, p, nk_takes_maximum(job) ? sum.real : sum.real / (float)taps);
    } else if (nk_takes_maximum(job)) {
        nk_put_level(job, p, (int)sum.whole);
    } else {
        const NkSoftFloat share =
            nk_soft_quotient(nk_soft_float(nk_scale_bits(&layer->scaling)), (int32_t)taps);
        const int32_t total = (int32_t)(sum.whole - (uint32_t)layer->input_zero * (uint32_t)seen);
        nk_put_level(
            job, p,
            nk_level_of(nk_mean_of(total, (int32_t)taps, &layer->scaling, share), &layer->scaling));
    }
}

static inline void nk_put_byte_sum(const NkTileJob *job, NkTilePlace p, uint32_t partial) {
    const NkScaling *scaling = &job->layer->attributes.bytes.scaling;
    const int32_t sum = (int32_t)(partial + (uint32_t)nk_column_at(job, NK_ROW_BIAS, p.at[3]));
    const int32_t multiplier = nk_column_at(job, NK_ROW_MULTIPLIER, p.at[3]);
    if (job->operands->element == NK_I32) {
        memcpy(nk_in_tile(job->operands, p), &sum, sizeof sum);
    } else if (nk_is_real((NkElement)job->operands->element)) {
        nk_put_real(job, p, (float)sum * nk_float_from_bits((uint32_t)multiplier));
    } else {
        int level = nk_level_of(nk_scale_one(sum, scaling->method, multiplier,
                                             nk_column_at(job, NK_ROW_SHIFT, p.at[3])),
                                scaling);
        if (job->operands[NK_TILE_TABLE].element)
            level = ((const uint8_t *)job->operands[NK_TILE_TABLE].data)[level];
        nk_put_level(job, p,
                     job->layer->operand_count > NK_TILE_OTHER
                         ? nk_combined(job, level, NK_TILE_OTHER, p)
                         : level);
    }
}

static inline void nk_put_sum(const NkTileJob *job, NkTilePlace p, NkTileSum sum) {
    if (!job->is_last)
        memcpy(nk_in_tile(&job->sums, p), &sum, sizeof sum);
    else if (job->layer->kind == NK_TILE_POOL)
        nk_put_pooled(job, p, sum);
    else if (nk_on_bytes(job))
        nk_put_byte_sum(job, p, sum.whole);
    else
        nk_put_real(job, p,
                    sum.real +
                        (job->operands[3].element
                             ? nk_real_at(&job->operands[3], nk_in_tile(&job->operands[3], p))
                             : 0));
}

static inline void nk_compute_block(const NkTileJob *job, NkTileBlock *block) {
    const NkTileSum nothing = {.whole =
                                   nk_takes_maximum(job) && !nk_on_bytes(job) ? 0xFF800000 : 0};
    const char *pixels[NK_BLOCK_PIXELS];
    for (int p = 0; p < block->pixels; p++) {
        for (int c = 0; c < NK_BLOCK_CHANNELS; c++) block->sums[p][c] = nothing;
        if (!job->is_first)
            memcpy(block->sums[p], nk_in_tile(&job->sums, block->places[p]),
                   (size_t)block->channels * sizeof nothing);
    }
    for (ptrdiff_t i = job->first_tap; i < job->end_tap; i++)
        for (ptrdiff_t j = 0; j < job->layer->attributes.window.size[1]; j++) {
            for (int p = 0; p < block->pixels; p++)
                pixels[p] = nk_under_tap(job, block->places[p], i, j);
            if (job->layer->kind == NK_TILE_POOL)
                nk_pool_tap(job, block, pixels);
            else if (nk_on_bytes(job))
                nk_multiply_tap(job, block, pixels, i, j, true);
            else
                nk_multiply_tap(job, block, pixels, i, j, false);
        }
    for (int p = 0; p < block->pixels; p++) {
        NkTilePlace place = block->places[p];
        for (int c = 0; c < block->channels; c++, place.at[3]++)
            nk_put_sum(job, place, block->sums[p][c]);
    }
}

/* Channels go upward, so an output never overwrites a sum that is still to be read. */
static inline void nk_compute_windows(const NkTileJob *job) {
    const NkTileView *out = job->operands;
    NkTileBlock block;
    for (ptrdiff_t first = 0; first < nk_tile_pixels(out); first += NK_BLOCK_PIXELS) {
        block.pixels = (int)nk_min(nk_tile_pixels(out) - first, NK_BLOCK_PIXELS);
        for (int p = 0; p < block.pixels; p++) block.places[p] = nk_tile_pixel(out, first + p);
        for (ptrdiff_t c = 0; c < out->size[3]; c += NK_BLOCK_CHANNELS) {
            for (int p = 0; p < block.pixels; p++) block.places[p].at[3] = c;
            block.channels = (int)nk_min(out->size[3] - c, NK_BLOCK_CHANNELS);
            nk_compute_block(job, &block);
        }
    }
}

/* Of bytes, it combines two tensors, or else looks one up in a table. */
static inline void nk_map_element(const NkTileJob *job, NkTilePlace p) {
    if (!nk_on_bytes(job)) {
        nk_put_real(job, p, 0);
        return;
    }
    const int level = nk_level_at(&job->operands[1], nk_in_tile(&job->operands[1], p));
    nk_put_level(job, p,
                 job->layer->attributes.bytes.combination.function
                     ? nk_combined(job, level, 2, p)
                     : ((const uint8_t *)job->operands[2].data)[level]);
}

#if NK_REALS
/* `term` takes an element less the centre. */
static inline float nk_fold_line(const NkTileJob *job, NkTilePlace p, int function, float start,
                                 int term, float centre) {
    const NkTileView *in = &job->operands[1];
    const int axis = job->layer->line_axis;
    for (p.at[axis] = 0; p.at[axis] < in->size[axis]; p.at[axis]++) {
        const float x = nk_real_at(in, nk_in_tile(in, p)) - centre;
        start = nk_apply_function(function, start, nk_apply_function(term, x, x, x), 0);
    }
    return start;
}

/* The largest term is 1. It stays out of the sum, where it would hide terms that are tiny. */
static inline float nk_log_of_line_sum(const NkTileView *in, NkTilePlace p, int axis,
                                       float largest) {
    float rest = 0, ones = 0;
    for (p.at[axis] = 0; p.at[axis] < in->size[axis]; p.at[axis]++) {
        const float x = nk_real_at(in, nk_in_tile(in, p));
        *(x == largest ? &ones : &rest) += vf_exp(x - largest);
    }
    return vf_log1p(rest + (ones - 1));
}

static inline void nk_compute_line(const NkTileJob *job, NkTilePlace p) {
    enum { AS_IT_IS = NK_FN_LOAD };
    const NkLines *lines = &job->layer->attributes.lines;
    const NkTileView *in = &job->operands[1];
    const int kind = job->layer->kind, axis = job->layer->line_axis;
    const float length = (float)in->size[axis];
    const bool takes_largest =
        kind == NK_TILE_SOFTMAX || (kind == NK_TILE_REDUCE && lines->reduction == NK_REDUCE_MAX);
    const bool takes_least = kind == NK_TILE_REDUCE && lines->reduction == NK_REDUCE_MIN;
    float centre = nk_fold_line(job, p,
                                takes_largest ? NK_FN_MAX
                                : takes_least ? NK_FN_MIN
                                              : NK_FN_ADD,
                                takes_largest ? -INFINITY
                                : takes_least ? INFINITY
                                              : 0,
                                AS_IT_IS, 0);
    if (kind == NK_TILE_REDUCE) {
        nk_put_real(job, p, lines->reduction == NK_REDUCE_MEAN ? centre / length : centre);
        return;
    }
    if (kind == NK_TILE_NORMALIZE) centre = lines->keep_mean ? 0 : centre / length;
    const bool takes_logarithm = kind == NK_TILE_SOFTMAX && lines->logarithm;
    const float total = takes_logarithm
                            ? nk_log_of_line_sum(in, p, axis, centre)
                            : nk_fold_line(job, p, NK_FN_ADD, 0,
                                           kind == NK_TILE_SOFTMAX ? NK_FN_EXP : NK_FN_MUL, centre);
    const float scale =
        kind == NK_TILE_SOFTMAX ? 1 / total : 1 / sqrtf(total / length + lines->epsilon);
    for (p.at[axis] = 0; p.at[axis] < in->size[axis]; p.at[axis]++) {
        const float x = nk_real_at(in, nk_in_tile(in, p)) - centre;
        nk_put_real(job, p,
                    kind == NK_TILE_NORMALIZE ? x * scale
                    : takes_logarithm         ? x - total
                                              : vf_exp(x) * scale);
    }
}
#else
#define nk_compute_line(job, p) ((void)0)
#endif

static inline void nk_compute_job(const NkTileJob *job) {
    if (job->layer->kind <= NK_TILE_POOL) {
        nk_compute_windows(job);
        return;
    }
    NkTileView starts = job->operands[0];
    if (job->layer->kind != NK_TILE_MAP) starts.size[job->layer->line_axis] = 1;
    for (ptrdiff_t pixel = 0; pixel < nk_tile_pixels(&starts); pixel++)
        for (NkTilePlace p = nk_tile_pixel(&starts, pixel); p.at[3] < starts.size[3]; p.at[3]++)
            if (job->layer->kind == NK_TILE_MAP)
                nk_map_element(job, p);
            else
                nk_compute_line(job, p);
}

#endif
