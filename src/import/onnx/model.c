/* ModelProto and GraphProto: names, scopes, and the dispatch of each node. */
#include "import/onnx/operator.h"

enum { MODEL_GRAPH = 7, MODEL_OPSET = 8 };
enum {
    GRAPH_NODE = 1,
    GRAPH_INITIALIZER = 5,
    GRAPH_INPUT = 11,
    GRAPH_OUTPUT,
    GRAPH_SPARSE_INITIALIZER = 15
};
enum { ATTRIBUTE_GRAPH = 6, OLDEST_OPSET = 7, NEWEST_OPSET = 29, MAX_NESTING = 64 };

typedef struct Importer {
    NkGraph *g;
    NkContext *context;
    NkExternalData external;
    NkTable operators;
    int opset;
} Importer;

struct NkScope {
    Importer *importer;
    const NkScope *outer;
    NkTable values;
};

bool nk_is_onnx(NkBytes bytes) {
    return bytes.size >= 2 && bytes.data[0] == 8 && bytes.data[1] < 64;
}

static void define(NkScope *scope, const char *name, NkNode *value) {
    *nk_entry(scope->importer->context, &scope->values, name, strlen(name)) = value;
}

static NkNode *look_up(const NkScope *scope, const char *name) {
    for (const NkScope *level = scope; level; level = level->outer) {
        NkNode *value = nk_find(&level->values, name, strlen(name));
        if (value) return value;
    }
    NK_INVALID(scope->importer->g, "tensor '%s' is used before anything defines it", name);
}

static const char *qualified_type(NkContext *context, const NkOnnxNode *node) {
    return *node->domain ? nk_format(context, "%s.%s", node->domain, node->type) : node->type;
}

static const NkOnnxOperator *find_operator(const Importer *importer, const NkOnnxNode *node) {
    const char *type = qualified_type(importer->context, node);
    return nk_find(&importer->operators, type, strlen(type));
}

static void index_operators(Importer *importer) {
#define NK_ROW(family) nk_onnx_##family,
    static const NkOnnxOperator *const families[] = {NK_ONNX_FAMILIES(NK_ROW)};
#undef NK_ROW
    for (int i = 0; i < NK_COUNT(families); i++)
        for (const NkOnnxOperator *row = families[i]; row->name; row++)
            *nk_entry(importer->context, &importer->operators, row->name, strlen(row->name)) =
                (void *)row;
}

static void list_unsupported(Importer *importer, NkBytes graph, int depth, NkTable *seen,
                             NkText *list) {
    NkContext *context = importer->context;
    if (depth > MAX_NESTING)
        NK_UNSUPPORTED(importer->g, "subgraphs nest more than %d deep", MAX_NESTING);
    NK_EACH_FIELD(context, graph, field) {
        if (field.number != GRAPH_NODE) continue;
        NkOnnxNode *node = nk_parse_onnx_node(context, field.bytes);
        const char *type = qualified_type(context, node);
        if (!find_operator(importer, node) && !nk_find(seen, type, strlen(type))) {
            *nk_entry(context, seen, type, strlen(type)) = node;
            nk_print(list, "%s%.60s (node '%.60s')", list->length ? ", " : "", type, node->name);
        }
        for (int i = 0; i < node->attributes.count; i++)
            list_unsupported(
                importer,
                nk_find_field(context, node->attributes.items[i].message, ATTRIBUTE_GRAPH).bytes,
                depth + 1, seen, list);
    }
}

static const char *describe(NkContext *context, const NkOnnxOp *op) {
    NkText text = nk_text(context);
    nk_print(&text, "node '%s' (%s", op->node->name, op->node->type);
    for (int i = 0; i < op->input_count && i < 8; i++)
        nk_print(&text, "%s%s", i ? ", " : " of ",
                 op->inputs[i] ? nk_type_text(context, op->inputs[i]) : "none");
    nk_print(&text, ")");
    return text.data;
}

static void import_node(NkScope *scope, NkOnnxNode *node) {
    Importer *importer = scope->importer;
    NkContext *context = importer->context;
    const NkOnnxOperator *row = find_operator(importer, node);
    NkOnnxOp op = {importer->g,
                   scope,
                   &importer->external,
                   node,
                   importer->opset,
                   row->variant,
                   NK_NEW(context, NkNode *, node->inputs.count),
                   NK_NEW(context, NkNode *, node->outputs.count + 1),
                   node->inputs.count,
                   node->outputs.count};
    const char *where = context->where, *source = op.g->source;
    for (int i = 0; i < op.input_count; i++)
        op.inputs[i] = *node->inputs.items[i] ? look_up(scope, node->inputs.items[i]) : NULL;
    context->where = describe(context, &op), op.g->source = node->name;
    op.outputs[0] = row->import(op.g, &op);
    for (int i = 0; i < node->attributes.count; i++)
        if (!node->attributes.items[i].read)
            NK_UNSUPPORTED(op.g, "attribute '%s' is not supported", node->attributes.items[i].name);
    for (int i = 0; i < op.output_count; i++) {
        if (!nk_wants(&op, i)) continue;
        if (!op.outputs[i]) NK_UNSUPPORTED(op.g, "output %d is not supported", i);
        define(scope, node->outputs.items[i], op.outputs[i]);
    }
    context->where = where, op.g->source = source;
}

