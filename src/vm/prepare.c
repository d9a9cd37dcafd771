/* Turns instructions into layers. */
#include "kernels/byte_shape.h"
#include "vm/executable.h"

static bool add_axis(NkContext *context, NkExecutable *e, NkScalarAxis axis) {
    int32_t place = e->geometry.count;
    if (axis.size.in_slot)
        NK_PUSH(context, e->patches, (NkPatch){place, false, (int32_t)axis.size.value});
    if (axis.stride.in_slot)
        NK_PUSH(context, e->patches, (NkPatch){place, true, (int32_t)axis.stride.value});
    // Typical symbols need not satisfy the model, so their sizes may be nonsense.
    int64_t size = nk_scalar_value(axis.size, e->typical_slots);
    if (axis.size.in_slot) size = nk_size_min(nk_size_max(size, 1), 1 << 20);
    NK_PUSH(
        context, e->geometry,
        (NkAxis){nk_as_offset(size), nk_as_offset(nk_scalar_value(axis.stride, e->typical_slots))});
    return axis.size.in_slot;
}

static int32_t base_of(const NkProgram *program, const NkReference *operand) {
    const int firsts[] = {NK_BASE_ARENA, nk_first_constant_base(program),
                          NK_BASE_PORTS, NK_BASE_PORTS + program->inputs.count,
                          NK_BASE_SLOTS, nk_first_heap_base(program),
                          NK_BASE_ARENA};
    return firsts[operand->space] + operand->index;
}

/* Returns whether any size is dynamic. */
static bool describe_layer(NkContext *context, NkExecutable *e, const NkInstruction *instruction,
                           NkLayer *layer) {
    NkOperand *operands = NK_NEW(context, NkOperand, instruction->operand_count);
    *layer = (NkLayer){operands,
                       instruction->operand_count,
                       nk_first_extra(instruction),
                       e->geometry.count,
                       .attributes = instruction->attributes,
                       .expression = instruction->expression};
    bool dynamic = add_axis(context, e, (NkScalarAxis){.stride = instruction->live_bytes});
    for (int i = 0; i < instruction->operand_count; i++) {
        const NkReference *operand = &instruction->operands[i];
        operands[i] = (NkOperand){base_of(e->program, operand), e->geometry.count,
                                  (uint8_t)operand->element, (uint8_t)operand->rank};
        add_axis(context, e, (NkScalarAxis){{operand->ring, false}, operand->offset});
        for (int axis = 0; axis < operand->rank; axis++)
            dynamic |= add_axis(context, e, operand->axes[axis]);
    }
    return dynamic;
}

bool nk_is_fixed_constant(const NkReference *operand, int batch_axes) {
    bool fixed = operand->space == NK_IN_CONSTANT && !operand->offset.in_slot;
    for (int i = 0; i < operand->rank; i++)
        fixed &=
            !operand->axes[i].stride.in_slot && (i < batch_axes || !operand->axes[i].size.in_slot);
    return fixed;
}

static bool has_constant_weights(const NkInstruction *instruction) {
    const NkReference *operands = instruction->operands;
    if (nk_convolves(instruction->op))
        return nk_is_fixed_constant(&operands[2], 0) && nk_is_fixed_constant(&operands[3], 0);
    if (instruction->op == NK_OP_matmul)
        return nk_is_fixed_constant(&operands[2], operands[2].rank - 2);
    return instruction->op == NK_OP_recurrent && nk_is_fixed_constant(&operands[2], 0);
}

static bool has_constant_zero(const NkInstruction *instruction) {
    return instruction->op == NK_OP_byte_conv &&
           nk_is_fixed_constant(&instruction->operands[NK_BYTE_ZERO], 0);
}

static bool is_read_in_packing(const NkInstruction *instruction, int operand) {
    if (operand == NK_BYTE_ZERO) return has_constant_zero(instruction);
    return (operand == 2 || (operand == 3 && nk_convolves(instruction->op))) &&
           has_constant_weights(instruction);
}

/* A layer whose sizes can change is checked whole when it is bound. */
static bool is_safe_to_prepare(const NkExecutable *e, int index) {
    if (!e->program->symbols.count && !e->facts[index].late)
        return nk_layer_is_safe(e, index, e->typical_slots, e->geometry.items);
    for (int i = 0; i < e->layers[index].operand_count; i++) {
        const NkAxis *axes = e->geometry.items + e->layers[index].operands[i].place + 1;
        for (int axis = 0; axis < e->layers[index].operands[i].rank; axis++)
            if (axes[axis].size < 0 || axes[axis].size >= NK_MAX_BYTES) return false;
        if (is_read_in_packing(e->facts[index].instruction, i) &&
            !nk_operand_in_bounds(e, index, i, e->typical_slots, e->geometry.items))
            return false;
    }
    return true;
}

