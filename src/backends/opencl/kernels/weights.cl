/* Loads the weights of a vector of output columns, for one tap and one step of the depth.
 *
 * Constant ones are PACKED in panels of NK_PANEL columns, each over the taps and then the steps. A
 * step of a byte product is four weights. Quantised BLOCKS lie as kernels/block_shape.h says. */
#include "kernels/block_shape.h"

#define STEPS (QUADS ? DIV_UP(DEPTH, 4) : DEPTH)
#define PANEL_AT(outer, column, words)                                                             \
    (weights + MATRIX(outer) + (column) / NK_PANEL * (words) + (column) % NK_PANEL)
#define PACKED_AT(outer, tap, step, column)                                                        \
    (PANEL_AT(outer, column, TAPS * STEPS * NK_PANEL) + ((tap)*STEPS + (step)) * NK_PANEL)

#if BLOCKS
NK_INLINE vf NAME(field)(global const uint *words, int shift) {
    return CONVERT(float, as_vi(load_uint(words, 1, LANES) >> shift) & ((1 << BITS) - 1));
}

NK_INLINE vf NAME(weights_at)(OPERANDS, int outer, int tap, int step, int column) {
    const NkCodeBlocks blocks = {BITS, BLOCK_SIZE, HAS_ZEROS, BLOCK_ZERO};
    const NkBlockPlace place = nk_block_place(&blocks, (uint)step / BLOCK_SIZE, BITS);
    const uint within = (uint)step % BLOCK_SIZE, each = 32 / BITS;
    global const uint *panel = PANEL_AT(outer, column, PANEL_WORDS), *scales = panel + place.scales;
    const vf zero = HAS_ZEROS ? NAME(field)(panel + place.zeros, place.zero_shift) : BLOCK_ZERO;
    const vf code =
        NAME(field)(scales + (1 + within / each) * NK_PANEL, (int)(within % each) * BITS);
    return (code - zero) * as_vf(load_uint(scales, 1, LANES));
}
#elif !QUADS
NK_INLINE vf NAME(weights_at)(OPERANDS, int outer, int tap, int step, int column) {
#if PACKED
    return WEIGHTS_READ(PACKED_AT(outer, tap, step, column), 1, LANES);
#else
    global const float *from = weights + MATRIX(outer) + WEIGHTS_TAP(tap) + step * WEIGHTS_NEXT;
    return load_float(from + column * WEIGHTS_STEP, WEIGHTS_STEP, LANES_AT(column));
#endif
}
#endif
