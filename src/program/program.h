/* A program: bytecode for a stack machine, with its ports and constants.
 *
 * The shape code runs whenever the symbols change. It finds them in the first slots, checks them,
 * and leaves dynamic sizes, strides and offsets in other slots. The body has the tensor
 * instructions, with the branches and the arithmetic that depend on data. */
#ifndef NK_PROGRAM_PROGRAM_H
#define NK_PROGRAM_PROGRAM_H

#include "base/dim.h"
#include "base/file.h"
#include "base/text.h"
#include "program/instructions.h"

/* A stream's layers, and the ticks before the last of them starts, are at most these. */
enum { NK_MAX_STREAM = 64, NK_MAX_TICKS = 1 << 20 };
/* A tensor, and the arena, are each smaller than this. */
#if PTRDIFF_MAX > INT32_MAX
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

typedef struct NkScalar {
    int64_t value;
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
} NkReference;

typedef struct NkInstruction {
    NkOp op;
    int64_t immediate;
    const char *name; /* the source node, or what a check demands */
    NkAttributes attributes;
    NkExpression expression;
    NkReference *operands; /* the output first */
    int operand_count;
    bool
        chained; /* it runs together with the next, which outside a stream alone reads its output */
    int start, period;      /* of its rows, in a stream; see kernels/stream.h */
    NkScalar live_bytes;    /* the end of the last tensor alive here, where scratch may begin */
    int64_t gap, gap_bytes; /* the largest hole below that, which scratch takes if it fits */
    int64_t needed_bytes;   /* what those tensors add up to, for reports; not kept in modules */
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
    int64_t state_bytes; /* the start of the arena, which lasts from run to run */
    bool has_user_state;
    bool ports_in_arena;
    NkScalar tensor_bytes; /* the state included */
} NkProgram;

static inline int64_t nk_scalar_value(NkScalar scalar, const int64_t *slots) {
    return scalar.in_slot ? slots[scalar.value] : scalar.value;
}

static inline bool nk_is_layer(const NkInstruction *instruction) {
    return (int)instruction->op >= NK_FIRST_TENSOR_OP;
}

static inline bool nk_is_planar(NkOp op, const NkAttributes *attributes) {
    if (op == NK_OP_resize) return attributes->resize.planar;
    return (op == NK_OP_conv || op == NK_OP_pool) && attributes->window.planar;
}

static inline bool nk_is_chainable(const NkInstruction *instruction) {
    NkOp op = instruction->op;
    return (nk_convolves(op) || op == NK_OP_pool || op == NK_OP_byte_pool ||
            op == NK_OP_byte_total) &&
           !instruction->attributes.window.planar;
}

/* A total goes by the rows of its input. */
static inline int64_t nk_streamed_rows(const NkInstruction *instruction) {
    return instruction->operands[instruction->op == NK_OP_byte_total].axes[NK_HEIGHT].size.value;
}

/* A float32 product may have constant weights in half precision. */
static inline bool nk_has_half_weights(const NkInstruction *instruction) {
    NkOp op = instruction->op;
    if (op != NK_OP_conv && op != NK_OP_matmul && op != NK_OP_recurrent) return false;
    NkElement weights = instruction->operands[2].element;
    return instruction->operands[0].element == NK_F32 && (weights == NK_F16 || weights == NK_BF16);
}

/* Where an instruction's epilogue operands start. */
static inline int nk_first_extra(const NkInstruction *instruction) {
    const NkOpInfo *info = nk_op_info(instruction->op);
    return info->takes_epilogue ? 1 + info->inputs : instruction->operand_count;
}

/* verify.c: everything that does not depend on sizes. */
void nk_verify_program(NkContext *context, const NkProgram *program);
/* The slot that an instruction writes, or -1. */
int64_t nk_written_slot(const NkInstruction *instruction);
/* For each slot, whether the body writes it. */
const bool *nk_late_slots(NkContext *context, const NkProgram *program);
/* verify_bytes.c: whether a byte instruction has the types, ranks and fixed sizes that it needs. */
bool nk_suits_byte_instruction(const NkInstruction *instruction);
/* verify_layer.c: whether an instruction's sizes and strides suit each other. */
bool nk_layer_is_sound(NkOp op, const NkCall *call);

/* module_format.c */
bool nk_is_module(NkBytes bytes);
void nk_write_module(NkContext *context, const NkProgram *program, NkOutput *output);
const NkProgram *nk_read_module(NkContext *context, NkBytes bytes);

/* disassemble.c */
void nk_print_attributes(NkText *text, const NkField *fields, const NkAttributes *attributes);
void nk_print_expression(NkText *text, NkExpression expression);
void nk_disassemble(NkText *text, const NkProgram *program);

#endif
