/* Follows each tensor from layer to layer, to find where it passes between the host and an
 * accelerator. There a cache is flushed, and float16 converted. */
#include "backends/accel/plan.h"

NkTensors nk_list_tensors(const NkTiler *t) {
    NkTensors tensors = {0};
    NkTable known = {0};
    for (int layer = 0; layer < t->executable->layer_count; layer++) {
        const NkInstruction *instruction = t->executable->facts[layer].instruction;
        for (int i = instruction->operand_count - 1; i >= 0; i--) { // reads come before the write
            const NkReference *operand = &instruction->operands[i];
            if (operand->space != NK_IN_ARENA && operand->space != NK_IN_INPUT &&
                operand->space != NK_IN_OUTPUT)
                continue;
            void **entry = nk_entry(t->context, &known, &operand->tensor, sizeof operand->tensor);
            if (!*entry) NK_PUSH(t->context, tensors, *entry = NK_NEW(t->context, NkTensorUses, 1));
            NK_PUSH(t->context, *(NkTensorUses *)*entry, (NkTensorUse){layer, i});
        }
    }
    return tensors;
}

static bool is_tiled(const NkTiler *t, NkTensorUse use) {
    return t->stages[use.layer].schedule >= 0;
}

bool nk_outlives_run(const NkTiler *t, const NkReference *operand) {
    const NkProgram *program = t->executable->program;
    bool outlives = operand->space != NK_IN_ARENA || operand->offset.in_slot ||
                    operand->offset.value < program->state_bytes;
    for (int i = 0; i < program->outputs.count; i++)
        outlives |= program->outputs.items[i].location.tensor == operand->tensor;
    return outlives;
}

NkCall nk_call_of(const NkTiler *t, int layer) {
    NkCall call;
    return nk_resolve(&call, &t->executable->layers[layer], t->executable->bases,
                      t->executable->geometry.items),
           call;
}

static bool overwrites(const NkTiler *t, NkTensorUse later, NkTensorUse earlier) {
    const NkCall first = nk_call_of(t, earlier.layer), second = nk_call_of(t, later.layer);
    const NkSpan old = nk_operand_span(&first, 0), new = nk_operand_span(&second, 0);
    const NkLayerFacts *facts = t->executable->facts;
    return !later.operand && facts[later.layer].instruction->op != NK_OP_scatter &&
           !nk_length(facts[later.layer].patches) && !nk_length(facts[earlier.layer].patches) &&
           new.begin <= old.begin &&new.end >= old.end &&nk_length(new) ==
               nk_operand_bytes(&second, 0);
}

/* Past a branch, any use may come next. */
static bool crosses(const NkTiler *t, const NkTensorUses *uses, int written, bool branches) {
    const NkTensorUse writer = uses->items[written];
    for (int i = branches ? 0 : written + 1; i < uses->count; i++) {
        const NkTensorUse use = uses->items[i];
        const bool reads =
            use.operand || t->executable->facts[use.layer].instruction->op == NK_OP_scatter;
        if (reads && is_tiled(t, use) != is_tiled(t, writer)) return true;
        if (!branches && overwrites(t, use, writer)) return false;
    }
    return is_tiled(t, writer) && nk_outlives_run(t, nk_used_by(t, writer));
}

static void place_halves(NkTiler *t, ptrdiff_t *halves_at, int base) {
    const NkProgram *program = t->executable->program;
    const int port = base - NK_BASE_PORTS, inputs = program->inputs.count;
    if (halves_at[base] >= 0) return;
    const int64_t bytes =
        port < 0 ? program->tensor_bytes.value
                 : nk_port_bytes(port < inputs ? &program->inputs.items[port]
                                               : &program->outputs.items[port - inputs],
                                 t->executable->typical_slots);
    halves_at[base] = t->halves_bytes, t->halves_bytes += nk_round_up((ptrdiff_t)bytes / 2, 64);
}

/* An input or a state that an accelerator reads came from the host. */
static void take_in(NkTiler *t, NkTileIntake *intakes, NkTensorUse use) {
    const NkProgram *program = t->executable->program;
    const NkReference *operand = nk_used_by(t, use);
    const int base = t->executable->layers[use.layer].operands[use.operand].base;
    const bool is_state =
        operand->space == NK_IN_ARENA && operand->offset.value < program->state_bytes;
    if (!use.operand || intakes[base].base == base + 1 ||
        (operand->space != NK_IN_INPUT && !is_state))
        return;
    const int64_t bytes = is_state ? program->state_bytes
                                   : nk_port_bytes(&program->inputs.items[operand->index],
                                                   t->executable->typical_slots);
    const bool narrows = operand->element == NK_F32 && t->accelerator->real == NK_F16;
    t->crossings[use.layer].flushed += bytes / (1 + narrows),
        t->crossings[use.layer].converted += narrows ? bytes / 4 : 0;
    if (narrows || !is_state)
        intakes[base] = (NkTileIntake){base + 1, narrows ? (ptrdiff_t)bytes / 4 : 0};
}

static void cross(NkTiler *t, NkTensorUse use) {
    const NkCall call = nk_call_of(t, use.layer);
    const bool converts = nk_element(&call, 0) == NK_F32 && t->accelerator->real == NK_F16;
    const int64_t bytes = nk_operand_bytes(&call, 0);
    if (converts)
        t->stages[use.layer].conversion = is_tiled(t, use) ? NK_FROM_HALVES : NK_TO_HALVES;
    t->crossings[use.layer].flushed += bytes / (1 + converts),
        t->crossings[use.layer].converted += converts ? bytes / 4 : 0;
}

void nk_plan_crossings(NkTiler *t, NkTensors tensors) {
    NkTileIntake *intakes = NK_NEW(t->context, NkTileIntake, t->base_count + 1);
    ptrdiff_t *halves_at = NK_NEW(t->context, ptrdiff_t, t->base_count);
    int count = 0;
    for (int base = 0; base < t->base_count; base++) halves_at[base] = -1;
    for (int i = 0; i < tensors.count; i++) {
        const NkTensorUses *uses = tensors.items[i];
        const bool branches = nk_may_branch(t, uses);
        for (int j = 0; j < uses->count; j++) {
            const NkTensorUse use = uses->items[j];
            if (!use.operand && crosses(t, uses, j, branches)) cross(t, use);
            if (is_tiled(t, use)) take_in(t, intakes, use);
            if (is_tiled(t, use) && nk_used_by(t, use)->element == NK_F32 &&
                t->accelerator->real == NK_F16)
                place_halves(t, halves_at,
                             t->executable->layers[use.layer].operands[use.operand].base);
        }
    }
    for (int base = 0; base < t->base_count; base++)
        if (intakes[base].count) intakes[count++] = (NkTileIntake){base, intakes[base].count};
    intakes[count] = (NkTileIntake){0, 0};
    t->plan.intakes = intakes, t->plan.halves_at = halves_at;
}

bool nk_may_branch(const NkTiler *t, const NkTensorUses *uses) {
    for (int i = 0; i < uses->count; i++)
        if (t->executable->facts[uses->items[i].layer].late) return true;
    return false;
}
