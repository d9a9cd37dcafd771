/* Files of program binaries and of tuned tiles. Each starts with its key and a hash of the rest, so
 * that a damaged one counts as missing. Failing to write one is no error. */
#ifndef NK_OPENCL_CACHE_H
#define NK_OPENCL_CACHE_H

#include "backends/opencl/host/api.h"
#include "base/hash.h"

enum { NK_CL_PATH = 4096 };

typedef struct NkClCacheHeader {
    uint64_t key, size, hash;
} NkClCacheHeader;

static inline bool nk_cl_cache_path(char *path, const char *folder, uint64_t key,
                                    const char *extension) {
    return folder && snprintf(path, NK_CL_PATH, "%s/%016llx.%s", folder, (unsigned long long)key,
                              extension) < NK_CL_PATH;
}

/* Returns what the caller frees, or NULL. */
static inline void *nk_cl_read_cache(const char *folder, uint64_t key, const char *extension,
                                     size_t *size) {
    char path[NK_CL_PATH];
    NkClCacheHeader header;
    void *data = NULL;
    FILE *file = nk_cl_cache_path(path, folder, key, extension) ? fopen(path, "rb") : NULL;
    if (!file) return NULL;
    const long length = fseek(file, 0, SEEK_END) ? 0 : ftell(file);
    const bool whole = length > (long)sizeof header && !fseek(file, 0, SEEK_SET) &&
                       fread(&header, sizeof header, 1, file) == 1 && header.key == key &&
                       header.size == (size_t)length - sizeof header &&
                       (data = malloc(*size = (size_t)header.size)) &&
                       fread(data, *size, 1, file) == 1 && nk_hash(key, data, *size) == header.hash;
    fclose(file);
    if (!whole) free(data);
    return whole ? data : NULL;
}

/* It appears whole, by a rename from a name that no other writer has. */
static inline bool nk_cl_write_cache(const char *folder, uint64_t key, const char *extension,
                                     const void *data, size_t size) {
    enum { ATTEMPTS = 100 };
    const NkClCacheHeader header = {key, size, nk_hash(key, data, size)};
    char path[NK_CL_PATH], draft[NK_CL_PATH + 16];
    FILE *file = NULL;
    if (!nk_cl_cache_path(path, folder, key, extension)) return false;
    for (int i = 0; i < ATTEMPTS && !file; i++) {
        snprintf(draft, sizeof draft, "%s.%d", path, i);
        file = fopen(draft, "wbx");
    }
    if (!file) return false;
    const bool written =
        fwrite(&header, sizeof header, 1, file) == 1 && fwrite(data, size, 1, file) == 1;
    if (!fclose(file) && written &&
        (!rename(draft, path) || (!remove(path) && !rename(draft, path))))
        return true;
    return remove(draft), false;
}

#endif
