/* Instances: check the caller's tensors, bind their sizes, and run the layers. */
#include "kernels/pack.h"
#include "kernels/thread_pool.h"
#include "vm/objects.h"

#include <stdio.h>
#include <time.h>

struct nnkiln_instance {
    NkContext context;
    const nnkiln_model *model;
    const NkProgram *program;
    NkContext arena; /* replaced when it must grow */
    size_t arena_bytes;
    int64_t *slots, *symbols;
    bool bound; /* the slots and the geometry match the last symbols */
    char **bases;
    NkAxis *geometry;
    NkThreads threads;
    NkPool pool;
};

static void release_instance(void *data) {
    nnkiln_instance *instance = data;
    nk_pool_stop(&instance->pool);
    nk_release(&instance->arena);
}

void nnkiln_set_parallel_for(nnkiln_instance *instance, nnkiln_parallel_for function,
                             void *context) {
    if (context != &instance->pool) nk_pool_stop(&instance->pool);
    instance->threads.parallel_for = function, instance->threads.context = context;
    if (instance->model->native && instance->bases[NK_BASE_ARENA])
        instance->model->native->set_parallel_for(instance->bases[NK_BASE_ARENA], function,
                                                  context);
}

static void reserve_arena(NkContext *arena, void *data) {
    nnkiln_instance *instance = data;
    const nnkiln_model *model = instance->model;
    size_t bytes = model->native ? model->native->arena_bytes(instance->slots)
                                 : (size_t)nk_arena_bytes(model->executable, instance->slots,
                                                          instance->threads.count);
    if (instance->bases[NK_BASE_ARENA] && bytes <= instance->arena_bytes) return;
    NkContext old = {.blocks = arena->blocks};
    nk_release(&old);
    *arena = (NkContext){.trap = arena->trap, .error = arena->error};
    instance->bases[NK_BASE_ARENA] = NULL;
    instance->bases[NK_BASE_ARENA] = NK_NEW(arena, char, nk_size_max((int64_t)bytes, 64));
    instance->arena_bytes = bytes;
    if (!model->native) return;
    model->native->init(instance->bases[NK_BASE_ARENA], model->weights);
    model->native->set_parallel_for(instance->bases[NK_BASE_ARENA], instance->threads.parallel_for,
                                    instance->threads.context);
}

static nnkiln_status refuse_sizes(const nnkiln_instance *instance, const char *cause,
                                  nnkiln_error *error) {
    char sizes[512] = "";
    for (int i = 0, at = 0; i < instance->program->symbols.count && at < (int)sizeof sizes; i++)
        at += snprintf(sizes + at, sizeof sizes - (size_t)at, "%s%s=%lld", i ? ", " : "",
                       instance->program->symbols.items[i].name, (long long)instance->symbols[i]);
    return nk_report(error, NNKILN_BAD_INPUT, "the model cannot run with %s: %s", sizes, cause);
}

static nnkiln_status bind_symbols(nnkiln_instance *instance, nnkiln_error *error) {
    const NkProgram *program = instance->program;
    size_t bytes = (size_t)program->symbols.count * sizeof(int64_t);
    if (instance->bound && !memcmp(instance->slots, instance->symbols, bytes)) return NNKILN_OK;
    instance->bound = false;
    memcpy(instance->slots, instance->symbols, bytes);
    const char *unmet = nk_run_shape_code(program, instance->slots);
    if (unmet) return refuse_sizes(instance, unmet, error);
    int unsound = nk_bind(instance->model->executable, instance->slots, instance->geometry);
    if (unsound >= 0) return refuse_sizes(instance, program->body.items[unsound].name, error);
    nnkiln_status status = nk_try(&instance->arena, reserve_arena, instance, error);
    instance->bound = status == NNKILN_OK;
    return status;
}

typedef struct Request {
    const nnkiln_model *model;
    int threads;
} Request;

