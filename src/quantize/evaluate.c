/* Measures what a scheme, or one layer of it, does to the model's outputs. */
#include "quantize/calibration.h"

enum { FEWEST_EXAMPLES = 8, MOST_EXAMPLES = 64 };

/* Outputs that are not float tensors of known size, such as chosen boxes, cannot be compared. If
 * that leaves none, the last layer stands in. */
static void keep_comparable_outputs(NkGraph *g, const NkNode *last_layer) {
    const bool *observable = nk_observable_nodes(g);
    int kept = 0;
    for (int i = 0; i < g->outputs.count; i++)
        if (observable[g->outputs.items[i].node->id])
            g->outputs.items[kept++] = g->outputs.items[i];
    g->outputs.count = kept;
    if (!kept) nk_observe(g, last_layer->id);
}

/* With no scheme, the float model. */
static NkGraph *model_to_compare(NkContext *context, const NkGraph *source, const NkScheme *scheme,
                                 const char *only) {
    NkGraph *g = nk_copy_graph(context, source);
    NkNodes layers = nk_layers(g);
    for (int i = 0; i < source->outputs.count; i++)
        nk_observe(g, source->outputs.items[i].node->id);
    if (scheme) nk_insert_quantization(g, scheme, only, NULL);
    keep_comparable_outputs(g, layers.items[layers.count - 1]);
    return g;
}

static NkRunner *start_quantized(NkContext *context, const NkCalibration *c, const char *only) {
    return nk_start_runner(model_to_compare(context, c->graph, &c->scheme, only),
                           c->options.threads);
}

typedef struct Distance {
    double squared_error, squared_norm;
} Distance;

static void add_distance(Distance *d, const nnkiln_tensor *actual, const nnkiln_tensor *expected) {
    const float *a = actual->data, *b = expected->data;
    for (int64_t i = 0, count = nk_float_count(expected); i < count; i++) {
        if (!isfinite(b[i])) continue;
        double error = isnan(a[i]) ? INFINITY : (double)a[i] - b[i];
        d->squared_error += error * error, d->squared_norm += (double)b[i] * b[i];
    }
}

static double relative_error(const Distance *outputs, int count) {
    double sum = 0; // each output counts alike, whatever its size and units
    for (int i = 0; i < count; i++)
        if (outputs[i].squared_norm > 0) sum += outputs[i].squared_error / outputs[i].squared_norm;
    return sqrt(sum / count);
}

static const nnkiln_tensor *copy_tensors(NkContext *context, const nnkiln_tensor *from, int count) {
    nnkiln_tensor *to = nk_duplicate(context, from, (size_t)count * sizeof *from);
    for (int i = 0; i < count; i++)
        to[i].data = nk_duplicate(context, from[i].data, nnkiln_tensor_bytes(&from[i]));
    return to;
}

typedef struct Example {
    const nnkiln_tensor *inputs, *outputs;
} Example;

/* Ranking runs the model on each example for each layer, so a small model gets more of them. */
static int example_count(const NkCalibration *c) {
    const double affordable_work = 1e11;
    NkNodes layers = nk_layers(c->graph);
    double work = 0;
    for (int i = 0; i < layers.count; i++)
        work += nk_output_count(layers.items[i]) * (double)nk_weights(layers.items[i]).rows;
    double count =
        fmin(fmax(affordable_work / work / layers.count, FEWEST_EXAMPLES), MOST_EXAMPLES);
    return (int)nk_size_min((int64_t)count, c->samples->count);
}

