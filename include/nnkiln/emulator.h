/* Runs a model's generated C on another CPU, under an emulator, and measures it. Link libnnkiln. */
#ifndef NNKILN_EMULATOR_H
#define NNKILN_EMULATOR_H

#include "nnkiln/runtime.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Whether the target's own code is for a CPU other than this one. */
int nnkiln_needs_emulator(const char *target);
/* The target that suits a CPU, as "aarch64" does "cortex-a53"; NULL if it is not known. */
const char *nnkiln_cpu_target(const char *cpu);

/* All zeros is the default. */
typedef struct nnkiln_emulator_options {
    const char *target; /* NULL is the module's, or else the CPU's own */
    const char *cpu;    /* to build for and emulate; NULL is the target's usual one */
    double timeout;     /* the seconds after which a run has hung; 0 suits the model's work */
} nnkiln_emulator_options;

/* Like nnkiln_model_create, but cross-builds the generated C and caches it. Each instance starts an
 * emulator on its first run, and uses one thread. A crash or a hang there fails the run with
 * NNKILN_SYSTEM_ERROR, and resets the instance. */
nnkiln_status nnkiln_model_emulate(const nnkiln_module *module,
                                   const nnkiln_emulator_options *options, nnkiln_model **model,
                                   nnkiln_error *error);

typedef struct nnkiln_function_cost {
    const char *name;
    uint64_t instructions; /* without those of the functions that it calls */
} nnkiln_function_cost;

/* What the model takes on the emulated CPU, without the harness around it. */
typedef struct nnkiln_costs {
    const char *cpu, *emulator;
    size_t flash_bytes; /* the sum of the next two */
    size_t code_bytes;  /* with its tables, and the library routines that it links */
    size_t weight_bytes;
    size_t ram_bytes; /* the sum of the next three */
    size_t arena_bytes, static_bytes;
    size_t stack_bytes;                    /* the deepest that the run wrote */
    size_t io_bytes;                       /* the caller's inputs and outputs */
    size_t heap_bytes;                     /* for sizes that have no bound */
    uint64_t instructions;                 /* executed by the run; they are not cycles */
    const nnkiln_function_cost *functions; /* the busiest first */
    int function_count;
} nnkiln_costs;

/* Of the instance's last run, and valid until its next. NULL unless that run was emulated, and
 * succeeded. */
const nnkiln_costs *nnkiln_instance_costs(const nnkiln_instance *instance);

#ifdef __cplusplus
}
#endif
#endif
