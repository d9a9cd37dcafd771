/* The vector layer for Armv7 NEON. simd/generic.h documents each function. It takes nothing that
 * came after the Cortex-A8, so no fused multiply-add and no float16. */
#ifndef NK_SIMD_H
#define NK_SIMD_H

#include "kernels/inline.h"

#ifndef __ARM_NEON
#pragma GCC target("fpu=neon")
#endif

#include "kernels/simd/neon_common.h"

#define NK_REGISTERS 16

NK_INLINE vf vf_fma(vf a, vf b, vf c) { return vmlaq_f32(c, a, b); }

/* NEON only estimates these, so they go through the scalar unit. */
NK_INLINE vf vf_div(vf a, vf b) { return a / b; }
NK_INLINE vf vf_sqrt(vf a) { return (vf){sqrtf(a[0]), sqrtf(a[1]), sqrtf(a[2]), sqrtf(a[3])}; }

/* GCC's intrinsic compares a lane at a time, because NEON takes denormal numbers for zero. */
NK_INLINE vmask vf_less(vf a, vf b) {
    vmask less;
    __asm__("vcgt.f32 %q0, %q1, %q2" : "=w"(less) : "w"(b), "w"(a));
    return less;
}

/* A sum of 2^23 or more has no room for a fraction. */
NK_INLINE vf vf_round(vf a) {
    const vf large = vf_set(0x1p23f), size = vf_sub(vf_add(vf_abs(a), large), large);
    return vbslq_f32(vcaltq_f32(a, large) >> 1, size, a);
}

NK_INLINE vf vf_floor(vf a) {
    const vf nearest = vf_round(a);
    return vf_sub(nearest, (vf)(vf_less(a, nearest) & (vu)vf_set(1)));
}

NK_INLINE bool vf_any(vmask m) { return (uint64_t)vmovn_u32(m); }

NK_INLINE vf vf_pick(vf a, vf b, vf at) {
    const uint8x16_t bytes = vb_picked(at), x = (uint8x16_t)a, y = (uint8x16_t)b;
    const uint8x8x4_t table = {{vget_low_u8(x), vget_high_u8(x), vget_low_u8(y), vget_high_u8(y)}};
    return (vf)vcombine_u8(vtbl4_u8(table, vget_low_u8(bytes)),
                           vtbl4_u8(table, vget_high_u8(bytes)));
}

/* The sum holds the whole number in its low bits. */
NK_INLINE vi vi_from_float(vf a) {
    return vqsubq_s32((vi)vf_add(a, vf_set(0x1.8p23f)), (vi)vf_set(0x1.8p23f));
}

NK_INLINE vi vi_load_halves(const uint16_t *p) { return (vi)vmovl_u16(vld1_u16(p)); }
NK_INLINE void vi_store_halves(uint16_t *p, vi a) { vst1_u16(p, vmovn_u32((vu)a)); }

NK_INLINE vi vi_dot(vi sum, vi a, vi b, const bool extended) {
    return (void)extended, vq_dot(sum, vq_of(a), vq_of(b));
}

/* Each load spreads 32 entries over four registers, so that their position is a rotation of the
 * five low bits of the level. */
NK_INLINE vi vb_look_up(const uint8_t *table, vi at, const bool extended) {
    const uint8x16_t levels = (uint8x16_t)at;
    uint8x16_t left = (levels & 0xE0) | (levels & 3) << 3 | (levels >> 2 & 7);
    uint8x8_t low = vdup_n_u8(0), high = low;
    NK_UNROLL
    for (int i = 0; i < 256; i += 32, left -= 32) {
        const uint8x8x4_t part = vld4_u8(table + i);
        low = vtbx4_u8(low, part, vget_low_u8(left));
        high = vtbx4_u8(high, part, vget_high_u8(left));
    }
    return (void)extended, (vi)vcombine_u8(low, high);
}

#include "kernels/simd/bits.h"
#include "kernels/simd/soft_halves.h"

#endif
