/* Runs a model's tiled layers, with defaults for the hooks, and converts the tensors that pass
 * between the host's float32 and an accelerator's float16. */
#ifndef NK_ACCEL_RUN_H
#define NK_ACCEL_RUN_H

#include "backends/accel/runtime/compute.h"
#include "backends/accel/runtime/stages.h"
#include "backends/accel/runtime/walk.h"

typedef struct NkTileRun {
    const NkTilePlan *plan;
    NkTileHooks hooks;
    NkTileMemory memory;
    char *scratchpads; /* the default ones */
    const NkTileSchedule *schedule;
} NkTileRun;

static inline void nk_copy_tile(const NkTileCopy *copy) {
    const NkTileView *tile = &copy->tile;
    const size_t run = (size_t)(tile->size[3] * nk_element_bytes(tile->element));
    for (ptrdiff_t i = 0; i < nk_tile_pixels(tile); i++) {
        const NkTilePlace p = nk_tile_pixel(tile, i);
        char *far = copy->memory + p.at[0] * copy->memory_stride[0] +
                    p.at[1] * copy->memory_stride[1] + p.at[2] * copy->memory_stride[2];
        memcpy(copy->to_memory ? far : nk_in_tile(tile, p),
               copy->to_memory ? nk_in_tile(tile, p) : far, run);
    }
}

/* The walk calls these, and they call the owner's. */
static inline char *nk_hook_scratchpad(void *context, int unit, int index) {
    const NkTileRun *run = context;
    if (run->hooks.scratchpad) return run->hooks.scratchpad(run->hooks.context, unit, index);
    return run->scratchpads + unit * run->plan->scratchpad_starts[NK_MAX_SCRATCHPADS] +
           run->plan->scratchpad_starts[index];
}

static inline void nk_hook_start_copy(void *context, int unit, const NkTileCopy *copy) {
    const NkTileHooks *hooks = &((const NkTileRun *)context)->hooks;
    if (hooks->start_copy)
        hooks->start_copy(hooks->context, unit, copy);
    else
        nk_copy_tile(copy);
}

static inline void nk_hook_wait_for_copy(void *context, int unit, int tag) {
    const NkTileHooks *hooks = &((const NkTileRun *)context)->hooks;
    if (hooks->wait_for_copy) hooks->wait_for_copy(hooks->context, unit, tag);
}

static inline void nk_hook_compute(void *context, int unit, const NkTileJob *job) {
    const NkTileHooks *hooks = &((const NkTileRun *)context)->hooks;
    if (hooks->compute)
        hooks->compute(hooks->context, unit, job);
    else
        nk_compute_job(job);
}

static inline void nk_run_unit(void *data, int unit) {
    const NkTileRun *run = data;
    const NkTileHooks hooks = {
        data, nk_hook_scratchpad, nk_hook_start_copy, nk_hook_wait_for_copy, nk_hook_compute, NULL};
    nk_walk_tiles(run->schedule, &hooks, &run->memory, unit);
}

#if NK_REALS
/* A float32 at some offset in a base has its half at half that offset. */
static inline void nk_convert_floats(const NkTileRun *run, int base, ptrdiff_t offset, NkAxis axis,
                                     int conversion) {
    float *wide = (float *)(run->memory.bases[base] + offset);
    uint16_t *narrow = (uint16_t *)(run->memory.halves + run->plan->halves_at[base] + offset / 2);
    for (ptrdiff_t i = 0; i < axis.size; i++)
        if (conversion == NK_TO_HALVES)
            narrow[i * axis.stride] = nk_to_finite_f16(wide[i * axis.stride]);
        else
            wide[i * axis.stride] = nk_from_f16(narrow[i * axis.stride]);
}

static inline void nk_convert_output(const NkTileRun *run, const NkLayer *layer,
                                     const NkAxis *geometry, int conversion) {
    const int base = layer->operands->base, last = layer->operands->rank - 1;
    NkCall call;
    nk_resolve(&call, layer, run->memory.bases, geometry);
    for (ptrdiff_t row = 0; row < nk_count(call.axes[0], last) && call.axes[0][last].size; row++)
        nk_convert_floats(run, base, (char *)nk_at(&call, 0, last, row) - run->memory.bases[base],
                          call.axes[0][last], conversion);
}
#else
#define nk_convert_floats(run, base, offset, axis, conversion) ((void)0)
#define nk_convert_output(run, layer, geometry, conversion) ((void)(layer), (void)(geometry))
#endif

/* Comes first in a run, for the inputs and the state. */
static inline void nk_start_tiled_run(const NkTileRun *run) {
    for (const NkTileIntake *intake = run->plan->intakes; intake->count; intake++)
        nk_convert_floats(run, intake->base, 0, ((NkAxis){intake->count, 1}), NK_TO_HALVES);
}

/* Runs a layer if it is tiled, and must follow it if the host has run it. */
static inline void nk_run_stage(NkTileRun *run, int index, const NkLayer *layer,
                                const NkAxis *geometry) {
    const NkTileStage stage = run->plan->stages[index];
    if (stage.schedule >= 0) {
        run->schedule = &run->plan->schedules[stage.schedule];
        if (run->hooks.each_unit)
            run->hooks.each_unit(run->hooks.context, nk_run_unit, run, run->schedule->units);
        for (int unit = 0; !run->hooks.each_unit && unit < run->schedule->units; unit++)
            nk_run_unit(run, unit);
    }
    if (stage.conversion) nk_convert_output(run, layer, geometry, stage.conversion);
}

#endif
