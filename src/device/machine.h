/* The device VM. Its RAM holds, in order: an NkMachine, the slots, the extents, any ports outside
 * the arena, the arena, and the tables of the one layer or stream that is running. */
#ifndef NK_DEVICE_MACHINE_H
#define NK_DEVICE_MACHINE_H

#include "device/code.h"
#include "nnkiln/device.h"
#include "program/codec.h"

/* Of a port from the start of the slots, or of a constant from the start of the module. */
typedef struct NkExtent {
    int32_t start, bytes;
} NkExtent;

typedef struct NkMachine {

    char *bases[NK_BASE_PORTS];
    NkExtent *extents; /* of the inputs, the outputs and the constants */
    NkBytes ports[2], body;
    char *tables;
    ptrdiff_t table_bytes;
    NkSize arena_bytes;
    int early;         /* how many instructions of the body come before one that may write a slot */
    NkProgram program; /* with counts, and no items */
} NkMachine;

NK_INLINE int64_t *nk_slots(const NkMachine *m) { return (int64_t *)m->bases[NK_BASE_SLOTS]; }

/* The tables are also the geometry, so they come in whole axes. */
NK_INLINE size_t nk_whole_axes(size_t bytes) {
    return (bytes + sizeof(NkAxis) - 1) & -sizeof(NkAxis);
}

/* reader.c: decodes one item at a time. */
typedef struct NkReader {
    NkCodec codec;
    nnkiln_device_status status; /* the first failure */
    char *room;                  /* for operands, axes and steps */
    size_t room_bytes;
} NkReader;

/* With no room, which only tensor instructions need. */
NK_INTERNAL NkCodec *nk_start_reading(NkReader *reader, const NkMachine *m, NkBytes code);

/* The codec's faults have the numbers of their statuses. */
NK_INLINE nnkiln_device_status nk_status_of(NkCodeFault fault) {
    _Static_assert((int)NK_CODE_UNKNOWN_OP == (int)NNKILN_DEVICE_NEEDS_KERNEL, "the lists differ");
    return (nnkiln_device_status)fault;
}

typedef enum NkPass { NK_SHAPING, NK_CHECKING, NK_RUNNING } NkPass;

/* A pass over a list of instructions. */
typedef struct NkWalk {
    NkMachine *machine;
    nnkiln_device *device;
    NkPass pass;
    NkBytes code;
    int at, resume; /* instructions before `resume` are jumped over */

    /* Layers wait at the start of the tables until their stream is whole, and their operands at the
     * end. While checking, each has the tables to itself. */
    int waiting;
    ptrdiff_t stream_bytes, operand_bytes;
    ptrdiff_t most_table_bytes;
} NkWalk;

/* layers.c: adds a layer to the tables. Checking also grows the arena to hold its scratch. */
NK_INTERNAL nnkiln_device_status nk_add_layer(NkWalk *walk, const NkInstruction *instruction);
/* walk.c */
NK_INTERNAL nnkiln_device_status nk_walk(NkWalk *walk, int count);

#endif
