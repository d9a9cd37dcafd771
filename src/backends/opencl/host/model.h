/* A plan on a device: its context, its weights and its program. Instances share this. */
#ifndef NK_OPENCL_MODEL_H
#define NK_OPENCL_MODEL_H

#include "backends/opencl/host/tiles.h"

#include <stdatomic.h>

typedef struct NkClOptions {
    const char *device;
    NkClContext context;
    NkClQueue queue;
    const char *cache; /* a folder, or NULL */
} NkClOptions;

typedef struct NkClModel {
    NkClApi cl;
    const NkClPlan *plan;
    NkClDevice device;
    NkClFacts facts;
    NkClMachine machine;
    NkClContext context;
    NkClQueue queue;
    NkClMemory weights;
    NkClProgram program;
    NkClTile *tiles; /* for each variant */
    char *cache;
    uint64_t key; /* of the device, the driver and the source */
    bool is_tuned, was_built;
    atomic_bool is_unsaved; /* the only field that a run changes */
} NkClModel;

/* Kernels index with an int. */
static inline NkClMemory nk_cl_new_buffer(const NkClModel *m, uint64_t flags, int64_t bytes,
                                          const char *purpose, NkClError *error) {
    const uint64_t most = flags == NK_CL_MEM_READ_ONLY || m->facts.largest_buffer < INT32_MAX
                              ? m->facts.largest_buffer
                              : INT32_MAX;
    int32_t code = 0;
    if ((uint64_t)bytes > most)
        return nk_cl_fail(error, NK_NO_MEMORY,
                          "too little device memory for %s: it takes %lld bytes, and a buffer on "
                          "'%s' holds %llu",
                          purpose, (long long)bytes, m->facts.name, (unsigned long long)most),
               NULL;
    NkClMemory memory =
        m->cl.CreateBuffer(m->context, flags, bytes ? (size_t)bytes : 1, NULL, &code);
    return nk_cl_check(error, code, "make a buffer") ? memory : NULL;
}

static inline NkClQueue nk_cl_new_queue(const NkClModel *m, uint64_t properties, NkClError *error) {
    int32_t code = 0;
    NkClQueue queue = m->cl.CreateCommandQueue(m->context, m->device, properties, &code);
    return nk_cl_check(error, code, "make a queue") ? queue : NULL;
}

static inline bool nk_cl_adopt_queue(NkClModel *m, const NkClOptions *options, NkClError *error) {
    NkClContext context = NULL;
    uint64_t properties = 0;
    if (m->cl.GetCommandQueueInfo(options->queue, NK_CL_QUEUE_CONTEXT, sizeof context, &context,
                                  NULL) ||
        m->cl.GetCommandQueueInfo(options->queue, NK_CL_QUEUE_DEVICE, sizeof m->device, &m->device,
                                  NULL) ||
        m->cl.GetCommandQueueInfo(options->queue, NK_CL_QUEUE_PROPERTIES, sizeof properties,
                                  &properties, NULL) ||
        (options->context && options->context != context) ||
        properties & NK_CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE)
        return nk_cl_fail(
            error, NK_CL_BAD_ARGUMENT,
            "the OpenCL queue must run in order, and belong to the context if one is given");
    m->cl.RetainContext(m->context = context), m->cl.RetainCommandQueue(m->queue = options->queue);
    m->facts = nk_cl_describe(&m->cl, m->device);
    return true;
}

static inline bool nk_cl_connect(NkClModel *m, const NkClOptions *options, NkClError *error) {
    if (options->queue) return nk_cl_adopt_queue(m, options, error);
    const char *wish = options->device && *options->device ? options->device : NULL;
    NkClDevices devices = {{0}, 0};
    size_t size = 0;
    int32_t code = 0;
    if (options->context) {
        if (m->cl.GetContextInfo(options->context, NK_CL_CONTEXT_DEVICES, sizeof devices.items,
                                 devices.items, &size))
            return nk_cl_fail(error, NK_CL_BAD_ARGUMENT, "the OpenCL context is not valid");
        devices.count = (uint32_t)(size / sizeof(NkClDevice));
        m->cl.RetainContext(m->context = options->context);
    } else {
        devices = nk_cl_list_devices(&m->cl);
        if (!wish) wish = nk_cl_variable("NNKILN_OPENCL_DEVICE");
    }
    const int chosen = nk_cl_choose(&m->cl, &devices, wish, error);
    if (chosen < 0) return false;
    m->facts = nk_cl_describe(&m->cl, m->device = devices.items[chosen]);
    const intptr_t properties[] = {NK_CL_CONTEXT_PLATFORM, (intptr_t)m->facts.platform_id, 0};
    if (!m->context) m->context = m->cl.CreateContext(properties, 1, &m->device, NULL, NULL, &code);
    return nk_cl_check(error, code, "make a context") && (m->queue = nk_cl_new_queue(m, 0, error));
}

/* The weights and the program come next. `m` starts as zeros, and is closed even if this fails. */
static inline bool nk_cl_open_model(NkClModel *m, const NkClPlan *plan, const NkClOptions *options,
                                    NkClError *error) {
    m->plan = plan;
    if (options->cache && (m->cache = nk_cl_allocate(error, strlen(options->cache) + 1, 1)))
        memcpy(m->cache, options->cache, strlen(options->cache));
    if (error->outcome || !nk_cl_load(&m->cl, error) || !nk_cl_connect(m, options, error))
        return false;
    m->machine = nk_cl_machine(&m->facts);
    m->weights = nk_cl_new_buffer(m, NK_CL_MEM_READ_ONLY, plan->weight_bytes, "the weights", error);
    return m->weights;
}

static inline bool nk_cl_write_weights(const NkClModel *m, int64_t offset, const void *bytes,
                                       size_t count, NkClError *error) {
    return !count ||
           nk_cl_check(error,
                       m->cl.EnqueueWriteBuffer(m->queue, m->weights, true, (size_t)offset, count,
                                                bytes, 0, NULL, NULL),
                       "take the weights");
}

#endif
