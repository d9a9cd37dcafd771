/* The `opencl` engine: the VM runs the body, and hands each layer to the OpenCL host. */
#include "nnkiln/opencl.h"

#include "api/workshop.h"
#include "backends/opencl/host/ports.h"
#include "backends/opencl/host/tune.h"
#include "backends/opencl/plan.h"
#include "vm/instance.h"

#include <stdatomic.h>

typedef struct Engine {
    NkOffload offload; /* first, so that a model's leads here */
    const NkClPlanner *planner;
    NkClModel model;
    bool shares_queue; /* which is the caller's */
} Engine;

typedef struct Runner {
    NkClInstance device;
    bool ports_on_device;
} Runner;

/* A driver's threads do not survive a fork, and a call in the child would wait for them for ever.
 */
static bool owns_driver(void) {
    static _Atomic long owner;
    long first = 0;
    return atomic_compare_exchange_strong(&owner, &first, nk_system_process()) ||
           first == nk_system_process();
}

static bool check_process(NkClError *error) {
    return owns_driver() || nk_cl_fail(error, NK_CL_DEVICE_FAILED,
                                       "OpenCL cannot be used after a fork from a process that has "
                                       "used it; spawn the workers instead");
}

static nnkiln_status status_of(int outcome) {
    return outcome == NK_NO_MEMORY          ? NNKILN_OUT_OF_MEMORY
           : outcome == NK_CL_DEVICE_FAILED ? NNKILN_SYSTEM_ERROR
           : outcome == NK_CL_BAD_ARGUMENT  ? NNKILN_BAD_OPTION
                                            : NNKILN_BAD_INPUT;
}

static nnkiln_status report(const NkClError *cause, nnkiln_error *error) {
    return cause->outcome ? nk_report(error, status_of(cause->outcome), "%s", cause->text)
                          : NNKILN_OK;
}

static void demand(NkContext *context, const NkClError *cause) {
    if (cause->outcome) nk_fail(context, status_of(cause->outcome), "%s", cause->text);
}

static NkClInstance *device_of(const nnkiln_instance *instance) {
    return &((Runner *)instance->offloaded)->device;
}

/* `layer` is the one that was running, or -1. */
static nnkiln_status report_run(const nnkiln_instance *instance, ptrdiff_t layer,
                                nnkiln_error *error) {
    const NkClInstance *s = device_of(instance);
    if (s->faulty_layer) layer = s->faulty_layer - 1;
    if (!s->error.outcome || layer < 0) return report(&s->error, error);
    return nk_report(error, status_of(s->error.outcome), "node '%s': %s",
                     instance->model->executable->facts[layer].instruction->name, s->error.text);
}

static nnkiln_status execute(nnkiln_instance *instance, NkSpan span, const NkFrame *frame,
                             nnkiln_error *error) {
    nk_cl_execute(device_of(instance), instance->model->executable->layers, &span, frame);
    return report_run(instance, span.begin, error);
}

/* The device's own clock leaves out the time that starting a kernel and waiting for it takes. */
static void take_times(const nnkiln_instance *instance, nnkiln_layer_profile *profile) {
    const NkClPlanner *p = ((const Engine *)instance->model->offload)->planner;
    for (int i = 0; i < p->executable->layer_count; i++) {
        if (p->steps[i].on_host) continue;
        profile[i].kernel = p->kernel_names[i], profile[i].seconds = 0;
        for (int j = 0; j < p->steps[i].launch_count; j++)
            profile[i].seconds += device_of(instance)->seconds[p->steps[i].first_launch + j];
    }
}

static nnkiln_status run(nnkiln_instance *instance, nnkiln_layer_profile *profile,
                         nnkiln_error *error) {
    Runner *runner = instance->offloaded;
    NkClInstance *s = &runner->device;
    s->error.outcome = 0;
    if (!check_process(&s->error) || (profile && !nk_cl_start_timing(s)))
        return report(&s->error, error);
    const nnkiln_status status = nk_cl_begin(s, instance->bases, runner->ports_on_device)
                                     ? nk_run_body(instance, profile, error)
                                     : NNKILN_OK;
    nk_cl_end(s, instance->bases, (int)status);
    if (profile) take_times(instance, profile), nk_cl_stop_timing(s);
    return status && !s->faulty_layer ? status : report_run(instance, -1, error);
}

static void reset(nnkiln_instance *instance) { device_of(instance)->has_state = false; }

static void close_runner(void *runner) {
    if (owns_driver()) nk_cl_close_instance(&((Runner *)runner)->device);
}

typedef struct Request {
    const nnkiln_module *module;
    const nnkiln_opencl_options *options;
} Request;

static void attach(NkContext *context, nnkiln_instance *instance) {
    Engine *engine = (Engine *)instance->model->offload;
    Runner *runner = instance->offloaded = NK_NEW(context, Runner, 1);
    nk_defer(context, close_runner, runner);
    if (check_process(&runner->device.error))
        nk_cl_open_instance(&runner->device, &engine->model, engine->shares_queue);
    demand(context, &runner->device.error);
}

static void close_engine(void *engine) {
    if (owns_driver()) nk_cl_close_model(&((Engine *)engine)->model);
}

typedef struct Upload {
    NkContext *context;
    const NkClModel *model;
    int64_t offset;
} Upload;

static void upload(void *data, const void *bytes, size_t count) {
    Upload *to = data;
    NkClError error = {0};
    nk_cl_write_weights(to->model, to->offset, bytes, count, &error);
    demand(to->context, &error);
    to->offset += (int64_t)count;
}

