/* What the parts of the public graph builder share. */
#ifndef NK_API_BUILDING_H
#define NK_API_BUILDING_H

#include "import/onnx/operator.h"
#include "nnkiln/builder.h"
#include "vm/objects.h"

/* Finishing hands out `module`, which comes first so that it then owns all of this. */
struct nnkiln_builder {
    nnkiln_module module;
    NkGraph *graph;
    NkScope *scope;
    NkTable dimensions;
    NK_LIST(nnkiln_dimension_option) bounds;
    int operations;
    nnkiln_error error;
};

struct nnkiln_value {
    const nnkiln_builder *owner;
    NkNode *node;
};

#define NK_MISUSE(builder, ...) nk_fail(&(builder)->module.context, NNKILN_BAD_MODEL, __VA_ARGS__)

/* builder.c */
typedef void *(*NkBuildStep)(nnkiln_builder *b, const void *argument);
/* Runs the step unless the builder has failed. NULL if it has, or does now. */
void *nk_build(nnkiln_builder *b, NkBuildStep step, const void *argument);
nnkiln_value *nk_value_of(nnkiln_builder *b, NkNode *node);
NkNode *nk_node_of(nnkiln_builder *b, const nnkiln_value *value);
/* Each of these fails on what a caller must not pass. */
const char *nk_copy_name(nnkiln_builder *b, const char *name, const char *of_what);
void nk_check_list(nnkiln_builder *b, const void *items, int count, const char *what);
void nk_check_type(nnkiln_builder *b, nnkiln_element element, int rank);
void nk_check_tensor(nnkiln_builder *b, const nnkiln_tensor *tensor);

/* builder_attributes.c */
NkOnnxAttribute nk_encode_attribute(nnkiln_builder *b, const nnkiln_attribute *attribute);

#endif
