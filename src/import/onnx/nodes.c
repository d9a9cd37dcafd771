/* Scopes, subgraphs and functions, and the dispatch of each node to its operator. */
#include "import/onnx/scope.h"

enum {
    FUNCTION_INPUT = 4,
    FUNCTION_OUTPUT,
    FUNCTION_NODE = 7,
    FUNCTION_OPSET = 9,
    FUNCTION_DOMAIN,
    FUNCTION_DEFAULT,
    FUNCTION_OVERLOAD = 13
};
enum { ATTRIBUTE_GRAPH = 6, ATTRIBUTE_REFERENCE = 21, TENSOR_NAME = 8 };
/* Functions and unrolled loops count each time that they are expanded. */
enum { MAX_NESTING = 64, MAX_NODES = 1 << 20 };

static NkContext *context_of(const NkScope *scope) { return scope->importer->g->context; }
static void *find(const NkTable *table, const char *name) {
    return nk_find(table, name, strlen(name));
}
static void put(NkContext *context, NkTable *table, const char *name, const void *value) {
    *nk_entry(context, table, name, strlen(name)) = (void *)value;
}
static const char *text_at(NkContext *context, NkBytes message, uint64_t number) {
    return nk_field_text(context, nk_find_field(context, message, number));
}

const char *nk_name_of(NkContext *context, NkBytes message) { return text_at(context, message, 1); }
void nk_define(NkScope *scope, const char *name, NkNode *value) {
    put(context_of(scope), &scope->values, name, value);
}

/* Stands for an optional input that a function's caller left out. */
static NkNode omitted;

NkNode *nk_look_up(const NkScope *scope, const char *name) {
    for (const NkScope *level = scope; level; level = level->outer) {
        NkNode *value = find(&level->values, name);
        if (value) return value == &omitted ? NULL : value;
    }
    NK_INVALID(scope->importer->g, "tensor '%s' is used before anything defines it", name);
}

NkScope *nk_new_scope(NkGraph *g, const char *model_path) {
#define NK_ROW(family) nk_onnx_##family,
    static const NkOnnxOperator *const families[] = {NK_ONNX_FAMILIES(NK_ROW)};
#undef NK_ROW
    NkScope *scope = NK_NEW(g->context, NkScope, 1);
    scope->importer = NK_NEW(g->context, NkImporter, 1),
    scope->opsets = NK_NEW(g->context, NkTable, 1);
    *scope->importer = (NkImporter){g, .external = {.model_path = model_path}};
    for (int i = 0; i < NK_COUNT(families); i++)
        for (const NkOnnxOperator *row = families[i]; row->name; row++)
            put(g->context, &scope->importer->operators, row->name, row);
    return scope;
}

const NkTable *nk_read_opsets(NkContext *context, NkBytes message, uint64_t number) {
    NkTable *opsets = NK_NEW(context, NkTable, 1);
    NK_EACH_FIELD(context, message, field) {
        if (field.number != number) continue;
        const char *domain = nk_name_of(context, field.bytes);
        int64_t version = (int64_t)nk_find_field(context, field.bytes, 2).value;
        if (!strcmp(domain, "ai.onnx")) domain = "";
        if (!*domain && (version < 1 || version > NK_NEWEST_OPSET))
            nk_fail(context, NNKILN_UNSUPPORTED,
                    "opset %lld is not supported; export the model with one from %d to %d",
                    (long long)version, NK_OLDEST_OPSET, NK_NEWEST_OPSET);
        put(context, opsets, domain, nk_duplicate(context, &(int){(int)version}, sizeof(int)));
    }
    return opsets;
}

static const char *qualified(NkContext *context, const char *domain, const char *type,
                             const char *overload) {
    return *domain || *overload
               ? nk_format(context, "%s.%s%s%s", domain, type, *overload ? ":" : "", overload)
               : type;
}

static const char *type_of(NkContext *context, const NkOnnxNode *node) {
    return qualified(context, node->domain, node->type, node->overload);
}

