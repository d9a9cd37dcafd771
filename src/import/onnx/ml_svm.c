/* Support vector machines, in LIBSVM's layout. */
#include "import/onnx/ml.h"

enum { LINEAR, POLYNOMIAL, RADIAL, SIGMOID };
enum { MAX_CLASSES = 1024, COUPLING_SWEEPS = 8 };

static NkNode *sum_along(NkGraph *g, NkNode *x, int axis) {
    return nk_reduce(g, x, (NkLines){.axes = 1 << axis});
}
static NkNode *dot(NkGraph *g, NkNode *a, NkNode *b) {
    return sum_along(g, NK_MAP(g, MUL, a, b), 1);
}
static NkNode *times_rows(NkGraph *g, NkNode *x, NkNode *rows) {
    return nk_matmul(g, x, nk_move_axis(g, rows, 0, 1));
}

/* Distances come from one matrix product, whose terms cancel. Centring keeps them small, and
 * float64 takes over where they are still large. */
static NkNode *radial(NkGraph *g, NkNode *x, NkNode *vectors, double gamma) {
    enum { MAX_FLOAT_EXPONENT = 16 };
    NkNode *centre = nk_reduce(g, vectors, (NkLines){.axes = 1, .reduction = NK_REDUCE_MEAN});
    NkNode *v = NK_MAP(g, SUB, vectors, centre);
    NkNode *largest = nk_reduce(g, dot(g, v, v), (NkLines){.axes = 1, .reduction = NK_REDUCE_MAX});
    NkElement element = gamma * nk_real_at(largest, 0) > MAX_FLOAT_EXPONENT ? NK_F64 : NK_F32;
    centre = nk_cast(g, centre, element);
    x = NK_MAP(g, SUB, nk_cast(g, x, element), centre);
    v = NK_MAP(g, SUB, nk_cast(g, vectors, element), centre);
    NkNode *squares = NK_MAP(g, ADD, times_rows(g, x, NK_MAP(g, MUL, v, nk_like(g, v, -2))),
                             nk_squeeze(g, dot(g, v, v), 2));
    squares = nk_cast(g, NK_MAP(g, ADD, squares, dot(g, x, x)), NK_F32);
    return NK_MAP(g, EXP, NK_MAP(g, MUL, squares, nk_like(g, squares, -gamma)));
}

/* The kernel of each sample and each support vector. */
static NkNode *kernel(NkGraph *g, NkOnnxOp *op, int64_t count) {
    int kind = nk_choice(op, "kernel_type", "LINEAR POLY RBF SIGMOID");
    NkReals given = nk_floats(op, "kernel_params");
    if (given.count && given.count != 3) NK_INVALID(g, "'kernel_params' must have 3 values");
    const double *parameters = given.count ? given.items : (const double[3]){0};
    NkNode *x = nk_samples(op, NK_F32), *vectors = nk_float_matrix(op, "support_vectors", count);
    nk_require_equal(g, nk_size(x, 1), nk_size(vectors, 1), "the number of features");
    if (kind == RADIAL) return radial(g, x, vectors, parameters[0]);
    NkNode *y = times_rows(g, x, vectors);
    if (kind == LINEAR) return y;
    y = NK_MAP(g, ADD, NK_MAP(g, MUL, y, nk_like(g, y, parameters[0])),
               nk_like(g, y, parameters[1]));
    return kind == SIGMOID ? NK_MAP(g, TANH, y) : NK_MAP(g, POW, y, nk_like(g, y, parameters[2]));
}

/* With no support vectors, the coefficients weigh the features themselves. */
static NkNode *decision(NkGraph *g, NkOnnxOp *op, int64_t vectors, int64_t rows) {
    nk_attribute(op, "kernel_type"), nk_attribute(op, "kernel_params");
    nk_attribute(op, "support_vectors");
    NkNode *x = vectors ? kernel(g, op, vectors) : nk_samples(op, NK_F32);
    return NK_MAP(g, ADD, times_rows(g, x, nk_float_matrix(op, "coefficients", rows)),
                  nk_pick(g, nk_float_vector(op, "rho"), 0, nk_dim(0)));
}

