/* The vector layer for RISC-V V. simd/generic.h documents each function.
 *
 * Kernels keep vectors in arrays, which the sizeless types of the intrinsics do not allow. So these
 * are GNU C vectors of 8 lanes, which Clang holds in pairs of registers, and which are right for
 * any VLEN from 128. What only an intrinsic can do reaches them through memory. */
#ifndef NK_SIMD_H
#define NK_SIMD_H

#include "kernels/inline.h"

#pragma clang attribute push(__attribute__((target("arch=+v"))), apply_to = function)
#define NK_SIMD_END _Pragma("clang attribute pop")

#include <riscv_vector.h>

#define NK_LANES 8
#define NK_REGISTERS 16
/* An address has no index, but may have a constant offset. */
#define NK_STEPS_AT_ONCE 4

#include "kernels/simd/operators.h"

typedef uint8_t NkLaneBytes __attribute__((vector_size(8), aligned(1), may_alias));
typedef uint16_t NkLaneHalves __attribute__((vector_size(16), aligned(2), may_alias));
typedef int64_t NkLaneWords __attribute__((vector_size(64)));
typedef uint8_t NkAllBytes __attribute__((vector_size(32)));

NK_INLINE void nk_copy_lanes(void *to, const void *from, size_t bytes) {
    __riscv_vse8((uint8_t *)to, __riscv_vle8_v_u8m2(from, bytes), bytes);
}

#define NK_MASKS_BYTES 1
NK_INLINE vi vb_load_some(const void *p, ptrdiff_t n) {
    if (n == sizeof(vi)) return vi_load(p);
    vi a = {0};
    nk_copy_lanes(&a, p, (size_t)n);
    return a;
}

NK_INLINE void vb_store_some(void *p, vi a, ptrdiff_t n) {
    if (n == sizeof(vi)) {
        vi_store(p, a);
        return;
    }
    const vi copy = a;
    nk_copy_lanes(p, &copy, (size_t)n);
}

NK_INLINE vf vf_load_n(const float *p, int n) {
    return n == NK_LANES ? vf_load(p) : (vf)vb_load_some(p, 4 * n);
}

NK_INLINE void vf_store_n(float *p, vf a, int n) {
    if (n == NK_LANES)
        vf_store(p, a);
    else
        vb_store_some(p, (vi)a, 4 * n);
}

NK_INLINE vf vf_fma(vf a, vf b, vf c) { return __builtin_elementwise_fma(a, b, c); }
NK_INLINE vf vf_sqrt(vf a) { return __builtin_elementwise_sqrt(a); }
NK_INLINE vf vf_abs(vf a) { return __builtin_elementwise_abs(a); }
NK_INLINE vf vf_at_least(vf a, vf low) { return vf_select(a < low, low, a); }
NK_INLINE vf vf_at_most(vf a, vf high) { return vf_select(high < a, high, a); }
NK_INLINE vf vf_round(vf a) { return __builtin_elementwise_rint(a); }
NK_INLINE vf vf_floor(vf a) { return __builtin_elementwise_floor(a); }
NK_INLINE bool vf_any(vmask m) { return __builtin_reduce_or(m); }

/* QEMU 7 stops at the vector form of this conversion, so the compiler must not make a loop use it.
 */
#define NK_TRUNCATES 1
NK_INLINE int32_t nk_whole_part(float x) {
    int32_t whole = (int32_t)x;
    NK_OPAQUE(whole);
    return whole;
}

/* The sum holds the whole number in its low bits. */
NK_INLINE vi vi_from_float(vf a) {
    const vf sum = vf_add(__builtin_elementwise_max(a, vf_set(-0x1p22f)), vf_set(0x1.8p23f));
    return (vi)sum - (vi)vf_set(0x1.8p23f);
}

NK_INLINE vf vf_pick(vf a, vf b, vf at) {
    const vf both[] = {a, b};
    const vu offsets = (vu)(vi_from_float(at) & 15) << 2;
    vf picked;
    const vuint32m2_t held = __riscv_vle32_v_u32m2((const uint32_t *)&offsets, NK_LANES);
    __riscv_vse32((float *)&picked, __riscv_vluxei32((const float *)both, held, NK_LANES),
                  NK_LANES);
    return picked;
}

NK_INLINE void vf_zip(vf a, vf b, vf *low, vf *high) {
    *low = __builtin_shufflevector(a, b, 0, 8, 1, 9, 2, 10, 3, 11);
    *high = __builtin_shufflevector(a, b, 4, 12, 5, 13, 6, 14, 7, 15);
}

NK_INLINE vi vi_min(vi a, vi b) { return __builtin_elementwise_min(a, b); }
NK_INLINE vi vi_max(vi a, vi b) { return __builtin_elementwise_max(a, b); }