const double *nk_layer_errors(NkCalibration *c) {
    NkContext *scratch = nk_subcontext(c->context), *trial = nk_subcontext(scratch);
    NkGraph *g = model_to_compare(trial, c->graph, NULL, NULL);
    int outputs = g->outputs.count, count = example_count(c);
    NkRunner *runner = nk_start_runner(g, c->options.threads);
    Example examples[MOST_EXAMPLES];
    for (int i = 0; i < count; i++) {
        nk_read_sample(c, i * c->samples->count / count);
        examples[i] = (Example){copy_tensors(scratch, c->inputs, c->graph->inputs.count),
                                copy_tensors(scratch, nk_run_sample(c, runner), outputs)};
    }
    double *errors = NK_NEW(c->context, double, c->scheme.layers.count);
    for (int layer = 0; nk_advance(c, "ranking layers", layer, c->scheme.layers.count); layer++) {
        nk_empty(trial);
        runner = start_quantized(trial, c, c->scheme.layers.items[layer].name);
        Distance *distances = NK_NEW(trial, Distance, outputs);
        for (int i = 0; i < count; i++) {
            const nnkiln_tensor *actual = nk_run(runner, examples[i].inputs);
            for (int j = 0; j < outputs; j++)
                add_distance(&distances[j], &actual[j], &examples[i].outputs[j]);
        }
        errors[layer] = relative_error(distances, outputs);
    }
    nk_empty(scratch);
    return errors;
}

/* Classes lie along the last axis, or the channels of a single pixel. A larger image has none. */
static int64_t class_count(const nnkiln_tensor *scores) {
    const int64_t *sizes = scores->shape;
    if (scores->rank == 4 && sizes[2] == 1 && (sizes[1] == 1 || sizes[3] == 1))
        return sizes[1] * sizes[3];
    return scores->rank >= 1 && scores->rank <= 3 ? sizes[scores->rank - 1] : 1;
}

static int64_t top_class(const float *scores, int64_t classes) {
    int64_t top = 0;
    for (int64_t i = 1; i < classes; i++)
        if (scores[i] > scores[top]) top = i;
    return top;
}

typedef struct Votes {
    double rows, agreeing, labelled, right, right_in_float;
} Votes;

static void add_votes(const NkCalibration *c, Votes *votes, const nnkiln_tensor *actual,
                      const nnkiln_tensor *expected) {
    int64_t classes = class_count(expected);
    if (c->label >= classes)
        nk_fail(c->context, NNKILN_BAD_INPUT,
                "sample %lld has label %lld, but there are %lld classes", (long long)c->sample,
                (long long)c->label, (long long)classes);
    for (int64_t at = 0; classes > 1 && at < nk_float_count(expected); at += classes) {
        int64_t chosen = top_class((const float *)actual->data + at, classes),
                wanted = top_class((const float *)expected->data + at, classes);
        votes->rows++, votes->agreeing += chosen == wanted, votes->labelled += c->label >= 0;
        votes->right += chosen == c->label, votes->right_in_float += wanted == c->label;
    }
}

static double share(double part, double whole) { return whole > 0 ? part / whole : NAN; }

nnkiln_quantize_report nk_measure_scheme(NkCalibration *c, const char *stage) {
    NkContext *scratch = nk_subcontext(c->context);
    NkGraph *g = model_to_compare(scratch, c->graph, NULL, NULL);
    int outputs = g->outputs.count;
    NkRunner *exact = nk_start_runner(g, c->options.threads),
             *quantized = start_quantized(scratch, c, NULL);
    Distance *distances = NK_NEW(scratch, Distance, outputs);
    Votes votes = {0};
    for (int64_t i = 0; nk_advance(c, stage, i, c->samples->count); i++) {
        nk_read_sample(c, i);
        const nnkiln_tensor *expected = nk_run_sample(c, exact),
                            *actual = nk_run_sample(c, quantized);
        for (int j = 0; j < outputs; j++) add_distance(&distances[j], &actual[j], &expected[j]);
        add_votes(c, &votes, actual, expected);
    }
    double error = relative_error(distances, outputs);
    nk_empty(scratch);
    return (nnkiln_quantize_report){error, share(votes.agreeing, votes.rows),
                                    share(votes.right, votes.labelled),
                                    .float_accuracy = share(votes.right_in_float, votes.labelled)};
}
