/* Makes a model for the engine that a user of the command or of Python names. */
#ifndef NK_API_ENGINES_H
#define NK_API_ENGINES_H

#include "nnkiln/emulator.h"

typedef enum NkEngine { NK_ENGINE_VM, NK_ENGINE_C, NK_ENGINE_OPENCL, NK_ENGINE_EMULATOR } NkEngine;

typedef struct NkEngineOptions {
    NkEngine engine;
    int threads;
    const char *device;
    nnkiln_emulator_options machine; /* whose target is for every engine */
} NkEngineOptions;

/* A target that the VM cannot run goes to the engine that can. */
nnkiln_status nk_create_model(const nnkiln_module *module, const NkEngineOptions *options,
                              nnkiln_model **model, nnkiln_error *error);

#endif
