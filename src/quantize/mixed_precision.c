/* Ranks layers by their error, and keeps the worst in float until a target is met. */
#include "quantize/calibration.h"

#include <stdlib.h>

/* Above this, the default gives up a little speed. */
static const double tolerable_error = 0.05;

typedef struct Ranked {
    NkLayerScheme *layer;
    const NkNode *node;
    double error, share;
} Ranked;

static int by_error(const void *left, const void *right) {
    const Ranked *a = left, *b = right;
    if (a->error != b->error) return a->error > b->error ? -1 : 1;
    return a->layer < b->layer ? -1 : 1;
}

static const Ranked *rank_layers(NkCalibration *c) {
    const double *errors = nk_layer_errors(c);
    int count = c->scheme.layers.count;
    Ranked *ranked = NK_NEW(c->context, Ranked, count);
    NkNodes nodes = nk_layers(c->graph);
    double total = 0;
    for (int i = 0; i < count; i++) total += errors[i] * errors[i];
    for (int i = 0; i < count; i++)
        ranked[i] = (Ranked){&c->scheme.layers.items[i], nodes.items[i], errors[i],
                             total > 0 ? errors[i] * errors[i] / total : 0};
    qsort(ranked, (size_t)count, sizeof *ranked, by_error);
    return ranked;
}

static bool meets_targets(const NkCalibration *c, const nnkiln_quantize_report *report) {
    return !(report->agreement < c->options.agreement) && !(report->accuracy < c->options.accuracy);
}

static void check_targets(const NkCalibration *c, const nnkiln_quantize_report *report) {
    if ((c->options.agreement > 0 || c->options.accuracy > 0) && isnan(report->agreement))
        nk_fail(c->context, NNKILN_BAD_OPTION, "a target needs an output with several classes");
    if (c->options.accuracy > 0 && isnan(report->accuracy))
        nk_fail(c->context, NNKILN_BAD_OPTION, "a target for accuracy needs labels");
    if (!meets_targets(c, report) && report->float_accuracy < c->options.accuracy)
        nk_fail(c->context, NNKILN_BAD_INPUT,
                "the float model's own accuracy is %.4g, below the target of %.4g",
                report->float_accuracy, c->options.accuracy);
}

/* Measures the scheme as it stands, and takes it as the best so far if it is good enough. */
static bool try_scheme(NkCalibration *c, nnkiln_quantize_report *best) {
    nnkiln_quantize_report report = nk_measure_scheme(c, "choosing float layers");
    if (meets_targets(c, &report)) *best = report;
    return meets_targets(c, &report);
}

static void keep_first(const NkCalibration *c, const Ranked *ranked, int count) {
    for (int i = 0; i < c->scheme.layers.count; i++)
        ranked[i].layer->format.type = i < count ? NK_F32 : (NkElement)c->options.weights;
}

/* Trying every subset is out of reach. This finds how many of the worst layers are enough, by
 * doubling and then halving, and quantises again each of them that the rest can do without. */
static nnkiln_quantize_report keep_fewest(NkCalibration *c, const Ranked *ranked) {
    nnkiln_quantize_report best = {0};
    int count = c->scheme.layers.count, too_few = 0, enough = count + 1;
    while (enough - too_few > 1) {
        int trial =
            enough > count ? (int)nk_size_min(2 * too_few + 1, count) : (too_few + enough) / 2;
        keep_first(c, ranked, trial);
        *(try_scheme(c, &best) ? &enough : &too_few) = trial;
    }
    if (enough > count)
        nk_fail(c->context, NNKILN_BAD_INPUT, "no choice of layers meets the target");
    keep_first(c, ranked, enough);
    for (int i = enough - 2; i >= 0; i--) {
        ranked[i].layer->format.type = (NkElement)c->options.weights;
        if (!try_scheme(c, &best)) ranked[i].layer->format.type = NK_F32;
    }
    return best;
}

/* A layer's multiplications, weights and outputs. */
typedef struct Size {
    double parts[3];
} Size;

static Size plus_layer(Size size, const NkNode *layer) {
    NkWeights w = nk_weights(layer);
    double outputs = nk_output_count(layer);
    return (Size){{size.parts[0] + outputs * (double)w.rows,
                   size.parts[1] + (double)(w.rows * w.columns), size.parts[2] + outputs}};
}

static bool is_small(Size size, Size whole) {
    const double small_share = 0.05;
    for (int i = 0; i < NK_COUNT(size.parts); i++)
        if (size.parts[i] > small_share * whole.parts[i]) return false;
    return true;
}

/* With no target, a model that suffers keeps in float those layers that cause much of its error
 * and are little of its size. */
static nnkiln_quantize_report keep_cheap(NkCalibration *c, const Ranked *ranked,
                                         nnkiln_quantize_report report) {
    const double notable_share = 0.05;
    Size whole = {0}, kept = {0};
    for (int i = 0; i < c->scheme.layers.count; i++) whole = plus_layer(whole, ranked[i].node);
    for (int i = 0; i < c->scheme.layers.count && ranked[i].share >= notable_share &&
                    report.error > tolerable_error;
         i++) {
        if (!is_small(plus_layer(kept, ranked[i].node), whole)) continue;
        kept = plus_layer(kept, ranked[i].node), ranked[i].layer->format.type = NK_F32;
        report = nk_measure_scheme(c, "choosing float layers");
    }
    return report;
}

/* The mildest remedy: a function such as hard swish takes its layer's result unrounded, so that it
 * is an epilogue and not a table. Returns whether there was any. */
static bool fuse_functions(NkCalibration *c) {
    NkTable results = {0};
    bool any = false;
    for (int id = 0; id < c->graph->nodes.count; id++) {
        NkNode *input = nk_unary_input(c->graph->nodes.items[id]);
        if (input && input->uses == 1 && nk_is_product(input))
            *nk_entry(c->context, &results, input->name, strlen(input->name)) = input;
    }
    for (int i = 0; i < c->scheme.activations.count; i++) {
        NkActivationScheme *entry = &c->scheme.activations.items[i];
        if (nk_find_name(&results, entry->name)) entry->type = NK_F32, any = true;
    }
    return any;
}

nnkiln_quantize_report nk_meet_targets(NkCalibration *c) {
    nnkiln_quantize_report report = nk_measure_scheme(c, "measuring");
    check_targets(c, &report);
    bool has_target = c->options.agreement > 0 || c->options.accuracy > 0,
         may_ease = !has_target && !c->options.no_float_layers && c->scheme.activations.count;
    bool suffers = may_ease ? report.error > tolerable_error : !meets_targets(c, &report);
    if (suffers && fuse_functions(c)) report = nk_measure_scheme(c, "measuring");
    const Ranked *ranked = rank_layers(c);
    if (!meets_targets(c, &report)) report = keep_fewest(c, ranked);
    if (may_ease) report = keep_cheap(c, ranked, report);
    nnkiln_layer_error *layers = NK_NEW(c->context, nnkiln_layer_error, c->scheme.layers.count);
    for (const Ranked *r = ranked; r < ranked + c->scheme.layers.count; r++)
        layers[report.layer_count++] =
            (nnkiln_layer_error){r->layer->name, nk_layer_kind(r->node),
                                 (nnkiln_element)r->layer->format.type, r->error, r->share};
    report.layers = layers;
    return report;
}
