/* A quantisation scheme, and its form as JSON. docs/quantization.md defines the format. */
#ifndef NK_QUANTIZE_SCHEME_H
#define NK_QUANTIZE_SCHEME_H

#include "base/element.h"
#include "base/file.h"
#include "base/table.h"
#include "base/text.h"

typedef struct NkWeightFormat {
    NkElement type; /* float32 keeps the whole layer in float */
    int block;      /* input channels to a scale, or zero for all */
} NkWeightFormat;

/* What calibration found for one layer. Either part may be empty. */
typedef struct NkTuning {
    uint64_t checksum; /* of the weights and the format that it suits */
    NkBytes roundings; /* see weights.c */
    NkBytes bias_changes;
} NkTuning;

typedef struct NkLayerScheme {
    const char *name;
    NkWeightFormat format;
    NkTuning tuning;
} NkLayerScheme;

typedef struct NkActivationScheme {
    const char *name;
    NkElement type;
    double low, high;
} NkActivationScheme;

typedef struct NkEqualization {
    const char *name;
    NkBytes factors; /* a float32 for each channel */
} NkEqualization;

typedef struct NkScheme {
    uint64_t model_checksum;
    NK_LIST(NkLayerScheme) layers;
    NK_LIST(NkActivationScheme) activations;
    NK_LIST(NkEqualization) equalizations;
} NkScheme;

#define NK_BAD_SCHEME(context, ...) nk_fail(context, NNKILN_BAD_INPUT, __VA_ARGS__)
#define NK_SCHEME_FORMAT "nnkiln-quantization"
enum { NK_SCHEME_VERSION = 1 };

static inline bool nk_is_weight_type(NkElement type) { return type == NK_I8 || type == NK_I4; }
static inline bool nk_is_activation_type(NkElement type) {
    return type == NK_U8 || type == NK_I8 || type == NK_I16;
}

/* read_scheme.c, write_scheme.c */
NkScheme nk_read_scheme(NkContext *context, NkBytes json);
const char *nk_write_scheme(NkContext *context, const NkScheme *scheme);
/* Fails if the path cannot be written, or holds a file that is not a scheme. Worth knowing before
 * a long calibration. */
void nk_check_scheme_path(NkContext *context, const char *path);

/* base64.c */
const char *nk_to_base64(NkContext *context, NkBytes bytes);
NkBytes nk_from_base64(NkContext *context, const char *text);

#endif
