/* An emulated model, as an NkNative. The real arena is in the emulator, so the instance's holds
 * only the connection to it. */
#include "api/emulator/emulator.h"
#include "harness/protocol.h"
#include "nnkiln/emulator.h"
#include "vm/instance.h"

#include <stdlib.h>

_Static_assert(NK_SHAPE_WORDS == NNKILN_MAX_RANK, "the harness's results differ");

typedef struct Emulation {
    NkFirmware firmware;
    double timeout;
} Emulation;

typedef struct Connection {
    const Emulation *emulation;
    NkProcess process;
    bool must_reset;
    /* The last run. */
    NkContext context;
    const int64_t *slots;
    char *const *ports;
    NkOutcome outcome;
    nnkiln_error error;
    nnkiln_costs costs;
} Connection;

/* Long enough for floating point in software, under an emulator, on a busy machine. */
static double default_timeout(const NkExecutable *x, const int64_t *slots) {
    double cycles = 0;
    for (int i = 0; i < x->layer_count; i++) {
        const NkReference *output = x->facts[i].instruction->operands;
        double elements = 1;
        for (int axis = 0; axis < output->rank; axis++)
            elements *= fmax((double)nk_scalar_value(output->axes[axis].size, slots), 1);
        cycles += elements * x->layers[i].plan.cost;
    }
    return 20 + 5e-6 * cycles;
}

static NkPortSize size_of(const NkPort *port, const int64_t *slots) {
    const nnkiln_port *info = &port->info;
    return (NkPortSize){info->data_dependent ? nk_element_bytes(info->element)
                                             : nk_port_bytes(port, slots),
                        info->data_dependent, info->rank};
}

static void send_request(Connection *c, const NkProgram *program) {
    const int inputs = program->inputs.count, count = inputs + program->outputs.count;
    NkPortSize *sizes = NK_NEW(&c->context, NkPortSize, count);
    for (int i = 0; i < count; i++) {
        sizes[i] = size_of(
            i < inputs ? &program->inputs.items[i] : &program->outputs.items[i - inputs], c->slots);
        if (!sizes[i].late && !program->ports_in_arena) c->costs.io_bytes += (size_t)sizes[i].bytes;
    }
    NkRequest request = {c->must_reset, program->slot_count, inputs, program->outputs.count};
    nk_send(&c->context, &c->process, &request, sizeof request);
    nk_send(&c->context, &c->process, c->slots, (size_t)program->slot_count * sizeof *c->slots);
    nk_send(&c->context, &c->process, sizes, (size_t)count * sizeof *sizes);
    for (int i = 0; i < inputs; i++)
        nk_send(&c->context, &c->process, c->ports[i], (size_t)sizes[i].bytes);
    c->must_reset = false;
}

/* With a zero after it, in case it is text. */
static char *receive_new(Connection *c, uint64_t bytes) {
    if (bytes >= NK_MAX_BYTES)
        nk_fail(&c->context, NNKILN_SYSTEM_ERROR, "the emulated model's reply is damaged");
    char *data = nk_allocate(&c->context, bytes + 1, 1);
    nk_receive(&c->context, &c->process, data, bytes);
    return data;
}

static int busiest_first(const void *left, const void *right) {
    const nnkiln_function_cost *a = left, *b = right;
    return a->instructions == b->instructions  ? strcmp(a->name, b->name)
           : a->instructions < b->instructions ? 1
                                               : -1;
}

static void receive_counts(Connection *c) {
    NK_LIST(nnkiln_function_cost) functions = {0};
    for (NkCount count;;) {
        nk_receive(&c->context, &c->process, &count, sizeof count);
        if (!count.instructions) break;
        NK_PUSH(&c->context, functions,
                (nnkiln_function_cost){receive_new(c, count.name_bytes), count.instructions});
        c->costs.instructions += count.instructions;
    }
    if (functions.count)
        qsort(functions.items, (size_t)functions.count, sizeof *functions.items, busiest_first);
    c->costs.functions = functions.items, c->costs.function_count = functions.count;
}

static void receive_output(Connection *c, NkPortSize size, char *port) {
    if (!size.late) {
        nk_receive(&c->context, &c->process, port, (size_t)size.bytes);
        return;
    }
    NkResult *result = (NkResult *)port;
    nk_receive(&c->context, &c->process, result->shape, (size_t)size.rank * sizeof(int64_t));
    for (int axis = 0; axis < size.rank; axis++)
        size.bytes = nk_size_mul(size.bytes, result->shape[axis]);
    result->data = receive_new(c, (uint64_t)size.bytes);
}

static void add_sizes(nnkiln_costs *costs, const NkFirmware *firmware, NkReply reply) {
    costs->cpu = firmware->cpu->name, costs->emulator = firmware->cpu->tools->emulator.command;
    costs->code_bytes = firmware->code_bytes, costs->static_bytes = firmware->static_bytes;
    costs->weight_bytes = (size_t)firmware->executable->weight_bytes;
    costs->arena_bytes = (size_t)reply.arena_bytes, costs->stack_bytes = (size_t)reply.stack_bytes;
    costs->heap_bytes = (size_t)reply.heap_bytes;
    costs->flash_bytes = costs->code_bytes + costs->weight_bytes;
    costs->ram_bytes = costs->arena_bytes + costs->static_bytes + costs->stack_bytes;
}

