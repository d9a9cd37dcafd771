/* What the files that the device VM shares with the library need from base. */
#ifndef NK_BASE_FREESTANDING_H
#define NK_BASE_FREESTANDING_H

#include <stddef.h>
#include <stdint.h>

/* Set for the device VM, which has no heap, keeps no names, and never writes or packs. */
#ifndef NK_DEVICE
#define NK_DEVICE 0
#endif

/* Starts the prototype of a shared function. The device VM's files are joined into one, where such
 * a function is static, so that the compiler drops what the chosen kernels do not need. */
#ifndef NK_INTERNAL
#define NK_INTERNAL
#endif

#if NK_DEVICE
#define NK_HOSTED(...)
#else
#define NK_HOSTED(...) __VA_ARGS__
#endif

#define NK_COUNT(array) ((int)(sizeof(array) / sizeof((array)[0])))

#define NK_LIST(type)                                                                              \
    struct {                                                                                       \
        type *items;                                                                               \
        int count, capacity;                                                                       \
    }

typedef struct NkBytes {
    const uint8_t *data;
    size_t size;
} NkBytes;

typedef struct NkRange {
    int64_t low, high;
    int64_t typical; /* guides tuning, never correctness */
} NkRange;

#endif
