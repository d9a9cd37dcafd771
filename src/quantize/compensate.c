/* Error-compensating rounding, as in GPTQ (Frantar and others, 2022), and bias correction.
 *
 * A column of weight errors e changes the layer's output by e'He in the mean square, where H holds
 * the input's second moments. With H = R'R and R upper triangular, that is the sum of the squares
 * of Re. Rounding the weights from last to first, each can cancel its own row of Re. */
#include "quantize/calibration.h"

#include <stdlib.h>

enum { COLUMN_RUN = 128 }; // the errors of so many columns stay in the cache

typedef struct Row {
    int64_t position, index; /* in the slab, and in the weights */
    double mean, variance;
} Row;

typedef struct Slab {
    Row *rows; /* by rising variance, so that the others can make up for those that count most */
    int64_t size, first_column, columns;
    float *factor; /* R, with each row divided by its diagonal; NULL to round to nearest */
} Slab;

static int by_variance(const void *left, const void *right) {
    const Row *a = left, *b = right;
    if (a->variance != b->variance) return a->variance < b->variance ? -1 : 1;
    return a->position < b->position ? -1 : 1;
}

/* A corrected bias absorbs the mean, and leaves the weights to deal with the rest. */
static double moment(const NkMoments *m, int64_t slab, const Row *a, const Row *b, bool centred) {
    double product = m->products[(slab * m->size + a->position) * m->size + b->position];
    return product / (double)m->count - (centred ? a->mean * b->mean : 0);
}

/* In place, on the upper triangle. False if the matrix is not positive definite. */
static bool factorize(float *h, int64_t n) {
    for (int64_t i = 0; i < n; i++) {
        float *row = h + i * n, pivot = row[i];
        if (!isnormal(pivot) || pivot < 0) return false;
        for (int64_t j = i + 1; j < n; j++) {
            float ratio = row[j] / pivot;
            nk_add_scaled(h + j * n + j, row + j, -ratio, n - j);
            row[j] = ratio;
        }
    }
    return true;
}

/* The fewer the patches, the less their correlations are trusted. */
static float *factor_of(NkContext *context, const NkMoments *m, int64_t index, const Slab *slab,
                        bool centred) {
    int64_t n = slab->size;
    float *h = NK_NEW(context, float, n *n);
    double typical = 0, doubt = 0.25 * (double)n / (double)m->count;
    for (int64_t i = 0; i < n; i++) typical += slab->rows[i].variance / (double)n;
    for (int64_t i = 0; i < n; i++) {
        for (int64_t j = i; j < n; j++)
            h[i * n + j] = (float)moment(m, index, &slab->rows[i], &slab->rows[j], centred);
        h[i * n + i] += (float)(doubt * h[i * n + i] + 0.01 * typical);
    }
    return factorize(h, n) ? h : NULL;
}

static Slab slab_at(NkContext *context, const NkMoments *m, int64_t index, bool centred) {
    int64_t columns = m->weights.columns / m->weights.groups;
    Slab slab = {NK_NEW(context, Row, m->size), 0, index / m->slabs * columns, columns, NULL};
    for (int64_t i = 0; i < m->size; i++) {
        Row row = {i, nk_slab_row(m, index, i), m->sums[index * m->size + i] / (double)m->count, 0};
        if (m->products) row.variance = fmax(moment(m, index, &row, &row, centred), 0);
        if (row.index >= 0) slab.rows[slab.size++] = row;
    }
    qsort(slab.rows, (size_t)slab.size, sizeof *slab.rows, by_variance);
    if (m->products) slab.factor = factor_of(context, m, index, &slab, centred);
    return slab;
}

typedef struct Rounding {
    NkGrid grid;
    int8_t *levels;
    float *bias_changes, *errors;
} Rounding;

static void round_columns(const Rounding *r, const Slab *slab, int64_t first, int64_t count) {
    NkWeights w = r->grid.weights;
    for (int64_t i = slab->size - 1; i >= 0; i--) {
        const Row *row = &slab->rows[i];
        const float *scales = nk_row_scales(&r->grid, row->index) + first;
        float carried[COLUMN_RUN] = {0}, *errors = r->errors + i * count;
        for (int64_t j = i + 1; slab->factor && j < slab->size; j++)
            nk_add_scaled(carried, r->errors + j * count, slab->factor[i * slab->size + j], count);
        for (int64_t k = 0, at = row->index * w.columns + first; k < count; k++, at++) {
            r->levels[at] = nk_nearest_level(&r->grid, (w.values[at] - carried[k]) / scales[k]);
            errors[k] = (float)r->levels[at] * scales[k] - w.values[at];
        }
        nk_add_scaled(r->bias_changes + first, errors, (float)-row->mean, count);
    }
}

NkTuning nk_tune_layer(const NkCalibration *c, const NkMoments *m, NkWeightFormat format) {
    NkContext *scratch = nk_subcontext(c->context), *slab_scratch = nk_subcontext(scratch);
    NkWeights w = m->weights;
    bool corrects_bias = !c->options.no_bias_correction;
    Rounding r = {nk_weight_grid(scratch, w, format), NK_NEW(scratch, int8_t, w.rows * w.columns),
                  NK_NEW(c->context, float, w.columns),
                  NK_NEW(scratch, float, m->size *COLUMN_RUN)};
    for (int64_t index = 0; index < m->slabs * w.groups; index++) {
        Slab slab = slab_at(slab_scratch, m, index, corrects_bias);
        for (int64_t done = 0; done < slab.columns; done += COLUMN_RUN)
            round_columns(&r, &slab, slab.first_column + done,
                          nk_size_min(slab.columns - done, COLUMN_RUN));
        nk_empty(slab_scratch);
    }
    NkTuning tuning = {.checksum = nk_tuning_checksum(w, format)};
    if (m->products) tuning.roundings = nk_encode_levels(c->context, &r.grid, r.levels);
    if (corrects_bias)
        tuning.bias_changes =
            (NkBytes){(uint8_t *)r.bias_changes, (size_t)w.columns * sizeof(float)};
    nk_empty(scratch);
    return tuning;
}
