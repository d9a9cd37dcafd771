/* The functions that open a device, and run or tune a model there. */
#include "backends/opencl/emit.h"

void nk_cl_declare_calls(const NkEmitter *e, NkText *text) {
    nk_code(e, text,
            "/* All zeros is the default. */\n"
            "typedef struct $_opencl {\n"
            "    /* A position among all devices, or part of a device's or a platform's name. NULL "
            "takes the\n"
            "     * variable NNKILN_OPENCL_DEVICE, or else the first GPU, or else the first "
            "device. */\n"
            "    const char *device;\n"
            "    void *context; /* a cl_context to work in, and to choose the device from */\n"
            "    void *queue;   /* an in-order cl_command_queue for all work, which implies the "
            "other two */\n"
            "    /* A folder that only the application can write to, for binaries and tuning. With "
            "none,\n"
            "     * each start builds the kernels. */\n"
            "    const char *cache;\n"
            "} $_opencl;\n\n"
            "/* Comes before any run, and does nothing if the arena is open. `options` may be "
            "NULL. */\n"
            "int $_open(void *arena, const $_opencl *options);\n"
            "/* Frees all that $_open took. It must come before another $_init. */\n"
            "void $_close(void *arena);\n\n"
            "/* Like $_run, with a cl_mem of the same context for each tensor. It returns without "
            "waiting,\n"
            " * unless a layer or a branch runs on the CPU. */\n");
    nk_print_signature(e, text, "enqueue", "void");
    nk_code(
        e, text,
        ";\n/* Waits for the runs so far, and reports any index that was out of range in them. */\n"
        "int $_finish(void *arena);\n"
        "/* Runs many times to find the fastest tiles, keeps them in the cache, and resets. */\n");
    nk_print_signature(e, text, "tune", NULL);
    nk_print(text, ";\n\n");
}

void nk_cl_print_helpers(NkText *text) {
    nk_print(text, "typedef struct {\n    void *arena;\n    const void *dims;\n    void *const "
                   "*ports;\n    bool on_device;\n} NkRun;\n\n"
                   "static int nk_not_open(NkState *state) {\n    return state->failure = \"the "
                   "model is not open\", NK_CL_BAD_ARGUMENT;\n}\n\n"
                   "static int nk_explain(NkState *state, int outcome) {\n"
                   "    if (state->opencl && state->opencl->instance.error.outcome) state->error = "
                   "state->opencl->instance.error;\n"
                   "    if (outcome && outcome == state->error.outcome) state->failure = "
                   "state->error.text;\n    return outcome;\n}\n\n");
}

static void print_forward(const NkEmitter *e, NkText *text, const char *name, bool on_device) {
    nk_print_signature(e, text, name, on_device ? "void" : NULL);
    nk_print(text, " {\n    void *const ports[] = {");
    for (int i = 0; i < e->program->inputs.count; i++) nk_print(text, "(void *)input%d, ", i);
    for (int i = 0; i < e->program->outputs.count; i++) nk_print(text, "output%d, ", i);
    nk_print(text, "NULL};\n    NkRun run = {arena, %s, ports, %s};\n",
             nk_takes_dims(e) ? "dims" : "NULL", on_device ? "true" : "false");
}

void nk_cl_print_calls(const NkEmitter *e, NkText *text) {
    nk_code(e, text,
            "\nint $_open(void *arena, const $_opencl *options) {\n    NkState *state = arena;\n   "
            " NkClOptions given = {NULL, NULL, NULL, NULL};\n"
            "    if (options) given = (NkClOptions){options->device, options->context, "
            "options->queue, options->cache};\n"
            "    if (state->opencl) return @_OK;\n    if (!state->weights) return @_BAD_WEIGHTS;\n"
            "    state->opencl = nk_cl_open_session(&nk_cl_plan, &given, state->weights + %lld, "
            "&state->error);\n"
            "    return nk_explain(state, state->error.outcome);\n}\n\n"
            "void $_close(void *arena) {\n    nk_cl_close_session(((NkState *)arena)->opencl);\n   "
            " ((NkState *)arena)->opencl = NULL;\n}\n\n"
            "int $_finish(void *arena) {\n    NkState *state = arena;\n"
            "    return state->opencl ? nk_explain(state, nk_cl_finish(&state->opencl->instance)) "
            ": nk_not_open(state);\n}\n\n"
            "static int nk_run_trial(void *run) { return $_reset(((NkRun *)run)->arena), "
            "nk_run(run); }\n\n",
            (long long)nk_device_weights_offset(e));
    print_forward(e, text, "run", false), nk_print(text, "    return nk_run(&run);\n}\n\n");
    print_forward(e, text, "enqueue", true), nk_print(text, "    return nk_run(&run);\n}\n\n");
    print_forward(e, text, "tune", false);
    nk_code(e, text,
            "    NkState *state = arena;\n    if (!state->opencl) return nk_not_open(state);\n"
            "    const int outcome = nk_cl_tune(&state->opencl->instance, nk_run_trial, &run);\n"
            "    return $_reset(arena), nk_explain(state, outcome);\n}\n");
}