void nk_add_function(NkScope *scope, NkBytes function) {
    NkContext *context = context_of(scope);
    const char *name =
        qualified(context, text_at(context, function, FUNCTION_DOMAIN),
                  nk_name_of(context, function), text_at(context, function, FUNCTION_OVERLOAD));
    put(context, &scope->importer->functions, name,
        nk_duplicate(context, &function, sizeof function));
}

static void check_depth(const NkScope *scope, int depth) {
    if (depth > MAX_NESTING)
        NK_UNSUPPORTED(scope->importer->g, "subgraphs and functions nest more than %d deep",
                       MAX_NESTING);
}

typedef struct Survey {
    const NkScope *scope;
    NkTable seen;
    NkText unsupported;
} Survey;

static void survey(Survey *s, NkBytes body, uint64_t node_field, int depth) {
    NkContext *context = context_of(s->scope);
    check_depth(s->scope, depth);
    NK_EACH_FIELD(context, body, field) {
        if (field.number != node_field) continue;
        const NkOnnxNode *node = nk_parse_onnx_node(context, field.bytes);
        const char *type = type_of(context, node);
        for (int i = 0; i < node->attributes.count; i++)
            survey(s,
                   nk_find_field(context, node->attributes.items[i].message, ATTRIBUTE_GRAPH).bytes,
                   NK_GRAPH_NODE, depth + 1);
        if (find(&s->seen, type)) continue;
        put(context, &s->seen, type, node);
        const NkBytes *function = find(&s->scope->importer->functions, type);
        if (function)
            survey(s, *function, FUNCTION_NODE, depth + 1);
        else if (!find(&s->scope->importer->operators, type))
            nk_print(&s->unsupported, "%s%.60s (node '%.60s')", s->unsupported.length ? ", " : "",
                     type, node->name);
    }
}

void nk_check_operators(NkScope *scope, NkBytes graph) {
    Survey s = {scope, .unsupported = nk_text(context_of(scope))};
    survey(&s, graph, NK_GRAPH_NODE, 0);
    nk_refuse_operators(scope->importer->g, &s.unsupported, "docs/operators.md");
}

static const NkOnnxOperator *operator_named(const NkScope *scope, const char *type) {
    const NkOnnxOperator *row = find(&scope->importer->operators, type);
    if (!row)
        NK_UNSUPPORTED(scope->importer->g,
                       "there is no operator %s; docs/operators.md lists those that work", type);
    return row;
}

NkNode *nk_as_operator(NkOnnxOp *op, const char *name, NkNode *const *inputs, int count) {
    const NkOnnxOperator *row = operator_named(op->scope, name);
    NkOnnxOp other = *op;
    other.inputs = nk_duplicate(op->g->context, inputs, (size_t)count * sizeof *inputs),
    other.input_count = count;
    other.variant = row->variant, other.opset = NK_NEWEST_OPSET;
    return row->import(op->g, &other);
}

/* The attribute that a function's node refers to: the caller's, or the function's default. */
static NkBytes referenced(const NkScope *scope, const char *name) {
    for (int i = 0; i < scope->call->attributes.count; i++)
        if (!strcmp(scope->call->attributes.items[i].name, name))
            return scope->call->attributes.items[i].message;
    NK_EACH_FIELD(context_of(scope), scope->function, field) {
        if (field.number == FUNCTION_DEFAULT &&
            !strcmp(nk_name_of(context_of(scope), field.bytes), name))
            return field.bytes;
    }
    return (NkBytes){0};
}

static void resolve_references(const NkScope *scope, NkOnnxNode *node) {
    int kept = 0;
    for (int i = 0; i < node->attributes.count; i++) {
        NkOnnxAttribute attribute = node->attributes.items[i];
        const char *reference = text_at(context_of(scope), attribute.message, ATTRIBUTE_REFERENCE);
        if (*reference) attribute.message = referenced(scope, reference);
        if (attribute.message.size) node->attributes.items[kept++] = attribute;
    }
    node->attributes.count = kept;
    node->name = nk_format(context_of(scope), "%.200s/%s", scope->call->name, node->name);
}

