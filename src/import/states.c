/* Feeds outputs back to the inputs that --state names. */
#include "import/inputs.h"

/* A size either stays, or is a length that belongs to the state and may change within its bounds.
 */
static void check_sizes(NkGraph *g, const NkNode *state, NkOutputPort *output, NkTable *lengths) {
    NkShape shape = output->node->shape;
    if (output->node->element != state->element || shape.rank != state->shape.rank ||
        nk_is_late(&shape))
        nk_fail(g->context, NNKILN_BAD_OPTION, "%s cannot be the next value of %s",
                nk_type_text(g->context, output->node), nk_type_text(g->context, state));
    for (int i = 0; i < shape.rank; i++) {
        NkDim before = nk_size(state, i), after = shape.dims[i];
        NkRange change = nk_dim_range(nk_dim_sub(after, before));
        if (!before.sum && (change.low > 0 || change.high < 0))
            nk_fail(
                g->context, NNKILN_BAD_OPTION,
                "axis %d goes from %s to %s; if it is a cache, bound it with --dim %s.%d=0..LIMIT",
                i, nk_dim_text(g->context, before), nk_dim_text(g->context, after), state->name, i);
        if (!before.sum || nk_is_input_size(g, before)) {
            nk_require_equal(g, after, shape.dims[i] = before, "a size of the next state");
            continue;
        }
        void **known = nk_entry(g->context, lengths, &before, sizeof before);
        if (!*known) *known = nk_duplicate(g->context, &after, sizeof after);
        nk_require_equal(g, after, *(NkDim *)*known, "a length that two states share");
        nk_require_at_least(g, nk_dim(nk_dim_range(before).high), after,
                            "the room in a full state");
    }
    output->node = nk_view(g, output->node, nk_identity_map(shape.rank), &shape);
}

static const NkNode *state_named(const NkGraph *g, const char *name) {
    for (int i = 0; i < g->nodes.count; i++)
        if (g->nodes.items[i]->op == NK_OP_state && !strcmp(g->nodes.items[i]->name, name))
            return g->nodes.items[i];
    nk_fail(g->context, NNKILN_BAD_OPTION, "input '%s' cannot be a state", name);
}

/* Updates go after the outputs, so that those keep their numbers. */
void nk_connect_states(NkInputs *inputs) {
    NkGraph *g = inputs->graph;
    NkTable lengths = {0};
    for (int i = 0; i < inputs->options->state_count; i++) {
        nnkiln_state_option option = inputs->options->states[i];
        NkOutputPort *outputs = g->outputs.items;
        int at = 0, last = g->outputs.count - 1;
        while (at <= last && (outputs[at].state || strcmp(outputs[at].name, option.output) != 0))
            at++;
        if (at > last)
            nk_fail(g->context, NNKILN_BAD_OPTION,
                    "there is no output '%s' to keep as state; 'nnkiln inspect' lists them",
                    option.output);
        NkOutputPort output = outputs[at];
        g->context->where = nk_format(g->context, "state '%s'", g->source = option.input);
        output.state = state_named(g, option.input);
        for (int j = 0; j <= last; j++)
            if (outputs[j].state == output.state)
                nk_fail(g->context, NNKILN_BAD_OPTION, "it is named twice");
        check_sizes(g, output.state, &output, &lengths);
        memmove(outputs + at, outputs + at + 1, (size_t)(last - at) * sizeof output);
        outputs[last] = output, g->context->where = NULL;
    }
}
