/* Scales and zero points, and the steps that quantised operators share. Multipliers are computed in
 * the same precision as in TensorFlow's kernels, since their last bits reach the results. */
#include "import/tflite/operator.h"

NkNode *nk_lite_scales(NkGraph *g, const NkLiteTensor *t) {
    if (!t->scales.count) NK_INVALID(g, "tensor '%s' has no scale", t->name);
    float *scales = NK_NEW(g->context, float, t->scales.count);
    for (int i = 0; i < t->scales.count; i++) scales[i] = nk_flat_float_at(t->scales, i);
    return nk_constant(g, NK_F32, &NK_SHAPE(nk_dim(t->scales.count)), scales);
}

static NkQuantization parameters_of(NkGraph *g, const NkLiteTensor *t, const NkNode *x) {
    enum { QUANTIZATION = 4, AXIS = 6 };
    int count = t->scales.count;
    NkNode *scales = nk_lite_scales(g, t);
    int64_t *zeros = NK_NEW(g->context, int64_t, count);
    for (int i = 0; i < count; i++)
        zeros[i] = i < t->zero_points.count ? nk_flat_integer_at(t->zero_points, i) : t->zero_point;
    // Some converters give a vector the axis of the filter that it goes with.
    int64_t given = nk_flat_integer(nk_flat_table(t->table, QUANTIZATION), AXIS, 4, 0);
    int axis = count == 1 || x->shape.rank == 1 ? 0 : nk_axis(g, given, x->shape.rank);
    if (count > 1) nk_require_equal(g, nk_dim(count), nk_size(x, axis), "the number of scales");
    return (NkQuantization){
        scales, nk_cast(g, nk_constant(g, NK_I64, &scales->shape, zeros), t->element), axis, 0};
}

NkNode *nk_lite_dequantize(NkGraph *g, const NkLiteTensor *t, NkNode *x) {
    return nk_dequantize(g, nk_annotate(g, x, parameters_of(g, t, x)));
}

NkNode *nk_lite_quantize(NkGraph *g, const NkLiteTensor *t, NkNode *x) {
    return nk_quantize(g, x, parameters_of(g, t, x), NK_ROUND_HALF_AWAY);
}

static const NkLiteTensor *with_one_scale(NkGraph *g, const NkLiteTensor *t) {
    if (t->scales.count != 1 || t->scale == 0 || nk_element_bytes(t->element) > 4)
        NK_INVALID(g, "tensor '%s' must hold quantised integers with one scale", t->name);
    return t;
}

const NkLiteTensor *nk_lite_quantized(const NkLiteOp *op, int index) {
    return with_one_scale(op->g, nk_lite_source(op, index));
}

const NkLiteTensor *nk_lite_quantized_result(const NkLiteOp *op) {
    return with_one_scale(op->g, nk_lite_target(op, 0));
}

NkNode *nk_lite_centred(const NkLiteOp *op, int index) {
    return nk_centred(op->g, nk_lite_in(op, index), nk_lite_quantized(op, index)->zero_point);
}

NkNode *nk_lite_scaled(NkGraph *g, NkNode *x, double real) {
    return nk_rescale(g, x, nk_multipliers(g, (NkMultiplier[]){nk_multiplier(real)}, 1),
                      NK_ROUND_TWICE);
}

int32_t nk_lite_short_mantissa(NkMultiplier m) {
    return (int32_t)nk_size_min(((int64_t)m.mantissa + (1 << 15)) >> 16, INT16_MAX);
}

static NkMultiplier shortened(NkMultiplier m) {
    return (NkMultiplier){nk_lite_short_mantissa(m), (int32_t)nk_size_min(m.shift + 16, 30)};
}

NkNode *nk_lite_requantize(NkGraph *g, NkNode *x, int32_t zero_point, const double *reals,
                           int count, NkIntegerRange range) {
    bool is_wide = x->element == NK_I64;
    NkMultiplier *each = NK_NEW(g->context, NkMultiplier, count);
    for (int i = 0; i < count; i++)
        each[i] = is_wide ? shortened(nk_multiplier(reals[i])) : nk_multiplier(reals[i]);
    return nk_requantize(g, x, zero_point, nk_multipliers(g, each, count),
                         is_wide ? NK_ROUND_ONCE : NK_ROUND_TWICE, range);
}

NkNode *nk_lite_tabulated(NkGraph *g, NkLiteOp *op, NkLiteImport import) {
    NkNode *x = nk_lite_in(op, 0);
    if (nk_element_bytes(x->element) > 1) return import(g, op);
    NkLiteOp on_every_byte = *op;
    on_every_byte.inputs = (NkNode *[]){nk_every_byte(g, x->element)},
    on_every_byte.input_count = 1;
    return nk_lookup(g, x, import(g, &on_every_byte));
}

enum { SEGMENT_BITS = 7 };

NkNode *nk_lite_interpolate(NkGraph *g, NkNode *x, NkNode *table) {
    NkNode *segment =
        NK_WITH(g, ADD, NK_WITH(g, SHIFT_RIGHT, x, SEGMENT_BITS), NK_LITE_SEGMENTS / 2.0);
    NkNode *start = nk_gather(g, table, segment, 0),
           *rise = NK_MAP(g, SUB, nk_gather(g, table, NK_WITH(g, ADD, segment, 1), 0), start);
    NkNode *part =
        NK_MAP(g, MUL, nk_cast(g, rise, NK_I64), NK_WITH(g, AND, x, (1 << SEGMENT_BITS) - 1));
    return NK_MAP(g, ADD, nk_cast(g, start, NK_I64),
                  nk_shift_half_up(g, part, nk_like(g, part, SEGMENT_BITS)));
}

/* Each entry gives up some of its own accuracy, to halve the error in the middle of its segment. */
NkNode *nk_lite_interpolation_table(NkGraph *g, const double samples[NK_LITE_SAMPLES]) {
    int16_t *table = NK_NEW(g->context, int16_t, NK_LITE_SEGMENTS + 1);
    for (int i = 0; i <= NK_LITE_SEGMENTS; i++) {
        const double *at = samples + 2 * i;
        double entry = round(at[0]);
        if (i < NK_LITE_SEGMENTS) entry -= round((round((entry + at[2]) / 2) - round(at[1])) / 2);
        table[i] = (int16_t)fmin(fmax(entry, INT16_MIN), INT16_MAX);
    }
    return nk_constant(g, NK_I16, &NK_SHAPE(nk_dim(NK_LITE_SEGMENTS + 1)), table);
}
