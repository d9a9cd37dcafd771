/* Packs the weights of byte convolutions, and folds the zero points into their biases. */
#include "kernels/byte_shape.h"
#include "kernels/select.h"

#include <stdlib.h>

static const int8_t *taps_at(const NkCall *call, ptrdiff_t y, ptrdiff_t x, ptrdiff_t output) {
    const NkAxis *a = call->axes[2];
    return (const int8_t *)call->data[2] + y * a[0].stride + x * a[1].stride + output * a[3].stride;
}

int nk_weight_parts(const NkCall *call) {
    const NkAxis *a = call->axes[2];
    int parts = 1;
    for (ptrdiff_t c = 0; c < a[3].size; c++) {
        int zero = nk_byte_column(call, NK_ROW_WEIGHT_ZERO, c);
        for (ptrdiff_t tap = 0; zero && tap < nk_count(a, 2); tap++) {
            int weight = *taps_at(call, tap / a[1].size, tap % a[1].size, c) - zero;
            parts =
                (int)nk_max(parts, weight < 0 ? nk_div_up(-weight, 128) : nk_div_up(weight, 127));
        }
    }
    return parts;
}

/* `total` is of the weights less their zero. Sums wrap, so the arithmetic is unsigned. */
static void pack_column(const NkCall *call, int32_t *to, ptrdiff_t stride, ptrdiff_t output,
                        uint32_t total) {
    const int32_t form = call->layer->plan.form;
    uint32_t zero = form & NK_FORM_LATE_ZERO ? 0 : *(const uint8_t *)call->data[NK_BYTE_ZERO];
    if (form & NK_FORM_SIGNED) zero -= 128;
    for (int row = 0; row < nk_packed_rows(form); row++)
        to[row * stride] = row == NK_ROW_TOTAL ? (int32_t)total : nk_byte_column(call, row, output);
    to[0] = (int32_t)((uint32_t)to[0] - zero * total);
}

static void pack_depthwise(const NkCall *call, int32_t *to) {
    const NkWindow *window = &call->layer->attributes.window;
    const ptrdiff_t channels = call->axes[2][3].size, columns = nk_depthwise_columns(channels);
    const ptrdiff_t part = nk_quads_down(window) * window->size[1] * columns;
    for (ptrdiff_t column = 0; column < columns; column++) {
        const ptrdiff_t c = column % channels;
        int32_t *lane = to + nk_packed_rows(call->layer->plan.form) * columns + column;
        uint32_t total = 0;
        for (ptrdiff_t tap = 0; tap < nk_count(call->axes[2], 2); tap++) {
            const ptrdiff_t y = tap / window->size[1], x = tap % window->size[1];
            int left = *taps_at(call, y, x, c) - nk_byte_column(call, NK_ROW_WEIGHT_ZERO, c);
            total += (uint32_t)left;
            for (int32_t *quad = lane + (y / NK_QUAD_TAPS * window->size[1] + x) * columns; left;
                 quad += part)
                left -= ((int8_t *)quad)[y % NK_QUAD_TAPS] =
                    (int8_t)nk_min(nk_max(left, INT8_MIN), INT8_MAX);
        }
        pack_column(call, to + column, columns, c, total);
    }
}

/* Fills a column with an output's weights, or for -1 with ones. Returns their sum. */
static uint32_t pack_lane(const NkCall *call, const NkByteShape *shape, ptrdiff_t output,
                          int8_t *panels, ptrdiff_t column) {
    const ptrdiff_t width = nk_is_in_wide_panel(call, column) ? NK_WIDE_PANEL : NK_PANEL;
    int8_t *lane = panels + (column - column % width) * shape->depth + column % width * 4;
    static const int8_t one = 1;
    const NkAxis *a = call->axes[2];
    const ptrdiff_t stride = output < 0 ? 0 : a[2].stride, inputs = shape->inputs;
    uint32_t total = 0;
    for (ptrdiff_t y = 0; y < a[0].size; y++)
        for (ptrdiff_t x = 0; x < a[1].size; x++) {
            const int8_t *from = output < 0 ? &one : taps_at(call, y, x, output);
            size_t k = (size_t)((y * shape->runs + x / shape->taps) * shape->run +
                                x % shape->taps * shape->pixel);
            for (ptrdiff_t i = 0; i < inputs; i++, k++)
                total += (uint32_t)(lane[k / 4 * 4 * (size_t)width + k % 4] = from[i * stride]);
        }
    return total;
}

