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

static NkShape sizes_of(NkGraph *g, NkKnown values) {
    NkShape shape = nk_shape_of(g, values);
    for (int i = 0; i < shape.rank; i++) shape.dims[i] = nk_as_size(g, shape.dims[i]);
    return shape;
}

static NkNode *constant_of_shape(NkGraph *g, NkOnnxOp *op) {
    NkNode *value = nk_tensor_attribute(op, "value");
    NkShape shape = sizes_of(g, nk_known(op, NULL, 0));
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

/* 1 if the size is the given number, else 0. */
static NkDim equals(NkDim size, int64_t number) {
    NkDim difference = nk_dim_plus(size, -number);
    return nk_dim_sub(nk_dim(1),
                      nk_dim_min(nk_dim_max(difference, nk_dim_times(difference, -1)), nk_dim(1)));
}

/* A run-time choice between two sizes gets a symbol of its own, which keeps later sizes simple. */
static NkDim chosen(NkGraph *g, NkDim condition, NkDim size, NkDim otherwise) {
    if (!condition.sum) return condition.constant ? size : otherwise;
    NkDim result = nk_dim_add(otherwise, nk_dim_mul(condition, nk_dim_sub(size, otherwise)));
    return nk_snapshot(g, nk_dim_max(result, nk_dim(-2)), NULL);
}

/* A size worked out from the symbols is taken to be neither of the special values 0 and -1. */
static NkDim is_special(NkDim size, int64_t number) {
    return size.sum && !nk_dim_is_late(size) ? nk_dim(0) : equals(size, number);
}

static NkNode *reshape(NkGraph *g, NkOnnxOp *op) {
    NkNode *x = nk_in(op, 0);
    NkShape given = nk_shape_of(g, nk_known(op, "shape", 1)), shape = given;
    bool zero_copies = !nk_int(op, "allowzero", 0);
    NkDim inferred = nk_dim(0);
    for (int i = 0; i < shape.rank; i++) {
        if (zero_copies && i < x->shape.rank)
            given.dims[i] = chosen(g, is_special(given.dims[i], 0), nk_size(x, i), given.dims[i]);
        shape.dims[i] = chosen(g, is_special(given.dims[i], -1), nk_dim(1), given.dims[i]);
        inferred = nk_dim_add(inferred, is_special(given.dims[i], -1));
    }
    if (nk_dim_range(inferred).low > 1) NK_INVALID(g, "only one size can be -1");
    NkDim rest =
        nk_dim_is(inferred, 0) ? inferred : nk_dim_div(nk_elements(&x->shape), nk_elements(&shape));
    for (int i = 0; i < shape.rank; i++)
        shape.dims[i] =
            nk_as_size(g, chosen(g, is_special(given.dims[i], -1), rest, given.dims[i]));
    return nk_reshape(g, x, &shape);
}

static NkNode *flatten(NkGraph *g, NkOnnxOp *op) {
    NkNode *x = nk_in(op, 0);
    int rank = x->shape.rank,
        axis = nk_int(op, "axis", 1) == rank ? rank : nk_axis_attribute(op, 1, rank);
    return nk_merge_axes(g, nk_merge_axes(g, x, axis, rank - axis), 0, axis);
}

static NkNode *squeeze(NkGraph *g, NkOnnxOp *op) {
    NkNode *x = nk_in(op, 0);
    NkIntegers axes = nk_integers(op, "axes", 1);
    unsigned mask = nk_axis_mask(g, axes, x->shape.rank);
    for (int i = 0; i < x->shape.rank && !axes.count; i++) {
        if (nk_size(x, i).sum && nk_dim_range(nk_size(x, i)).low <= 1)
            NK_UNSUPPORTED(g, "the rank depends on %s; fix it with --shape or --dim",
                           nk_dim_text(g->context, nk_size(x, i)));
        mask |= (unsigned)nk_dim_is(nk_size(x, i), 1) << i;
    }
    return nk_squeeze(g, x, mask);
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
    NkNode *x = nk_in(op, 0);
    NkIntegers order = nk_ints(op, "perm");
    int axes[NK_MAX_AXES] = {0}, rank = x->shape.rank;
    if (order.count && (order.count != rank || nk_axis_mask(g, order, rank) != (1u << rank) - 1))
        NK_INVALID(g, "'perm' must name each axis once");
    for (int i = 0; i < rank; i++)
        axes[i] = order.count ? nk_axis(g, order.items[i], rank) : rank - 1 - i;
    return nk_transpose(g, x, axes, rank);
}

static NkNode *expand(NkGraph *g, NkOnnxOp *op) {
    NkShape wanted = sizes_of(g, nk_known(op, NULL, 1)),
            shape = nk_broadcast_shape(g, &nk_in(op, 0)->shape, &wanted);
    return nk_broadcast(g, nk_in(op, 0), &shape);
}

static NkNode *tile(NkGraph *g, NkOnnxOp *op) {
    NkNode *x = nk_in(op, 0);
    NkKnown repeats = nk_known(op, NULL, 1);
    if (repeats.count != x->shape.rank)
        NK_INVALID(g, "there must be one repeat count for each axis");
    for (int i = 0; i < repeats.count; i++) {
        x = nk_unsqueeze(g, x, i);
        NkShape shape = x->shape;
        shape.dims[i] = nk_as_size(g, repeats.items[i]);
        x = nk_merge_axes(g, nk_broadcast(g, x, &shape), i, 2);
    }
    return x;
}

static NkNode *concat(NkGraph *g, NkOnnxOp *op) {
    int axis = nk_axis(g, nk_required_int(op, "axis"), nk_in(op, 0)->shape.rank);
    for (int i = 0; i < op->input_count; i++) nk_in(op, i);
    return nk_concat(g, op->inputs, op->input_count, axis);
}

static NkNode *split(NkGraph *g, NkOnnxOp *op) {
    NkNode *x = nk_in(op, 0);
    int axis = nk_axis_attribute(op, 0, x->shape.rank), count = op->output_count;
    NkKnown sizes = nk_known(op, "split", 1);
    if (!count || nk_int(op, "num_outputs", count) != count ||
        (sizes.count && sizes.count != count))
        NK_INVALID(g, "there must be one size for each output");
    NkDim start = nk_dim(0), total = nk_size(x, axis), even = nk_dim_div_up(total, count);
    for (int i = 0; i < count; i++) {
        NkDim length = sizes.count ? nk_as_size(g, sizes.items[i])
                                   : nk_dim_min(even, nk_dim_sub(total, start));
        op->outputs[i] = nk_slice(g, x, axis, start, length, 1);
        start = nk_dim_add(start, length);
    }
    nk_require_equal(g, start, total, "the sum of the sizes");
    return op->outputs[0];
}

static NkDim slice_bound(NkDim bound, NkDim size, int64_t low, int64_t high) {
    bound.constant = nk_size_min(nk_size_max(bound.constant, -NK_MAX_BYTES), NK_MAX_BYTES);
    NkDim negative = nk_dim_min(nk_dim_max(nk_dim_times(bound, -1), nk_dim(0)), nk_dim(1));
    return nk_dim_min(nk_dim_max(nk_dim_add(bound, nk_dim_mul(negative, size)), nk_dim(low)),
                      nk_dim_plus(size, high));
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
        int64_t step = steps.given
                           ? nk_size_min(nk_size_max(steps.items[i], -NK_MAX_BYTES), NK_MAX_BYTES)
                           : 1,
                back = step < 0;
        if (!step) NK_INVALID(g, "a step is zero");
        NkDim start = slice_bound(starts.items[i], nk_size(x, axis), 0, -back),
              end = slice_bound(ends.items[i], nk_size(x, axis), -back, -back);
        NkDim distance =
            nk_dim_max(back ? nk_dim_sub(start, end) : nk_dim_sub(end, start), nk_dim(0));
        x = nk_slice(g, x, axis, start, nk_dim_div_up(distance, back ? -step : step), step);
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

static NkDim block_size(NkGraph *g, NkOnnxOp *op) {
    int64_t block = nk_required_int(op, "blocksize");
    if (block < 1 || nk_in(op, 0)->shape.rank != 4)
        NK_INVALID(g, "it needs a rank of 4 and a positive block size");
    return nk_dim(block);
}

static NkNode *depth_to_space(NkGraph *g, NkOnnxOp *op) {
    NkNode *x = nk_in(op, 0);
    NkDim block = block_size(g, op), channels = nk_dim_div(nk_size(x, 1), nk_dim_mul(block, block));
    NkDim batch = nk_size(x, 0), height = nk_size(x, 2), width = nk_size(x, 3);
    if (nk_choice(op, "mode", "DCR CRD"))
        x = nk_transpose(g,
                         nk_reshape(g, x, &NK_SHAPE(batch, channels, block, block, height, width)),
                         NK_AXES(0, 1, 4, 2, 5, 3));
    else
        x = nk_transpose(g,
                         nk_reshape(g, x, &NK_SHAPE(batch, block, block, channels, height, width)),
                         NK_AXES(0, 3, 4, 1, 5, 2));
    return nk_merge_axes(g, nk_merge_axes(g, x, 4, 2), 2, 2);
}

static NkNode *space_to_depth(NkGraph *g, NkOnnxOp *op) {
    NkNode *x = nk_in(op, 0);
    NkDim block = block_size(g, op);
    for (int axis = 3; axis >= 2; axis--)
        x = nk_split_axis(g, x, axis, nk_dim_div(nk_size(x, axis), block), block);
    x = nk_choice(op, "mode", "DCR CRD") ? nk_transpose(g, x, NK_AXES(0, 1, 3, 5, 2, 4))
                                         : nk_transpose(g, x, NK_AXES(0, 3, 5, 1, 2, 4));
    return nk_merge_axes(g, x, 1, 3);
}

static NkDim range_length(NkGraph *g, NkOnnxOp *op) {
    if (nk_is_real(nk_in(op, 0)->element)) {
        NkNode *span =
            NK_MAP(g, SUB, nk_cast(g, nk_in(op, 1), NK_F64), nk_cast(g, nk_in(op, 0), NK_F64));
        return nk_dim_max(
            nk_dim_of(g, NK_MAP(g, CEIL, NK_MAP(g, DIV, span, nk_cast(g, nk_in(op, 2), NK_F64)))),
            nk_dim(0));
    }
    NkDim start = nk_known(op, NULL, 0).items[0], limit = nk_known(op, NULL, 1).items[0],
          step = nk_known(op, NULL, 2).items[0];
    if (nk_dim_is(step, 0)) NK_INVALID(g, "the step is zero");
    return nk_dim_max(nk_dim_times(nk_dim_div(nk_dim_sub(start, limit), step), -1), nk_dim(0));
}

static NkNode *range(NkGraph *g, NkOnnxOp *op) {
    nk_attribute(op, "stash_type");
    for (int i = 0; i < 3; i++) op->inputs[i] = nk_as_scalar(g, nk_in(op, i));
    NkElement element = op->inputs[0]->element,
              wide = nk_is_real(element) && element != NK_F64 ? NK_F32 : element;
    NkNode *steps = NK_MAP(g, MUL, nk_cast(g, nk_iota(g, range_length(g, op)), wide),
                           nk_cast(g, op->inputs[2], wide));
    return nk_cast(g, NK_MAP(g, ADD, steps, nk_cast(g, op->inputs[0], wide)), element);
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
