/* Every elementwise function, defined once. A row's position is its number in a module, so new
 * rows go at the end. The arguments are a, b and c, and the kind of row says which forms follow:
 *
 *   ANY    a vector of float32, a double, and a 64-bit integer
 *   REAL   a vector and a double
 *   LIBM   a double, which float32 also uses, lane by lane
 *   EXACT  the same, and an integer
 *   BITS   an integer only
 *
 * Integers arrive as uint64_t so that they wrap; `is_signed` says how to compare and divide them.
 * A comparison gives 0 or 1 in its arguments' type. */
#ifndef NK_KERNELS_FUNCTION_TABLE_H
#define NK_KERNELS_FUNCTION_TABLE_H

#include <stdint.h>

// clang-format off
#define NK_FUNCTIONS(ANY, REAL, LIBM, EXACT, BITS) \
    ANY(ADD, 2, vf_add(a, b), a + b, a + b) \
    ANY(SUB, 2, vf_sub(a, b), a - b, a - b) \
    ANY(MUL, 2, vf_mul(a, b), a * b, a * b) \
    ANY(DIV, 2, vf_div(a, b), a / b, nk_quotient(a, b, is_signed)) \
    ANY(MIN, 2, vf_min(a, b), b < a || isnan(b) ? b : a, nk_below(b, a, is_signed) ? b : a) \
    ANY(MAX, 2, vf_max(a, b), a < b || isnan(b) ? b : a, nk_below(a, b, is_signed) ? b : a) \
    ANY(CLAMP, 3, vf_clamp(a, b, c), isnan(a) ? a : fmin(fmax(a, b), c), \
        nk_below(c, a, is_signed) || nk_below(c, b, is_signed) ? c : nk_below(a, b, is_signed) ? b : a) \
    ANY(NEG, 1, vf_neg(a), -a, 0 - a) \
    ANY(ABS, 1, vf_abs(a), fabs(a), nk_below(a, 0, is_signed) ? 0 - a : a) \
    ANY(EQUAL, 2, vf_truth(vf_equal(a, b)), a == b, a == b) \
    ANY(LESS, 2, vf_truth(vf_less(a, b)), a < b, nk_below(a, b, is_signed)) \
    ANY(LESS_EQUAL, 2, vf_select(vf_less(a, b), vf_set(1), vf_truth(vf_equal(a, b))), a <= b, \
        !nk_below(b, a, is_signed)) \
    ANY(SELECT, 3, vf_select(vf_equal(a, vf_set(0)), c, b), a != 0 ? b : c, a ? b : c) \
    ANY(LEAKY, 2, vf_leaky(a, b), a < 0 ? a * b : a, \
        nk_below(a, 0, is_signed) ? a * b : a) \
    ANY(FLOOR, 1, vf_floor(a), floor(a), a) \
    ANY(CEIL, 1, vf_neg(vf_floor(vf_neg(a))), ceil(a), a) \
    ANY(ROUND, 1, vf_round(a), rint(a), a) \
    REAL(SQRT, 1, vf_sqrt(a), sqrt(a)) \
    REAL(EXP, 1, vf_exp(a), exp(a)) \
    REAL(LOG, 1, vf_log(a), log(a)) \
    REAL(TANH, 1, vf_tanh(a), tanh(a)) \
    REAL(ERF, 1, vf_erf(a), erf(a)) \
    REAL(SIGMOID, 1, vf_sigmoid(a), 1 / (1 + exp(-a))) \
    REAL(SILU, 1, vf_silu(a), a / (1 + exp(-a))) \
    REAL(GELU, 1, vf_gelu(a), 0.5 * a * erfc(-a * sqrt(0.5))) \
    REAL(GELU_TANH, 1, vf_gelu_tanh(a), \
         a / (1 + exp(-1.5957691216057308 * a * (1 + 0.044715 * a * a)))) \
    REAL(HARD_SWISH, 1, vf_hard_swish(a), a * fmin(fmax(a / 6 + 0.5, 0), 1)) \
    REAL(SOFTPLUS, 1, vf_softplus(a), fmax(a, 0) + log1p(exp(-fabs(a)))) \
    EXACT(POW, 2, pow(a, b), nk_power(a, b, is_signed)) \
    EXACT(REMAINDER, 2, fmod(a, b), b ? a - nk_quotient(a, b, is_signed) * b : 0) \
    REAL(SIN, 1, vf_wave(a, 0, nk_sine), sin(a)) \
    REAL(COS, 1, vf_wave(a, 0.5f, nk_cosine), cos(a)) \
    LIBM(TAN, 1, tan(a)) \
    LIBM(ASIN, 1, asin(a)) \
    LIBM(ACOS, 1, acos(a)) \
    LIBM(ATAN, 1, atan(a)) \
    LIBM(SINH, 1, sinh(a)) \
    LIBM(COSH, 1, cosh(a)) \
    LIBM(ASINH, 1, asinh(a)) \
    LIBM(ACOSH, 1, acosh(a)) \
    LIBM(ATANH, 1, atanh(a)) \
    LIBM(ROUND_AWAY, 1, round(a)) \
    BITS(AND, 2, a & b) \
    BITS(OR, 2, a | b) \
    BITS(XOR, 2, a ^ b) \
    BITS(SHIFT_LEFT, 2, b < 64 ? a << b : 0) \
    BITS(SHIFT_RIGHT, 2, nk_below(a, 0, is_signed) ? ~(b < 64 ? ~a >> b : 0) : b < 64 ? a >> b : 0) \
    LIBM(LOG1P, 1, log1p(a)) \
    LIBM(EXPM1, 1, expm1(a))
// clang-format on

#define NK_ROW(name, ...) NK_FN_##name,
typedef enum NkFunction {
    NK_FN_LOAD,     /* consecutive elements of operand a */
    NK_FN_SPLAT,    /* operand a, which is constant along a row */
    NK_FN_CONSTANT, /* the step's value */
    NK_FUNCTIONS(NK_ROW, NK_ROW, NK_ROW, NK_ROW, NK_ROW) NK_FUNCTION_COUNT
} NkFunction;
#undef NK_ROW

static inline int nk_is_comparison(int function) {
    return function >= NK_FN_EQUAL && function <= NK_FN_LESS_EQUAL;
}

#define NK_MAX_STEPS 32

/* One step of an expression. Arguments are earlier steps, and the last step is the result. */
typedef struct NkStep {
    uint8_t function, arguments[3];
    float value;
} NkStep;

typedef struct NkExpression {
    const NkStep *steps;
    int count;
} NkExpression;

#endif
