/* Runs a model on an OpenCL 1.2 device. Link libnnkiln, which finds OpenCL at run time.
 *
 * Compile the source model with the target "opencl", and make its model here. The calls of
 * nnkiln/runtime.h then work on it as on any other. */
#ifndef NNKILN_OPENCL_H
#define NNKILN_OPENCL_H

#include "nnkiln/runtime.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct nnkiln_opencl_device {
    char name[256], platform[256], version[256], driver[256];
    const char *kind; /* "GPU", "CPU" or "other" */
    int compute_units;
    uint64_t memory_bytes, largest_buffer_bytes;
    int is_default;
} nnkiln_opencl_device;

/* Describes up to `room` devices, and counts all that there are. Having none is a failure. */
nnkiln_status nnkiln_opencl_devices(nnkiln_opencl_device *devices, int room, int *count,
                                    nnkiln_error *error);

/* All zeros is the default. */
typedef struct nnkiln_opencl_options {
    /* A position in the list, or part of a device's or a platform's name. NULL takes
     * $NNKILN_OPENCL_DEVICE, or else the first GPU, or else the first device. */
    const char *device;
    void *context; /* a cl_context to work in, and to choose the device from */
    void *queue;   /* an in-order cl_command_queue for all work, which implies the other two */
    int no_cache;  /* neither reads nor writes binaries and tuning */
} nnkiln_opencl_options;

/* Builds the kernels or finds them in the cache, and sends the weights. `options` may be NULL. */
nnkiln_status nnkiln_opencl_model_create(const nnkiln_module *module,
                                         const nnkiln_opencl_options *options, nnkiln_model **model,
                                         nnkiln_error *error);

typedef struct nnkiln_opencl_origin {
    int was_built; /* from source, since the cache had no binary */
    int is_tuned;
} nnkiln_opencl_origin;

/* Zeros for a model of another engine. */
nnkiln_opencl_origin nnkiln_opencl_model_origin(const nnkiln_model *model);

/* Like nnkiln_run, but each tensor's `data` is a cl_mem of the model's context. It returns without
 * waiting, unless a layer or a branch runs on the CPU. An output that depends on the data still
 * arrives on the host. */
nnkiln_status nnkiln_opencl_enqueue(nnkiln_instance *instance, const nnkiln_tensor *inputs,
                                    nnkiln_tensor *outputs, nnkiln_error *error);
/* Waits for the runs so far, and reports any index that was out of range in them. */
nnkiln_status nnkiln_opencl_finish(nnkiln_instance *instance, nnkiln_error *error);

/* Runs the model many times, as nnkiln_run does, to find the fastest tiles and work-groups. The
 * instance keeps them, and later models find them in the cache. Resets any state. */
nnkiln_status nnkiln_opencl_tune(nnkiln_instance *instance, const nnkiln_tensor *inputs,
                                 nnkiln_tensor *outputs, nnkiln_error *error);

#ifdef __cplusplus
}
#endif
#endif
