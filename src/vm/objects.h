/* The objects behind the public handles. Each lives in its own context. */
#ifndef NK_VM_OBJECTS_H
#define NK_VM_OBJECTS_H

#include "base/system.h"
#include "vm/executable.h"

struct nnkiln_module {
    NkContext context;
    const NkProgram *program;
    const struct NkGraph *graph; /* NULL when loaded from a .nnk */
    NkBytes file;                /* if it is mapped */
    const char *notes;
    const struct nnkiln_metadata *metadata; /* or NULL */
    const char *target;                     /* that it was compiled for, or NULL */
    bool for_size, for_accelerator, ports_in_arena;
    int64_t ram_limit;
    const char *deferred; /* why it needs examples, if it only describes its ports */
};

const NkProgram *nk_runnable_program(NkContext *context, const nnkiln_module *module);
/* The same, after a check that it can serve the target. */
const NkProgram *nk_program_for(NkContext *context, const nnkiln_module *module,
                                const NkTarget *target);
const NkProgram *nk_program_for_tiles(NkContext *context, const nnkiln_module *module);
/* As nk_find_target, with what the module's own options add. */
const NkTarget *nk_module_target(NkContext *context, const nnkiln_module *module, const char *name,
                                 bool for_host);

/* Where generated C leaves a data-dependent output. */
typedef struct NkResult {
    const void *data;
    int64_t shape[NNKILN_MAX_RANK];
} NkResult;

/* Generated C that was built and loaded. */
typedef struct NkNative {
    size_t (*arena_bytes)(const int64_t *symbols);
    void (*init)(void *arena, const char *weights);
    void (*reset)(void *arena);
    const char *(*failure)(const void *arena);
    void (*set_parallel_for)(void *arena, nnkiln_parallel_for function, void *context);
    void (*set_allocator)(void *arena, nnkiln_allocator function, void *context);
    int (*run)(void *arena, const int64_t *symbols, char *const *ports);
    void (*release)(void *arena); /* may be NULL */
} NkNative;

/* From `run`, in place of an NkOutcome: the code has lost its state, and `failure` says why. */
enum { NK_NATIVE_STOPPED = -1 };

/* Another device, which takes the layers while the VM runs the rest of the body. */
typedef struct NkOffload {
    void (*attach)(NkContext *context, nnkiln_instance *instance); /* sets its `offloaded` */
    void (*reset)(nnkiln_instance *instance); /* NULL if the host has the state */
    /* Calls nk_run_body, which calls the next for each span of layers. */
    nnkiln_status (*run)(nnkiln_instance *instance, nnkiln_layer_profile *profile,
                         nnkiln_error *error);
    nnkiln_status (*execute)(nnkiln_instance *instance, NkSpan span, const NkFrame *frame,
                             nnkiln_error *error);
} NkOffload;

struct nnkiln_model {
    NkContext context;
    const NkExecutable *executable;
    const NkCode *code;
    const char *instruction_set;
    const char *weights;
    size_t weight_bytes;
    const NkNative *native;   /* NULL on the VM */
    const NkOffload *offload; /* or NULL */
};

/* Allocates a zeroed object that starts with its context, and runs `job` there to fill it. `job`
 * casts its context to the object. Returns NULL if that fails, with the cause in `*status`. */
void *nk_create(size_t size, void (*job)(NkContext *, void *), void *data, nnkiln_status *status,
                nnkiln_error *error);
void nk_destroy(void *object);

/* Packs every layer's weights for the VM. */
char *nk_pack_weights(NkContext *context, const NkExecutable *e, NkBytes file);
/* Runs a program with no inputs once, on the ISO C kernels. */
void nk_evaluate(NkContext *context, const NkProgram *program, void *output);
const char *nk_outcome_text(NkOutcome outcome);

#endif
