/* The operators that ONNX Runtime's quantisers write, as floating-point ones between conversions.
 */
#include "import/onnx/microsoft.h"

static NkQuantization parameters(NkOnnxOp *op, int scale, int zero_point, NkElement stored,
                                 int axis) {
    NkNode *zero = nk_optional(op, zero_point);
    return (NkQuantization){nk_in(op, scale), zero ? zero : nk_scalar(op->g, stored, 0), axis, 0};
}

NkNode *nk_dequantized_input(NkOnnxOp *op, int index, int scale, int zero_point, int axis) {
    NkNode *x = nk_in(op, index);
    return nk_dequantize(
        op->g, nk_annotate(op->g, x, parameters(op, scale, zero_point, x->element, axis)));
}

/* An input that its scale and zero point follow. */
static NkNode *real(NkOnnxOp *op, int index) {
    return nk_dequantized_input(op, index, index + 1, index + 2, -1);
}

/* With no zero point, the result has the first input's type. */
static NkNode *requantized(NkOnnxOp *op, NkNode *y, int scale) {
    return nk_quantize(op->g, y, parameters(op, scale, scale + 1, nk_in(op, 0)->element, -1),
                       NK_ROUND_HALF_EVEN);
}

static NkNode *standard(NkGraph *g, NkOnnxOp *op) {
    (void)g;
    return nk_as_operator(op, op->node->type, op->inputs, op->input_count);
}

static NkNode *binary(NkGraph *g, NkOnnxOp *op) {
    return requantized(op, nk_map(g, op->variant, NK_NODES(real(op, 0), real(op, 3))), 6);
}

/* QLinearX is the standard X, which for pooling may have its channels last. */
static NkNode *unary(NkGraph *g, NkOnnxOp *op) {
    bool channels_last = op->variant && nk_int(op, "channels_last", 0);
    NkNode *x = channels_last ? nk_move_axis(g, real(op, 0), -1, 1) : real(op, 0);
    NkNode *y = nk_as_operator(op, op->node->type + strlen("QLinear"), &x, 1);
    return requantized(op, channels_last ? nk_move_axis(g, y, 1, -1) : y, 3);
}

static NkNode *softmax(NkGraph *g, NkOnnxOp *op) {
    int rank = nk_in(op, 0)->shape.rank, axis = nk_axis_attribute(op, -1, rank);
    int32_t axes = nk_required_int(op, "opset") < 13 ? (1 << rank) - (1 << axis) : 1 << axis;
    return requantized(op, nk_softmax(g, real(op, 0), (NkLines){.axes = axes}), 3);
}

static NkNode *concat(NkGraph *g, NkOnnxOp *op) {
    int count = op->input_count / 3;
    if (!count || op->input_count % 3 != 2)
        NK_INVALID(g, "each input needs a scale and a zero point");
    NkNode **parts = NK_NEW(g->context, NkNode *, count);
    for (int i = 0; i < count; i++) parts[i] = real(op, 2 + 3 * i);
    return nk_quantize(g, nk_as_operator(op, "Concat", parts, count),
                       parameters(op, 0, 1, nk_in(op, 2)->element, -1), NK_ROUND_HALF_EVEN);
}

static NkNode *where(NkGraph *g, NkOnnxOp *op) {
    return nk_quantize(g, nk_where(g, nk_in(op, 0), real(op, 1), real(op, 4)),
                       parameters(op, 7, 8, nk_in(op, 1)->element, -1), NK_ROUND_HALF_EVEN);
}

static NkNode *plus(NkGraph *g, NkNode *y, NkNode *bias) {
    return bias ? NK_MAP(g, ADD, y, nk_broadcast(g, bias, &y->shape)) : y;
}

/* The bias is in units of the integer product. */
static NkNode *gemm(NkGraph *g, NkOnnxOp *op) {
    enum { A, A_SCALE, B = 3, B_SCALE, B_ZERO, BIAS, Y_SCALE };
    NkNode *b = nk_dequantized_input(op, B, B_SCALE, B_ZERO, !nk_int(op, "transB", 0));
    NkNode *y = nk_as_operator(op, "Gemm", NK_NODES(real(op, A), b));
    if (nk_optional(op, BIAS)) {
        NkNode *unit = NK_MAP(g, MUL, NK_MAP(g, MUL, nk_in(op, A_SCALE), nk_in(op, B_SCALE)),
                              nk_like(g, y, nk_float(op, "alpha", 1)));
        y = plus(g, y, NK_MAP(g, MUL, nk_cast(g, nk_in(op, BIAS), y->element), unit));
    }
    return nk_optional(op, Y_SCALE) ? requantized(op, y, Y_SCALE) : y;
}