static void import_body(NkScope *scope, NkBytes body, uint64_t node_field) {
    NkContext *context = context_of(scope);
    check_depth(scope, scope->depth);
    NK_EACH_FIELD(context, body, field) {
        if (field.number != node_field) continue;
        NkOnnxNode *node = nk_parse_onnx_node(context, field.bytes);
        NkNode **inputs = NK_NEW(context, NkNode *, node->inputs.count);
        if (scope->call) resolve_references(scope, node);
        const char *where = context->where;
        context->where = nk_format(context, "node '%s' (%s)", node->name, node->type);
        for (int i = 0; i < node->inputs.count; i++)
            inputs[i] = *node->inputs.items[i] ? nk_look_up(scope, node->inputs.items[i]) : NULL;
        context->where = where;
        NkNode **outputs = nk_apply_operator(scope, node, inputs, node->inputs.count);
        for (int i = 0; i < node->outputs.count; i++) {
            const char *name = node->outputs.items[i];
            if (*name) nk_define(scope, name, outputs[i]);
            if (*name && !scope->depth && !nk_is_sequence(outputs[i]) && !outputs[i]->layout &&
                outputs[i]->shape.rank <= NNKILN_MAX_RANK)
                NK_PUSH(context, scope->importer->g->source_tensors,
                        (NkSourceTensor){name, node->name, node->type});
        }
    }
}

void nk_import_nodes(NkScope *scope, NkBytes graph) { import_body(scope, graph, NK_GRAPH_NODE); }

static void call_function(NkOnnxOp *op, NkBytes function) {
    NkContext *context = op->g->context;
    NkScope scope = {op->scope->importer,
                     .opsets = nk_read_opsets(context, function, FUNCTION_OPSET), .call = op->node,
                     .function = function, .depth = op->scope->depth + 1};
    int inputs = 0, outputs = 0;
    NK_EACH_FIELD(context, function, field) {
        if (field.number != FUNCTION_INPUT) continue;
        NkNode *value = nk_optional(op, inputs++);
        nk_define(&scope, nk_field_text(context, field), value ? value : &omitted);
    }
    import_body(&scope, function, FUNCTION_NODE);
    NK_EACH_FIELD(context, function, field) {
        if (field.number == FUNCTION_OUTPUT)
            nk_give(op, outputs++, nk_look_up(&scope, nk_field_text(context, field)));
    }
}

static bool is_in(const NkOnnxOperator *family, const NkOnnxOperator *row) {
    while (family->name && family != row) family++;
    return family == row;
}

/* Strings are positions in a table, so only operators that know that, or that merely move the
 * elements of their first input, may take them. Returns the labels that the outputs inherit. */
static const NkLabels *inherited_labels(NkOnnxOp *op) {
    static const char movers[] = " Cast Expand Flatten Gather GatherElements GatherND Reshape "
                                 "Slice Split Squeeze Tile Transpose Unsqueeze ";
    static const char readers[] = " Identity Shape Size ";
    const char *type = nk_format(op->g->context, " %s ", op->node->type);
    bool moves = strstr(movers, type) &&
                 (strcmp(op->node->type, "Cast") != 0 || nk_int(op, "to", 0) == NK_ONNX_STRING);
    if (strstr(readers, type) || !strcmp(op->node->domain, "ai.onnx.ml")) return NULL;
    for (int i = moves; i < op->input_count; i++)
        if (op->inputs[i] && op->inputs[i]->labels)
            NK_UNSUPPORTED(op->g, "strings are not supported here");
    return moves && nk_optional(op, 0) ? op->inputs[0]->labels : NULL;
}

