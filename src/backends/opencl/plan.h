/* The OpenCL back end. It gives each layer to a kernel in kernels/ or leaves it to the CPU, and
 * makes the tables and the source that host/ runs. */
#ifndef NK_OPENCL_PLAN_H
#define NK_OPENCL_PLAN_H

#include "backends/opencl/host/tables.h"
#include "base/table.h"
#include "vm/executable.h"

/* A part of the device's weights. */
typedef enum NkClPacking {
    NK_CL_AS_IT_IS,
    NK_CL_FILLED,
    NK_CL_PANELS,
    NK_CL_WINOGRAD,
    NK_CL_COLUMN_TABLE
} NkClPacking;

typedef struct NkClPiece {
    NkClPacking packing;
    int source;       /* a constant, a byte to fill with, or else a layer */
    int groups, unit; /* a unit is the steps of the depth that lie together, or Winograd's side */
    int64_t offset, bytes;
} NkClPiece;

typedef struct NkClPlanner {
    NkContext *context;
    const NkExecutable *executable;
    NkClPlan plan; /* which points into the lists, once they are whole */
    NkClStep *steps;
    const char **kernel_names; /* for each layer; NULL on the CPU */
    NK_LIST(const char *) texts;
    NK_LIST(int32_t) parts;
    NK_LIST(NkClVariant) variants;
    NK_LIST(NkClArgument) arguments;
    NK_LIST(NkClFactor) factors;
    NK_LIST(NkClLaunch) launches;
    NK_LIST(NkClPiece) pieces;
    NkTable known_files, known_variants, known_pieces, known_macros;
    NkText undefines;
    bool functions[NK_FUNCTION_COUNT]; /* that expressions use */
} NkClPlanner;

/* `target` is for the layers that stay on the CPU. */
NkClPlanner *nk_plan_opencl(NkContext *context, const NkProgram *program, const NkTarget *target);

/* pack.c: gives `sink` all of the device's weights, in order and a piece at a time. */
void nk_cl_produce_weights(const NkClPlanner *p, NkWeightSink sink, void *destination);

/* What a layer on the CPU fetches from the device and sends back, at typical sizes. */
typedef struct NkClTransfers {
    int64_t downloaded, uploaded;
} NkClTransfers;
NkClTransfers nk_cl_transfers(const NkClPlanner *p, int layer);

#endif
