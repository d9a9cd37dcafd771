/* DequantizePacked: GGUF's block formats. A decoder takes [blocks, bytes] and gives
 * [blocks, values]. Everything is float32, which holds each field exactly and is vectorised. */
#include "import/onnx/composite.h"

static NkNode *bytes_at(NkGraph *g, NkNode *blocks, int offset, int count) {
    return nk_slice(g, blocks, 1, nk_dim(offset), nk_dim(count), 1);
}

static NkNode *signed_at(NkGraph *g, NkNode *blocks, int offset, int count) {
    return nk_cast(g, nk_bitcast(g, bytes_at(g, blocks, offset, count), NK_I8), NK_F32);
}

/* One little-endian float16 or float32. */
static NkNode *real_at(NkGraph *g, NkNode *blocks, int offset, NkElement element) {
    static const uint32_t places[] = {1, 1 << 8, 1 << 16, 1 << 24};
    int size = nk_element_bytes(element);
    NkNode *x = NK_MAP(g, MUL, nk_cast(g, bytes_at(g, blocks, offset, size), NK_U32),
                       nk_constant(g, NK_U32, &NK_SHAPE(nk_dim(size)), places));
    x = nk_cast(g, nk_reduce_axes(g, x, NK_REDUCE_SUM, 1u << 1), size == 2 ? NK_U16 : NK_U32);
    return nk_cast(g, nk_bitcast(g, x, element), NK_F32);
}

static NkNode *half_at(NkGraph *g, NkNode *blocks, int offset) {
    return real_at(g, blocks, offset, NK_F16);
}

static NkNode *above(NkGraph *g, NkNode *x, int bits) {
    return NK_MAP(g, FLOOR, NK_WITH(g, MUL, x, ldexp(1, -bits)));
}
static NkNode *below(NkGraph *g, NkNode *x, int bits) {
    return NK_MAP(g, SUB, x, NK_WITH(g, MUL, above(g, x, bits), ldexp(1, bits)));
}
static NkNode *joined(NkGraph *g, NkNode *low, NkNode *high, int low_bits) {
    return NK_MAP(g, ADD, low, NK_WITH(g, MUL, high, ldexp(1, low_bits)));
}

/* [blocks, runs, planes, run]: each run of bytes times each of the first powers of `base`. */
static NkNode *planes_at(NkGraph *g, NkNode *blocks, int offset, int count, int run, int planes,
                         double base) {
    NkNode *x = nk_cast(g, bytes_at(g, blocks, offset, count), NK_F32);
    x = nk_unsqueeze(g, nk_split_into(g, x, 1, nk_dim(count / run)), 2);
    return NK_MAP(g, MUL, x,
                  NK_MAP(g, POW, nk_like(g, x, base), nk_ramp(g, NK_F32, nk_dim(planes), 2, 4)));
}

/* Each run of bytes gives its lowest fields first, then the next, and so on. */
static NkNode *fields_at(NkGraph *g, NkNode *blocks, int offset, int count, int bits, int run) {
    NkNode *x = planes_at(g, blocks, offset, count, run, 8 / bits, ldexp(1, -bits));
    return nk_merge_axes(g, below(g, NK_MAP(g, FLOOR, x), bits), 1, 3);
}

/* Each factor serves an equal run of the values. */
static NkNode *by_runs(NkGraph *g, NkFunction function, NkNode *x, NkNode *factors) {
    x = nk_split_into(g, x, 1, nk_size(factors, 1));
    return nk_merge_axes(g, nk_map(g, function, NK_NODES(x, nk_unsqueeze(g, factors, 2))), 1, 2);
}

static NkNode *scaled(NkGraph *g, NkNode *x, int zero, NkNode *scales) {
    return by_runs(g, NK_FN_MUL, NK_WITH(g, SUB, x, zero), scales);
}

static NkNode *looked_up(NkGraph *g, NkNode *x, const float table[16]) {
    return nk_gather(g, nk_constant(g, NK_F32, &NK_SHAPE(nk_dim(16)), table), nk_cast(g, x, NK_I32),
                     0);
}

static const float nonlinear[] = {-127, -104, -83, -65, -49, -35, -22, -10,
                                  1,    13,   25,  38,  53,  69,  89,  113};
static const float doubled_float4[] = {0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12};

static NkNode *nibbles(NkGraph *g, NkNode *b, int offset) {
    return fields_at(g, b, offset, 16, 4, 16);
}
static NkNode *five_bits(NkGraph *g, NkNode *b, int offset) {
    return joined(g, nibbles(g, b, offset + 4), fields_at(g, b, offset, 4, 1, 1), 4);
}
static NkNode *affine(NkGraph *g, NkNode *b, NkNode *x) {
    return NK_MAP(g, ADD, scaled(g, x, 0, half_at(g, b, 0)), half_at(g, b, 2));
}

