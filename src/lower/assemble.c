/* Turns drafts into the body of the program, once every buffer has its place. */
#include "lower/blocks.h"

static void give_address(NkLowering *l, NkBuffer *buffer) {
    if (buffer->space == NK_IN_CONSTANT) {
        buffer->index = l->program->constants.count;
        NK_PUSH(l->context, l->program->constants,
                (NkBytes){buffer->data, (size_t)buffer->bytes.constant});
        return;
    }
    const NkDim *dims = buffer->data;
    int64_t count = buffer->bytes.constant / (int64_t)sizeof(int64_t);
    bool late = false;
    for (int64_t i = 0; i < count; i++) nk_lower_dim(l, dims[i]), late |= nk_dim_is_late(dims[i]);
    // Late values are stored again at each use, which may lie in another branch.
    buffer->index = late ? -1 : 0,
    buffer->offset.value = l->program->slot_count * (int64_t)sizeof(int64_t);
    l->code = late ? &l->program->body : &l->program->shape_code;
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
    l->code = nk_dim_is_late(within) ? &l->program->body : &l->program->shape_code;
    nk_push_scalar(l, nk_lower_dim(l, within));
    nk_push_scalar(l, start);
    nk_emit_scalar_op(l, NK_OP_add, 0);
    return nk_store_scalar(l);
}

static NkReference reference_to(NkLowering *l, const NkValue *value) {
    const NkLayout *layout = &value->layout;
    if (value->buffer->index < 0) give_address(l, value->buffer);
    NkReference reference = {
        value->buffer->space, (int)nk_size_max(value->buffer->index, 0),
        value->element,       layout->shape.rank,
        offset_of(l, value),  NK_NEW(l->context, NkScalarAxis, layout->shape.rank),
        value->buffer->ring,  nk_root_of(value->buffer)};
    for (int i = 0; i < reference.rank; i++) {
        reference.axes[i].size = nk_lower_dim(l, layout->shape.dims[i]);
        reference.axes[i].stride = nk_lower_dim(l, layout->strides[i]);
    }
    return reference;
}

/* Adds to the body an instruction that pops a dimension. */
static void consume(NkLowering *l, NkDim value, NkOp op, int64_t immediate, const char *name) {
    NkScalar scalar = nk_lower_dim(l, value);
    l->code = &l->program->body;
    nk_push_scalar(l, scalar);
    NK_PUSH(l->context, *l->code, (NkInstruction){.op = op, .immediate = immediate, .name = name});
}

static NkInstruction with_operands(NkLowering *l, const NkDraft *draft) {
    NkInstruction instruction = draft->instruction;
    instruction.operands = NK_NEW(l->context, NkReference, instruction.operand_count);
    for (int i = 0; i < instruction.operand_count; i++)
        instruction.operands[i] = reference_to(l, &draft->operands[i]);
    return instruction;
}

static void assemble_layer(NkLowering *l, const NkDraft *draft, int time) {
    NkBuffer *output = draft->operands[0].buffer;
    bool took_over = draft->instruction.op == NK_OP_copy && output->host && output->first == time;
    if (took_over) return;
    if (output->space == NK_IN_HEAP && (output->is_variable || !output->reserved))
        consume(l, output->is_variable ? draft->reserve : output->bytes, NK_OP_reserve,
                output->index, NULL);
    output->reserved = true;
    NkInstruction instruction = with_operands(l, draft);
    NK_PUSH(l->context, l->layer_times, time);
    NK_PUSH(l->context, l->program->body, instruction);
}

/* Copies a number into its symbol's slot, then clamps it to the range that the compiler assumed. */
static void assemble_read(NkLowering *l, const NkDraft *draft) {
    NK_PUSH(l->context, l->layer_times, (int)(draft - l->drafts.items));
    NkScalar slot = nk_symbol_slot(l, draft->effect->symbol);
    NkRange range = nk_dim_range(draft->effect->symbol);
    NkInstruction copy = with_operands(l, draft);
    copy.operands[0].space = NK_IN_SLOTS, copy.operands[0].index = 0;
    copy.operands[0].offset = (NkScalar){slot.value * (int64_t)sizeof(int64_t), false};
    NK_PUSH(l->context, l->program->body, copy);
    l->code = &l->program->body;
    nk_push_scalar(l, slot);
    nk_emit_scalar_op(l, NK_OP_push, range.low), nk_emit_scalar_op(l, NK_OP_max, 0);
    nk_emit_scalar_op(l, NK_OP_push, range.high), nk_emit_scalar_op(l, NK_OP_min, 0);
    nk_emit_scalar_op(l, NK_OP_store, slot.value);
}

