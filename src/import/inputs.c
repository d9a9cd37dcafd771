#include "import/inputs.h"

#define BAD_OPTION(inputs, ...) nk_fail((inputs)->graph->context, NNKILN_BAD_OPTION, __VA_ARGS__)

static const nnkiln_tensor *pin_of(const nnkiln_options *options, const char *name) {
    for (int i = options->pin_count - 1; i >= 0; i--)
        if (!strcmp(options->pins[i].input, name)) return &options->pins[i].value;
    return NULL;
}

static const nnkiln_dimension_option *dimension_option(const nnkiln_options *options,
                                                       const char *name) {
    for (int i = options->dimension_count - 1; i >= 0; i--)
        if (!strcmp(options->dimensions[i].name, name)) return &options->dimensions[i];
    return NULL;
}

static bool is_state(const nnkiln_options *options, const char *name) {
    for (int i = 0; i < options->state_count; i++)
        if (!strcmp(options->states[i].input, name)) return true;
    return false;
}

bool nk_is_mentioned(const NkInputs *inputs, const char *name) {
    for (int i = 0; i < inputs->options->shape_count; i++)
        if (!strcmp(inputs->options->shapes[i].input, name)) return true;
    return pin_of(inputs->options, name);
}

static const char *positional_name(NkInputs *inputs, const nnkiln_port *port, int axis) {
    return nk_format(inputs->graph->context, "%s.%d", port->name, axis);
}

static NkDim **dimension_entry(NkInputs *inputs, const char *name) {
    return (NkDim **)nk_entry(inputs->graph->context, &inputs->dimensions, name, strlen(name));
}

static NkDim define(NkInputs *inputs, const char *name, NkDim size) {
    NkDim *stored = nk_duplicate(inputs->graph->context, &size, sizeof size);
    *dimension_entry(inputs, name) = stored;
    return size;
}

/* Fixing a named dimension fixes it in every input that has it. */
static void fix_shape(NkInputs *inputs, nnkiln_port *port, int rank, const int64_t *shape) {
    NkContext *context = inputs->graph->context;
    if (rank < 0 || rank > NNKILN_MAX_RANK || (port->rank >= 0 && port->rank != rank))
        BAD_OPTION(inputs, "input '%s' has rank %d, not %d", port->name, port->rank, rank);
    for (int i = 0; i < rank; i++) {
        bool declared = port->rank >= 0 && port->shape[i] >= 0;
        if (shape[i] < 0 || (declared && port->shape[i] != shape[i]))
            BAD_OPTION(inputs, "input '%s' cannot be %s: the model declares %s", port->name,
                       nk_sizes_text(context, shape, rank),
                       nk_sizes_text(context, port->shape, rank));
    }
    for (int i = 0; i < rank; i++) {
        if (port->dimension_names[i]) define(inputs, port->dimension_names[i], nk_dim(shape[i]));
        port->shape[i] = shape[i];
    }
    port->rank = rank;
}

static nnkiln_port *named_port(NkInputs *inputs, NkDeclaredInput *declared, int count,
                               const char *name) {
    NkText names = nk_text(inputs->graph->context);
    for (int i = 0; i < count; i++) {
        if (!strcmp(declared[i].port.name, name)) return &declared[i].port;
        nk_print(&names, "%s'%s'", i ? ", " : "", declared[i].port.name);
    }
    BAD_OPTION(inputs, "there is no input '%s'; the model has %s", name,
               count ? names.data : "none");
}

static NkDim new_dimension(NkInputs *inputs, const char *name,
                           const nnkiln_dimension_option *option, int axis, int rank,
                           bool of_state) {
    if (of_state ? !option || !option->high : !option && !axis && inputs->options->fix_batch) {
        nk_print(inputs->notes, "dimension '%s' is fixed at 1; --dim sets, bounds or frees it\n",
                 nk_printable(inputs->graph->context, name));
        return nk_dim(1);
    }
    NkRange range = {1, NK_FREE_BOUND, !axis && rank > 1 ? 1 : rank > 3 ? 224 : 128};
    if (option && option->high) range.low = option->low, range.high = option->high;
    if (range.low < 0 || range.low > range.high || range.high > NK_FREE_BOUND)
        BAD_OPTION(inputs, "the range of dimension '%s' must be in order and within 0..%d", name,
                   NK_FREE_BOUND);
    range.typical = nk_size_min(nk_size_max(range.typical, range.low), range.high);
    return range.low == range.high ? nk_dim(range.low) : nk_symbol(inputs->graph, name, range);
}

