/* Gives integer layers on bytes to the kernels that compute the same bits quickly. */
#include "graph/bytes.h"
#include "passes/passes.h"

static NkScaling fixed_scaling(NkIntegerRange range, NkMultiplier by) {
    return (NkScaling){NK_SCALE_FIXED,
                       by.mantissa,
                       by.shift,
                       0,
                       nk_level(range.element, range.zero_point),
                       nk_level(range.element, range.low),
                       nk_level(range.element, range.high)};
}

static bool is_level(NkElement element, int32_t value) {
    return (uint32_t)nk_level(element, value) < 256;
}

static bool gives_levels(const NkRescaling *r) {
    NkIntegerRange range = r->output;
    return r->rounding == NK_ROUND_TWICE && nk_is_byte(range.element) && range.low <= range.high &&
           is_level(range.element, range.zero_point);
}

static int32_t integer_at(const NkNode *constant, int64_t position) {
    return (int32_t)nk_constant_at(constant, position % nk_elements(&constant->shape).constant)
        .integer;
}

static NkNode *requantize_product(NkGraph *g, const NkNode *node, const NkNode *product) {
    const NkNode *mantissas = node->inputs[1], *shifts = node->inputs[2];
    const int64_t count = nk_size(product, -1).constant;
    int32_t *columns;
    NkNode *layer =
        nk_rescaled_product(g, product, node->element,
                            fixed_scaling(node->rescaling->output, (NkMultiplier){0}), &columns);
    for (int64_t i = 0; i < count; i++) {
        columns[NK_ROW_MULTIPLIER * count + i] = integer_at(mantissas, i);
        columns[NK_ROW_SHIFT * count + i] = integer_at(shifts, i);
    }
    return nk_with_product(g, node->inputs[0], nk_finish(g, layer));
}

/* The sum of some bytes, less their zeros. */
static NkNode *requantize_sum(NkGraph *g, const NkNode *node, NkMultiplier by) {
    const NkNode *sum = node->inputs[0];
    double zeros = 0;
    if (nk_is_map(sum, NK_FN_SUB) && nk_is_uniform(sum->inputs[1], &zeros)) sum = sum->inputs[0];
    if (sum->op != NK_OP_reduce || sum->attributes.lines.reduction != NK_REDUCE_SUM ||
        sum->element != NK_I32 || sum->inputs[0]->op != NK_OP_cast)
        return NULL;
    NkNode *x = sum->inputs[0]->inputs[0];
    NkDim count = nk_dim(1);
    for (int i = 0; i < x->shape.rank; i++)
        if (sum->attributes.lines.axes >> i & 1) count = nk_dim_mul(count, nk_size(x, i));
    double zero = zeros / (double)count.constant;
    if (!nk_is_byte(x->element) || count.sum || zero != floor(zero) || fabs(zero) > 255 ||
        !is_level(x->element, (int32_t)zero))
        return NULL;
    return nk_byte_mean(g, x, (unsigned)sum->attributes.lines.axes, node->element,
                        (NkByteLayer){.input_zero = nk_level(x->element, (int32_t)zero),
                                      .scaling = fixed_scaling(node->rescaling->output, by)});
}

static bool keeps_channels(const NkNode *x, const NkNode *product) {
    if (x == product) return true;
    return x->inputs[0] == product && nk_dim_equal(nk_size(x, -1), nk_size(product, -1)) &&
           (x->op == NK_OP_reshape || x->view->axis[x->shape.rank - 1] == NK_CHANNELS);
}

static NkNode *requantize(NkGraph *g, NkNode *node) {
    NkNode *x = node->inputs[0], *mantissas = node->inputs[1], *shifts = node->inputs[2];
    if (!nk_is_constant(mantissas) || !nk_is_constant(shifts) || mantissas->shape.rank > 1)
        return NULL;
    const bool is_single = nk_dim_is(nk_elements(&mantissas->shape), 1);
    if (nk_is_byte(x->element) && nk_is_byte(node->element) && is_single) {
        NkNode *on_every_byte = nk_clone(g, node, 0);
        on_every_byte->inputs[0] = nk_every_byte(g, x->element);
        return nk_byte_table(g, x, nk_expand_integer(g, on_every_byte));
    }
    if (!gives_levels(node->rescaling) || node->rescaling->input_zero_points[0]) return NULL;
    for (int64_t i = 0; i < nk_elements(&mantissas->shape).constant; i++)
        if (integer_at(mantissas, i) < 0) return NULL;
    const NkNode *product = nk_product_in(x, NK_I32);
    if (product && (is_single || keeps_channels(x, product)))
        return requantize_product(g, node, product);
    return is_single ? requantize_sum(
                           g, node, (NkMultiplier){integer_at(mantissas, 0), integer_at(shifts, 0)})
                     : NULL;
}

