/* Gathers, scatters, and masks made from positions. */
#include "import/onnx/operator.h"

static int axis_of(NkOnnxOp *op) { return nk_axis_attribute(op, 0, nk_in(op, 0)->shape.rank); }
static NkNode *gather(NkGraph *g, NkOnnxOp *op) {
    return nk_gather(g, nk_in(op, 0), nk_in(op, 1), axis_of(op));
}
static NkNode *gather_elements(NkGraph *g, NkOnnxOp *op) {
    return nk_gather_elements(g, nk_in(op, 0), nk_in(op, 1), axis_of(op));
}

static NkNode *gather_nd(NkGraph *g, NkOnnxOp *op) {
    return nk_gather_nd(g, nk_in(op, 0), nk_in(op, 1),
                        nk_axis(g, nk_int(op, "batch_dims", 0), nk_in(op, 0)->shape.rank));
}

static NkFunction combination(NkOnnxOp *op) {
    static const NkFunction functions[] = {0, NK_FN_ADD, NK_FN_MUL, NK_FN_MAX, NK_FN_MIN};
    return functions[nk_choice(op, "reduction", "none add mul max min")];
}

static NkNode *scatter_elements(NkGraph *g, NkOnnxOp *op) {
    return nk_scatter_elements(g, nk_in(op, 0), nk_in(op, 1), nk_in(op, 2), axis_of(op),
                               combination(op));
}

static NkNode *scatter_nd(NkGraph *g, NkOnnxOp *op) {
    return nk_scatter_nd(g, nk_in(op, 0), nk_in(op, 1), nk_in(op, 2), combination(op));
}

static NkNode *one_hot(NkGraph *g, NkOnnxOp *op) {
    op->inputs[1] = nk_cast(g, nk_as_scalar(g, nk_in(op, 1)), NK_I64);
    NkDim depth = nk_known(op, NULL, 1).items[0];
    NkNode *index = nk_cast(g, nk_in(op, 0), NK_I64), *values = nk_in(op, 2);
    int rank = index->shape.rank + 1, axis = nk_axis_attribute(op, -1, rank);
    if (op->opset >= 11)
        index = NK_MAP(g, SELECT, NK_MAP(g, LESS, index, nk_like(g, index, 0)),
                       NK_MAP(g, ADD, index, op->inputs[1]), index);
    NkNode *hot =
        NK_MAP(g, EQUAL, nk_unsqueeze(g, index, axis), nk_along(g, nk_iota(g, depth), axis, rank));
    NkNode *off = nk_pick(g, values, 0, nk_dim(0)), *on = nk_pick(g, values, 0, nk_dim(1));
    return nk_is_filled_with(off, 0) && nk_is_filled_with(on, 1) ? nk_cast(g, hot, values->element)
                                                                 : nk_where(g, hot, on, off);
}

/* column - row, for each element of the last two axes. */
static NkNode *diagonals(NkGraph *g, const NkNode *x) {
    if (x->shape.rank < 2) NK_INVALID(g, "it needs a matrix");
    return NK_MAP(g, SUB, nk_iota(g, nk_size(x, -1)),
                  nk_unsqueeze(g, nk_iota(g, nk_size(x, -2)), 1));
}

static NkNode *triangle(NkGraph *g, NkOnnxOp *op) {
    NkNode *x = nk_in(op, 0), *diagonal = diagonals(g, x),
           *k = nk_optional(op, 1) ? nk_as_scalar(g, nk_in(op, 1)) : nk_like(g, diagonal, 0);
    NkNode *kept = nk_int(op, "upper", 1) ? NK_MAP(g, LESS_EQUAL, k, diagonal)
                                          : NK_MAP(g, LESS_EQUAL, diagonal, k);
    return nk_where(g, kept, x, nk_like(g, x, 0));
}

static NkNode *eye_like(NkGraph *g, NkOnnxOp *op) {
    NkNode *ones = NK_MAP(g, EQUAL, diagonals(g, nk_in(op, 0)),
                          nk_dim_scalar(g, NK_I64, nk_dim(nk_int(op, "k", 0))));
    return nk_cast(g, ones,
                   nk_onnx_element(g->context, nk_int(op, "dtype", nk_in(op, 0)->element)));
}

const NkOnnxOperator nk_onnx_indexing[] = {
    {"EyeLike", eye_like, 0},
    {"Gather", gather, 0},
    {"GatherElements", gather_elements, 0},
    {"GatherND", gather_nd, 0},
    {"OneHot", one_hot, 0},
    {"Scatter", scatter_elements, 0},
    {"ScatterElements", scatter_elements, 0},
    {"ScatterND", scatter_nd, 0},
    {"Trilu", triangle, 0},
    {0},
};
