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

/* An input less its zero point, as float32. */
static NkNode *centred(NkGraph *g, NkOnnxOp *op, int index, int zero_index, int axis) {
    NkNode *x = bytes_in(g, op, index), *zero = nk_optional(op, zero_index);
    if (zero && zero->element != x->element)
        NK_INVALID(g, "a zero point must have its tensor's type");
    x = nk_cast(g, x, NK_F32);
    if (!zero) return x;
    return NK_MAP(g, SUB, x,
                  nk_broadcast(g, laid_along(g, nk_cast(g, zero, NK_F32), x, axis), &x->shape));
}

static NkNode *matmul_integer(NkGraph *g, NkOnnxOp *op) {
    return nk_byte_matmul(g, centred(g, op, 0, 2, -2), centred(g, op, 1, 3, -1));
}

static NkNode *conv_integer(NkGraph *g, NkOnnxOp *op) {
    return nk_onnx_convolve(op, nk_byte_conv, centred(g, op, 0, 2, 1), centred(g, op, 1, 3, 0),
                            NULL);
}

enum { A, A_SCALE, A_ZERO, B, B_SCALE, B_ZERO, Y_SCALE, Y_ZERO, BIAS };

/* The operands' scales run along `a_axis` and `b_axis` of the sums. */
static NkNode *requantized(NkGraph *g, NkOnnxOp *op, NkNode *sums, int a_axis, int b_axis) {
    NkNode *zero = laid_along(g, bytes_in(g, op, Y_ZERO), sums, a_axis);
    NkNode *scale = NK_MAP(g, MUL, laid_along(g, nk_real_in(op, A_SCALE), sums, a_axis),
                           laid_along(g, nk_real_in(op, B_SCALE), sums, b_axis));
    scale = NK_MAP(g, DIV, scale, laid_along(g, nk_real_in(op, Y_SCALE), sums, a_axis));
    NkNode *y = NK_MAP(g, MUL, nk_cast(g, sums, NK_F64),
                       nk_broadcast(g, nk_cast(g, scale, NK_F64), &sums->shape));
    y = NK_MAP(g, ADD, nk_cast(g, NK_MAP(g, ROUND, y), NK_F32),
               nk_broadcast(g, nk_cast(g, zero, NK_F32), &sums->shape));
    return nk_round_to(g, y, zero->element);
}

static NkNode *quantized_matmul(NkGraph *g, NkOnnxOp *op) {
    NkNode *a = centred(g, op, A, A_ZERO, -2), *b = centred(g, op, B, B_ZERO, -1);
    return requantized(g, op, nk_byte_matmul(g, a, b), b->shape.rank > 1 ? -2 : -1, -1);
}

static NkNode *quantized_conv(NkGraph *g, NkOnnxOp *op) {
    NkNode *sums = nk_onnx_convolve(op, nk_byte_conv, centred(g, op, A, A_ZERO, 1),
                                    centred(g, op, B, B_ZERO, 0), nk_optional(op, BIAS));
    return requantized(g, op, sums, 1, 1);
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
    x = NK_MAP(g, ROUND, NK_MAP(g, DIV, x, scale));
    return nk_round_to(g, NK_MAP(g, ADD, x, nk_cast(g, zero, x->element)), NK_U8);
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
