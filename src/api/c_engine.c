/* The `c` engine: builds the generated C into a cached shared library, and loads it. The weights
 * stay in memory, so the cache holds only code, keyed by a hash of the sources. */
#include "api/workshop.h"
#include "vm/objects.h"

#include <dlfcn.h>

typedef struct Request {
    const nnkiln_module *module;
    const char *target;
    int threads;
} Request;

/* The first run opens the device. */
static void print_opening(const NkEmitter *e, NkText *text) {
    const char *cache = nk_opencl_cache(e->context);
    nk_print(text, "\nstatic const model_opencl options = {.cache = ");
    if (cache)
        nk_print_literal(text, cache, strlen(cache));
    else
        nk_print(text, "NULL");
    nk_print(text, "};\n#define NK_CALL(call) if (!(status = model_open(arena, &options))) call\n");
}

/* It joins model.c, which spares starting the compiler once more. */
static void add_adapter(NkEmitter *e) {
    for (int i = 0; i < e->files.count; i++) {
        if (strcmp(e->files.items[i]->name, "model.c") != 0) continue;
        if (e->opencl)
            print_opening(e, &e->files.items[i]->text);
        else
            nk_print(&e->files.items[i]->text, "\n#define NK_CALL(call) call\n");
        nk_print_adapter(e, &e->files.items[i]->text);
    }
}

static void build(const NkEmitter *e, const char *library) {
    NkContext *context = nk_subcontext(e->context);
    const char *workshop = nk_open_workshop(context),
               *built = nk_format(context, "%s/model.so", workshop);
    NkCommand command = {0};
    nk_add_words(context, &command, nk_host_compiler());
    nk_add_words(context, &command, "-O2 -fPIC -shared -o");
    nk_add_word(context, &command, built);
    for (int i = 0; i < e->files.count; i++) {
        const NkSourceFile *file = e->files.items[i];
        const char *path = nk_workshop_file(context, workshop, file->name, &file->text);
        if (path[strlen(path) - 1] == 'c' && !strstr(file->name, "_threads"))
            nk_add_word(context, &command, path);
    }
    nk_add_word(context, &command, "-lm");
    nk_run_compiler(context, workshop, command, "install one, set CC, or use the vm engine");
    nk_move_to_cache(context, built, library);
    nk_empty(context);
}

static void unload(void *handle) {
    if (*(void **)handle) dlclose(*(void **)handle);
}

static void find_function(NkContext *context, void *handle, const char *name, void *function) {
    void *address = dlsym(handle, name);
    if (!address) nk_fail(context, NNKILN_SYSTEM_ERROR, "the built model lacks %s", name);
    memcpy(function, &address, sizeof address);
}

static const NkNative *load(const NkEmitter *e) {
    NkContext *context = e->context;
    const char *compiler = nk_host_compiler(),
               *library = nk_cache_path(
                   context, nk_hash_sources(e, nk_hash(0, compiler, strlen(compiler))), "so");
    void **handle = NK_NEW(context, void *, 1);
    nk_defer(context, unload, handle);
    if (!(*handle = dlopen(library, RTLD_NOW | RTLD_LOCAL))) build(e, library);
    if (!*handle && !(*handle = dlopen(library, RTLD_NOW | RTLD_LOCAL)))
        nk_fail(context, NNKILN_SYSTEM_ERROR, "cannot load the built model: %s", dlerror());
    NkNative *native = NK_NEW(context, NkNative, 1);
    find_function(context, *handle, "native_arena_bytes", &native->arena_bytes);
    find_function(context, *handle, "native_init", &native->init);
    find_function(context, *handle, "native_set_parallel_for", &native->set_parallel_for);
    find_function(context, *handle, "native_set_allocator", &native->set_allocator);
    find_function(context, *handle, "native_failure", &native->failure);
    find_function(context, *handle, "native_reset", &native->reset);
    find_function(context, *handle, "native_run", &native->run);
    if (e->opencl) find_function(context, *handle, "model_close", &native->release);
    return native;
}

static void create(NkContext *context, void *data) {
    const Request *request = data;
    nnkiln_model *model = (nnkiln_model *)context;
    const NkTarget *target = nk_module_target(context, request->module, request->target, true);
    NkEmitter *e = nk_emit_sources(
        context, nk_program_for(context, request->module, target), target,
        &(nnkiln_c_options){.threads = request->threads, .weights = NNKILN_WEIGHTS_FILE});
    add_adapter(e);
    nk_target_code(target, &model->instruction_set);
    model->executable = e->executable, model->native = load(e);
    model->weights = nk_weights_in_memory(e), model->weight_bytes = (size_t)nk_weight_bytes(e);
}

nnkiln_status nnkiln_model_build(const nnkiln_module *module, const char *target, int threads,
                                 nnkiln_model **model, nnkiln_error *error) {
    nnkiln_status status;
    *model = nk_create(sizeof **model, create, &(Request){module, target, threads}, &status, error);
    return status;
}
