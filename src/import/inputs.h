/* Declares a model's inputs and outputs, applying the user's shapes, dimensions, pins and states.
 */
#ifndef NK_IMPORT_INPUTS_H
#define NK_IMPORT_INPUTS_H

#include "graph/builder.h"
#include "nnkiln/compiler.h"

typedef struct NkInputs {
    NkGraph *graph;
    const nnkiln_options *options;
    NkText *notes;
    bool shapes_are_complete; /* so a sequence or optional that no option mentions is empty */
    NkTable dimensions;       /* name to NkDim */
    NkPorts declared_inputs, declared_outputs; /* for a module that only describes its ports */
} NkInputs;

/* An input as the model declares it: rank -1 if unknown, and names only where the model has them.
 */
typedef struct NkDeclaredInput {
    nnkiln_port port;
    NkNode *node;
} NkDeclaredInput;

/* Fills in each `node`, and fails if an option names nothing. */
void nk_declare_inputs(NkInputs *inputs, NkDeclaredInput *declared, int count);
/* Adds a port to `declared_inputs` or `declared_outputs`. */
void nk_describe_port(NkContext *context, NkPorts *ports, nnkiln_port info);
/* Whether an option gives the shape of this input. */
bool nk_is_mentioned(const NkInputs *inputs, const char *name);
/* Turns the outputs that options name into updates of their states. */
void nk_connect_states(NkInputs *inputs);

#endif
