/* A firmware, or a host program, that opens and runs the modules that device_vm.py sends it. It
 * speaks in 32-bit words, over the harness's streams. */
#include "harness/harness.h"
#include "nnkiln/device.h"

#include <stdlib.h>
#include <string.h>

enum { OPEN, RUN, RESET };

static nnkiln_device device;
static char *module, *ram;
size_t nk_stack_bytes;

#ifdef __linux__
#define MEASURE(call) call
#else
#define MEASURE NK_CALL
#endif

static void transfer(NkStream stream, const void *data, size_t bytes) {
    for (size_t done = 0, moved; done < bytes; done += moved)
        if (!(moved = nk_transfer(stream, (char *)data + done, bytes - done))) nk_exit(0);
}

void nk_die(const char *text, uint64_t number, unsigned base) {
    (void)number, (void)base;
    transfer(NK_LOG, text, strlen(text));
    nk_exit(1);
}

void nk_die_of_overflow(void) { nk_die("the stack overflowed\n", 0, 0); }

static int32_t receive(void) {
    int32_t word = 0;
    transfer(NK_REQUESTS, &word, sizeof word);
    return word;
}

static void send_status(nnkiln_device_status status) {
    const int32_t words[] = {status,
                             device.instruction,
                             device.opcode,
                             (int32_t)device.ram_bytes,
                             (int32_t)nk_stack_bytes,
                             device.input_count,
                             device.output_count};
    transfer(NK_REPLIES, words, sizeof words);
}

static void describe(const nnkiln_device_port *port) {
    const int32_t words[] = {port->element, port->rank, port->zero_point};
    transfer(NK_REPLIES, words, sizeof words);
    transfer(NK_REPLIES, &port->scale, sizeof port->scale);
    transfer(NK_REPLIES, port->shape, sizeof port->shape);
}

/* Blocks have their exact sizes, so that a sanitizer sees any access beyond them. */
static void open_module(void) {
    enum { MOST_DIMENSIONS = 8 };
    int32_t dimensions[MOST_DIMENSIONS];
    const size_t skew = (size_t)receive(), bytes = (size_t)receive(), ram_bytes = (size_t)receive();
    const int count = receive();
    free(module), free(ram);
    module = malloc(bytes ? skew + bytes : skew + 1), ram = malloc(ram_bytes ? ram_bytes : 1);
    if (!module || !ram || count > MOST_DIMENSIONS) nk_die("the request is too large\n", 0, 0);
    transfer(NK_REQUESTS, dimensions, (size_t)count * sizeof *dimensions);
    transfer(NK_REQUESTS, module + skew, bytes);
    memset(ram, 0xA5, ram_bytes);
    nnkiln_device_status status;
    MEASURE(status = nnkiln_device_open(&device, module + skew, bytes, ram, ram_bytes, dimensions,
                                        count));
    send_status(status);
    nnkiln_device_port port;
    for (int i = 0; !nnkiln_device_input(&device, i, &port); i++) describe(&port);
    for (int i = 0; !nnkiln_device_output(&device, i, &port); i++) describe(&port);
}

/* harness/count.c counts from the start of one of these names to the return into the other. */
static volatile nnkiln_device_status outcome;
__attribute__((noinline)) void model_run(void);
void model_run(void) { outcome = nnkiln_device_run(&device); }

__attribute__((noinline)) int native_run(void *arena, const int64_t *slot, char *const *ports) {
    (void)arena, (void)slot, (void)ports;
    MEASURE(model_run());
    return outcome;
}

static void run_module(void) {
    nnkiln_device_port port;
    for (int i = 0; !nnkiln_device_input(&device, i, &port); i++)
        transfer(NK_REQUESTS, port.data, port.bytes);
    send_status((nnkiln_device_status)native_run(NULL, NULL, NULL));
    for (int i = 0; !outcome && !nnkiln_device_output(&device, i, &port); i++)
        transfer(NK_REPLIES, port.data, port.bytes);
}

void nk_serve(void) {
    for (;;) {
        const int32_t request = receive();
        if (request == OPEN) open_module();
        if (request == RUN) run_module();
        if (request == RESET) send_status(nnkiln_device_reset(&device));
    }
}
