/* Operators that pick elements by their values, so that their sizes may depend on data. */
#include "import/onnx/operator.h"

static NkNode *number(NkGraph *g, NkDim value) { return nk_dim_scalar(g, NK_I64, value); }

static NkNode *top_k(NkGraph *g, NkOnnxOp *op) {
    NkNode *x = nk_in(op, 0);
    int axis = nk_axis_attribute(op, -1, x->shape.rank);
    NkDim k = op->opset < 10 ? nk_dim(nk_required_int(op, "k")) : nk_dim_of(g, nk_in(op, 1));
    nk_attribute(op, "sorted"); // sorted is also a valid unsorted order
    NkNode *positions = nk_top_positions(g, x, axis, k, nk_int(op, "largest", 1));
    nk_give(op, 1, positions);
    return nk_gather_elements(g, x, positions, axis);
}

static NkNode *non_zero(NkGraph *g, NkOnnxOp *op) { return nk_true_coordinates(g, nk_in(op, 0)); }

static NkNode *compress(NkGraph *g, NkOnnxOp *op) {
    NkNode *x = nk_attribute(op, "axis") ? nk_in(op, 0) : nk_flatten(g, nk_in(op, 0));
    return nk_gather(g, x, nk_true_positions(g, nk_flatten(g, nk_in(op, 1))),
                     nk_axis_attribute(op, 0, x->shape.rank));
}

static NkNode *unique(NkGraph *g, NkOnnxOp *op) {
    NkNode *x = nk_attribute(op, "axis") ? nk_in(op, 0) : nk_flatten(g, nk_in(op, 0));
    int axis = nk_axis_attribute(op, 0, x->shape.rank);
    NkUnique found = nk_unique(g, x, axis, nk_int(op, "sorted", 1));
    nk_give(op, 1, found.firsts), nk_give(op, 2, found.inverse), nk_give(op, 3, found.counts);
    return found.values;
}

static NkNode *suppress(NkGraph *g, NkOnnxOp *op) {
    NkNode *boxes = nk_in(op, 0), *scores = nk_in(op, 1);
    if (boxes->shape.rank != 3 || scores->shape.rank != 3)
        NK_INVALID(g, "the boxes and the scores must have rank 3");
    NkDim count = nk_size(scores, 2), classes = nk_size(scores, 1);
    NkDim room = nk_dim_min(
        nk_dim_max(nk_optional(op, 2) ? nk_dim_of(g, nk_in(op, 2)) : nk_dim(0), nk_dim(0)), count);
    NkNode *order = nk_sort(g, scores, 2, count, true), *none = nk_like(g, order, -1);
    if (nk_optional(op, 4))
        order = nk_where(
            g,
            NK_MAP(g, LESS, nk_as_scalar(g, nk_in(op, 4)), nk_gather_elements(g, scores, order, 2)),
            order, none);
    NkNode *limit = nk_optional(op, 3) ? nk_in(op, 3) : nk_scalar(g, NK_F32, 0);
    NkNode *kept = nk_flatten(
        g, nk_suppress(g, order, nk_box_corners(g, boxes, nk_int(op, "center_point_box", 0)), limit,
                       room));
    NkNode *places = nk_unsqueeze(g, nk_true_positions(g, NK_MAP(g, LESS, none, kept)), 1),
           *lists = NK_MAP(g, DIV, places, number(g, room));
    return nk_concat(g,
                     NK_NODES(NK_MAP(g, DIV, lists, number(g, classes)),
                              NK_MAP(g, REMAINDER, lists, number(g, classes)),
                              nk_gather(g, kept, places, 0)),
                     1);
}

const NkOnnxOperator nk_onnx_selection[] = {
    {"Compress", compress, 0}, {"NonMaxSuppression", suppress, 0},
    {"NonZero", non_zero, 0},  {"TopK", top_k, 0},
    {"Unique", unique, 0},     {0},
};
