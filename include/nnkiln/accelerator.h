/* Tiles a model for an accelerator with scratchpads, and estimates its time, traffic and energy.
 * Link libnnkiln. docs/accelerators.md has the description's format and the model of costs.
 *
 * The module must come from the source model, with `for_accelerator` set and with fixed sizes. One
 * module serves any number of accelerators. */
#ifndef NNKILN_ACCELERATOR_H
#define NNKILN_ACCELERATOR_H

#include "nnkiln/runtime.h"

#ifdef __cplusplus
extern "C" {
#endif

#define NNKILN_MAX_TILES 20000000

typedef enum nnkiln_tiling {
    NNKILN_TILING_TIME,
    NNKILN_TILING_TRAFFIC,
    NNKILN_TILING_FIRST_FIT /* the largest tiles of the first cut that fits, as a baseline */
} nnkiln_tiling;

typedef struct nnkiln_accelerator_options {
    const char *name;           /* a preset, or the path of a description */
    const char *text;           /* or else the description itself */
    const char *const *changes; /* each like "array.rows=64" */
    int change_count;
    nnkiln_tiling tiling;
} nnkiln_accelerator_options;

/* Cycles are the accelerator's. The first is the sum of the next three. */
typedef struct nnkiln_simulated_costs {
    int64_t cycles, compute_cycles, stall_cycles, host_cycles;
    int64_t tiles;
    int64_t dram_bytes, dma_bytes; /* the first also has the host's */
    int64_t compulsory_bytes;      /* each operand once */
    double multiply_adds, utilization, energy_pj;
} nnkiln_simulated_costs;

enum { NNKILN_FOR_INPUT = 1, NNKILN_FOR_WEIGHTS = 2, NNKILN_FOR_OUTPUT = 4 };

typedef struct nnkiln_layer_simulation {
    const char *name, *kind;
    nnkiln_simulated_costs costs;
    int on_accelerator;
    int lacks_type;      /* it is on the host only because the accelerator lacks its type */
    int depends_on_data; /* in its sizes or in how often it runs; it is counted once */
    /* Batch, rows, columns, channels, and the depth of a sum. */
    int64_t extent[5], tile[5];
    int channels_outside, accelerators;
    int double_buffered, on_chip; /* NNKILN_FOR_INPUT and the others */
} nnkiln_layer_simulation;

typedef struct nnkiln_simulation {
    const nnkiln_layer_simulation *layers;
    int layer_count;
    nnkiln_simulated_costs total;
    int64_t least_bytes; /* the weights, the inputs and the outputs, once each */
    double clock_mhz;
    int64_t multipliers, scratchpad_bytes; /* of all the accelerators */
    int rounds_to_f16;
} nnkiln_simulation;

typedef enum nnkiln_activity {
    NNKILN_LAYER,
    NNKILN_HOST,
    NNKILN_COMPUTE,
    NNKILN_LOAD,
    NNKILN_STORE
} nnkiln_activity;

typedef struct nnkiln_event {
    nnkiln_activity activity;
    const char *layer;
    int accelerator;
    double start, cycles;
    int64_t bytes;
} nnkiln_event;

typedef void (*nnkiln_timeline)(void *data, const nnkiln_event *event);

typedef struct nnkiln_schedule nnkiln_schedule;

/* Tiles and simulates. `timeline` may be NULL, or else is given every event. */
nnkiln_status nnkiln_schedule_create(const nnkiln_module *module,
                                     const nnkiln_accelerator_options *options,
                                     nnkiln_timeline timeline, void *data,
                                     nnkiln_schedule **schedule, nnkiln_error *error);
void nnkiln_schedule_free(nnkiln_schedule *schedule);
const nnkiln_simulation *nnkiln_schedule_simulation(const nnkiln_schedule *schedule);

/* A model that executes the schedule on real data, with copies that complete late and scratchpads
 * that check their bounds. The schedule must outlive it. */
nnkiln_status nnkiln_schedule_model(const nnkiln_schedule *schedule, nnkiln_model **model,
                                    nnkiln_error *error);
/* What the copies of such an instance's last run moved. */
int64_t nnkiln_instance_dma_bytes(const nnkiln_instance *instance);

#ifdef __cplusplus
}
#endif
#endif
