/* The instruction table. It drives the module writer and reader, the verifier, the disassembler,
 * the choice of kernels and the C emitter. A number never changes. */
#ifndef NK_PROGRAM_INSTRUCTIONS_H
#define NK_PROGRAM_INSTRUCTIONS_H

#include "kernels/select.h"

/* Name, number, values popped, values pushed. The binary ones are nk_size_NAME. */
#define NK_ARITHMETIC_INSTRUCTIONS(X)                                                              \
    X(add, 4, 2, 1)                                                                                \
    X(mul, 5, 2, 1)                                                                                \
    X(div, 6, 2, 1)                                                                                \
    X(min, 7, 2, 1)                                                                                \
    X(max, 8, 2, 1)
#define NK_SCALAR_INSTRUCTIONS(X)                                                                  \
    X(push, 1, 0, 1)  /* the immediate */                                                          \
    X(load, 2, 0, 1)  /* a slot */                                                                 \
    X(store, 3, 1, 0) /* to a slot */                                                              \
    NK_ARITHMETIC_INSTRUCTIONS(X)                                                                  \
    X(check, 9, 1, 0)        /* fails, with the instruction's name, unless the value is zero */    \
    X(jump, 10, 0, 0)        /* to the instruction that the immediate numbers */                   \
    X(jump_unless, 11, 1, 0) /* if the value is zero */                                            \
    X(reserve, 12, 1, 0)     /* grows a heap block to that many bytes, keeping its contents */

/* Name, number, inputs (0: any number), attribute struct, whether it takes an epilogue. Each has
 * an nk_select_NAME, and a rule for its sizes in verify_layer.c. These are also the graph's
 * computing operators. */
#define NK_TENSOR_INSTRUCTIONS(X)                                                                  \
    X(copy, 32, 1, none, false)                                                                    \
    X(cast, 33, 1, none, false)                                                                    \
    X(iota, 34, 0, none, false)                                                                    \
    X(map, 35, 0, none, true)                                                                      \
    X(matmul, 36, 3, none, true)                                                                   \
    X(conv, 37, 3, window, true)                                                                   \
    X(pool, 38, 1, window, true)                                                                   \
    X(resize, 39, 1, resize, true)                                                                 \
    X(reduce, 40, 1, lines, false)                                                                 \
    X(softmax, 41, 1, lines, false)                                                                \
    X(normalize, 42, 1, lines, true)                                                               \
    X(recurrent, 43, 6, cell, false)                                                               \
    X(gather, 44, 0, none, false)                                                                  \
    X(scatter, 45, 0, indexing, false)                                                             \
    X(accumulate, 46, 1, lines, false)                                                             \
    X(sort, 47, 1, lines, false)                                                                   \
    X(suppress, 48, 3, none, false)                                                                \
    X(attention, 49, 4, attention, false)                                                          \
    X(byte_conv, 50, 5, byte_conv, true)                                                           \
    X(byte_pool, 51, 1, byte_pool, false)                                                          \
    X(byte_map, 52, 2, byte_map, false)                                                            \
    X(byte_lookup, 53, 2, none, false)                                                             \
    X(byte_round, 54, 3, byte_round, false)                                                        \
    X(byte_softmax, 55, 2, none, false)                                                            \
    X(block_matmul, 56, 3, blocks, true)                                                           \
    X(byte_total, 57, 2, byte_pool, false)

enum { NK_FIRST_TENSOR_OP = 32, NK_OP_LIMIT = 128, NK_STACK_DEPTH = 16 };

#define NK_ROW(name, number, ...) NK_OP_##name = (number),
typedef enum NkOp {
    NK_SCALAR_INSTRUCTIONS(NK_ROW) NK_TENSOR_INSTRUCTIONS(NK_ROW)
    /* Graph operators that lowering resolves; never in a program. */
    NK_OP_input = NK_OP_LIMIT,
    NK_OP_constant,
    NK_OP_dims,
    NK_OP_view,
    NK_OP_reshape,
    NK_OP_concat,
    NK_OP_conv_transpose,
    NK_OP_byte_conv_transpose,
    NK_OP_annotate,
    NK_OP_quantize,
    NK_OP_dequantize,
    NK_OP_integer_conv,
    NK_OP_integer_conv_transpose,
    NK_OP_integer_matmul,
    NK_OP_integer_map,
    NK_OP_integer_pool,
    NK_OP_requantize,
    NK_OP_lookup,
    NK_OP_retype,
    NK_OP_state,
    NK_OP_variable,
    NK_OP_fetch,
    /* These have effects, so they stay in place even when nothing uses them. */
    NK_OP_read,
    NK_OP_set,
    NK_OP_require,
    NK_OP_assign,
    NK_OP_label,
    NK_OP_branch,
    /* An importer's value that is no tensor; never in a graph. */
    NK_OP_sequence
} NkOp;
#undef NK_ROW

