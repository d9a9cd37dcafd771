/* Goes through a list of instructions, decoding each from the module as it is reached. */
#include "device/machine.h"

/* The operands of a convolution or a map, or with floats those of any likely instruction. */
enum {
    ROOM_BYTES = NK_REALS ? NK_MAX_OPERANDS * (sizeof(NkReference) + 4 * sizeof(NkScalarAxis)) +
                                NK_MAX_STEPS * sizeof(NkStep)
                          : 7 * (sizeof(NkReference) + 4 * sizeof(NkScalarAxis))
};

/* Checking goes through every instruction once, so it takes no jump and fails no check. */
static nnkiln_device_status take_scalar(NkWalk *w, const NkInstruction *instruction,
                                        NkStack *stack) {
    const NkOp op = instruction->op;
    const int64_t value = nk_step(instruction, stack, nk_slots(w->machine));

    if (w->pass == NK_CHECKING) return NNKILN_DEVICE_OK;
    if (op == NK_OP_check && value)
        return w->pass == NK_SHAPING ? NNKILN_DEVICE_BAD_DIMENSIONS : NNKILN_DEVICE_BAD_INPUT;
    if (!nk_is_jump(op) || value) return NNKILN_DEVICE_OK;
    w->resume = (int)instruction->immediate;
    if (w->resume < w->at) w->at = 0, w->code = w->machine->body;
    return NNKILN_DEVICE_OK;
}

/* Goes on until a layer or a stream is ready, or the list ends. It is apart from the loop that runs
 * them, so that kernels have the same stack. */
NK_SHARED nnkiln_device_status nk_advance(NkWalk *w, int count) {
    NkReader reader;
    _Alignas(NkReference) char room[ROOM_BYTES];
    NkStack stack;
    stack.depth = 0, stack.values[0] = 0;
    while (w->at < count) {
        NkInstruction instruction = {0};
        nk_start_reading(&reader, w->machine, w->code);
        reader.room = room, reader.room_bytes = sizeof room;
        nk_code_instruction(&reader.codec, &instruction);
        const int number = w->at++;
        w->code = reader.codec.in;
        if (number < w->resume) continue;
        if (w->pass != NK_SHAPING)
            w->device->instruction = number, w->device->opcode = (int)instruction.op;
        if (reader.status) return reader.status;
        if (nk_scalar_fault(&w->machine->program, &instruction, stack.depth) ||
            (w->waiting && !instruction.period) ||
            (w->pass == NK_SHAPING && instruction.op > NK_OP_check))
            return NNKILN_DEVICE_INVALID;
        const bool is_layer = nk_is_layer(&instruction);
        const nnkiln_device_status status =
            is_layer ? nk_add_layer(w, &instruction) : take_scalar(w, &instruction, &stack);
        if (status) return status;
        if ((!is_layer || instruction.operands->space == NK_IN_SLOTS) && number < w->machine->early)
            w->machine->early = number;
        if (is_layer && !instruction.chained) return NNKILN_DEVICE_OK;
    }
    return w->waiting ? NNKILN_DEVICE_INVALID : NNKILN_DEVICE_OK;
}

nnkiln_device_status nk_walk(NkWalk *w, int count) {
    nnkiln_device_status status = NNKILN_DEVICE_OK;
    for (; !status && w->at < count; w->waiting = 0) {
        status = nk_advance(w, count);
        if (!status && w->waiting && w->pass == NK_RUNNING &&
            nnkiln_device_execute((const NkLayer *)w->machine->tables, w->machine->bases))
            status = NNKILN_DEVICE_BAD_INPUT;
    }
    if (!status) w->device->instruction = -1, w->device->opcode = 0;
    return status;
}

nnkiln_device_status nnkiln_device_run(nnkiln_device *device) {
    NkMachine *m = device->memory;
    if (!m) return NNKILN_DEVICE_NOT_OPEN;
    return nk_walk(&(NkWalk){m, device, NK_RUNNING, .code = m->body}, m->program.body.count);
}

nnkiln_device_status nnkiln_device_reset(nnkiln_device *device) {
    const NkMachine *m = device->memory;
    if (!m) return NNKILN_DEVICE_NOT_OPEN;
    memset(m->bases[NK_BASE_ARENA], 0, (size_t)m->program.state_bytes);
    return NNKILN_DEVICE_OK;
}
