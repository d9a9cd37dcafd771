/* Sequences and optionals, which the compiler takes apart into tensors. */
#include "import/onnx/operator.h"

enum { MAX_LISTED = 4096 };

NkNode *nk_sequence(NkGraph *g, NkSequenceKind kind, NkElement element, NkNode *const *items,
                    int count) {
    if (count > MAX_LISTED)
        NK_UNSUPPORTED(g, "a sequence of unequal tensors may have at most %d", MAX_LISTED);
    for (int i = 0; i < count; i++)
        if (!items[i] || nk_is_sequence(items[i]) || items[i]->element != element)
            NK_INVALID(g, "a sequence holds tensors of one type");
    NkNode *node = nk_node(g, NK_OP_sequence, element, &(NkShape){0}, items, count);
    node->index = kind;
    return node;
}

NkNode *nk_stacked(NkGraph *g, const NkNode *sequence) {
    if (sequence->index == NK_STACKED) return sequence->inputs[0];
    NkNode **rows = NK_NEW(g->context, NkNode *, sequence->input_count);
    for (int i = 0; i < sequence->input_count; i++) {
        if (!nk_same_shape(&sequence->inputs[i]->shape, &sequence->inputs[0]->shape)) return NULL;
        rows[i] = nk_unsqueeze(g, sequence->inputs[i], 0);
    }
    return sequence->input_count ? nk_concat(g, rows, sequence->input_count, 0) : NULL;
}

static NkNode *from_stack(NkGraph *g, NkNode *stack) {
    return nk_sequence(g, NK_STACKED, stack->element, &stack, 1);
}

static NkNode *sequence_input(NkOnnxOp *op, int index) {
    NkNode *x = nk_in(op, index);
    if (!nk_is_sequence(x) || x->index == NK_NOTHING)
        NK_INVALID(op->g, "input %d must be a sequence", index);
    return x;
}

static NkNode *tensor_input(NkOnnxOp *op, int index) {
    if (nk_is_sequence(nk_in(op, index))) NK_INVALID(op->g, "input %d must be a tensor", index);
    return nk_in(op, index);
}

static NkDim length_of(const NkNode *sequence) {
    return sequence->index == NK_STACKED ? nk_size(sequence->inputs[0], 0)
                                         : nk_dim(sequence->input_count);
}

static NkNode *listed(NkGraph *g, NkNode *sequence) {
    NkDim length = length_of(sequence);
    if (sequence->index == NK_LISTED || length.sum || length.constant > MAX_LISTED) return sequence;
    NkNode **items = NK_NEW(g->context, NkNode *, length.constant);
    for (int i = 0; i < length.constant; i++)
        items[i] = nk_pick(g, sequence->inputs[0], 0, nk_dim(i));
    return nk_sequence(g, NK_LISTED, sequence->element, items, (int)length.constant);
}

/* Input `index`, or the last place. `extra` is 1 where the end itself is a place. */
static NkDim position_in(NkGraph *g, NkOnnxOp *op, int index, int extra) {
    NkDim length = length_of(sequence_input(op, 0));
    NkDim at = nk_optional(op, index) ? nk_dim_of(g, tensor_input(op, index))
                                      : nk_dim_plus(length, extra - 1);
    at = nk_dim_add(
        at, nk_dim_mul(length, nk_dim_min(nk_dim_max(nk_dim_times(at, -1), nk_dim(0)), nk_dim(1))));
    nk_require_at_least(g, at, nk_dim(0), "the position");
    nk_require_at_least(g, nk_dim_plus(length, extra - 1), at, "the last position");
    return nk_dim_is_late(at) ? nk_dim_min(nk_dim_max(at, nk_dim(0)), length) : at;
}

static NkNode *stack_for(NkGraph *g, NkOnnxOp *op, int position) {
    NkNode *stack = nk_stacked(g, nk_in(op, 0));
    if (!stack)
        nk_needs_value(g, nk_in(op, nk_optional(op, position) ? position : 0),
                       "a position in a sequence of unequal tensors");
    return stack;
}

