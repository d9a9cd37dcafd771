/* Functions of one input that have integer forms of their own. */
#include "import/tflite/fixed_math.h"
#include "import/tflite/operator.h"

/* Variants that are no single function. */
enum { ELU = NK_FUNCTION_COUNT, INVERSE_ROOT };

static int function_of(const NkLiteOp *op) {
    return op->variant == NK_FN_GELU && nk_lite_byte(op, 0) ? NK_FN_GELU_TANH : op->variant;
}

static NkNode *function(NkGraph *g, NkLiteOp *op) {
    NkNode *x = nk_lite_in(op, 0);
    if (op->variant == ELU) return nk_exponential_unit(g, x, 1, 1);
    if (op->variant == INVERSE_ROOT) return NK_WITH(g, POW, nk_lite_real_in(op, 0), -0.5);
    return nk_map(g, (NkFunction)function_of(op), &x, 1);
}

/* In float32 and by the C library, like the tables that these must equal. */
static float evaluate(int function, float x) {
    switch (function) {
    case NK_FN_SIGMOID: return 1 / (1 + expf(-x));
    case NK_FN_TANH: return tanhf(x);
    case NK_FN_EXP: return expf(x);
    case NK_FN_LOG: return x > 0 ? logf(x) : -INFINITY;
    case NK_FN_GELU: return x / 2 * erfcf(x * (float)-M_SQRT1_2);
    case NK_FN_GELU_TANH:
        return x / 2 * (1 + tanhf((float)sqrt(M_2_PI) * (x + 0.044715f * x * x * x)));
    case INVERSE_ROOT: return x > 0 ? 1 / sqrtf(x) : INFINITY;
    default: return x < 0 ? expm1f(x) : x;
    }
}

static NkNode *byte_table(NkGraph *g, const NkLiteOp *op) {
    const NkLiteTensor *in = nk_lite_quantized(op, 0), *out = nk_lite_quantized_result(op);
    NkIntegerRange range = nk_lite_range(op, NK_LITE_NONE);
    double *table = NK_NEW(g->context, double, 256);
    for (int i = 0, first = nk_full_range(in->element, 0).low; i < 256; i++) {
        float y = evaluate(function_of(op), in->scale * (float)(first + i - in->zero_point));
        table[i] = fmin(fmax((double)roundf(y * (1 / out->scale)) + out->zero_point, range.low),
                        range.high);
    }
    return nk_cast(g, nk_constant(g, NK_F64, &NK_SHAPE(nk_dim(256)), table), out->element);
}

/* Where a function has no value, it takes the nearer end of the output's range. */
static NkNode *interpolation_table(NkGraph *g, const NkLiteOp *op) {
    const NkLiteTensor *in = nk_lite_quantized(op, 0), *out = nk_lite_quantized_result(op);
    float low = in->scale * (float)(INT16_MIN - in->zero_point),
          high = in->scale * (float)(INT16_MAX - in->zero_point);
    float least = out->scale * INT16_MIN, most = out->scale * INT16_MAX;
    double samples[NK_LITE_SAMPLES];
    for (int i = 0; i < NK_LITE_SAMPLES; i++) {
        float step = (high - low) / NK_LITE_SEGMENTS, x = low + (float)(i >> 1) * step;
        x = i == NK_LITE_SAMPLES - 1 ? high : i % 2 ? x + step / 2 : x;
        float y = evaluate(function_of(op), x);
        samples[i] = (y == INFINITY ? most : y == -INFINITY ? least : y) * (65536 / (most - least));
    }
    return nk_lite_interpolation_table(g, samples);
}

static NkNode *integer_function(NkGraph *g, NkLiteOp *op) {
    NkNode *x = nk_lite_in(op, 0);
    if (nk_element_bytes(x->element) == 1) return nk_lookup(g, x, byte_table(g, op));
    if (x->element != NK_I16) return NULL;
    return nk_into_range(g,
                         nk_lite_interpolate(g, nk_cast(g, x, NK_I64), interpolation_table(g, op)),
                         nk_lite_range(op, NK_LITE_NONE));
}

static double logistic_at(double position) { return 65536 / (1 + exp(-position / 24)); }

/* The logistic function at steps of 1/24. Each entry is raised by half of the sag of its segment's
 * chord, and the last one saturates. */
static NkNode *logistic_table(NkGraph *g) {
    uint16_t *table = NK_NEW(g->context, uint16_t, 256);
    for (int i = 0; i < 255; i++) {
        double sag = logistic_at(i + 0.5) - (logistic_at(i) + logistic_at(i + 1)) / 2;
        table[i] = (uint16_t)round(logistic_at(i) + sag / 2);
    }
    table[255] = UINT16_MAX;
    return nk_constant(g, NK_U16, &NK_SHAPE(nk_dim(256)), table);
}