static void create(NkContext *context, void *data) {
    const Request *request = data;
    const NkExecutable *executable = request->model->executable;
    nnkiln_instance *instance = (nnkiln_instance *)context;
    if (request->threads < 1 || request->threads > NNKILN_MAX_THREADS)
        nk_fail(context, NNKILN_BAD_OPTION, "threads must be from 1 to %d", NNKILN_MAX_THREADS);
    nk_defer(context, release_instance, instance);
    instance->model = request->model, instance->program = executable->program;
    instance->slots = NK_NEW(context, int64_t, instance->program->slot_count);
    instance->symbols = NK_NEW(context, int64_t, instance->program->symbols.count);
    instance->geometry = nk_duplicate(context, executable->geometry.items,
                                      (size_t)executable->geometry.count * sizeof(NkAxis));
    instance->bases =
        nk_duplicate(context, executable->bases, (size_t)executable->base_count * sizeof(char *));
    instance->bases[NK_BASE_WEIGHTS] = (char *)request->model->weights;
    instance->bases[NK_BASE_SLOTS] = (char *)instance->slots;
    instance->threads = (NkThreads){nk_pool_run, &instance->pool, request->threads};
    nk_pool_start(&instance->pool, NK_NEW(context, NkHelper, request->threads - 1),
                  request->threads - 1);
    if (!instance->program->symbols.count && bind_symbols(instance, context->error))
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

typedef struct Mismatch {
    const char *kind;
    const NkPort *port;
    const nnkiln_tensor *tensor;
    const int64_t *slots; /* negative where not yet known */
} Mismatch;

static void describe_mismatch(NkContext *context, void *data) {
    const Mismatch *m = data;
    const nnkiln_port *info = &m->port->info;
    NkText expected = nk_text(context);
    for (int i = 0; i < info->rank; i++) {
        int64_t size = nk_scalar_value(m->port->sizes[i], m->slots);
        nk_print(&expected, "%s%s", i ? "," : "",
                 info->shape[i] < 0 ? info->dimension_names[i] : "");
        if (size >= 0)
            nk_print(&expected, "%s%lld", info->shape[i] < 0 ? "=" : "", (long long)size);
    }
    int rank = m->tensor->rank >= 0 && m->tensor->rank <= NNKILN_MAX_RANK ? m->tensor->rank : 0;
    nk_fail(context, NNKILN_BAD_INPUT, "%s '%s' is %s%s, but the model needs %s[%s]", m->kind,
            info->name, nnkiln_element_name(m->tensor->element),
            nk_sizes_text(context, m->tensor->shape, rank), nnkiln_element_name(info->element),
            expected.data);
}

/* An input gives a value to each symbol that has none yet. */
static nnkiln_status match(const char *kind, const NkPort *port, const nnkiln_tensor *tensor,
                           int64_t *slots, nnkiln_error *error) {
    bool same = tensor->element == port->info.element && tensor->rank == port->info.rank;
    for (int i = 0; same && i < tensor->rank; i++) {
        NkScalar size = port->sizes[i];
        if (size.in_slot && slots[size.value] < 0) slots[size.value] = tensor->shape[i];
        same = tensor->shape[i] >= 0 && tensor->shape[i] == nk_scalar_value(size, slots);
    }
    return same ? NNKILN_OK
                : nk_try_once(describe_mismatch, &(Mismatch){kind, port, tensor, slots}, error);
}

static nnkiln_status bind_inputs(nnkiln_instance *instance, const nnkiln_tensor *inputs,
                                 nnkiln_error *error) {
    const NkProgram *program = instance->program;
    for (int i = 0; i < program->symbols.count; i++) instance->symbols[i] = -1;
    for (int i = 0; i < program->inputs.count; i++) {
        nnkiln_status status =
            match("input", &program->inputs.items[i], &inputs[i], instance->symbols, error);
        if (status) return status;
    }
    for (int i = 0; i < program->symbols.count; i++) {
        const NkSymbol *symbol = &program->symbols.items[i];
        if (instance->symbols[i] < symbol->range.low || instance->symbols[i] > symbol->range.high)
            return nk_report(error, NNKILN_BAD_INPUT,
                             "dimension '%s' is %lld, outside the compiled range %lld..%lld; widen "
                             "it with --dim",
                             symbol->name, (long long)instance->symbols[i],
                             (long long)symbol->range.low, (long long)symbol->range.high);
    }
    return bind_symbols(instance, error);
}

nnkiln_status nnkiln_infer_shapes(nnkiln_instance *instance, const nnkiln_tensor *inputs,
                                  nnkiln_tensor *outputs, nnkiln_error *error) {
    nnkiln_status status = bind_inputs(instance, inputs, error);
    for (int i = 0; !status && i < instance->program->outputs.count; i++) {
        const NkPort *port = &instance->program->outputs.items[i];
        outputs[i].element = port->info.element, outputs[i].rank = port->info.rank;
        for (int axis = 0; axis < port->info.rank; axis++)
            outputs[i].shape[axis] = nk_scalar_value(port->sizes[axis], instance->slots);
    }
    return status;
}

static nnkiln_status attach(const nnkiln_port *port, const nnkiln_tensor *tensor, char **base,
                            nnkiln_error *error) {
    *base = tensor->data;
    if ((tensor->data &&
         !((uintptr_t)tensor->data & (nnkiln_element_bytes(tensor->element) - 1))) ||
        !nnkiln_tensor_bytes(tensor))
        return NNKILN_OK;
    return nk_report(error, NNKILN_BAD_INPUT, "the data of '%s' is missing or misaligned",
                     port->name);
}

static nnkiln_status attach_ports(nnkiln_instance *instance, const nnkiln_tensor *inputs,
                                  const nnkiln_tensor *outputs, nnkiln_error *error) {
    const NkProgram *program = instance->program;
    char **base = instance->bases + NK_BASE_PORTS;
    nnkiln_status status = bind_inputs(instance, inputs, error);
    for (int i = 0; !status && i < program->inputs.count; i++)
        status = attach(&program->inputs.items[i].info, &inputs[i], base++, error);
    for (int i = 0; !status && i < program->outputs.count; i++) {
        status = match("output", &program->outputs.items[i], &outputs[i], instance->slots, error);
        if (!status) status = attach(&program->outputs.items[i].info, &outputs[i], base++, error);
    }
    return status;
}

static nnkiln_status run_layers(nnkiln_instance *instance, NkSpan span, nnkiln_error *error) {
    NkFrame frame = {instance->model->code, instance->bases, instance->geometry, instance->threads,
                     nk_pack};
    NkOutcome outcome = nk_execute_layers(instance->model->executable->layers, &span, &frame);
    if (!outcome) return NNKILN_OK;
    return nk_report(error, NNKILN_BAD_INPUT, "node '%s': %s",
                     instance->program->body.items[span.begin].name, nk_outcome_text(outcome));
}

nnkiln_status nnkiln_run(nnkiln_instance *instance, const nnkiln_tensor *inputs,
                         const nnkiln_tensor *outputs, nnkiln_error *error) {
    nnkiln_status status = attach_ports(instance, inputs, outputs, error);
    const NkNative *native = instance->model->native;
    if (status) return status;
    if (!native) return run_layers(instance, (NkSpan){0, instance->program->body.count}, error);
    int outcome = native->run(instance->bases[NK_BASE_ARENA], instance->slots,
                              instance->bases + NK_BASE_PORTS);
    return outcome ? nk_report(error, NNKILN_BAD_INPUT, "%s", nk_outcome_text((NkOutcome)outcome))
                   : NNKILN_OK;
}

double nk_seconds(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec * 1e-9;
}

static nnkiln_layer_profile describe_layer(const nnkiln_instance *instance, int index) {
    const NkInstruction *instruction = &instance->program->body.items[index];
    NkCall call;
    nk_resolve(&call, &instance->model->executable->layers[index], instance->bases,
               instance->geometry);
    nnkiln_layer_profile profile = {
        instruction->name, nk_kernel_name(call.layer->plan.kernel),
        .output = {(nnkiln_element)nk_element(&call, 0),
                   .rank = (int)nk_min(nk_rank(&call, 0), NNKILN_MAX_RANK)}};
    for (int i = 0; i < profile.output.rank; i++)
        profile.output.shape[i] = nk_inner(&call, 0, profile.output.rank - 1 - i).size;
    double outputs = (double)nk_count(call.axes[0], nk_rank(&call, 0));
    if (instruction->op == NK_OP_conv)
        profile.multiply_adds = outputs * (double)nk_count(call.axes[2], 3);
    if (instruction->op == NK_OP_matmul)
        profile.multiply_adds = outputs * (double)nk_inner(&call, 1, 0).size;
    if (instruction->op == NK_OP_recurrent)
        profile.multiply_adds = (double)nk_count(call.axes[1], 3) * (double)call.axes[2][0].size;
    return profile;
}

nnkiln_status nnkiln_profile(nnkiln_instance *instance, const nnkiln_tensor *inputs,
                             const nnkiln_tensor *outputs, nnkiln_layer_profile *layers,
                             nnkiln_error *error) {
    if (instance->model->native)
        return nk_report(error, NNKILN_BAD_OPTION, "only the VM can time each layer");
    nnkiln_status status = attach_ports(instance, inputs, outputs, error);
    for (int i = 0; !status && i < instance->program->body.count; i++) {
        layers[i] = describe_layer(instance, i);
        double start = nk_seconds();
        status = run_layers(instance, (NkSpan){i, i + 1}, error);
        layers[i].seconds = nk_seconds() - start;
    }
    return status;
}