static NkNode *combine(NkGraph *g, const NkNode *node) {
    const NkRescaling *r = node->rescaling;
    NkCombination c = {node->function, .scaling = fixed_scaling(r->output, r->multiplier)};
    bool suits = gives_levels(r) && r->multiplier.mantissa >= 0 &&
                 (node->function == NK_FN_MUL || r->headroom == NK_HEADROOM);
    for (int i = 0; i < 2; i++) {
        NkElement element = node->inputs[i]->element;
        c.zeros[i] = nk_level(element, r->input_zero_points[i]);
        c.mantissas[i] = r->input_multipliers[i].mantissa,
        c.shifts[i] = r->input_multipliers[i].shift;
        suits &= nk_is_byte(element) && is_level(element, r->input_zero_points[i]) &&
                 c.mantissas[i] >= 0 && c.shifts[i] <= 0;
    }
    return suits ? nk_byte_map(g, node->inputs[0], node->inputs[1], node->element, c) : NULL;
}

static NkNode *pool(NkGraph *g, const NkNode *node, NkNode *x) {
    const int32_t zero = nk_level(x->element, 0);
    if (!nk_is_byte(x->element)) return NULL;
    return nk_byte_pool(
        g, x, x->element, &node->shape,
        (NkByteLayer){node->attributes.window, zero, .scaling = {.zero = zero, .high = 255}});
}

/* Sums can become floats in their product, and a maximum of bytes needs no floats. */
static NkNode *cast(NkGraph *g, const NkNode *node) {
    NkNode *x = node->inputs[0], *product = nk_product_in(x, NK_I32);
    if (product && node->element == NK_F32) {
        const int64_t count = nk_size(product, -1).constant;
        int32_t *columns;
        product = nk_rescaled_product(g, product, NK_F32, (NkScaling){0}, &columns);
        for (int64_t i = 0; i < count; i++)
            columns[NK_ROW_MULTIPLIER * count + i] = (int32_t)nk_float_bits(1);
        return nk_with_product(g, x, nk_finish(g, product));
    }
    bool is_maximum = x->op == NK_OP_pool && x->attributes.window.pooling == NK_POOL_MAX &&
                      x->inputs[0]->op == NK_OP_cast &&
                      x->inputs[0]->inputs[0]->element == node->element;
    return is_maximum ? pool(g, x, x->inputs[0]->inputs[0]) : NULL;
}

/* A function of one tensor and some numbers. */
static NkNode *tabulate(NkGraph *g, const NkNode *map) {
    enum { WORTH_A_TABLE = 256 };
    NkNode *x = NULL, *inputs[3];
    double value;
    if (!nk_is_byte(map->element) || nk_dim_range(nk_elements(&map->shape)).high < WORTH_A_TABLE)
        return NULL;
    for (int i = 0; i < map->input_count; i++) {
        bool is_number = nk_is_uniform(map->inputs[i], &value);
        if (!is_number && x && x != map->inputs[i]) return NULL;
        if (!is_number) x = map->inputs[i];
        inputs[i] = is_number ? nk_like(g, map, value) : nk_every_byte(g, map->element);
    }
    return x ? nk_byte_table(g, x, nk_map(g, map->function, inputs, map->input_count)) : NULL;
}

static NkNode *use_kernel(NkGraph *g, NkNode *node, void *state) {
    NkNode **in = node->inputs;
    (void)state;
    switch (node->op) {
    case NK_OP_integer_conv:
    case NK_OP_integer_conv_transpose:
    case NK_OP_integer_matmul:
        return nk_byte_product(g, node->op, (NkIntegerOperands){in[0], in[1], in[2], in[3], in[4]},
                               node->attributes.window, &node->shape);
    case NK_OP_requantize: return requantize(g, node);
    case NK_OP_integer_map: return combine(g, node);
    case NK_OP_integer_pool: return pool(g, node, in[0]);
    case NK_OP_lookup: return nk_is_byte(node->element) ? nk_byte_table(g, in[0], in[1]) : NULL;
    case NK_OP_cast: return cast(g, node);
    case NK_OP_map: return tabulate(g, node);
    default: return NULL;
    }
}

void nk_use_byte_kernels(NkGraph *g) { nk_rewrite(g, use_kernel, NULL); }
