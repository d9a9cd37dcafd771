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

/* sin(x + phase pi). Pi is in parts short enough to multiply exactly, up to the limit. */
NK_INLINE vf vf_wave(vf x, float phase, double (*exact)(double, double)) {
    static const float fit[] = {2.605393595e-06f, -1.980943728e-04f, 8.333064130e-03f,
                                -1.666665947e-01f};
    vf turns = vf_round(vf_fma(x, vf_set(0.318309886f), vf_set(phase))),
       n = vf_sub(turns, vf_set(phase));
    vf r = vf_fma(n, vf_set(-0x1.fb4p-11f), vf_fma(n, vf_set(-0x1.92p1f), x));
    r = vf_fma(n, vf_set(-0x1.68c234p-38f), vf_fma(n, vf_set(-0x1.444p-23f), r));
    vf half = vf_mul(turns, vf_set(0.5f)), square = vf_mul(r, r);
    r = vf_select(vf_equal(half, vf_floor(half)), r, vf_neg(r));
    vf near = vf_fma(vf_mul(r, square), vf_polynomial(square, fit, 4), r);
    vmask far = vf_less(vf_set(4096), vf_abs(x));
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
