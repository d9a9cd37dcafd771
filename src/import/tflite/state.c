/* Variable tensors and resource variables, as states of the graph. */
#include "import/tflite/model.h"

int nk_lite_state_number(NkLiteModel *model, const char *key, const char *name) {
    NkContext *context = model->g->context;
    int **number = (int **)nk_entry(context, &model->state_numbers, key, strlen(key));
    if (*number) return **number;
    *number = nk_duplicate(context, &model->states.count, sizeof(int));
    NK_PUSH(context, model->states,
            nk_duplicate(context, &(NkLiteState){.name = name}, sizeof(NkLiteState)));
    return **number;
}

static NkNode *node_of(NkGraph *g, NkLiteState *state, NkElement element, const NkShape *shape) {
    if (state->node) return state->node;
    if (!nk_is_static(shape))
        NK_UNSUPPORTED(g, "variable '%s' needs a fixed shape; set the inputs' with --shape",
                       state->name);
    state->node = nk_node(g, NK_OP_state, element, shape, NULL, 0);
    state->node->name = state->name;
    return state->node;
}

NkNode *nk_lite_read_state(NkGraph *g, NkLiteState *state, NkElement element,
                           const NkShape *shape) {
    NkNode *x = nk_own_copy(g, node_of(g, state, element, shape));
    return state->initial ? NK_WITH(g, XOR, x, state->initial) : x;
}

void nk_lite_write_state(NkGraph *g, NkLiteState *state, NkNode *value) {
    NkNode *node = node_of(g, state, value->element, &value->shape);
    if (value->element != node->element)
        NK_INVALID(g, "variable '%s' holds %s", state->name, nk_type_text(g->context, node));
    value = nk_shaped(g, value, node->shape, nk_format(g->context, "variable '%s'", state->name));
    nk_assign(g, node, nk_dim(0), state->initial ? NK_WITH(g, XOR, value, state->initial) : value);
}

/* Each is its own next value, which tells callers that the order of runs matters. */
void nk_lite_declare_states(const NkLiteModel *model) {
    NkGraph *g = model->g;
    NkNodes rest = g->nodes;
    g->nodes = (NkNodes){0};
    for (int i = 0; i < model->states.count; i++) {
        NkNode *node = model->states.items[i]->node;
        if (node) NK_PUSH(g->context, g->nodes, node);
        if (node) NK_PUSH(g->context, g->outputs, (NkOutputPort){node->name, node, .state = node});
    }
    for (int i = 0; i < rest.count; i++) NK_PUSH(g->context, g->nodes, rest.items[i]);
}