NK_INLINE vi vi_fixed_product(vi a, vi m) {
    const NkLaneWords product =
        __builtin_convertvector(a, NkLaneWords) * __builtin_convertvector(m, NkLaneWords);
    return __builtin_convertvector((product + (1 << 30)) >> 31, vi);
}

typedef struct NkTwice {
    vi multiplier, count;
} NkTwice;

NK_INLINE NkTwice vi_twice(vi m, vi right) { return (NkTwice){m, right - 1}; }
NK_INLINE vi vi_round_twice(vi a, const NkTwice *by) {
    return (vi)((vu)(vi_fixed_product(a, by->multiplier) >> by->count) + 1) >> 1;
}

NK_INLINE vi vi_signed_byte(vi quads, const int i) { return (vi)((vu)quads << (24 - 8 * i)) >> 24; }

#define NK_SIGNED_DOTS 0
NK_INLINE vi vi_dot(vi sum, vi a, vi b, const bool extended) {
    vu total = (vu)sum;
    NK_UNROLL
    for (int i = 0; i < 4; i++) total += ((vu)a >> 8 * i & 255) * (vu)vi_signed_byte(b, i);
    return (void)extended, (vi)total;
}

/* A part is one byte of each quad, and an input multiplies straight from its scalar register. */
#define NK_DOT_PARTS 4
#define NK_DOT_REGISTERS(vectors) (2 * (vectors) + 1)
typedef vi vq;

NK_INLINE vq vq_weights(const void *p, const int part) {
    return vi_signed_byte((vi)vf_load(p), part);
}
NK_INLINE vq vq_repeat(const void *p, const int part) {
    return (vi){0} + ((const uint8_t *)p)[part];
}
NK_INLINE vi vq_dot(vi sum, vq a, vq b) { return (vi)((vu)sum + (vu)(a * b)); }

NK_INLINE vi vi_widen(const uint8_t *p) {
    return __builtin_convertvector(*(const NkLaneBytes *)p, vi);
}

NK_INLINE vi vi_widen_some(const uint8_t *p, int n) {
    if (n == NK_LANES) return vi_widen(p);
    uint8_t bytes[NK_LANES] = {0};
    nk_copy_lanes(bytes, p, (size_t)n);
    return vi_widen(bytes);
}

NK_INLINE vi vi_load_halves(const uint16_t *p) {
    return __builtin_convertvector(*(const NkLaneHalves *)p, vi);
}
NK_INLINE void vi_store_halves(uint16_t *p, vi a) {
    *(NkLaneHalves *)p = __builtin_convertvector(a, NkLaneHalves);
}

#define NK_FIRST_16 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15
#define NK_FIRST_32 NK_FIRST_16, 16, 17, 18, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29, 30, 31

NK_INLINE vi vb_narrow(const vi *four, int offset) {
    typedef int32_t Sums __attribute__((vector_size(128)));
    typedef int16_t Halves __attribute__((vector_size(64)));
    Sums all = __builtin_shufflevector(__builtin_shufflevector(four[0], four[1], NK_FIRST_16),
                                       __builtin_shufflevector(four[2], four[3], NK_FIRST_16),
                                       NK_FIRST_32);
    all = __builtin_elementwise_max(all, (Sums){0} + INT16_MIN);
    Halves halves =
        __builtin_convertvector(__builtin_elementwise_min(all, (Sums){0} + INT16_MAX), Halves);
    halves = __builtin_elementwise_add_sat(halves, (Halves){0} + (int16_t)offset);
    halves = __builtin_elementwise_max(halves, (Halves){0});
    return (vi) __builtin_convertvector(__builtin_elementwise_min(halves, (Halves){0} + 255),
                                        NkAllBytes);
}

NK_INLINE vi vb_min(vi a, vi b) {
    return (vi)__builtin_elementwise_min((NkAllBytes)a, (NkAllBytes)b);
}
NK_INLINE vi vb_max(vi a, vi b) {
    return (vi)__builtin_elementwise_max((NkAllBytes)a, (NkAllBytes)b);
}

NK_INLINE vuint8m2_t vb_sizeless(const vi *a) {
    return __riscv_vle8_v_u8m2((const uint8_t *)a, sizeof *a);
}

NK_INLINE void vb_interleave(vi *four) {
    const vuint8m2x4_t streams = __riscv_vcreate_v_u8m2x4(
        vb_sizeless(four), vb_sizeless(four + 1), vb_sizeless(four + 2), vb_sizeless(four + 3));
    __riscv_vsseg4e8((uint8_t *)four, streams, sizeof(vi));
}

NK_INLINE vi vb_look_up(const uint8_t *table, vi at, const bool extended) {
    __riscv_vse8((uint8_t *)&at, __riscv_vluxei8(table, vb_sizeless(&at), sizeof at), sizeof at);
    return (void)extended, at;
}

#include "kernels/simd/bits.h"
#include "kernels/simd/soft_halves.h"

#endif