/* The input in units of 1 / (3 * 4096), by a multiplier of 15 bits. */
static NkNode *logistic_argument(NkGraph *g, const NkLiteOp *op) {
    float scale = nk_lite_quantized(op, 0)->scale, exponent = log2f(scale) + 12;
    bool is_power =
        fabsf(exponent) < 1e-3f || (op->variant == NK_FN_TANH && fabsf(exponent - 1) < 1e-3f);
    double multiplier = is_power ? ldexp(3, (int)roundf(exponent)) : scale * 4096.0 * 3;
    int shift = 0;
    for (; multiplier <= INT16_MAX / 2.0 && shift <= 30; shift++) multiplier *= 2;
    NkNode *x = NK_WITH(g, MUL, nk_lite_centred(op, 0), fmin(floor(multiplier), INT32_MAX));
    return nk_shift_half_up(g, x, nk_like(g, x, shift));
}

/* tanh(x) is 2 * logistic(2 * x) - 1, so it passes through the same table twice as fast. */
static NkNode *integer_sigmoid(NkGraph *g, NkLiteOp *op) {
    if (nk_lite_in(op, 0)->element != NK_I16) return integer_function(g, op);
    if (fabsf(log2f(nk_lite_quantized_result(op)->scale) + 15) >= 1e-3f) return NULL;
    bool is_tanh = op->variant == NK_FN_TANH;
    int bits = is_tanh ? 8 : 9;
    NkNode *x = logistic_argument(g, op), *size = NK_MAP(g, ABS, x), *table = logistic_table(g);
    NkNode *segment = NK_WITH(g, SHIFT_RIGHT, size, bits), *ends[2];
    for (int i = 0; i < 2; i++)
        ends[i] = nk_cast(
            g, nk_gather(g, table, NK_WITH(g, MIN, NK_WITH(g, ADD, segment, i), 255), 0), NK_I64);
    NkNode *y = NK_MAP(
        g, ADD, NK_WITH(g, SHIFT_LEFT, ends[0], bits),
        NK_MAP(g, MUL, NK_MAP(g, SUB, ends[1], ends[0]), NK_WITH(g, AND, size, (1 << bits) - 1)));
    if (!is_tanh)
        y = NK_MAP(g, SELECT, NK_WITH(g, LESS, segment, 255), y, nk_like(g, y, INT16_MAX << 10));
    NkNode *mirrored = NK_MAP(g, SUB, nk_like(g, y, ldexp(65536, bits) - 1), y);
    y = NK_WITH(g, SUB, NK_MAP(g, SELECT, NK_WITH(g, LESS, x, 0), mirrored, y),
                is_tanh ? 0x1p23 : 0);
    return nk_cast(g, nk_shift_half_up(g, y, nk_like(g, y, is_tanh ? 8 : 10)), NK_I16);
}

static NkNode *inverse_root_of_bytes(NkGraph *g, NkLiteOp *op) {
    enum { POINT = 20 };
    NkNode *x = NK_WITH(g, MAX, nk_lite_centred(op, 0), 0);
    NkIntegerRange range = nk_lite_range(op, NK_LITE_NONE);
    NkNode *y = nk_rescale(g, nk_like(g, x, 1), nk_shifted(g, nk_fixed_inverse_root(g, x), POINT),
                           NK_ROUND_TWICE);
    y = nk_lite_scaled(g, y,
                       ldexp(1.0 / (sqrtf(op->sources[0]->scale) * op->targets[0]->scale), -POINT));
    return nk_into_range(g, NK_MAP(g, SELECT, x, y, nk_like(g, y, INT32_MAX)), range);
}

static NkNode *integer_inverse_root(NkGraph *g, NkLiteOp *op) {
    if (nk_element_bytes(nk_lite_in(op, 0)->element) > 1) return integer_function(g, op);
    return nk_lite_tabulated(g, op, inverse_root_of_bytes);
}

/* From the input's scale to the output's. */
static float scale_ratio(const NkLiteOp *op, float factor) {
    return nk_lite_quantized(op, 0)->scale * factor / nk_lite_quantized_result(op)->scale;
}

static NkNode *relu(NkGraph *g, NkLiteOp *op) {
    return nk_lite_activate(g, nk_lite_in(op, 0), op->variant);
}

static NkNode *integer_relu(NkGraph *g, NkLiteOp *op) {
    return nk_lite_requantize(g, nk_lite_in(op, 0), nk_lite_quantized(op, 0)->zero_point,
                              &(double){scale_ratio(op, 1)}, 1, nk_lite_range(op, op->variant));
}

static NkNode *magnitude_of_integers(NkGraph *g, NkLiteOp *op) {
    NkNode *y = nk_lite_scaled(g, NK_MAP(g, ABS, nk_lite_centred(op, 0)), scale_ratio(op, 1));
    return nk_into_range(g, y, nk_lite_range(op, NK_LITE_NONE));
}

