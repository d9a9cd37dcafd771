#include "api/workshop.h"

#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <limits.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

void nk_add_word(NkContext *context, NkCommand *command, const char *word) {
    NK_PUSH(context, *command, (char *)word);
}

void nk_add_words(NkContext *context, NkCommand *command, const char *words) {
    char *copy = nk_format(context, "%s", words), *rest = NULL;
    for (char *word = strtok_r(copy, " ", &rest); word; word = strtok_r(NULL, " ", &rest))
        nk_add_word(context, command, word);
}

void nk_add_all(NkContext *context, NkCommand *command, NkCommand words) {
    for (int i = 0; i < words.count; i++) nk_add_word(context, command, words.items[i]);
}

int nk_spawn(NkContext *context, NkCommand command, const int streams[3], pid_t *child) {
    posix_spawn_file_actions_t actions;
    command.capacity = command.count; // threads may share it, so it must not grow in place
    nk_add_word(context, &command, NULL);
    posix_spawn_file_actions_init(&actions);
    for (int i = 0; i < 3; i++) posix_spawn_file_actions_adddup2(&actions, streams[i], i);
    int failure = posix_spawnp(child, command.items[0], &actions, NULL, command.items, environ);
    posix_spawn_file_actions_destroy(&actions);
    return failure;
}

int nk_wait(pid_t child) {
    int status = 0;
    while (waitpid(child, &status, 0) < 0 && errno == EINTR) continue;
    return status;
}

static const char *variable(const char *name) {
    const char *value = getenv(name);
    return value && *value ? value : NULL;
}

const char *nk_host_compiler(void) { return variable("CC") ? variable("CC") : "cc"; }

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
    // An emulator may start after the process has changed its folder.
    const char *absolute = realpath(folder, nk_allocate(context, PATH_MAX, 1));
    if (!absolute) nk_fail_system(context, "use", folder);
    return absolute;
}

const char *nk_opencl_cache(NkContext *context) {
    const char *setting = variable("NNKILN_OPENCL_CACHE");
    return setting && !strcmp(setting, "off") ? NULL : cache_folder(context);
}

const char *nk_cache_path(NkContext *context, uint64_t key, const char *extension) {
    return nk_format(context, "%s/%016llx.%s", cache_folder(context), (unsigned long long)key,
                     extension);
}

uint64_t nk_hash_sources(const NkEmitter *e, uint64_t key) {
    for (int i = 0; i < e->files.count; i++)
        key = nk_hash(key, e->files.items[i]->text.data, e->files.items[i]->text.length);
    return key;
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *place) {
    (void)status, (void)kind, (void)place;
    return remove(path), 0;
}

static void remove_workshop(void *folder) {
    if (*(char **)folder) nftw(*(char **)folder, remove_entry, 2, FTW_DEPTH | FTW_PHYS);
}

const char *nk_open_workshop(NkContext *context) {
    const char *cache = cache_folder(context);
    char **folder = NK_NEW(context, char *, 1);
    nk_defer(context, remove_workshop, folder);
    if (!(*folder = mkdtemp(nk_format(context, "%s/build-XXXXXX", cache))))
        nk_fail_system(context, "write to", cache);
    return *folder;
}

const char *nk_workshop_file(NkContext *context, const char *workshop, const char *name,
                             const NkText *text) {
    const char *path = nk_format(context, "%s/%s", workshop, name);
    NkOutput *output = nk_output_open(context, path);
    nk_output_write(output, text->data, text->length);
    nk_output_publish(output);
    return path;
}

void nk_run_compiler(NkContext *context, const char *workshop, NkCommand command,
                     const char *advice) {
    const char *path = nk_format(context, "%s/log", workshop);
    int log = open(path, O_RDWR | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    if (log < 0) nk_fail_system(context, "write", path);
    pid_t child;
    int failure = nk_spawn(context, command, (int[]){log, log, log}, &child);
    close(log);
    if (failure)
        nk_fail(context, NNKILN_SYSTEM_ERROR, "cannot run the C compiler '%s': %s; %s",
                command.items[0], strerror(failure), advice);
    if (!nk_wait(child)) return;
    NkBytes output = nk_map_file(context, path);
    nk_fail(context, NNKILN_SYSTEM_ERROR,
            "the C compiler '%s' failed (if it lacks a part, %s):\n%.*s", command.items[0], advice,
            (int)nk_size_min((int64_t)output.size, 1500), output.data);
}

void nk_move_to_cache(NkContext *context, const char *built, const char *path) {
    if (rename(built, path)) nk_fail_system(context, "write", path);
}
