/* nnkiln verify. The reference is the unoptimised graph on the ISO C kernels. */
#include "cli/cli.h"
#include "graph/graph.h"
#include "vm/objects.h"

typedef struct Comparison {
    Arguments *arguments;
    nnkiln_options options;
    const Session *given; /* has the inputs */
    const NkSourceTensor *tensors;
    const char **names;
    int count;
} Comparison;

/* With no names, the model's own outputs. */
static const Session *run_model(const Comparison *c, bool as_reference, const char *const *names,
                                int count) {
    Arguments arguments = *c->arguments;
    nnkiln_options options = c->options;
    NkContext *context = arguments.context;
    options.outputs = names, options.output_count = count;
    if (as_reference)
        options.unoptimized = true, arguments.engine = NK_ENGINE_VM, arguments.device = NULL,
        arguments.cpu = NULL, arguments.target = "generic", arguments.threads = 1,
        options.precision = NNKILN_PRECISION_OF_MODEL, options.target = NULL,
        options.io_in_arena = false;
    if (as_reference || count) options.ram_limit = 0; // it is for the whole model alone
    Session *session = open_model(context, arguments.files.items[0], &options);
    share_inputs(session, c->given);
    start_engine(&arguments, session);
    run_once(&arguments, session);
    return session;
}

double distance(const nnkiln_tensor *actual, const nnkiln_tensor *expected) {
    if (memcmp(actual->shape, expected->shape, (size_t)expected->rank * sizeof *expected->shape) !=
        0)
        return INFINITY;
    double largest = 0, worst = 0;
    for (int64_t i = 0, count = element_count(expected); i < count; i++) {
        double a = element_at(actual, i), b = element_at(expected, i);
        if (isfinite(b)) largest = fmax(largest, fabs(b));
        if (a != b && !(isnan(a) && isnan(b)))
            worst = isnan(a - b) ? INFINITY : fmax(worst, fabs(a - b));
    }
    return worst > 0 ? worst / largest : 0;
}

/* Making every tensor an output stops fusion, so a fault in a fused layer hides. Cutting the model
 * at one tensor keeps all that comes before it fused, and a bisection finds the first bad cut. */
static int bisect(const Comparison *c, const Session *reference, double *errors) {
    int low = 0, high = c->count;
    while (low < high) {
        int middle = (low + high) / 2;
        errors[middle] = distance(run_model(c, false, c->names + middle, 1)->outputs,
                                  &reference->outputs[middle]);
        if (errors[middle] > c->arguments->tolerance)
            high = middle;
        else
            low = middle + 1;
    }
    return low;
}

/* Returns the first tensor that parts, or their count. */
static int compare_layers(const Comparison *c, bool outputs_part, double *errors) {
    if (!c->count) return 0;
    const Session *reference = run_model(c, true, c->names, c->count),
                  *candidate = run_model(c, false, c->names, c->count);
    int first = c->count;
    for (int i = c->count - 1; i >= 0; i--)
        if ((errors[i] = distance(&candidate->outputs[i], &reference->outputs[i])) >
            c->arguments->tolerance)
            first = i;
    return first == c->count && outputs_part ? bisect(c, reference, errors) : first;
}

static double compare_outputs(const Comparison *c, cJSON *report) {
    NkContext *context = c->arguments->context;
    const Session *reference = run_model(c, true, NULL, 0),
                  *candidate = run_model(c, false, NULL, 0);
    cJSON *array = cJSON_AddArrayToObject(report, "outputs");
    double worst = 0;
    for (int i = 0; i < reference->output_count; i++) {
        const char *name = nnkiln_output(reference->module, i)->name;
        double error = distance(&candidate->outputs[i], &reference->outputs[i]);
        cJSON *entry = add_entry(array);
        add_text(context, entry, "name", name);
        cJSON_AddNumberToObject(entry, "error", error);
        if (!c->arguments->json)
            printf("output %s: error %.2g\n", nk_printable(context, name), error);
        worst = fmax(worst, error);
    }
    report_costs(c->arguments, candidate, report);
    return worst;
}

static void report_layers(const Comparison *c, const double *errors, int first, cJSON *report) {
    NkContext *context = c->arguments->context;
    cJSON *array = cJSON_AddArrayToObject(report, "layers");
    int worst = 0;
    for (int i = 0; i < c->count; i++) {
        cJSON *entry = add_entry(array);
        add_text(context, entry, "name", c->tensors[i].node);
        add_text(context, entry, "operator", c->tensors[i].type);
        add_text(context, entry, "tensor", c->tensors[i].name);
        cJSON_AddNumberToObject(entry, "error", errors[i]);
        if (errors[i] > errors[worst]) worst = i;
    }
    if (first < c->count) add_text(context, report, "first_difference", c->tensors[first].node);
    if (c->count && !c->arguments->json)
        printf("%d layers compared; the largest error is %.2g, at '%s'\n", c->count, errors[worst],
               nk_printable(context, c->tensors[worst].node));
}

void command_verify(Arguments *arguments) {
    NkContext *context = arguments->context;
    Comparison c = {.arguments = arguments};
    Session *given = open_with_inputs(arguments, &c.options);
    const NkGraph *graph = given->module->graph;
    if (!graph) fail_usage(arguments, "verify needs the source model, not a module");
    invent_missing_inputs(context, given);
    c.given = given, c.tensors = graph->source_tensors.items, c.count = graph->source_tensors.count;
    c.names = NK_NEW(context, const char *, c.count);
    for (int i = 0; i < c.count; i++) c.names[i] = c.tensors[i].name;
    cJSON *report = new_report(context);
    double *errors = NK_NEW(context, double, c.count);
    bool part = compare_outputs(&c, report) > arguments->tolerance;
    int first = compare_layers(&c, part, errors);
    report_layers(&c, errors, first, report);
    cJSON_AddBoolToObject(report, "agrees", !part);
    if (arguments->json) print_report(context, report);
    if (part && first == c.count)
        nk_fail(context, NNKILN_BAD_MODEL,
                "the outputs differ by more than %g, though no single layer does",
                arguments->tolerance);
    if (part)
        nk_fail(context, NNKILN_BAD_MODEL,
                "results first part at node '%s' (%s), whose output '%s' has an error of %.2g",
                c.tensors[first].node, c.tensors[first].type, c.tensors[first].name, errors[first]);
    if (!arguments->json) printf("the outputs agree within %g\n", arguments->tolerance);
}