NkNode *nk_svm_regressor(NkGraph *g, NkOnnxOp *op) {
    NkNode *y = decision(g, op, nk_int(op, "n_supports", 0), 1);
    if (nk_int(op, "one_class", 0))
        y = NK_MAP(g, SELECT, NK_MAP(g, LESS, nk_like(g, y, 0), y), nk_like(g, y, 1),
                   nk_like(g, y, -1));
    return nk_transform_scores(g, y, nk_post_transform(op));
}

static NkNode *columns_of(NkGraph *g, NkNode *x, const int64_t *columns, int count) {
    return nk_gather(g, x, nk_integer_vector(g, (NkIntegers){.items = columns, .count = count}), 1);
}

/* For each class, what its own vectors add to its decision against each other class. */
static NkNode *contributions(NkGraph *g, NkOnnxOp *op, NkIntegers sizes) {
    NkNode *weights = nk_float_matrix(op, "coefficients", sizes.count - 1);
    NkNode *kernels = kernel(g, op, nk_size(weights, 1).constant);
    NkNode **parts = NK_NEW(g->context, NkNode *, sizes.count);
    int64_t start = 0, total = nk_size(weights, 1).constant;
    for (int i = 0; i < sizes.count; start += sizes.items[i++]) {
        if (sizes.items[i] < 0 || sizes.items[i] > total - start)
            NK_INVALID(g, "'vectors_per_class' does not match the coefficients");
        parts[i] = times_rows(g, nk_slice(g, kernels, 1, nk_dim(start), nk_dim(sizes.items[i]), 1),
                              nk_slice(g, weights, 1, nk_dim(start), nk_dim(sizes.items[i]), 1));
    }
    nk_require_equal(g, nk_dim(start), nk_dim(total), "the sum of 'vectors_per_class'");
    return nk_concat(g, parts, sizes.count, 1);
}

static NkNode *for_each_pair(NkGraph *g, NkOnnxOp *op, const char *name, NkNode *scores) {
    return nk_broadcast(g, nk_float_vector(op, name), &scores->shape);
}

/* A column for each pair of classes i < j, which is positive where i wins. */
static NkNode *pair_scores(NkGraph *g, NkOnnxOp *op, NkIntegers sizes) {
    int classes = sizes.count, pairs = 0;
    if (classes > MAX_CLASSES) NK_UNSUPPORTED(g, "it has more than %d classes", MAX_CLASSES);
    int64_t *first = NK_NEW(g->context, int64_t, classes * classes),
            *second = NK_NEW(g->context, int64_t, classes * classes);
    for (int i = 0; i < classes; i++)
        for (int j = i + 1; j < classes; j++, pairs++)
            first[pairs] = i * (classes - 1) + j - 1, second[pairs] = j * (classes - 1) + i;
    NkNode *parts = contributions(g, op, sizes);
    NkNode *sum =
        NK_MAP(g, ADD, columns_of(g, parts, first, pairs), columns_of(g, parts, second, pairs));
    return NK_MAP(g, ADD, sum, for_each_pair(g, op, "rho", sum));
}

/* From each pair's chance that its first class wins, the chance at [sample, i, j] that i beats j.
 */
static NkNode *tournament(NkGraph *g, NkNode *chances, int classes) {
    int64_t *columns = NK_NEW(g->context, int64_t, classes * classes), pair = 0;
    for (int i = 0; i < classes; i++)
        for (int j = i + 1; j < classes; j++, pair++) {
            columns[i * classes + j] = 1 + pair;
            columns[j * classes + i] = 1 + pair + nk_size(chances, 1).constant;
        }
    NkNode *zero = nk_filled(g, NK_F32, &NK_SHAPE(nk_size(chances, 0), nk_dim(1)), 0);
    NkNode *all =
        nk_concat(g, NK_NODES(zero, chances, NK_MAP(g, SUB, nk_like(g, chances, 1), chances)), 1);
    return nk_split_axis(g, columns_of(g, all, columns, classes * classes), 1, nk_dim(classes),
                         nk_dim(classes));
}

static NkNode *column(NkGraph *g, NkNode *x, int position) {
    return nk_slice(g, x, 1, nk_dim(position), nk_dim(1), 1);
}

