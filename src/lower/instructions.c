/* Puts each computing node's operands in the form that its instruction takes. */
#include "kernels/byte_shape.h"
#include "lower/lowering.h"

/* Planes of at most this many channels are convolved as they are. */
enum { PLANAR_CHANNELS = 4 };

static int first_extra(const NkNode *node) {
    return 1 + nk_op_info(nk_instruction_for(node->op))->inputs;
}

static bool is_contiguous(const NkValue *value, int axis) {
    return axis < 0 || nk_dim_is(value->layout.shape.dims[axis], 1) ||
           nk_dim_is(value->layout.strides[axis], 1);
}

static void make_last_contiguous(NkLowering *l, NkValue *value) {
    int last = value->layout.shape.rank - 1;
    if (!is_contiguous(value, last))
        *value = nk_reorder(l, *value, nk_row_major(last + 1), ~(1u << last));
}

/* An expression loads vectors along `axis`, or repeats one element. */
static void make_extras_loadable(NkLowering *l, const NkNode *node, NkValue *operands,
                                 NkOrder order, int axis) {
    for (int i = first_extra(node); i <= node->input_count; i++)
        if (!is_contiguous(&operands[i], axis) && !nk_dim_is(operands[i].layout.strides[axis], 0))
            operands[i] = nk_reorder(l, operands[i], order, ~0u);
}

static NkExpression expression_of(NkLowering *l, const NkNode *node, const NkValue *operands) {
    int count = node->expression.count  ? node->expression.count
                : node->op == NK_OP_map ? node->input_count + 1
                                        : 0;
    NkStep *steps = NK_NEW(l->context, NkStep, count);
    for (int i = 0; i < count; i++) {
        NkStep *step = &steps[i];
        if (node->expression.count)
            *step = node->expression.steps[i];
        else if (i < node->input_count)
            *step = (NkStep){NK_FN_LOAD, {(uint8_t)(i + 1)}, 0};
        else
            *step = (NkStep){(uint8_t)node->function, {0, i > 1, (uint8_t)(i - 1)}, 0};
        if (step->function != NK_FN_LOAD || !step->arguments[0]) continue;
        const NkValue *operand = &operands[step->arguments[0]];
        if (!is_contiguous(operand, operand->layout.shape.rank - 1)) step->function = NK_FN_SPLAT;
    }
    return (NkExpression){steps, count};
}

static void make_dense(NkLowering *l, NkValue *value, NkOrder order) {
    const NkLayout dense = nk_dense_layout(&value->layout.shape, order);
    if (!nk_same_strides(&dense, &value->layout)) *value = nk_reorder(l, *value, order, 0);
}

/* As kernels/micro_shape.h reads them unpacked, so that a device can run the module in place. */
static const NkValue *with_plain_weights(NkLowering *l, const NkWindow *window,
                                         const NkValue *given, int count) {
    NkValue *operands = nk_duplicate(l->context, given, (size_t)count * sizeof *given);
    const NkDim *filter = operands[2].layout.shape.dims;
    const bool depthwise = nk_dim_is(filter[2], 1) && nk_dim_is(filter[3], window->groups);
    make_dense(l, &operands[2],
               depthwise ? nk_row_major(4) : (NkOrder){.count = 4, .axes = {3, 0, 1, 2}});
    make_dense(l, &operands[NK_BYTE_COLUMNS], nk_row_major(2));
    return operands;
}

void nk_emit_layer(NkLowering *l, const NkNode *node, NkOp op, const NkAttributes *attributes,
                   const NkValue *operands, int count) {
    if (op == NK_OP_byte_conv && l->graph->target && l->graph->target->core)
        operands = with_plain_weights(l, &attributes->window, operands, count);
    NkExpression expression = expression_of(l, node, operands);
    NkInstruction *instruction = &nk_emit(l, op, operands, count)->instruction;
    instruction->attributes = *attributes, instruction->expression = expression;
}

static void emit(NkLowering *l, const NkNode *node, const NkValue *operands) {
    nk_emit_layer(l, node, node->op, &node->attributes, operands, node->input_count + 1);
}

