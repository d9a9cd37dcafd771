/* Reads and writes a tile's elements, and finishes a result, for the default compute hook. */
#ifndef NK_ACCEL_ELEMENTS_H
#define NK_ACCEL_ELEMENTS_H

#include "backends/accel/runtime/tables.h"
#include "kernels/cores/plain.h"
#include "kernels/micro_combine.h"

#if NK_REALS
#include "kernels/simd/generic.h"

#include "kernels/functions.h"
#endif

/* A sum, of floats or of levels. */
typedef union NkTileSum {
    float real;
    uint32_t whole;
} NkTileSum;

/* A place in the output's tile. */
typedef struct NkTilePlace {
    ptrdiff_t at[NK_TILE_AXES];
} NkTilePlace;

NK_INLINE char *nk_in_tile(const NkTileView *view, NkTilePlace p) {
    return view->data + p.at[0] * view->stride[0] + p.at[1] * view->stride[1] +
           p.at[2] * view->stride[2] + p.at[3] * view->stride[3];
}

NK_INLINE NkTilePlace nk_tile_pixel(const NkTileView *out, ptrdiff_t index) {
    return (NkTilePlace){{index / out->size[2] / out->size[1], index / out->size[2] % out->size[1],
                          index % out->size[2], 0}};
}

NK_INLINE ptrdiff_t nk_tile_pixels(const NkTileView *view) {
    return view->size[0] * view->size[1] * view->size[2];
}

NK_INLINE int nk_tile_flip(const NkTileView *view) { return view->element == NK_I8 ? 0x80 : 0; }
NK_INLINE int nk_level_at(const NkTileView *view, const char *at) {
    return *(const uint8_t *)at ^ nk_tile_flip(view);
}
NK_INLINE void nk_put_level(const NkTileJob *job, NkTilePlace p, int level) {
    *(uint8_t *)nk_in_tile(job->operands, p) = (uint8_t)(level ^ nk_tile_flip(job->operands));
}

NK_INLINE int nk_combined(const NkTileJob *job, int level, int other, NkTilePlace p) {
    const NkCombination *c = &job->layer->attributes.bytes.combination;
    return nk_level_of(
        nk_combine_two(c, level,
                       nk_level_at(&job->operands[other], nk_in_tile(&job->operands[other], p))),
        &c->scaling);
}

#if NK_REALS
/* A finite value stays finite. */
NK_INLINE uint16_t nk_to_finite_f16(float x) {
    const float largest = 65504;
    return nk_to_f16(isinf(x) ? x : x > largest ? largest : x < -largest ? -largest : x);
}

NK_INLINE float nk_real_at(const NkTileView *view, const char *at) {
    uint16_t half;
    float x;
    return view->element == NK_F16 ? (memcpy(&half, at, sizeof half), nk_from_f16(half))
                                   : (memcpy(&x, at, sizeof x), x);
}

static inline float nk_apply_function(int function, float a, float b, float c) {
#define NK_ROW(name, ...)                                                                          \
    case NK_FN_##name: return vf_##name(a, b, c);
    switch (function) { NK_FUNCTIONS(NK_ROW, NK_ROW, NK_ROW, NK_ROW, NK_NO_ROW) }
#undef NK_ROW
    return a;
}

/* Passes a result through the layer's expression, into the output. */
NK_SHARED void nk_put_real(const NkTileJob *job, NkTilePlace p, float x) {
    const NkExpression e = job->layer->expression;
    float values[NK_MAX_STEPS];
    for (int i = 0; i < e.count; i++) {
        const NkStep step = e.steps[i];
        const uint8_t *a = step.arguments;
        values[i] = step.function == NK_FN_CONSTANT ? step.value
                    : step.function > NK_FN_SPLAT
                        ? nk_apply_function(step.function, values[a[0]], values[a[1]], values[a[2]])
                    : a[0] ? nk_real_at(&job->operands[a[0]], nk_in_tile(&job->operands[a[0]], p))
                           : x;
    }
    if (e.count > 0) x = values[e.count - 1];
    if (job->operands->element == NK_F16)
        memcpy(nk_in_tile(job->operands, p), &(uint16_t){nk_to_finite_f16(x)}, sizeof(uint16_t));
    else
        memcpy(nk_in_tile(job->operands, p), &x, sizeof x);
}
#else
#define nk_real_at(view, at) ((void)(view), (void)(at), 0)
#define nk_put_real(job, p, x) ((void)0)
#endif

#endif
