/* nnkiln run */
#include "base/table.h"
#include "cli/cli.h"

#include <ctype.h>
#include <string.h>

enum { SHOWN_VALUES = 10, JSON_VALUES = 4096 };

/* A name that stays inside the folder, and differs from the others even where case does not count.
 */
static const char *file_for(NkContext *context, NkTable *taken, const char *name) {
    char *stem = nk_format(context, "%.200s", *name ? name : "_");
    for (char *c = stem; *c; c++)
        if ((unsigned char)*c < ' ' || *c == '/' || *c == '\\' || (c == stem && *c == '.'))
            *c = '_';
    for (int copy = 1;; copy++) {
        const char *file = copy == 1 ? nk_format(context, "%s.npy", stem)
                                     : nk_format(context, "%s_%d.npy", stem, copy);
        char *key = nk_format(context, "%s", file);
        for (char *c = key; *c; c++) *c = (char)tolower((unsigned char)*c);
        void **entry = nk_entry(context, taken, key, strlen(key));
        if (!*entry) return *entry = key, file;
    }
}

const char **save_outputs(NkContext *context, const Session *session, const char *folder) {
    const char **paths = NK_NEW(context, const char *, session->output_count);
    NkOutput **outputs = NK_NEW(context, NkOutput *, session->output_count);
    NkTable taken = {0};
    if (!*folder) nk_fail(context, NNKILN_BAD_OPTION, "the output folder has no name");
    nk_make_directory(context, folder, 0777);
    for (int i = 0; i < session->output_count; i++) {
        paths[i] = nk_format(context, "%s/%s", folder,
                             file_for(context, &taken, nnkiln_output(session->module, i)->name));
        write_npy(context, outputs[i] = nk_output_open(context, paths[i]), session->outputs[i]);
        nk_output_close(outputs[i]);
    }
    for (int i = 0; i < session->output_count; i++) nk_output_publish(outputs[i]);
    return paths;
}

static const char *label_at(const nnkiln_port *port, const nnkiln_tensor *tensor, int64_t index) {
    double position = port->role == NNKILN_ROLE_LABELS ? element_at(tensor, index)
                      : port->label_count              ? (double)(index % port->label_count)
                                                       : -1;
    return position >= 0 && position < port->label_count ? port->labels[(int)position] : NULL;
}

static void print_output(NkContext *context, const nnkiln_port *port, const nnkiln_tensor *tensor,
                         const char *path) {
    int64_t count = element_count(tensor), largest = 0;
    printf("%s: %s%s", nk_printable(context, port->name), nnkiln_element_name(tensor->element),
           nk_sizes_text(context, tensor->shape, tensor->rank));
    if (path) printf(" in %s", path);
    for (int64_t i = 0; i < count && i < SHOWN_VALUES; i++) {
        printf("%s%.7g", i ? " " : "\n  ", element_at(tensor, i));
        if (label_at(port, tensor, i))
            printf(" (%s)", nk_printable(context, label_at(port, tensor, i)));
    }
    for (int64_t i = 1; i < count; i++)
        if (element_at(tensor, i) > element_at(tensor, largest)) largest = i;
    if (count > SHOWN_VALUES)
        printf(" ... (largest: %.7g at %lld)", element_at(tensor, largest), (long long)largest);
    printf("\n");
}

static void report_output(NkContext *context, cJSON *entry, const nnkiln_port *port,
                          const nnkiln_tensor *tensor, const char *path) {
    add_text(context, entry, "name", port->name);
    add_text(context, entry, "type", nnkiln_element_name(tensor->element));
    add_shape(entry, tensor->shape, tensor->rank);
    if (path) add_text(context, entry, "file", path);
    cJSON *labels = port->label_count ? cJSON_AddArrayToObject(entry, "labels") : NULL;
    for (int i = 0; i < port->label_count; i++) add_text(context, labels, NULL, port->labels[i]);
    if (element_count(tensor) > JSON_VALUES) return;
    cJSON *values = cJSON_AddArrayToObject(entry, "values");
    for (int64_t i = 0; i < element_count(tensor); i++)
        cJSON_AddItemToArray(values, cJSON_CreateNumber(element_at(tensor, i)));
}

void command_run(Arguments *arguments) {
    NkContext *context = arguments->context;
    nnkiln_options options;
    if (arguments->top && !arguments->class_names) fail_usage(arguments, "--top needs --labels");
    Session *session = open_with_inputs(arguments, &options);
    for (int i = 0; i < session->input_count; i++) {
        const char *name = nnkiln_input(session->module, i)->name;
        if (!session->inputs[i].data)
            nk_fail(context, NNKILN_BAD_INPUT, "input '%s' is missing; give it as %s=FILE", name,
                    name);
    }
    const Names names =
        arguments->class_names ? read_class_names(context, arguments->class_names) : (Names){0};
    start_engine(arguments, session);
    (session->recording ? run_recording : run_once)(arguments, session);
    context->file = NULL;
    const int scores = names.count ? find_scores(context, session, names) : -1;
    const char **paths =
        arguments->output ? save_outputs(context, session, arguments->output) : NULL;
    cJSON *report = new_report(context), *outputs = cJSON_AddArrayToObject(report, "outputs");
    for (int i = 0; i < session->output_count; i++) {
        const nnkiln_port *port = nnkiln_output(session->module, i);
        const char *path = paths ? paths[i] : NULL;
        if (arguments->json)
            report_output(context, add_entry(outputs), port, &session->outputs[i], path);
        else if (i != scores)
            print_output(context, port, &session->outputs[i], path);
    }
    if (scores >= 0)
        report_classes(arguments, nnkiln_output(session->module, scores), &session->outputs[scores],
                       names, report);
    report_costs(arguments, session, report);
    if (arguments->json) print_report(context, report);
}
