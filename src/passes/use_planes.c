/* Spatial layers work on channels-last images. Where the data arrives or must leave as planes, or
 * has very few channels, some can work on the planes instead and spare a reorder. */
#include "kernels/planar.h"
#include "passes/passes.h"

enum { UNKNOWN = -1, FEW_CHANNELS = 4, MIN_WIDTH = 24, MAX_DEPTH = 8 };

/* For each node, the axis that a model's output needs innermost. */
static int *find_wanted_axes(NkGraph *g) {
    int *wanted = NK_NEW(g->context, int, g->nodes.count);
    for (int i = 0; i < g->nodes.count; i++) wanted[i] = UNKNOWN;
    for (int i = 0; i < g->outputs.count; i++)
        wanted[g->outputs.items[i].node->id] = g->outputs.items[i].node->shape.rank - 1;
    for (int id = g->nodes.count - 1; id >= 0; id--) {
        const NkNode *node = g->nodes.items[id];
        if (wanted[id] == UNKNOWN) continue;
        if (node->op == NK_OP_view) wanted[node->inputs[0]->id] = node->view->axis[wanted[id]];
        for (int i = 0; i < node->input_count && node->op == NK_OP_map; i++)
            wanted[node->inputs[i]->id] = wanted[id];
    }
    return wanted;
}

/* Whether `axis` is innermost in a model's input or a planar layer that the node comes from. */
static bool arrives_along(const NkNode *x, int axis, int depth) {
    if (x->op == NK_OP_input || nk_is_planar(x->op, &x->attributes))
        return axis == x->shape.rank - 1;
    if (!depth || axis < 0) return false;
    if (x->op == NK_OP_view) return arrives_along(x->inputs[0], x->view->axis[axis], depth - 1);
    return (x->op == NK_OP_map || x->op == NK_OP_cast) &&
           arrives_along(x->inputs[0], axis, depth - 1);
}

static bool has_planar_kernel(const NkNode *node) {
    const NkWindow *window = &node->attributes.window;
    if (node->op == NK_OP_resize) return nk_stretches_planes(&node->attributes.resize);
    bool depthwise =
        node->op == NK_OP_conv && window->groups > 1 && nk_dim_is(nk_size(node->inputs[1], 2), 1);
    return (node->op == NK_OP_pool || depthwise) && nk_suits_planes(window);
}

static int64_t elements_of(const NkNode *x) { return nk_dim_range(nk_elements(&x->shape)).typical; }

/* The weights become the left of a product, and the planes its right. */
static NkNode *mix_planes(NkGraph *g, const NkNode *conv, NkNode *planes) {
    NkNode *weights = nk_move_axis(g, nk_squeeze(g, conv->inputs[1], 3), 0, 1);
    NkNode *y = NK_MAP(g, ADD, nk_matmul(g, weights, nk_merge_axes(g, planes, 2, 2)),
                       nk_along(g, conv->inputs[2], 1, 3));
    return nk_split_axis(g, y, 2, nk_size(planes, 2), nk_size(planes, 3));
}

static NkNode *on_planes(NkGraph *g, const NkNode *node, NkNode *planes) {
    NkNode *layer = nk_clone(g, node, 0);
    const NkDim *dims = node->shape.dims;
    layer->inputs[0] = planes;
    layer->shape = NK_SHAPE(dims[0], dims[NK_CHANNELS], dims[NK_HEIGHT], dims[NK_WIDTH]);
    *(node->op == NK_OP_resize ? &layer->attributes.resize.planar
                               : &layer->attributes.window.planar) = true;
    return nk_finish(g, layer);
}

static NkNode *use_planes(NkGraph *g, NkNode *node, void *wanted) {
    if (!has_planar_kernel(node) && !nk_is_pointwise(node)) return NULL;
    NkNode *x = node->inputs[0];
    bool few = nk_dim_range(nk_size(node, NK_CHANNELS)).high <= FEW_CHANNELS;
    bool single = nk_dim_is(nk_size(x, NK_CHANNELS), 1);
    bool arrives = single || arrives_along(x, NK_WIDTH, MAX_DEPTH),
         leaves = ((int *)wanted)[node->id] == NK_WIDTH;
    int64_t saved = (arrives ? elements_of(x) : -elements_of(x)) +
                    (leaves || few ? elements_of(node) : -elements_of(node));
    if (nk_is_pointwise(node)
            ? !(arrives && leaves)
            : saved <= 0 || nk_dim_range(nk_size(node, NK_WIDTH)).typical < MIN_WIDTH)
        return NULL;
    NkNode *planes = nk_move_axis(g, x, NK_CHANNELS, 1);
    return nk_move_axis(
        g, nk_is_pointwise(node) ? mix_planes(g, node, planes) : on_planes(g, node, planes), 1,
        NK_CHANNELS);
}

void nk_use_planes(NkGraph *g) {
    nk_tidy(g);
    nk_rewrite(g, use_planes, find_wanted_axes(g));
}
