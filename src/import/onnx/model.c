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

static nnkiln_port read_port(NkContext *context, NkBytes value_info) {
    nnkiln_port port = {.name = nk_name_of(context, value_info)};
    context->where = nk_format(context, "input '%s'", port.name);
    NkProtoField tensor = nk_find_field(context, nk_find_field(context, value_info, 2).bytes, 1);
    if (!tensor.number)
        nk_fail(context, NNKILN_UNSUPPORTED, "only tensors are supported as inputs");
    port.element = (nnkiln_element)nk_onnx_element(
        context, (int64_t)nk_find_field(context, tensor.bytes, 1).value);
    NkProtoField shape = nk_find_field(context, tensor.bytes, 2);
    NK_EACH_FIELD(context, shape.bytes, dimension) {
        if (port.rank == NNKILN_MAX_RANK)
            nk_fail(context, NNKILN_UNSUPPORTED, "its rank exceeds the limit of %d",
                    NNKILN_MAX_RANK);
        NkProtoField size = nk_find_field(context, dimension.bytes, 1);
        port.dimension_names[port.rank] = dimension_name(context, dimension.bytes);
        port.shape[port.rank++] = size.number ? nk_size_max((int64_t)size.value, -1) : -1;
    }
    if (!shape.number) port.rank = -1;
    context->where = NULL;
    return port;
}

/* An input that has an initialiser is a constant. */
static void import_inputs(NkScope *scope, NkInputs *inputs, NkBytes graph) {
    NkContext *context = inputs->graph->context;
    NK_LIST(NkDeclaredInput) declared = {0};
    NK_EACH_FIELD(context, graph, field) {
        const char *name = field.number == NK_GRAPH_INPUT ? nk_name_of(context, field.bytes) : NULL;
        if (name && !nk_find(&scope->values, name, strlen(name)))
            NK_PUSH(context, declared, (NkDeclaredInput){read_port(context, field.bytes), NULL});
    }
    nk_declare_inputs(inputs, declared.items, declared.count);
    for (int i = 0; i < declared.count; i++)
        nk_define(scope, declared.items[i].port.name, declared.items[i].node);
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
    NK_EACH_FIELD(g->context, graph, field) {
        const char *name =
            field.number == NK_GRAPH_OUTPUT ? nk_name_of(g->context, field.bytes) : NULL;
        if (name) NK_PUSH(g->context, g->outputs, (NkOutputPort){name, nk_look_up(scope, name)});
    }
    if (!g->outputs.count) NK_INVALID(g, "the graph has no outputs");
}