static void lower_elementwise(NkLowering *l, const NkNode *node, NkValue *operands) {
    NkValue loops[NK_MAX_OPERANDS];
    NkOrder order = nk_order_of(&operands[0].layout);
    int count = node->input_count + 1;
    if (node->op == NK_OP_map && operands[node->input_count].element == NK_F32)
        make_extras_loadable(l, node, operands, order, nk_innermost(&node->shape, order));
    nk_start_loops(operands, loops, count);
    nk_append_loops(operands, loops, count, order.axes, order.count);
    nk_pad_rank(loops, count, 2);
    emit(l, node, loops);
}

/* Tables and parameters follow the operands that are walked. Only a second of those may repeat. */
static void lower_byte_elementwise(NkLowering *l, const NkNode *node, NkValue *operands) {
    NkValue loops[NK_MAX_OPERANDS];
    NkOrder order = nk_order_of(&operands[0].layout);
    int walked = 1 + nk_elementwise_inputs(node), inner = nk_innermost(&node->shape, order);
    for (int i = 1; i < walked; i++)
        if (!is_contiguous(&operands[i], inner) &&
            (i == 1 || !nk_dim_is(operands[i].layout.strides[inner], 0)))
            operands[i] = nk_reorder(l, operands[i], order, ~(1u << inner));
    nk_start_loops(operands, loops, walked);
    nk_append_loops(operands, loops, walked, order.axes, order.count);
    nk_pad_rank(loops, walked, 2);
    for (int i = walked; i <= node->input_count; i++)
        make_last_contiguous(l, &operands[i]), loops[i] = operands[i];
    emit(l, node, loops);
}

/* Batch axes that share one B join the rows. */
static void lower_matmul(NkLowering *l, const NkNode *node, NkValue *operands) {
    int rank = node->shape.rank, count = node->input_count + 1;
    NkValue walk[NK_MAX_OPERANDS], loops[NK_MAX_OPERANDS];
    for (int i = 1; i <= 2 && nk_is_tiled(l->graph); i++)
        if (operands[i].buffer->space != NK_IN_CONSTANT) make_last_contiguous(l, &operands[i]);
    make_extras_loadable(l, node, operands, nk_row_major(rank), rank - 1);
    memcpy(walk, operands, (size_t)count * sizeof *walk);
    walk[2].layout.strides[rank - 2] = nk_dim(0);
    walk[3] = walk[2];
    nk_start_loops(walk, loops, count);
    int used = nk_append_loops(walk, loops, count, nk_row_major(rank).axes, rank - 1);
    bool has_rows = used && nk_dim_is(loops[2].layout.strides[used - 1], 0);
    for (int i = 0; i < count; i++) {
        if (!has_rows) nk_append_axis(&loops[i], nk_dim(1), nk_dim(0));
        if (i == 2) loops[i].layout.shape.rank--;
        for (int axis = rank - 1 - (i == 2); axis < rank && i != 3; axis++)
            nk_append_axis(&loops[i], operands[i].layout.shape.dims[axis],
                           operands[i].layout.strides[axis]);
    }
    loops[3] = operands[3];
    make_last_contiguous(l, &loops[3]);
    emit(l, node, loops);
}

static void lower_block_matmul(NkLowering *l, const NkNode *node, NkValue *operands) {
    int last = node->shape.rank - 1, count = node->input_count + 1;
    NkValue walk[NK_MAX_OPERANDS], loops[NK_MAX_OPERANDS];
    make_extras_loadable(l, node, operands, nk_row_major(last + 1), last);
    memcpy(walk, operands, (size_t)count * sizeof *walk);
    walk[2] = walk[3] = walk[0];
    nk_start_loops(walk, loops, count);
    nk_append_loops(walk, loops, count, nk_row_major(last).axes, last);
    for (int i = 0; i < count; i++)
        nk_append_axis(&loops[i], walk[i].layout.shape.dims[last], walk[i].layout.strides[last]);
    nk_pad_rank(loops, count, 2);
    loops[2] = operands[2], loops[3] = operands[3];
    make_last_contiguous(l, &loops[3]);
    emit(l, node, loops);
}

