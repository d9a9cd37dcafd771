/* The register tiles of the product of bytes.
 *
 * As in tile.h, a tile holds up to 8 rows by 4 vectors and reads A in place, here by quads of four
 * bytes. B is packed in panels: [columns / 16][depth / 4][16][4]. */
#ifndef NK_KERNELS_BYTE_TILE_H
#define NK_KERNELS_BYTE_TILE_H

#include "kernels/byte_sink.h"
#include "kernels/matrix_step.h"

/* The first two may add the last, for quads that are two numbers of 16 bits. */
typedef enum NkDots { NK_DOTS_BASE, NK_DOTS_EXTENDED, NK_DOTS_MATRIX, NK_DOTS_PAIRS = 4 } NkDots;

enum { NK_QUADS_BYTES = 4 * NK_PANEL };

/* Progress down one strip of columns. */
typedef struct NkByteStrip {
    vi bias[4];
    /* Rows of A are `a_stride` apart, and every `line` of them go `line_gap` further. So do the
     * `runs` runs of a row, which each have `run` bytes; `runs_across` may be zero for never. */
    const uint8_t *a;
    ptrdiff_t a_stride, line, line_gap, left_in_line;
    ptrdiff_t run, runs, run_gap, runs_across, down_gap, left_across;
    const int8_t *b;
    ptrdiff_t panel_bytes, ahead, last_ahead; /* each tile fetches a panel of the next strip */
    /* Results go to `sums`, or scaled to rows of `width` levels. */
    vi *sums;
    uint8_t *out;
    ptrdiff_t out_stride, width;
    NkScaler scalers[4];
    NkNarrowing narrowing;
} NkByteStrip;

/* Without the extensions, x86 takes two vectors of 16-bit numbers for each operand, and a dot
 * product takes so many instructions that a taller tile gains nothing. */
NK_INLINE int nk_byte_rows_that_fit(int vectors, NkDots dots) {
    if (NK_LANES == 1) return 2;
    if (dots != NK_DOTS_BASE) return nk_rows_in(NK_REGISTERS, vectors);
#ifdef NK_DOT_PARTS
    return (int)nk_min((NK_REGISTERS - NK_DOT_REGISTERS(vectors)) / vectors,
                       NK_BUILDS_DOTS ? 4 : 6);
#else
    return (int)nk_min((NK_REGISTERS - 2 * vectors - 3) / vectors, 4);
#endif
}

NK_INLINE int nk_byte_tile_rows(int vectors, NkDots dots) {
    return (int)nk_min(nk_byte_rows_that_fit(vectors, dots),
                       nk_limit_of(NK_BYTE_TILE_LIMITS, vectors));
}

NK_INLINE const int8_t *nk_quads_at(const int8_t *b, ptrdiff_t panel, const int v) {
    return b + v * NK_LANES / NK_PANEL * panel + v * NK_LANES % NK_PANEL * 4;
}

#ifdef NK_DOT_PARTS
NK_INLINE void nk_step_by_parts(vi *sums, const uint8_t *const *a, ptrdiff_t k, const int8_t *b,
                                ptrdiff_t panel, const int rows, const int vectors) {
    NK_UNROLL
    for (int part = 0; part < NK_DOT_PARTS; part++) {
        vq weights[NK_TILE_VECTORS];
        NK_UNROLL
        for (int v = 0; v < vectors; v++) weights[v] = vq_weights(nk_quads_at(b, panel, v), part);
        NK_UNROLL
        for (int r = 0; r < rows; r++) {
            const vq x = vq_repeat(a[r] + k, part);
            NK_UNROLL
            for (int v = 0; v < vectors; v++)
                sums[r * vectors + v] = vq_dot(sums[r * vectors + v], x, weights[v]);
        }
    }
}
#endif

NK_INLINE void nk_byte_step(vi *sums, const uint8_t *const *a, ptrdiff_t k, const int8_t *b,
                            ptrdiff_t panel, const int rows, const int vectors, const NkDots dots) {
#ifdef NK_DOT_PARTS
    if (dots == NK_DOTS_BASE) {
        nk_step_by_parts(sums, a, k, b, panel, rows, vectors);
        return;
    }
#endif
    vi weights[4];
    NK_UNROLL
    for (int v = 0; v < vectors; v++) weights[v] = vi_load(nk_quads_at(b, panel, v));
    NK_UNROLL
    for (int r = 0; r < rows; r++) {
        vi x = vi_repeat(a[r] + k), *sum = sums + r * vectors;
        NK_UNROLL
        for (int v = 0; v < vectors; v++)
            sum[v] = dots & NK_DOTS_PAIRS
                         ? vi_dot_pairs(sum[v], x, weights[v], dots & NK_DOTS_EXTENDED)
                         : vi_dot(sum[v], x, weights[v], dots);
    }
}

