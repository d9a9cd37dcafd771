/* Buffers, the places that nodes are written to, and the copies between them. */
#include "lower/lowering.h"

/* A bound above this, such as a trip count that means "for ever", is as good as none. */
enum { MAX_BOUND_BYTES = 1 << 30 };

static NkBuffer *new_buffer(NkLowering *l, NkSpace space, int index, NkDim bytes,
                            const void *data) {
    NkBuffer buffer = {space, index, bytes, data, .first = -1, .last = -1};
    return nk_duplicate(l->context, &buffer, sizeof buffer);
}

static NkDim bytes_of(NkElement element, const NkShape *shape) {
    return nk_dim_times(nk_elements(shape), nk_element_bytes(element));
}

void nk_grow_buffer(NkLowering *l, NkBuffer *buffer, NkDim bytes) {
    NkDim bound;
    if (buffer->space == NK_IN_HEAP) return;
    if (nk_dim_early_bound(bytes, &bound) &&
        (!nk_dim_is_late(bytes) || nk_dim_range(bound).typical < MAX_BOUND_BYTES))
        buffer->bytes = nk_dim_max(buffer->bytes, bound);
    else
        buffer->space = NK_IN_HEAP, buffer->index = l->program->heap_count++, buffer->bytes = bytes;
}

NkValue nk_new_value(NkLowering *l, NkElement element, const NkLayout *dense) {
    NkBuffer *buffer = new_buffer(l, NK_IN_ARENA, 0, nk_dim(0), NULL);
    nk_grow_buffer(l, buffer, bytes_of(element, &dense->shape));
    NK_PUSH(l->context, l->buffers, buffer);
    return (NkValue){buffer, element, *dense};
}

NkValue nk_port_value(NkLowering *l, NkSpace space, int index, const NkNode *node) {
    const NkLayout dense = nk_dense_layout(&node->shape, nk_row_major(node->shape.rank));
    NkBuffer **port = &l->ports[space == NK_IN_OUTPUT][index];
    if (!*port)
        *port = l->graph->ports_in_arena
                    ? nk_new_value(l, node->element, &dense).buffer
                    : new_buffer(l, space, index, bytes_of(node->element, &node->shape), NULL);
    return (NkValue){*port, node->element, dense};
}

static NkShape without_repeats(const NkLayout *layout, unsigned may_repeat) {
    NkShape shape = layout->shape;
    for (int i = 0; i < shape.rank; i++)
        if (may_repeat >> i & 1 && nk_dim_is(layout->strides[i], 0) && !nk_dim_is(shape.dims[i], 0))
            shape.dims[i] = nk_dim(1);
    return shape;
}

static NkValue constant_value(NkLowering *l, NkElement element, const NkLayout *layout,
                              NkBytes data) {
    // Small constants are shared by content, and large ones by address.
    bool small = data.size && data.size <= 2 * sizeof data;
    uint8_t key[2 * sizeof data + 1] = {small};
    memcpy(key + 1, small ? (const void *)data.data : &data, small ? data.size : sizeof data);
    void **entry = nk_entry(l->context, &l->constants, key, 1 + (small ? data.size : sizeof data));
    if (!*entry) *entry = new_buffer(l, NK_IN_CONSTANT, -1, nk_dim((int64_t)data.size), data.data);
    return (NkValue){*entry, element, *layout};
}

static NkValue reordered_constant(NkLowering *l, NkValue from, NkOrder order) {
    NkLayout dense = nk_dense_layout(&from.layout.shape, order), walk = from.layout;
    int64_t count = nk_elements(&walk.shape).constant, size = nk_element_bytes(from.element);
    for (int i = 0; i < order.count; i++)
        walk.shape.dims[i] = dense.shape.dims[order.axes[i]],
        walk.strides[i] = from.layout.strides[order.axes[i]];
    uint8_t *data = NK_NEW(l->context, uint8_t, count * size);
    for (int64_t i = 0; i < count; i++)
        memcpy(data + i * size, (const char *)from.buffer->data + nk_offset_of(&walk, i) * size,
               (size_t)size);
    return constant_value(l, from.element, &dense, (NkBytes){data, (size_t)(count * size)});
}

static bool is_static_constant(const NkValue *value) {
    bool fixed = value->buffer->space == NK_IN_CONSTANT && nk_is_static(&value->layout.shape) &&
                 !value->layout.offset.sum;
    for (int i = 0; i < value->layout.shape.rank; i++) fixed &= !value->layout.strides[i].sum;
    return fixed;
}

