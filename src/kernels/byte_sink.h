/* Where a byte convolution's sums go. The commonest tiles scale them in registers, and the rest
 * pass them through a buffer in L1 to a drain. A finished block of levels then passes through the
 * layer's table and combination, or one of floats through its expression. */
#ifndef NK_KERNELS_BYTE_SINK_H
#define NK_KERNELS_BYTE_SINK_H

#include "kernels/byte_combine.h"

/* The vectors in a buffer of sums. */
enum { NK_BUFFERED = 128 };

/* Generated C names the kinds that its model has, and is spared the code of the others. */
#ifndef NK_BYTE_KINDS
#define NK_BYTE_KINDS 0xFF
#endif
#define NK_BUILDS_KIND(name) (NK_BYTE_KINDS >> NK_KIND_##name & 1)

typedef struct NkSink NkSink;
/* Rows of `sums` are whole vectors. `column` is the first channel's among the packed ones. */
typedef void (*NkDrain)(const NkSink *sink, const vi *sums, NkSpan pixels, NkSpan channels,
                        ptrdiff_t column);

struct NkSink {
    const NkCall *call;
    const NkDrain *drains; /* by the number of vectors, from one */
    const int32_t *packed;
    ptrdiff_t packed_row;
    void *out;
    ptrdiff_t stride;
    int flip, kind;
};

NK_INLINE vi nk_packed_at(const NkSink *sink, ptrdiff_t row, ptrdiff_t column) {
    return vi_load(sink->packed + row * sink->packed_row + column);
}

NK_INLINE const int8_t *nk_packed_weights(const NkSink *sink) {
    return (const int8_t *)(sink->packed +
                            nk_packed_rows(sink->call->layer->plan.form) * sink->packed_row);
}

NK_INLINE const int8_t *nk_column_weights(const int8_t *panels, ptrdiff_t panel_bytes,
                                          ptrdiff_t column) {
    return panels + (size_t)column / NK_PANEL * (size_t)panel_bytes + (size_t)column % NK_PANEL * 4;
}

NK_INLINE NkScaler nk_scaler_at(const NkSink *sink, ptrdiff_t column) {
    return nk_scaler(nk_packed_at(sink, NK_ROW_MULTIPLIER, column),
                     nk_packed_at(sink, NK_ROW_SHIFT, column));
}

NK_INLINE NkNarrowing nk_narrowing_of(const NkSink *sink) {
    return nk_narrowing(&sink->call->layer->attributes.bytes.scaling, sink->flip);
}

NK_INLINE vi nk_levels_of(const vi *sums, const int count, const NkScaler *scalers,
                          const NkNarrowing *narrowing, const int vectors, const int method,
                          const bool plain) {
    vi four[4];
    NK_UNROLL
    for (int v = 0; v < 4; v++)
        four[v] =
            v < count ? nk_scale(sums[v], &scalers[v % vectors], method, plain) : four[v % count];
    return nk_narrow_sums(four, narrowing, method, plain);
}

NK_INLINE void nk_drain_levels(const NkSink *sink, const vi *sums, NkSpan pixels, NkSpan channels,
                               ptrdiff_t column, const int vectors, const int method,
                               const bool plain) {
    const NkNarrowing narrowing = nk_narrowing_of(sink);
    const ptrdiff_t stride = sink->stride, n = nk_length(channels);
    uint8_t *out = (uint8_t *)sink->out + pixels.begin * stride + channels.begin;
    ptrdiff_t rows = nk_length(pixels);
    NkScaler scalers[4];
    NK_UNROLL
    for (int v = 0; v < vectors; v++) scalers[v] = nk_scaler_at(sink, column + v * NK_LANES);
    // Narrow rows that follow each other share a vector.
    if (vectors != 3 && n == vectors * NK_LANES && (vectors == 4 || stride == n))
        for (; rows >= 4 / vectors; rows -= 4 / vectors, sums += 4, out += 4 / vectors * stride)
            vi_store(out, nk_levels_of(sums, 4, scalers, &narrowing, vectors, method, plain));
    if (vectors == 2 && n == 2 * NK_LANES)
        for (; rows >= 2; rows -= 2, sums += 4, out += 2 * stride)
            vb_store_apart(out, stride,
                           nk_levels_of(sums, 4, scalers, &narrowing, 2, method, plain));
    for (; rows; rows--, sums += vectors, out += stride)
        vb_store_n(out, nk_levels_of(sums, vectors, scalers, &narrowing, vectors, method, plain),
                   n);
}

/* Float32, or the sums themselves. */
NK_INLINE void nk_drain_wide(const NkSink *sink, const vi *sums, NkSpan pixels, NkSpan channels,
                             ptrdiff_t column, const int vectors, const int method) {
    const ptrdiff_t stride = sink->stride;
    const int last = (int)nk_length(channels) - (vectors - 1) * NK_LANES;
    float *out = (float *)sink->out + pixels.begin * stride + channels.begin;
    vf scales[4];
    NK_UNROLL
    for (int v = 0; v < vectors; v++)
        scales[v] = vi_as_float(nk_packed_at(sink, NK_ROW_MULTIPLIER, column + v * NK_LANES));
    for (ptrdiff_t rows = nk_length(pixels); rows; rows--, sums += vectors, out += stride) {
        NK_UNROLL
        for (int v = 0; v < vectors; v++) {
            const int lanes = v == vectors - 1 ? last : NK_LANES;
            if (method == NK_SCALE_FLOAT)
                vf_store_n(out + v * NK_LANES, vf_mul(vi_to_float(sums[v]), scales[v]), lanes);
            else
                vb_store_n(out + v * NK_LANES, sums[v], 4 * (ptrdiff_t)lanes);
        }
    }
}

