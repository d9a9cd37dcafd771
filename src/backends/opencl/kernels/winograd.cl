/* The two ends of Winograd's F(SIDE x SIDE, 3 x 3). A row of the work is a tile of the image,
 * counted from FIRST_TILE. `points` has each tile's points, column by column, with the channels
 * innermost. */
#include "backends/opencl/kernels/drain.cl"
#include "backends/opencl/kernels/window.cl"
#include "kernels/winograd_points.h"

#define POINTS (SIDE + 2)
#define POINT_AT(work, y, x)                                                                       \
    (points + (work).row * PITCH + ((x)*POINTS + (y)) * POINT_PITCH + (work).column)

NK_INLINE void NAME(run)(OPERANDS, Work work) {
    const Pixel p =
        pixel_at(FIRST_TILE + work.row, DIV_UP(OUT_DOWN, SIDE), DIV_UP(OUT_ACROSS, SIDE));
    vf turned[NK_MAX_POINTS][NK_MAX_POINTS], line[NK_MAX_POINTS];
#if SPREADS
    UNROLL_ON_GPU
    for (int i = 0; i < POINTS; i++) {
        NK_UNROLL
        for (int j = 0; j < POINTS; j++) {
            const int y = START(DOWN, p.y * SIDE) + i, x = START(ACROSS, p.x * SIDE) + j;
            line[j] = INSIDE(DOWN, y) && INSIDE(ACROSS, x)
                          ? load_float(in + PIXEL_OFFSET(p.image, y, x) + work.column, 1,
                                       LANES_AT(work.column))
                          : 0;
        }
        nk_winograd_spread(line, SIDE);
        NK_UNROLL
        for (int j = 0; j < POINTS; j++) turned[j][i] = line[j];
    }
    UNROLL_ON_GPU
    for (int j = 0; j < POINTS; j++) {
        NK_UNROLL
        for (int i = 0; i < POINTS; i++) line[i] = turned[j][i];
        nk_winograd_spread(line, SIDE);
        NK_UNROLL
        for (int i = 0; i < POINTS; i++) store_float(POINT_AT(work, i, j), 1, LANES, line[i]);
    }
#else
    UNROLL_ON_GPU
    for (int j = 0; j < POINTS; j++) {
        NK_UNROLL
        for (int i = 0; i < POINTS; i++) line[i] = load_float(POINT_AT(work, i, j), 1, LANES);
        nk_winograd_collect(line, 0, SIDE);
        NK_UNROLL
        for (int i = 0; i < SIDE; i++) turned[i][j] = line[i];
    }
    UNROLL_ON_GPU
    for (int i = 0; i < SIDE; i++) {
        nk_winograd_collect(turned[i], 0, SIDE);
        UNROLL_ON_GPU
        for (int j = 0; j < SIDE; j++) {
            const int y = p.y * SIDE + i, x = p.x * SIDE + j;
            if (y < OUT_DOWN && x < OUT_ACROSS) {
                NAME(drain)
                (ARGUMENTS, turned[i][j], (p.image * OUT_DOWN + y) * OUT_ACROSS + x, 0,
                 work.column);
            }
        }
    }
#endif
}
