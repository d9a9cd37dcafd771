/* Conversions between types, complex numbers among them. */
#include "graph/fourier.h"
#include "import/tflite/operator.h"

static NkNode *identity(NkGraph *g, NkLiteOp *op) { return (void)g, nk_lite_in(op, 0); }

static NkNode *dequantize(NkGraph *g, NkLiteOp *op) {
    NkNode *x = nk_lite_in(op, 0);
    return nk_lite_as_declared(
        op, nk_is_real(x->element) ? x : nk_lite_dequantize(g, op->sources[0], x));
}

static NkNode *quantize(NkGraph *g, NkLiteOp *op) {
    NkNode *x = nk_lite_in(op, 0);
    if (nk_is_real(x->element)) return nk_lite_quantize(g, nk_lite_target(op, 0), x);
    const NkLiteTensor *from = nk_lite_quantized(op, 0), *to = nk_lite_quantized_result(op);
    return nk_lite_requantize(g, x, from->zero_point, &(double){(double)from->scale / to->scale}, 1,
                              nk_lite_range(op, NK_LITE_NONE));
}

/* The range moves a little, so that zero is one of its steps. */
static NkNode *fake_quantize(NkGraph *g, NkLiteOp *op) {
    float least = nk_lite_float(op, 0), most = nk_lite_float(op, 1);
    int bits = nk_lite_int(op, 2);
    if (bits < 2 || bits > 16 || !(least < most))
        NK_INVALID(g, "it needs from 2 to 16 bits, and a range in order");
    float low = nk_lite_byte(op, 3) ? 1.0f : 0.0f, high = (float)((1 << bits) - 1),
          scale = (most - least) / (high - low);
    float zero = roundf(fminf(fmaxf(low - least / scale, low), high));
    least = (low - zero) * scale, most = (high - zero) * scale;
    NkNode *x = NK_WITH(g, SUB, nk_clamp(g, nk_lite_real_in(op, 0), least, most), least);
    x = NK_MAP(g, ROUND_AWAY, NK_WITH(g, MUL, x, 1 / scale));
    return NK_WITH(g, ADD, NK_WITH(g, MUL, x, scale), least);
}

static NkElement unsigned_of(NkElement element) {
    int bytes = nk_element_bytes(element);
    return bytes == 1 ? NK_U8 : bytes == 2 ? NK_U16 : bytes == 4 ? NK_U32 : NK_U64;
}

/* Where each part lies in the wider word, lowest first. */
static NkNode *bit_offsets(NkGraph *g, NkElement wide, NkElement part) {
    int bytes = nk_element_bytes(part);
    NkNode *positions = nk_iota(g, nk_dim(nk_element_bytes(wide) / bytes));
    return nk_cast(g, NK_WITH(g, MUL, positions, 8 * bytes), unsigned_of(wide));
}

/* The parts of a wider element lie along a last axis. */
static NkNode *reinterpret(NkGraph *g, NkNode *x, NkElement to) {
    NkElement from = x->element;
    if (nk_element_bytes(from) == nk_element_bytes(to)) return nk_bitcast(g, x, to);
    x = nk_bitcast(g, x, unsigned_of(from));
    if (nk_element_bytes(from) > nk_element_bytes(to)) {
        x = NK_MAP(g, SHIFT_RIGHT, nk_unsqueeze(g, x, -1), bit_offsets(g, from, to));
        return nk_bitcast(g, nk_cast(g, x, unsigned_of(to)), to);
    }
    NkNode *offsets = bit_offsets(g, to, from);
    nk_require_equal(g, nk_size(x, nk_axis(g, -1, x->shape.rank)), nk_size(offsets, 0),
                     "the last size");
    x = NK_MAP(g, SHIFT_LEFT, nk_cast(g, x, unsigned_of(to)), offsets);
    return nk_bitcast(g, nk_collapse(g, x, NK_REDUCE_SUM, -1), to);
}

