/* Runs the body of a program. */
#include "kernels/pack.h"
#include "vm/instance.h"

static nnkiln_status layer_failed(const nnkiln_instance *instance, ptrdiff_t layer,
                                  NkOutcome outcome, nnkiln_error *error) {
    return nk_report(error, NNKILN_BAD_INPUT, "node '%s': %s",
                     instance->model->executable->facts[layer].instruction->name,
                     nk_outcome_text(outcome));
}

nnkiln_status nk_execute_on_cpu(nnkiln_instance *instance, NkSpan span, const NkFrame *frame,
                                nnkiln_error *error) {
    const NkOutcome outcome = nk_execute_layers(instance->model->executable->layers, &span, frame);
    return outcome ? layer_failed(instance, span.begin, outcome, error) : NNKILN_OK;
}

/* Runs the layer at `*at`, and those that follow it back to back unless each is to be timed. */
static nnkiln_status run_layers(nnkiln_instance *instance, int *at, nnkiln_layer_profile *profile,
                                nnkiln_error *error) {
    const NkExecutable *executable = instance->model->executable;
    int first = executable->layer_at[*at];
    NkSpan span = {first, profile ? first + 1 + executable->layers[first].plan.link.followers
                                  : executable->facts[first].run_end};
    NkFrame frame = {instance->model->code, instance->bases, instance->geometry, instance->threads,
                     nk_pack};
    if (executable->facts[first].late &&
        !nk_bind_layer(executable, first, instance->slots, instance->threads.count,
                       instance->geometry))
        return layer_failed(instance, first, NK_BAD_SIZE, error);
    *at += (int)nk_length(span);
    double start = profile ? nk_seconds() : 0;
    const nnkiln_status status =
        (instance->offloaded ? instance->model->offload->execute
                             : nk_execute_on_cpu)(instance, span, &frame, error);
    if (profile) nk_record_time(instance, profile, first, nk_seconds() - start);
    return status;
}

static bool reserve(nnkiln_instance *instance, int64_t index, int64_t bytes) {
    NkHeapBlock *block = &instance->blocks[index];
    if (!nk_reserve(instance->allocator, block, bytes)) return false;
    instance->bases[nk_first_heap_base(instance->program) + index] = block->data;
    instance->slots[instance->program->slot_count + index] = block->bytes;
    return true;
}

nnkiln_status nk_run_body(nnkiln_instance *instance, nnkiln_layer_profile *profile,
                          nnkiln_error *error) {
    const NkInstructions body = instance->program->body;
    NkStack stack = {0};
    for (int at = 0; at < body.count;) {
        const NkInstruction *instruction = &body.items[at];
        if (nk_is_layer(instruction)) {
            nnkiln_status status = run_layers(instance, &at, profile, error);
            if (status) return status;
            continue;
        }
        int64_t value = nk_step(instruction, &stack, instance->slots);
        bool jumps =
            (instruction->op == NK_OP_jump || instruction->op == NK_OP_jump_unless) && !value;
        at = jumps ? (int)instruction->immediate : at + 1;
        if (instruction->op == NK_OP_check && value)
            return nk_report(error, NNKILN_BAD_INPUT, "%s", instruction->name);
        if (instruction->op == NK_OP_reserve && !reserve(instance, instruction->immediate, value))
            return nk_report(error, NNKILN_OUT_OF_MEMORY,
                             "out of memory for a data-dependent tensor of %lld bytes",
                             (long long)value);
    }
    return NNKILN_OK;
}

static bool locate_result(const nnkiln_instance *instance, const NkPort *port, NkResult *result) {
    const NkReference *location = &port->location;
    bool on_heap = location->space == NK_IN_HEAP;
    int64_t offset = nk_scalar_value(location->offset, instance->slots),
            bytes = nk_port_bytes(port, instance->slots);
    int64_t room =
        on_heap ? instance->blocks[location->index].bytes : (int64_t)instance->arena_bytes;
    for (int axis = 0; axis < port->info.rank; axis++)
        if ((result->shape[axis] = nk_scalar_value(port->sizes[axis], instance->slots)) < 0)
            return false;
    if (bytes && (offset < 0 || offset % 8 || nk_size_add(offset, bytes) > room)) return false;
    result->data = !bytes ? ""
                          : (on_heap ? instance->blocks[location->index].data
                                     : instance->bases[NK_BASE_ARENA]) +
                                offset;
    return true;
}

