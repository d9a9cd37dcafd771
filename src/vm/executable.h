/* A program made ready for a target: kernels chosen, and weights laid out. The VM runs this, and
 * the C emitter prints it. */
#ifndef NK_VM_EXECUTABLE_H
#define NK_VM_EXECUTABLE_H

#include "kernels/execute.h"
#include "program/program.h"

/* A number in the geometry that comes from a slot. */
typedef struct NkPatch {
    int32_t place, is_stride, slot;
} NkPatch;

typedef struct NkLayerFacts {
    const NkInstruction *instruction;
    ptrdiff_t packed_floats, packed_bytes; /* before and after any are narrowed */
    NkSpan patches;
    bool late; /* its sizes depend on data, or it may not run, so it is bound as it is reached */
    bool offloaded; /* another device runs it, so it has no plan */
    int run_end;    /* the layers from this one up to there run back to back */
} NkLayerFacts;

typedef struct NkExecutable {
    const NkProgram *program;
    const NkTarget *target;
    int layer_count;
    NkLayer *layers;
    NkLayerFacts *facts;
    int *layer_at;            /* for each tensor instruction of the body */
    NK_LIST(NkAxis) geometry; /* at typical sizes */
    NK_LIST(NkPatch) patches;
    int64_t *typical_slots; /* an array of slots is followed by the size of each heap block */
    char **bases;           /* with only the constants filled in */
    int base_count;
    /* Packed weights come first. In generated C, the constants that layers read as they are follow,
     * at these offsets; the rest have -1. */
    ptrdiff_t total_packed_bytes, weight_bytes;
    ptrdiff_t *constant_offsets;
} NkExecutable;

/* NULL is the host's family. With `for_host`, only the best instruction set that this CPU has. */
const NkTarget *nk_find_target(NkContext *context, const char *name, bool for_host);
const NkCode *nk_target_code(const NkTarget *target, const char **name);

const NkExecutable *nk_prepare(NkContext *context, const NkProgram *program,
                               const NkTarget *target);
/* `offloaded` has a flag for each instruction of the body. */
const NkExecutable *nk_prepare_except(NkContext *context, const NkProgram *program,
                                      const NkTarget *target, const bool *offloaded);
/* Whether no slot moves a constant. A matmul's weights may repeat along batch axes of any size. */
bool nk_is_fixed_constant(const NkReference *operand, int batch_axes);

/* pack_layer.c */
typedef void (*NkWeightSink)(void *destination, const void *bytes, size_t count);
/* `cursor` points to a pointer, which advances. */
void nk_weights_to_memory(void *cursor, const void *bytes, size_t count);
void nk_widen_halves(float *to, const uint16_t *from, size_t count, NkElement half);
void nk_pack_layer(NkContext *context, const NkExecutable *executable, int layer, float *to);

/* profile.c */
double nk_direct_multiply_adds(NkOp op, const NkCall *call);
double nk_touched_bytes(NkOp op, const NkCall *call, int operand);

/* chains.c */
void nk_plan_chains(NkContext *context, NkExecutable *executable);
/* Whether a layer reads exactly what the one before it in its chain writes. */
bool nk_meets_its_chain(const NkExecutable *executable, int layer, const NkAxis *geometry);

static inline bool nk_follows_in_chain(const NkExecutable *executable, int layer) {
    return layer && executable->facts[layer - 1].instruction->chained;
}

/* Runs the shape code. Returns the first thing that the symbols fail to satisfy, or NULL. */
const char *nk_run_shape_code(const NkProgram *program, int64_t *slots);
/* Brings a layer's geometry up to date with the slots, and returns whether it is safe. */
bool nk_bind_layer(const NkExecutable *executable, int layer, const int64_t *slots, int threads,
                   NkAxis *geometry);
int64_t nk_scratch_offset(const NkExecutable *executable, int layer, const int64_t *slots,
                          int threads);
bool nk_operand_in_bounds(const NkExecutable *executable, int layer, int operand,
                          const int64_t *slots, const NkAxis *geometry);
/* Whether a layer's operands suit each other and lie inside their memory. */
bool nk_layer_is_safe(const NkExecutable *executable, int layer, const int64_t *slots,
                      const NkAxis *geometry);

static inline int64_t nk_scratch_bytes(const NkPlan *plan, int threads) {
    return nk_size_add(plan->shared_scratch, nk_size_mul(nk_worker_scratch(plan), threads));
}

int64_t nk_arena_bytes(const NkExecutable *executable, const int64_t *slots, int threads);

/* footprint.c. The start of generated C's arena: the instruction set, the threads and, if dynamic,
 * the slots and geometry. */
int64_t nk_header_bytes(const NkExecutable *executable);
/* Whether a layer's geometry is among that. */
bool nk_geometry_moves(const NkExecutable *executable, int layer);
/* What to allow for the stack of a run on a microcontroller, and elsewhere 0. */
int64_t nk_stack_bytes(const NkExecutable *executable);
/* Those and the arena, at typical sizes. */
int64_t nk_ram_bytes(const NkExecutable *executable, int threads);

static inline int nk_first_heap_base(const NkProgram *program) {
    return NK_BASE_PORTS + program->inputs.count + program->outputs.count;
}
static inline int nk_first_constant_base(const NkProgram *program) {
    return nk_first_heap_base(program) + program->heap_count;
}

#endif
