/* Applies a scheme: integer operators come to read dequantize(quantize(x)), and layers
 * dequantize(annotate(levels)). Float operators keep reading x itself. */
#include "quantize/network.h"

#include <float.h>

NkLevels nk_activation_levels(NkElement type, double low, double high) {
    int count = type == NK_I16 ? 1 << 16 : 1 << 8;
    NkLevels levels = {.low = type == NK_U8 ? 0 : -count / 2};
    levels.high = levels.low + count - 1;
    low = fmin(low, 0), high = fmax(high, 0);
    double scale =
        type == NK_I16 ? fmax(-low, high) / levels.high : (high - low) / (levels.high - levels.low);
    levels.scale = scale >= FLT_MIN ? (float)scale : 1;
    if (type != NK_I16) levels.zero = levels.low + (int)rint(-low / levels.scale);
    return levels;
}

typedef struct Site {
    const NkActivationScheme *scheme;
    NkNode *restored; /* once something reads it */
} Site;

typedef struct Insertion {
    const NkLayerScheme **layers; /* for each node; NULL where it keeps its weights */
    const bool *is_integer;
    NkTable sites;
    NkText *notes;
} Insertion;

static NkNode *round_trip(NkGraph *g, NkNode *x, const NkActivationScheme *scheme) {
    NkLevels levels = nk_activation_levels(scheme->type, scheme->low, scheme->high);
    NkQuantization q = {nk_scalar(g, NK_F32, levels.scale),
                        .zero_point = nk_scalar(g, scheme->type, levels.zero)};
    g->source = x->name;
    return nk_dequantize(g, nk_quantize(g, x, q, NK_ROUND_HALF_EVEN));
}

static NkNode *quantized_input(NkGraph *g, NkNode *x, const NkTable *sites) {
    if (nk_is_alias(x)) {
        NkNode *source = quantized_input(g, x->inputs[0], sites);
        if (source == x->inputs[0]) return x;
        x = nk_clone(g, x, 0);
        x->inputs[0] = source;
        return nk_finish(g, x);
    }
    Site *site = x->layout ? NULL : nk_find_name(sites, x->name);
    if (site && !site->restored) site->restored = round_trip(g, x, site->scheme);
    return site ? site->restored : x;
}

static NkNode *quantized_weights(NkGraph *g, const NkNode *layer, NkWeightFormat format,
                                 NkBytes roundings) {
    NkWeights w = nk_weights(layer);
    NkGrid grid = nk_weight_grid(g->context, w, format);
    int8_t *levels = nk_decode_levels(g->context, &grid, roundings);
    for (int64_t i = 0; format.type == NK_I4 && i < w.rows * w.columns; i++) levels[i] &= 15;
    NkShape shape = nk_weight_shape(layer), scales = NK_SHAPE(nk_dim(w.columns));
    if (grid.block) scales = shape, scales.dims[shape.rank - 2] = nk_dim(grid.blocks);
    NkQuantization q = {nk_constant(g, NK_F32, &scales, grid.scales), nk_scalar(g, format.type, 0),
                        grid.block ? -2 : -1, grid.block};
    NkNode *stored = nk_annotate(g, nk_constant(g, format.type, &shape, levels), q);
    return nk_broadcast(g, nk_dequantize(g, stored), &layer->inputs[1]->shape);
}

static NkTuning valid_tuning(const NkNode *layer, const NkLayerScheme *scheme, NkText *notes) {
    if (scheme->tuning.checksum == nk_tuning_checksum(nk_weights(layer), scheme->format))
        return scheme->tuning;
    if (scheme->tuning.checksum && notes)
        nk_print(notes, "the tuning of '%s' is for other settings, so it rounds to nearest\n",
                 nk_printable(notes->context, layer->name));
    return (NkTuning){0};
}

static void quantize_layer(NkGraph *g, NkNode *layer, const NkLayerScheme *scheme, NkText *notes) {
    NkTuning tuning = valid_tuning(layer, scheme, notes);
    NkNode *bias = layer->inputs[2];
    g->context->where = nk_format(g->context, "layer '%s' of the scheme", layer->name);
    layer->inputs[1] = quantized_weights(g, layer, scheme->format, tuning.roundings);
    if (tuning.bias_changes.size) {
        NkNode *changes = nk_constant(g, NK_F32, &bias->shape, tuning.bias_changes.data);
        if (tuning.bias_changes.size != bias->data.size || !nk_is_finite(changes))
            NK_BAD_SCHEME(g->context, "its stored bias is damaged");
        layer->inputs[2] = NK_MAP(g, ADD, bias, changes);
    }
    g->context->where = NULL;
}

