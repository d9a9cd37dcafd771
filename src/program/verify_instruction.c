/* Checks one instruction: everything that depends neither on sizes nor on its neighbours. */
#include "kernels/attention_shape.h"
#include "kernels/block_shape.h"
#include "kernels/planar.h"
#include "program/code.h"

#define DEMAND(condition, what)                                                                    \
    do {                                                                                           \
        if (!(condition)) return NK_DEVICE ? "" : (what);                                          \
    } while (0)
#define PASS(check)                                                                                \
    do {                                                                                           \
        const char *fault = (check);                                                               \
        if (fault) return fault;                                                                   \
    } while (0)

/* The stack is empty around every jump and tensor instruction. */
const char *nk_scalar_fault(const NkProgram *program, const NkInstruction *instruction, int depth) {
    const NkOp op = instruction->op;
    const NkOpInfo *info = nk_op_info(op);
    const int after = depth - info->pops + info->pushes;
    const NkSize immediate = instruction->immediate == (NkSize)instruction->immediate
                                 ? (NkSize)instruction->immediate
                                 : -1;
    DEMAND(depth >= info->pops && after <= NK_STACK_DEPTH && (op <= NK_OP_check || !after),
           "stack depth");
    if (op == NK_OP_load || op == NK_OP_store)
        DEMAND(nk_is_below(immediate, program->slot_count), "slot");
    if (op == NK_OP_store) DEMAND(immediate >= program->symbols.count, "store");
    if (op == NK_OP_reserve) DEMAND(nk_is_below(immediate, program->heap_count), "heap block");
    if (nk_is_jump(op)) DEMAND(immediate >= 0 && immediate <= program->body.count, "jump");
    return NULL;
}

/* A copy may put one int64 in a fixed slot. */
static bool is_slot_write(const NkProgram *program, const NkInstruction *instruction) {
    const NkReference *to = &instruction->operands[0];
    bool single = NK_IS(instruction->op, copy) && to->element == NK_I64 && !to->offset.in_slot;
    for (int i = 0; i < to->rank; i++)
        single &= !to->axes[i].size.in_slot && to->axes[i].size.value == 1;
    return single && nk_written_slot(instruction) >= program->symbols.count;
}

static const char *operand_fault(const NkProgram *program, const NkReference *operand) {
    const int counts[] = {1,
                          program->constants.count,
                          program->inputs.count,
                          program->outputs.count,
                          1,
                          program->heap_count,
                          1};
    DEMAND((unsigned)operand->space <= NK_IN_RING &&
               (unsigned)operand->index < (unsigned)counts[operand->space],
           "operand");
    DEMAND(nk_element_bytes(operand->element) && operand->rank >= 1 && operand->rank <= NK_MAX_AXES,
           "operand type");
    DEMAND(nk_is_valid_scalar(program, operand->offset), "slot");
    for (int i = 0; i < operand->rank; i++)
        DEMAND(nk_is_valid_scalar(program, operand->axes[i].size) &&
                   nk_is_valid_scalar(program, operand->axes[i].stride),
               "slot");
    return NULL;
}

static const char *attribute_fault(const NkInstruction *instruction) {
    for (const NkField *field = nk_op_info(instruction->op)->fields; field->count; field++) {
        for (int i = 0; i < field->count && !field->is_float; i++) {
            int32_t value = *(const int32_t *)nk_field_at(&instruction->attributes, field, i);
            DEMAND(value >= (field->low == NK_MIRRORED ? ~field->high : field->low) &&
                       value <= field->high,
                   nk_field_name(field));
        }
    }
    return NULL;
}

static const char *step_fault(const NkInstruction *instruction, int index) {
    const NkStep *step = &instruction->expression.steps[index];
    DEMAND(step->function < NK_FUNCTION_COUNT, "function");
    const NkFunctionInfo *info = &nk_functions[step->function];
    DEMAND(nk_is_real(instruction->operands[0].element) ? info->takes_reals : info->takes_integers,
           "function type");
    for (int i = 0; i < 3 && info->arity; i++) DEMAND(step->arguments[i] < index, "step");
    if (step->function > NK_FN_SPLAT) return NULL;
    int operand = step->arguments[0];
    bool is_result = !operand && step->function == NK_FN_LOAD && instruction->op != NK_OP_map;
    DEMAND(is_result ||
               (operand >= nk_first_extra(instruction) && operand < instruction->operand_count),
           "step");
    return NULL;
}