static void import_initializers(NkScope *scope, NkBytes graph) {
    Importer *importer = scope->importer;
    NK_EACH_FIELD(importer->context, graph, field) {
        if (field.number == GRAPH_SPARSE_INITIALIZER)
            NK_UNSUPPORTED(importer->g, "sparse initialisers are not supported");
        if (field.number != GRAPH_INITIALIZER) continue;
        NkOnnxTensor tensor =
            nk_read_onnx_tensor(importer->context, field.bytes, &importer->external);
        importer->g->source = tensor.name;
        define(scope, tensor.name, nk_constant_of(importer->g, tensor.value));
    }
}

static const char *name_of(NkContext *context, NkBytes value_info) {
    return nk_field_text(context, nk_find_field(context, value_info, 1));
}

static void import_nodes(NkScope *scope, NkBytes graph) {
    NkContext *context = scope->importer->context;
    NK_EACH_FIELD(context, graph, field) {
        if (field.number == GRAPH_NODE)
            import_node(scope, nk_parse_onnx_node(context, field.bytes));
    }
}

NkNodes nk_import_subgraph(NkOnnxOp *op, const char *attribute) {
    NkContext *context = op->g->context;
    const NkBytes *message = nk_attribute(op, attribute);
    if (!message) NK_INVALID(op->g, "attribute '%s' is missing", attribute);
    NkBytes graph = nk_find_field(context, *message, ATTRIBUTE_GRAPH).bytes;
    NkScope scope = {.importer = op->scope->importer, .outer = op->scope};
    NkNodes outputs = {0};
    import_initializers(&scope, graph);
    import_nodes(&scope, graph);
    NK_EACH_FIELD(context, graph, field) {
        if (field.number == GRAPH_OUTPUT)
            NK_PUSH(context, outputs, look_up(&scope, name_of(context, field.bytes)));
    }
    return outputs;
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
    nnkiln_port port = {.name = name_of(context, value_info)};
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
    NkContext *context = scope->importer->context;
    NK_LIST(NkDeclaredInput) declared = {0};
    NK_EACH_FIELD(context, graph, field) {
        const char *name = field.number == GRAPH_INPUT ? name_of(context, field.bytes) : NULL;
        if (name && !nk_find(&scope->values, name, strlen(name)))
            NK_PUSH(context, declared, (NkDeclaredInput){read_port(context, field.bytes), NULL});
    }
    nk_declare_inputs(inputs, declared.items, declared.count);
    for (int i = 0; i < declared.count; i++)
        define(scope, declared.items[i].port.name, declared.items[i].node);
}

static int read_opset(NkContext *context, NkBytes model) {
    int64_t opset = NEWEST_OPSET;
    bool any = false;
    NK_EACH_FIELD(context, model, field) {
        if (field.number != MODEL_OPSET) continue;
        const char *domain = name_of(context, field.bytes);
        if (!*domain || !strcmp(domain, "ai.onnx"))
            opset = (int64_t)nk_find_field(context, field.bytes, 2).value;
        any = true;
    }
    if (!any)
        nk_fail(context, NNKILN_BAD_MODEL, "the model names no opset; the file may be truncated");
    if (opset < 1 || opset > NEWEST_OPSET)
        nk_fail(context, NNKILN_UNSUPPORTED,
                "opset %lld is not supported; export the model with one from %d to %d",
                (long long)opset, OLDEST_OPSET, NEWEST_OPSET);
    return (int)opset;
}

void nk_import_onnx(NkInputs *inputs, NkBytes model, const char *path) {
    NkGraph *g = inputs->graph;
    NkProtoField graph = nk_find_field(g->context, model, MODEL_GRAPH);
    if (!graph.bytes.size)
        NK_INVALID(g, "the file has no graph: it is truncated, or not an ONNX model");
    Importer importer = {
        g, g->context, {.model_path = path}, .opset = read_opset(g->context, model)};
    NkText unsupported = nk_text(g->context);
    index_operators(&importer);
    list_unsupported(&importer, graph.bytes, 0, &(NkTable){0}, &unsupported);
    if (unsupported.length)
        NK_UNSUPPORTED(g,
                       "unsupported operators: %.1500s. Export the model without them; "
                       "docs/operators.md lists those that work",
                       unsupported.data);
    NkScope scope = {.importer = &importer};
    import_initializers(&scope, graph.bytes);
    import_inputs(&scope, inputs, graph.bytes);
    import_nodes(&scope, graph.bytes);
    NK_EACH_FIELD(g->context, graph.bytes, field) {
        const char *name = field.number == GRAPH_OUTPUT ? name_of(g->context, field.bytes) : NULL;
        if (name) NK_PUSH(g->context, g->outputs, (NkOutputPort){name, look_up(&scope, name)});
    }
    if (!g->outputs.count) NK_INVALID(g, "the graph has no outputs");
}
