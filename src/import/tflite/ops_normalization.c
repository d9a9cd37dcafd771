/* Softmax and other normalisations along the last axis. */
#include "graph/bytes.h"
#include "import/tflite/fixed_math.h"
#include "import/tflite/operator.h"

/* The whole bits of a difference from the maximum, and of a sum of exponentials. */
enum { DIFFERENCE_BITS = 5, SUM_BITS = 12 };

static unsigned last_axis(NkGraph *g, const NkNode *x) {
    return 1u << nk_axis(g, -1, x->shape.rank);
}
static NkNode *total(NkGraph *g, NkNode *x) {
    return nk_reduce_axes(g, x, NK_REDUCE_SUM, last_axis(g, x));
}

/* LOG_SOFTMAX is the variant, and has no beta. */
static float beta_of(const NkLiteOp *op) { return op->variant ? 1 : nk_lite_float(op, 0); }

static NkNode *softmax(NkGraph *g, NkLiteOp *op) {
    NkNode *x = NK_WITH(g, MUL, nk_lite_real_in(op, 0), beta_of(op));
    return nk_softmax(g, x, (NkLines){.axes = (int32_t)last_axis(g, x), .logarithm = op->variant});
}

static NkNode *below_maximum(NkGraph *g, NkNode *x) {
    NkNode *largest = nk_reduce_axes(g, x, NK_REDUCE_MAX, last_axis(g, x));
    return NK_MAP(g, SUB, nk_cast(g, largest, NK_I64), nk_cast(g, x, NK_I64));
}

/* Bytes lie at most 255 steps below their maximum, so functions of that are tables. */
typedef struct Exponentials {
    NkNode *argument_table, *power_table;
    NkMultiplier multiplier; /* from steps to arguments */
    double reach;            /* more steps than this count as nothing */
} Exponentials;

static Exponentials exponentials(NkGraph *g, const NkLiteOp *op) {
    Exponentials e;
    double real =
        ldexp((double)beta_of(op) * nk_lite_quantized(op, 0)->scale, 31 - DIFFERENCE_BITS);
    if (!(real >= 0)) NK_INVALID(g, "beta must not be negative");
    e.multiplier = nk_multiplier(real);
    e.reach = floor(ldexp((1 << DIFFERENCE_BITS) - 1, 31 - DIFFERENCE_BITS - e.multiplier.shift));
    NkNode *all = nk_iota(g, nk_dim(256));
    e.argument_table = nk_lite_scaled(g, NK_MAP(g, NEG, all), real);
    NkNode *table =
        NK_MAP(g, MUL, nk_fixed_exp(g, e.argument_table, (NkFixed){32, DIFFERENCE_BITS}),
               NK_WITH(g, LESS_EQUAL, all, fmin(e.reach, 255)));
    e.power_table = nk_cast(g, table, NK_I32);
    return e;
}

/* The result spans its type, whatever scale it declares. */
static NkNode *softmax_of_bytes(NkGraph *g, const NkLiteOp *op) {
    if (!nk_lite_in(op, 0)->shape.rank) NK_INVALID(g, "its input must have an axis");
    return nk_byte_softmax(g, op->inputs[0], op->targets[0]->element,
                           exponentials(g, op).power_table);
}

/* A table of a function from `low` to `high`, whose results span -1 to 1. */
static NkNode *table_of(NkGraph *g, double (*function)(double), double low, double high) {
    double samples[NK_LITE_SAMPLES];
    for (int i = 0; i < NK_LITE_SAMPLES; i++)
        samples[i] = function(low + (high - low) * i / (NK_LITE_SAMPLES - 1)) * 32768;
    return nk_lite_interpolation_table(g, samples);
}

static double reciprocal(double x) { return 1 / x; }

static NkNode *softmax_of_words(NkGraph *g, const NkLiteOp *op) {
    double real = nk_lite_quantized(op, 0)->scale * beta_of(op) / (10.0 / UINT16_MAX);
    NkNode *x = nk_lite_scaled(g, NK_MAP(g, NEG, below_maximum(g, nk_lite_in(op, 0))), real);
    NkNode *powers = nk_lite_interpolate(g, nk_saturate_bits(g, NK_WITH(g, ADD, x, INT16_MAX), 16),
                                         table_of(g, exp, -10, 0));
    NkNode *sum = NK_WITH(g, MIN, total(g, powers), INT32_MAX), *zeros = nk_leading_zeros(g, sum);
    // Normalised, the sum lies from 1 to 2, which the second table spans.
    sum = nk_shift_half_up(g, NK_MAP(g, SHIFT_LEFT, sum, zeros), nk_like(g, sum, 15));
    NkNode *share = nk_lite_interpolate(g, nk_saturate_bits(g, NK_WITH(g, SUB, sum, 3 << 15), 16),
                                        table_of(g, reciprocal, 1, 2));
    NkNode *y = nk_shift_half_up(g, NK_MAP(g, MUL, powers, share),
                                 NK_MAP(g, SUB, nk_like(g, zeros, 31), zeros));
    return nk_into_range(g, y, (NkIntegerRange){NK_I16, 0, 0, INT16_MAX});
}

