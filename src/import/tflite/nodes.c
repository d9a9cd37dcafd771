/* Subgraphs, and the dispatch of each node to its operator. */
#include "import/tflite/operator.h"

enum { CODE, INPUTS, OUTPUTS, OPTIONS = 4, MORE_OPTIONS = 12 };
/* Subgraphs count each time that they are expanded. */
enum { MAX_NESTING = 64, MAX_NODES = 1 << 20 };

void nk_lite_register_operators(NkLiteModel *model) {
#define NK_ROW(family) nk_lite_##family,
    static const NkLiteOperator *const families[] = {NK_LITE_FAMILIES(NK_ROW)};
#undef NK_ROW
    for (int i = 0; i < NK_COUNT(families); i++)
        for (const NkLiteOperator *row = families[i]; row->name; row++)
            *nk_entry(model->g->context, &model->operators, row->name, strlen(row->name)) =
                (void *)row;
}

NkLiteScope *nk_lite_open_subgraph(NkLiteModel *model, int64_t index) {
    NkFlatTable table = nk_flat_item(model->subgraphs, index, "subgraph");
    NkLiteScope scope = {model,
                         index,
                         .tables = nk_flat_vector(table, 0, 4),
                         .inputs = nk_flat_vector(table, 1, 4),
                         .outputs = nk_flat_vector(table, 2, 4),
                         .operators = nk_flat_vector(table, 3, 4)};
    return nk_duplicate(model->g->context, &scope, sizeof scope);
}

static const char *type_of(const NkLiteModel *model, NkFlatTable node) {
    return nk_lite_operator_name(
        nk_flat_item(model->codes, nk_flat_integer(node, CODE, 4, 0), "operator code"));
}

/* Nodes have no names of their own, so each goes by its first output's. */
static const char *name_of(const NkLiteScope *scope, NkFlatTable node, int position) {
    NkFlatVector outputs = nk_flat_vector(node, OUTPUTS, 4);
    const char *name =
        outputs.count ? nk_lite_given_name(scope, nk_flat_integer_at(outputs, 0)) : "";
    return *name ? name : nk_format(node.context, "node %d", position);
}

static void count_node(NkLiteModel *model) {
    if (++model->nodes_imported > MAX_NODES)
        NK_UNSUPPORTED(model->g, "the model expands to more than %d nodes", MAX_NODES);
}

void nk_lite_check_operators(NkLiteModel *model) {
    NkContext *context = model->g->context;
    NkText unsupported = nk_text(context);
    NkTable listed = {0};
    for (int subgraph = 0; subgraph < model->subgraphs.count; subgraph++) {
        const NkLiteScope *scope = nk_lite_open_subgraph(model, subgraph);
        for (int i = 0; i < scope->operators.count; i++, count_node(model)) {
            NkFlatTable node = nk_flat_item(scope->operators, i, "node");
            const char *type = type_of(model, node);
            if (nk_find(&model->operators, type, strlen(type)) ||
                nk_find(&listed, type, strlen(type)))
                continue;
            *nk_entry(context, &listed, type, strlen(type)) = model;
            nk_print(&unsupported, "%s%.60s (node '%.60s')", unsupported.length ? ", " : "", type,
                     name_of(scope, node, i));
        }
    }
    nk_refuse_operators(model->g, &unsupported, "docs/tflite.md");
}

static NkLiteOp read_node(NkLiteScope *scope, NkFlatTable node) {
    NkContext *context = node.context;
    NkFlatVector inputs = nk_flat_vector(node, INPUTS, 4),
                 outputs = nk_flat_vector(node, OUTPUTS, 4);
    NkLiteOp op = {
        scope->model->g,
        scope,
        node,
        nk_flat_table(node, nk_flat_table(node, MORE_OPTIONS).at ? MORE_OPTIONS : OPTIONS),
        .sources = NK_NEW(context, NkLiteTensor *, inputs.count),
        .targets = NK_NEW(context, NkLiteTensor *, outputs.count),
        .inputs = NK_NEW(context, NkNode *, inputs.count),
        .outputs = NK_NEW(context, NkNode *, outputs.count + 1),
        .input_count = inputs.count,
        .output_count = outputs.count};
    for (int i = 0; i < inputs.count; i++) {
        if (nk_flat_integer_at(inputs, i) == -1) continue;
        op.sources[i] = nk_lite_tensor(scope, nk_flat_integer_at(inputs, i));
        op.inputs[i] = nk_lite_value(scope, op.sources[i]);
    }
    for (int i = 0; i < outputs.count; i++)
        op.targets[i] = nk_lite_tensor(scope, nk_flat_integer_at(outputs, i));
    return op;
}

static void require_numbers(NkGraph *g, NkLiteTensor *const *tensors, int count) {
    for (int i = 0; i < count; i++)
        if (tensors[i] && tensors[i]->kind != NK_LITE_NUMBERS)
            NK_UNSUPPORTED(g, "tensor '%s' is %s, which is not supported here", tensors[i]->name,
                           tensors[i]->kind == NK_LITE_COMPLEX ? "complex" : "a resource");
}

