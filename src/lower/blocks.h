/* Buffers that need a place in the arena. */
#ifndef NK_LOWER_BLOCKS_H
#define NK_LOWER_BLOCKS_H

#include "lower/lowering.h"

typedef struct NkBlock NkBlock;

struct NkBlock {
    NkBuffer *buffer;
    int64_t size, priority, offset, best_offset; /* offset is -1 until placed */
    int64_t bar[2];                /* the block being placed may not start between these */
    NK_LIST(NkBlock *) neighbours; /* alive at the same time */
};

static inline int nk_alignment_of(const NkLowering *l) {
    return l->graph->target ? nk_alignment(l->graph->target) : 64;
}

static inline NkBuffer *nk_root_of(NkBuffer *buffer) {
    return buffer->host ? buffer->host : buffer;
}

/* Gives each its offset and its neighbours, sorts them by offset, and returns the top. */
int64_t nk_place_blocks(NkLowering *l, NkBlock **blocks, int count);

#endif
