/* Drops the outer taps of a filter that only ever meet padding, as on a small image. */
#include "kernels/band.h"
#include "passes/passes.h"

static NkNode *crop(NkGraph *g, NkNode *node, void *state) {
    (void)state;
    if (node->op != NK_OP_conv || node->attributes.window.padding ||
        !nk_is_constant(node->inputs[1]))
        return NULL;
    NkWindow w = node->attributes.window;
    NkNode *filter = node->inputs[1];
    for (int axis = 0; axis < 2; axis++) {
        NkDim in = nk_size(node->inputs[0], NK_HEIGHT + axis),
              out = nk_size(node, NK_HEIGHT + axis);
        if (in.sum || out.sum) continue;
        int64_t last_start = (out.constant - 1) * w.stride[axis] - w.before[axis];
        int64_t first = nk_taps_inside(&w, axis, last_start, in.constant).begin;
        int64_t end = nk_taps_inside(&w, axis, -w.before[axis], in.constant).end;
        if (end <= first) return NULL;
        filter = nk_slice(g, filter, axis, nk_dim(first), nk_dim(end - first), 1);
        w.before[axis] -= (int32_t)first * w.dilation[axis];
        w.after[axis] -= (w.size[axis] - (int32_t)end) * w.dilation[axis];
    }
    if (nk_same_shape(&filter->shape, &node->inputs[1]->shape)) return NULL;
    return nk_conv(g, node->inputs[0], filter, node->inputs[2], w);
}

void nk_crop_filters(NkGraph *g) { nk_rewrite(g, crop, NULL); }
