/* The quantiser's steps, in order. */
#include "quantize/calibration.h"

static nnkiln_quantize_options with_defaults(const nnkiln_quantize_options *given) {
    nnkiln_quantize_options o = given ? *given : (nnkiln_quantize_options){0};
    bool narrow = o.weights == NNKILN_I4;
    if (!o.weights) o.weights = NNKILN_I8;
    if (!o.activations) o.activations = narrow ? NNKILN_F32 : NNKILN_U8;
    if (!o.block && narrow) o.block = 32;
    if (o.percentile == 0) o.percentile = 99.99;
    if (!o.threads) o.threads = 1;
    return o;
}

static const char *fault_in(const nnkiln_quantize_options *o) {
    if (!nk_is_weight_type((NkElement)o->weights)) return "weights must be int8 or int4";
    if (o->activations != NNKILN_F32 && !nk_is_activation_type((NkElement)o->activations))
        return "activations must be uint8, int8, int16 or float32";
    if (o->block < 0) return "the block size must not be negative";
    if ((unsigned)o->ranges > NNKILN_RANGES_KL) return "there is no such way to choose ranges";
    if (!(o->percentile > 50 && o->percentile <= 100))
        return "the percentile must be above 50, and at most 100";
    if (!(o->agreement >= 0 && o->agreement <= 1 && o->accuracy >= 0 && o->accuracy <= 1))
        return "a target must be a share from 0 to 1";
    return NULL;
}

/* What one pass over the samples gathers, and the outputs that it comes from. */
typedef struct Statistics {
    NkNodes tensors, layers;
    NkHistogram *histograms;
    NkMoments *moments;
    int *tensor_outputs, *layer_outputs;
    NkRunner *runner;
} Statistics;

static Statistics start_statistics(NkContext *context, const NkCalibration *c) {
    NkGraph *g = nk_copy_graph(context, c->graph);
    Statistics s = {.layers = nk_layers(c->graph)};
    if (c->options.activations != NNKILN_F32)
        s.tensors = nk_place_quantization(c->graph, NULL).tensors;
    s.histograms = NK_NEW(context, NkHistogram, s.tensors.count);
    s.moments = NK_NEW(context, NkMoments, s.layers.count);
    s.tensor_outputs = NK_NEW(context, int, s.tensors.count);
    s.layer_outputs = NK_NEW(context, int, s.layers.count);
    for (int i = 0; i < s.tensors.count; i++)
        s.tensor_outputs[i] = nk_observe(g, s.tensors.items[i]->id);
    bool tunes = !c->options.no_compensation || !c->options.no_bias_correction;
    for (int i = 0; i < s.layers.count; i++) {
        const NkNode *layer = s.layers.items[i];
        s.layer_outputs[i] = nk_observe(g, layer->inputs[0]->id);
        // The outputs of a transposed convolution do not all use the same weights.
        if (tunes && layer->op != NK_OP_conv_transpose)
            s.moments[i] = nk_new_moments(context, c, layer);
    }
    s.runner = nk_start_runner(g, c->options.threads);
    return s;
}

static _Noreturn void refuse_values(const NkCalibration *c, const char *name) {
    nk_fail(c->context, NNKILN_BAD_INPUT, "sample %lld gives NaN or infinity in '%s'",
            (long long)c->sample, name);
}

static void add_sample(NkCalibration *c, const Statistics *s) {
    const nnkiln_tensor *outputs = nk_run_sample(c, s->runner);
    for (int i = 0; i < s->tensors.count; i++) {
        const nnkiln_tensor *x = &outputs[s->tensor_outputs[i]];
        if (!nk_add_to_histogram(&s->histograms[i], x->data, nk_float_count(x)))
            refuse_values(c, s->tensors.items[i]->name);
    }
    for (int i = 0; i < s->layers.count; i++)
        if (s->moments[i].layer && !nk_add_patches(&s->moments[i], &outputs[s->layer_outputs[i]]))
            refuse_values(c, nk_root(s->layers.items[i]->inputs[0])->name);
}

static void calibrate(NkCalibration *c) {
    NkContext *scratch = nk_subcontext(c->context);
    Statistics s = start_statistics(scratch, c);
    for (int64_t i = 0; nk_advance(c, "calibrating", i, c->samples->count); i++)
        nk_read_sample(c, i), add_sample(c, &s);
    nk_choose_activations(c, s.tensors, s.histograms);
    for (int i = 0; nk_advance(c, "rounding weights", i, s.layers.count); i++) {
        NkLayerScheme layer = {s.layers.items[i]->name,
                               .format = {(NkElement)c->options.weights, c->options.block}};
        nk_finish_moments(&s.moments[i]);
        if (s.moments[i].count) layer.tuning = nk_tune_layer(c, &s.moments[i], layer.format);
        NK_PUSH(c->context, c->scheme.layers, layer);
    }
    nk_empty(scratch);
}

static void keep_layers(NkContext *keep, nnkiln_quantize_report *report) {
    nnkiln_layer_error *layers =
        nk_duplicate(keep, report->layers, (size_t)report->layer_count * sizeof *layers);
    for (int i = 0; i < report->layer_count; i++)
        layers[i].name = nk_format(keep, "%s", layers[i].name);
    report->layers = layers;
}

const char *nk_quantize_graph(NkGraph *g, const nnkiln_options *options,
                              const nnkiln_samples *samples, const nnkiln_quantize_options *how,
                              NkContext *keep, nnkiln_quantize_report *report) {
    NkContext *context = g->context;
    NkCalibration c = {context, g, samples, with_defaults(how),
                       .inputs = NK_NEW(context, nnkiln_tensor, g->inputs.count)};
    if (fault_in(&c.options)) nk_fail(keep, NNKILN_BAD_OPTION, "%s", fault_in(&c.options));
    if (!samples || samples->count < 1 || !samples->read)
        nk_fail(keep, NNKILN_BAD_INPUT, "there are no samples to calibrate on");
    c.scheme.model_checksum = nk_prepare_layers(g, options);
    if (!nk_layers(g).count)
        NK_UNSUPPORTED(g, "there is nothing to quantise: the model has no float32 convolution or "
                          "matrix product with constant weights outside branches and loops");
    if (c.options.activations != NNKILN_F32 && !c.options.no_equalization)
        nk_choose_equalization(&c);
    nk_equalize(g, &c.scheme);
    calibrate(&c);
    *report = nk_meet_targets(&c);
    keep_layers(keep, report);
    return nk_format(keep, "%s", nk_write_scheme(context, &c.scheme));
}
