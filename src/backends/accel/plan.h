/* The accelerator back end. It tiles each layer that an accelerator can take, and leaves the rest
 * to the host. runtime/ walks the result, whether to time it, to execute it or in generated C. */
#ifndef NK_ACCEL_PLAN_H
#define NK_ACCEL_PLAN_H

#include "backends/accel/description.h"
#include "backends/accel/runtime/stages.h"
#include "kernels/spans.h"
#include "nnkiln/accelerator.h"
#include "vm/executable.h"

/* What walking a schedule takes. */
typedef struct NkTileCosts {
    double cycles;
    int64_t jobs, loaded_bytes, stored_bytes;
    double scratchpad_bytes; /* that jobs read and write */
} NkTileCosts;

typedef struct NkTiledLayer {
    int layer;
    NkTileSchedule *schedule;
    NkTileCosts costs;
    int64_t kept[NK_MAX_SCRATCHPADS]; /* bytes at the start of each, for tensors that stay */
} NkTiledLayer;

/* What the host does for tensors that pass to or from an accelerator. */
typedef struct NkCrossing {
    int64_t flushed, converted; /* bytes, and elements */
} NkCrossing;

typedef struct NkTiler {
    NkContext *context;
    const NkAccelerator *accelerator;
    nnkiln_tiling goal;
    const NkExecutable *executable;
    NkTilePlan plan;
    NkTileStage *stages;
    NkTiledLayer *tiled; /* by schedule */
    int tiled_count, base_count;
    NkCrossing *crossings; /* for each layer */
    ptrdiff_t halves_bytes, weight_bytes;
    NkTable searched;
} NkTiler;

NkTiler *nk_tile_program(NkContext *context, const NkProgram *program, const NkTarget *host,
                         const nnkiln_accelerator_options *options);

/* operations.c */
/* With no accelerator, whatever the types. */
bool nk_can_tile(const NkAccelerator *a, const NkInstruction *instruction);
bool nk_lacks_type(const NkAccelerator *a, const NkInstruction *instruction);
/* All but the tiling, the buffers and the places of weights. */
NkTileSchedule nk_describe_operation(const NkAccelerator *a, const NkExecutable *x, int layer);
NkRole nk_role_of(const NkTileSchedule *s, int operand);

/* costs.c. Sizes are by loop. */
double nk_job_cycles(const NkAccelerator *a, const NkTileSchedule *s, const ptrdiff_t *sizes);
double nk_job_scratchpad_bytes(const NkAccelerator *a, const NkTileSchedule *s,
                               const ptrdiff_t *sizes);
/* With all its operands on the chip at once. */
double nk_layer_cycles(const NkAccelerator *a, const NkTileSchedule *s);
double nk_multiply_adds_of(const NkTileSchedule *s);
double nk_vector_operations_of(const NkTileSchedule *s);
double nk_bandwidth_for(const NkAccelerator *a, int units);
/* The bytes that the bursts of a copy hold. */
double nk_burst_bytes(const NkAccelerator *a, const ptrdiff_t *size, const ptrdiff_t *memory_stride,
                      int element_bytes);

/* timing.c. Times count from the start of the layer. */
typedef struct NkTimeline {
    void (*add)(void *data, nnkiln_activity activity, int unit, double start, double cycles,
                int64_t bytes);
    void *data;
} NkTimeline;
NkTileCosts nk_time_schedule(const NkAccelerator *a, const NkTileSchedule *s,
                             const NkTimeline *timeline);

/* buffers.c */
/* A stream's largest tile, along each of its axes. */
void nk_largest_tile(const NkTileSchedule *s, int operand, ptrdiff_t *size);
/* Places the buffers above `kept`, two for each role in `doubled`, and gives what each scratchpad
 * then needs. Returns whether all fit. */
bool nk_place_buffers(const NkAccelerator *a, NkTileSchedule *s, unsigned doubled,
                      const int64_t *kept, int64_t *needed);
ptrdiff_t nk_least_tile(const NkTileSchedule *s, int loop);
/* A job has one matrix of weights, so such a loop takes one step at a time. */
static inline bool nk_changes_weights(const NkTileSchedule *s, int loop) {
    return s->layer.kind == NK_TILE_PRODUCT && loop < NK_LOOP_COLUMNS &&
           s->streams[2].follows[loop] == loop;
}

/* search.c, first_fit.c. Each returns false if no tiling fits. */
bool nk_search_tiling(NkTiler *t, NkTiledLayer *layer);
bool nk_first_fit(const NkAccelerator *a, NkTileSchedule *s, const int64_t *kept);
/* Whether the first is better, by the tiler's goal. */
bool nk_costs_less(const NkTiler *t, NkTileCosts a, NkTileCosts b);

/* tensors.c */
typedef struct NkTensorUse {
    int layer, operand;
} NkTensorUse;
typedef NK_LIST(NkTensorUse) NkTensorUses;
typedef NK_LIST(NkTensorUses *) NkTensors;
NkTensors nk_list_tensors(const NkTiler *t);
NkCall nk_call_of(const NkTiler *t, int layer);
/* Whether it is a port, a state or a result. */
bool nk_outlives_run(const NkTiler *t, const NkReference *operand);
bool nk_may_branch(const NkTiler *t, const NkTensorUses *uses);
void nk_plan_crossings(NkTiler *t, NkTensors tensors);
/* keep.c */
void nk_keep_tensors(NkTiler *t, NkTensors tensors);

/* pack.c */
void nk_place_tiled_weights(NkTiler *t);
void nk_produce_tiled_weights(const NkTiler *t, NkWeightSink sink, void *destination);

/* report.c */
nnkiln_simulation nk_simulate(const NkTiler *t, nnkiln_timeline timeline, void *data);

static inline const NkReference *nk_used_by(const NkTiler *t, NkTensorUse use) {
    return &t->executable->facts[use.layer].instruction->operands[use.operand];
}

#endif
