/* TensorFlow's wheel has neither TFLite's C API nor its headers, but it exports the C++ functions
 * that the API wraps. A member function takes its object first, and a reference is a pointer. */
#include "contest.h"

#include "base/file.h"

#include <string.h>

#define TFLITE(name) __asm__("_ZN6tflite" name)

typedef struct Allocation {
    void *data;
    size_t bytes;
} Allocation;

void *default_reporter(void) TFLITE("20DefaultErrorReporterEv");
void construct_resolver(void *resolver, bool unsigned_too)
    TFLITE("3ops7builtin28BuiltinOpResolverWithXNNPACKC1Eb");
void construct_builder(void *builder, const void *model, void *resolver, void *reporter,
                       void *options, void *allocation)
    TFLITE("4impl18InterpreterBuilderC1EPKNS_5ModelERKNS_10OpResolverEPNS_13ErrorReporterE"
           "PKNS_18InterpreterOptionsEPKNS_10AllocationE");
int build(void *builder, void **interpreter, int threads) TFLITE(
    "4impl18InterpreterBuilderclEPSt10unique_ptrINS0_11InterpreterESt14default_deleteIS3_EEi");
void *get_runner(void *interpreter, const char *key)
    TFLITE("4impl11Interpreter18GetSignatureRunnerEPKc");
int bind_input(void *runner, const char *name, const Allocation *allocation, int64_t flags) TFLITE(
    "4impl15SignatureRunner33SetCustomAllocationForInputTensorEPKcRK22TfLiteCustomAllocationl");
int bind_output(void *runner, const char *name, const Allocation *allocation, int64_t flags) TFLITE(
    "4impl15SignatureRunner34SetCustomAllocationForOutputTensorEPKcRK22TfLiteCustomAllocationl");
int allocate_tensors(void *interpreter) TFLITE("4impl11Interpreter15AllocateTensorsEv");
bool has_delegates(void *interpreter) TFLITE("4impl11Interpreter12HasDelegatesEv");
int invoke(void *interpreter) TFLITE("4impl11Interpreter6InvokeEv");

static void *interpreter;

static void check(int status) {
    if (status) give_up("TFLite failed");
}

static void run(void) { check(invoke(interpreter)); }

static void bind_all(const Ports *ports,
                     int (*bind)(void *, const char *, const Allocation *, int64_t)) {
    for (int i = 0; i < ports->count; i++) {
        Allocation allocation = {ports->tensors[i].data, nnkiln_tensor_bytes(&ports->tensors[i])};
        check(bind(get_runner(interpreter, NULL), ports->names[i], &allocation, 0));
    }
}

Run start_tflite(Task *task) {
    static max_align_t resolver[256], builder[256]; // several times their sizes
    const uint8_t *file = nk_map_file(task->context, task->model).data;
    uint32_t root;
    memcpy(&root, file, sizeof root);
    construct_resolver(resolver, true);
    construct_builder(builder, file + root, resolver, default_reporter(), NULL, NULL);
    check(build(builder, &interpreter, task->threads));
    bind_all(&task->inputs, bind_input), bind_all(&task->outputs, bind_output);
    check(allocate_tensors(interpreter));
    if (!has_delegates(interpreter)) give_up("TFLite did not apply XNNPACK");
    return run;
}
