/* The shapes of register tiles, which the products and the C emitter must agree on. */
#ifndef NK_KERNELS_TILE_SHAPE_H
#define NK_KERNELS_TILE_SHAPE_H

#include "kernels/layer.h"

enum { NK_TILE_ROWS = 8, NK_TILE_VECTORS = 4 };

typedef struct NkVectorUnit {
    int lanes, registers;
} NkVectorUnit;

/* Beside the sums are a row of B and an element of A. */
NK_INLINE int nk_rows_in(int registers, int vectors) {
    return (int)nk_min((registers - vectors - 1) / vectors, NK_TILE_ROWS);
}

NK_INLINE int nk_usual_vectors(NkVectorUnit unit) {
    return unit.registers <= 16 && unit.lanes > 1 ? 2 : NK_TILE_VECTORS;
}

/* How many of the vectors that are left, from `column` on, the next strip takes. */
typedef int (*NkStripWidth)(NkVectorUnit unit, ptrdiff_t rows, ptrdiff_t column, ptrdiff_t left);

/* Few rows need wide tiles to hide latency. Otherwise take the tile with the fewest loads. */
NK_INLINE int nk_strip_vectors(NkVectorUnit unit, ptrdiff_t rows, ptrdiff_t column,
                               ptrdiff_t left) {
    bool starts_panel = column % NK_PANEL == 0 || NK_TILE_VECTORS * unit.lanes <= NK_PANEL;
    if (rows <= nk_rows_in(unit.registers, NK_TILE_VECTORS) && starts_panel)
        return (int)nk_min(left, NK_TILE_VECTORS);
    if (unit.lanes == NK_PANEL) return left == 4 ? 2 : (int)nk_min(left, 3);
    return (int)nk_min(left, nk_usual_vectors(unit));
}

/* Four vectors of sums narrow into one of bytes, so take them where registers allow. */
NK_INLINE int nk_byte_strip_vectors(NkVectorUnit unit, ptrdiff_t rows, ptrdiff_t column,
                                    ptrdiff_t left) {
    if (nk_usual_vectors(unit) == 2 && (rows > 2 || column % NK_PANEL)) return (int)nk_min(left, 2);
    return unit.lanes == NK_PANEL && left == 5 ? 3 : (int)nk_min(left, NK_TILE_VECTORS);
}

/* Limits have a hexadecimal digit for each width, from the right: the tallest tile to build. */
enum { NK_NO_LIMITS = 0x8888 };

NK_INLINE int nk_limit_of(unsigned limits, int vectors) {
    return (int)(limits >> 4 * (vectors - 1) & 15);
}

/* Halves the width until it is one that is built, and that leaves a panel only from its start. */
NK_INLINE int nk_built_vectors(unsigned limits, int lanes, ptrdiff_t column, int vectors) {
    const ptrdiff_t before = column % NK_PANEL;
    while (limits != NK_NO_LIMITS && vectors > 1 &&
           (!nk_limit_of(limits, vectors) || (before && before + vectors * lanes > NK_PANEL)))
        vectors /= 2;
    return vectors;
}

/* Rows as `count[0]` tiles of `height[0]`, and then `count[1]` of `height[1]`. */
typedef struct NkTiling {
    int height[2], count[2];
} NkTiling;

/* As even as can be, unless there are only the tallest tile and the shortest. */
NK_INLINE NkTiling nk_tiling(int rows, int tallest, const bool two_heights) {
    if (two_heights) return (NkTiling){{tallest, 1}, {rows / tallest, rows % tallest}};
    if (rows <= tallest) return (NkTiling){{0, rows}, {0, 1}};
    const int tiles = (rows - 1) / tallest + 1, height = rows / tiles, taller = rows % tiles;
    return (NkTiling){{height + 1, height}, {taller, tiles - taller}};
}

#endif
