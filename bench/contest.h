/* The contestants of the benchmark, each behind its C API with its buffers bound beforehand. */
#ifndef BENCH_CONTEST_H
#define BENCH_CONTEST_H

#include "base/context.h"
#include "nnkiln/runtime.h"

enum { MAX_PORTS = 64 };

typedef struct Ports {
    int count;
    const char *names[MAX_PORTS];
    nnkiln_tensor tensors[MAX_PORTS];
} Ports;

/* Peers read the file `model`, and the VM model.nnk. */
typedef struct Task {
    int threads;
    const char *precision, *target, *model;
    NkContext *context;
    Ports inputs, outputs;
} Task;

/* Each returns the function that runs one inference. Those that are linked in compete. */
typedef void (*Run)(void);
#define CONTESTANTS(X) X(c) X(vm) X(onnxruntime) X(openvino) X(litert) X(tflite) X(memcpy)
#define DECLARE(name) __attribute__((weak)) Run start_##name(Task *task);
CONTESTANTS(DECLARE)

_Noreturn void give_up(const char *message);

#endif
