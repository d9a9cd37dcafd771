/* The quantiser: from a float model and sample inputs to a scheme, which nnkiln_options applies.
 * Link libnnkiln. */
#ifndef NNKILN_QUANTIZE_H
#define NNKILN_QUANTIZE_H

#include "nnkiln/compiler.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Each sample is read several times, and must be the same each time. None is kept. */
typedef struct nnkiln_samples {
    int64_t count;
    /* Fills in a tensor for each input of the model, valid until the next call. It may set `label`
     * to the right class. A failure, described in `error`, ends the job. */
    nnkiln_status (*read)(void *context, int64_t index, nnkiln_tensor *inputs, int64_t *label,
                          nnkiln_error *error);
    void *context;
} nnkiln_samples;

/* How the range of an activation is chosen from its histogram. */
typedef enum nnkiln_ranges {
    NNKILN_RANGES_LEAST_SQUARES,
    NNKILN_RANGES_MIN_MAX,
    NNKILN_RANGES_PERCENTILE,
    NNKILN_RANGES_KL
} nnkiln_ranges;

/* All zeros is the default. */
typedef struct nnkiln_quantize_options {
    nnkiln_element weights; /* I8, the default, or I4 */
    /* U8, I8, I16, or F32 to quantise only weights. The default is U8, or F32 with I4 weights. */
    nnkiln_element activations;
    int block; /* input channels to a weight scale; the default is all for I8, and 32 for I4 */
    nnkiln_ranges ranges;
    double percentile; /* 99.99 by default */
    int no_equalization, no_compensation, no_bias_correction;
    /* Shares from 0 to 1. Layers stay in float32 until the samples meet them. */
    double agreement, accuracy;
    /* With no target, a model that suffers keeps a few small parts in float32, unless this is set.
     */
    int no_float_layers;
    int threads;
    /* May be NULL. Returning anything but zero cancels the job. */
    int (*progress)(void *context, const char *stage, int64_t done, int64_t total);
    void *progress_context;
} nnkiln_quantize_options;

/* An error is the norm of the change in the model's outputs, over the norm of those outputs. */
typedef struct nnkiln_layer_error {
    const char *name;
    const char *kind;
    nnkiln_element weights; /* F32 if the layer was kept in float */
    double error;           /* when only this layer is quantised */
    double share;           /* of the sum of all layers' squared errors */
} nnkiln_layer_error;

/* Measured on the samples. Shares are NaN where there are no classes, or no labels. */
typedef struct nnkiln_quantize_report {
    double error;
    double agreement; /* with the float model's top class */
    double accuracy, float_accuracy;
    const nnkiln_layer_error *layers; /* the largest error first */
    int layer_count;
} nnkiln_quantize_report;

typedef struct nnkiln_scheme nnkiln_scheme;

/* `options` opens the model, as for nnkiln_compile_file. It and `how` may be NULL. */
nnkiln_status nnkiln_quantize_file(const char *path, const nnkiln_options *options,
                                   const nnkiln_samples *samples,
                                   const nnkiln_quantize_options *how, nnkiln_scheme **scheme,
                                   nnkiln_error *error);
nnkiln_status nnkiln_quantize_bytes(const void *bytes, size_t size, const nnkiln_options *options,
                                    const nnkiln_samples *samples,
                                    const nnkiln_quantize_options *how, nnkiln_scheme **scheme,
                                    nnkiln_error *error);
void nnkiln_scheme_free(nnkiln_scheme *scheme);
/* These two last as long as the scheme. */
const char *nnkiln_scheme_text(const nnkiln_scheme *scheme);
const nnkiln_quantize_report *nnkiln_scheme_report(const nnkiln_scheme *scheme);
/* Replaces no file but another scheme. */
nnkiln_status nnkiln_scheme_save(const nnkiln_scheme *scheme, const char *path,
                                 nnkiln_error *error);

#ifdef __cplusplus
}
#endif
#endif
