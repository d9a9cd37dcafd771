#include "passes/coded.h"

#include <float.h>

bool nk_is_fixed_code(const NkNode *scale, const NkNode *zero_point, NkByteCode *code) {
    double step, zero;
    if (!nk_is_uniform(scale, &step) || !nk_is_uniform(zero_point, &zero)) return false;
    *code = (NkByteCode){(float)step, nk_level(zero_point->element, (int32_t)zero)};
    return step >= FLT_MIN && step <= FLT_MAX;
}

/* Resizing the positions along each axis tells which rows and columns to take. */
static NkNode *take_nearest(NkGraph *g, const NkNode *resize, NkNode *bytes) {
    for (int axis = NK_WIDTH; axis >= NK_HEIGHT; axis--) {
        NkNode *positions = nk_ramp(g, NK_F32, nk_size(bytes, axis), axis, 4);
        NkResize along = resize->attributes.resize;
        NkDim sizes[] = {nk_dim(1), nk_dim(1)};
        sizes[axis - NK_HEIGHT] = nk_size(resize, axis), along.scale[NK_WIDTH - axis] = 0;
        positions = nk_resize(g, positions, along, sizes[0], sizes[1]);
        bytes = nk_gather(
            g, bytes, nk_cast(g, NK_RESHAPE(g, positions, nk_size(resize, axis)), NK_I32), axis);
    }
    return bytes;
}

static bool only_selects(const NkNode *x) {
    const NkResize *resize = &x->attributes.resize;
    if (x->op == NK_OP_pool) return x->attributes.window.pooling == NK_POOL_MAX && x->uses == 1;
    if (x->op != NK_OP_resize) return nk_is_alias(x);
    return resize->method == NK_RESIZE_NEAREST && resize->grid != NK_GRID_CROP && x->uses == 1 &&
           nk_is_static(&x->shape) && nk_is_static(&x->inputs[0]->shape) &&
           nk_size(x, NK_CHANNELS).constant >= NK_PANEL;
}

static bool find(NkGraph *g, NkNode *x, NkCoded *coded, int depth) {
    if (x->op == NK_OP_dequantize) {
        NkNode *source = x->inputs[0];
        *coded = (NkCoded){nk_stored(source), source->inputs[1], source->inputs[2]};
        return x->element == NK_F32 && nk_is_byte(source->element) &&
               nk_dim_is(nk_elements(&coded->scale->shape), 1) &&
               nk_dim_is(nk_elements(&coded->zero_point->shape), 1);
    }
    if (!depth || !only_selects(x) || !find(g, x->inputs[0], coded, depth - 1)) return false;
    if (x->op == NK_OP_pool && !nk_is_fixed_code(coded->scale, coded->zero_point, &(NkByteCode){0}))
        return false;
    coded->bytes = x->op == NK_OP_resize ? take_nearest(g, x, coded->bytes)
                   : x->op == NK_OP_pool
                       ? nk_byte_pool(g, coded->bytes, coded->bytes->element, &x->shape,
                                      (NkByteLayer){.window = x->attributes.window})
                       : nk_seen_as(g, coded->bytes, x);
    return coded->bytes != NULL;
}

bool nk_find_coded(NkGraph *g, NkNode *x, NkCoded *coded) { return find(g, x, coded, 8); }
