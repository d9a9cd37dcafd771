/* Random numbers. Each is a hash of the node's seed and a counter in the model's state, so runs
 * differ from each other, and a reset repeats them. */
#include "import/onnx/operator.h"

enum { UNIFORM, NORMAL };

static NkNode *word(NkGraph *g, uint64_t value) {
    return nk_constant(g, NK_U64, &(NkShape){0}, nk_duplicate(g->context, &value, sizeof value));
}
static NkNode *folded(NkGraph *g, NkNode *x, uint64_t bits) {
    return NK_MAP(g, XOR, x, NK_MAP(g, SHIFT_RIGHT, x, word(g, bits)));
}

/* Without a seed, the node's name keeps its numbers apart from other nodes'. */
static uint64_t seed_of(NkOnnxOp *op, bool is_integer) {
    if (!nk_attribute(op, "seed")) return nk_hash(0, op->node->name, strlen(op->node->name));
    double seed = is_integer ? (double)nk_int(op, "seed", 0) : nk_float(op, "seed", 0);
    return nk_hash(1, &seed, sizeof seed);
}

/* Doubles in (0, 1), by the SplitMix64 generator. */
static NkNode *uniform(NkGraph *g, uint64_t seed, const NkShape *shape) {
    NkDim count = nk_elements(shape);
    NkNode *counter = nk_state(g, "random", NK_U64, &(NkShape){0}),
           *first = nk_own_copy(g, counter);
    nk_assign(g, counter, nk_dim(0), NK_MAP(g, ADD, first, nk_dim_scalar(g, NK_U64, count)));
    NkNode *x =
        NK_MAP(g, ADD, nk_cast(g, nk_iota(g, count), NK_U64), NK_MAP(g, ADD, first, word(g, seed)));
    x = NK_MAP(g, MUL, folded(g, NK_MAP(g, MUL, x, word(g, 0x9E3779B97F4A7C15u)), 30),
               word(g, 0xBF58476D1CE4E5B9u));
    x = folded(g, NK_MAP(g, MUL, folded(g, x, 27), word(g, 0x94D049BB133111EBu)), 31);
    // 23 bits, so that no value rounds to 1 in float32.
    x = nk_cast(g, NK_MAP(g, SHIFT_RIGHT, x, word(g, 41)), NK_F64);
    return nk_reshape(
        g, NK_MAP(g, MUL, NK_MAP(g, ADD, x, nk_like(g, x, 0.5)), nk_like(g, x, 0x1p-23)), shape);
}

/* Box and Muller's transform. */
static NkNode *normal(NkGraph *g, uint64_t seed, const NkShape *shape) {
    NkNode *u = uniform(g, seed, shape), *v = uniform(g, nk_hash(seed, "angle", 5), shape);
    NkNode *radius = NK_MAP(g, SQRT, NK_MAP(g, MUL, NK_MAP(g, LOG, u), nk_like(g, u, -2)));
    return NK_MAP(g, MUL, radius, NK_MAP(g, COS, NK_MAP(g, MUL, v, nk_like(g, v, 2 * M_PI))));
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
    NkNode *x = (op->variant == NORMAL ? normal : uniform)(g, seed_of(op, false), &shape);
    return nk_cast(g, NK_MAP(g, ADD, NK_MAP(g, MUL, x, nk_like(g, x, scale)), nk_like(g, x, shift)),
                   type_or(op, like ? like->element : NK_F32));
}

static NkNode *bernoulli(NkGraph *g, NkOnnxOp *op) {
    NkNode *p = nk_in(op, 0);
    return nk_cast(
        g, NK_MAP(g, LESS, uniform(g, seed_of(op, false), &p->shape), nk_cast(g, p, NK_F64)),
        type_or(op, p->element));
}

/* The class is the number of running totals that lie below the draw. */
static NkNode *multinomial(NkGraph *g, NkOnnxOp *op) {
    NkNode *logits = nk_cast(g, nk_in(op, 0), NK_F32);
    if (logits->shape.rank != 2) NK_INVALID(g, "it needs a matrix");
    NkNode *totals = nk_accumulate(
        g, nk_cast(g, nk_softmax(g, logits, (NkLines){.axes = 2}), NK_F64), (NkLines){.axes = 2});
    totals = nk_unsqueeze(g, totals, 1);
    NkNode *draws =
        uniform(g, seed_of(op, false),
                &NK_SHAPE(nk_size(logits, 0), nk_dim(nk_int(op, "sample_size", 1)), nk_dim(1)));
    draws = NK_MAP(g, MUL, draws,
                   nk_slice(g, totals, 2, nk_dim_plus(nk_size(logits, 1), -1), nk_dim(1), 1));
    return nk_cast(
        g, nk_squeeze(g, nk_reduce(g, NK_MAP(g, LESS, totals, draws), (NkLines){.axes = 4}), 4),
        type_or(op, NK_I32));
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
    NkNode *kept = NK_MAP(g, LESS_EQUAL, ratio, uniform(g, seed, &x->shape));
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
