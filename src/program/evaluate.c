/* The stack machine, and the sizes that follow from its slots. */
#include "program/code.h"

static int64_t combine(NkOp op, int64_t a, int64_t b) {
#define NK_ROW(name, ...)                                                                          \
    if (op == NK_OP_##name) return nk_size_##name(a, b);
    NK_ARITHMETIC_INSTRUCTIONS(NK_ROW)
#undef NK_ROW
    return 0;
}

int64_t nk_step(const NkInstruction *instruction, NkStack *stack, int64_t *slots) {
    const NkOp op = instruction->op;
    const ptrdiff_t slot = (ptrdiff_t)instruction->immediate;
    int64_t *top = &stack->values[stack->depth];
    if (op == NK_OP_jump) return 0;
    if (op == NK_OP_push || op == NK_OP_load)
        return stack->depth++, top[1] = op == NK_OP_push ? instruction->immediate : slots[slot];
    stack->depth--;
    if (op == NK_OP_store) return slots[slot] = *top;
    return op < NK_OP_check ? top[-1] = combine(op, top[-1], top[0]) : *top;
}

int64_t nk_port_bytes(const NkPort *port, const int64_t *slots) {
    int64_t bytes = nk_element_bytes(port->info.element);
    for (int i = 0; i < port->info.rank; i++) {
        const NkSize size = nk_scalar_value(port->sizes[i], slots);
        bytes = nk_size_mul(bytes, size < 0 ? 0 : size);
    }
    return bytes;
}

NkSize nk_scratch_start(const NkInstruction *instruction, NkSize bytes, const int64_t *slots) {
    const bool fits = !instruction->live_bytes.in_slot && bytes <= instruction->gap_bytes;
    return fits ? instruction->gap : nk_scalar_value(instruction->live_bytes, slots);
}
