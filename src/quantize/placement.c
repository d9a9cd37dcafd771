/* Decides which operators work on integers, and so which tensors are quantised. Layers do. A light
 * operator does when it lies between others that do, where that saves converting back and forth. */
#include "quantize/network.h"

static bool is_number(const NkNode *x) { return nk_is_uniform(x, &(double){0}); }

NkNode *nk_unary_input(const NkNode *node) {
    NkNode *input = NULL;
    for (int i = 0; node->op == NK_OP_map && i < node->input_count; i++) {
        if (is_number(node->inputs[i])) continue;
        if (input) return NULL;
        input = node->inputs[i];
    }
    return input;
}

static bool is_arithmetic(const NkNode *node) {
    return nk_is_map(node, NK_FN_ADD) || nk_is_map(node, NK_FN_SUB) || nk_is_map(node, NK_FN_MUL);
}

/* A transformer's GELU has outliers in a few channels, which can be equalised only after it. So it
 * is left to the product's float epilogue. */
static bool is_activation_of_matmul(const NkNode *node) {
    NkNode *input = nk_unary_input(node);
    return input && nk_root(input)->op == NK_OP_matmul && !nk_is_map(node, NK_FN_CLAMP) &&
           !nk_is_map(node, NK_FN_LEAKY);
}

static bool is_light(const NkNode *node, const bool *observable) {
    const NkNode *unary = nk_unary_input(node);
    bool is_mean = node->op == NK_OP_reduce && node->attributes.lines.reduction == NK_REDUCE_MEAN;
    if (!observable[node->id] || is_activation_of_matmul(node) ||
        !(unary || is_arithmetic(node) || is_mean || node->op == NK_OP_pool ||
          node->op == NK_OP_concat))
        return false;
    for (int i = 0; i < node->input_count; i++)
        if ((!unary || node->inputs[i] == unary) && !observable[nk_root(node->inputs[i])->id])
            return false;
    return true;
}

/* Quantising what a float layer has just computed would undo the point of keeping it. */
static bool follows_integers(const NkNode *node, const bool *is_integer, const bool *kept) {
    bool any = false;
    for (int i = 0; i < node->input_count; i++) {
        int id = nk_root(node->inputs[i])->id;
        if (kept && kept[id]) return false;
        any |= is_integer[id];
    }
    return any;
}

/* Marks the tensors that integer operators read, and drops the light ones that feed none. */
static const bool *find_read_tensors(const NkGraph *g, bool *is_integer) {
    bool *is_read = NK_NEW(g->context, bool, g->nodes.count);
    for (int id = g->nodes.count - 1; id >= 0; id--) {
        const NkNode *node = g->nodes.items[id];
        is_integer[id] &= is_read[id] || nk_is_product(node);
        for (int i = 0; is_integer[id] && i < node->input_count; i++)
            is_read[nk_root(node->inputs[i])->id] = true;
    }
    return is_read;
}

/* A clamp is part of the requantisation before it, and unary functions in a row are one table. */
static void find_fused(const NkGraph *g, const NkPlacement *placement) {
    for (int id = 0; id < g->nodes.count; id++) {
        const NkNode *node = g->nodes.items[id],
                     *input = placement->is_integer[id] ? nk_unary_input(node) : NULL;
        if (input && input->uses == 1 && placement->is_integer[input->id])
            placement->is_fused[input->id] =
                nk_unary_input(input) ||
                (nk_is_map(node, NK_FN_CLAMP) && (nk_is_product(input) || is_arithmetic(input)));
    }
}

NkPlacement nk_place_quantization(const NkGraph *g, const bool *kept) {
    const bool *observable = nk_observable_nodes(g);
    NkPlacement placement = {NK_NEW(g->context, bool, g->nodes.count),
                             .is_fused = NK_NEW(g->context, bool, g->nodes.count)};
    bool *is_integer = placement.is_integer;
    NkNodes layers = nk_layers(g);
    for (int i = 0; i < layers.count; i++)
        is_integer[layers.items[i]->id] = !kept || !kept[layers.items[i]->id];
    for (int id = 0; id < g->nodes.count; id++)
        if (is_light(g->nodes.items[id], observable))
            is_integer[id] = follows_integers(g->nodes.items[id], is_integer, kept);
    const bool *is_read = find_read_tensors(g, is_integer);
    find_fused(g, &placement);
    for (int id = 0; id < g->nodes.count; id++)
        if (is_read[id] && observable[id] && !placement.is_fused[id])
            NK_PUSH(g->context, placement.tensors, g->nodes.items[id]);
    return placement;
}
