/* Runs layers: resolves their addresses and shares their work among threads. */
#ifndef NK_KERNELS_EXECUTE_H
#define NK_KERNELS_EXECUTE_H

#include "kernels/cpu.h"
#include "kernels/layer.h"

/* The model's inputs and outputs, its heap blocks, and any plain constants follow these. */
enum { NK_BASE_ARENA, NK_BASE_WEIGHTS, NK_BASE_SLOTS, NK_BASE_PORTS };

/* Less work than this, in cycles, is not worth waking a thread for. */
#define NK_CYCLES_FOR_A_WORKER 6000.0f

/* The code for one instruction set. */
typedef struct NkCode {
    NkKernel kernels[NK_KERNEL_COUNT];
    const NkEvaluate *expressions; /* by plan.expression */
} NkCode;

typedef struct NkThreads {
    void (*parallel_for)(void *context, void (*task)(void *data, int index), void *data, int count);
    void *context;
    int count;
} NkThreads;

typedef struct NkFrame {
    const NkCode *code;
    char *const *bases;
    const NkAxis *geometry;
    NkThreads threads;
    void (*pack)(const NkCall *call, float *to); /* for weights that are not constants */
} NkFrame;

typedef struct NkJob {
    NkCall call;
    NkKernel kernel;
    char *scratch;
    int workers;
    _Atomic int outcome;
} NkJob;

NK_INLINE void nk_resolve(NkCall *call, const NkLayer *layer, char *const *bases,
                          const NkAxis *geometry) {
    call->layer = layer;
    for (int i = 0; i < layer->operand_count; i++) {
        const NkAxis *place = geometry + layer->operands[i].place;
        // An empty tensor may have no address at all.
        call->data[i] =
            (char *)((uintptr_t)bases[layer->operands[i].base] + (uintptr_t)place->stride);
        call->axes[i] = place + 1;
    }
}

static inline void nk_work(void *data, int index) {
    NkJob *job = data;
    uint64_t mode = nk_flush_denormals();
    NkWorker worker = {index, job->workers,
                       job->scratch + index * job->call.layer->plan.worker_scratch};
    NkOutcome outcome = job->kernel(&job->call, &worker);
    if (outcome) job->outcome = outcome;
    nk_set_float_mode(mode);
}

NK_INLINE NkOutcome nk_execute(const NkLayer *layer, const NkFrame *frame) {
    const NkPlan *plan = &layer->plan;
    NkJob job;
    ptrdiff_t elements =
        nk_count(frame->geometry + layer->operands[0].place + 1, layer->operands[0].rank);
    // A scatter into nothing must still find that its indices are out of range.
    if (!elements && plan->kernel != NK_KERNEL_scatter) return NK_DONE;
    nk_resolve(&job.call, layer, frame->bases, frame->geometry);
    char *shared = frame->bases[NK_BASE_ARENA] + frame->geometry[layer->scratch_place].stride;
    job.call.packed =
        (const float *)(plan->prepacked ? frame->bases[NK_BASE_WEIGHTS] + layer->packed_offset
                                        : shared);
    job.call.evaluate = frame->code->expressions[plan->expression];
    job.kernel = frame->code->kernels[plan->kernel];
    job.scratch = shared + plan->shared_scratch;
    if (plan->shared_scratch) frame->pack(&job.call, (float *)shared);
    float wanted = (float)elements * plan->cost * (1 / NK_CYCLES_FOR_A_WORKER);
    if (!frame->threads.parallel_for || frame->threads.count < 2 || wanted < 2)
        return job.kernel(&job.call, &(NkWorker){0, 1, job.scratch});
    job.workers = wanted < (float)frame->threads.count ? (int)wanted : frame->threads.count;
    job.outcome = NK_DONE;
    frame->threads.parallel_for(frame->threads.context, nk_work, &job, job.workers);
    return (NkOutcome)job.outcome;
}

/* Runs a span of layers, and on failure leaves `span->begin` at the one that failed. */
NK_SHARED NkOutcome nk_execute_layers(const NkLayer *layers, NkSpan *span, const NkFrame *frame) {
    uint64_t mode = nk_flush_denormals();
    NkOutcome outcome = NK_DONE;
    while (span->begin < span->end && !(outcome = nk_execute(&layers[span->begin], frame)))
        span->begin++;
    nk_set_float_mode(mode);
    return outcome;
}

#endif
