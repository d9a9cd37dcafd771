/* A builder's inputs, constants and outputs, and the types of its values. */
#include "api/building.h"

static const nnkiln_dimension_option *bound_of(const nnkiln_builder *b, const char *name) {
    for (int i = 0; i < b->bounds.count; i++)
        if (!strcmp(b->bounds.items[i].name, name)) return &b->bounds.items[i];
    return NULL;
}

static void *bound_dimension(nnkiln_builder *b, const void *argument) {
    nnkiln_dimension_option bound = *(const nnkiln_dimension_option *)argument;
    bound.name = nk_copy_name(b, bound.name, "a dimension");
    if (bound_of(b, bound.name) || nk_find(&b->dimensions, bound.name, strlen(bound.name)))
        NK_MISUSE(b, "bound dimension '%s' once, before any input has it", bound.name);
    if (bound.high < 1) NK_MISUSE(b, "dimension '%s' needs a positive upper bound", bound.name);
    NK_PUSH(&b->module.context, b->bounds, bound);
    return NULL;
}

void nnkiln_bound_dimension(nnkiln_builder *builder, const char *name, int64_t low, int64_t high) {
    nk_build(builder, bound_dimension, &(nnkiln_dimension_option){name, low, high});
}

static nnkiln_port copy_port(nnkiln_builder *b, const nnkiln_port *given) {
    nnkiln_port port = given ? *given : (nnkiln_port){0};
    port.name = nk_copy_name(b, port.name, "an input");
    b->module.context.where = nk_format(&b->module.context, "input '%s'", port.name);
    nk_check_type(b, port.element, port.rank);
    for (int i = 0; i < port.rank; i++) {
        if (!port.dimension_names[i]) continue;
        if (port.shape[i] >= 0) NK_MISUSE(b, "axis %d has a name, so its size must be -1", i);
        port.dimension_names[i] = nk_copy_name(b, port.dimension_names[i], "a dimension");
    }
    return port;
}

static void *add_input(nnkiln_builder *b, const void *argument) {
    NkDeclaredInput input = {copy_port(b, argument), NULL};
    for (int i = 0; i < b->graph->inputs.count; i++)
        if (!strcmp(b->graph->inputs.items[i]->name, input.port.name))
            NK_MISUSE(b, "the name is taken");
    nnkiln_dimension_option bounds[NNKILN_MAX_RANK];
    nnkiln_options options = {.dimensions = bounds};
    for (int i = 0; i < input.port.rank; i++) {
        const char *name = input.port.dimension_names[i];
        const nnkiln_dimension_option *bound = name ? bound_of(b, name) : NULL;
        if (bound) bounds[options.dimension_count++] = *bound;
    }
    NkInputs inputs = {b->graph, &options, .dimensions = b->dimensions};
    nk_declare_inputs(&inputs, &input, 1);
    b->dimensions = inputs.dimensions;
    return nk_value_of(b, input.node);
}

nnkiln_value *nnkiln_add_input(nnkiln_builder *builder, const nnkiln_port *port) {
    return nk_build(builder, add_input, port);
}

static void *add_constant(nnkiln_builder *b, const void *argument) {
    nk_check_tensor(b, argument);
    nnkiln_tensor tensor = *(const nnkiln_tensor *)argument;
    tensor.data = nk_duplicate(&b->module.context, tensor.data, nnkiln_tensor_bytes(&tensor));
    return nk_value_of(b, nk_constant_of(b->graph, tensor));
}

nnkiln_value *nnkiln_add_constant(nnkiln_builder *builder, const nnkiln_tensor *tensor) {
    return nk_build(builder, add_constant, tensor);
}

nnkiln_value *nnkiln_add_integers(nnkiln_builder *builder, const int64_t *integers, int count) {
    return nnkiln_add_constant(builder, &(nnkiln_tensor){NNKILN_I64, 1, {count}, (void *)integers});
}

typedef struct Scalar {
    nnkiln_element element;
    double number;
} Scalar;

static void *add_scalar(nnkiln_builder *b, const void *argument) {
    const Scalar *scalar = argument;
    nk_check_type(b, scalar->element, 0);
    return nk_value_of(b, nk_scalar(b->graph, (NkElement)scalar->element, scalar->number));
}

nnkiln_value *nnkiln_add_scalar(nnkiln_builder *builder, nnkiln_element element, double number) {
    return nk_build(builder, add_scalar, &(Scalar){element, number});
}

static NkNode *tensor_of(nnkiln_builder *b, const nnkiln_value *value) {
    NkNode *x = nk_node_of(b, value);
    if (nk_is_sequence(x)) NK_MISUSE(b, "the value is a sequence or an optional, not a tensor");
    return x;
}

typedef struct Output {
    const char *name;
    const nnkiln_value *value;
} Output;

static void *add_output(nnkiln_builder *b, const void *argument) {
    const Output *output = argument;
    NkContext *context = &b->module.context;
    const char *name = nk_copy_name(b, output->name, "an output");
    context->where = nk_format(context, "output '%s'", name);
    for (int i = 0; i < b->graph->outputs.count; i++)
        if (!strcmp(b->graph->outputs.items[i].name, name)) NK_MISUSE(b, "the name is taken");
    NkNode *x = tensor_of(b, output->value);
    NK_PUSH(context, b->graph->outputs, (NkOutputPort){name, x, .labels = x->labels});
    return NULL;
}

void nnkiln_add_output(nnkiln_builder *builder, const char *name, nnkiln_value *value) {
    nk_build(builder, add_output, &(Output){name, value});
}

static void *describe(nnkiln_builder *b, const void *value) {
    const NkNode *x = tensor_of(b, value);
    nnkiln_port port = {x->name ? x->name : "", .element = (nnkiln_element)x->element,
                        .rank = x->shape.rank};
    for (int i = 0; i < port.rank; i++) {
        NkDim size = nk_size(x, i);
        port.shape[i] = size.sum ? -1 : size.constant;
        if (size.sum) port.dimension_names[i] = nk_dim_text(&b->module.context, size);
    }
    return nk_duplicate(&b->module.context, &port, sizeof port);
}

nnkiln_port nnkiln_value_type(nnkiln_builder *builder, const nnkiln_value *value) {
    const nnkiln_port *port = nk_build(builder, describe, value);
    return port ? *port : (nnkiln_port){0};
}
