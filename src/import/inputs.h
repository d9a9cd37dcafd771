/* Declares a model's inputs, applying the user's shapes, dimensions and pinned values. */
#ifndef NK_IMPORT_INPUTS_H
#define NK_IMPORT_INPUTS_H

#include "graph/builder.h"
#include "nnkiln/compiler.h"

typedef struct NkInputs {
    NkGraph *graph;
    const nnkiln_options *options;
    NkText *notes;
    NkTable dimensions; /* name to NkDim */
} NkInputs;

/* An input as the model declares it: rank -1 if unknown, and names only where the model has them.
 */
typedef struct NkDeclaredInput {
    nnkiln_port port;
    NkNode *node;
} NkDeclaredInput;

/* Fills in each `node`, and fails if an option names nothing. */
void nk_declare_inputs(NkInputs *inputs, NkDeclaredInput *declared, int count);

#endif
