/* The vector layer for Helium with floating point. simd/generic.h documents each function. Only
 * generated C has it, for the layers that cores/helium.h does not serve. */
#ifndef NK_SIMD_H
#define NK_SIMD_H

#include "kernels/inline.h"

#if !(__ARM_FEATURE_MVE & 2)
#error "this code needs Helium with floating point: build it with -mcpu=cortex-m55 -mfloat-abi=hard"
#endif
#include <arm_mve.h>

#define NK_SIMD_END
#define NK_LANES 4
/* Eight, and a product takes its scalar from a general register. */
#define NK_REGISTERS 9

typedef float32x4_t vf;
typedef mve_pred16_t vmask;
typedef int32x4_t vi;
typedef uint32x4_t vu;

NK_INLINE vf vf_set(float x) { return vdupq_n_f32(x); }
NK_INLINE vf vf_load(const float *p) { return vldrwq_f32(p); }
NK_INLINE void vf_store(float *p, vf a) { vstrwq_f32(p, a); }

NK_INLINE vf vf_load_n(const float *p, int n) {
    return NK_IS_KNOWN(n) && n == 4 ? vf_load(p) : vldrwq_z_f32(p, vctp32q((uint32_t)n));
}

NK_INLINE void vf_store_n(float *p, vf a, int n) {
    if (NK_IS_KNOWN(n) && n == 4)
        vf_store(p, a);
    else
        vstrwq_p_f32(p, a, vctp32q((uint32_t)n));
}

/* The GNU assembler of binutils 2.40 doubles the registers' numbers in these, so they use q0. */
NK_INLINE vf vf_load_f16(const uint16_t *p) {
    register vu x __asm__("q0") = vldrhq_u32(p);
    __asm__("vcvtb.f32.f16 %q0, %q0" : "+w"(x));
    return (vf)x;
}

NK_INLINE void vf_store_f16(uint16_t *p, vf a) {
    register vu x __asm__("q0") = (vu)a;
    __asm__("vcvtb.f16.f32 %q0, %q0" : "+w"(x));
    vstrhq_u32(p, x);
}

NK_INLINE vf vf_held(vf a) { return a; }
NK_INLINE vf vf_add(vf a, vf b) { return vaddq_f32(a, b); }
NK_INLINE vf vf_sub(vf a, vf b) { return vsubq_f32(a, b); }
NK_INLINE vf vf_mul(vf a, vf b) { return vmulq_f32(a, b); }
NK_INLINE vf vf_fma(vf a, vf b, vf c) { return vfmaq_f32(c, a, b); }
#define NK_MULTIPLIES_BY_SCALARS
NK_INLINE vf vf_fma_scalar(float a, vf b, vf c) { return vfmaq_n_f32(c, b, a); }

/* These have no vector instruction. */
NK_INLINE vf vf_div(vf a, vf b) { return (vf){a[0] / b[0], a[1] / b[1], a[2] / b[2], a[3] / b[3]}; }
NK_INLINE vf vf_sqrt(vf a) { return (vf){sqrtf(a[0]), sqrtf(a[1]), sqrtf(a[2]), sqrtf(a[3])}; }

NK_INLINE vf vf_abs(vf a) { return vabsq_f32(a); }
NK_INLINE vf vf_round(vf a) { return vrndnq_f32(a); }
NK_INLINE vf vf_floor(vf a) { return vrndmq_f32(a); }
NK_INLINE vmask vf_equal(vf a, vf b) { return vcmpeqq_f32(a, b); }
/* Helium's "less than" also holds for a NaN. */
NK_INLINE vmask vf_less(vf a, vf b) { return vcmpgtq_f32(b, a); }
NK_INLINE vf vf_select(vmask m, vf a, vf b) { return vpselq_f32(a, b, m); }
NK_INLINE vf vf_at_least(vf a, vf low) { return vf_select(vf_less(a, low), low, a); }
NK_INLINE vf vf_at_most(vf a, vf high) { return vf_select(vf_less(high, a), high, a); }
NK_INLINE bool vf_any(vmask m) { return m != 0; }