static NkNode *insert(NkGraph *g, NkNode *node, void *state) {
    const Insertion *insertion = state;
    const NkLayerScheme *scheme = insertion->layers[node->id];
    for (int i = 0; insertion->is_integer[node->id] && i < node->input_count; i++)
        node->inputs[i] = quantized_input(g, node->inputs[i], &insertion->sites);
    g->source = node->name;
    if (scheme) quantize_layer(g, node, scheme, insertion->notes);
    return NULL;
}

static NkNode *named_node(NkContext *context, const NkTable *nodes, const char *name) {
    NkNode *node = nk_find_name(nodes, name);
    if (!node) NK_BAD_SCHEME(context, "the scheme names '%s', which the model lacks", name);
    return node;
}

/* Fills in the layers to quantise, and returns those to keep in float. */
static const bool *match_layers(const NkGraph *g, const NkScheme *scheme, const NkTable *nodes,
                                const NkLayerScheme **matched) {
    bool *kept = NK_NEW(g->context, bool, g->nodes.count);
    NkNodes layers = nk_layers(g);
    for (int i = 0; i < layers.count; i++) kept[layers.items[i]->id] = true;
    for (int i = 0; i < scheme->layers.count; i++) {
        const NkLayerScheme *layer = &scheme->layers.items[i];
        int id = named_node(g->context, nodes, layer->name)->id;
        if (!kept[id])
            NK_BAD_SCHEME(g->context, "the scheme's '%s' is no layer with weights", layer->name);
        if (layer->format.type != NK_F32) kept[id] = false, matched[id] = layer;
    }
    return kept;
}

/* Whether a tensor is the layer's input, or its result after any fused functions. */
static bool borders(const NkNode *tensor, const NkNode *layer, const bool *is_fused) {
    if (tensor == nk_root(layer->inputs[0])) return true;
    for (const NkNode *input; (input = nk_unary_input(tensor)) && is_fused[input->id];)
        tensor = input;
    return tensor == layer;
}

void nk_insert_quantization(NkGraph *g, const NkScheme *scheme, const char *only, NkText *notes) {
    NkContext *context = g->context;
    NkTable nodes = nk_nodes_by_name(context, g);
    const NkNode *chosen = only ? nk_find_name(&nodes, only) : NULL;
    const NkLayerScheme **layers = NK_NEW(context, const NkLayerScheme *, g->nodes.count);
    NkPlacement placement = nk_place_quantization(g, match_layers(g, scheme, &nodes, layers));
    Insertion insertion = {layers, placement.is_integer, .notes = notes};
    for (int id = 0; chosen && id < g->nodes.count; id++)
        if (id != chosen->id) layers[id] = NULL;
    for (int i = 0; i < scheme->activations.count; i++) {
        const NkActivationScheme *entry = &scheme->activations.items[i];
        const NkNode *tensor = named_node(context, &nodes, entry->name);
        if (entry->type != NK_F32 && (!chosen || borders(tensor, chosen, placement.is_fused)))
            *nk_entry(context, &insertion.sites, entry->name, strlen(entry->name)) =
                nk_duplicate(context, &(Site){.scheme = entry}, sizeof(Site));
    }
    nk_rewrite(g, insert, &insertion);
}

static void expose_layers(NkGraph *g, NkNodes layers, const nnkiln_options *options) {
    NkTable named = {0};
    g->source_tensors.count = 0;
    for (int i = 0; i < layers.count; i++) {
        NkNode *layer = layers.items[i];
        *nk_entry(g->context, &named, layer->name, strlen(layer->name)) = layer;
        NK_PUSH(g->context, g->source_tensors,
                (NkSourceTensor){layer->name, layer->name, nk_layer_kind(layer)});
    }
    if (options->output_count) g->outputs.count = 0;
    for (int i = 0; i < options->output_count; i++) {
        NkNode *layer = nk_find_name(&named, options->outputs[i]);
        if (!layer)
            nk_fail(g->context, NNKILN_BAD_OPTION,
                    "with a scheme only layers can be outputs, and '%s' is none",
                    options->outputs[i]);
        NK_PUSH(g->context, g->outputs, (NkOutputPort){layer->name, .node = layer});
    }
}

void nk_apply_scheme(NkGraph *g, const NkScheme *scheme, const nnkiln_options *options,
                     NkText *notes) {
    if (nk_prepare_layers(g, options) != scheme->model_checksum)
        NK_BAD_SCHEME(g->context, "the scheme was made for another model, or for other weights or "
                                  "pins; run 'nnkiln quantize' on this one");
    nk_equalize(g, scheme);
    NkNodes layers = nk_layers(g);
    nk_insert_quantization(g, scheme, NULL, notes);
    expose_layers(g, layers, options);
    if (options->verify) nk_check_graph(g, "nk_apply_scheme");
}
