/* What passes between nnkiln and the harness, in little-endian 64-bit words.
 *
 *   once, to the harness   a length, and the weights, unless they are in flash
 *   for each run           NkRequest, the slots, an NkPortSize for each port, and the inputs
 *   from the emulator      an NkCount and a name for each function that ran, then an empty NkCount
 *   from the harness       NkReply, then the failure or the outputs; a late one's shape comes first
 */
#ifndef NK_HARNESS_PROTOCOL_H
#define NK_HARNESS_PROTOCOL_H

#include <stdint.h>

enum { NK_STACK_BYTES = 256 << 10, NK_SHAPE_WORDS = 8 };

typedef struct NkRequest {
    int64_t reset, slot_count, input_count, output_count;
} NkRequest;

/* An output is late if its shape depends on the data. `bytes` is then that of one element. */
typedef struct NkPortSize {
    int64_t bytes, late, rank;
} NkPortSize;

typedef struct NkCount {
    uint64_t instructions, name_bytes;
} NkCount;

typedef struct NkReply {
    int64_t outcome, failure_bytes, arena_bytes, stack_bytes, heap_bytes;
} NkReply;

#endif
