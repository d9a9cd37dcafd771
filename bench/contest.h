/* The contestants of the benchmark, each behind its C API with its buffers bound beforehand. */
#ifndef BENCH_CONTEST_H
#define BENCH_CONTEST_H

#include "nnkiln/runtime.h"

typedef struct Task {
    const char *onnx_path;
    const nnkiln_module *module;
    int threads, input_count, output_count;
    nnkiln_tensor *inputs, *outputs;
} Task;

/* Each returns the function that runs one inference. */
typedef void (*Run)(void);
Run start_generated_c(const Task *task);
Run start_onnx_runtime(const Task *task);
Run start_openvino(const Task *task);

_Noreturn void give_up(const char *message);

#endif
