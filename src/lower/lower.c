/* Walks the graph in order, resolving views and emitting instructions, then assembles them. */
#include "lower/lowering.h"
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
    default: return lower_computation(l, node);
    }
}

static void fill_output(NkLowering *l, int index) {
    const NkNode *node = l->graph->outputs.items[index].node;
    const NkNodeState *state = &l->states[node->id];
    bool wished = state->wish_known && state->output == index;
    nk_emit_copy(l, wished ? state->wish : nk_port_value(l, NK_IN_OUTPUT, index, node),
                 state->value);
}

static void lower_nodes(NkLowering *l) {
    const NkGraph *g = l->graph;
    for (int i = 0; i < g->nodes.count; i++) {
        l->name = g->nodes.items[i]->name;
        l->states[i].value = lower_node(l, g->nodes.items[i]);
        if (l->states[i].output >= 0) fill_output(l, l->states[i].output);
    }
    for (int i = 0; i < g->outputs.count; i++)
        if (l->states[g->outputs.items[i].node->id].output != i) fill_output(l, i);
}

static void give_address(NkLowering *l, NkBuffer *buffer) {
    if (buffer->space == NK_IN_CONSTANT) {
        buffer->index = l->program->constants.count;
        NK_PUSH(l->context, l->program->constants,
                (NkBytes){buffer->data, (size_t)buffer->bytes.constant});
        return;
    }
    const NkDim *dims = buffer->data;
    int64_t count = buffer->bytes.constant / (int64_t)sizeof(int64_t);
    for (int64_t i = 0; i < count; i++) nk_lower_dim(l, dims[i]);
    buffer->index = 0, buffer->offset.value = l->program->slot_count * (int64_t)sizeof(int64_t);
    for (int64_t i = 0; i < count; i++) {
        nk_push_scalar(l, nk_lower_dim(l, dims[i]));
        nk_store_scalar(l);
    }
}

static NkScalar offset_of(NkLowering *l, const NkValue *value) {
    NkDim within = nk_dim_times(value->layout.offset, nk_element_bytes(value->element));
    NkScalar start = value->buffer->offset;
    if (!start.in_slot) return nk_lower_dim(l, nk_dim_plus(within, start.value));
    if (nk_dim_is(within, 0)) return start;
    nk_push_scalar(l, nk_lower_dim(l, within));
    nk_push_scalar(l, start);
    nk_emit_scalar_op(l, NK_OP_add, 0);
    return nk_store_scalar(l);
}

static NkReference reference_to(NkLowering *l, const NkValue *value) {
    const NkLayout *layout = &value->layout;
    if (value->buffer->index < 0) give_address(l, value->buffer);
    NkReference reference = {
        value->buffer->space, value->buffer->index,
        value->element,       layout->shape.rank,
        offset_of(l, value),  NK_NEW(l->context, NkScalarAxis, layout->shape.rank)};
    for (int i = 0; i < reference.rank; i++) {
        reference.axes[i].size = nk_lower_dim(l, layout->shape.dims[i]);
        reference.axes[i].stride = nk_lower_dim(l, layout->strides[i]);
    }
    return reference;
}

static void assemble_body(NkLowering *l) {
    for (const NkDraft *draft = l->drafts.items; draft != l->drafts.items + l->drafts.count;
         draft++) {
        NkInstruction instruction = draft->instruction;
        const NkBuffer *host = draft->operands[0].buffer->host;
        bool took_over = instruction.op == NK_OP_copy && host &&
                         draft->operands[0].buffer->first == draft - l->drafts.items;
        if (took_over) continue;
        instruction.operands = NK_NEW(l->context, NkReference, instruction.operand_count);
        for (int i = 0; i < instruction.operand_count; i++)
            instruction.operands[i] = reference_to(l, &draft->operands[i]);
        NK_PUSH(l->context, l->program->body, instruction);
    }
}

static NkPort port_of(NkLowering *l, const char *name, const NkNode *node) {
    NkPort port = {
        .info = {.name = name, .element = (nnkiln_element)node->element, .rank = node->shape.rank}};
    if (port.info.rank > NNKILN_MAX_RANK)
        nk_fail(l->context, NNKILN_UNSUPPORTED, "'%s' has rank %d, and the limit is %d", name,
                port.info.rank, NNKILN_MAX_RANK);
    for (int i = 0; i < port.info.rank; i++) {
        NkDim size = node->shape.dims[i];
        port.sizes[i] = nk_lower_dim(l, size);
        port.info.shape[i] = size.sum ? -1 : size.constant;
        if (size.sum) port.info.dimension_names[i] = nk_dim_text(l->context, size);
    }
    return port;
}

static NkLowering lower_body(NkContext *context, const NkGraph *g) {
    NkLowering l = {context, g, NK_NEW(context, NkProgram, 1),
                    .states = NK_NEW(context, NkNodeState, g->nodes.count)};
    nk_lower_symbols(&l);
    nk_assign_layouts(&l);
    lower_nodes(&l);
    nk_plan_memory(&l);
    if (l.drafts.count) assemble_body(&l);
    return l;
}

const NkProgram *nk_lower(NkGraph *g) {
    nk_tidy(g);
    NkLowering l = lower_body(g->context, g);
    for (int i = 0; i < g->inputs.count; i++)
        NK_PUSH(l.context, l.program->inputs,
                port_of(&l, g->inputs.items[i]->name, g->inputs.items[i]));
    for (int i = 0; i < g->outputs.count; i++)
        NK_PUSH(l.context, l.program->outputs,
                port_of(&l, g->outputs.items[i].name, g->outputs.items[i].node));
    nk_verify_program(l.context, l.program);
    return l.program;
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
    NK_PUSH(context, g.outputs, (NkOutputPort){node->name, node});
    nk_tidy(&g);
    NkProgram *program = lower_body(context, &g).program;
    NK_PUSH(context, program->outputs,
            (NkPort){.info = {.element = (nnkiln_element)node->element, .rank = 1},
                     .sizes = {{nk_elements(&node->shape).constant, false}}});
    nk_verify_program(context, program);
    nk_evaluate(context, program, folding->result);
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
