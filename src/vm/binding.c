/* Checks the caller's tensors, and binds their sizes to the layers. */
#include "vm/instance.h"

#include <stdio.h>

static nnkiln_status refuse_sizes(const nnkiln_instance *instance, const char *cause,
                                  nnkiln_error *error) {
    char sizes[512] = "";
    for (int i = 0, at = 0; i < instance->program->symbols.count && at < (int)sizeof sizes; i++)
        at += snprintf(sizes + at, sizeof sizes - (size_t)at, "%s%s=%lld", i ? ", " : "",
                       instance->program->symbols.items[i].name, (long long)instance->symbols[i]);
    return nk_report(error, NNKILN_BAD_INPUT, "the model cannot run with %s: %s", sizes, cause);
}

nnkiln_status nk_bind_symbols(nnkiln_instance *instance, nnkiln_error *error) {
    const NkExecutable *executable = instance->model->executable;
    size_t bytes = (size_t)instance->program->symbols.count * sizeof(int64_t);
    if (instance->bound && !memcmp(instance->slots, instance->symbols, bytes)) return NNKILN_OK;
    instance->bound = false;
    memcpy(instance->slots, instance->symbols, bytes);
    const char *unmet = nk_run_shape_code(instance->program, instance->slots);
    for (int i = 0; i < executable->layer_count && !unmet; i++)
        if (!executable->facts[i].late &&
            !nk_bind_layer(executable, i, instance->slots, instance->threads.count,
                           instance->geometry))
            unmet = executable->facts[i].instruction->name;
    nnkiln_status status =
        unmet ? refuse_sizes(instance, unmet, error) : nk_fit_arena(instance, error);
    instance->bound = status == NNKILN_OK;
    return status;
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
    for (int i = 0; i < program->symbols.count; i++)
        if (!program->symbols.items[i].is_state) instance->symbols[i] = -1;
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
    return nk_bind_symbols(instance, error);
}

nnkiln_status nnkiln_infer_shapes(nnkiln_instance *instance, const nnkiln_tensor *inputs,
                                  nnkiln_tensor *outputs, nnkiln_error *error) {
    nnkiln_status status = bind_inputs(instance, inputs, error);
    for (int i = 0; !status && i < instance->program->outputs.count; i++) {
        const NkPort *port = &instance->program->outputs.items[i];
        outputs[i].element = port->info.element, outputs[i].rank = port->info.rank;
        for (int axis = 0; axis < port->info.rank; axis++)
            outputs[i].shape[axis] =
                port->info.data_dependent ? 0 : nk_scalar_value(port->sizes[axis], instance->slots);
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

nnkiln_status nk_attach_ports(nnkiln_instance *instance, const nnkiln_tensor *inputs,
                              const nnkiln_tensor *outputs, nnkiln_error *error) {
    const NkProgram *program = instance->program;
    char **base = instance->bases + NK_BASE_PORTS;
    nnkiln_status status = bind_inputs(instance, inputs, error);
    for (int i = 0; !status && i < program->inputs.count; i++)
        status = attach(&program->inputs.items[i].info, &inputs[i], base++, error);
    for (int i = 0; !status && i < program->outputs.count; i++, base++) {
        const NkPort *port = &program->outputs.items[i];
        *base = (char *)&instance->results[i];
        if (port->info.data_dependent) continue;
        status = match("output", port, &outputs[i], instance->slots, error);
        if (!status) status = attach(&port->info, &outputs[i], base, error);
    }
    return status;
}
