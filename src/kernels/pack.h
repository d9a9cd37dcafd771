/* Packs weights in the order that each kernel reads them. This is ISO C, and the same for every
 * instruction set. Weights are operand 2 and may have any strides; a bias is operand 3. */
#ifndef NK_KERNELS_PACK_H
#define NK_KERNELS_PACK_H

#include "kernels/conv_shape.h"

/* Zeroes the lanes past `columns`. */
NK_INLINE float *nk_pack_lanes(float *to, const float *from, ptrdiff_t stride, ptrdiff_t columns) {
    for (ptrdiff_t i = 0; i < NK_PANEL; i++) to[i] = i < columns ? from[i * stride] : 0;
    return to + NK_PANEL;
}

NK_SHARED float *nk_pack_panels(float *to, const float *from, NkAxis depth, NkAxis columns) {
    for (ptrdiff_t at = 0; at < columns.size; at += NK_PANEL)
        for (ptrdiff_t k = 0; k < depth.size; k++)
            to = nk_pack_lanes(to, from + k * depth.stride + at * columns.stride, columns.stride,
                               columns.size - at);
    return to;
}

NK_INLINE const float *nk_filter_at(const NkCall *call, ptrdiff_t y, ptrdiff_t x, ptrdiff_t input,
                                    ptrdiff_t output) {
    const NkAxis *a = call->axes[2];
    return (const float *)call->data[2] + y * a[0].stride + x * a[1].stride + input * a[2].stride +
           output * a[3].stride;
}

NK_INLINE const float *nk_bias_at(const NkCall *call, ptrdiff_t output) {
    return (const float *)call->data[3] + output * call->axes[3][0].stride;
}

static inline void nk_pack_conv(const NkCall *call, float *to) {
    const NkWindow *window = &call->layer->attributes.window;
    NkConvShape shape = nk_conv_shape(call, 1);
    for (ptrdiff_t first = 0; first < window->groups * shape.outputs; first += shape.outputs)
        to = nk_pack_panels(to, nk_bias_at(call, first), (NkAxis){1, 0},
                            (NkAxis){shape.outputs, call->axes[3][0].stride});
    for (ptrdiff_t first = 0; first < window->groups * shape.outputs; first += shape.outputs) {
        for (ptrdiff_t at = 0; at < shape.outputs; at += NK_PANEL)
            for (ptrdiff_t tap = 0; tap < window->size[0] * shape.width; tap++)
                to = nk_pack_panels(
                    to, nk_filter_at(call, tap / shape.width, tap % shape.width, 0, first + at),
                    call->axes[2][2],
                    (NkAxis){nk_min(shape.outputs - at, NK_PANEL), call->axes[2][3].stride});
    }
}

/* Column c computes channel c % outputs of pixel c / outputs, whose filter starts further along. */
static inline void nk_pack_folded(const NkCall *call, float *to) {
    const NkWindow *window = &call->layer->attributes.window;
    NkConvShape shape = nk_conv_shape(call, call->layer->plan.factor);
    memset(to, 0, (size_t)(shape.columns * (shape.depth + 1)) * sizeof *to);
    for (ptrdiff_t c = 0; c < shape.fold * shape.outputs; c++) {
        float *column = to + shape.columns + c / NK_PANEL * shape.depth * NK_PANEL + c % NK_PANEL;
        ptrdiff_t output = c % shape.outputs, shift = c / shape.outputs * window->stride[1];
        to[c] = *nk_bias_at(call, output);
        for (ptrdiff_t y = 0; y < window->size[0]; y++)
            for (ptrdiff_t x = 0; x < window->size[1]; x++)
                for (ptrdiff_t i = 0; i < shape.inputs; i++)
                    column[((y * shape.width + x + shift) * shape.inputs + i) * NK_PANEL] =
                        *nk_filter_at(call, y, x, i, output);
    }
}

static inline void nk_pack_dots(const NkCall *call, float *to) {
    const NkAxis *axes = call->axes[2];
    for (ptrdiff_t i = 0; i < NK_PANEL; i++) *to++ = *nk_bias_at(call, i % axes[3].size);
    for (ptrdiff_t output = 0; output < axes[3].size; output++)
        for (ptrdiff_t tap = 0; tap < nk_count(axes, 2); tap++)
            for (ptrdiff_t i = 0; i < axes[2].size; i++)
                *to++ = *nk_filter_at(call, tap / axes[1].size, tap % axes[1].size, i, output);
}

