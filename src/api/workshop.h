/* Runs compilers in a temporary folder, and caches what they build. */
#ifndef NK_API_WORKSHOP_H
#define NK_API_WORKSHOP_H

#include "backends/c/emit.h"

#include <sys/types.h>

typedef NK_LIST(char *) NkCommand;

/* Adds each of the text's words. A path may hold spaces, so it goes through nk_add_word. */
void nk_add_words(NkContext *context, NkCommand *command, const char *words);
void nk_add_word(NkContext *context, NkCommand *command, const char *word);
void nk_add_all(NkContext *context, NkCommand *command, NkCommand words);
/* Starts the command with these descriptors as its standard streams. Returns an errno, or 0. */
int nk_spawn(NkContext *context, NkCommand command, const int streams[3], pid_t *child);
/* Returns the child's status, as waitpid gives it. */
int nk_wait(pid_t child);

/* $CC, or cc. */
const char *nk_host_compiler(void);
/* The folder for OpenCL's binaries and tuning, or NULL if NNKILN_OPENCL_CACHE is "off". */
const char *nk_opencl_cache(NkContext *context);
const char *nk_cache_path(NkContext *context, uint64_t key, const char *extension);
uint64_t nk_hash_sources(const NkEmitter *e, uint64_t key);

/* A folder in the cache, which goes with all its files when the context does. */
const char *nk_open_workshop(NkContext *context);
/* Writes a file there, and returns its path. */
const char *nk_workshop_file(NkContext *context, const char *workshop, const char *name,
                             const NkText *text);
/* `advice` says how to get a working compiler. */
void nk_run_compiler(NkContext *context, const char *workshop, NkCommand command,
                     const char *advice);
void nk_move_to_cache(NkContext *context, const char *built, const char *path);

/* adapter.c: gives the model's functions the signatures that NkNative has. The text before it must
 * include model.h, and define NK_CALL(call) to make the call of model_run. */
void nk_print_adapter(const NkEmitter *e, NkText *text);

#endif
