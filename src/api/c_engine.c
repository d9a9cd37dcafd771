/* The `c` engine: builds the generated C into a cached shared library, and loads it. The weights
 * stay in memory, so the cache holds only code, keyed by a hash of the sources. */
#include "backends/c/emit.h"
#include "vm/objects.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

typedef struct Request {
    const nnkiln_module *module;
    const char *target;
    int threads;
} Request;

/* Gives the model's functions the one signature that NkNative has. */
static void add_adapter(NkEmitter *e) {
    NkText *text = &e->files.items[e->files.count - 1]->text, dims = nk_text(e->context);
    for (int i = 0; i < e->files.count; i++)
        if (!strcmp(e->files.items[i]->name, "model.c")) text = &e->files.items[i]->text;
    for (int i = 0; i < e->program->symbols.count; i++)
        if (!e->program->symbols.items[i].is_state) nk_print(&dims, "symbols[%d], ", i);
    const char *argument =
        nk_takes_dims(e) ? nk_format(e->context, "&(model_dims){%s}", dims.data) : NULL;
    nk_print(
        text, "\nsize_t native_arena_bytes(const int64_t *symbols) { return (void)symbols, %s; }\n",
        argument ? nk_format(e->context, "model_arena_bytes(%s)", argument) : "MODEL_ARENA_BYTES");
    nk_print(text, "void native_init(void *arena, const char *weights) { model_init(arena); "
                   "model_set_weights(arena, weights, MODEL_WEIGHTS_BYTES); }\n"
                   "int native_run(void *arena, const int64_t *symbols, char *const *ports) {\n    "
                   "return (void)symbols, model_run(arena");
    if (argument) nk_print(text, ", %s", argument);
    for (int i = 0; i < e->program->inputs.count + e->program->outputs.count; i++)
        nk_print(text, ", (void *)ports[%d]", i);
    nk_print(text, ");\n}\n");
    if (!e->program->heap_count)
        nk_print(text, "void model_set_allocator(void *arena, void *(*f)(void *, void *, size_t), "
                       "void *c) { (void)arena, (void)f, (void)c; }\n");
}

static const char *variable(const char *name) {
    const char *value = getenv(name);
    return value && *value ? value : NULL;
}

/* The cache holds code that will be run, so only its owner may be able to write there. */
static const char *cache_folder(NkContext *context) {
    const char *folder = variable("NNKILN_CACHE");
    if (!folder && variable("XDG_CACHE_HOME"))
        folder = nk_format(context, "%s/nnkiln", variable("XDG_CACHE_HOME"));
    if (!folder && variable("HOME"))
        folder = nk_format(context, "%s/.cache/nnkiln", variable("HOME"));
    if (!folder)
        nk_fail(context, NNKILN_SYSTEM_ERROR, "set NNKILN_CACHE to a folder for built models");
    nk_make_directory(context, folder, 0700);
    struct stat status;
    if (stat(folder, &status)) nk_fail_system(context, "use", folder);
    if (status.st_uid != geteuid() || status.st_mode & (S_IWGRP | S_IWOTH))
        nk_fail(context, NNKILN_SYSTEM_ERROR,
                "others can write to the cache '%s'; set NNKILN_CACHE to a private folder", folder);
    return folder;
}

typedef struct Workshop {
    char *folder;
    NK_LIST(char *) files;
} Workshop;

static void clear_workshop(void *data) {
    Workshop *workshop = data;
    for (; workshop->files.count; workshop->files.count--)
        remove(workshop->files.items[workshop->files.count - 1]);
    if (workshop->folder) rmdir(workshop->folder);
    workshop->folder = NULL;
}

static char *workshop_file(NkContext *context, Workshop *workshop, const char *name) {
    NK_PUSH(context, workshop->files, nk_format(context, "%s/%s", workshop->folder, name));
    return workshop->files.items[workshop->files.count - 1];
}

static void run_compiler(NkContext *context, char *const *command, const char *log) {
    posix_spawn_file_actions_t actions;
    pid_t child;
    int status = 0;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, log, O_WRONLY | O_CREAT | O_TRUNC,
                                     0600);
    posix_spawn_file_actions_adddup2(&actions, STDERR_FILENO, STDOUT_FILENO);
    int failure = posix_spawnp(&child, command[0], &actions, NULL, command, environ);
    posix_spawn_file_actions_destroy(&actions);
    if (failure)
        nk_fail(context, NNKILN_SYSTEM_ERROR,
                "cannot run the C compiler '%s': %s; install one, set CC, or use the vm engine",
                command[0], strerror(failure));
    while (waitpid(child, &status, 0) < 0 && errno == EINTR) continue;
    if (!status) return;
    NkBytes output = nk_map_file(context, log);
    nk_fail(context, NNKILN_SYSTEM_ERROR, "the C compiler '%s' failed:\n%.*s", command[0],
            (int)nk_size_min((int64_t)output.size, 1500), output.data);
}

