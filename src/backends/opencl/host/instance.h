/* One inference at a time on a device: a queue, kernels, and a buffer for each base. */
#ifndef NK_OPENCL_INSTANCE_H
#define NK_OPENCL_INSTANCE_H

#include "backends/opencl/host/program.h"

typedef struct NkClBuffer {
    NkClMemory memory, own; /* the first is the caller's, for a port of nk_cl_begin's `on_device` */
    int64_t bytes;          /* of its own */
    char *staging;          /* the host's copy of the caller's, if a layer there needs one */
    int64_t staging_bytes;
    ptrdiff_t made_for[4]; /* the sizes that a table of taps suits */
} NkClBuffer;

typedef struct NkClInstance {
    NkClModel *model;
    const NkClApi *cl;
    const NkClPlan *plan;
    NkClQueue queue;
    NkClKernel *kernels;
    NkClTile *tiles;
    NkClBuffer *buffers;
    bool has_state, on_device;
    int32_t faulty_layer; /* from one, or zero */
    double *seconds;      /* while launches are timed, the sum for each */
    NkClQueue untimed;    /* and the usual queue */
    NkClError error;
} NkClInstance;

static inline NkClKernel nk_cl_new_kernel(NkClInstance *s, NkClProgram program, int variant) {
    char name[32];
    int32_t code = 0;
    snprintf(name, sizeof name, "layer_%d", variant);
    NkClKernel kernel = s->cl->CreateKernel(program, name, &code);
    return nk_cl_check(&s->error, code, "make a kernel") ? kernel : NULL;
}

/* Grows a base's buffer to at least that size, and keeps its first `kept` bytes. */
static inline bool nk_cl_reserve(NkClInstance *s, int base, int64_t bytes, int64_t kept) {
    NkClBuffer *b = &s->buffers[base];
    if (b->own && bytes <= b->bytes) return b->memory = b->own, true;
    NkClMemory old = b->own;
    if (!(kept = kept < b->bytes ? kept : b->bytes) && old)
        s->cl->ReleaseMemObject(old), old = b->own = b->memory = NULL, b->bytes = 0;
    NkClMemory memory =
        nk_cl_new_buffer(s->model, NK_CL_MEM_READ_WRITE, bytes,
                         base == NK_BASE_ARENA ? "the arena" : "a tensor", &s->error);
    if (!memory) return false;
    if (old && !nk_cl_check(&s->error,
                            s->cl->EnqueueCopyBuffer(s->queue, old, memory, 0, 0, (size_t)kept, 0,
                                                     NULL, NULL),
                            "grow a buffer"))
        return s->cl->ReleaseMemObject(memory), false;
    if (old) s->cl->ReleaseMemObject(old);
    return b->memory = b->own = memory, b->bytes = bytes, true;
}

static inline bool nk_cl_clear(NkClInstance *s, int base, int64_t bytes) {
    static const char zero = 0;
    return !bytes || nk_cl_check(&s->error,
                                 s->cl->EnqueueFillBuffer(s->queue, s->buffers[base].memory, &zero,
                                                          1, 0, (size_t)bytes, 0, NULL, NULL),
                                 "clear a buffer");
}

static inline bool nk_cl_upload(NkClInstance *s, int base, int64_t offset, int64_t bytes,
                                const void *from, bool waits) {
    return !bytes || nk_cl_check(&s->error,
                                 s->cl->EnqueueWriteBuffer(s->queue, s->buffers[base].memory, waits,
                                                           (size_t)offset, (size_t)bytes, from, 0,
                                                           NULL, NULL),
                                 "take a tensor");
}

static inline bool nk_cl_download(NkClInstance *s, int base, int64_t offset, int64_t bytes,
                                  void *to) {
    return !bytes ||
           nk_cl_check(&s->error,
                       s->cl->EnqueueReadBuffer(s->queue, s->buffers[base].memory, false,
                                                (size_t)offset, (size_t)bytes, to, 0, NULL, NULL),
                       "give back a tensor");
}

/* Waits for everything so far, even after a failure, and reports an index that was out of range. */
static inline bool nk_cl_wait(NkClInstance *s) {
    int32_t fault = 0;
    if (s->plan->can_fault) nk_cl_download(s, s->plan->fault_base, 0, sizeof fault, &fault);
    nk_cl_check(&s->error, s->cl->Finish(s->queue), "run the model");
    if (fault) {
        s->faulty_layer = fault;
        nk_cl_fail(&s->error, NK_BAD_INDEX, "an index is out of range");
        nk_cl_clear(s, s->plan->fault_base, sizeof fault);
    }
    return !s->error.outcome;
}

/* `s` starts as zeros, and is closed even if this fails. */
static inline bool nk_cl_open_instance(NkClInstance *s, NkClModel *m, bool shares_queue) {
    const size_t variants = (size_t)m->plan->variant_count;
    s->model = m, s->cl = &m->cl, s->plan = m->plan;
    if (shares_queue)
        s->cl->RetainCommandQueue(s->queue = m->queue);
    else
        s->queue = nk_cl_new_queue(m, 0, &s->error);
    s->kernels = nk_cl_allocate(&s->error, variants, sizeof(NkClKernel));
    s->tiles = nk_cl_allocate(&s->error, variants, sizeof *s->tiles);
    s->buffers = nk_cl_allocate(&s->error, (size_t)m->plan->base_count, sizeof *s->buffers);
    if (!s->queue || !s->kernels || !s->tiles || !s->buffers) return false;
    memcpy(s->tiles, m->tiles, variants * sizeof *s->tiles);
    for (int i = 0; i < m->plan->variant_count; i++)
        if (!(s->kernels[i] = nk_cl_new_kernel(s, m->program, i))) return false;
    s->buffers[NK_BASE_WEIGHTS].memory = m->weights;
    if (m->plan->scratch.slot == NK_CL_FIXED &&
        !nk_cl_reserve(s, NK_BASE_ARENA, m->plan->scratch.value + m->plan->scratch_bytes, 0))
        return false;
    return nk_cl_reserve(s, m->plan->fault_base, sizeof(int32_t), 0) &&
           nk_cl_clear(s, m->plan->fault_base, sizeof(int32_t));
}

static inline void nk_cl_close_instance(NkClInstance *s) {
    if (s->queue) s->cl->Finish(s->queue), s->cl->ReleaseCommandQueue(s->queue);
    for (int i = 0; s->kernels && i < s->plan->variant_count; i++)
        if (s->kernels[i]) s->cl->ReleaseKernel(s->kernels[i]);
    for (int i = 0; s->buffers && i < s->plan->base_count; i++) {
        if (s->buffers[i].own) s->cl->ReleaseMemObject(s->buffers[i].own);
        free(s->buffers[i].staging);
    }
    free((void *)s->kernels), free(s->tiles), free(s->buffers);
}

#endif
