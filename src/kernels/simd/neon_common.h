/* The part of the vector layer that Armv7 and AArch64 share. */
#ifndef NK_SIMD_NEON_COMMON_H
#define NK_SIMD_NEON_COMMON_H

#include "kernels/inline.h"

/* Before it has chosen registers, GCC moves so many loads ahead that tiles spill their sums. */
#ifndef __clang__
#pragma GCC optimize("no-schedule-insns")
#endif

#include <arm_neon.h>

#define NK_SIMD_END
#define NK_LANES 4

typedef float32x4_t vf;
typedef uint32x4_t vmask;
typedef int32x4_t vi;
typedef uint32x4_t vu;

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

NK_INLINE vf vf_held(vf a) {
    __asm__("" : "+w"(a));
    return a;
}

NK_INLINE vf vf_add(vf a, vf b) { return vaddq_f32(a, b); }
NK_INLINE vf vf_sub(vf a, vf b) { return vsubq_f32(a, b); }
NK_INLINE vf vf_mul(vf a, vf b) { return vmulq_f32(a, b); }
NK_INLINE vf vf_abs(vf a) { return vabsq_f32(a); }
NK_INLINE vf vf_at_least(vf a, vf low) { return vmaxq_f32(a, low); }
NK_INLINE vf vf_at_most(vf a, vf high) { return vminq_f32(a, high); }
NK_INLINE vmask vf_equal(vf a, vf b) { return vceqq_f32(a, b); }
NK_INLINE vf vf_select(vmask m, vf a, vf b) { return vbslq_f32(m, a, b); }

NK_INLINE void vf_zip(vf a, vf b, vf *low, vf *high) {
    float32x4x2_t both = vzipq_f32(a, b);
    *low = both.val[0], *high = both.val[1];
}

/* The byte of two vectors that each byte of vf_pick's result takes. */
NK_INLINE uint8x16_t vb_picked(vf at) {
    return (uint8x16_t)((vcvtq_u32_f32(at) & 7) * 0x04040404 + 0x03020100);
}

#define NK_MOVES_BYTES 1
NK_INLINE vi vi_load(const void *p) { return (vi)vld1q_u8(p); }
NK_INLINE void vi_store(void *p, vi a) { vst1q_u8(p, (uint8x16_t)a); }

NK_INLINE vi vi_min(vi a, vi b) { return vminq_s32(a, b); }
NK_INLINE vi vi_max(vi a, vi b) { return vmaxq_s32(a, b); }
NK_INLINE vf vi_to_float(vi a) { return vcvtq_f32_s32(a); }
NK_INLINE vi vi_fixed_product(vi a, vi m) { return vqrdmulhq_s32(a, m); }

typedef struct NkTwice {
    vi multiplier, count;
} NkTwice;

NK_INLINE NkTwice vi_twice(vi m, vi right) { return (NkTwice){m, -right}; }
NK_INLINE vi vi_round_twice(vi a, const NkTwice *by) {
    return vrshlq_s32(vqrdmulhq_s32(a, by->multiplier), by->count);
}

#define NK_SIGNED_DOTS 1

/* The first two bytes of four quads, and the last two. Loads take them apart for nothing. */
#define NK_DOT_PARTS 1
#define NK_DOT_REGISTERS(vectors) (NK_REGISTERS > 16 ? 2 * (vectors) + 3 : (vectors) + 3)
typedef int16x4x2_t vq;

NK_INLINE vq vq_weights(const void *p, const int part) { return (void)part, vld2_s16(p); }
NK_INLINE vq vq_repeat(const void *p, const int part) { return (void)part, vld2_dup_s16(p); }

/* Two products of bytes can overflow 16 bits, so they only meet in 32. */
NK_INLINE vi vq_dot(vi sum, vq a, vq b) {
    sum = vpadalq_s16(sum, vmull_s8((int8x8_t)a.val[0], (int8x8_t)b.val[0]));
    return vpadalq_s16(sum, vmull_s8((int8x8_t)a.val[1], (int8x8_t)b.val[1]));
}

NK_INLINE vq vq_of(vi quads) { return (vq){{vmovn_s32(quads), vshrn_n_s32(quads, 16)}}; }

NK_INLINE vi vi_widen(const uint8_t *p) {
    uint32_t bytes;
    memcpy(&bytes, p, sizeof bytes);
    return (vi)vmovl_u16(vget_low_u16(vmovl_u8((uint8x8_t)vdup_n_u32(bytes))));
}

NK_INLINE vi vb_narrow(const vi *four, int offset) {
    int16x8_t low = vcombine_s16(vqmovn_s32(four[0]), vqmovn_s32(four[1])),
              high = vcombine_s16(vqmovn_s32(four[2]), vqmovn_s32(four[3]));
    if (!__builtin_constant_p(offset) || offset) {
        low = vqaddq_s16(low, vdupq_n_s16((int16_t)offset));
        high = vqaddq_s16(high, vdupq_n_s16((int16_t)offset));
    }
    return (vi)vcombine_u8(vqmovun_s16(low), vqmovun_s16(high));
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

#endif
