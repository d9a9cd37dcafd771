/* A model as the user hands it over, for the calls that compile or quantise it. */
#ifndef NK_API_SOURCE_H
#define NK_API_SOURCE_H

#include "import/inputs.h"

typedef struct NkSource {
    const char *path; /* NULL for a model in memory */
    NkBytes bytes;
} NkSource;

/* Recognises the format by content. */
void nk_import_source(NkInputs *inputs, NkSource source);

#endif
