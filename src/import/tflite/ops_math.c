/* Arithmetic, comparisons and logic. */
#include "import/tflite/fixed_math.h"
#include "import/tflite/operator.h"

static NkNode *unary(NkGraph *g, NkLiteOp *op) {
    return nk_map(g, (NkFunction)op->variant, NK_NODES(nk_lite_in(op, 0)));
}

static NkNode *binary(NkGraph *g, NkLiteOp *op) {
    return nk_map(g, (NkFunction)op->variant, NK_NODES(nk_lite_in(op, 0), nk_lite_in(op, 1)));
}

static NkNode *arithmetic(NkGraph *g, NkLiteOp *op) {
    return nk_lite_activate(g, binary(g, op), nk_lite_byte(op, 0));
}

static NkNode *add_all(NkGraph *g, NkLiteOp *op) {
    NkNode *sum = nk_lite_in(op, 0);
    for (int i = 1; i < op->input_count; i++) sum = NK_MAP(g, ADD, sum, nk_lite_in(op, i));
    return sum;
}

static NkRescaling rescaling_of(const NkLiteOp *op) {
    return (NkRescaling){
        NK_ROUND_TWICE,
        {nk_lite_quantized(op, 0)->zero_point, nk_lite_quantized(op, 1)->zero_point},
        .output = nk_lite_range(op, nk_lite_byte(op, 0))};
}

/* Both inputs of a sum are brought to this scale. */
static double common_scale(const NkLiteOp *op) {
    return 2 * fmaxf(nk_lite_quantized(op, 0)->scale, nk_lite_quantized(op, 1)->scale);
}

/* Where int16 scales are powers of two, inputs may just shift right to the output's. */
static bool choose_shifts(const NkLiteOp *op, NkRescaling *r) {
    if (r->output.element != NK_I16 || !nk_flat_integer(op->options, 1, 1, op->options.at != 0))
        return false;
    float exponents[] = {log2f(op->sources[0]->scale), log2f(op->sources[1]->scale),
                         log2f(op->targets[0]->scale)};
    for (int i = 0; i < 3; i++)
        if (fabsf(exponents[i] - roundf(exponents[i])) >= 1e-3f) return false;
    for (int i = 0; i < 2; i++) {
        float shift = roundf(exponents[i]) - roundf(exponents[2]);
        if (shift > 0 || shift < -31) return false;
        r->input_multipliers[i] = (NkMultiplier){INT32_MAX, (int32_t)shift};
    }
    r->multiplier = nk_multiplier(1);
    return true;
}

static NkNode *integer_sum(NkGraph *g, NkLiteOp *op) {
    NkRescaling r = rescaling_of(op);
    if (!choose_shifts(op, &r)) {
        r.headroom = nk_element_bytes(r.output.element) == 1 ? 20 : 15;
        for (int i = 0; i < 2; i++)
            r.input_multipliers[i] = nk_multiplier(op->sources[i]->scale / common_scale(op));
        r.multiplier = nk_multiplier(common_scale(op) / ldexp(op->targets[0]->scale, r.headroom));
    }
    return nk_integer_map(g, (NkFunction)op->variant, op->inputs[0], op->inputs[1], r);
}

static NkNode *integer_product(NkGraph *g, NkLiteOp *op) {
    NkRescaling r = rescaling_of(op);
    r.multiplier =
        nk_multiplier(op->sources[0]->scale * op->sources[1]->scale / op->targets[0]->scale);
    return nk_integer_map(g, NK_FN_MUL, op->inputs[0], op->inputs[1], r);
}

/* The dividend is normalised, and multiplied by the divisor's reciprocal. */
static NkNode *integer_quotient(NkGraph *g, NkLiteOp *op) {
    NkNode *a = nk_lite_centred(op, 0), *b = nk_lite_centred(op, 1);
    NkIntegerRange range = nk_lite_range(op, nk_lite_byte(op, 0));
    a = NK_MAP(g, SELECT, NK_WITH(g, LESS, b, 0), NK_MAP(g, NEG, a), a);
    NkMultipliers inverse = nk_fixed_reciprocal(g, NK_WITH(g, MAX, NK_MAP(g, ABS, b), 1), 31);
    NkNode *headroom = NK_WITH(g, SUB, nk_leading_zeros(g, NK_MAP(g, ABS, a)), 1);
    NkNode *y = nk_fixed_product(g, NK_MAP(g, SHIFT_LEFT, a, headroom), inverse.mantissa, 32);
    NkMultiplier m =
        nk_multiplier(op->sources[0]->scale / (op->sources[1]->scale * op->targets[0]->scale));
    NkNode *shift = NK_WITH(g, ADD, NK_MAP(g, SUB, inverse.shift, headroom), m.shift);
    NkMultipliers last = {nk_like(g, y, m.mantissa), nk_clamp(g, shift, -62, 30)};
    return nk_into_range(g, nk_rescale(g, y, last, NK_ROUND_TWICE), range);
}