static NkDim dimension_of(NkInputs *inputs, const nnkiln_port *port, int axis) {
    if (port->shape[axis] >= 0) return nk_dim(port->shape[axis]);
    const char *position = positional_name(inputs, port, axis),
               *name = port->dimension_names[axis] ? port->dimension_names[axis] : position;
    const NkDim *known = *dimension_entry(inputs, name);
    const nnkiln_dimension_option *option = dimension_option(inputs->options, name);
    if (!option) option = dimension_option(inputs->options, position);
    return define(inputs, position,
                  known ? *known
                        : define(inputs, name,
                                 new_dimension(inputs, name, option, axis, port->rank,
                                               is_state(inputs->options, port->name))));
}

static NkNode *declare(NkInputs *inputs, const nnkiln_port *port) {
    NkGraph *g = inputs->graph;
    const nnkiln_tensor *pin = pin_of(inputs->options, port->name);
    if (port->rank < 0)
        NK_UNSUPPORTED(g, "input '%s' has no declared rank; give it with --shape", port->name);
    NkShape shape = {.rank = port->rank};
    for (int i = 0; i < port->rank; i++) shape.dims[i] = dimension_of(inputs, port, i);
    if (is_state(inputs->options, port->name))
        return nk_state(g, port->name, (NkElement)port->element, &shape);
    if (!pin) {
        NkNode *input = nk_input(g, port->name, (NkElement)port->element, &shape);
        input->port_quantization = port->quantization;
        return input;
    }
    NkNode *value = nk_constant(g, (NkElement)pin->element, &shape,
                                nk_duplicate(g->context, pin->data, nnkiln_tensor_bytes(pin)));
    return nk_cast(g, value, (NkElement)port->element);
}

static void apply_pin(NkInputs *inputs, nnkiln_port *port, nnkiln_tensor value) {
    if (!nk_element_bytes(value.element))
        BAD_OPTION(inputs, "the value pinned to '%s' has no valid type", port->name);
    // One number suits any shape that holds one element.
    for (bool single = value.rank == 0; single && value.rank < port->rank;)
        value.shape[value.rank++] = 1;
    fix_shape(inputs, port, value.rank, value.shape);
}

void nk_declare_inputs(NkInputs *inputs, NkDeclaredInput *declared, int count) {
    const nnkiln_options *options = inputs->options;
    for (int i = 0; i < options->shape_count; i++)
        fix_shape(inputs, named_port(inputs, declared, count, options->shapes[i].input),
                  options->shapes[i].rank, options->shapes[i].shape);
    for (int i = 0; i < options->pin_count; i++)
        apply_pin(inputs, named_port(inputs, declared, count, options->pins[i].input),
                  options->pins[i].value);
    for (int i = 0; i < options->state_count; i++)
        named_port(inputs, declared, count, options->states[i].input);
    // States go first, because their dimensions must be bounded.
    for (int i = 0; i < count; i++)
        if (is_state(options, declared[i].port.name))
            declared[i].node = declare(inputs, &declared[i].port);
    for (int i = 0; i < count; i++)
        if (!declared[i].node) declared[i].node = declare(inputs, &declared[i].port);
    for (int i = 0; i < options->dimension_count; i++)
        if (!*dimension_entry(inputs, options->dimensions[i].name))
            BAD_OPTION(inputs, "there is no dynamic dimension '%s'; 'nnkiln inspect' lists them",
                       options->dimensions[i].name);
}

void nk_describe_port(NkContext *context, NkPorts *ports, nnkiln_port info) {
    if (info.rank < 0) info.rank = 0;
    for (int i = 0; i < info.rank; i++)
        if (info.shape[i] < 0 && !info.dimension_names[i])
            info.dimension_names[i] = nk_format(context, "%s.%d", info.name, i);
    NK_PUSH(context, *ports, (NkPort){.info = info});
}
