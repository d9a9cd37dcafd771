/* Operators that read or change shapes. */
#include "import/tflite/operator.h"

static NkNode *shape(NkGraph *g, NkLiteOp *op) {
    const NkShape *of = &nk_lite_in(op, 0)->shape;
    return nk_lite_as_declared(op, nk_dims(g, NK_I64, &NK_SHAPE(nk_dim(of->rank)), of->dims));
}

static NkNode *rank(NkGraph *g, NkLiteOp *op) {
    return nk_scalar(g, NK_I32, nk_lite_in(op, 0)->shape.rank);
}

static NkShape shape_in(const NkLiteOp *op, int index) {
    return nk_checked_shape_of(op->g, nk_lite_sizes(op, index, -1));
}

static NkNode *broadcast_to(NkGraph *g, NkLiteOp *op) {
    NkShape wanted = shape_in(op, !op->variant);
    return nk_broadcast(g, nk_lite_in(op, op->variant), &wanted);
}

static NkNode *broadcast_shapes(NkGraph *g, NkLiteOp *op) {
    NkShape a = shape_in(op, 0), b = shape_in(op, 1), both = nk_broadcast_shape(g, &a, &b);
    return nk_lite_as_declared(op, nk_dims(g, NK_I64, &NK_SHAPE(nk_dim(both.rank)), both.dims));
}

/* What stands for zero in the output. */
static NkNode *zero_of(const NkLiteOp *op) {
    return nk_like(op->g, nk_lite_in(op, 0), nk_lite_target(op, 0)->zero_point);
}

static NkNode *zeros_like(NkGraph *g, NkLiteOp *op) {
    return nk_broadcast(g, zero_of(op), &nk_lite_in(op, 0)->shape);
}

/* Early converters kept the shape in the options, where [0] meant a scalar. */
static NkNode *reshape(NkGraph *g, NkLiteOp *op) {
    NkNode *x = nk_lite_in(op, 0), *sizes = nk_lite_optional(op, 1);
    if (!sizes || sizes->shape.rank != 1) {
        NkIntegers listed = nk_lite_list(op, 0, 4);
        if (listed.count == 1 && !listed.items[0]) listed.count = 0;
        sizes = nk_constant(g, NK_I64, &NK_SHAPE(nk_dim(listed.count)), listed.items);
    }
    return nk_reshape_inferring(g, x, nk_sizes_in(g, sizes), false);
}

static NkNode *squeeze(NkGraph *g, NkLiteOp *op) {
    return nk_squeeze_listed(g, nk_lite_in(op, 0), nk_lite_list(op, 0, 4));
}

static NkNode *expand_dims(NkGraph *g, NkLiteOp *op) {
    NkNode *x = nk_lite_in(op, 0);
    return nk_unsqueeze(g, x, nk_lite_axis(op, 1, x->shape.rank + 1));
}

static NkNode *transpose(NkGraph *g, NkLiteOp *op) {
    return nk_permute(g, nk_lite_in(op, 0), nk_lite_integers(op, 1));
}

static NkNode *tile(NkGraph *g, NkLiteOp *op) {
    return nk_tile(g, nk_lite_in(op, 0), nk_lite_sizes(op, 1, -1));
}

static NkNode *reverse(NkGraph *g, NkLiteOp *op) {
    NkNode *x = nk_lite_in(op, 0);
    unsigned axes = nk_axis_mask(g, nk_lite_integers(op, 1), x->shape.rank);
    for (int i = 0; i < x->shape.rank; i++)
        if (axes >> i & 1) x = nk_flip(g, x, i);
    return x;
}

/* A part that has a scale of its own is converted, in float32 but through a table. */
static NkNode *in_result_scale(NkGraph *g, const NkLiteOp *op, int index) {
    const NkLiteTensor *from = nk_lite_source(op, index), *to = nk_lite_target(op, 0);
    if (!nk_lite_is_quantized(from) || !nk_lite_is_quantized(to) ||
        (from->scale == to->scale && from->zero_point == to->zero_point))
        return op->inputs[index];
    NkIntegerRange range = nk_lite_range(op, NK_LITE_NONE);
    float ratio = from->scale * (1 / to->scale);
    if (nk_element_bytes(from->element) > 1)
        return nk_lite_requantize(g, op->inputs[index], from->zero_point, &(double){ratio}, 1,
                                  range);
    NkNode *table = NK_WITH(g, MUL, nk_cast(g, nk_every_byte(g, from->element), NK_F32), ratio);
    table = NK_MAP(g, ROUND_AWAY, NK_WITH(g, SUB, table, (float)from->zero_point * ratio));
    return nk_lookup(g, op->inputs[index], nk_into_range(g, nk_cast(g, table, NK_I64), range));
}

