/* Subgraphs and resource variables. */
#include "graph/flow.h"
#include "import/tflite/operator.h"

/* The inputs from `first` on, none of which may be omitted. */
static NkNodes inputs_from(const NkLiteOp *op, int first) {
    NkNodes inputs = {0};
    for (int i = first; i < op->input_count; i++)
        NK_PUSH(op->g->context, inputs, nk_lite_in(op, i));
    return inputs;
}

static NkNodes call(const NkLiteOp *op, int field, NkNodes inputs) {
    return nk_lite_call(op->scope, nk_lite_int(op, field), inputs.items, inputs.count);
}

static void check_count(const NkLiteOp *op, NkNodes values) {
    if (values.count != op->output_count)
        NK_INVALID(op->g, "the subgraph gives %d outputs, not %d", values.count, op->output_count);
}

static NkNode *give_all(NkLiteOp *op, NkNodes values) {
    check_count(op, values);
    for (int i = 0; i < values.count; i++) op->outputs[i] = values.items[i];
    return op->outputs[0];
}

static NkNode *composite(NkGraph *g, NkLiteOp *op) {
    enum { DECOMPOSITION = 1 };
    return (void)g, give_all(op, call(op, DECOMPOSITION, inputs_from(op, 0)));
}

static NkDim truth_of(NkGraph *g, NkNode *x) { return nk_dim_of(g, nk_cast(g, x, NK_BOOL)); }
static NkNodes then_branch(NkGraph *g, void *op) {
    return (void)g, call(op, 0, inputs_from(op, 1));
}
static NkNodes else_branch(NkGraph *g, void *op) {
    return (void)g, call(op, 1, inputs_from(op, 1));
}

/* A branch that does not suit these shapes is an error only if it is taken. */
static NkNode *import_if(NkGraph *g, NkLiteOp *op) {
    NkDim condition = truth_of(g, nk_lite_in(op, 0));
    if (!condition.sum)
        return give_all(op, (condition.constant ? then_branch : else_branch)(g, op));
    NkFragment yes = nk_build_fragment(g, then_branch, op, false),
               no = nk_build_fragment(g, else_branch, op, yes.failure);
    if (yes.failure || no.failure) return give_all(op, nk_only_branch(g, condition, &yes, &no));
    check_count(op, yes.results), check_count(op, no.results);
    for (int i = 0; i < op->output_count; i++)
        if (yes.results.items[i]->element != no.results.items[i]->element ||
            yes.results.items[i]->shape.rank != no.results.items[i]->shape.rank)
            nk_needs_value(g, op->inputs[0],
                           "the branches differ in rank or type, so the condition");
    return give_all(op, nk_if_else(g, condition, &yes, &no));
}

enum { CONDITION, BODY };

/* Converters pass everything through a loop, even weights. What the body hands back untouched is
 * not carried, so constants stay constants. */
typedef struct Loop {
    const NkLiteOp *op;
    NkLiteScope *body;
    bool *changes;
} Loop;

static NkNodes changing_part(const Loop *loop, NkNodes values, NkNodes part) {
    for (int i = 0; i < values.count; i++)
        if (loop->changes[i]) NK_PUSH(loop->op->g->context, part, values.items[i]);
    return part;
}

static NkNodes all_values(const Loop *loop, NkNodes carried) {
    NkNodes values = inputs_from(loop->op, 0);
    for (int i = 0, next = 0; i < values.count; i++)
        if (loop->changes[i]) values.items[i] = carried.items[next++];
    return values;
}

static NkNodes condition_of(const NkLiteOp *op, NkNodes values) {
    NkNodes condition = call(op, CONDITION, values);
    if (condition.count != 1) NK_INVALID(op->g, "the condition must be one value");
    return condition;
}

/* A tensor list is updated by slicing and joining, which hides that its length stays. Trusting the
 * declared length, with a check, keeps it off the heap. A size of one may be only a placeholder. */
static NkNode *with_declared_sizes(NkGraph *g, NkNode *x, const NkLiteTensor *t) {
    nnkiln_port declared = nk_lite_declaration(t, true);
    NkShape shape = x->shape;
    for (int i = 0; i < shape.rank && declared.rank == shape.rank; i++)
        if (nk_dim_is_late(shape.dims[i]) && declared.shape[i] > 1)
            shape.dims[i] = nk_dim(declared.shape[i]);
    return nk_shaped(g, x, shape, nk_format(g->context, "tensor '%s'", t->name));
}