static NkNode *square(NkGraph *g, NkLiteOp *op) { return NK_WITH(g, POW, nk_lite_in(op, 0), 2); }
static NkNode *squared_difference(NkGraph *g, NkLiteOp *op) {
    return NK_WITH(g, POW, binary(g, op), 2);
}

static NkNode *integer_squared_difference(NkGraph *g, NkLiteOp *op) {
    enum { GAIN = 128 };
    if (nk_element_bytes(nk_lite_in(op, 0)->element) > 1) return NULL;
    NkNode *terms[2];
    NkIntegerRange range = nk_lite_range(op, NK_LITE_NONE);
    double scale = common_scale(op);
    for (int i = 0; i < 2; i++)
        terms[i] = nk_lite_scaled(g, NK_WITH(g, MUL, nk_lite_centred(op, i), GAIN),
                                  op->sources[i]->scale / scale);
    NkNode *y = NK_WITH(g, POW, NK_MAP(g, SUB, terms[0], terms[1]), 2);
    return nk_into_range(
        g, nk_lite_scaled(g, y, scale * scale / (GAIN * GAIN * op->targets[0]->scale)), range);
}

static NkNode *floor_modulo(NkGraph *g, NkLiteOp *op) {
    return nk_floor_modulo(g, nk_lite_in(op, 0), nk_lite_in(op, 1));
}

static NkNode *floor_divide(NkGraph *g, NkLiteOp *op) {
    NkNode *a = nk_lite_in(op, 0), *b = nk_lite_in(op, 1), *quotient = NK_MAP(g, DIV, a, b);
    if (nk_is_real(a->element)) return NK_MAP(g, FLOOR, quotient);
    NkNode *signs_differ = NK_MAP(g, XOR, NK_WITH(g, LESS, a, 0), NK_WITH(g, LESS, b, 0));
    return NK_MAP(g, SUB, quotient,
                  NK_MAP(g, SELECT, signs_differ,
                         NK_WITH(g, EQUAL, NK_WITH(g, EQUAL, NK_MAP(g, REMAINDER, a, b), 0), 0),
                         nk_like(g, a, 0)));
}

static NkNode *sign(NkGraph *g, NkLiteOp *op) { return nk_sign(g, nk_lite_in(op, 0)); }

/* The sign bits decide the half-plane, so that zeros of either sign are right. */
static NkNode *angle(NkGraph *g, NkLiteOp *op) {
    NkNode *y = nk_lite_real_in(op, 0), *x = nk_lite_real_in(op, 1), *negative[2];
    for (int i = 0; i < 2; i++)
        negative[i] = NK_WITH(g, LESS, nk_bitcast(g, nk_cast(g, op->inputs[i], NK_F64), NK_I64), 0);
    y = NK_MAP(g, ABS, y), x = NK_MAP(g, ABS, x);
    NkNode *slope = NK_MAP(g, SELECT, NK_MAP(g, EQUAL, y, x),
                           NK_WITH(g, LESS, NK_MAP(g, NEG, y), 0), NK_MAP(g, DIV, y, x));
    NkNode *result = NK_MAP(g, ATAN, slope);
    result = nk_where(g, negative[1], NK_MAP(g, SUB, nk_like(g, x, M_PI), result), result);
    return nk_where(g, negative[0], NK_MAP(g, NEG, result), result);
}

static NkNode *shift_right(NkGraph *g, NkLiteOp *op) {
    NkNode *x = nk_lite_in(op, 0);
    return NK_MAP(g, SHIFT_RIGHT, x,
                  nk_clamp(g, nk_lite_in(op, 1), 0, 8 * nk_element_bytes(x->element) - 1));
}

enum { SWAPPED = 1 << 8, NEGATED = 1 << 9 };

static NkNode *compare(NkGraph *g, NkLiteOp *op) {
    bool swaps = op->variant & SWAPPED;
    NkNode *y = nk_map(g, (NkFunction)(op->variant % SWAPPED),
                       NK_NODES(nk_lite_in(op, swaps), nk_lite_in(op, !swaps)));
    return nk_cast(g, op->variant & NEGATED ? NK_WITH(g, EQUAL, y, 0) : y, NK_BOOL);
}

/* 8-bit values are compared in steps of 1/256. */
static NkNode *integer_compare(NkGraph *g, NkLiteOp *op) {
    if (nk_element_bytes(nk_lite_in(op, 0)->element) > 1) return NULL;
    for (int i = 0; i < 2; i++) {
        NkNode *x = NK_WITH(g, MUL, nk_lite_centred(op, i), 256);
        op->inputs[i] = nk_lite_scaled(g, x, op->sources[i]->scale);
    }
    return compare(g, op);
}

static NkNode *logical_not(NkGraph *g, NkLiteOp *op) {
    return NK_WITH(g, XOR, nk_lite_in(op, 0), 1);
}