static NkNode *concatenate(NkGraph *g, NkLiteOp *op) {
    int axis = nk_axis(g, nk_lite_int(op, 0), nk_lite_in(op, 0)->shape.rank),
        activation = nk_lite_byte(op, 1);
    for (int i = 0; i < op->input_count; i++) op->inputs[i] = in_result_scale(g, op, i);
    NkNode *y = nk_concat(g, op->inputs, op->input_count, axis);
    if (!activation || !nk_lite_is_quantized(op->targets[0]))
        return nk_lite_activate(g, y, activation);
    NkIntegerRange range = nk_lite_range(op, activation);
    return nk_clamp(g, y, range.low, range.high);
}

static NkNode *pack(NkGraph *g, NkLiteOp *op) {
    int axis = nk_axis(g, nk_lite_int(op, 1), nk_lite_in(op, 0)->shape.rank + 1);
    for (int i = 0; i < op->input_count; i++) op->inputs[i] = in_result_scale(g, op, i);
    return nk_stack(g, op->inputs, op->input_count, axis);
}

static NkNode *unpack(NkGraph *g, NkLiteOp *op) {
    NkNode *x = nk_lite_in(op, 0);
    int axis = nk_axis(g, nk_lite_int(op, 1), x->shape.rank);
    nk_require_equal(g, nk_size(x, axis), nk_dim(op->output_count),
                     "the size of the unpacked axis");
    for (int i = 0; i < op->output_count; i++) op->outputs[i] = nk_pick(g, x, axis, nk_dim(i));
    return op->outputs[0];
}

static NkNode *split_evenly(NkGraph *g, NkLiteOp *op) {
    NkNode *x = nk_lite_in(op, 1);
    int axis = nk_lite_axis(op, 0, x->shape.rank);
    x = nk_split_into(g, x, axis, nk_dim(op->output_count));
    for (int i = 0; i < op->output_count; i++) op->outputs[i] = nk_pick(g, x, axis, nk_dim(i));
    return op->outputs[0];
}

static NkNode *split_by_sizes(NkGraph *g, NkLiteOp *op) {
    NkNode *x = nk_lite_in(op, 0);
    int axis = nk_lite_axis(op, 2, x->shape.rank), count = op->output_count;
    const NkDim *given = nk_lite_sizes(op, 1, count).items;
    NkDim *sizes = NK_NEW(g->context, NkDim, count), rest = nk_dim_plus(nk_size(x, axis), -1);
    for (int i = 0; i < count; i++) rest = nk_dim_sub(rest, given[i]);
    for (int i = 0; i < count; i++) sizes[i] = nk_size_or_rest(g, given[i], rest);
    nk_split(g, x, axis, (NkKnown){sizes, count}, op->outputs, count);
    return op->outputs[0];
}

/* A size that is read from data is checked and then bounded, so that it needs no heap. */
static NkNode *slice(NkGraph *g, NkLiteOp *op) {
    NkNode *x = nk_lite_in(op, 0);
    const NkDim *starts = nk_lite_sizes(op, 1, x->shape.rank).items,
                *sizes = nk_lite_sizes(op, 2, x->shape.rank).items;
    for (int i = 0; i < x->shape.rank; i++) {
        NkDim whole = nk_size(x, i),
              size = nk_size_or_rest(g, sizes[i], nk_dim_sub(whole, starts[i]));
        nk_require_at_least(g, whole, size, "the size of a sliced axis");
        x = nk_slice(g, x, i, starts[i], nk_dim_is_late(size) ? nk_dim_min(size, whole) : size, 1);
    }
    return x;
}

enum { BEGIN_MASK, END_MASK, ELLIPSIS_MASK, NEW_AXIS_MASK, SHRINK_MASK, END_IS_OFFSET };

static bool is_masked(const NkLiteOp *op, int mask, int position) {
    return (uint32_t)nk_lite_int(op, mask) >> position & 1;
}

/* The axis after those that an ellipsis stands for. */
static int skip_ellipsis(const NkLiteOp *op, int position, int count, int axes) {
    for (int i = position + 1; i < count; i++) axes -= !is_masked(op, NEW_AXIS_MASK, i);
    if (axes < 0) NK_INVALID(op->g, "it has more indices than axes");
    return axes;
}

