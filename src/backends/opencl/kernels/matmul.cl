/* Matrix products, pointwise convolutions, and the products at each of Winograd's points. */
#include "backends/opencl/kernels/tile.cl"

NK_INLINE void NAME(run)(OPERANDS, Work work) {
    Tile tile = {{{0}}, {0}};
    global const IN_TYPE *rows[TILE_ROWS];
    bool inside[TILE_ROWS];
    EACH_ROW(r) {
        rows[r] = AT(in, IN, FLAT_ROW(work.outer, ROW_OF(work, r)), GROUP_OF(work.outer) * DEPTH);
        inside[r] = true;
    }
    NAME(multiply)(ARGUMENTS, work, &tile, rows, inside, 0);
    NAME(store_tile)(ARGUMENTS, work, &tile);
}