/* The first version lays a vector of conditions along the first axis. */
static NkNode *choose(NkGraph *g, NkLiteOp *op) {
    NkNode *condition = nk_lite_in(op, 0), *a = nk_lite_in(op, 1);
    if (op->variant && condition->shape.rank == 1 && a->shape.rank > 1)
        condition = nk_along(g, condition, 0, a->shape.rank);
    return nk_where(g, condition, a, nk_lite_in(op, 2));
}

static NkNode *bucketize(NkGraph *g, NkLiteOp *op) {
    NkFlatVector given = nk_flat_vector(op->options, 0, sizeof(float));
    double *boundaries = NK_NEW(g->context, double, given.count);
    for (int i = 0; i < given.count; i++) boundaries[i] = nk_flat_float_at(given, i);
    NkNode *passed =
        NK_MAP(g, LESS_EQUAL, nk_constant(g, NK_F64, &NK_SHAPE(nk_dim(given.count)), boundaries),
               nk_unsqueeze(g, nk_cast(g, nk_lite_in(op, 0), NK_F64), -1));
    return nk_collapse(g, nk_cast(g, passed, NK_I32), NK_REDUCE_SUM, -1);
}

const NkLiteOperator nk_lite_math[] = {
    {"ADD", arithmetic, NK_FN_ADD, NK_LITE_REAL, integer_sum},
    {"ADD_N", add_all, .domain = NK_LITE_REAL},
    {"ATAN2", angle, .domain = NK_LITE_REAL},
    {"BITWISE_XOR", binary, NK_FN_XOR, .domain = NK_LITE_STORED},
    {"BUCKETIZE", bucketize, .domain = NK_LITE_REAL},
    {"CEIL", unary, NK_FN_CEIL, .domain = NK_LITE_UNARY},
    {"COS", unary, NK_FN_COS, .domain = NK_LITE_UNARY},
    {"DIV", arithmetic, NK_FN_DIV, NK_LITE_REAL, integer_quotient},
    {"EQUAL", compare, NK_FN_EQUAL, NK_LITE_REAL, integer_compare},
    {"FLOOR", unary, NK_FN_FLOOR, .domain = NK_LITE_UNARY},
    {"FLOOR_DIV", floor_divide, .domain = NK_LITE_REAL},
    {"FLOOR_MOD", floor_modulo, .domain = NK_LITE_REAL},
    {"GREATER", compare, NK_FN_LESS | SWAPPED, NK_LITE_REAL, integer_compare},
    {"GREATER_EQUAL", compare, NK_FN_LESS_EQUAL | SWAPPED, NK_LITE_REAL, integer_compare},
    {"LESS", compare, NK_FN_LESS, NK_LITE_REAL, integer_compare},
    {"LESS_EQUAL", compare, NK_FN_LESS_EQUAL, NK_LITE_REAL, integer_compare},
    {"LOGICAL_AND", binary, NK_FN_AND, .domain = NK_LITE_STORED},
    {"LOGICAL_NOT", logical_not, .domain = NK_LITE_STORED},
    {"LOGICAL_OR", binary, NK_FN_OR, .domain = NK_LITE_STORED},
    {"MAXIMUM", binary, NK_FN_MAX, .domain = NK_LITE_STORED},
    {"MINIMUM", binary, NK_FN_MIN, .domain = NK_LITE_STORED},
    {"MUL", arithmetic, NK_FN_MUL, NK_LITE_REAL, integer_product},
    {"NEG", unary, NK_FN_NEG, .domain = NK_LITE_UNARY},
    {"NOT_EQUAL", compare, NK_FN_EQUAL | NEGATED, NK_LITE_REAL, integer_compare},
    {"POW", binary, NK_FN_POW, .domain = NK_LITE_REAL},
    {"RIGHT_SHIFT", shift_right, .domain = NK_LITE_STORED},
    {"ROUND", unary, NK_FN_ROUND, .domain = NK_LITE_UNARY},
    {"SELECT", choose, true, .domain = NK_LITE_STORED},
    {"SELECT_V2", choose, .domain = NK_LITE_STORED},
    {"SIGN", sign, .domain = NK_LITE_UNARY},
    {"SIN", unary, NK_FN_SIN, .domain = NK_LITE_UNARY},
    {"SQRT", unary, NK_FN_SQRT, .domain = NK_LITE_UNARY},
    {"SQUARE", square, .domain = NK_LITE_UNARY},
    {"SQUARED_DIFFERENCE", squared_difference, NK_FN_SUB, NK_LITE_REAL, integer_squared_difference},
    {"STABLEHLO_ADD", binary, NK_FN_ADD, .domain = NK_LITE_REAL},
    {"STABLEHLO_MAXIMUM", binary, NK_FN_MAX, .domain = NK_LITE_REAL},
    {"STABLEHLO_MINIMUM", binary, NK_FN_MIN, .domain = NK_LITE_REAL},
    {"STABLEHLO_MULTIPLY", binary, NK_FN_MUL, .domain = NK_LITE_REAL},
    {"SUB", arithmetic, NK_FN_SUB, NK_LITE_REAL, integer_sum},
    {0},
};
