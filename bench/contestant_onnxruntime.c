#include "contest.h"

#include <onnxruntime_c_api.h>

static const OrtApi *api;
static OrtSession *session;
static const Task *task;
static OrtValue *inputs[MAX_PORTS], *outputs[MAX_PORTS];

static void check(OrtStatus *status) {
    if (status) give_up(api->GetErrorMessage(status));
}

static void run(void) {
    check(api->Run(session, NULL, task->inputs.names, (const OrtValue *const *)inputs,
                   (size_t)task->inputs.count, task->outputs.names, (size_t)task->outputs.count,
                   outputs));
}

static OrtValue *wrap(const nnkiln_tensor *tensor) {
    OrtMemoryInfo *memory;
    OrtValue *value;
    check(api->CreateCpuMemoryInfo(OrtArenaAllocator, OrtMemTypeDefault, &memory));
    check(api->CreateTensorWithDataAsOrtValue(memory, tensor->data, nnkiln_tensor_bytes(tensor),
                                              tensor->shape, (size_t)tensor->rank,
                                              (ONNXTensorElementDataType)tensor->element, &value));
    return value;
}

Run start_onnxruntime(Task *given) {
    OrtEnv *environment;
    OrtSessionOptions *options;
    task = given;
    api = OrtGetApiBase()->GetApi(ORT_API_VERSION);
    check(api->CreateEnv(ORT_LOGGING_LEVEL_ERROR, "contest", &environment));
    check(api->CreateSessionOptions(&options));
    check(api->SetIntraOpNumThreads(options, task->threads));
    check(api->SetSessionGraphOptimizationLevel(options, ORT_ENABLE_ALL));
    check(api->CreateSession(environment, task->model, options, &session));
    for (int i = 0; i < task->inputs.count; i++) inputs[i] = wrap(&task->inputs.tensors[i]);
    for (int i = 0; i < task->outputs.count; i++) outputs[i] = wrap(&task->outputs.tensors[i]);
    return run;
}
