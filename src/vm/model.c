/* Models for the VM, and the one-off runs that fold constants. */
#include "kernels/pack.h"
#include "vm/objects.h"

char *nk_pack_weights(NkContext *context, const NkExecutable *e, NkBytes file) {
    char *weights = NK_NEW(context, char, e->total_packed_bytes);
    for (int i = 0; i < e->layer_count; i++) {
        if (!e->facts[i].packed_bytes) continue;
        nk_pack_layer(context, e, i, (float *)(weights + e->layers[i].packed_offset));
        nk_page_out(file, e->program->constants.items[e->facts[i].instruction->operands[2].index]);
    }
    return weights;
}

const NkTarget *nk_module_target(NkContext *context, const nnkiln_module *module, const char *name,
                                 bool for_host) {
    NkTarget target = *nk_find_target(context, name || for_host ? name : module->target, for_host);
    target.for_size = module->for_size, target.for_accelerator = module->for_accelerator;
    return nk_duplicate(context, &target, sizeof target);
}

typedef struct Request {
    const nnkiln_module *module;
    const char *target;
} Request;

static void create(NkContext *context, void *data) {
    const Request *request = data;
    nnkiln_model *model = (nnkiln_model *)context;
    const NkTarget *target = nk_module_target(context, request->module, request->target, true);
    const NkProgram *program = nk_runnable_program(context, request->module);
    if (target->opencl)
        nk_fail(context, NNKILN_BAD_OPTION, "the VM runs on the CPU; see nnkiln/opencl.h");
    model->code = nk_target_code(target, &model->instruction_set);
    model->executable = nk_prepare(context, program, target);
    model->weights = nk_pack_weights(context, model->executable, request->module->file);
    model->weight_bytes = (size_t)model->executable->weight_bytes;
}

nnkiln_status nnkiln_model_create(const nnkiln_module *module, const char *target,
                                  nnkiln_model **model, nnkiln_error *error) {
    nnkiln_status status;
    *model = nk_create(sizeof **model, create, &(Request){module, target}, &status, error);
    return status;
}

void nnkiln_model_free(nnkiln_model *model) { nk_destroy(model); }
const char *nnkiln_model_instruction_set(const nnkiln_model *model) {
    return model->instruction_set;
}
size_t nnkiln_model_weight_bytes(const nnkiln_model *model) { return model->weight_bytes; }
int nnkiln_layer_count(const nnkiln_model *model) { return model->executable->layer_count; }

const char *nk_outcome_text(NkOutcome outcome) {
    static const char *const texts[] = {"", "a size is out of range", "an index is out of range",
                                        "a check in the model failed", "out of memory"};
    return texts[outcome];
}

void nk_evaluate(NkContext *context, const NkProgram *program, void *output) {
    const NkExecutable *e = nk_prepare(context, program, nk_find_target(context, "generic", false));
    e->bases[NK_BASE_ARENA] = NK_NEW(context, char, nk_arena_bytes(e, e->typical_slots, 1));
    e->bases[NK_BASE_WEIGHTS] = nk_pack_weights(context, e, (NkBytes){0});
    e->bases[NK_BASE_PORTS] = output;
    for (int i = 0; i < e->layer_count; i++)
        nk_bind_layer(e, i, e->typical_slots, 1, e->geometry.items);
    NkFrame frame = {&nk_code_generic, e->bases, e->geometry.items, .pack = nk_pack};
    NkOutcome outcome = nk_execute_layers(e->layers, &(NkSpan){0, e->layer_count}, &frame);
    if (outcome) nk_fail(context, NNKILN_BAD_MODEL, "%s", nk_outcome_text(outcome));
}
