/* Makes what is quantised to bytes come from the byte kernels, without floats on the way where its
 * inputs are bytes too. Each layer stays within one step of its definition. */
#include "passes/coded.h"

enum { MOST_DEPTH = 8, MOST_TABLE_STEPS = 64 };

/* What to quantise to, after a clamp. */
typedef struct Goal {
    NkNode *scale, *zero_point;
    NkByteCode code;
    double low, high;
} Goal;

static int32_t level_of(const Goal *goal, double real) {
    return (int32_t)fmin(fmax(rintf((float)real / goal->code.scale) + (double)goal->code.zero, 0),
                         255);
}

static NkScaling float_scaling(const Goal *goal, float scale) {
    return (NkScaling){NK_SCALE_FLOAT,
                       0,
                       0,
                       scale,
                       goal->code.zero,
                       level_of(goal, goal->low),
                       level_of(goal, goal->high)};
}

static NkNode *rounded(NkGraph *g, NkNode *x, const Goal *goal) {
    return nk_byte_round(g, nk_clamp(g, x, goal->low, goal->high), goal->scale, goal->zero_point,
                         false);
}

static NkNode *find_fixed(NkGraph *g, NkNode *x, NkByteCode *code) {
    NkCoded coded;
    return nk_find_coded(g, x, &coded) && nk_is_fixed_code(coded.scale, coded.zero_point, code)
               ? coded.bytes
               : NULL;
}

typedef struct Tabulation {
    const NkNode *key;
    NkNode *source;
    int steps;
} Tabulation;

/* x for each level of the one tensor that it depends on, or NULL. */
static NkNode *on_every_level(NkGraph *g, NkNode *x, Tabulation *t) {
    double value;
    NkByteCode code;
    if (x->element != NK_F32 || ++t->steps > MOST_TABLE_STEPS) return NULL;
    if (nk_is_uniform(x, &value)) return nk_scalar(g, NK_F32, value);
    if (x->op == NK_OP_map) {
        NkNode *inputs[3];
        for (int i = 0; i < x->input_count; i++)
            if (!(inputs[i] = on_every_level(g, x->inputs[i], t))) return NULL;
        return nk_map(g, x->function, inputs, x->input_count);
    }
    NkNode *bytes = find_fixed(g, x, &code), *levels;
    if (!bytes) return NULL;
    if (nk_is_uniform(bytes, &value)) {
        levels = nk_scalar(g, NK_F32, nk_level(bytes->element, (int32_t)value));
    } else {
        const NkNode *key = x->op == NK_OP_dequantize ? bytes : x;
        if (t->key && t->key != key) return NULL;
        t->key = key, t->source = bytes, levels = nk_cast(g, nk_iota(g, nk_dim(256)), NK_F32);
    }
    return NK_WITH(g, MUL, NK_WITH(g, SUB, levels, code.zero), code.scale);
}

static NkNode *from_table(NkGraph *g, NkNode *x, const Goal *goal) {
    Tabulation t = {0};
    NkNode *reals = on_every_level(g, x, &t);
    if (!reals || !t.source) return NULL;
    return nk_byte_table(g, t.source,
                         rounded(g, nk_broadcast(g, reals, &NK_SHAPE(nk_dim(256))), goal));
}

/* Which input of a sum or product is a constant along the channels, or -1. */
static int channel_constant(NkGraph *g, const NkNode *x) {
    for (int i = 0; i < 2 && x->uses == 1 && (nk_is_map(x, NK_FN_ADD) || nk_is_map(x, NK_FN_MUL));
         i++) {
        const NkNode *distinct = nk_unbroadcast(g, x->inputs[i]);
        if (nk_is_constant(distinct) && x->shape.rank &&
            nk_dim_equal(nk_elements(&distinct->shape), nk_size(distinct, -1)))
            return i;
    }
    return -1;
}

/* The most that a channel's products can add up to. */
static double reach_of(const NkNode *weights, int64_t channel, int32_t zero) {
    double total = 0;
    for (int64_t i = channel; i < nk_elements(&weights->shape).constant;
         i += nk_size(weights, -1).constant)
        total += fabs(nk_real_at(weights, i) - zero);
    return 255 * total;
}

typedef enum Fit { NO_FIT, FITS, FITS_WITHOUT_WEIGHTS } Fit;

/* Makes a channel give (sum * gain + offset) steps. A whole bias may be too coarse for that, or too
 * large; but then the channel is usually dead, and gives one level whatever its sums. */
