/* The invariants that every pass must keep. */
#include "graph/graph.h"

static const char *fault_in(const NkGraph *g, const NkNode *node) {
    const NkOpInfo *info = nk_op_info(nk_instruction_for(node->op));
    for (int i = 0; i < node->input_count; i++) {
        const NkNode *input = node->inputs[i];
        if (input->id >= node->id || g->nodes.items[input->id] != input)
            return "an input does not come before it";
        bool elementwise = info && info->takes_epilogue && i >= info->inputs;
        if (elementwise && (!nk_same_shape(&input->shape, &node->shape) ||
                            (input->element != node->element && !nk_is_comparison(node->function) &&
                             !nk_works_on_levels(node->op))))
            return "an elementwise input has another type";
    }
    if (info && node->input_count < info->inputs) return "it has too few inputs";
    if (node->op == NK_OP_map && !node->expression.count &&
        node->input_count != nk_functions[node->function].arity)
        return "its function has another arity";
    bool moves = node->op == NK_OP_view || node->op == NK_OP_reshape || node->op == NK_OP_concat;
    if (moves && node->element != node->inputs[0]->element) return "it changes the element type";
    for (int i = 0; node->op == NK_OP_view && i < node->shape.rank; i++)
        if (node->view->axis[i] >= node->inputs[0]->shape.rank)
            return "it views an axis that does not exist";
    return NULL;
}

void nk_check_graph(const NkGraph *g, const char *after) {
    for (int i = 0; i < g->nodes.count; i++) {
        const char *fault = fault_in(g, g->nodes.items[i]);
        if (fault)
            NK_INVALID(g, "internal error after %s, in node '%s': %s", after,
                       g->nodes.items[i]->name, fault);
    }
}
