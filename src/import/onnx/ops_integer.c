/* Products of 8-bit integers, and packed integers. */
#include "import/onnx/composite.h"

/* A scale or zero point: one value, a vector along `axis` of x, or already of x's rank. */
static NkNode *laid_along(NkGraph *g, NkNode *values, const NkNode *x, int axis) {
    if (nk_dim_is(nk_elements(&values->shape), 1)) return nk_as_scalar(g, values);
    return values->shape.rank == 1 ? nk_along(g, values, axis, x->shape.rank) : values;
}

static NkNode *bytes_in(NkGraph *g, NkOnnxOp *op, int index) {
    NkNode *x = nk_in(op, index);
    if (x->element != NK_I8 && x->element != NK_U8)
        NK_UNSUPPORTED(g, "input %d must be int8 or uint8", index);
    return x;
}

/* Where an operator has the operands of its product, their zero points and any bias. */
typedef struct Places {
    int x, weights, x_zero, weight_zero, bias;
} Places;

static NkNode *zero_in(NkGraph *g, NkOnnxOp *op, int index, const NkNode *x) {
    NkNode *zero = nk_optional(op, index);
    if (zero && zero->element != x->element)
        NK_INVALID(g, "a zero point must have its tensor's type");
    return !zero                                     ? nk_like(g, x, 0)
           : nk_dim_is(nk_elements(&zero->shape), 1) ? nk_as_scalar(g, zero)
                                                     : zero;
}

static NkIntegerOperands operands_at(NkGraph *g, NkOnnxOp *op, Places at) {
    NkNode *x = bytes_in(g, op, at.x), *weights = bytes_in(g, op, at.weights);
    return (NkIntegerOperands){x, weights, at.bias ? nk_optional(op, at.bias) : NULL,
                               zero_in(g, op, at.x_zero, x),
                               zero_in(g, op, at.weight_zero, weights)};
}

/* Byte kernels take constant weights, one zero point for the input, and one for each output. The
 * rest is quickest in float32. */
static bool suits_bytes(NkIntegerOperands in) {
    return nk_is_constant(in.weights) && !in.x_zero_point->shape.rank &&
           in.weight_zero_point->shape.rank <= 1;
}

static NkNode *centred(NkGraph *g, NkNode *x, NkNode *zero, int axis) {
    x = nk_cast(g, x, NK_F32);
    return NK_MAP(g, SUB, x,
                  nk_broadcast(g, laid_along(g, nk_cast(g, zero, NK_F32), x, axis), &x->shape));
}

static NkNode *matmul_sums(NkGraph *g, NkIntegerOperands in) {
    if (!suits_bytes(in) || in.x->shape.rank < 2 || in.weights->shape.rank < 2)
        return nk_exact_matmul(g, centred(g, in.x, in.x_zero_point, -2),
                               centred(g, in.weights, in.weight_zero_point, -1));
    in.bias = nk_filled(g, NK_I32, &NK_SHAPE(nk_size(in.weights, -1)), 0);
    return nk_integer_matmul(g, in);
}

static NkNode *conv_sums(NkGraph *g, NkOnnxOp *op, NkIntegerOperands in) {
    if (suits_bytes(in) && in.x->shape.rank <= 4) return nk_onnx_convolve_integers(op, in);
    return nk_onnx_convolve(op, nk_exact_conv, centred(g, in.x, in.x_zero_point, 1),
                            centred(g, in.weights, in.weight_zero_point, 0), in.bias);
}

static const Places plain_places = {0, 1, 2, 3, 0};

static NkNode *matmul_integer(NkGraph *g, NkOnnxOp *op) {
    return matmul_sums(g, operands_at(g, op, plain_places));
}
static NkNode *conv_integer(NkGraph *g, NkOnnxOp *op) {
    return conv_sums(g, op, operands_at(g, op, plain_places));
}

enum { A, A_SCALE, A_ZERO, B, B_SCALE, B_ZERO, Y_SCALE, Y_ZERO, BIAS };

/* The operands' scales run along `a_axis` and `b_axis` of the sums. */
static NkNode *requantized(NkGraph *g, NkOnnxOp *op, NkNode *sums, int a_axis, int b_axis) {
    NkNode *zero = laid_along(g, bytes_in(g, op, Y_ZERO), sums, a_axis);
    NkNode *scale = NK_MAP(g, MUL, laid_along(g, nk_real_in(op, A_SCALE), sums, a_axis),
                           laid_along(g, nk_real_in(op, B_SCALE), sums, b_axis));
    scale = NK_MAP(g, DIV, scale, laid_along(g, nk_real_in(op, Y_SCALE), sums, a_axis));
    NkNode *y = NK_MAP(g, MUL, nk_cast(g, sums, NK_F32),
                       nk_broadcast(g, nk_cast(g, scale, NK_F32), &sums->shape));
    if (!zero->shape.rank)
        return nk_quantize(g, y, (NkQuantization){nk_like(g, y, 1), zero, 0, 0},
                           NK_ROUND_HALF_EVEN);
    y = NK_MAP(g, ADD, NK_MAP(g, ROUND, y),
               nk_broadcast(g, nk_cast(g, zero, NK_F32), &sums->shape));
    return nk_round_to(g, y, zero->element);
}

static NkNode *quantized_matmul(NkGraph *g, NkOnnxOp *op) {
    NkIntegerOperands in = operands_at(g, op, (Places){A, B, A_ZERO, B_ZERO, 0});
    return requantized(g, op, matmul_sums(g, in), in.weights->shape.rank > 1 ? -2 : -1, -1);
}

static NkNode *quantized_conv(NkGraph *g, NkOnnxOp *op) {
    return requantized(
        g, op, conv_sums(g, op, operands_at(g, op, (Places){A, B, A_ZERO, B_ZERO, BIAS})), 1, 1);
}

static NkNode *extreme(NkGraph *g, NkNode *x, NkReduction kind) {
    return nk_as_scalar(g, nk_reduce_axes(g, x, kind, (1u << x->shape.rank) - 1));
}

static NkNode *dynamic_quantize(NkGraph *g, NkOnnxOp *op) {
    NkNode *x = nk_real_in(op, 0), *low = NK_WITH(g, MIN, extreme(g, x, NK_REDUCE_MIN), 0);
    NkNode *range = NK_MAP(g, SUB, NK_WITH(g, MAX, extreme(g, x, NK_REDUCE_MAX), 0), low);
    NkNode *scale = NK_MAP(g, SELECT, range, NK_WITH(g, DIV, range, 255), nk_like(g, x, 1));
    NkNode *zero = nk_round_to(g, NK_MAP(g, DIV, NK_MAP(g, NEG, low), scale), NK_U8);
    nk_give(op, 1, scale), nk_give(op, 2, zero);
    return nk_quantize(g, x, (NkQuantization){scale, zero, 0, 0}, NK_ROUND_HALF_EVEN);
}

const NkOnnxOperator nk_onnx_integer[] = {
    {"ConvInteger", conv_integer, 0},
    {"DequantizePacked", nk_onnx_dequantize_packed, 0},
    {"DynamicQuantizeLinear", dynamic_quantize, 0},
    {"MatMulInteger", matmul_integer, 0},
    {"Pack", nk_onnx_pack, 0},
    {"QLinearConv", quantized_conv, 0},
    {"QLinearMatMul", quantized_matmul, 0},
    {"Unpack", nk_onnx_unpack, 0},
    {0},
};
