/* Parts that several composite operators share, each a few calls on the builder. */
#ifndef NK_GRAPH_COMPOSE_H
#define NK_GRAPH_COMPOSE_H

#include "graph/builder.h"

#define NK_RESHAPE(g, x, ...) nk_reshape(g, x, &NK_SHAPE(__VA_ARGS__))

static inline bool nk_is_half(const NkNode *x) {
    return x->element == NK_F16 || x->element == NK_BF16;
}
/* Half precision becomes float32, so that a composite rounds only once. */
static inline NkNode *nk_widened(NkGraph *g, NkNode *x) {
    return nk_is_half(x) ? nk_cast(g, x, NK_F32) : x;
}
/* Whether float32 holds every value of x's type. */
static inline bool nk_fits_float(const NkNode *x) {
    return x->element == NK_F32 || nk_element_bytes(x->element) <= 2;
}
/* A function of x and a number of x's type. */
#define NK_WITH(g, function, x, number) nk_map_with(g, NK_FN_##function, x, number)
static inline NkNode *nk_map_with(NkGraph *g, NkFunction function, NkNode *x, double number) {
    return nk_map(g, function, NK_NODES(x, nk_like(g, x, number)));
}
/* The same with a dimension. */
#define NK_WITH_DIM(g, function, x, dim) nk_map_with_dim(g, NK_FN_##function, x, dim)
static inline NkNode *nk_map_with_dim(NkGraph *g, NkFunction function, NkNode *x, NkDim dim) {
    return nk_map(g, function, NK_NODES(x, nk_dim_scalar(g, x->element, dim)));
}
static inline NkNode *nk_reduce_axes(NkGraph *g, NkNode *x, NkReduction kind, unsigned axes) {
    return nk_reduce(g, x, (NkLines){.axes = (int32_t)axes, .reduction = (int32_t)kind});
}

/* compose.c */
void nk_require_rank(NkGraph *g, const NkNode *x, int rank, const char *what);
/* x, which must have this shape, with exactly these dimensions. */
NkNode *nk_shaped(NkGraph *g, NkNode *x, NkShape shape, const char *what);
/* Reduces one axis and drops it. */
NkNode *nk_collapse(NkGraph *g, NkNode *x, NkReduction kind, int axis);
/* 0, 1, ... along one axis of a tensor of the given rank. */
NkNode *nk_ramp(NkGraph *g, NkElement element, NkDim count, int axis, int rank);
/* Splits an axis into `parts` equal parts, which become the outer axis. */
NkNode *nk_split_into(NkGraph *g, NkNode *x, int axis, NkDim parts);
/* Pads with zeros, or crops, at the end of an axis. */
NkNode *nk_with_length(NkGraph *g, NkNode *x, int axis, NkDim length);
/* Joins tensors along a new axis. */
NkNode *nk_stack(NkGraph *g, NkNode *const *inputs, int count, int axis);
/* A cast that rounds to nearest and saturates when it goes to integers. */
NkNode *nk_round_to(NkGraph *g, NkNode *x, NkElement element);
/* Interpolation filters, at a distance in samples. */
NkNode *nk_linear_weight(NkGraph *g, NkNode *distance);
NkNode *nk_cubic_weight(NkGraph *g, NkNode *distance, double a);
/* weight * x, where a weight of zero hides even an infinity. */
NkNode *nk_weighted(NkGraph *g, NkNode *x, NkNode *weight);

/* How `count` windows of `size` taps move along one axis, from `before` ahead of its start. */
typedef struct NkSlide {
    NkDim size, stride, before, count;
    int64_t dilation;
} NkSlide;

/* `count` axes from `first` come to number windows, and an axis of taps is appended for each. */
NkNode *nk_unfold(NkGraph *g, NkNode *x, int first, const NkSlide *slides, int count, double fill);
/* The transpose of that: adds taps along `axis`, of windows along the next, into `length` places.
 */
NkNode *nk_overlap_add(NkGraph *g, NkNode *x, int axis, NkSlide slide, NkDim length);

/* layers.c */
NkSlide nk_slide(NkGraph *g, const NkWindow *window, int axis, NkDim size, bool round_up);
/* The shapes of layers' results. These check the operands, and complete the window or broadcast the
 * matrices over one batch. */
NkShape nk_convolved_shape(NkGraph *g, NkOp op, const NkNode *x, const NkNode *filter,
                           const NkNode *bias, NkWindow *window);
NkShape nk_pooled_shape(NkGraph *g, const NkNode *x, NkWindow *window, bool round_up);
NkShape nk_align_matrices(NkGraph *g, NkNode **a, NkNode **b);
/* Exact int32 results from float32 operands that hold integers from -255 to 255. */
NkNode *nk_exact_matmul(NkGraph *g, NkNode *a, NkNode *b);
NkNode *nk_exact_conv(NkGraph *g, NkNode *x, NkNode *filter, NkNode *bias, NkWindow window);

/* wide_layers.c, wide_resize.c: layers on types that float32 kernels would round. The arguments
 * are already checked. */
typedef NkNode *(*NkMultiply)(NkGraph *g, NkNode *a, NkNode *b);
NkNode *nk_wide_conv(NkGraph *g, NkNode *x, NkNode *filter, const NkWindow *window,
                     NkMultiply multiply);
NkNode *nk_wide_conv_transpose(NkGraph *g, NkNode *x, NkNode *filter, const NkWindow *window,
                               const NkShape *shape);
NkNode *nk_wide_pool(NkGraph *g, NkNode *x, const NkWindow *window, bool round_up);
NkNode *nk_wide_softmax(NkGraph *g, NkNode *x, NkLines lines);
NkNode *nk_wide_normalize(NkGraph *g, NkNode *x, NkLines lines);
NkNode *nk_wide_resize(NkGraph *g, NkNode *x, const NkResize *resize, const NkShape *shape);

#endif
