/* ModelProto: its opsets, functions, inputs and outputs. */
#include "import/onnx/scope.h"

enum { MODEL_GRAPH = 7, MODEL_OPSET, MODEL_FUNCTION = 25 };

bool nk_is_onnx(NkBytes bytes) {
    return bytes.size >= 2 && bytes.data[0] == 8 && bytes.data[1] < 64;
}

/* Some exporters call every unknown dimension by one placeholder, which does not make them equal.
 */
static const char *dimension_name(NkContext *context, NkBytes dimension) {
    const char *name = nk_field_text(context, nk_find_field(context, dimension, 2));
    return *name && strcmp(name, "?") != 0 && strcmp(name, "None") != 0 && strcmp(name, "-1") != 0
               ? name
               : NULL;
}

/* A sequence has role NNKILN_ROLE_LIST, and the type of its items. */
typedef struct Declaration {
    nnkiln_port port;
    bool optional;
} Declaration;

static void read_shape(NkContext *context, NkBytes tensor, nnkiln_port *port) {
    NkProtoField shape = nk_find_field(context, tensor, 2);
    NK_EACH_FIELD(context, shape.bytes, dimension) {
        if (port->rank == NNKILN_MAX_RANK)
            nk_fail(context, NNKILN_UNSUPPORTED, "its rank exceeds the limit of %d",
                    NNKILN_MAX_RANK);
        NkProtoField size = nk_find_field(context, dimension.bytes, 1);
        port->dimension_names[port->rank] = dimension_name(context, dimension.bytes);
        port->shape[port->rank++] = size.number ? nk_size_max((int64_t)size.value, -1) : -1;
    }
    if (!shape.number) port->rank = -1;
}

/* The element type is not checked, and is zero if this is no tensor. */
static Declaration read_declaration(NkContext *context, NkBytes value_info) {
    enum { TENSOR = 1, SEQUENCE = 4, OPTIONAL = 9 };
    Declaration d = {.port = {.name = nk_name_of(context, value_info)}};
    NkBytes type = nk_find_field(context, value_info, 2).bytes;
    NkProtoField wrapper = nk_find_field(context, type, OPTIONAL);
    if ((d.optional = wrapper.number)) type = nk_find_field(context, wrapper.bytes, 1).bytes;
    wrapper = nk_find_field(context, type, SEQUENCE);
    if (wrapper.number)
        type = nk_find_field(context, wrapper.bytes, 1).bytes, d.port.role = NNKILN_ROLE_LIST;
    type = nk_find_field(context, type, TENSOR).bytes;
    d.port.element = (nnkiln_element)(nk_find_field(context, type, 1).value & UINT8_MAX);
    read_shape(context, type, &d.port);
    return d;
}

typedef NK_LIST(NkDeclaredInput) DeclaredInputs;

/* Adds the tensors of one input. Each item of a sequence is an input of its own, with any shape. */
static void add_tensors(NkInputs *inputs, Declaration d, DeclaredInputs *declared) {
    NkContext *context = inputs->graph->context;
    const nnkiln_options *options = inputs->options;
    bool is_list = d.port.role == NNKILN_ROLE_LIST,
         may_be_absent = d.optional && options->specialize;
    if (!d.port.element)
        nk_fail(context, NNKILN_UNSUPPORTED,
                "only tensors, their sequences and optionals are supported");
    nk_onnx_element(context, d.port.element);
    if (!is_list && (!may_be_absent || nk_is_mentioned(inputs, d.port.name))) {
        NK_PUSH(context, *declared, (NkDeclaredInput){d.port, NULL});
        return;
    }
    int before = declared->count;
    for (const char *name;
         is_list && nk_is_mentioned(inputs, name = nk_format(context, "%s[%d]", d.port.name,
                                                             declared->count - before));)
        NK_PUSH(context, *declared, (NkDeclaredInput){{name, d.port.element, .rank = -1}, NULL});
    if (declared->count == before && !inputs->shapes_are_complete)
        nk_fail(context, NNKILN_UNSUPPORTED, "it is %s; give each tensor with --shape '%s%s=...'",
                is_list ? "a sequence" : "optional", d.port.name, is_list ? "[0]" : "");
}

static NkNode *input_value(NkGraph *g, Declaration d, const NkDeclaredInput *tensors, int count) {
    NkNode **items = NK_NEW(g->context, NkNode *, count);
    for (int i = 0; i < count; i++) items[i] = tensors[i].node;
    if (d.port.role != NNKILN_ROLE_LIST && count) return items[0];
    return nk_sequence(g, d.optional && !count ? NK_NOTHING : NK_LISTED, (NkElement)d.port.element,
                       items, count);
}

