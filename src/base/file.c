#include "base/file.h"

#include "base/system.h"
#include "base/text.h"

#include <errno.h>
#include <string.h>
#include <sys/stat.h>

static void unmap(void *data) {
    const NkBytes *bytes = data;
    if (bytes->size) nk_system_unmap(bytes->data, bytes->size);
}

NkBytes nk_map_file(NkContext *context, const char *path) {
    NkBytes *bytes = NK_NEW(context, NkBytes, 1);
    nk_defer(context, unmap, bytes);
    struct stat status;
    if (stat(path, &status)) nk_fail_system(context, "open", path);
    if (!S_ISREG(status.st_mode))
        nk_fail(context, NNKILN_SYSTEM_ERROR, "'%s' is not a regular file", path);
    if (!status.st_size) return (NkBytes){(const uint8_t *)"", 0};
    if (status.st_size > PTRDIFF_MAX)
        nk_fail(context, NNKILN_UNSUPPORTED, "'%s' is too large for 32-bit addresses", path);
    const void *data;
    if (!nk_system_map(path, (size_t)status.st_size, &data)) nk_fail_system(context, "open", path);
    return *bytes = (NkBytes){data, (size_t)status.st_size};
}

void nk_page_out(NkBytes file, NkBytes part) {
    size_t start = (uintptr_t)part.data - (uintptr_t)file.data;
    if (start < file.size && part.size <= file.size - start)
        nk_system_page_out(file.data, start, part.size);
}

void nk_make_directory(NkContext *context, const char *path, unsigned mode) {
    char *prefix = nk_format(context, "%s/", path);
    for (char *slash = strchr(prefix + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = 0;
        if (!nk_system_make_directory(prefix, mode) && errno != EEXIST)
            nk_fail_system(context, "create", prefix);
        *slash = '/';
    }
}

struct NkOutput {
    NkContext *context;
    const char *path, *temporary;
    FILE *stream;
    bool pending;
};

static void discard(void *data) {
    const NkOutput *output = data;
    if (output->stream) fclose(output->stream);
    if (output->pending) remove(output->temporary);
}

NkOutput *nk_output_open(NkContext *context, const char *path) {
    NkOutput *output = NK_NEW(context, NkOutput, 1);
    *output = (NkOutput){.context = context, .path = path};
    nk_defer(context, discard, output);
    for (int attempt = 0; !output->stream; attempt++) {
        output->temporary =
            nk_format(context, "%s.%ld-%d.partial", path, nk_system_process(), attempt);
        output->stream = nk_system_create(output->temporary);
        if (!output->stream && errno != EEXIST) nk_fail_system(context, "write", path);
    }
    output->pending = true;
    return output;
}

void nk_output_write(NkOutput *output, const void *bytes, size_t count) {
    if (count && fwrite(bytes, 1, count, output->stream) != count)
        nk_fail_system(output->context, "write", output->path);
}

void nk_output_close(NkOutput *output) {
    FILE *stream = output->stream;
    output->stream = NULL;
    if (stream && fclose(stream)) nk_fail_system(output->context, "write", output->path);
}

void nk_output_publish(NkOutput *output) {
    nk_output_close(output);
    if (!nk_system_rename(output->temporary, output->path))
        nk_fail_system(output->context, "write", output->path);
    output->pending = false;
}