static inline void nk_pack_by_tap(const NkCall *call, float *to) {
    const NkAxis *axes = call->axes[2];
    to = nk_pack_panels(to, nk_bias_at(call, 0), (NkAxis){1, 0}, call->axes[3][0]);
    for (ptrdiff_t tap = 0; tap < nk_count(axes, 2); tap++)
        to = nk_pack_panels(to, nk_filter_at(call, tap / axes[1].size, tap % axes[1].size, 0, 0),
                            axes[2], axes[3]);
}

static inline void nk_pack_depthwise(const NkCall *call, float *to) {
    const NkAxis *axes = call->axes[2];
    for (ptrdiff_t at = 0; at < axes[3].size; at += NK_PANEL) {
        to = nk_pack_lanes(to, nk_bias_at(call, at), call->axes[3][0].stride, axes[3].size - at);
        for (ptrdiff_t y = 0; y < axes[0].size; y++)
            for (ptrdiff_t x = 0; x < axes[1].size; x++)
                to = nk_pack_lanes(to, nk_filter_at(call, y, x, 0, at), axes[3].stride,
                                   axes[3].size - at);
    }
}

/* The rows of Winograd's G, at the points that kernels/winograd.h uses. */
NK_INLINE const float *nk_winograd_row(int m, int point) {
    static const float two[][3] = {{1, 0, 0}, {0.5f, 0.5f, 0.5f}, {0.5f, -0.5f, 0.5f}, {0, 0, 1}};
    static const float four[][3] = {{1, 0, 0},
                                    {-2.0f / 3, -NK_ROOT_2 / 3, -1.0f / 3},
                                    {-2.0f / 3, NK_ROOT_2 / 3, -1.0f / 3},
                                    {1.0f / 6, NK_ROOT_2 / 6, 1.0f / 3},
                                    {1.0f / 6, -NK_ROOT_2 / 6, 1.0f / 3},
                                    {0, 0, 1}};
    return m == 2 ? two[point] : four[point];
}

NK_INLINE void nk_mix_lanes(float *restrict to, const float *g, const float *restrict three) {
    const float a = g[0], b = g[1], c = g[2];
    for (int i = 0; i < NK_PANEL; i++)
        to[i] = a * three[i] + b * three[NK_PANEL + i] + c * three[2 * NK_PANEL + i];
}

/* G g G^T for one input channel and one panel of outputs. Points are column by column. */
static inline void nk_pack_winograd_filter(const NkCall *call, ptrdiff_t input, ptrdiff_t output,
                                           float *to, ptrdiff_t point_stride) {
    int m = call->layer->plan.factor;
    NkAxis outputs = call->axes[2][3];
    float filter[3][3 * NK_PANEL], column[3 * NK_PANEL];
    for (ptrdiff_t tap = 0; tap < 9; tap++)
        nk_pack_lanes(filter[tap / 3] + tap % 3 * NK_PANEL,
                      nk_filter_at(call, tap / 3, tap % 3, input, output), outputs.stride,
                      outputs.size - output);
    for (int x = 0; x < m + 2; x++) {
        for (ptrdiff_t y = 0; y < 3; y++)
            nk_mix_lanes(column + y * NK_PANEL, nk_winograd_row(m, x), filter[y]);
        for (int y = 0; y < m + 2; y++)
            nk_mix_lanes(to + (x * (m + 2) + y) * point_stride, nk_winograd_row(m, y), column);
    }
}

static inline void nk_pack_winograd(const NkCall *call, float *to) {
    ptrdiff_t inputs = call->axes[2][2].size,
              outputs = nk_round_up(call->axes[2][3].size, NK_PANEL);
    ptrdiff_t side = call->layer->plan.factor + 2;
    to = nk_pack_panels(to, nk_bias_at(call, 0), (NkAxis){1, 0}, call->axes[3][0]);
    for (ptrdiff_t at = 0; at < outputs; at += NK_PANEL) {
        ptrdiff_t block = at - at % NK_WINOGRAD_COLUMNS,
                  columns = nk_min(outputs - block, NK_WINOGRAD_COLUMNS);
        float *panel = to + (block * side * side + at - block) * inputs;
        for (ptrdiff_t i = 0; i < inputs; i++)
            nk_pack_winograd_filter(call, i, at, panel + i * NK_PANEL, columns * inputs);
    }
}