/* A field of an attribute struct. Its tag in a module is its position, and it defaults to zero. */
typedef struct NkField {
    NK_HOSTED(const char *name;)
    uint8_t offset, count;
    bool is_float;
    int8_t low; /* or else NK_MIRRORED */
    int32_t high;
} NkField;

/* The least value is as far below zero as the greatest is above, and one more. */
enum { NK_MIRRORED = INT8_MIN };

typedef struct NkOpInfo {
    NK_HOSTED(const char *name, *attribute_struct;)
    uint8_t pops, pushes, inputs;
    bool takes_epilogue;
    const NkField *fields; /* ends with zeros */
    NK_HOSTED(NkSelect select;)
} NkOpInfo;

/* A device VM has a bit here for each of its tensor instructions. */
#ifndef NK_BUILT_OPS
#define NK_BUILT_OPS UINT64_MAX
#endif
#define NK_OP_BIT(name) (UINT64_C(1) << (NK_OP_##name - NK_FIRST_TENSOR_OP))
#define NK_BUILDS(name) ((NK_BUILT_OPS & NK_OP_BIT(name)) != 0)
/* Whether the build has any instruction but copies and those on levels alone. */
#define NK_BUILDS_OTHERS                                                                           \
    ((NK_BUILT_OPS &                                                                               \
      ~(NK_OP_BIT(copy) | NK_OP_BIT(byte_conv) | NK_OP_BIT(byte_pool) | NK_OP_BIT(byte_total) |    \
        NK_OP_BIT(byte_map) | NK_OP_BIT(byte_lookup) | NK_OP_BIT(byte_softmax))) != 0)
/* A comparison that the compiler settles if the build lacks the instruction. */
#define NK_IS(op, name) (NK_BUILDS(name) && (op) == NK_OP_##name)

/* NULL for a number that is no instruction of this build. */
NK_INTERNAL const NkOpInfo *nk_op_info(int op);

/* A transposed convolution lowers to ordinary ones. */
static inline NkOp nk_instruction_for(NkOp op) {
    if (NK_DEVICE) return op;
    return op == NK_OP_conv_transpose        ? NK_OP_conv
           : op == NK_OP_byte_conv_transpose ? NK_OP_byte_conv
                                             : op;
}

static inline bool nk_convolves(NkOp op) {
    return NK_IS(nk_instruction_for(op), conv) || NK_IS(nk_instruction_for(op), byte_conv);
}

static inline bool nk_works_on_levels(NkOp op) {
    op = nk_instruction_for(op);
    return (op >= NK_OP_byte_conv && op <= NK_OP_byte_softmax) || op == NK_OP_byte_total;
}

static inline bool nk_has_immediate(NkOp op) {
    return op <= NK_OP_store || (op >= NK_OP_jump && op <= NK_OP_reserve);
}

static inline void *nk_field_at(const NkAttributes *attributes, const NkField *field, int index) {
    return (char *)attributes + field->offset + (size_t)index * sizeof(int32_t);
}

static inline const char *nk_field_name(const NkField *field) {
#if NK_DEVICE
    return (void)field, "";
#else
    return field->name;
#endif
}

static inline bool nk_field_is_default(const NkAttributes *attributes, const NkField *field) {
    static const NkAttributes zeros;
    return !memcmp(nk_field_at(attributes, field, 0), &zeros, field->count * sizeof(int32_t));
}

typedef struct NkFunctionInfo {
    NK_HOSTED(const char *name;)
    uint8_t arity;
    bool takes_reals, takes_integers;
} NkFunctionInfo;

#define NK_BOTH(name, arity, ...) {NK_HOSTED(#name, ) arity, true, true},
#define NK_ONLY_REALS(name, arity, ...) {NK_HOSTED(#name, ) arity, true, false},
#define NK_ONLY_INTEGERS(name, arity, ...) {NK_HOSTED(#name, ) arity, false, true},
static const NkFunctionInfo nk_functions[NK_FUNCTION_COUNT] = {
    NK_BOTH(LOAD, 0, ) NK_BOTH(SPLAT, 0, ) NK_ONLY_REALS(CONSTANT, 0, )
        NK_FUNCTIONS(NK_BOTH, NK_ONLY_REALS, NK_ONLY_REALS, NK_BOTH, NK_ONLY_INTEGERS)};
#undef NK_BOTH
#undef NK_ONLY_REALS
#undef NK_ONLY_INTEGERS

#endif