NkValue nk_reorder(NkLowering *l, NkValue value, NkOrder order, unsigned may_repeat) {
    NkShape shape = value.layout.shape;
    value.layout.shape = without_repeats(&value.layout, may_repeat);
    NkLayout dense = nk_dense_layout(&value.layout.shape, order);
    NkValue result = is_static_constant(&value) ? reordered_constant(l, value, order)
                                                : nk_new_value(l, value.element, &dense);
    if (result.buffer->space != NK_IN_CONSTANT) nk_emit_copy(l, result, value);
    for (int i = 0; i < shape.rank; i++)
        if (!nk_dim_equal(shape.dims[i], dense.shape.dims[i])) result.layout.strides[i] = nk_dim(0);
    result.layout.shape = shape;
    return result;
}

NkValue nk_data_value(NkLowering *l, const NkNode *node) {
    if (node->op == NK_OP_dims) {
        NkDim bytes = nk_dim((int64_t)(node->data.size / sizeof(NkDim) * sizeof(int64_t)));
        return (NkValue){new_buffer(l, NK_IN_SLOTS, -1, bytes, node->data.data), NK_I64,
                         *node->layout};
    }
    NkValue value = constant_value(l, node->element, node->layout, node->data);
    NkShape stored = without_repeats(node->layout, ~0u);
    bool partial = bytes_of(node->element, &stored).constant < (int64_t)node->data.size;
    return partial ? nk_reorder(l, value, nk_order_of(node->layout), ~0u) : value;
}

NkValue nk_concat_part(const NkValue *whole, const NkNode *concat, int input, NkDim start) {
    NkValue part = *whole;
    part.layout.shape = concat->inputs[input]->shape;
    part.layout.offset =
        nk_dim_add(part.layout.offset, nk_dim_mul(start, part.layout.strides[concat->index]));
    return part;
}

static const NkValue *wish_of(NkLowering *l, const NkNode *node);

static NkValue wish_from_user(NkLowering *l, const NkNode *node, const NkNode *user, int input) {
    if (user->op == NK_OP_concat) {
        NkValue whole = nk_place(l, user);
        NkDim start = nk_dim(0);
        for (int i = 0; i < input; i++)
            start = nk_dim_add(start, nk_size(user->inputs[i], user->index));
        return nk_concat_part(&whole, user, input, start);
    }
    NkValue wish = *wish_of(l, user);
    NkLayout wanted = wish.layout;
    if (user->op == NK_OP_view) {
        NkViewMap inverse = nk_inverse_map(user->view, &node->shape, &user->shape);
        if (wish.buffer) wish.layout = nk_view_layout(&wanted, &inverse, &node->shape);
        return wish;
    }
    if (wish.buffer && nk_reshape_layout(&wanted, &node->shape, &wish.layout)) return wish;
    if (nk_reshape_layout(&l->states[node->id].natural, &user->shape, &wanted)) return (NkValue){0};
    wanted = nk_dense_layout(&node->shape, nk_row_major(node->shape.rank));
    return nk_new_value(l, node->element, &wanted);
}

/* The place that would save the node's user a copy. Its buffer is NULL if there is none. */
static const NkValue *wish_of(NkLowering *l, const NkNode *node) {
    NkNodeState *state = &l->states[node->id];
    if (state->wish_known) return &state->wish;
    state->wish_known = true;
    const NkNode *appended_to = node->op == NK_OP_concat ? node->inputs[0] : NULL;
    if (appended_to && state->updates == appended_to)
        state->wish = nk_state_value(l, appended_to, &node->shape);
    else if (state->output >= 0)
        state->wish = nk_port_value(l, NK_IN_OUTPUT, state->output, node);
    else if (state->user)
        state->wish = wish_from_user(l, node, state->user, state->user_input);
    return &state->wish;
}

static bool can_write(const NkNode *node, const NkLayout *natural, const NkLayout *wish) {
    NkLayout unused;
    if (node->op == NK_OP_reshape) return nk_reshape_layout(wish, &node->inputs[0]->shape, &unused);
    if (nk_works_on_lines(node)) return nk_same_strides(natural, wish);
    bool any_order =
        nk_elementwise_inputs(node) || node->op == NK_OP_concat || node->op == NK_OP_scatter;
    int inner = any_order ? nk_innermost(&node->shape, nk_order_of(natural)) : node->shape.rank - 1;
    return inner < 0 || nk_dim_is(node->shape.dims[inner], 1) || nk_dim_is(wish->strides[inner], 1);
}

