/* If, Loop and Scan. */
#include "graph/flow.h"
#include "import/onnx/operator.h"

enum { MAX_UNROLLED = 4096 };

static NkNode *give_all(NkOnnxOp *op, NkNodes values) {
    if (values.count < op->output_count)
        NK_INVALID(op->g, "the subgraph gives %d outputs, not %d", values.count, op->output_count);
    for (int i = 0; i < op->output_count; i++) op->outputs[i] = values.items[i];
    return op->outputs[0];
}

static NkNode *tensor(NkGraph *g, NkNode *x) {
    if (!x || nk_is_sequence(x)) NK_INVALID(g, "expected a tensor");
    return x;
}

static NkDim truth_of(NkGraph *g, NkNode *x) {
    return nk_dim_of(g, nk_cast(g, tensor(g, x), NK_BOOL));
}
static NkNodes then_branch(NkGraph *g, void *op) {
    return (void)g, nk_import_subgraph(op, "then_branch", NULL, 0);
}
static NkNodes else_branch(NkGraph *g, void *op) {
    return (void)g, nk_import_subgraph(op, "else_branch", NULL, 0);
}

static bool same_kind(const NkNode *a, const NkNode *b) {
    if (a->labels || b->labels || nk_is_sequence(a) != nk_is_sequence(b) ||
        a->element != b->element || a->shape.rank != b->shape.rank)
        return false;
    for (int i = 0; nk_is_sequence(a) && i < a->input_count && i < b->input_count; i++)
        if (!same_kind(a->inputs[i], b->inputs[i])) return false;
    return !nk_is_sequence(a) || (a->index == b->index && a->input_count == b->input_count);
}

/* The tensors that values consist of, and values of the same kinds made from other tensors. */
static NkNodes flattened(NkGraph *g, NkNodes values) {
    NkNodes tensors = {0};
    for (int i = 0; i < values.count; i++) {
        NkNode *value = values.items[i];
        for (int j = 0; j < (nk_is_sequence(value) ? value->input_count : 1); j++)
            NK_PUSH(g->context, tensors, nk_is_sequence(value) ? value->inputs[j] : value);
    }
    return tensors;
}

static NkNodes regrouped(NkGraph *g, NkNodes like, NkNodes tensors) {
    NkNodes values = {0};
    for (int i = 0, at = 0; at < tensors.count || i < like.count; i++) {
        const NkNode *model =
            i < like.count && nk_is_sequence(like.items[i]) ? like.items[i] : NULL;
        NK_PUSH(g->context, values,
                model ? nk_sequence(g, (NkSequenceKind)model->index, model->element,
                                    model->input_count ? tensors.items + at : NULL,
                                    model->input_count)
                      : tensors.items[at]);
        at += model ? model->input_count : 1;
    }
    return values;
}

/* A branch that does not suit these shapes is an error only if it is taken. */
static NkNode *import_if(NkGraph *g, NkOnnxOp *op) {
    NkDim condition = truth_of(g, nk_in(op, 0));
    nk_attribute(op, "then_branch"), nk_attribute(op, "else_branch");
    if (!condition.sum)
        return give_all(op, (condition.constant ? then_branch : else_branch)(g, op));
    NkFragment yes = nk_build_fragment(g, then_branch, op, false),
               no = nk_build_fragment(g, else_branch, op, yes.failure);
    if (yes.failure || no.failure) return give_all(op, nk_only_branch(g, condition, &yes, &no));
    if (yes.results.count != no.results.count)
        NK_INVALID(g, "the branches have different numbers of outputs");
    for (int i = 0; i < yes.results.count; i++)
        if (!same_kind(yes.results.items[i], no.results.items[i]))
            nk_needs_value(g, nk_in(op, 0),
                           "the branches differ in rank or kind, so the condition");
    NkNodes like = yes.results;
    yes.results = flattened(g, yes.results), no.results = flattened(g, no.results);
    return give_all(op, regrouped(g, like, nk_if_else(g, condition, &yes, &no)));
}

typedef struct LoopBody {
    NkOnnxOp *op;
    NkNodes like; /* the kinds of the carried values */
} LoopBody;

/* Inside the body the condition is true. */
static NkNodes import_round(NkGraph *g, NkOnnxOp *op, NkDim round, NkNodes carried) {
    NkNodes inputs = {0};
    NK_PUSH(g->context, inputs, nk_dim_scalar(g, NK_I64, round));
    NK_PUSH(g->context, inputs, nk_scalar(g, NK_BOOL, 1));
    for (int i = 0; i < carried.count; i++) NK_PUSH(g->context, inputs, carried.items[i]);
    NkNodes results = nk_import_subgraph(op, "body", inputs.items, inputs.count);
    if (results.count <= carried.count) NK_INVALID(g, "the body has too few outputs");
    for (int i = 0; i < results.count; i++)
        if (!i || i > carried.count) tensor(g, results.items[i]);
    return results;
}

