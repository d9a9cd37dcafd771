/* The builder. It alone knows broadcasting, type rules and folding, so an importer's operator is a
 * few of these calls. Each fails with a message when its arguments do not fit. */
#ifndef NK_GRAPH_BUILDER_H
#define NK_GRAPH_BUILDER_H

#include "graph/graph.h"

#define NK_NODES(...)                                                                              \
    (NkNode *[]){__VA_ARGS__}, (int)(sizeof((NkNode *[]){__VA_ARGS__}) / sizeof(NkNode *))
#define NK_AXES(...) (const int[]){__VA_ARGS__}, (int)(sizeof((int[]){__VA_ARGS__}) / sizeof(int))

/* A negative axis counts from the end. */
static inline NkDim nk_size(const NkNode *x, int axis) {
    return x->shape.dims[axis < 0 ? x->shape.rank + axis : axis];
}

/* constants.c */
/* `data` is dense, aligned, and outlives the graph. */
NkNode *nk_constant(NkGraph *g, NkElement element, const NkShape *shape, const void *data);
NkNode *nk_scalar(NkGraph *g, NkElement element, double value);
NkNode *nk_filled(NkGraph *g, NkElement element, const NkShape *shape, double value);
/* An integer tensor whose values are dimensions. */
NkNode *nk_dims(NkGraph *g, NkElement element, const NkShape *shape, const NkDim *values);
NkNode *nk_dim_scalar(NkGraph *g, NkElement element, NkDim value);
static inline bool nk_is_constant(const NkNode *x) { return x->op == NK_OP_constant; }
NkNumber nk_constant_at(const NkNode *constant, int64_t position);
double nk_real_at(const NkNode *constant, int64_t position);
/* Whether every element is one known number. */
bool nk_is_uniform(const NkNode *x, double *value);
bool nk_is_filled_with(const NkNode *x, double value);
bool nk_is_finite(const NkNode *constant);
/* The values of a small integer tensor that are known in terms of the symbols, or NULL. */
const NkDim *nk_known_values(NkGraph *g, const NkNode *x);

/* symbolic.c: each gives NULL unless its inputs are known values, and some are symbolic. */
NkNode *nk_symbolic_map(NkGraph *g, NkFunction function, NkNode *const *inputs, int count);
NkNode *nk_symbolic_concat(NkGraph *g, NkNode *const *inputs, int count, int axis,
                           const NkShape *shape);
NkNode *nk_symbolic_reduce(NkGraph *g, NkNode *x, NkReduction reduction, const NkShape *shape);

/* views.c */
int nk_axis(NkGraph *g, int64_t axis, int rank);
NkNode *nk_view(NkGraph *g, NkNode *x, NkViewMap map, const NkShape *shape);
/* Result axis i is source axis axes[i], or a new one of size one where that is -1. */
NkNode *nk_transpose(NkGraph *g, NkNode *x, const int *axes, int count);
NkNode *nk_move_axis(NkGraph *g, NkNode *x, int from, int to);
NkNode *nk_squeeze(NkGraph *g, NkNode *x, unsigned axes);
NkNode *nk_unsqueeze(NkGraph *g, NkNode *x, int axis);
NkNode *nk_slice(NkGraph *g, NkNode *x, int axis, NkDim start, NkDim size, int64_t step);
/* One position of an axis, which is dropped. */
NkNode *nk_pick(NkGraph *g, NkNode *x, int axis, NkDim position);
NkShape nk_broadcast_shape(NkGraph *g, const NkShape *a, const NkShape *b);
NkNode *nk_broadcast(NkGraph *g, NkNode *x, const NkShape *shape);
/* A vector laid along one axis of a tensor of the given rank. */
NkNode *nk_along(NkGraph *g, NkNode *vector, int axis, int rank);
bool nk_repeats_along(const NkNode *x, int axis);
/* Cuts each axis that `x` only repeats along to size one. */
NkNode *nk_unbroadcast(NkGraph *g, NkNode *x);
NkNode *nk_reshape(NkGraph *g, NkNode *x, const NkShape *shape);
/* x through the view or reshape that `alias` is. */
NkNode *nk_seen_as(NkGraph *g, NkNode *x, const NkNode *alias);
/* Joins `count` axes into one, which may be none. */
NkNode *nk_merge_axes(NkGraph *g, NkNode *x, int first, int count);
NkNode *nk_split_axis(NkGraph *g, NkNode *x, int axis, NkDim outer, NkDim inner);