/* Selection counts packed weights in ptrdiff_t, and padding and transforms add to them. */
static void check_weight_count(NkContext *context, const NkInstruction *instruction,
                               const NkCall *call) {
    enum { MOST_GROWTH = 8 };
    const bool convolves = nk_convolves(instruction->op);
    double bytes = (double)nk_inner(call, 2, 0).size +
                   (double)NK_PANEL * (convolves ? instruction->attributes.window.groups : 1);
    for (int back = 1; back < (convolves ? 4 : 2); back++)
        bytes *= (double)nk_inner(call, 2, back).size;
    if (bytes * sizeof(float) * (convolves ? MOST_GROWTH : 1) >= (double)(PTRDIFF_MAX / 2))
        nk_fail(context, NNKILN_UNSUPPORTED,
                "the weights of '%s' may not pack into less than " NK_MAX_TEXT, instruction->name);
}

static void select_layer(NkContext *context, NkExecutable *e, int index, bool dynamic) {
    const NkInstruction *instruction = e->facts[index].instruction;
    NkLayer *layer = &e->layers[index];
    NkCall call;
    nk_resolve(&call, layer, e->bases, e->geometry.items);
    NkSelection selection = {&call,
                             e->target,
                             dynamic,
                             .constant_weights =
                                 has_constant_weights(instruction) && !e->target->in_place,
                             .constant_zero = has_constant_zero(instruction),
                             .ring_input = nk_follows_in_chain(e, index) || instruction->period,
                             .by_rows = instruction->period};
    if (nk_convolves(instruction->op) || instruction->op == NK_OP_matmul) {
        NkScalar stride = instruction->operands[1].axes[instruction->operands[1].rank - 1].stride;
        selection.channels_last = !stride.in_slot && stride.value == 1;
    }
    if (instruction->op == NK_OP_reduce) {
        const NkReference *in = &instruction->operands[1];
        selection.dynamic_line =
            in->axes[in->rank - 1 - !(instruction->attributes.lines.axes >> (in->rank - 1))]
                .size.in_slot;
    }
    if (selection.constant_weights || nk_convolves(instruction->op))
        check_weight_count(context, instruction, &call);
    bool narrow = !e->target->in_place &&
                  (nk_has_half_weights(instruction) || instruction->op == NK_OP_byte_conv);
    if (!narrow || selection.constant_weights)
        nk_select(&selection, nk_op_info(instruction->op)->select);
    layer->plan = selection.plan;
    if (narrow && !layer->plan.prepacked)
        nk_fail(context, NNKILN_BAD_MODEL, "the narrow weights of '%s' are not constants",
                instruction->name);
    if (!layer->plan.prepacked) return;
    layer->packed_offset = e->total_packed_bytes;
    ptrdiff_t floats = e->facts[index].packed_floats = selection.packed_floats;
    if (layer->plan.weights != NK_F32) floats -= (floats - layer->plan.biases) / 2;
    e->facts[index].packed_bytes =
        nk_round_up(floats * (ptrdiff_t)sizeof(float), nk_alignment(e->target));
    e->total_packed_bytes += e->facts[index].packed_bytes;
    if (e->total_packed_bytes >= NK_MAX_BYTES)
        nk_fail(context, NNKILN_UNSUPPORTED, "the weights must take less than " NK_MAX_TEXT);
}

/* Sizes that depend on data are guessed, by going through the body once with no branches. */
static void evaluate_typical_sizes(NkContext *context, NkExecutable *e) {
    enum { GUESS = 64 };
    const NkProgram *program = e->program;
    NkStack stack = {0};
    e->typical_slots = NK_NEW(context, int64_t, (int64_t)program->slot_count + program->heap_count);
    for (int i = 0; i < program->symbols.count; i++)
        e->typical_slots[i] = program->symbols.items[i].range.typical;
    const char *unmet = nk_run_shape_code(program, e->typical_slots);
    if (unmet && !program->symbols.count) nk_fail(context, NNKILN_BAD_MODEL, "%s", unmet);
    for (int i = 0; i < program->body.count; i++) {
        const NkInstruction *instruction = &program->body.items[i];
        int64_t slot = nk_written_slot(instruction);
        if (!nk_is_layer(instruction))
            nk_step(instruction, &stack, e->typical_slots);
        else if (slot >= 0 && slot < program->slot_count)
            e->typical_slots[slot] = GUESS;
    }
}

/* From the first jump or target to the last. */
static NkSpan branching_span(const NkProgram *program) {
    NkSpan span = {program->body.count, 0};
    for (int i = 0; i < program->body.count; i++) {
        const NkInstruction *instruction = &program->body.items[i];
        if (!nk_is_jump(instruction->op)) continue;
        span.begin = nk_min(span.begin, nk_min(i, (ptrdiff_t)instruction->immediate));
        span.end = nk_max(span.end, nk_max(i, (ptrdiff_t)instruction->immediate) + 1);
    }
    return span;
}

