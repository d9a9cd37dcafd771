#include "graph/flow.h"

typedef struct Attempt {
    NkGraph *g;
    NkNodes (*build)(NkGraph *g, void *data);
    void *data;
    NkNodes results;
} Attempt;

static void attempt(NkContext *context, void *data) {
    Attempt *a = data;
    (void)context;
    a->results = a->build(a->g, a->data);
}

NkFragment nk_build_fragment(NkGraph *g, NkNodes (*build)(NkGraph *g, void *data), void *data,
                             bool ill_formed_is_fatal) {
    NkContext *context = g->context;
    NkNodes outer = g->nodes;
    const char *file = context->file, *where = context->where, *source = g->source;
    int region = g->region;
    Attempt a = {g, build, .data = data};
    nnkiln_error *error = NK_NEW(context, nnkiln_error, 1);
    g->nodes = (NkNodes){0}, g->region = ++g->region_count, context->file = NULL;
    nnkiln_status status = nk_try(context, attempt, &a, error);
    NkFragment fragment = {g->nodes, a.results, status ? error->message : NULL};
    g->nodes = outer, g->region = region, g->source = source, context->file = file,
    context->where = NULL;
    if (status && (status != NNKILN_BAD_MODEL || ill_formed_is_fatal))
        nk_fail(context, status, "%s", error->message);
    context->where = where;
    return fragment;
}

void nk_append_fragment(NkGraph *g, const NkFragment *fragment) {
    for (int i = 0; i < fragment->nodes.count; i++)
        NK_PUSH(g->context, g->nodes, fragment->nodes.items[i]);
}

/* A variable, and a shape whose `varying` axes are symbols that each assignment sets. */
typedef struct Slot {
    NkNode *variable;
    NkShape shape;
    unsigned varying;
} Slot;

static void store(NkGraph *g, const Slot *slot, NkDim row, NkNode *value) {
    nk_assign(g, slot->variable, row, value);
    for (int i = 0; i < slot->shape.rank; i++)
        if (slot->varying >> i & 1) nk_set(g, slot->shape.dims[i], nk_size(value, i));
}

static NkShape current_shape(NkGraph *g, const Slot *slot) {
    NkShape shape = slot->shape;
    for (int i = 0; i < shape.rank; i++)
        if (slot->varying >> i & 1)
            shape.dims[i] = nk_snapshot(g, shape.dims[i], &slot->shape.dims[i]);
    return shape;
}

static NkNode *load(NkGraph *g, const Slot *slot) {
    NkShape shape = current_shape(g, slot);
    return nk_fetch(g, slot->variable, &shape);
}

static Slot slot_for_either(NkGraph *g, const NkNode *a, const NkNode *b) {
    Slot slot = {nk_variable(g, a->element), a->shape, 0};
    for (int i = 0; i < a->shape.rank; i++) {
        if (nk_dim_equal(nk_size(a, i), nk_size(b, i))) continue;
        NkDim larger = nk_dim_max(nk_size(a, i), nk_size(b, i));
        slot.shape.dims[i] = nk_late_size(g, 0, &larger), slot.varying |= 1u << i;
    }
    return slot;
}

NkNodes nk_if_else(NkGraph *g, NkDim condition, const NkFragment *yes, const NkFragment *no) {
    int count = yes->results.count, otherwise = nk_new_label(g), end = nk_new_label(g);
    Slot *slots = NK_NEW(g->context, Slot, count);
    NkNodes results = {0};
    for (int i = 0; i < count; i++)
        slots[i] = slot_for_either(g, yes->results.items[i], no->results.items[i]);
    nk_branch_unless(g, condition, otherwise);
    nk_append_fragment(g, yes);
    for (int i = 0; i < count; i++) store(g, &slots[i], nk_dim(0), yes->results.items[i]);
    nk_branch_unless(g, nk_dim(0), end);
    nk_place_label(g, otherwise);
    nk_append_fragment(g, no);
    for (int i = 0; i < count; i++) store(g, &slots[i], nk_dim(0), no->results.items[i]);
    nk_place_label(g, end);
    for (int i = 0; i < count; i++) NK_PUSH(g->context, results, load(g, &slots[i]));
    return results;
}

NkNodes nk_only_branch(NkGraph *g, NkDim condition, const NkFragment *yes, const NkFragment *no) {
    nk_require_zero(g, nk_dim_plus(condition, -!yes->failure),
                    nk_format(g->context, "the chosen branch cannot run: %s",
                              yes->failure ? yes->failure : no->failure));
    nk_append_fragment(g, yes->failure ? no : yes);
    return yes->failure ? no->results : yes->results;
}

typedef struct Rounds {
    NkLoop loop;
    Slot *carried;
    NkNodes fetched;
    NkDim count, go, round; /* the first two change */
} Rounds;

static NkNodes build_round(NkGraph *g, void *data) {
    Rounds *r = data;
    NkDim last = r->loop.trips ? nk_dim_plus(*r->loop.trips, -1) : nk_dim(0);
    r->round = nk_snapshot(g, r->count, r->loop.trips ? &last : NULL);
    r->fetched = (NkNodes){0};
    for (int i = 0; i < r->loop.initial.count; i++)
        NK_PUSH(g->context, r->fetched, load(g, &r->carried[i]));
    return r->loop.body(g, r->loop.data, r->round, r->fetched);
}

