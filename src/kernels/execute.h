/* Runs layers: resolves their addresses and shares their work among threads. */
#ifndef NK_KERNELS_EXECUTE_H
#define NK_KERNELS_EXECUTE_H

#include "kernels/chain.h"
#include "kernels/cpu.h"
#include "kernels/stream.h"

/* Less work than this, in cycles, is not worth waking a thread for. */
#define NK_CYCLES_FOR_A_WORKER 6000.0f

typedef struct NkJob {
    NkChain chain; /* usually of one layer */
    char *scratch;
    int workers;
    _Atomic int outcome;
} NkJob;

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

/* Runs a layer, with the rest of its chain or stream. */
NK_INLINE NkOutcome nk_execute(const NkLayer *layer, const NkFrame *frame) {
    NkJob job;
    char *shared = NULL;
    float cycles = 0;
    if (layer->plan.pace.period) return nk_run_stream(layer, frame), NK_DONE;
    job.chain.count = 1 + layer->plan.link.followers;
    for (int i = job.chain.count - 1; i >= 0; i--) {
        const NkPlan *plan = &layer[i].plan;
        NkCall *call = &job.chain.calls[i];
        shared = nk_open_call(call, &layer[i], frame);
        job.chain.kernels[i] = frame->code->kernels[plan->kernel];
        cycles += (float)nk_count(call->axes[0], nk_rank(call, 0)) * plan->cost;
    }
    if (nk_has_no_work(&job.chain.calls[job.chain.count - 1])) return NK_DONE;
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