static NkNode *integer_softmax(NkGraph *g, NkLiteOp *op) {
    NkElement in = nk_lite_quantized(op, 0)->element, out = nk_lite_quantized_result(op)->element;
    if (nk_is_byte(in) && (nk_is_byte(out) || out == NK_I16)) return softmax_of_bytes(g, op);
    return in == NK_I16 && out == NK_I16 ? softmax_of_words(g, op) : NULL;
}

/* The result has four whole bits, and zero is the top of its type. */
static NkNode *integer_log_softmax(NkGraph *g, NkLiteOp *op) {
    NkIntegerRange range = nk_lite_range(op, NK_LITE_NONE);
    if (nk_element_bytes(nk_lite_in(op, 0)->element) > 1 || nk_element_bytes(range.element) > 1)
        return NULL;
    Exponentials e = exponentials(g, op);
    NkNode *steps = below_maximum(g, op->inputs[0]);
    NkNode *powers = nk_cast(g, nk_gather(g, e.power_table, steps, 0), NK_I64);
    NkNode *sum = total(g, nk_shift_half_up(g, powers, nk_like(g, powers, SUM_BITS)));
    NkNode *y = nk_cast(g, nk_gather(g, nk_cast(g, e.argument_table, NK_I32), steps, 0), NK_I64);
    y = NK_MAP(g, SUB, y,
               nk_fixed_log(g, NK_WITH(g, MIN, sum, INT32_MAX), SUM_BITS, DIFFERENCE_BITS));
    y = nk_fixed_shift(g, y, DIFFERENCE_BITS + 4 - 31, 32);
    y = NK_MAP(g, SELECT, NK_WITH(g, LESS_EQUAL, steps, fmin(e.reach, 255)), y,
               nk_like(g, y, INT32_MIN));
    range.zero_point = range.high;
    return nk_into_range(g, y, range);
}

static NkNode *l2_normalize(NkGraph *g, NkLiteOp *op) {
    NkNode *x = nk_lite_real_in(op, 0), *norm = NK_MAP(g, SQRT, total(g, NK_MAP(g, MUL, x, x)));
    return nk_lite_activate(g, NK_MAP(g, DIV, x, NK_WITH(g, MAX, norm, 1e-6)), nk_lite_byte(op, 0));
}

/* The result has a scale of 1/128. For uint8 that factor comes first, which changes the rounding.
 */
static NkNode *integer_l2_normalize(NkGraph *g, NkLiteOp *op) {
    if (nk_element_bytes(nk_lite_in(op, 0)->element) > 1) return NULL;
    NkNode *x = nk_lite_centred(op, 0), *squares = total(g, NK_MAP(g, MUL, x, x));
    NkMultipliers inverse = nk_fixed_inverse_root(g, NK_WITH(g, MIN, squares, INT32_MAX));
    int early = op->inputs[0]->element == NK_U8 ? 7 : 0;
    x = nk_rescale(g, NK_WITH(g, MUL, x, 1 << early), nk_shifted(g, inverse, 7 - early),
                   NK_ROUND_TWICE);
    return nk_into_range(g, x, nk_lite_range(op, nk_lite_byte(op, 0)));
}

static NkNode *local_response(NkGraph *g, NkLiteOp *op) {
    NkLocalResponse response = {2 * (int64_t)nk_lite_int(op, 0) + 1, nk_lite_float(op, 1),
                                nk_lite_float(op, 2), nk_lite_float(op, 3)};
    NkNode *x = nk_lite_real_in(op, 0);
    return nk_local_response(g, x, x->shape.rank - 1, response);
}

const NkLiteOperator nk_lite_normalization[] = {
    {"L2_NORMALIZATION", l2_normalize, 0, NK_LITE_REAL, integer_l2_normalize},
    {"LOCAL_RESPONSE_NORMALIZATION", local_response, .domain = NK_LITE_REAL},
    {"LOG_SOFTMAX", softmax, true, NK_LITE_REAL, integer_log_softmax},
    {"SOFTMAX", softmax, false, NK_LITE_REAL, integer_softmax},
    {0},
};