static NkNode *q1_0(NkGraph *g, NkNode *b) {
    return scaled(g, NK_WITH(g, MUL, fields_at(g, b, 2, 16, 1, 1), 2), 1, half_at(g, b, 0));
}
static NkNode *q2_0(NkGraph *g, NkNode *b) {
    return scaled(g, fields_at(g, b, 2, 16, 2, 1), 1, half_at(g, b, 0));
}
static NkNode *q4_0(NkGraph *g, NkNode *b) {
    return scaled(g, nibbles(g, b, 2), 8, half_at(g, b, 0));
}
static NkNode *q4_1(NkGraph *g, NkNode *b) { return affine(g, b, nibbles(g, b, 4)); }
static NkNode *q5_0(NkGraph *g, NkNode *b) {
    return scaled(g, five_bits(g, b, 2), 16, half_at(g, b, 0));
}
static NkNode *q5_1(NkGraph *g, NkNode *b) { return affine(g, b, five_bits(g, b, 4)); }
static NkNode *q8_0(NkGraph *g, NkNode *b) {
    return scaled(g, signed_at(g, b, 2, 32), 0, half_at(g, b, 0));
}
static NkNode *q8_1(NkGraph *g, NkNode *b) {
    return scaled(g, signed_at(g, b, 4, 32), 0, half_at(g, b, 0));
}
static NkNode *q8_k(NkGraph *g, NkNode *b) {
    return scaled(g, signed_at(g, b, 4, 256), 0, real_at(g, b, 0, NK_F32));
}

/* Scales and minima, each with a float16 factor from `offset` on. */
static NkNode *with_minima(NkGraph *g, NkNode *b, int offset, NkNode *x, NkNode *scales,
                           NkNode *minima) {
    x = scaled(g, x, 0, scaled(g, scales, 0, half_at(g, b, offset)));
    return by_runs(g, NK_FN_SUB, x, scaled(g, minima, 0, half_at(g, b, offset + 2)));
}

static NkNode *q2_k(NkGraph *g, NkNode *b) {
    NkNode *pairs = fields_at(g, b, 0, 16, 8, 16);
    return with_minima(g, b, 80, fields_at(g, b, 16, 64, 2, 32), below(g, pairs, 4),
                       above(g, pairs, 4));
}

static NkNode *q3_k(NkGraph *g, NkNode *b) {
    NkNode *scales = joined(g, fields_at(g, b, 96, 8, 4, 8), fields_at(g, b, 104, 4, 2, 4), 4);
    NkNode *x = joined(g, fields_at(g, b, 32, 64, 2, 32), fields_at(g, b, 0, 32, 1, 32), 2);
    return scaled(g, x, 4, scaled(g, scales, 32, half_at(g, b, 108)));
}

/* Eight six-bit scales and minima. The last four of each borrow the top bits of the first four. */
static NkNode *with_six_bit_minima(NkGraph *g, NkNode *b, NkNode *x) {
    NkNode *shared = fields_at(g, b, 12, 4, 8, 4), *parts[2];
    for (int i = 0; i < 2; i++) {
        NkNode *own = fields_at(g, b, 4 + 4 * i, 4, 8, 4);
        NkNode *last = joined(g, (i ? above : below)(g, shared, 4), above(g, own, 6), 4);
        parts[i] = nk_concat(g, NK_NODES(below(g, own, 6), last), 1);
    }
    return with_minima(g, b, 0, x, parts[0], parts[1]);
}

static NkNode *q4_k(NkGraph *g, NkNode *b) {
    return with_six_bit_minima(g, b, fields_at(g, b, 16, 128, 4, 32));
}
static NkNode *q5_k(NkGraph *g, NkNode *b) {
    return with_six_bit_minima(
        g, b, joined(g, fields_at(g, b, 48, 128, 4, 32), fields_at(g, b, 16, 32, 1, 32), 4));
}

static NkNode *q6_k(NkGraph *g, NkNode *b) {
    NkNode *x = joined(g, fields_at(g, b, 0, 128, 4, 64), fields_at(g, b, 128, 64, 2, 32), 4);
    return scaled(g, x, 32, scaled(g, signed_at(g, b, 192, 16), 0, half_at(g, b, 208)));
}

static NkNode *iq4_nl(NkGraph *g, NkNode *b) {
    return scaled(g, looked_up(g, nibbles(g, b, 2), nonlinear), 0, half_at(g, b, 0));
}

static NkNode *iq4_xs(NkGraph *g, NkNode *b) {
    NkNode *scales = joined(g, fields_at(g, b, 4, 4, 4, 1), fields_at(g, b, 2, 2, 2, 1), 4);
    return scaled(g, looked_up(g, fields_at(g, b, 8, 128, 4, 16), nonlinear), 0,
                  scaled(g, scales, 32, half_at(g, b, 0)));
}