NK_INLINE void nk_next_rows(NkByteStrip *strip, const uint8_t **a, const int rows) {
    const uint8_t *next = strip->a;
    const ptrdiff_t stride = strip->a_stride;
    ptrdiff_t left = strip->left_in_line;
    if (left >= rows) {
        NK_UNROLL
        for (int r = 0; r < rows; r++, next += stride) a[r] = next;
        if (!(left -= rows)) left = strip->line, next += strip->line_gap;
    } else {
        NK_UNROLL
        for (int r = 0; r < rows; r++) {
            a[r] = next, next += stride;
            if (!--left) left = strip->line, next += strip->line_gap;
        }
    }
    strip->a = next, strip->left_in_line = left;
    NK_UNROLL
    for (int r = 0; r < rows; r++) NK_OPAQUE(a[r]);
}

/* A small tile takes several quads at once into sums of their own, to hide the latency. */
NK_INLINE void nk_byte_tile(NkByteStrip *strip, vi *sums, const int rows, const int vectors,
                            const NkDots dots) {
    const bool matrices = dots == NK_DOTS_MATRIX;
    const int size = rows * vectors, ways = dots != NK_DOTS_EXTENDED || size > 4 ? 1
                                            : size > 2                           ? 2
                                                                                 : 4;
    const int held = size * ways + (matrices & rows) * vectors;
    const uint8_t *a[NK_TILE_ROWS];
    NK_OPAQUE(strip); // or the compiler holds its fields in registers that the loop needs
    nk_next_rows(strip, a, rows);
    NK_UNROLL
    for (int i = 0; i < held; i++) sums[i] = i < size ? strip->bias[i % vectors] : vi_set(0);
    if (matrices) nk_swap_corners(sums, rows, vectors);
    const int8_t *b = strip->b;
    const ptrdiff_t panel = strip->panel_bytes, ahead = strip->ahead;
    if (size > NK_TILE_ROWS && ahead < strip->last_ahead) strip->ahead += panel;
    for (ptrdiff_t runs = strip->runs, k = 0;;) {
        const ptrdiff_t end = k + strip->run;
        for (; ways > 1 && k + 4 * ways <= end; k += 4 * ways, b += ways * NK_QUADS_BYTES) {
            NK_UNROLL
            for (int w = 0; w < ways; w++)
                nk_byte_step(sums + w * size, a, k + 4 * w, b + w * NK_QUADS_BYTES, panel, rows,
                             vectors, dots);
        }
        for (; k != end; k += 4 << matrices, b += NK_QUADS_BYTES << matrices) {
            NK_OPAQUE(b);
            if (size > NK_TILE_ROWS) NK_PREFETCH((uintptr_t)b + (uintptr_t)ahead);
            if (matrices)
                nk_matrix_step(sums, a, k, b, rows, vectors, false);
            else
                nk_byte_step(sums, a, k, b, panel, rows, vectors, dots);
        }
        if (!--runs) break;
        NK_OPAQUE(strip);
        k += strip->run_gap;
        if (NK_UNLIKELY(strip->runs_across) && !--strip->left_across)
            strip->left_across = strip->runs_across, k += strip->down_gap;
    }
    NK_OPAQUE(strip);
    strip->left_across = strip->runs_across;
    if (matrices) nk_swap_corners(sums, rows, vectors);
    NK_UNROLL
    for (int i = size; i < size * ways; i++) sums[i % size] = vi_add(sums[i % size], sums[i]);
}

NK_INLINE void nk_buffered_tile(NkByteStrip *strip, const int rows, const int vectors,
                                const NkDots dots) {
    vi sums[NK_TILE_ROWS * 4];
    nk_byte_tile(strip, sums, rows, vectors, dots);
    vi *out = strip->sums;
    strip->sums = out + rows * vectors;
    NK_UNROLL
    for (int i = 0; i < rows * vectors; i++) out[i] = sums[i];
}

