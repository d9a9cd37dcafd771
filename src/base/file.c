#include "base/file.h"

#include "base/text.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

static void unmap(void *data) {
    const NkBytes *bytes = data;
    if (bytes->size) munmap((void *)bytes->data, bytes->size);
}

NkBytes nk_map_file(NkContext *context, const char *path) {
    NkBytes *bytes = NK_NEW(context, NkBytes, 1);
    nk_defer(context, unmap, bytes);
    struct stat status;
    if (stat(path, &status)) nk_fail_system(context, "open", path);
    if (!S_ISREG(status.st_mode))
        nk_fail(context, NNKILN_SYSTEM_ERROR, "'%s' is not a regular file", path);
    if (!status.st_size) return (NkBytes){(const uint8_t *)"", 0};
    int descriptor = open(path, O_RDONLY | O_CLOEXEC);
    if (descriptor < 0) nk_fail_system(context, "open", path);
    void *data = mmap(NULL, (size_t)status.st_size, PROT_READ, MAP_PRIVATE, descriptor, 0);
    close(descriptor);
    if (data == MAP_FAILED) nk_fail_system(context, "read", path);
    return *bytes = (NkBytes){data, (size_t)status.st_size};
}

void nk_page_out(NkBytes file, NkBytes part) {
    size_t page = (size_t)sysconf(_SC_PAGESIZE),
           start = (uintptr_t)part.data - (uintptr_t)file.data;
    if (start < file.size && part.size <= file.size - start)
        madvise((char *)file.data + start - start % page, part.size + start % page, MADV_DONTNEED);
}

void nk_make_directory(NkContext *context, const char *path, unsigned mode) {
    char *prefix = nk_format(context, "%s/", path);
    for (char *slash = strchr(prefix + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = 0;
        if (mkdir(prefix, mode) && errno != EEXIST) nk_fail_system(context, "create", prefix);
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
        output->temporary = nk_format(context, "%s.%ld-%d.partial", path, (long)getpid(), attempt);
        output->stream = fopen(output->temporary, "wbxe");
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
    if (rename(output->temporary, output->path))
        nk_fail_system(output->context, "write", output->path);
    output->pending = false;
}
