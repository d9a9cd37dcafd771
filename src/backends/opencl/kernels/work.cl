/* How kernels share their work.
 *
 * A program holds a kernel file once for each of its variants, after macros that give the variant's
 * types, sizes and tile. A size is a number, or a parameter if it is dynamic. An operand `x` comes
 * with X_ROW(row), the offset of a row counted over all axes but the last, and X_STEP, the stride
 * along it.
 *
 * The work is OUTER planes of ROWS by COLUMNS, cut into tiles of TILE_ROWS by TILE_VECTORS vectors.
 * A tile belongs to one work-item, or to a work-group of TEAM members that split its sums. */
#include "backends/opencl/kernels/vectors.cl"
#include "kernels/attributes.h"
#include "kernels/elementary.h"

#define NAME(name) JOIN(name##_, VARIANT)

/* Defines `name` as a formula of `a` and `b`, taken lane by lane. PoCL's vector forms of some
 * functions go wrong in one lane when another is huge. */
#define DEFINE_BY_LANE(name, formula)                                                              \
    NK_INLINE vf name(vf first, vf second, vf third) {                                             \
        float results[LANES], seconds[LANES];                                                      \
        WIDE(vstore)(first, 0, results), WIDE(vstore)(second, 0, seconds);                         \
        UNROLL_ON_GPU                                                                              \
        for (int i = 0; i < LANES; i++) {                                                          \
            const float a = results[i], b = seconds[i];                                            \
            results[i] = ((void)b, formula);                                                       \
        }                                                                                          \
        return vf_load(results);                                                                   \
    }

DEFINE_BY_LANE(nk_sine, sin(a))
DEFINE_BY_LANE(nk_cosine, cos(a))
#define IS_FAR(x) (vf_abs(x) > (float)NK_NEAR_WAVES)
#define vf_wave(x, phase, exact)                                                                   \
    (any(IS_FAR(x)) ? vf_select(IS_FAR(x), exact(x, x, x), vf_near_wave(x, phase))                 \
                    : vf_near_wave(x, phase))

typedef struct Work {
    int outer, row, column, member;
    local vf *shared; /* a vector for each member */
} Work;

#define LANES_AT(column) LANES_OF(COLUMNS, column)

/* An operand's vector at a row and a column. */
#define AT(x, X, row, column) ((x) + X##_ROW(row) + (column)*X##_STEP)
#define READ(x, X, row, column, n) X##_READ(AT(x, X, row, column), X##_STEP, n)

/* Follows the reductions of attributes.h, and adds the bits as integers. */
enum { FOLD_INTEGER_SUM = -1 };

NK_INLINE vf fold_pair(const int kind, vf a, vf b) {
    switch (kind) {
    case FOLD_INTEGER_SUM: return as_vf(as_vu(a) + as_vu(b));
    case NK_REDUCE_MAX: return vf_max(a, b);
    case NK_REDUCE_MIN: return vf_min(a, b);
    case NK_REDUCE_PRODUCT: return a * b;
    default: return a + b;
    }
}

NK_INLINE vf fold_nothing(const int kind) {
    return kind == NK_REDUCE_MAX   ? -INFINITY
           : kind == NK_REDUCE_MIN ? INFINITY
                                   : kind == NK_REDUCE_PRODUCT;
}

/* Every member must call this, and gets the result. `team` is a power of two. */
NK_INLINE vf fold_team(Work work, const int team, const int kind, vf x) {
    if (team == 1) return x;
    work.shared[work.member] = x;
    barrier(CLK_LOCAL_MEM_FENCE);
    for (int apart = team / 2; apart; apart /= 2) {
        if (work.member < apart)
            work.shared[work.member] =
                fold_pair(kind, work.shared[work.member], work.shared[work.member + apart]);
        barrier(CLK_LOCAL_MEM_FENCE);
    }
    x = work.shared[0];
    barrier(CLK_LOCAL_MEM_FENCE);
    return x;
}
