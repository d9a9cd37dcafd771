/* Turns an instruction into a layer, at the sizes that the slots have now. */
#include "device/machine.h"

static bool uses_slots(const NkReference *operand) {
    bool uses = operand->offset.in_slot;
    for (int i = 0; i < operand->rank; i++)
        uses |= operand->axes[i].size.in_slot | operand->axes[i].stride.in_slot;
    return uses;
}

/* Takes room from the end of the tables. */
static void *take(NkWalk *w, size_t bytes) {
    w->operand_bytes += (ptrdiff_t)nk_whole_axes(bytes);
    return w->machine->tables + w->machine->table_bytes - w->operand_bytes;
}

static ptrdiff_t bytes_of_layer(const NkInstruction *instruction) {
    size_t axes = 1 + (size_t)instruction->operand_count;
    for (int i = 0; i < instruction->operand_count; i++)
        axes += (size_t)instruction->operands[i].rank;
    return (ptrdiff_t)(sizeof(NkLayer) + axes * sizeof(NkAxis) +
                       nk_whole_axes((size_t)instruction->operand_count * sizeof(NkOperand)) +
                       nk_whole_axes((size_t)instruction->expression.count * sizeof(NkStep)));
}

static int32_t place_of(const NkMachine *m, const NkAxis *axis) {
    return (int32_t)(axis - (const NkAxis *)m->tables);
}

static NkExtent extent_of(const NkMachine *m, const NkInstruction *instruction,
                          const NkReference *operand) {
    const NkProgram *program = &m->program;
    int index = operand->index;
    if (operand->space == NK_IN_ARENA)
        return (NkExtent){0, nk_scalar_value(instruction->live_bytes, nk_slots(m))};
    if (operand->space == NK_IN_SLOTS)
        return (NkExtent){0, program->slot_count * (int32_t)sizeof(int64_t)};
    if (operand->space != NK_IN_INPUT) index += program->inputs.count;
    if (operand->space == NK_IN_CONSTANT) index += program->outputs.count;
    return m->extents[index];
}

/* Returns whether the operand is in bounds. The slots of one that is `unknown` may hold nonsense,
 * and serve only to size the scratch. */
static bool place_operand(NkWalk *w, const NkInstruction *instruction, const NkReference *from,
                          NkOperand *to, bool checks, bool unknown) {
    enum { LIKELY = 1 << 20 };
    const NkMachine *m = w->machine;
    const NkExtent extent = extent_of(m, instruction, from);
    NkAxis *place = take(w, (size_t)(1 + from->rank) * sizeof *place);
    *to = (NkOperand){from->space == NK_IN_ARENA      ? NK_BASE_ARENA
                      : from->space == NK_IN_CONSTANT ? NK_BASE_WEIGHTS
                                                      : NK_BASE_SLOTS,
                      place_of(m, place), (uint8_t)from->element, (uint8_t)from->rank};
    *place = (NkAxis){from->ring, nk_scalar_value(from->offset, nk_slots(m))};
    for (int i = 0; i < from->rank; i++) {
        const NkScalarAxis *axis = &from->axes[i];
        const NkSize size = nk_scalar_value(axis->size, nk_slots(m));
        place[1 + i] = (NkAxis){unknown && (uint32_t)size > LIKELY ? 1 : size,
                                nk_scalar_value(axis->stride, nk_slots(m))};
    }
    if (checks && !unknown && !nk_in_bounds(instruction, from, place, extent.bytes)) return false;
    place->stride = (ptrdiff_t)((size_t)place->stride + (size_t)extent.start);
    return true;
}

/* With the last axis innermost, or else outermost. */
static bool is_dense(const NkAxis *axes, int rank, bool last_inside) {
    ptrdiff_t stride = 1;
    for (int i = 0; i < rank; i++) {
        const NkAxis *axis = &axes[(2 * rank - 2 + last_inside - i) % rank];
        if (axis->size > 1 && axis->stride != stride) return false;
        stride *= axis->size;
    }
    return true;
}

/* Packing would have put the weights in order, and the columns in range. */
static nnkiln_device_status check_plain_weights(const NkCall *call) {
    const ptrdiff_t outputs = call->axes[2][3].size;
    const int32_t *columns = (const int32_t *)call->data[NK_BYTE_COLUMNS];
    if (!is_dense(call->axes[2], 4, nk_is_byte_depthwise(call)) ||
        !is_dense(call->axes[NK_BYTE_COLUMNS], 2, true))
        return NNKILN_DEVICE_OTHER_TARGET;
    for (ptrdiff_t i = 0; i < outputs; i++) {
        const int32_t shift = columns[NK_ROW_SHIFT * outputs + i],
                      zero = columns[NK_ROW_WEIGHT_ZERO * outputs + i];
        if (shift < -31 || shift > 30 || zero != (int8_t)zero) return NNKILN_DEVICE_INVALID;
    }
    return NNKILN_DEVICE_OK;
}

/* Whether the build's kernels take these types. A copy only moves bytes. */
static bool has_arithmetic_for(const NkInstruction *instruction) {
    if (NK_IS(instruction->op, byte_conv)) return instruction->operands->element != NK_F32;
    if (NK_REALS && instruction->operand_count > 2 && nk_has_half_weights(instruction))
        return false;
    for (int i = 0; !NK_REALS && NK_BUILDS_OTHERS && i < instruction->operand_count; i++)
        if (instruction->op != NK_OP_copy && nk_element_bytes(instruction->operands[i].element) &&
            nk_element_format(instruction->operands[i].element).exponent_bits)
            return false;
    return true;
}

