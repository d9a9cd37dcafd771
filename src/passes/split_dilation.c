/* A dilated 3x3 convolution is a plain one on each phase of the image. As a batch of such phases
 * it can use Winograd's transform. */
#include "graph/compose.h"
#include "kernels/band.h"
#include "passes/passes.h"

enum { MIN_CHANNELS = 32, MIN_PHASE = 4 };

static bool pays(const NkNode *conv) {
    const NkWindow *w = &conv->attributes.window;
    int32_t d = w->dilation[0];
    const NkWindow dilated = {{3, 3}, {1, 1}, {d, d}, {d, d}, {d, d}, .groups = 1};
    return d > 1 && !memcmp(w, &dilated, sizeof dilated) && nk_is_constant(conv->inputs[1]) &&
           nk_is_static(&conv->shape) && nk_size(conv, 0).constant &&
           nk_min(nk_size(conv->inputs[1], 2).constant, nk_size(conv, NK_CHANNELS).constant) >=
               MIN_CHANNELS &&
           nk_min(nk_size(conv, NK_HEIGHT).constant, nk_size(conv, NK_WIDTH).constant) >=
               MIN_PHASE * (int64_t)d;
}

static NkNode *split(NkGraph *g, NkNode *node, void *state) {
    (void)state;
    if (node->op != NK_OP_conv || !pays(node)) return NULL;
    NkNode *x = node->inputs[0];
    NkDim d = nk_dim(node->attributes.window.dilation[0]), batch = nk_size(x, 0);
    NkDim height = nk_dim_div_up(nk_size(x, NK_HEIGHT), d.constant),
          width = nk_dim_div_up(nk_size(x, NK_WIDTH), d.constant);
    x = nk_with_length(g, nk_with_length(g, x, NK_HEIGHT, nk_dim_mul(height, d)), NK_WIDTH,
                       nk_dim_mul(width, d));
    x = nk_transpose(g, NK_RESHAPE(g, x, batch, height, d, width, d, nk_size(x, NK_CHANNELS)),
                     NK_AXES(0, 2, 4, 1, 3, 5));
    x = nk_conv(g, nk_merge_axes(g, x, 0, 3), node->inputs[1], node->inputs[2],
                (NkWindow){{3, 3}, {1, 1}, {1, 1}, {1, 1}, {1, 1}, .groups = 1});
    x = nk_transpose(g, NK_RESHAPE(g, x, batch, d, d, height, width, nk_size(x, NK_CHANNELS)),
                     NK_AXES(0, 3, 1, 4, 2, 5));
    x = nk_merge_axes(g, nk_merge_axes(g, x, 3, 2), 1, 2);
    return nk_view(g, x, nk_identity_map(4), &node->shape);
}

void nk_split_dilation(NkGraph *g) { nk_rewrite(g, split, NULL); }