static void lower_attention(NkLowering *l, const NkNode *node, NkValue *operands) {
    int rank = node->shape.rank, count = node->input_count + 1;
    NkValue loops[NK_MAX_OPERANDS];
    make_last_contiguous(l, &operands[1]);
    if (!nk_dim_is(nk_size(node->inputs[3], -1), 0)) make_last_contiguous(l, &operands[4]);
    nk_start_loops(operands, loops, count);
    nk_append_loops(operands, loops, count, nk_row_major(rank).axes, rank - 2);
    for (int i = 0; i < count; i++)
        for (int axis = rank - 2; axis < rank; axis++)
            nk_append_axis(&loops[i], operands[i].layout.shape.dims[axis],
                           operands[i].layout.strides[axis]);
    emit(l, node, loops);
}

static void lower_spatial(NkLowering *l, const NkNode *node, NkValue *operands) {
    NkRange channels = nk_dim_range(nk_size(node->inputs[0], NK_CHANNELS));
    if (!nk_convolves(node->op) || node->attributes.window.groups > 1 ||
        channels.high > PLANAR_CHANNELS || nk_is_tiled(l->graph))
        make_last_contiguous(l, &operands[1]);
    make_extras_loadable(l, node, operands, nk_row_major(4), NK_CHANNELS);
    if (nk_instruction_for(node->op) != node->op)
        nk_lower_conv_transpose(l, node, operands);
    else
        emit(l, node, operands);
}

static bool is_one_loop(const NkValue *value, const int *axes, int count) {
    NkValue loops;
    nk_start_loops(value, &loops, 1);
    return nk_append_loops(value, &loops, 1, axes, count) <= 1;
}

static void append_one_loop(const NkValue *operands, NkValue *loops, int count, const int *axes,
                            int axis_count) {
    for (int i = 0; i < count; i++)
        if (!nk_append_loops(&operands[i], &loops[i], 1, axes, axis_count))
            nk_append_axis(&loops[i], nk_dim(1), nk_dim(0));
}

/* [..., rows, reduced] or [..., reduced, columns]. */
static void lower_lines(NkLowering *l, const NkNode *node, NkValue *operands) {
    unsigned mask = (unsigned)node->attributes.lines.axes;
    NkOrder order = nk_line_order(&l->states[node->inputs[0]->id].natural, mask);
    int count = node->input_count + 1, inner = nk_innermost(&node->inputs[0]->shape, order),
        first = 0, end;
    while (first < order.count && !(mask >> order.axes[first] & 1)) first++;
    for (end = first; end < order.count && mask >> order.axes[end] & 1;) end++;
    bool along_rows = inner < 0 || mask >> inner & 1;
    for (int i = 1; i < count; i++) {
        bool loadable = is_contiguous(&operands[i], inner) ||
                        (i > 1 && nk_dim_is(operands[i].layout.strides[inner], 0));
        if (!loadable || !is_one_loop(&operands[i], order.axes + first, end - first))
            operands[i] = nk_reorder(l, operands[i], order, ~(mask | 1u << inner));
    }
    NkOrder kept = {0};
    for (int i = 0; i < order.count; i++)
        if (i < first || i >= end) kept.axes[kept.count++] = order.axes[i];
    NkValue loops[NK_MAX_OPERANDS];
    nk_start_loops(operands, loops, count);
    nk_append_loops(operands, loops, count, kept.axes, kept.count);
    append_one_loop(operands, loops, count, order.axes + first, end - first);
    nk_pad_rank(loops, count, 2);
    int rank = loops[0].layout.shape.rank;
    for (int i = 0; i < count && !along_rows; i++) {
        NkLayout old = loops[i].layout;
        loops[i].layout.shape.rank -= 2;
        for (int axis = rank - 1; axis >= rank - 2; axis--)
            nk_append_axis(&loops[i], old.shape.dims[axis], old.strides[axis]);
    }
    NkAttributes attributes = node->attributes;
    attributes.lines.axes = 1 << (rank - 2 + along_rows);
    nk_emit_layer(l, node, node->op, &attributes, loops, count);
}

