/* Convolution as a product whose rows are output pixels, with no copy of the patches. A tap that
 * falls outside reads `padding`, so the inner loop has no test. The channels are adjacent. */
#include "backends/opencl/kernels/tile.cl"
#include "backends/opencl/kernels/window.cl"

NK_INLINE void NAME(run)(OPERANDS, Work work) {
    Tile tile = {{{0}}, {0}};
    Pixel pixels[TILE_ROWS];
    EACH_ROW(r) pixels[r] = pixel_at(ROW_OF(work, r), OUT_DOWN, OUT_ACROSS);
#pragma unroll 1
    for (int tap = 0; tap < TAPS; tap++) {
        global const IN_TYPE *rows[TILE_ROWS];
        bool inside[TILE_ROWS];
        EACH_ROW(r) {
            const int y = START(DOWN, pixels[r].y) + tap / TAPS_ACROSS * DILATION_DOWN;
            const int x = START(ACROSS, pixels[r].x) + tap % TAPS_ACROSS * DILATION_ACROSS;
            rows[r] = INSIDE(DOWN, y) && INSIDE(ACROSS, x)
                          ? in + PIXEL_OFFSET(pixels[r].image, y, x) + work.outer * DEPTH
                          : padding;
            inside[r] = true;
        }
        NAME(multiply)(ARGUMENTS, work, &tile, rows, inside, tap);
    }
    NAME(store_tile)(ARGUMENTS, work, &tile);
}
