/* A layer's tiles and their order. The simulator and generated C walk the same tables. */
#ifndef NK_ACCEL_TABLES_H
#define NK_ACCEL_TABLES_H

#include "backends/accel/runtime/hooks.h"
#include "kernels/band.h"
#include "kernels/frame.h"

/* The first four loops cut the output. The depth is a product's inputs, or a pool's rows of taps.
 */
enum { NK_LOOP_BATCH, NK_LOOP_ROWS, NK_LOOP_COLUMNS, NK_LOOP_CHANNELS, NK_LOOP_DEPTH, NK_LOOPS };
/* From the innermost, with the channels inside the pixels or outside them. */
#define NK_LOOP_ORDERS                                                                             \
    {                                                                                              \
        {NK_LOOP_DEPTH, NK_LOOP_CHANNELS, NK_LOOP_COLUMNS, NK_LOOP_ROWS, NK_LOOP_BATCH}, {         \
            NK_LOOP_DEPTH, NK_LOOP_COLUMNS, NK_LOOP_ROWS, NK_LOOP_BATCH, NK_LOOP_CHANNELS          \
        }                                                                                          \
    }
/* What else an operand's axis may follow. */
enum { NK_WHOLE_AXIS = NK_LOOPS, NK_WINDOW_ROWS, NK_WINDOW_COLUMNS, NK_GROUP_DEPTH };

typedef enum NkHome {
    NK_HOME_NONE,   /* the layer lacks this operand */
    NK_HOME_BASE,   /* where the host has it */
    NK_HOME_HALVES, /* in the copy of the tensors that holds float16 */
    NK_HOME_WEIGHTS,
    NK_HOME_TILES, /* weights that are stored tile by tile */
    NK_HOME_CHIP   /* it stays in a scratchpad from layer to layer */
} NkHome;

/* An operand, and the buffers that its tiles pass through. The output's also hold partial sums, and
 * nothing else if it stays on the chip. */
typedef struct NkTileStream {
    int32_t home, base, element;
    ptrdiff_t offset; /* in its home */
    uint8_t follows[NK_TILE_AXES];
    ptrdiff_t size[NK_TILE_AXES], stride[NK_TILE_AXES];
    int32_t scratchpad, buffers; /* one or two */
    ptrdiff_t start, buffer_bytes;
} NkTileStream;

typedef struct NkTileCut {
    ptrdiff_t tile[NK_LOOPS];
    bool channels_outside; /* else inside the pixels. The depth is innermost */
    bool turns; /* each loop goes back the way it came, and so meets its last tiles again */
} NkTileCut;

typedef struct NkTileSchedule {
    NkTileLayer layer;
    ptrdiff_t extent[NK_LOOPS]; /* the channels and the depth are a group's */
    int32_t groups, units, alignment;
    NkTileCut tiling;
    NkTileStream streams[NK_TILE_OPERANDS];
} NkTileSchedule;

static inline ptrdiff_t nk_tiles_along(const NkTileSchedule *s, int loop) {
    return nk_div_up(s->extent[loop], s->tiling.tile[loop]) *
           (loop == NK_LOOP_CHANNELS ? s->groups : 1);
}

static inline int64_t nk_output_tiles(const NkTileSchedule *s) {
    int64_t count = 1;
    for (int loop = 0; loop < NK_LOOP_DEPTH; loop++) count *= nk_tiles_along(s, loop);
    return count;
}

static inline bool nk_has_partial_sums(const NkTileSchedule *s) {
    return s->tiling.tile[NK_LOOP_DEPTH] < s->extent[NK_LOOP_DEPTH];
}

/* A pixel's bytes in a buffer. A single element is never padded. */
static inline ptrdiff_t nk_padded_bytes(const NkTileSchedule *s, int operand, ptrdiff_t channels) {
    const NkTileStream *stream = &s->streams[operand];
    return (stream->size[NK_CHANNELS] > 1 ? nk_round_up(channels, s->alignment) : 1) *
           (!operand && nk_has_partial_sums(s) ? 4 : nk_element_bytes(stream->element));
}

static inline void nk_set_dense(ptrdiff_t *stride, const ptrdiff_t *size, ptrdiff_t element,
                                ptrdiff_t pixel) {
    stride[3] = element, stride[2] = pixel, stride[1] = pixel * size[2],
    stride[0] = stride[1] * size[1];
}

#endif
