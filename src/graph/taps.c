#include "graph/taps.h"

NkSampleTaps nk_taps_around(NkGraph *g, NkNode *positions, int method) {
    positions = nk_unsqueeze(g, positions, 0);
    if (method == NK_RESIZE_NEAREST)
        return (NkSampleTaps){NK_MAP(g, ROUND, positions),
                              nk_filled(g, positions->element, &positions->shape, 1)};
    bool cubic = method == NK_RESIZE_CUBIC;
    NkNode *offsets =
        nk_ramp(g, positions->element, nk_dim(cubic ? 4 : 2), 0, positions->shape.rank);
    NkNode *places = NK_MAP(g, ADD, NK_MAP(g, FLOOR, positions), NK_WITH(g, SUB, offsets, cubic));
    NkNode *distance = NK_MAP(g, SUB, places, positions);
    return (NkSampleTaps){places, cubic ? nk_cubic_weight(g, distance, -0.75)
                                        : nk_linear_weight(g, distance)};
}

NkSampleTaps nk_taps_within(NkGraph *g, NkSampleTaps taps, NkDim size, bool hide) {
    NkNode *zero = nk_like(g, taps.places, 0),
           *last = nk_dim_scalar(g, zero->element, nk_dim_plus(size, -1));
    NkNode *places = NK_MAP(g, CLAMP, taps.places, zero, last);
    if (hide)
        taps.weights = NK_MAP(g, SELECT, NK_MAP(g, EQUAL, places, taps.places), taps.weights, zero);
    return (NkSampleTaps){places, taps.weights};
}

/* Pairs each tap of `a` with each of `b`. */
static NkNode *paired(NkGraph *g, NkFunction function, NkNode *a, NkNode *b) {
    return nk_merge_axes(g, nk_map(g, function, NK_NODES(nk_unsqueeze(g, a, 1), b)), 0, 2);
}

NkNode *nk_read_taps(NkGraph *g, NkNode *x, NkNode *images, const NkSampleTaps *taps) {
    NkNode *places = nk_unsqueeze(g, nk_cast(g, images, NK_I64), 0);
    NkNode *weights = nk_filled(g, x->element, &places->shape, 1);
    for (int i = 0; i < x->shape.rank - 2; i++) {
        places = paired(g, NK_FN_ADD, NK_WITH_DIM(g, MUL, places, nk_size(x, 1 + i)),
                        nk_cast(g, taps[i].places, NK_I64));
        weights = paired(g, NK_FN_MUL, weights, nk_cast(g, taps[i].weights, x->element));
    }
    x = nk_gather(g, nk_merge_axes(g, x, 0, x->shape.rank - 1), places, 0);
    return nk_weighted(g, x, nk_unsqueeze(g, weights, -1));
}
