/* The vector layer for AVX2 with FMA. simd/generic.h documents each function. */
#ifndef NK_SIMD_H
#define NK_SIMD_H

#include "kernels/inline.h"
#include "kernels/simd/windows_stack.h"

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
    return _mm256_castsi256_ps(half ? _mm256_blend_epi16(_mm256_setzero_si256(), pairs, 0xAA)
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

typedef int32_t vi __attribute__((vector_size(32)));
typedef uint32_t vu __attribute__((vector_size(32)));

NK_INLINE vi vi_min(vi a, vi b) { return (vi)_mm256_min_epi32((__m256i)a, (__m256i)b); }
NK_INLINE vi vi_max(vi a, vi b) { return (vi)_mm256_max_epi32((__m256i)a, (__m256i)b); }
NK_INLINE vf vi_to_float(vi a) { return _mm256_cvtepi32_ps((__m256i)a); }
NK_INLINE vi vi_from_float(vf a) { return (vi)_mm256_cvtps_epi32(a); }

NK_INLINE vi vi_fixed_product(vi a, vi m) {
    const __m256i x = (__m256i)a, y = (__m256i)m, half = _mm256_set1_epi64x(1 << 30);
    __m256i even = _mm256_add_epi64(_mm256_mul_epi32(x, y), half);
    __m256i odd = _mm256_add_epi64(
        _mm256_mul_epi32(_mm256_srli_epi64(x, 32), _mm256_srli_epi64(y, 32)), half);
    return (vi)_mm256_blend_epi32(_mm256_srli_epi64(even, 31), _mm256_add_epi64(odd, odd), 0xAA);
}

typedef struct NkTwice {
    vi multiplier, count;
} NkTwice;

NK_INLINE NkTwice vi_twice(vi m, vi right) { return (NkTwice){m, right - 1}; }
NK_INLINE vi vi_round_twice(vi a, const NkTwice *by) {
    return (vi)((vu)(vi_fixed_product(a, by->multiplier) >> by->count) + 1) >> 1;
}

#define NK_SIGNED_DOTS 0
#if __GNUC__ >= 11 || __clang_major__ >= 19
#define NK_HAS_DOTS() __builtin_cpu_supports("avxvnni")
#endif

/* Without AVX-VNNI, 16-bit products: the instruction for bytes would saturate. */
NK_INLINE vi vi_dot(vi sum, vi a, vi b, const bool extended) {
    if (extended) {
#ifdef NK_HAS_DOTS
        __asm__("%{vex%} vpdpbusd %2, %1, %0" : "+x"(sum) : "x"(a), "x"(b));
#endif
        return sum;
    }
    __m256i even = _mm256_madd_epi16((__m256i)(a & 0x00FF00FF),
                                     _mm256_srai_epi16(_mm256_slli_epi16((__m256i)b, 8), 8));
    __m256i odd =
        _mm256_madd_epi16(_mm256_srli_epi16((__m256i)a, 8), _mm256_srai_epi16((__m256i)b, 8));
    return (vi)((vu)sum + (vu)even + (vu)odd);
}

#define NK_MULTIPLIES_PAIRS 1
NK_INLINE vi vi_dot_pairs(vi sum, vi a, vi b, const bool extended) {
    if (!extended) return (vi)((vu)sum + (vu)_mm256_madd_epi16((__m256i)a, (__m256i)b));
#ifdef NK_HAS_DOTS
    __asm__("%{vex%} vpdpwssd %2, %1, %0" : "+x"(sum) : "x"(a), "x"(b));
#endif
    return sum;
}

NK_INLINE vi vi_widen(const uint8_t *p) {
    return (vi)_mm256_cvtepu8_epi32(_mm_loadl_epi64((const void *)p));
}

NK_INLINE __m256i vb_reordered(__m256i a, vi order) {
    return _mm256_permutevar8x32_epi32(a, (__m256i)order);
}

NK_INLINE vi vb_narrow(const vi *four, int offset) {
    __m256i low = _mm256_packs_epi32((__m256i)four[0], (__m256i)four[1]),
            high = _mm256_packs_epi32((__m256i)four[2], (__m256i)four[3]);
    if (!__builtin_constant_p(offset) || offset) {
        low = _mm256_adds_epi16(low, _mm256_set1_epi16((short)offset));
        high = _mm256_adds_epi16(high, _mm256_set1_epi16((short)offset));
    }
    return (vi)vb_reordered(_mm256_packus_epi16(low, high), (vi){0, 4, 1, 5, 2, 6, 3, 7});
}

NK_INLINE vi vb_min(vi a, vi b) { return (vi)_mm256_min_epu8((__m256i)a, (__m256i)b); }
NK_INLINE vi vb_max(vi a, vi b) { return (vi)_mm256_max_epu8((__m256i)a, (__m256i)b); }

NK_INLINE void vb_interleave(vi *four) {
    const vi order = {0, 2, 4, 6, 1, 3, 5, 7};
    __m256i a = vb_reordered((__m256i)four[0], order), b = vb_reordered((__m256i)four[1], order),
            c = vb_reordered((__m256i)four[2], order), d = vb_reordered((__m256i)four[3], order);
    __m256i ab = _mm256_unpacklo_epi8(a, b), cd = _mm256_unpacklo_epi8(c, d);
    four[0] = (vi)_mm256_unpacklo_epi16(ab, cd), four[1] = (vi)_mm256_unpackhi_epi16(ab, cd);
    ab = _mm256_unpackhi_epi8(a, b), cd = _mm256_unpackhi_epi8(c, d);
    four[2] = (vi)_mm256_unpacklo_epi16(ab, cd), four[3] = (vi)_mm256_unpackhi_epi16(ab, cd);
}

/* A shuffle gives zero for an index from 128, so saturation picks each part of 16 in turn. */
NK_INLINE vi vb_look_up(const uint8_t *table, vi at, const bool extended) {
    vi found = {0};
    __m256i left = (__m256i)at;
    NK_UNROLL
    for (int i = 0; i < 256; i += 16, left = _mm256_sub_epi8(left, _mm256_set1_epi8(16)))
        found |= (vi)_mm256_shuffle_epi8(
            _mm256_broadcastsi128_si256(_mm_loadu_si128((const void *)(table + i))),
            _mm256_adds_epu8(left, _mm256_set1_epi8(0x70)));
    return (void)extended, found;
}

#endif