static const char *expression_fault(const NkInstruction *instruction) {
    NkExpression expression = instruction->expression;
    DEMAND(expression.count || !NK_IS(instruction->op, map), "expression");
    if (!expression.count) return NULL;
    DEMAND((NK_REALS || NK_BUILDS(map)) && nk_op_info(instruction->op)->takes_epilogue &&
               expression.count <= NK_MAX_STEPS,
           "expression");
    for (int i = 0; i < expression.count; i++) PASS(step_fault(instruction, i));
    int arity = nk_functions[expression.steps[expression.count - 1].function].arity;
    bool one_function = instruction->op == NK_OP_map && instruction->operand_count == 1 + arity;
    DEMAND(arity && (instruction->operands[0].element == NK_F32 || one_function), "expression");
    return NULL;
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
    if (!NK_BUILDS_OTHERS) return element == output;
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
    switch (NK_BUILDS_OTHERS ? instruction->op : NK_OP_copy) {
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

/* Weights are packed before any dynamic size is known. Returns -1 for a size that is not fixed. */
static int32_t fixed_size(const NkInstruction *instruction, int operand, int axis) {
    NkScalar size = instruction->operands[operand].axes[axis].size;
    return !size.in_slot && size.value >= 0 && size.value < INT32_MAX ? (int32_t)size.value : -1;
}

static const char *filter_fault(const NkInstruction *instruction) {
    const NkWindow *window = &instruction->attributes.window;
    const int32_t inputs = fixed_size(instruction, 2, 2), outputs = fixed_size(instruction, 2, 3);
    DEMAND(inputs >= 0 && outputs >= 0, "weight size");
    int64_t patch = (int64_t)inputs * window->groups + outputs;
    for (int axis = 0; axis < 2; axis++) {
        DEMAND(window->size[axis] && window->size[axis] == fixed_size(instruction, 2, axis),
               "filter size");
        patch = nk_size_mul(patch, (int64_t)window->size[axis] * window->dilation[axis] +
                                       window->stride[axis]);
    }
    DEMAND(patch < NK_MAX_BYTES && outputs % window->groups == 0 &&
               outputs == fixed_size(instruction, 3, instruction->operands[3].rank - 1),
           "filter size");
    return NULL;
}

static const char *blocks_fault(const NkInstruction *instruction) {
    const NkCodeBlocks *blocks = &instruction->attributes.blocks;
    DEMAND(blocks->bits % 4 == 0 && blocks->size % NK_BLOCK_UNIT == 0, "block");
    int64_t depth = fixed_size(instruction, 1, instruction->operands[1].rank - 1);
    DEMAND(depth > 0 && fixed_size(instruction, 2, 1) == nk_panel_words(blocks, depth),
           "weight size");
    return NULL;
}

static bool suits_planes(const NkInstruction *instruction) {
    const NkAttributes *attributes = &instruction->attributes;
    if (instruction->op == NK_OP_resize) return nk_stretches_planes(&attributes->resize);
    return nk_suits_planes(&attributes->window) &&
           (instruction->op != NK_OP_conv || fixed_size(instruction, 2, 2) == 1);
}

static bool has_fixed_heads(const NkInstruction *instruction) {
    const int rank = instruction->operands[0].rank;
    return nk_is_below(fixed_size(instruction, 2, rank - 2), NK_LARGEST_HEAD + 1) &&
           nk_is_below(fixed_size(instruction, 3, rank - 1), NK_LARGEST_HEAD + 1) &&
           fixed_size(instruction, 0, rank - 1) >= 0;
}

static const char *weight_fault(const NkInstruction *instruction) {
    const NkOp op = instruction->op;
    if (nk_convolves(op)) PASS(filter_fault(instruction));
    if (NK_IS(op, block_matmul)) PASS(blocks_fault(instruction));
    DEMAND(!nk_is_planar(op, &instruction->attributes) || suits_planes(instruction), "planar");
    DEMAND(!NK_IS(op, attention) || has_fixed_heads(instruction), "head size");
    if (NK_IS(op, recurrent)) {
        const int64_t size = fixed_size(instruction, 2, 0);
        DEMAND(size >= 0 && fixed_size(instruction, 2, 1) ==
                                nk_gate_count(&instruction->attributes.cell) * size,
               "weight size");
    }
    return NULL;
}

/* A stream's images are single and fixed, and the ticks of their rows cannot overflow. */
static const char *stream_fault(const NkInstruction *layer) {
    DEMAND(!layer->period || nk_is_chainable(layer), "stream");
    for (int j = 0; j < layer->operand_count; j++) {
        const NkReference *operand = &layer->operands[j];
        const bool is_image = layer->period && (j < 2 || j >= nk_first_extra(layer));
        DEMAND(!operand->ring || (is_image && operand->space == NK_IN_ARENA), "ring");
        if (!is_image) continue;
        for (int axis = 0; axis < operand->rank; axis++)
            DEMAND(fixed_size(layer, j, axis) > 0, "stream");
        DEMAND(operand->axes[NK_BATCH_AXIS].size.value == 1 && operand->space != NK_IN_RING,
               "stream");
    }
    DEMAND(!layer->period || nk_streamed_rows(layer) <= NK_MAX_TICKS / layer->period, "stream");
    return NULL;
}

const char *nk_layer_fault(const NkProgram *program, const NkInstruction *instruction) {
    const NkOpInfo *info = nk_op_info(instruction->op);
    const int count = instruction->operand_count;
    DEMAND(count > info->inputs &&
               count <=
                   (info->inputs && !info->takes_epilogue ? 1 + info->inputs : NK_MAX_OPERANDS),
           "operand count");
    for (int i = 0; i < count; i++) PASS(operand_fault(program, &instruction->operands[i]));
    const NkSpace to = instruction->operands[0].space;
    DEMAND(to != NK_IN_CONSTANT && to != NK_IN_INPUT, "destination");
    if (nk_works_on_levels(instruction->op))
        DEMAND(nk_suits_byte_instruction(instruction), "operand type");
    else
        for (int i = 0; i < count; i++)
            DEMAND(element_suits(instruction, i) && rank_suits(instruction, i), "operand type");
    DEMAND(to != NK_IN_SLOTS || is_slot_write(program, instruction), "destination");
    DEMAND(nk_is_valid_scalar(program, instruction->live_bytes), "slot");
    PASS(attribute_fault(instruction));
    PASS(expression_fault(instruction));
    PASS(weight_fault(instruction));
    return stream_fault(instruction);
}
