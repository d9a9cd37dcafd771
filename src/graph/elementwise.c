/* Casts and elementwise functions. */
#include "graph/builder.h"

static bool is_comparison(const NkNode *x) {
    return x->op == NK_OP_map && nk_is_comparison(x->function);
}

/* The float32 value that a half-precision result was narrowed from, seen through any views of it.
 * Using that keeps a chain of such operators in float32, where it fuses and loses less. */
static NkNode *before_narrowing(NkGraph *g, const NkNode *x, int depth) {
    if (x->op == NK_OP_cast) return x->inputs[0]->element == NK_F32 ? x->inputs[0] : NULL;
    NkNode *wide = depth && nk_is_alias(x) ? before_narrowing(g, x->inputs[0], depth - 1) : NULL;
    return wide ? nk_seen_as(g, wide, x) : NULL;
}

NkNode *nk_cast_exactly(NkGraph *g, NkNode *x, NkElement element) {
    NkNode *result = nk_cast(g, x, element);
    bool narrows = result != x && (element == NK_F16 || element == NK_BF16);
    return narrows ? nk_bitcast(g, result, element) : result; // which hides the wide value
}

NkNode *nk_cast(NkGraph *g, NkNode *x, NkElement element) {
    if (x->element == element) return x;
    NkNode *wide = element == NK_F32 && (x->element == NK_F16 || x->element == NK_BF16)
                       ? before_narrowing(g, x, 4)
                       : NULL;
    if (wide) return wide;
    NkNode *source = x->op == NK_OP_cast ? x->inputs[0] : NULL;
    if (source && x->element == NK_BOOL && is_comparison(source))
        return nk_cast(g, source, element);
    const NkDim *values = x->op == NK_OP_dims ? nk_known_values(g, x) : NULL;
    if (values && (element == NK_I64 || element == NK_I32))
        return nk_dims(g, element, &x->shape, values);
    if (values && element == NK_BOOL) {
        NkNode *truth = NK_MAP(g, SELECT, x, nk_like(g, x, 1), nk_like(g, x, 0));
        return nk_dims(g, element, &x->shape, nk_known_values(g, truth));
    }
    NkNode *narrow = nk_unbroadcast(g, x);
    return nk_broadcast(
        g, nk_finish(g, nk_node(g, NK_OP_cast, element, &narrow->shape, &narrow, 1)), &x->shape);
}

NkNode *nk_saturate_to(NkGraph *g, NkNode *x, NkElement element) {
    NkFormat format = nk_element_format(element);
    bool real = nk_is_real(element);
    double high = real ? nk_widen(nk_largest_finite_bits(format), format)
                       : ldexp(1, format.bits - format.is_signed) - 1;
    double low = format.is_signed ? -high - !real : real ? nk_widen(0, format) : 0;
    // Float32 would flush the smallest power of two that float8_e8m0 holds.
    NkElement wide =
        x->element == NK_F64 || element == NK_F8E8M0 || format.bits > 16 ? NK_F64 : NK_F32;
    return nk_cast(g, nk_clamp(g, nk_cast(g, x, wide), low, high), element);
}

NkNode *nk_bitcast(NkGraph *g, NkNode *x, NkElement element) {
    if (nk_element_bytes(element) != nk_element_bytes(x->element))
        NK_INVALID(g, "%s and %s differ in size", nk_element_name(x->element),
                   nk_element_name(element));
    NkNode *node =
        nk_is_constant(x) ? nk_clone(g, x, 0) : nk_node(g, NK_OP_retype, element, &x->shape, &x, 1);
    node->element = element;
    return nk_finish(g, node);
}

NkNode *nk_labelled(NkGraph *g, NkNode *x, NkLabels labels) {
    NkNode *node = nk_bitcast(g, x, x->element);
    node->labels = nk_duplicate(g->context, &labels, sizeof labels);
    return node;
}

static NkNode *simplify_power(NkGraph *g, NkNode *x, double exponent) {
    if (exponent == 1) return x;
    if (exponent == 2) return NK_MAP(g, MUL, x, x);
    if (exponent == 3 || exponent == 4)
        return NK_MAP(g, MUL, simplify_power(g, x, 2), simplify_power(g, x, exponent - 2));
    if (!nk_is_real(x->element)) return NULL;
    if (exponent == 0.5) return NK_MAP(g, SQRT, x);
    if (exponent == -0.5 || exponent == -1 || exponent == -2)
        return NK_MAP(g, DIV, nk_like(g, x, 1), simplify_power(g, x, -exponent));
    return NULL;
}

