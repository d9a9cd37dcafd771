/* The tree ensembles of ai.onnx.ml, read into a forest. */
#include "import/onnx/forest.h"

enum { ANY_COUNT = -1 };

static void check_count(NkOnnxOp *op, const char *name, int count, int wanted) {
    if (wanted != ANY_COUNT && count != wanted)
        NK_INVALID(op->g, "'%s' has %d values, and must have %d", name, count, wanted);
}

static const int64_t *integers(NkOnnxOp *op, const char *name, int count) {
    NkIntegers values = nk_ints(op, name);
    check_count(op, name, values.count, count);
    return values.items;
}

static NkReals tensor_values(NkOnnxOp *op, const char *name, int count) {
    const NkNode *tensor = nk_tensor_attribute(op, name);
    int size = tensor ? (int)nk_size_min(nk_elements(&tensor->shape).constant, INT32_MAX) : 0;
    check_count(op, name, size, count);
    double *values = NK_NEW(op->g->context, double, size);
    for (int i = 0; i < size; i++) values[i] = nk_real_at(tensor, i);
    return (NkReals){values, size};
}

/* A list of floats, or its twin that may hold doubles. */
static NkReals reals(NkOnnxOp *op, const char *name, int count) {
    NkReals values = nk_floats(op, name),
            twin = tensor_values(op, nk_format(op->g->context, "%s_as_tensor", name), ANY_COUNT);
    if (twin.count) values = twin;
    check_count(op, name, values.count, count);
    return values;
}

/* Reads what every version says of a node in the same way. */
static NkTreeNode *new_nodes(NkOnnxOp *op, int count, int extra) {
    nk_attribute(op, "nodes_hitrates"), nk_attribute(op, "nodes_hitrates_as_tensor"); // hints
    NkTreeNode *nodes = NK_NEW(op->g->context, NkTreeNode, (int64_t)count + extra);
    const int64_t *features = integers(op, "nodes_featureids", count),
                  *yes = integers(op, "nodes_truenodeids", count),
                  *no = integers(op, "nodes_falsenodeids", count);
    NkIntegers missing = nk_ints(op, "nodes_missing_value_tracks_true");
    for (int i = 0; i < count; i++)
        nodes[i] = (NkTreeNode){.feature = features[i],
                                .yes = yes[i],
                                .no = no[i],
                                .missing_is_yes = i < missing.count && missing.items[i]};
    return nodes;
}

static NkNode *scores_of(NkGraph *g, NkOnnxOp *op, const NkForest *forest) {
    return nk_forest_scores(g, forest,
                            nk_samples(op, nk_in(op, 0)->element == NK_F64 ? NK_F64 : NK_F32));
}

/* The older operators name a node by a pair of ids: its tree's and its own. */
static NkTreeNode *node_named(NkGraph *g, const NkTable *names, int64_t tree, int64_t id) {
    NkTreeNode *node = nk_find(names, (int64_t[]){tree, id}, 2 * sizeof id);
    if (!node) NK_INVALID(g, "tree %lld has no node %lld", (long long)tree, (long long)id);
    return node;
}

/* A tree's first node is its root. */
static NkTable link_nodes(NkGraph *g, NkOnnxOp *op, NkForest *forest) {
    const int64_t *trees = integers(op, "nodes_treeids", forest->count),
                  *ids = integers(op, "nodes_nodeids", forest->count);
    int64_t *roots = NK_NEW(g->context, int64_t, forest->count);
    NkTable names = {0}, seen = {0};
    for (int i = 0; i < forest->count; i++) {
        void **root = nk_entry(g->context, &seen, &trees[i], sizeof *trees);
        if (!*root) *root = &forest->nodes[i], roots[forest->roots.count++] = i;
        void **node = nk_entry(g->context, &names, (int64_t[]){trees[i], ids[i]}, 2 * sizeof *ids);
        if (*node) NK_INVALID(g, "tree %lld has two nodes with one id", (long long)trees[i]);
        *node = &forest->nodes[i];
    }
    for (int i = 0; i < forest->count; i++) {
        NkTreeNode *node = &forest->nodes[i];
        if (node->mode == NK_LEAF) continue;
        node->yes = node_named(g, &names, trees[i], node->yes) - forest->nodes;
        node->no = node_named(g, &names, trees[i], node->no) - forest->nodes;
    }
    forest->roots.items = roots;
    return names;
}

