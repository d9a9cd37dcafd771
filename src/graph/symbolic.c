/* Arithmetic on tensors of dimensions, so that exporters' shape computations vanish. */
#include "graph/builder.h"

static NkDim less(NkDim a, NkDim b) {
    return nk_dim_min(nk_dim_max(nk_dim_sub(b, a), nk_dim(0)), nk_dim(1));
}
static NkDim negation(NkDim truth) { return nk_dim_sub(nk_dim(1), truth); }
static NkDim differs(NkDim a, NkDim b) { return nk_dim_max(less(a, b), less(b, a)); }
static NkDim sign(NkDim a) { return nk_dim_sub(nk_dim(1), nk_dim_times(less(a, nk_dim(0)), 2)); }
static NkDim magnitude(NkDim a) { return nk_dim_max(a, nk_dim_times(a, -1)); }

static NkDim quotient(NkDim a, NkDim b) {
    return nk_dim_mul(nk_dim_mul(sign(a), sign(b)), nk_dim_div(magnitude(a), magnitude(b)));
}

static bool is_truth(NkDim a) { return nk_dim_range(a).low >= 0 && nk_dim_range(a).high <= 1; }

static bool apply(NkFunction function, NkDim a, NkDim b, NkDim c, NkDim *result) {
    if (function >= NK_FN_AND && !(is_truth(a) && is_truth(b))) return false;
    switch (function) {
    case NK_FN_ADD: *result = nk_dim_add(a, b); break;
    case NK_FN_SUB: *result = nk_dim_sub(a, b); break;
    case NK_FN_MUL: *result = nk_dim_mul(a, b); break;
    case NK_FN_DIV: *result = quotient(a, b); break;
    case NK_FN_REMAINDER: *result = nk_dim_sub(a, nk_dim_mul(quotient(a, b), b)); break;
    case NK_FN_AND:
    case NK_FN_MIN: *result = nk_dim_min(a, b); break;
    case NK_FN_OR:
    case NK_FN_MAX: *result = nk_dim_max(a, b); break;
    case NK_FN_CLAMP: *result = nk_dim_min(nk_dim_max(a, b), c); break;
    case NK_FN_NEG: *result = nk_dim_times(a, -1); break;
    case NK_FN_ABS: *result = magnitude(a); break;
    case NK_FN_XOR: *result = differs(a, b); break;
    case NK_FN_EQUAL: *result = negation(differs(a, b)); break;
    case NK_FN_LESS: *result = less(a, b); break;
    case NK_FN_LESS_EQUAL: *result = negation(less(b, a)); break;
    case NK_FN_SELECT:
        a = differs(a, nk_dim(0));
        *result = nk_dim_add(nk_dim_mul(a, b), nk_dim_mul(negation(a), c));
        break;
    default: return false;
    }
    return true;
}

static const NkDim **known_inputs(NkGraph *g, NkNode *const *inputs, int count) {
    bool symbolic = false;
    for (int i = 0; i < count; i++) symbolic |= inputs[i]->op == NK_OP_dims;
    if (!symbolic) return NULL;
    const NkDim **values = NK_NEW(g->context, const NkDim *, count);
    for (int i = 0; i < count; i++)
        if (!(values[i] = nk_known_values(g, inputs[i]))) return NULL;
    return values;
}

NkNode *nk_symbolic_map(NkGraph *g, NkFunction function, NkNode *const *inputs, int count) {
    const NkDim **values = known_inputs(g, inputs, count);
    if (!values) return NULL;
    int64_t length = nk_elements(&inputs[0]->shape).constant;
    NkDim *results = NK_NEW(g->context, NkDim, length);
    for (int64_t i = 0; i < length; i++)
        if (!apply(function, values[0][i], values[count > 1][i], values[count - 1][i], &results[i]))
            return NULL;
    return nk_dims(g, inputs[0]->element, &inputs[0]->shape, results);
}

NkNode *nk_symbolic_concat(NkGraph *g, NkNode *const *inputs, int count, int axis,
                           const NkShape *shape) {
    const NkDim **values = known_inputs(g, inputs, count);
    if (!values) return NULL;
    int64_t outer = 1;
    for (int i = 0; i < axis; i++) outer *= shape->dims[i].constant;
    NkDim *results = NK_NEW(g->context, NkDim, nk_elements(shape).constant), *next = results;
    for (int64_t round = 0; round < outer; round++)
        for (int i = 0; i < count; i++)
            for (int64_t left = nk_elements(&inputs[i]->shape).constant / outer; left; left--)
                *next++ = *values[i]++;
    return nk_dims(g, inputs[0]->element, shape, results);
}

NkNode *nk_symbolic_reduce(NkGraph *g, NkNode *x, NkReduction reduction, const NkShape *shape) {
    static const NkFunction functions[] = {NK_FN_ADD, 0, NK_FN_MAX, NK_FN_MIN, NK_FN_MUL, 0, 0};
    const NkDim **values = known_inputs(g, &x, 1);
    if (!values || !functions[reduction] || !nk_dim_is(nk_elements(shape), 1)) return NULL;
    NkDim result = values[0][0];
    for (int64_t i = 1; i < nk_elements(&x->shape).constant; i++)
        apply(functions[reduction], result, values[0][i], result, &result);
    return nk_dims(g, x->element, shape, &result);
}
