/* The parts of a vector layer that only take floats apart or put them together, in GNU C vectors.
 * A layer includes this after its types and its arithmetic. */
#ifndef NK_SIMD_BITS_H
#define NK_SIMD_BITS_H

NK_INLINE vf vf_load_bf16(const uint16_t *p, const int half) {
    vu pairs = (vu)vi_load(p);
    return (vf)(half ? pairs & 0xFFFF0000 : pairs << 16);
}

NK_INLINE vf vf_load_field(const uint32_t *p, int shift, int32_t mask) {
    return vi_to_float((vi)((vu)vi_load(p) >> shift) & mask);
}

NK_INLINE vf vf_power_of_two(vi n) { return (vf)((vu)(n + 127) << 23); }

NK_INLINE vf vf_scale(vf a, vf n) {
    vi whole = vi_from_float(n), half = whole >> 1;
    return vf_mul(vf_mul(a, vf_power_of_two(half)), vf_power_of_two(whole - half));
}

NK_INLINE vf vf_exponent(vf a) { return vi_to_float((vi)((vu)a >> 23) - 127); }

#endif
