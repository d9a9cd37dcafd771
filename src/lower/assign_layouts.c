/* Chooses each tensor's order in memory. Spatial operators and products write their last axis
 * innermost, and everything else follows its inputs, so an order spreads through the graph and a
 * reorder appears only where a kernel cannot read what it is given. */
#include "lower/lowering.h"

#include <stdlib.h>

/* An axis with no weight stays just inside its neighbour. */
static NkOrder order_by_weight(int64_t *weights, int rank) {
    NkOrder order = nk_row_major(rank);
    for (int i = 0; i < rank; i++) {
        if (!weights[i]) weights[i] = i ? weights[i - 1] : INT64_MAX;
        int at = i;
        for (; at && weights[order.axes[at - 1]] < weights[i]; at--)
            order.axes[at] = order.axes[at - 1];
        order.axes[at] = i;
    }
    return order;
}

/* A dynamic size is taken as at least 2, so that it separates the strides around it. */
static int64_t weight_of(const NkLayout *layout, int axis) {
    if (nk_dim_is(layout->shape.dims[axis], 1)) return 0;
    NkRange stride = nk_dim_range(layout->strides[axis]);
    return nk_size_add(nk_size_mul(llabs(stride.typical), 2),
                       stride.typical && stride.high > stride.typical);
}

NkOrder nk_order_of(const NkLayout *layout) {
    int64_t weights[NK_MAX_AXES];
    for (int i = 0; i < layout->shape.rank; i++) weights[i] = weight_of(layout, i);
    return order_by_weight(weights, layout->shape.rank);
}

int nk_innermost(const NkShape *shape, NkOrder order) {
    while (order.count && nk_dim_is(shape->dims[order.axes[order.count - 1]], 1)) order.count--;
    return order.count ? order.axes[order.count - 1] : -1;
}

NkOrder nk_line_order(const NkLayout *input, unsigned reduced) {
    NkOrder memory = nk_order_of(input), order = {0};
    int inner = nk_innermost(&input->shape, memory), split = memory.count;
    if (inner >= 0 && !(reduced >> inner & 1))
        while (split && (!(reduced >> memory.axes[split - 1] & 1) ||
                         nk_dim_is(input->shape.dims[memory.axes[split - 1]], 1)))
            split--;
    for (int group = 0; group < 3; group++)
        for (int i = 0; i < memory.count; i++)
            if (group == (reduced >> memory.axes[i] & 1 ? 1 : i < split ? 0 : 2))
                order.axes[order.count++] = memory.axes[i];
    return order;
}

/* The input that says most about the order: not a constant, and moving along the most axes. */
static NkOrder order_of_inputs(const NkLowering *l, const NkNode *node, int count) {
    const NkLayout *best = NULL;
    int64_t best_axes = 0, best_size = 0;
    for (int i = 0; i < count; i++) {
        const NkLayout *layout = &l->states[node->inputs[i]->id].natural;
        int64_t axes = !node->inputs[i]->layout,
                size = nk_dim_range(nk_elements(&layout->shape)).typical;
        for (int axis = 0; axis < layout->shape.rank; axis++)
            axes += weight_of(layout, axis) ? 2 : 0;
        if (!best || axes > best_axes || (axes == best_axes && size > best_size))
            best = layout, best_axes = axes, best_size = size;
    }
    return best ? nk_order_of(best) : nk_row_major(node->shape.rank);
}

/* Long tensors that are stacked stay whole, as planes. Interleaving them would write one element at
 * a time, and leave later layers with vectors that are mostly empty. */
static NkOrder order_of_concat(const NkLowering *l, const NkNode *concat) {
    NkOrder order = order_of_inputs(l, concat, concat->input_count);
    bool stacks = nk_innermost(&concat->shape, order) == concat->index &&
                  nk_dim_range(nk_elements(&concat->inputs[0]->shape)).typical >= 256;
    for (int i = 0; i < concat->input_count; i++)
        stacks &= nk_dim_is(nk_size(concat->inputs[i], concat->index), 1);
    for (int i = order.count - 1; i > 0 && stacks; i--)
        if (order.axes[i] == concat->index)
            order.axes[i] = order.axes[i - 1], order.axes[i - 1] = concat->index;
    return order;
}

/* For a reshape that must copy: each new axis weighs as much as the fastest old axis within it.
 * A channel shuffle thus keeps its channels innermost. */
