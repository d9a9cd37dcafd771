#include "contest.h"

#include <onnxruntime_c_api.h>

enum { MAX_PORTS = 64 };

static const OrtApi *api;
static OrtSession *session;
static const char *input_names[MAX_PORTS], *output_names[MAX_PORTS];
static OrtValue *inputs[MAX_PORTS], *outputs[MAX_PORTS];
static size_t input_count, output_count;

static void check(OrtStatus *status) {
    if (status) give_up(api->GetErrorMessage(status));
}

static void run(void) {
    check(api->Run(session, NULL, input_names, (const OrtValue *const *)inputs, input_count,
                   output_names, output_count, outputs));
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

Run start_onnx_runtime(const Task *task) {
    OrtEnv *environment;
    OrtSessionOptions *options;
    if (task->input_count > MAX_PORTS || task->output_count > MAX_PORTS)
        give_up("the model has too many ports");
    api = OrtGetApiBase()->GetApi(ORT_API_VERSION);
    check(api->CreateEnv(ORT_LOGGING_LEVEL_ERROR, "contest", &environment));
    check(api->CreateSessionOptions(&options));
    check(api->SetIntraOpNumThreads(options, task->threads));
    check(api->SetSessionGraphOptimizationLevel(options, ORT_ENABLE_ALL));
    check(api->CreateSession(environment, task->onnx_path, options, &session));
    for (int i = 0; i < task->input_count; i++, input_count++)
        input_names[i] = nnkiln_input(task->module, i)->name, inputs[i] = wrap(&task->inputs[i]);
    for (int i = 0; i < task->output_count; i++, output_count++)
        output_names[i] = nnkiln_output(task->module, i)->name,
        outputs[i] = wrap(&task->outputs[i]);
    return run;
}