static _Noreturn void needs_trips(NkGraph *g, const NkOnnxOp *op) {
    const NkNode *trips = nk_optional(op, 0), *go = nk_optional(op, 1);
    if (!trips)
        NK_UNSUPPORTED(
            g, "a loop that changes a sequence's shapes or a value's rank needs a trip count");
    nk_needs_value(g, nk_is_constant(trips) && go ? go : trips,
                   "the loop changes a sequence's shapes or a value's rank, so its length");
}

static NkNodes loop_body(NkGraph *g, void *data, NkDim round, NkNodes carried) {
    const LoopBody *body = data;
    NkNodes results = import_round(g, body->op, round, regrouped(g, body->like, carried));
    for (int i = 0; i < body->like.count; i++) {
        NkNode **next = &results.items[1 + i],
               *stack = nk_is_sequence(*next) ? nk_stacked(g, *next) : NULL;
        if (stack && body->like.items[i]->index == NK_STACKED)
            *next = nk_sequence(g, NK_STACKED, stack->element, &stack, 1);
        if (!same_kind(*next, body->like.items[i])) needs_trips(g, body->op);
    }
    return flattened(g, results);
}

static NkNodes trial_round(NkGraph *g, void *data) {
    const LoopBody *body = data;
    return import_round(g, body->op, nk_snapshot(g, nk_dim(0), NULL), body->like);
}

/* A sequence that grows in a run-time loop must be a stack. A trial round shows its items' shape.
 */
static void stack_growing_sequences(NkGraph *g, LoopBody *body) {
    NkNodes after = nk_build_fragment(g, trial_round, body, true).results;
    for (int i = 0; i < body->like.count; i++) {
        NkNode **before = &body->like.items[i], *next = after.items[1 + i];
        if (same_kind(*before, next) || !nk_is_sequence(*before) || !nk_is_sequence(next) ||
            (*before)->index != NK_LISTED)
            continue;
        if (!next->input_count) needs_trips(g, body->op);
        NkNode *item = next->inputs[next->input_count - 1], *stack = nk_stacked(g, *before);
        NkShape empty = next->index == NK_STACKED ? item->shape : NK_SHAPE(nk_dim(0));
        for (int axis = 0;
             next->index == NK_LISTED && axis < item->shape.rank && empty.rank < NK_MAX_AXES;
             axis++)
            empty.dims[empty.rank++] = nk_size(item, axis);
        empty.dims[0] = nk_dim(0);
        if (nk_is_late(&empty) || (!stack && (*before)->input_count)) needs_trips(g, body->op);
        *before = nk_sequence(g, NK_STACKED, item->element,
                              NK_NODES(stack ? stack : nk_filled(g, item->element, &empty, 0)));
    }
}

typedef struct Unrolling {
    LoopBody body;
    int64_t trips;
} Unrolling;

/* No results if a round's condition turns out to depend on data. */
static NkNodes unroll(NkGraph *g, void *data) {
    const Unrolling *u = data;
    NkNodes values = u->body.like, *rows = NULL, results = {0};
    int carried = values.count;
    for (int64_t round = 0; round < u->trips; round++) {
        results = import_round(g, u->body.op, nk_dim(round), values);
        if (!rows) rows = NK_NEW(g->context, NkNodes, results.count);
        for (int i = 1 + carried; i < results.count; i++)
            NK_PUSH(g->context, rows[i], nk_unsqueeze(g, results.items[i], 0));
        values = (NkNodes){results.items + 1, carried, carried};
        if (nk_is_filled_with(results.items[0], 0)) break;
        if (!nk_is_filled_with(results.items[0], 1) && round + 1 < u->trips) return (NkNodes){0};
    }
    for (int i = 1 + carried; i < results.count; i++)
        NK_PUSH(g->context, values, nk_concat(g, rows[i].items, rows[i].count, 0));
    return values;
}

static NkNode *import_loop(NkGraph *g, NkOnnxOp *op) {
    NkDim trips = nk_optional(op, 0) ? nk_dim_of(g, tensor(g, nk_in(op, 0))) : nk_dim(INT64_MAX);
    NkDim go = nk_optional(op, 1) ? truth_of(g, nk_in(op, 1)) : nk_dim(1);
    LoopBody body = {.op = op};
    bool has_sequences = false;
    for (int i = 2; i < op->input_count; i++)
        NK_PUSH(g->context, body.like, nk_in(op, i)),
            has_sequences |= nk_is_sequence(op->inputs[i]);
    if (has_sequences && nk_dim_is(go, 1) && !trips.sum && trips.constant <= MAX_UNROLLED) {
        NkFragment unrolled =
            nk_build_fragment(g, unroll, &(Unrolling){body, trips.constant}, true);
        nk_attribute(op, "body");
        if (unrolled.results.count >= op->output_count)
            return nk_append_fragment(g, &unrolled), give_all(op, unrolled.results);
    }
    if (has_sequences) stack_growing_sequences(g, &body);
    bool endless = !trips.sum && trips.constant >= NK_MAX_BYTES;
    return give_all(op, regrouped(g, body.like,
                                  nk_loop(g, (NkLoop){endless ? NULL : &trips, go,
                                                      flattened(g, body.like), loop_body, &body})));
}

typedef struct ScanBody {
    NkOnnxOp *op;
    NkNodes scanned; /* along their first axes, in order */
} ScanBody;