static Fit rescale_channel(const NkNode *product, int32_t *columns, int64_t channel, double gain,
                           double offset) {
    const NkScaling *scaling = &product->attributes.bytes.scaling;
    const int64_t count = nk_size(product, -1).constant;
    int32_t *column = columns + channel;
    offset += column[NK_ROW_BIAS * count] * gain;
    double bias = rint(offset / gain), reach = 0;
    Fit fit = FITS;
    if (!(fabs(bias) < 0x1p24 && fabs(gain) < 0.5)) {
        reach = reach_of(product->inputs[1], channel, column[NK_ROW_WEIGHT_ZERO * count]);
        bias = fmin(fmax(bias, reach - INT32_MAX), INT32_MAX - reach);
    }
    if (!(fabs(bias * gain - offset) <= 0.25 && fabs(gain) < 0x1p64)) {
        const double low = scaling->low - scaling->zero, high = scaling->high - scaling->zero,
                     sway = reach * fabs(gain);
        if (!(sway <= 0.25 || offset + sway <= low || offset - sway >= high) || isnan(offset))
            return NO_FIT;
        fit = FITS_WITHOUT_WEIGHTS, gain = 0.5, bias = 2 * rint(fmin(fmax(offset, low), high));
        column[NK_ROW_WEIGHT_ZERO * count] = 0;
    }
    column[NK_ROW_BIAS * count] = (int32_t)bias;
    column[NK_ROW_MULTIPLIER * count] = (int32_t)nk_float_bits((float)gain);
    return fit;
}

static NkNode *from_product(NkGraph *g, NkNode *x, const Goal *goal) {
    const NkNode *steps[MOST_DEPTH], *constants[MOST_DEPTH];
    int depth = 0;
    for (int side; depth < MOST_DEPTH && (side = channel_constant(g, x)) >= 0; x = x->inputs[!side])
        steps[depth] = x, constants[depth++] = nk_unbroadcast(g, x->inputs[side]);
    if (nk_product_in(x, NK_F32) != x) return NULL;
    const int64_t count = nk_size(x, -1).constant;
    int32_t *columns;
    bool *live = NK_NEW(g->context, bool, count), all_live = true;
    NkNode *product =
        nk_rescaled_product(g, x, goal->zero_point->element, float_scaling(goal, 0), &columns);
    for (int64_t c = 0; c < count; c++) {
        double gain = nk_float_from_bits((uint32_t)columns[NK_ROW_MULTIPLIER * count + c]),
               offset = 0;
        for (int i = depth - 1; i >= 0; i--) {
            double value = nk_real_at(constants[i], c % nk_size(constants[i], -1).constant);
            if (steps[i]->function == NK_FN_ADD)
                offset += value;
            else
                gain *= value, offset *= value;
        }
        const Fit fit = rescale_channel(product, columns, c, gain / goal->code.scale,
                                        offset / goal->code.scale);
        if (!fit) return NULL;
        all_live &= live[c] = fit == FITS;
    }
    if (!all_live)
        product->inputs[1] =
            NK_MAP(g, MUL, x->inputs[1],
                   nk_cast(g, nk_constant(g, NK_BOOL, &NK_SHAPE(nk_dim(count)), live), NK_I8));
    return nk_finish(g, product);
}

/* Terms get as many fraction bits as their sum has room for. A plain shift rounds ties up, which
 * matters only where the scales are short binary fractions. */
static bool weigh_terms(NkCombination *c, const NkByteCode *codes, const Goal *goal) {
    enum { MOST_BITS = 21, LEAST_BITS = 12, SHORT_BITS = 10 };
    int exponent;
    frexp((double)fmaxf(codes[0].scale, codes[1].scale) / goal->code.scale, &exponent);
    const int bits = MOST_BITS - (int)nk_max(exponent, 0);
    if (bits < LEAST_BITS) return false;
    for (int i = 0; i < 2; i++)
        c->mantissas[i] = (int32_t)rint(ldexp((double)codes[i].scale / goal->code.scale, bits));
    c->scaling = float_scaling(goal, ldexpf(1, -bits));
    if ((c->mantissas[0] | c->mantissas[1]) % (1 << (bits - SHORT_BITS)))
        c->scaling = (NkScaling){NK_SCALE_SHIFT, (2 * goal->code.zero + 1) << (bits - 1), -bits,
                                 .low = c->scaling.low, .high = c->scaling.high};
    return true;
}

