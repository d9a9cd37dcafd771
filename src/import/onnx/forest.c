/* Every kind of branch is first rewritten as tests `column <= limit`, which NaN fails. Where NaN
 * must go the other way, the test is of the negated feature. A level of all the trees is then four
 * gathers and one map. */
#include "import/onnx/forest.h"

#include <float.h>
#include <stdlib.h>

enum { MAX_DEPTH = 2048, MAX_WEIGHTS = 1 << 28, EXACT_IN_FLOAT = 1 << 24 };
enum { NO_TARGET = -1, MANY_TARGETS = -2 };

/* A test leads to step `next` if it fails, and to the one after if it passes. A leaf has a limit of
 * NaN and leads to itself. */
typedef struct Step {
    double limit;
    int32_t feature, next, leaf;
    int32_t height, target; /* of the whole subtree */
    bool negated;
} Step;

typedef struct Walk {
    NkGraph *g;
    const NkForest *forest;
    NK_LIST(Step) steps;
    NK_LIST(const NkTreeNode *) leaves;
    Step **rewritten; /* for each node */
    Step *roots;      /* the tallest first */
    int32_t features;
    bool negates;
} Walk;

static int32_t common_target(int32_t a, int32_t b) {
    return a == NO_TARGET || a == b ? b : b == NO_TARGET ? a : MANY_TARGETS;
}

static int32_t place(Walk *w, Step step) {
    if (!step.height) step.next = w->steps.count;
    NK_PUSH(w->g->context, w->steps, step);
    return w->steps.count - 1;
}

/* The largest number below x, or NaN if there is none. Kernels may read subnormals as zero. */
static double just_below(double x) {
    return x == -INFINITY ? NAN : fabs(x) < DBL_MIN ? -DBL_MIN : nextafter(x, -INFINITY);
}

static Step split(Walk *w, const NkTreeNode *node, double limit, Step low, Step high,
                  bool missing_is_low) {
    Step step = {limit, (int32_t)node->feature, .negated = missing_is_low,
                 .height = 1 + (low.height > high.height ? low.height : high.height),
                 .target = common_target(low.target, high.target)};
    if (missing_is_low) step.limit = isnan(limit) ? INFINITY : just_below(-limit);
    step.next = place(w, missing_is_low ? low : high);
    place(w, missing_is_low ? high : low);
    w->negates |= missing_is_low;
    return step;
}

/* Bisects a sorted set. */
static Step among(Walk *w, const NkTreeNode *node, NkReals set, Step in, Step out,
                  bool missing_is_in) {
    int half = set.count / 2;
    if (!half) {
        double member = set.count ? set.items[0] : NAN;
        Step rest = split(w, node, just_below(member), out, in, !missing_is_in);
        return split(w, node, member, rest, out, true);
    }
    Step low = among(w, node, (NkReals){set.items, half}, in, out, missing_is_in);
    Step high =
        among(w, node, (NkReals){set.items + half, set.count - half}, in, out, missing_is_in);
    return split(w, node, set.items[half - 1], low, high, false);
}