/* One round of coordinate descent on p'Qp, which leaves alone the samples that have converged. */
static NkNode *sweep(NkGraph *g, NkNode *p, NkNode *q, NkNode *identity) {
    int classes = (int)nk_size(p, 1).constant;
    NkNode *qp = nk_squeeze(g, sum_along(g, NK_MAP(g, MUL, q, nk_unsqueeze(g, p, 1)), 2), 4);
    NkNode *error = nk_reduce(g, NK_MAP(g, ABS, NK_MAP(g, SUB, qp, dot(g, p, qp))),
                              (NkLines){.axes = 2, .reduction = NK_REDUCE_MAX});
    NkNode *moves = NK_MAP(g, LESS_EQUAL, nk_like(g, p, 0.005 / classes), error);
    for (int i = 0; i < classes; i++) {
        NkNode *row = nk_pick(g, q, 1, nk_dim(i)), *unit = nk_pick(g, identity, 0, nk_dim(i));
        NkNode *slope = NK_MAP(g, SUB, dot(g, p, qp), column(g, qp, i));
        NkNode *step = NK_MAP(g, MUL, NK_MAP(g, DIV, slope, column(g, row, i)), moves);
        NkNode *total = NK_MAP(g, ADD, step, nk_like(g, p, 1));
        p = NK_MAP(g, DIV, NK_MAP(g, ADD, p, NK_MAP(g, MUL, step, unit)), total);
        qp = NK_MAP(g, DIV, NK_MAP(g, ADD, qp, NK_MAP(g, MUL, step, row)), total);
    }
    return p;
}

/* Platt scaling, then the second pairwise coupling of Wu, Lin and Weng. LIBSVM stops well short of
 * the optimum, so only its own iteration gives its numbers. */
static NkNode *probabilities(NkGraph *g, NkOnnxOp *op, NkNode *scores, int classes) {
    NkNode *odds = NK_MAP(g, ADD, NK_MAP(g, MUL, scores, for_each_pair(g, op, "prob_a", scores)),
                          for_each_pair(g, op, "prob_b", scores));
    NkNode *wins = tournament(
        g, nk_clamp(g, NK_MAP(g, SIGMOID, NK_MAP(g, NEG, odds)), 1e-7, 1 - 1e-7), classes);
    NkNode *positions = nk_cast(g, nk_iota(g, nk_dim(classes)), NK_F32);
    NkNode *identity = NK_MAP(g, EQUAL, positions, nk_unsqueeze(g, positions, 1));
    NkNode *q = NK_MAP(g, SELECT, identity, sum_along(g, NK_MAP(g, MUL, wins, wins), 1),
                       NK_MAP(g, NEG, NK_MAP(g, MUL, wins, nk_move_axis(g, wins, 1, 2))));
    NkNode *p = nk_filled(g, NK_F32, &NK_SHAPE(nk_size(q, 0), nk_dim(classes)), 1.0 / classes);
    for (int i = 0; i < COUPLING_SWEEPS; i++) p = sweep(g, p, q, identity);
    return p;
}

NkNode *nk_svm_classifier(NkGraph *g, NkOnnxOp *op) {
    NkNode *classes = nk_classes(op, "classlabels_ints");
    NkIntegers sizes = nk_ints(op, "vectors_per_class");
    NkPostTransform transform = nk_post_transform(op);
    bool has_probabilities = nk_floats(op, "prob_a").count + nk_floats(op, "prob_b").count;
    if (!sizes.count) {
        NkNode *scores = decision(g, op, 0, nk_size(classes, 0).constant);
        nk_give(op, 1, nk_transform_scores(g, scores, transform));
        return nk_best_class(g, classes, scores);
    }
    NkNode *scores = pair_scores(g, op, sizes);
    NkNode *wins = tournament(g, NK_MAP(g, LESS, nk_like(g, scores, 0), scores), sizes.count);
    if (has_probabilities) scores = probabilities(g, op, scores, sizes.count);
    nk_give(op, 1,
            nk_dim_is(nk_size(scores, 1), 1)
                ? nk_both_classes(g, scores, transform != NK_POST_NONE, transform)
                : nk_transform_scores(g, scores, transform));
    return nk_best_class(g, classes, nk_squeeze(g, sum_along(g, wins, 2), 4));
}
