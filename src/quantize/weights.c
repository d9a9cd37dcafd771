/* Symmetric weight scales, which are recomputed from the weights, and the code that stores which
 * level each weight takes. */
#include "quantize/network.h"

#include <float.h>

uint64_t nk_tuning_checksum(NkWeights w, NkWeightFormat format) {
    uint64_t seed = (uint64_t)format.block << 8 | format.type;
    return nk_hash(seed, w.values, (size_t)(w.rows * w.columns) * sizeof *w.values);
}

const float *nk_row_scales(const NkGrid *grid, int64_t row) {
    NkWeights w = grid->weights;
    if (!grid->block) return grid->scales;
    return grid->scales +
           (row / w.channels * grid->blocks + row % w.channels / grid->block) * w.columns;
}

int8_t nk_nearest_level(const NkGrid *grid, float steps) {
    steps = steps > (float)grid->low ? steps : (float)grid->low;
    steps = steps < (float)grid->high ? steps : (float)grid->high;
    return (int8_t)((int)(steps + 128.5f) - 128);
}

/* With so few levels, it pays to clip the largest weights. */
static void refine_scales(NkContext *context, const NkGrid *grid, int64_t count) {
    enum { TRIALS = 8 };
    NkWeights w = grid->weights;
    float(*errors)[TRIALS] = nk_allocate(context, (size_t)count, sizeof *errors), factors[TRIALS];
    for (int trial = 0; trial < TRIALS; trial++) factors[trial] = 1 - (float)trial / 16;
    for (int64_t row = 0; row < w.rows; row++) {
        int64_t at = nk_row_scales(grid, row) - grid->scales;
        for (int64_t column = 0; column < w.columns; column++, at++) {
            float steps = w.values[row * w.columns + column] / grid->scales[at];
            for (int trial = 0; trial < TRIALS; trial++) {
                float level = nk_nearest_level(grid, steps / factors[trial]);
                // Apart, so that no compiler fuses them and chooses another scale.
                float rounded = level * factors[trial], error = steps - rounded;
                float square = error * error;
                errors[at][trial] += square;
            }
        }
    }
    for (int64_t at = 0; at < count; at++) {
        int best = 0;
        for (int trial = 1; trial < TRIALS; trial++)
            if (errors[at][trial] < errors[at][best]) best = trial;
        grid->scales[at] *= factors[best];
    }
}

NkGrid nk_weight_grid(NkContext *context, NkWeights w, NkWeightFormat format) {
    bool narrow = format.type == NK_I4;
    NkGrid grid = {w, .block = format.block <= w.channels ? format.block : 0,
                   .low = narrow ? -8 : -127, .high = narrow ? 7 : 127};
    if (grid.block) grid.blocks = (w.channels + grid.block - 1) / grid.block;
    int64_t count = (grid.block ? w.rows / w.channels * grid.blocks : 1) * w.columns;
    grid.scales = NK_NEW(context, float, count);
    for (int64_t row = 0; row < w.rows; row++) {
        float *largest = (float *)nk_row_scales(&grid, row);
        for (int64_t column = 0; column < w.columns; column++) {
            float size = fabsf(w.values[row * w.columns + column]);
            largest[column] = size > largest[column] ? size : largest[column];
        }
    }
    for (int64_t i = 0; i < count; i++)
        grid.scales[i] = fmaxf(grid.scales[i] / (float)grid.high, FLT_MIN / FLT_EPSILON);
    if (narrow) refine_scales(context, &grid, count);
    return grid;
}

/* A weight's levels are ranked by distance: the nearest, the one on its other side, and so on in
 * turn. Rank n is stored as n ones and a zero, from the low bit of each byte up. */
typedef struct Ranking {
    int nearest, direction;
} Ranking;

static Ranking ranking_of(const NkGrid *grid, float steps) {
    int nearest = (int)nk_nearest_level(grid, steps);
    return (Ranking){nearest, steps < (float)nearest ? -1 : 1};
}

/* Only counts the bits if there is nowhere to put them. */
static size_t write_ranks(const NkGrid *grid, const int8_t *levels, uint8_t *bits) {
    NkWeights w = grid->weights;
    size_t bit = 0;
    for (int64_t row = 0, at = 0; row < w.rows; row++) {
        const float *scales = nk_row_scales(grid, row);
        for (int64_t column = 0; column < w.columns; column++, at++, bit++) {
            Ranking ranking = ranking_of(grid, w.values[at] / scales[column]);
            int offset = (levels[at] - ranking.nearest) * ranking.direction;
            for (int rank = offset > 0 ? 2 * offset - 1 : -2 * offset; rank; rank--, bit++)
                if (bits) bits[bit / 8] |= (uint8_t)(1 << bit % 8);
        }
    }
    return bit;
}

NkBytes nk_encode_levels(NkContext *context, const NkGrid *grid, const int8_t *levels) {
    size_t size = (write_ranks(grid, levels, NULL) + 7) / 8;
    uint8_t *bits = NK_NEW(context, uint8_t, size);
    write_ranks(grid, levels, bits);
    return (NkBytes){bits, size};
}

static int64_t read_rank(NkBytes bits, size_t *bit) {
    size_t start = *bit;
    while (*bit / 8 < bits.size && bits.data[*bit / 8] >> *bit % 8 & 1) ++*bit;
    return (int64_t)((*bit)++ - start);
}

int8_t *nk_decode_levels(NkContext *context, const NkGrid *grid, NkBytes roundings) {
    NkWeights w = grid->weights;
    int8_t *levels = NK_NEW(context, int8_t, w.rows * w.columns);
    size_t bit = 0;
    bool fits = true;
    for (int64_t row = 0, at = 0; row < w.rows; row++) {
        const float *scales = nk_row_scales(grid, row);
        for (int64_t column = 0; column < w.columns; column++, at++) {
            Ranking ranking = ranking_of(grid, w.values[at] / scales[column]);
            int64_t rank = read_rank(roundings, &bit),
                    offset = rank % 2 ? (rank + 1) / 2 : -rank / 2,
                    level = ranking.nearest + ranking.direction * offset;
            fits &= level >= grid->low && level <= grid->high;
            levels[at] = (int8_t)level;
        }
    }
    if (roundings.size && (!fits || (bit + 7) / 8 != roundings.size))
        NK_BAD_SCHEME(context, "its stored roundings are damaged");
    return levels;
}
