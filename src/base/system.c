#include "base/system.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#if defined(_WIN32) || defined(__wasi__)
bool nk_system_map(const char *path, size_t size, const void **data) {
    enum { ALIGNMENT = 64 }; // as a mapping has; the byte before says how far it moved
    FILE *file = fopen(path, "rb");
    if (!file) return false;
    unsigned char *block = malloc(size + ALIGNMENT);
    size_t gap = ALIGNMENT - (size_t)block % ALIGNMENT;
    bool whole = block && fread(block + gap, 1, size, file) == size;
    fclose(file);
    if (!whole) return errno = block ? EIO : ENOMEM, free(block), false;
    block[gap - 1] = (unsigned char)gap;
    return *data = block + gap, true;
}

void nk_system_unmap(const void *data, size_t size) {
    unsigned char *bytes = (unsigned char *)data;
    (void)size, free(bytes - bytes[-1]);
}

void nk_system_page_out(const void *data, size_t start, size_t size) {
    (void)data, (void)start, (void)size;
}

#else
#include <sys/mman.h>

bool nk_system_map(const char *path, size_t size, const void **data) {
    int descriptor = open(path, O_RDONLY | O_CLOEXEC);
    if (descriptor < 0) return false;
    *data = mmap(NULL, size, PROT_READ, MAP_PRIVATE, descriptor, 0);
    close(descriptor);
    return *data != MAP_FAILED;
}

void nk_system_unmap(const void *data, size_t size) { munmap((void *)data, size); }

void nk_system_page_out(const void *data, size_t start, size_t size) {
    size_t page = (size_t)sysconf(_SC_PAGESIZE);
    madvise((char *)data + start - start % page, size + start % page, MADV_DONTNEED);
}
#endif

#ifdef _WIN32
#include <windows.h>

bool nk_system_make_directory(const char *path, unsigned mode) { return (void)mode, !mkdir(path); }

FILE *nk_system_create(const char *path) {
    int descriptor = open(path, O_WRONLY | O_CREAT | O_EXCL | O_BINARY | O_NOINHERIT, 0666);
    return descriptor < 0 ? NULL : fdopen(descriptor, "wb");
}

bool nk_system_rename(const char *from, const char *to) {
    return errno = EACCES, MoveFileExA(from, to, MOVEFILE_REPLACE_EXISTING);
}

double nk_seconds(void) {
    LARGE_INTEGER ticks, rate;
    QueryPerformanceCounter(&ticks), QueryPerformanceFrequency(&rate);
    return (double)ticks.QuadPart / (double)rate.QuadPart;
}

#else
bool nk_system_make_directory(const char *path, unsigned mode) { return !mkdir(path, mode); }
FILE *nk_system_create(const char *path) { return fopen(path, "wbxe"); }
bool nk_system_rename(const char *from, const char *to) { return !rename(from, to); }

double nk_seconds(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec * 1e-9;
}
#endif

#ifdef __wasi__
long nk_system_process(void) { return 0; }
#else
long nk_system_process(void) { return getpid(); }
#endif