static void build(const NkEmitter *e, const char *compiler, const char *cache,
                  const char *library) {
    NkContext *context = e->context;
    Workshop *workshop = NK_NEW(context, Workshop, 1);
    nk_defer(context, clear_workshop, workshop);
    if (!(workshop->folder = mkdtemp(nk_format(context, "%s/build-XXXXXX", cache))))
        nk_fail_system(context, "write to", cache);
    NK_LIST(char *) command = {0};
    char *words = nk_format(context, "%s -O2 -fPIC -shared -o", compiler), *rest = NULL,
         *built = workshop_file(context, workshop, "model.so");
    for (char *word = strtok_r(words, " ", &rest); word; word = strtok_r(NULL, " ", &rest))
        NK_PUSH(context, command, word);
    NK_PUSH(context, command, built);
    for (int i = 0; i < e->files.count; i++) {
        const NkSourceFile *file = e->files.items[i];
        char *path = workshop_file(context, workshop, file->name);
        NkOutput *output = nk_output_open(context, path);
        nk_output_write(output, file->text.data, file->text.length);
        nk_output_publish(output);
        if (path[strlen(path) - 1] == 'c' && !strstr(file->name, "_threads"))
            NK_PUSH(context, command, path);
    }
    NK_PUSH(context, command, (char *)"-lm");
    NK_PUSH(context, command, NULL);
    run_compiler(context, command.items, workshop_file(context, workshop, "log"));
    if (rename(built, library)) nk_fail_system(context, "write", library);
    clear_workshop(workshop);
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
    const char *compiler = variable("CC") ? variable("CC") : "cc", *cache = cache_folder(context);
    uint64_t key = nk_hash(0, compiler, strlen(compiler));
    for (int i = 0; i < e->files.count; i++)
        key = nk_hash(key, e->files.items[i]->text.data, e->files.items[i]->text.length);
    const char *library = nk_format(context, "%s/%016llx.so", cache, (unsigned long long)key);
    void **handle = NK_NEW(context, void *, 1);
    nk_defer(context, unload, handle);
    if (!(*handle = dlopen(library, RTLD_NOW | RTLD_LOCAL))) build(e, compiler, cache, library);
    if (!*handle && !(*handle = dlopen(library, RTLD_NOW | RTLD_LOCAL)))
        nk_fail(context, NNKILN_SYSTEM_ERROR, "cannot load the built model: %s", dlerror());
    NkNative *native = NK_NEW(context, NkNative, 1);
    find_function(context, *handle, "native_arena_bytes", &native->arena_bytes);
    find_function(context, *handle, "native_init", &native->init);
    find_function(context, *handle, "model_set_parallel_for", &native->set_parallel_for);
    find_function(context, *handle, "model_set_allocator", &native->set_allocator);
    find_function(context, *handle, "model_failure", &native->failure);
    find_function(context, *handle, "model_reset", &native->reset);
    find_function(context, *handle, "native_run", &native->run);
    return native;
}

static void create(NkContext *context, void *data) {
    const Request *request = data;
    nnkiln_model *model = (nnkiln_model *)context;
    const NkTarget *target = nk_module_target(context, request->module, request->target, true);
    NkEmitter *e = nk_emit_sources(
        context, nk_runnable_program(context, request->module), target,
        &(nnkiln_c_options){.threads = request->threads, .weights = NNKILN_WEIGHTS_FILE});
    add_adapter(e);
    nk_target_code(target, &model->instruction_set);
    model->executable = e->executable, model->native = load(e);
    model->weights = nk_weights_in_memory(e),
    model->weight_bytes = (size_t)e->executable->weight_bytes;
}

nnkiln_status nnkiln_model_build(const nnkiln_module *module, const char *target, int threads,
                                 nnkiln_model **model, nnkiln_error *error) {
    nnkiln_status status;
    *model = nk_create(sizeof **model, create, &(Request){module, target, threads}, &status, error);
    return status;
}
