/* Tiles and work-groups: the defaults for a kind of device, and what the tuner tries. */
#ifndef NK_OPENCL_TILES_H
#define NK_OPENCL_TILES_H

#include "backends/opencl/host/devices.h"
#include "backends/opencl/host/tables.h"

/* kernels/work.cl says what these mean. A team is a whole group. */
typedef struct NkClTile {
    int32_t rows, vectors, band, group, team;
} NkClTile;

enum { NK_CL_GPU_LANES = 4, NK_CL_WHOLE_BAND = 1 << 30 };

typedef struct NkClMachine {
    int lanes, units, largest_group;
} NkClMachine;

static inline NkClMachine nk_cl_machine(const NkClFacts *facts) {
    const char *given = nk_cl_variable("NNKILN_OPENCL_LANES");
    const long wish = given ? strtol(given, NULL, 10)
                      : facts->type == NK_CL_DEVICE_TYPE_CPU
                          ? nk_max((ptrdiff_t)facts->native_lanes, 8)
                          : 0;
    NkClMachine m = {wish >= 16  ? 16
                     : wish >= 8 ? 8
                                 : NK_CL_GPU_LANES,
                     (int)nk_max((ptrdiff_t)facts->units, 1), 1};
    while (m.largest_group < 256 && 2 * (size_t)m.largest_group <= facts->largest_group)
        m.largest_group *= 2;
    return m;
}

static inline int64_t nk_cl_pieces(int64_t total, int64_t piece) {
    return (total + piece - 1) / piece;
}

static inline int32_t nk_cl_within(int64_t value, int64_t low, int64_t high) {
    return (int32_t)(value < low ? low : value > high ? high : value);
}

static inline int64_t nk_cl_tile_count(const int64_t *extents, NkClTile tile, int lanes) {
    return extents[NK_CL_OUTER] * nk_cl_pieces(extents[NK_CL_ROWS], tile.rows) *
           nk_cl_pieces(extents[NK_CL_COLUMNS], (int64_t)tile.vectors * lanes);
}

/* The fewest equal pieces of at most `limit`. */
static inline int32_t nk_cl_even(int64_t total, int64_t limit) {
    return (int32_t)nk_cl_pieces(total, nk_cl_pieces(total, limit));
}

/* The tile that takes the fewest turns of two multipliers and two loaders, on the busiest core. */
static inline NkClTile nk_cl_register_tile(const NkClVariant *v, NkClMachine m) {
    enum { MOST_ROWS = 10, MOST_VECTORS = 4, LATENCY = 8, START = 80 };
    const int registers = m.lanes == 16 ? 32 : 16;
    NkClTile best = {1, 1, 1, 1, 1}, tile = best;
    double least = -1;
    for (tile.vectors = MOST_VECTORS; tile.vectors; tile.vectors--) {
        const int free = registers - (v->of_bytes ? 2 * tile.vectors + 4 : tile.vectors + 1);
        for (tile.rows = 1; tile.rows <= MOST_ROWS && tile.rows * tile.vectors <= free;
             tile.rows++) {
            const int sums = tile.rows * tile.vectors, loads = tile.rows + 2 * tile.vectors;
            const double step = (double)nk_max(nk_max(sums, loads), LATENCY) + 0.25 * loads +
                                (v->of_bytes ? loads : 0);
            const double cost =
                (double)nk_cl_pieces(nk_cl_tile_count(v->extents, tile, m.lanes), m.units) *
                (step * (double)v->depth + START);
            if (least < 0 || cost < least) least = cost, best = tile;
        }
    }
    return best;
}

/* A work-item is a whole group, and does enough to hide the cost of starting one. */
static inline NkClTile nk_cl_cpu_tile(const NkClVariant *v, NkClMachine m) {
    enum { BAND_WEIGHTS = 64 << 10, LOOP = 512, SHARES = 4 };
    const int64_t rows = v->extents[NK_CL_ROWS],
                  vectors = nk_cl_pieces(v->extents[NK_CL_COLUMNS], m.lanes);
    NkClTile tile = {1, 1, NK_CL_WHOLE_BAND, 1, 1};
    if (v->shape == NK_CL_BY_PRODUCT) {
        tile = nk_cl_register_tile(v, m);
        tile.band = nk_cl_within(BAND_WEIGHTS / (v->depth * tile.vectors * m.lanes), 1, vectors);
    } else if (v->shape == NK_CL_BY_SLIDING) {
        tile.rows = nk_cl_even(rows, m.lanes == 16 ? 14 : 8), tile.vectors = nk_cl_even(vectors, 8);
    } else if (v->shape == NK_CL_BY_QUERIES) {
        tile.rows = m.lanes / 2, tile.vectors = vectors > 1 ? 2 : 1;
    } else {
        const int64_t loop =
            nk_cl_within(rows * vectors / SHARES / m.units, 1, nk_cl_pieces(LOOP, v->depth));
        tile.vectors = nk_cl_even(vectors, loop),
        tile.rows = nk_cl_within(loop / tile.vectors, 1, rows);
    }
    return tile;
}

