#include "contest.h"

static Task *task;
static nnkiln_instance *instance;
static nnkiln_error error;

static void run(void) {
    if (nnkiln_run(instance, task->inputs.tensors, task->outputs.tensors, &error))
        give_up(error.message);
}

Run start_vm(Task *given) {
    nnkiln_module *module;
    nnkiln_model *model;
    task = given;
    if (nnkiln_module_open("model.nnk", &module, &error) ||
        nnkiln_model_create(module, task->target, &model, &error) ||
        nnkiln_instance_create(model, task->threads, &instance, &error))
        give_up(error.message);
    return run;
}