/* Toom-Cook's G, at the points that kernels/toom_cook.h uses. */
NK_INLINE float nk_toom_weight(int point, ptrdiff_t tap, int m) {
    static const double at[] = {0, 1, -1, 2, -2, 0.5, -0.5}, divisor[] = {1, -4.5, 90, 1.40625};
    if (point == NK_TOOM_POINTS - 1) return tap == NK_TOOM_POINTS - m ? 1.0f : 0.0f;
    return (float)(pow(at[point], (double)tap) / divisor[(point + 1) / 2]);
}

static inline float *nk_pack_toom_panel(const NkCall *call, int point, ptrdiff_t output,
                                        float *to) {
    const NkWindow *window = &call->layer->attributes.window;
    const NkAxis *axes = call->axes[2];
    int m = call->layer->plan.factor;
    ptrdiff_t pieces = nk_toom_pieces(window, m), piece_floats = axes[2].size * NK_PANEL;
    for (ptrdiff_t y = 0; y < window->size[0]; y++, to += pieces * piece_floats) {
        memset(to, 0, (size_t)(pieces * piece_floats) * sizeof *to);
        for (ptrdiff_t x = 0; x < window->size[1]; x++) {
            ptrdiff_t piece = nk_min(x / m, pieces - 1);
            float weight = nk_toom_weight(point, x - piece * m, m), taps[NK_PANEL];
            for (ptrdiff_t i = 0; i < axes[2].size; i++) {
                float *sums = to + piece * piece_floats + i * NK_PANEL;
                nk_pack_lanes(taps, nk_filter_at(call, y, x, i, output), axes[3].stride,
                              axes[3].size - output);
                for (int lane = 0; lane < NK_PANEL; lane++) sums[lane] += weight * taps[lane];
            }
        }
    }
    return to;
}

static inline void nk_pack_toom_cook(const NkCall *call, float *to) {
    ptrdiff_t outputs = call->axes[2][3].size;
    to = nk_pack_panels(to, nk_bias_at(call, 0), (NkAxis){1, 0}, call->axes[3][0]);
    for (ptrdiff_t block = 0; block < outputs; block += NK_WINOGRAD_COLUMNS)
        for (int point = 0; point < NK_TOOM_POINTS; point++)
            for (ptrdiff_t at = block; at < nk_min(block + NK_WINOGRAD_COLUMNS, outputs);
                 at += NK_PANEL)
                to = nk_pack_toom_panel(call, point, at, to);
}

static inline void nk_pack_recurrent(const NkCall *call, float *to) {
    NkAxis depth = call->axes[2][0], columns = {depth.size, call->axes[2][1].stride};
    for (int gate = 0; gate < nk_gate_count(&call->layer->attributes.cell); gate++)
        to = nk_pack_panels(to, (const float *)call->data[2] + gate * columns.size * columns.stride,
                            depth, columns);
}

NK_SHARED void nk_pack(const NkCall *call, float *to) {
    switch (call->layer->plan.kernel) {
    case NK_KERNEL_conv:
        (call->layer->plan.factor > 1 ? nk_pack_folded : nk_pack_conv)(call, to);
        break;
    case NK_KERNEL_by_tap: nk_pack_by_tap(call, to); break;
    case NK_KERNEL_dots: nk_pack_dots(call, to); break;
    case NK_KERNEL_slide_planes:
    case NK_KERNEL_depthwise: nk_pack_depthwise(call, to); break;
    case NK_KERNEL_winograd: nk_pack_winograd(call, to); break;
    case NK_KERNEL_toom_cook: nk_pack_toom_cook(call, to); break;
    case NK_KERNEL_recurrent: nk_pack_recurrent(call, to); break;
    default:
        nk_pack_panels(to, (const float *)call->data[2], nk_inner(call, 2, 1),
                       nk_inner(call, 2, 0));
        break;
    }
}

#endif
