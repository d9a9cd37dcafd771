/* LiteRT's wheel has the library but no headers. Its CPU accelerator is XNNPACK. */
#include "contest.h"

#include "base/text.h"

#include <string.h>

typedef struct Object *Handle;
typedef int GetName(Handle signature, size_t index, const char **name);
typedef int GetTensor(Handle signature, size_t index, Handle *tensor);
enum { ACCELERATOR_CPU = 1 };

int LiteRtCreateEnvironment(int count, const void *options, Handle *environment);
int LiteRtCreateModelFromFile(Handle environment, const char *path, Handle *model);
int LiteRtCreateOptions(Handle *options);
int LiteRtSetOptionsHardwareAccelerators(Handle options, int accelerators);
int LiteRtCreateOpaqueOptions(const char *key, void *toml, void (*destroy)(void *), Handle *result);
int LiteRtAddOpaqueOptions(Handle options, Handle opaque);
int LiteRtCreateCompiledModel(Handle environment, Handle model, Handle options, Handle *compiled);
int LiteRtGetModelSignature(Handle model, size_t index, Handle *signature);
GetName LiteRtGetSignatureInputName, LiteRtGetSignatureOutputName;
GetTensor LiteRtGetSignatureInputTensorByIndex, LiteRtGetSignatureOutputTensorByIndex;
int LiteRtGetRankedTensorType(Handle tensor, void *type);
int LiteRtCreateTensorBufferFromHostMemory(const void *type, void *data, size_t bytes,
                                           void (*destroy)(void *), Handle *buffer);
int LiteRtRunCompiledModel(Handle compiled, size_t signature, size_t input_count, Handle *inputs,
                           size_t output_count, Handle *outputs);

static const Task *task;
static Handle compiled, inputs[MAX_PORTS], outputs[MAX_PORTS];

static void check(int status) {
    if (status) give_up("LiteRT failed");
}

static void run(void) {
    check(LiteRtRunCompiledModel(compiled, 0, (size_t)task->inputs.count, inputs,
                                 (size_t)task->outputs.count, outputs));
}

static void keep(void *data) { (void)data; }

static const nnkiln_tensor *named(const Ports *ports, const char *name) {
    for (int i = 0; i < ports->count; i++)
        if (!strcmp(ports->names[i], name)) return &ports->tensors[i];
    give_up("LiteRT names a port differently");
}

static void wrap(const Ports *ports, Handle signature, GetName *get_name, GetTensor *get_tensor,
                 Handle *buffers) {
    for (size_t i = 0; i < (size_t)ports->count; i++) {
        const char *name;
        Handle tensor;
        max_align_t type[32]; // several times its size
        check(get_name(signature, i, &name) || get_tensor(signature, i, &tensor) ||
              LiteRtGetRankedTensorType(tensor, type));
        const nnkiln_tensor *port = named(ports, name);
        check(LiteRtCreateTensorBufferFromHostMemory(type, port->data, nnkiln_tensor_bytes(port),
                                                     keep, &buffers[i]));
    }
}

Run start_litert(Task *given) {
    Handle environment, model, options, cpu, signature;
    task = given;
    char *threads = nk_format(task->context, "num_threads = %d\n", task->threads);
    check(LiteRtCreateEnvironment(0, NULL, &environment));
    check(LiteRtCreateModelFromFile(environment, task->model, &model));
    check(LiteRtCreateOptions(&options));
    check(LiteRtSetOptionsHardwareAccelerators(options, ACCELERATOR_CPU));
    check(LiteRtCreateOpaqueOptions("xnnpack", threads, keep, &cpu));
    check(LiteRtAddOpaqueOptions(options, cpu));
    check(LiteRtCreateCompiledModel(environment, model, options, &compiled));
    check(LiteRtGetModelSignature(model, 0, &signature));
    wrap(&task->inputs, signature, LiteRtGetSignatureInputName,
         LiteRtGetSignatureInputTensorByIndex, inputs);
    wrap(&task->outputs, signature, LiteRtGetSignatureOutputName,
         LiteRtGetSignatureOutputTensorByIndex, outputs);
    return run;
}
