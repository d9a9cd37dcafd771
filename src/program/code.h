/* A program: bytecode for a stack machine, with its ports and constants.
 *
 * The shape code runs whenever the symbols change. It finds them in the first slots, checks them,
 * and leaves dynamic sizes, strides and offsets in other slots. The body has the tensor
 * instructions, with the branches and the arithmetic that depend on data. */
#ifndef NK_PROGRAM_CODE_H
#define NK_PROGRAM_CODE_H

#include "base/arithmetic.h"
#include "nnkiln/runtime.h"
#include "program/instructions.h"

/* A stream's layers, and the ticks before the last of them starts, are at most these. */
enum { NK_MAX_STREAM = 64, NK_MAX_TICKS = 1 << 20 };
/* A tensor, and the arena, are each smaller than this. */
#if PTRDIFF_MAX > INT32_MAX && !NK_DEVICE
#define NK_MAX_BYTES ((int64_t)1 << 40)
#define NK_MAX_TEXT "1 TiB"
#else
#define NK_MAX_BYTES NK_MAX_BYTES_32
#define NK_MAX_TEXT NK_MAX_TEXT_32
#endif
/* The sum of two such sizes still fits a ptrdiff_t of 32 bits. */
#define NK_MAX_BYTES_32 ((int64_t)1 << 30)
#define NK_MAX_TEXT_32 "1 GiB on a 32-bit CPU"

/* A number that does not fit becomes one that fails every check of a size. */
static inline ptrdiff_t nk_as_offset(int64_t value) {
    return (ptrdiff_t)nk_size_min(nk_size_max(value, -PTRDIFF_MAX), PTRDIFF_MAX);
}

/* Views and indexing add axes to those of a model's tensors. */
#define NK_MAX_AXES 12

/* A device refuses a module whose sizes need more bits. */
#if NK_DEVICE
typedef int32_t NkSize;
#else
typedef int64_t NkSize;
#endif

/* Inline, except where code must be small. */
#if NK_DEVICE
#define NK_SMALL NK_SHARED
#else
#define NK_SMALL static inline
#endif

typedef struct NkScalar {
    NkSize value;
    bool in_slot; /* then `value` is the slot's number */
} NkScalar;

typedef enum NkSpace {
    NK_IN_ARENA,
    NK_IN_CONSTANT,
    NK_IN_INPUT,
    NK_IN_OUTPUT,
    NK_IN_SLOTS,
    NK_IN_HEAP, /* for sizes that have no bound */
    NK_IN_RING  /* between two layers of a chain, and never whole */
} NkSpace;

typedef struct NkScalarAxis {
    NkScalar size, stride;
} NkScalarAxis;

/* A strided view of memory. */
typedef struct NkReference {
    NkSpace space;
    int index; /* of the constant, port or heap block */
    NkElement element;
    int rank;
    NkScalar offset; /* in bytes */
    NkScalarAxis *axes;
    int ring; /* in a stream, if not zero, an image's row y is stored at y % ring */
    NK_HOSTED(
        const void *tensor;) /* tells tensors apart where they share memory; not in a module */
} NkReference;

typedef struct NkInstruction {
    NkOp op;
    bool chained; /* it runs with the next, which outside a stream alone reads its output */
    int operand_count;
    NkReference *operands; /* the output first */
    int64_t immediate;
    const char *name; /* the source node, or what a check demands */
    NkExpression expression;
    int start, period;     /* of its rows, in a stream; see kernels/stream.h */
    NkScalar live_bytes;   /* the end of the last tensor alive here, where scratch may begin */
    NkSize gap, gap_bytes; /* the largest hole below that, which scratch takes if it fits */
    NkSize needed_bytes;   /* what those tensors add up to, for reports; not kept in modules */
    NkAttributes attributes;
} NkInstruction;

typedef struct NkSymbol {
    const char *name;
    NkRange range;
    bool is_state; /* the length of a state: `range.low` after a reset, and `next` after each run */
    NkScalar next;
} NkSymbol;

typedef struct NkPort {
    nnkiln_port info;
    NkScalar sizes[NNKILN_MAX_RANK]; /* an input's are constants or symbols */
    NkReference location; /* if it is data-dependent or in the arena; dense, and with no axes */
} NkPort;

typedef NK_LIST(NkPort) NkPorts;
typedef NK_LIST(NkInstruction) NkInstructions;

typedef struct NkProgram {
    NK_LIST(NkSymbol) symbols;
    NkPorts inputs, outputs;
    NK_LIST(NkBytes) constants;
    NkInstructions shape_code, body;
    int slot_count, heap_count;
    NkSize state_bytes; /* the start of the arena, which lasts from run to run */
    bool has_user_state;
    bool ports_in_arena;
    NkScalar tensor_bytes; /* the state included */
} NkProgram;

