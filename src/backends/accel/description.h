/* An accelerator, as its JSON file describes it. docs/accelerators.md defines each field. */
#ifndef NK_ACCEL_DESCRIPTION_H
#define NK_ACCEL_DESCRIPTION_H

#include "backends/accel/runtime/hooks.h"
#include "base/context.h"

typedef enum NkDataflow {
    NK_WEIGHT_STATIONARY,
    NK_OUTPUT_STATIONARY,
    NK_INPUT_STATIONARY,
    NK_VECTOR_BANK
} NkDataflow;
typedef enum NkRole { NK_ROLE_INPUT, NK_ROLE_WEIGHTS, NK_ROLE_OUTPUT, NK_ROLES } NkRole;

typedef struct NkScratchpad {
    const char *name;
    int64_t bytes;
} NkScratchpad;

/* In picojoules. */
typedef struct NkEnergies {
    double int8, f16, f32, vector_operation, scratchpad_byte, memory_byte, host_cycle;
} NkEnergies;

typedef struct NkAccelerator {
    double clock_mhz;
    NkDataflow dataflow;
    int64_t rows, columns; /* of an array; or a bank's lanes, and its units */
    int64_t vector_lanes, alignment, count;
    NkScratchpad scratchpads[NK_MAX_SCRATCHPADS];
    int scratchpad_count, scratchpad_for[NK_ROLES];
    bool has_int8, keeps_results, is_coherent;
    NkElement real; /* float32 if it has that, else float16, else 0 */
    double latency, port_bandwidth, memory_bandwidth;
    int64_t burst;
    double host_operations, host_bandwidth, host_layer_cycles, host_flush_cycles;
    NkEnergies energy;
} NkAccelerator;

/* `name` is a preset or a path, unless `text` has the JSON. Each change is KEY=VALUE. */
NkAccelerator nk_read_accelerator(NkContext *context, const char *name, const char *text,
                                  const char *const *changes, int change_count);

#endif
