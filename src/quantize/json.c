#include "quantize/json.h"

#include "base/table.h"
#include "base/text.h"

#include <math.h>
#include <string.h>

static void delete_document(void *document) { cJSON_Delete(*(cJSON **)document); }

static _Noreturn void refuse_syntax(NkContext *context, const char *what, const char *text,
                                    const char *fault) {
    enum { CONTEXT_BYTES = 30 };
    int line = 1;
    const char *start = text;
    for (const char *c = text; c < fault; c++)
        if (*c == '\n') line++, start = c + 1;
    if (fault - start > CONTEXT_BYTES) start = fault - CONTEXT_BYTES;
    start += strspn(start, " \t");
    int length = (int)fmin((double)strcspn(start, "\r\n"), 2 * CONTEXT_BYTES);
    nk_fail(context, NNKILN_BAD_INPUT, "%s is not valid JSON: see line %d, at or before '%.*s'%s",
            what, line, length, start, *fault ? "" : ", where it ends too soon");
}

cJSON *nk_parse_json(NkContext *context, NkBytes json, const char *what) {
    if (!json.size) nk_fail(context, NNKILN_BAD_INPUT, "%s is empty", what);
    if (memchr(json.data, 0, json.size))
        nk_fail(context, NNKILN_BAD_INPUT,
                "%s is not UTF-8 text; if it is UTF-16, save it as UTF-8", what);
    NkText text = nk_text(context);
    nk_append(&text, json.data, json.size);
    cJSON **document = NK_NEW(context, cJSON *, 1);
    nk_defer(context, delete_document, document);
    const char *end = text.data;
    if ((*document = cJSON_ParseWithOpts(text.data, &end, true))) return *document;
    refuse_syntax(context, what, text.data, end);
}

void nk_check_keys(NkContext *context, const cJSON *object, const char *allowed) {
    NkTable seen = {0};
    if (!cJSON_IsObject(object)) nk_fail(context, NNKILN_BAD_INPUT, "expected an object in braces");
    for (const cJSON *item = object->child; item; item = item->next) {
        void **entry = nk_entry(context, &seen, item->string, strlen(item->string));
        if (*entry) nk_fail(context, NNKILN_BAD_INPUT, "'%s' appears twice", item->string);
        *entry = (void *)item;
        if (allowed && !strstr(allowed, nk_format(context, " %s ", item->string)))
            nk_fail(context, NNKILN_BAD_INPUT, "'%s' is not one of these keys:%.*s", item->string,
                    (int)strlen(allowed) - 1, allowed);
    }
}
