/* Joins functions of one tensor of bytes into one table, and makes a table or a combination part of
 * the product that feeds it. */
#include "graph/bytes.h"
#include "passes/passes.h"

static bool is_lookup(const NkNode *x) {
    return x->op == NK_OP_byte_lookup && nk_is_constant(x->inputs[1]);
}
static NkNode *source_of(NkNode *x) { return is_lookup(x) ? x->inputs[0] : x; }

/* Levels of x, for each level of its source. */
static NkNode *table_of(NkGraph *g, NkNode *x) {
    double value;
    if (nk_is_uniform(x, &value))
        return nk_filled(g, NK_U8, &NK_SHAPE(nk_dim(256)), nk_level(x->element, (int32_t)value));
    return is_lookup(x) ? x->inputs[1] : nk_every_byte(g, NK_U8);
}

static NkNode *join_tables(NkGraph *g, NkNode *node, void *state) {
    NkNode **in = node->inputs, *table;
    (void)state;
    if (is_lookup(node) && is_lookup(in[0]))
        table = nk_byte_lookup(g, table_of(g, in[0]), NK_U8, in[1]);
    else if (node->op == NK_OP_byte_map && !nk_is_constant(in[0]) &&
             (source_of(in[0]) == source_of(in[1]) || nk_is_uniform(in[1], &(double){0})))
        table = nk_byte_map(g, table_of(g, in[0]), table_of(g, in[1]), NK_U8,
                            node->attributes.bytes.combination);
    else
        return NULL;
    return nk_byte_lookup(g, source_of(in[0]), node->element, table);
}

static bool is_open_product(const NkNode *x) {
    return nk_is_byte_product(x) && x->uses == 1 && x->input_count < NK_BYTE_OTHER;
}

static NkNode *fuse(NkGraph *g, NkNode *node, void *state) {
    NkNode **in = node->inputs, *fused;
    (void)state;
    if (is_lookup(node) && is_open_product(in[0]) &&
        nk_dim_is(nk_size(in[0]->inputs[NK_BYTE_TABLE - 1], 0), 0)) {
        fused = nk_clone(g, in[0], 0);
        fused->inputs[NK_BYTE_TABLE - 1] = in[1];
    } else if (node->op == NK_OP_byte_map) {
        NkCombination combination = node->attributes.bytes.combination;
        int side = is_open_product(in[1]) && (!is_open_product(in[0]) || in[1]->id > in[0]->id) &&
                   nk_swap_terms(&combination);
        if (!is_open_product(in[side])) return NULL;
        fused = nk_clone(g, in[side], 1);
        fused->inputs[fused->input_count++] = in[!side],
        fused->attributes.bytes.combination = combination;
    } else {
        return NULL;
    }
    fused->element = node->element;
    return nk_finish(g, fused);
}

void nk_join_tables(NkGraph *g) { nk_rewrite(g, join_tables, NULL); }
void nk_fuse_bytes(NkGraph *g) { nk_rewrite(g, fuse, NULL); }