/* Parameters with more than one axis broadcast against the matrix, which no type can express. */
static NkNode *matrix(NkGraph *g, NkOnnxOp *op, int index, int scale, int zero_point) {
    NkQuantization q = parameters(op, scale, zero_point, nk_in(op, index)->element, -1);
    if (q.scale->shape.rank < 2 && q.zero_point->shape.rank < 2)
        return nk_dequantized_input(op, index, scale, zero_point, -1);
    NkNode *x = nk_cast(g, nk_in(op, index), q.scale->element);
    return NK_MAP(g, MUL, NK_MAP(g, SUB, x, nk_cast(g, q.zero_point, x->element)), q.scale);
}

static NkNode *matmul_to_float(NkGraph *g, NkOnnxOp *op) {
    NkNode *a = matrix(g, op, 0, 2, 4), *b = matrix(g, op, 1, 3, 5);
    return plus(g, nk_matmul(g, a, b), nk_optional(op, 6));
}

static NkNode *dynamic_matmul(NkGraph *g, NkOnnxOp *op) {
    const char *names[] = {"y", "scale", "zero_point"};
    NkOnnxNode node = {op->node->name, "DynamicQuantizeLinear", "", "",
                       .outputs = {names, NK_COUNT(names), 0}};
    NkNode **a = nk_apply_operator(op->scope, &node, NK_NODES(nk_in(op, 0)));
    NkNode *x = nk_dequantize(g, nk_annotate(g, a[0], (NkQuantization){a[1], a[2], 0, 0}));
    return plus(g, nk_matmul(g, x, matrix(g, op, 1, 2, 3)), nk_optional(op, 4));
}

/* [directions, inputs, gates], with parameters for each direction and perhaps each gate. */
static NkNode *recurrent_weights(NkGraph *g, NkOnnxOp *op, int index, int scale) {
    NkNode *w = nk_in(op, index), *pair[2];
    if (w->shape.rank != 3) NK_INVALID(g, "the weights must have rank 3");
    for (int i = 0; i < 2; i++) {
        NkNode *values = nk_in(op, scale + i);
        if (values->shape.rank == 1) values = nk_unsqueeze(g, values, 1);
        values = nk_broadcast(g, values, &NK_SHAPE(nk_size(w, 0), nk_size(w, 2)));
        pair[i] = nk_merge_axes(g, values, 0, 2);
    }
    w = nk_move_axis(g, w, 1, 2);
    NkNode *rows =
        nk_annotate(g, nk_merge_axes(g, w, 0, 2), (NkQuantization){pair[0], pair[1], 0, 0});
    return nk_reshape(g, nk_dequantize(g, rows), &w->shape);
}

/* Unlike in ONNX Runtime, the input and the hidden state are not rounded to 8 bits. */
static NkNode *dynamic_lstm(NkGraph *g, NkOnnxOp *op) {
    enum { WEIGHTS = 1, RECURRENCE, WEIGHTS_SCALE = 8, RECURRENCE_SCALE = 10 };
    NkNode *inputs[WEIGHTS_SCALE];
    for (int i = 0; i < WEIGHTS_SCALE; i++) inputs[i] = nk_optional(op, i);
    inputs[WEIGHTS] = recurrent_weights(g, op, WEIGHTS, WEIGHTS_SCALE);
    inputs[RECURRENCE] = recurrent_weights(g, op, RECURRENCE, RECURRENCE_SCALE);
    return nk_as_operator(op, "LSTM", inputs, WEIGHTS_SCALE);
}

typedef struct Packing {
    int bits;
    int64_t block;
} Packing;

static Packing read_packing(NkGraph *g, NkOnnxOp *op) {
    int64_t bits = nk_int(op, "bits", 4), block = nk_int(op, "block_size", 128);
    if (bits != 2 && bits != 4 && bits != 8) NK_UNSUPPORTED(g, "'bits' must be 2, 4 or 8");
    if (block < 1 || block > INT32_MAX) NK_INVALID(g, "'block_size' is out of range");
    return (Packing){(int)bits, block};
}

/* The first `count` numbers along the last axis of some bytes, from their low bits up. */
static NkNode *unpacked(NkGraph *g, NkNode *bytes, int bits, NkDim count) {
    if (bytes->element != NK_U8) NK_UNSUPPORTED(g, "packed weights must be uint8");
    int last = nk_axis(g, -1, bytes->shape.rank), each = 8 / bits;
    NkNode *parts[4];
    for (int i = 0; i < each; i++) {
        NkNode *part = i ? NK_MAP(g, SHIFT_RIGHT, bytes, nk_like(g, bytes, i * bits)) : bytes;
        if (i < each - 1) part = NK_MAP(g, AND, part, nk_like(g, bytes, (1 << bits) - 1));
        parts[i] = nk_unsqueeze(g, part, last + 1);
    }
    NkNode *all = nk_merge_axes(g, nk_concat(g, parts, each, last + 1), last, 2);
    nk_require_at_least(g, nk_size(all, last), count, "the number of packed values");
    return nk_slice(g, all, last, nk_dim(0), count, 1);
}

