/* Where a byte convolution's sums go. They arrive a few vectors wide, through a buffer in L1, so
 * that each tile and each method of scaling is built only once. A finished block of levels then
 * passes through the layer's table and combination, or one of floats through its expression. */
#ifndef NK_KERNELS_BYTE_SINK_H
#define NK_KERNELS_BYTE_SINK_H

#include "kernels/byte_combine.h"

/* The vectors in a buffer of sums. */
enum { NK_BUFFERED = 128 };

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
    int flip;
};

NK_INLINE vi nk_packed_at(const NkSink *sink, int row, ptrdiff_t column) {
    return vi_load(sink->packed + row * sink->packed_row + column);
}

NK_INLINE vi nk_levels_of(const vi *sums, const int count, const NkScaler *scalers,
                          const NkNarrowing *narrowing, const int vectors, const int method,
                          const bool plain) {
    vi four[4];
    NK_UNROLL
    for (int v = 0; v < 4; v++)
        four[v] =
            v < count ? nk_scale(sums[v], &scalers[v % vectors], method, plain) : four[v % count];
    return nk_narrow_sums(four, narrowing, plain);
}

NK_INLINE void nk_drain_levels(const NkSink *sink, const vi *sums, NkSpan pixels, NkSpan channels,
                               ptrdiff_t column, const int vectors, const int method,
                               const bool plain) {
    const NkNarrowing narrowing =
        nk_narrowing(&sink->call->layer->attributes.bytes.scaling, sink->flip);
    const ptrdiff_t stride = sink->stride, n = nk_length(channels);
    uint8_t *out = (uint8_t *)sink->out + pixels.begin * stride + channels.begin;
    ptrdiff_t rows = nk_length(pixels);
    NkScaler scalers[4];
    NK_UNROLL
    for (int v = 0; v < vectors; v++)
        scalers[v] = nk_scaler(nk_packed_at(sink, NK_ROW_MULTIPLIER, column + v * NK_LANES),
                               nk_packed_at(sink, NK_ROW_SHIFT, column + v * NK_LANES));
    // Narrow rows that follow each other share a vector.
    if (vectors != 3 && n == vectors * NK_LANES && (vectors == 4 || stride == n))
        for (; rows >= 4 / vectors; rows -= 4 / vectors, sums += 4, out += 4 / vectors * stride)
            vi_store(out, nk_levels_of(sums, 4, scalers, &narrowing, vectors, method, plain));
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

#define NK_DRAIN_WIDTHS(X, ...)                                                                    \
    X(1, __VA_ARGS__) X(2, __VA_ARGS__) X(3, __VA_ARGS__) X(4, __VA_ARGS__)
#define NK_ALL_DRAINS(X)                                                                           \
    NK_DRAIN_WIDTHS(X, sums, wide, NK_SCALE_NONE)                                                  \
    NK_DRAIN_WIDTHS(X, floats, wide, NK_SCALE_FLOAT)                                               \
    NK_DRAIN_WIDTHS(X, float, levels, NK_SCALE_FLOAT, false)                                       \
    NK_DRAIN_WIDTHS(X, plain_float, levels, NK_SCALE_FLOAT, true)                                  \
    NK_DRAIN_WIDTHS(X, fixed, levels, NK_SCALE_FIXED, false)                                       \
    NK_DRAIN_WIDTHS(X, plain_fixed, levels, NK_SCALE_FIXED, true)

#define NK_ROW(vectors, name, kind, ...)                                                           \
    static void nk_drain_##name##_##vectors(const NkSink *sink, const vi *sums, NkSpan pixels,     \
                                            NkSpan channels, ptrdiff_t column) {                   \
        nk_drain_##kind(sink, sums, pixels, channels, column, vectors, __VA_ARGS__);               \
    }
NK_ALL_DRAINS(NK_ROW)
#undef NK_ROW

/* `columns` is how many the layer has packed. */
NK_INLINE NkSink nk_sink(const NkCall *call, const NkBand *band, ptrdiff_t columns) {
#define NK_ROW(vectors, name, ...) nk_drain_##name##_##vectors,
    static const NkDrain all[] = {NK_ALL_DRAINS(NK_ROW)};
#undef NK_ROW
    const NkElement element = nk_element(call, 0);
    const ptrdiff_t kind =
        !nk_is_byte(element)
            ? element == NK_F32
            : (call->layer->attributes.bytes.scaling.method == NK_SCALE_FIXED ? 4 : 2) +
                  (call->layer->plan.form & NK_FORM_PLAIN);
    return (NkSink){call,
                    all + 4 * kind,
                    (const int32_t *)call->packed,
                    columns,
                    NULL,
                    band->out.pixel,
                    call->axes[NK_BYTE_TABLE][0].size ? 0 : nk_sign_flip(call, 0)};
}

/* Pixels then count from the start of output row y. */
NK_INLINE void nk_aim_sink(NkSink *sink, const NkBand *band, ptrdiff_t y) {
    sink->out = nk_is_byte(nk_element(sink->call, 0)) ? (void *)nk_byte_row(&band->out, y)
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
    if (call->layer->operand_count == NK_BYTE_OTHER) return;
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
