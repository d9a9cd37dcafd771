/* A model as the OpenCL host runs it. The engine builds these tables at load, and generated C holds
 * the same ones as constants. They hold nothing that depends on the device. */
#ifndef NK_OPENCL_TABLES_H
#define NK_OPENCL_TABLES_H

#include "kernels/frame.h"

/* Where a value comes from, if not from a slot. */
enum { NK_CL_FIXED = -1, NK_CL_FIRST_ROW = -2, NK_CL_ROW_COUNT = -3 };
/* The base of an argument that is a plain int. */
enum { NK_CL_NO_BUFFER = -1 };
enum { NK_CL_OUTER, NK_CL_ROWS, NK_CL_COLUMNS, NK_CL_EXTENTS };

/* What a tile means to a kernel. */
typedef enum NkClShape {
    NK_CL_BY_VECTORS, /* a loop over vectors that have nothing in common */
    NK_CL_BY_LINES,   /* the same, where a team may share each */
    NK_CL_BY_PRODUCT,
    NK_CL_BY_SLIDING,
    NK_CL_BY_QUERIES
} NkClShape;

/* A kernel file with a layer's types and sizes. Equal layers share one. */
typedef struct NkClVariant {
    int32_t shape, of_bytes;
    int32_t first_part, part_count;
    int64_t extents[NK_CL_EXTENTS], depth; /* typical, and the work for each output */
} NkClVariant;

/* A buffer with an offset in bytes, or an int. The value adds to that of any slot. */
typedef struct NkClArgument {
    int32_t base, slot;
    int64_t value;
} NkClArgument;

/* A size, counted in units and rounded up, that multiplies one extent. */
typedef struct NkClFactor {
    int32_t extent, slot;
    int64_t value, unit;
} NkClFactor;

typedef struct NkClFactors {
    int32_t first, count;
} NkClFactors;

typedef struct NkClLaunch {
    int32_t variant, first_argument, argument_count;
    NkClFactors factors;
} NkClLaunch;

/* What happens for one layer. */
typedef struct NkClStep {
    int32_t on_host;
    int32_t downloads; /* a bit for each operand that the host must fetch first */
    int32_t first_launch, launch_count;
    int32_t chunk; /* if not zero, the launches repeat for this many rows at a time */
    int32_t taps;  /* the base for a resize's table, or zero */
    int32_t uses_heap, needs_input;
} NkClStep;

/* The bytes of a port, which lie elsewhere if they depend on the data. */
typedef struct NkClRegion {
    int32_t meets_host; /* a layer there reads or writes it */
    NkClArgument start;
    NkClFactors bytes;
} NkClRegion;

/* Bases are those of kernels/frame.h, then the word for faults, then the tables of taps. */
typedef struct NkClPlan {
    const char *const *texts; /* of source; the first starts the program */
    const int32_t *parts;     /* positions in `texts` */
    const NkClVariant *variants;
    const NkClArgument *arguments;
    const NkClFactor *factors;
    const NkClLaunch *launches;
    const NkClStep *steps;
    const NkClRegion *ports;
    int32_t variant_count, launch_count, input_count, output_count;
    int32_t fault_base, base_count;
    int32_t can_fault, slot_count; /* that the device reads, or none */
    int64_t state_bytes, scratch_bytes, weight_bytes;
    NkClArgument scratch; /* in the arena, above the tensors */
} NkClPlan;

#endif
