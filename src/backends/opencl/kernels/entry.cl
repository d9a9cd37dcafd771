/* Ends every variant: finds a work-item's tile, and runs it. Tiles are numbered across a band of
 * BAND of them and then down, so that neighbours share both their rows and their weights. */
kernel __attribute__((reqd_work_group_size(GROUP, 1, 1))) void NAME(layer)(PARAMETERS) {
    const uint down = DIV_UP(ROWS, TILE_ROWS), across = DIV_UP(COLUMNS, TILE_VECTORS * LANES);
    const uint band = MIN(BAND, across), tile = (uint)get_global_id(0) / TEAM;
    Work work = {(int)(tile / (down * across)), 0, 0, (int)(get_local_id(0) % TEAM), 0};
#if TEAM > 1
    local vf shared[TEAM];
    work.shared = shared;
#elif GROUP > 1
    if (work.outer >= OUTER) return;
#endif
    const uint first = tile % (down * across) / (down * band) * band;
    const uint within = tile % (down * across) - first * down;
    const uint width = across % band ? MIN(band, across - first) : band;
    work.row = (int)(within / width) * TILE_ROWS;
    work.column = (int)(first + within % width) * (TILE_VECTORS * LANES);
#if BY_VECTORS
    const int top = work.row, bottom = top + MIN(TILE_ROWS, ROWS - top);
    const int left = work.column, right = left + MIN(TILE_VECTORS * LANES, COLUMNS - left);
#pragma unroll 1
    for (work.row = top; work.row < bottom; work.row++) {
#pragma unroll 1
        for (work.column = left; work.column < right; work.column += LANES) NAME(run)(OPENED, work);
    }
#else
    NAME(run)(OPENED, work);
#endif
}
