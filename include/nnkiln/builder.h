/* The graph builder: write a network in C, with no model file. Link libnnkiln.
 *
 * The first error sticks: later calls do nothing and return NULL, and nnkiln_builder_finish reports
 * it. Every argument is copied. docs/builder.md has an example and the operators' names. */
#ifndef NNKILN_BUILDER_H
#define NNKILN_BUILDER_H

#include "nnkiln/compiler.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct nnkiln_builder nnkiln_builder;
/* A tensor of the network. It lasts as long as its builder. */
typedef struct nnkiln_value nnkiln_value;

/* NULL if memory runs out, which every other call takes as a builder that has failed. */
nnkiln_builder *nnkiln_builder_create(void);
nnkiln_status nnkiln_builder_status(const nnkiln_builder *builder, nnkiln_error *error);
/* Compiles the network, and frees the builder whether or not that succeeds. `options` may be NULL;
 * only `unoptimized`, `verify` and `precision` apply. */
nnkiln_status nnkiln_builder_finish(nnkiln_builder *builder, const nnkiln_options *options,
                                    nnkiln_module **module, nnkiln_error *error);
/* Abandons a builder instead of finishing it. */
void nnkiln_builder_free(nnkiln_builder *builder);

/* Bounds a named dimension, before the first input that has it. */
void nnkiln_bound_dimension(nnkiln_builder *builder, const char *name, int64_t low, int64_t high);
/* An axis of size -1 is dynamic, and equal to every other of the same name. */
nnkiln_value *nnkiln_add_input(nnkiln_builder *builder, const nnkiln_port *port);
nnkiln_value *nnkiln_add_constant(nnkiln_builder *builder, const nnkiln_tensor *tensor);
nnkiln_value *nnkiln_add_scalar(nnkiln_builder *builder, nnkiln_element element, double number);
/* A constant int64 vector, which is how operators take shapes and axes. */
nnkiln_value *nnkiln_add_integers(nnkiln_builder *builder, const int64_t *integers, int count);
void nnkiln_add_output(nnkiln_builder *builder, const char *name, nnkiln_value *value);

/* A dynamic axis has size -1, and its formula as its name. All zeros once the builder has failed.
 */
nnkiln_port nnkiln_value_type(nnkiln_builder *builder, const nnkiln_value *value);

typedef enum nnkiln_attribute_kind {
    NNKILN_ATTRIBUTE_INTS = 1, /* int64_t */
    NNKILN_ATTRIBUTE_FLOATS,   /* float */
    NNKILN_ATTRIBUTE_STRINGS,  /* const char * */
    NNKILN_ATTRIBUTE_TENSOR    /* one nnkiln_tensor */
} nnkiln_attribute_kind;

/* A single value is a list of one. */
typedef struct nnkiln_attribute {
    const char *name;
    nnkiln_attribute_kind kind;
    const void *items;
    int count;
} nnkiln_attribute;

typedef struct nnkiln_operation {
    const char *type;            /* "Conv", or with a domain, "nnkiln.Stack" */
    nnkiln_value *const *inputs; /* NULL omits an optional one */
    int input_count;
    const nnkiln_attribute *attributes;
    int attribute_count;
    nnkiln_value **outputs; /* receives them all; needed only for more than one */
    int output_count;
    const char *name; /* for errors and profiles; may be NULL */
} nnkiln_operation;

/* Applies an operator with its meaning in the newest ONNX opset, and returns its first output. */
nnkiln_value *nnkiln_apply(nnkiln_builder *builder, const nnkiln_operation *operation);

/* Shorthand for C, as in
 *
 *   y = NNKILN_APPLY(b, "Conv", NNKILN_INPUTS(x, w), NNKILN_WITH(NNKILN_INTS("strides", 2, 2))); */
#define NNKILN_APPLY(builder, ...) nnkiln_apply(builder, &(nnkiln_operation){.type = __VA_ARGS__})
#define NNKILN_INPUTS(...) .inputs = NNKILN_LIST(nnkiln_value *, __VA_ARGS__)
#define NNKILN_WITH(...) .attributes = NNKILN_LIST(nnkiln_attribute, __VA_ARGS__)
#define NNKILN_OUTPUTS(array) .outputs = (array), (int)(sizeof(array) / sizeof(nnkiln_value *))
#define NNKILN_INTEGERS(builder, ...)                                                              \
    nnkiln_add_integers(builder, NNKILN_LIST(int64_t, __VA_ARGS__))

// clang-format off
#define NNKILN_INTS(name, ...) {name, NNKILN_ATTRIBUTE_INTS, NNKILN_LIST(int64_t, __VA_ARGS__)}
#define NNKILN_FLOATS(name, ...) {name, NNKILN_ATTRIBUTE_FLOATS, NNKILN_LIST(float, __VA_ARGS__)}
#define NNKILN_STRINGS(name, ...) \
    {name, NNKILN_ATTRIBUTE_STRINGS, NNKILN_LIST(const char *, __VA_ARGS__)}
#define NNKILN_TENSOR(name, ...) {name, NNKILN_ATTRIBUTE_TENSOR, (__VA_ARGS__), 1}
// clang-format on
#define NNKILN_INT(name, value) NNKILN_INTS(name, value)
#define NNKILN_FLOAT(name, value) NNKILN_FLOATS(name, value)
#define NNKILN_STRING(name, value) NNKILN_STRINGS(name, value)
/* An array, then its length. Each element is evaluated once. */
#define NNKILN_LIST(type, ...)                                                                     \
    (type[]){__VA_ARGS__}, (int)(sizeof((type[]){__VA_ARGS__}) / sizeof(type))

#ifdef __cplusplus
}
#endif
#endif
