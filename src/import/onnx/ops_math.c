/* Arithmetic, comparisons, logic and casts. */
#include "import/onnx/composite.h"

static NkNode *unary(NkGraph *g, NkOnnxOp *op) {
    return nk_map(g, (NkFunction)op->variant, NK_NODES(nk_in(op, 0)));
}
static NkNode *binary(NkGraph *g, NkOnnxOp *op) {
    return nk_map(g, (NkFunction)op->variant, NK_NODES(nk_in(op, 0), nk_in(op, 1)));
}

/* The node under any casts between half precision and float32. */
static NkNode *unrounded(NkNode *x) {
    while (x->op == NK_OP_cast && (x->element == NK_F32 || nk_is_half(x)) &&
           (x->inputs[0]->element == NK_F32 || nk_is_half(x->inputs[0])))
        x = x->inputs[0];
    return x;
}

static NkNode *argument_of(NkNode *x, NkFunction function) {
    x = unrounded(x);
    return x->op == NK_OP_map && x->function == function ? unrounded(x->inputs[0]) : NULL;
}

/* x - log(sum(exp(x))) is a log-softmax, whose kernel keeps the small results that this loses. */
static NkNode *subtract(NkGraph *g, NkOnnxOp *op) {
    NkNode *x = nk_in(op, 0), *sum = argument_of(nk_in(op, 1), NK_FN_LOG);
    if (sum && sum->op == NK_OP_reduce && sum->attributes.lines.reduction == NK_REDUCE_SUM &&
        argument_of(sum->inputs[0], NK_FN_EXP) == unrounded(x) &&
        nk_in(op, 1)->element == x->element)
        return nk_softmax(g, x, (NkLines){.axes = sum->attributes.lines.axes, .logarithm = true});
    return binary(g, op);
}

static NkNode *combined(NkGraph *g, NkOnnxOp *op) {
    NkNode *result = nk_wide_in(op, 0);
    for (int i = 1; i < op->input_count; i++)
        result = nk_map(g, (NkFunction)op->variant, NK_NODES(result, nk_wide_in(op, i)));
    return result;
}

static NkNode *variadic(NkGraph *g, NkOnnxOp *op) { return nk_narrowed(op, combined(g, op)); }

static NkNode *mean(NkGraph *g, NkOnnxOp *op) {
    return nk_narrowed(op, NK_WITH(g, DIV, combined(g, op), op->input_count));
}
static NkNode *compare(NkGraph *g, NkOnnxOp *op) { return nk_cast(g, binary(g, op), NK_BOOL); }

static NkNode *compare_reversed(NkGraph *g, NkOnnxOp *op) {
    return nk_cast(g, nk_map(g, (NkFunction)op->variant, NK_NODES(nk_in(op, 1), nk_in(op, 0))),
                   NK_BOOL);
}

static NkNode *exclusive_or(NkGraph *g, NkOnnxOp *op) {
    return NK_MAP(g, XOR, nk_in(op, 0), nk_like(g, nk_in(op, 0), op->variant));
}
static NkNode *reciprocal(NkGraph *g, NkOnnxOp *op) {
    return NK_MAP(g, DIV, nk_like(g, nk_in(op, 0), 1), nk_in(op, 0));
}
static NkNode *where(NkGraph *g, NkOnnxOp *op) {
    return nk_where(g, nk_in(op, 0), nk_in(op, 1), nk_in(op, 2));
}

static NkNode *power(NkGraph *g, NkOnnxOp *op) {
    NkNode *base = nk_in(op, 0), *exponent = nk_in(op, 1);
    NkElement common =
        nk_is_real(exponent->element) && !nk_is_real(base->element) ? NK_F64 : base->element;
    return nk_cast(g, NK_MAP(g, POW, nk_cast(g, base, common), nk_cast(g, exponent, common)),
                   base->element);
}

/* Without `fmod`, the result takes the divisor's sign. */
static NkNode *modulo(NkGraph *g, NkOnnxOp *op) {
    if (nk_int(op, "fmod", 0)) return NK_MAP(g, REMAINDER, nk_in(op, 0), nk_in(op, 1));
    return nk_floor_modulo(g, nk_in(op, 0), nk_in(op, 1));
}

static NkNode *shift(NkGraph *g, NkOnnxOp *op) {
    op->variant = nk_choice(op, "direction", "LEFT RIGHT") ? NK_FN_SHIFT_RIGHT : NK_FN_SHIFT_LEFT;
    return binary(g, op);
}

static NkNode *sign(NkGraph *g, NkOnnxOp *op) { return nk_sign(g, nk_in(op, 0)); }

static NkNode *is_nan(NkGraph *g, NkOnnxOp *op) {
    NkNode *x = nk_in(op, 0);
    return nk_cast(g, NK_MAP(g, EQUAL, NK_MAP(g, EQUAL, x, x), nk_like(g, x, 0)), NK_BOOL);
}

static NkNode *is_infinite(NkGraph *g, NkOnnxOp *op) {
    NkNode *x = nk_in(op, 0),
           *high = nk_like(g, x, nk_int(op, "detect_positive", 1) ? INFINITY : NAN);
    NkNode *low = nk_like(g, x, nk_int(op, "detect_negative", 1) ? -INFINITY : NAN);
    return nk_cast(g, NK_MAP(g, ADD, NK_MAP(g, EQUAL, x, high), NK_MAP(g, EQUAL, x, low)), NK_BOOL);
}