/* concat.c */
NkNode *nk_concat(NkGraph *g, NkNode *const *inputs, int count, int axis);
typedef enum NkPadMode { NK_PAD_CONSTANT, NK_PAD_REFLECT, NK_PAD_EDGE, NK_PAD_WRAP } NkPadMode;
/* A negative amount crops. */
NkNode *nk_pad(NkGraph *g, NkNode *x, int axis, NkDim before, NkDim after, NkPadMode mode,
               NkNode *value);

/* elementwise.c */
/* Rounding to half precision may be skipped, if the value is widened again. */
NkNode *nk_cast(NkGraph *g, NkNode *x, NkElement element);
/* A cast that the model asks for, which always rounds. */
NkNode *nk_cast_exactly(NkGraph *g, NkNode *x, NkElement element);
/* Casts to an integer or narrow floating-point type, clamping to its finite range first. */
NkNode *nk_saturate_to(NkGraph *g, NkNode *x, NkElement element);
/* The same bits as another type of the same size. */
NkNode *nk_bitcast(NkGraph *g, NkNode *x, NkElement element);
/* The same tensor. The labels reach the user if this very node is an output. */
NkNode *nk_labelled(NkGraph *g, NkNode *x, NkLabels labels);
/* The inputs have one type, which the result keeps. */
NkNode *nk_map(NkGraph *g, NkFunction function, NkNode *const *inputs, int count);
#define NK_MAP(g, function, ...) nk_map(g, NK_FN_##function, NK_NODES(__VA_ARGS__))
/* A number of x's type. */
static inline NkNode *nk_like(NkGraph *g, const NkNode *x, double value) {
    return nk_scalar(g, x->element, value);
}
NkNode *nk_where(NkGraph *g, NkNode *condition, NkNode *a, NkNode *b);
NkNode *nk_clamp(NkGraph *g, NkNode *x, double low, double high);
NkNode *nk_iota(NkGraph *g, NkDim count);

/* layers.c. Images are [N, H, W, C], and filters [H, W, C / groups, outputs]. A bias may be NULL.
 */
NkNode *nk_to_float(NkGraph *g, NkNode *x);
NkNode *nk_matmul(NkGraph *g, NkNode *a, NkNode *b);
NkNode *nk_conv(NkGraph *g, NkNode *x, NkNode *filter, NkNode *bias, NkWindow window);
/* `before` and `after` crop the output, and may be negative. */
NkNode *nk_conv_transpose(NkGraph *g, NkNode *x, NkNode *filter, NkNode *bias, NkWindow window);
NkNode *nk_pool(NkGraph *g, NkNode *x, NkWindow window, bool round_up);
NkNode *nk_resize(NkGraph *g, NkNode *x, NkResize resize, NkDim height, NkDim width);
/* The reduced axes stay, with size one. */
NkNode *nk_reduce(NkGraph *g, NkNode *x, NkLines lines);
NkNode *nk_softmax(NkGraph *g, NkNode *x, NkLines lines);
NkNode *nk_normalize(NkGraph *g, NkNode *x, NkLines lines);
/* Operands as in kernels/recurrent.h. NULL means zeros, or full lengths. */
typedef struct NkRecurrentInputs {
    NkNode *gates, *weights, *extra, *hidden, *state, *lengths;
} NkRecurrentInputs;
NkNode *nk_recurrent(NkGraph *g, NkRecurrentInputs inputs, NkCell cell);

