/* The right class of each sample, from a file or from the names of subfolders. */
#include "base/table.h"
#include "cli/cli.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

/* -1 unless the text is a whole number, which NumPy may have written as 2.0e+00. */
static int64_t class_number(const char *text) {
    char *end;
    double value = strtod(text, &end);
    bool is_number = *text >= '0' && *text <= '9' && !*end;
    return is_number && value <= INT32_MAX && value == floor(value) ? (int64_t)value : -1;
}

static const char *relative_path(const DataOptions *options, const DataFile *file) {
    const char *rest = file->path + strlen(options->path);
    return rest + strspn(rest, "/");
}

static void label_file(int64_t *labels, const DataFile *file, int64_t label) {
    for (int64_t i = 0; i < file->count; i++) labels[file->first + i] = label;
}

static bool has_classes(const nnkiln_module *module, int64_t count) {
    for (int i = 0; i < nnkiln_output_count(module); i++)
        for (int axis = 0; axis < nnkiln_output(module, i)->rank; axis++)
            if (nnkiln_output(module, i)->shape[axis] == count) return true;
    return false;
}

/* Subfolders are class numbers, or else all the classes in the order of their names. */
static void label_by_subfolders(NkContext *context, const DataOptions *options, DataFiles files,
                                const nnkiln_module *module, int64_t *labels) {
    const char **folders = NK_NEW(context, const char *, files.count);
    bool are_numbers = true;
    for (int i = 0; i < files.count; i++) {
        const char *path = relative_path(options, &files.items[i]);
        if (!strchr(path, '/'))
            nk_fail(
                context, NNKILN_BAD_INPUT,
                "accuracy needs labels: '%s' is in no subfolder, and there is no file of labels",
                files.items[i].path);
        folders[i] = nk_format(context, "%.*s", (int)strcspn(path, "/"), path);
        are_numbers &= class_number(folders[i]) >= 0;
    }
    int64_t count = 0;
    for (int i = 0; i < files.count; i++) {
        count += !i || strcmp(folders[i], folders[i - 1]) != 0;
        label_file(labels, &files.items[i], are_numbers ? class_number(folders[i]) : count - 1);
    }
    if (!are_numbers && !has_classes(module, count))
        nk_fail(
            context, NNKILN_BAD_INPUT,
            "the %lld subfolders are not all of the model's classes; name them by class number, "
            "or give a file of labels",
            (long long)count);
}

static NkTable files_by_name(NkContext *context, const DataOptions *options, DataFiles files) {
    NkTable table = {0};
    for (DataFile *file = files.items; file < files.items + files.count; file++) {
        const char *path = relative_path(options, file);
        *nk_entry(context, &table, path, strlen(path)) = file;
    }
    return table;
}

char *text_of(NkContext *context, NkBytes bytes) {
    static const char mark[] = "\xEF\xBB\xBF";
    if (bytes.size && memchr(bytes.data, 0, bytes.size))
        nk_fail(context, NNKILN_BAD_INPUT,
                "this is not UTF-8 text; if it is UTF-16, save it as UTF-8");
    NkText text = nk_text(context);
    nk_append(&text, bytes.data, bytes.size);
    return text.data + (strncmp(text.data, mark, strlen(mark)) ? 0 : strlen(mark));
}

char *trim_end(char *text, const char *blanks) {
    for (size_t n = strlen(text); n && strchr(blanks, text[n - 1]);) text[--n] = 0;
    return text;
}

/* Each line is a class number, alone or after a file's name. Returns how many were alone. */
static int64_t label_by_lines(NkContext *context, NkBytes bytes, const NkTable *files,
                              int64_t *labels, int64_t total) {
    static const char separators[] = " \t,;\"";
    char *rest = text_of(context, bytes);
    int64_t unnamed = 0;
    for (char *line; (line = strsep(&rest, "\r\n"));) {
        line = trim_end(line + strspn(line, separators), separators);
        char *number = line + strlen(line);
        while (number > line && !strchr(separators, number[-1])) number--;
        int64_t label = class_number(number);
        if (!*line) continue;
        if (label < 0)
            nk_fail(context, NNKILN_BAD_INPUT, "'%.80s' does not end in a class number", line);
        if (number == line && unnamed++ < total) labels[unnamed - 1] = label;
        *number = 0;
        const DataFile *file =
            *line ? nk_find(files, line, strlen(trim_end(line, separators))) : NULL;
        if (file) label_file(labels, file, label);
    }
    return unnamed;
}

static int64_t label_by_array(NkContext *context, NkBytes bytes, int64_t *labels, int64_t total) {
    nnkiln_tensor array = convert_tensor(context, parse_npy(context, bytes), NNKILN_I64);
    if (element_count(&array) == total) memcpy(labels, array.data, nnkiln_tensor_bytes(&array));
    return element_count(&array);
}

const int64_t *read_labels(NkContext *context, const DataOptions *options, DataFiles files,
                           const nnkiln_module *module) {
    int64_t total = files.items[files.count - 1].first + files.items[files.count - 1].count;
    int64_t *labels = memset(NK_NEW(context, int64_t, total), -1, (size_t)total * sizeof *labels);
    if (!options->labels)
        return label_by_subfolders(context, options, files, module, labels), labels;
    NkBytes bytes = nk_map_file(context, options->labels);
    NkTable named = files_by_name(context, options, files);
    context->file = options->labels;
    int64_t listed = is_npy(bytes) ? label_by_array(context, bytes, labels, total)
                                   : label_by_lines(context, bytes, &named, labels, total);
    if (listed && listed != total)
        nk_fail(context, NNKILN_BAD_INPUT, "there are %lld labels for %lld samples",
                (long long)listed, (long long)total);
    for (const DataFile *file = files.items; file < files.items + files.count; file++)
        for (int64_t i = 0; i < file->count; i++)
            if (labels[file->first + i] < 0)
                nk_fail(context, NNKILN_BAD_INPUT, "there is no label for '%s'", file->path);
    context->file = NULL;
    return labels;
}
