/* Checks a program's structure, so that the VM can trust its counts, indices and types. */
#include "program/program.h"

typedef struct Verifier {
    NkContext *context;
    const NkProgram *program;
    const bool *late; /* by slot */
} Verifier;

static void refuse(const Verifier *v, const char *fault) {
    if (fault) nk_fail(v->context, NNKILN_BAD_MODEL, "the program has an invalid %s", fault);
}

static void demand(const Verifier *v, bool condition, const char *what) {
    refuse(v, condition ? NULL : what);
}

static void verify_scalar(const Verifier *v, NkScalar scalar) {
    demand(v, nk_is_valid_scalar(v->program, scalar), "slot");
}

static void verify_early(const Verifier *v, NkScalar scalar) {
    verify_scalar(v, scalar);
    demand(v, !scalar.in_slot || !v->late[scalar.value], "use of a slot that the body writes");
}

static void verify_ports(const Verifier *v, NkPorts ports, bool are_inputs) {
    for (int i = 0; i < ports.count; i++) {
        const NkPort *port = &ports.items[i];
        const NkReference *location = &port->location;
        demand(v, nk_element_bytes(port->info.element), "element type");
        for (int axis = 0; axis < port->info.rank; axis++) {
            NkScalar size = port->sizes[axis];
            (port->info.data_dependent ? verify_scalar : verify_early)(v, size);
            demand(v,
                   size.in_slot ? !are_inputs || size.value < v->program->symbols.count
                                : size.value >= 0,
                   "port size");
        }
        if (v->program->ports_in_arena)
            demand(v,
                   !port->info.data_dependent && location->space == NK_IN_ARENA &&
                       !location->offset.in_slot && !v->program->tensor_bytes.in_slot &&
                       nk_is_below(location->offset.value, NK_MAX_BYTES) &&
                       location->offset.value % 8 == 0,
                   "port");
        if (!port->info.data_dependent) continue;
        verify_scalar(v, location->offset);
        demand(v,
               !are_inputs && (location->space == NK_IN_HEAP
                                   ? location->index < v->program->heap_count
                                   : location->space == NK_IN_ARENA && !location->index),
               "port");
    }
}

/* The stack is empty around every jump and tensor instruction, so one pass finds its depth. */
static void verify_stack(const Verifier *v, NkInstructions code, bool in_body) {
    uint8_t *depths = NK_NEW(v->context, uint8_t, code.count + 1);
    for (int i = 0; i < code.count; i++) {
        const NkInstruction *instruction = &code.items[i];
        const NkOpInfo *info = nk_op_info(instruction->op);
        demand(v, in_body || instruction->op <= NK_OP_check, "shape instruction");
        refuse(v, nk_scalar_fault(v->program, instruction, depths[i]));
        depths[i + 1] = (uint8_t)(depths[i] - info->pops + info->pushes);
        if (!in_body && (instruction->op == NK_OP_load || instruction->op == NK_OP_store))
            verify_early(v, (NkScalar){instruction->immediate, true});
    }
    for (int i = 0; i < code.count; i++)
        demand(v, !nk_is_jump(code.items[i].op) || !depths[code.items[i].immediate], "jump");
    demand(v, !depths[code.count], "stack depth");
}

const bool *nk_late_slots(NkContext *context, const NkProgram *program) {
    bool *late = NK_NEW(context, bool, program->slot_count);
    for (int i = 0; i < program->body.count; i++) {
        int64_t slot = nk_written_slot(&program->body.items[i]);
        if (nk_is_below(slot, program->slot_count)) late[slot] = true;
    }
    return late;
}

static void verify_tensor_instruction(const Verifier *v, const NkInstruction *instruction) {
    refuse(v, nk_layer_fault(v->program, instruction));
    verify_early(v, instruction->live_bytes);
    for (int i = 0; i < instruction->operand_count; i++) {
        const NkReference *operand = &instruction->operands[i];
        if (operand->space != NK_IN_INPUT && operand->space != NK_IN_OUTPUT) continue;
        const NkPorts ports =
            operand->space == NK_IN_INPUT ? v->program->inputs : v->program->outputs;
        const nnkiln_port *port = &ports.items[operand->index].info;
        demand(v, !port->data_dependent, "operand");
        demand(v, nk_element_bytes(operand->element) <= nk_element_bytes(port->element),
               "alignment");
    }
}

/* One fixed, dense image. */
static bool suits_ring(const NkReference *operand) {
    bool suits = !operand->offset.in_slot && !operand->offset.value;
    int64_t floats = 1;
    for (const NkScalarAxis *axis = operand->axes + 3; axis > operand->axes; axis--) {
        suits &= !axis->size.in_slot && !axis->stride.in_slot && axis->size.value > 0 &&
                 (axis->stride.value == floats || axis->size.value == 1);
        floats = nk_size_mul(floats, axis->size.value);
    }
    return suits && floats < NK_MAX_BYTES;
}

static void verify_chains(const Verifier *v) {
    NkInstructions body = v->program->body;
    for (int i = 0; i < body.count; i++) {
        const NkInstruction *layer = &body.items[i];
        demand(v,
               !layer->chained ||
                   (i + 1 < body.count && nk_is_chainable(layer) && nk_is_chainable(layer + 1) &&
                    !layer->period == !layer[1].period),
               "chain");
        for (int j = 0; j < layer->operand_count; j++) {
            bool links = j ? j == 1 && i && layer[-1].chained : layer->chained;
            demand(v,
                   layer->operands[j].space != NK_IN_RING ||
                       (links && suits_ring(&layer->operands[j])),
                   "ring");
        }
    }
}

void nk_verify_program(NkContext *context, const NkProgram *program) {
    Verifier v = {context, program, NULL};
    int64_t instructions = (int64_t)program->shape_code.count + program->body.count;
    demand(&v, nk_is_below(program->slot_count - program->symbols.count, instructions + 1),
           "slot count");
    demand(&v,
           program->heap_count <= instructions && nk_is_below(program->state_bytes, NK_MAX_BYTES),
           "size");
    v.late = nk_late_slots(context, program);
    for (int i = 0; i < program->symbols.count; i++) {
        NkRange range = program->symbols.items[i].range;
        demand(&v,
               0 <= range.low && range.low <= range.typical && range.typical <= range.high &&
                   range.high <= NK_FREE_BOUND,
               "dimension");
        verify_early(&v, program->symbols.items[i].next);
    }
    verify_ports(&v, program->inputs, true);
    verify_ports(&v, program->outputs, false);
    verify_early(&v, program->tensor_bytes);
    verify_stack(&v, program->shape_code, false);
    verify_stack(&v, program->body, true);
    const char *where = context->where;
    for (int i = 0; i < program->body.count; i++) {
        context->where = program->body.items[i].name;
        if (nk_is_layer(&program->body.items[i]))
            verify_tensor_instruction(&v, &program->body.items[i]);
    }
    context->where = where;
    verify_chains(&v);
}
