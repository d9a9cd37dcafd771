/* Keeps tensors on the chip, from the layer that writes one to the last that reads it, wherever
 * that serves the goal. They lie at the start of the output's scratchpad, under the buffers. */
#include "backends/accel/plan.h"

/* Tiling again for each layer that a tensor spans takes time, so it must not live long. */
enum { LONGEST_STAY = 12 };

typedef struct Stay {
    int first, last; /* schedules */
    NkSpan bytes;    /* in the scratchpad */
} Stay;
typedef NK_LIST(Stay) Stays;

/* Returns the bytes that it spans in its home, or none if it cannot stay. */
static NkSpan span_of(const NkTiler *t, const NkTensorUses *uses) {
    NkSpan whole = {PTRDIFF_MAX, 0};
    for (int i = 0; i < uses->count; i++) {
        const NkTensorUse use = uses->items[i];
        const int schedule = t->stages[use.layer].schedule;
        if (schedule < 0 || nk_outlives_run(t, nk_used_by(t, use))) return (NkSpan){0, 0};
        const NkTileStream *stream = &t->tiled[schedule].schedule->streams[use.operand];
        const NkCall call = nk_call_of(t, use.layer);
        const NkSpan span = nk_operand_span(&call, use.operand);
        const int narrowing = 1 + (stream->home == NK_HOME_HALVES);
        for (int axis = 0; axis < NK_CHANNELS; axis++)
            if (stream->size[NK_CHANNELS] > 1 &&
                stream->stride[axis] %
                    (t->accelerator->alignment * nk_element_bytes(stream->element)))
                return (NkSpan){0, 0};
        whole = (NkSpan){nk_min(whole.begin, span.begin / narrowing / 8 * 8),
                         nk_max(whole.end, span.end / narrowing)};
    }
    return whole;
}

/* The lowest place that is free for the whole stay. */
static void place(Stay *stay, const Stays *stays, ptrdiff_t bytes) {
    stay->bytes = (NkSpan){0, bytes};
    for (bool moved = true; moved;) {
        moved = false;
        for (int i = stays->count - 1;
             i >= 0 && stays->items[i].first + LONGEST_STAY >= stay->first; i--) {
            const Stay *other = &stays->items[i];
            if (other->last < stay->first || other->bytes.end <= stay->bytes.begin ||
                other->bytes.begin >= stay->bytes.end)
                continue;
            stay->bytes = (NkSpan){other->bytes.end, other->bytes.end + bytes}, moved = true;
        }
    }
}

static NkTileCosts sum_of(const NkTiledLayer *layers, int count) {
    NkTileCosts sum = {0, 0, 0, 0, 0};
    for (int i = 0; i < count; i++)
        sum.cycles += layers[i].costs.cycles,
            sum.loaded_bytes += layers[i].costs.loaded_bytes + layers[i].costs.stored_bytes;
    return sum;
}

/* For the least time, no layer may end up slower than it was alone. */
static bool try_stay(NkTiler *t, const NkTensorUses *uses, Stay stay, ptrdiff_t shift,
                     const double *alone) {
    const int scratchpad = t->accelerator->scratchpad_for[NK_ROLE_OUTPUT],
              count = stay.last - stay.first + 1;
    NkTileSchedule schedules[LONGEST_STAY];
    NkTiledLayer trials[LONGEST_STAY], *present = t->tiled + stay.first;
    for (int i = 0; i < count; i++) {
        trials[i] = present[i], schedules[i] = *present[i].schedule,
        trials[i].schedule = &schedules[i];
        trials[i].kept[scratchpad] = nk_size_max(trials[i].kept[scratchpad], stay.bytes.end);
    }
    for (int i = 0; i < uses->count; i++) {
        NkTileStream *stream = &schedules[t->stages[uses->items[i].layer].schedule - stay.first]
                                    .streams[uses->items[i].operand];
        stream->home = NK_HOME_CHIP, stream->scratchpad = scratchpad, stream->offset += shift;
    }
    for (int i = 0; i < count; i++)
        if (!nk_search_tiling(t, &trials[i]) ||
            (t->goal == NNKILN_TILING_TIME && trials[i].costs.cycles > alone[stay.first + i]))
            return false;
    if (!nk_costs_less(t, sum_of(trials, count), sum_of(present, count))) return false;
    for (int i = 0; i < count; i++)
        *present[i].schedule = schedules[i], trials[i].schedule = present[i].schedule,
        present[i] = trials[i];
    return true;
}

void nk_keep_tensors(NkTiler *t, NkTensors tensors) {
    const NkAccelerator *a = t->accelerator;
    double *alone = NK_NEW(t->context, double, t->tiled_count);
    Stays stays = {0};
    if (!a->keeps_results || a->count > 1 || t->goal == NNKILN_TILING_FIRST_FIT) return;
    for (int i = 0; i < t->tiled_count; i++) alone[i] = t->tiled[i].costs.cycles;
    for (int i = 0; i < tensors.count; i++) {
        const NkTensorUses *uses = tensors.items[i];
        const NkSpan span = span_of(t, uses);
        Stay stay = {t->stages[uses->items->layer].schedule,
                     t->stages[uses->items[uses->count - 1].layer].schedule,
                     {0, 0}};
        if (nk_length(span) <= 0 || stay.last - stay.first >= LONGEST_STAY ||
            nk_may_branch(t, uses))
            continue;
        place(&stay, &stays, nk_round_up(nk_length(span), 8));
        if (stay.bytes.end <= a->scratchpads[a->scratchpad_for[NK_ROLE_OUTPUT]].bytes &&
            try_stay(t, uses, stay, stay.bytes.begin - span.begin, alone))
            NK_PUSH(t->context, stays, stay);
    }
}
