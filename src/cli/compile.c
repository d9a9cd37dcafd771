/* nnkiln compile */
#include "backends/c/emit.h"
#include "cli/cli.h"

#include <ctype.h>
#include <strings.h>

static bool names_module(const char *path) {
    return strlen(path) > 4 && !strcasecmp(path + strlen(path) - 4, ".nnk");
}

static const char *default_name(NkContext *context, const char *path) {
    const char *slash = strrchr(path, '/'), *base = slash ? slash + 1 : path,
               *dot = strrchr(base, '.');
    const char *name = nk_c_identifier(
        context,
        nk_format(context, "%.*s", (int)(dot ? dot - base : (ptrdiff_t)strlen(base)), base));
    return isalpha((unsigned char)*name) && strncasecmp(name, "nk", 2) != 0
               ? name
               : nk_format(context, "model_%s", name);
}

nnkiln_options module_options_of(const Arguments *arguments) {
    nnkiln_options options = options_of(arguments);
    options.fix_batch = arguments->io_in_arena || arguments->ram_limit;
    return options;
}

static void compile_module(Arguments *arguments) {
    NkContext *context = arguments->context;
    if (arguments->files.count > 1) fail_usage(arguments, "a module holds one model");
    if (arguments->name || arguments->weights || arguments->section || arguments->accelerator.name)
        fail_usage(arguments,
                   "--name, --weights, --section and --accelerator are for C, not for a module");
    nnkiln_options options = module_options_of(arguments);
    Session *session = open_model(context, arguments->files.items[0], &options);
    fputs(nnkiln_module_notes(session->module), stderr);
    nk_check(context, nnkiln_module_save(session->module, arguments->output, context->error));
    cJSON *report = new_report(context);
    add_text(context, report, "output", arguments->output);
    if (arguments->json)
        print_report(context, report);
    else
        printf("wrote %s\n", arguments->output);
}

static void compile_to_c(Arguments *arguments, const Session *session, const char *name,
                         cJSON *entry) {
    NkContext *context = arguments->context;
    nnkiln_c_summary summary;
    nnkiln_c_options options = {name,
                                arguments->target,
                                arguments->threads,
                                arguments->weights,
                                arguments->section,
                                arguments->accelerator.name ? &arguments->accelerator : NULL};
    nk_check(context,
             nnkiln_emit_c(session->module, arguments->output, &options, &summary, context->error));
    fputs(nnkiln_module_notes(session->module), stderr);
    add_text(context, entry, "name", name);
    cJSON_AddNumberToObject(entry, "layers", summary.layers);
    cJSON_AddNumberToObject(entry, "weight_bytes", (double)summary.weight_bytes);
    cJSON_AddNumberToObject(entry, "arena_bytes", (double)summary.arena_bytes);
    cJSON_AddNumberToObject(entry, "peak_live_bytes", (double)summary.peak_live_bytes);
    if (!arguments->json)
        printf("wrote %s/%s.h and its sources: %d layers, %s of weights, %s of arena\n",
               arguments->output, name, summary.layers, bytes_text(context, summary.weight_bytes),
               bytes_text(context, summary.arena_bytes));
}

void command_compile(Arguments *arguments) {
    NkContext *context = arguments->context;
    int count = arguments->files.count;
    if (!arguments->output)
        fail_usage(arguments, "name the output with -o: a folder for C, or a .nnk file");
    if (names_module(arguments->output)) {
        compile_module(arguments);
        return;
    }
    nnkiln_options options = options_of(arguments);
    options.fix_batch = true;
    const char **names = NK_NEW(context, const char *, count);
    Session **sessions = NK_NEW(context, Session *, count);
    for (int i = 0; i < count; i++) {
        names[i] = default_name(context, arguments->files.items[i]);
        if (arguments->name)
            names[i] = count == 1 ? arguments->name
                                  : nk_format(context, "%s_%s", arguments->name, names[i]);
        for (int j = 0; j < i; j++)
            if (!strcasecmp(names[i], names[j]))
                fail_usage(arguments, "two models would both be called '%s'; rename a file",
                           names[i]);
        sessions[i] = open_model(context, arguments->files.items[i], &options);
    }
    cJSON *report = new_report(context), *models = cJSON_AddArrayToObject(report, "models");
    add_text(context, report, "output", arguments->output);
    for (int i = 0; i < count; i++)
        compile_to_c(arguments, sessions[i], names[i], add_entry(models));
    if (arguments->json) print_report(context, report);
}
