#include "api/engines.h"

#include "base/context.h"
#include "nnkiln/compiler.h"
#include "nnkiln/opencl.h"

#include <string.h>

nnkiln_status nk_create_model(const nnkiln_module *module, const NkEngineOptions *options,
                              nnkiln_model **model, nnkiln_error *error) {
    const char *target = options->machine.target;
    const bool for_opencl = target && !strcmp(target, "opencl");
    if (options->engine == NK_ENGINE_OPENCL && !for_opencl)
        return nk_report(error, NNKILN_BAD_OPTION, "the opencl engine takes no other target");
    if (options->engine == NK_ENGINE_OPENCL || (options->engine == NK_ENGINE_VM && for_opencl))
        return nnkiln_opencl_model_create(
            module, &(nnkiln_opencl_options){.device = options->device}, model, error);
    if (options->device)
        return nk_report(
            error, NNKILN_BAD_OPTION,
            "only the opencl engine takes a device; generated C reads NNKILN_OPENCL_DEVICE");
    if (options->engine != NK_ENGINE_EMULATOR) {
        const nnkiln_status status =
            options->engine == NK_ENGINE_C
                ? nnkiln_model_build(module, target, options->threads, model, error)
                : nnkiln_model_create(module, target, model, error);
        if (status != NNKILN_UNSUPPORTED || !nnkiln_needs_emulator(target)) return status;
    }
    return nnkiln_model_emulate(module, &options->machine, model, error);
}
