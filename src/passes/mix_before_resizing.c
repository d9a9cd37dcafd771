/* A pointwise convolution commutes with resizing, so it runs before an image is enlarged. That also
 * holds for each enlarged part of a concatenation, whose results then add up. */
#include "kernels/band.h"
#include "passes/passes.h"

static bool enlarges(const NkNode *x) {
    return x->op == NK_OP_resize && x->attributes.resize.grid != NK_GRID_CROP &&
           nk_dim_range(nk_elements(&x->shape)).typical >=
               2 * nk_dim_range(nk_elements(&x->inputs[0]->shape)).typical;
}

/* Resizing more channels than before must not cost more than it saves. */
static bool pays(const NkNode *part, const NkNode *conv) {
    enum { MIN_CHANNELS = 32 };
    NkDim channels = nk_size(part, NK_CHANNELS);
    return enlarges(part) &&
           channels.constant >= nk_min(MIN_CHANNELS, nk_size(conv, NK_CHANNELS).constant);
}

static NkNode *mix_part(NkGraph *g, const NkNode *conv, NkNode *part, NkDim first) {
    NkNode *filter = nk_slice(g, conv->inputs[1], 2, first, nk_size(part, NK_CHANNELS), 1);
    NkNode *bias = first.constant ? NULL : conv->inputs[2];
    if (!pays(part, conv)) return nk_conv(g, part, filter, bias, conv->attributes.window);
    return nk_resize(g, nk_conv(g, part->inputs[0], filter, bias, conv->attributes.window),
                     part->attributes.resize, nk_size(part, NK_HEIGHT), nk_size(part, NK_WIDTH));
}

static NkNode *mix(NkGraph *g, NkNode *node, void *state) {
    (void)state;
    if (!nk_is_pointwise(node) || !nk_is_constant(node->inputs[1]) || node->inputs[0]->uses > 1)
        return NULL;
    NkNode *image = node->inputs[0];
    if (pays(image, node)) return mix_part(g, node, image, nk_dim(0));
    const NkNode *concat = nk_is_permuted(image) ? image->inputs[0] : image;
    NkViewMap map = concat == image ? nk_identity_map(4) : *image->view;
    if (concat->op != NK_OP_concat || concat->index != map.axis[NK_CHANNELS] || concat->uses > 1)
        return NULL;
    NkNode **parts = NK_NEW(g->context, NkNode *, concat->input_count), *sum = NULL;
    bool any = false;
    for (int i = 0; i < concat->input_count; i++) {
        NkShape shape = image->shape;
        shape.dims[NK_CHANNELS] = nk_size(concat->inputs[i], concat->index);
        if (shape.dims[NK_CHANNELS].sum) return NULL;
        parts[i] = nk_view(g, concat->inputs[i], map, &shape), any |= pays(parts[i], node);
    }
    NkDim first = nk_dim(0);
    for (int i = 0; i < concat->input_count && any;
         first = nk_dim_add(first, nk_size(parts[i++], NK_CHANNELS))) {
        NkNode *mixed = mix_part(g, node, parts[i], first);
        sum = sum ? NK_MAP(g, ADD, sum, mixed) : mixed;
    }
    return sum;
}

void nk_mix_before_resizing(NkGraph *g) { nk_rewrite(g, mix, NULL); }
