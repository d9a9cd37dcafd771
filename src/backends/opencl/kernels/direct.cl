/* Convolution of few channels, in any layout. A tile is neighbours in one row of the output, so
 * away from the borders its inputs lie at fixed distances. The outer index counts rows, then
 * groups. */
#include "backends/opencl/kernels/tile.cl"
#include "backends/opencl/kernels/window.cl"

NK_INLINE void NAME(slide)(OPERANDS, Work work, Tile *tile, Pixel start, const bool at_border) {
#pragma unroll 1
    for (int i = 0; i < TAPS_DOWN; i++) {
#pragma unroll 1
        for (int j = 0; j < TAPS_ACROSS; j++) {
            const int y = start.y + i * DILATION_DOWN, x = start.x + j * DILATION_ACROSS;
            global const IN_TYPE *first =
                in + PIXEL_OFFSET(start.image, y, x) + GROUP_OF(work.outer) * DEPTH * IN_STEP;
            global const IN_TYPE *rows[TILE_ROWS];
            bool inside[TILE_ROWS];
            EACH_ROW(r) {
                rows[r] = first + r * STRIDE_ACROSS * IN_NEXT_ACROSS;
                inside[r] =
                    !at_border || (INSIDE(DOWN, y) && INSIDE(ACROSS, x + r * STRIDE_ACROSS));
            }
            NAME(multiply)(ARGUMENTS, work, tile, rows, inside, i * TAPS_ACROSS + j);
        }
    }
}

NK_INLINE void NAME(run)(OPERANDS, Work work) {
    Tile tile = {{{0}}, {0}};
    const Pixel p = pixel_at(work.outer / GROUPS, OUT_DOWN, 1);
    const Pixel start = {p.image, START(DOWN, p.y), START(ACROSS, work.row)};
    if (start.y >= 0 && start.y + REACH(DOWN) <= IN_DOWN && start.x >= 0 &&
        start.x + (TILE_ROWS - 1) * STRIDE_ACROSS + REACH(ACROSS) <= IN_ACROSS)
        NAME(slide)(ARGUMENTS, work, &tile, start, false);
    else
        NAME(slide)(ARGUMENTS, work, &tile, start, true);
    NAME(store_tile)(ARGUMENTS, work, &tile);
}