static void read_votes(NkGraph *g, NkOnnxOp *op, const NkTable *names, const char *prefix) {
    NkReals weights = reals(op, nk_format(g->context, "%s_weights", prefix), ANY_COUNT);
    const int64_t *trees = integers(op, nk_format(g->context, "%s_treeids", prefix), weights.count),
                  *ids = integers(op, nk_format(g->context, "%s_nodeids", prefix), weights.count),
                  *targets = integers(op, nk_format(g->context, "%s_ids", prefix), weights.count);
    for (int i = 0; i < weights.count; i++) {
        NkTreeNode *node = node_named(g, names, trees[i], ids[i]);
        NK_PUSH(g->context, node->votes, (NkVote){targets[i], weights.items[i]});
    }
}

static NkNode *named_forest(NkGraph *g, NkOnnxOp *op, const char *prefix, NkForest forest) {
    NkStrings modes = nk_strings(op, "nodes_modes");
    NkReals thresholds = reals(op, "nodes_values", modes.count);
    forest.nodes = new_nodes(op, modes.count, 0), forest.count = modes.count;
    for (int i = 0; i < modes.count; i++) {
        forest.nodes[i].threshold = thresholds.items[i];
        forest.nodes[i].mode = nk_position(
            op, "mode", modes.items[i],
            "BRANCH_LEQ BRANCH_LT BRANCH_GTE BRANCH_GT BRANCH_EQ BRANCH_NEQ BRANCH_MEMBER LEAF");
        if (forest.nodes[i].mode == NK_BRANCH_MEMBER)
            NK_INVALID(g, "only TreeEnsemble has BRANCH_MEMBER");
    }
    NkTable names = link_nodes(g, op, &forest);
    read_votes(g, op, &names, prefix);
    return scores_of(g, op, &forest);
}

static NkNode *plus_base(NkGraph *g, NkNode *scores, NkReals base) {
    if (!base.count) return scores;
    return NK_MAP(g, ADD, scores,
                  nk_broadcast(g, nk_real_vector(g, base, scores->element), &scores->shape));
}

static const NkReduction aggregates[] = {NK_REDUCE_MEAN, NK_REDUCE_SUM, NK_REDUCE_MIN,
                                         NK_REDUCE_MAX};

static NkNode *regressor(NkGraph *g, NkOnnxOp *op) {
    int kind = nk_position(op, "aggregate_function", nk_string(op, "aggregate_function", "SUM"),
                           "AVERAGE SUM MIN MAX");
    NkForest forest = {.targets = nk_int(op, "n_targets", 1), .aggregate = aggregates[kind]};
    NkNode *scores =
        plus_base(g, named_forest(g, op, "target", forest), reals(op, "base_values", ANY_COUNT));
    return nk_transform_scores(g, nk_cast(g, scores, NK_F32), nk_post_transform(op));
}

static bool has_votes_for(NkOnnxOp *op, int64_t target) {
    NkIntegers targets = nk_ints(op, "class_ids");
    for (int i = 0; i < targets.count; i++)
        if (targets.items[i] == target) return true;
    return false;
}

static bool has_negative_weight(NkOnnxOp *op) {
    NkReals weights = reals(op, "class_weights", ANY_COUNT);
    for (int i = 0; i < weights.count; i++)
        if (weights.items[i] < 0) return true;
    return false;
}

/* With two classes, exporters vote only for class 0 and mean the second. The sum is a probability
 * if no weight is negative, and otherwise a margin. */
static NkNode *binary_classifier(NkGraph *g, NkOnnxOp *op, NkNode *classes, NkReals base) {
    NkNode *score = named_forest(g, op, "class", (NkForest){.targets = 1});
    score = plus_base(g, score, base);
    bool is_probability = !has_negative_weight(op);
    nk_give(op, 1,
            nk_both_classes(g, nk_cast(g, score, NK_F32), is_probability, nk_post_transform(op)));
    return nk_binary_class(g, classes, score, is_probability ? 0.5 : 0);
}

