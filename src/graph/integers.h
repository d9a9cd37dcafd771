/* Quantised layers, and the fixed-point arithmetic that defines them. The layers stay whole in the
 * graph, and passes/expand_integers.c computes each by its definition. */
#ifndef NK_GRAPH_INTEGERS_H
#define NK_GRAPH_INTEGERS_H

#include "graph/compose.h"

/* Stands for mantissa * 2^(shift - 31), with a shift from -31 to 30. */
typedef struct NkMultiplier {
    int32_t mantissa, shift;
} NkMultiplier;

/* The same as tensors that broadcast, so that each channel can have its own. */
typedef struct NkMultipliers {
    NkNode *mantissa, *shift;
} NkMultipliers;

/* How an integer times a multiplier becomes an integer. */
typedef enum NkFixedRounding {
    /* Shifts left by a positive shift, saturating at 32 bits. Then multiplies by mantissa / 2^31
     * with ties upward, and shifts right by a negative shift with ties away from zero. */
    NK_ROUND_TWICE,
    NK_ROUND_ONCE /* the exact product, with ties upward */
} NkFixedRounding;

/* The last step of a quantised layer: add the zero point, clamp, and narrow. */
typedef struct NkIntegerRange {
    NkElement element;
    int32_t zero_point, low, high;
} NkIntegerRange;

/* The attributes of `requantize` and `integer_map`. */
struct NkRescaling {
    NkFixedRounding rounding;
    int32_t input_zero_points[2];
    NkIntegerRange output;
    /* Only `integer_map` has the rest, and a product uses only `multiplier`. */
    int32_t headroom;
    NkMultiplier input_multipliers[2], multiplier;
};

/* The zero points have their operands' types. The first is a scalar, and the second a scalar or a
 * vector along the output channels. The bias is such a vector of int32 or int64, and the sums have
 * its type, and wrap. */
typedef struct NkIntegerOperands {
    NkNode *x, *weights, *bias, *x_zero_point, *weight_zero_point;
} NkIntegerOperands;

/* integers.c */
NkIntegerRange nk_full_range(NkElement element, int32_t zero_point);
/* bias + sum((x - x_zero_point) * (weights - weight_zero_point)), where padding adds nothing. The
 * shapes are those of nk_conv, nk_conv_transpose and nk_matmul. */
NkNode *nk_integer_conv(NkGraph *g, NkIntegerOperands operands, NkWindow window);
NkNode *nk_integer_conv_transpose(NkGraph *g, NkIntegerOperands operands, NkWindow window);
NkNode *nk_integer_matmul(NkGraph *g, NkIntegerOperands operands);
/* (x - zero_point) * multiplier, brought into the output's range. */
NkNode *nk_requantize(NkGraph *g, NkNode *x, int32_t zero_point, NkMultipliers multiplier,
                      NkFixedRounding rounding, NkIntegerRange output);
/* ADD and SUB shift each centred input left by the headroom and scale it by its own multiplier,
 * while MUL takes them as they are. The result is requantised. */
NkNode *nk_integer_map(NkGraph *g, NkFunction function, NkNode *a, NkNode *b,
                       NkRescaling rescaling);
/* Every value of int8 or uint8, from the least: what the entries of a table are for. */
NkNode *nk_every_byte(NkGraph *g, NkElement element);
/* The entry for each element of x, in a table of 256. */
NkNode *nk_lookup(NkGraph *g, NkNode *x, NkNode *table);
/* The maximum or the mean of the taps inside the image. A mean's ties go away from zero. */
NkNode *nk_integer_pool(NkGraph *g, NkNode *x, NkWindow window);

/* fixed_point.c. Tensors are int64 unless they come with a zero point. */
/* The mantissa is from 2^30 up, unless the number is too small to matter. */
NkMultiplier nk_multiplier(double real);
NkMultipliers nk_multipliers(NkGraph *g, const NkMultiplier *each, int count);
/* x - zero_point, as int64. */
NkNode *nk_centred(NkGraph *g, NkNode *x, int32_t zero_point);
NkNode *nk_into_range(NkGraph *g, NkNode *x, NkIntegerRange range);
/* Clamps to a signed integer of that many bits. */
NkNode *nk_saturate_bits(NkGraph *g, NkNode *x, int bits);
/* x / 2^count, with ties upward. */
NkNode *nk_shift_half_up(NkGraph *g, NkNode *x, NkNode *count);
/* x / 2^count and x / divisor, with ties away from zero. The divisor is positive. */
NkNode *nk_shift_half_away(NkGraph *g, NkNode *x, NkNode *count);
NkNode *nk_divide_half_away(NkGraph *g, NkNode *x, NkNode *divisor);
NkNode *nk_rescale(NkGraph *g, NkNode *x, NkMultipliers multiplier, NkFixedRounding rounding);

#endif
