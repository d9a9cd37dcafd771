/* How block_matmul's weights lie. weight = scale * (code - zero point), and all are unsigned.
 *
 * Each panel of 16 columns is rows of 16 words, one for each column. A block of the depth is a row
 * of float32 scales, and then rows of codes, which fill each word from its low bits up. Zero points
 * are packed like codes, and a row of them comes before the first of the blocks that it serves. */
#ifndef NK_KERNELS_BLOCK_SHAPE_H
#define NK_KERNELS_BLOCK_SHAPE_H

#include "kernels/layer.h"

/* A block's size is a multiple of NK_BLOCK_UNIT, so that no word spans two. */
enum { NK_BLOCK_UNIT = 8, NK_RUN_WORDS = 8 };

/* In words from the start of a panel. */
typedef struct NkBlockPlace {
    ptrdiff_t zeros, scales;
    int zero_shift;
} NkBlockPlace;

NK_INLINE NkBlockPlace nk_block_place(const NkCodeBlocks *blocks, ptrdiff_t block, const int bits) {
    const int each = 32 / bits;
    ptrdiff_t rows = 1 + blocks->size / each, group = block / each;
    return (NkBlockPlace){group * (each * rows + 1) * NK_PANEL,
                          (block * rows + (blocks->has_zeros ? group + 1 : 0)) * NK_PANEL,
                          (int)(block % each) * bits};
}

NK_INLINE int64_t nk_panel_words(const NkCodeBlocks *blocks, ptrdiff_t depth) {
    ptrdiff_t each = 32 / blocks->bits, count = nk_div_up(depth, blocks->size);
    return ((int64_t)nk_div_up(depth, each) + count + blocks->has_zeros * nk_div_up(count, each)) *
           NK_PANEL;
}

/* With few rows, zero points come off after each run of the depth. Over a longer stretch, the sum
 * of unsigned codes would grow until it drowned the result. */
NK_INLINE ptrdiff_t nk_run_length(const NkCodeBlocks *blocks) {
    return nk_min(blocks->size & -blocks->size, NK_RUN_WORDS * 32 / blocks->bits);
}

/* A staged row is its runs, each after its sum. */
NK_INLINE ptrdiff_t nk_staged_floats(const NkCodeBlocks *blocks, ptrdiff_t depth) {
    return nk_div_up(depth, nk_run_length(blocks)) * (1 + nk_run_length(blocks));
}

#endif
