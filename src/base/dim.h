/* Dimensions: integer polynomials over bounded symbols, kept in one canonical form and interned,
 * so that equal dimensions compare equal. A constant needs no memory. */
#ifndef NK_BASE_DIM_H
#define NK_BASE_DIM_H

#include "base/arithmetic.h"
#include "base/table.h"

#define NK_MAX_DEGREE 8
/* The bound of a dimension that the user left free. */
#define NK_FREE_BOUND 1000000000

typedef struct NkSum NkSum;

typedef struct NkDim {
    int64_t constant;
    const NkSum *sum; /* NULL in a constant */
} NkDim;

typedef struct NkDimPool {
    NkContext *context;
    NkTable sums, atoms;
    int atom_count;
} NkDimPool;

typedef enum NkAtomKind { NK_ATOM_SYMBOL, NK_ATOM_DIV, NK_ATOM_MIN, NK_ATOM_MAX } NkAtomKind;

/* What a polynomial cannot take apart. */
typedef struct NkAtom {
    NkAtomKind kind;
    int id, depth;
    NkDim left, right;
    NkRange range;
    const char *name; /* of a symbol */
    NkDimPool *pool;
    bool late;          /* known only while the model runs */
    const NkDim *bound; /* of a late symbol, in terms of early ones; NULL if it has none */
} NkAtom;

typedef struct NkTerm {
    int64_t coefficient;
    const NkAtom *factors[NK_MAX_DEGREE]; /* in order of id, then NULL */
} NkTerm;

struct NkSum {
    NkRange range;
    int count, depth;
    bool late;
    NkTerm terms[];
};

static inline NkDim nk_dim(int64_t value) { return (NkDim){value, NULL}; }
static inline bool nk_dim_is(NkDim a, int64_t value) { return !a.sum && a.constant == value; }
static inline bool nk_dim_equal(NkDim a, NkDim b) {
    return a.sum == b.sum && a.constant == b.constant;
}

NkDim nk_dim_symbol(NkDimPool *pool, const char *name, NkRange range);
/* A size that depends on data. `bound` may be NULL. */
NkDim nk_dim_late_symbol(NkDimPool *pool, NkRange range, const NkDim *bound);
static inline bool nk_dim_is_late(NkDim a) { return a.sum && a.sum->late; }
/* An upper bound that depends on no late symbol, if there is one. */
bool nk_dim_early_bound(NkDim a, NkDim *bound);
NkRange nk_dim_range(NkDim a);
NkDim nk_dim_add(NkDim a, NkDim b);
NkDim nk_dim_sub(NkDim a, NkDim b);
NkDim nk_dim_mul(NkDim a, NkDim b);
/* Rounds down. */
NkDim nk_dim_div(NkDim a, NkDim b);
NkDim nk_dim_min(NkDim a, NkDim b);
NkDim nk_dim_max(NkDim a, NkDim b);
const char *nk_dim_text(NkContext *context, NkDim a);

static inline NkDim nk_dim_plus(NkDim a, int64_t b) { return nk_dim_add(a, nk_dim(b)); }
static inline NkDim nk_dim_times(NkDim a, int64_t b) { return nk_dim_mul(a, nk_dim(b)); }
/* For a positive `b`. */
static inline NkDim nk_dim_div_up(NkDim a, int64_t b) {
    return nk_dim_div(nk_dim_plus(a, b - 1), nk_dim(b));
}

#endif
