/* The calls on files, and the clock, that differ between POSIX, Windows and WASI. Those that return
 * a truth value leave the cause of a failure in errno. */
#ifndef NK_BASE_SYSTEM_H
#define NK_BASE_SYSTEM_H

#include <stdbool.h>
#include <stddef.h>
#include <stdio.h>

/* The first `size` bytes of a file, to read. */
bool nk_system_map(const char *path, size_t size, const void **data);
void nk_system_unmap(const void *data, size_t size);
/* Lets go of the memory under a part of what was mapped, where it can be read again. */
void nk_system_page_out(const void *data, size_t start, size_t size);
bool nk_system_make_directory(const char *path, unsigned mode);
/* Fails if the file exists. */
FILE *nk_system_create(const char *path);
/* Replaces any file at `to`. */
bool nk_system_rename(const char *from, const char *to);
long nk_system_process(void);
/* A monotonic clock. */
double nk_seconds(void);

#endif
