/* Runs layers on one thread, with little stack and no floating point.
 *
 * A stream is spatial layers that take turns, a row at a time, so that what passes between them
 * needs only a ring of rows. Each computes row y at tick `start + y * period`. */
#ifndef NK_KERNELS_STREAM_H
#define NK_KERNELS_STREAM_H

#include "kernels/band.h"
#include "kernels/frame.h"

NK_SHARED NkOutcome nk_run_alone(const NkLayer *layer, const NkFrame *frame) {
    NkCall call;
    char *shared = nk_open_call(&call, layer, frame);
    if (nk_has_no_work(&call)) return NK_DONE;
    if (layer->plan.shared_scratch) frame->pack(&call, (float *)shared);
    return frame->code->kernels[layer->plan.kernel](
        &call, &(NkWorker){0, 1, shared + layer->plan.shared_scratch, NULL});
}

NK_INLINE void nk_run_row(const NkLayer *layer, const NkFrame *frame, ptrdiff_t row) {
    NkCall call;
    NkBand band;
    band.scratch = nk_open_call(&call, layer, frame);
    if (NK_REALS && layer->plan.shared_scratch) // only the device VM streams weights that it packs
        frame->pack(&call, band.scratch),
            band.scratch = (char *)band.scratch + layer->plan.shared_scratch;
    band.in = nk_image(&call, 1, 0), band.out = nk_image(&call, 0, 0), band.image = 0;
    band.rows = (NkSpan){row, row + 1}, band.channels = (NkSpan){0, band.out.channels};
    frame->code->kernels[layer->plan.kernel](&call, &(NkWorker){0, 1, band.scratch, &band});
}

NK_SHARED void nk_run_stream(const NkLayer *first, const NkFrame *frame) {
    const NkLayer *last = first + first->plan.link.followers;
    for (int32_t tick = 0, unfinished = 1; unfinished; tick++) {
        unfinished = 0;
        for (const NkLayer *layer = first; layer <= last; layer++) {
            const NkPace *pace = &layer->plan.pace;
            const int32_t elapsed = tick - pace->start, row = elapsed / pace->period;
            if (row >= pace->rows) continue;
            unfinished = 1;
            if (elapsed >= 0 && row * pace->period == elapsed) nk_run_row(layer, frame, row);
        }
    }
}

/* As nk_execute_layers, where there are no chains. */
NK_INLINE NkOutcome nk_execute_alone(const NkLayer *layers, NkSpan *span, const NkFrame *frame) {
    for (; span->begin < span->end; span->begin += 1 + layers[span->begin].plan.link.followers) {
        const NkLayer *layer = &layers[span->begin];
        const NkOutcome outcome = layer->plan.pace.period ? (nk_run_stream(layer, frame), NK_DONE)
                                                          : nk_run_alone(layer, frame);
        if (outcome) return outcome;
    }
    return NK_DONE;
}

#endif
