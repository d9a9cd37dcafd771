/* Public calls on modules and tensors. */
#include "vm/objects.h"

#include <stdlib.h>

#define NK_ROW(name, ...)                                                                          \
    _Static_assert((int)NNKILN_##name == (int)NK_##name, "element numbers differ");
NK_ELEMENTS(NK_ROW)
#undef NK_ROW

const char *nnkiln_element_name(nnkiln_element element) {
    return nk_element_name((NkElement)element);
}
size_t nnkiln_element_bytes(nnkiln_element element) { return (size_t)nk_element_bytes(element); }

size_t nnkiln_tensor_bytes(const nnkiln_tensor *tensor) {
    int64_t bytes = nk_element_bytes(tensor->element);
    for (int i = 0; i < tensor->rank; i++) bytes = nk_size_mul(bytes, tensor->shape[i]);
    return (size_t)bytes;
}

void nk_destroy(void *object) {
    if (object) nk_release(object);
    free(object);
}

void *nk_create(size_t size, void (*job)(NkContext *, void *), void *data, nnkiln_status *status,
                nnkiln_error *error) {
    NkContext *object = calloc(1, size);
    *status = object ? nk_try(object, job, data, error)
                     : nk_report(error, NNKILN_OUT_OF_MEMORY, "out of memory");
    if (*status == NNKILN_OK) return object;
    nk_destroy(object);
    return NULL;
}

static void load(NkContext *context, void *bytes) {
    ((nnkiln_module *)context)->program = nk_read_module(context, *(NkBytes *)bytes);
}

static void open_file(NkContext *context, void *path) {
    NkBytes *file = &((nnkiln_module *)context)->file;
    *file = nk_map_file(context, path), context->file = path;
    load(context, file);
    context->file = NULL;
}

nnkiln_status nnkiln_module_open(const char *path, nnkiln_module **module, nnkiln_error *error) {
    nnkiln_status status;
    *module = nk_create(sizeof **module, open_file, (void *)path, &status, error);
    return status;
}

nnkiln_status nnkiln_module_load(const void *bytes, size_t size, nnkiln_module **module,
                                 nnkiln_error *error) {
    nnkiln_status status;
    *module = nk_create(sizeof **module, load, &(NkBytes){bytes, size}, &status, error);
    return status;
}

const NkProgram *nk_runnable_program(NkContext *context, const nnkiln_module *module) {
    if (module->deferred) nk_fail(context, NNKILN_UNSUPPORTED, "%s", module->deferred);
    return module->program;
}

/* OpenCL needs a program with no chains or planes, which only its own target gives. */
const NkProgram *nk_program_for(NkContext *context, const nnkiln_module *module,
                                const NkTarget *target) {
    const NkProgram *program = nk_runnable_program(context, module);
    if (target->opencl && !module->graph)
        nk_fail(context, NNKILN_BAD_OPTION, "OpenCL needs the source model, not a module");
    if (target->opencl && !nk_module_target(context, module, NULL, false)->opencl)
        nk_fail(context, NNKILN_BAD_OPTION,
                "for OpenCL, compile the model with the target 'opencl'");
    return program;
}

const NkProgram *nk_program_for_tiles(NkContext *context, const nnkiln_module *module) {
    const NkProgram *program = nk_runnable_program(context, module);
    if (!module->graph)
        nk_fail(context, NNKILN_BAD_OPTION, "an accelerator needs the source model, not a module");
    if (!module->for_accelerator)
        nk_fail(context, NNKILN_BAD_OPTION, "to tile a model, compile it with for_accelerator");
    return program;
}

int nnkiln_is_stateful(const nnkiln_module *module) { return module->program->has_user_state; }
void nnkiln_module_free(nnkiln_module *module) { nk_destroy(module); }
int nnkiln_input_count(const nnkiln_module *module) { return module->program->inputs.count; }
int nnkiln_output_count(const nnkiln_module *module) { return module->program->outputs.count; }

static const nnkiln_port *port_at(NkPorts ports, int index) {
    return index >= 0 && index < ports.count ? &ports.items[index].info : NULL;
}

const nnkiln_port *nnkiln_input(const nnkiln_module *module, int index) {
    return port_at(module->program->inputs, index);
}
const nnkiln_port *nnkiln_output(const nnkiln_module *module, int index) {
    return port_at(module->program->outputs, index);
}