/* Where the depth is short, storing the sums would cost as much as several steps of it. */
NK_INLINE void nk_scaling_tile(NkByteStrip *strip, const int vectors, const int method,
                               const bool plain) {
    const int rows = nk_byte_tile_rows(vectors, NK_DOTS_EXTENDED), together = 4 / vectors;
    vi sums[NK_TILE_ROWS * 4];
    nk_byte_tile(strip, sums, rows, vectors, NK_DOTS_EXTENDED);
    NK_UNROLL
    for (int i = 0; i < rows * vectors; i++) {
        vi *sum = sums + i % rows * vectors + i / rows;
        *sum = nk_scale(*sum, &strip->scalers[i / rows], method, plain);
    }
    const NkNarrowing narrowing = strip->narrowing;
    const ptrdiff_t stride = strip->out_stride, width = strip->width;
    uint8_t *out = strip->out;
    strip->out = out + rows * stride;
    if (vectors != 3 && rows % together == 0 && width == vectors * NK_LANES &&
        (vectors == 4 || stride == width)) {
        NK_UNROLL
        for (int r = 0; r < rows; r += together, out += together * stride)
            vi_store(out, nk_narrow_sums(sums + r * vectors, &narrowing, method, plain));
        return;
    }
    NK_UNROLL
    for (int r = 0; r < rows; r++, out += stride) {
        const vi *row = sums + r * vectors,
                 four[] = {row[0], row[1 % vectors], row[2 % vectors], row[3 % vectors]};
        vb_store_n(out, nk_narrow_sums(four, &narrowing, method, plain), width);
    }
}

typedef void (*NkByteTiles)(NkByteStrip *strip, ptrdiff_t count);

#define NK_BYTE_HEIGHTS(X, v, by)                                                                  \
    X(1, v, by) X(2, v, by) X(3, v, by) X(4, v, by) X(5, v, by) X(6, v, by) X(7, v, by) X(8, v, by)
#define NK_BYTE_SHAPES(X, by)                                                                      \
    NK_BYTE_HEIGHTS(X, 1, by)                                                                      \
    NK_BYTE_HEIGHTS(X, 2, by) NK_BYTE_HEIGHTS(X, 3, by) NK_BYTE_HEIGHTS(X, 4, by)
#define NK_ALL_BYTE_TILES(X)                                                                       \
    NK_BYTE_SHAPES(X, BASE) NK_BYTE_SHAPES(X, EXTENDED) NK_BYTE_SHAPES(X, MATRIX)

NK_INLINE bool nk_builds_dots(NkDots dots) {
    return dots == NK_DOTS_BASE || (dots == NK_DOTS_MATRIX ? NK_BUILDS_MATRICES : NK_BUILDS_DOTS);
}

NK_INLINE bool nk_builds_tile(int rows, int vectors, NkDots dots) {
    return nk_builds_dots(dots) && nk_builds_height(rows, nk_byte_tile_rows(vectors, dots));
}

NK_INLINE bool nk_builds_scaling_tiles(int vectors) {
    return NK_BUILDS_DOTS && !NK_FOR_SIZE &&
           nk_limit_of(NK_BYTE_TILE_LIMITS, vectors) == NK_TILE_ROWS;
}

#define NK_ROW(rows, vectors, by)                                                                  \
    static void nk_byte_tiles_##rows##x##vectors##_##by(NkByteStrip *strip, ptrdiff_t count) {     \
        for (; nk_builds_tile(rows, vectors, NK_DOTS_##by) && count; count--)                      \
            nk_buffered_tile(strip, rows, vectors, NK_DOTS_##by);                                  \
    }
NK_ALL_BYTE_TILES(NK_ROW)
#undef NK_ROW

/* By height, from one row up. */
NK_INLINE const NkByteTiles *nk_byte_tiles_of(NkDots dots, int vectors) {
#define NK_ROW(rows, vectors, by) nk_byte_tiles_##rows##x##vectors##_##by,
    static const NkByteTiles all[] = {NK_ALL_BYTE_TILES(NK_ROW)};
#undef NK_ROW
    return all + ((ptrdiff_t)dots * 4 + vectors - 1) * NK_TILE_ROWS;
}

#define NK_ROW(name, vectors, unused, method, plain)                                               \
    static void nk_scaling_tiles_##name##_##vectors(NkByteStrip *strip, ptrdiff_t count) {         \
        for (; nk_builds_scaling_tiles(vectors) && NK_BUILDS_KIND(name) && count; count--)         \
            nk_scaling_tile(strip, vectors, method, plain);                                        \
    }
NK_LEVEL_KINDS(NK_WIDTHS, NK_ROW, )
#undef NK_ROW

/* These have the extended dot products, and the full height. */
NK_INLINE NkByteTiles nk_scaling_tiles_of(int kind, int vectors) {
#define NK_ROW(name, vectors, ...) nk_scaling_tiles_##name##_##vectors,
    static const NkByteTiles all[] = {NK_LEVEL_KINDS(NK_WIDTHS, NK_ROW, )};
#undef NK_ROW
    return all[4 * kind + vectors - 1];
}

#endif