static bool depends_on_data(const NkExecutable *e, const NkLayerFacts *facts,
                            const bool *late_slots) {
    for (ptrdiff_t i = facts->patches.begin; i < facts->patches.end; i++)
        if (late_slots[e->patches.items[i].slot]) return true;
    for (int i = 0; i < facts->instruction->operand_count; i++)
        if (facts->instruction->operands[i].space == NK_IN_HEAP) return true;
    return false;
}

static void prepare_layers(NkContext *context, NkExecutable *e, const bool *offloaded) {
    const NkProgram *program = e->program;
    const bool *late_slots = nk_late_slots(context, program);
    NkSpan branching = branching_span(program);
    for (int at = 0; at < program->body.count; at++) {
        const NkInstruction *instruction = &program->body.items[at];
        if (!nk_is_layer(instruction)) continue;
        int i = e->layer_at[at] = e->layer_count++;
        NkLayerFacts *facts = &e->facts[i];
        *facts = (NkLayerFacts){instruction, .patches = {e->patches.count, 0},
                                .offloaded = offloaded && offloaded[at]};
        bool dynamic = describe_layer(context, e, instruction, &e->layers[i]);
        facts->patches.end = e->patches.count;
        facts->late =
            (at >= branching.begin && at < branching.end) || depends_on_data(e, facts, late_slots);
        if (!is_safe_to_prepare(e, i))
            nk_fail(context, NNKILN_BAD_MODEL, "the %s instruction of '%s' has invalid sizes",
                    nk_op_info(instruction->op)->name, instruction->name);
        if (!facts->offloaded) select_layer(context, e, i, dynamic);
    }
    for (int i = e->layer_count - 1; i >= 0; i--) {
        const NkLayerFacts *next = &e->facts[i + 1];
        bool joins = i + 1 < e->layer_count && next->instruction == e->facts[i].instruction + 1 &&
                     !next->late && !e->facts[i].late;
        e->facts[i].run_end = joins ? next->run_end : i + 1;
    }
}

static bool is_packed_away(const NkLayer *layer, int operand) {
    bool bias_too =
        layer->plan.kernel != NK_KERNEL_matmul && layer->plan.kernel != NK_KERNEL_recurrent;
    return layer->plan.prepacked && (operand == 2 || (operand == 3 && bias_too));
}

static void lay_out_constants(NkContext *context, NkExecutable *e) {
    const NkProgram *program = e->program;
    e->constant_offsets = NK_NEW(context, ptrdiff_t, program->constants.count);
    for (int i = 0; i < program->constants.count; i++) e->constant_offsets[i] = -1;
    for (int i = 0; i < e->layer_count; i++) {
        for (int j = 0; j < e->layers[i].operand_count && !e->facts[i].offloaded; j++) {
            const NkReference *operand = &e->facts[i].instruction->operands[j];
            if (operand->space == NK_IN_CONSTANT && !is_packed_away(&e->layers[i], j))
                e->constant_offsets[operand->index] = 0;
        }
    }
    e->weight_bytes = e->total_packed_bytes;
    for (int i = 0; i < program->constants.count; i++) {
        ptrdiff_t size = (ptrdiff_t)program->constants.items[i].size;
        if (e->constant_offsets[i] < 0) continue;
        e->constant_offsets[i] =
            nk_round_up(e->weight_bytes, size < 64 ? 8 : nk_alignment(e->target));
        e->weight_bytes = e->constant_offsets[i] + size;
    }
}

const NkExecutable *nk_prepare(NkContext *context, const NkProgram *program,
                               const NkTarget *target) {
    return nk_prepare_except(context, program, target, NULL);
}

const NkExecutable *nk_prepare_except(NkContext *context, const NkProgram *program,
                                      const NkTarget *target, const bool *offloaded) {
    NkExecutable *e = NK_NEW(context, NkExecutable, 1);
    *e = (NkExecutable){program,
                        target,
                        0,
                        NK_NEW(context, NkLayer, program->body.count),
                        NK_NEW(context, NkLayerFacts, program->body.count),
                        NK_NEW(context, int, program->body.count),
                        .base_count = nk_first_constant_base(program) + program->constants.count};
    e->bases = NK_NEW(context, char *, e->base_count);
    for (int i = 0; i < program->constants.count; i++)
        e->bases[nk_first_constant_base(program) + i] = (char *)program->constants.items[i].data;
    evaluate_typical_sizes(context, e);
    prepare_layers(context, e, offloaded);
    nk_plan_chains(context, e);
    lay_out_constants(context, e);
    return e;
}
