#include "base/context.h"

#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { ALIGNMENT = 64, BLOCK_BYTES = 32 << 10 };

struct NkCleanup {
    void (*release)(void *);
    void *data;
    NkCleanup *next;
};

nnkiln_status nk_try(NkContext *context, void (*job)(NkContext *, void *), void *data,
                     nnkiln_error *error) {
    jmp_buf trap;
    jmp_buf *outer_trap = context->trap;
    nnkiln_error *outer_error = context->error;
    nnkiln_error unwanted;
    volatile nnkiln_status status = NNKILN_OK;
    context->trap = &trap;
    context->error = error ? error : &unwanted;
    if (setjmp(trap))
        status = context->error->status;
    else
        job(context, data);
    context->trap = outer_trap;
    context->error = outer_error;
    return status;
}

nnkiln_status nk_try_once(void (*job)(NkContext *, void *), void *data, nnkiln_error *error) {
    NkContext context = {0};
    nnkiln_status status = nk_try(&context, job, data, error);
    nk_release(&context);
    return status;
}

nnkiln_status nk_report(nnkiln_error *error, nnkiln_status status, const char *format, ...) {
    if (!error) return status;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(error->message, sizeof error->message, format, arguments);
    va_end(arguments);
    // Names come from models, and messages go to terminals.
    for (char *c = error->message; *c; c++)
        if (((unsigned char)*c < ' ' && *c != '\n') || *c == 127) *c = '?';
    return error->status = status;
}

void nk_fail(NkContext *context, nnkiln_status status, const char *format, ...) {
    char cause[sizeof context->error->message];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(cause, sizeof cause, format, arguments);
    va_end(arguments);
    const char *file = context->file, *where = context->where;
    nk_report(context->error, status, "%.600s%s%.600s%s%s", file ? file : "", file ? ": " : "",
              where ? where : "", where ? ": " : "", cause);
    longjmp(*context->trap, 1);
}

void nk_fail_system(NkContext *context, const char *action, const char *path) {
    nk_fail(context, NNKILN_SYSTEM_ERROR, "cannot %s '%s': %s", action, path, strerror(errno));
}

static size_t gap_to(const void *pointer, size_t alignment) {
    return -(uintptr_t)pointer & (alignment - 1);
}

static char *new_block(NkContext *context, size_t bytes) {
    void **block = calloc(1, sizeof(void *) + ALIGNMENT + bytes);
    if (!block) nk_fail(context, NNKILN_OUT_OF_MEMORY, "out of memory for %zu bytes", bytes);
    *block = context->blocks;
    context->blocks = block;
    return (char *)(block + 1) + gap_to(block + 1, ALIGNMENT);
}

void *nk_allocate(NkContext *context, size_t count, size_t size) {
    if (size && count > PTRDIFF_MAX / 2 / size)
        nk_fail(context, NNKILN_OUT_OF_MEMORY, "out of memory for %zu items", count);
    size_t bytes = count * size;
#ifdef NK_SEPARATE_ALLOCATIONS
    return new_block(context, bytes); // lets a sanitizer see overruns
#endif
    if (bytes > BLOCK_BYTES / 4) return new_block(context, bytes);
    size_t gap = gap_to(context->cursor, bytes < ALIGNMENT ? sizeof(int64_t) : ALIGNMENT);
    if (gap + bytes >= context->room) {
        context->cursor = new_block(context, BLOCK_BYTES);
        context->room = BLOCK_BYTES;
        gap = 0;
    }
    char *memory = context->cursor + gap;
    context->cursor = memory + bytes;
    context->room -= gap + bytes;
    return memory;
}

void *nk_duplicate(NkContext *context, const void *data, size_t bytes) {
    void *copy = nk_allocate(context, bytes, 1);
    return bytes ? memcpy(copy, data, bytes) : copy;
}

void *nk_grow(NkContext *context, void *items, int count, int *capacity, size_t size) {
    if (count < *capacity) return items;
    if (count > INT_MAX / 2) nk_fail(context, NNKILN_OUT_OF_MEMORY, "a list is too long");
    int wanted = count ? 2 * count : 4;
    void *larger = nk_allocate(context, (size_t)wanted, size);
    *capacity = wanted;
    return count ? memcpy(larger, items, (size_t)count * size) : larger;
}

void nk_defer(NkContext *context, void (*release)(void *), void *data) {
    NkCleanup *cleanup = NK_NEW(context, NkCleanup, 1);
    *cleanup = (NkCleanup){release, data, context->cleanups};
    context->cleanups = cleanup;
}

void nk_release(NkContext *context) {
    NkContext old = *context;
    *context = (NkContext){0};
    for (NkCleanup *cleanup = old.cleanups; cleanup; cleanup = cleanup->next)
        cleanup->release(cleanup->data);
    while (old.blocks) {
        void *next = *(void **)old.blocks;
        free(old.blocks);
        old.blocks = next;
    }
}

static void release_subcontext(void *context) { nk_release(context); }

NkContext *nk_subcontext(NkContext *parent) {
    NkContext *context = NK_NEW(parent, NkContext, 1);
    *context = (NkContext){.trap = parent->trap, .error = parent->error, .file = parent->file};
    nk_defer(parent, release_subcontext, context);
    return context;
}

void nk_empty(NkContext *context) {
    NkContext empty = {.trap = context->trap, .error = context->error, .file = context->file};
    nk_release(context);
    *context = empty;
}

void nk_check(NkContext *context, nnkiln_status status) {
    if (status) nk_fail(context, status, "%s", context->error->message);
}
