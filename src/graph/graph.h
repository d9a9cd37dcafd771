/* The graph: SSA over the core operators. Each node is one tensor. */
#ifndef NK_GRAPH_GRAPH_H
#define NK_GRAPH_GRAPH_H

#include "graph/layout.h"
#include "kernels/number.h"

typedef struct NkNode NkNode;
typedef struct NkGraph NkGraph;
typedef struct NkRescaling NkRescaling;

/* real = scale * (stored - zero_point), with one pair for the tensor, for each position along
 * `axis`, or for each `block` positions along it. */
typedef struct NkQuantization {
    NkNode *scale, *zero_point;
    int axis;
    int64_t block;
} NkQuantization;

/* Narrow floating-point types round to even, and may be allowed to overflow. */
typedef enum NkRounding {
    NK_ROUND_HALF_EVEN,
    NK_ROUND_HALF_AWAY,
    NK_ROUND_WITH_OVERFLOW
} NkRounding;

/* What the user sees in place of a tensor: names for its values, which are positions in this table,
 * or for ZipMap the keys of its last axis. */
typedef struct NkLabels {
    const char *const *names;
    int count;
    bool are_keys, are_integers; /* integer keys are written in decimal */
} NkLabels;

struct NkNode {
    NkOp op;
    NkElement element;
    NkShape shape;
    const NkQuantization *quantization;
    const NkLabels *labels;
    nnkiln_port_quantization port_quantization; /* of an input; only for the user to read */
    NkNode **inputs;                            /* input i is the instruction's operand i + 1 */
    int input_count;
    const char *name; /* of the source node */

    NkAttributes attributes;
    NkFunction function;     /* a map before fusion */
    NkExpression expression; /* a fused map, or an epilogue */
    int index;               /* an input's position, a concat's axis, or a quantize's NkRounding */
    const NkViewMap *view;   /* a view; or how a scatter sees its output, with `view_shape` */
    const NkShape *view_shape;
    const NkRescaling *rescaling; /* see integers.h */
    NkDim symbol, value;          /* of a node with effects; see control.c */
    NkBytes data;                 /* a constant's elements, or the NkDims of a `dims` node */
    const NkLayout *layout;       /* of `data` */

    /* Brought up to date by nk_tidy. */
    int id, uses; /* a use from another block counts twice, so that nothing moves between blocks */
    int block;    /* a stretch with no branch, label or assignment */
    NkNode *replacement;
};

typedef struct NkOutputPort {
    const char *name;
    NkNode *node;
    nnkiln_role role;
    const NkLabels *labels;
    const NkNode *state; /* if set, the value goes there and is no output; these come last */
    nnkiln_port_quantization quantization;
} NkOutputPort;

/* A condition on the symbols, checked at run time. */
typedef struct NkRequirement {
    NkDim zero;
    const char *message;
} NkRequirement;

typedef struct NkSourceTensor {
    const char *name, *node, *type;
} NkSourceTensor;

typedef NK_LIST(NkNode *) NkNodes;

struct NkGraph {
    NkContext *context;
    NkNodes nodes; /* in an order that can run */
    NkNodes inputs;
    NK_LIST(NkOutputPort) outputs;
    NK_LIST(NkDim) symbols;
    NK_LIST(NkRequirement) requirements;
    NkTable required;
    int region, region_count; /* code that may not run is in a region other than 0 */
    int label_count;
    const NkTarget *target; /* that the passes and the plan suit, or NULL */
    int64_t ram_limit;      /* or 0 */
    bool ports_in_arena;
    int64_t fold_allowance; /* more elements that folding one node may add */
    bool sealed;            /* rewrites add no requirements */

    const char *wanted_input;               /* after a failure: an input whose value would help */
    NK_LIST(NkSourceTensor) source_tensors; /* in order, without constants */
    NkDimPool *dims;
    const char *source; /* the name that new nodes get */
    /* Computes a node whose inputs are all constants, into dense memory. */
    void (*evaluate)(NkGraph *graph, NkNode *node, void *result);
};

#define NK_INVALID(graph, ...) nk_fail((graph)->context, NNKILN_BAD_MODEL, __VA_ARGS__)
#define NK_UNSUPPORTED(graph, ...) nk_fail((graph)->context, NNKILN_UNSUPPORTED, __VA_ARGS__)

/* node.c */
NkNode *nk_node(NkGraph *g, NkOp op, NkElement element, const NkShape *shape, NkNode *const *inputs,
                int count);
/* Adds the node to the graph, or returns the constant that it folds to. */
NkNode *nk_finish(NkGraph *g, NkNode *node);
/* A node like `node` with its own inputs array, which has room for `extra` more; not finished. */
NkNode *nk_clone(NkGraph *g, const NkNode *node, int extra);
NkNode *nk_input(NkGraph *g, const char *name, NkElement element, const NkShape *shape);
bool nk_is_input_size(const NkGraph *g, NkDim symbol);
NkDim nk_symbol(NkGraph *g, const char *name, NkRange range);
/* Fails the run with the message unless the dimension is zero. */
void nk_require_zero(NkGraph *g, NkDim zero, const char *message);
/* These fail at once if they can never hold, and otherwise at run time. */
void nk_require_equal(NkGraph *g, NkDim a, NkDim b, const char *what);
void nk_require_at_least(NkGraph *g, NkDim a, NkDim least, const char *what);
/* A small integer input, or NULL. */
const char *nk_likely_size_input(const NkGraph *g);
/* Fails, and says which input to pin, or else to fix the shapes. */
_Noreturn void nk_needs_value(NkGraph *g, const NkNode *x, const char *what);
const char *nk_type_text(NkContext *context, const NkNode *node);

static inline bool nk_has_effects(const NkNode *node) { return node->op >= NK_OP_read; }

static inline bool nk_is_alias(const NkNode *x) {
    return x->op == NK_OP_view || x->op == NK_OP_reshape;
}

static inline bool nk_is_permuted(const NkNode *node) {
    return node->op == NK_OP_view &&
           nk_is_permutation(node->view, &node->inputs[0]->shape, &node->shape);
}

/* How many of a node's first inputs it reads only at the position that it writes. */
static inline int nk_elementwise_inputs(const NkNode *node) {
    if (node->op == NK_OP_byte_lookup || node->op == NK_OP_byte_round) return 1;
    bool all = node->op == NK_OP_map || node->op == NK_OP_cast || node->op == NK_OP_copy ||
               node->op == NK_OP_byte_map;
    return all ? node->input_count : 0;
}

/* rewrite.c */
/* Drops dead nodes, numbers the rest, and counts their uses. */
void nk_tidy(NkGraph *g);
/* Offers each node in order, with its inputs already rewritten. NULL keeps the node. */
typedef NkNode *(*NkRewrite)(NkGraph *g, NkNode *node, void *state);
void nk_rewrite(NkGraph *g, NkRewrite rewrite, void *state);

static inline bool nk_is_tiled(const NkGraph *g) { return g->target && g->target->for_accelerator; }

/* check.c, print.c */
void nk_check_graph(const NkGraph *g, const char *after);
void nk_print_graph(NkText *text, const NkGraph *g);

#endif
