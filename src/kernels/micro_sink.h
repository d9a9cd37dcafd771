/* Where a block of a microcontroller's sums goes. */
#ifndef NK_KERNELS_MICRO_SINK_H
#define NK_KERNELS_MICRO_SINK_H

#include "kernels/micro_combine.h"

typedef struct NkMicroSink {
    NkMicroScales scales;
    const int32_t *zeros;
    const int8_t *weights;
    ptrdiff_t pixel; /* the output's stride, in bytes */
    int32_t form;
} NkMicroSink;

NK_INLINE void nk_open_sink(NkMicroSink *sink, const NkCall *call) {
    const NkPlan *plan = &call->layer->plan;
    const ptrdiff_t outputs = call->axes[2][3].size, step = !NK_MICRO_HAS(plan->form, UNIFORM);
    const NkMicroPlaces places = nk_micro_places(plan->form, outputs);
    const int32_t *columns = plan->prepacked ? (const int32_t *)call->packed
                                             : (const int32_t *)call->data[NK_BYTE_COLUMNS];
    sink->scales = (NkMicroScales){columns,
                                   columns + outputs,
                                   (const int8_t *)(columns + places.shifts),
                                   step,
                                   NK_MICRO_HAS(plan->form, IN_PLACE) ? 4 : step,
                                   &call->layer->attributes.bytes.scaling,
                                   nk_product_flip(call)};
    sink->zeros = columns + places.zeros, sink->form = plan->form;
    sink->weights = plan->prepacked ? (const int8_t *)(columns + places.weights)
                                    : (const int8_t *)call->data[2];
    sink->pixel = call->axes[0][NK_WIDTH].stride * (nk_element(call, 0) == NK_I32 ? 4 : 1);
}

NK_SHARED void nk_drain_channel(const NkMicroSink *sink, const int32_t *sums, uint8_t *out,
                                ptrdiff_t c, int pixels) {
    const NkMicroScales *s = &sink->scales;
    for (; pixels; pixels--, sums += NK_MICRO_CHANNELS, out += sink->pixel) {
        const int32_t sum = (int32_t)((uint32_t)*sums + (uint32_t)s->biases[c]);
        if (s->scaling->method == NK_SCALE_NONE)
            memcpy(out + 4 * c, &sum, sizeof sum);
        else
            out[c] = (uint8_t)(nk_level_of(nk_scale_one(sum, s->scaling->method,
                                                        s->multipliers[c * s->step],
                                                        s->shifts[c * s->shift_step]),
                                           s->scaling) ^
                               s->flip);
    }
}

#ifndef NK_DRAINS_VECTORS
/* Returns how many channels it did, stopping at one whose multiplier is unusual. The last shift
 * rounds upward, which a rectifier cannot tell from away. */
NK_INLINE ptrdiff_t nk_drain_quickly(const NkMicroScales *s, const int32_t *sums, uint8_t *out,
                                     ptrdiff_t pixel, NkSpan channels, const int pixels,
                                     const bool rectified) {
    const ptrdiff_t step = pixels == 1 && NK_MICRO_BUILDS(UNIFORM) ? s->step : 1,
                    shift_step = NK_MICRO_BUILDS(IN_PLACE) ? s->shift_step : step;
    const int32_t *bias = s->biases + channels.begin, *end = s->biases + channels.end,
                  *multiplier = s->multipliers + channels.begin * step;
    const int8_t *shift = s->shifts + channels.begin * shift_step;
    const int lift = rectified ? 1 : 2 * s->scaling->zero + 1, flip = rectified ? 0 : s->flip;
    for (out += channels.begin; bias != end;
         multiplier += step, shift += shift_step, sums++, out++) {
        const int32_t twice = (int32_t)((uint32_t)*multiplier << 1), right = ~*shift;
        if (NK_UNLIKELY((twice & *shift) >= 0)) break;
        const uint32_t first = (uint32_t)*bias++;
        NK_UNROLL
        for (int i = 0; i < pixels; i++) {
            int32_t x =
                nk_high_product((int32_t)((uint32_t)sums[i * NK_MICRO_CHANNELS] + first), twice);
            if (!rectified) x += x >> 31;
            out[i * pixel] = (uint8_t)(nk_saturate_half((x >> right) + lift) ^ flip);
        }
    }
    return nk_length(channels) - (end - bias);
}
#endif

