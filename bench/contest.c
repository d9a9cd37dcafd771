/* contest MODEL.onnx THREADS ROUNDS FOLDER
 * Reads FOLDER/inputs, writes each contestant's outputs beside it, and prints median seconds. */
#include "contest.h"

#include "base/file.h"
#include "nnkiln/compiler.h"
#include "vm/objects.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum { MAX_SAMPLES = 100000 };

typedef struct Contestant {
    const char *name;
    Run (*start)(const Task *task);
    Run run;
    double *samples;
    int count;
} Contestant;

static Task task;
static nnkiln_instance *instance;
static nnkiln_error error;

void give_up(const char *message) {
    fprintf(stderr, "%s\n", message);
    _Exit(1);
}

static void run_vm(void) {
    if (nnkiln_run(instance, task.inputs, task.outputs, &error)) give_up(error.message);
}

static Run start_vm(const Task *t) {
    static nnkiln_model *model;
    if (nnkiln_model_create(t->module, NULL, &model, &error) ||
        nnkiln_instance_create(model, t->threads, &instance, &error))
        give_up(error.message);
    return run_vm;
}

/* The pause lets the last contestant's threads stop spinning. Quick runs are timed in batches. */
static void take_turn(Contestant *c) {
    usleep(task.threads > 1 ? 100000 : 0);
    int calls = 0;
    for (double start = nk_seconds(); nk_seconds() - start < 0.03 || calls < 2; calls++) c->run();
    int batch = 1 + calls / 300;
    double start = nk_seconds();
    for (int i = 0; (i < 3 || nk_seconds() - start < 0.1) && c->count < MAX_SAMPLES; i++) {
        double before = nk_seconds();
        for (int j = 0; j < batch; j++) c->run();
        c->samples[c->count++] = (nk_seconds() - before) / batch;
    }
}

static nnkiln_tensor *tensors_for(NkContext *context,
                                  const nnkiln_port *(*port_at)(const nnkiln_module *, int),
                                  int count) {
    nnkiln_tensor *tensors = NK_NEW(context, nnkiln_tensor, count);
    for (int i = 0; i < count; i++) {
        const nnkiln_port *port = port_at(task.module, i);
        tensors[i] = (nnkiln_tensor){.element = port->element, .rank = port->rank};
        memcpy(tensors[i].shape, port->shape, sizeof port->shape);
        tensors[i].data = nk_allocate(context, nnkiln_tensor_bytes(&tensors[i]) + 64, 1);
    }
    return tensors;
}

static void load_task(NkContext *context, char **arguments) {
    nnkiln_module *module;
    if (nnkiln_compile_file(arguments[1], NULL, &module, &error)) give_up(error.message);
    task = (Task){arguments[1],
                  module,
                  (int)strtol(arguments[2], NULL, 10),
                  nnkiln_input_count(module),
                  nnkiln_output_count(module),
                  NULL,
                  NULL};
    task.inputs = tensors_for(context, nnkiln_input, task.input_count);
    task.outputs = tensors_for(context, nnkiln_output, task.output_count);
    const uint8_t *data = nk_map_file(context, nk_format(context, "%s/inputs", arguments[4])).data;
    for (int i = 0; i < task.input_count; data += nnkiln_tensor_bytes(&task.inputs[i++]))
        memcpy(task.inputs[i].data, data, nnkiln_tensor_bytes(&task.inputs[i]));
}

static void record_outputs(NkContext *context, const Contestant *c, const char *folder) {
    NkOutput *output = nk_output_open(context, nk_format(context, "%s/%s", folder, c->name));
    for (int i = 0; i < task.output_count; i++)
        memset(task.outputs[i].data, 0xFF, nnkiln_tensor_bytes(&task.outputs[i]));
    c->run();
    for (int i = 0; i < task.output_count; i++)
        nk_output_write(output, task.outputs[i].data, nnkiln_tensor_bytes(&task.outputs[i]));
    nk_output_publish(output);
}

static int by_value(const void *a, const void *b) {
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static void hold_contest(NkContext *context, void *data) {
    char **arguments = data;
    Contestant all[] = {{.name = "c", .start = start_generated_c},
                        {.name = "vm", .start = start_vm},
                        {.name = "onnxruntime", .start = start_onnx_runtime},
                        {.name = "openvino", .start = start_openvino}};
    load_task(context, arguments);
    for (Contestant *c = all; c < all + NK_COUNT(all); c++) {
        c->run = c->start(&task), c->samples = NK_NEW(context, double, MAX_SAMPLES);
        record_outputs(context, c, arguments[4]);
    }
    for (long round = strtol(arguments[3], NULL, 10); round > 0; round--)
        for (Contestant *c = all; c < all + NK_COUNT(all); c++) take_turn(c);
    for (Contestant *c = all; c < all + NK_COUNT(all); c++) {
        qsort(c->samples, (size_t)c->count, sizeof(double), by_value);
        printf("%s %.9g\n", c->name, c->samples[c->count / 2]);
    }
    fflush(stdout);
    _Exit(0); // the peers still hold the buffers
}

int main(int count, char **arguments) {
    if (count == 5 && nk_try_once(hold_contest, arguments, &error)) give_up(error.message);
    return 2;
}
