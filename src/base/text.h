/* A growing string or byte buffer. */
#ifndef NK_BASE_TEXT_H
#define NK_BASE_TEXT_H

#include "base/context.h"

typedef struct NkText {
    NkContext *context;
    char *data; /* always ends with a zero byte */
    size_t length, capacity;
} NkText;

NkText nk_text(NkContext *context);
void nk_append(NkText *text, const void *bytes, size_t count);
void nk_print(NkText *text, const char *format, ...) NK_PRINTF(2, 3);
void nk_print_arguments(NkText *text, const char *format, va_list arguments);
char *nk_format(NkContext *context, const char *format, ...) NK_PRINTF(2, 3);
/* A name from a model with control characters replaced, fit for a terminal. */
const char *nk_printable(NkContext *context, const char *name);
/* Prints a shape as [1,3,224,224]. */
const char *nk_sizes_text(NkContext *context, const int64_t *sizes, int rank);

#endif
