/* Times a schedule by walking it with hooks that only keep a clock. A unit has one DMA channel,
 * which takes copies in order. */
#include "backends/accel/plan.h"
#include "backends/accel/runtime/walk.h"

typedef struct Clock {
    const NkAccelerator *accelerator;
    const NkTileSchedule *schedule;
    const NkTimeline *timeline;
    double now, channel_free, done[NK_COPY_TAGS];
    NkTileCosts costs;
} Clock;

static void start_copy(void *context, int unit, const NkTileCopy *copy) {
    Clock *c = context;
    const ptrdiff_t *size = copy->tile.size;
    const int element = nk_element_bytes(copy->tile.element);
    const int64_t bytes = (int64_t)size[0] * size[1] * size[2] * size[3] * element;
    const double start = fmax(c->now, c->channel_free);
    const double cycles = c->accelerator->latency +
                          nk_burst_bytes(c->accelerator, size, copy->memory_stride, element) /
                              nk_bandwidth_for(c->accelerator, c->schedule->units);
    c->done[copy->tag] = c->channel_free = start + cycles;
    *(copy->to_memory ? &c->costs.stored_bytes : &c->costs.loaded_bytes) += bytes;
    if (c->timeline)
        c->timeline->add(c->timeline->data, copy->to_memory ? NNKILN_STORE : NNKILN_LOAD, unit,
                         start, cycles, bytes);
}

static void wait_for_copy(void *context, int unit, int tag) {
    Clock *c = context;
    (void)unit, c->now = fmax(c->now, c->done[tag]);
}

static void compute(void *context, int unit, const NkTileJob *job) {
    Clock *c = context;
    const ptrdiff_t *out = job->operands->size;
    const ptrdiff_t depth = job->layer->kind == NK_TILE_PRODUCT ? job->operands[2].size[2]
                                                                : job->end_tap - job->first_tap;
    const ptrdiff_t sizes[] = {out[0], out[1], out[2], out[3], depth};
    const double cycles = nk_job_cycles(c->accelerator, c->schedule, sizes);
    if (c->timeline) c->timeline->add(c->timeline->data, NNKILN_COMPUTE, unit, c->now, cycles, 0);
    c->now += cycles, c->costs.jobs++;
    c->costs.scratchpad_bytes += nk_job_scratchpad_bytes(c->accelerator, c->schedule, sizes);
}

NkTileCosts nk_time_schedule(const NkAccelerator *a, const NkTileSchedule *s,
                             const NkTimeline *timeline) {
    Clock clock = {a, s, timeline, .now = 0};
    const NkTileHooks hooks = {&clock, .start_copy = start_copy, wait_for_copy, compute};
    for (int unit = 0; unit < s->units; unit++) {
        clock.now = clock.channel_free = 0;
        nk_walk_tiles(s, &hooks, &(NkTileMemory){0}, unit);
        clock.costs.cycles = fmax(clock.costs.cycles, clock.now);
    }
    return clock.costs;
}
