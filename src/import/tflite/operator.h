/* What a TFLite operator's importer sees: its tensors, its options, and the builder. */
#ifndef NK_IMPORT_TFLITE_OPERATOR_H
#define NK_IMPORT_TFLITE_OPERATOR_H

#include "graph/integers.h"
#include "import/tflite/model.h"

typedef struct NkLiteOp {
    NkGraph *g;
    NkLiteScope *scope;
    NkFlatTable table, options;
    int variant;                       /* from the operator's row */
    NkLiteTensor **sources, **targets; /* an omitted input is NULL */
    NkNode **inputs, **outputs;
    int input_count, output_count;
} NkLiteOp;

/* Returns the first output, and stores any others. */
typedef NkNode *(*NkLiteImport)(NkGraph *g, NkLiteOp *op);

/* What `import` is given for a quantised tensor. */
typedef enum NkLiteDomain {
    NK_LITE_REAL,   /* the numbers that it stands for; the results are quantised again */
    NK_LITE_UNARY,  /* the same, but only to fill a table if the tensor has 8 bits */
    NK_LITE_STORED, /* the integers */
    NK_LITE_ANY     /* the integers; and complex numbers and resources are allowed too */
} NkLiteDomain;

typedef struct NkLiteOperator {
    const char *name;
    NkLiteImport import;
    int variant;
    NkLiteDomain domain;
    /* Tried first, on the integers, if the first input or output is quantised. It may give NULL. */
    NkLiteImport integer;
} NkLiteOperator;

/* Each family's table ends with a NULL name. */
// clang-format off
#define NK_LITE_FAMILIES(X)                                                                        \
    X(math) X(activations) X(normalization) X(conversions) X(shapes) X(indexing) X(products)       \
    X(images) X(reductions) X(recurrent) X(control) X(detection) X(random)
// clang-format on
#define NK_ROW(family) extern const NkLiteOperator nk_lite_##family[];
NK_LITE_FAMILIES(NK_ROW)
#undef NK_ROW

/* operator.c */
NkLiteTensor *nk_lite_source(const NkLiteOp *op, int index);
NkLiteTensor *nk_lite_target(const NkLiteOp *op, int index);
NkNode *nk_lite_in(const NkLiteOp *op, int index);
static inline NkNode *nk_lite_optional(const NkLiteOp *op, int index) {
    return index < op->input_count ? op->inputs[index] : NULL;
}
/* The same as nk_lite_in, for an input that must be floating-point. */
NkNode *nk_lite_real_in(const NkLiteOp *op, int index);
/* Stores an output after the first, converted to its declared type, if the node has it. */
void nk_lite_give(NkLiteOp *op, int index, NkNode *value);
/* Casts to the first output's declared type. */
NkNode *nk_lite_as_declared(const NkLiteOp *op, NkNode *value);

/* Inputs that hold sizes. Those of the first two may depend on data. */
NkKnown nk_lite_sizes(const NkLiteOp *op, int index, int count); /* any number if negative */
NkDim nk_lite_size(const NkLiteOp *op, int index);
NkIntegers nk_lite_integers(const NkLiteOp *op, int index);
int nk_lite_axis(const NkLiteOp *op, int index, int rank);

/* Options, by the position of their field. A byte is a flag or an enumeration. */
static inline int32_t nk_lite_int(const NkLiteOp *op, int field) {
    return (int32_t)nk_flat_integer(op->options, field, 4, 0);
}
static inline int nk_lite_byte(const NkLiteOp *op, int field) {
    return (int)nk_flat_integer(op->options, field, 1, 0);
}
static inline float nk_lite_float(const NkLiteOp *op, int field) {
    return nk_flat_float(op->options, field);
}
NkIntegers nk_lite_list(const NkLiteOp *op, int field, int width);
NkBytes nk_lite_custom_options(const NkLiteOp *op);
/* Windows' options start with the padding and the strides. `dilations` is a field, or zero. */
NkWindow nk_lite_window(const NkLiteOp *op, int dilations);

typedef enum NkLiteActivation {
    NK_LITE_NONE,
    NK_LITE_RELU,
    NK_LITE_RELU_N1_TO_1,
    NK_LITE_RELU6,
    NK_LITE_TANH,
    NK_LITE_RELU_0_TO_1 = 256 /* an operator, but never an option */
} NkLiteActivation;

NkNode *nk_lite_activate(NkGraph *g, NkNode *x, int activation);
/* The first output's range, narrowed to what an activation lets through. */
NkIntegerRange nk_lite_range(const NkLiteOp *op, int activation);

/* quantization.c */
NkNode *nk_lite_scales(NkGraph *g, const NkLiteTensor *tensor);
/* `x` holds the tensor's values, or any others if it has one scale. */
NkNode *nk_lite_dequantize(NkGraph *g, const NkLiteTensor *tensor, NkNode *x);
NkNode *nk_lite_quantize(NkGraph *g, const NkLiteTensor *tensor, NkNode *x);
/* An input, which must have one scale. */
const NkLiteTensor *nk_lite_quantized(const NkLiteOp *op, int index);
/* The first output, which must have one scale. */
const NkLiteTensor *nk_lite_quantized_result(const NkLiteOp *op);
/* An input less its zero point, as int64. */
NkNode *nk_lite_centred(const NkLiteOp *op, int index);
/* The upper half of the mantissa, rounded. */
int32_t nk_lite_short_mantissa(NkMultiplier multiplier);
/* An int64 tensor times a real number, rounded twice. */
NkNode *nk_lite_scaled(NkGraph *g, NkNode *x, double real);
/* Requantises sums, or any integers. Those of 64 bits round once, by 15 bits of the multiplier. */
NkNode *nk_lite_requantize(NkGraph *g, NkNode *x, int32_t zero_point, const double *reals,
                           int count, NkIntegerRange range);
/* Applies an operator of one input through a table if that has 8 bits, and otherwise directly. */
NkNode *nk_lite_tabulated(NkGraph *g, NkLiteOp *op, NkLiteImport import);

enum { NK_LITE_SEGMENTS = 512, NK_LITE_SAMPLES = 2 * NK_LITE_SEGMENTS + 1 };

/* A table for int16, from a function's values at the ends and the middles of its segments. */
NkNode *nk_lite_interpolation_table(NkGraph *g, const double samples[NK_LITE_SAMPLES]);
/* The input and the result are held in int64. */
NkNode *nk_lite_interpolate(NkGraph *g, NkNode *x, NkNode *table);

#endif
