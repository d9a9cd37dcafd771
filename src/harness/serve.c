/* The harness's side of the protocol, and the model's memory. */
#include "harness/harness.h"

#include <stdlib.h>
#include <string.h>

enum { ALIGNMENT = 64 };

typedef struct Block {
    void *memory;
    char *data; /* aligned */
    size_t bytes;
} Block;

typedef struct Result {
    const void *data;
    int64_t shape[NK_SHAPE_WORDS];
} Result;

size_t nk_stack_bytes;
static size_t heap_bytes;
static Block weights, arena;

static void transfer(NkStream stream, const void *data, size_t bytes) {
    for (size_t done = 0, moved; done < bytes; done += moved)
        if (!(moved = nk_transfer(stream, (char *)data + done, bytes - done))) nk_exit(0);
}

void nk_die(const char *text, uint64_t number, unsigned base) {
    char digits[20], *end = digits + sizeof digits, *first = end;
    const char *rest = strchr(text, '%') + 1;
    do *--first = "0123456789abcdef"[number % base];
    while (number /= base);
    transfer(NK_LOG, text, (size_t)(rest - 1 - text));
    transfer(NK_LOG, first, (size_t)(end - first));
    transfer(NK_LOG, rest, strlen(rest));
    nk_exit(1);
}

void nk_die_of_overflow(void) { nk_die("it overflowed a stack of % bytes\n", NK_STACK_BYTES, 10); }

static Block allocate(int64_t bytes) {
    char *memory = bytes < PTRDIFF_MAX - ALIGNMENT ? malloc((size_t)bytes + ALIGNMENT) : NULL;
    if (!memory) nk_die("its RAM has no room for a block of % bytes\n", (uint64_t)bytes, 10);
    return (Block){memory, memory + -(uintptr_t)memory % ALIGNMENT, (size_t)bytes};
}

static Block receive(int64_t bytes) {
    Block block = allocate(bytes);
    transfer(NK_REQUESTS, block.data, block.bytes);
    return block;
}

/* Each block starts with its size, so that the total can be kept. */
static void *reallocate(void *context, void *memory, size_t bytes) {
    enum { HEADER = 16 / sizeof(size_t) };
    size_t *old = memory ? (size_t *)memory - HEADER : NULL, old_bytes = old ? *old : 0;
    (void)context;
    if (!bytes) return free(old), heap_bytes -= old_bytes, NULL;
    size_t *block = realloc(old, bytes + HEADER * sizeof(size_t));
    if (!block) return NULL;
    *block = bytes, heap_bytes += bytes - old_bytes;
    return block + HEADER;
}

/* A larger arena takes over the state. A new one holds rubbish, as RAM does. */
static void fit_arena(size_t bytes) {
    if (arena.data && bytes <= arena.bytes) return;
    if (!bytes) nk_die("the arena is beyond its % bits of address\n", 8 * sizeof(void *), 10);
    Block old = arena;
    arena = allocate((int64_t)bytes);
    memset(arena.data, 0xA5, bytes);
    if (old.data) {
        memcpy(arena.data, old.data, old.bytes);
        free(old.memory);
        return;
    }
    native_init(arena.data, weights.data);
    native_set_allocator(arena.data, reallocate, NULL);
}

static void send_output(NkPortSize size, const char *port) {
    if (size.late) {
        const Result *result = (const Result *)port;
        for (int axis = 0; axis < size.rank; axis++) size.bytes *= result->shape[axis];
        transfer(NK_REPLIES, result->shape, (size_t)size.rank * sizeof *result->shape);
        port = result->data;
    }
    transfer(NK_REPLIES, port, (size_t)size.bytes);
}

static int run(const int64_t *slots, char *const *ports, size_t arena_bytes) {
    int outcome = native_run(arena.data, slots, ports);
    if (nk_stack_bytes >= NK_STACK_BYTES) nk_die_of_overflow();
    const char *failure = outcome ? native_failure(arena.data) : NULL;
    NkReply reply = {outcome, failure ? (int64_t)strlen(failure) : 0, (int64_t)arena_bytes,
                     (int64_t)nk_stack_bytes, (int64_t)heap_bytes};
    transfer(NK_REPLIES, &reply, sizeof reply);
    transfer(NK_REPLIES, failure, (size_t)reply.failure_bytes);
    return outcome;
}

static void serve_request(NkRequest request) {
    const int64_t count = request.input_count + request.output_count;
    Block slots = receive(request.slot_count * (int64_t)sizeof(int64_t)),
          sizes = receive(count * (int64_t)sizeof(NkPortSize)),
          table = allocate(count * (int64_t)(sizeof(Block) + sizeof(char *)));
    const NkPortSize *size = (NkPortSize *)sizes.data;
    Block *blocks = (Block *)table.data;
    char **ports = (char **)(blocks + count);
    const size_t arena_bytes = native_arena_bytes((int64_t *)slots.data);
    fit_arena(arena_bytes);
    if (request.reset) native_reset(arena.data);
    for (int i = 0; i < count; i++) {
        blocks[i] = i < request.input_count
                        ? receive(size[i].bytes)
                        : allocate(size[i].late ? (int64_t)sizeof(Result) : size[i].bytes);
        ports[i] = blocks[i].data;
    }
    int outcome = run((int64_t *)slots.data, ports, arena_bytes);
    for (int i = 0; i < count; i++) {
        if (!outcome && i >= request.input_count) send_output(size[i], ports[i]);
        free(blocks[i].memory);
    }
    free(table.memory), free(sizes.memory), free(slots.memory);
}

void nk_serve(void) {
    // The environment moves a process's stack, and alignment must not change the figures.
    _Alignas(ALIGNMENT) NkRequest request;
    int64_t weight_bytes;
    transfer(NK_REQUESTS, &weight_bytes, sizeof weight_bytes);
    weights = receive(weight_bytes);
    for (;;) {
        transfer(NK_REQUESTS, &request, sizeof request);
        serve_request(request);
    }
}
