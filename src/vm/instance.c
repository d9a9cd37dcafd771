/* Creates instances, and owns their memory and threads. */
#include "vm/instance.h"

#include <stdlib.h>

static char *native_arena(const nnkiln_instance *instance) {
    return instance->model->native ? instance->bases[NK_BASE_ARENA] : NULL;
}

void nnkiln_set_parallel_for(nnkiln_instance *instance, nnkiln_parallel_for function,
                             void *context) {
    nk_pool_stop(&instance->pool);
    instance->threads.parallel_for = function, instance->threads.context = context;
    if (native_arena(instance))
        instance->model->native->set_parallel_for(native_arena(instance), function, context);
}

void nnkiln_set_allocator(nnkiln_instance *instance, nnkiln_allocator function, void *context) {
    nk_release_blocks(instance->allocator, instance->blocks, instance->program->heap_count);
    memset(instance->slots + instance->program->slot_count, 0,
           (size_t)instance->program->heap_count * sizeof(int64_t));
    instance->allocator = (NkAllocator){function, context};
    if (native_arena(instance))
        instance->model->native->set_allocator(native_arena(instance), function, context);
}

static void *standard_allocator(void *context, void *memory, size_t bytes) {
    (void)context;
    if (!bytes) free(memory);
    return bytes ? realloc(memory, bytes) : NULL;
}

void nnkiln_reset(nnkiln_instance *instance) {
    const NkProgram *program = instance->program;
    for (int i = 0; i < program->symbols.count; i++)
        instance->symbols[i] = program->symbols.items[i].range.low;
    if (native_arena(instance))
        instance->model->native->reset(native_arena(instance));
    else if (instance->offloaded && instance->model->offload->reset)
        instance->model->offload->reset(instance);
    else if (instance->bases[NK_BASE_ARENA])
        memset(instance->bases[NK_BASE_ARENA], 0, (size_t)program->state_bytes);
}

typedef struct Growth {
    size_t bytes;
    char *memory;
} Growth;

static void allocate_arena(NkContext *arena, void *data) {
    Growth *growth = data;
    growth->memory = NK_NEW(arena, char, nk_size_max((int64_t)growth->bytes, 64));
}

nnkiln_status nk_fit_arena(nnkiln_instance *instance, nnkiln_error *error) {
    const nnkiln_model *model = instance->model;
    const NkNative *native = model->native;
    Growth growth = {native ? native->arena_bytes(instance->slots)
                            : (size_t)nk_arena_bytes(model->executable, instance->slots,
                                                     instance->threads.count),
                     NULL};
    char *old = instance->bases[NK_BASE_ARENA];
    if (old && growth.bytes <= instance->arena_bytes) return NNKILN_OK;
    if (native && !growth.bytes)
        return nk_report(error, NNKILN_BAD_INPUT, "%s", nk_outcome_text(NK_BAD_SIZE));
    NkContext arena = {0};
    nnkiln_status status = nk_try(&arena, allocate_arena, &growth, error);
    if (status) return status;
    if (old)
        memcpy(growth.memory, old,
               native ? instance->arena_bytes : (size_t)instance->program->state_bytes);
    nk_release(&instance->arena);
    instance->arena = arena, instance->arena_bytes = growth.bytes,
    instance->bases[NK_BASE_ARENA] = growth.memory;
    if (old || !native) return NNKILN_OK;
    native->init(growth.memory, model->weights);
    native->set_parallel_for(growth.memory, instance->threads.parallel_for,
                             instance->threads.context);
    native->set_allocator(growth.memory, instance->allocator.reallocate,
                          instance->allocator.context);
    return NNKILN_OK;
}

static void release_instance(void *data) {
    nnkiln_instance *instance = data;
    nk_pool_stop(&instance->pool);
    nnkiln_set_allocator(instance, NULL, NULL);
    if (native_arena(instance) && instance->model->native->release)
        instance->model->native->release(native_arena(instance));
    nk_release(&instance->arena);
}

static void allocate_tables(NkContext *context, nnkiln_instance *instance) {
    const NkExecutable *executable = instance->model->executable;
    const NkProgram *program = instance->program;
    instance->slots = NK_NEW(context, int64_t, (int64_t)program->slot_count + program->heap_count);
    instance->symbols = NK_NEW(context, int64_t, program->symbols.count);
    instance->blocks = NK_NEW(context, NkHeapBlock, program->heap_count);
    instance->results = NK_NEW(context, NkResult, program->outputs.count);
    instance->geometry = nk_duplicate(context, executable->geometry.items,
                                      (size_t)executable->geometry.count * sizeof(NkAxis));
    instance->bases =
        nk_duplicate(context, executable->bases, (size_t)executable->base_count * sizeof(char *));
    instance->bases[NK_BASE_WEIGHTS] = (char *)instance->model->weights;
    instance->bases[NK_BASE_SLOTS] = (char *)instance->slots;
}

typedef struct Request {
    const nnkiln_model *model;
    int threads;
} Request;

static void create(NkContext *context, void *data) {
    const Request *request = data;
    nnkiln_instance *instance = (nnkiln_instance *)context;
    if (request->threads < 1 || request->threads > NNKILN_MAX_THREADS)
        nk_fail(context, NNKILN_BAD_OPTION, "threads must be from 1 to %d", NNKILN_MAX_THREADS);
    instance->model = request->model, instance->program = request->model->executable->program;
    allocate_tables(context, instance);
    nk_defer(context, release_instance, instance);
    instance->allocator.reallocate = standard_allocator;
    instance->threads = (NkThreads){nk_pool_run, &instance->pool, request->threads};
    nk_pool_start(&instance->pool, NK_NEW(context, NkHelper, request->threads - 1),
                  request->threads - 1);
    if (request->model->offload) request->model->offload->attach(context, instance);
    nnkiln_reset(instance);
    if (!instance->program->symbols.count && nk_bind_symbols(instance, context->error))
        nk_fail(context, context->error->status, "%s", context->error->message);
}

nnkiln_status nnkiln_instance_create(const nnkiln_model *model, int threads,
                                     nnkiln_instance **instance, nnkiln_error *error) {
    nnkiln_status status;
    *instance = nk_create(sizeof **instance, create, &(Request){model, threads}, &status, error);
    return status;
}

void nnkiln_instance_free(nnkiln_instance *instance) { nk_destroy(instance); }
size_t nnkiln_instance_arena_bytes(const nnkiln_instance *instance) {
    return instance->arena_bytes;
}