NkValue nk_place(NkLowering *l, const NkNode *node) {
    NkNodeState *state = &l->states[node->id];
    if (state->value.buffer) return state->value;
    const NkValue *wish = wish_of(l, node);
    if (wish->buffer && can_write(node, &state->natural, &wish->layout))
        return state->value = *wish;
    NkLayout dense = state->natural;
    // A reshape may have expected to be a view, before its input was placed elsewhere.
    if (node->op == NK_OP_reshape) dense = nk_dense_layout(&node->shape, nk_order_of(&dense));
    if (!can_write(node, &dense, &dense))
        dense = nk_dense_layout(&node->shape, nk_row_major(node->shape.rank));
    return state->value = nk_new_value(l, node->element, &dense);
}

NkDraft *nk_emit(NkLowering *l, NkOp op, const NkValue *operands, int count) {
    NkDraft draft = {{.op = op, .name = l->name, .operand_count = count},
                     .operands =
                         nk_duplicate(l->context, operands, (size_t)count * sizeof *operands)};
    NK_PUSH(l->context, l->drafts, draft);
    return &l->drafts.items[l->drafts.count - 1];
}

void nk_start_loops(const NkValue *from, NkValue *to, int count) {
    for (int i = 0; i < count; i++) to[i] = from[i], to[i].layout.shape.rank = 0;
}

void nk_append_axis(NkValue *value, NkDim size, NkDim stride) {
    NkLayout *layout = &value->layout;
    layout->strides[layout->shape.rank] = nk_dim_is(size, 1) ? nk_dim(0) : stride;
    layout->shape.dims[layout->shape.rank++] = size;
}

int nk_append_loops(const NkValue *from, NkValue *to, int count, const int *axes, int axis_count) {
    int loops = 0;
    for (const int *axis = axes; axis < axes + axis_count; axis++) {
        NkDim size = from[0].layout.shape.dims[*axis];
        if (nk_dim_is(size, 1)) continue;
        bool merges = loops > 0;
        for (int i = 0; i < count && merges; i++)
            merges = nk_dim_equal(to[i].layout.strides[to[i].layout.shape.rank - 1],
                                  nk_dim_mul(from[i].layout.strides[*axis], size));
        for (int i = 0; i < count; i++) {
            NkShape *shape = &to[i].layout.shape;
            nk_append_axis(&to[i], merges ? nk_dim_mul(shape->dims[--shape->rank], size) : size,
                           from[i].layout.strides[*axis]);
        }
        loops += !merges;
    }
    return loops;
}

void nk_pad_rank(NkValue *values, int count, int rank) {
    for (NkValue *value = values; value < values + count; value++) {
        NkLayout old = value->layout;
        value->layout.shape.rank = 0;
        for (int i = old.shape.rank; i < rank; i++) nk_append_axis(value, nk_dim(1), nk_dim(0));
        for (int i = 0; i < old.shape.rank; i++)
            nk_append_axis(value, old.shape.dims[i], old.strides[i]);
    }
}

/* The last two loops are the destination's innermost axis and, if it differs, the source's. */
void nk_emit_copy(NkLowering *l, NkValue to, NkValue from) {
    bool in_place = to.buffer == from.buffer &&
                    nk_dim_equal(to.layout.offset, from.layout.offset) &&
                    nk_same_strides(&to.layout, &from.layout);
    if (in_place || nk_dim_is(nk_elements(&to.layout.shape), 0)) return;
    NkValue operands[] = {to, from}, merged[2], loops[2];
    NkOrder order = nk_order_of(&to.layout);
    nk_start_loops(operands, merged, 2);
    order = nk_row_major(nk_append_loops(operands, merged, 2, order.axes, order.count));
    for (int i = 0; i < order.count - 2; i++) {
        if (!nk_dim_is(merged[1].layout.strides[order.axes[i]], 1)) continue;
        int axis = order.axes[i];
        order.axes[i] = order.axes[i + 1], order.axes[i + 1] = axis;
    }
    nk_start_loops(merged, loops, 2);
    nk_append_loops(merged, loops, 2, order.axes, order.count);
    nk_pad_rank(loops, 2, 2);
    nk_emit(l, NK_OP_copy, loops, 2);
}