NK_INLINE vf vf_pick(vf a, vf b, vf at) {
    float both[2 * NK_LANES];
    vf_store(both, a), vf_store(both + NK_LANES, b);
    return vldrwq_gather_shifted_offset_f32(both, vcvtq_u32_f32(at) & 7);
}

NK_INLINE void vf_zip(vf a, vf b, vf *low, vf *high) {
    *low = (vf){a[0], b[0], a[1], b[1]}, *high = (vf){a[2], b[2], a[3], b[3]};
}

#define NK_MOVES_BYTES 1
NK_INLINE vi vi_load(const void *p) { return (vi)vldrbq_u8(p); }
NK_INLINE void vi_store(void *p, vi a) { vstrbq_u8(p, (uint8x16_t)a); }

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

#define NK_SIGNED_DOTS 0

/* A part is the even bytes or the odd ones, in 16 bits. */
#define NK_DOT_PARTS 2
#define NK_DOT_REGISTERS(vectors) ((vectors) + 1)
typedef int16x8_t vq;

NK_INLINE vq vq_signed(vi a, const int part) {
    return part ? vmovltq_s8((int8x16_t)a) : vmovlbq_s8((int8x16_t)a);
}
NK_INLINE vq vq_unsigned(vi a, const int part) {
    return (vq)(part ? vmovltq_u8((uint8x16_t)a) : vmovlbq_u8((uint8x16_t)a));
}
NK_INLINE vq vq_weights(const void *p, const int part) { return vq_signed(vi_load(p), part); }

NK_INLINE vq vq_repeat(const void *p, const int part) {
    int32_t quad;
    memcpy(&quad, p, sizeof quad);
    return vq_unsigned(vdupq_n_s32(quad), part);
}

NK_INLINE vi vq_dot(vi sum, vq a, vq b) {
    return vaddq_s32(vaddq_s32(sum, vmullbq_int_s16(a, b)), vmulltq_int_s16(a, b));
}

NK_INLINE vi vi_dot(vi sum, vi a, vi b, const bool extended) {
    sum = vq_dot(sum, vq_unsigned(a, 0), vq_signed(b, 0));
    return (void)extended, vq_dot(sum, vq_unsigned(a, 1), vq_signed(b, 1));
}

NK_INLINE vi vi_widen(const uint8_t *p) { return (vi)vldrbq_u32(p); }

/* Narrowing instructions interleave, and stores do not. */
NK_INLINE vi vb_narrow(const vi *four, int offset) {
    int8_t bytes[4 * NK_LANES];
    NK_UNROLL
    for (int i = 0; i < 4; i++)
        vstrbq_s32(bytes + i * NK_LANES,
                   vi_min(vi_max(vqaddq_n_s32(four[i], offset), vdupq_n_s32(0)), vdupq_n_s32(255)));
    return vi_load(bytes);
}

NK_INLINE vi vb_min(vi a, vi b) { return (vi)vminq_u8((uint8x16_t)a, (uint8x16_t)b); }
NK_INLINE vi vb_max(vi a, vi b) { return (vi)vmaxq_u8((uint8x16_t)a, (uint8x16_t)b); }

NK_INLINE void vb_interleave(vi *four) {
    uint8_t bytes[16 * NK_LANES];
    NK_UNROLL
    for (int i = 0; i < 4; i++)
        vstrbq_scatter_offset_u8(bytes + i, vidupq_n_u8(0, 4), (uint8x16_t)four[i]);
    NK_UNROLL
    for (int i = 0; i < 4; i++) four[i] = vi_load(bytes + 4 * NK_LANES * i);
}

NK_INLINE vi vb_look_up(const uint8_t *table, vi at, const bool extended) {
    return (void)extended, (vi)vldrbq_gather_offset_u8(table, (uint8x16_t)at);
}

#include "kernels/simd/bits.h"

#endif