/* An input that has an initialiser is a constant. */
static void import_inputs(NkScope *scope, NkInputs *inputs, NkBytes graph) {
    NkContext *context = inputs->graph->context;
    NK_LIST(Declaration) all = {0};
    DeclaredInputs declared = {0};
    NK_EACH_FIELD(context, graph, field) {
        if (field.number != NK_GRAPH_INPUT && field.number != NK_GRAPH_OUTPUT) continue;
        Declaration d = read_declaration(context, field.bytes);
        if (field.number == NK_GRAPH_INPUT &&
            nk_find(&scope->values, d.port.name, strlen(d.port.name)))
            continue;
        nk_describe_port(context,
                         field.number == NK_GRAPH_INPUT ? &inputs->declared_inputs
                                                        : &inputs->declared_outputs,
                         d.port);
        if (field.number == NK_GRAPH_INPUT) NK_PUSH(context, all, d);
    }
    int *starts = NK_NEW(context, int, all.count + 1);
    for (int i = 0; i < all.count; starts[++i] = declared.count) {
        context->where = nk_format(context, "input '%s'", all.items[i].port.name);
        add_tensors(inputs, all.items[i], &declared);
    }
    context->where = NULL;
    nk_declare_inputs(inputs, declared.items, declared.count);
    for (int i = 0; i < all.count; i++) {
        int count = starts[i + 1] - starts[i];
        nk_define(scope, all.items[i].port.name,
                  input_value(inputs->graph, all.items[i],
                              count ? declared.items + starts[i] : NULL, count));
    }
}

static void add_output(NkGraph *g, const char *name, NkNode *value) {
    if (!nk_is_sequence(value)) {
        NK_PUSH(g->context, g->outputs, (NkOutputPort){name, value, .labels = value->labels});
    } else if (value->index == NK_LISTED && value->input_count) {
        for (int i = 0; i < value->input_count; i++)
            NK_PUSH(g->context, g->outputs,
                    (NkOutputPort){nk_format(g->context, "%s[%d]", name, i), value->inputs[i],
                                   .role = NNKILN_ROLE_ITEM});
    } else {
        NkNode *stack = value->input_count ? value->inputs[0]
                                           : nk_filled(g, value->element, &NK_SHAPE(nk_dim(0)), 0);
        NK_PUSH(g->context, g->outputs,
                (NkOutputPort){name, stack,
                               .role = value->index == NK_NOTHING ? NNKILN_ROLE_NONE
                                                                  : NNKILN_ROLE_LIST});
    }
}

static void import_outputs(const NkScope *scope, const NkInputs *inputs) {
    const nnkiln_options *options = inputs->options;
    int count = options->output_count ? options->output_count : inputs->declared_outputs.count;
    if (!count) NK_INVALID(inputs->graph, "the graph has no outputs");
    for (int i = 0; i < count; i++) {
        const char *name = options->output_count ? options->outputs[i]
                                                 : inputs->declared_outputs.items[i].info.name;
        add_output(inputs->graph, nk_format(inputs->graph->context, "%s", name),
                   nk_look_up(scope, name));
    }
}

void nk_import_onnx(NkInputs *inputs, NkBytes model, const char *path) {
    NkGraph *g = inputs->graph;
    NkBytes graph = nk_find_field(g->context, model, MODEL_GRAPH).bytes;
    if (!graph.size) NK_INVALID(g, "the file has no graph: it is truncated, or not an ONNX model");
    NkScope *scope = nk_new_scope(g, path);
    scope->opsets = nk_read_opsets(g->context, model, MODEL_OPSET);
    if (!scope->opsets->count) NK_INVALID(g, "the model names no opset; the file may be truncated");
    NK_EACH_FIELD(g->context, model, field) {
        if (field.number == MODEL_FUNCTION) nk_add_function(scope, field.bytes);
    }
    nk_check_operators(scope, graph);
    nk_import_initializers(scope, graph);
    import_inputs(scope, inputs, graph);
    nk_import_nodes(scope, graph);
    import_outputs(scope, inputs);
    nk_connect_states(inputs);
}

static const char *text_in(NkContext *context, NkBytes message, uint64_t number) {
    return nk_field_text(context, nk_find_field(context, message, number));
}

const nnkiln_metadata *nk_read_onnx_metadata(NkContext *context, NkBytes model) {
    enum { PRODUCER = 2, DOMAIN_NAME = 4, VERSION = 5, DESCRIPTION = 6, PROPERTY = 14 };
    enum { NAME_OF_GRAPH = 2, DESCRIPTION_OF_GRAPH = 10, KEY = 1, VALUE = 2 };
    const NkBytes graph = nk_find_field(context, model, MODEL_GRAPH).bytes;
    NK_LIST(nnkiln_property) properties = {0};
    NK_EACH_FIELD(context, model, field) {
        if (field.number == PROPERTY)
            NK_PUSH(context, properties,
                    (nnkiln_property){text_in(context, field.bytes, KEY),
                                      text_in(context, field.bytes, VALUE)});
    }
    const nnkiln_metadata metadata = {text_in(context, model, PRODUCER),
                                      text_in(context, model, DOMAIN_NAME),
                                      text_in(context, model, DESCRIPTION),
                                      text_in(context, graph, NAME_OF_GRAPH),
                                      text_in(context, graph, DESCRIPTION_OF_GRAPH),
                                      (int64_t)nk_find_field(context, model, VERSION).value,
                                      properties.items,
                                      properties.count};
    return nk_duplicate(context, &metadata, sizeof metadata);
}
