/* Follows each layer's output channels through the operators that commute with a positive factor
 * for each channel. If they reach only other layers, those can undo any such factors. */
#include "quantize/network.h"

enum { NO_AXIS = -1 };

typedef struct Trace {
    int axis;     /* of the channels in this node */
    int parent;   /* in a union-find forest */
    bool blocked; /* something that is not scaled reads the node */
    bool is_layer;
    int group; /* of a root, counting from 1 */
} Trace;

static int leader(Trace *traces, int id) {
    while (traces[id].parent != id) id = traces[id].parent = traces[traces[id].parent].parent;
    return id;
}

static int axis_in_view(const NkNode *view, int source_axis) {
    int found = NO_AXIS;
    for (int i = 0; i < view->shape.rank; i++) {
        if (view->view->axis[i] != source_axis) continue;
        if (found != NO_AXIS || !nk_dim_is(view->view->step[i], 1) ||
            !nk_dim_equal(nk_size(view, i), nk_size(view->inputs[0], source_axis)))
            return NO_AXIS;
        found = i;
    }
    return found;
}

static bool commutes_with_scaling(const NkNode *map) {
    NkFunction f = map->function;
    if (f == NK_FN_CLAMP)
        return nk_is_filled_with(map->inputs[1], 0) && nk_is_filled_with(map->inputs[2], INFINITY);
    return f == NK_FN_ADD || f == NK_FN_SUB || f == NK_FN_MUL || f == NK_FN_LEAKY;
}

static int axis_after(const NkNode *node, const NkNode *input, int axis) {
    bool is_last = axis == input->shape.rank - 1;
    const NkLines *lines = &node->attributes.lines;
    switch (node->op) {
    case NK_OP_view: return axis_in_view(node, axis);
    case NK_OP_reshape:
        return is_last && nk_dim_equal(nk_size(node, -1), nk_size(input, -1)) ? node->shape.rank - 1
                                                                              : NO_AXIS;
    case NK_OP_pool: return is_last ? axis : NO_AXIS;
    case NK_OP_reduce:
        return lines->reduction <= NK_REDUCE_MIN && !(lines->axes >> axis & 1) ? axis : NO_AXIS;
    case NK_OP_map: return commutes_with_scaling(node) ? axis : NO_AXIS;
    default: return NO_AXIS;
    }
}

/* A bit for each input that must be scaled for the result to be. Of a product, that is not the
 * gate which is broadcast over the other. */
static unsigned carriers_of(const NkNode *node) {
    if (nk_is_map(node, NK_FN_ADD) || nk_is_map(node, NK_FN_SUB)) return 3;
    if (!nk_is_map(node, NK_FN_MUL)) return 1;
    const NkNode *first = node->inputs[0];
    return first->layout || (first->op == NK_OP_view && !nk_is_permuted(first)) ? 2 : 1;
}

static unsigned follow(const NkNode *node, Trace *traces) {
    unsigned carriers = node->input_count ? carriers_of(node) : 0;
    int axis = NO_AXIS;
    for (int i = 0; carriers >> i; i++) {
        if (!(carriers >> i & 1)) continue;
        int before = traces[node->inputs[i]->id].axis,
            after = before == NO_AXIS ? NO_AXIS : axis_after(node, node->inputs[i], before);
        if (after == NO_AXIS || (axis != NO_AXIS && axis != after)) return 0;
        axis = after;
    }
    traces[node->id].axis = axis;
    for (int i = 0; carriers >> i; i++)
        if (carriers >> i & 1)
            traces[leader(traces, node->id)].parent = leader(traces, node->inputs[i]->id);
    return carriers;
}

static bool has_channels_last(const NkNode *node, const Trace *traces) {
    return traces[node->id].axis != NO_AXIS && traces[node->id].axis == node->shape.rank - 1;
}

static Trace *trace_channels(const NkGraph *g, NkNodes layers) {
    Trace *traces = NK_NEW(g->context, Trace, g->nodes.count);
    for (int id = 0; id < g->nodes.count; id++) traces[id] = (Trace){NO_AXIS, .parent = id};
    for (int i = 0; i < layers.count; i++) {
        Trace *trace = &traces[layers.items[i]->id];
        trace->is_layer = true, trace->axis = layers.items[i]->shape.rank - 1;
    }
    for (int id = 0; id < g->nodes.count; id++) {
        const NkNode *node = g->nodes.items[id];
        unsigned passed =
            traces[id].is_layer ? has_channels_last(node->inputs[0], traces) : follow(node, traces);
        for (int i = 0; i < node->input_count; i++, passed >>= 1)
            traces[node->inputs[i]->id].blocked |= !(passed & 1);
    }
    for (int i = 0; i < g->outputs.count; i++) traces[g->outputs.items[i].node->id].blocked = true;
    for (int id = 0; id < g->nodes.count; id++)
        traces[leader(traces, id)].blocked |= traces[id].blocked;
    return traces;
}

/* NULL if the node's channels cannot be scaled. */
static NkChannelGroup *group_of(NkChannelGroups *groups, Trace *traces, const NkNode *node) {
    int group = traces[node->id].axis == NO_AXIS ? 0 : traces[leader(traces, node->id)].group;
    return group ? &groups->items[group - 1] : NULL;
}

static void add_source(NkContext *context, NkChannelGroups *groups, Trace *traces, NkNode *layer) {
    Trace *root = &traces[leader(traces, layer->id)];
    if (root->blocked) return;
    if (!root->group) {
        NK_PUSH(context, *groups,
                (NkChannelGroup){layer->name, .channels = nk_size(layer, -1).constant});
        root->group = groups->count;
    }
    NK_PUSH(context, group_of(groups, traces, layer)->sources, layer);
}

/* A tensor that is computed in float, such as a normalised one, can take a multiplication on its
 * way to being quantised. */
static void add_scaled_input(NkContext *context, NkChannelGroups *groups, NkNode *layer) {
    NkNode *input = layer->inputs[0];
    const char *name = nk_format(context, "%s#scaled", nk_root(input)->name);
    int at = 0;
    while (at < groups->count && strcmp(groups->items[at].name, name) != 0) at++;
    if (at == groups->count) {
        NkWeights w = nk_weights(layer);
        NK_PUSH(context, *groups, (NkChannelGroup){name, w.channels * w.groups, .scaled = input});
        NK_PUSH(context, groups->items[at].tensors, input);
    }
    if (groups->items[at].scaled == input) NK_PUSH(context, groups->items[at].sinks, layer);
}

NkChannelGroups nk_channel_groups(const NkGraph *g) {
    NkContext *context = g->context;
    NkNodes layers = nk_layers(g);
    NkPlacement placement = nk_place_quantization(g, NULL);
    Trace *traces = trace_channels(g, layers);
    NkChannelGroups groups = {0};
    for (int i = 0; i < layers.count; i++) add_source(context, &groups, traces, layers.items[i]);
    for (int i = 0; i < layers.count; i++) {
        NkNode *layer = layers.items[i], *root = nk_root(layer->inputs[0]);
        NkChannelGroup *group = group_of(&groups, traces, layer->inputs[0]);
        if (group)
            NK_PUSH(context, group->sinks, layer);
        else if (!placement.is_integer[root->id] && root->input_count)
            add_scaled_input(context, &groups, layer);
    }
    for (int i = 0; i < placement.tensors.count; i++) {
        NkNode *tensor = placement.tensors.items[i];
        NkChannelGroup *group = group_of(&groups, traces, tensor);
        if (group && has_channels_last(tensor, traces)) NK_PUSH(context, group->tensors, tensor);
    }
    return groups;
}
