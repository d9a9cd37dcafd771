/* Cross-layer equalisation: multiplies channels by a scheme's factors where they are written, and
 * divides by them where they are read. The float model computes the same. */
#include "quantize/network.h"

static void scale_outputs(const NkNode *layer, const float *factors) {
    NkWeights w = nk_weights(layer);
    float *bias = (float *)layer->inputs[2]->data.data;
    for (int64_t row = 0; row < w.rows; row++)
        for (int64_t column = 0; column < w.columns; column++)
            w.values[row * w.columns + column] *= factors[column];
    for (int64_t column = 0; column < w.columns; column++) bias[column] *= factors[column];
}

static void unscale_inputs(const NkNode *layer, const float *factors) {
    NkWeights w = nk_weights(layer);
    int64_t width = w.columns / w.groups;
    for (int64_t row = 0; row < w.rows; row++) {
        for (int64_t first = 0; first < w.columns; first += width) {
            float factor = factors[nk_input_channel(w, row, first)];
            for (int64_t i = 0; i < width; i++) w.values[row * w.columns + first + i] /= factor;
        }
    }
}

/* A multiplication that the layers of one group share. */
typedef struct Scaling {
    const NkChannelGroup *group;
    const float *factors;
    NkNode *result;
} Scaling;

static NkNode *insert_scaling(NkGraph *g, NkNode *node, void *scalings) {
    Scaling *scaling = ((Scaling **)scalings)[node->id];
    if (!scaling) return NULL;
    if (!scaling->result) {
        g->source = scaling->group->name;
        NkShape shape = NK_SHAPE(nk_dim(scaling->group->channels));
        NkNode *input = node->inputs[0],
               *factors = nk_constant(g, NK_F32, &shape, scaling->factors);
        // Not through nk_map, whose shortcuts would leave no tensor of this name.
        scaling->result = nk_node(g, NK_OP_map, NK_F32, &input->shape,
                                  NK_NODES(input, nk_broadcast(g, factors, &input->shape)));
        scaling->result->function = NK_FN_MUL;
        nk_finish(g, scaling->result);
    }
    node->inputs[0] = scaling->result;
    return NULL;
}

static const float *factors_for(NkContext *context, const NkChannelGroup *group, NkBytes stored) {
    const float *factors = (const float *)stored.data;
    bool sound = stored.size == (size_t)group->channels * sizeof *factors;
    for (int64_t i = 0; sound && i < group->channels; i++)
        sound = isnormal(factors[i]) && factors[i] > 0;
    if (!sound) NK_BAD_SCHEME(context, "the equalization of '%s' is damaged", group->name);
    return factors;
}

static int position_of(NkContext *context, NkChannelGroups groups, const char *name) {
    for (int i = 0; i < groups.count; i++)
        if (!strcmp(groups.items[i].name, name)) return i;
    NK_BAD_SCHEME(context, "the scheme equalises '%s', which this model does not allow", name);
}

void nk_equalize(NkGraph *g, const NkScheme *scheme) {
    NkContext *context = g->context;
    NkChannelGroups groups = nk_channel_groups(g);
    Scaling *all = NK_NEW(context, Scaling, groups.count),
            **scalings = NK_NEW(context, Scaling *, g->nodes.count);
    for (int i = 0; i < scheme->equalizations.count; i++) {
        const NkEqualization *entry = &scheme->equalizations.items[i];
        int at = position_of(context, groups, entry->name);
        all[at] = (Scaling){&groups.items[at],
                            .factors = factors_for(context, &groups.items[at], entry->factors)};
    }
    // In the graph's order, since the order of a scheme's keys must not change any rounding.
    for (Scaling *scaling = all; scaling < all + groups.count; scaling++) {
        const NkChannelGroup *group = scaling->group;
        for (int i = 0; group && i < group->sources.count; i++)
            scale_outputs(group->sources.items[i], scaling->factors);
        for (int i = 0; group && i < group->sinks.count; i++) {
            unscale_inputs(group->sinks.items[i], scaling->factors);
            if (group->scaled) scalings[group->sinks.items[i]->id] = scaling;
        }
    }
    nk_rewrite(g, insert_scaling, scalings);
}
