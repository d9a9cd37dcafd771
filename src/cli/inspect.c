/* nnkiln inspect */
#include "cli/page.h"
#include "vm/objects.h"

#include <stdlib.h>

/* Returns the same as text, to follow the port's type. */
static const char *report_quantization(NkContext *context, nnkiln_port_quantization q,
                                       cJSON *entry) {
    if (q.scale == 0) return "";
    cJSON_AddNumberToObject(entry, "scale", q.scale);
    cJSON_AddNumberToObject(entry, "zero_point", q.zero_point);
    return nk_format(context, ", scale %.9g, zero point %d", q.scale, (int)q.zero_point);
}

static void report_ports(const Arguments *arguments, NkPorts ports, const char *kind,
                         cJSON *report) {
    NkContext *context = arguments->context;
    cJSON *array = cJSON_AddArrayToObject(report, nk_format(context, "%ss", kind));
    for (int i = 0; i < ports.count; i++) {
        const nnkiln_port *port = &ports.items[i].info;
        cJSON *entry = add_entry(array);
        NkText sizes = nk_text(context);
        add_text(context, entry, "name", port->name);
        add_text(context, entry, "type", nnkiln_element_name(port->element));
        cJSON *shape = cJSON_AddArrayToObject(entry, "shape");
        for (int axis = 0; axis < port->rank; axis++) {
            const char *name = port->shape[axis] < 0 ? port->dimension_names[axis] : NULL;
            nk_print(&sizes, "%s%s", axis ? "," : "",
                     name ? name : nk_format(context, "%lld", (long long)port->shape[axis]));
            if (name)
                add_text(context, shape, NULL, name);
            else
                cJSON_AddItemToArray(shape, cJSON_CreateNumber((double)port->shape[axis]));
        }
        const char *quantization = report_quantization(context, port->quantization, entry);
        if (!arguments->json)
            printf("%-9s %s: %s[%s]%s\n", kind, nk_printable(context, port->name),
                   nnkiln_element_name(port->element), nk_printable(context, sizes.data),
                   quantization);
    }
}

static void report_dimensions(const Arguments *arguments, const NkProgram *program, cJSON *report) {
    cJSON *array = cJSON_AddArrayToObject(report, "dimensions");
    for (int i = 0; i < program->symbols.count; i++) {
        const NkSymbol *symbol = &program->symbols.items[i];
        cJSON *entry = add_entry(array);
        add_text(arguments->context, entry, "name", symbol->name);
        cJSON_AddNumberToObject(entry, "min", (double)symbol->range.low);
        cJSON_AddNumberToObject(entry, "max", (double)symbol->range.high);
        if (!arguments->json)
            printf("dimension %s: %lld..%lld\n", nk_printable(arguments->context, symbol->name),
                   (long long)symbol->range.low, (long long)symbol->range.high);
    }
}

static void report_layers(const Arguments *arguments, const nnkiln_module *module, cJSON *report) {
    NkContext *context = arguments->context;
    const NkTarget *target = nk_module_target(context, module, arguments->target, false);
    if (target->opencl) {
        report_split(arguments, nk_program_for(context, module, target), target, report);
        return;
    }
    const NkExecutable *e = nk_prepare(context, module->program, target);
    size_t arena = (size_t)nk_arena_bytes(e, e->typical_slots, arguments->threads);
    int counts[NK_KERNEL_COUNT] = {0};
    NkText summary = nk_text(context);
    cJSON *kernels = cJSON_AddObjectToObject(report, "kernels");
    for (int i = 0; i < e->layer_count; i++) counts[e->layers[i].plan.kernel]++;
    for (int kernel = 0; kernel < NK_KERNEL_COUNT; kernel++) {
        if (!counts[kernel]) continue;
        cJSON_AddNumberToObject(kernels, nk_kernel_name(kernel), counts[kernel]);
        nk_print(&summary, "%s %d %s", summary.length ? "," : ":", counts[kernel],
                 nk_kernel_name(kernel));
    }
    cJSON_AddNumberToObject(report, "layers", e->layer_count);
    cJSON_AddNumberToObject(report, "weight_bytes", (double)e->weight_bytes);
    cJSON_AddNumberToObject(report, "arena_bytes", (double)arena);
    if (!arguments->json)
        printf("layers    %d%s\nmemory    %s of packed weights, %s of arena%s\n", e->layer_count,
               summary.data, bytes_text(context, (size_t)e->weight_bytes),
               bytes_text(context, arena),
               module->program->tensor_bytes.in_slot ? " at typical sizes" : "");
}

static const char *listing_of(NkContext *context, const Session *session, nnkiln_listing listing) {
    char *text;
    nk_check(context, nnkiln_module_list(session->module, listing, &text, context->error));
    nk_defer(context, free, text);
    return text;
}

static const nnkiln_quantize_report *quantize_first(Arguments *arguments, nnkiln_options *options) {
    int64_t samples;
    if (!arguments->html || arguments->scheme)
        fail_usage(arguments, "--data quantises the model for --html, in place of --quant");
    const nnkiln_scheme *scheme = calibrate(arguments, &samples);
    return options->scheme_text = nnkiln_scheme_text(scheme), nnkiln_scheme_report(scheme);
}

void command_inspect(Arguments *arguments) {
    NkContext *context = arguments->context;
    if (arguments->files.count > 1) fail_usage(arguments, "inspect takes one model");
    if (arguments->html && arguments->engine == NK_ENGINE_C)
        fail_usage(arguments,
                   "--html times layers on the VM, which has the same kernels; drop --engine c");
    nnkiln_options options = options_of(arguments);
    options.specialize = !arguments->graph && !arguments->bytecode &&
                         !arguments->html; // so that the ports can still be listed
    const nnkiln_quantize_report *errors =
        arguments->data.path ? quantize_first(arguments, &options) : NULL;
    Session *session = open_model(context, arguments->files.items[0], &options);
    const NkProgram *program = session->module->program;
    const char *listings[] = {
        arguments->graph ? listing_of(context, session, NNKILN_LIST_GRAPH) : NULL,
        arguments->bytecode ? listing_of(context, session, NNKILN_LIST_BYTECODE) : NULL};
    cJSON *report = new_report(context);
    report_ports(arguments, program->inputs, "input", report);
    report_ports(arguments, program->outputs, "output", report);
    report_dimensions(arguments, program, report);
    const char *deferred = session->module->deferred;
    if (deferred) add_text(context, report, "needs", deferred);
    if (deferred && !arguments->json) printf("needs     %s\n", deferred);
    if (!deferred) report_layers(arguments, session->module, report);
    for (int i = 0; i < NK_COUNT(listings); i++) {
        if (listings[i] && arguments->json)
            add_text(context, report, i ? "bytecode" : "graph", listings[i]);
        if (listings[i] && !arguments->json) printf("\n%s", listings[i]);
    }
    if (arguments->html) write_page(arguments, session, errors);
    if (arguments->json) print_report(context, report);
}
