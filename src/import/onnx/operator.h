/* What an ONNX operator's importer sees: its inputs, its attributes, and the builder. */
#ifndef NK_IMPORT_ONNX_OPERATOR_H
#define NK_IMPORT_ONNX_OPERATOR_H

#include "import/common/common.h"
#include "import/onnx/onnx.h"
#include "import/onnx/protobuf.h"

enum { NK_ONNX_STRING = 8 };

typedef struct NkScope NkScope;

typedef struct NkOnnxAttribute {
    const char *name;
    NkBytes message;
    bool read; /* one that no importer reads is an error */
} NkOnnxAttribute;

typedef struct NkOnnxNode {
    const char *name, *type, *domain, *overload;
    NK_LIST(const char *) inputs, outputs;
    NK_LIST(NkOnnxAttribute) attributes;
} NkOnnxNode;

typedef struct NkOnnxOp {
    NkGraph *g;
    NkScope *scope;
    NkExternalData *external;
    NkOnnxNode *node;
    int opset;                  /* the version of the operator's own domain */
    int variant;                /* from the operator's row */
    NkNode **inputs, **outputs; /* an omitted input is NULL */
    int input_count, output_count;
} NkOnnxOp;

/* Returns the first output, and stores any others. */
typedef NkNode *(*NkOnnxImport)(NkGraph *g, NkOnnxOp *op);

typedef struct NkOnnxOperator {
    const char *name;
    NkOnnxImport import;
    int variant;
} NkOnnxOperator;

/* Each family's table ends with a NULL name. */
// clang-format off
#define NK_ONNX_FAMILIES(X)                                                                        \
    X(math) X(activations) X(shapes) X(indexing) X(products) X(windows) X(resize) X(reductions)    \
    X(normalization) X(recurrent) X(quantization) X(control) X(sequences) X(selection) X(random)   \
    X(attention) X(sampling) X(signal) X(losses) X(integer) X(ml) X(trees) X(microsoft)            \
    X(microsoft_attention) X(microsoft_quantized) X(nnkiln)
// clang-format on
#define NK_ROW(family) extern const NkOnnxOperator nk_onnx_##family[];
NK_ONNX_FAMILIES(NK_ROW)
#undef NK_ROW

typedef struct NkReals {
    const double *items;
    int count;
} NkReals;

typedef NK_LIST(const char *) NkStrings;

/* operator.c */
NkOnnxNode *nk_parse_onnx_node(NkContext *context, NkBytes message);
NkNode *nk_in(const NkOnnxOp *op, int index);
static inline NkNode *nk_optional(const NkOnnxOp *op, int index) {
    return index < op->input_count ? op->inputs[index] : NULL;
}
bool nk_wants(const NkOnnxOp *op, int output);
void nk_give(NkOnnxOp *op, int output, NkNode *value);
/* NULL if absent. Marks the attribute as read. */
const NkBytes *nk_attribute(NkOnnxOp *op, const char *name);
int64_t nk_int(NkOnnxOp *op, const char *name, int64_t fallback);
int64_t nk_required_int(NkOnnxOp *op, const char *name);
int nk_axis_attribute(NkOnnxOp *op, int64_t fallback, int rank);
float nk_float(NkOnnxOp *op, const char *name, float fallback);
const char *nk_string(NkOnnxOp *op, const char *name, const char *fallback);
/* The position of a string among `choices`, which are separated by spaces. */
int nk_position(NkOnnxOp *op, const char *what, const char *value, const char *choices);
/* The first choice is the default. */
int nk_choice(NkOnnxOp *op, const char *name, const char *choices);
NkIntegers nk_ints(NkOnnxOp *op, const char *name);
NkReals nk_floats(NkOnnxOp *op, const char *name);
NkStrings nk_strings(NkOnnxOp *op, const char *name);
NkNode *nk_tensor_attribute(NkOnnxOp *op, const char *name);
/* Strings become labelled positions. */
NkNode *nk_onnx_constant(NkGraph *g, NkBytes message, NkExternalData *external);
NkNode *nk_sparse_constant(NkGraph *g, NkBytes message, NkExternalData *external);
NkNode *nk_constant_of(NkGraph *g, nnkiln_tensor tensor);

/* These read what older opsets keep in attribute `name` and newer ones in input `index`. Either may
 * be absent (NULL or -1). nk_known's values may depend on data; the others' must be constants. */
NkKnown nk_known(NkOnnxOp *op, const char *name, int index);
NkIntegers nk_integers(NkOnnxOp *op, const char *name, int index);
NkReals nk_reals(NkOnnxOp *op, const char *name, int index);

/* ops_sequences.c. A sequence or an empty optional is a node that is never in the graph. An
 * optional that holds a value is that value. */
typedef enum NkSequenceKind {
    NK_LISTED,  /* the inputs are the items */
    NK_STACKED, /* the items are the slices of input 0, so their number may be dynamic */
    NK_NOTHING
} NkSequenceKind;

NkNode *nk_sequence(NkGraph *g, NkSequenceKind kind, NkElement element, NkNode *const *items,
                    int count);
static inline bool nk_is_sequence(const NkNode *x) { return x && x->op == NK_OP_sequence; }
/* The items along a new first axis, or NULL if they differ in shape or there are none. */
NkNode *nk_stacked(NkGraph *g, const NkNode *sequence);

/* nodes.c */
/* Imports the same node as another operator of the table, on other inputs. It reads the node's
 * attributes, and a standard operator has its newest meaning. */
NkNode *nk_as_operator(NkOnnxOp *op, const char *name, NkNode *const *inputs, int count);
/* Where every operator has its newest meaning. */
NkScope *nk_new_scope(NkGraph *g, const char *model_path);
/* Imports one node whose inputs are given. Returns an output for each name in `node->outputs`. */
NkNode **nk_apply_operator(NkScope *scope, NkOnnxNode *node, NkNode *const *inputs, int count);
/* Imports the subgraph in an attribute, and returns its outputs. */
NkNodes nk_import_subgraph(NkOnnxOp *op, const char *attribute, NkNode *const *inputs, int count);

#endif
