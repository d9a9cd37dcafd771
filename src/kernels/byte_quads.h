/* The input of a depthwise convolution of bytes. Four rows are interleaved, so that a dot product
 * takes a column of three taps in each channel. The same quads serve the next row of output, with
 * the weights one byte along. */
#ifndef NK_KERNELS_BYTE_QUADS_H
#define NK_KERNELS_BYTE_QUADS_H

#include "kernels/byte_patches.h"

/* A block of output, and its quads: [line][down][column][channel]. Distances are in bytes. */
typedef struct NkQuads {
    uint8_t *data;
    ptrdiff_t pixel, layer, line, step, tap;
    ptrdiff_t down, across, parts;
    int rows_per_line;
    NkSpan rows, pixels, channels, columns;
} NkQuads;

NK_INLINE vi nk_next_row_weights(vi weights) { return (vi)((vu)weights << 8); }

/* Only the first `count` rows from `top` matter. */
NK_INLINE NkStreams nk_rows_from(const NkImage *in, ptrdiff_t top, ptrdiff_t dilation,
                                 ptrdiff_t count, ptrdiff_t offset, const uint8_t *padding) {
    NkStreams rows;
    NK_UNROLL
    for (int j = 0; j < 4; j++, top += dilation) {
        const bool is_read = (size_t)top < (size_t)in->height && j < count;
        rows.data[j] = is_read ? nk_byte_row(in, top) + offset : padding;
        rows.masks[j] = -(ptrdiff_t)is_read;
    }
    return rows;
}

NK_INLINE void nk_gather_quads_with(const NkCall *call, const NkImage in, const NkQuads q,
                                    const vi flip) {
    const NkWindow *window = &call->layer->attributes.window;
    const ptrdiff_t first = nk_min(nk_max(q.columns.begin, 0), q.columns.end),
                    channels = nk_length(q.channels),
                    count = nk_max(nk_min(q.columns.end, in.width) - first, 0),
                    dilation = window->dilation[0];
    const ptrdiff_t left = (first - q.columns.begin) * q.pixel, right = left + count * q.pixel;
    const bool is_dense = in.pixel == channels;
    const ptrdiff_t run = is_dense ? count * channels : channels;
    const vi border = vb_set(nk_padding_byte(call));
    uint8_t padding[NK_BYTES], *to = q.data;
    vi_store(padding, border);
    ptrdiff_t top = nk_window_input(call, 0, q.rows).begin;
    for (ptrdiff_t y = q.rows.begin; y < q.rows.end;
         y += q.rows_per_line, top += q.rows_per_line * window->stride[0])
        for (ptrdiff_t tap = 0; tap < window->size[0]; tap += NK_QUAD_TAPS, to += q.layer) {
            const ptrdiff_t needed = nk_min(window->size[0] - tap, NK_QUAD_TAPS) +
                                     nk_min(q.rows.end - y, q.rows_per_line) - 1;
            const NkStreams rows =
                nk_rows_from(&in, top + tap * dilation, dilation, count ? needed : 0,
                             first * in.pixel + q.channels.begin, padding);
            nk_fill_bytes(to, border ^ flip, left);
            uint8_t *quads = to + left;
            if (!NK_FOR_SIZE && channels == NK_BYTES)
                for (ptrdiff_t x = 0; x < count; x++, quads += q.pixel)
                    nk_interleave_vector(quads, &rows, x * in.pixel, NK_BYTES, flip);
            else
                for (ptrdiff_t x = 0; x < (is_dense ? 1 : count); x++, quads += q.pixel)
                    nk_interleave_bytes(quads, &rows, (NkSpan){x * in.pixel, x * in.pixel + run},
                                        flip);
            nk_fill_bytes(to + right, border ^ flip, q.layer - right);
        }
}

NK_SHARED void nk_gather_quads(const NkCall *call, const NkImage *in, const NkQuads *q) {
    if (NK_FOR_SIZE || nk_dot_flip(call))
        nk_gather_quads_with(call, *in, *q, vb_set(NK_FOR_SIZE ? nk_dot_flip(call) : 0x80));
    else
        nk_gather_quads_with(call, *in, *q, vi_set(0));
}

#endif
