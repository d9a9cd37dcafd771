#include "graph/graph.h"

void nk_tidy(NkGraph *g) {
    for (int i = 0, block = 0; i < g->nodes.count; i++) {
        NkNode *node = g->nodes.items[i];
        node->uses = nk_has_effects(node), node->block = block;
        block += node->op >= NK_OP_assign;
    }
    for (int i = 0; i < g->outputs.count; i++) g->outputs.items[i].node->uses++;
    for (int i = g->nodes.count - 1; i >= 0; i--) {
        const NkNode *node = g->nodes.items[i];
        for (int j = 0; j < node->input_count && node->uses; j++)
            node->inputs[j]->uses += 1 + (node->inputs[j]->block != node->block);
    }
    int kept = 0;
    for (int i = 0; i < g->nodes.count; i++) {
        NkNode *node = g->nodes.items[i];
        if (node->uses || node->op == NK_OP_input || node->op == NK_OP_state)
            g->nodes.items[node->id = kept++] = node;
    }
    g->nodes.count = kept;
}

void nk_rewrite(NkGraph *g, NkRewrite rewrite, void *state) {
    nk_tidy(g);
    NkNodes old = g->nodes;
    g->sealed = true;
    g->nodes = (NkNodes){0};
    for (int i = 0; i < old.count; i++) {
        NkNode *node = old.items[i];
        for (int j = 0; j < node->input_count; j++) node->inputs[j] = node->inputs[j]->replacement;
        g->source = node->name;
        int first_new = g->nodes.count;
        NkNode *result = nk_has_effects(node) ? NULL : rewrite(g, node, state);
        if (!result) {
            node->replacement = node;
            node->id = g->nodes.count;
            NK_PUSH(g->context, g->nodes, node);
            continue;
        }
        // An old node keeps its other users, so its count may only be too high.
        result->uses = node->uses + (result->id >= first_new ? 0 : result->uses);
        node->replacement = result;
    }
    for (int i = 0; i < g->outputs.count; i++)
        g->outputs.items[i].node = g->outputs.items[i].node->replacement;
    nk_tidy(g);
}
