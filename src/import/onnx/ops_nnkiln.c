/* Operators of other compilers that ONNX lacks. docs/builder.md defines them. */
#include "import/onnx/ops_nnkiln.h"

static NkNode *relu6(NkGraph *g, NkOnnxOp *op) { return nk_clamp(g, nk_in(op, 0), 0, 6); }

static NkNode *l2_normalization(NkGraph *g, NkOnnxOp *op) {
    NkElement element = nk_in(op, 0)->element;
    if (!nk_is_real(element)) NK_INVALID(g, "it needs floating-point numbers");
    NkNode *x = nk_cast(g, nk_in(op, 0), element == NK_F64 ? NK_F64 : NK_F32);
    NkNode *sum = nk_reduce(g, NK_MAP(g, MUL, x, x),
                            (NkLines){.axes = 1 << nk_axis_attribute(op, -1, x->shape.rank)});
    sum = nk_clamp(g, sum, nk_float(op, "epsilon", 1e-10f), INFINITY);
    return nk_cast(g, NK_MAP(g, DIV, x, NK_MAP(g, SQRT, sum)), element);
}

static NkNode *rank_of(NkGraph *g, NkOnnxOp *op) {
    return nk_scalar(g, NK_I64, nk_in(op, 0)->shape.rank);
}

static NkNode *flattened(NkGraph *g, NkNode *x) { return nk_merge_axes(g, x, 0, x->shape.rank); }

static NkNode *product(NkGraph *g, NkOnnxOp *op) {
    NkLines lines = {.axes = 1, .reduction = NK_REDUCE_PRODUCT};
    return nk_as_scalar(g, nk_reduce(g, flattened(g, nk_in(op, 0)), lines));
}

static NkNode *stack(NkGraph *g, NkOnnxOp *op) {
    int axis = nk_axis_attribute(op, 0, nk_in(op, 0)->shape.rank + 1);
    for (int i = 0; i < op->input_count; i++) op->inputs[i] = nk_unsqueeze(g, nk_in(op, i), axis);
    return nk_concat(g, op->inputs, op->input_count, axis);
}

static NkNode *flatten_to_cn(NkGraph *g, NkOnnxOp *op) {
    return nk_move_axis(g, nk_as_operator(op, "Flatten", op->inputs, op->input_count), 0, 1);
}

static NkShape shape_for(NkGraph *g, NkOnnxOp *op) {
    NkShape shape = nk_shape_of(g, nk_known(op, NULL, 1));
    if (shape.rank != nk_in(op, 0)->shape.rank) NK_INVALID(g, "it needs a size for each axis");
    return shape;
}

static NkNode *bucket_pad(NkGraph *g, NkOnnxOp *op) {
    NkNode *x = nk_in(op, 0);
    NkShape shape = shape_for(g, op);
    for (int i = 0; i < shape.rank; i++) {
        nk_require_at_least(g, shape.dims[i], nk_size(x, i), "the size of the bucket");
        NkShape rest = x->shape;
        rest.dims[i] = nk_dim_sub(shape.dims[i], nk_size(x, i));
        x = nk_concat(g, NK_NODES(x, nk_filled(g, x->element, &rest, 0)), i);
    }
    return x;
}

static NkNode *fix_shape(NkGraph *g, NkOnnxOp *op) {
    NkNode *x = nk_in(op, 0);
    NkShape shape = shape_for(g, op);
    for (int i = 0; i < shape.rank; i++)
        nk_require_equal(g, nk_size(x, i), shape.dims[i], "the size of a declared axis");
    return nk_view(g, x, nk_identity_map(shape.rank), &shape);
}

static NkNode *symmetric_pad(NkGraph *g, NkOnnxOp *op) {
    NkNode *x = nk_in(op, 0);
    NkKnown pads = nk_known(op, NULL, 1);
    NkIntegers axes = nk_integers(op, NULL, 2);
    int count = axes.given ? axes.count : x->shape.rank;
    if (pads.count != 2 * count) NK_INVALID(g, "there must be two pads for each axis");
    for (int i = 0; i < count; i++) {
        int axis = nk_axis(g, axes.given ? axes.items[i] : i, x->shape.rank);
        NkDim size = nk_size(x, axis), before = pads.items[i], after = pads.items[count + i];
        nk_require_at_least(g, size, nk_dim_max(before, after), "the size of a mirrored axis");
        x = nk_concat(g,
                      NK_NODES(nk_slice(g, x, axis, nk_dim_plus(before, -1), before, -1), x,
                               nk_slice(g, x, axis, nk_dim_plus(size, -1), after, -1)),
                      axis);
    }
    return x;
}

static NkNode *get_item(NkGraph *g, NkOnnxOp *op) {
    NkNode *x = nk_in(op, 0), *index = flattened(g, nk_in(op, 1));
    NkDim count = nk_size(index, 0);
    if (count.sum || count.constant > x->shape.rank)
        NK_INVALID(g, "the index must have a fixed length of at most %d", x->shape.rank);
    for (int i = 0; i < count.constant; i++)
        x = nk_gather(g, x, nk_pick(g, index, 0, nk_dim(i)), 0);
    return x;
}