static void receive_reply(Connection *c, const NkProgram *program) {
    NkReply reply;
    nk_receive(&c->context, &c->process, &reply, sizeof reply);
    if (reply.outcome < 0 || reply.outcome > NK_NO_MEMORY)
        nk_fail(&c->context, NNKILN_SYSTEM_ERROR, "the emulated model returned status %lld",
                (long long)reply.outcome);
    nk_report(&c->error, NNKILN_OK, "%s", receive_new(c, (uint64_t)reply.failure_bytes));
    if ((c->outcome = (NkOutcome)reply.outcome)) return;
    for (int i = 0; i < program->outputs.count; i++)
        receive_output(c, size_of(&program->outputs.items[i], c->slots),
                       c->ports[program->inputs.count + i]);
    add_sizes(&c->costs, &c->emulation->firmware, reply);
}

static void exchange(NkContext *context, void *data) {
    Connection *c = data;
    const NkFirmware *firmware = &c->emulation->firmware;
    const bool starts = !nk_is_running(&c->process);
    if (starts && c->process.parent > 0 && firmware->executable->program->has_user_state &&
        !c->must_reset)
        nk_fail(context, NNKILN_SYSTEM_ERROR, "an emulated model's state does not survive fork");
    if (starts) nk_start_process(context, &c->process, firmware);
    nk_allow_seconds(&c->process, c->emulation->timeout > 0
                                      ? c->emulation->timeout
                                      : default_timeout(firmware->executable, c->slots));
    if (starts) {
        nk_send(context, &c->process, &(uint64_t){firmware->weights.size}, sizeof(uint64_t));
        nk_send(context, &c->process, firmware->weights.data, firmware->weights.size);
    }
    send_request(c, firmware->executable->program);
    receive_counts(c);
    receive_reply(c, firmware->executable->program);
}

static int run(void *arena, const int64_t *slots, char *const *ports) {
    Connection *c = arena;
    NkContext last = c->context; // an input may be the last run's output
    c->context = (NkContext){0}, c->costs = (nnkiln_costs){0}, c->slots = slots, c->ports = ports;
    const nnkiln_status status = nk_try(&c->context, exchange, c, &c->error);
    nk_release(&last);
    if (status) nk_stop_process(&c->process);
    return status ? NK_NATIVE_STOPPED : (int)c->outcome;
}

static size_t arena_bytes(const int64_t *slots) { return (void)slots, sizeof(Connection); }
static void reset(void *arena) { ((Connection *)arena)->must_reset = true; }
static const char *failure(const void *arena) { return ((const Connection *)arena)->error.message; }

static void init(void *arena, const char *emulation) {
    *(Connection *)arena = (Connection){.emulation = (const Emulation *)emulation};
}

static void release(void *arena) {
    nk_stop_process(&((Connection *)arena)->process);
    nk_release(&((Connection *)arena)->context);
}

/* The host's threads and memory are out of the emulator's reach. */
static void set_parallel_for(void *arena, nnkiln_parallel_for function, void *context) {
    (void)arena, (void)function, (void)context;
}
static void set_allocator(void *arena, nnkiln_allocator function, void *context) {
    (void)arena, (void)function, (void)context;
}

static const NkNative native = {arena_bytes,      init,          reset, failure,
                                set_parallel_for, set_allocator, run,   release};

typedef struct Request {
    const nnkiln_module *module;
    nnkiln_emulator_options options;
} Request;

static void create(NkContext *context, void *data) {
    const Request *request = data;
    nnkiln_model *model = (nnkiln_model *)context;
    const char *name = request->options.target ? request->options.target : request->module->target;
    const NkCpu *cpu = nk_choose_cpu(context, &name, request->options.cpu);
    Emulation *emulation = NK_NEW(context, Emulation, 1);
    *emulation =
        (Emulation){nk_build_firmware(context, nk_runnable_program(context, request->module),
                                      nk_module_target(context, request->module, name, false), cpu),
                    request->options.timeout};
    model->executable = emulation->firmware.executable, model->native = &native;
    model->instruction_set = cpu->name, model->weights = (const char *)emulation;
    model->weight_bytes = (size_t)model->executable->weight_bytes;
}

nnkiln_status nnkiln_model_emulate(const nnkiln_module *module,
                                   const nnkiln_emulator_options *options, nnkiln_model **model,
                                   nnkiln_error *error) {
    Request request = {module, options ? *options : (nnkiln_emulator_options){0}};
    nnkiln_status status;
    *model = nk_create(sizeof **model, create, &request, &status, error);
    return status;
}

const nnkiln_costs *nnkiln_instance_costs(const nnkiln_instance *instance) {
    if (instance->model->native != &native) return NULL;
    const Connection *c = (const Connection *)instance->bases[NK_BASE_ARENA];
    return c && c->costs.cpu ? &c->costs : NULL;
}
