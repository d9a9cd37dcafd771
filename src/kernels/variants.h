/* The parts of the kernels that a model may do without. The VM builds them all. Generated C defines
 * these macros, from backends/c/variants.c, and is spared the rest. */
#ifndef NK_KERNELS_VARIANTS_H
#define NK_KERNELS_VARIANTS_H

#include "kernels/tile_shape.h"

/* The depthwise windows that have tiles of their own, by width and stride. */
#define NK_DEPTHWISE_WINDOWS(X) X(3, 1) X(3, 2) X(5, 1) X(5, 2) X(7, 1)

#define NK_ROW(width, stride) NK_PART_WINDOW_##width##_##stride,
typedef enum NkPart {
    NK_PART_PARTIAL_PRODUCTS, /* a product whose last vector is not whole */
    NK_PART_RUNNING_SUMS,     /* one that starts from a matrix */
    NK_PART_RESIDUALS,
    NK_PART_SLOPES,
    NK_PART_FOLDS,
    NK_PART_PARTIAL_TRANSFORMS,
    NK_PART_PARTIAL_DEPTHWISE,
    NK_PART_MULTIPLIERS,
    /* The rest only add speed. */
    NK_PART_VECTOR_MOVES,
    NK_DEPTHWISE_WINDOWS(NK_ROW)
} NkPart;
#undef NK_ROW

#ifndef NK_PARTS
#define NK_PARTS (~0u)
#define NK_TILE_LIMITS NK_NO_LIMITS
#define NK_BYTE_TILE_LIMITS NK_NO_LIMITS
#define NK_FOR_SIZE 0
#endif
#define NK_BUILDS_PART(name) (NK_PARTS >> NK_PART_##name & 1)

#define NK_VECTOR_UNIT ((NkVectorUnit){NK_LANES, NK_REGISTERS})

/* How many lanes to use when `left` channels remain, in a kernel that may have no partial vectors.
 */
#define NK_LANES_OF(part, left) (NK_BUILDS_PART(part) ? nk_lanes(left) : NK_LANES)

NK_INLINE bool nk_builds_height(int rows, int tallest) {
    return NK_FOR_SIZE ? tallest && (rows == tallest || rows == 1) : rows <= tallest;
}

#endif
