/* Random numbers. They have TensorFlow's distributions, but come from nnkiln's generator. */
#include "import/tflite/operator.h"

/* Without a seed, the node's name keeps its numbers apart from other nodes'. */
static uint64_t seed_of(const NkLiteOp *op) {
    int64_t seeds[] = {nk_flat_integer(op->options, 0, 8, 0),
                       nk_flat_integer(op->options, 1, 8, 0)};
    if (seeds[0] || seeds[1]) return nk_hash(1, seeds, sizeof seeds);
    return nk_hash(0, op->g->source, strlen(op->g->source));
}

static NkNode *draw(NkGraph *g, NkLiteOp *op) {
    NkShape shape = nk_checked_shape_of(g, nk_lite_sizes(op, 0, -1));
    return nk_lite_as_declared(
        op, (op->variant ? nk_random_normal : nk_random_uniform)(g, seed_of(op), &shape));
}

static NkNode *multinomial(NkGraph *g, NkLiteOp *op) {
    NkDim count = nk_as_size(g, nk_lite_size(op, 1));
    return nk_lite_as_declared(op, nk_random_classes(g, seed_of(op), nk_lite_in(op, 0), count));
}

const NkLiteOperator nk_lite_random[] = {
    {"MULTINOMIAL", multinomial, .domain = NK_LITE_REAL},
    {"RANDOM_STANDARD_NORMAL", draw, true, .domain = NK_LITE_STORED},
    {"RANDOM_UNIFORM", draw, false, .domain = NK_LITE_STORED},
    {0},
};