static NkNode *strided_slice(NkGraph *g, NkLiteOp *op) {
    NkNode *x = nk_lite_in(op, 0);
    NkIntegers steps = nk_lite_integers(op, 3);
    if (steps.count > 2 * NNKILN_MAX_RANK) NK_INVALID(g, "it has too many indices");
    const NkDim *starts = nk_lite_sizes(op, 1, steps.count).items,
                *ends = nk_lite_sizes(op, 2, steps.count).items;
    for (int i = 0, axis = 0; i < steps.count; i++) {
        int64_t far = steps.items[i] < 0 ? -NK_MAX_BYTES : NK_MAX_BYTES;
        NkDim end = nk_lite_byte(op, END_IS_OFFSET) ? nk_dim_add(starts[i], ends[i]) : ends[i];
        NkDim start = is_masked(op, BEGIN_MASK, i) ? nk_dim(far < 0 ? -1 : 0) : starts[i];
        if (is_masked(op, ELLIPSIS_MASK, i))
            axis = skip_ellipsis(op, i, steps.count, x->shape.rank);
        else if (is_masked(op, NEW_AXIS_MASK, i))
            x = nk_unsqueeze(g, x, axis++);
        else if (is_masked(op, SHRINK_MASK, i))
            x = nk_pick(g, x, axis,
                        nk_from_either_end(start, nk_size(x, nk_axis(g, axis, x->shape.rank))));
        else
            x = nk_slice_between(g, x, nk_axis(g, axis++, x->shape.rank), start,
                                 is_masked(op, END_MASK, i) ? nk_dim(far) : end, steps.items[i]);
    }
    return x;
}

static NkNode *pad(NkGraph *g, NkLiteOp *op) {
    NkNode *x = nk_lite_in(op, 0);
    NkNode *value = nk_lite_optional(op, 2) ? nk_as_scalar(g, op->inputs[2]) : zero_of(op);
    const NkDim *pads = nk_lite_sizes(op, 1, 2 * x->shape.rank).items;
    for (int i = 0; i < x->shape.rank; i++)
        x = nk_pad(g, x, i, nk_as_size(g, pads[2 * i]), nk_as_size(g, pads[2 * i + 1]),
                   NK_PAD_CONSTANT, value);
    return x;
}

/* The symmetric mode repeats the edge, and the other does not. */
static NkNode *mirror_pad(NkGraph *g, NkLiteOp *op) {
    NkNode *x = nk_lite_in(op, 0);
    const NkDim *pads = nk_lite_sizes(op, 1, 2 * x->shape.rank).items;
    int skipped = !nk_lite_byte(op, 0);
    for (int i = 0; i < x->shape.rank; i++) {
        NkDim before = nk_as_size(g, pads[2 * i]), after = nk_as_size(g, pads[2 * i + 1]);
        NkNode *head = nk_slice(g, x, i, nk_dim_plus(before, skipped - 1), before, -1),
               *tail = nk_slice(g, x, i, nk_dim_plus(nk_size(x, i), -1 - skipped), after, -1);
        x = nk_concat(g, NK_NODES(head, x, tail), i);
    }
    return x;
}

/* Puts `gap` values between neighbours. */
static NkNode *spread(NkGraph *g, NkNode *x, int axis, int64_t gap, NkNode *value) {
    if (!nk_bounded(g, gap, 0, "a dilation")) return x;
    x = nk_pad(g, nk_unsqueeze(g, x, axis + 1), axis + 1, nk_dim(0), nk_dim(gap), NK_PAD_CONSTANT,
               value);
    x = nk_merge_axes(g, x, axis, 2);
    return nk_with_length(g, x, axis, nk_dim_max(nk_dim_plus(nk_size(x, axis), -gap), nk_dim(0)));
}

static NkNode *dilate(NkGraph *g, NkLiteOp *op) {
    NkNode *x = nk_lite_in(op, 0), *value = nk_as_scalar(g, nk_lite_in(op, 2));
    NkIntegers dilations = nk_lite_integers(op, 1);
    if (dilations.count != x->shape.rank) NK_INVALID(g, "it needs a dilation for each axis");
    for (int i = 0; i < dilations.count; i++)
        x = spread(g, x, i, nk_saturate(dilations.items[i]) - 1, value);
    return x;
}

