/* Fixed-point arithmetic, composed from integer elementwise functions. */
#include "graph/integers.h"

NkMultiplier nk_multiplier(double real) {
    int shift;
    if (!(fabs(real) < 0x1p30 - 1)) return (NkMultiplier){real < 0 ? -INT32_MAX : INT32_MAX, 30};
    double mantissa = round(ldexp(frexp(real, &shift), 31));
    if (mantissa == 0x1p31) mantissa /= 2, shift++;
    return shift < -31 ? (NkMultiplier){0} : (NkMultiplier){(int32_t)mantissa, shift};
}

NkMultipliers nk_multipliers(NkGraph *g, const NkMultiplier *each, int count) {
    NkShape shape = count == 1 ? (NkShape){0} : NK_SHAPE(nk_dim(count));
    int32_t *mantissas = NK_NEW(g->context, int32_t, count),
            *shifts = NK_NEW(g->context, int32_t, count);
    for (int i = 0; i < count; i++) mantissas[i] = each[i].mantissa, shifts[i] = each[i].shift;
    return (NkMultipliers){nk_constant(g, NK_I32, &shape, mantissas),
                           nk_constant(g, NK_I32, &shape, shifts)};
}

NkNode *nk_centred(NkGraph *g, NkNode *x, int32_t zero_point) {
    return NK_WITH(g, SUB, nk_cast(g, x, NK_I64), zero_point);
}

static NkNode *clamped(NkGraph *g, NkNode *x, double low, double high) {
    return NK_MAP(g, CLAMP, x, nk_like(g, x, low), nk_like(g, x, high));
}

NkNode *nk_into_range(NkGraph *g, NkNode *x, NkIntegerRange range) {
    x = clamped(g, NK_WITH(g, ADD, x, range.zero_point), range.low, range.high);
    return nk_cast(g, x, range.element);
}

NkNode *nk_saturate_bits(NkGraph *g, NkNode *x, int bits) {
    return clamped(g, x, -ldexp(1, bits - 1), ldexp(1, bits - 1) - 1);
}

/* Of a count that is never negative. */
static bool is_all_zero(NkGraph *g, NkNode *count) {
    return nk_is_constant(count) &&
           nk_is_filled_with(nk_reduce_axes(g, count, NK_REDUCE_MAX, (1u << count->shape.rank) - 1),
                             0);
}

static NkNode *power_of_two(NkGraph *g, NkNode *count) {
    return NK_MAP(g, SHIFT_LEFT, nk_like(g, count, 1), count);
}

NkNode *nk_shift_half_up(NkGraph *g, NkNode *x, NkNode *count) {
    if (is_all_zero(g, count)) return x;
    NkNode *half = NK_WITH(g, SHIFT_RIGHT, power_of_two(g, count), 1);
    return NK_MAP(g, SHIFT_RIGHT, NK_MAP(g, ADD, x, half), count);
}

NkNode *nk_shift_half_away(NkGraph *g, NkNode *x, NkNode *count) {
    if (is_all_zero(g, count)) return x;
    NkNode *negative = NK_MAP(g, MUL, NK_WITH(g, LESS, x, 0), NK_WITH(g, MIN, count, 1));
    return nk_shift_half_up(g, NK_MAP(g, SUB, x, negative), count);
}

NkNode *nk_divide_half_away(NkGraph *g, NkNode *x, NkNode *divisor) {
    NkNode *half = NK_WITH(g, DIV, divisor, 2);
    half = NK_MAP(g, SELECT, NK_WITH(g, LESS, x, 0), NK_MAP(g, NEG, half), half);
    return NK_MAP(g, DIV, NK_MAP(g, ADD, x, half), divisor);
}

NkNode *nk_rescale(NkGraph *g, NkNode *x, NkMultipliers multiplier, NkFixedRounding rounding) {
    NkNode *mantissa = nk_cast(g, multiplier.mantissa, NK_I64),
           *shift = nk_cast(g, multiplier.shift, NK_I64), *point = nk_like(g, x, 31);
    if (rounding == NK_ROUND_ONCE)
        return nk_shift_half_up(g, NK_MAP(g, MUL, x, mantissa), NK_MAP(g, SUB, point, shift));
    NkNode *left = NK_WITH(g, MAX, shift, 0);
    if (!is_all_zero(g, left)) x = nk_saturate_bits(g, NK_MAP(g, SHIFT_LEFT, x, left), 32);
    x = nk_shift_half_up(g, NK_MAP(g, MUL, x, mantissa), point);
    return nk_shift_half_away(g, x, NK_MAP(g, SUB, left, shift));
}
