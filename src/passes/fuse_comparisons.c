/* A comparison whose result is only wanted as bool writes that itself. */
#include "passes/passes.h"

static NkNode *fuse(NkGraph *g, NkNode *node, void *state) {
    (void)state;
    if (node->op != NK_OP_cast || node->element != NK_BOOL) return NULL;
    const NkNode *source = node->inputs[0];
    if (source->op != NK_OP_map || !nk_is_comparison(source->function) || source->uses > 1)
        return NULL;
    NkNode *fused = nk_clone(g, source, 0);
    fused->element = NK_BOOL;
    return nk_finish(g, fused);
}

void nk_fuse_comparisons(NkGraph *g) { nk_rewrite(g, fuse, NULL); }