static NkNode *pad_and_spread(NkGraph *g, NkLiteOp *op) {
    NkNode *x = nk_lite_in(op, 0), *value = nk_as_scalar(g, nk_lite_in(op, 1));
    NkIntegers before = nk_lite_list(op, 0, 8), after = nk_lite_list(op, 1, 8),
               gaps = nk_lite_list(op, 2, 8);
    if (before.count != x->shape.rank || after.count != before.count || gaps.count != before.count)
        NK_INVALID(g, "it needs three amounts of padding for each axis");
    for (int i = 0; i < before.count; i++)
        x = nk_pad(g, spread(g, x, i, gaps.items[i], value), i,
                   nk_dim(nk_saturate(before.items[i])), nk_dim(nk_saturate(after.items[i])),
                   NK_PAD_CONSTANT, value);
    return x;
}

/* SPACE_TO_DEPTH and SPACE_TO_BATCH_ND are the variants. */
static NkNode *exchange_with_depth(NkGraph *g, NkLiteOp *op) {
    NkNode *x = nk_move_axis(g, nk_lite_in(op, 0), -1, 1);
    x = (op->variant ? nk_space_to_depth : nk_depth_to_space)(g, x, nk_lite_int(op, 0), false);
    return nk_move_axis(g, x, 1, -1);
}

static NkNode *exchange_with_batch(NkGraph *g, NkLiteOp *op) {
    NkBlocks blocks = {nk_lite_integers(op, 1), nk_lite_sizes(op, 2, -1), 1};
    if (!op->variant) return nk_batch_to_space(g, nk_lite_in(op, 0), blocks);
    return nk_space_to_batch(g, nk_lite_in(op, 0), blocks, nk_lite_target(op, 0)->zero_point);
}

static NkNode *range(NkGraph *g, NkLiteOp *op) {
    return nk_range(g, nk_lite_in(op, 0), nk_lite_in(op, 1), nk_lite_in(op, 2));
}

const NkLiteOperator nk_lite_shapes[] = {
    {"BATCH_TO_SPACE_ND", exchange_with_batch, .domain = NK_LITE_ANY},
    {"BROADCAST_ARGS", broadcast_shapes, .domain = NK_LITE_STORED},
    {"BROADCAST_TO", broadcast_to, .domain = NK_LITE_ANY},
    {"CONCATENATION", concatenate, .domain = NK_LITE_ANY},
    {"DEPTH_TO_SPACE", exchange_with_depth, .domain = NK_LITE_ANY},
    {"DILATE", dilate, .domain = NK_LITE_ANY},
    {"EXPAND_DIMS", expand_dims, .domain = NK_LITE_ANY},
    {"FILL", broadcast_to, 1, .domain = NK_LITE_ANY}, // the value comes second
    {"MIRROR_PAD", mirror_pad, .domain = NK_LITE_ANY},
    {"PACK", pack, .domain = NK_LITE_ANY},
    {"PAD", pad, .domain = NK_LITE_ANY},
    {"PADV2", pad, .domain = NK_LITE_ANY},
    {"RANGE", range, .domain = NK_LITE_STORED},
    {"RANK", rank, .domain = NK_LITE_ANY},
    {"RESHAPE", reshape, .domain = NK_LITE_ANY},
    {"REVERSE_V2", reverse, .domain = NK_LITE_ANY},
    {"SHAPE", shape, .domain = NK_LITE_ANY},
    {"SLICE", slice, .domain = NK_LITE_ANY},
    {"SPACE_TO_BATCH_ND", exchange_with_batch, true, .domain = NK_LITE_ANY},
    {"SPACE_TO_DEPTH", exchange_with_depth, true, .domain = NK_LITE_ANY},
    {"SPLIT", split_evenly, .domain = NK_LITE_ANY},
    {"SPLIT_V", split_by_sizes, .domain = NK_LITE_ANY},
    {"SQUEEZE", squeeze, .domain = NK_LITE_ANY},
    {"STABLEHLO_PAD", pad_and_spread, .domain = NK_LITE_ANY},
    {"STRIDED_SLICE", strided_slice, .domain = NK_LITE_ANY},
    {"TILE", tile, .domain = NK_LITE_ANY},
    {"TRANSPOSE", transpose, .domain = NK_LITE_ANY},
    {"UNPACK", unpack, .domain = NK_LITE_ANY},
    {"ZEROS_LIKE", zeros_like, .domain = NK_LITE_ANY},
    {0},
};
