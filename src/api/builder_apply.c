/* Applies an operator by presenting it to the importer as an ONNX node. */
#include "api/building.h"

static void add_attribute(nnkiln_builder *b, NkOnnxNode *node, const nnkiln_attribute *given) {
    NkOnnxAttribute attribute = nk_encode_attribute(b, given);
    for (int i = 0; i < node->attributes.count; i++)
        if (!strcmp(node->attributes.items[i].name, attribute.name))
            NK_MISUSE(b, "attribute '%s' is given twice", attribute.name);
    NK_PUSH(&b->module.context, node->attributes, attribute);
}

static NkOnnxNode *node_for(nnkiln_builder *b, const nnkiln_operation *operation) {
    NkContext *context = &b->module.context;
    NkOnnxNode *node = NK_NEW(context, NkOnnxNode, 1);
    node->type = nk_copy_name(b, operation->type, "an operator");
    node->domain = node->overload = "";
    b->operations++;
    node->name = operation->name ? nk_copy_name(b, operation->name, "a node")
                                 : nk_format(context, "%s_%d", node->type, b->operations);
    context->where = nk_format(context, "node '%s'", node->name);
    nk_check_list(b, operation->inputs, operation->input_count, "inputs");
    nk_check_list(b, operation->attributes, operation->attribute_count, "attributes");
    nk_check_list(b, operation->outputs, operation->output_count, "outputs");
    for (int i = 0; i < operation->input_count; i++)
        NK_PUSH(context, node->inputs, operation->inputs[i] ? node->name : "");
    for (int i = 0; i < operation->attribute_count; i++)
        add_attribute(b, node, &operation->attributes[i]);
    for (int i = 0; i < operation->output_count || !i; i++)
        NK_PUSH(context, node->outputs, node->name);
    return node;
}

static void *apply(nnkiln_builder *b, const void *argument) {
    const nnkiln_operation *operation = argument;
    if (!operation) NK_MISUSE(b, "the operation is NULL");
    NkOnnxNode *node = node_for(b, operation);
    NkNode **inputs = NK_NEW(&b->module.context, NkNode *, operation->input_count);
    for (int i = 0; i < operation->input_count; i++)
        if (operation->inputs[i]) inputs[i] = nk_node_of(b, operation->inputs[i]);
    NkNode **outputs = nk_apply_operator(b->scope, node, inputs, operation->input_count);
    for (int i = 0; i < operation->output_count; i++)
        operation->outputs[i] = nk_value_of(b, outputs[i]);
    return operation->output_count ? operation->outputs[0] : nk_value_of(b, outputs[0]);
}

nnkiln_value *nnkiln_apply(nnkiln_builder *builder, const nnkiln_operation *operation) {
    nnkiln_value *first = nk_build(builder, apply, operation);
    if (first || !operation || !operation->outputs) return first;
    for (int i = 0; i < operation->output_count; i++) operation->outputs[i] = NULL;
    return NULL;
}
