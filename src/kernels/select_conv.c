/* Chooses among the ways to convolve, by estimated cycles. */
#include "kernels/conv_shape.h"
#include "kernels/select.h"

/* Two vector multiply-adds a cycle, and what a core can stream of weights that miss its cache. */
#define FMAS_PER_CYCLE 2.0
#define COLD_BYTES_PER_CYCLE 11.0

static const NkWindow *window_of(const NkSelection *s) {
    return &s->call->layer->attributes.window;
}
static ptrdiff_t output_size(const NkSelection *s, int axis) {
    return nk_max(s->call->axes[0][axis].size, 1);
}

/* A tile only one vector wide is bound by its loads. */
static double product_cycles(const NkSelection *s, double rows, ptrdiff_t depth,
                             ptrdiff_t columns) {
    ptrdiff_t vectors = nk_div_up(columns, nk_target_lanes(s->target));
    return rows * ((double)depth * (vectors == 1 ? 1.3 : (double)vectors) / FMAS_PER_CYCLE + 3 +
                   (double)vectors);
}

/* Loading weights hides behind multiplying them, but not perfectly. */
static double overlapped(double a, double b) { return fmax(a, b) + fmin(a, b) / 4; }

static double weight_bytes(const NkSelection *s) {
    return nk_element_bytes(nk_element(s->call, 2));
}

static ptrdiff_t output_pixels(const NkSelection *s) {
    return output_size(s, NK_BATCH_AXIS) * output_size(s, NK_HEIGHT) * output_size(s, NK_WIDTH);
}

static ptrdiff_t adjacent_inputs(const NkSelection *s) {
    return s->channels_last ? s->call->axes[2][2].size : 1;
}

/* For one image, with a share of its multiplications. */
static double direct_cycles(const NkSelection *s, ptrdiff_t fold, double share) {
    NkConvShape shape = nk_conv_shape(s->call, fold);
    double rows =
        (double)output_size(s, NK_HEIGHT) * (double)nk_div_up(output_size(s, NK_WIDTH), fold);
    double multiplying = product_cycles(s, rows, shape.depth, fold * shape.outputs) *
                         (fold == 1                         ? 1
                          : output_size(s, NK_WIDTH) % fold ? 1.15
                                                            : 1.05);
    if (nk_multiplies_pairs(s, output_pixels(s), adjacent_inputs(s)))
        multiplying = multiplying / 2 + rows * (double)shape.depth / NK_PANEL;
    double loading =
        weight_bytes(s) * (double)shape.depth * (double)shape.columns / COLD_BYTES_PER_CYCLE;
    return window_of(s)->groups * overlapped(multiplying * share, fold > 1 ? loading / 2 : loading);
}

static ptrdiff_t best_fold(const NkSelection *s) {
    ptrdiff_t best = 1, outputs = nk_max(s->call->axes[2][3].size, 1);
    if (window_of(s)->groups > 1 || window_of(s)->dilation[1] > 1 || !s->constant_weights ||
        s->target->for_size)
        return 1;
    for (ptrdiff_t fold = 2; fold * outputs <= 3 * (ptrdiff_t)nk_target_lanes(s->target); fold++)
        if (direct_cycles(s, fold, 1) < direct_cycles(s, best, 1)) best = fold;
    return best;
}

static bool needs_staging(const NkSelection *s) {
    const NkWindow *w = window_of(s);
    return s->plan.factor > 1 || w->padding || w->before[0] > 0 || w->before[1] > 0 ||
           w->after[0] > 0 || w->after[1] > 0 || s->ring_input || !s->channels_last;
}

/* Blocks are small enough for L1 when the weights are, because reading those again is then free. */
static void select_direct(NkSelection *s, ptrdiff_t fold) {
    NkConvShape shape = nk_conv_shape(s->call, fold);
    s->plan.kernel = NK_KERNEL_conv, s->plan.factor = (int32_t)fold,
    s->plan.block[1] = INT32_MAX / 2;
    s->packed_floats = window_of(s)->groups * shape.columns * (shape.depth + 1);
    s->plan.biases = (int32_t)(window_of(s)->groups * shape.columns);
    if (!needs_staging(s)) return;
    ptrdiff_t limit = s->target->cache_bytes / 12,
              budget = nk_min(nk_max(s->packed_floats * 4, 8192), limit);
    ptrdiff_t pixels = output_size(s, NK_WIDTH) * (s->dynamic ? 8 : 1);
    while (pixels > 16 * fold && nk_conv_floats(s->call, &shape, 1, pixels) > limit)
        pixels = nk_div_up(pixels, 2);
    pixels = nk_round_up(pixels, fold);
    // Each block copies the rows that it shares with the next, so take enough to dilute that.
    ptrdiff_t several = nk_conv_floats(s->call, &shape, 2 * nk_reach(window_of(s), 0), pixels);
    ptrdiff_t rows = nk_conv_rows(s->call, &shape, nk_max(budget, nk_min(several, limit)), pixels);
    if (!s->dynamic) rows = s->by_rows ? 1 : nk_even_block(output_size(s, NK_HEIGHT), rows);
    s->plan.block[1] = (int32_t)pixels;
    s->plan.worker_scratch =
        (nk_conv_floats(s->call, &shape, rows, pixels) + 1) * (ptrdiff_t)sizeof(float);
}

