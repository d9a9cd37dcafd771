/* Int8 tensors that only byte instructions touch become uint8, which x86 multiplies as it is.
 * Their levels stay, so a table that only changed the type goes. */
#include "graph/bytes.h"
#include "passes/passes.h"

/* Whether anything would notice another type. */
static const bool *find_typed(const NkGraph *g) {
    bool *typed = NK_NEW(g->context, bool, g->nodes.count);
    for (int i = 0; i < g->outputs.count; i++) typed[g->outputs.items[i].node->id] = true;
    for (int id = g->nodes.count - 1; id >= 0; id--) {
        const NkNode *node = g->nodes.items[id];
        for (int i = 0; i < node->input_count; i++)
            typed[node->inputs[i]->id] |=
                nk_is_alias(node) ? typed[id] : !nk_works_on_levels(node->op);
    }
    return typed;
}

static NkNode *drop_identity(NkGraph *g, NkNode *node, void *state) {
    (void)g, (void)state;
    if (node->op != NK_OP_byte_lookup || !nk_is_constant(node->inputs[1]) ||
        node->element != node->inputs[0]->element)
        return NULL;
    for (int level = 0; level < 256; level++)
        if (nk_real_at(node->inputs[1], level) != level) return NULL;
    return node->inputs[0];
}

void nk_drop_identity_tables(NkGraph *g) { nk_rewrite(g, drop_identity, NULL); }

void nk_prefer_unsigned(NkGraph *g) {
    nk_tidy(g);
    const bool *typed = find_typed(g);
    for (int id = 0; id < g->nodes.count; id++) {
        NkNode *node = g->nodes.items[id];
        if (node->element == NK_I8 && !typed[id] &&
            (nk_is_alias(node) || nk_works_on_levels(node->op)))
            node->element = nk_is_alias(node) ? node->inputs[0]->element : NK_U8;
    }
    nk_drop_identity_tables(g);
}
