/* Moves transposes and reshapes below elementwise functions. The transposes around each
 * convolution then cancel, and its bias, activation and residual sit right after it. */
#include "passes/passes.h"

static NkNode *sink_permutation(NkGraph *g, const NkNode *node, const NkNode *view) {
    const NkShape *shape = &view->inputs[0]->shape;
    NkViewMap inverse = nk_inverse_map(view->view, shape, &view->shape);
    NkNode *inputs[3];
    for (int i = 0; i < node->input_count; i++)
        inputs[i] = nk_view(g, node->inputs[i], inverse, shape);
    return nk_view(g, nk_map(g, node->function, inputs, node->input_count), *view->view,
                   &node->shape);
}

/* NULL if that would copy. */
static NkNode *reshape_for_free(NkGraph *g, NkNode *x, const NkShape *shape) {
    NkLayout unused;
    double value;
    if (nk_is_uniform(x, &value))
        return nk_broadcast(g, nk_reshape(g, nk_unbroadcast(g, x), &(NkShape){0}), shape);
    if (x->layout)
        return nk_is_static(shape) && nk_reshape_layout(x->layout, shape, &unused)
                   ? nk_reshape(g, x, shape)
                   : NULL;
    return x->op == NK_OP_view ? NULL : nk_reshape(g, x, shape);
}

static NkNode *sink_reshape(NkGraph *g, const NkNode *node, const NkNode *reshape) {
    NkNode *inputs[3];
    for (int i = 0; i < node->input_count; i++)
        if (!(inputs[i] = reshape_for_free(g, node->inputs[i], &reshape->inputs[0]->shape)))
            return NULL;
    return nk_reshape(g, nk_map(g, node->function, inputs, node->input_count), &node->shape);
}

static bool can_fuse_onward(const NkNode *node) {
    return node->op == NK_OP_conv_transpose ||
           (node->op < NK_OP_input && nk_op_info(node->op)->takes_epilogue);
}

static NkNode *sink(NkGraph *g, NkNode *node, void *state) {
    (void)state;
    if (node->op == NK_OP_view && node->inputs[0]->op == NK_OP_view)
        return nk_view(g, node->inputs[0], *node->view, &node->shape);
    if (node->op == NK_OP_reshape && node->inputs[0]->op == NK_OP_reshape)
        return nk_reshape(g, node->inputs[0], &node->shape);
    if (node->op != NK_OP_map || nk_dim_is(nk_elements(&node->shape), 0)) return NULL;
    // The latest producer is the one that could take this function as an epilogue.
    const NkNode *latest = NULL;
    int latest_id = -1;
    for (int i = 0; i < node->input_count; i++) {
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
