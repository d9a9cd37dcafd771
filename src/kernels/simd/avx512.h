/* The vector layer for AVX-512. simd/generic.h documents each function. */
#ifndef NK_SIMD_H
#define NK_SIMD_H

#include "kernels/inline.h"

#include <immintrin.h>

#ifdef __clang__
#pragma clang attribute push(                                                                      \
    __attribute__((target("avx512f,avx512dq,avx512bw,avx512vl,fma,bmi2"))), apply_to = function)
#define NK_SIMD_END _Pragma("clang attribute pop")
#else
#pragma GCC target("avx512f,avx512dq,avx512bw,avx512vl,fma,bmi2")
#define NK_SIMD_END
#endif

#define NK_LANES 16
#define NK_REGISTERS 32

typedef __m512 vf;
typedef __mmask16 vmask;

NK_INLINE vmask vf_first(int n) { return (vmask)_bzhi_u32(~0u, (unsigned)n); }
NK_INLINE vf vf_set(float x) { return _mm512_set1_ps(x); }
NK_INLINE vf vf_load(const float *p) { return _mm512_loadu_ps(p); }
NK_INLINE void vf_store(float *p, vf a) { _mm512_storeu_ps(p, a); }

NK_INLINE vf vf_load_n(const float *p, int n) {
    return __builtin_constant_p(n) && n == 16 ? vf_load(p) : _mm512_maskz_loadu_ps(vf_first(n), p);
}

NK_INLINE void vf_store_n(float *p, vf a, int n) {
    if (__builtin_constant_p(n) && n == 16)
        vf_store(p, a);
    else
        _mm512_mask_storeu_ps(p, vf_first(n), a);
}

NK_INLINE vf vf_load_f16(const uint16_t *p) {
    return _mm512_cvtph_ps(_mm256_loadu_si256((const void *)p));
}

NK_INLINE void vf_store_f16(uint16_t *p, vf a) {
    _mm256_storeu_si256((void *)p, _mm512_cvtps_ph(a, 8));
}

NK_INLINE vf vf_load_bf16(const uint16_t *p, const int half) {
    __m512i pairs = _mm512_loadu_si512((const void *)p);
    return _mm512_castsi512_ps(half ? _mm512_and_si512(pairs, _mm512_set1_epi32(-65536))
                                    : _mm512_slli_epi32(pairs, 16));
}

NK_INLINE vf vf_load_field(const uint32_t *p, int shift, int32_t mask) {
    __m512i words = _mm512_srli_epi32(_mm512_loadu_si512((const void *)p), shift);
    return _mm512_cvtepi32_ps(_mm512_and_si512(words, _mm512_set1_epi32(mask)));
}

NK_INLINE vf vf_held(vf a) {
    __asm__("" : "+v"(a));
    return a;
}

NK_INLINE vf vf_add(vf a, vf b) { return _mm512_add_ps(a, b); }
NK_INLINE vf vf_sub(vf a, vf b) { return _mm512_sub_ps(a, b); }
NK_INLINE vf vf_mul(vf a, vf b) { return _mm512_mul_ps(a, b); }
NK_INLINE vf vf_div(vf a, vf b) { return _mm512_div_ps(a, b); }
NK_INLINE vf vf_fma(vf a, vf b, vf c) { return _mm512_fmadd_ps(a, b, c); }
NK_INLINE vf vf_sqrt(vf a) { return _mm512_sqrt_ps(a); }
NK_INLINE vf vf_abs(vf a) { return _mm512_abs_ps(a); }
NK_INLINE vf vf_at_least(vf a, vf low) { return _mm512_max_ps(low, a); }
NK_INLINE vf vf_at_most(vf a, vf high) { return _mm512_min_ps(high, a); }
NK_INLINE vf vf_round(vf a) { return _mm512_roundscale_ps(a, 8); }
NK_INLINE vf vf_floor(vf a) { return _mm512_roundscale_ps(a, 9); }
NK_INLINE vmask vf_equal(vf a, vf b) { return _mm512_cmp_ps_mask(a, b, _CMP_EQ_OQ); }
NK_INLINE vmask vf_less(vf a, vf b) { return _mm512_cmp_ps_mask(a, b, _CMP_LT_OQ); }
NK_INLINE vf vf_select(vmask m, vf a, vf b) { return _mm512_mask_blend_ps(m, b, a); }
NK_INLINE vf vf_scale(vf a, vf n) { return _mm512_scalef_ps(a, n); }
NK_INLINE vf vf_exponent(vf a) { return _mm512_getexp_ps(a); }

/* Only some CPUs have these. As assembly they need no second build of every kernel. */
#define NK_HAS_PAIRS 1
NK_INLINE bool nk_cpu_has_pairs(void) { return __builtin_cpu_supports("avx512bf16"); }

NK_INLINE vf vf_dot_pairs(vf a, vf b, vf c) {
    __asm__("vdpbf16ps %2, %1, %0" : "+v"(c) : "v"(a), "v"(b));
    return c;
}

NK_INLINE void vf_store_bf16(void *p, vf a) {
    __m256i halves;
    __asm__("vcvtneps2bf16 %1, %0" : "=v"(halves) : "v"(a));
    _mm256_storeu_si256(p, halves);
}

NK_INLINE bool vf_any(vmask m) { return m; }
NK_INLINE vf vf_pick(vf a, vf b, vf at) {
    return _mm512_permutex2var_ps(a, _mm512_cvttps_epi32(at), b);
}

NK_INLINE void vf_zip(vf a, vf b, vf *low, vf *high) {
    __m512i order = _mm512_setr_epi32(0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23);
    *low = _mm512_permutex2var_ps(a, order, b);
    *high = _mm512_permutex2var_ps(a, _mm512_add_epi32(order, _mm512_set1_epi32(8)), b);
}

#endif