/* Replaces `removed` items at the position in input `position` by `item`, if there is one. */
static NkNode *spliced(NkGraph *g, NkOnnxOp *op, int position, int removed, NkNode *item) {
    NkDim at = position_in(g, op, position, !removed), rest = nk_dim_plus(at, removed);
    NkNode *sequence = listed(g, nk_in(op, 0));
    if (sequence->index == NK_LISTED && !at.sum) {
        NkNodes items = {0};
        for (int i = 0; i <= sequence->input_count; i++) {
            if (i == at.constant && item) NK_PUSH(g->context, items, item);
            if (i < sequence->input_count && (i != at.constant || !removed))
                NK_PUSH(g->context, items, sequence->inputs[i]);
        }
        return nk_sequence(g, NK_LISTED, items.count ? items.items[0]->element : sequence->element,
                           items.items, items.count);
    }
    NkNode *stack = stack_for(g, op, position), *before = nk_slice(g, stack, 0, nk_dim(0), at, 1);
    NkNode *after = nk_slice(g, stack, 0, rest, nk_dim_sub(nk_size(stack, 0), rest), 1);
    return from_stack(g, item ? nk_concat(g, NK_NODES(before, nk_unsqueeze(g, item, 0), after), 0)
                              : nk_concat(g, NK_NODES(before, after), 0));
}

static NkNode *insert(NkGraph *g, NkOnnxOp *op) {
    return spliced(g, op, 2, 0, tensor_input(op, 1));
}
static NkNode *erase(NkGraph *g, NkOnnxOp *op) { return spliced(g, op, 1, 1, NULL); }
static NkNode *length(NkGraph *g, NkOnnxOp *op) {
    return nk_dim_scalar(g, NK_I64, length_of(sequence_input(op, 0)));
}
static NkNode *construct(NkGraph *g, NkOnnxOp *op) {
    return nk_sequence(g, NK_LISTED, nk_in(op, 0)->element, op->inputs, op->input_count);
}
static NkNode *empty(NkGraph *g, NkOnnxOp *op) {
    return nk_sequence(g, NK_LISTED, nk_onnx_element(g->context, nk_int(op, "dtype", NK_F32)), NULL,
                       0);
}

static NkNode *item_at(NkGraph *g, NkOnnxOp *op) {
    NkDim at = position_in(g, op, 1, 0);
    return nk_in(op, 0)->index == NK_LISTED && !at.sum ? nk_in(op, 0)->inputs[at.constant]
                                                       : nk_pick(g, stack_for(g, op, 1), 0, at);
}

static NkNode *concat(NkGraph *g, NkOnnxOp *op) {
    NkNode *sequence = sequence_input(op, 0);
    bool new_axis = nk_int(op, "new_axis", 0), is_stack = sequence->index == NK_STACKED;
    if (!sequence->input_count) NK_INVALID(g, "the sequence is empty");
    int axis = nk_axis(g, nk_required_int(op, "axis"),
                       sequence->inputs[0]->shape.rank - is_stack + new_axis);
    if (is_stack)
        return nk_merge_axes(g, nk_move_axis(g, sequence->inputs[0], 0, axis), axis, 2 - new_axis);
    NkNode **items = NK_NEW(g->context, NkNode *, sequence->input_count);
    for (int i = 0; i < sequence->input_count; i++)
        items[i] = new_axis ? nk_unsqueeze(g, sequence->inputs[i], axis) : sequence->inputs[i];
    return nk_concat(g, items, sequence->input_count, axis);
}

