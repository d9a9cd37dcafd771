/* An arena and an error trap. Everything that a job acquires belongs to its context, so nk_fail
 * can unwind from any depth without a leak. */
#ifndef NK_BASE_CONTEXT_H
#define NK_BASE_CONTEXT_H

#include "base/freestanding.h"
#include "base/jump.h"
#include "nnkiln/runtime.h"

#include <stdarg.h>
#include <stdbool.h>

#if defined(__MINGW32__) && !defined(__clang__)
#define NK_PRINTF(text, first) __attribute__((format(gnu_printf, text, first)))
#else
#define NK_PRINTF(text, first) __attribute__((format(printf, text, first)))
#endif
typedef struct NkCleanup NkCleanup;

/* All zeros is an empty context. */
typedef struct NkContext {
    void *blocks;
    char *cursor;
    size_t room;
    NkCleanup *cleanups;
    jmp_buf *trap;
    nnkiln_error *error;
    const char *file, *where; /* prefixes of an error message */
} NkContext;

/* Runs job(context, data), and returns the status that it failed with, if any. */
nnkiln_status nk_try(NkContext *context, void (*job)(NkContext *, void *), void *data,
                     nnkiln_error *error);
/* The same in a context that lasts only as long as the job. */
nnkiln_status nk_try_once(void (*job)(NkContext *, void *), void *data, nnkiln_error *error);
_Noreturn void nk_fail(NkContext *context, nnkiln_status status, const char *format, ...)
    NK_PRINTF(3, 4);
/* Fails with the text of errno. */
_Noreturn void nk_fail_system(NkContext *context, const char *action, const char *path);
/* Describes an error without unwinding, and returns `status`. */
nnkiln_status nk_report(nnkiln_error *error, nnkiln_status status, const char *format, ...)
    NK_PRINTF(3, 4);

/* Zeroed, and aligned to 64 bytes unless smaller than that. */
void *nk_allocate(NkContext *context, size_t count, size_t size) __attribute__((returns_nonnull));
void *nk_duplicate(NkContext *context, const void *data, size_t bytes);
/* Calls release(data) when the context is released, latest first. */
void nk_defer(NkContext *context, void (*release)(void *), void *data);
/* The context may lie inside its own memory. */
void nk_release(NkContext *context);
/* Memory that can go before its parent does. It fails to the parent's present trap. */
NkContext *nk_subcontext(NkContext *parent);
/* Releases what a subcontext holds, and leaves it ready for use. */
void nk_empty(NkContext *context);
/* Passes on the failure of a public call that was given context->error. */
void nk_check(NkContext *context, nnkiln_status status);

#define NK_NEW(context, type, count) ((type *)nk_allocate(context, (size_t)(count), sizeof(type)))

void *nk_grow(NkContext *context, void *items, int count, int *capacity, size_t size);

/* The value must not itself push to the same list. */
#define NK_PUSH(context, list, ...)                                                                \
    ((list).items =                                                                                \
         nk_grow(context, (list).items, (list).count, &(list).capacity, sizeof *(list).items),     \
     (list).items[(list).count] = (__VA_ARGS__), (void)(list).count++)

#endif
