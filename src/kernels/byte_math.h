/* The integer functions that every instruction set gets from its vector layer. */
#ifndef NK_KERNELS_BYTE_MATH_H
#define NK_KERNELS_BYTE_MATH_H

#include "kernels/byte_shape.h"
#include "kernels/vector_math.h"

enum { NK_BYTES = 4 * NK_LANES };

#if defined(NK_HAS_DOTS) && NK_EXTENSIONS >= 1
#define NK_BUILDS_DOTS 1
#define nk_cpu_has_dots() NK_HAS_DOTS()
#else
#define NK_BUILDS_DOTS 0
#define nk_cpu_has_dots() false
#endif
#if defined(NK_HAS_WIDE_TABLES) && NK_EXTENSIONS >= 1
#define nk_cpu_has_wide_tables() NK_HAS_WIDE_TABLES()
#else
#define nk_cpu_has_wide_tables() false
#endif
#if defined(NK_HAS_MATRICES) && NK_EXTENSIONS >= 2
#define NK_BUILDS_MATRICES 1
#define nk_cpu_has_matrices() NK_HAS_MATRICES()
#else
#define NK_BUILDS_MATRICES 0
#define nk_cpu_has_matrices() false
#endif

NK_INLINE vi vi_set(int32_t x) { return (vi){0} + x; }
NK_INLINE vi vb_set(int level) { return vi_set((int32_t)((uint32_t)level * 0x01010101u)); }

#ifndef NK_MOVES_BYTES
NK_INLINE vi vi_load(const void *p) {
    vi a;
    memcpy(&a, p, sizeof a);
    return a;
}

NK_INLINE void vi_store(void *p, vi a) { memcpy(p, &a, sizeof a); }
#endif

/* Four bytes, in every lane. */
NK_INLINE vi vi_repeat(const void *p) {
    int32_t quad;
    memcpy(&quad, p, sizeof quad);
    return vi_set(quad);
}

/* These wrap. */
NK_INLINE vi vi_add(vi a, vi b) { return (vi)((vu)a + (vu)b); }
NK_INLINE vi vi_sub(vi a, vi b) { return (vi)((vu)a - (vu)b); }
NK_INLINE vi vi_mul(vi a, vi b) { return (vi)((vu)a * (vu)b); }
NK_INLINE vi vi_shift_left(vi a, vi count) { return (vi)((vu)a << (vu)count); }

#ifndef NK_MULTIPLIES_PAIRS
/* Adds to each lane two products of signed 16-bit numbers. */
NK_INLINE vi vi_dot_pairs(vi sum, vi a, vi b, const bool extended) {
    vi low = ((vi)((vu)a << 16) >> 16) * ((vi)((vu)b << 16) >> 16);
    return (void)extended, vi_add(vi_add(sum, low), (a >> 16) * (b >> 16));
}
#endif

NK_INLINE vf vi_as_float(vi a) {
    vf real;
    memcpy(&real, &a, sizeof real);
    return real;
}

#ifndef NK_MASKS_BYTES
/* Fewer bytes than a vector has, without a call unless size matters more. */
NK_INLINE void nk_copy_few(void *to, const void *from, ptrdiff_t n) {
    if (NK_FOR_SIZE) {
        memcpy(to, from, (size_t)n % NK_BYTES);
        return;
    }
    NK_UNROLL
    for (int size = NK_BYTES / 2; size; size /= 2)
        if (n & size) {
            memcpy(to, from, (size_t)size);
            to = (char *)to + size, from = (const char *)from + size;
        }
}

NK_INLINE vi vb_load_some(const void *p, ptrdiff_t n) {
    if (n == NK_BYTES) return vi_load(p);
    uint8_t bytes[NK_BYTES] = {0};
    nk_copy_few(bytes, p, n);
    return vi_load(bytes);
}

NK_INLINE void vb_store_some(void *p, vi a, ptrdiff_t n) {
    if (n == NK_BYTES)
        vi_store(p, a);
    else
        nk_copy_few(p, &a, n);
}

NK_INLINE vi vi_widen_some(const uint8_t *p, int n) {
    if (n == NK_LANES) return vi_widen(p);
    uint8_t bytes[NK_BYTES] = {0};
    nk_copy_few(bytes, p, n);
    return vi_widen(bytes);
}
#endif

/* These touch only the first n bytes, where 1 <= n <= NK_BYTES. The others load as zero. */
NK_INLINE vi vb_load_n(const void *p, ptrdiff_t n) {
    return NK_IS_KNOWN(n) && n == NK_BYTES ? vi_load(p) : vb_load_some(p, n);
}

NK_INLINE void vb_store_n(void *p, vi a, ptrdiff_t n) {
    if (NK_IS_KNOWN(n) && n == NK_BYTES)
        vi_store(p, a);
    else
        vb_store_some(p, a, n);
}

/* The second half goes `stride` bytes after the first. */
NK_INLINE void vb_store_apart(uint8_t *p, ptrdiff_t stride, vi a) {
    memcpy(p, &a, NK_BYTES / 2);
    memcpy(p + stride, (const char *)&a + NK_BYTES / 2, NK_BYTES / 2);
}

NK_INLINE vi vi_widen_n(const uint8_t *p, int n) {
    return NK_IS_KNOWN(n) && n == NK_LANES ? vi_widen(p) : vi_widen_some(p, n);
}

/* Changes the bits of `flip` in each byte. */
NK_INLINE void nk_move_bytes(uint8_t *to, const uint8_t *from, ptrdiff_t count, vi flip) {
    ptrdiff_t at = 0;
    for (; at + NK_BYTES <= count; at += NK_BYTES) vi_store(to + at, vi_load(from + at) ^ flip);
    if (at < count) vb_store_n(to + at, vb_load_n(from + at, count - at) ^ flip, count - at);
}

NK_INLINE void nk_fill_bytes(uint8_t *to, vi value, ptrdiff_t count) {
    ptrdiff_t at = 0;
    for (; at + NK_BYTES <= count; at += NK_BYTES) vi_store(to + at, value);
    if (at < count) vb_store_n(to + at, value, count - at);
}

/* Four streams of bytes. One with a mask of zero repeats its first vector. */
typedef struct NkStreams {
    const uint8_t *data[4];
    ptrdiff_t masks[4];
} NkStreams;

NK_INLINE void nk_interleave_vector(uint8_t *to, const NkStreams *from, ptrdiff_t at, ptrdiff_t n,
                                    vi flip) {
    vi four[4];
    NK_UNROLL
    for (int i = 0; i < 4; i++)
        four[i] = vb_load_n(from->data[i] + (at & from->masks[i]), n) ^ flip;
    vb_interleave(four);
    NK_UNROLL
    for (int i = 0; i < 4; i++)
        if (n > i * NK_LANES)
            vb_store_n(to + i * NK_BYTES, four[i], 4 * nk_min(n - i * NK_LANES, NK_LANES));
}

/* Makes a quad of the four streams' bytes at each position of a span. */
NK_INLINE void nk_interleave_bytes(uint8_t *to, const NkStreams *from, NkSpan span, vi flip) {
    ptrdiff_t at = span.begin;
    for (; at + NK_BYTES <= span.end; at += NK_BYTES, to += 4 * (ptrdiff_t)NK_BYTES)
        nk_interleave_vector(to, from, at, NK_BYTES, flip);
    if (at < span.end) nk_interleave_vector(to, from, at, span.end - at, flip);
}

#endif
