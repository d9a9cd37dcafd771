/* Gathers, scatters, and masks made from positions. */
#include "import/onnx/composite.h"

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

/* ScatterND is the variant that indexes by tuples. */
static NkNode *scatter_into(NkOnnxOp *op, NkNode *data, NkNode *updates, NkFunction combine) {
    return op->variant
               ? nk_scatter_nd(op->g, data, nk_in(op, 1), updates, combine)
               : nk_scatter_elements(op->g, data, nk_in(op, 1), updates, axis_of(op), combine);
}

/* Sums quotients and remainders apart, so that nothing overflows. Rounds down. */
static NkNode *integer_mean(NkGraph *g, NkOnnxOp *op, NkNode *data, NkNode *updates,
                            NkNode *counts) {
    NkNode *shares = op->variant ? nk_gather_nd(g, counts, nk_in(op, 1), 0)
                                 : nk_gather_elements(g, counts, nk_in(op, 1), axis_of(op));
    NkNode *whole =
        scatter_into(op, NK_MAP(g, DIV, data, counts), NK_MAP(g, DIV, updates, shares), NK_FN_ADD);
    NkNode *rest = scatter_into(op, NK_MAP(g, REMAINDER, data, counts),
                                NK_MAP(g, REMAINDER, updates, shares), NK_FN_ADD);
    return NK_MAP(g, SUB, NK_MAP(g, ADD, whole, NK_MAP(g, DIV, rest, counts)),
                  NK_WITH(g, LESS, NK_MAP(g, REMAINDER, rest, counts), 0));
}

static NkNode *scatter_mean(NkGraph *g, NkOnnxOp *op) {
    NkElement element = nk_in(op, 0)->element;
    if (element == NK_BOOL || nk_in(op, 2)->element != element)
        NK_INVALID(g, "a mean needs data and updates of one numeric type");
    NkElement wide = nk_is_real(element) ? NK_F64 : element == NK_U64 ? NK_U64 : NK_I64;
    NkNode *data = nk_cast(g, nk_in(op, 0), wide), *updates = nk_cast(g, nk_in(op, 2), wide);
    NkNode *counts = scatter_into(op, nk_filled(g, wide, &data->shape, 1),
                                  nk_filled(g, wide, &updates->shape, 1), NK_FN_ADD);
    return nk_narrowed(op, wide == NK_F64
                               ? NK_MAP(g, DIV, scatter_into(op, data, updates, NK_FN_ADD), counts)
                               : integer_mean(g, op, data, updates, counts));
}

static NkNode *scatter(NkGraph *g, NkOnnxOp *op) {
    static const NkFunction functions[] = {0, NK_FN_ADD, NK_FN_MUL, NK_FN_MAX, NK_FN_MIN};
    int reduction = nk_choice(op, "reduction", "none add mul max min mean");
    if (reduction == NK_COUNT(functions)) return scatter_mean(g, op);
    return scatter_into(op, nk_in(op, 0), nk_in(op, 2), functions[reduction]);
}

static NkNode *tensor_scatter(NkGraph *g, NkOnnxOp *op) {
    NkNode *cache = nk_in(op, 0), *update = nk_in(op, 1);
    int rank = cache->shape.rank, axis = nk_axis_attribute(op, -2, rank);
    if (!axis) NK_INVALID(g, "'axis' must not be the batch axis");
    nk_require_rank(g, update, rank, "the update");
    NkShape shape = cache->shape;
    shape.dims[axis] = nk_size(update, axis);
    NkNode *places = nk_ramp(g, NK_I64, shape.dims[axis], axis, rank);
    if (nk_optional(op, 2)) places = NK_MAP(g, ADD, places, nk_along(g, nk_in(op, 2), 0, rank));
    if (nk_choice(op, "mode", "linear circular"))
        places = NK_WITH_DIM(g, REMAINDER, places, nk_size(cache, axis));
    return nk_scatter_elements(g, cache, nk_broadcast(g, places, &shape), update, axis, 0);
}

