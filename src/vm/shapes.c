/* Runs the shape code, and binds its results to the layers. */
#include "vm/executable.h"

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

bool nk_operand_in_bounds(const NkExecutable *executable, int layer, int operand,
                          const int64_t *slots, const NkAxis *geometry) {
    const NkInstruction *instruction = executable->facts[layer].instruction;
    const NkReference *reference = &instruction->operands[operand];
    return nk_in_bounds(instruction, reference,
                        geometry + executable->layers[layer].operands[operand].place,
                        space_bytes(executable->program, instruction, reference, slots));
}

bool nk_layer_is_safe(const NkExecutable *executable, int index, const int64_t *slots,
                      const NkAxis *geometry) {
    const NkProgram *program = executable->program;
    const NkInstruction *instruction = executable->facts[index].instruction;
    const NkLayer *layer = &executable->layers[index];
    if (!nk_lives_in_arena(program, instruction, slots)) return false;
    for (int i = 0; i < layer->operand_count; i++)
        if (!nk_operand_in_bounds(executable, index, i, slots, geometry)) return false;
    NkCall call;
    nk_resolve(&call, layer, executable->bases, geometry);
    return nk_layer_is_sound(instruction->op, &call) &&
           nk_meets_its_chain(executable, index, geometry);
}

int64_t nk_scratch_offset(const NkExecutable *executable, int layer, const int64_t *slots,
                          int threads) {
    return nk_scratch_start(executable->facts[layer].instruction,
                            nk_scratch_bytes(&executable->layers[layer].plan, threads), slots);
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
