/* Walks the graph in order, resolving views and emitting instructions, then plans their memory and
 * assembles them. */
#include "lower/streams.h"
#include "vm/objects.h"

static NkValue value_of(const NkLowering *l, const NkNode *node) {
    return l->states[node->id].value;
}

static NkValue lower_reshape(NkLowering *l, const NkNode *node) {
    NkValue source = value_of(l, node->inputs[0]), result = source;
    if (nk_reshape_layout(&source.layout, &node->shape, &result.layout)) return result;
    NkValue destination = result = nk_place(l, node);
    nk_reshape_layout(&result.layout, &source.layout.shape, &destination.layout);
    nk_emit_copy(l, destination, source);
    return result;
}

static NkValue lower_concat(NkLowering *l, const NkNode *node) {
    NkValue whole = nk_place(l, node);
    NkDim start = nk_dim(0);
    for (int i = 0; i < node->input_count; i++) {
        nk_emit_copy(l, nk_concat_part(&whole, node, i, start), value_of(l, node->inputs[i]));
        start = nk_dim_add(start, nk_size(node->inputs[i], node->index));
    }
    return whole;
}

static NkValue lower_computation(NkLowering *l, const NkNode *node) {
    NkValue operands[NK_MAX_OPERANDS + 1], result = operands[0] = nk_place(l, node);
    for (int i = 0; i < node->input_count; i++) operands[i + 1] = value_of(l, node->inputs[i]);
    if (!nk_dim_is(nk_elements(&node->shape), 0)) nk_lower_computation(l, node, operands);
    return result;
}

/* Slots hold int64. */
static NkValue lower_dims(NkLowering *l, const NkNode *node) {
    NkValue slots = nk_data_value(l, node);
    if (node->element == NK_I64) return slots;
    NkLayout dense = nk_dense_layout(&node->shape, nk_row_major(node->shape.rank));
    NkValue result = nk_new_value(l, node->element, &dense);
    nk_lower_computation(l, &(NkNode){NK_OP_cast, node->element, node->shape, .input_count = 1},
                         (NkValue[]){result, slots});
    return result;
}

static NkValue lower_node(NkLowering *l, const NkNode *node) {
    NkValue value;
    switch (node->op) {
    case NK_OP_input: return nk_port_value(l, NK_IN_INPUT, node->index, node);
    case NK_OP_constant: return nk_data_value(l, node);
    case NK_OP_dims: return lower_dims(l, node);
    case NK_OP_reshape: return lower_reshape(l, node);
    case NK_OP_concat: return lower_concat(l, node);
    case NK_OP_retype:
        value = value_of(l, node->inputs[0]);
        value.element = node->element;
        return value;
    case NK_OP_view:
        value = value_of(l, node->inputs[0]);
        value.layout = nk_view_layout(&value.layout, node->view, &node->shape);
        return value;
    default: return node->op >= NK_OP_state ? nk_lower_effect(l, node) : lower_computation(l, node);
    }
}

static void fill_output(NkLowering *l, int index) {
    const NkNode *node = l->graph->outputs.items[index].node;
    const NkNodeState *state = &l->states[node->id];
    bool wished =
        state->wish.buffer && state->wish.buffer == l->ports[1][index] && state->output == index;
    nk_emit_copy(l, wished ? state->wish : nk_port_value(l, NK_IN_OUTPUT, index, node),
                 state->value);
}

static void keep_result(NkLowering *l, int index) {
    const NkNode *node = l->graph->outputs.items[index].node;
    NkLayout dense = nk_dense_layout(&node->shape, nk_row_major(node->shape.rank));
    nk_emit_copy(l, l->results[index] = nk_new_value(l, node->element, &dense), value_of(l, node));
}

static void lower_nodes(NkLowering *l) {
    const NkGraph *g = l->graph;
    for (int i = 0; i < g->nodes.count; i++) {
        l->name = g->nodes.items[i]->name;
        l->states[i].value = lower_node(l, g->nodes.items[i]);
        if (l->states[i].output >= 0) fill_output(l, l->states[i].output);
    }
    for (int i = 0; i < g->outputs.count; i++) {
        const NkNode *node = g->outputs.items[i].node;
        if (g->outputs.items[i].state || l->states[node->id].output == i) continue;
        if (nk_is_late(&node->shape))
            keep_result(l, i);
        else
            fill_output(l, i);
    }
    nk_update_states(l);
}

static void form_streams(NkLowering *l) {
    NkStream stream;
    for (int first = 0; l->plan.streams && first < l->drafts.count; first++)
        if (l->plan.streams[first] && nk_describe_stream(l, first, l->plan.streams[first], &stream))
            nk_form_stream(l, &stream);
}

NkLowering nk_lower_as(NkContext *context, const NkGraph *g, NkLoweringPlan plan) {
    NkLowering l = {context,
                    g,
                    NK_NEW(context, NkProgram, 1),
                    .states = NK_NEW(context, NkNodeState, g->nodes.count),
                    .plan = plan,
                    .ports = {NK_NEW(context, NkBuffer *, g->inputs.count),
                              NK_NEW(context, NkBuffer *, g->outputs.count)},
                    .results = NK_NEW(context, NkValue, g->outputs.count)};
    l.code = &l.program->shape_code, l.program->ports_in_arena = g->ports_in_arena;
    nk_lower_symbols(&l);
    nk_assign_layouts(&l);
    lower_nodes(&l);
    nk_count_uses(&l);
    form_streams(&l);
    if (!plan.has_no_chains) nk_link_chains(&l);
    nk_plan_memory(&l);
    nk_assemble(&l);
    nk_verify_program(context, l.program);
    return l;
}

typedef struct Folding {
    const NkNode *node;
    void *result;
} Folding;

static void fold(NkContext *context, void *data) {
    const Folding *folding = data;
    NkGraph g = {.context = context};
    NkNode *node = nk_clone(&g, folding->node, 0);
    for (int i = 0; i < node->input_count; i++)
        NK_PUSH(context, g.nodes, node->inputs[i] = nk_clone(&g, node->inputs[i], 0));
    NK_PUSH(context, g.nodes, node);
    // As a vector, its rank may exceed a port's.
    NK_PUSH(context, g.outputs,
            (NkOutputPort){node->name,
                           .node = nk_node(&g, NK_OP_reshape, node->element,
                                           &NK_SHAPE(nk_elements(&node->shape)), &node, 1)});
    NK_PUSH(context, g.nodes, g.outputs.items[0].node);
    nk_tidy(&g);
    nk_evaluate(context, nk_lower_as(context, &g, (NkLoweringPlan){0}).program, folding->result);
}

static void evaluate(NkGraph *g, NkNode *node, void *result) {
    nnkiln_error error;
    if (nk_try_once(fold, &(Folding){node, result}, &error))
        nk_fail(g->context, error.status, "%s", error.message);
}

NkGraph *nk_new_graph(NkContext *context) {
    NkGraph *g = NK_NEW(context, NkGraph, 1);
    *g = (NkGraph){context, .dims = NK_NEW(context, NkDimPool, 1), .source = "",
                   .evaluate = evaluate};
    g->dims->context = context;
    return g;
}