static NkNode *reverse_sequence(NkGraph *g, NkOnnxOp *op) {
    return nk_reverse_sequences(g, nk_in(op, 0), nk_in(op, 1), nk_int(op, "batch_axis", 1),
                                nk_int(op, "time_axis", 0));
}

static NkNode *center_crop_pad(NkGraph *g, NkOnnxOp *op) {
    NkNode *x = nk_in(op, 0);
    NkIntegers axes = nk_ints(op, "axes");
    NkKnown sizes = nk_known(op, NULL, 1);
    if (sizes.count != (axes.given ? axes.count : x->shape.rank))
        NK_INVALID(g, "it needs a size for each axis");
    for (int i = 0; i < sizes.count; i++) {
        int axis = nk_axis(g, axes.given ? axes.items[i] : i, x->shape.rank);
        NkDim size = sizes.items[i], full = nk_dim_max(size, nk_size(x, axis));
        NkDim added = nk_dim_sub(full, nk_size(x, axis)), before = nk_dim_div(added, nk_dim(2));
        x = nk_pad(g, x, axis, before, nk_dim_sub(added, before), NK_PAD_CONSTANT,
                   nk_like(g, x, 0));
        x = nk_slice(g, x, axis, nk_dim_div(nk_dim_sub(full, size), nk_dim(2)), size, 1);
    }
    return x;
}

static NkNode *one_hot(NkGraph *g, NkOnnxOp *op) {
    op->inputs[1] = nk_cast(g, nk_as_scalar(g, nk_in(op, 1)), NK_I64);
    NkDim depth = nk_known(op, NULL, 1).items[0];
    NkNode *index = nk_cast(g, nk_in(op, 0), NK_I64), *values = nk_in(op, 2);
    int rank = index->shape.rank + 1, axis = nk_axis_attribute(op, -1, rank);
    if (op->opset >= 11)
        index = NK_MAP(g, SELECT, NK_MAP(g, LESS, index, nk_like(g, index, 0)),
                       NK_MAP(g, ADD, index, op->inputs[1]), index);
    return nk_one_hot(g, index, depth, axis, nk_pick(g, values, 0, nk_dim(1)),
                      nk_pick(g, values, 0, nk_dim(0)));
}

static NkNode *triangle(NkGraph *g, NkOnnxOp *op) {
    NkNode *x = nk_in(op, 0), *diagonal = nk_diagonals(g, x),
           *k = nk_optional(op, 1) ? nk_as_scalar(g, nk_in(op, 1)) : nk_like(g, diagonal, 0);
    NkNode *kept = nk_int(op, "upper", 1) ? NK_MAP(g, LESS_EQUAL, k, diagonal)
                                          : NK_MAP(g, LESS_EQUAL, diagonal, k);
    return nk_where(g, kept, x, nk_like(g, x, 0));
}

static NkNode *eye_like(NkGraph *g, NkOnnxOp *op) {
    NkNode *ones = NK_MAP(g, EQUAL, nk_diagonals(g, nk_in(op, 0)),
                          nk_dim_scalar(g, NK_I64, nk_dim(nk_int(op, "k", 0))));
    return nk_cast(g, ones,
                   nk_onnx_element(g->context, nk_int(op, "dtype", nk_in(op, 0)->element)));
}

const NkOnnxOperator nk_onnx_indexing[] = {
    {"CenterCropPad", center_crop_pad, 0},
    {"EyeLike", eye_like, 0},
    {"Gather", gather, 0},
    {"GatherElements", gather_elements, 0},
    {"GatherND", gather_nd, 0},
    {"OneHot", one_hot, 0},
    {"ReverseSequence", reverse_sequence, 0},
    {"Scatter", scatter, false},
    {"ScatterElements", scatter, false},
    {"ScatterND", scatter, true},
    {"TensorScatter", tensor_scatter, 0},
    {"Trilu", triangle, 0},
    {0},
};
