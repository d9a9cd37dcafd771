/* The nnkiln runtime: load a module and run it on the VM. Link libnnkiln_runtime.
 *
 *   module    a compiled program with plain weights, the same on every CPU
 *   model     a module with kernels chosen and weights packed; read-only, so threads can share it
 *   instance  the memory and threads for one inference at a time
 *
 * Each must outlive whatever was made from it. A call that fails changes nothing, and describes
 * the cause in `error` unless that is NULL. */
#ifndef NNKILN_RUNTIME_H
#define NNKILN_RUNTIME_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define NNKILN_VERSION "0.1.0"
#define NNKILN_MAX_RANK 8
#define NNKILN_MAX_THREADS 256

typedef enum nnkiln_status {
    NNKILN_OK = 0,
    NNKILN_BAD_MODEL,
    NNKILN_UNSUPPORTED,
    NNKILN_BAD_INPUT,
    NNKILN_BAD_OPTION,
    NNKILN_OUT_OF_MEMORY,
    NNKILN_SYSTEM_ERROR
} nnkiln_status;

typedef struct nnkiln_error {
    nnkiln_status status;
    char message[2048];
} nnkiln_error;

/* Numbered as in ONNX. */
typedef enum nnkiln_element {
    NNKILN_F32 = 1,
    NNKILN_U8 = 2,
    NNKILN_I8 = 3,
    NNKILN_U16 = 4,
    NNKILN_I16 = 5,
    NNKILN_I32 = 6,
    NNKILN_I64 = 7,
    NNKILN_BOOL = 9,
    NNKILN_F16 = 10,
    NNKILN_F64 = 11,
    NNKILN_U32 = 12,
    NNKILN_U64 = 13,
    NNKILN_BF16 = 16,
    /* One element to a byte, in its low bits. */
    NNKILN_F8E4M3FN,
    NNKILN_F8E4M3FNUZ,
    NNKILN_F8E5M2,
    NNKILN_F8E5M2FNUZ,
    NNKILN_U4,
    NNKILN_I4,
    NNKILN_F4E2M1,
    NNKILN_F8E8M0,
    NNKILN_U2,
    NNKILN_I2,
    NNKILN_F6E2M3,
    NNKILN_F6E3M2
} nnkiln_element;

/* A dense row-major tensor. `data` is aligned for its element type. */
typedef struct nnkiln_tensor {
    nnkiln_element element;
    int rank;
    int64_t shape[NNKILN_MAX_RANK];
    void *data;
} nnkiln_tensor;

/* What a port's tensor stands for in the source model. */
typedef enum nnkiln_role {
    NNKILN_ROLE_TENSOR,
    NNKILN_ROLE_LABELS,       /* strings: each value is a position in `labels` */
    NNKILN_ROLE_STRING_KEYS,  /* maps: `labels` are the keys of the last axis */
    NNKILN_ROLE_INTEGER_KEYS, /* the same, with keys that are integers in decimal */
    NNKILN_ROLE_ITEM,         /* one tensor of a sequence; the name is SEQUENCE[POSITION] */
    NNKILN_ROLE_LIST,         /* a whole sequence, stacked along the first axis */
    NNKILN_ROLE_NONE          /* an empty optional */
} nnkiln_role;

/* A quantised tensor's integers stand for scale * (integer - zero_point). */
typedef struct nnkiln_port_quantization {
    float scale; /* 0 if the tensor is not quantised */
    int32_t zero_point;
} nnkiln_port_quantization;

/* An input or output of a module. A dynamic dimension has size -1 and a name. */
typedef struct nnkiln_port {
    const char *name;
    nnkiln_element element;
    int rank;
    int64_t shape[NNKILN_MAX_RANK];
    const char *dimension_names[NNKILN_MAX_RANK];
    int data_dependent; /* an output whose shape only a run can tell */
    nnkiln_role role;
    const char *const *labels;
    int label_count;
    nnkiln_port_quantization quantization;
} nnkiln_port;

/* NumPy's name for the type, such as "float32". */
const char *nnkiln_element_name(nnkiln_element element);
size_t nnkiln_element_bytes(nnkiln_element element);
size_t nnkiln_tensor_bytes(const nnkiln_tensor *tensor);

