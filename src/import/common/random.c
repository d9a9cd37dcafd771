/* Random numbers. Each is a hash of the node's seed and a counter in the model's state, so runs
 * differ from each other, and a reset repeats them. */
#include "import/common/common.h"

static NkNode *word(NkGraph *g, uint64_t value) {
    return nk_constant(g, NK_U64, &(NkShape){0}, nk_duplicate(g->context, &value, sizeof value));
}

static NkNode *folded(NkGraph *g, NkNode *x, uint64_t bits) {
    return NK_MAP(g, XOR, x, NK_MAP(g, SHIFT_RIGHT, x, word(g, bits)));
}

/* SplitMix64. */
NkNode *nk_random_uniform(NkGraph *g, uint64_t seed, const NkShape *shape) {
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
NkNode *nk_random_normal(NkGraph *g, uint64_t seed, const NkShape *shape) {
    NkNode *u = nk_random_uniform(g, seed, shape),
           *v = nk_random_uniform(g, nk_hash(seed, "angle", 5), shape);
    NkNode *radius = NK_MAP(g, SQRT, NK_MAP(g, MUL, NK_MAP(g, LOG, u), nk_like(g, u, -2)));
    return NK_MAP(g, MUL, radius, NK_MAP(g, COS, NK_MAP(g, MUL, v, nk_like(g, v, 2 * M_PI))));
}

/* The class is the number of running totals that lie below the draw. */
NkNode *nk_random_classes(NkGraph *g, uint64_t seed, NkNode *logits, NkDim count) {
    if (logits->shape.rank != 2) NK_INVALID(g, "it needs a matrix");
    NkNode *shares = nk_softmax(g, nk_cast(g, logits, NK_F32), (NkLines){.axes = 2});
    NkNode *totals =
        nk_unsqueeze(g, nk_accumulate(g, nk_cast(g, shares, NK_F64), (NkLines){.axes = 2}), 1);
    NkNode *draws = nk_random_uniform(g, seed, &NK_SHAPE(nk_size(logits, 0), count, nk_dim(1)));
    draws = NK_MAP(g, MUL, draws,
                   nk_slice(g, totals, 2, nk_dim_plus(nk_size(logits, 1), -1), nk_dim(1), 1));
    return nk_collapse(g, NK_MAP(g, LESS, totals, draws), NK_REDUCE_SUM, 2);
}