/* `out` is the first pixel's first channel. Returns the first channel that is not done. */
NK_INLINE ptrdiff_t nk_drain_block(const NkMicroSink *sink, const int32_t *sums, uint8_t *out,
                                   NkSpan channels, const int pixels) {
    if (NK_MICRO_HAS(sink->form, RECTIFIED))
        return channels.begin +
               nk_drain_quickly(&sink->scales, sums, out, sink->pixel, channels, pixels, true);
    if (NK_MICRO_HAS(sink->form, SATURATED))
        return channels.begin +
               nk_drain_quickly(&sink->scales, sums, out, sink->pixel, channels, pixels, false);
    return channels.begin;
}

#define NK_MICRO_HEIGHTS(X) X(1) X(2) X(3)
#define NK_ROW(pixels)                                                                             \
    NK_SHARED ptrdiff_t nk_micro_drain##pixels(const NkMicroSink *sink, const int32_t *sums,       \
                                               uint8_t *out, ptrdiff_t first, ptrdiff_t end) {     \
        return nk_drain_block(sink, sums, out, (NkSpan){first, end}, pixels);                      \
    }
NK_MICRO_HEIGHTS(NK_ROW)
#undef NK_ROW

#define NK_BY_HEIGHT(name, pixels)                                                                 \
    (NK_MICRO_BUILDS(SINGLES) && (pixels) == 1   ? name##1                                         \
     : NK_MICRO_BUILDS(DOUBLES) && (pixels) == 2 ? name##2                                         \
     : NK_MICRO_BUILDS(TRIPLES)                  ? name##3                                         \
     : NK_MICRO_BUILDS(DOUBLES)                  ? name##2                                         \
                                                 : name##1)

NK_INLINE void nk_micro_drain(const NkMicroSink *sink, const int32_t *sums, uint8_t *out,
                              NkSpan channels, int pixels) {
    for (ptrdiff_t c = channels.begin; c < channels.end; c++) {
        c = (pixels == 1 && NK_MICRO_BUILDS(DIRECT) ? nk_micro_drain1
                                                    : NK_BY_HEIGHT(nk_micro_drain, pixels))(
            sink, sums + (c - channels.begin), out, c, channels.end);
        if (NK_UNLIKELY(c < channels.end))
            nk_drain_channel(sink, sums + (c - channels.begin), out, c, pixels);
    }
}

/* Four pixels go as two and two, since one alone is slow. */
NK_INLINE int nk_micro_pixels(ptrdiff_t left) {
    return left == 4 ? 2 : (int)nk_min(left, NK_MICRO_PIXELS);
}

/* Takes a finished row through the layer's table and combination. */
NK_SHARED void nk_micro_finish(const NkCall *call, const NkBand *band, ptrdiff_t y) {
    const bool combines = call->layer->operand_count > NK_BYTE_OTHER;
    const NkImage other = combines ? nk_image(call, NK_BYTE_OTHER, band->image) : band->out;
    const ptrdiff_t channels = band->out.channels;
    const bool joins = band->out.pixel == channels && other.pixel == channels && other.channel;
    const uint8_t flip = (uint8_t)nk_sign_flip(call, 0);
    for (ptrdiff_t x = 0; x < (joins ? 1 : band->out.width); x++) {
        uint8_t *out = nk_byte_row(&band->out, y) + x * band->out.pixel;
        NkByteRun run = {{out, out, nk_byte_row(&other, y) + x * other.pixel},
                         {flip, 0, 0},
                         other.channel != 0,
                         joins ? channels * band->out.width : channels};
        if (call->axes[NK_BYTE_TABLE][0].size)
            nk_look_up_run(&run, (const uint8_t *)call->data[NK_BYTE_TABLE]);
        if (!combines) continue;
        run.flip[1] = flip, run.flip[2] = (uint8_t)nk_sign_flip(call, NK_BYTE_OTHER);
        nk_combine_run(&run, &call->layer->attributes.bytes.combination);
    }
}

/* A stream already has its band, and is spared the stack for another. */
NK_INLINE NkOutcome nk_for_micro_bands(const NkCall *call, const NkWorker *worker,
                                       NkBandTask task) {
    return worker->band ? (task(call, worker->band), NK_DONE)
                        : nk_for_bands(call, worker, 1, 0, task);
}

/* As the input holds its zero. */
NK_INLINE void nk_fill_padding(const NkCall *call, void *to, ptrdiff_t count) {
    memset(to, *(const uint8_t *)call->data[NK_BYTE_ZERO] ^ nk_sign_flip(call, 1), (size_t)count);
}

#endif