typedef struct nnkiln_module nnkiln_module;

/* Reads a .nnk file in place: `bytes` must be aligned to 8 and outlive the module. */
nnkiln_status nnkiln_module_load(const void *bytes, size_t size, nnkiln_module **module,
                                 nnkiln_error *error);
/* Maps a .nnk file, which must not change while the module lives. Weights leave memory once a model
 * has packed them. */
nnkiln_status nnkiln_module_open(const char *path, nnkiln_module **module, nnkiln_error *error);
void nnkiln_module_free(nnkiln_module *module);
int nnkiln_input_count(const nnkiln_module *module);
int nnkiln_output_count(const nnkiln_module *module);
/* NULL when `index` is out of range. */
const nnkiln_port *nnkiln_input(const nnkiln_module *module, int index);
const nnkiln_port *nnkiln_output(const nnkiln_module *module, int index);

typedef struct nnkiln_model nnkiln_model;

/* `target` limits the instruction sets, as "x86-64-v3" does; NULL takes the CPU's best. */
nnkiln_status nnkiln_model_create(const nnkiln_module *module, const char *target,
                                  nnkiln_model **model, nnkiln_error *error);
void nnkiln_model_free(nnkiln_model *model);
const char *nnkiln_model_instruction_set(const nnkiln_model *model);
size_t nnkiln_model_weight_bytes(const nnkiln_model *model);

typedef struct nnkiln_instance nnkiln_instance;

nnkiln_status nnkiln_instance_create(const nnkiln_model *model, int threads,
                                     nnkiln_instance **instance, nnkiln_error *error);
void nnkiln_instance_free(nnkiln_instance *instance);
size_t nnkiln_instance_arena_bytes(const nnkiln_instance *instance);

/* Must call task(data, i) once for each i in [0, count), and return when all have finished. */
typedef void (*nnkiln_parallel_for)(void *context, void (*task)(void *data, int index), void *data,
                                    int count);
/* Runs the instance's work on the host's threads instead of its own. */
void nnkiln_set_parallel_for(nnkiln_instance *instance, nnkiln_parallel_for function,
                             void *context);

/* Like realloc; zero bytes frees. Only data-dependent sizes that have no bound use it. */
typedef void *(*nnkiln_allocator)(void *context, void *memory, size_t bytes);
void nnkiln_set_allocator(nnkiln_instance *instance, nnkiln_allocator function, void *context);

/* Whether the module was compiled with state, which each instance keeps from run to run. */
int nnkiln_is_stateful(const nnkiln_module *module);
/* Zeroes the state, empties its caches, and restarts any random numbers. */
void nnkiln_reset(nnkiln_instance *instance);

/* Checks the inputs' types and shapes, and fills in everything but `data` for each output. A
 * data-dependent output gets sizes of zero. */
nnkiln_status nnkiln_infer_shapes(nnkiln_instance *instance, const nnkiln_tensor *inputs,
                                  nnkiln_tensor *outputs, nnkiln_error *error);
/* Outputs have the shapes that nnkiln_infer_shapes gives, and overlap no other tensor; after a
 * failure their contents are unspecified. The run itself fills in a data-dependent output, whose
 * data belongs to the instance and lasts until its next call. */
nnkiln_status nnkiln_run(nnkiln_instance *instance, const nnkiln_tensor *inputs,
                         nnkiln_tensor *outputs, nnkiln_error *error);

typedef struct nnkiln_layer_profile {
    const char *name;
    const char *kernel;
    nnkiln_tensor output;              /* as the kernel sees it; no data */
    double multiply_adds;              /* of the direct method */
    double weight_bytes, tensor_bytes; /* that it reads or writes, each counted once */
    double seconds;
    int chained; /* it runs with the layer before it, which has the time and the work of both */
} nnkiln_layer_profile;

int nnkiln_layer_count(const nnkiln_model *model);
/* Runs once like nnkiln_run, and fills one entry of `layers` for each layer. VM only. */
nnkiln_status nnkiln_profile(nnkiln_instance *instance, const nnkiln_tensor *inputs,
                             nnkiln_tensor *outputs, nnkiln_layer_profile *layers,
                             nnkiln_error *error);

#ifdef __cplusplus
}
#endif
#endif
