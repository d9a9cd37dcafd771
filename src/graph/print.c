#include "graph/builder.h"

static const char *op_name(NkOp op) {
    static const char *const names[] = {"input",
                                        "constant",
                                        "dims",
                                        "view",
                                        "reshape",
                                        "concat",
                                        "conv_transpose",
                                        "byte_conv_transpose",
                                        "annotate",
                                        "quantize",
                                        "dequantize",
                                        "integer_conv",
                                        "integer_conv_transpose",
                                        "integer_matmul",
                                        "integer_map",
                                        "integer_pool",
                                        "requantize",
                                        "lookup",
                                        "retype",
                                        "state",
                                        "variable",
                                        "fetch",
                                        "read",
                                        "set",
                                        "require",
                                        "assign",
                                        "label",
                                        "branch"};
    return op < NK_OP_input ? nk_op_info(op)->name : names[op - NK_OP_input];
}

static void print_view(NkText *text, const NkNode *node) {
    const NkViewMap *map = node->view;
    for (int i = 0; i < node->shape.rank; i++) {
        nk_print(text, i ? "," : " axes=");
        if (map->axis[i] < 0) {
            nk_print(text, "_");
            continue;
        }
        nk_print(text, "%d", map->axis[i]);
        if (!nk_dim_is(map->step[i], 1))
            nk_print(text, "*%s", nk_dim_text(text->context, map->step[i]));
    }
    for (int i = 0; i < node->inputs[0]->shape.rank; i++)
        if (!nk_dim_is(map->start[i], 0))
            nk_print(text, " start%d=%s", i, nk_dim_text(text->context, map->start[i]));
}

static void print_input(NkText *text, const NkNode *input) {
    double value;
    if (!nk_is_constant(input))
        nk_print(text, " %%%d", input->id);
    else if (nk_is_uniform(input, &value))
        nk_print(text, " %g", value);
    else
        nk_print(text, " constant%s", nk_shape_text(text->context, &input->shape));
}

static void print_node(NkText *text, const NkNode *node) {
    const NkOpInfo *info = nk_op_info(nk_instruction_for(node->op));
    nk_print(text, "%%%d = %s", node->id, op_name(node->op));
    if (node->op == NK_OP_map && !node->expression.count)
        nk_print(text, " %s", nk_functions[node->function].name);
    for (int i = 0; i < node->input_count; i++) print_input(text, node->inputs[i]);
    if (info) nk_print_attributes(text, info->fields, &node->attributes);
    if (node->op == NK_OP_view) print_view(text, node);
    if (node->op == NK_OP_concat) nk_print(text, " axis=%d", node->index);
    if (node->op >= NK_OP_label) nk_print(text, " L%d", node->index);
    if (node->op == NK_OP_read || node->op == NK_OP_set)
        nk_print(text, " to %s", nk_dim_text(text->context, node->symbol));
    if (!nk_dim_is(node->value, 0))
        nk_print(text, " (%s)",
                 nk_printable(text->context, nk_dim_text(text->context, node->value)));
    nk_print_expression(text, node->expression);
    nk_print(text, " : %s  ; %s\n", nk_printable(text->context, nk_type_text(text->context, node)),
             nk_printable(text->context, node->name));
}

void nk_print_graph(NkText *text, const NkGraph *g) {
    for (int i = 0; i < g->nodes.count; i++)
        if (!nk_is_constant(g->nodes.items[i])) print_node(text, g->nodes.items[i]);
    for (int i = 0; i < g->outputs.count; i++) {
        nk_print(text, "output");
        print_input(text, g->outputs.items[i].node);
        nk_print(text, "  ; %s\n", nk_printable(text->context, g->outputs.items[i].name));
    }
}
