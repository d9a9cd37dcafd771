/* Runs layers: resolves their addresses and shares their work among threads. */
#ifndef NK_KERNELS_EXECUTE_H
#define NK_KERNELS_EXECUTE_H

#include "kernels/chain.h"
#include "kernels/cpu.h"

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
    NkChain chain; /* usually of one layer */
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

NK_INLINE NkOutcome nk_do_share(const NkChain *chain, const NkWorker *worker) {
    if (chain->count == 1) return chain->kernels[0](chain->calls, worker);
    return nk_run_chain(chain, worker), NK_DONE;
}

static inline void nk_work(void *data, int index) {
    NkJob *job = data;
    uint64_t mode = nk_flush_denormals();
    NkWorker worker = {index, job->workers,
                       job->scratch + index * nk_worker_scratch(&job->chain.calls->layer->plan),
                       NULL};
    NkOutcome outcome = nk_do_share(&job->chain, &worker);
    if (outcome) job->outcome = outcome;
    nk_set_float_mode(mode);
}

/* Runs a layer, with the rest of its chain. */
NK_INLINE NkOutcome nk_execute(const NkLayer *layer, const NkFrame *frame) {
    NkJob job;
    char *shared = frame->bases[NK_BASE_ARENA] + frame->geometry[layer->scratch_place].stride;
    ptrdiff_t elements = 0;
    float cycles = 0;
    job.chain.count = 1 + layer->plan.link.followers;
    for (int i = 0; i < job.chain.count; i++) {
        const NkPlan *plan = &layer[i].plan;
        NkCall *call = &job.chain.calls[i];
        nk_resolve(call, &layer[i], frame->bases, frame->geometry);
        call->packed =
            (const float *)(plan->prepacked ? frame->bases[NK_BASE_WEIGHTS] + layer[i].packed_offset
                                            : shared);
        call->evaluate = frame->code->expressions[plan->expression];
        job.chain.kernels[i] = frame->code->kernels[plan->kernel];
        elements = nk_count(call->axes[0], nk_rank(call, 0));
        cycles += (float)elements * plan->cost;
    }
    // A scatter into nothing must still find that its indices are out of range.
    if (!elements && layer->plan.kernel != NK_KERNEL_scatter) return NK_DONE;
    job.scratch = shared + layer->plan.shared_scratch;
    if (layer->plan.shared_scratch) frame->pack(job.chain.calls, (float *)shared);
    float wanted = cycles * (1 / NK_CYCLES_FOR_A_WORKER);
    if (!frame->threads.parallel_for || frame->threads.count < 2 || wanted < 2)
        return nk_do_share(&job.chain, &(NkWorker){0, 1, job.scratch, NULL});
    job.workers = (int)nk_most_chain_workers(
        &job.chain, wanted < (float)frame->threads.count ? (int)wanted : frame->threads.count);
    job.outcome = NK_DONE;
    frame->threads.parallel_for(frame->threads.context, nk_work, &job, job.workers);
    return (NkOutcome)job.outcome;
}

/* Runs a span of layers, and on failure leaves `span->begin` at the one that failed. */
NK_SHARED NkOutcome nk_execute_layers(const NkLayer *layers, NkSpan *span, const NkFrame *frame) {
    uint64_t mode = nk_flush_denormals();
    NkOutcome outcome = NK_DONE;
    while (span->begin < span->end && !(outcome = nk_execute(&layers[span->begin], frame)))
        span->begin += 1 + layers[span->begin].plan.link.followers;
    nk_set_float_mode(mode);
    return outcome;
}

#endif
