/* QuantizeLinear and DequantizeLinear, as types that carry their parameters. */
#include "import/onnx/operator.h"

static NkQuantization read_quantization(NkGraph *g, NkOnnxOp *op, NkElement stored) {
    NkNode *scale = nk_in(op, 1), *zero_point = nk_optional(op, 2);
    int axis = (int)nk_size_min(nk_size_max(nk_int(op, "axis", 1), -NK_MAX_AXES - 1), NK_MAX_AXES);
    return (NkQuantization){scale, zero_point ? zero_point : nk_scalar(g, stored, 0), axis,
                            nk_int(op, "block_size", 0)};
}

static NkElement element_or(NkOnnxOp *op, const char *name, NkElement fallback) {
    return nk_int(op, name, 0) ? nk_onnx_element(op->g->context, nk_int(op, name, 0)) : fallback;
}

static NkNode *quantize(NkGraph *g, NkOnnxOp *op) {
    NkQuantization q = read_quantization(g, op, element_or(op, "output_dtype", NK_U8));
    bool overflows = !nk_int(op, "saturate", 1) && nk_is_real(q.zero_point->element);
    q.scale = nk_cast(
        g, q.scale,
        element_or(op, "precision", q.scale->element == NK_F8E8M0 ? NK_F32 : q.scale->element));
    return nk_quantize(g, nk_in(op, 0), q, overflows ? NK_ROUND_WITH_OVERFLOW : NK_ROUND_HALF_EVEN);
}

static NkNode *dequantize(NkGraph *g, NkOnnxOp *op) {
    NkQuantization q = read_quantization(g, op, nk_in(op, 0)->element);
    q.scale = nk_cast(
        g, q.scale,
        element_or(op, "output_dtype", q.scale->element == NK_F8E8M0 ? NK_F32 : q.scale->element));
    return nk_dequantize(g, nk_annotate(g, nk_in(op, 0), q));
}

const NkOnnxOperator nk_onnx_quantization[] = {
    {"DequantizeLinear", dequantize, 0}, {"QuantizeLinear", quantize, 0}, {0}};