NK_SMALL NkSize nk_scalar_value(NkScalar scalar, const int64_t *slots) {
    if (!scalar.in_slot) return scalar.value;
    const int64_t value = slots[scalar.value];
    return value == (NkSize)value ? (NkSize)value : INT32_MAX; // which a device finds too large
}

static inline bool nk_is_layer(const NkInstruction *instruction) {
    return (int)instruction->op >= NK_FIRST_TENSOR_OP;
}

static inline bool nk_is_planar(NkOp op, const NkAttributes *attributes) {
    if (NK_IS(op, resize)) return attributes->resize.planar;
    return (NK_IS(op, conv) || NK_IS(op, pool)) && attributes->window.planar;
}

static inline bool nk_is_chainable(const NkInstruction *instruction) {
    NkOp op = instruction->op;
    return (nk_convolves(op) || NK_IS(op, pool) || NK_IS(op, byte_pool) ||
            op == NK_OP_byte_total) &&
           !instruction->attributes.window.planar;
}

/* Whether it passes its rows to the next in a chain, as opposed to a stream. */
static inline bool nk_feeds_chain(const NkInstruction *instruction) {
    return instruction->chained && !instruction->period;
}

/* A total goes by the rows of its input. */
static inline NkSize nk_streamed_rows(const NkInstruction *instruction) {
    return instruction->operands[instruction->op == NK_OP_byte_total].axes[NK_HEIGHT].size.value;
}

/* A float32 product may have constant weights in half precision. */
static inline bool nk_has_half_weights(const NkInstruction *instruction) {
    NkOp op = instruction->op;
    if (!NK_IS(op, conv) && !NK_IS(op, matmul) && !NK_IS(op, recurrent)) return false;
    NkElement weights = instruction->operands[2].element;
    return instruction->operands[0].element == NK_F32 && (weights == NK_F16 || weights == NK_BF16);
}

/* Where an instruction's epilogue operands start. */
static inline int nk_first_extra(const NkInstruction *instruction) {
    const NkOpInfo *info = nk_op_info(instruction->op);
    return info->takes_epilogue ? 1 + info->inputs : instruction->operand_count;
}

/* The slot that an instruction writes, or -1. */
NK_SMALL NkSize nk_written_slot(const NkInstruction *instruction) {
    if (instruction->op == NK_OP_store) return (NkSize)instruction->immediate;
    bool to_slots = instruction->operand_count && instruction->operands[0].space == NK_IN_SLOTS;
    return to_slots ? instruction->operands[0].offset.value / (NkSize)sizeof(int64_t) : -1;
}

static inline bool nk_is_jump(NkOp op) { return op == NK_OP_jump || op == NK_OP_jump_unless; }

/* evaluate.c */
typedef struct NkStack {
    int64_t values[NK_STACK_DEPTH + 1];
    int depth;
} NkStack;

/* Runs an instruction that only touches the stack and the slots. Any other pops its operand, if it
 * has one, and returns it. */
NK_INTERNAL int64_t nk_step(const NkInstruction *instruction, NkStack *stack, int64_t *slots);
NK_INTERNAL int64_t nk_port_bytes(const NkPort *port, const int64_t *slots);
/* Where in the arena a layer's scratch of that size starts. */
NK_INTERNAL NkSize nk_scratch_start(const NkInstruction *instruction, NkSize bytes,
                                    const int64_t *slots);

/* verify_instruction.c: what is invalid, whatever the sizes, or NULL. Of the program, these read
 * only its counts. */
NK_INTERNAL const char *nk_scalar_fault(const NkProgram *program, const NkInstruction *instruction,
                                        int depth);
NK_INTERNAL const char *nk_layer_fault(const NkProgram *program, const NkInstruction *instruction);
static inline bool nk_is_below(NkSize index, NkSize count) { return index >= 0 && index < count; }
NK_SMALL bool nk_is_valid_scalar(const NkProgram *program, NkScalar scalar) {
    return !scalar.in_slot || nk_is_below(scalar.value, program->slot_count);
}

/* verify_bytes.c: whether a byte instruction has the types, ranks and fixed sizes that it needs. */
NK_INTERNAL bool nk_suits_byte_instruction(const NkInstruction *instruction);

/* verify_layer.c: whether an instruction's sizes and strides suit each other. */
NK_INTERNAL bool nk_layer_is_sound(NkOp op, const NkCall *call);
/* Whether an operand, at its place in the geometry, lies in a space of that many bytes. An output
 * must also keep out of the hole for scratch, where kernels may keep pointers. */
NK_INTERNAL bool nk_in_bounds(const NkInstruction *instruction, const NkReference *operand,
                              const NkAxis *place, NkSize bytes);
/* Whether the live tensors lie in the arena, and the hole among them. */
NK_INTERNAL bool nk_lives_in_arena(const NkProgram *program, const NkInstruction *instruction,
                                   const int64_t *slots);

#endif
