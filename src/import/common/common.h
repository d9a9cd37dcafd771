/* Operators and argument rules that several formats share. */
#ifndef NK_IMPORT_COMMON_COMMON_H
#define NK_IMPORT_COMMON_COMMON_H

#include "graph/compose.h"

enum { NK_MAX_COUNT = 1 << 24, NK_MAX_SPATIAL = 3 };

typedef struct NkIntegers {
    const int64_t *items;
    int count;
    bool given;
} NkIntegers;

/* Integers that may depend on the symbols, or on data. */
typedef struct NkKnown {
    const NkDim *items;
    int count;
} NkKnown;

/* messages.c */
/* The place of an error. An omitted input is NULL. */
const char *nk_describe_node(NkGraph *g, const char *name, const char *type, NkNode *const *inputs,
                             int count);
/* Fails unless the list is empty. */
void nk_refuse_operators(NkGraph *g, const NkText *list, const char *page);

/* arguments.c */
/* Sizes that only a run can tell are read then. */
NkKnown nk_sizes_in(NkGraph *g, NkNode *list);
/* These must be constants. */
NkIntegers nk_integers_in(NkGraph *g, NkNode *list, const char *what);
NkShape nk_shape_of(NkGraph *g, NkKnown values);
/* The same, where no size may be negative. */
NkShape nk_checked_shape_of(NkGraph *g, NkKnown values);
unsigned nk_axis_mask(NkGraph *g, NkIntegers axes, int rank);
/* A tensor that must hold one element, as a scalar. */
NkNode *nk_as_scalar(NkGraph *g, NkNode *x);
/* Checks a small count or size that `name` gave. */
int32_t nk_bounded(NkGraph *g, int64_t value, int64_t least, const char *name);

/* shapes.c */
static inline NkNode *nk_flatten(NkGraph *g, NkNode *x) {
    return nk_merge_axes(g, x, 0, x->shape.rank);
}
/* A size of -1 stands for the rest. */
NkDim nk_size_or_rest(NkGraph *g, NkDim size, NkDim rest);
/* One size may be -1. With `zero_copies`, a zero keeps x's size. */
NkNode *nk_reshape_inferring(NkGraph *g, NkNode *x, NkKnown sizes, bool zero_copies);
/* An empty list drops every axis of size one. */
NkNode *nk_squeeze_listed(NkGraph *g, NkNode *x, NkIntegers axes);
/* An empty list reverses the axes. */
NkNode *nk_permute(NkGraph *g, NkNode *x, NkIntegers order);
NkNode *nk_tile(NkGraph *g, NkNode *x, NkKnown repeats);
/* With no sizes, the parts are equal but for the last. */
void nk_split(NkGraph *g, NkNode *x, int axis, NkKnown sizes, NkNode **parts, int count);
/* A negative position counts from the end. */
NkDim nk_from_either_end(NkDim position, NkDim size);
/* Python's start:end:step. */
NkNode *nk_slice_between(NkGraph *g, NkNode *x, int axis, NkDim start, NkDim end, int64_t step);
NkNode *nk_flip(NkGraph *g, NkNode *x, int axis);
NkNode *nk_range(NkGraph *g, NkNode *start, NkNode *limit, NkNode *step);

/* blocks.c */
/* Images are [N, C, H, W]. */
NkNode *nk_depth_to_space(NkGraph *g, NkNode *x, int64_t size, bool channels_outermost);
NkNode *nk_space_to_depth(NkGraph *g, NkNode *x, int64_t size, bool channels_outermost);

typedef struct NkBlocks {
    NkIntegers sizes;
    NkKnown margins; /* before and after, for each axis in turn; may be absent */
    int first_axis;
} NkBlocks;

NkNode *nk_space_to_batch(NkGraph *g, NkNode *x, NkBlocks blocks, double fill);
NkNode *nk_batch_to_space(NkGraph *g, NkNode *x, NkBlocks blocks);

/* formulas.c */
/* The remainder with the divisor's sign. */
NkNode *nk_floor_modulo(NkGraph *g, NkNode *x, NkNode *divisor);
NkNode *nk_sign(NkGraph *g, NkNode *x);
/* x where it is positive, else alpha * (exp(x / width) - 1). */
NkNode *nk_exponential_unit(NkGraph *g, NkNode *x, float alpha, float width);

/* x / (bias + alpha * the sum of `size` neighbouring squares)^beta */
typedef struct NkLocalResponse {
    int64_t size;
    double bias, alpha, beta;
} NkLocalResponse;

NkNode *nk_local_response(NkGraph *g, NkNode *x, int axis, NkLocalResponse response);
NkNode *nk_running_total(NkGraph *g, NkNode *x, int axis, NkReduction kind, bool exclusive,
                         bool reverse);
NkNode *nk_reverse_sequences(NkGraph *g, NkNode *x, NkNode *lengths, int64_t batch_axis,
                             int64_t time_axis);
NkNode *nk_one_hot(NkGraph *g, NkNode *index, NkDim depth, int axis, NkNode *on, NkNode *off);
/* column - row, for each element of the last two axes. */
NkNode *nk_diagonals(NkGraph *g, const NkNode *x);

/* selection.c */
/* Where the k largest or smallest lie, best first. */
NkNode *nk_top_positions(NkGraph *g, NkNode *x, int axis, NkDim k, bool largest);
/* [rank, count] */
NkNode *nk_true_coordinates(NkGraph *g, NkNode *x);

/* The distinct slices, where each first comes, which one each slice is, and how often each comes.
 */
typedef struct NkUnique {
    NkNode *values, *firsts, *inverse, *counts;
} NkUnique;

NkUnique nk_unique(NkGraph *g, NkNode *x, int axis, bool sorted);
/* [top, left, bottom, right], from two corners in either order or from a centre and a size. */
NkNode *nk_box_corners(NkGraph *g, NkNode *boxes, bool centred);

/* random.c */
/* Doubles in (0, 1), and from the standard normal distribution. */
NkNode *nk_random_uniform(NkGraph *g, uint64_t seed, const NkShape *shape);
NkNode *nk_random_normal(NkGraph *g, uint64_t seed, const NkShape *shape);
/* `count` draws for each row, as doubles. */
NkNode *nk_random_classes(NkGraph *g, uint64_t seed, NkNode *logits, NkDim count);

/* volumes.c. Volumes are [N, D, H, W, C], and filters [D, H, W, C, outputs]. */
/* Axes are depth, height and width. Fewer spatial axes leave the first ones at size one. */
typedef struct NkGeometry {
    int count;
    int32_t size[NK_MAX_SPATIAL], stride[NK_MAX_SPATIAL], dilation[NK_MAX_SPATIAL],
        before[NK_MAX_SPATIAL], after[NK_MAX_SPATIAL];
    int padding, groups;
} NkGeometry;

typedef NkNode *(*NkConvolve)(NkGraph *g, NkNode *x, NkNode *filter, NkNode *bias, NkWindow window);

NkWindow nk_window_over(const NkGeometry *w, int height, int width);
NkNode *nk_as_images(NkGraph *g, NkNode *volume);
NkNode *nk_as_volume(NkGraph *g, NkNode *images, const NkNode *like);
NkNode *nk_convolve_volume(NkGraph *g, NkConvolve convolve, NkNode *x, NkNode *filter, NkNode *bias,
                           const NkGeometry *w);
/* `before` and `after` crop the output. */
NkNode *nk_convolve_volume_transposed(NkGraph *g, NkNode *x, NkNode *filter, NkNode *bias,
                                      NkGeometry w);

#endif