static NkNode *classifier(NkGraph *g, NkOnnxOp *op) {
    NkNode *classes = nk_classes(op, "classlabels_int64s");
    NkReals base = reals(op, "base_values", ANY_COUNT);
    int64_t count = nk_size(classes, 0).constant;
    if (count == 2 && !has_votes_for(op, 1) && base.count < 2)
        return binary_classifier(g, op, classes, base);
    NkNode *scores = plus_base(g, named_forest(g, op, "class", (NkForest){.targets = count}), base);
    nk_give(op, 1, nk_transform_scores(g, nk_cast(g, scores, NK_F32), nk_post_transform(op)));
    // ONNX Runtime looks only at the sign of the second score when both classes have votes, and so
    // may contradict its own scores.
    if (count != 2 || (has_votes_for(op, 0) && has_votes_for(op, 1)))
        return nk_best_class(g, classes, scores);
    NkNode *score = nk_slice(g, scores, 1, nk_dim(has_votes_for(op, 1)), nk_dim(1), 1);
    return nk_binary_class(g, classes, score, has_negative_weight(op) ? 0 : 0.5);
}

/* The sets come in the order of their nodes, and each ends with NaN. */
static void read_members(NkOnnxOp *op, NkTreeNode *nodes, int count) {
    NkReals values = tensor_values(op, "membership_values", ANY_COUNT);
    for (int i = 0, next = 0; i < count; i++) {
        if (nodes[i].mode != NK_BRANCH_MEMBER) continue;
        if (next >= values.count) NK_INVALID(op->g, "'membership_values' has too few sets");
        nodes[i].members.items = values.items + next;
        while (next < values.count && !isnan(values.items[next++])) nodes[i].members.count++;
    }
}

/* Leaves are numbered on their own, and follow the branches in the forest. */
static int64_t child(NkGraph *g, int64_t id, bool is_leaf, int branches, int leaves) {
    if (id < 0 || id >= (is_leaf ? leaves : branches)) NK_INVALID(g, "a tree names a missing node");
    return is_leaf ? branches + id : id;
}

static void read_numbered_nodes(NkGraph *g, NkOnnxOp *op, NkForest *forest) {
    NkReals splits = tensor_values(op, "nodes_splits", ANY_COUNT),
            modes = tensor_values(op, "nodes_modes", splits.count),
            weights = tensor_values(op, "leaf_weights", ANY_COUNT);
    const int64_t *yes_leaf = integers(op, "nodes_trueleafs", splits.count),
                  *no_leaf = integers(op, "nodes_falseleafs", splits.count),
                  *targets = integers(op, "leaf_targetids", weights.count);
    NkTreeNode *node = forest->nodes = new_nodes(op, splits.count, weights.count);
    for (int i = 0; i < splits.count; i++, node++) {
        if (!(modes.items[i] >= 0 && modes.items[i] < NK_LEAF)) NK_INVALID(g, "a mode is unknown");
        node->mode = (NkBranching)modes.items[i], node->threshold = splits.items[i];
        node->yes = child(g, node->yes, yes_leaf[i], splits.count, weights.count);
        node->no = child(g, node->no, no_leaf[i], splits.count, weights.count);
    }
    for (int i = 0; i < weights.count; i++, node++) {
        node->mode = NK_LEAF;
        NK_PUSH(g->context, node->votes, (NkVote){targets[i], weights.items[i]});
    }
    forest->count = splits.count + weights.count;
    read_members(op, forest->nodes, splits.count);
}

static NkNode *ensemble(NkGraph *g, NkOnnxOp *op) {
    int64_t kind = nk_int(op, "aggregate_function", 1), transform = nk_int(op, "post_transform", 0);
    if (kind < 0 || kind >= NK_COUNT(aggregates) || transform < 0 || transform > NK_POST_PROBIT)
        NK_INVALID(g, "'aggregate_function' or 'post_transform' is out of range");
    NkForest forest = {.roots = nk_ints(op, "tree_roots"),
                       .targets = nk_int(op, "n_targets", 1),
                       .aggregate = aggregates[kind]};
    read_numbered_nodes(g, op, &forest);
    return nk_cast(g, nk_transform_scores(g, scores_of(g, op, &forest), (NkPostTransform)transform),
                   nk_in(op, 0)->element);
}

const NkOnnxOperator nk_onnx_trees[] = {
    {"ai.onnx.ml.TreeEnsemble", ensemble, 0},
    {"ai.onnx.ml.TreeEnsembleClassifier", classifier, 0},
    {"ai.onnx.ml.TreeEnsembleRegressor", regressor, 0},
    {0},
};
