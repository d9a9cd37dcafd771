/* Finds the layers that a scheme can quantise, and lays out their weights. */
#include "quantize/network.h"

/* Whatever lies between a label and a branch to it may run never, or many times. */
static bool *conditional_nodes(const NkGraph *g) {
    bool *conditional = NK_NEW(g->context, bool, g->nodes.count);
    int *first = NK_NEW(g->context, int, g->label_count);
    for (int i = 0; i < g->nodes.count; i++) {
        const NkNode *node = g->nodes.items[i];
        if (node->op != NK_OP_label && node->op != NK_OP_branch) continue;
        if (!first[node->index]) first[node->index] = i + 1;
        for (int inside = first[node->index]; inside < i; inside++) conditional[inside] = true;
    }
    return conditional;
}

const bool *nk_observable_nodes(const NkGraph *g) {
    bool *flags = conditional_nodes(g);
    for (int i = 0; i < g->nodes.count; i++) {
        const NkNode *node = g->nodes.items[i];
        flags[i] = !flags[i] && node->element == NK_F32 && !node->layout &&
                   node->op != NK_OP_variable && !nk_has_effects(node) &&
                   node->shape.rank <= NNKILN_MAX_RANK && !nk_is_late(&node->shape) &&
                   !nk_dim_is(nk_elements(&node->shape), 0);
    }
    return flags;
}

NkShape nk_weight_shape(const NkNode *layer) {
    const NkNode *weights = layer->inputs[1];
    return layer->op == NK_OP_matmul ? NK_SHAPE(nk_size(weights, -2), nk_size(weights, -1))
                                     : weights->shape;
}

static bool has_constant_weights(const NkNode *node) {
    NkNode *weights = node->inputs[1];
    NkShape shape = nk_weight_shape(node);
    for (int axis = 0; axis < weights->shape.rank - shape.rank; axis++)
        if (!nk_repeats_along(weights, axis)) return false;
    return nk_is_constant(weights->op == NK_OP_view ? weights->inputs[0] : weights) &&
           nk_is_static(&shape) && nk_elements(&shape).constant && nk_is_constant(node->inputs[2]);
}

NkNodes nk_layers(const NkGraph *g) {
    const bool *observable = nk_observable_nodes(g);
    NkNodes layers = {0};
    for (int i = 0; i < g->nodes.count; i++) {
        NkNode *node = g->nodes.items[i];
        if (observable[i] && nk_is_product(node) && has_constant_weights(node) &&
            observable[node->inputs[0]->id] && observable[nk_root(node->inputs[0])->id])
            NK_PUSH(g->context, layers, node);
    }
    return layers;
}

NkWeights nk_weights(const NkNode *layer) {
    NkShape shape = nk_weight_shape(layer);
    int64_t columns = nk_size(layer, -1).constant;
    return (NkWeights){(float *)nk_root(layer->inputs[1])->data.data,
                       nk_elements(&shape).constant / columns, columns,
                       shape.dims[shape.rank - 2].constant,
                       layer->op == NK_OP_matmul ? 1 : layer->attributes.window.groups};
}

static NkNode *dense_copy(NkGraph *g, NkNode *constant) {
    g->fold_allowance = nk_elements(&constant->shape).constant;
    NkNode *copy = nk_own_copy(g, constant);
    g->fold_allowance = 0;
    if (!nk_is_constant(copy) || !nk_is_finite(copy))
        NK_UNSUPPORTED(g, "layer '%s' has weights that are not finite constants", g->source);
    return copy;
}

static NkNode *own_weights(NkGraph *g, NkNode *node, void *layers) {
    NkNodes *rest = layers;
    if (!rest->count || node != rest->items[0]) return NULL;
    rest->items++, rest->count--;
    NkNode *layer = nk_clone(g, node, 0), *weights = node->inputs[1], *bias = node->inputs[2];
    while (weights->shape.rank > nk_weight_shape(node).rank)
        weights = nk_pick(g, weights, 0, nk_dim(0));
    if (nk_dim_is(nk_size(bias, 0), 0))
        bias = nk_filled(g, NK_F32, &NK_SHAPE(nk_size(node, -1)), 0);
    layer->inputs[1] = nk_broadcast(g, dense_copy(g, weights), &node->inputs[1]->shape);
    layer->inputs[2] = dense_copy(g, bias);
    return nk_finish(g, layer);
}

uint64_t nk_prepare_layers(NkGraph *g, const nnkiln_options *options) {
    nk_tidy(g);
    for (int i = 0; i < g->nodes.count; i++)
        if (g->nodes.items[i]->quantization || g->nodes.items[i]->rescaling)
            NK_UNSUPPORTED(g, "the model is already quantised, at '%s'; use its float original",
                           g->nodes.items[i]->name);
    nk_simplify_and_name(g, options);
    NkNodes layers = nk_layers(g);
    nk_rewrite(g, own_weights, &layers);
    layers = nk_layers(g);
    uint64_t checksum = 0; // a sum, so that the order of the layers does not count
    for (int i = 0; i < layers.count; i++)
        checksum += nk_tuning_checksum(nk_weights(layers.items[i]), (NkWeightFormat){0});
    return checksum;
}

const char *nk_layer_kind(const NkNode *layer) {
    if (layer->op != NK_OP_conv) return layer->op == NK_OP_matmul ? "matmul" : "conv_transpose";
    bool depthwise =
        layer->attributes.window.groups > 1 && nk_dim_is(nk_size(layer->inputs[1], 2), 1);
    return depthwise ? "depthwise" : "conv";
}
