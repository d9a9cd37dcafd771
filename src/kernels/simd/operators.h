/* The types of a vector layer, and the parts of it that are operators on GNU C vectors. A layer
 * includes this after it has defined NK_LANES. */
#ifndef NK_SIMD_OPERATORS_H
#define NK_SIMD_OPERATORS_H

typedef float vf __attribute__((vector_size(4 * NK_LANES)));
typedef int32_t vi __attribute__((vector_size(4 * NK_LANES)));
typedef uint32_t vu __attribute__((vector_size(4 * NK_LANES)));
typedef vi vmask;

typedef float NkFloatsInMemory __attribute__((vector_size(4 * NK_LANES), aligned(4), may_alias));
typedef int32_t NkBytesInMemory __attribute__((vector_size(4 * NK_LANES), aligned(1), may_alias));

/* Adding zero instead would lose the sign of a zero. */
NK_INLINE vf vf_set(float x) { return x - (vf){0}; }
NK_INLINE vf vf_load(const float *p) { return *(const NkFloatsInMemory *)p; }
NK_INLINE void vf_store(float *p, vf a) { *(NkFloatsInMemory *)p = a; }
NK_INLINE vf vf_held(vf a) { return a; }

NK_INLINE vf vf_add(vf a, vf b) { return a + b; }
NK_INLINE vf vf_sub(vf a, vf b) { return a - b; }
NK_INLINE vf vf_mul(vf a, vf b) { return a * b; }
NK_INLINE vf vf_div(vf a, vf b) { return a / b; }
NK_INLINE vmask vf_equal(vf a, vf b) { return a == b; }
NK_INLINE vmask vf_less(vf a, vf b) { return a < b; }
NK_INLINE vf vf_select(vmask m, vf a, vf b) { return (vf)((m & (vi)a) | (~m & (vi)b)); }

#define NK_MOVES_BYTES 1
NK_INLINE vi vi_load(const void *p) { return *(const NkBytesInMemory *)p; }
NK_INLINE void vi_store(void *p, vi a) { *(NkBytesInMemory *)p = a; }
NK_INLINE vf vi_to_float(vi a) { return __builtin_convertvector(a, vf); }

#endif
