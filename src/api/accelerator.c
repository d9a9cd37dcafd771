/* Schedules for an accelerator, and the engine that executes one. */
#include "backends/accel/checker.h"
#include "backends/accel/runtime/run.h"
#include "vm/instance.h"

struct nnkiln_schedule {
    NkContext context;
    const nnkiln_module *module;
    const NkTiler *tiler;
    nnkiln_simulation simulation;
};

typedef struct Request {
    const nnkiln_module *module;
    const nnkiln_accelerator_options *options;
    nnkiln_timeline timeline;
    void *data;
} Request;

static void create_schedule(NkContext *context, void *data) {
    const Request *request = data;
    nnkiln_schedule *schedule = (nnkiln_schedule *)context;
    const NkTarget *host = nk_module_target(context, request->module, NULL, true);
    schedule->module = request->module;
    schedule->tiler = nk_tile_program(context, nk_program_for_tiles(context, request->module), host,
                                      request->options);
    schedule->simulation = nk_simulate(schedule->tiler, request->timeline, request->data);
}

nnkiln_status nnkiln_schedule_create(const nnkiln_module *module,
                                     const nnkiln_accelerator_options *options,
                                     nnkiln_timeline timeline, void *data,
                                     nnkiln_schedule **schedule, nnkiln_error *error) {
    nnkiln_status status;
    *schedule = nk_create(sizeof **schedule, create_schedule,
                          &(Request){module, options, timeline, data}, &status, error);
    return status;
}

void nnkiln_schedule_free(nnkiln_schedule *schedule) { nk_destroy(schedule); }
const nnkiln_simulation *nnkiln_schedule_simulation(const nnkiln_schedule *schedule) {
    return &schedule->simulation;
}

typedef struct Engine {
    NkOffload offload; /* first, so that a model's leads here */
    const NkTiler *tiler;
    char *weights;
} Engine;

typedef struct Runner {
    NkTileRun run;
    NkChecker *checker;
} Runner;

static void attach(NkContext *context, nnkiln_instance *instance) {
    const Engine *engine = (const Engine *)instance->model->offload;
    const NkTiler *t = engine->tiler;
    Runner *runner = instance->offloaded = NK_NEW(context, Runner, 1);
    runner->checker = nk_new_checker(context, t);
    runner->run =
        (NkTileRun){&t->plan, nk_checking_hooks(runner->checker),
                    .memory = {instance->bases, t->plan.halves_at,
                               NK_NEW(context, char, t->halves_bytes + 64), engine->weights}};
}

static nnkiln_status run(nnkiln_instance *instance, nnkiln_layer_profile *profile,
                         nnkiln_error *error) {
    Runner *runner = instance->offloaded;
    runner->checker->moved_bytes = 0;
    nk_start_tiled_run(&runner->run);
    return nk_run_body(instance, profile, error);
}

static nnkiln_status execute(nnkiln_instance *instance, NkSpan span, const NkFrame *frame,
                             nnkiln_error *error) {
    const NkExecutable *x = instance->model->executable;
    Runner *runner = instance->offloaded;
    for (ptrdiff_t i = span.begin; i < span.end; i++) {
        const nnkiln_status status =
            x->facts[i].offloaded ? NNKILN_OK
                                  : nk_execute_on_cpu(instance, (NkSpan){i, i + 1}, frame, error);
        if (status) return status;
        nk_run_stage(&runner->run, (int)i, &x->layers[i], frame->geometry);
        if (runner->checker->fault)
            return nk_report(error, NNKILN_BAD_MODEL, "node '%s': %s",
                             x->facts[i].instruction->name, runner->checker->fault);
    }
    return NNKILN_OK;
}

static void create_model(NkContext *context, void *data) {
    const nnkiln_schedule *schedule = data;
    nnkiln_model *model = (nnkiln_model *)context;
    NkTiler *t = nk_duplicate(context, schedule->tiler, sizeof *t);
    Engine *engine = NK_NEW(context, Engine, 1);
    t->context = context;
    *engine =
        (Engine){{attach, NULL, run, execute}, t, NK_NEW(context, char, t->weight_bytes + 64)};
    nk_produce_tiled_weights(t, nk_weights_to_memory, &(char *){engine->weights});
    model->offload = &engine->offload, model->executable = t->executable;
    model->code = nk_target_code(t->executable->target, &model->instruction_set);
    model->weights = nk_pack_weights(context, t->executable, schedule->module->file);
    model->weight_bytes = (size_t)(t->executable->weight_bytes + t->weight_bytes);
}

nnkiln_status nnkiln_schedule_model(const nnkiln_schedule *schedule, nnkiln_model **model,
                                    nnkiln_error *error) {
    nnkiln_status status;
    *model = nk_create(sizeof **model, create_model, (void *)schedule, &status, error);
    return status;
}

int64_t nnkiln_instance_dma_bytes(const nnkiln_instance *instance) {
    return instance->offloaded && instance->model->offload->run == run
               ? ((const Runner *)instance->offloaded)->checker->moved_bytes
               : 0;
}