static NkNode *integer_magnitude(NkGraph *g, NkLiteOp *op) {
    return nk_lite_tabulated(g, op, magnitude_of_integers);
}

/* PRELU is the variant whose slope is an input. */
static NkNode *leaky(NkGraph *g, NkLiteOp *op) {
    NkNode *x = nk_lite_in(op, 0);
    return NK_MAP(g, LEAKY, x,
                  op->variant ? nk_lite_in(op, 1) : nk_like(g, x, nk_lite_float(op, 0)));
}

static NkNode *leak_integers(NkGraph *g, NkLiteOp *op) {
    NkNode *x = nk_lite_centred(op, 0);
    NkNode *below = op->variant ? NK_MAP(g, MUL, x, nk_lite_centred(op, 1)) : x;
    float slope = op->variant ? op->sources[1]->scale : nk_lite_float(op, 0);
    NkNode *y =
        NK_MAP(g, SELECT, NK_WITH(g, LESS, x, 0), nk_lite_scaled(g, below, scale_ratio(op, slope)),
               nk_lite_scaled(g, x, scale_ratio(op, 1)));
    return nk_into_range(g, y, nk_lite_range(op, NK_LITE_NONE));
}

static NkNode *integer_leaky(NkGraph *g, NkLiteOp *op) {
    return nk_lite_tabulated(g, op, leak_integers);
}

static NkNode *times_mantissa(NkGraph *g, NkNode *x, NkMultiplier m) {
    return nk_fixed_product(g, x, nk_like(g, x, nk_lite_short_mantissa(m)), 16);
}

/* In 16 bits throughout. The gate runs from -1 to 1 as the input runs from -3 to 3. */
static NkNode *hard_swish_of_bytes(NkGraph *g, NkLiteOp *op) {
    NkNode *x = NK_WITH(g, MUL, nk_lite_centred(op, 0), 128);
    NkMultiplier to_output = nk_multiplier(scale_ratio(op, 1.0f / 128)),
                 to_gate = nk_multiplier(op->sources[0]->scale / 128 / (3.0f / 32768));
    int early = to_gate.shift > 0 ? to_gate.shift - 1 : 0;
    NkNode *gate = times_mantissa(g, nk_fixed_shift(g, x, early, 16), to_gate);
    gate = nk_fixed_shift(g, gate, to_gate.shift - early, 16);
    gate = NK_WITH(g, SHIFT_RIGHT, NK_WITH(g, ADD, gate, 32768), 1);
    NkNode *y = NK_WITH(g, DIV, NK_MAP(g, MUL, gate, times_mantissa(g, x, to_output)), 32768);
    return nk_into_range(g, nk_fixed_shift(g, y, to_output.shift, 16),
                         nk_lite_range(op, NK_LITE_NONE));
}

static NkNode *integer_hard_swish(NkGraph *g, NkLiteOp *op) {
    if (nk_element_bytes(nk_lite_in(op, 0)->element) > 1) return NULL;
    return nk_lite_tabulated(g, op, hard_swish_of_bytes);
}

const NkLiteOperator nk_lite_activations[] = {
    {"ABS", function, NK_FN_ABS, NK_LITE_REAL, integer_magnitude},
    {"ELU", function, ELU, NK_LITE_REAL, integer_function},
    {"EXP", function, NK_FN_EXP, NK_LITE_REAL, integer_function},
    {"GELU", function, NK_FN_GELU, NK_LITE_REAL, integer_function},
    {"HARD_SWISH", function, NK_FN_HARD_SWISH, NK_LITE_REAL, integer_hard_swish},
    {"LEAKY_RELU", leaky, false, NK_LITE_REAL, integer_leaky},
    {"LOG", function, NK_FN_LOG, NK_LITE_REAL, integer_function},
    {"LOGISTIC", function, NK_FN_SIGMOID, NK_LITE_REAL, integer_sigmoid},
    {"PRELU", leaky, true, NK_LITE_REAL, leak_integers},
    {"RELU", relu, NK_LITE_RELU, NK_LITE_REAL, integer_relu},
    {"RELU6", relu, NK_LITE_RELU6, NK_LITE_REAL, integer_relu},
    {"RELU_0_TO_1", relu, NK_LITE_RELU_0_TO_1, NK_LITE_REAL, integer_relu},
    {"RELU_N1_TO_1", relu, NK_LITE_RELU_N1_TO_1, NK_LITE_REAL, integer_relu},
    {"RSQRT", function, INVERSE_ROOT, NK_LITE_REAL, integer_inverse_root},
    {"TANH", function, NK_FN_TANH, NK_LITE_REAL, integer_sigmoid},
    {0},
};
