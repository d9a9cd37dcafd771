/* The nnkiln compiler: turn a model into a module, a .nnk file or standalone C. Link libnnkiln. */
#ifndef NNKILN_COMPILER_H
#define NNKILN_COMPILER_H

#include "nnkiln/runtime.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct nnkiln_shape_option {
    const char *input;
    int rank;
    int64_t shape[NNKILN_MAX_RANK];
} nnkiln_shape_option;

/* Fixes a dimension (low == high), bounds it, or frees it (high == 0). A dimension that the model
 * leaves unnamed is called INPUT.AXIS. */
typedef struct nnkiln_dimension_option {
    const char *name;
    int64_t low, high;
} nnkiln_dimension_option;

/* Makes an input a constant. The value is copied, and converted to the input's type. */
typedef struct nnkiln_pin_option {
    const char *input;
    nnkiln_tensor value;
} nnkiln_pin_option;

/* Keeps an output inside each instance, and feeds it to an input on the next run. */
typedef struct nnkiln_state_option {
    const char *output, *input;
} nnkiln_state_option;

/* A half precision stores weights in that type, and lets products round their inputs to it. */
typedef enum nnkiln_precision {
    NNKILN_PRECISION_OF_MODEL,
    NNKILN_PRECISION_F32,
    NNKILN_PRECISION_BF16,
    NNKILN_PRECISION_F16
} nnkiln_precision;

/* All zeros is the default. */
typedef struct nnkiln_options {
    const nnkiln_shape_option *shapes;
    int shape_count;
    const nnkiln_dimension_option *dimensions;
    int dimension_count;
    const nnkiln_pin_option *pins;
    int pin_count;
    int fix_batch;   /* fixes at 1 each leading dimension that no option mentions */
    int unoptimized; /* skips every optional rewrite */
    int verify;      /* checks the graph after each pass */
    const nnkiln_state_option *states;
    int state_count;
    const char *const *outputs; /* any tensors of the model, in place of its own outputs */
    int output_count;
    /* Some models can only be compiled for particular inputs, because a rank or an axis depends on
     * them. With `specialize` and no examples, such a model gives a module that only describes its
     * ports. With the inputs of a real call as `examples`, it pins and fixes as few as it must. */
    int specialize;
    const nnkiln_pin_option *examples;
    int example_count;
    nnkiln_precision precision;
    /* A scheme from nnkiln/quantize.h, as a path or else as JSON. `outputs` may then name only its
     * layers, whose results have their channels last, and equalised. */
    const char *scheme_file, *scheme_text;
    const char *signature; /* of a TFLite model; NULL takes "serving_default", or else the first */
    const char *target;    /* that the passes and the memory plan suit; NULL is the host's family */
    size_t ram_limit;      /* takes the fastest plan that needs no more; 0 for no limit */
    int io_in_arena;     /* inputs and outputs live in the arena, and a run may overwrite inputs */
    int optimize_size;   /* favours small code and weights over speed */
    int for_accelerator; /* keeps layers in the forms that nnkiln/accelerator.h can tile */
    int unfused;         /* leaves elementwise layers apart from the layers before them */
} nnkiln_options;

/* Opens an ONNX or TFLite model or a .nnk module, known by its content. `options` may be NULL. */
nnkiln_status nnkiln_compile_file(const char *path, const nnkiln_options *options,
                                  nnkiln_module **module, nnkiln_error *error);
/* The same from memory, which is copied. Such a model cannot have external data. */
nnkiln_status nnkiln_compile_bytes(const void *bytes, size_t size, const nnkiln_options *options,
                                   nnkiln_module **module, nnkiln_error *error);
/* Whether the module only describes its ports; see `specialize`. */
int nnkiln_needs_examples(const nnkiln_module *module);
/* What the compiler decided on the user's behalf, a line each; may be empty. */
const char *nnkiln_module_notes(const nnkiln_module *module);

/* What an ONNX model says of itself. Other files give empty texts and no properties. */
typedef struct nnkiln_property {
    const char *key, *value;
} nnkiln_property;

typedef struct nnkiln_metadata {
    const char *producer, *domain, *description, *graph_name, *graph_description;
    int64_t version;
    const nnkiln_property *properties;
    int property_count;
} nnkiln_metadata;

nnkiln_metadata nnkiln_module_metadata(const nnkiln_module *module);

nnkiln_status nnkiln_module_save(const nnkiln_module *module, const char *path,
                                 nnkiln_error *error);

typedef enum nnkiln_weights {
    NNKILN_WEIGHTS_AUTO, /* C source up to 8 MB, else .incbin */
    NNKILN_WEIGHTS_C,
    NNKILN_WEIGHTS_INCBIN,
    NNKILN_WEIGHTS_FILE /* the host loads NAME.weights */
} nnkiln_weights;

/* All zeros is the default. */
typedef struct nnkiln_c_options {
    const char *name;   /* a C identifier that starts each file and symbol; "model" if NULL */
    const char *target; /* NULL is the module's, or the host's family with run-time dispatch */
    int threads;        /* the most workers that the code can use */
    nnkiln_weights weights;
    const char *section; /* the linker's section for the weights; NULL is the usual one */
    const struct nnkiln_accelerator_options *accelerator; /* to tile for, or NULL */
} nnkiln_c_options;

typedef struct nnkiln_c_summary {
    size_t arena_bytes; /* at typical sizes if a dimension has no bound */
    size_t weight_bytes;
    size_t peak_live_bytes; /* the most that tensors and scratch need at any one layer */
    int layers;
} nnkiln_c_summary;

/* Writes standalone C into `directory`. `options` and `summary` may be NULL. */
nnkiln_status nnkiln_emit_c(const nnkiln_module *module, const char *directory,
                            const nnkiln_c_options *options, nnkiln_c_summary *summary,
                            nnkiln_error *error);

/* Like nnkiln_model_create, but builds the generated C with $CC, caches it and loads it. Instances
 * use at most `threads` workers. */
nnkiln_status nnkiln_model_build(const nnkiln_module *module, const char *target, int threads,
                                 nnkiln_model **model, nnkiln_error *error);

typedef enum nnkiln_listing { NNKILN_LIST_GRAPH, NNKILN_LIST_BYTECODE } nnkiln_listing;

/* Prints the optimised graph or the bytecode to a string, which the caller frees with free(). */
nnkiln_status nnkiln_module_list(const nnkiln_module *module, nnkiln_listing listing, char **text,
                                 nnkiln_error *error);

#ifdef __cplusplus
}
#endif
#endif