static NkNode *from_pair(NkGraph *g, const NkNode *x, const Goal *goal) {
    NkByteCode codes[2];
    NkNode *terms[2];
    NkCombination c = {.function = x->function};
    if (!nk_is_map(x, NK_FN_ADD) && !nk_is_map(x, NK_FN_SUB) && !nk_is_map(x, NK_FN_MUL))
        return NULL;
    for (int i = 0; i < 2; i++) {
        if (!(terms[i] = find_fixed(g, x->inputs[i], &codes[i]))) return NULL;
        c.zeros[i] = codes[i].zero;
    }
    c.scaling = float_scaling(
        goal, (float)fmin((double)codes[0].scale * codes[1].scale / goal->code.scale, 256));
    if (x->function != NK_FN_MUL && !weigh_terms(&c, codes, goal)) return NULL;
    return nk_byte_map(g, terms[0], terms[1], goal->zero_point->element, c);
}

static NkNode *from_mean(NkGraph *g, const NkNode *x, const Goal *goal) {
    NkByteCode code;
    bool is_mean = x->op == NK_OP_reduce
                       ? x->attributes.lines.reduction == NK_REDUCE_MEAN
                       : x->op == NK_OP_pool && x->attributes.window.pooling != NK_POOL_MAX;
    NkNode *bytes = is_mean ? find_fixed(g, x->inputs[0], &code) : NULL;
    if (!bytes || !isfinite(code.scale / goal->code.scale)) return NULL;
    NkByteLayer layer = {.input_zero = code.zero,
                         .scaling = float_scaling(goal, code.scale / goal->code.scale)};
    if (x->op == NK_OP_reduce)
        return nk_byte_mean(g, bytes, (unsigned)x->attributes.lines.axes, goal->zero_point->element,
                            layer);
    layer.window = x->attributes.window;
    return nk_byte_pool(g, bytes, goal->zero_point->element, &x->shape, layer);
}

static NkNode *bytes_for(NkGraph *g, NkNode *x, Goal goal, int depth) {
    NkNode *y = from_table(g, x, &goal);
    double low, high;
    if (y || !depth || x->uses > 1) return y ? y : rounded(g, x, &goal);
    if (nk_is_map(x, NK_FN_CLAMP) && nk_is_uniform(x->inputs[1], &low) &&
        nk_is_uniform(x->inputs[2], &high) && fmax(low, goal.low) <= fmin(high, goal.high) &&
        !isnan(low) && !isnan(high)) {
        goal.low = fmax(low, goal.low), goal.high = fmin(high, goal.high);
        return bytes_for(g, x->inputs[0], goal, depth - 1);
    }
    if (nk_is_permuted(x) || x->op == NK_OP_reshape)
        return nk_seen_as(g, bytes_for(g, x->inputs[0], goal, depth - 1), x);
    if (x->op == NK_OP_concat) {
        NkNode **parts = NK_NEW(g->context, NkNode *, x->input_count);
        for (int i = 0; i < x->input_count; i++)
            parts[i] = bytes_for(g, x->inputs[i], goal, depth - 1);
        return nk_concat(g, parts, x->input_count, x->index);
    }
    if ((y = from_product(g, x, &goal)) || (y = from_pair(g, x, &goal)) ||
        (y = from_mean(g, x, &goal)))
        return y;
    return rounded(g, x, &goal);
}

static NkNode *absorb(NkGraph *g, NkNode *node, void *state) {
    (void)state;
    if (node->op != NK_OP_quantize || !nk_is_byte(node->element)) return NULL;
    NkNode *x = node->inputs[0], *scale = node->inputs[1], *zero_point = node->inputs[2];
    if (x->element != NK_F32 || scale->element != NK_F32 ||
        !nk_dim_is(nk_elements(&scale->shape), 1) || !nk_dim_is(nk_elements(&zero_point->shape), 1))
        return NULL;
    Goal goal = {scale, zero_point, .low = -INFINITY, .high = INFINITY};
    NkNode *bytes =
        node->index == NK_ROUND_HALF_EVEN && nk_is_fixed_code(scale, zero_point, &goal.code)
            ? bytes_for(g, x, goal, MOST_DEPTH)
            : nk_byte_round(g, x, scale, zero_point, node->index == NK_ROUND_HALF_AWAY);
    return nk_annotate(g, bytes, (NkQuantization){scale, zero_point, 0, 0});
}

void nk_absorb_quantize(NkGraph *g) { nk_rewrite(g, absorb, NULL); }