static void call_operator(NkOnnxOp *op, const NkOnnxOperator *row) {
    for (int i = 0; i < op->input_count; i++)
        if (nk_is_sequence(op->inputs[i]) && !is_in(nk_onnx_sequences, row) &&
            !is_in(nk_onnx_control, row))
            NK_INVALID(op->g, "input %d must be a tensor", i);
    op->variant = row->variant;
    const NkLabels *labels = inherited_labels(op);
    op->outputs[0] =
        labels && !strcmp(op->node->type, "Cast") ? op->inputs[0] : row->import(op->g, op);
    for (int i = 0; labels && i < op->output_count; i++)
        if (op->outputs[i]) op->outputs[i] = nk_labelled(op->g, op->outputs[i], *labels);
    for (int i = 0; i < op->node->attributes.count; i++)
        if (!op->node->attributes.items[i].read)
            NK_UNSUPPORTED(op->g, "attribute '%s' is not supported",
                           op->node->attributes.items[i].name);
}

NkNode **nk_apply_operator(NkScope *scope, NkOnnxNode *node, NkNode *const *inputs, int count) {
    NkImporter *importer = scope->importer;
    NkContext *context = context_of(scope);
    const int *opset = find(scope->opsets, node->domain);
    NkOnnxOp op = {importer->g,
                   scope,
                   &importer->external,
                   node,
                   opset ? *opset : NK_NEWEST_OPSET,
                   0,
                   nk_duplicate(context, inputs, (size_t)count * sizeof *inputs),
                   NK_NEW(context, NkNode *, node->outputs.count + 1),
                   count,
                   node->outputs.count};
    const char *where = context->where, *source = op.g->source, *type = type_of(context, node);
    const NkBytes *function = find(&importer->functions, type);
    context->where = nk_describe_node(op.g, node->name, node->type, op.inputs, count),
    op.g->source = node->name;
    if (++importer->nodes_imported > MAX_NODES)
        NK_UNSUPPORTED(op.g, "the model expands to more than %d nodes", MAX_NODES);
    if (function)
        call_function(&op, *function);
    else
        call_operator(&op, operator_named(scope, type));
    for (int i = 0; i < op.output_count; i++)
        if (nk_wants(&op, i) && !op.outputs[i])
            NK_UNSUPPORTED(op.g, "output %d is not supported", i);
    context->where = where, op.g->source = source;
    return op.outputs;
}

void nk_import_initializers(NkScope *scope, NkBytes graph) {
    NkImporter *importer = scope->importer;
    NK_EACH_FIELD(context_of(scope), graph, field) {
        if (field.number == NK_GRAPH_SPARSE_INITIALIZER)
            nk_define(scope,
                      text_at(context_of(scope),
                              nk_find_field(context_of(scope), field.bytes, 1).bytes, TENSOR_NAME),
                      nk_sparse_constant(importer->g, field.bytes, &importer->external));
        if (field.number != NK_GRAPH_INITIALIZER) continue;
        nk_define(scope, text_at(context_of(scope), field.bytes, TENSOR_NAME),
                  nk_onnx_constant(importer->g, field.bytes, &importer->external));
    }
}

NkNodes nk_import_subgraph(NkOnnxOp *op, const char *attribute, NkNode *const *inputs, int count) {
    NkContext *context = op->g->context;
    const NkBytes *message = nk_attribute(op, attribute);
    if (!message) NK_INVALID(op->g, "attribute '%s' is missing", attribute);
    NkBytes graph = nk_find_field(context, *message, ATTRIBUTE_GRAPH).bytes;
    NkScope scope = *op->scope;
    NkNodes outputs = {0};
    int given = 0;
    scope.outer = op->scope, scope.values = (NkTable){0}, scope.depth++;
    nk_import_initializers(&scope, graph);
    NK_EACH_FIELD(context, graph, field) {
        if (field.number == NK_GRAPH_INPUT && given < count)
            nk_define(&scope, nk_name_of(context, field.bytes), inputs[given++]);
    }
    if (given < count) NK_INVALID(op->g, "'%s' takes %d inputs, not %d", attribute, given, count);
    nk_import_nodes(&scope, graph);
    NK_EACH_FIELD(context, graph, field) {
        if (field.number != NK_GRAPH_OUTPUT) continue;
        NkNode *output = nk_look_up(&scope, nk_name_of(context, field.bytes));
        if (!output) NK_INVALID(op->g, "an output of '%s' is an omitted input", attribute);
        NK_PUSH(context, outputs, output);
    }
    return outputs;
}