/* Small tiles in groups of 64, and teams where tiles are too few to fill the device. */
static inline NkClTile nk_cl_gpu_tile(const NkClVariant *v, NkClMachine m) {
    enum { GROUP = 64, ITEMS_PER_UNIT = 256, LEAST_SHARE = 16 };
    const int64_t wanted = (int64_t)ITEMS_PER_UNIT * m.units;
    NkClTile tile = {1, 1, NK_CL_WHOLE_BAND, (int32_t)nk_min(GROUP, m.largest_group), 1};
    if (v->shape == NK_CL_BY_QUERIES) tile.rows = 4;
    if (v->shape == NK_CL_BY_PRODUCT || v->shape == NK_CL_BY_SLIDING)
        tile.rows = nk_cl_even(v->extents[NK_CL_ROWS], 4);
    if (v->shape == NK_CL_BY_PRODUCT && tile.rows > 1) tile.band = 8;
    if (v->shape == NK_CL_BY_PRODUCT && v->extents[NK_CL_COLUMNS] % (2 * m.lanes) == 0 &&
        nk_cl_tile_count(v->extents, tile, m.lanes) >= 4 * wanted)
        tile.vectors = 2;
    const bool reads_rows = v->shape == NK_CL_BY_LINES && v->extents[NK_CL_COLUMNS] == 1;
    if (v->shape != NK_CL_BY_PRODUCT && v->shape != NK_CL_BY_LINES) return tile;
    if (!reads_rows && nk_cl_tile_count(v->extents, tile, m.lanes) * LEAST_SHARE > wanted)
        return tile;
    while (2 * tile.team <= tile.group &&
           2 * tile.team * (v->shape == NK_CL_BY_LINES ? 2 : LEAST_SHARE) <= v->depth)
        tile.team *= 2;
    if (tile.team >= 8)
        tile.group = tile.team;
    else
        tile.team = 1;
    return tile;
}

static inline NkClTile nk_cl_default_tile(const NkClVariant *v, NkClMachine m) {
    return m.lanes == NK_CL_GPU_LANES ? nk_cl_gpu_tile(v, m) : nk_cl_cpu_tile(v, m);
}

/* Each trial changes the fields that it gives, in the best tile so far. */
static inline const NkClTile *nk_cl_trials(NkClMachine m, int *count) {
    static const NkClTile cpu[] = {{6, 4, 0, 0, 0},
                                   {8, 3, 0, 0, 0},
                                   {7, 3, 0, 0, 0},
                                   {12, 2, 0, 0, 0},
                                   {7, 2, 0, 0, 0},
                                   {4, 4, 0, 0, 0},
                                   {4, 2, 0, 0, 0},
                                   {14, 1, 0, 0, 0},
                                   {0, 0, 1, 0, 0},
                                   {0, 0, 4, 0, 0},
                                   {0, 0, NK_CL_WHOLE_BAND, 0, 0}};
    static const NkClTile gpu[] = {
        {1, 1, 0, 0, 0},   {2, 1, 0, 0, 0},   {4, 1, 0, 0, 0},
        {6, 1, 0, 0, 0},   {8, 1, 0, 0, 0},   {2, 2, 0, 0, 0},
        {4, 2, 0, 0, 0},   {8, 2, 0, 0, 0},   {0, 0, 0, 32, 1},
        {0, 0, 0, 64, 1},  {0, 0, 0, 128, 1}, {0, 0, 0, 256, 1},
        {0, 0, 0, 16, 16}, {0, 0, 0, 64, 64}, {0, 0, 0, 256, 256},
        {0, 0, 4, 0, 0},   {0, 0, 16, 0, 0},  {0, 0, NK_CL_WHOLE_BAND, 0, 0}};
    const bool on_gpu = m.lanes == NK_CL_GPU_LANES;
    *count = (int)((on_gpu ? sizeof gpu : sizeof cpu) / sizeof(NkClTile));
    return on_gpu ? gpu : cpu;
}

/* A trial that a kernel cannot take, or that would change nothing, gives the same tile back. */
static inline NkClTile nk_cl_vary(const NkClVariant *v, NkClMachine m, NkClTile tile,
                                  NkClTile trial) {
    const int64_t vectors = nk_cl_pieces(v->extents[NK_CL_COLUMNS], m.lanes);
    const bool has_teams = v->shape == NK_CL_BY_PRODUCT || v->shape == NK_CL_BY_LINES;
    if (trial.rows) {
        tile.rows = v->shape == NK_CL_BY_QUERIES
                        ? trial.rows
                        : nk_cl_within(trial.rows, 1, v->extents[NK_CL_ROWS]);
        tile.vectors = nk_cl_within(trial.vectors, 1, vectors);
    }
    const int64_t across = nk_cl_pieces(vectors, tile.vectors);
    if (trial.band && v->shape == NK_CL_BY_PRODUCT && (trial.band < across || tile.band < across))
        tile.band = trial.band;
    if (trial.group && trial.group <= m.largest_group &&
        (trial.team == 1 || (has_teams && trial.team <= v->depth)))
        tile.group = trial.group, tile.team = trial.team;
    return tile;
}

#endif
