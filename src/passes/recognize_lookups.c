/* A one-hot matrix times a constant is a gather, and a function of gathered rows can be applied to
 * the table once. */
#include "passes/passes.h"

/* Whether each row of x is 0, 1, 2, ... */
static bool counts_up(NkGraph *g, NkNode *x) {
    const NkNode *row = nk_unbroadcast(g, x);
    if (!nk_is_constant(row) || !nk_dim_equal(nk_elements(&row->shape), nk_size(x, -1)) ||
        !nk_dim_equal(nk_size(row, -1), nk_size(x, -1)))
        return false;
    for (int64_t i = 0; i < nk_size(row, -1).constant; i++)
        if (nk_real_at(row, i) != (double)i) return false;
    return true;
}

static NkNode *hot_positions(NkGraph *g, const NkNode *matrix) {
    const NkNode *equal = matrix->op == NK_OP_cast ? matrix->inputs[0] : matrix;
    if (!nk_is_map(equal, NK_FN_EQUAL) || (equal->element != NK_I32 && equal->element != NK_I64))
        return NULL;
    for (int side = 0; side < 2; side++)
        if (nk_repeats_along(equal->inputs[side], equal->shape.rank - 1) &&
            counts_up(g, equal->inputs[!side]))
            return nk_pick(g, equal->inputs[side], -1, nk_dim(0));
    return NULL;
}

static NkNode *one_hot_product(NkGraph *g, const NkNode *node) {
    NkNode *table = node->inputs[1];
    for (; table->shape.rank > 2; table = nk_pick(g, nk_unbroadcast(g, table), 0, nk_dim(0)))
        if (!nk_repeats_along(table, 0)) return NULL;
    if (!nk_is_constant(table) ||
        !nk_same_shape(&table->shape, &NK_SHAPE(nk_size(node->inputs[1], -2), nk_size(node, -1))))
        return NULL;
    NkNode *index = nk_dim_is(nk_size(table, 0), 0) ? NULL : hot_positions(g, node->inputs[0]);
    if (!index || !nk_is_finite(table)) return NULL;
    // A position outside the table selects nothing. Both -1 and the row count then hit a last row
    // of zeros.
    index = NK_MAP(g, CLAMP, index, nk_like(g, index, -1),
                   nk_dim_scalar(g, index->element, nk_size(table, 0)));
    return nk_gather(
        g, nk_pad(g, table, 0, nk_dim(0), nk_dim(1), NK_PAD_CONSTANT, nk_like(g, table, 0)), index,
        0);
}

static NkNode *map_over_table(NkGraph *g, const NkNode *node, const NkNode *gather) {
    NkNode *table = gather->inputs[0], *inputs[3];
    const NkNode *stored = nk_unbroadcast(g, table);
    bool smaller = nk_dim_range(nk_elements(&stored->shape)).typical <
                   nk_dim_range(nk_elements(&node->shape)).typical;
    if (gather->input_count != 2 || !nk_is_constant(stored) || !smaller) return NULL;
    for (int i = 0; i < node->input_count; i++) {
        inputs[i] = table;
        if (node->inputs[i] == gather) continue;
        if (!nk_is_constant(nk_unbroadcast(g, node->inputs[i]))) return NULL;
        for (int axis = 0; axis < node->shape.rank; axis++)
            if (nk_repeats_along(table, axis) && !nk_repeats_along(node->inputs[i], axis))
                return NULL;
        inputs[i] = nk_unsqueeze(g, node->inputs[i], -1);
    }
    NkNode *result = nk_clone(g, gather, 0);
    result->inputs[0] = nk_map(g, node->function, inputs, node->input_count);
    return nk_finish(g, result);
}

static NkNode *recognize(NkGraph *g, NkNode *node, void *state) {
    (void)state;
    if (node->op == NK_OP_matmul) return one_hot_product(g, node);
    for (int i = 0; i < node->input_count && node->op == NK_OP_map; i++)
        if (node->inputs[i]->op == NK_OP_gather && node->inputs[i]->uses == 1)
            return map_over_table(g, node, node->inputs[i]);
    return NULL;
}

void nk_recognize_lookups(NkGraph *g) { nk_rewrite(g, recognize, NULL); }
