/* The vector layer for AVX-512. simd/generic.h documents each function. */
#ifndef NK_SIMD_H
#define NK_SIMD_H

#include "kernels/inline.h"
#include "kernels/simd/windows_stack.h"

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
#define NK_BF16_REGISTERS 4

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
    return _mm512_castsi512_ps(half ? _mm512_maskz_mov_epi16(0xAAAAAAAA, pairs)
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
#define NK_HAS_PAIRS() __builtin_cpu_supports("avx512bf16")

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

typedef int32_t vi __attribute__((vector_size(64)));
typedef uint32_t vu __attribute__((vector_size(64)));

NK_INLINE vi vi_min(vi a, vi b) { return (vi)_mm512_min_epi32((__m512i)a, (__m512i)b); }
NK_INLINE vi vi_max(vi a, vi b) { return (vi)_mm512_max_epi32((__m512i)a, (__m512i)b); }
NK_INLINE vf vi_to_float(vi a) { return _mm512_cvtepi32_ps((__m512i)a); }
NK_INLINE vi vi_from_float(vf a) { return (vi)_mm512_cvtps_epi32(a); }

/* The high half of a * 2m. Where 2m reads as negative, the product lacks a * 2^32. */
NK_INLINE vi vi_fixed_product(vi a, vi m) {
    const __m512i x = (__m512i)a, twice = (__m512i)((vu)m << 1), half = _mm512_set1_epi64(1u << 31);
    __m512i even = _mm512_add_epi64(_mm512_mul_epi32(x, twice), half);
    __m512i odd = _mm512_add_epi64(
        _mm512_mul_epi32(_mm512_shuffle_epi32(x, _MM_PERM_DDBB), _mm512_srli_epi64(twice, 32)),
        half);
    __m512i high = _mm512_mask_shuffle_epi32(odd, 0x5555, even, _MM_PERM_DDBB);
    return (vi)_mm512_mask_add_epi32(high, _mm512_movepi32_mask(twice), high, x);
}

/* Both roundings become one 64-bit addend, for the even lanes and for the odd. */
typedef struct NkTwice {
    __m512i multipliers[2], addends[2];
    vi count;
} NkTwice;

NK_INLINE NkTwice vi_twice(vi m, vi right) {
    const __m512i half = _mm512_set1_epi64(1 << 30),
                  even = _mm512_maskz_mov_epi32(0x5555, (__m512i)right);
    return (NkTwice){{(__m512i)m, _mm512_srli_epi64((__m512i)m, 32)},
                     {half + _mm512_sllv_epi64(half, even),
                      half + _mm512_sllv_epi64(half, _mm512_srli_epi64((__m512i)right, 32))},
                     right - 1};
}

NK_INLINE vi vi_round_twice(vi a, const NkTwice *by) {
    __m512i even = _mm512_mul_epi32((__m512i)a, by->multipliers[0]) + by->addends[0];
    __m512i odd =
        _mm512_mul_epi32(_mm512_shuffle_epi32((__m512i)a, _MM_PERM_DDBB), by->multipliers[1]) +
        by->addends[1];
    return (vi)_mm512_mask_shuffle_epi32(odd, 0x5555, even, _MM_PERM_DDBB) >> by->count;
}

#define NK_SIGNED_DOTS 0
#define NK_HAS_DOTS() __builtin_cpu_supports("avx512vnni")

/* Without VNNI, 16-bit products: the instruction for bytes would saturate. */
NK_INLINE vi vi_dot(vi sum, vi a, vi b, const bool extended) {
    if (extended) {
        __asm__("vpdpbusd %2, %1, %0" : "+v"(sum) : "v"(a), "v"(b));
        return sum;
    }
    __m512i even = _mm512_madd_epi16((__m512i)(a & 0x00FF00FF),
                                     _mm512_srai_epi16(_mm512_slli_epi16((__m512i)b, 8), 8));
    __m512i odd =
        _mm512_madd_epi16(_mm512_srli_epi16((__m512i)a, 8), _mm512_srai_epi16((__m512i)b, 8));
    return (vi)((vu)sum + (vu)even + (vu)odd);
}

#define NK_MULTIPLIES_PAIRS 1
NK_INLINE vi vi_dot_pairs(vi sum, vi a, vi b, const bool extended) {
    if (!extended) return (vi)((vu)sum + (vu)_mm512_madd_epi16((__m512i)a, (__m512i)b));
    __asm__("vpdpwssd %2, %1, %0" : "+v"(sum) : "v"(a), "v"(b));
    return sum;
}

NK_INLINE vi vi_widen(const uint8_t *p) {
    return (vi)_mm512_cvtepu8_epi32(_mm_loadu_si128((const void *)p));
}

#define NK_MASKS_BYTES 1
NK_INLINE __mmask64 vb_first(ptrdiff_t n) { return _bzhi_u64(UINT64_MAX, (unsigned)n); }
NK_INLINE vi vb_load_some(const void *p, ptrdiff_t n) {
    return (vi)_mm512_maskz_loadu_epi8(vb_first(n), p);
}
NK_INLINE void vb_store_some(void *p, vi a, ptrdiff_t n) {
    _mm512_mask_storeu_epi8(p, vb_first(n), (__m512i)a);
}
NK_INLINE vi vi_widen_some(const uint8_t *p, int n) {
    return (vi)_mm512_cvtepu8_epi32(_mm_maskz_loadu_epi8(vf_first(n), p));
}

/* Packing and unpacking work within quarters, which this makes up for. */
NK_INLINE __m512i vb_transposed(__m512i a) {
    return _mm512_permutexvar_epi32(
        _mm512_setr_epi32(0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15), a);
}

NK_INLINE vi vb_narrow(const vi *four, int offset) {
    __m512i low = _mm512_packs_epi32((__m512i)four[0], (__m512i)four[1]),
            high = _mm512_packs_epi32((__m512i)four[2], (__m512i)four[3]);
    if (!__builtin_constant_p(offset) || offset) {
        low = _mm512_adds_epi16(low, _mm512_set1_epi16((short)offset));
        high = _mm512_adds_epi16(high, _mm512_set1_epi16((short)offset));
    }
    return (vi)vb_transposed(_mm512_packus_epi16(low, high));
}

NK_INLINE vi vb_min(vi a, vi b) { return (vi)_mm512_min_epu8((__m512i)a, (__m512i)b); }
NK_INLINE vi vb_max(vi a, vi b) { return (vi)_mm512_max_epu8((__m512i)a, (__m512i)b); }

NK_INLINE void vb_interleave(vi *four) {
    __m512i a = vb_transposed((__m512i)four[0]), b = vb_transposed((__m512i)four[1]),
            c = vb_transposed((__m512i)four[2]), d = vb_transposed((__m512i)four[3]);
    __m512i ab = _mm512_unpacklo_epi8(a, b), cd = _mm512_unpacklo_epi8(c, d);
    four[0] = (vi)_mm512_unpacklo_epi16(ab, cd), four[1] = (vi)_mm512_unpackhi_epi16(ab, cd);
    ab = _mm512_unpackhi_epi8(a, b), cd = _mm512_unpackhi_epi8(c, d);
    four[2] = (vi)_mm512_unpacklo_epi16(ab, cd), four[3] = (vi)_mm512_unpackhi_epi16(ab, cd);
}

#define NK_HAS_WIDE_TABLES() __builtin_cpu_supports("avx512vbmi")

NK_INLINE vi vb_look_up(const uint8_t *table, vi at, const bool extended) {
    __m512i halves[2] = {(__m512i)at, (__m512i)at}, low = (__m512i)(at & 0x7F7F7F7F);
    NK_UNROLL
    for (int half = 0; half < 2; half++, table += 128) {
        if (extended) {
            __asm__("vpermi2b %2, %1, %0"
                    : "+v"(halves[half])
                    : "v"(_mm512_loadu_si512(table)), "v"(_mm512_loadu_si512(table + 64)));
            continue;
        }
        NK_UNROLL
        for (int i = 0; i < 128; i += 16)
            halves[half] = _mm512_mask_shuffle_epi8(
                halves[half], _mm512_cmpge_epu8_mask(low, _mm512_set1_epi8((char)i)),
                _mm512_broadcast_i32x4(_mm_loadu_si128((const void *)(table + i))), low);
    }
    return (vi)_mm512_mask_blend_epi8(_mm512_movepi8_mask((__m512i)at), halves[0], halves[1]);
}

#endif
