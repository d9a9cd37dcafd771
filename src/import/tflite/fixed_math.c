#include "import/tflite/fixed_math.h"

/* A 16-bit constant is rounded from the 32-bit one. */
static NkNode *constant(NkGraph *g, double value, NkFixed format) {
    double stored = round(ldexp(round(ldexp(value, 31 - format.whole)), format.bits - 32));
    return nk_scalar(g, NK_I64, fmin(stored, ldexp(1, format.bits - 1) - 1));
}

static NkNode *fraction(NkGraph *g, double value, int bits) {
    return constant(g, value, (NkFixed){bits, 0});
}

NkNode *nk_fixed_product(NkGraph *g, NkNode *a, NkNode *b, int bits) {
    return nk_shift_half_up(g, NK_MAP(g, MUL, a, b), nk_like(g, a, bits - 1));
}

static NkNode *times(NkGraph *g, NkNode *x, double factor, int bits) {
    return nk_fixed_product(g, x, fraction(g, factor, bits), bits);
}

NkNode *nk_fixed_shift(NkGraph *g, NkNode *x, int exponent, int bits) {
    if (exponent <= 0) return nk_shift_half_away(g, x, nk_like(g, x, -exponent));
    return nk_saturate_bits(g, NK_WITH(g, SHIFT_LEFT, x, exponent), bits);
}

NkNode *nk_leading_zeros(NkGraph *g, NkNode *x) {
    NkNode *powers = NK_MAP(g, SHIFT_LEFT, nk_like(g, x, 1), nk_iota(g, nk_dim(32)));
    return nk_collapse(g, NK_MAP(g, LESS, nk_unsqueeze(g, x, -1), powers), NK_REDUCE_SUM, -1);
}

/* From -1/4 up to 0, by Taylor's series of degree four around -1/8. */
static NkNode *exp_near_zero(NkGraph *g, NkNode *x, int bits) {
    x = NK_MAP(g, ADD, x, fraction(g, 0.125, bits));
    NkNode *square = nk_fixed_product(g, x, x, bits), *cube = nk_fixed_product(g, square, x, bits);
    NkNode *sum = nk_fixed_shift(g, nk_fixed_product(g, square, square, bits), -2, bits);
    sum = NK_MAP(g, ADD, times(g, NK_MAP(g, ADD, sum, cube), 1.0 / 3, bits), square);
    sum = times(g, NK_MAP(g, ADD, nk_fixed_shift(g, sum, -1, bits), x), exp(-0.125), bits);
    return nk_saturate_bits(g, NK_MAP(g, ADD, sum, fraction(g, exp(-0.125), bits)), bits);
}

/* Each bit of the rest of the argument, from 1/4 to 16, contributes a factor. */
NkNode *nk_fixed_exp(NkGraph *g, NkNode *x, NkFixed format) {
    int bits = format.bits, point = bits - 1 - format.whole;
    double quarter = ldexp(1, point - 2);
    NkNode *near = NK_WITH(g, SUB, NK_WITH(g, AND, x, quarter - 1), quarter),
           *rest = NK_MAP(g, SUB, near, x);
    NkNode *y = exp_near_zero(g, NK_WITH(g, SHIFT_LEFT, near, format.whole), bits);
    for (int bit = -2; bit < format.whole && bit < 5; bit++)
        y = NK_MAP(g, SELECT, NK_WITH(g, AND, rest, ldexp(1, point + bit)),
                   times(g, y, exp(-ldexp(1, bit)), bits), y);
    if (format.whole > 5)
        y = NK_MAP(g, SELECT, NK_WITH(g, LESS, x, -ldexp(32, point)), nk_like(g, y, 0), y);
    return NK_MAP(g, SELECT, x, y, fraction(g, 1, bits));
}

static NkNode *half_sum(NkGraph *g, NkNode *a, NkNode *b) {
    return nk_shift_half_away(g, NK_MAP(g, ADD, a, b), nk_like(g, a, 1));
}

/* 2 / (1 + x) of a fraction, with two whole bits, by three steps of Newton's method. */
static NkNode *two_over_one_plus(NkGraph *g, NkNode *x, int bits) {
    NkFixed format = {bits, 2};
    NkNode *divisor = half_sum(g, x, fraction(g, 1, bits));
    NkNode *y = NK_MAP(g, ADD, nk_fixed_product(g, divisor, constant(g, -32.0 / 17, format), bits),
                       constant(g, 48.0 / 17, format));
    for (int step = 0; step < 3; step++) {
        NkNode *error =
            NK_MAP(g, SUB, constant(g, 1, format), nk_fixed_product(g, divisor, y, bits));
        y = NK_MAP(g, ADD, y, nk_fixed_shift(g, nk_fixed_product(g, y, error, bits), 2, bits));
    }
    return y;
}

static NkNode *one_over_one_plus(NkGraph *g, NkNode *x, int bits) {
    return nk_fixed_shift(g, two_over_one_plus(g, x, bits), 1, bits);
}

static NkNode *by_sign(NkGraph *g, NkNode *x, NkNode *negative, NkNode *zero, NkNode *positive) {
    return NK_MAP(g, SELECT, x, NK_MAP(g, SELECT, NK_WITH(g, LESS, x, 0), negative, positive),
                  zero);
}

NkNode *nk_fixed_logistic(NkGraph *g, NkNode *x, NkFixed format) {
    int bits = format.bits;
    NkNode *y =
        one_over_one_plus(g, nk_fixed_exp(g, NK_MAP(g, NEG, NK_MAP(g, ABS, x)), format), bits);
    return by_sign(g, x, NK_MAP(g, SUB, fraction(g, 1, bits), y), fraction(g, 0.5, bits), y);
}

