/* What tiled code asks of an accelerator. A chip's owner fills in these hooks. */
#ifndef NK_ACCEL_HOOKS_H
#define NK_ACCEL_HOOKS_H

#include "base/element.h"
#include "kernels/attributes.h"
#include "kernels/function_table.h"

#include <stddef.h>

enum { NK_TILE_AXES = 4, NK_TILE_OPERANDS = 10, NK_MAX_SCRATCHPADS = 3 };
/* A copy's tag is below this, and no two copies that are under way on a unit have the same. */
enum { NK_COPY_TAGS = 2 * NK_TILE_OPERANDS };

/* A tile in a scratchpad, as [batch, rows, columns, channels]. Strides are in bytes, and zero
 * repeats. The channels are adjacent. An operand that a layer lacks has no element type. */
typedef struct NkTileView {
    char *data;
    int32_t scratchpad, element;
    ptrdiff_t offset; /* of `data`, within the scratchpad */
    ptrdiff_t size[NK_TILE_AXES], stride[NK_TILE_AXES];
} NkTileView;

typedef struct NkTileCopy {
    NkTileView tile;
    char *memory;
    ptrdiff_t memory_stride[NK_TILE_AXES];
    bool to_memory;
    int tag;
} NkTileCopy;

/* Operands follow the output, and those of an expression come last. */
typedef enum NkTileKind {
    NK_TILE_PRODUCT,   /* input, weights as [tap row, tap column, input, output], and bias */
    NK_TILE_DEPTHWISE, /* the same, with one input for each output */
    NK_TILE_POOL,
    NK_TILE_MAP,
    NK_TILE_SOFTMAX, /* these three take whole lines, along `line_axis` */
    NK_TILE_NORMALIZE,
    NK_TILE_REDUCE
} NkTileKind;

/* A product of bytes has these in place of a bias: int32 rows of biases, multipliers, shifts and
 * weights' zeros; the input's zero; any table of 256 levels; and any tensor to combine with. */
enum { NK_TILE_COLUMNS = 3, NK_TILE_ZERO, NK_TILE_TABLE, NK_TILE_OTHER };

/* What a layer computes. Padding is explicit. */
typedef struct NkTileLayer {
    int32_t kind, of_bytes, operand_count, line_axis;
    ptrdiff_t input_size[2]; /* the whole image's height and width */
    NkAttributes attributes;
    NkExpression expression;
} NkTileLayer;

/* One tile's work. A sum may take several jobs: the first starts it, the last finishes it into the
 * output, and between them it lies in `sums`, as float32 or int32. The output may start each of its
 * pixels where that pixel's sums start. */
typedef struct NkTileJob {
    const NkTileLayer *layer;
    NkTileView operands[NK_TILE_OPERANDS], sums;
    bool is_first, is_last;
    ptrdiff_t origin[2];          /* the output tile's first row and column, in the whole image */
    ptrdiff_t input_origin[2];    /* and the input tile's */
    ptrdiff_t first_tap, end_tap; /* the rows of the window that this job takes */
} NkTileJob;

/* Any that is NULL has a default in plain C. `unit` counts the accelerators. */
typedef struct NkTileHooks {
    void *context;
    char *(*scratchpad)(void *context, int unit, int index); /* aligned to 8 */
    void (*start_copy)(void *context, int unit, const NkTileCopy *copy);
    void (*wait_for_copy)(void *context, int unit, int tag);
    /* Returns when the job is done. Copies go on meanwhile. */
    void (*compute)(void *context, int unit, const NkTileJob *job);
    /* Must call task(data, unit) for each unit below `count`, and return when all have finished. */
    void (*each_unit)(void *context, void (*task)(void *data, int unit), void *data, int count);
} NkTileHooks;

#endif
