/* Memory for sizes that have no bound. Blocks only grow, so a steady workload stops allocating. */
#ifndef NK_KERNELS_HEAP_H
#define NK_KERNELS_HEAP_H

#include "kernels/inline.h"

typedef struct NkAllocator {
    void *(*reallocate)(void *context, void *memory, size_t bytes);
    void *context;
} NkAllocator;

typedef struct NkHeapBlock {
    char *data;
    int64_t bytes;
} NkHeapBlock;

NK_INLINE bool nk_reserve(NkAllocator allocator, NkHeapBlock *block, int64_t bytes) {
    if (bytes <= block->bytes) return true;
    if (!allocator.reallocate || bytes >> 40 || bytes > PTRDIFF_MAX / 2) return false;
    if (bytes < 2 * block->bytes) bytes = 2 * block->bytes;
    char *data = allocator.reallocate(allocator.context, block->data, (size_t)bytes);
    if (data) *block = (NkHeapBlock){data, bytes};
    return data;
}

NK_INLINE void nk_release_blocks(NkAllocator allocator, NkHeapBlock *blocks, int count) {
    for (int i = 0; i < count; i++) {
        if (blocks[i].data) allocator.reallocate(allocator.context, blocks[i].data, 0);
        blocks[i] = (NkHeapBlock){NULL, 0};
    }
}

#endif