static void assemble_effect(NkLowering *l, const NkDraft *draft, int *labels) {
    const NkNode *node = draft->effect;
    if (node->op == NK_OP_read) assemble_read(l, draft);
    if (node->op == NK_OP_set)
        consume(l, node->value, NK_OP_store, nk_symbol_slot(l, node->symbol).value, NULL);
    if (node->op == NK_OP_require) consume(l, node->value, NK_OP_check, 0, node->name);
    if (node->op == NK_OP_label) labels[node->index] = l->program->body.count;
    if (node->op == NK_OP_branch && nk_dim_is(node->value, 0))
        NK_PUSH(l->context, l->program->body,
                (NkInstruction){.op = NK_OP_jump, .immediate = node->index});
    else if (node->op == NK_OP_branch)
        consume(l, node->value, NK_OP_jump_unless, node->index, NULL);
    if (node->op >= NK_OP_label) l->late_slots = (NkTable){0};
}

static NkPort port_of(NkLowering *l, const char *name, const NkNode *node, nnkiln_role role,
                      const NkLabels *labels) {
    NkPort port = {.info = {.name = name,
                            .element = (nnkiln_element)node->element,
                            .rank = node->shape.rank,
                            .data_dependent = nk_is_late(&node->shape),
                            .role = role}};
    if (port.info.rank > NNKILN_MAX_RANK)
        nk_fail(l->context, NNKILN_UNSUPPORTED, "'%s' has rank %d, and the limit is %d", name,
                port.info.rank, NNKILN_MAX_RANK);
    for (int i = 0; i < port.info.rank; i++) {
        NkDim size = node->shape.dims[i];
        port.sizes[i] = nk_lower_dim(l, size);
        port.info.shape[i] = size.sum ? -1 : size.constant;
        if (size.sum)
            port.info.dimension_names[i] =
                nk_dim_is_late(size) ? "data-dependent" : nk_dim_text(l->context, size);
    }
    if (!labels) return port;
    port.info.role = !labels->are_keys      ? NNKILN_ROLE_LABELS
                     : labels->are_integers ? NNKILN_ROLE_INTEGER_KEYS
                                            : NNKILN_ROLE_STRING_KEYS;
    port.info.labels = labels->names, port.info.label_count = labels->count;
    return port;
}

/* A length of a state that no input supplies is the state's own. */
static void record_state(NkLowering *l, const NkOutputPort *output) {
    l->program->has_user_state = true;
    for (int i = 0; i < output->state->shape.rank; i++) {
        NkDim before = nk_size(output->state, i), after = nk_size(output->node, i);
        if (!before.sum || nk_is_input_size(l->graph, before)) continue;
        NkSymbol *symbol = &l->program->symbols.items[nk_symbol_slot(l, before).value];
        symbol->is_state = true, symbol->next = nk_lower_dim(l, after);
    }
}

static void locate_port(const NkLowering *l, NkPort *port, const NkBuffer *buffer) {
    if (!l->graph->ports_in_arena) return;
    if (port->info.data_dependent)
        nk_fail(l->context, NNKILN_BAD_OPTION,
                "--io arena cannot place '%s', whose shape depends on the data", port->info.name);
    if (l->program->tensor_bytes.in_slot)
        nk_fail(l->context, NNKILN_BAD_OPTION,
                "--io arena needs a bound on each dimension; give one with --dim");
    port->location =
        (NkReference){NK_IN_ARENA, 0, (NkElement)port->info.element, .offset = buffer->offset};
}

static void assemble_ports(NkLowering *l) {
    const NkGraph *g = l->graph;
    for (int i = 0; i < g->inputs.count; i++) {
        const NkNode *input = g->inputs.items[i];
        NkPort port = port_of(l, input->name, input, NNKILN_ROLE_TENSOR, NULL);
        port.info.quantization = input->port_quantization;
        locate_port(l, &port, l->ports[0][i]);
        NK_PUSH(l->context, l->program->inputs, port);
    }
    for (int i = 0; i < g->outputs.count; i++) {
        const NkOutputPort *output = &g->outputs.items[i];
        const NkBuffer *result = l->results[i].buffer;
        if (output->state) {
            record_state(l, output);
            continue;
        }
        NkPort port = port_of(l, output->name, output->node, output->role, output->labels);
        port.info.quantization = output->quantization;
        locate_port(l, &port, l->ports[1][i]);
        if (result)
            port.location =
                (NkReference){result->space, result->index, output->node->element,
                              .offset = result->offset, .tensor = nk_root_of(l->results[i].buffer)};
        NK_PUSH(l->context, l->program->outputs, port);
    }
}

void nk_assemble(NkLowering *l) {
    int *labels = NK_NEW(l->context, int, l->graph->label_count);
    for (int time = 0; time < l->drafts.count; time++) {
        const NkDraft *draft = &l->drafts.items[time];
        if (draft->effect)
            assemble_effect(l, draft, labels);
        else
            assemble_layer(l, draft, time);
    }
    assemble_ports(l);
    for (int i = 0; i < l->program->body.count; i++) {
        NkInstruction *instruction = &l->program->body.items[i];
        if (instruction->op == NK_OP_jump || instruction->op == NK_OP_jump_unless)
            instruction->immediate = labels[instruction->immediate];
    }
}
