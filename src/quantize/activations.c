/* Gives each quantised tensor its range, in the light of the operators around it. */
#include "quantize/calibration.h"

#include <stdlib.h>

static const NkInterval unbounded = {-INFINITY, INFINITY};

static NkInterval bounds_of_clamp(const NkNode *clamp) {
    NkInterval bounds = unbounded;
    nk_is_uniform(clamp->inputs[1], &bounds.low), nk_is_uniform(clamp->inputs[2], &bounds.high);
    return (NkInterval){fmin(bounds.low, 0), fmax(bounds.high, 0)};
}

/* What a tensor can hold, whatever the input. */
static NkInterval image_of(const NkNode *tensor) {
    switch (tensor->op == NK_OP_map ? tensor->function : NK_FN_LOAD) {
    case NK_FN_HARD_SWISH: return (NkInterval){-0.375, INFINITY};
    case NK_FN_SIGMOID: return (NkInterval){0, 1};
    case NK_FN_TANH: return (NkInterval){-1, 1};
    case NK_FN_CLAMP: return bounds_of_clamp(tensor);
    default: return unbounded;
    }
}

/* Beyond these a function is constant, to within half a step of any likely output. */
static NkInterval domain_of(const NkNode *user) {
    switch (user && nk_unary_input(user) ? user->function : NK_FN_LOAD) {
    case NK_FN_HARD_SWISH: return (NkInterval){-3, INFINITY};
    case NK_FN_GELU:
    case NK_FN_GELU_TANH: return (NkInterval){-4, INFINITY};
    case NK_FN_SILU: return (NkInterval){-9, INFINITY};
    case NK_FN_SIGMOID: return (NkInterval){-7, 7};
    case NK_FN_TANH: return (NkInterval){-3.5, 3.5};
    case NK_FN_CLAMP: return bounds_of_clamp(user);
    default: return unbounded;
    }
}

static NkInterval useful_values(const NkNode *tensor, const NkNode *user) {
    NkInterval a = image_of(tensor), b = domain_of(user);
    return (NkInterval){fmax(a.low, b.low), fmin(a.high, b.high)};
}

/* For each node, the operator that reads it through any aliases, if there is only one. */
static const NkNode **only_users(const NkGraph *g) {
    const NkNode **users = NK_NEW(g->context, const NkNode *, g->nodes.count);
    for (int id = g->nodes.count - 1; id >= 0; id--) {
        const NkNode *node = g->nodes.items[id];
        for (int i = 0; i < node->input_count; i++)
            if (node->inputs[i]->uses == 1)
                users[node->inputs[i]->id] = nk_is_alias(node) ? users[id] : node;
    }
    return users;
}

/* Few digits, for the person who reads the scheme. */
static double shortened(NkContext *context, double value) {
    return strtod(nk_format(context, "%.6g", value), NULL);
}

static void share_range(NkActivationScheme *to, const NkActivationScheme *from) {
    if (to && from) to->low = from->low, to->high = from->high;
}

/* With one grid on both sides, a concatenation and a max pool move integers as they are. */
static void share_ranges(const NkGraph *g, const NkNode **users, NkActivationScheme **entries) {
    for (int id = g->nodes.count - 1; id >= 0; id--)
        if (users[id] && users[id]->op == NK_OP_concat)
            share_range(entries[id], entries[users[id]->id]);
    for (int id = 0; id < g->nodes.count; id++) {
        const NkNode *node = g->nodes.items[id];
        if (node->op == NK_OP_pool && node->attributes.window.pooling == NK_POOL_MAX)
            share_range(entries[id], entries[nk_root(node->inputs[0])->id]);
    }
}

void nk_choose_activations(NkCalibration *c, NkNodes tensors, const NkHistogram *histograms) {
    NkContext *context = c->context;
    const NkNode **users = only_users(c->graph);
    NkActivationScheme **entries = NK_NEW(context, NkActivationScheme *, c->graph->nodes.count);
    for (int i = 0; i < tensors.count; i++) {
        const NkNode *tensor = tensors.items[i];
        NkInterval range =
            nk_choose_range(&histograms[i], useful_values(tensor, users[tensor->id]), &c->options);
        NK_PUSH(context, c->scheme.activations,
                (NkActivationScheme){tensor->name, (NkElement)c->options.activations,
                                     shortened(context, range.low),
                                     shortened(context, range.high)});
    }
    for (int i = 0; i < tensors.count; i++)
        entries[tensors.items[i]->id] = &c->scheme.activations.items[i];
    share_ranges(c->graph, users, entries);
}
