/* A TFLite model, its subgraphs and their tensors. */
#ifndef NK_IMPORT_TFLITE_MODEL_H
#define NK_IMPORT_TFLITE_MODEL_H

#include "import/common/common.h"
#include "import/tflite/flatbuffer.h"

/* Memory that lasts from run to run. */
typedef struct NkLiteState {
    const char *name;
    NkNode *node;    /* made when the type is first known */
    int32_t initial; /* states start as zeros, so the node holds each value XOR this */
} NkLiteState;

typedef struct NkLiteModel {
    NkGraph *g;
    NkFlatVector codes, subgraphs, buffers;
    NkTable operators, state_numbers;
    NK_LIST(NkLiteState *) states;
    int nodes_imported;
} NkLiteModel;

/* A complex number is the bits of its two float32 parts in a uint64, and a resource is the number
 * of a state. */
typedef enum NkLiteKind { NK_LITE_NUMBERS, NK_LITE_COMPLEX, NK_LITE_RESOURCE } NkLiteKind;

typedef struct NkLiteTensor {
    NkFlatTable table;
    const char *name;
    NkElement element;
    NkLiteKind kind;
    NkFlatVector scales, zero_points;
    float scale; /* the first of each */
    int32_t zero_point;
    NkLiteState *state; /* of a variable tensor */
    NkNode *value;
} NkLiteTensor;

/* One expansion of a subgraph. */
typedef struct NkLiteScope {
    NkLiteModel *model;
    int64_t subgraph;
    int depth;
    NkFlatVector tables, inputs, outputs, operators;
    NkTable tensors;
} NkLiteScope;

/* tensor.c */
NkLiteTensor *nk_lite_tensor(NkLiteScope *scope, int64_t index);
/* The name in the file, which may be empty. */
const char *nk_lite_given_name(const NkLiteScope *scope, int64_t index);
NkNode *nk_lite_value(NkLiteScope *scope, NkLiteTensor *tensor);
/* With -1 for the sizes that are dynamic, if `with_signature` is set. */
nnkiln_port nk_lite_declaration(const NkLiteTensor *tensor, bool with_signature);
NkShape nk_lite_declared_shape(const NkLiteTensor *tensor);
/* Fails unless the value has the tensor's type. */
void nk_lite_define(NkGraph *g, NkLiteTensor *tensor, NkNode *value);
/* Indices and biases are wider, so they never count. */
static inline bool nk_lite_is_quantized(const NkLiteTensor *t) {
    return (t->scale > 0 || t->scales.count > 1) && !nk_is_real(t->element) &&
           t->element != NK_BOOL && nk_element_bytes(t->element) <= 2;
}

/* sparse.c */
NkNode *nk_lite_densify(NkGraph *g, NkNode *values, NkFlatTable sparsity, const NkShape *shape);

/* state.c */
/* The number of the state with this key, which is made if it is new. */
int nk_lite_state_number(NkLiteModel *model, const char *key, const char *name);
NkNode *nk_lite_read_state(NkGraph *g, NkLiteState *state, NkElement element, const NkShape *shape);
void nk_lite_write_state(NkGraph *g, NkLiteState *state, NkNode *value);
/* Adds the states to the graph, ahead of every branch. */
void nk_lite_declare_states(const NkLiteModel *model);

/* nodes.c */
void nk_lite_register_operators(NkLiteModel *model);
NkLiteScope *nk_lite_open_subgraph(NkLiteModel *model, int64_t index);
/* Fails with a list of every operator that is not supported. */
void nk_lite_check_operators(NkLiteModel *model);
void nk_lite_import_nodes(NkLiteScope *scope);
/* Imports a subgraph on the given inputs, and returns its outputs. */
NkNodes nk_lite_call(const NkLiteScope *caller, int64_t subgraph, NkNode *const *inputs, int count);

/* names.c */
const char *nk_lite_operator_name(NkFlatTable code);

#endif