static NkNode *split(NkGraph *g, NkOnnxOp *op) {
    NkNode *x = tensor_input(op, 0), *lengths = nk_optional(op, 1) ? tensor_input(op, 1) : NULL;
    int axis = nk_axis_attribute(op, 0, x->shape.rank);
    bool keeps = nk_int(op, "keepdims", 1);
    if (!lengths)
        return from_stack(g, nk_move_axis(g, keeps ? nk_unsqueeze(g, x, axis + 1) : x, axis, 0));
    NkKnown sizes = nk_known(op, NULL, 1);
    NkDim total = nk_size(x, axis), start = nk_dim(0);
    if (!lengths->shape.rank && (total.sum || sizes.items[0].sum))
        nk_needs_value(g, sizes.items[0].sum ? lengths : x, "the number of parts");
    if (!lengths->shape.rank && sizes.items[0].constant < 1)
        NK_INVALID(g, "the size of a part must be positive");
    NkNodes items = {0};
    for (int i = 0;
         lengths->shape.rank ? i < sizes.count : start.constant < total.constant && i <= MAX_LISTED;
         i++) {
        NkDim size = lengths->shape.rank ? nk_as_size(g, sizes.items[i])
                                         : nk_dim_min(sizes.items[0], nk_dim_sub(total, start));
        NK_PUSH(g->context, items, nk_slice(g, x, axis, start, size, 1));
        start = nk_dim_add(start, size);
    }
    NkNode *sequence = nk_sequence(g, NK_LISTED, x->element, items.items, items.count);
    nk_require_equal(g, start, total, "the sum of the sizes");
    return sequence;
}

static NkNode *map(NkGraph *g, NkOnnxOp *op) {
    NkNodes *results = NK_NEW(g->context, NkNodes, op->output_count);
    NkNode **inputs = NK_NEW(g->context, NkNode *, op->input_count);
    NkDim count = length_of(sequence_input(op, 0));
    nk_attribute(op, "body");
    for (int j = 0; j < op->input_count; j++) {
        if (!nk_is_sequence(nk_in(op, j))) continue;
        op->inputs[j] = listed(g, sequence_input(op, j));
        if (op->inputs[j]->index != NK_LISTED)
            nk_needs_value(g, op->inputs[j], "the length of the sequence");
        nk_require_equal(g, length_of(op->inputs[j]), count, "the length of a sequence");
    }
    for (int i = 0; i < count.constant; i++) {
        for (int j = 0; j < op->input_count; j++)
            inputs[j] = nk_is_sequence(op->inputs[j]) ? op->inputs[j]->inputs[i] : op->inputs[j];
        NkNodes outputs = nk_import_subgraph(op, "body", inputs, op->input_count);
        if (outputs.count != op->output_count)
            NK_INVALID(g, "the body has %d outputs, not %d", outputs.count, op->output_count);
        for (int j = 0; j < outputs.count; j++) NK_PUSH(g->context, results[j], outputs.items[j]);
    }
    for (int j = 0; j < op->output_count; j++)
        op->outputs[j] =
            nk_sequence(g, NK_LISTED, results[j].count ? results[j].items[0]->element : NK_F32,
                        results[j].items, results[j].count);
    return op->outputs[0];
}

static bool holds_nothing(const NkNode *x) {
    return !x || (nk_is_sequence(x) && x->index == NK_NOTHING);
}
static NkNode *identity(NkGraph *g, NkOnnxOp *op) { return (void)g, nk_in(op, 0); }
static NkNode *has_element(NkGraph *g, NkOnnxOp *op) {
    return nk_scalar(g, NK_BOOL, !holds_nothing(nk_optional(op, 0)));
}

static NkNode *optional(NkGraph *g, NkOnnxOp *op) {
    nk_attribute(op, "type");
    return nk_optional(op, 0) ? nk_in(op, 0) : nk_sequence(g, NK_NOTHING, NK_F32, NULL, 0);
}

static NkNode *get_element(NkGraph *g, NkOnnxOp *op) {
    if (holds_nothing(nk_optional(op, 0))) NK_INVALID(g, "the optional is empty");
    return nk_in(op, 0);
}

const NkOnnxOperator nk_onnx_sequences[] = {
    {"ConcatFromSequence", concat, 0},
    {"Identity", identity, 0},
    {"Optional", optional, 0},
    {"OptionalGetElement", get_element, 0},
    {"OptionalHasElement", has_element, 0},
    {"SequenceAt", item_at, 0},
    {"SequenceConstruct", construct, 0},
    {"SequenceEmpty", empty, 0},
    {"SequenceErase", erase, 0},
    {"SequenceInsert", insert, 0},
    {"SequenceLength", length, 0},
    {"SequenceMap", map, 0},
    {"SplitToSequence", split, 0},
    {0},
};