static nnkiln_device_status check_kind(const NkMachine *m, const NkInstruction *instruction) {
    if (nk_feeds_chain(instruction)) return NNKILN_DEVICE_OTHER_TARGET;
    if (instruction->operand_count && !has_arithmetic_for(instruction))
        return NNKILN_DEVICE_NEEDS_KERNEL;
    if (nk_layer_fault(&m->program, instruction)) return NNKILN_DEVICE_INVALID;
    for (int i = 0; i < instruction->operand_count; i++) {
        const NkReference *operand = &instruction->operands[i];
        const bool is_weight =
            NK_IS(instruction->op, byte_conv) && (i == 2 || i == NK_BYTE_COLUMNS);
        if (operand->space == NK_IN_RING ||
            (is_weight && (operand->space != NK_IN_CONSTANT || uses_slots(operand))))
            return NNKILN_DEVICE_INVALID;
    }
    return NNKILN_DEVICE_OK;
}

static nnkiln_device_status choose_kernel(NkWalk *w, const NkInstruction *instruction,
                                          NkLayer *layer, const NkCall *call, bool dynamic) {
    NkMachine *m = w->machine;
    NkSelection s = {call,
                     NULL,
                     dynamic,
                     .channels_last = nk_inner(call, layer->operand_count > 1, 0).stride == 1,
                     .dynamic_line = dynamic,
                     .ring_input = instruction->period,
                     .by_rows = instruction->period};
    if (!nnkiln_device_select(&s, instruction->op)) return NNKILN_DEVICE_NEEDS_KERNEL;
    layer->plan = s.plan;
    const ptrdiff_t bytes = s.plan.shared_scratch + s.plan.worker_scratch;
    const NkSize start = nk_scratch_start(instruction, (NkSize)bytes, nk_slots(m));
    if ((size_t)bytes >= (size_t)(NK_MAX_BYTES - start)) return NNKILN_DEVICE_TOO_LARGE;
    const NkSize end = start + (NkSize)bytes;
    if (start % (int)sizeof(void *) || (end > m->arena_bytes && w->pass == NK_RUNNING))
        return NNKILN_DEVICE_INVALID;
    if (end > m->arena_bytes) m->arena_bytes = end;
    NkAxis *scratch = take(w, sizeof *scratch);
    scratch->stride = (ptrdiff_t)start, layer->scratch_place = place_of(m, scratch);
    if (instruction->period)
        layer->plan.pace =
            (NkPace){instruction->start, instruction->period, nk_streamed_rows(instruction)};
    return NNKILN_DEVICE_OK;
}

/* Sizes are checked when the module is opened, unless the body works them out. Where the body
 * writes any slot, each run checks again every layer that reads one. */
static nnkiln_device_status fill_layer(NkWalk *w, const NkInstruction *instruction,
                                       NkLayer *layer) {
    const NkMachine *m = w->machine;
    const int count = instruction->operand_count;
    const size_t step_bytes = (size_t)instruction->expression.count * sizeof(NkStep);
    NkOperand *operands = take(w, (size_t)count * sizeof *operands);
    layer->operands = operands, layer->operand_count = count;
    layer->first_extra = nk_first_extra(instruction), layer->attributes = instruction->attributes;
    layer->expression =
        (NkExpression){memcpy(take(w, step_bytes), instruction->expression.steps, step_bytes),
                       instruction->expression.count};
    bool varies = instruction->live_bytes.in_slot;
    for (int i = 0; i < count; i++) varies |= uses_slots(&instruction->operands[i]);
    const bool opening = w->pass == NK_CHECKING,
               checks = opening || (varies && m->early < m->program.body.count),
               dynamic = varies && w->at > m->early;
    if (checks && !nk_lives_in_arena(&m->program, instruction, nk_slots(m)))
        return NNKILN_DEVICE_INVALID;
    for (int i = 0; i < count; i++) {
        const NkReference *operand = &instruction->operands[i];
        if (!place_operand(w, instruction, operand, &operands[i], checks,
                           opening && dynamic && uses_slots(operand)))
            return NNKILN_DEVICE_INVALID;
    }
    NkCall call;
    nk_resolve(&call, layer, m->bases, (const NkAxis *)m->tables);
    if (checks && !(opening && dynamic) && !nk_layer_is_sound(instruction->op, &call))
        return NNKILN_DEVICE_INVALID;
    const nnkiln_device_status status = opening && NK_IS(instruction->op, byte_conv)
                                            ? check_plain_weights(&call)
                                            : NNKILN_DEVICE_OK;
    return status ? status : choose_kernel(w, instruction, layer, &call, dynamic);
}

nnkiln_device_status nk_add_layer(NkWalk *w, const NkInstruction *instruction) {
    const NkMachine *m = w->machine;
    NkLayer *layers = (NkLayer *)m->tables;
    if (!w->waiting) w->stream_bytes = w->operand_bytes = 0;
    if (w->pass == NK_RUNNING) {
        const nnkiln_device_status status = fill_layer(w, instruction, &layers[w->waiting]);
        layers->plan.link.followers = w->waiting++;
        return status;
    }
    const nnkiln_device_status status = check_kind(m, instruction);
    if (status) return status;
    if (++w->waiting > NK_MAX_STREAM) return NNKILN_DEVICE_INVALID;
    const ptrdiff_t bytes = bytes_of_layer(instruction);
    w->stream_bytes += bytes, w->operand_bytes = 0;
    w->most_table_bytes = nk_max(w->most_table_bytes, w->stream_bytes);
    return bytes > m->table_bytes ? NNKILN_DEVICE_NEEDS_RAM : fill_layer(w, instruction, layers);
}
