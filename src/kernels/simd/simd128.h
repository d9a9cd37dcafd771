/* The vector layer for WebAssembly SIMD. simd/generic.h documents each function. */
#ifndef NK_SIMD_H
#define NK_SIMD_H

#include "kernels/inline.h"

#include <wasm_simd128.h>

#pragma clang attribute push(__attribute__((target("simd128"))), apply_to = function)
#define NK_SIMD_END _Pragma("clang attribute pop")

#define NK_LANES 4
/* What V8 on x86-64 can hold without spilling. */
#define NK_REGISTERS 12

#include "kernels/simd/operators.h"

NK_INLINE vf vf_load_n(const float *p, int n) {
    if (n == 4) return vf_load(p);
    if (n == 1) return (vf)wasm_v128_load32_zero(p);
    const vi two = wasm_v128_load64_zero(p);
    return (vf)(n == 2 ? two : wasm_v128_load32_lane(p + 2, two, 2));
}

NK_INLINE void vf_store_n(float *p, vf a, int n) {
    if (n == 4) {
        vf_store(p, a);
        return;
    }
    p[0] = a[0];
    if (n > 1) p[1] = a[1];
    if (n > 2) p[2] = a[2];
}

NK_INLINE vf vf_fma(vf a, vf b, vf c) { return vf_add(vf_mul(a, b), c); }
NK_INLINE vf vf_sqrt(vf a) { return (vf)wasm_f32x4_sqrt((vi)a); }
NK_INLINE vf vf_abs(vf a) { return (vf)wasm_f32x4_abs((vi)a); }
NK_INLINE vf vf_at_least(vf a, vf low) { return (vf)wasm_f32x4_pmax((vi)a, (vi)low); }
NK_INLINE vf vf_at_most(vf a, vf high) { return (vf)wasm_f32x4_pmin((vi)a, (vi)high); }
NK_INLINE vf vf_round(vf a) { return (vf)wasm_f32x4_nearest((vi)a); }
NK_INLINE vf vf_floor(vf a) { return (vf)wasm_f32x4_floor((vi)a); }
NK_INLINE bool vf_any(vmask m) { return wasm_v128_any_true(m); }

/* A swizzle gives zero for an index from 16. */
NK_INLINE vf vf_pick(vf a, vf b, vf at) {
    const vi bytes = (wasm_i32x4_trunc_sat_f32x4((vi)at) & 7) * 0x04040404 + 0x03020100;
    return (vf)(wasm_i8x16_swizzle((vi)a, bytes) | wasm_i8x16_swizzle((vi)b, bytes ^ 0x10101010));
}

NK_INLINE void vf_zip(vf a, vf b, vf *low, vf *high) {
    *low = __builtin_shufflevector(a, b, 0, 4, 1, 5);
    *high = __builtin_shufflevector(a, b, 2, 6, 3, 7);
}

NK_INLINE vi vi_min(vi a, vi b) { return wasm_i32x4_min(a, b); }
NK_INLINE vi vi_max(vi a, vi b) { return wasm_i32x4_max(a, b); }

/* The sum holds the whole number in its low bits. Engines take far longer over a conversion. */
NK_INLINE vi vi_from_float(vf a) {
    return (vi)vf_add(vf_at_least(vf_set(-0x1p22f), a), vf_set(0x1.8p23f)) - (vi)vf_set(0x1.8p23f);
}

NK_INLINE vi vi_fixed_product(vi a, vi m) {
    const vi half = wasm_i64x2_splat(1 << 30);
    const vi low = wasm_i64x2_add(wasm_i64x2_extmul_low_i32x4(a, m), half),
             high = wasm_i64x2_add(wasm_i64x2_extmul_high_i32x4(a, m), half);
    return __builtin_shufflevector(wasm_i64x2_shl(low, 1), wasm_i64x2_shl(high, 1), 1, 3, 5, 7);
}

/* No instruction shifts each lane by its own count, so the last shift is a product as well. */
typedef struct NkTwice {
    vi multiplier, power;
} NkTwice;

