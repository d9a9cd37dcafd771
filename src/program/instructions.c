#include "program/instructions.h"

#define FIELD(type, name, is_float, low, high)                                                     \
    { #name, offsetof(type, name), sizeof(((type *)0)->name) / 4, is_float, low, high }
#define INTEGER(type, name, low, high) FIELD(type, name, false, low, high)
#define FLOAT(type, name) FIELD(type, name, true, 0, 0)

enum { WINDOW_LIMIT = 1 << 24 };

static const NkField none_fields[] = {{0}};

#define WINDOW(type, AT)                                                                           \
    INTEGER(type, AT(size), 0, WINDOW_LIMIT), INTEGER(type, AT(stride), 1, WINDOW_LIMIT),          \
        INTEGER(type, AT(dilation), 1, WINDOW_LIMIT),                                              \
        INTEGER(type, AT(before), -WINDOW_LIMIT, WINDOW_LIMIT),                                    \
        INTEGER(type, AT(after), -WINDOW_LIMIT, WINDOW_LIMIT),                                     \
        INTEGER(type, AT(padding), 0, NK_PAD_SAME_LOWER),                                          \
        INTEGER(type, AT(groups), 1, WINDOW_LIMIT),                                                \
        INTEGER(type, AT(pooling), 0, NK_POOL_MEAN_WITH_PADDING)
#define ITSELF(name) name
#define IN_WINDOW(name) window.name

static const NkField window_fields[] = {
    WINDOW(NkWindow, ITSELF), INTEGER(NkWindow, planar, 0, 1), {0}};

#define SCALING(prefix)                                                                            \
    INTEGER(NkByteLayer, prefix.method, 0, NK_SCALE_SHIFT),                                        \
        INTEGER(NkByteLayer, prefix.mantissa, INT32_MIN, INT32_MAX),                               \
        INTEGER(NkByteLayer, prefix.shift, -31, 30), FLOAT(NkByteLayer, prefix.scale),             \
        INTEGER(NkByteLayer, prefix.zero, 0, 255), INTEGER(NkByteLayer, prefix.low, 0, 255),       \
        INTEGER(NkByteLayer, prefix.high, 0, 255)
#define COMBINATION                                                                                \
    INTEGER(NkByteLayer, combination.function, 0, NK_FN_MUL),                                      \
        INTEGER(NkByteLayer, combination.zeros, 0, 255),                                           \
        INTEGER(NkByteLayer, combination.mantissas, 0, INT32_MAX),                                 \
        INTEGER(NkByteLayer, combination.shifts, -31, 0), SCALING(combination.scaling)

static const NkField byte_conv_fields[] = {
    WINDOW(NkByteLayer, IN_WINDOW), SCALING(scaling), COMBINATION, {0}};
static const NkField byte_pool_fields[] = {WINDOW(NkByteLayer, IN_WINDOW),
                                           SCALING(scaling),
                                           INTEGER(NkByteLayer, input_zero, 0, 255),
                                           {0}};
static const NkField byte_map_fields[] = {COMBINATION, {0}};
static const NkField byte_round_fields[] = {INTEGER(NkByteLayer, ties_away, 0, 1), {0}};

static const NkField resize_fields[] = {
    INTEGER(NkResize, method, 0, NK_RESIZE_CUBIC),
    INTEGER(NkResize, grid, 0, NK_GRID_CROP),
    INTEGER(NkResize, rounding, 0, NK_NEAREST_CEIL),
    INTEGER(NkResize, exclude_outside, 0, 1),
    INTEGER(NkResize, antialias, 0, 1),
    FLOAT(NkResize, scale),
    FLOAT(NkResize, cubic),
    FLOAT(NkResize, crop_start),
    FLOAT(NkResize, crop_end),
    FLOAT(NkResize, outside),
    INTEGER(NkResize, planar, 0, 1),
    {0},
};

static const NkField lines_fields[] = {
    INTEGER(NkLines, axes, 0, 1 << 16),
    INTEGER(NkLines, reduction, 0, NK_REDUCE_ARG_MIN),
    INTEGER(NkLines, last_index, 0, 1),
    INTEGER(NkLines, logarithm, 0, 1),
    INTEGER(NkLines, keep_mean, 0, 1),
    FLOAT(NkLines, epsilon),
    {0},
};

static const NkField cell_fields[] = {
    INTEGER(NkCell, kind, 0, NK_CELL_LSTM),
    INTEGER(NkCell, reverse, 0, 1),
    INTEGER(NkCell, reset_after, 0, 1),
    INTEGER(NkCell, couple_forget, 0, 1),
    INTEGER(NkCell, activation, 0, NK_GATE_SOFTPLUS),
    FLOAT(NkCell, alpha),
    FLOAT(NkCell, beta),
    FLOAT(NkCell, clip),
    {0},
};

static const NkField indexing_fields[] = {INTEGER(NkIndexing, combine, 0, NK_FN_MAX), {0}};

static const NkField attention_fields[] = {FLOAT(NkAttention, scale), {0}};

static const NkField blocks_fields[] = {
    INTEGER(NkCodeBlocks, bits, 4, 8),
    INTEGER(NkCodeBlocks, size, 1, 1 << 24),
    INTEGER(NkCodeBlocks, has_zeros, 0, 1),
    INTEGER(NkCodeBlocks, zero, 0, UINT8_MAX),
    {0},
};

const NkOpInfo *nk_op_info(int64_t op) {
#define SCALAR(name, number, pops, pushes)                                                         \
    [number] = {#name, pops, pushes, 0, false, NULL, none_fields, NULL},
#define TENSOR(name, number, inputs, attributes, epilogue)                                         \
    [number] = {#name, 0, 0, inputs, epilogue, #attributes, attributes##_fields, nk_select_##name},
    static const NkOpInfo table[NK_OP_LIMIT] = {NK_SCALAR_INSTRUCTIONS(SCALAR)
                                                    NK_TENSOR_INSTRUCTIONS(TENSOR)};
    return op >= 0 && op < NK_OP_LIMIT && table[op].name ? &table[op] : NULL;
}

bool nk_field_is_default(const NkAttributes *attributes, const NkField *field) {
    static const NkAttributes zeros;
    return !memcmp(nk_field_at(attributes, field, 0), &zeros,
                   (size_t)field->count * sizeof(int32_t));
}

#define BOTH(name, arity, ...) {#name, arity, true, true},
#define REALS(name, arity, ...) {#name, arity, true, false},
#define INTEGERS(name, arity, ...) {#name, arity, false, true},
const NkFunctionInfo nk_functions[NK_FUNCTION_COUNT] = {
    {"LOAD", 0, true, true},
    {"SPLAT", 0, true, true},
    {"CONSTANT", 0, true, false},
    NK_FUNCTIONS(BOTH, REALS, REALS, BOTH, INTEGERS)};
