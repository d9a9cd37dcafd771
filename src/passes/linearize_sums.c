/* TFLite's sum of two bytes rounds five times. One product each and one shift usually give the same
 * level for every pair, which this tries out. */
#include "graph/bytes.h"
#include "passes/passes.h"

enum { LEVELS = 256, MOST_BITS = 23, SEARCH = 3 };

/* A pair whose result is about to change: the sum must reach `level` there, or stay below it. */
typedef struct Edge {
    int32_t a, b, level;
    bool reaches;
} Edge;

typedef NK_LIST(Edge) Edges;

/* Along a row of b the levels only rise with a, so the ends of each run decide the rest. */
static Edges find_edges(NkGraph *g, NkCombination c) {
    const NkShape pairs = NK_SHAPE(nk_dim(LEVELS), nk_dim(LEVELS));
    NkNode *all = nk_every_byte(g, NK_U8);
    const uint8_t *levels = nk_byte_map(g, nk_broadcast(g, all, &pairs),
                                        nk_broadcast(g, nk_unsqueeze(g, all, 1), &pairs), NK_U8, c)
                                ->data.data;
    Edges edges = {0};
    for (int32_t i = 0; i < LEVELS * LEVELS; i++) {
        const int32_t a = i % LEVELS, b = i / LEVELS, level = levels[i];
        if (level > c.scaling.low && (!a || levels[i - 1] != level))
            NK_PUSH(g->context, edges, (Edge){a, b, level, true});
        if (level < c.scaling.high && (a == LEVELS - 1 || levels[i + 1] != level))
            NK_PUSH(g->context, edges, (Edge){a, b, level + 1, false});
    }
    return edges;
}

/* Finds an offset for the mantissas that `c` has, with which no sum overflows. */
static bool fit_offset(Edges edges, NkCombination *c) {
    const int64_t a = c->mantissas[0],
                  b = c->function == NK_FN_SUB ? -c->mantissas[1] : c->mantissas[1];
    int64_t least = INT32_MIN - 255 * nk_size_min(b, 0),
            most = INT32_MAX - 255 * (a + nk_size_max(b, 0));
    for (const Edge *e = edges.items; e < edges.items + edges.count && least <= most; e++) {
        const int64_t offset = ((int64_t)e->level << -c->scaling.shift) - e->a * a - e->b * b;
        if (e->reaches)
            least = nk_size_max(least, offset);
        else
            most = nk_size_min(most, offset - 1);
    }
    c->scaling.mantissa = (int32_t)least;
    return least <= most;
}

static NkNode *linearize(NkGraph *g, NkNode *node, void *state) {
    const NkCombination *old = &node->attributes.bytes.combination;
    (void)state;
    if (node->op != NK_OP_byte_map || old->function == NK_FN_MUL ||
        old->scaling.method != NK_SCALE_FIXED)
        return NULL;
    const Edges edges = find_edges(g, *old);
    double gains[2];
    for (int i = 0; i < 2; i++)
        gains[i] = ldexp((double)old->mantissas[i] * old->scaling.mantissa,
                         NK_HEADROOM + old->shifts[i] + old->scaling.shift - 62);
    for (int bits = MOST_BITS; bits > MOST_BITS - SEARCH && fmax(gains[0], gains[1]) < 128; bits--)
        for (int i = 0; i < (2 * SEARCH + 1) * (2 * SEARCH + 1); i++) {
            const int changes[] = {i % (2 * SEARCH + 1) - SEARCH, i / (2 * SEARCH + 1) - SEARCH};
            NkCombination c = {old->function,
                               .scaling = {NK_SCALE_SHIFT, 0, -bits, .low = old->scaling.low,
                                           .high = old->scaling.high}};
            for (int j = 0; j < 2; j++)
                c.mantissas[j] = (int32_t)fmax(rint(ldexp(gains[j], bits)) + changes[j], 0);
            if (fit_offset(edges, &c))
                return nk_byte_map(g, node->inputs[0], node->inputs[1], node->element, c);
        }
    return NULL;
}

void nk_linearize_sums(NkGraph *g) { nk_rewrite(g, linearize, NULL); }
