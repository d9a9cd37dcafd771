/* A dense layer of bytes on one pixel. Its time goes on reading the weights, which the hardware
 * fetches best as one stream, so it takes a panel at a time. */
#ifndef NK_KERNELS_BYTE_VECTOR_H
#define NK_KERNELS_BYTE_VECTOR_H

#include "kernels/byte_patches.h"
#include "kernels/byte_sink.h"

NK_INLINE vi nk_dot_column(vi bias, const uint8_t *x, const int8_t *weights, ptrdiff_t depth,
                           const bool extended) {
    enum { WAYS = NK_LANES > 1 ? 8 : 1, STEP = 4 * NK_PANEL };
    vi sums[WAYS] = {bias};
    for (; depth >= 4 * WAYS; depth -= 4 * WAYS) {
        NK_UNROLL
        for (int i = 0; i < WAYS; i++, x += 4, weights += STEP)
            sums[i] = vi_dot(sums[i], vi_repeat(x), vi_load(weights), extended);
    }
    for (; depth; depth -= 4, x += 4, weights += STEP)
        sums[0] = vi_dot(sums[0], vi_repeat(x), vi_load(weights), extended);
    NK_UNROLL
    for (int i = WAYS - 1; i; i--) sums[(i - 1) / 2] = vi_add(sums[(i - 1) / 2], sums[i]);
    return sums[0];
}

NK_INLINE void nk_multiply_vector(const NkCall *call, const NkWorker *worker) {
    const NkBand band = nk_only_row(call, worker);
    const NkSpan channels = nk_share(worker, band.channels.end, NK_PANEL);
    const ptrdiff_t depth = band.in.channels;
    const bool extended = nk_cpu_has_dots();
    NkSink sink = nk_sink(call, &band, nk_round_up(band.channels.end, NK_PANEL));
    const int8_t *panels = nk_packed_weights(&sink);
    const uint8_t *x = band.in.data;
    sink.out = band.out.data;
    if (nk_dot_flip(call))
        nk_move_bytes(worker->scratch, x, depth, vb_set(0x80)), x = worker->scratch;
    for (NkSpan part = {0, channels.begin}; part.end < channels.end;) {
        vi sums[4], *sum = sums;
        part = (NkSpan){part.end, nk_min(part.end + NK_BYTES, channels.end)};
        for (ptrdiff_t c = part.begin; c < part.end; c += NK_LANES) {
            const int8_t *weights = nk_column_weights(panels, depth * NK_PANEL, c);
            *sum++ = extended ? nk_dot_column(nk_first_sums(&sink, c), x, weights, depth, true)
                              : nk_dot_column(nk_first_sums(&sink, c), x, weights, depth, false);
        }
        sink.drains[sum - sums - 1](&sink, sums, (NkSpan){0, 1}, part, part.begin);
    }
    if (nk_length(channels)) nk_finish_block(call, &band, 0, (NkSpan){0, 1}, channels);
}

#endif