static NkOrder order_after_reshape(const NkLayout *source, const NkShape *shape) {
    NkLayout from = nk_dense_layout(&source->shape, nk_row_major(source->shape.rank));
    NkLayout to = nk_dense_layout(shape, nk_row_major(shape->rank));
    int64_t weights[NK_MAX_AXES] = {0};
    for (int i = 0; i < shape->rank; i++) {
        int64_t low = nk_dim_range(to.strides[i]).typical,
                high = nk_size_mul(low, nk_dim_range(shape->dims[i]).typical);
        for (int j = 0; j < source->shape.rank; j++) {
            int64_t old_low = nk_dim_range(from.strides[j]).typical;
            int64_t old_high = nk_size_mul(old_low, nk_dim_range(source->shape.dims[j]).typical);
            int64_t weight =
                nk_size_mul(weight_of(source, j), nk_size_max(nk_size_div(low, old_low), 1));
            if (nk_size_max(low, old_low) < nk_size_min(high, old_high) && weight &&
                (!weights[i] || weight < weights[i]))
                weights[i] = weight;
        }
    }
    return order_by_weight(weights, shape->rank);
}

static NkLayout reshaped_layout(const NkLayout *source, const NkShape *shape) {
    NkLayout layout, unused;
    if (nk_reshape_layout(source, shape, &layout)) return layout;
    layout = nk_dense_layout(shape, order_after_reshape(source, shape));
    return nk_reshape_layout(&layout, &source->shape, &unused)
               ? layout
               : nk_dense_layout(shape, nk_row_major(shape->rank));
}

static NkLayout natural_layout(const NkLowering *l, const NkNode *node) {
    const NkLayout *first = node->input_count ? &l->states[node->inputs[0]->id].natural : NULL;
    if (node->layout) return *node->layout;
    if (!first || nk_has_effects(node))
        return nk_dense_layout(&node->shape, nk_row_major(node->shape.rank));
    if (nk_works_on_lines(node))
        return nk_dense_layout(&node->shape,
                               nk_line_order(first, (unsigned)node->attributes.lines.axes));
    if (nk_elementwise_inputs(node))
        return nk_dense_layout(&node->shape, order_of_inputs(l, node, nk_elementwise_inputs(node)));
    switch (node->op) {
    case NK_OP_view: return nk_view_layout(first, node->view, &node->shape);
    case NK_OP_reshape: return reshaped_layout(first, &node->shape);
    case NK_OP_concat: return nk_dense_layout(&node->shape, order_of_concat(l, node));
    case NK_OP_scatter: return nk_dense_layout(&node->shape, nk_order_of(first));
    case NK_OP_retype: return *first;
    default: return nk_dense_layout(&node->shape, nk_row_major(node->shape.rank));
    }
}

/* How much a user gains from having its input written where it wants it. */
static int interest_of(const NkLowering *l, const NkNode *user) {
    if (nk_is_late(&user->shape)) return 0; // its place is not known early enough
    if (user->op == NK_OP_concat) return 2;
    bool passes_on = user->op == NK_OP_reshape ||
                     (user->op == NK_OP_view &&
                      nk_is_permutation(user->view, &user->inputs[0]->shape, &user->shape));
    const NkNodeState *state = &l->states[user->id];
    if (!passes_on) return 0;
    if (state->output >= 0) return 2;
    int interest = state->user ? interest_of(l, state->user) : 0;
    return interest ? interest : user->op == NK_OP_reshape && user->inputs[0]->uses == 1;
}

void nk_assign_layouts(NkLowering *l) {
    const NkGraph *g = l->graph;
    for (int i = 0; i < g->nodes.count; i++)
        l->states[i] = (NkNodeState){natural_layout(l, g->nodes.items[i]), .output = -1};
    for (int i = g->outputs.count - 1; i >= 0; i--) {
        const NkOutputPort *output = &g->outputs.items[i];
        if (output->state)
            l->states[output->node->id].updates = output->state;
        else if (!nk_is_late(&output->node->shape))
            l->states[output->node->id].output = i;
    }
    for (int i = g->nodes.count - 1; i >= 0; i--) {
        const NkNode *user = g->nodes.items[i];
        for (int j = 0, interest = interest_of(l, user); interest && j < user->input_count; j++) {
            NkNodeState *state = &l->states[user->inputs[j]->id];
            if (user->inputs[j]->block != user->block || nk_is_late(&user->inputs[j]->shape))
                continue;
            if (!state->user || interest >= interest_of(l, state->user))
                state->user = user, state->user_input = j;
        }
    }
}
