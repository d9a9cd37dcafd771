/* nnkiln quantize */
#include "cli/cli.h"
#include "quantize/scheme.h"

#include <math.h>

enum { SHOWN_LAYERS = 10 };

static void print_table(NkContext *context, const nnkiln_quantize_report *report) {
    int hidden = 0;
    double hidden_share = 0;
    printf(" share     error  weights  kind       layer\n");
    for (int i = 0; i < report->layer_count; i++) {
        const nnkiln_layer_error *layer = &report->layers[i];
        if (i >= SHOWN_LAYERS && layer->weights != NNKILN_F32)
            hidden++, hidden_share += layer->share;
        else
            printf("%5.1f%%  %8.2e  %-7s  %-9s  %s\n", 100 * layer->share, layer->error,
                   nnkiln_element_name(layer->weights), layer->kind,
                   nk_printable(context, layer->name));
    }
    if (hidden)
        printf("%5.1f%%  in %d more layers, which --json lists\n", 100 * hidden_share, hidden);
}

static void print_summary(const Arguments *arguments, const nnkiln_quantize_report *report,
                          int64_t samples) {
    int kept = 0;
    for (int i = 0; i < report->layer_count; i++) kept += report->layers[i].weights == NNKILN_F32;
    print_table(arguments->context, report);
    printf("on the %lld samples: output error %.3g", (long long)samples, report->error);
    if (!isnan(report->agreement)) printf(", same top class %.1f%%", 100 * report->agreement);
    if (!isnan(report->accuracy))
        printf(", accuracy %.1f%% (float: %.1f%%)", 100 * report->accuracy,
               100 * report->float_accuracy);
    printf("\nwrote %s: %d layers quantised, %d kept in float\n", arguments->output,
           report->layer_count - kept, kept);
}

/* cJSON writes NaN as null. */
static void print_json(const Arguments *arguments, const nnkiln_quantize_report *report,
                       int64_t samples) {
    NkContext *context = arguments->context;
    cJSON *json = new_report(context);
    add_text(context, json, "output", arguments->output);
    cJSON_AddNumberToObject(json, "samples", (double)samples);
    cJSON_AddNumberToObject(json, "error", report->error);
    cJSON_AddNumberToObject(json, "agreement", report->agreement);
    cJSON_AddNumberToObject(json, "accuracy", report->accuracy);
    cJSON_AddNumberToObject(json, "float_accuracy", report->float_accuracy);
    cJSON *layers = cJSON_AddArrayToObject(json, "layers");
    for (int i = 0; i < report->layer_count; i++) {
        const nnkiln_layer_error *layer = &report->layers[i];
        cJSON *entry = add_entry(layers);
        add_text(context, entry, "name", layer->name);
        add_text(context, entry, "kind", layer->kind);
        add_text(context, entry, "weights", nnkiln_element_name(layer->weights));
        cJSON_AddNumberToObject(entry, "error", layer->error);
        cJSON_AddNumberToObject(entry, "share", layer->share);
    }
    print_report(context, json);
}

static void free_scheme(void *scheme) { nnkiln_scheme_free(*(nnkiln_scheme **)scheme); }

const nnkiln_scheme *calibrate(Arguments *arguments, int64_t *sample_count) {
    NkContext *context = arguments->context;
    const char *path = arguments->files.items[0];
    nnkiln_options options = options_of(arguments);
    const Session *session = open_model(context, path, &options);
    nnkiln_quantize_options how = arguments->quantize;
    how.threads = arguments->threads, how.progress = show_progress;
    arguments->data.needs_labels = how.accuracy > 0;
    NkText notes = nk_text(context);
    nnkiln_samples samples = open_dataset(context, session->module, &arguments->data, &notes);
    fputs(notes.data, stderr);
    nnkiln_scheme **scheme = NK_NEW(context, nnkiln_scheme *, 1);
    nk_defer(context, free_scheme, scheme), nk_defer(context, clear_progress, NULL);
    nk_check(context, nnkiln_quantize_file(path, &options, &samples, &how, scheme, context->error));
    return *sample_count = samples.count, *scheme;
}

void command_quantize(Arguments *arguments) {
    NkContext *context = arguments->context;
    int64_t samples;
    if (arguments->files.count > 1) fail_usage(arguments, "quantize takes one model");
    if (!arguments->data.path) fail_usage(arguments, "name the calibration samples with --data");
    if (!arguments->output) fail_usage(arguments, "name the scheme to write with -o");
    nk_check_scheme_path(context, arguments->output);
    const nnkiln_scheme *scheme = calibrate(arguments, &samples);
    nk_check(context, nnkiln_scheme_save(scheme, arguments->output, context->error));
    (arguments->json ? print_json : print_summary)(arguments, nnkiln_scheme_report(scheme),
                                                   samples);
}