/* sequential.c */
/* Each element's running total along one axis, itself included. */
NkNode *nk_accumulate(NkGraph *g, NkNode *x, NkLines lines);
/* The positions of the first `count` elements along an axis, in a stable sorted order. */
NkNode *nk_sort(NkGraph *g, NkNode *x, int axis, NkDim count, bool largest_first);
/* The positions of a vector's true elements. */
NkNode *nk_true_positions(NkGraph *g, NkNode *mask);
/* Operands as in kernels/suppress.h. */
NkNode *nk_suppress(NkGraph *g, NkNode *order, NkNode *boxes, NkNode *limit, NkDim room);

/* indexing.c. Negative indices count from the end. */
NkNode *nk_gather(NkGraph *g, NkNode *data, NkNode *indices, int axis);
NkNode *nk_gather_elements(NkGraph *g, NkNode *data, NkNode *indices, int axis);
NkNode *nk_gather_nd(NkGraph *g, NkNode *data, NkNode *indices, int batch_axes);
/* `combine` is zero to replace. */
NkNode *nk_scatter_elements(NkGraph *g, NkNode *data, NkNode *indices, NkNode *updates, int axis,
                            NkFunction combine);
NkNode *nk_scatter_nd(NkGraph *g, NkNode *data, NkNode *indices, NkNode *updates,
                      NkFunction combine);

/* control.c: data-dependent sizes, branches, and memory that changes. */
NkNode *nk_effect(NkGraph *g, NkOp op, NkDim value, NkNode *const *inputs, int count);
/* A size from `low` up to `bound`, which may be NULL. nk_set gives it a value, again and again. */
NkDim nk_late_size(NkGraph *g, int64_t low, const NkDim *bound);
void nk_set(NkGraph *g, NkDim symbol, NkDim value);
/* A new symbol that holds the value as it is now. */
NkDim nk_snapshot(NkGraph *g, NkDim value, const NkDim *bound);
/* An integer or bool with one element, as a dimension; it is clamped if it is absurd. */
NkDim nk_dim_of(NkGraph *g, NkNode *scalar);
/* The same for a value known to be from 0 to `bound`. */
NkDim nk_count_of(NkGraph *g, NkNode *scalar, NkDim bound);
/* A data-dependent sum as one symbol, so that products of such sizes stay small. */
NkDim nk_settle(NkGraph *g, NkDim size);
/* Checks that a value is not negative, and lets the bounds of later sizes rely on that. */
NkDim nk_as_size(NkGraph *g, NkDim value);
/* Passes `value` on, and fails the run with the message if the condition is false. */
NkNode *nk_assert(NkGraph *g, NkNode *condition, NkNode *value, const char *message);
static inline int nk_new_label(NkGraph *g) { return g->label_count++; }
void nk_place_label(NkGraph *g, int label);
void nk_branch_unless(NkGraph *g, NkDim condition, int label);
NkNode *nk_variable(NkGraph *g, NkElement element);
/* A variable holds rows of one shape; a plain value is row 0. */
void nk_assign(NkGraph *g, NkNode *variable, NkDim row, NkNode *value);
NkNode *nk_fetch(NkGraph *g, NkNode *variable, const NkShape *shape);
/* The value in memory of its own, which no later assignment changes. */
NkNode *nk_own_copy(NkGraph *g, NkNode *x);
/* A variable that lasts from run to run, starts as zeros, and is its own value. */
NkNode *nk_state(NkGraph *g, const char *name, NkElement element, const NkShape *shape);

/* quantization.c */
/* The same integers, with a type that says what they stand for. */
NkNode *nk_annotate(NkGraph *g, NkNode *x, NkQuantization quantization);
NkNode *nk_quantize(NkGraph *g, NkNode *x, NkQuantization quantization, NkRounding rounding);
NkNode *nk_dequantize(NkGraph *g, NkNode *x);

#endif