NK_INLINE NkTwice vi_twice(vi m, vi right) { return (NkTwice){m, (vi)(0x80000000u >> (vu)right)}; }
NK_INLINE vi vi_round_twice(vi a, const NkTwice *by) {
    return vi_fixed_product(vi_fixed_product(a, by->multiplier), by->power);
}

#define NK_SIGNED_DOTS 0

/* A part is the even bytes or the odd ones, in 16 bits. */
#define NK_DOT_PARTS 2
#define NK_DOT_REGISTERS(vectors) (2 * (vectors))
typedef vi vq;

NK_INLINE vq vq_signed(vi a, const int part) {
    return wasm_i16x8_shr(part ? a : wasm_i16x8_shl(a, 8), 8);
}
NK_INLINE vq vq_unsigned(vi a, const int part) {
    return part ? wasm_u16x8_shr(a, 8) : a & 0x00FF00FF;
}
NK_INLINE vq vq_weights(const void *p, const int part) { return vq_signed(vi_load(p), part); }
NK_INLINE vq vq_repeat(const void *p, const int part) {
    return vq_unsigned(wasm_v128_load32_splat(p), part);
}
NK_INLINE vi vq_dot(vi sum, vq a, vq b) { return wasm_i32x4_add(sum, wasm_i32x4_dot_i16x8(a, b)); }

NK_INLINE vi vi_dot(vi sum, vi a, vi b, const bool extended) {
    sum = vq_dot(sum, vq_unsigned(a, 0), vq_signed(b, 0));
    return (void)extended, vq_dot(sum, vq_unsigned(a, 1), vq_signed(b, 1));
}

NK_INLINE vi vi_widen(const uint8_t *p) {
    return wasm_u32x4_extend_low_u16x8(wasm_u16x8_extend_low_u8x16(wasm_v128_load32_zero(p)));
}

NK_INLINE vi vi_load_halves(const uint16_t *p) { return wasm_u32x4_load16x4(p); }
NK_INLINE void vi_store_halves(uint16_t *p, vi a) {
    wasm_v128_store64_lane(p, wasm_u16x8_narrow_i32x4(a, a), 0);
}

NK_INLINE vi vb_narrow(const vi *four, int offset) {
    vi low = wasm_i16x8_narrow_i32x4(four[0], four[1]),
       high = wasm_i16x8_narrow_i32x4(four[2], four[3]);
    if (!__builtin_constant_p(offset) || offset) {
        low = wasm_i16x8_add_sat(low, wasm_i16x8_splat((int16_t)offset));
        high = wasm_i16x8_add_sat(high, wasm_i16x8_splat((int16_t)offset));
    }
    return wasm_u8x16_narrow_i16x8(low, high);
}

NK_INLINE vi vb_min(vi a, vi b) { return wasm_u8x16_min(a, b); }
NK_INLINE vi vb_max(vi a, vi b) { return wasm_u8x16_max(a, b); }

/* Two rounds of zips, each of the first vector with the third and the second with the last. */
NK_INLINE void vb_interleave(vi *four) {
    NK_UNROLL
    for (int round = 0; round < 2; round++) {
        const vi old[] = {four[0], four[1], four[2], four[3]};
        NK_UNROLL
        for (int i = 0; i < 2; i++) {
            four[2 * i] = wasm_i8x16_shuffle(old[i], old[i + 2], 0, 16, 1, 17, 2, 18, 3, 19, 4, 20,
                                             5, 21, 6, 22, 7, 23);
            four[2 * i + 1] = wasm_i8x16_shuffle(old[i], old[i + 2], 8, 24, 9, 25, 10, 26, 11, 27,
                                                 12, 28, 13, 29, 14, 30, 15, 31);
        }
    }
}

NK_INLINE vi vb_look_up(const uint8_t *table, vi at, const bool extended) {
    vi found = {0};
    NK_UNROLL
    for (int i = 0; i < 256; i += 16, at = wasm_i8x16_sub(at, wasm_i8x16_splat(16)))
        found |= wasm_i8x16_swizzle(vi_load(table + i), at);
    return (void)extended, found;
}

#include "kernels/simd/bits.h"
#include "kernels/simd/soft_halves.h"

#endif