/* A match appended to the vector stands for none. */
static NkNode *index_of(NkGraph *g, NkOnnxOp *op) {
    NkNode *x = nk_in(op, 0);
    if (x->shape.rank != 1) NK_INVALID(g, "it needs a vector");
    NkNode *matches = nk_cast(g, NK_MAP(g, EQUAL, x, nk_as_scalar(g, nk_in(op, 1))), NK_F32);
    matches = nk_concat(g, NK_NODES(matches, nk_filled(g, NK_F32, &NK_SHAPE(nk_dim(1)), 1)), 0);
    NkNode *first = nk_as_scalar(
        g, nk_reduce(g, matches, (NkLines){.axes = 1, .reduction = NK_REDUCE_ARG_MAX}));
    return NK_MAP(g, SELECT, NK_MAP(g, LESS, first, nk_dim_scalar(g, NK_I64, nk_size(x, 0))), first,
                  nk_like(g, first, -1));
}

static NkNode *predicate(NkGraph *g, NkOnnxOp *op) {
    if (nk_in(op, 0)->element != NK_BOOL) NK_INVALID(g, "the predicate must be a bool");
    return nk_as_scalar(g, nk_in(op, 0));
}

static NkNode *require(NkGraph *g, NkOnnxOp *op) {
    return nk_assert(g, predicate(g, op), nk_in(op, 1),
                     nk_string(op, "message", "a condition does not hold"));
}

/* `truth` is 0 or 1, so it can choose sizes as well. */
static NkNode *select_by_size(NkGraph *g, NkDim truth, NkNode *a, NkNode *b) {
    NkShape shape = b->shape;
    for (int i = 0; i < shape.rank; i++)
        shape.dims[i] =
            nk_dim_add(nk_size(b, i), nk_dim_mul(truth, nk_dim_sub(nk_size(a, i), nk_size(b, i))));
    NkNode *both = nk_concat(g, NK_NODES(flattened(g, b), flattened(g, a)), 0);
    NkDim start = nk_dim_mul(truth, nk_elements(&b->shape));
    return nk_reshape(g, nk_slice(g, both, 0, start, nk_elements(&shape), 1), &shape);
}

static NkNode *select_value(NkGraph *g, NkOnnxOp *op) {
    NkNode *condition = predicate(g, op), *a = nk_in(op, 1), *b = nk_in(op, 2);
    const NkDim *known = nk_known_values(g, condition);
    if (known && !known->sum) return known->constant ? a : b;
    if (a->shape.rank != b->shape.rank) NK_INVALID(g, "the choices must have one rank");
    return nk_same_shape(&a->shape, &b->shape) ? nk_where(g, condition, a, b)
                                               : select_by_size(g, nk_dim_of(g, condition), a, b);
}

/* Unlike ONNX's, TensorFlow's condition lines up with the leading axes. */
static NkNode *tensorflow_where(NkGraph *g, NkOnnxOp *op) {
    NkNode *condition = nk_in(op, 0);
    if (op->input_count == 1)
        return nk_move_axis(g, nk_as_operator(op, "NonZero", &condition, 1), 0, 1);
    while (condition->shape.rank < nk_in(op, 1)->shape.rank)
        condition = nk_unsqueeze(g, condition, -1);
    return nk_where(g, condition, nk_in(op, 1), nk_in(op, 2));
}

const NkOnnxOperator nk_onnx_nnkiln[] = {
    {"nnkiln.BatchToSpace", nk_import_batch_to_space, 0},
    {"nnkiln.BroadcastShape", nk_import_shape_rule, NK_RULE_BROADCAST},
    {"nnkiln.BucketPad", bucket_pad, 0},
    {"nnkiln.Condition", require, 0},
    {"nnkiln.Conv2DShape", nk_import_shape_rule, NK_RULE_CONV},
    {"nnkiln.Conv2DTransposeShape", nk_import_shape_rule, NK_RULE_CONV_TRANSPOSE},
    {"nnkiln.FakeDequantize", nk_import_fake_quantize, 0},
    {"nnkiln.FakeQuantize", nk_import_fake_quantize, 0},
    {"nnkiln.FixShape", fix_shape, 0},
    {"nnkiln.FlattenToCN", flatten_to_cn, 0},
    {"nnkiln.GetItem", get_item, 0},
    {"nnkiln.GetPaddings", nk_import_get_paddings, 0},
    {"nnkiln.IndexOf", index_of, 0},
    {"nnkiln.L2Normalization", l2_normalization, 0},
    {"nnkiln.MatMulShape", nk_import_shape_rule, NK_RULE_MATMUL},
    {"nnkiln.Prod", product, 0},
    {"nnkiln.QuantParamOf", nk_import_quant_param_of, 0},
    {"nnkiln.RangeOf", nk_import_range_of, 0},
    {"nnkiln.Rank", rank_of, 0},
    {"nnkiln.ReduceWindow2D", nk_import_reduce_window, 0},
    {"nnkiln.Relu6", relu6, 0},
    {"nnkiln.Reorder", nk_import_reorder, 0},
    {"nnkiln.Require", require, 0},
    {"nnkiln.ReshapeShape", nk_import_shape_rule, NK_RULE_RESHAPE},
    {"nnkiln.ResizeImage", nk_import_resize_image, 0},
    {"nnkiln.Select", select_value, 0},
    {"nnkiln.SpaceToBatch", nk_import_space_to_batch, 0},
    {"nnkiln.SqueezeShape", nk_import_shape_rule, NK_RULE_SQUEEZE},
    {"nnkiln.Stack", stack, 0},
    {"nnkiln.SymmetricPad", symmetric_pad, 0},
    {"nnkiln.TransposeShape", nk_import_shape_rule, NK_RULE_TRANSPOSE},
    {"nnkiln.UnsqueezeShape", nk_import_shape_rule, NK_RULE_UNSQUEEZE},
    {"nnkiln.UpsampleNearest", nk_import_upsample_nearest, 0},
    {"nnkiln.Where", tensorflow_where, 0},
    {0},
};