/* The first dynamic-range converters declared their symmetric int8 weights as uint8. */
static NkNode *real_input(const NkLiteOp *op, int index) {
    NkLiteTensor t = *op->sources[index];
    NkNode *x = op->inputs[index];
    if (t.element == NK_U8 && !t.zero_point && nk_is_constant(x) &&
        nk_is_real(nk_lite_target(op, 0)->element))
        x = nk_bitcast(op->g, x, t.element = NK_I8);
    return nk_lite_dequantize(op->g, &t, x);
}

static NkNode *through_reals(NkLiteOp *op, NkLiteImport import) {
    for (int i = 0; i < op->input_count; i++)
        if (op->sources[i] && nk_lite_is_quantized(op->sources[i]))
            op->inputs[i] = real_input(op, i);
    NkNode *y = import(op->g, op);
    const NkLiteTensor *target = nk_lite_target(op, 0);
    return nk_is_real(y->element) && nk_lite_is_quantized(target)
               ? nk_lite_quantize(op->g, target, y)
               : y;
}

static NkNode *through_table(NkLiteOp *op, NkLiteImport import) {
    NkNode *x = nk_lite_in(op, 0);
    op->inputs[0] = nk_every_byte(op->g, x->element), op->input_count = 1;
    return nk_lookup(op->g, x, through_reals(op, import));
}

static NkNode *call_operator(NkLiteOp *op, const NkLiteOperator *row) {
    bool takes_quantized = nk_lite_optional(op, 0) && nk_lite_is_quantized(op->sources[0]),
         gives_quantized = op->output_count && nk_lite_is_quantized(op->targets[0]);
    op->variant = row->variant;
    if (row->domain == NK_LITE_ANY) return row->import(op->g, op);
    require_numbers(op->g, op->sources, op->input_count);
    require_numbers(op->g, op->targets, op->output_count);
    NkNode *y =
        row->integer && (takes_quantized || gives_quantized) ? row->integer(op->g, op) : NULL;
    if (y) return y;
    if (row->domain == NK_LITE_STORED) return row->import(op->g, op);
    bool has_table = row->domain == NK_LITE_UNARY && takes_quantized &&
                     nk_element_bytes(op->inputs[0]->element) == 1;
    return (has_table ? through_table : through_reals)(op, row->import);
}

/* `verify` finds a tensor by its name, so only the first to have it is listed. */
static void list_tensor(const NkLiteOp *op, const NkLiteTensor *t, const char *type,
                        NkTable *names) {
    if (op->scope->depth || t->kind != NK_LITE_NUMBERS || t->value->layout ||
        t->value->shape.rank > NNKILN_MAX_RANK || nk_find(names, t->name, strlen(t->name)))
        return;
    *nk_entry(op->g->context, names, t->name, strlen(t->name)) = t->value;
    NK_PUSH(op->g->context, op->g->source_tensors, (NkSourceTensor){t->name, op->g->source, type});
}

static void import_node(NkLiteScope *scope, int position, NkTable *names) {
    NkGraph *g = scope->model->g;
    NkFlatTable node = nk_flat_item(scope->operators, position, "node");
    const char *type = type_of(scope->model, node);
    g->source = name_of(scope, node, position);
    g->context->where = nk_describe_node(g, g->source, type, NULL, 0);
    count_node(scope->model);
    NkLiteOp op = read_node(scope, node);
    g->context->where = nk_describe_node(g, g->source, type, op.inputs, op.input_count);
    op.outputs[0] = call_operator(&op, nk_find(&scope->model->operators, type, strlen(type)));
    for (int i = 0; i < op.output_count; i++) {
        if (!op.outputs[i]) NK_INVALID(g, "it has no output %d", i);
        nk_lite_define(g, op.targets[i], op.outputs[i]);
        list_tensor(&op, op.targets[i], type, names);
    }
}

void nk_lite_import_nodes(NkLiteScope *scope) {
    NkGraph *g = scope->model->g;
    const char *where = g->context->where, *source = g->source;
    NkTable names = {0};
    for (int i = 0; i < scope->operators.count; i++) import_node(scope, i, &names);
    g->context->where = where, g->source = source;
}

NkNodes nk_lite_call(const NkLiteScope *caller, int64_t subgraph, NkNode *const *inputs,
                     int count) {
    NkLiteModel *model = caller->model;
    NkGraph *g = model->g;
    NkLiteScope *scope = nk_lite_open_subgraph(model, subgraph);
    NkNodes outputs = {0};
    if (scope->inputs.count != count)
        NK_INVALID(g, "subgraph %lld takes %d inputs, not %d", (long long)subgraph,
                   scope->inputs.count, count);
    for (int i = 0; i < count; i++)
        nk_lite_define(g, nk_lite_tensor(scope, nk_flat_integer_at(scope->inputs, i)), inputs[i]);
    if ((scope->depth = caller->depth + 1) > MAX_NESTING)
        NK_UNSUPPORTED(g, "subgraphs nest more than %d deep", MAX_NESTING);
    nk_lite_import_nodes(scope);
    for (int i = 0; i < scope->outputs.count; i++) {
        NkLiteTensor *output = nk_lite_tensor(scope, nk_flat_integer_at(scope->outputs, i));
        NK_PUSH(g->context, outputs, nk_lite_value(scope, output));
    }
    return outputs;
}
