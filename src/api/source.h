/* A model as the user hands it over, for the calls that compile or quantise it. */
#ifndef NK_API_SOURCE_H
#define NK_API_SOURCE_H

#include "import/inputs.h"

typedef struct NkSource {
    const char *path; /* NULL for a model in memory */
    NkBytes bytes;
} NkSource;

/* Keeps the options that say what the code is for, and gives them to a graph. */
void nk_take_goals(nnkiln_module *module, const nnkiln_options *options);
void nk_aim_graph(NkGraph *graph, const nnkiln_module *module);

/* Recognises the format by content. */
void nk_import_source(NkInputs *inputs, NkSource source);

#endif
