/* Constants, and operators that read or change shapes. */
#include "import/onnx/operator.h"

static NkNode *constant(NkGraph *g, NkOnnxOp *op) {
    if (nk_attribute(op, "value")) return nk_tensor_attribute(op, "value");
    if (nk_attribute(op, "value_float"))
        return nk_scalar(g, NK_F32, nk_float(op, "value_float", 0));
    if (nk_attribute(op, "value_int"))
        return nk_dim_scalar(g, NK_I64, nk_dim(nk_int(op, "value_int", 0)));
    if (nk_attribute(op, "sparse_value"))
        return nk_sparse_constant(
            g, nk_find_field(g->context, *nk_attribute(op, "sparse_value"), 22).bytes,
            op->external);
    NkKnown integers = nk_known(op, "value_ints", -1);
    if (integers.items)
        return nk_dims(g, NK_I64, &NK_SHAPE(nk_dim(integers.count)), integers.items);
    if (!nk_attribute(op, "value_floats"))
        NK_UNSUPPORTED(g, "only numeric constants are supported");
    NkReals reals = nk_floats(op, "value_floats");
    return nk_cast(g, nk_constant(g, NK_F64, &NK_SHAPE(nk_dim(reals.count)), reals.items), NK_F32);
}

static NkNode *constant_of_shape(NkGraph *g, NkOnnxOp *op) {
    NkNode *value = nk_tensor_attribute(op, "value");
    NkShape shape = nk_checked_shape_of(g, nk_known(op, NULL, 0));
    return nk_broadcast(g, value ? nk_as_scalar(g, value) : nk_scalar(g, NK_F32, 0), &shape);
}

static int clamped_axis(int64_t axis, int rank) {
    return (int)nk_size_min(nk_size_max(axis < 0 ? axis + rank : axis, 0), rank);
}

static NkNode *shape(NkGraph *g, NkOnnxOp *op) {
    const NkShape *of = &nk_in(op, 0)->shape;
    int start = clamped_axis(nk_int(op, "start", 0), of->rank),
        end = clamped_axis(nk_int(op, "end", of->rank), of->rank);
    return nk_dims(g, NK_I64, &NK_SHAPE(nk_dim(nk_size_max(end - start, 0))), of->dims + start);
}

static NkNode *size(NkGraph *g, NkOnnxOp *op) {
    return nk_dim_scalar(g, NK_I64, nk_elements(&nk_in(op, 0)->shape));
}

static NkNode *reshape(NkGraph *g, NkOnnxOp *op) {
    return nk_reshape_inferring(g, nk_in(op, 0), nk_known(op, "shape", 1),
                                !nk_int(op, "allowzero", 0));
}

static NkNode *flatten(NkGraph *g, NkOnnxOp *op) {
    NkNode *x = nk_in(op, 0);
    int rank = x->shape.rank,
        axis = nk_int(op, "axis", 1) == rank ? rank : nk_axis_attribute(op, 1, rank);
    return nk_merge_axes(g, nk_merge_axes(g, x, axis, rank - axis), 0, axis);
}

static NkNode *squeeze(NkGraph *g, NkOnnxOp *op) {
    return nk_squeeze_listed(g, nk_in(op, 0), nk_integers(op, "axes", 1));
}

static NkNode *unsqueeze(NkGraph *g, NkOnnxOp *op) {
    NkNode *x = nk_in(op, 0);
    NkIntegers axes = nk_integers(op, "axes", 1);
    int rank = x->shape.rank + axes.count;
    unsigned mask = nk_axis_mask(g, axes, rank);
    for (int i = 0; i < rank; i++)
        if (mask >> i & 1) x = nk_unsqueeze(g, x, i);
    if (x->shape.rank != rank) NK_INVALID(g, "an axis is repeated");
    return x;
}

static NkNode *transpose(NkGraph *g, NkOnnxOp *op) {
    return nk_permute(g, nk_in(op, 0), nk_ints(op, "perm"));
}

static NkNode *expand(NkGraph *g, NkOnnxOp *op) {
    NkShape wanted = nk_checked_shape_of(g, nk_known(op, NULL, 1)),
            shape = nk_broadcast_shape(g, &nk_in(op, 0)->shape, &wanted);
    return nk_broadcast(g, nk_in(op, 0), &shape);
}

