/* Where the windows of a transposed convolution tile the width, each input pixel makes a run of
 * output pixels. With few channels the run is better one pixel, which fills more of a vector and is
 * written in one piece. */
#include "kernels/band.h"
#include "passes/passes.h"

static NkNode *join(NkGraph *g, NkNode *node, void *state) {
    (void)state;
    NkWindow w = node->attributes.window;
    if (node->op != NK_OP_conv_transpose || w.groups > 1 || w.padding || w.stride[1] == 1 ||
        w.size[1] != w.stride[1] || w.dilation[1] > 1 || w.before[1] || w.after[1] ||
        nk_dim_range(nk_size(node, NK_CHANNELS)).high >= NK_PANEL)
        return NULL;
    NkNode *filter = nk_merge_axes(g, nk_move_axis(g, node->inputs[1], 1, 2), 2, 2);
    NkShape run = NK_SHAPE(nk_dim(w.stride[1]), nk_size(node, NK_CHANNELS));
    NkNode *bias = nk_merge_axes(g, nk_broadcast(g, node->inputs[2], &run), 0, 2);
    w.size[1] = w.stride[1] = 1;
    NkNode *joined = nk_conv_transpose(g, node->inputs[0], nk_unsqueeze(g, filter, 1), bias, w);
    return nk_reshape(g, joined, &node->shape);
}

void nk_join_phases(NkGraph *g) { nk_rewrite(g, join, NULL); }
