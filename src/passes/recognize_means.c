/* An average pool over the whole image is a mean, whose kernel has no windows to keep track of. */
#include "kernels/band.h"
#include "passes/passes.h"

static bool covers_image(const NkNode *pool) {
    const NkWindow *w = &pool->attributes.window;
    bool covers = w->pooling != NK_POOL_MAX && !w->padding && !w->planar;
    for (int axis = 0; axis < 2; axis++)
        covers &= nk_dim_is(nk_size(pool->inputs[0], NK_HEIGHT + axis), w->size[axis]) &&
                  nk_dim_is(nk_size(pool, NK_HEIGHT + axis), 1) && w->dilation[axis] == 1 &&
                  !w->before[axis] && !w->after[axis];
    return covers;
}

static NkLines mean_along(int axes) { return (NkLines){.axes = axes, .reduction = NK_REDUCE_MEAN}; }

/* Few channels would leave one sum waiting for itself, so a large image adds up its rows first. */
static NkNode *mean_of_image(NkGraph *g, NkNode *x) {
    enum { FEW_CHANNELS = 64, MANY_PIXELS = 1024 };
    NkDim pixels = nk_dim_mul(nk_size(x, NK_HEIGHT), nk_size(x, NK_WIDTH));
    if (pixels.constant >= MANY_PIXELS &&
        nk_dim_range(nk_size(x, NK_CHANNELS)).high <= FEW_CHANNELS)
        x = nk_reduce(g, x, mean_along(1 << NK_HEIGHT));
    return nk_reduce(g, x, mean_along(1 << NK_HEIGHT | 1 << NK_WIDTH));
}

static NkNode *recognize(NkGraph *g, NkNode *node, void *state) {
    (void)state;
    if (node->op != NK_OP_pool || !covers_image(node)) return NULL;
    NkNode *x = node->inputs[0];
    // A sum that nothing else reads need never be written.
    if (!nk_is_map(x, NK_FN_ADD) || x->uses > 1) return mean_of_image(g, x);
    NkNode *first = mean_of_image(g, x->inputs[0]);
    return NK_MAP(g, ADD, first, mean_of_image(g, x->inputs[1]));
}

void nk_recognize_means(NkGraph *g) { nk_rewrite(g, recognize, NULL); }
