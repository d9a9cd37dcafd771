/* For `run --labels`: the classes with the highest scores, by name. */
#include "cli/cli.h"

#include <math.h>
#include <string.h>

Names read_class_names(NkContext *context, const char *path) {
    const NkBytes bytes = nk_map_file(context, path);
    Names names = {0};
    context->file = path;
    for (char *line = text_of(context, bytes); *line;) {
        const size_t length = strcspn(line, "\r\n");
        char *next = line + length + (line[length] != 0) + !strncmp(line + length, "\r\n", 2);
        line[length] = 0;
        NK_PUSH(context, names, trim_end(line + strspn(line, " \t"), " \t"));
        line = next;
    }
    while (names.count && !*names.items[names.count - 1]) names.count--;
    if (!names.count) nk_fail(context, NNKILN_BAD_INPUT, "there are no names in it");
    context->file = NULL;
    return names;
}

/* Its innermost size that is not 1. */
static int64_t classes_of(const nnkiln_tensor *tensor) {
    int rank = tensor->rank;
    while (rank > 1 && tensor->shape[rank - 1] == 1) rank--;
    return rank ? tensor->shape[rank - 1] : 1;
}

int find_scores(NkContext *context, const Session *session, Names names) {
    NkText counts = nk_text(context);
    bool is_one_off = false;
    for (int i = 0; i < session->output_count; i++) {
        const int64_t count = classes_of(&session->outputs[i]);
        if (count == names.count) return i;
        is_one_off |= count == names.count + 1 || count == names.count - 1;
        nk_print(&counts, "%s'%s' has %lld", i ? ", " : "", nnkiln_output(session->module, i)->name,
                 (long long)count);
    }
    nk_fail(context, NNKILN_BAD_INPUT,
            "there are %d labels, but no output has as many scores: %s%s", names.count, counts.data,
            is_one_off ? "; a first line for the background may be missing, or too many" : "");
}

/* Keeps `best` in order, with the earlier class first among equals. A NaN comes last. */
static int rank_classes(const nnkiln_tensor *scores, int64_t first, int classes, int *best,
                        int room) {
    int count = 0;
    for (int i = 0; i < classes; i++) {
        const double score = element_at(scores, first + i);
        int at = count < room ? count++ : room;
        for (; at && !isnan(score) && !(element_at(scores, first + best[at - 1]) >= score); at--)
            best[at] = best[at - 1];
        best[at] = i;
    }
    return count;
}

void report_classes(const Arguments *arguments, const nnkiln_port *port,
                    const nnkiln_tensor *scores, Names names, cJSON *report) {
    enum { USUAL_TOP = 5 };
    NkContext *context = arguments->context;
    const nnkiln_port_quantization q = port->quantization;
    const int room = arguments->top ? arguments->top : USUAL_TOP;
    int *best = NK_NEW(context, int, room + 1);
    cJSON *rows = cJSON_AddArrayToObject(report, "classes");
    for (int64_t first = 0; first < element_count(scores); first += names.count) {
        const int count = rank_classes(scores, first, names.count, best, room);
        cJSON *row = cJSON_CreateArray();
        cJSON_AddItemToArray(rows, row);
        if (first && !arguments->json) putchar('\n');
        for (int i = 0; i < count; i++) {
            const double raw = element_at(scores, first + best[i]),
                         score = q.scale != 0 ? (raw - q.zero_point) * q.scale : raw;
            cJSON *entry = add_entry(row);
            cJSON_AddNumberToObject(entry, "index", best[i]);
            add_text(context, entry, "label", names.items[best[i]]);
            cJSON_AddNumberToObject(entry, "score", score);
            if (!arguments->json)
                printf("%9.4f %5d  %s\n", score, best[i],
                       nk_printable(context, names.items[best[i]]));
        }
    }
}
