/* The importer's state, shared by model.c and nodes.c. */
#ifndef NK_IMPORT_ONNX_SCOPE_H
#define NK_IMPORT_ONNX_SCOPE_H

#include "import/onnx/operator.h"

enum {
    NK_GRAPH_NODE = 1,
    NK_GRAPH_INITIALIZER = 5,
    NK_GRAPH_INPUT = 11,
    NK_GRAPH_OUTPUT,
    NK_GRAPH_SPARSE_INITIALIZER = 15
};
enum { NK_OLDEST_OPSET = 7, NK_NEWEST_OPSET = 29 };

typedef struct NkImporter {
    NkGraph *g;
    NkExternalData external;
    NkTable operators, functions;
    int64_t nodes_imported;
} NkImporter;

/* A graph, a subgraph or the body of a function. */
struct NkScope {
    NkImporter *importer;
    const NkScope *outer; /* whose tensors are visible */
    NkTable values;
    const NkTable *opsets;  /* domain to version */
    const NkOnnxNode *call; /* inside a function: the node that called it */
    NkBytes function;
    int depth;
};

void nk_define(NkScope *scope, const char *name, NkNode *value);
NkNode *nk_look_up(const NkScope *scope, const char *name);
/* Field 1, which is the name in most messages. */
const char *nk_name_of(NkContext *context, NkBytes message);
/* Field `number` of a model or function holds them. */
const NkTable *nk_read_opsets(NkContext *context, NkBytes message, uint64_t number);
void nk_add_function(NkScope *scope, NkBytes function);
/* Fails with a list of every operator that is neither known nor a function. */
void nk_check_operators(NkScope *scope, NkBytes graph);
void nk_import_initializers(NkScope *scope, NkBytes graph);
void nk_import_nodes(NkScope *scope, NkBytes graph);

#endif
