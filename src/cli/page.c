/* For `inspect --html`: one page, with no script and nothing to fetch. */
#include "cli/page.h"

#include "vm/objects.h"

#define STYLE                                                                                      \
    "body{font:14px system-ui,sans-serif;margin:2em auto;max-width:1100px;padding:0 "              \
    "1em;color:#222}"                                                                              \
    "h2{margin-top:2em}table{border-collapse:collapse;width:100%}tr:nth-child(even){background:#"  \
    "f4f4f4}"                                                                                      \
    "td,th{padding:2px "                                                                           \
    "8px;text-align:right;white-space:nowrap}.name{text-align:left;white-space:normal;"            \
    "overflow-wrap:anywhere}.bar{width:90px;background:linear-gradient(90deg,#9cc3e6 "             \
    "var(--share),transparent 0)}"                                                                 \
    "svg text{font:12px "                                                                          \
    "monospace;fill:#222}.wide{overflow-x:auto}rect{fill-opacity:.8}rect:hover{fill:#c0392b}"      \
    "path{fill:none;stroke:#4a7fb0}"

static double number_at(const cJSON *entry, const char *key) {
    return cJSON_GetNumberValue(cJSON_GetObjectItem(entry, key));
}

static void print_name(NkText *page, const char *name) {
    nk_print(page, "<td class=name>%s</td>", as_markup(page->context, name));
}

static void print_bar(NkText *page, double share) {
    nk_print(page, "<td class=bar style=\"--share:%.1f%%\">%.0f%%</td>", 100 * fmin(share, 1),
             100 * share);
}

static void print_times(NkText *page, const Arguments *arguments, const Session *session) {
    Arguments quiet = *arguments;
    cJSON *report = new_report(page->context);
    const cJSON *layer;
    double total = 0;
    quiet.json = true;
    cJSON_AddNumberToObject(report, "runs", fmax(1, 0.5 / time_run(page->context, session)));
    report_profile(&quiet, session, report);
    const cJSON *layers = cJSON_GetObjectItem(report, "layers"),
                *limits = cJSON_GetObjectItem(report, "limits");
    cJSON_ArrayForEach(layer, layers) total += number_at(layer, "ms");
    nk_print(page, "<h2>Time</h2>\n<p>The layers take %.4g ms on %s, with %d thread%s.", total,
             as_markup(page->context, nnkiln_model_instruction_set(session->model)),
             arguments->threads, arguments->threads > 1 ? "s" : "");
    if (limits)
        nk_print(page,
                 " This machine reaches %.0f GFLOP/s. Compute and memory are the shares of a "
                 "layer's time that each limit accounts for.",
                 number_at(limits, "flops") / 1e9);
    nk_print(page,
             "</p>\n<table id=times><tr><th class=name>Layer<th "
             "class=name>Kernel<th>&micro;s<th>Of all%s</tr>\n",
             limits ? "<th>Compute<th>Memory" : "");
    cJSON_ArrayForEach(layer, layers) {
        nk_print(page, "<tr>");
        print_name(page, cJSON_GetStringValue(cJSON_GetObjectItem(layer, "name")));
        print_name(page, cJSON_GetStringValue(cJSON_GetObjectItem(layer, "kernel")));
        if (cJSON_IsTrue(cJSON_GetObjectItem(layer, "chained"))) {
            nk_print(
                page,
                "<td colspan=4 class=name>chained, and timed with the layer above</td></tr>\n");
            continue;
        }
        nk_print(page, "<td>%.1f</td>", number_at(layer, "ms") * 1e3);
        print_bar(page, number_at(layer, "ms") / fmax(total, 1e-12));
        if (limits)
            print_bar(page, number_at(layer, "of_compute_limit")),
                print_bar(page, number_at(layer, "of_memory_limit"));
        nk_print(page, "</tr>\n");
    }
    nk_print(page, "</table>\n");
}

static void print_errors(NkText *page, const nnkiln_quantize_report *report) {
    nk_print(page, "<h2>Quantisation errors</h2>\n");
    if (!report) {
        nk_print(page, "<p>Give samples with --data to quantise the model and see these.</p>\n");
        return;
    }
    nk_print(
        page,
        "<p>The output's error on the samples is %.3g. Each row has its error when only that layer "
        "is quantised.</p>\n"
        "<table id=errors><tr><th class=name>Layer<th class=name>Weights<th>Error<th>Share</tr>\n",
        report->error);
    for (const nnkiln_layer_error *layer = report->layers;
         layer < report->layers + report->layer_count; layer++) {
        nk_print(page, "<tr>");
        print_name(page, layer->name), print_name(page, nnkiln_element_name(layer->weights));
        nk_print(page, "<td>%.2e</td>", layer->error), print_bar(page, layer->share),
            nk_print(page, "</tr>\n");
    }
    nk_print(page, "</table>\n");
}

void write_page(Arguments *arguments, Session *session, const nnkiln_quantize_report *errors) {
    NkContext *context = arguments->context;
    const char *path = arguments->files.items[0],
               *title = as_markup(context, strrchr(path, '/') ? strrchr(path, '/') + 1 : path);
    NkText page = nk_text(context);
    start_engine(arguments, session), invent_missing_inputs(context, session),
        allocate_outputs(arguments, session);
    nk_print(&page,
             "<!doctype html>\n<html lang=en>\n<meta "
             "charset=utf-8>\n<title>%s</title>\n<style>%s</style>\n<h1>%s</h1>\n",
             title, STYLE, title);
    draw_arena(&page, session->model->executable, arguments->threads);
    print_times(&page, arguments, session);
    print_errors(&page, errors);
    if (session->module->graph) draw_graph(&page, session->module->graph);
    context->file = NULL;
    nk_output_publish(write_file(context, arguments->html, page.data));
}
