/* Lowers variables, states, and the nodes that read sizes and branch. */
#include "lower/lowering.h"

static NkLayout row_major(const NkShape *shape) {
    return nk_dense_layout(shape, nk_row_major(shape->rank));
}
static NkValue value_of(const NkLowering *l, const NkNode *node) {
    return l->states[node->id].value;
}

/* A state has the strides of its largest shape, so that it can grow in place. */
static NkValue new_state(NkLowering *l, const NkNode *state) {
    NkShape largest = state->shape;
    for (int i = 0; i < largest.rank; i++)
        largest.dims[i] = nk_dim(nk_dim_range(largest.dims[i]).high);
    NkLayout layout = row_major(&largest);
    NkValue value = nk_new_value(l, state->element, &layout);
    value.buffer->is_state = true, value.buffer->offset.value = l->program->state_bytes;
    l->program->state_bytes += nk_dim_div_up(value.buffer->bytes, 64).constant * 64;
    if (l->program->state_bytes >= NK_MAX_BYTES)
        nk_fail(l->context, NNKILN_UNSUPPORTED, "at its bounds the state takes more than 1 TiB");
    return value;
}

NkValue nk_state_value(NkLowering *l, const NkNode *state, const NkShape *shape) {
    NkValue *stored = &l->states[state->id].value, value;
    if (!stored->buffer) *stored = new_state(l, state);
    value = *stored, value.layout.shape = *shape;
    return value;
}

static void lower_assignment(NkLowering *l, const NkNode *node) {
    NkValue from = value_of(l, node->inputs[1]), to = value_of(l, node->inputs[0]);
    NkDim count = nk_elements(&from.layout.shape),
          end = nk_dim_mul(nk_dim_plus(node->value, 1), count);
    NkDim bytes = nk_dim_times(end, nk_element_bytes(from.element));
    int drafts = l->drafts.count;
    to.layout = row_major(&from.layout.shape), to.layout.offset = nk_dim_sub(end, count);
    nk_grow_buffer(l, to.buffer, bytes);
    nk_emit_copy(l, to, from);
    if (l->drafts.count > drafts) l->drafts.items[drafts].reserve = bytes;
}

static NkValue lower_variable(NkLowering *l, const NkNode *node) {
    NkLayout empty = row_major(&NK_SHAPE(nk_dim(0)));
    NkValue value = nk_new_value(l, node->element, &empty);
    value.buffer->is_variable = true;
    return value;
}

NkValue nk_lower_effect(NkLowering *l, const NkNode *node) {
    NkValue value = node->input_count ? value_of(l, node->inputs[0]) : (NkValue){0};
    switch (node->op) {
    case NK_OP_state: return nk_state_value(l, node, &node->shape);
    case NK_OP_variable: return lower_variable(l, node);
    case NK_OP_fetch: value.layout = row_major(&node->shape); break;
    case NK_OP_assign: lower_assignment(l, node); break;
    case NK_OP_read:
        nk_pad_rank(&value, 1, 2);
        nk_emit(l, NK_OP_copy, (NkValue[]){value, value}, 2)->effect = node;
        break;
    default: nk_emit(l, NK_OP_check, NULL, 0)->effect = node; break;
    }
    return value;
}

/* New values that still lie in a state are moved aside first, since the updates would clobber them.
 */
void nk_update_states(NkLowering *l) {
    const NkGraph *g = l->graph;
    NkValue *values = NK_NEW(l->context, NkValue, g->outputs.count);
    for (int round = 0; round < 2; round++) {
        for (int i = 0; i < g->outputs.count; i++) {
            const NkOutputPort *output = &g->outputs.items[i];
            if (!output->state) continue;
            NkValue place = nk_state_value(l, output->state, &output->node->shape),
                    value = value_of(l, output->node);
            bool in_place = value.buffer == place.buffer && nk_dim_is(value.layout.offset, 0) &&
                            nk_same_strides(&value.layout, &place.layout);
            l->name = output->name;
            if (round)
                nk_emit_copy(l, place, values[i]);
            else
                values[i] = value.buffer->is_state && !in_place
                                ? nk_reorder(l, value, nk_row_major(value.layout.shape.rank), 0)
                                : value;
        }
    }
}
