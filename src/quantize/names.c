/* Follows the source model's tensors through the passes. A convolution that has absorbed a batch
 * norm holds the batch norm's output, and so takes that name. */
#include "quantize/network.h"

void *nk_find_name(const NkTable *table, const char *name) {
    return nk_find(table, name, strlen(name));
}

static bool is_tensor(const NkNode *node) {
    return !node->layout && !nk_is_alias(node) && !nk_has_effects(node);
}

NkTable nk_nodes_by_name(NkContext *context, const NkGraph *g) {
    NkTable table = {0};
    for (int i = 0; i < g->nodes.count; i++) {
        NkNode *node = g->nodes.items[i];
        if (is_tensor(node)) *nk_entry(context, &table, node->name, strlen(node->name)) = node;
    }
    return table;
}

/* For each source tensor, the last node that its operator made. Operators may share a name, but
 * not its address. */
static NkNode **find_origins(const NkGraph *g) {
    NkTable last = {0};
    NkNode **origins = NK_NEW(g->context, NkNode *, g->source_tensors.count);
    for (int i = 0; i < g->nodes.count; i++) {
        NkNode *node = g->nodes.items[i];
        if (is_tensor(node)) *nk_entry(g->context, &last, &node->name, sizeof node->name) = node;
    }
    for (int i = 0; i < g->source_tensors.count; i++)
        origins[i] = nk_find(&last, &g->source_tensors.items[i].node, sizeof(char *));
    return origins;
}

static bool is_live(const NkGraph *g, const NkNode *node) {
    return node->id < g->nodes.count && g->nodes.items[node->id] == node;
}

/* NULL if a pass has absorbed the tensor. */
static NkNode *successor(const NkGraph *g, NkNode *node) {
    while (node && (nk_is_alias(node) || !is_live(g, node)))
        node = nk_is_alias(node)           ? node->inputs[0]
               : node->replacement != node ? node->replacement
                                           : NULL;
    return node;
}

static void claim_name(NkContext *context, NkTable *taken, NkNode *node, const char *stem) {
    int *copies = nk_find_name(taken, node->name = stem);
    while (nk_find_name(taken, node->name))
        node->name = nk_format(context, "%s#%d", stem, ++*copies + 1);
    *nk_entry(context, taken, node->name, strlen(node->name)) = NK_NEW(context, int, 1);
}

void nk_simplify_and_name(NkGraph *g, const nnkiln_options *options) {
    nk_tidy(g);
    NkNode **origins = find_origins(g);
    nk_simplify(g, options);
    const char **names = NK_NEW(g->context, const char *, g->nodes.count);
    for (int i = g->source_tensors.count - 1; i >= 0; i--) {
        const NkNode *node = successor(g, origins[i]);
        if (node && node->op != NK_OP_input) names[node->id] = g->source_tensors.items[i].name;
    }
    // Tensors inside an operator have only its name, and choose last.
    NkTable taken = {0};
    for (int inner = 0; inner < 2; inner++) {
        for (int i = 0; i < g->nodes.count; i++) {
            NkNode *node = g->nodes.items[i];
            if (is_tensor(node) && inner == (node->input_count && !names[i]))
                claim_name(g->context, &taken, node, names[i] ? names[i] : node->name);
        }
    }
}