static NkNode *clip(NkGraph *g, NkOnnxOp *op) {
    NkNode *x = nk_in(op, 0), *low = nk_optional(op, 1), *high = nk_optional(op, 2);
    if (op->opset < 11)
        return nk_clamp(g, x, nk_float(op, "min", -INFINITY), nk_float(op, "max", INFINITY));
    if (low && high) return NK_MAP(g, CLAMP, x, low, high);
    return low ? NK_MAP(g, MAX, x, low) : high ? NK_MAP(g, MIN, x, high) : x;
}

/* float8_e8m0 holds only powers of two. Its cast goes to the nearest, which is one step off at
 * most. */
static NkNode *round_to_power(NkGraph *g, NkNode *x, bool down) {
    NkNode *nearest = nk_cast(g, nk_saturate_to(g, x, NK_F8E8M0), NK_F64);
    x = nk_cast(g, x, NK_F64);
    NkNode *overshot = down ? NK_MAP(g, LESS, x, nearest) : NK_MAP(g, LESS, nearest, x);
    NkNode *stepped = NK_MAP(g, SELECT, overshot,
                             NK_MAP(g, MUL, nearest, nk_like(g, x, down ? 0.5 : 2)), nearest);
    return NK_MAP(g, SELECT, NK_MAP(g, EQUAL, nk_clamp(g, x, 0x1p-127, 0x1p127), x), stepped, x);
}

static NkNode *cast(NkGraph *g, NkOnnxOp *op) {
    enum { UP, DOWN, NEAREST };
    NkNode *x = nk_in(op, 0);
    NkElement to = op->variant ? nk_in(op, 1)->element
                               : nk_onnx_element(g->context, nk_required_int(op, "to"));
    int rounding = nk_choice(op, "round_mode", "up down nearest");
    bool saturates = nk_int(op, "saturate", 1) && nk_is_real(to) && nk_element_bytes(to) == 1 &&
                     to != x->element;
    if (to == NK_F8E8M0 && rounding != NEAREST) x = round_to_power(g, x, rounding == DOWN);
    return saturates ? nk_saturate_to(g, x, to) : nk_cast_exactly(g, x, to);
}

static NkNode *bit_cast(NkGraph *g, NkOnnxOp *op) {
    return nk_bitcast(g, nk_in(op, 0), nk_onnx_element(g->context, nk_required_int(op, "to")));
}

const NkOnnxOperator nk_onnx_math[] = {
    {"Abs", unary, NK_FN_ABS},
    {"Acos", unary, NK_FN_ACOS},
    {"Acosh", unary, NK_FN_ACOSH},
    {"Add", binary, NK_FN_ADD},
    {"And", binary, NK_FN_AND},
    {"Asin", unary, NK_FN_ASIN},
    {"Asinh", unary, NK_FN_ASINH},
    {"Atan", unary, NK_FN_ATAN},
    {"Atanh", unary, NK_FN_ATANH},
    {"BitCast", bit_cast, 0},
    {"BitShift", shift, 0},
    {"BitwiseAnd", binary, NK_FN_AND},
    {"BitwiseNot", exclusive_or, -1},
    {"BitwiseOr", binary, NK_FN_OR},
    {"BitwiseXor", binary, NK_FN_XOR},
    {"Cast", cast, false},
    {"CastLike", cast, true},
    {"Ceil", unary, NK_FN_CEIL},
    {"Clip", clip, 0},
    {"Cos", unary, NK_FN_COS},
    {"Cosh", unary, NK_FN_COSH},
    {"Div", binary, NK_FN_DIV},
    {"Equal", compare, NK_FN_EQUAL},
    {"Erf", unary, NK_FN_ERF},
    {"Exp", unary, NK_FN_EXP},
    {"Expm1", unary, NK_FN_EXPM1},
    {"Floor", unary, NK_FN_FLOOR},
    {"Greater", compare_reversed, NK_FN_LESS},
    {"GreaterOrEqual", compare_reversed, NK_FN_LESS_EQUAL},
    {"IsInf", is_infinite, 0},
    {"IsNaN", is_nan, 0},
    {"Less", compare, NK_FN_LESS},
    {"LessOrEqual", compare, NK_FN_LESS_EQUAL},
    {"Log", unary, NK_FN_LOG},
    {"Log1p", unary, NK_FN_LOG1P},
    {"Max", variadic, NK_FN_MAX},
    {"Mean", mean, NK_FN_ADD},
    {"Min", variadic, NK_FN_MIN},
    {"Mod", modulo, 0},
    {"Mul", binary, NK_FN_MUL},
    {"Neg", unary, NK_FN_NEG},
    {"Not", exclusive_or, 1},
    {"Or", binary, NK_FN_OR},
    {"Pow", power, 0},
    {"Reciprocal", reciprocal, 0},
    {"Round", unary, NK_FN_ROUND},
    {"Sigmoid", unary, NK_FN_SIGMOID},
    {"HardSwish", unary, NK_FN_HARD_SWISH},
    {"Softplus", unary, NK_FN_SOFTPLUS},
    {"Sign", sign, 0},
    {"Sin", unary, NK_FN_SIN},
    {"Sinh", unary, NK_FN_SINH},
    {"Sqrt", unary, NK_FN_SQRT},
    {"Sub", subtract, NK_FN_SUB},
    {"Sum", variadic, NK_FN_ADD},
    {"Tan", unary, NK_FN_TAN},
    {"Tanh", unary, NK_FN_TANH},
    {"Where", where, 0},
    {"Xor", binary, NK_FN_XOR},
    {0},
};
