#include "base/text.h"

#include <stdio.h>
#include <string.h>

NkText nk_text(NkContext *context) { return (NkText){context, NK_NEW(context, char, 1), 0, 1}; }

static char *extend(NkText *text, size_t count) {
    if (text->length + count >= text->capacity) {
        text->capacity = 2 * text->length + count + 1;
        text->data = memcpy(NK_NEW(text->context, char, text->capacity), text->data, text->length);
    }
    text->length += count;
    return text->data + text->length - count;
}

void nk_append(NkText *text, const void *bytes, size_t count) {
    if (count) memcpy(extend(text, count), bytes, count);
}

void nk_print_arguments(NkText *text, const char *format, va_list arguments) {
    va_list again;
    va_copy(again, arguments);
    int count = vsnprintf(NULL, 0, format, again);
    va_end(again);
    if (count < 0) nk_fail(text->context, NNKILN_OUT_OF_MEMORY, "a text is too long");
    vsnprintf(extend(text, (size_t)count), (size_t)count + 1, format, arguments);
}

void nk_print(NkText *text, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    nk_print_arguments(text, format, arguments);
    va_end(arguments);
}

char *nk_format(NkContext *context, const char *format, ...) {
    NkText text = nk_text(context);
    va_list arguments;
    va_start(arguments, format);
    nk_print_arguments(&text, format, arguments);
    va_end(arguments);
    return text.data;
}

const char *nk_printable(NkContext *context, const char *name) {
    char *copy = nk_format(context, "%s", name);
    for (char *c = copy; *c; c++)
        if ((unsigned char)*c < ' ' || *c == 127) *c = '?';
    return copy;
}

const char *nk_sizes_text(NkContext *context, const int64_t *sizes, int rank) {
    NkText text = nk_text(context);
    for (int i = 0; i < rank; i++) nk_print(&text, "%s%lld", i ? "," : "", (long long)sizes[i]);
    return nk_format(context, "[%s]", text.data);
}
