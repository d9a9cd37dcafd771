/* Checks a program's structure, so that the VM can trust its counts, indices and types. */
#include "kernels/attention_shape.h"
#include "kernels/block_shape.h"
#include "kernels/planar.h"
#include "program/program.h"

typedef struct Verifier {
    NkContext *context;
    const NkProgram *program;
    const bool *late; /* by slot */
} Verifier;

static void demand(const Verifier *v, bool condition, const char *what) {
    if (!condition) nk_fail(v->context, NNKILN_BAD_MODEL, "the program has an invalid %s", what);
}

static bool below(int64_t index, int64_t count) { return index >= 0 && index < count; }

static void verify_scalar(const Verifier *v, NkScalar scalar) {
    demand(v, !scalar.in_slot || below(scalar.value, v->program->slot_count), "slot");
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
                       below(location->offset.value, NK_MAX_BYTES) &&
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

static bool is_jump(NkOp op) { return op == NK_OP_jump || op == NK_OP_jump_unless; }

static void verify_immediate(const Verifier *v, const NkInstruction *instruction, bool in_body) {
    NkScalar slot = {instruction->immediate, true};
    if (instruction->op == NK_OP_load || instruction->op == NK_OP_store)
        (in_body ? verify_scalar : verify_early)(v, slot);
    if (instruction->op == NK_OP_store) demand(v, slot.value >= v->program->symbols.count, "store");
    if (instruction->op == NK_OP_reserve)
        demand(v, below(instruction->immediate, v->program->heap_count), "heap block");
    if (is_jump(instruction->op))
        demand(v, below(instruction->immediate, v->program->body.count + 1), "jump");
}

/* The stack is empty around every jump and tensor instruction, so one pass finds its depth. */
static void verify_stack(const Verifier *v, NkInstructions code, bool in_body) {
    uint8_t *depths = NK_NEW(v->context, uint8_t, code.count + 1);
    for (int i = 0; i < code.count; i++) {
        const NkInstruction *instruction = &code.items[i];
        const NkOpInfo *info = nk_op_info(instruction->op);
        int depth = depths[i] - info->pops + info->pushes;
        demand(v, in_body || instruction->op <= NK_OP_check, "shape instruction");
        demand(v,
               depths[i] >= info->pops && depth <= NK_STACK_DEPTH &&
                   (instruction->op <= NK_OP_check || !depth),
               "stack depth");
        depths[i + 1] = (uint8_t)depth;
        verify_immediate(v, instruction, in_body);
    }
    for (int i = 0; i < code.count; i++)
        demand(v, !is_jump(code.items[i].op) || !depths[code.items[i].immediate], "jump");
    demand(v, !depths[code.count], "stack depth");
}

int64_t nk_written_slot(const NkInstruction *instruction) {
    if (instruction->op == NK_OP_store) return instruction->immediate;
    bool to_slots = instruction->operand_count && instruction->operands[0].space == NK_IN_SLOTS;
    return to_slots ? instruction->operands[0].offset.value / (int64_t)sizeof(int64_t) : -1;
}

const bool *nk_late_slots(NkContext *context, const NkProgram *program) {
    bool *late = NK_NEW(context, bool, program->slot_count);
    for (int i = 0; i < program->body.count; i++) {
        int64_t slot = nk_written_slot(&program->body.items[i]);
        if (below(slot, program->slot_count)) late[slot] = true;
    }
    return late;
}

/* A copy may put one int64 in a fixed slot. */
static bool is_slot_write(const Verifier *v, const NkInstruction *instruction) {
    const NkReference *to = &instruction->operands[0];
    bool single = instruction->op == NK_OP_copy && to->element == NK_I64 && !to->offset.in_slot;
    for (int i = 0; i < to->rank; i++)
        single &= !to->axes[i].size.in_slot && to->axes[i].size.value == 1;
    return single && nk_written_slot(instruction) >= v->program->symbols.count;
}

static void verify_operand(const Verifier *v, const NkReference *operand, bool written) {
    const NkProgram *program = v->program;
    const int counts[] = {1,
                          program->constants.count,
                          program->inputs.count,
                          program->outputs.count,
                          1,
                          program->heap_count,
                          1};
    demand(v,
           below(operand->space, NK_COUNT(counts)) && below(operand->index, counts[operand->space]),
           "operand");
    demand(v, !written || (operand->space != NK_IN_CONSTANT && operand->space != NK_IN_INPUT),
           "destination");
    demand(v,
           nk_element_bytes(operand->element) && operand->rank >= 1 && operand->rank <= NK_MAX_AXES,
           "operand type");
    if (operand->space == NK_IN_INPUT || operand->space == NK_IN_OUTPUT) {
        NkPorts ports = operand->space == NK_IN_INPUT ? program->inputs : program->outputs;
        demand(v, !ports.items[operand->index].info.data_dependent, "operand");
        demand(v,
               nk_element_bytes(operand->element) <=
                   nk_element_bytes(ports.items[operand->index].info.element),
               "alignment");
    }
    verify_scalar(v, operand->offset);
    for (int i = 0; i < operand->rank; i++) {
        verify_scalar(v, operand->axes[i].size);
        verify_scalar(v, operand->axes[i].stride);
    }
}

static void verify_attributes(const Verifier *v, const NkInstruction *instruction) {
    for (const NkField *field = nk_op_info(instruction->op)->fields; field->name; field++) {
        for (int i = 0; i < field->count && !field->is_float; i++) {
            int32_t value = *(const int32_t *)nk_field_at(&instruction->attributes, field, i);
            demand(v, value >= field->low && value <= field->high, field->name);
        }
    }
}

static void verify_step(const Verifier *v, const NkInstruction *instruction, int index) {
    NkStep step = instruction->expression.steps[index];
    demand(v, step.function < NK_FUNCTION_COUNT, "function");
    const NkFunctionInfo *info = &nk_functions[step.function];
    demand(v,
           nk_is_real(instruction->operands[0].element) ? info->takes_reals : info->takes_integers,
           "function type");
    for (int i = 0; i < 3 && info->arity; i++) demand(v, step.arguments[i] < index, "step");
    if (step.function > NK_FN_SPLAT) return;
    int operand = step.arguments[0];
    bool is_result = !operand && step.function == NK_FN_LOAD && instruction->op != NK_OP_map;
    demand(v,
           is_result ||
               (operand >= nk_first_extra(instruction) && operand < instruction->operand_count),
           "step");
}

static void verify_expression(const Verifier *v, const NkInstruction *instruction) {
    NkExpression expression = instruction->expression;
    demand(v, expression.count || instruction->op != NK_OP_map, "expression");
    if (!expression.count) return;
    demand(v, nk_op_info(instruction->op)->takes_epilogue && expression.count <= NK_MAX_STEPS,
           "expression");
    for (int i = 0; i < expression.count; i++) verify_step(v, instruction, i);
    int arity = nk_functions[expression.steps[expression.count - 1].function].arity;
    bool one_function = instruction->op == NK_OP_map && instruction->operand_count == 1 + arity;
    demand(v, arity && (instruction->operands[0].element == NK_F32 || one_function), "expression");
}

static bool is_index(NkElement element) { return element == NK_I32 || element == NK_I64; }

static bool compares(const NkInstruction *map) {
    NkExpression expression = map->expression;
    return map->operands[0].element == NK_BOOL && expression.count > 0 &&
           nk_is_comparison(expression.steps[expression.count - 1].function);
}

static bool element_suits(const NkInstruction *instruction, int index) {
    NkElement output = instruction->operands[0].element,
              element = instruction->operands[index].element;
    if (index == 2 && nk_has_half_weights(instruction)) return true;
    switch (instruction->op) {
    case NK_OP_cast: return true;
    case NK_OP_iota: return element == NK_I64;
    case NK_OP_sort: return output == NK_I64;
    case NK_OP_suppress: return element == (index < 2 ? NK_I64 : NK_F32);
    case NK_OP_accumulate:
    case NK_OP_copy:
    case NK_OP_matmul: return element == output;
    case NK_OP_block_matmul: return element == (index == 2 ? NK_U32 : NK_F32);
    case NK_OP_map:
        return !index ||
               element == (compares(instruction) ? instruction->operands[1].element : output);
    case NK_OP_gather:
    case NK_OP_scatter: return index < 2 ? element == output : is_index(element);
    case NK_OP_reduce:
        return instruction->attributes.lines.reduction >= NK_REDUCE_ARG_MAX ? output == NK_I64
                                                                            : element == output;
    case NK_OP_recurrent: return element == (index == 6 ? NK_I32 : NK_F32);
    default: return element == NK_F32;
    }
}

static bool rank_suits(const NkInstruction *instruction, int index) {
    static const int recurrent[] = {3, 3, 2, 1, 2, 2, 1};
    int rank = instruction->operands[index].rank, output = instruction->operands[0].rank;
    int indices = instruction->operand_count - 2;
    switch (instruction->op) {
    case NK_OP_iota: return rank == 1 && !index;
    case NK_OP_matmul: return index == 3 ? rank == 1 : rank == output && rank >= 2;
    case NK_OP_block_matmul:
        return index == 2 || index == 3 ? rank == 4 - index : rank == output && rank >= 2;
    case NK_OP_conv: return rank == (index == 3 ? 1 : 4);
    case NK_OP_suppress: return rank == (index == 3 ? 1 : 3);
    case NK_OP_pool:
    case NK_OP_resize: return rank == 4;
    case NK_OP_recurrent: return rank == recurrent[index];
    case NK_OP_gather: return indices > 0 && rank == output + (index == 1 ? indices : 0);
    case NK_OP_scatter: return indices > 0 && rank == output - (index ? indices : 0);
    default: return rank == output && rank >= 2;
    }
}

/* Weights are packed before any dynamic size is known. */
static int64_t fixed_size(const Verifier *v, const NkInstruction *instruction, int operand,
                          int axis) {
    NkScalar size = instruction->operands[operand].axes[axis].size;
    demand(v, !size.in_slot && below(size.value, INT32_MAX), "weight size");
    return size.value;
}

static void verify_filter(const Verifier *v, const NkInstruction *instruction) {
    const NkWindow *window = &instruction->attributes.window;
    int64_t outputs = fixed_size(v, instruction, 2, 3);
    double patch = (double)fixed_size(v, instruction, 2, 2) * window->groups + (double)outputs;
    for (int axis = 0; axis < 2; axis++) {
        demand(v, window->size[axis] && window->size[axis] == fixed_size(v, instruction, 2, axis),
               "filter size");
        patch *= (double)window->size[axis] * window->dilation[axis] + window->stride[axis];
    }
    demand(v,
           patch < (double)NK_MAX_BYTES && outputs % window->groups == 0 &&
               outputs == fixed_size(v, instruction, 3, instruction->operands[3].rank - 1),
           "filter size");
}

static void verify_blocks(const Verifier *v, const NkInstruction *instruction) {
    const NkCodeBlocks *blocks = &instruction->attributes.blocks;
    demand(v, blocks->bits % 4 == 0 && blocks->size % NK_BLOCK_UNIT == 0, "block");
    int64_t depth = fixed_size(v, instruction, 1, instruction->operands[1].rank - 1);
    demand(v, depth && fixed_size(v, instruction, 2, 1) == nk_panel_words(blocks, depth),
           "weight size");
}

static void verify_planes(const Verifier *v, const NkInstruction *instruction) {
    const NkAttributes *attributes = &instruction->attributes;
    demand(v,
           instruction->op == NK_OP_resize ? nk_stretches_planes(&attributes->resize)
                                           : nk_suits_planes(&attributes->window),
           "planar");
    if (instruction->op == NK_OP_conv) demand(v, fixed_size(v, instruction, 2, 2) == 1, "planar");
}

static void verify_tensor_instruction(const Verifier *v, const NkInstruction *instruction) {
    const NkOpInfo *info = nk_op_info(instruction->op);
    int count = instruction->operand_count;
    demand(v,
           count > info->inputs &&
               count <=
                   (info->inputs && !info->takes_epilogue ? 1 + info->inputs : NK_MAX_OPERANDS),
           "operand count");
    for (int i = 0; i < count; i++) verify_operand(v, &instruction->operands[i], i == 0);
    if (nk_works_on_levels(instruction->op))
        demand(v, nk_suits_byte_instruction(instruction), "operand type");
    else
        for (int i = 0; i < count; i++)
            demand(v, element_suits(instruction, i) && rank_suits(instruction, i), "operand type");
    demand(v, instruction->operands[0].space != NK_IN_SLOTS || is_slot_write(v, instruction),
           "destination");
    verify_early(v, instruction->live_bytes);
    verify_attributes(v, instruction);
    verify_expression(v, instruction);
    if (nk_convolves(instruction->op)) verify_filter(v, instruction);
    if (instruction->op == NK_OP_block_matmul) verify_blocks(v, instruction);
    if (nk_is_planar(instruction->op, &instruction->attributes)) verify_planes(v, instruction);
    for (int i = 0; i < 2 && instruction->op == NK_OP_attention; i++)
        demand(v,
               fixed_size(v, instruction, 2 + i, instruction->operands[0].rank - 2 + i) <=
                   NK_LARGEST_HEAD,
               "head size");
    if (instruction->op == NK_OP_attention)
        fixed_size(v, instruction, 0, instruction->operands[0].rank - 1);
    if (instruction->op == NK_OP_recurrent)
        demand(v,
               fixed_size(v, instruction, 2, 1) ==
                   nk_gate_count(&instruction->attributes.cell) * fixed_size(v, instruction, 2, 0),
               "weight size");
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

/* Its images are single and fixed, and the ticks of its rows cannot overflow. */
static void verify_streamed(const Verifier *v, const NkInstruction *layer) {
    demand(v, nk_is_chainable(layer), "stream");
    for (int j = 0; j < layer->operand_count; j++) {
        const NkReference *operand = &layer->operands[j];
        const bool is_image = j < 2 || j >= nk_first_extra(layer);
        demand(v, !operand->ring || (is_image && operand->space == NK_IN_ARENA), "ring");
        for (int axis = 0; is_image && axis < operand->rank; axis++)
            demand(v, !operand->axes[axis].size.in_slot && operand->axes[axis].size.value > 0,
                   "stream");
        if (is_image)
            demand(v, operand->axes[NK_BATCH_AXIS].size.value == 1 && operand->space != NK_IN_RING,
                   "stream");
    }
    demand(v, nk_size_mul(nk_streamed_rows(layer), layer->period) <= NK_MAX_TICKS, "stream");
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
        if (layer->period) verify_streamed(v, layer);
        for (int j = 0; j < layer->operand_count; j++) {
            bool links = j ? j == 1 && i && layer[-1].chained : layer->chained;
            demand(v,
                   layer->operands[j].space != NK_IN_RING ||
                       (links && suits_ring(&layer->operands[j])),
                   "ring");
            demand(v, layer->period || !layer->operands[j].ring, "ring");
        }
    }
}

void nk_verify_program(NkContext *context, const NkProgram *program) {
    Verifier v = {context, program, NULL};
    int64_t instructions = (int64_t)program->shape_code.count + program->body.count;
    demand(&v, below(program->slot_count - program->symbols.count, instructions + 1), "slot count");
    demand(&v, program->heap_count <= instructions && below(program->state_bytes, NK_MAX_BYTES),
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