/* Lets each size that a round changes vary. Returns whether there was a new one. */
static bool loosen(NkGraph *g, Rounds *r, NkNodes results) {
    bool loosened = false;
    for (int i = 0; i < r->loop.initial.count; i++) {
        const NkNode *before = r->fetched.items[i], *after = results.items[1 + i];
        if (before->element != after->element || before->shape.rank != after->shape.rank)
            NK_UNSUPPORTED(g, "a carried value changes from %s to %s",
                           nk_type_text(g->context, before), nk_type_text(g->context, after));
        for (int axis = 0; axis < before->shape.rank; axis++) {
            if (r->carried[i].varying >> axis & 1 ||
                nk_dim_equal(nk_size(before, axis), nk_size(after, axis)))
                continue;
            r->carried[i].shape.dims[axis] = nk_late_size(g, 0, NULL),
            r->carried[i].varying |= 1u << axis, loosened = true;
        }
    }
    return loosened;
}

static Slot slot_for_rows(NkGraph *g, const NkNode *row) {
    Slot slot = {nk_variable(g, row->element), row->shape, 0};
    if (row->shape.rank == NK_MAX_AXES) NK_UNSUPPORTED(g, "a collected value has too many axes");
    for (int i = 0; i < row->shape.rank; i++) {
        if (!nk_dim_is_late(nk_size(row, i))) continue;
        slot.shape.dims[i] = nk_late_size(g, 0, &row->shape.dims[i]), slot.varying |= 1u << i;
        nk_set(g, slot.shape.dims[i], nk_dim(0));
    }
    return slot;
}

static void collect_row(NkGraph *g, const Slot *slot, NkDim round, NkNode *row) {
    NkShape before = current_shape(g, slot);
    for (int i = 0; i < before.rank; i++)
        nk_require_zero(
            g,
            nk_dim_mul(nk_dim_sub(before.dims[i], nk_size(row, i)), nk_dim_min(round, nk_dim(1))),
            "a collected value must keep its shape");
    store(g, slot, round, row);
}

static NkNode *load_rows(NkGraph *g, const Slot *slot, NkDim count) {
    NkShape row = current_shape(g, slot), shape = NK_SHAPE(count);
    for (int i = 0; i < row.rank; i++) shape.dims[shape.rank++] = row.dims[i];
    return nk_fetch(g, slot->variable, &shape);
}

/* All the next values exist before any is assigned, since one may be a view of another's variable.
 */
static void finish_round(NkGraph *g, const Rounds *r, NkNodes results, const Slot *rows) {
    int carried = r->loop.initial.count;
    NkDim go = nk_dim_of(g, nk_cast(g, results.items[0], NK_BOOL));
    NkNode **next = results.items + 1;
    for (int i = 0; i < carried; i++)
        if (next[i] != r->fetched.items[i]) next[i] = nk_own_copy(g, next[i]);
    for (int i = carried; i < results.count - 1; i++) collect_row(g, &rows[i], r->round, next[i]);
    for (int i = 0; i < carried; i++)
        if (next[i] != r->fetched.items[i]) store(g, &r->carried[i], nk_dim(0), next[i]);
    nk_set(g, r->count, nk_dim_plus(r->round, 1));
    nk_set(g, r->go,
           r->loop.trips ? nk_dim_min(go, nk_dim_plus(nk_dim_sub(*r->loop.trips, r->round), -1))
                         : go);
}

NkNodes nk_loop(NkGraph *g, NkLoop loop) {
    NkDim trips = loop.trips ? nk_dim_max(*loop.trips, nk_dim(0)) : nk_dim(1);
    int carried = loop.initial.count, top = nk_new_label(g), end = nk_new_label(g),
        region = g->region;
    if (loop.trips) loop.trips = &trips;
    Rounds r = {loop, NK_NEW(g->context, Slot, carried), .count = nk_late_size(g, 0, loop.trips),
                .go = nk_late_size(g, 0, NULL)};
    for (int i = 0; i < carried; i++)
        r.carried[i] =
            (Slot){nk_variable(g, loop.initial.items[i]->element), loop.initial.items[i]->shape, 0};
    NkFragment body;
    do body = nk_build_fragment(g, build_round, &r, true);
    while (loosen(g, &r, body.results));
    NkNodes results = {0};
    Slot *rows = NK_NEW(g->context, Slot, body.results.count);
    for (int i = carried; i < body.results.count - 1; i++)
        rows[i] = slot_for_rows(g, body.results.items[1 + i]);
    for (int i = 0; i < carried; i++) store(g, &r.carried[i], nk_dim(0), loop.initial.items[i]);
    nk_set(g, r.count, nk_dim(0));
    nk_set(g, r.go, nk_dim_min(loop.go, trips));
    nk_place_label(g, top);
    nk_branch_unless(g, r.go, end);
    nk_append_fragment(g, &body);
    g->region = ++g->region_count;
    finish_round(g, &r, body.results, rows);
    g->region = region;
    nk_branch_unless(g, nk_dim(0), top);
    nk_place_label(g, end);
    bool runs_to_the_end =
        loop.trips && nk_dim_is(loop.go, 1) && nk_is_filled_with(body.results.items[0], 1);
    NkDim count = runs_to_the_end ? trips : nk_snapshot(g, r.count, loop.trips);
    for (int i = 0; i < body.results.count - 1; i++)
        NK_PUSH(g->context, results,
                i < carried ? load(g, &r.carried[i]) : load_rows(g, &rows[i], count));
    return results;
}