static void lower_indexed(NkLowering *l, const NkNode *node, const NkValue *operands, int count,
                          int table) {
    NkValue walk[NK_MAX_OPERANDS], loops[NK_MAX_OPERANDS];
    const NkLayout *whole = &operands[table].layout;
    int rank = operands[2].layout.shape.rank;
    memcpy(walk, operands, (size_t)count * sizeof *walk);
    nk_start_loops(walk, loops, count);
    nk_append_loops(walk, loops, count, nk_row_major(rank).axes, rank);
    nk_pad_rank(loops, count, 1);
    for (int axis = rank; axis < whole->shape.rank; axis++)
        nk_append_axis(&loops[table], whole->shape.dims[axis], whole->strides[axis]);
    nk_emit_layer(l, node, node->op, &node->attributes, loops, count);
}

/* A constant table is laid out so that what one index selects is adjacent. */
static void lower_gather(NkLowering *l, const NkNode *node, NkValue *operands) {
    int last = node->shape.rank - 1, rank = operands[1].layout.shape.rank;
    if (last >= 0 && operands[1].buffer->space == NK_IN_CONSTANT &&
        !is_contiguous(&operands[1], last) && !nk_dim_is(operands[1].layout.strides[last], 0) &&
        nk_dim_is(operands[2].layout.strides[last], 0)) {
        NkOrder order = nk_row_major(rank);
        order.axes[last] = rank - 1, order.axes[rank - 1] = last;
        operands[1] = nk_reorder(l, operands[1], order, ~0u);
    }
    lower_indexed(l, node, operands, node->input_count + 1, 1);
}

static void lower_scatter(NkLowering *l, const NkNode *node, NkValue *operands) {
    nk_emit_copy(l, operands[0], operands[1]);
    operands[1] = operands[0];
    operands[1].layout = nk_view_layout(&operands[0].layout, node->view, node->view_shape);
    lower_indexed(l, node, operands + 1, node->input_count, 0);
}

/* Every input but the last, and recurrent weights, is read in rows. */
static void lower_by_rows(NkLowering *l, const NkNode *node, NkValue *operands) {
    for (int i = 1; i < node->input_count; i++)
        if (i != 2 || node->op != NK_OP_recurrent) make_last_contiguous(l, &operands[i]);
    emit(l, node, operands);
}

void nk_lower_computation(NkLowering *l, const NkNode *node, NkValue *operands) {
    switch (node->op) {
    case NK_OP_map:
    case NK_OP_cast: lower_elementwise(l, node, operands); break;
    case NK_OP_copy: nk_emit_copy(l, operands[0], operands[1]); break;
    case NK_OP_matmul: lower_matmul(l, node, operands); break;
    case NK_OP_block_matmul: lower_block_matmul(l, node, operands); break;
    case NK_OP_attention: lower_attention(l, node, operands); break;
    case NK_OP_byte_map:
    case NK_OP_byte_lookup:
    case NK_OP_byte_round: lower_byte_elementwise(l, node, operands); break;
    case NK_OP_byte_conv:
    case NK_OP_byte_conv_transpose:
    case NK_OP_byte_pool:
    case NK_OP_conv:
    case NK_OP_conv_transpose:
    case NK_OP_pool:
    case NK_OP_resize: lower_spatial(l, node, operands); break;
    case NK_OP_reduce:
    case NK_OP_accumulate:
    case NK_OP_sort:
    case NK_OP_softmax:
    case NK_OP_normalize: lower_lines(l, node, operands); break;
    case NK_OP_gather: lower_gather(l, node, operands); break;
    case NK_OP_scatter: lower_scatter(l, node, operands); break;
    case NK_OP_byte_softmax:
    case NK_OP_recurrent:
    case NK_OP_suppress: lower_by_rows(l, node, operands); break;
    default: emit(l, node, operands); break;
    }
}
