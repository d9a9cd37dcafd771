/* The device VM: runs a .nnk module in place, in one block of RAM, with no heap or C library.
 * `nnkiln runtime` writes its sources, and docs/device-vm.md describes it. */
#ifndef NNKILN_DEVICE_H
#define NNKILN_DEVICE_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Of the module and of the RAM. */
#define NNKILN_DEVICE_ALIGN 8

typedef enum nnkiln_device_status {
    NNKILN_DEVICE_OK = 0,
    NNKILN_DEVICE_NOT_A_MODULE,
    NNKILN_DEVICE_OTHER_VERSION,
    NNKILN_DEVICE_TRUNCATED,
    NNKILN_DEVICE_MISALIGNED,
    NNKILN_DEVICE_DAMAGED,        /* the checksum does not match, or the code cannot be read */
    NNKILN_DEVICE_TOO_LARGE,      /* a size of 1 GiB or more, or an instruction of too many axes */
    NNKILN_DEVICE_NEEDS_KERNEL,   /* this build lacks the instruction's kernel, or floating point */
    NNKILN_DEVICE_NEEDS_RAM,      /* see `ram_bytes` */
    NNKILN_DEVICE_NEEDS_HEAP,     /* for an output whose size depends on data, or a growing state */
    NNKILN_DEVICE_OTHER_TARGET,   /* the module was not compiled for a microcontroller */
    NNKILN_DEVICE_INVALID,        /* operands do not suit each other, or lie outside their memory */
    NNKILN_DEVICE_BAD_DIMENSIONS, /* the module does not take those that were given */
    NNKILN_DEVICE_BAD_INPUT,      /* a run met an index out of range, or failed a check */
    NNKILN_DEVICE_NOT_OPEN,
    NNKILN_DEVICE_NO_SUCH_PORT
} nnkiln_device_status;

typedef struct nnkiln_device {
    size_t ram_bytes; /* what the module needs */
    int input_count, output_count;
    /* After a failure: the instruction's number in the body, as `nnkiln inspect --bytecode` shows
     * it, and its opcode; or -1 and 0. */
    int instruction, opcode;
    void *memory; /* the RAM, once the module is open */
} nnkiln_device;

/* A dense row-major tensor in the block of RAM. */
typedef struct nnkiln_device_port {
    void *data;
    size_t bytes;
    int element; /* ONNX's number: 1 is float32, 2 uint8, 3 int8, 5 int16 and 6 int32 */
    int rank;
    int32_t shape[8];
    float scale; /* integers stand for scale * (integer - zero_point), unless this is 0 */
    int32_t zero_point;
} nnkiln_device_port;

/* Checks the whole module, lays it out in the RAM and resets it. Both must last while it is used,
 * and nothing needs closing. `module_bytes` may be more than the module's size.
 *
 * `dimensions` are the sizes of the module's free dimensions, in the order that `nnkiln inspect`
 * lists them. Any beyond `dimension_count` take their least size.
 *
 * This is also how to ask what a module needs. With NNKILN_DEVICE_NEEDS_RAM, `ram_bytes` is exact
 * unless the block was too small even to read the module in, which takes a kilobyte or two; then it
 * is what the next attempt needs to get further. */
nnkiln_device_status nnkiln_device_open(nnkiln_device *device, const void *module,
                                        size_t module_bytes, void *ram, size_t ram_bytes,
                                        const int32_t *dimensions, int dimension_count);

nnkiln_device_status nnkiln_device_input(const nnkiln_device *device, int index,
                                         nnkiln_device_port *port);
nnkiln_device_status nnkiln_device_output(const nnkiln_device *device, int index,
                                          nnkiln_device_port *port);

/* Zeroes the state that a streaming model keeps from run to run. */
nnkiln_device_status nnkiln_device_reset(nnkiln_device *device);
/* In a module compiled with --io arena, a run may overwrite the inputs, and writing an input may
 * overwrite the outputs. */
nnkiln_device_status nnkiln_device_run(nnkiln_device *device);

#ifdef __cplusplus
}
#endif
#endif