#define NK_WIDTHS(name, method, plain, X, ...)                                                     \
    X(name, 1, __VA_ARGS__, method, plain)                                                         \
    X(name, 2, __VA_ARGS__, method, plain)                                                         \
    X(name, 3, __VA_ARGS__, method, plain) X(name, 4, __VA_ARGS__, method, plain)
#define NK_ALL_DRAINS(X)                                                                           \
    NK_LEVEL_KINDS(NK_WIDTHS, X, true)                                                             \
    NK_WIDTHS(SUMS, NK_SCALE_NONE, false, X, false)                                                \
    NK_WIDTHS(REALS, NK_SCALE_FLOAT, false, X, false)

#define NK_ROW(name, vectors, to_levels, method, plain)                                            \
    static void nk_drain_##name##_##vectors(const NkSink *sink, const vi *sums, NkSpan pixels,     \
                                            NkSpan channels, ptrdiff_t column) {                   \
        if (NK_BUILDS_KIND(name) && (to_levels))                                                   \
            nk_drain_levels(sink, sums, pixels, channels, column, vectors, method, plain);         \
        else if (NK_BUILDS_KIND(name))                                                             \
            nk_drain_wide(sink, sums, pixels, channels, column, vectors, method);                  \
    }
NK_ALL_DRAINS(NK_ROW)
#undef NK_ROW

/* `columns` is how many the layer has packed. */
NK_INLINE NkSink nk_sink(const NkCall *call, const NkBand *band, ptrdiff_t columns) {
#define NK_ROW(name, vectors, ...) nk_drain_##name##_##vectors,
    static const NkDrain all[] = {NK_ALL_DRAINS(NK_ROW)};
#undef NK_ROW
    const ptrdiff_t kind = call->layer->plan.form & NK_FORM_KIND;
    return (NkSink){call, all + 4 * kind,  (const int32_t *)call->packed, columns,
                    NULL, band->out.pixel, nk_product_flip(call),         (int)kind};
}

/* Pixels then count from the start of output row y. */
NK_INLINE void nk_aim_sink(NkSink *sink, const NkBand *band, ptrdiff_t y) {
    sink->out = sink->kind < NK_KIND_SUMS ? (void *)nk_byte_row(&band->out, y)
                                          : nk_image_row(&band->out, y);
}

/* The bias of a vector of packed columns. */
NK_INLINE vi nk_first_sums(const NkSink *sink, ptrdiff_t column) {
    vi bias = nk_packed_at(sink, NK_ROW_BIAS, column);
    if (!NK_UNLIKELY(sink->call->layer->plan.form & NK_FORM_LATE_ZERO)) return bias;
    return vi_sub(bias, vi_mul(vi_set(*(const uint8_t *)sink->call->data[NK_BYTE_ZERO]),
                               nk_packed_at(sink, NK_ROW_TOTAL, column)));
}

NK_SHARED void nk_finish_levels(const NkCall *call, const NkBand *band, ptrdiff_t y, NkSpan pixels,
                                NkSpan channels) {
    uint8_t *out = nk_byte_row(&band->out, y) + pixels.begin * band->out.pixel + channels.begin;
    NkByteRows rows = {{out, out},
                       {band->out.pixel, band->out.pixel},
                       {nk_sign_flip(call, 0)},
                       nk_length(pixels),
                       nk_length(channels),
                       false};
    if (call->axes[NK_BYTE_TABLE][0].size)
        nk_look_up_bytes(&rows, (const uint8_t *)call->data[NK_BYTE_TABLE]);
    if (!NK_BUILDS_KIND(COMBINED) || call->layer->operand_count == NK_BYTE_OTHER) return;
    NkImage other = nk_image(call, NK_BYTE_OTHER, band->image);
    rows.data[2] =
        nk_byte_row(&other, y) + pixels.begin * other.pixel + channels.begin * other.channel;
    rows.stride[2] = other.pixel, rows.repeats = !other.channel;
    rows.flip[1] = rows.flip[0], rows.flip[2] = nk_sign_flip(call, NK_BYTE_OTHER);
    nk_combine_rows(&rows, &call->layer->attributes.bytes.combination);
}

NK_INLINE void nk_finish_block(const NkCall *call, const NkBand *band, ptrdiff_t y, NkSpan pixels,
                               NkSpan channels) {
    if (!nk_is_byte(nk_element(call, 0)))
        nk_finish_pixels(call, band, y, pixels, channels);
    else if (call->axes[NK_BYTE_TABLE][0].size || call->layer->operand_count > NK_BYTE_OTHER)
        nk_finish_levels(call, band, y, pixels, channels);
}

#endif
