/* The vector form of each elementwise function, and the loop that generated C puts around them. */
#ifndef NK_KERNELS_FUNCTIONS_H
#define NK_KERNELS_FUNCTIONS_H

#include "kernels/layer.h"
#include "kernels/vector_math.h"

NK_SHARED vf vf_by_lane(double (*function)(double, double), vf a, vf b) {
    float first[NK_LANES], second[NK_LANES];
    vf_store(first, a);
    vf_store(second, b);
    for (int i = 0; i < NK_LANES; i++) first[i] = (float)function(first[i], second[i]);
    return vf_load(first);
}

static inline double nk_sine(double a, double b) { return (void)b, sin(a); }
static inline double nk_cosine(double a, double b) { return (void)b, cos(a); }

NK_INLINE vf vf_wave(vf x, float phase, double (*exact)(double, double)) {
    vf near = vf_near_wave(x, phase);
    vmask far = vf_less(vf_set(NK_NEAR_WAVES), vf_abs(x));
    return vf_any(far) ? vf_select(far, vf_by_lane(exact, x, x), near) : near;
}

#define NK_VECTOR_ROW(name, arity, vector, ...)                                                    \
    NK_INLINE vf vf_##name(vf a, vf b, vf c) { return (void)b, (void)c, (vector); }
#define NK_LIBM_ROW(name, arity, real)                                                             \
    static inline double nk_lane_##name(double a, double b) { return (void)b, (real); }            \
    NK_VECTOR_ROW(name, arity, vf_by_lane(nk_lane_##name, a, b), )
#define NK_EXACT_ROW(name, arity, real, integer) NK_LIBM_ROW(name, arity, real)
#define NK_NO_ROW(...)
NK_FUNCTIONS(NK_VECTOR_ROW, NK_VECTOR_ROW, NK_LIBM_ROW, NK_EXACT_ROW, NK_NO_ROW)

NK_INLINE float *nk_row(const NkPlane *plane, int operand, ptrdiff_t row) {
    return plane->data[operand] + row * plane->stride[operand];
}

/* Defines an NkEvaluate from an inline vf value(plane, row, column, lanes). The plane is copied
 * so that stores cannot alias it, and the compiler keeps only the parts that `value` reads. */
#define NK_DEFINE_EXPRESSION(name, value)                                                          \
    static void name(const NkCall *call, const NkPlane *source, const NkRegion *region) {          \
        const NkPlane plane = *source;                                                             \
        const NkRegion area = *region;                                                             \
        (void)call;                                                                                \
        for (ptrdiff_t row = area.rows.begin; row < area.rows.end; row++) {                        \
            float *out = nk_row(&plane, 0, row);                                                   \
            ptrdiff_t at = area.columns.begin;                                                     \
            for (; at + NK_LANES <= area.columns.end; at += NK_LANES)                              \
                vf_store(out + at, value(&plane, row, at, NK_LANES));                              \
            int rest = (int)(area.columns.end - at);                                               \
            if (NK_LANES > 1 && rest) vf_store_n(out + at, value(&plane, row, at, rest), rest);    \
        }                                                                                          \
    }

#endif
