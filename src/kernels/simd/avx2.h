/* The vector layer for AVX2 with FMA. simd/generic.h documents each function. */
#ifndef NK_SIMD_H
#define NK_SIMD_H

#include "kernels/inline.h"

#include <immintrin.h>

#ifdef __clang__
#pragma clang attribute push(__attribute__((target("avx2,fma,f16c"))), apply_to = function)
#define NK_SIMD_END _Pragma("clang attribute pop")
#else
#pragma GCC target("avx2,fma,f16c")
#define NK_SIMD_END
#endif

#define NK_LANES 8
#define NK_REGISTERS 16

typedef __m256 vf;
typedef __m256 vmask;

NK_INLINE __m256i vf_first(int n) {
    return _mm256_cmpgt_epi32(_mm256_set1_epi32(n), _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7));
}

NK_INLINE vf vf_set(float x) { return _mm256_set1_ps(x); }
NK_INLINE vf vf_load(const float *p) { return _mm256_loadu_ps(p); }
NK_INLINE void vf_store(float *p, vf a) { _mm256_storeu_ps(p, a); }

NK_INLINE vf vf_load_n(const float *p, int n) {
    return n == 8 ? vf_load(p) : _mm256_maskload_ps(p, vf_first(n));
}

NK_INLINE void vf_store_n(float *p, vf a, int n) {
    if (n == 8)
        vf_store(p, a);
    else
        _mm256_maskstore_ps(p, vf_first(n), a);
}

NK_INLINE vf vf_load_f16(const uint16_t *p) {
    return _mm256_cvtph_ps(_mm_loadu_si128((const void *)p));
}

NK_INLINE void vf_store_f16(uint16_t *p, vf a) {
    _mm_storeu_si128((void *)p, _mm256_cvtps_ph(a, 0));
}

NK_INLINE vf vf_load_bf16(const uint16_t *p, const int half) {
    __m256i pairs = _mm256_loadu_si256((const void *)p);
    return _mm256_castsi256_ps(half ? _mm256_and_si256(pairs, _mm256_set1_epi32(-65536))
                                    : _mm256_slli_epi32(pairs, 16));
}

NK_INLINE vf vf_load_field(const uint32_t *p, int shift, int32_t mask) {
    __m256i words = _mm256_srli_epi32(_mm256_loadu_si256((const void *)p), shift);
    return _mm256_cvtepi32_ps(_mm256_and_si256(words, _mm256_set1_epi32(mask)));
}

NK_INLINE vf vf_held(vf a) {
    __asm__("" : "+x"(a));
    return a;
}

NK_INLINE vf vf_add(vf a, vf b) { return _mm256_add_ps(a, b); }
NK_INLINE vf vf_sub(vf a, vf b) { return _mm256_sub_ps(a, b); }
NK_INLINE vf vf_mul(vf a, vf b) { return _mm256_mul_ps(a, b); }
NK_INLINE vf vf_div(vf a, vf b) { return _mm256_div_ps(a, b); }
NK_INLINE vf vf_fma(vf a, vf b, vf c) { return _mm256_fmadd_ps(a, b, c); }
NK_INLINE vf vf_sqrt(vf a) { return _mm256_sqrt_ps(a); }
NK_INLINE vf vf_abs(vf a) { return _mm256_andnot_ps(vf_set(-0.0f), a); }
NK_INLINE vf vf_at_least(vf a, vf low) { return _mm256_max_ps(low, a); }
NK_INLINE vf vf_at_most(vf a, vf high) { return _mm256_min_ps(high, a); }
NK_INLINE vf vf_round(vf a) { return _mm256_round_ps(a, 8); }
NK_INLINE vf vf_floor(vf a) { return _mm256_round_ps(a, 9); }
NK_INLINE vmask vf_equal(vf a, vf b) { return _mm256_cmp_ps(a, b, _CMP_EQ_OQ); }
NK_INLINE vmask vf_less(vf a, vf b) { return _mm256_cmp_ps(a, b, _CMP_LT_OQ); }
NK_INLINE vf vf_select(vmask m, vf a, vf b) { return _mm256_blendv_ps(b, a, m); }

NK_INLINE vf vf_power_of_two(__m256i n) {
    return _mm256_castsi256_ps(_mm256_slli_epi32(_mm256_add_epi32(n, _mm256_set1_epi32(127)), 23));
}

NK_INLINE vf vf_scale(vf a, vf n) {
    __m256i whole = _mm256_cvtps_epi32(n), half = _mm256_srai_epi32(whole, 1);
    return vf_mul(vf_mul(a, vf_power_of_two(half)), vf_power_of_two(_mm256_sub_epi32(whole, half)));
}

NK_INLINE vf vf_exponent(vf a) {
    return vf_sub(_mm256_cvtepi32_ps(_mm256_srli_epi32(_mm256_castps_si256(a), 23)), vf_set(127));
}

NK_INLINE bool vf_any(vmask m) { return _mm256_movemask_ps(m); }

NK_INLINE vf vf_pick(vf a, vf b, vf at) {
    __m256i lanes = _mm256_cvttps_epi32(at);
    return _mm256_blendv_ps(_mm256_permutevar8x32_ps(a, lanes), _mm256_permutevar8x32_ps(b, lanes),
                            _mm256_castsi256_ps(_mm256_slli_epi32(lanes, 28)));
}

NK_INLINE void vf_zip(vf a, vf b, vf *low, vf *high) {
    vf first = _mm256_unpacklo_ps(a, b), second = _mm256_unpackhi_ps(a, b);
    *low = _mm256_permute2f128_ps(first, second, 0x20);
    *high = _mm256_permute2f128_ps(first, second, 0x31);
}

#endif
