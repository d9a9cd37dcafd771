/* Runs copies of a graph on the VM, sample by sample. */
#include "lower/lower.h"
#include "quantize/calibration.h"
#include "vm/objects.h"

#include <stdio.h>

struct NkRunner {
    NkContext *context, *buffers;
    nnkiln_module module;
    nnkiln_model *model;
    nnkiln_instance *instance;
    nnkiln_tensor *outputs;
    size_t *capacities;
};

NkGraph *nk_copy_graph(NkContext *context, const NkGraph *g) {
    NkGraph *copy = nk_duplicate(context, g, sizeof *g);
    copy->context = context, copy->nodes = copy->inputs = (NkNodes){0};
    copy->outputs.count = copy->outputs.capacity = 0;
    for (int id = 0; id < g->nodes.count; id++) {
        NkNode *node = nk_clone(copy, g->nodes.items[id], 0);
        for (int i = 0; i < node->input_count; i++)
            node->inputs[i] = copy->nodes.items[node->inputs[i]->id];
        NK_PUSH(context, copy->nodes, node);
    }
    for (int i = 0; i < g->inputs.count; i++)
        NK_PUSH(context, copy->inputs, copy->nodes.items[g->inputs.items[i]->id]);
    return copy;
}

int nk_observe(NkGraph *g, int id) {
    NkNode *node = g->nodes.items[id];
    for (int i = 0; i < g->outputs.count; i++)
        if (g->outputs.items[i].node == node) return i;
    NK_PUSH(g->context, g->outputs, (NkOutputPort){node->name, .node = node});
    return g->outputs.count - 1;
}

static void stop(void *data) {
    const NkRunner *runner = data;
    nnkiln_instance_free(runner->instance);
    nnkiln_model_free(runner->model);
}

NkRunner *nk_start_runner(NkGraph *g, int threads) {
    NkContext *context = g->context;
    NkRunner *runner = NK_NEW(context, NkRunner, 1);
    runner->context = context, runner->buffers = nk_subcontext(context);
    runner->outputs = NK_NEW(context, nnkiln_tensor, g->outputs.count);
    runner->capacities = NK_NEW(context, size_t, g->outputs.count);
    nk_defer(context, stop, runner);
    nk_run_passes(g, &(nnkiln_options){0});
    runner->module.program = nk_lower(g);
    nk_check(context, nnkiln_model_create(&runner->module, NULL, &runner->model, context->error));
    nk_check(context,
             nnkiln_instance_create(runner->model, threads, &runner->instance, context->error));
    return runner;
}

static void fit_outputs(NkRunner *runner) {
    int count = nnkiln_output_count(&runner->module);
    bool fits = true;
    for (int i = 0; i < count; i++) {
        size_t bytes = nnkiln_tensor_bytes(&runner->outputs[i]);
        if (bytes > runner->capacities[i]) fits = false, runner->capacities[i] = bytes;
    }
    if (fits) return;
    nk_empty(runner->buffers);
    for (int i = 0; i < count; i++)
        runner->outputs[i].data = nk_allocate(runner->buffers, runner->capacities[i], 1);
}

const nnkiln_tensor *nk_run(NkRunner *runner, const nnkiln_tensor *inputs) {
    NkContext *context = runner->context;
    nk_check(context,
             nnkiln_infer_shapes(runner->instance, inputs, runner->outputs, context->error));
    fit_outputs(runner);
    nk_check(context, nnkiln_run(runner->instance, inputs, runner->outputs, context->error));
    return runner->outputs;
}

void nk_read_sample(NkCalibration *c, int64_t index) {
    nnkiln_error error = {.message = "a sample could not be read"};
    c->sample = index, c->label = -1;
    nnkiln_status status =
        c->samples->read(c->samples->context, index, c->inputs, &c->label, &error);
    if (status) c->context->file = NULL, nk_fail(c->context, status, "%s", error.message);
}

const nnkiln_tensor *nk_run_sample(NkCalibration *c, NkRunner *runner) {
    char where[32];
    snprintf(where, sizeof where, "sample %lld", (long long)c->sample);
    runner->context->where = where;
    const nnkiln_tensor *outputs = nk_run(runner, c->inputs);
    runner->context->where = NULL;
    return outputs;
}

bool nk_advance(const NkCalibration *c, const char *stage, int64_t done, int64_t total) {
    if (c->options.progress && c->options.progress(c->options.progress_context, stage, done, total))
        nk_fail(c->context, NNKILN_SYSTEM_ERROR, "quantising was cancelled");
    return done < total;
}
