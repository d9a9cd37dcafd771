/* Parts that several composite operators share. */
#include "graph/compose.h"

void nk_require_rank(NkGraph *g, const NkNode *x, int rank, const char *what) {
    if (x->shape.rank != rank)
        NK_INVALID(g, "%s must have rank %d, not shape %s", what, rank,
                   nk_shape_text(g->context, &x->shape));
}

NkNode *nk_shaped(NkGraph *g, NkNode *x, NkShape shape, const char *what) {
    nk_require_rank(g, x, shape.rank, what);
    for (int i = 0; i < shape.rank; i++)
        nk_require_equal(g, nk_size(x, i), shape.dims[i],
                         nk_format(g->context, "a size of %s", what));
    return nk_view(g, x, nk_identity_map(shape.rank), &shape);
}

NkNode *nk_collapse(NkGraph *g, NkNode *x, NkReduction kind, int axis) {
    unsigned axes = 1u << nk_axis(g, axis, x->shape.rank);
    return nk_squeeze(g, nk_reduce_axes(g, x, kind, axes), axes);
}

NkNode *nk_ramp(NkGraph *g, NkElement element, NkDim count, int axis, int rank) {
    if (rank > NK_MAX_AXES)
        NK_UNSUPPORTED(g, "an intermediate rank of %d exceeds the limit of %d", rank, NK_MAX_AXES);
    return nk_along(g, nk_cast(g, nk_iota(g, count), element), axis, rank);
}

NkNode *nk_split_into(NkGraph *g, NkNode *x, int axis, NkDim parts) {
    axis = nk_axis(g, axis, x->shape.rank);
    nk_require_at_least(g, parts, nk_dim(1), "the number of groups");
    return nk_split_axis(g, x, axis, parts, nk_dim_div(nk_size(x, axis), parts));
}

NkNode *nk_with_length(NkGraph *g, NkNode *x, int axis, NkDim length) {
    axis = nk_axis(g, axis, x->shape.rank);
    NkDim missing = nk_dim_max(nk_dim_sub(length, nk_size(x, axis)), nk_dim(0));
    x = nk_pad(g, x, axis, nk_dim(0), missing, NK_PAD_CONSTANT, nk_like(g, x, 0));
    return nk_slice(g, x, axis, nk_dim(0), length, 1);
}

NkNode *nk_stack(NkGraph *g, NkNode *const *inputs, int count, int axis) {
    NkNode **parts = NK_NEW(g->context, NkNode *, count);
    for (int i = 0; i < count; i++) parts[i] = nk_unsqueeze(g, inputs[i], axis);
    return nk_concat(g, parts, count, axis);
}

NkNode *nk_round_to(NkGraph *g, NkNode *x, NkElement element) {
    if (nk_is_real(element) || x->element == element) return nk_cast(g, x, element);
    return nk_saturate_to(g, NK_MAP(g, ROUND, x), element);
}

NkNode *nk_linear_weight(NkGraph *g, NkNode *distance) {
    return NK_WITH(g, MAX, NK_MAP(g, SUB, nk_like(g, distance, 1), NK_MAP(g, ABS, distance)), 0);
}

NkNode *nk_cubic_weight(NkGraph *g, NkNode *distance, double a) {
    NkNode *x = NK_WITH(g, MIN, NK_MAP(g, ABS, distance), 2), *to_two = NK_WITH(g, SUB, x, 2);
    // Both pieces have a root at one.
    NkNode *inner =
        NK_WITH(g, SUB, NK_MAP(g, MUL, NK_WITH(g, SUB, NK_WITH(g, MUL, x, a + 2), 1), x), 1);
    NkNode *outer = NK_WITH(g, MUL, NK_MAP(g, MUL, to_two, to_two), a);
    return NK_MAP(g, MUL, NK_WITH(g, SUB, x, 1),
                  NK_MAP(g, SELECT, NK_WITH(g, LESS, x, 1), inner, outer));
}

NkNode *nk_weighted(NkGraph *g, NkNode *x, NkNode *weight) {
    return NK_MAP(g, SELECT, weight, NK_MAP(g, MUL, x, weight), nk_like(g, x, 0));
}

/* From the first tap of the first window to the last tap of the last. */
static NkDim extent(NkSlide slide) {
    return nk_dim_add(nk_dim_mul(nk_dim_plus(slide.count, -1), slide.stride),
                      nk_dim_plus(nk_dim_times(nk_dim_plus(slide.size, -1), slide.dilation), 1));
}

NkNode *nk_unfold(NkGraph *g, NkNode *x, int first, const NkSlide *slides, int count, double fill) {
    if (x->shape.rank + count > NK_MAX_AXES) NK_UNSUPPORTED(g, "the rank is too high for windows");
    NkViewMap map = nk_identity_map(x->shape.rank);
    NkShape shape = x->shape;
    for (int i = 0, axis = first; i < count; i++, axis++) {
        NkSlide slide = slides[i];
        NkDim after = nk_dim_sub(extent(slide), nk_dim_add(slide.before, nk_size(x, axis)));
        x = nk_pad(g, x, axis, slide.before, nk_dim_max(after, nk_dim(0)), NK_PAD_CONSTANT,
                   nk_like(g, x, fill));
        shape.dims[axis] = slide.count, map.step[axis] = slide.stride;
        map.axis[shape.rank] = axis, map.step[shape.rank] = nk_dim(slide.dilation);
        shape.dims[shape.rank++] = slide.size;
    }
    return nk_view(g, x, map, &shape);
}

NkNode *nk_overlap_add(NkGraph *g, NkNode *x, int axis, NkSlide slide, NkDim length) {
    NkNode *taps =
        NK_WITH_DIM(g, MUL, nk_ramp(g, NK_I64, slide.size, 0, 2), nk_dim(slide.dilation));
    NkNode *starts = NK_WITH_DIM(g, MUL, nk_iota(g, slide.count), slide.stride);
    x = nk_merge_axes(g, x, axis, 2);
    NkNode *places =
        nk_along(g, nk_merge_axes(g, NK_MAP(g, ADD, taps, starts), 0, 2), axis, x->shape.rank);
    NkShape shape = x->shape;
    NkDim ahead = nk_dim_max(slide.before, nk_dim(0)), behind = nk_dim_sub(ahead, slide.before);
    shape.dims[axis] = nk_dim_max(nk_dim_add(behind, extent(slide)), nk_dim_add(ahead, length));
    places = nk_broadcast(g, NK_WITH_DIM(g, ADD, places, behind), &x->shape);
    x = nk_scatter_elements(g, nk_filled(g, x->element, &shape, 0), places, x, axis, NK_FN_ADD);
    return nk_slice(g, x, axis, ahead, length, 1);
}