static nnkiln_status finish_run(nnkiln_instance *instance, nnkiln_tensor *outputs,
                                nnkiln_error *error) {
    const NkProgram *program = instance->program;
    for (int i = 0; i < program->symbols.count; i++)
        if (program->symbols.items[i].is_state)
            instance->symbols[i] =
                nk_size_max(nk_scalar_value(program->symbols.items[i].next, instance->slots), 0);
    for (int i = 0; i < program->outputs.count; i++) {
        const NkPort *port = &program->outputs.items[i];
        NkResult *result = &instance->results[i];
        if (!port->info.data_dependent) continue;
        if (!instance->model->native && !locate_result(instance, port, result))
            return nk_report(error, NNKILN_BAD_INPUT, "output '%s': %s", port->info.name,
                             nk_outcome_text(NK_BAD_SIZE));
        outputs[i] =
            (nnkiln_tensor){port->info.element, port->info.rank, .data = (void *)result->data};
        memcpy(outputs[i].shape, result->shape, sizeof result->shape);
    }
    return NNKILN_OK;
}

static nnkiln_status run_native(nnkiln_instance *instance, nnkiln_error *error) {
    int outcome = instance->model->native->run(instance->bases[NK_BASE_ARENA], instance->slots,
                                               instance->bases + NK_BASE_PORTS);
    if (!outcome) return NNKILN_OK;
    if (outcome == NK_NATIVE_STOPPED) nnkiln_reset(instance);
    if (outcome == NK_FAILED_CHECK || outcome == NK_NATIVE_STOPPED || outcome > NK_NO_MEMORY)
        return nk_report(error, outcome != NK_FAILED_CHECK ? NNKILN_SYSTEM_ERROR : NNKILN_BAD_INPUT,
                         "%s", instance->model->native->failure(instance->bases[NK_BASE_ARENA]));
    return nk_report(error, outcome == NK_NO_MEMORY ? NNKILN_OUT_OF_MEMORY : NNKILN_BAD_INPUT,
                     "%s; the vm engine names the node", nk_outcome_text((NkOutcome)outcome));
}

/* The caller's tensors stay the caller's, even where the program has its ports in the arena. */
static nnkiln_status copy_ports(nnkiln_instance *instance, bool outputs, nnkiln_error *error) {
    const NkProgram *program = instance->program;
    const NkPorts ports = outputs ? program->outputs : program->inputs;
    char **given = instance->bases + NK_BASE_PORTS + (outputs ? program->inputs.count : 0);
    for (int i = 0; program->ports_in_arena && i < ports.count; i++) {
        const int64_t offset = ports.items[i].location.offset.value,
                      bytes = nk_port_bytes(&ports.items[i], instance->slots);
        if (nk_size_add(offset, bytes) > program->tensor_bytes.value)
            return nk_report(error, NNKILN_BAD_MODEL, "'%s' lies outside the arena",
                             ports.items[i].info.name);
        char *inside = instance->bases[NK_BASE_ARENA] + offset;
        if (bytes) memcpy(outputs ? given[i] : inside, outputs ? inside : given[i], (size_t)bytes);
    }
    return NNKILN_OK;
}

static nnkiln_status run_on_vm(nnkiln_instance *instance, nnkiln_layer_profile *profile,
                               nnkiln_error *error) {
    if (instance->offloaded) return instance->model->offload->run(instance, profile, error);
    nnkiln_status status = copy_ports(instance, false, error);
    if (!status) status = nk_run_body(instance, profile, error);
    return status ? status : copy_ports(instance, true, error);
}

static nnkiln_status run(nnkiln_instance *instance, const nnkiln_tensor *inputs,
                         nnkiln_tensor *outputs, nnkiln_layer_profile *profile,
                         nnkiln_error *error) {
    nnkiln_status status = nk_attach_ports(instance, inputs, outputs, error);
    if (!status)
        status = instance->model->native ? run_native(instance, error)
                                         : run_on_vm(instance, profile, error);
    return status ? status : finish_run(instance, outputs, error);
}

nnkiln_status nnkiln_run(nnkiln_instance *instance, const nnkiln_tensor *inputs,
                         nnkiln_tensor *outputs, nnkiln_error *error) {
    return run(instance, inputs, outputs, NULL, error);
}

nnkiln_status nnkiln_profile(nnkiln_instance *instance, const nnkiln_tensor *inputs,
                             nnkiln_tensor *outputs, nnkiln_layer_profile *layers,
                             nnkiln_error *error) {
    if (instance->model->native)
        return nk_report(error, NNKILN_BAD_OPTION, "generated C cannot time each layer");
    for (int i = 0; i < instance->model->executable->layer_count; i++)
        layers[i] = nk_describe_layer(instance, i);
    return run(instance, inputs, outputs, layers, error);
}
