/* Zeros joined around an image become the padding of the convolution or mean that reads it.
 * Max pooling ignores its padding, so zeros there must stay. */
#include "graph/bytes.h"
#include "passes/passes.h"

/* The width of a border of zeros, or 0 if the part is not one. */
static int32_t zero_border(const NkNode *part, int axis, double zero) {
    NkDim size = nk_size(part, axis);
    return nk_is_filled_with(part, zero) && !size.sum && size.constant < 1 << 16
               ? (int32_t)size.constant
               : 0;
}

/* Strips one border from the image, or returns NULL. */
static NkNode *strip_border(NkGraph *g, NkNode *image, NkWindow *window, double zero) {
    const NkNode *concat = nk_is_permuted(image) ? image->inputs[0] : image;
    NkViewMap map = concat == image ? nk_identity_map(4) : *image->view;
    if (concat->op != NK_OP_concat ||
        (map.axis[NK_HEIGHT] != concat->index && map.axis[NK_WIDTH] != concat->index))
        return NULL;
    int axis = map.axis[NK_WIDTH] == concat->index, last = concat->input_count - 1;
    int32_t before = zero_border(concat->inputs[0], concat->index, zero),
            after = zero_border(concat->inputs[last], concat->index, zero);
    if (concat->input_count != 1 + (before > 0) + (after > 0)) return NULL;
    NkNode *inside = concat->inputs[before > 0];
    NkShape shape = image->shape;
    shape.dims[NK_HEIGHT + axis] = nk_size(inside, concat->index);
    window->before[axis] += before, window->after[axis] += after;
    return nk_view(g, inside, map, &shape);
}

static bool counts_padding(const NkNode *node) {
    const NkWindow *w = &node->attributes.window;
    if (node->op == NK_OP_conv || node->op == NK_OP_byte_conv) return !w->padding;
    if (node->op != NK_OP_pool || w->padding) return false;
    return w->pooling == NK_POOL_MEAN_WITH_PADDING ||
           (w->pooling == NK_POOL_MEAN &&
            !(w->before[0] | w->before[1] | w->after[0] | w->after[1]));
}

static NkNode *fold(NkGraph *g, NkNode *node, void *state) {
    (void)state;
    if (!counts_padding(node)) return NULL;
    double zero = 0;
    if (node->op == NK_OP_byte_conv && !nk_is_uniform(node->inputs[NK_BYTE_ZERO - 1], &zero))
        return NULL;
    zero -= nk_level(node->inputs[0]->element, 0);
    NkNode *result = nk_clone(g, node, 0);
    for (NkNode *inside;
         (inside = strip_border(g, result->inputs[0], &result->attributes.window, zero));)
        result->inputs[0] = inside;
    if (result->inputs[0] == node->inputs[0]) return NULL;
    if (node->op == NK_OP_pool) result->attributes.window.pooling = NK_POOL_MEAN_WITH_PADDING;
    return nk_finish(g, result);
}

void nk_fold_padding(NkGraph *g) { nk_rewrite(g, fold, NULL); }