static int by_value(const void *a, const void *b) {
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static NkReals sorted(NkContext *context, NkReals set) {
    double *items = nk_duplicate(context, set.items, (size_t)set.count * sizeof *items);
    qsort(items, (size_t)set.count, sizeof *items, by_value);
    return (NkReals){items, set.count};
}

static Step branch(Walk *w, const NkTreeNode *node, Step yes, Step no) {
    double at = node->threshold;
    bool missing = node->missing_is_yes;
    if (node->feature < 0 || node->feature >= INT32_MAX / 2)
        NK_INVALID(w->g, "a node's feature is out of range");
    if (node->feature >= w->features) w->features = (int32_t)node->feature + 1;
    switch (node->mode) {
    case NK_BRANCH_AT_MOST: return split(w, node, at, yes, no, missing);
    case NK_BRANCH_BELOW: return split(w, node, just_below(at), yes, no, missing);
    case NK_BRANCH_AT_LEAST:
        return split(w, node, isnan(at) ? INFINITY : just_below(at), no, yes, !missing);
    case NK_BRANCH_ABOVE: return split(w, node, isnan(at) ? INFINITY : at, no, yes, !missing);
    case NK_BRANCH_EQUAL: return among(w, node, (NkReals){&at, 1}, yes, no, missing);
    case NK_BRANCH_UNEQUAL: return among(w, node, (NkReals){&at, 1}, no, yes, false);
    default: return among(w, node, sorted(w->g->context, node->members), yes, no, missing);
    }
}

static Step leaf(Walk *w, const NkTreeNode *node) {
    Step step = {NAN, .leaf = w->leaves.count, .target = NO_TARGET};
    for (int i = 0; i < node->votes.count; i++) {
        int64_t target = node->votes.items[i].target;
        if (target < 0 || target >= w->forest->targets)
            NK_INVALID(w->g, "a leaf's target is out of range");
        step.target = common_target(step.target, (int32_t)target);
    }
    NK_PUSH(w->g->context, w->leaves, node);
    return step;
}

static Step rewrite(Walk *w, int64_t index, int depth) {
    if (index < 0 || index >= w->forest->count) NK_INVALID(w->g, "a tree names a missing node");
    if (w->rewritten[index]) return *w->rewritten[index];
    if (depth > MAX_DEPTH) NK_INVALID(w->g, "a tree has a cycle, or over %d levels", MAX_DEPTH);
    const NkTreeNode *node = &w->forest->nodes[index];
    Step step;
    if (node->mode == NK_LEAF) {
        step = leaf(w, node);
    } else {
        Step yes = rewrite(w, node->yes, depth + 1);
        step = branch(w, node, yes, rewrite(w, node->no, depth + 1));
    }
    w->rewritten[index] = nk_duplicate(w->g->context, &step, sizeof step);
    return step;
}

static int tallest_first(const void *left, const void *right) {
    const Step *a = left, *b = right;
    return a->height != b->height ? b->height - a->height
           : a->next != b->next   ? a->next - b->next
                                  : a->leaf - b->leaf;
}

/* Returns the position of each root among the steps. */
static NkNode *plant(Walk *w) {
    NkContext *context = w->g->context;
    NkIntegers roots = w->forest->roots;
    int32_t *places = NK_NEW(context, int32_t, roots.count);
    w->rewritten = NK_NEW(context, Step *, w->forest->count);
    w->roots = NK_NEW(context, Step, roots.count);
    for (int i = 0; i < roots.count; i++) w->roots[i] = rewrite(w, roots.items[i], 0);
    qsort(w->roots, (size_t)roots.count, sizeof(Step), tallest_first);
    for (int i = 0; i < roots.count; i++) places[i] = place(w, w->roots[i]);
    return nk_constant(w->g, NK_I32, &NK_SHAPE(nk_dim(1), nk_dim(roots.count)), places);
}

/* The largest float32 that does not exceed x. */
static double float_below(double x) {
    if (x < 0 && x > -FLT_MIN) return -FLT_MIN;
    float nearest = (float)x;
    return nearest > x ? nextafterf(nearest, -INFINITY) : nearest;
}

typedef enum Field { COLUMN, LIMIT, NEXT, LEAF } Field;

static NkNode *table(const Walk *w, Field field, NkElement element) {
    double *values = NK_NEW(w->g->context, double, w->steps.count);
    for (int i = 0; i < w->steps.count; i++) {
        const Step *step = &w->steps.items[i];
        values[i] = field == COLUMN     ? step->feature + (step->negated ? w->features : 0)
                    : field == NEXT     ? step->next
                    : field == LEAF     ? step->leaf
                    : element == NK_F32 ? float_below(step->limit)
                                        : step->limit;
    }
    return nk_real_vector(w->g, (NkReals){values, w->steps.count}, element);
}

static NkNode *columns_between(NkGraph *g, NkNode *x, int first, int end) {
    return nk_slice(g, x, 1, nk_dim(first), nk_dim(end - first), 1);
}
static NkNode *for_each_sample(NkGraph *g, NkNode *row, const NkNode *x) {
    return nk_broadcast(g, row, &NK_SHAPE(nk_size(x, 0), nk_size(row, 1)));
}

/* The step at which each sample ends in each tree. A tree drops out after its last level. */
static NkNode *descend(NkGraph *g, const Walk *w, NkNode *x, NkNode *at) {
    NkNode *columns = table(w, COLUMN, NK_I32), *limits = table(w, LIMIT, x->element),
           *nexts = table(w, NEXT, x->element);
    int active = w->forest->roots.count, first = active;
    NkNode **ends = NK_NEW(g->context, NkNode *, active);
    for (int level = 0;; level++) {
        int before = active;
        while (active && w->roots[active - 1].height <= level) active--;
        if (active < before)
            ends[--first] = for_each_sample(g, columns_between(g, at, active, before), x);
        if (!active) return nk_concat(g, ends + first, w->forest->roots.count - first, 1);
        at = columns_between(g, at, 0, active);
        NkNode *values =
            nk_gather_elements(g, x, for_each_sample(g, nk_gather(g, columns, at, 0), x), 1);
        NkNode *passes = NK_MAP(g, LESS_EQUAL, values, nk_gather(g, limits, at, 0));
        at = nk_cast(g, NK_MAP(g, ADD, nk_gather(g, nexts, at, 0), passes), NK_I32);
    }
}

/* What a target is worth where no leaf votes for it. */
static double no_vote(NkReduction aggregate) {
    return aggregate == NK_REDUCE_MIN ? INFINITY : aggregate == NK_REDUCE_MAX ? -INFINITY : 0;
}

/* [leaves, width], where a width of one puts every target in the same column. */
static NkNode *leaf_weights(const Walk *w, int64_t width, NkElement element) {
    NkReduction aggregate = w->forest->aggregate;
    int64_t count = w->leaves.count * width;
    double *weights = NK_NEW(w->g->context, double, count);
    for (int64_t i = 0; i < count; i++) weights[i] = no_vote(aggregate);
    for (int i = 0; i < w->leaves.count; i++)
        for (int j = 0; j < w->leaves.items[i]->votes.count; j++) {
            NkVote vote = w->leaves.items[i]->votes.items[j];
            double *weight = &weights[i * width + vote.target % width];
            *weight = aggregate == NK_REDUCE_MIN   ? fmin(*weight, vote.weight)
                      : aggregate == NK_REDUCE_MAX ? fmax(*weight, vote.weight)
                                                   : *weight + vote.weight;
        }
    return nk_split_axis(w->g, nk_real_vector(w->g, (NkReals){weights, (int)count}, element), 0,
                         nk_dim(w->leaves.count), nk_dim(width));
}

/* For sums in which each tree votes for one target, as in boosting: the [trees, targets] matrix
 * that adds them up. Otherwise NULL. */
static NkNode *shares(const Walk *w, NkElement element) {
    const NkForest *forest = w->forest;
    int trees = forest->roots.count;
    if (no_vote(forest->aggregate) != 0) return NULL;
    for (int i = 0; i < trees; i++)
        if (w->roots[i].target == MANY_TARGETS) return NULL;
    double *matrix = NK_NEW(w->g->context, double, trees * forest->targets);
    for (int i = 0; i < trees; i++)
        if (w->roots[i].target != NO_TARGET)
            matrix[i * forest->targets + w->roots[i].target] =
                forest->aggregate == NK_REDUCE_MEAN ? 1.0 / trees : 1;
    NkShape shape = NK_SHAPE(nk_dim(trees), nk_dim(forest->targets));
    return nk_cast(w->g, nk_constant(w->g, NK_F64, &shape, matrix), element);
}

static NkNode *aggregate(NkGraph *g, const Walk *w, NkNode *ends, NkElement element) {
    NkNode *leaves = table(w, LEAF, NK_I32), *matrix = shares(w, element);
    if (matrix) {
        NkNode *weights = nk_gather(g, nk_squeeze(g, leaf_weights(w, 1, element), 2), leaves, 0);
        return nk_matmul(g, nk_gather(g, weights, ends, 0), matrix);
    }
    NkReduction kind = w->forest->aggregate;
    NkNode *votes = nk_gather(g, leaf_weights(w, w->forest->targets, element),
                              nk_gather(g, leaves, ends, 0), 0);
    NkNode *y = nk_squeeze(g, nk_reduce(g, votes, (NkLines){.axes = 2, .reduction = kind}), 2);
    if (no_vote(kind) == 0) return y;
    return NK_MAP(g, SELECT, NK_MAP(g, EQUAL, y, nk_like(g, y, no_vote(kind))), nk_like(g, y, 0),
                  y);
}

NkNode *nk_forest_scores(NkGraph *g, const NkForest *forest, NkNode *x) {
    if (!forest->roots.count || forest->targets < 1)
        NK_INVALID(g, "it needs at least one tree and one target");
    if (forest->targets > MAX_WEIGHTS / ((int64_t)forest->count + forest->roots.count))
        NK_UNSUPPORTED(g, "it has too many nodes and targets");
    Walk w = {.g = g, .forest = forest};
    NkNode *roots = plant(&w);
    nk_require_at_least(g, nk_size(x, 1), nk_dim(w.features), "the number of features");
    NkNode *columns = columns_between(g, x, 0, w.features);
    if (w.negates) columns = nk_concat(g, NK_NODES(columns, NK_MAP(g, NEG, columns)), 1);
    if (w.steps.count > EXACT_IN_FLOAT) columns = nk_cast(g, columns, NK_F64);
    return aggregate(g, &w, descend(g, &w, columns, roots), x->element);
}