static NkNodes import_round(NkGraph *g, void *data, NkDim round, NkNodes carried) {
    const Loop *loop = data;
    NkNodes values = call(loop->op, BODY, all_values(loop, carried));
    for (int i = 0; i < values.count; i++) {
        const NkLiteTensor *t =
            nk_lite_tensor(loop->body, nk_flat_integer_at(loop->body->outputs, i));
        values.items[i] = with_declared_sizes(g, values.items[i], t);
    }
    return (void)round, changing_part(loop, values, condition_of(loop->op, values));
}

static NkNode *import_while(NkGraph *g, NkLiteOp *op) {
    NkLiteScope *body = nk_lite_open_subgraph(op->scope->model, nk_lite_int(op, BODY));
    Loop loop = {op, body, NK_NEW(g->context, bool, op->input_count)};
    NkNodes values = inputs_from(op, 0);
    if (body->outputs.count != values.count || body->inputs.count != values.count)
        NK_INVALID(g, "the body must take and give %d values", values.count);
    for (int i = 0; i < values.count; i++)
        loop.changes[i] =
            op->sources[i]->kind != NK_LITE_RESOURCE &&
            nk_flat_integer_at(body->inputs, i) != nk_flat_integer_at(body->outputs, i);
    NkDim go = truth_of(g, condition_of(op, values).items[0]);
    NkNodes last = nk_loop(
        g, (NkLoop){NULL, go, changing_part(&loop, values, (NkNodes){0}), import_round, &loop});
    return give_all(op, all_values(&loop, last));
}

static NkLiteState *state_numbered(const NkLiteOp *op, int number) {
    return op->scope->model->states.items[number];
}

static NkNodes initialize(NkGraph *g, void *data) { return (void)g, call(data, 0, (NkNodes){0}); }

/* A reset clears the flag, so the next run sets the variables again. */
static NkNode *call_once(NkGraph *g, NkLiteOp *op) {
    const char *key = nk_format(g->context, "once %d", nk_lite_int(op, 0));
    NkLiteState *done = state_numbered(op, nk_lite_state_number(op->scope->model, key, key));
    NkDim was_done = nk_dim_of(g, nk_lite_read_state(g, done, NK_BOOL, &(NkShape){0}));
    NkFragment first_time = nk_build_fragment(g, initialize, op, true);
    int end = nk_new_label(g);
    nk_branch_unless(g, nk_dim_sub(nk_dim(1), was_done), end);
    nk_append_fragment(g, &first_time);
    nk_lite_write_state(g, done, nk_scalar(g, NK_BOOL, 1));
    nk_place_label(g, end);
    return NULL;
}

static NkNode *variable_handle(NkGraph *g, NkLiteOp *op) {
    const char *name = nk_flat_string(op->options, 1),
               *key =
                   nk_format(g->context, "resource %s\n%s", nk_flat_string(op->options, 0), name);
    return nk_scalar(g, NK_I32, nk_lite_state_number(op->scope->model, key, name));
}

static NkLiteState *variable_of(NkGraph *g, const NkLiteOp *op) {
    double number;
    if (nk_lite_source(op, 0)->kind != NK_LITE_RESOURCE || !nk_is_uniform(op->inputs[0], &number) ||
        number < 0 || number >= op->scope->model->states.count)
        NK_UNSUPPORTED(g, "input 0 must be one and the same variable on every run");
    return state_numbered(op, (int)number);
}

static NkNode *read_variable(NkGraph *g, NkLiteOp *op) {
    const NkLiteTensor *result = nk_lite_target(op, 0);
    NkShape shape = nk_lite_declared_shape(result);
    return nk_lite_read_state(g, variable_of(g, op), result->element, &shape);
}

static NkNode *assign_variable(NkGraph *g, NkLiteOp *op) {
    nk_lite_write_state(g, variable_of(g, op), nk_lite_in(op, 1));
    return NULL;
}

const NkLiteOperator nk_lite_control[] = {
    {"ASSIGN_VARIABLE", assign_variable, .domain = NK_LITE_ANY},
    {"CALL_ONCE", call_once, .domain = NK_LITE_ANY},
    {"IF", import_if, .domain = NK_LITE_ANY},
    {"READ_VARIABLE", read_variable, .domain = NK_LITE_ANY},
    {"STABLEHLO_COMPOSITE", composite, .domain = NK_LITE_ANY},
    {"VAR_HANDLE", variable_handle, .domain = NK_LITE_ANY},
    {"WHILE", import_while, .domain = NK_LITE_ANY},
    {0},
};
