/* The samples, class labels and score transforms of classical models. */
#include "import/onnx/ml.h"

NkNode *nk_real_vector(NkGraph *g, NkReals values, NkElement element) {
    return nk_cast(g, nk_constant(g, NK_F64, &NK_SHAPE(nk_dim(values.count)), values.items),
                   element);
}

NkNode *nk_integer_vector(NkGraph *g, NkIntegers values) {
    return nk_constant(g, NK_I64, &NK_SHAPE(nk_dim(values.count)),
                       values.count ? (const void *)values.items : "");
}

NkNode *nk_string_vector(NkGraph *g, NkStrings strings) {
    return nk_labelled(g, nk_iota(g, nk_dim(strings.count)),
                       (NkLabels){.names = strings.items, .count = strings.count});
}

NkNode *nk_float_vector(NkOnnxOp *op, const char *name) {
    NkReals values = nk_floats(op, name);
    if (!values.count) NK_INVALID(op->g, "attribute '%s' is missing", name);
    return nk_real_vector(op->g, values, NK_F32);
}

NkNode *nk_float_matrix(NkOnnxOp *op, const char *name, int64_t rows) {
    NkNode *values = nk_float_vector(op, name);
    int64_t count = nk_size(values, 0).constant;
    if (rows < 1 || count % rows)
        NK_INVALID(op->g, "'%s' does not divide into %lld rows", name, (long long)rows);
    return nk_split_axis(op->g, values, 0, nk_dim(rows), nk_dim(count / rows));
}

NkNode *nk_samples(NkOnnxOp *op, NkElement element) {
    NkNode *x = nk_in(op, 0);
    if (x->shape.rank != 1 && x->shape.rank != 2)
        NK_INVALID(op->g, "the input must have rank 1 or 2");
    return nk_cast(op->g, x->shape.rank == 1 ? nk_unsqueeze(op->g, x, 0) : x, element);
}

NkNode *nk_choose(NkGraph *g, NkNode *choices, NkNode *positions) {
    NkNode *chosen = nk_gather(g, choices, positions, -1);
    return choices->labels ? nk_labelled(g, chosen, *choices->labels) : chosen;
}

NkNode *nk_classes(NkOnnxOp *op, const char *integers) {
    NkStrings names = nk_strings(op, "classlabels_strings");
    NkIntegers numbers = nk_ints(op, integers);
    if (!names.count && !numbers.count) NK_INVALID(op->g, "the class labels are missing");
    return names.count ? nk_string_vector(op->g, names) : nk_integer_vector(op->g, numbers);
}

NkNode *nk_best_class(NkGraph *g, NkNode *classes, NkNode *scores) {
    nk_require_equal(g, nk_size(classes, 0), nk_size(scores, 1), "the number of class labels");
    NkNode *best = nk_reduce(g, scores, (NkLines){.axes = 2, .reduction = NK_REDUCE_ARG_MAX});
    return nk_choose(g, classes, nk_squeeze(g, best, 2));
}

NkNode *nk_binary_class(NkGraph *g, NkNode *classes, NkNode *score, double threshold) {
    NkNode *is_second = NK_MAP(g, LESS, nk_like(g, score, threshold), nk_squeeze(g, score, 2));
    return nk_choose(g, classes, nk_cast(g, is_second, NK_I32));
}

NkPostTransform nk_post_transform(NkOnnxOp *op) {
    return nk_choice(op, "post_transform", "NONE SOFTMAX LOGISTIC SOFTMAX_ZERO PROBIT");
}

/* By Winitzki's approximation of the inverse error function, as in ONNX Runtime. */
static NkNode *probit(NkGraph *g, NkNode *p) {
    const double a = 0.147, pi = 3.14159;
    NkNode *one = nk_like(g, p, 1), *x = NK_MAP(g, SUB, NK_MAP(g, ADD, p, p), one);
    NkNode *logarithm =
        NK_MAP(g, LOG, NK_MAP(g, MUL, NK_MAP(g, SUB, one, x), NK_MAP(g, ADD, one, x)));
    NkNode *b =
        NK_MAP(g, ADD, NK_MAP(g, MUL, logarithm, nk_like(g, p, 0.5)), nk_like(g, p, 2 / (pi * a)));
    NkNode *root = NK_MAP(
        g, SQRT, NK_MAP(g, SUB, NK_MAP(g, MUL, b, b), NK_MAP(g, DIV, logarithm, nk_like(g, p, a))));
    NkNode *size = NK_MAP(g, SQRT, NK_MAP(g, MUL, NK_MAP(g, SUB, root, b), nk_like(g, p, 2)));
    return NK_MAP(g, SELECT, NK_MAP(g, LESS, x, nk_like(g, p, 0)), NK_MAP(g, NEG, size), size);
}

/* A softmax in which zeros stay zero. */
static NkNode *softmax_of_nonzero(NkGraph *g, NkNode *scores) {
    NkNode *largest = nk_reduce(g, scores, (NkLines){.axes = 2, .reduction = NK_REDUCE_MAX});
    NkNode *counts = NK_MAP(g, LESS, nk_like(g, scores, 1e-7), NK_MAP(g, ABS, scores));
    NkNode *powers = NK_MAP(g, MUL, NK_MAP(g, EXP, NK_MAP(g, SUB, scores, largest)), counts);
    return NK_MAP(g, DIV, powers, nk_reduce(g, powers, (NkLines){.axes = 2}));
}

NkNode *nk_transform_scores(NkGraph *g, NkNode *scores, NkPostTransform transform) {
    if (transform == NK_POST_PROBIT) return probit(g, scores);
    if (transform == NK_POST_NONE || nk_dim_is(nk_size(scores, 1), 1)) return scores;
    if (transform == NK_POST_LOGISTIC) return NK_MAP(g, SIGMOID, scores);
    if (transform == NK_POST_SOFTMAX_ZERO) return softmax_of_nonzero(g, scores);
    return nk_cast(g, nk_softmax(g, nk_cast(g, scores, NK_F32), (NkLines){.axes = 2}),
                   scores->element);
}

NkNode *nk_both_classes(NkGraph *g, NkNode *score, bool is_probability, NkPostTransform transform) {
    bool is_margin = !is_probability || transform == NK_POST_LOGISTIC;
    NkNode *first = NK_MAP(g, SUB, nk_like(g, score, !is_margin), score);
    NkNode *both = nk_concat(g, NK_NODES(first, score), 1);
    bool applies = transform == NK_POST_PROBIT || transform == NK_POST_LOGISTIC;
    return applies ? nk_transform_scores(g, both, transform) : both;
}