/* The inputs already have the result's shape. */
static NkNode *simplify(NkGraph *g, NkFunction function, NkNode *a, NkNode *b) {
    double value;
    bool commutes = function == NK_FN_ADD || function == NK_FN_MUL || function == NK_FN_MIN ||
                    function == NK_FN_MAX;
    if (commutes && nk_is_uniform(a, &value) && !nk_is_uniform(b, &value))
        return simplify(g, function, b, a);
    if (nk_is_constant(a) || !nk_is_uniform(b, &value) || isnan(value)) return NULL;
    switch (function) {
    case NK_FN_ADD:
    case NK_FN_SUB: return value == 0 ? a : NULL;
    case NK_FN_MUL:
    case NK_FN_DIV: return value == 1 ? a : NULL;
    case NK_FN_POW: return simplify_power(g, a, value);
    case NK_FN_MAX: return a->element == NK_F32 ? nk_clamp(g, a, value, INFINITY) : NULL;
    case NK_FN_MIN: return a->element == NK_F32 ? nk_clamp(g, a, -INFINITY, value) : NULL;
    default: return NULL;
    }
}

static NkNode *map_through(NkGraph *g, NkElement element, NkFunction function,
                           NkNode *const *inputs, int count) {
    NkNode *converted[3];
    for (int i = 0; i < count; i++) converted[i] = nk_cast(g, inputs[i], element);
    return nk_cast(g, nk_map(g, function, converted, count), inputs[0]->element);
}

NkNode *nk_map(NkGraph *g, NkFunction function, NkNode *const *inputs, int count) {
    const NkFunctionInfo *info = &nk_functions[function];
    NkElement element = inputs[0]->element;
    NkShape shape = inputs[0]->shape;
    for (int i = 1; i < count; i++) {
        if (inputs[i]->element != element)
            NK_INVALID(g, "types %s and %s must be the same", nk_element_name(element),
                       nk_element_name(inputs[i]->element));
        shape = nk_broadcast_shape(g, &shape, &inputs[i]->shape);
    }
    if (nk_is_real(element) && !info->takes_reals)
        NK_INVALID(g, "%s needs integers, not %s", info->name, nk_element_name(element));
    if (nk_is_real(element) && nk_element_bytes(element) < 4)
        return map_through(g, NK_F32, function, inputs, count);
    if (!nk_is_real(element) && !info->takes_integers)
        return map_through(g, NK_F64, function, inputs, count);
    // Along an axis where every input repeats, compute once and repeat the result.
    NkNode *operands[3];
    NkShape narrow = shape;
    for (int i = 0; i < count; i++) operands[i] = nk_broadcast(g, inputs[i], &shape);
    for (int axis = 0; axis < shape.rank; axis++) {
        bool repeats = true;
        for (int i = 0; i < count; i++) repeats &= nk_repeats_along(operands[i], axis);
        if (repeats) narrow.dims[axis] = nk_dim(1);
    }
    for (int i = 0; i < count; i++)
        operands[i] = nk_view(g, operands[i], nk_identity_map(shape.rank), &narrow);
    NkNode *node = nk_symbolic_map(g, function, operands, count);
    if (!node && count == 2) node = simplify(g, function, operands[0], operands[1]);
    if (!node) {
        node = nk_node(g, NK_OP_map, element, &narrow, operands, count);
        node->function = function;
        node = nk_finish(g, node);
    }
    return nk_broadcast(g, node, &shape);
}

NkNode *nk_where(NkGraph *g, NkNode *condition, NkNode *a, NkNode *b) {
    return NK_MAP(g, SELECT, nk_cast(g, nk_cast(g, condition, NK_BOOL), a->element), a, b);
}

NkNode *nk_clamp(NkGraph *g, NkNode *x, double low, double high) {
    if (low == -INFINITY && high == INFINITY) return x;
    if (nk_is_real(x->element)) return NK_MAP(g, CLAMP, x, nk_like(g, x, low), nk_like(g, x, high));
    if (low > -INFINITY) x = NK_MAP(g, MAX, x, nk_like(g, x, low));
    return high < INFINITY ? NK_MAP(g, MIN, x, nk_like(g, x, high)) : x;
}

NkNode *nk_iota(NkGraph *g, NkDim count) {
    return nk_finish(g, nk_node(g, NK_OP_iota, NK_I64, &NK_SHAPE(count), NULL, 0));
}
