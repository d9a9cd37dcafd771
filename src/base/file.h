/* Mapped input files, and output files that appear whole or not at all. */
#ifndef NK_BASE_FILE_H
#define NK_BASE_FILE_H

#include "base/context.h"

/* Valid until the context is released. */
NkBytes nk_map_file(NkContext *context, const char *path);
/* Lets go of the memory under `part`, if it lies in the mapped file. It can still be read. */
void nk_page_out(NkBytes file, NkBytes part);
/* Creates the folder and its missing parents. */
void nk_make_directory(NkContext *context, const char *path, unsigned mode);

/* Written under a temporary name, which is removed unless the file is published. */
typedef struct NkOutput NkOutput;

NkOutput *nk_output_open(NkContext *context, const char *path);
void nk_output_write(NkOutput *output, const void *bytes, size_t count);
/* Close every file of a set before publishing any, so that a full disk leaves the old set. */
void nk_output_close(NkOutput *output);
void nk_output_publish(NkOutput *output);

#endif