static bool suits_dots(const NkSelection *s) {
    const NkAxis *filter = s->call->axes[2];
    return !s->target->for_size && window_of(s)->groups == 1 && s->channels_last &&
           filter[2].size > 1 && filter[3].size > 0 && filter[3].size <= NK_MOST_DOTS;
}

/* Loads bound it, and those that straddle cache lines cost more. */
static double dots_cycles(const NkSelection *s) {
    const NkAxis *filter = s->call->axes[2];
    ptrdiff_t lanes = nk_target_lanes(s->target);
    ptrdiff_t vectors = filter[0].size * nk_div_up(filter[1].size * filter[2].size, lanes);
    double outputs = (double)filter[3].size, load = filter[2].size % lanes ? 1 : 0.6;
    return (double)output_size(s, NK_HEIGHT) * (double)nk_round_up(output_size(s, NK_WIDTH), 4) *
           ((double)vectors * fmax(load, outputs / FMAS_PER_CYCLE) + 2 + 2 * outputs);
}

static void select_dots(NkSelection *s) {
    select_direct(s, 1);
    s->plan.kernel = NK_KERNEL_dots, s->packed_floats = NK_PANEL + nk_count(s->call->axes[2], 4);
}

static bool suits_by_tap(const NkSelection *s) {
    return !s->target->for_size && window_of(s)->groups == 1 && s->channels_last &&
           !s->ring_input && nk_count(s->call->axes[2], 2) > 1 &&
           nk_count(s->call->axes[2], 2) <= 256 && s->call->axes[2][2].size >= NK_PANEL &&
           s->call->axes[2][3].size >= NK_PANEL;
}

static double by_tap_cycles(const NkSelection *s) {
    double share = 1;
    for (int axis = 0; axis < 2; axis++) {
        ptrdiff_t inside = 0;
        for (int tap = 0; tap < window_of(s)->size[axis]; tap++)
            inside += nk_length(nk_tap_outputs(s->call, axis, tap));
        share *=
            (double)inside / window_of(s)->size[axis] / (double)output_size(s, NK_HEIGHT + axis);
    }
    return direct_cycles(s, 1, share * (1.1 + 12.0 / (double)s->call->axes[2][2].size));
}

static void select_by_tap(NkSelection *s) {
    const NkAxis *filter = s->call->axes[2];
    ptrdiff_t outputs = nk_round_up(filter[3].size, NK_PANEL),
              pixels = nk_max(s->target->cache_bytes / 8 / outputs, 32);
    if (!s->dynamic) pixels = nk_min(pixels, output_size(s, NK_HEIGHT) * output_size(s, NK_WIDTH));
    s->plan.kernel = NK_KERNEL_by_tap, s->plan.block[0] = (int32_t)pixels,
    s->plan.biases = (int32_t)outputs;
    s->plan.worker_scratch = pixels * outputs * (ptrdiff_t)sizeof(float);
    s->packed_floats = outputs * (1 + nk_count(filter, 3));
    nk_select_weights(s, pixels, filter[2].size, filter[2].size);
}

static ptrdiff_t winograd_tiles(const NkSelection *s, int m) {
    return nk_div_up(output_size(s, NK_HEIGHT), m) * nk_div_up(output_size(s, NK_WIDTH), m);
}

/* A block stays in cache, unless the weights do not: each block reads them all again. */
static ptrdiff_t winograd_block(const NkSelection *s, int m) {
    const NkAxis *filter = s->call->axes[2];
    ptrdiff_t point_bytes = (ptrdiff_t)4 * (m + 2) * (m + 2);
    ptrdiff_t tile_bytes =
        point_bytes * (filter[2].size + nk_min(filter[3].size, NK_WINOGRAD_COLUMNS));
    ptrdiff_t block = nk_min(nk_max(s->target->cache_bytes * 3 / 4 / tile_bytes / 8 * 8, 16), 32);
    if (point_bytes * filter[2].size * filter[3].size > 4 * s->target->cache_bytes) block = 40;
    return s->dynamic ? block : nk_min(winograd_tiles(s, m) * output_size(s, NK_BATCH_AXIS), block);
}