/* A byte is a fraction of 256, whose digits in base three are the values. */
static NkNode *trits_at(NkGraph *g, NkNode *b, int offset, int count, int digits) {
    NkNode *x = below(g, planes_at(g, b, offset, count, count, digits, 3), 8);
    return nk_merge_axes(g, above(g, NK_WITH(g, MUL, x, 3), 8), 1, 3);
}

static NkNode *tq1_0(NkGraph *g, NkNode *b) {
    NkNode *parts[] = {trits_at(g, b, 0, 32, 5), trits_at(g, b, 32, 16, 5),
                       trits_at(g, b, 48, 4, 4)};
    return scaled(g, nk_concat(g, parts, 3, 1), 1, half_at(g, b, 52));
}
static NkNode *tq2_0(NkGraph *g, NkNode *b) {
    return scaled(g, fields_at(g, b, 0, 64, 2, 32), 1, half_at(g, b, 64));
}

static NkNode *power_of_two(NkGraph *g, NkNode *exponent, int bias) {
    return NK_MAP(g, POW, nk_like(g, exponent, 2), NK_WITH(g, SUB, exponent, bias));
}

static NkNode *mxfp4(NkGraph *g, NkNode *b) {
    return scaled(g, looked_up(g, nibbles(g, b, 1), doubled_float4), 0,
                  power_of_two(g, fields_at(g, b, 0, 1, 8, 1), 128));
}

/* The scales are unsigned E4M3 numbers, halved, and their NaN counts as zero. */
static NkNode *nvfp4(NkGraph *g, NkNode *b) {
    NkNode *codes = fields_at(g, b, 0, 4, 8, 4), *exponent = below(g, above(g, codes, 3), 4);
    NkNode *scales = NK_MAP(g, MUL, joined(g, below(g, codes, 3), NK_WITH(g, MIN, exponent, 1), 3),
                            power_of_two(g, NK_WITH(g, MAX, exponent, 1), 11));
    scales = NK_MAP(g, SELECT, NK_WITH(g, EQUAL, codes, 127), nk_like(g, codes, 0), scales);
    return scaled(g, looked_up(g, fields_at(g, b, 4, 32, 4, 8), doubled_float4), 0, scales);
}

typedef struct Format {
    const char *name;
    NkNode *(*decode)(NkGraph *g, NkNode *blocks);
    int values, bytes;
} Format;

static const Format *format_named(NkGraph *g, const char *name) {
#define FORMAT(name, values, bytes)                                                                \
    { "gguf:" #name, name, values, bytes }
    static const Format formats[] = {
        FORMAT(q1_0, 128, 18),    FORMAT(q2_0, 64, 18),   FORMAT(q4_0, 32, 18),
        FORMAT(q4_1, 32, 20),     FORMAT(q5_0, 32, 22),   FORMAT(q5_1, 32, 24),
        FORMAT(q8_0, 32, 34),     FORMAT(q8_1, 32, 36),   FORMAT(q2_k, 256, 84),
        FORMAT(q3_k, 256, 110),   FORMAT(q4_k, 256, 144), FORMAT(q5_k, 256, 176),
        FORMAT(q6_k, 256, 210),   FORMAT(q8_k, 256, 292), FORMAT(iq4_nl, 32, 18),
        FORMAT(iq4_xs, 256, 136), FORMAT(tq1_0, 256, 54), FORMAT(tq2_0, 256, 66),
        FORMAT(mxfp4, 32, 17),    FORMAT(nvfp4, 64, 36)};
#undef FORMAT
    for (int i = 0; i < NK_COUNT(formats); i++)
        if (!strcmp(formats[i].name, name)) return &formats[i];
    NK_UNSUPPORTED(
        g, "format '%.60s' is not supported; use a GGUF format other than IQ1, IQ2 and IQ3", name);
}

NkNode *nk_onnx_dequantize_packed(NkGraph *g, NkOnnxOp *op) {
    const Format *format = format_named(g, nk_string(op, "format", ""));
    NkShape shape = nk_shape_of(g, nk_known(op, "shape", -1));
    NkElement element = nk_onnx_element(g->context, nk_int(op, "output_dtype", NK_F32));
    if (nk_in(op, 0)->element != NK_U8 || !nk_is_real(element))
        NK_INVALID(g, "it turns uint8 into floating-point numbers");
    if (!shape.rank || shape.dims[shape.rank - 1].constant % format->values)
        NK_INVALID(g, "the last size in 'shape' must be a multiple of %d", format->values);
    NkDim count = nk_dim_div(nk_elements(&shape), nk_dim(format->values));
    NkNode *blocks = NK_RESHAPE(g, nk_in(op, 0), count, nk_dim(format->bytes));
    return nk_cast(g, nk_reshape(g, format->decode(g, blocks), &shape), element);
}
