/* Nodes with effects. Control flow is labels and branches in the one list of nodes, and values
 * cross them through variables, so passes need not know about it. */
#include "graph/builder.h"

NkNode *nk_effect(NkGraph *g, NkOp op, NkDim value, NkNode *const *inputs, int count) {
    NkNode *node = nk_node(g, op, NK_BOOL, &(NkShape){0}, inputs, count);
    node->value = value;
    return nk_finish(g, node);
}

NkDim nk_late_size(NkGraph *g, int64_t low, const NkDim *bound) {
    enum { TYPICAL = 64 };
    NkDim early;
    bool bounded = bound && nk_dim_early_bound(*bound, &early);
    NkRange limit = bound ? nk_dim_range(*bound) : (NkRange){0, NK_MAX_BYTES, TYPICAL};
    NkRange range = {low, nk_size_max(nk_size_min(limit.high, NK_MAX_BYTES), low),
                     nk_size_max(limit.typical, low)};
    return nk_dim_late_symbol(g->dims, range, bounded ? &early : NULL);
}

void nk_set(NkGraph *g, NkDim symbol, NkDim value) {
    nk_effect(g, NK_OP_set, value, NULL, 0)->symbol = symbol;
}

NkDim nk_snapshot(NkGraph *g, NkDim value, const NkDim *bound) {
    NkDim symbol = nk_late_size(g, nk_size_max(nk_dim_range(value).low, -NK_MAX_BYTES), bound);
    nk_set(g, symbol, value);
    return symbol;
}

static NkDim read_scalar(NkGraph *g, NkNode *scalar, int64_t low, const NkDim *bound) {
    scalar = nk_cast(g, nk_reshape(g, scalar, &(NkShape){0}), NK_I64);
    const NkDim *known = nk_known_values(g, scalar);
    if (known) return *known;
    return nk_effect(g, NK_OP_read, nk_dim(0), &scalar, 1)->symbol = nk_late_size(g, low, bound);
}

NkDim nk_count_of(NkGraph *g, NkNode *scalar, NkDim bound) {
    return read_scalar(g, scalar, 0, &bound);
}

NkDim nk_dim_of(NkGraph *g, NkNode *scalar) {
    return scalar->element == NK_BOOL ? nk_count_of(g, scalar, nk_dim(1))
                                      : read_scalar(g, scalar, -NK_MAX_BYTES, NULL);
}

NkDim nk_settle(NkGraph *g, NkDim size) {
    if (!nk_dim_is_late(size) || size.sum->count + (size.constant != 0) < 3 || g->sealed)
        return size;
    size = nk_as_size(g, size);
    return nk_snapshot(g, size, &size);
}

NkDim nk_as_size(NkGraph *g, NkDim value) {
    nk_require_at_least(g, value, nk_dim(0), "a size");
    return nk_dim_is_late(value) ? nk_dim_max(value, nk_dim(0)) : value;
}

NkNode *nk_assert(NkGraph *g, NkNode *condition, NkNode *value, const char *message) {
    NkDim holds = nk_dim_of(g, nk_cast(g, condition, NK_BOOL));
    if (nk_dim_is(holds, 0)) NK_INVALID(g, "%s", message);
    nk_require_zero(g, nk_dim_plus(holds, -1), message);
    return value;
}

void nk_place_label(NkGraph *g, int label) {
    nk_effect(g, NK_OP_label, nk_dim(0), NULL, 0)->index = label;
}
void nk_branch_unless(NkGraph *g, NkDim condition, int label) {
    nk_effect(g, NK_OP_branch, condition, NULL, 0)->index = label;
}
NkNode *nk_variable(NkGraph *g, NkElement element) {
    return nk_finish(g, nk_node(g, NK_OP_variable, element, &(NkShape){0}, NULL, 0));
}
void nk_assign(NkGraph *g, NkNode *variable, NkDim row, NkNode *value) {
    nk_effect(g, NK_OP_assign, row, NK_NODES(variable, value));
}

NkNode *nk_fetch(NkGraph *g, NkNode *variable, const NkShape *shape) {
    return nk_finish(g, nk_node(g, NK_OP_fetch, variable->element, shape, &variable, 1));
}

NkNode *nk_own_copy(NkGraph *g, NkNode *x) {
    return nk_finish(g, nk_node(g, NK_OP_copy, x->element, &x->shape, &x, 1));
}

NkNode *nk_state(NkGraph *g, const char *name, NkElement element, const NkShape *shape) {
    NkNode *node = nk_node(g, NK_OP_state, element, shape, NULL, 0);
    node->name = name;
    return nk_finish(g, node);
}
