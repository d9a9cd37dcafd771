/* Looks for an order of the nodes in which less is alive at once, by a beam search. */
#include "lower/lowering.h"

#include <stdlib.h>

/* The work is the beam's width times the square of the steps, so a huge graph keeps its order. */
enum { WIDEST = 256, BUDGET = 1 << 24 };

typedef NK_LIST(int) Indices;

/* A node that takes memory. Views and constants go where they are first needed. */
typedef struct Step {
    NkNode *node;
    int64_t bytes;
    Indices inputs, users;
    bool is_kept; /* to the end, or by the caller */
    uint64_t hash;
} Step;

typedef struct Path Path;

struct Path {
    const Path *parent;
    int step;
    int64_t peak, live;
    uint64_t hash; /* of the set of steps taken */
    bool *taken;
};

typedef struct Search {
    NkContext *context;
    NK_LIST(Step) steps;
    int *step_of; /* by node id; -1 for a constant */
} Search;

static void add_step(Search *s, const NkGraph *g, NkNode *node) {
    const bool is_given =
        node->op == NK_OP_state || (node->op == NK_OP_input && !g->ports_in_arena);
    const int index = s->step_of[node->id] = s->steps.count;
    Step step = {node,
                 is_given ? 0
                          : nk_size_mul(nk_dim_range(nk_elements(&node->shape)).typical,
                                        nk_element_bytes(node->element)),
                 .hash = nk_hash(0, &index, sizeof index)};
    for (int i = 0; i < node->input_count; i++) {
        const int input = s->step_of[node->inputs[i]->id];
        if (input < 0) continue;
        Indices *users = &s->steps.items[input].users;
        if (users->count && users->items[users->count - 1] == index) continue;
        NK_PUSH(s->context, *users, index);
        NK_PUSH(s->context, step.inputs, input);
    }
    NK_PUSH(s->context, s->steps, step);
}

static void find_steps(Search *s, const NkGraph *g) {
    s->step_of = NK_NEW(s->context, int, g->nodes.count);
    for (int i = 0; i < g->nodes.count; i++) {
        NkNode *node = g->nodes.items[i];
        if (nk_is_alias(node) || node->op == NK_OP_retype)
            s->step_of[i] = s->step_of[node->inputs[0]->id];
        else if (node->op == NK_OP_constant || node->op == NK_OP_dims)
            s->step_of[i] = -1;
        else
            add_step(s, g, node);
    }
    for (int i = 0; i < g->outputs.count; i++) {
        const int step = s->step_of[g->outputs.items[i].node->id];
        if (step >= 0) s->steps.items[step].is_kept = true;
    }
}

static bool all_taken(const Path *path, Indices steps, int except) {
    for (int i = 0; i < steps.count; i++)
        if (!path->taken[steps.items[i]] && steps.items[i] != except) return false;
    return true;
}

static Path extend(const Search *s, const Path *from, int index) {
    const Step *step = &s->steps.items[index];
    const int64_t during = nk_size_add(from->live, step->bytes);
    Path path = {from, index, nk_size_max(from->peak, during), during, from->hash ^ step->hash,
                 NULL};
    for (int i = 0; i < step->inputs.count; i++) {
        const Step *input = &s->steps.items[step->inputs.items[i]];
        if (!input->is_kept && all_taken(from, input->users, index)) path.live -= input->bytes;
    }
    return path;
}

/* Ties keep the order that the graph has. */
static int by_promise(const void *left, const void *right) {
    const Path *a = left, *b = right;
    if (a->peak != b->peak) return a->peak < b->peak ? -1 : 1;
    if (a->live != b->live) return a->live < b->live ? -1 : 1;
    return a->parent != b->parent ? (a->parent < b->parent ? -1 : 1) : a->step - b->step;
}

typedef NK_LIST(Path) Paths;

/* `rooms` has space for the sets of a whole beam. */
static Paths advance(const Search *s, Paths beam, Paths *all, int width, bool *rooms) {
    const int count = s->steps.count;
    Paths kept = {NK_NEW(s->context, Path, width), 0, width};
    all->count = 0;
    for (const Path *from = beam.items; from < beam.items + beam.count; from++)
        for (int i = 0; i < count; i++) {
            if (from->taken[i] || !all_taken(from, s->steps.items[i].inputs, -1)) continue;
            NK_PUSH(s->context, *all, extend(s, from, i));
            if (s->steps.items[i].node->op == NK_OP_input) break; // it is there from the start
        }
    qsort(all->items, (size_t)all->count, sizeof(Path), by_promise);
    for (int i = 0; i < all->count && kept.count < width; i++) {
        Path path = all->items[i];
        int twin = 0;
        while (twin < kept.count && kept.items[twin].hash != path.hash) twin++;
        if (twin < kept.count) continue;
        path.taken = memcpy(rooms + (size_t)kept.count * count, path.parent->taken, (size_t)count);
        path.taken[path.step] = true, kept.items[kept.count++] = path;
    }
    return kept;
}

static void append(NkNodes *order, bool *placed, NkNode *node) {
    if (placed[node->id]) return;
    for (int i = 0; i < node->input_count; i++) append(order, placed, node->inputs[i]);
    placed[node->id] = true, order->items[order->count++] = node;
}

NkNodes nk_frugal_order(NkContext *context, const NkGraph *g) {
    Search s = {.context = context};
    for (int i = 0; i < g->nodes.count; i++)
        if (g->nodes.items[i]->op > NK_OP_state) return (NkNodes){0};
    find_steps(&s, g);
    const int count = s.steps.count,
              width = (int)nk_size_min(BUDGET / ((int64_t)count * count + 1), WIDEST);
    if (!width || !count) return (NkNodes){0};
    bool *rooms = NK_NEW(context, bool, 2 * (size_t)width * count), reordered = false;
    Paths beam = {&(Path){.taken = NK_NEW(context, bool, count)}, 1, 1};
    Paths all = {NK_NEW(context, Path, count), 0, count};
    for (int i = 0; i < count; i++)
        beam = advance(&s, beam, &all, width, rooms + (size_t)(i % 2) * width * count);
    int *steps = NK_NEW(context, int, count), at = count;
    for (const Path *path = beam.items; at; path = path->parent)
        steps[--at] = path->step, reordered |= path->step != at;
    if (!reordered) return (NkNodes){0};
    NkNodes order = {NK_NEW(context, NkNode *, g->nodes.count), 0, g->nodes.count};
    bool *placed = NK_NEW(context, bool, g->nodes.count);
    for (int i = 0; i < count; i++) append(&order, placed, s.steps.items[steps[i]].node);
    for (int i = 0; i < g->nodes.count; i++) append(&order, placed, g->nodes.items[i]);
    return order;
}
