/* A whole model on an accelerator: each layer's schedule, and the conversions between them. */
#ifndef NK_ACCEL_STAGES_H
#define NK_ACCEL_STAGES_H

#include "backends/accel/runtime/tables.h"

enum { NK_NO_CONVERSION, NK_TO_HALVES, NK_FROM_HALVES };

typedef struct NkTileStage {
    int32_t schedule;   /* or -1 on the host */
    int32_t conversion; /* of its output, afterwards */
} NkTileStage;

/* The floats at the start of a base, that are narrowed before a run. */
typedef struct NkTileIntake {
    int32_t base;
    ptrdiff_t count;
} NkTileIntake;

typedef struct NkTilePlan {
    const NkTileSchedule *schedules;
    const NkTileStage *stages;
    const NkTileIntake *intakes; /* ends with zeros */
    const ptrdiff_t *halves_at;
    /* Of a unit's default scratchpads, each as large as the model needs; the last is their end. */
    ptrdiff_t scratchpad_starts[NK_MAX_SCRATCHPADS + 1];
} NkTilePlan;

#endif