/* Of a convolution through transforms, where each point of each tile is one row of a product. */
static double transformed_cycles(const NkSelection *s, double points, double tiles,
                                 ptrdiff_t depth) {
    ptrdiff_t inputs = s->call->axes[2][2].size, outputs = s->call->axes[2][3].size,
              lanes = nk_target_lanes(s->target);
    double multiplying = points * product_cycles(s, tiles, depth, outputs) * 1.05;
    double loading =
        points * weight_bytes(s) * (double)depth * (double)outputs / COLD_BYTES_PER_CYCLE;
    double transforms =
        tiles * points * 3.0 * (double)(nk_div_up(inputs, lanes) + nk_div_up(outputs, lanes));
    return overlapped(multiplying, loading) + transforms;
}

static double winograd_cycles(const NkSelection *s, int m) {
    double images =
        (double)nk_min(output_size(s, NK_BATCH_AXIS), nk_div_up(32, winograd_tiles(s, m)));
    return transformed_cycles(s, (m + 2) * (m + 2), (double)winograd_tiles(s, m) * images,
                              s->call->axes[2][2].size) /
           images;
}

static bool suits_transforms(const NkSelection *s) {
    const NkWindow *w = window_of(s);
    return w->size[1] > 1 && w->stride[1] == 1 && w->dilation[1] == 1 && w->groups == 1 &&
           s->channels_last && s->constant_weights && !s->by_rows && !s->target->core &&
           !s->target->for_size && s->call->axes[2][2].size * w->size[0] >= 8 &&
           s->call->axes[2][3].size > 0;
}

static bool suits_winograd(const NkSelection *s) {
    const NkWindow *w = window_of(s);
    return suits_transforms(s) && w->size[0] == 3 && w->size[1] == 3 && w->stride[0] == 1 &&
           w->dilation[0] == 1 && s->call->axes[2][2].size >= 8;
}

static void select_winograd(NkSelection *s, int m) {
    ptrdiff_t inputs = s->call->axes[2][2].size,
              outputs = nk_round_up(s->call->axes[2][3].size, NK_PANEL);
    ptrdiff_t points = (ptrdiff_t)(m + 2) * (m + 2), block = winograd_block(s, m);
    s->plan.kernel = NK_KERNEL_winograd, s->plan.factor = m, s->plan.block[0] = (int32_t)block;
    s->packed_floats = outputs * (1 + points * inputs);
    s->plan.worker_scratch = points * (ptrdiff_t)sizeof(float) *
                             (nk_winograd_matrix(block, inputs) +
                              nk_winograd_matrix(block, nk_min(outputs, NK_WINOGRAD_COLUMNS)));
}

static int toom_tile(const NkSelection *s) { return nk_toom_tile(window_of(s)->size[1]); }

static ptrdiff_t toom_depth(const NkSelection *s) {
    const NkWindow *w = window_of(s);
    return w->size[0] * nk_toom_pieces(w, toom_tile(s)) * s->call->axes[2][2].size;
}

static double toom_cycles(const NkSelection *s) {
    double tiles = (double)output_size(s, NK_HEIGHT) *
                   (double)nk_div_up(output_size(s, NK_WIDTH), toom_tile(s));
    return transformed_cycles(s, NK_TOOM_POINTS, tiles, toom_depth(s));
}

static ptrdiff_t toom_scratch(const NkSelection *s, ptrdiff_t rows, ptrdiff_t tiles) {
    const NkAxis *filter = s->call->axes[2];
    ptrdiff_t spread = nk_length(nk_window_input(s->call, 0, (NkSpan){0, rows})) *
                       (tiles + nk_toom_pieces(window_of(s), toom_tile(s)) - 1);
    return NK_TOOM_POINTS * (ptrdiff_t)sizeof(float) *
           (nk_winograd_matrix(spread, filter[2].size) +
            nk_winograd_matrix(rows * tiles, nk_min(filter[3].size, NK_WINOGRAD_COLUMNS)));
}

