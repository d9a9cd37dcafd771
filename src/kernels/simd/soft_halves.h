/* Float16 for a vector layer that has no instructions for it, in GNU C vectors. The steps are those
 * of narrow.h, and none makes a denormal number, which the CPU might flush. */
#ifndef NK_SIMD_SOFT_HALVES_H
#define NK_SIMD_SOFT_HALVES_H

#define NK_F16_REGISTERS 6

NK_INLINE vi vi_select(vi mask, vi a, vi b) { return (mask & a) | (~mask & b); }

/* With the least exponent, the first reading is 2^-15 + x / 2, and only then is x the smaller. */
NK_INLINE vf vf_load_f16(const uint16_t *p) {
    const vi bits = vi_load_halves(p), size = (bits & 0x7FFF) << 13;
    const vi normal = size + (112 << 23);
    const vf subnormal = vf_sub(vf_add((vf)normal, (vf)normal), vf_set(0x1p-14f));
    const vu infinite = (vu)(size >= 31 << 23) >> 24 << 23;
    return (vf)((vu)vi_min(normal, (vi)subnormal) | infinite | (vu)bits >> 15 << 31);
}

NK_INLINE void vf_store_f16(uint16_t *p, vf a) {
    const vi size = (vi)a & 0x7FFFFFFF;
    const vi normal = (size - (112 << 23) + 0xFFF + (size >> 13 & 1)) >> 13;
    vi bits = vi_select(size < 0x38800000, (vi)vf_add((vf)size, vf_set(0.5f)) & 0x7FF, normal);
    bits = vi_select(size >= 0x477FF000, 0x7C00 | ((size > 0x7F800000) & 0x200), bits);
    vi_store_halves(p, bits | ((vi)a >> 16 & 0x8000));
}

#endif
