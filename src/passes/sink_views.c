/* Moves transposes and reshapes below elementwise functions. The transposes around each
 * convolution then cancel, and its bias, activation and residual sit right after it. */
#include "graph/bytes.h"
#include "passes/passes.h"

static NkNode *on_inputs(NkGraph *g, const NkNode *node, NkNode **inputs) {
    if (node->op == NK_OP_map) return nk_map(g, node->function, inputs, node->input_count);
    return node->op == NK_OP_byte_lookup
               ? nk_byte_lookup(g, inputs[0], node->element, node->inputs[1])
               : nk_byte_map(g, inputs[0], inputs[1], node->element,
                             node->attributes.bytes.combination);
}

static NkNode *sink_permutation(NkGraph *g, const NkNode *node, const NkNode *view) {
    const NkShape *shape = &view->inputs[0]->shape;
    NkViewMap inverse = nk_inverse_map(view->view, shape, &view->shape);
    NkNode *inputs[3] = {0};
    for (int i = 0; i < nk_elementwise_inputs(node); i++)
        inputs[i] = nk_view(g, node->inputs[i], inverse, shape);
    return nk_view(g, on_inputs(g, node, inputs), *view->view, &node->shape);
}

/* NULL if that would copy. */
static NkNode *reshape_for_free(NkGraph *g, NkNode *x, const NkShape *shape) {
    NkLayout unused;
    double value;
    if (nk_is_uniform(x, &value))
        return nk_broadcast(g, nk_reshape(g, nk_unbroadcast(g, x), &(NkShape){0}), shape);
    NkNode *row = nk_unbroadcast(g, x);
    if (row != x && shape->rank && nk_dim_equal(nk_size(x, -1), shape->dims[shape->rank - 1]) &&
        nk_dim_equal(nk_elements(&row->shape), nk_size(row, -1)))
        return nk_broadcast(g, NK_RESHAPE(g, row, nk_size(row, -1)), shape);
    if (x->layout)
        return nk_is_static(shape) && nk_reshape_layout(x->layout, shape, &unused)
                   ? nk_reshape(g, x, shape)
                   : NULL;
    return x->op == NK_OP_view ? NULL : nk_reshape(g, x, shape);
}

static NkNode *sink_reshape(NkGraph *g, const NkNode *node, const NkNode *reshape) {
    NkNode *inputs[3] = {0};
    for (int i = 0; i < nk_elementwise_inputs(node); i++)
        if (!(inputs[i] = reshape_for_free(g, node->inputs[i], &reshape->inputs[0]->shape)))
            return NULL;
    return nk_reshape(g, on_inputs(g, node, inputs), &node->shape);
}

static bool can_fuse_onward(const NkNode *node) {
    const NkOpInfo *info = nk_op_info(nk_instruction_for(node->op));
    return info && (info->takes_epilogue || nk_works_on_levels(node->op));
}

static NkNode *sink(NkGraph *g, NkNode *node, void *state) {
    (void)state;
    if (node->op == NK_OP_view && node->inputs[0]->op == NK_OP_view)
        return nk_view(g, node->inputs[0], *node->view, &node->shape);
    if (node->op == NK_OP_reshape && node->inputs[0]->op == NK_OP_reshape)
        return nk_reshape(g, node->inputs[0], &node->shape);
    bool is_function =
        node->op == NK_OP_map || node->op == NK_OP_byte_map || node->op == NK_OP_byte_lookup;
    if (!is_function || nk_dim_is(nk_elements(&node->shape), 0)) return NULL;
    // The latest producer is the one that could take this function as an epilogue.
    const NkNode *latest = NULL;
    int latest_id = -1;
    for (int i = 0; i < nk_elementwise_inputs(node); i++) {
        const NkNode *input = node->inputs[i];
        const NkNode *source =
            nk_is_permuted(input) || input->op == NK_OP_reshape ? input->inputs[0] : input;
        if (can_fuse_onward(source) && source->id > latest_id)
            latest = input, latest_id = source->id;
    }
    if (!latest || can_fuse_onward(latest)) return NULL;
    return latest->op == NK_OP_view ? sink_permutation(g, node, latest)
                                    : sink_reshape(g, node, latest);
}

void nk_sink_views(NkGraph *g) { nk_rewrite(g, sink, NULL); }