static NkNode *tile(NkGraph *g, NkOnnxOp *op) {
    return nk_tile(g, nk_in(op, 0), nk_known(op, NULL, 1));
}

static NkNode *concat(NkGraph *g, NkOnnxOp *op) {
    int axis = nk_axis(g, nk_required_int(op, "axis"), nk_in(op, 0)->shape.rank);
    for (int i = 0; i < op->input_count; i++) nk_in(op, i);
    return nk_concat(g, op->inputs, op->input_count, axis);
}

static NkNode *split(NkGraph *g, NkOnnxOp *op) {
    NkNode *x = nk_in(op, 0);
    if (nk_int(op, "num_outputs", op->output_count) != op->output_count)
        NK_INVALID(g, "there must be one size for each output");
    nk_split(g, x, nk_axis_attribute(op, 0, x->shape.rank), nk_known(op, "split", 1), op->outputs,
             op->output_count);
    return op->outputs[0];
}

static NkNode *slice(NkGraph *g, NkOnnxOp *op) {
    NkNode *x = nk_in(op, 0);
    NkKnown starts = nk_known(op, "starts", 1), ends = nk_known(op, "ends", 2);
    NkIntegers axes = nk_integers(op, "axes", 3), steps = nk_integers(op, NULL, 4);
    if (ends.count != starts.count || (axes.given && axes.count != starts.count) ||
        (steps.given && steps.count != starts.count))
        NK_INVALID(g, "the starts, ends, axes and steps must have one length");
    for (int i = 0; i < starts.count; i++) {
        int axis = nk_axis(g, axes.given ? axes.items[i] : i, x->shape.rank);
        x = nk_slice_between(g, x, axis, starts.items[i], ends.items[i],
                             steps.given ? steps.items[i] : 1);
    }
    return x;
}

static NkNode *pad(NkGraph *g, NkOnnxOp *op) {
    NkNode *x = nk_in(op, 0), *value = nk_optional(op, 2);
    NkKnown pads = nk_known(op, "pads", 1);
    NkIntegers axes = nk_integers(op, NULL, 3);
    NkPadMode mode = (NkPadMode)nk_choice(op, "mode", "constant reflect edge wrap");
    int count = axes.given ? axes.count : x->shape.rank;
    if (pads.count != 2 * count) NK_INVALID(g, "there must be two pads for each axis");
    value = value && !nk_dim_is(nk_elements(&value->shape), 0)
                ? nk_as_scalar(g, value)
                : nk_like(g, x, nk_float(op, "value", 0));
    for (int i = 0; i < count; i++)
        x = nk_pad(g, x, nk_axis(g, axes.given ? axes.items[i] : i, x->shape.rank), pads.items[i],
                   pads.items[count + i], mode, value);
    return x;
}

static NkNode *depth_to_space(NkGraph *g, NkOnnxOp *op) {
    return nk_depth_to_space(g, nk_in(op, 0), nk_required_int(op, "blocksize"),
                             nk_choice(op, "mode", "DCR CRD"));
}

static NkNode *space_to_depth(NkGraph *g, NkOnnxOp *op) {
    return nk_space_to_depth(g, nk_in(op, 0), nk_required_int(op, "blocksize"),
                             nk_choice(op, "mode", "DCR CRD"));
}

static NkNode *range(NkGraph *g, NkOnnxOp *op) {
    nk_attribute(op, "stash_type");
    return nk_range(g, nk_in(op, 0), nk_in(op, 1), nk_in(op, 2));
}

const NkOnnxOperator nk_onnx_shapes[] = {
    {"Concat", concat, 0},
    {"Constant", constant, 0},
    {"ConstantOfShape", constant_of_shape, 0},
    {"DepthToSpace", depth_to_space, 0},
    {"Expand", expand, 0},
    {"Flatten", flatten, 0},

    {"Pad", pad, 0},
    {"Range", range, 0},
    {"Reshape", reshape, 0},
    {"Shape", shape, 0},
    {"Size", size, 0},
    {"Slice", slice, 0},
    {"SpaceToDepth", space_to_depth, 0},
    {"Split", split, 0},
    {"Squeeze", squeeze, 0},
    {"Tile", tile, 0},
    {"Transpose", transpose, 0},
    {"Unsqueeze", unsqueeze, 0},
    {0},
};
