/* The vector layer for AArch64 NEON. simd/generic.h documents each function. */
#ifndef NK_SIMD_H
#define NK_SIMD_H

#include "kernels/inline.h"

#include <arm_neon.h>
#ifdef __linux__
#include <sys/auxv.h>
#endif

#define NK_SIMD_END
#define NK_LANES 4
#define NK_REGISTERS 32

typedef float32x4_t vf;
typedef uint32x4_t vmask;

NK_INLINE vf vf_set(float x) { return vdupq_n_f32(x); }
NK_INLINE vf vf_load(const float *p) { return vld1q_f32(p); }
NK_INLINE void vf_store(float *p, vf a) { vst1q_f32(p, a); }

NK_INLINE vf vf_load_n(const float *p, int n) {
    if (n == 4) return vf_load(p);
    vf a = vld1q_lane_f32(p, vf_set(0), 0);
    if (n > 1) a = vld1q_lane_f32(p + 1, a, 1);
    return n > 2 ? vld1q_lane_f32(p + 2, a, 2) : a;
}

NK_INLINE void vf_store_n(float *p, vf a, int n) {
    if (n == 4) {
        vf_store(p, a);
        return;
    }
    vst1q_lane_f32(p, a, 0);
    if (n > 1) vst1q_lane_f32(p + 1, a, 1);
    if (n > 2) vst1q_lane_f32(p + 2, a, 2);
}

NK_INLINE vf vf_load_f16(const uint16_t *p) {
    return vcvt_f32_f16(vreinterpret_f16_u16(vld1_u16(p)));
}

NK_INLINE void vf_store_f16(uint16_t *p, vf a) {
    vst1_u16(p, vreinterpret_u16_f16(vcvt_f16_f32(a)));
}

NK_INLINE vf vf_load_bf16(const uint16_t *p, const int half) {
    uint32x4_t pairs = vreinterpretq_u32_u16(vld1q_u16(p));
    return vreinterpretq_f32_u32(half ? vandq_u32(pairs, vdupq_n_u32(0xFFFF0000))
                                      : vshlq_n_u32(pairs, 16));
}

NK_INLINE vf vf_load_field(const uint32_t *p, int shift, int32_t mask) {
    return vcvtq_f32_u32(vandq_u32(vld1q_u32(p) >> shift, vdupq_n_u32((uint32_t)mask)));
}

NK_INLINE vf vf_held(vf a) {
    __asm__("" : "+w"(a));
    return a;
}

NK_INLINE vf vf_add(vf a, vf b) { return vaddq_f32(a, b); }
NK_INLINE vf vf_sub(vf a, vf b) { return vsubq_f32(a, b); }
NK_INLINE vf vf_mul(vf a, vf b) { return vmulq_f32(a, b); }
NK_INLINE vf vf_div(vf a, vf b) { return vdivq_f32(a, b); }
NK_INLINE vf vf_fma(vf a, vf b, vf c) { return vfmaq_f32(c, a, b); }
NK_INLINE vf vf_sqrt(vf a) { return vsqrtq_f32(a); }
NK_INLINE vf vf_abs(vf a) { return vabsq_f32(a); }
NK_INLINE vf vf_at_least(vf a, vf low) { return vmaxq_f32(a, low); }
NK_INLINE vf vf_at_most(vf a, vf high) { return vminq_f32(a, high); }
NK_INLINE vf vf_round(vf a) { return vrndnq_f32(a); }
NK_INLINE vf vf_floor(vf a) { return vrndmq_f32(a); }
NK_INLINE vmask vf_equal(vf a, vf b) { return vceqq_f32(a, b); }
NK_INLINE vmask vf_less(vf a, vf b) { return vcltq_f32(a, b); }
NK_INLINE vf vf_select(vmask m, vf a, vf b) { return vbslq_f32(m, a, b); }

NK_INLINE vf vf_power_of_two(int32x4_t n) {
    return vreinterpretq_f32_s32(vshlq_n_s32(vaddq_s32(n, vdupq_n_s32(127)), 23));
}

NK_INLINE vf vf_scale(vf a, vf n) {
    int32x4_t whole = vcvtq_s32_f32(n), half = vshrq_n_s32(whole, 1);
    return vf_mul(vf_mul(a, vf_power_of_two(half)), vf_power_of_two(vsubq_s32(whole, half)));
}

NK_INLINE vf vf_exponent(vf a) {
    return vf_sub(vcvtq_f32_u32(vshrq_n_u32(vreinterpretq_u32_f32(a), 23)), vf_set(127));
}

NK_INLINE bool vf_any(vmask m) { return vmaxvq_u32(m); }

NK_INLINE vf vf_pick(vf a, vf b, vf at) {
    uint32x4_t bytes = vmlaq_n_u32(vdupq_n_u32(0x03020100),
                                   vandq_u32(vcvtq_u32_f32(at), vdupq_n_u32(7)), 0x04040404);
    uint8x16x2_t table = {{vreinterpretq_u8_f32(a), vreinterpretq_u8_f32(b)}};
    return vreinterpretq_f32_u8(vqtbl2q_u8(table, vreinterpretq_u8_u32(bytes)));
}

