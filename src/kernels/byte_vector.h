/* A dense layer of bytes on one pixel. Its time goes on reading the weights, which the hardware
 * fetches best as one stream. So it takes one panel at a time, or a wide one of four. */
#ifndef NK_KERNELS_BYTE_VECTOR_H
#define NK_KERNELS_BYTE_VECTOR_H

#include "kernels/byte_patches.h"
#include "kernels/byte_sink.h"

/* Adds to one vector of a panel, or to four of a wide one. */
NK_INLINE void nk_dot_columns(vi *sums, const uint8_t *x, const int8_t *weights, ptrdiff_t depth,
                              const int vectors, const bool extended) {
    const int ways = NK_LANES > 1 ? 8 / vectors : 1, step = 4 * NK_PANEL * vectors;
    vi held[8];
    NK_UNROLL
    for (int i = 0; i < ways * vectors; i++) held[i] = i < vectors ? sums[i] : vi_set(0);
    for (; depth >= 4 * ways; depth -= 4 * ways, x += 4 * ways, weights += ways * step) {
        NK_UNROLL
        for (int i = 0; i < ways * vectors; i++)
            held[i] =
                vi_dot(held[i], vi_repeat(x + i / vectors * 4),
                       vi_load(weights + i / vectors * step + i % vectors * NK_BYTES), extended);
    }
    for (; depth; depth -= 4, x += 4, weights += step) {
        NK_UNROLL
        for (int v = 0; v < vectors; v++)
            held[v] = vi_dot(held[v], vi_repeat(x), vi_load(weights + v * NK_BYTES), extended);
    }
    NK_UNROLL
    for (int i = ways * vectors - 1; i >= vectors; i--) {
        const int earlier = (i / vectors - 1) / 2 * vectors + i % vectors;
        held[earlier] = vi_add(held[earlier], held[i]);
    }
    NK_UNROLL
    for (int v = 0; v < vectors; v++) sums[v] = held[v];
}

/* Returns how many vectors the channels take. */
NK_INLINE int nk_dot_part(vi *sums, const NkSink *sink, const uint8_t *x, ptrdiff_t depth,
                          NkSpan part, const bool extended) {
    const int8_t *panels = nk_packed_weights(sink);
    const int vectors = (int)nk_div_up(nk_length(part), NK_LANES);
    if (nk_is_in_wide_panel(sink->call, part.begin)) {
        const size_t in_panel = (size_t)part.begin % NK_WIDE_PANEL;
        NK_UNROLL
        for (int v = 0; v < 4; v++) sums[v] = nk_first_sums(sink, part.begin + v * NK_LANES);
        nk_dot_columns(sums, x, panels + (part.begin - (ptrdiff_t)in_panel) * depth + in_panel * 4,
                       depth, 4, extended);
        return 4;
    }
    for (ptrdiff_t v = 0, c = part.begin; v < vectors; v++, c += NK_LANES) {
        sums[v] = nk_first_sums(sink, c);
        nk_dot_columns(sums + v, x, nk_column_weights(panels, depth * NK_PANEL, c), depth, 1,
                       extended);
    }
    return vectors;
}

NK_INLINE void nk_multiply_vector(const NkCall *call, const NkWorker *worker) {
    const NkBand band = nk_only_row(call, worker);
    const NkSpan channels = nk_share(worker, band.channels.end, NK_WIDE_PANEL);
    const ptrdiff_t depth = band.in.channels;
    const bool extended = nk_cpu_has_dots();
    NkSink sink = nk_sink(call, &band, nk_round_up(band.channels.end, NK_PANEL));
    const uint8_t *x = band.in.data;
    sink.out = band.out.data;
    if (nk_dot_flip(call))
        nk_move_bytes(worker->scratch, x, depth, vb_set(0x80)), x = worker->scratch;
    for (NkSpan part = {0, channels.begin}; part.end < channels.end;) {
        vi sums[4];
        part = (NkSpan){part.end, nk_min(part.end + NK_BYTES, channels.end)};
        const int vectors = extended ? nk_dot_part(sums, &sink, x, depth, part, true)
                                     : nk_dot_part(sums, &sink, x, depth, part, false);
        sink.drains[vectors - 1](&sink, sums, (NkSpan){0, 1}, part, part.begin);
    }
    if (nk_length(channels)) nk_finish_block(call, &band, 0, (NkSpan){0, 1}, channels);
}

#endif