/* One more whole bit doubles the argument. */
NkNode *nk_fixed_tanh(NkGraph *g, NkNode *x, NkFixed format) {
    int bits = format.bits;
    NkNode *y =
        nk_fixed_exp(g, NK_MAP(g, NEG, NK_MAP(g, ABS, x)), (NkFixed){bits, format.whole + 1});
    y = NK_MAP(g, SUB, two_over_one_plus(g, y, bits), constant(g, 1, (NkFixed){bits, 2}));
    y = nk_fixed_shift(g, y, 2, bits);
    return by_sign(g, x, NK_MAP(g, NEG, y), nk_like(g, y, 0), y);
}

NkMultipliers nk_fixed_reciprocal(NkGraph *g, NkNode *x, int whole) {
    NkNode *zeros = nk_leading_zeros(g, x);
    NkNode *over_one = NK_WITH(g, SUB, NK_MAP(g, SHIFT_LEFT, x, zeros), 0x1p31);
    return (NkMultipliers){one_over_one_plus(g, over_one, 32), NK_WITH(g, SUB, zeros, whole)};
}

/* Five steps of Newton's method from one, with three whole bits. */
static NkNode *inverse_root_near_one(NkGraph *g, NkNode *x) {
    NkFixed format = {32, 3};
    NkNode *half = nk_fixed_shift(g, x, -1, 32), *y = constant(g, 1, format);
    for (int step = 0; step < 5; step++) {
        NkNode *cube = nk_fixed_product(g, nk_fixed_product(g, y, y, 32), y, 32);
        y = NK_MAP(g, SUB, nk_fixed_product(g, constant(g, 1.5, format), y, 32),
                   nk_fixed_product(g, half, nk_fixed_shift(g, cube, 6, 32), 32));
        y = nk_fixed_shift(g, y, 3, 32);
    }
    return y;
}

/* Pairs of bits bring the argument to between 2^27 and 2^29. Zero counts as one. */
NkMultipliers nk_fixed_inverse_root(NkGraph *g, NkNode *x) {
    NkNode *pairs = NK_WITH(g, SHIFT_RIGHT, NK_WITH(g, SUB, nk_leading_zeros(g, x), 1), 1);
    NkNode *scaled =
        NK_WITH(g, SHIFT_RIGHT, NK_MAP(g, SHIFT_LEFT, x, NK_WITH(g, MUL, pairs, 2)), 3);
    NkNode *y = times(g, inverse_root_near_one(g, scaled), sqrt(0.5), 32),
           *shift = NK_WITH(g, SUB, pairs, 12), *is_small = NK_WITH(g, LESS, x, 2);
    y = NK_MAP(g, SHIFT_LEFT, y, NK_WITH(g, MAX, shift, 0));
    return (NkMultipliers){NK_MAP(g, SELECT, is_small, fraction(g, 1, 32), y),
                           NK_WITH(g, MIN, shift, 0)};
}

static NkNode *shifted_left(NkGraph *g, NkNode *x, NkNode *count) {
    return nk_saturate_bits(g, NK_MAP(g, SHIFT_LEFT, x, count), 32);
}

/* log(r / 2^(-1/4)) for a fraction r from 2^(-1/2) up, by a rational approximation. */
static NkNode *log_near_centre(NkGraph *g, NkNode *r, int whole) {
    double root = sqrt(sqrt(2));
    NkNode *centre = fraction(g, 1 / root, 32),
           *step = NK_WITH(g, MUL, NK_MAP(g, SUB, r, centre), 2),
           *square = nk_fixed_product(g, step, step, 32);
    NkNode *above = NK_MAP(g, ADD, nk_fixed_product(g, step, r, 32),
                           times(g, nk_fixed_product(g, step, square, 32), root * 11 / 240, 32));
    NkNode *below = NK_MAP(g, ADD, NK_MAP(g, ADD, step, fraction(g, 2 / root - root, 32)),
                           times(g, square, root / 20, 32));
    below = NK_MAP(g, ADD, nk_fixed_product(g, half_sum(g, r, centre), below, 32),
                   times(g, step, root / 4, 32));
    return nk_fixed_product(g, nk_fixed_shift(g, above, -whole, 32),
                            one_over_one_plus(g, below, 32), 32);
}

/* x is such an r times a power of 2^(1/2). Of two guesses, one for even powers and one for odd, the
 * wrong one has the larger r and the smaller power. */
NkNode *nk_fixed_log(NkGraph *g, NkNode *x, int whole, int result_whole) {
    NkNode *zeros = nk_leading_zeros(g, x),
           *other = NK_WITH(g, SUB, nk_leading_zeros(g, times(g, x, sqrt(0.5), 32)), 1);
    NkNode *odd = times(g, shifted_left(g, x, NK_WITH(g, SUB, zeros, 1)), sqrt(0.5), 32);
    NkNode *r = NK_MAP(g, MIN, nk_fixed_shift(g, odd, 1, 32), shifted_left(g, x, other));
    NkNode *quarters = NK_MAP(g, MAX, NK_WITH(g, ADD, NK_WITH(g, MUL, zeros, -4), 4 * whole + 1),
                              NK_WITH(g, ADD, NK_WITH(g, MUL, other, -4), 4 * whole - 1));
    NkNode *y = times(g, nk_fixed_shift(g, quarters, 28 - result_whole, 32), log(2), 32);
    return nk_fixed_shift(g, NK_MAP(g, ADD, y, log_near_centre(g, r, result_whole + 1)), 1, 32);
}
