/* Times launches, and searches for better tiles by running the whole model with each trial. */
#ifndef NK_OPENCL_TUNE_H
#define NK_OPENCL_TUNE_H

#include "backends/opencl/host/instance.h"

/* Only a queue that was made for it gives times, so the instance borrows one. */
static inline bool nk_cl_start_timing(NkClInstance *s) {
    s->error.outcome = 0;
    double *seconds = nk_cl_allocate(&s->error, (size_t)s->plan->launch_count, sizeof *seconds);
    NkClQueue queue = seconds && nk_cl_wait(s)
                          ? nk_cl_new_queue(s->model, NK_CL_QUEUE_PROFILING_ENABLE, &s->error)
                          : NULL;
    if (!queue) return free(seconds), false;
    return s->untimed = s->queue, s->queue = queue, s->seconds = seconds, true;
}

static inline void nk_cl_stop_timing(NkClInstance *s) {
    s->cl->Finish(s->queue), s->cl->ReleaseCommandQueue(s->queue), free(s->seconds);
    s->queue = s->untimed, s->seconds = NULL;
}

/* The tiles and kernels that are not in the instance at the moment. */
typedef struct NkClTuner {
    NkClInstance *instance;
    int (*run)(void *data); /* resets the model and runs it once */
    void *data;
    NkClTile *tiles;
    NkClKernel *kernels;
    double *sums, *least[2]; /* for each variant; the usual kernel's, then the trial's */
} NkClTuner;

static inline void nk_cl_swap(NkClTuner *t, int variant) {
    NkClInstance *s = t->instance;
    const NkClTile tile = s->tiles[variant];
    NkClKernel kernel = s->kernels[variant];
    if (!t->kernels[variant]) return;
    s->tiles[variant] = t->tiles[variant], s->kernels[variant] = t->kernels[variant];
    t->tiles[variant] = tile, t->kernels[variant] = kernel;
}

static inline bool nk_cl_time_variants(NkClTuner *t, double *least, bool is_first) {
    const NkClPlan *plan = t->instance->plan;
    memset(t->instance->seconds, 0, (size_t)plan->launch_count * sizeof(double));
    memset(t->sums, 0, (size_t)plan->variant_count * sizeof(double));
    if (t->run(t->data)) return false;
    for (int i = 0; i < plan->launch_count; i++)
        t->sums[plan->launches[i].variant] += t->instance->seconds[i];
    for (int i = 0; i < plan->variant_count; i++)
        if (is_first || t->sums[i] < least[i]) least[i] = t->sums[i];
    return true;
}

/* The two take turns, so that a busy spell or a change of clock favours neither. */
static inline bool nk_cl_compare(NkClTuner *t) {
    enum { ROUNDS = 8 };
    bool works = true;
    for (int turn = 0; turn < 2 * ROUNDS && (works || turn % 2); turn++) {
        works = works && nk_cl_time_variants(t, t->least[turn % 2], turn < 2);
        for (int i = 0; i < t->instance->plan->variant_count; i++) nk_cl_swap(t, i);
    }
    return works;
}

/* A trial that the device cannot build or run is passed over. */
static inline void nk_cl_try(NkClTuner *t, NkClTile trial) {
    const double worth_changing = 0.96;
    NkClInstance *s = t->instance;
    const int count = s->plan->variant_count;
    for (int i = 0; i < count; i++)
        t->tiles[i] = nk_cl_vary(&s->plan->variants[i], s->model->machine, s->tiles[i], trial);
    if (!memcmp(t->tiles, s->tiles, nk_cl_tile_bytes(s->model))) return;
    NkClProgram program = nk_cl_build(s->model, t->tiles, s->tiles, &s->error);
    for (int i = 0; i < count; i++)
        t->kernels[i] = program && memcmp(&t->tiles[i], &s->tiles[i], sizeof trial) != 0
                            ? nk_cl_new_kernel(s, program, i)
                            : NULL;
    const bool works = program && nk_cl_compare(t);
    for (int i = 0; i < count; i++) {
        if (works && t->least[1][i] < worth_changing * t->least[0][i]) nk_cl_swap(t, i);
        if (t->kernels[i]) s->cl->ReleaseKernel(t->kernels[i]);
    }
    if (program) s->cl->ReleaseProgram(program);
    s->error.outcome = 0;
}

static inline void nk_cl_save_tuning(NkClInstance *s) {
    const NkClModel *m = s->model;
    NkClProgram program = m->cache ? nk_cl_build(m, s->tiles, NULL, &s->error) : NULL;
    if (!program) return;
    nk_cl_save_program(m, program, s->tiles), s->cl->ReleaseProgram(program);
    if (!nk_cl_write_cache(m->cache, m->key, "tuning", s->tiles, nk_cl_tile_bytes(m)))
        nk_cl_fail(&s->error, NK_CL_DEVICE_FAILED, "cannot write the tuning to '%s'", m->cache);
}

/* The instance keeps the result, and so does the cache. Returns an outcome. */
static inline int nk_cl_tune(NkClInstance *s, int (*run)(void *data), void *data) {
    const size_t count = (size_t)s->plan->variant_count;
    int outcome = run(data), trial_count;
    if (outcome || !count) return outcome;
    const NkClTile *trials = nk_cl_trials(s->model->machine, &trial_count);
    double *times = nk_cl_allocate(&s->error, 3 * count, sizeof *times);
    NkClTuner t = {s,
                   run,
                   data,
                   nk_cl_allocate(&s->error, count, sizeof(NkClTile)),
                   nk_cl_allocate(&s->error, count, sizeof(NkClKernel)),
                   times,
                   {NULL, NULL}};
    if (times && t.tiles && t.kernels && nk_cl_start_timing(s)) {
        t.least[0] = times + count, t.least[1] = times + 2 * count;
        for (int i = 0; i < trial_count; i++) nk_cl_try(&t, trials[i]);
        nk_cl_stop_timing(s);
        if (!(outcome = run(data))) nk_cl_save_tuning(s);
    }
    free(times), free(t.tiles), free((void *)t.kernels);
    return outcome ? outcome : s->error.outcome;
}

#endif