static NkNode *bit_cast(NkGraph *g, NkLiteOp *op) {
    return reinterpret(g, nk_lite_in(op, 0), nk_lite_target(op, 0)->element);
}

static NkNode *complex_of(NkGraph *g, NkComplex z) {
    return reinterpret(g, nk_stack(g, NK_NODES(z.real, z.imaginary), -1), NK_U64);
}

static NkNode *complex_part(NkGraph *g, const NkLiteOp *op, int which) {
    if (nk_lite_source(op, 0)->kind != NK_LITE_COMPLEX) NK_INVALID(g, "it needs complex numbers");
    return nk_pick(g, reinterpret(g, op->inputs[0], NK_F32), -1, nk_dim(which));
}

static NkNode *part(NkGraph *g, NkLiteOp *op) { return complex_part(g, op, op->variant); }

/* In doubles, where the squares cannot overflow. */
static NkNode *complex_magnitude(NkGraph *g, NkLiteOp *op) {
    NkNode *squares[2];
    for (int i = 0; i < 2; i++)
        squares[i] = NK_WITH(g, POW, nk_cast(g, complex_part(g, op, i), NK_F64), 2);
    return nk_cast(g, NK_MAP(g, SQRT, NK_MAP(g, ADD, squares[0], squares[1])), NK_F32);
}

static NkNode *cast(NkGraph *g, NkLiteOp *op) {
    const NkLiteTensor *from = nk_lite_source(op, 0), *to = nk_lite_target(op, 0);
    if (from->kind == NK_LITE_COMPLEX && to->kind == NK_LITE_COMPLEX) return op->inputs[0];
    NkNode *x = from->kind == NK_LITE_COMPLEX ? complex_part(g, op, 0) : op->inputs[0];
    if (to->kind != NK_LITE_COMPLEX) return nk_cast_exactly(g, x, to->element);
    return complex_of(g, (NkComplex){nk_cast(g, x, NK_F32), nk_filled(g, NK_F32, &x->shape, 0)});
}

static NkComplex transposed(NkGraph *g, NkComplex z) {
    return (NkComplex){nk_move_axis(g, z.real, -1, -2), nk_move_axis(g, z.imaginary, -1, -2)};
}

static NkNode *real_fourier_2d(NkGraph *g, NkLiteOp *op) {
    NkNode *x = nk_cast(g, nk_lite_real_in(op, 0), NK_F32);
    NkIntegers lengths = nk_lite_integers(op, 1);
    if (lengths.count != 2) NK_INVALID(g, "it needs two lengths");
    NkDim rows = nk_dim(nk_bounded(g, lengths.items[0], 1, "fft_length")),
          columns = nk_dim(nk_bounded(g, lengths.items[1], 1, "fft_length"));
    x = nk_with_length(g, nk_with_length(g, x, -2, rows), -1, columns);
    NkComplex z = nk_fourier(g, (NkComplex){x, NULL}, nk_dim(columns.constant / 2 + 1));
    if (rows.constant > 1) z = transposed(g, nk_fourier(g, transposed(g, z), rows));
    return complex_of(g, z);
}

const NkLiteOperator nk_lite_conversions[] = {
    {"BITCAST", bit_cast, .domain = NK_LITE_STORED},
    {"CAST", cast, .domain = NK_LITE_ANY},
    {"COMPLEX_ABS", complex_magnitude, .domain = NK_LITE_ANY},
    {"DENSIFY", identity, .domain = NK_LITE_STORED}, // sparse constants are expanded when read
    {"DEQUANTIZE", dequantize, .domain = NK_LITE_STORED},
    {"FAKE_QUANT", fake_quantize, .domain = NK_LITE_REAL},
    {"IMAG", part, 1, .domain = NK_LITE_ANY},
    {"QUANTIZE", quantize, .domain = NK_LITE_STORED},
    {"REAL", part, 0, .domain = NK_LITE_ANY},
    {"RFFT2D", real_fourier_2d, .domain = NK_LITE_ANY},
    {0},
};
