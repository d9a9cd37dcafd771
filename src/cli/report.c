/* JSON reports, and numbers for people. */
#include "cli/cli.h"

#include <stdlib.h>

static void delete_report(void *report) { cJSON_Delete(*(cJSON **)report); }

cJSON *new_report(NkContext *context) {
    cJSON **report = NK_NEW(context, cJSON *, 1);
    nk_defer(context, delete_report, report);
    return *report = cJSON_CreateObject();
}

/* The length of a well-formed UTF-8 sequence, or 0. */
static int sequence_length(const unsigned char *c) {
    int length = *c < 0x80 ? 1 : *c < 0xC2 ? 0 : *c < 0xE0 ? 2 : *c < 0xF0 ? 3 : *c < 0xF5 ? 4 : 0;
    int low = *c == 0xE0   ? 0xA0
              : *c == 0xF0 ? 0x90
                           : 0x80,
        high = *c == 0xED   ? 0x9F
               : *c == 0xF4 ? 0x8F
                            : 0xBF;
    for (int i = 1; i < length; i++, low = 0x80, high = 0xBF)
        if (c[i] < low || c[i] > high) return 0;
    return length;
}

/* JSON and HTML must be UTF-8, and a model's names need not be. */
static const char *as_utf8(NkContext *context, const char *text) {
    char *copy = nk_format(context, "%s", text);
    for (char *c = copy; *c; c += sequence_length((unsigned char *)c))
        if (!sequence_length((unsigned char *)c)) *c = '?';
    return copy;
}

const char *as_markup(NkContext *context, const char *text) {
    NkText markup = nk_text(context);
    for (const char *c = as_utf8(context, nk_printable(context, text)); *c; c++)
        nk_print(&markup, strchr("<>&\"'", *c) ? "&#%d;" : "%c", *c);
    return markup.data;
}

NkOutput *write_file(NkContext *context, const char *path, const char *text) {
    NkOutput *output = nk_output_open(context, path);
    return nk_output_write(output, text, strlen(text)), nk_output_close(output), output;
}

void add_text(NkContext *context, cJSON *object, const char *key, const char *text) {
    const char *copy = as_utf8(context, text);
    if (key)
        cJSON_AddStringToObject(object, key, copy);
    else
        cJSON_AddItemToArray(object, cJSON_CreateString(copy));
}

cJSON *add_entry(cJSON *array) {
    cJSON *entry = cJSON_CreateObject();
    cJSON_AddItemToArray(array, entry);
    return entry;
}

void add_shape(cJSON *object, const int64_t *shape, int rank) {
    cJSON *array = cJSON_AddArrayToObject(object, "shape");
    for (int i = 0; i < rank; i++)
        cJSON_AddItemToArray(array, cJSON_CreateNumber((double)shape[i]));
}

void print_report(NkContext *context, const cJSON *report) {
    char *text = cJSON_Print(report);
    if (!text) nk_fail(context, NNKILN_OUT_OF_MEMORY, "out of memory");
    puts(text);
    cJSON_free(text);
}

const char *bytes_text(NkContext *context, size_t bytes) {
    if (bytes < 10000) return nk_format(context, "%zu bytes", bytes);
    return bytes < 10000000 ? nk_format(context, "%.1f kB", (double)bytes / 1e3)
                            : nk_format(context, "%.1f MB", (double)bytes / 1e6);
}