static void open_device(NkContext *context, Engine *engine, const nnkiln_opencl_options *given) {
    const NkClOptions options = {given->device, given->context, given->queue,
                                 given->no_cache ? NULL : nk_opencl_cache(context)};
    NkClError error = {0};
    nk_defer(context, close_engine, engine);
    if (check_process(&error) &&
        nk_cl_open_model(&engine->model, &engine->planner->plan, &options, &error))
        nk_cl_prepare_program(&engine->model, &error);
    demand(context, &error);
    nk_cl_produce_weights(engine->planner, upload, &(Upload){context, &engine->model, 0});
    engine->shares_queue = given->queue;
}

static void create(NkContext *context, void *data) {
    static const nnkiln_opencl_options defaults;
    const Request *request = data;
    nnkiln_model *model = (nnkiln_model *)context;
    const NkTarget *target = nk_module_target(context, request->module, "opencl", true);
    Engine *engine = NK_NEW(context, Engine, 1);
    engine->offload = (NkOffload){attach, reset, run, execute};
    engine->planner =
        nk_plan_opencl(context, nk_program_for(context, request->module, target), target);
    open_device(context, engine, request->options ? request->options : &defaults);
    model->offload = &engine->offload, model->executable = engine->planner->executable;
    model->code = nk_target_code(target, &model->instruction_set),
    model->instruction_set = engine->model.facts.name;
    model->weights = nk_pack_weights(context, model->executable, request->module->file);
    model->weight_bytes =
        (size_t)(model->executable->weight_bytes + engine->planner->plan.weight_bytes);
}

nnkiln_status nnkiln_opencl_model_create(const nnkiln_module *module,
                                         const nnkiln_opencl_options *options, nnkiln_model **model,
                                         nnkiln_error *error) {
    nnkiln_status status;
    *model = nk_create(sizeof **model, create, &(Request){module, options}, &status, error);
    return status;
}

static bool is_ours(const nnkiln_model *model) {
    return model->offload && model->offload->run == run;
}

nnkiln_opencl_origin nnkiln_opencl_model_origin(const nnkiln_model *model) {
    const Engine *engine = is_ours(model) ? (const Engine *)model->offload : NULL;
    return (nnkiln_opencl_origin){engine && engine->model.was_built,
                                  engine && engine->model.is_tuned};
}

static nnkiln_status check_engine(const nnkiln_instance *instance, nnkiln_error *error) {
    NkClError cause = {0};
    if (!is_ours(instance->model))
        return nk_report(error, NNKILN_BAD_OPTION, "this needs the opencl engine");
    return check_process(&cause), report(&cause, error);
}

nnkiln_status nnkiln_opencl_enqueue(nnkiln_instance *instance, const nnkiln_tensor *inputs,
                                    nnkiln_tensor *outputs, nnkiln_error *error) {
    Runner *runner = instance->offloaded;
    nnkiln_status status = check_engine(instance, error);
    if (status) return status;
    runner->ports_on_device = true;
    status = nnkiln_run(instance, inputs, outputs, error);
    return runner->ports_on_device = false, status;
}

nnkiln_status nnkiln_opencl_finish(nnkiln_instance *instance, nnkiln_error *error) {
    const nnkiln_status status = check_engine(instance, error);
    return status ? status : (nk_cl_finish(device_of(instance)), report_run(instance, -1, error));
}

typedef struct Trial {
    nnkiln_instance *instance;
    const nnkiln_tensor *inputs;
    nnkiln_tensor *outputs;
    nnkiln_error *error;
    nnkiln_status status;
} Trial;

static int run_trial(void *data) {
    Trial *t = data;
    nnkiln_reset(t->instance);
    return (int)(t->status = nnkiln_run(t->instance, t->inputs, t->outputs, t->error));
}

nnkiln_status nnkiln_opencl_tune(nnkiln_instance *instance, const nnkiln_tensor *inputs,
                                 nnkiln_tensor *outputs, nnkiln_error *error) {
    Trial trial = {instance, inputs, outputs, error, check_engine(instance, error)};
    if (trial.status) return trial.status;
    nk_cl_tune(device_of(instance), run_trial, &trial);
    nnkiln_reset(instance);
    return trial.status ? trial.status : report(&device_of(instance)->error, error);
}

static nnkiln_opencl_device describe(const NkClFacts *facts, bool is_default) {
    nnkiln_opencl_device device = {.kind = facts->type & NK_CL_DEVICE_TYPE_GPU   ? "GPU"
                                           : facts->type & NK_CL_DEVICE_TYPE_CPU ? "CPU"
                                                                                 : "other",
                                   (int)facts->units,
                                   facts->memory,
                                   facts->largest_buffer,
                                   is_default};
    memcpy(device.name, facts->name, sizeof device.name),
        memcpy(device.platform, facts->platform, sizeof device.platform);
    memcpy(device.version, facts->version, sizeof device.version),
        memcpy(device.driver, facts->driver, sizeof device.driver);
    return device;
}

nnkiln_status nnkiln_opencl_devices(nnkiln_opencl_device *devices, int room, int *count,
                                    nnkiln_error *error) {
    NkClApi cl;
    NkClError cause = {0};
    *count = 0;
    if (!check_process(&cause) || !nk_cl_load(&cl, &cause)) return report(&cause, error);
    const NkClDevices found = nk_cl_list_devices(&cl);
    const int chosen = nk_cl_choose(&cl, &found, nk_cl_variable("NNKILN_OPENCL_DEVICE"), &cause);
    for (*count = 0; *count < (int)found.count; ++*count) {
        const NkClFacts facts = nk_cl_describe(&cl, found.items[*count]);
        if (*count < room) devices[*count] = describe(&facts, *count == chosen);
    }
    return *count ? NNKILN_OK : report(&cause, error);
}