/* Blocks are as large as the cache holds, because each one reads all the weights. */
static void select_toom_cook(NkSelection *s) {
    ptrdiff_t limit = s->target->cache_bytes * 2 / 3, height = output_size(s, NK_HEIGHT);
    ptrdiff_t tiles = s->dynamic ? 64 : nk_div_up(output_size(s, NK_WIDTH), toom_tile(s));
    ptrdiff_t rows = nk_min(height, 2 * (ptrdiff_t)window_of(s)->size[0]);
    while (tiles > 64 || (tiles > 8 && toom_scratch(s, rows, tiles) > limit))
        tiles = nk_div_up(tiles, 2);
    while (rows < height && rows * tiles < 256 && toom_scratch(s, rows + 1, tiles) <= limit) rows++;
    s->plan.kernel = NK_KERNEL_toom_cook, s->plan.factor = toom_tile(s);
    s->plan.block[0] = (int32_t)rows, s->plan.block[1] = (int32_t)tiles;
    s->plan.worker_scratch = toom_scratch(s, rows, tiles);
    s->packed_floats =
        nk_round_up(s->call->axes[2][3].size, NK_PANEL) * (1 + NK_TOOM_POINTS * toom_depth(s));
}

/* A multiplier that fills whole vectors is faster as one small product for each input channel. */
static bool suits_depthwise(const NkSelection *s) {
    ptrdiff_t groups = window_of(s)->groups, multiplier = s->call->axes[2][3].size / groups;
    return groups > 1 && s->call->axes[2][2].size == 1 && window_of(s)->size[0] <= 32 &&
           multiplier < 32;
}

static void select_depthwise(NkSelection *s) {
    const NkWindow *window = window_of(s);
    ptrdiff_t channels = s->call->axes[2][3].size,
              taps = (ptrdiff_t)window->size[0] * window->size[1];
    s->plan.kernel = NK_KERNEL_depthwise, s->plan.factor = (int32_t)(channels / window->groups);
    NK_SET_COST(s, (float)(4 + taps) / 2 / (float)nk_target_lanes(s->target));
    s->packed_floats = nk_round_up(channels, NK_PANEL) * (1 + taps);
    if (window->planar) nk_select_sliding(s, s->plan.factor);
    if (s->plan.factor <= 1 || window->planar) return;
    ptrdiff_t rows = nk_reach(window, 0),
              pixels = nk_max(8192 / (rows * channels * window->stride[1]) / 8, 2) * 8;
    s->plan.block[0] = (int32_t)rows, s->plan.block[1] = (int32_t)pixels;
    ptrdiff_t row =
        nk_length(nk_window_input(s->call, 1, (NkSpan){0, pixels})) * channels + NK_PANEL;
    s->plan.worker_scratch = rows * row * (ptrdiff_t)sizeof(float);
}

void nk_select_conv(NkSelection *s) {
    if (window_of(s)->planar || suits_depthwise(s)) {
        select_depthwise(s);
        return;
    }
    if (NK_DEVICE || s->target->in_place) { // which packs on each run, and estimates nothing
        select_direct(s, 1);
        return;
    }
    ptrdiff_t fold = best_fold(s);
    double cycles = direct_cycles(s, fold, 1);
    int tile = 0;
    for (int m = 2; m <= 4 && suits_winograd(s); m += 2)
        if (winograd_cycles(s, m) < cycles) cycles = winograd_cycles(s, m), tile = m;
    if (suits_dots(s) && dots_cycles(s) < cycles)
        cycles = dots_cycles(s), select_dots(s);
    else if (suits_by_tap(s) && by_tap_cycles(s) < cycles &&
             !(suits_transforms(s) && toom_cycles(s) < by_tap_cycles(s)))
        cycles = by_tap_cycles(s), select_by_tap(s);
    else if (suits_transforms(s) && toom_cycles(s) < cycles)
        cycles = toom_cycles(s), select_toom_cook(s);
    else if (tile)
        select_winograd(s, tile);
    else
        select_direct(s, fold);
    if (s->plan.kernel == NK_KERNEL_conv) {
        nk_select_weights(s, output_pixels(s), nk_conv_shape(s->call, fold).depth,
                          adjacent_inputs(s));
    } else if (s->plan.kernel == NK_KERNEL_winograd || s->plan.kernel == NK_KERNEL_toom_cook) {
        s->plan.biases = (int32_t)nk_round_up(s->call->axes[2][3].size, NK_PANEL);
        nk_select_transformed_weights(s);
    }
    double outputs = (double)output_size(s, NK_HEIGHT) * (double)output_size(s, NK_WIDTH) *
                     (double)output_size(s, NK_CHANNELS);
    NK_SET_COST(s, (float)(cycles / outputs));
}