static NkNodes scan_body(NkGraph *g, void *data, NkDim round, NkNodes carried) {
    const ScanBody *body = data;
    NkNodes inputs = {0}, results = {0};
    for (int i = 0; i < carried.count; i++) NK_PUSH(g->context, inputs, carried.items[i]);
    for (int i = 0; i < body->scanned.count; i++)
        NK_PUSH(g->context, inputs, nk_pick(g, body->scanned.items[i], 0, round));
    NkNodes outputs = nk_import_subgraph(body->op, "body", inputs.items, inputs.count);
    if (outputs.count < carried.count) NK_INVALID(g, "the body has too few outputs");
    NK_PUSH(g->context, results, nk_scalar(g, NK_BOOL, 1));
    for (int i = 0; i < outputs.count; i++)
        NK_PUSH(g->context, results, tensor(g, outputs.items[i]));
    return results;
}

static int64_t setting(NkOnnxOp *op, const char *name, int index) {
    NkIntegers values = nk_ints(op, name);
    return index < values.count ? values.items[index] : 0;
}

static NkNode *reversed_if(NkGraph *g, NkNode *x, bool reverse) {
    return reverse ? nk_flip(g, x, 0) : x;
}

static NkNodes scan(NkGraph *g, NkOnnxOp *op, NkNode *const *inputs, int count) {
    int64_t scanned = nk_required_int(op, "num_scan_inputs");
    if (scanned < 1 || scanned > count) NK_INVALID(g, "'num_scan_inputs' is out of range");
    int carried = count - (int)scanned;
    ScanBody body = {.op = op};
    for (int i = 0; i < scanned; i++) {
        NkNode *x = nk_move_axis(
            g, inputs[carried + i],
            nk_axis(g, setting(op, "scan_input_axes", i), inputs[carried + i]->shape.rank), 0);
        NK_PUSH(g->context, body.scanned,
                reversed_if(
                    g, x, setting(op, op->opset < 9 ? "directions" : "scan_input_directions", i)));
        nk_require_equal(g, nk_size(x, 0), nk_size(body.scanned.items[0], 0),
                         "the length of a scanned input");
    }
    NkNodes results = nk_loop(g, (NkLoop){&body.scanned.items[0]->shape.dims[0],
                                          nk_dim(1),
                                          {(NkNode **)inputs, carried, carried},
                                          scan_body,
                                          &body});
    nk_attribute(op, "scan_output_directions"), nk_attribute(op, "scan_output_axes");
    for (int i = carried; i < results.count; i++) {
        NkNode *y =
            reversed_if(g, results.items[i], setting(op, "scan_output_directions", i - carried));
        results.items[i] = nk_move_axis(
            g, y, 0, nk_axis(g, setting(op, "scan_output_axes", i - carried), y->shape.rank));
    }
    return results;
}

/* In opset 8 everything has a batch axis, and each item has a length of its own. */
static NkNodes scan_batch_item(NkGraph *g, void *data, NkDim item, NkNodes none) {
    NkOnnxOp *op = data;
    NkNodes inputs = {0}, results = none;
    NkDim full = nk_size(nk_in(op, op->input_count - 1),
                         nk_axis(g, 1, nk_in(op, op->input_count - 1)->shape.rank));
    NkDim length =
        nk_optional(op, 0) ? nk_count_of(g, nk_pick(g, nk_in(op, 0), 0, item), full) : full;
    int64_t carried = op->input_count - 1 - nk_required_int(op, "num_scan_inputs");
    for (int i = 1; i < op->input_count; i++) {
        NkNode *x = nk_pick(g, nk_in(op, i), 0, item);
        NK_PUSH(g->context, inputs, i > carried ? nk_slice(g, x, 0, nk_dim(0), length, 1) : x);
    }
    NkNodes outputs = scan(g, op, inputs.items, inputs.count);
    NK_PUSH(g->context, results, nk_scalar(g, NK_BOOL, 1));
    for (int i = 0; i < outputs.count; i++) {
        NkNode *y = outputs.items[i];
        NK_PUSH(g->context, results,
                i < carried ? y
                            : nk_pad(g, y, 0, nk_dim(0), nk_dim_sub(full, nk_size(y, 0)),
                                     NK_PAD_CONSTANT, nk_like(g, y, 0)));
    }
    return results;
}

static NkNode *import_scan(NkGraph *g, NkOnnxOp *op) {
    for (int i = 0; i < op->input_count; i++)
        if (i || op->opset > 8 || op->inputs[0]) tensor(g, op->inputs[i]);
    if (op->opset > 8) return give_all(op, scan(g, op, op->inputs, op->input_count));
    NkDim batch = nk_size(nk_in(op, 1), nk_axis(g, 0, nk_in(op, 1)->shape.rank));
    return give_all(op, nk_loop(g, (NkLoop){&batch, nk_dim(1), {0}, scan_batch_item, op}));
}

const NkOnnxOperator nk_onnx_control[] = {
    {"If", import_if, 0}, {"Loop", import_loop, 0}, {"Scan", import_scan, 0}, {0}};
