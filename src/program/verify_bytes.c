/* The types, ranks and fixed sizes that each byte instruction takes. */
#include "kernels/byte_shape.h"
#include "program/code.h"

static bool is_vector(const NkReference *operand, NkElement element, NkSize size) {
    const NkScalarAxis *axis = operand->axes;
    return operand->element == element && operand->rank == 1 && !axis->size.in_slot &&
           axis->size.value == size &&
           (size <= 1 || (!axis->stride.in_slot && axis->stride.value == 1));
}

static bool are_bytes(const NkReference *operands, int count, int rank) {
    bool all = rank >= 2;
    for (int i = 0; i < count; i++)
        all &= nk_is_byte(operands[i].element) && operands[i].rank == rank;
    return all;
}

/* Levels may combine with one more tensor, and floats with any number. */
static bool suits_output(const NkReference *operands, int extras) {
    const NkReference *extra = operands + NK_BYTE_OTHER, *table = operands + NK_BYTE_TABLE;
    if (nk_is_byte(operands->element))
        return extras <= 1 && are_bytes(extra, extras, 4) &&
               (is_vector(table, NK_U8, 0) || is_vector(table, NK_U8, 256));
    for (int i = 0; i < extras; i++)
        if (extra[i].element != NK_F32 || extra[i].rank != 4) return false;
    return is_vector(table, NK_U8, 0) &&
           (operands->element == NK_F32 || (operands->element == NK_I32 && !extras));
}

static bool suits_conv(const NkReference *operands, int count) {
    const NkReference *columns = operands + NK_BYTE_COLUMNS;
    return operands->rank == 4 && are_bytes(operands + 1, 2, 4) && operands[2].element == NK_I8 &&
           columns->element == NK_I32 && columns->rank == 2 && !columns->axes->size.in_slot &&
           columns->axes->size.value == NK_ROW_TOTAL &&
           is_vector(operands + NK_BYTE_ZERO, NK_U8, 1) &&
           suits_output(operands, count - NK_BYTE_OTHER);
}

bool nk_suits_byte_instruction(const NkInstruction *instruction) {
    const NkReference *operands = instruction->operands;
    const int rank = operands->rank;
    const NkOp op = instruction->op;
    // A sum that is not scaled takes four bytes.
    if (NK_IS(op, byte_conv))
        return suits_conv(operands, instruction->operand_count) &&
               (instruction->attributes.bytes.scaling.method || !nk_is_byte(operands->element));
    if (NK_IS(op, byte_pool)) return are_bytes(operands, 2, 4);
    if (NK_IS(op, byte_total))
        return are_bytes(operands, 2, 4) &&
               is_vector(operands + 2, NK_I32, operands->axes[NK_CHANNELS].size.value) &&
               operands[2].space == NK_IN_ARENA && instruction->period;
    if (NK_IS(op, byte_map)) return are_bytes(operands, 3, rank);
    if (NK_IS(op, byte_lookup))
        return are_bytes(operands, 2, rank) && is_vector(operands + 2, NK_U8, 256);
    if (NK_IS(op, byte_round))
        return are_bytes(operands, 1, rank) && operands[1].element == NK_F32 &&
               operands[1].rank == rank && is_vector(operands + 2, NK_F32, 1) &&
               is_vector(operands + 3, NK_U8, 1);
    return NK_IS(op, byte_softmax) && rank == 2 &&
           (nk_is_byte(operands->element) || operands->element == NK_I16) &&
           are_bytes(operands + 1, 1, 2) && is_vector(operands + 2, NK_I32, 256);
}
