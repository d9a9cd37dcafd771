/* A byte convolution with few outputs computes neighbouring pixels as more channels of one, under a
 * wider filter, so that they fill the vectors. */
#include "graph/bytes.h"
#include "passes/passes.h"

static NkNode *folded_filter(NkGraph *g, NkNode *filter, int64_t fold, int64_t stride) {
    NkNode *parts[NK_PANEL];
    for (int64_t i = 0; i < fold; i++)
        parts[i] = nk_pad(g, filter, 1, nk_dim(i * stride), nk_dim((fold - 1 - i) * stride),
                          NK_PAD_CONSTANT, nk_like(g, filter, 0));
    return nk_concat(g, parts, (int)fold, 3);
}

static NkNode *fold_pixels(NkGraph *g, NkNode *node, void *state) {
    enum { MANY_PIXELS = 64 };
    const NkWindow *window = &node->attributes.window;
    (void)state;
    if (node->op != NK_OP_byte_conv || window->groups > 1 || window->dilation[1] > 1 ||
        window->padding || node->input_count >= NK_BYTE_OTHER ||
        nk_has_weight_zeros(node->inputs[2]))
        return NULL;
    const NkDim width = nk_size(node, NK_WIDTH), outputs = nk_size(node, NK_CHANNELS);
    int64_t fold = NK_PANEL / outputs.constant;
    while (fold > 1 && width.constant % fold) fold--;
    // The filter must grow by much less than the pixels shrink.
    if (fold < 2 || width.sum || 4 * (int64_t)window->stride[1] > 3 * (int64_t)window->size[1] ||
        nk_dim_range(nk_elements(&node->shape)).typical < MANY_PIXELS * outputs.constant)
        return NULL;
    NkNode *folded = nk_clone(g, node, 0), *columns[NK_PANEL];
    for (int64_t i = 0; i < fold; i++) columns[i] = node->inputs[2];
    folded->inputs[1] = folded_filter(g, node->inputs[1], fold, window->stride[1]);
    folded->inputs[2] = nk_concat(g, columns, (int)fold, 1);
    folded->attributes.window.size[1] = (int32_t)nk_size(folded->inputs[1], 1).constant;
    folded->attributes.window.stride[1] *= (int32_t)fold;
    folded->shape.dims[NK_WIDTH] = nk_dim(width.constant / fold),
    folded->shape.dims[NK_CHANNELS] = nk_dim_times(outputs, fold);
    return nk_reshape(g, nk_finish(g, folded), &node->shape);
}

void nk_fold_pixels(NkGraph *g) { nk_rewrite(g, fold_pixels, NULL); }
