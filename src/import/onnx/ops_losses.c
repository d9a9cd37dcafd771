/* Classification losses. */
#include "import/onnx/composite.h"

static NkNode *total(NkGraph *g, NkNode *x) {
    return nk_as_scalar(g, nk_reduce_axes(g, x, NK_REDUCE_SUM, (1u << x->shape.rank) - 1));
}

static NkNode *loss_of(NkGraph *g, NkOnnxOp *op, NkNode *log_probabilities) {
    enum { MEAN, SUM, NONE };
    NkNode *x = nk_move_axis(g, log_probabilities, 1, -1), *zero = nk_like(g, x, 0);
    NkShape shape = x->shape;
    shape.rank--;
    NkNode *labels = nk_shaped(g, nk_cast(g, nk_in(op, 1), NK_I64), shape, "the labels");
    NkNode *ignored = nk_filled(g, NK_I64, &shape, 0), *weights = nk_like(g, x, 1);
    if (nk_attribute(op, "ignore_index"))
        ignored = NK_WITH_DIM(g, EQUAL, labels, nk_dim(nk_int(op, "ignore_index", 0)));
    labels = nk_where(g, ignored, nk_like(g, labels, 0), labels);
    if (nk_optional(op, 2))
        weights = nk_gather(
            g, nk_shaped(g, nk_wide_in(op, 2), NK_SHAPE(nk_size(x, -1)), "the weights"), labels, 0);
    x = nk_pick(g, nk_gather_elements(g, x, nk_unsqueeze(g, labels, -1), -1), -1, nk_dim(0));
    NkNode *loss = nk_where(g, ignored, zero, NK_MAP(g, MUL, NK_MAP(g, NEG, x), weights));
    int reduction = nk_choice(op, "reduction", "mean sum none");
    if (reduction != NONE) loss = total(g, loss);
    if (reduction == MEAN)
        loss = NK_MAP(g, DIV, loss, total(g, nk_where(g, ignored, zero, weights)));
    return nk_narrowed(op, loss);
}

static NkNode *negative_log_likelihood(NkGraph *g, NkOnnxOp *op) {
    return loss_of(g, op, nk_real_in(op, 0));
}

static NkNode *softmax_cross_entropy(NkGraph *g, NkOnnxOp *op) {
    NkNode *x = nk_real_in(op, 0);
    x = nk_softmax(g, x, (NkLines){.axes = 1 << nk_axis(g, 1, x->shape.rank), .logarithm = true});
    nk_give(op, 1, nk_narrowed(op, x));
    return loss_of(g, op, x);
}

const NkOnnxOperator nk_onnx_losses[] = {
    {"NegativeLogLikelihoodLoss", negative_log_likelihood, 0},
    {"SoftmaxCrossEntropyLoss", softmax_cross_entropy, 0},
    {0},
};
