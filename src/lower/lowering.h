/* What the steps of lowering share. */
#ifndef NK_LOWER_LOWERING_H
#define NK_LOWER_LOWERING_H

#include "lower/lower.h"

typedef struct NkBuffer NkBuffer;

struct NkBuffer {
    NkSpace space;
    int index; /* of a port or constant; -1 until a constant is first used */
    NkDim bytes;
    const void *data;     /* a constant's elements, or NkDims for the slots */
    int first, last;      /* the drafts that use it; -1 if none */
    int uses, born, died; /* as an operand, before any joining of drafts; a result never dies */
    NkBuffer *host;       /* a dead buffer that this one takes over */
    NkScalar offset;
    bool is_variable; /* its assignments reserve its memory */
    bool is_state, is_scratch, reserved;
    /* In a stream: see streams.h. */
    int ring;
    bool is_transient;
    NkBuffer *follows;
    int64_t lead;
};

/* A tensor in memory. */
typedef struct NkValue {
    NkBuffer *buffer;
    NkElement element;
    NkLayout layout;
} NkValue;

/* An instruction whose operands have no addresses yet. */
typedef struct NkDraft {
    NkInstruction instruction;
    NkValue *operands;
    const NkNode *effect; /* if set, this is that node's scalar code, not an instruction */
    NkDim reserve;        /* bytes that a variable on the heap must have first */
} NkDraft;

typedef struct NkNodeState {
    NkLayout natural;   /* where the node would lie if nothing else had a say */
    const NkNode *user; /* the one whose wishes for its place count */
    int user_input;
    int output;            /* the first port that the caller gives memory for, or -1 */
    const NkNode *updates; /* a state */
    bool wish_known;
    NkValue wish, value; /* `buffer` is NULL until they exist */
} NkNodeState;

/* Choices that fit_memory.c makes. Arrays are by draft, and may be NULL. */
typedef struct NkLoweringPlan {
    const int *streams;     /* the length of each that starts there */
    const int64_t *scratch; /* what to leave room for */
    int64_t goal;           /* an arena worth searching for, or 0 */
    bool has_no_chains;
} NkLoweringPlan;

typedef struct NkLowering {
    NkContext *context;
    const NkGraph *graph;
    NkProgram *program;
    NkNodeState *states; /* by node id */
    NK_LIST(NkDraft) drafts;
    NkLoweringPlan plan;
    NkBuffer **ports[2];         /* the inputs and the outputs, once they are used */
    NK_LIST(int) layer_times;    /* the draft that each layer came from */
    NkValue *results;            /* for each output whose shape depends on data */
    NK_LIST(NkBuffer *) buffers; /* those in the arena */
    NkTable constants, slots;
    NkTable late_slots;   /* forgotten at each label and branch */
    NkInstructions *code; /* where scalar instructions go */
    const char *name;     /* of the node being lowered */
} NkLowering;

static inline bool nk_works_on_lines(const NkNode *node) {
    return node->op < NK_OP_input &&
           nk_op_info(node->op)->fields == nk_op_info(NK_OP_reduce)->fields;
}

static inline bool nk_needs_place(const NkBuffer *buffer) {
    return buffer->first >= 0 && !buffer->host && !buffer->is_state && buffer->space == NK_IN_ARENA;
}

/* lower.c */
NkLowering nk_lower_as(NkContext *context, const NkGraph *g, NkLoweringPlan plan);

/* order_nodes.c: no nodes if it finds no other order. */
NkNodes nk_frugal_order(NkContext *context, const NkGraph *g);

/* assign_layouts.c */
void nk_assign_layouts(NkLowering *l);
NkOrder nk_order_of(const NkLayout *layout);
/* The innermost axis longer than one, or -1. */
int nk_innermost(const NkShape *shape, NkOrder order);
/* The axes of a line operator: outer ones, then reduced ones, then those that vectors run along. */
NkOrder nk_line_order(const NkLayout *input, unsigned reduced);

/* values.c */
NkValue nk_new_value(NkLowering *l, NkElement element, const NkLayout *dense);
/* Raises a buffer's size, and moves it to the heap if that has no bound. */
void nk_grow_buffer(NkLowering *l, NkBuffer *buffer, NkDim bytes);
NkValue nk_data_value(NkLowering *l, const NkNode *node);
NkValue nk_port_value(NkLowering *l, NkSpace space, int index, const NkNode *node);
/* Where a computed node goes: straight into an output or a concatenation if it can. */
NkValue nk_place(NkLowering *l, const NkNode *node);
NkValue nk_concat_part(const NkValue *whole, const NkNode *concat, int input, NkDim start);
NkDraft *nk_emit(NkLowering *l, NkOp op, const NkValue *operands, int count);
void nk_emit_copy(NkLowering *l, NkValue to, NkValue from);
/* A dense copy in the given order. Along `may_repeat` axes, a broadcast stays one. */
NkValue nk_reorder(NkLowering *l, NkValue value, NkOrder order, unsigned may_repeat);
/* Appends the listed axes of `from` to `to`, merging those that every operand walks as one loop.
 * Returns how many loops that took. */
int nk_append_loops(const NkValue *from, NkValue *to, int count, const int *axes, int axis_count);
/* Copies of `from` with no axes yet. */
void nk_start_loops(const NkValue *from, NkValue *to, int count);
void nk_append_axis(NkValue *value, NkDim size, NkDim stride);
/* Adds outer axes of size one. */
void nk_pad_rank(NkValue *values, int count, int rank);

/* instructions.c, conv_transpose.c */
void nk_lower_computation(NkLowering *l, const NkNode *node, NkValue *operands);
void nk_emit_layer(NkLowering *l, const NkNode *node, NkOp op, const NkAttributes *attributes,
                   const NkValue *operands, int count);
void nk_lower_conv_transpose(NkLowering *l, const NkNode *node, const NkValue *operands);

/* shape_code.c */
void nk_emit_scalar_op(NkLowering *l, NkOp op, int64_t immediate);
void nk_push_scalar(NkLowering *l, NkScalar scalar);
NkScalar nk_store_scalar(NkLowering *l);
NkScalar nk_lower_dim(NkLowering *l, NkDim dim);
void nk_lower_symbols(NkLowering *l);

/* The slot of a late symbol. */
NkScalar nk_symbol_slot(NkLowering *l, NkDim symbol);

/* effects.c */
NkValue nk_lower_effect(NkLowering *l, const NkNode *node);
/* Where a state lives, seen with the given shape. */
NkValue nk_state_value(NkLowering *l, const NkNode *state, const NkShape *shape);
void nk_update_states(NkLowering *l);

/* assemble.c: gives the drafts their addresses, and the program its body and ports. */
void nk_assemble(NkLowering *l);

/* link_chains.c */
void nk_count_uses(NkLowering *l);
bool nk_may_link(const NkDraft *draft);
bool nk_is_whole_tensor(const NkValue *value, const NkShape *shape);
void nk_link_chains(NkLowering *l);

/* plan_memory.c */
void nk_plan_memory(NkLowering *l);

#endif
