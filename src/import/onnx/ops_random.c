/* Operators that draw random numbers. */
#include "import/onnx/operator.h"

enum { UNIFORM, NORMAL };

/* Without a seed, the node's name keeps its numbers apart from other nodes'. */
static uint64_t seed_of(NkOnnxOp *op, bool is_integer) {
    if (!nk_attribute(op, "seed")) return nk_hash(0, op->node->name, strlen(op->node->name));
    double seed = is_integer ? (double)nk_int(op, "seed", 0) : nk_float(op, "seed", 0);
    return nk_hash(1, &seed, sizeof seed);
}

static NkElement type_or(NkOnnxOp *op, NkElement fallback) {
    return nk_onnx_element(op->g->context, nk_int(op, "dtype", fallback));
}

static NkNode *draw(NkGraph *g, NkOnnxOp *op) {
    const NkNode *like = nk_optional(op, 0);
    NkShape shape = like ? like->shape : nk_shape_of(g, nk_known(op, "shape", -1));
    double shift = op->variant == NORMAL ? nk_float(op, "mean", 0) : nk_float(op, "low", 0);
    double scale =
        op->variant == NORMAL ? nk_float(op, "scale", 1) : nk_float(op, "high", 1) - shift;
    NkNode *x = (op->variant == NORMAL ? nk_random_normal
                                       : nk_random_uniform)(g, seed_of(op, false), &shape);
    return nk_cast(g, NK_MAP(g, ADD, NK_MAP(g, MUL, x, nk_like(g, x, scale)), nk_like(g, x, shift)),
                   type_or(op, like ? like->element : NK_F32));
}

static NkNode *bernoulli(NkGraph *g, NkOnnxOp *op) {
    NkNode *p = nk_in(op, 0);
    return nk_cast(
        g,
        NK_MAP(g, LESS, nk_random_uniform(g, seed_of(op, false), &p->shape), nk_cast(g, p, NK_F64)),
        type_or(op, p->element));
}

static NkNode *multinomial(NkGraph *g, NkOnnxOp *op) {
    NkNode *classes = nk_random_classes(g, seed_of(op, false), nk_in(op, 0),
                                        nk_dim(nk_int(op, "sample_size", 1)));
    return nk_cast(g, classes, type_or(op, NK_I32));
}

static NkNode *dropout(NkGraph *g, NkOnnxOp *op) {
    NkNode *x = nk_in(op, 0), *training = nk_optional(op, 2);
    uint64_t seed = seed_of(op, true);
    nk_attribute(op, "ratio"), nk_attribute(op, "is_test"); // before opset 12 it never trains
    nk_give(op, 1, nk_filled(g, op->opset < 10 ? x->element : NK_BOOL, &x->shape, 1));
    if (!training || nk_is_filled_with(training, 0)) return x;
    NkNode *ratio = nk_optional(op, 1) ? nk_cast(g, nk_as_scalar(g, nk_in(op, 1)), NK_F64)
                                       : nk_scalar(g, NK_F64, 0.5);
    ratio = NK_MAP(g, MUL, ratio, nk_cast(g, nk_as_scalar(g, training), NK_F64));
    NkNode *kept = NK_MAP(g, LESS_EQUAL, ratio, nk_random_uniform(g, seed, &x->shape));
    nk_give(op, 1, nk_cast(g, kept, NK_BOOL));
    return NK_MAP(
        g, MUL, x,
        nk_cast(g, NK_MAP(g, DIV, kept, NK_MAP(g, SUB, nk_like(g, ratio, 1), ratio)), x->element));
}

const NkOnnxOperator nk_onnx_random[] = {
    {"Bernoulli", bernoulli, 0},          {"Dropout", dropout, 0},
    {"Multinomial", multinomial, 0},      {"RandomNormal", draw, NORMAL},
    {"RandomNormalLike", draw, NORMAL},   {"RandomUniform", draw, UNIFORM},
    {"RandomUniformLike", draw, UNIFORM}, {0},
};
