/* Transcendental functions in fixed point, with the approximations and roundings that define
 * TFLite's integer results. Each number is held in an int64 tensor. */
#ifndef NK_IMPORT_TFLITE_FIXED_MATH_H
#define NK_IMPORT_TFLITE_FIXED_MATH_H

#include "graph/integers.h"

/* Signed, of 16 or 32 bits in all, with `whole` bits before the point. A fraction has none. */
typedef struct NkFixed {
    int bits, whole;
} NkFixed;

/* The rounded upper half of a product. It has the whole bits of both factors. */
NkNode *nk_fixed_product(NkGraph *g, NkNode *a, NkNode *b, int bits);
/* x * 2^exponent, which saturates or rounds. */
NkNode *nk_fixed_shift(NkGraph *g, NkNode *x, int exponent, int bits);
/* Of a value from 0 to 2^32 - 1, as a 32-bit word. */
NkNode *nk_leading_zeros(NkGraph *g, NkNode *x);

/* These give fractions. The exponential's argument is not positive. */
NkNode *nk_fixed_exp(NkGraph *g, NkNode *x, NkFixed format);
NkNode *nk_fixed_logistic(NkGraph *g, NkNode *x, NkFixed format);
NkNode *nk_fixed_tanh(NkGraph *g, NkNode *x, NkFixed format);

/* Of a 32-bit number that is at least one. The result has `result_whole` whole bits. */
NkNode *nk_fixed_log(NkGraph *g, NkNode *x, int whole, int result_whole);
/* 1 / x for a positive 32-bit number, and 1 / sqrt(x) for an integer. */
NkMultipliers nk_fixed_reciprocal(NkGraph *g, NkNode *x, int whole);
NkMultipliers nk_fixed_inverse_root(NkGraph *g, NkNode *x);
/* The multiplier times 2^exponent. */
static inline NkMultipliers nk_shifted(NkGraph *g, NkMultipliers m, int exponent) {
    return (NkMultipliers){m.mantissa, NK_WITH(g, ADD, m.shift, exponent)};
}

#endif