/* Blocks lie along the last axis. */
static NkNode *from_blocks(NkGraph *g, NkNode *bytes, NkNode *scales, NkNode *zeros, Packing p,
                           NkDim count) {
    NkNode *x = unpacked(g, bytes, p.bits, count);
    NkDim blocks = nk_dim_div_up(count, p.block);
    nk_require_equal(g, nk_size(scales, nk_axis(g, -1, scales->shape.rank)), blocks,
                     "the number of scales in a row");
    if (zeros && nk_is_real(zeros->element)) {
        NkNode *block = NK_MAP(g, DIV, nk_iota(g, count), nk_scalar(g, NK_I64, (double)p.block));
        x = NK_MAP(g, SUB, nk_cast(g, x, zeros->element), nk_gather(g, zeros, block, -1));
        return NK_MAP(g, MUL, x, nk_gather(g, scales, block, -1));
    }
    zeros = zeros ? unpacked(g, zeros, p.bits, blocks) : nk_scalar(g, NK_U8, 1 << (p.bits - 1));
    return nk_dequantize(g, nk_annotate(g, x, (NkQuantization){scales, zeros, -1, p.block}));
}

static NkNode *as_rows(NkGraph *g, NkNode *x, NkDim rows) {
    return x ? nk_reshape(g, x, &NK_SHAPE(rows, nk_dim_div(nk_elements(&x->shape), rows))) : NULL;
}

static NkNode *matmul_n_bits(NkGraph *g, NkOnnxOp *op) {
    enum { A, B, SCALES, ZEROS, GROUPS, BIAS };
    nk_attribute(op, "accuracy_level"); // a minimum, which float32 always meets
    int64_t k = nk_required_int(op, "K"), n = nk_required_int(op, "N");
    if (k < 1 || n < 1 || k > INT32_MAX) NK_INVALID(g, "'K' or 'N' is out of range");
    if (nk_int(op, "weight_prepacked", 0) || nk_optional(op, GROUPS))
        NK_UNSUPPORTED(g, "prepacked or reordered weights are not supported");
    NkDim rows = nk_dim(n);
    NkNode *w =
        from_blocks(g, as_rows(g, nk_in(op, B), rows), as_rows(g, nk_in(op, SCALES), rows),
                    as_rows(g, nk_optional(op, ZEROS), rows), read_packing(g, op), nk_dim(k));
    return plus(g, nk_matmul(g, nk_in(op, A), nk_move_axis(g, w, 0, 1)), nk_optional(op, BIAS));
}

/* Only the chosen rows are unpacked. */
static NkNode *gather_blocks(NkGraph *g, NkOnnxOp *op) {
    Packing p = read_packing(g, op);
    NkNode *data = nk_in(op, 0), *indices = nk_in(op, 1), *zeros = nk_optional(op, 3);
    int rank = data->shape.rank, axis = nk_axis(g, nk_int(op, "gather_axis", 0), rank);
    if (nk_axis(g, nk_int(op, "quantize_axis", 1), rank) != rank - 1 || axis == rank - 1)
        NK_UNSUPPORTED(g, "the blocks must lie along the last axis, and the indices along another");
    if (data->element == NK_I4 || data->element == NK_U4) {
        NkQuantization q = {nk_in(op, 2), zeros ? zeros : nk_like(g, data, 0), -1, p.block};
        return nk_gather(g, nk_dequantize(g, nk_annotate(g, data, q)), indices, axis);
    }
    return from_blocks(g, nk_gather(g, data, indices, axis),
                       nk_gather(g, nk_in(op, 2), indices, axis),
                       zeros ? nk_gather(g, zeros, indices, axis) : NULL, p,
                       nk_dim_times(nk_size(data, -1), 8 / p.bits));
}

const NkOnnxOperator nk_onnx_microsoft_quantized[] = {
    {"com.microsoft.DequantizeLinear", standard, 0},
    {"com.microsoft.DynamicQuantizeLSTM", dynamic_lstm, 0},
    {"com.microsoft.DynamicQuantizeMatMul", dynamic_matmul, 0},
    {"com.microsoft.GatherBlockQuantized", gather_blocks, 0},
    {"com.microsoft.MatMulIntegerToFloat", matmul_to_float, 0},
    {"com.microsoft.MatMulNBits", matmul_n_bits, 0},
    {"com.microsoft.QGemm", gemm, 0},
    {"com.microsoft.QLinearAdd", binary, NK_FN_ADD},
    {"com.microsoft.QLinearAveragePool", unary, true},
    {"com.microsoft.QLinearConcat", concat, 0},
    {"com.microsoft.QLinearGlobalAveragePool", unary, true},
    {"com.microsoft.QLinearLeakyRelu", unary, false},
    {"com.microsoft.QLinearMul", binary, NK_FN_MUL},
    {"com.microsoft.QLinearSigmoid", unary, false},
    {"com.microsoft.QLinearSoftmax", softmax, 0},
    {"com.microsoft.QLinearWhere", where, 0},
    {"com.microsoft.QuantizeLinear", standard, 0},
    {0},
};