static void pack_product(const NkCall *call, int32_t *to) {
    const int32_t form = call->layer->plan.form;
    const NkByteShape shape = nk_byte_shape(call, form);
    const ptrdiff_t columns = call->layer->attributes.window.groups * shape.columns;
    int8_t *panels = (int8_t *)(to + nk_packed_rows(form) * columns);
    for (ptrdiff_t output = 0; output < call->axes[2][3].size; output++) {
        const ptrdiff_t c = output / shape.outputs * shape.columns + output % shape.outputs;
        uint32_t total = pack_lane(call, &shape, output, panels, c);
        total -= (uint32_t)nk_byte_column(call, NK_ROW_WEIGHT_ZERO, output) *
                 (uint32_t)nk_count(call->axes[2], 3);
        pack_column(call, to + c, columns, output, total);
    }
    if (form & NK_FORM_ROW_SUMS) pack_lane(call, &shape, -1, panels, columns);
}

int64_t nk_largest_raw_sum(const NkCall *call) {
    const NkAxis *a = call->axes[2];
    int64_t largest = 0;
    for (ptrdiff_t output = 0; output < a[3].size; output++) {
        int64_t total = 0, size = 0;
        for (ptrdiff_t tap = 0; tap < nk_count(a, 2); tap++) {
            const int8_t *weights = taps_at(call, tap / a[1].size, tap % a[1].size, output);
            for (ptrdiff_t i = 0; i < a[2].size; i++)
                total += weights[i * a[2].stride], size += abs(weights[i * a[2].stride]);
        }
        if (size + llabs(total) > largest) largest = size + llabs(total);
    }
    return largest / 2 * 255;
}

/* 24 G, but for the last row. */
static void spread_taps(int *to, ptrdiff_t step, const int *g) {
    const int ends = g[0] + g[2], far = g[0] + 4 * g[2];
    to[0] = 6 * g[0], to[step] = -4 * (ends + g[1]), to[2 * step] = -4 * (ends - g[1]);
    to[3 * step] = far + 2 * g[1], to[4 * step] = far - 2 * g[1], to[5 * step] = 6 * g[2];
}

/* Returns the sum of the filter's taps. */
static int pack_points(const NkCall *call, ptrdiff_t input, ptrdiff_t output, int16_t *to,
                       ptrdiff_t point) {
    int taps[3], columns[18], points[6], total = 0;
    for (ptrdiff_t x = 0; x < 3; x++) {
        for (ptrdiff_t y = 0; y < 3; y++)
            total += taps[y] = (int)taps_at(call, y, x, output)[input * call->axes[2][2].stride];
        spread_taps(columns + x, 3, taps);
    }
    for (ptrdiff_t y = 0; y < 6; y++) {
        spread_taps(points, 1, columns + 3 * y);
        for (ptrdiff_t x = 0; x < 6; x++) to[(6 * y + x) * point] = (int16_t)points[x];
    }
    return total;
}

static void pack_winograd(const NkCall *call, int32_t *to) {
    const NkAxis *a = call->axes[2];
    const ptrdiff_t columns = nk_round_up(a[3].size, NK_WIDE_PANEL),
                    inputs = nk_round_up(a[2].size, 4);
    int16_t *blocks = (int16_t *)(to + nk_packed_rows(call->layer->plan.form) * columns);
    for (ptrdiff_t c = 0; c < a[3].size; c++) {
        const ptrdiff_t in_block = c % NK_WIDE_PANEL;
        int16_t *lane =
            blocks + ((c - in_block) * 36 + in_block - c % NK_PANEL) * inputs + c % NK_PANEL * 2;
        uint32_t total = 0;
        for (ptrdiff_t i = 0; i < a[2].size; i++)
            total += (uint32_t)pack_points(
                call, i, c, lane + (i % 2 * inputs / 4 + i / 4) * 2 * NK_PANEL + i / 2 % 2,
                NK_WIDE_PANEL * inputs);
        pack_column(call, to + c, columns, c, total);
    }
}

void nk_pack_bytes(const NkCall *call, void *to, size_t bytes) {
    memset(to, 0, bytes);
    switch (call->layer->plan.kernel) {
    case NK_KERNEL_byte_depthwise: pack_depthwise(call, to); break;
    case NK_KERNEL_byte_winograd: pack_winograd(call, to); break;
    default: pack_product(call, to); break;
    }
}
