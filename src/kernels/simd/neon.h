/* The vector layer for AArch64 NEON. simd/generic.h documents each function. */
#ifndef NK_SIMD_H
#define NK_SIMD_H

#include "kernels/cpu.h"
#include "kernels/narrow.h"
#include "kernels/simd/neon_common.h"

#define NK_REGISTERS 32
#define NK_BF16_REGISTERS 5

NK_INLINE vf vf_load_f16(const uint16_t *p) {
    return vcvt_f32_f16(vreinterpret_f16_u16(vld1_u16(p)));
}

NK_INLINE void vf_store_f16(uint16_t *p, vf a) {
    vst1_u16(p, vreinterpret_u16_f16(vcvt_f16_f32(a)));
}

NK_INLINE vf vf_div(vf a, vf b) { return vdivq_f32(a, b); }
NK_INLINE vf vf_fma(vf a, vf b, vf c) { return vfmaq_f32(c, a, b); }
NK_INLINE vf vf_sqrt(vf a) { return vsqrtq_f32(a); }
NK_INLINE vmask vf_less(vf a, vf b) { return vcltq_f32(a, b); }
NK_INLINE vf vf_round(vf a) { return vrndnq_f32(a); }
NK_INLINE vf vf_floor(vf a) { return vrndmq_f32(a); }

NK_INLINE bool vf_any(vmask m) { return vmaxvq_u32(m); }

NK_INLINE vf vf_pick(vf a, vf b, vf at) {
    uint8x16x2_t table = {{vreinterpretq_u8_f32(a), vreinterpretq_u8_f32(b)}};
    return vreinterpretq_f32_u8(vqtbl2q_u8(table, vb_picked(at)));
}

NK_INLINE vi vi_from_float(vf a) { return vcvtnq_s32_f32(a); }

#ifdef __ARM_FEATURE_DOTPROD
#define NK_HAS_DOTS() true
#elif defined(NK_HWCAP)
#define NK_HAS_DOTS() NK_HWCAP(AT_HWCAP, 20)
#endif
#ifdef __ARM_FEATURE_MATMUL_INT8
#define NK_HAS_MATRICES() true
#elif defined(NK_HWCAP)
#define NK_HAS_MATRICES() NK_HWCAP(AT_HWCAP2, 13)
#endif

#ifdef __ARM_FEATURE_BF16_VECTOR_ARITHMETIC
#define NK_HAS_PAIRS() true
#elif defined(NK_HWCAP)
#define NK_HAS_PAIRS() NK_HWCAP(AT_HWCAP2, 14)
#endif
#ifdef __ARM_FEATURE_FP16_FML
#define NK_HAS_HALVES() true
#elif defined(NK_HWCAP)
#define NK_HAS_HALVES() NK_HWCAP(AT_HWCAP, 23)
#endif

/* Assemblers only know an extension that the whole file is built for, so these are numbers. */
#define NK_ENCODE_TWO(opcode)                                                                      \
    ".irp "                                                                                        \
    "n,0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15,16,17,18,19,20,21,22,23,24,25,26,27,28,29,30,31\n"    \
    ".set .Lnk_v\\n, \\n\n.endr\n.inst " #opcode " | .Lnk_%0 | (.Lnk_%1 << 5)"
#define NK_ENCODE(opcode) NK_ENCODE_TWO(opcode) " | (.Lnk_%2 << 16)"

#ifdef NK_HAS_PAIRS
NK_INLINE vf vf_dot_pairs(vf a, vf b, vf c) {
    __asm__(NK_ENCODE(0x6E40FC00) : "+w"(c) : "w"(a), "w"(b)); // bfdot
    return c;
}

NK_INLINE void vf_store_bf16(uint16_t *p, vf a) {
    uint16x4_t halves;
    __asm__(NK_ENCODE_TWO(0x0EA16800) : "=w"(halves) : "w"(a)); // bfcvtn
    vst1_u16(p, halves);
}
#endif

#ifdef NK_HAS_HALVES
/* Four float16, or eight. */
NK_INLINE vi vi_halves(const uint16_t *p, const bool eight) {
    return (vi)(eight ? vld1q_u16(p) : vcombine_u16(vld1_u16(p), vdup_n_u16(0)));
}

/* Adds one of `two` float16 times the lower or upper four of `b`: fmlal or fmlal2. */
NK_INLINE vf vf_fma_halves(float two, const int half, vi b, const bool upper, vf c) {
#ifdef __clang__ // which has these registers only for whole vectors
    const vf x = __builtin_shufflevector((vf){two}, (vf){two}, 0, -1, -1, -1);
#else
    const float x = two;
#endif
    if (!upper && !half) __asm__(NK_ENCODE(0x4F800000) : "+w"(c) : "w"(b), "x"(x));
    if (!upper && half) __asm__(NK_ENCODE(0x4F900000) : "+w"(c) : "w"(b), "x"(x));
    if (upper && !half) __asm__(NK_ENCODE(0x6F808000) : "+w"(c) : "w"(b), "x"(x));
    if (upper && half) __asm__(NK_ENCODE(0x6F908000) : "+w"(c) : "w"(b), "x"(x));
    return c;
}

NK_INLINE bool vf_suits_halves(vf sizes) {
    const float largest = vmaxvq_f32(sizes);
    return largest == 0 || nk_suits_f16(largest);
}
#endif

NK_INLINE vi vi_dot(vi sum, vi a, vi b, const bool extended) {
    if (!extended) return vq_dot(sum, vq_of(a), vq_of(b));
    __asm__(NK_ENCODE(0x4E809400) : "+w"(sum) : "w"(a), "w"(b)); // sdot
    return sum;
}

/* Adds the product of two rows of 8 bytes by two columns of 8: bfmmla or smmla. */
#define NK_MULTIPLIES_MATRICES 1
NK_INLINE vi vi_matrix_dot(vi sums, vi rows, vi columns, const bool reals) {
    if (reals) __asm__(NK_ENCODE(0x6E40EC00) : "+w"(sums) : "w"(rows), "w"(columns));
    if (!reals) __asm__(NK_ENCODE(0x4E80A400) : "+w"(sums) : "w"(rows), "w"(columns));
    return sums;
}

NK_INLINE vi vi_two_rows(const uint8_t *first, const uint8_t *second) {
    return (vi)vcombine_u8(vld1_u8(first), vld1_u8(second));
}
NK_INLINE vi vi_zip(vi a, vi b, const int half) {
    return half ? vzip2q_s32(a, b) : vzip1q_s32(a, b);
}
NK_INLINE vi vi_zip_halves(vi a, vi b, const int half) {
    return (vi)(half ? vzip2q_s64((int64x2_t)a, (int64x2_t)b)
                     : vzip1q_s64((int64x2_t)a, (int64x2_t)b));
}

NK_INLINE vi vb_look_up(const uint8_t *table, vi at, const bool extended) {
    uint8x16_t left = (uint8x16_t)at, found = left;
    NK_UNROLL
    for (int i = 0; i < 256; i += 64, left = vsubq_u8(left, vdupq_n_u8(64)))
        found = vqtbx4q_u8(found, vld1q_u8_x4(table + i), left);
    return (void)extended, (vi)found;
}

#include "kernels/simd/bits.h"

#endif
