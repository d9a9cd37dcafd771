/* The vector layer for AArch64 NEON. simd/generic.h documents each function. */
#ifndef NK_SIMD_H
#define NK_SIMD_H

#include "kernels/inline.h"

#include <arm_neon.h>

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

#endif
