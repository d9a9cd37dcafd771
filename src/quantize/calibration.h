/* The quantiser: measures a model on samples, and works out a scheme. */
#ifndef NK_QUANTIZE_CALIBRATION_H
#define NK_QUANTIZE_CALIBRATION_H

#include "nnkiln/quantize.h"
#include "quantize/network.h"

typedef struct NkCalibration {
    NkContext *context; /* lasts for the job */
    NkGraph *graph;     /* prepared, and never quantised itself */
    const nnkiln_samples *samples;
    nnkiln_quantize_options options; /* with the defaults filled in */
    NkScheme scheme;
    nnkiln_tensor *inputs; /* of the latest sample */
    int64_t sample, label;
} NkCalibration;

/* quantize.c */
/* The results belong to `keep`, and not to the graph's context. */
const char *nk_quantize_graph(NkGraph *g, const nnkiln_options *options,
                              const nnkiln_samples *samples, const nnkiln_quantize_options *how,
                              NkContext *keep, nnkiln_quantize_report *report);

/* runner.c */
typedef struct NkRunner NkRunner;

/* A copy that shares the constants, has the same ids, and has no outputs yet. */
NkGraph *nk_copy_graph(NkContext *context, const NkGraph *g);
/* Makes a node an output, unless it is one, and returns its position among them. */
int nk_observe(NkGraph *g, int id);
/* Compiles the graph for the VM. It lasts as long as the graph's context. */
NkRunner *nk_start_runner(NkGraph *g, int threads);
/* The outputs last until the next call. */
const nnkiln_tensor *nk_run(NkRunner *runner, const nnkiln_tensor *inputs);
void nk_read_sample(NkCalibration *c, int64_t index);
/* Runs on the latest sample. */
const nnkiln_tensor *nk_run_sample(NkCalibration *c, NkRunner *runner);
/* Reports progress. True until `done` reaches `total`, so that it can be a loop's condition. */
bool nk_advance(const NkCalibration *c, const char *stage, int64_t done, int64_t total);

static inline int64_t nk_float_count(const nnkiln_tensor *tensor) {
    return (int64_t)(nnkiln_tensor_bytes(tensor) / sizeof(float));
}

/* At typical sizes. */
static inline double nk_output_count(const NkNode *layer) {
    return (double)nk_dim_range(nk_elements(&layer->shape)).typical;
}

/* y += factor * x. The inner loop has a fixed length so that compilers vectorise it at -O2. */
static inline void nk_add_scaled(float *restrict y, const float *restrict x, float factor,
                                 int64_t count) {
    enum { LANES = 8 };
    for (; count >= LANES; count -= LANES, x += LANES, y += LANES)
        for (int i = 0; i < LANES; i++) y[i] += factor * x[i];
    for (int64_t i = 0; i < count; i++) y[i] += factor * x[i];
}

/* balance.c */
void nk_choose_equalization(NkCalibration *c);

/* histogram.c */
enum { NK_BINS = 8192 };

/* The bins cover -reach to reach, which doubles as it must. Zeros are only counted. */
typedef struct NkHistogram {
    float least, most, reach;
    int64_t zeros, others, bins[NK_BINS];
} NkHistogram;

typedef struct NkInterval {
    double low, high;
} NkInterval;

/* False if a value is not finite. */
bool nk_add_to_histogram(NkHistogram *histogram, const float *values, int64_t count);
/* ranges.c: values outside `useful` may be clipped at no cost. */
NkInterval nk_choose_range(const NkHistogram *histogram, NkInterval useful,
                           const nnkiln_quantize_options *options);
/* activations.c: adds an entry to the scheme for each tensor, which has a histogram. */
void nk_choose_activations(NkCalibration *c, NkNodes tensors, const NkHistogram *histograms);

/* moments.c */
/* The mean and the second moments of a layer's input patches. The weights' rows are cut into
 * slabs of whole input channels, and only moments within a slab are kept. */
typedef struct NkMoments {
    const NkNode *layer;
    NkWeights weights;
    int64_t slab_channels, slabs; /* `slabs` for each group */
    int64_t size;                 /* of a slab: its taps, then its channels */
    int64_t count;                /* of patches */
    double *sums;
    float *products;
    float *pending; /* patches that are not yet in `products` */
    NkRunner *multiplier;
} NkMoments;

NkMoments nk_new_moments(NkContext *context, const NkCalibration *c, const NkNode *layer);
/* False if a value is not finite. */
bool nk_add_patches(NkMoments *moments, const nnkiln_tensor *input);
void nk_finish_moments(NkMoments *moments);
/* The row of the weights that a position in a slab stands for, or -1 past the last channel. */
int64_t nk_slab_row(const NkMoments *moments, int64_t slab, int64_t position);

/* compensate.c */
NkTuning nk_tune_layer(const NkCalibration *c, const NkMoments *moments, NkWeightFormat format);

/* evaluate.c */
/* The error of each of the scheme's layers, in its order, when only that one is quantised. */
const double *nk_layer_errors(NkCalibration *c);
/* Compares the scheme with the float model on every sample. The report has no layers. */
nnkiln_quantize_report nk_measure_scheme(NkCalibration *c, const char *stage);

/* mixed_precision.c */
/* Ranks the layers, keeps as many in float as the targets need, and measures the result. */
nnkiln_quantize_report nk_meet_targets(NkCalibration *c);

#endif
