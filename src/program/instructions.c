#include "program/instructions.h"

#define FIELD(type, name, is_float, low, high)                                                     \
    { NK_HOSTED(#name, ) offsetof(type, name), sizeof(((type *)0)->name) / 4, is_float, low, high }
#define INTEGER(type, name, low, high) FIELD(type, name, false, low, high)
#define FLOAT(type, name) FIELD(type, name, true, 0, 0)

enum { WINDOW_LIMIT = 1 << 24 };

static const NkField none_fields[] = {{0}};

#define WINDOW(type, AT)                                                                           \
    INTEGER(type, AT(size), 0, WINDOW_LIMIT), INTEGER(type, AT(stride), 1, WINDOW_LIMIT),          \
        INTEGER(type, AT(dilation), 1, WINDOW_LIMIT),                                              \
        INTEGER(type, AT(before), NK_MIRRORED, WINDOW_LIMIT),                                      \
        INTEGER(type, AT(after), NK_MIRRORED, WINDOW_LIMIT),                                       \
        INTEGER(type, AT(padding), 0, NK_PAD_SAME_LOWER),                                          \
        INTEGER(type, AT(groups), 1, WINDOW_LIMIT),                                                \
        INTEGER(type, AT(pooling), 0, NK_POOL_MEAN_WITH_PADDING)
#define ITSELF(name) name
#define IN_WINDOW(name) window.name

static const NkField window_fields[] = {
    WINDOW(NkWindow, ITSELF), INTEGER(NkWindow, planar, 0, 1), {0}};

#define SCALING(prefix)                                                                            \
    INTEGER(NkByteLayer, prefix.method, 0, NK_SCALE_SHIFT),                                        \
        INTEGER(NkByteLayer, prefix.mantissa, NK_MIRRORED, INT32_MAX),                             \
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
#define byte_map_fields                                                                            \
    (byte_conv_fields + NK_COUNT(byte_conv_fields) - NK_COUNT(((NkField[]){COMBINATION, {0}})))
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

const NkOpInfo *nk_op_info(int op) {
#define SCALAR(name, number, pops, pushes)                                                         \
    [(number)-1] = {NK_HOSTED(#name, NULL, ) pops, pushes, 0, false, none_fields NK_HOSTED(, NULL)},
#define TENSOR(name, number, inputs, attributes, epilogue)                                         \
    static const NkOpInfo name##_info = {NK_HOSTED(#name, #attributes, ) 0, 0, inputs, epilogue,   \
                                         attributes##_fields NK_HOSTED(, nk_select_##name)};       \
    if (NK_IS(op, name)) return &name##_info;
    static const NkOpInfo scalars[] = {NK_SCALAR_INSTRUCTIONS(SCALAR)};
    if (op > 0 && op <= NK_COUNT(scalars)) return &scalars[op - 1];
    NK_TENSOR_INSTRUCTIONS(TENSOR)
    return NULL;
}
