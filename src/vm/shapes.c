/* The stack machine, and the binding of its results to the layers. */
#include "vm/executable.h"

int64_t nk_step(const NkInstruction *instruction, NkStack *stack, int64_t *slots) {
    int64_t *top = &stack->values[stack->depth];
#define NK_ROW(name, ...)                                                                          \
    case NK_OP_##name: return stack->depth--, top[-1] = nk_size_##name(top[-1], top[0]);
    switch (instruction->op) {
        NK_ARITHMETIC_INSTRUCTIONS(NK_ROW)
    case NK_OP_push: return stack->depth++, top[1] = instruction->immediate;
    case NK_OP_load: return stack->depth++, top[1] = slots[instruction->immediate];
    case NK_OP_store: return stack->depth--, slots[instruction->immediate] = *top;
    case NK_OP_jump: return 0;
    default: return stack->depth--, *top;
    }
#undef NK_ROW
}

const char *nk_run_shape_code(const NkProgram *program, int64_t *slots) {
    const char *unmet = NULL;
    NkStack stack = {0};
    for (int i = 0; i < program->shape_code.count; i++) {
        const NkInstruction *instruction = &program->shape_code.items[i];
        if (nk_step(instruction, &stack, slots) && instruction->op == NK_OP_check && !unmet)
            unmet = instruction->name;
    }
    int64_t bytes = nk_scalar_value(program->tensor_bytes, slots);
    return unmet || (bytes >= program->state_bytes && bytes < NK_MAX_BYTES)
               ? unmet
               : "the tensors must take less than " NK_MAX_TEXT;
}

int64_t nk_port_bytes(const NkPort *port, const int64_t *slots) {
    int64_t bytes = nk_element_bytes(port->info.element);
    for (int i = 0; i < port->info.rank; i++)
        bytes = nk_size_mul(bytes, nk_size_max(nk_scalar_value(port->sizes[i], slots), 0));
    return bytes;
}

static int64_t space_bytes(const NkProgram *program, const NkInstruction *instruction,
                           const NkReference *operand, const int64_t *slots) {
    switch (operand->space) {
    case NK_IN_ARENA: return nk_scalar_value(instruction->live_bytes, slots);
    case NK_IN_CONSTANT: return (int64_t)program->constants.items[operand->index].size;
    case NK_IN_INPUT: return nk_port_bytes(&program->inputs.items[operand->index], slots);
    case NK_IN_OUTPUT: return nk_port_bytes(&program->outputs.items[operand->index], slots);
    case NK_IN_RING: return NK_MAX_BYTES;
    case NK_IN_HEAP: return slots[program->slot_count + operand->index];
    default: return program->slot_count * (int64_t)sizeof *slots;
    }
}

static bool in_bounds(const NkAxis *place, const NkReference *operand, int64_t bytes) {
    int64_t size = nk_element_bytes(operand->element), first = 0, last = 0, count = 1;
    bool empty = false;
    for (const NkAxis *axis = place + 1; axis <= place + operand->rank; axis++) {
        if (axis->size < 0 || axis->stride <= -NK_MAX_BYTES || axis->stride >= NK_MAX_BYTES)
            return false;
        empty |= !axis->size;
        count = nk_size_mul(count, nk_size_max(axis->size, 1));
        int64_t *end = axis->stride < 0 ? &first : &last;
        const bool in_ring = operand->ring && axis == place + 1 + NK_HEIGHT;
        *end = nk_size_add(
            *end,
            nk_size_mul(nk_size_max((in_ring ? operand->ring : axis->size) - 1, 0), axis->stride));
    }
    if (count >= NK_MAX_BYTES || first <= -NK_MAX_BYTES || last >= NK_MAX_BYTES) return false;
    return empty ||
           (!(place->stride & (size - 1)) && nk_size_add(place->stride, first * size) >= 0 &&
            nk_size_add(place->stride, (last + 1) * size) <= bytes);
}

bool nk_operand_in_bounds(const NkExecutable *executable, int layer, int operand,
                          const int64_t *slots, const NkAxis *geometry) {
    const NkInstruction *instruction = executable->facts[layer].instruction;
    const NkReference *reference = &instruction->operands[operand];
    return in_bounds(geometry + executable->layers[layer].operands[operand].place, reference,
                     space_bytes(executable->program, instruction, reference, slots));
}

bool nk_layer_is_safe(const NkExecutable *executable, int index, const int64_t *slots,
                      const NkAxis *geometry) {
    const NkProgram *program = executable->program;
    const NkInstruction *instruction = executable->facts[index].instruction;
    const NkLayer *layer = &executable->layers[index];
    int64_t live = nk_scalar_value(instruction->live_bytes, slots);
    if (live < 0 || live > nk_scalar_value(program->tensor_bytes, slots) || live % 4) return false;
    if (instruction->gap < 0 || instruction->gap % 4 ||
        nk_size_add(instruction->gap, instruction->gap_bytes) > live)
        return false;
    for (int i = 0; i < layer->operand_count; i++)
        if (!nk_operand_in_bounds(executable, index, i, slots, geometry)) return false;
    NkCall call;
    nk_resolve(&call, layer, executable->bases, geometry);
    return nk_layer_is_sound(instruction->op, &call) &&
           nk_meets_its_chain(executable, index, geometry);
}

int64_t nk_scratch_offset(const NkExecutable *executable, int layer, const int64_t *slots,
                          int threads) {
    const NkInstruction *instruction = executable->facts[layer].instruction;
    bool fits =
        !instruction->live_bytes.in_slot &&
        nk_scratch_bytes(&executable->layers[layer].plan, threads) <= instruction->gap_bytes;
    return fits ? instruction->gap : nk_scalar_value(instruction->live_bytes, slots);
}

bool nk_bind_layer(const NkExecutable *executable, int layer, const int64_t *slots, int threads,
                   NkAxis *geometry) {
    for (ptrdiff_t i = executable->facts[layer].patches.begin;
         i < executable->facts[layer].patches.end; i++) {
        NkPatch patch = executable->patches.items[i];
        *(patch.is_stride ? &geometry[patch.place].stride : &geometry[patch.place].size) =
            nk_as_offset(slots[patch.slot]);
    }
    geometry[executable->layers[layer].scratch_place].stride =
        nk_as_offset(nk_scratch_offset(executable, layer, slots, threads));
    return nk_layer_is_safe(executable, layer, slots, geometry);
}

int64_t nk_arena_bytes(const NkExecutable *executable, const int64_t *slots, int threads) {
    int64_t tensors = nk_scalar_value(executable->program->tensor_bytes, slots), bytes = tensors;
    for (int i = 0; i < executable->layer_count; i++) {
        int64_t live = nk_size_min(nk_scratch_offset(executable, i, slots, threads), tensors);
        bytes = nk_size_max(
            bytes, nk_size_add(live, nk_scratch_bytes(&executable->layers[i].plan, threads)));
    }
    return bytes;
}