NK_INLINE void vf_zip(vf a, vf b, vf *low, vf *high) {
    *low = vzip1q_f32(a, b);
    *high = vzip2q_f32(a, b);
}

typedef int32x4_t vi;
typedef uint32x4_t vu;

NK_INLINE vi vi_min(vi a, vi b) { return vminq_s32(a, b); }
NK_INLINE vi vi_max(vi a, vi b) { return vmaxq_s32(a, b); }
NK_INLINE vf vi_to_float(vi a) { return vcvtq_f32_s32(a); }
NK_INLINE vi vi_from_float(vf a) { return vcvtnq_s32_f32(a); }
NK_INLINE vi vi_fixed_product(vi a, vi m) { return vqrdmulhq_s32(a, m); }

typedef struct NkTwice {
    vi multiplier, count;
} NkTwice;

NK_INLINE NkTwice vi_twice(vi m, vi right) { return (NkTwice){m, -right}; }
NK_INLINE vi vi_round_twice(vi a, const NkTwice *by) {
    return vrshlq_s32(vqrdmulhq_s32(a, by->multiplier), by->count);
}

#define NK_SIGNED_DOTS 1
#ifdef __ARM_FEATURE_DOTPROD
#define NK_HAS_DOTS() true
#elif defined(__linux__)
#define NK_HAS_DOTS() (getauxval(AT_HWCAP) >> 20 & 1)
#endif
#ifdef __ARM_FEATURE_MATMUL_INT8
#define NK_HAS_MATRICES() true
#elif defined(__linux__)
#define NK_HAS_MATRICES() (getauxval(AT_HWCAP2) >> 13 & 1)
#endif

/* Assemblers only know an extension that the whole file is built for, so these are numbers. */
#define NK_ENCODE(opcode)                                                                          \
    ".irp "                                                                                        \
    "n,0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15,16,17,18,19,20,21,22,23,24,25,26,27,28,29,30,31\n"    \
    ".set .Lnk_v\\n, \\n\n.endr\n.inst " #opcode " | .Lnk_%0 | (.Lnk_%1 << 5) | (.Lnk_%2 << 16)"

NK_INLINE vi vi_dot(vi sum, vi a, vi b, const bool extended) {
    if (extended) {
        __asm__(NK_ENCODE(0x4E809400) : "+w"(sum) : "w"(a), "w"(b)); // sdot
        return sum;
    }
    int8x16_t x = (int8x16_t)a, y = (int8x16_t)b;
    return (vi)((vu)sum + (vu)vpaddq_s32(vpaddlq_s16(vmull_s8(vget_low_s8(x), vget_low_s8(y))),
                                         vpaddlq_s16(vmull_high_s8(x, y))));
}

/* Adds the product of two rows of 8 bytes by two columns of 8. */
NK_INLINE vi vi_matrix_dot(vi sums, vi rows, vi columns) {
    __asm__(NK_ENCODE(0x4E80A400) : "+w"(sums) : "w"(rows), "w"(columns)); // smmla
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

NK_INLINE vi vi_widen(const uint8_t *p) {
    uint32_t bytes;
    memcpy(&bytes, p, sizeof bytes);
    return (vi)vmovl_u16(vget_low_u16(vmovl_u8((uint8x8_t)vdup_n_u32(bytes))));
}

NK_INLINE vi vb_narrow(const vi *four, int offset) {
    int16x8_t low = vqmovn_high_s32(vqmovn_s32(four[0]), four[1]),
              high = vqmovn_high_s32(vqmovn_s32(four[2]), four[3]);
    if (!__builtin_constant_p(offset) || offset) {
        low = vqaddq_s16(low, vdupq_n_s16((int16_t)offset));
        high = vqaddq_s16(high, vdupq_n_s16((int16_t)offset));
    }
    return (vi)vqmovun_high_s16(vqmovun_s16(low), high);
}

NK_INLINE vi vb_min(vi a, vi b) { return (vi)vminq_u8((uint8x16_t)a, (uint8x16_t)b); }
NK_INLINE vi vb_max(vi a, vi b) { return (vi)vmaxq_u8((uint8x16_t)a, (uint8x16_t)b); }

NK_INLINE void vb_interleave(vi *four) {
    uint8x16x2_t ab = vzipq_u8((uint8x16_t)four[0], (uint8x16_t)four[1]),
                 cd = vzipq_u8((uint8x16_t)four[2], (uint8x16_t)four[3]);
    NK_UNROLL
    for (int i = 0; i < 4; i += 2) {
        uint16x8x2_t all = vzipq_u16((uint16x8_t)ab.val[i / 2], (uint16x8_t)cd.val[i / 2]);
        four[i] = (vi)all.val[0], four[i + 1] = (vi)all.val[1];
    }
}

NK_INLINE vi vb_look_up(const uint8_t *table, vi at, const bool extended) {
    uint8x16_t left = (uint8x16_t)at, found = left;
    NK_UNROLL
    for (int i = 0; i < 256; i += 64, left = vsubq_u8(left, vdupq_n_u8(64)))
        found = vqtbx4q_u8(found, vld1q_u8_x4(table + i), left);
    return (void)extended, (vi)found;
}

#endif
