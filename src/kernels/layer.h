/* A layer: one tensor instruction with its kernel chosen. The VM builds these tables at load, and
 * generated C holds the same ones as constants. */
#ifndef NK_KERNELS_LAYER_H
#define NK_KERNELS_LAYER_H

#include "base/element.h"
#include "kernels/attributes.h"
#include "kernels/function_table.h"
#include "kernels/inline.h"
#include "kernels/kernel_list.h"

#define NK_MAX_OPERANDS 10
/* Packed weights come in panels of this many columns, whatever the vector length. */
#define NK_PANEL 16

typedef struct NkAxis {
    ptrdiff_t size, stride; /* in elements */
} NkAxis;

/* Sizes live in one array of axes, the geometry, so that dynamic shapes change nothing else. */
typedef struct NkOperand {
    int32_t base;
    int32_t
        place; /* of an axis of its ring's rows, or 0, and its offset in bytes; its own follow */
    uint8_t element, rank;
} NkOperand;

/* A layer's part in a chain. */
typedef struct NkLink {
    int32_t followers, step; /* only the first layer counts the rest; a step is in output rows */
    ptrdiff_t ring, ring_offset; /* the output's rows, and their place in scratch or else -1 */
    ptrdiff_t scratch;           /* for one worker of the whole chain, again at the first layer */
} NkLink;

/* A layer's part in a stream, which its first layer's link counts. A period of zero is none. */
typedef struct NkPace {
    int32_t start, period, rows;
} NkPace;

/* What select decided. It holds for every size that the layer may see. */
typedef struct NkPlan {
    int32_t kernel;
    int32_t block[2]; /* the most work that the scratch holds at once */
    int32_t factor;   /* a transform's tile, or the pixels that a convolution folds into channels */
    int32_t form;     /* flags, for byte kernels */
    int32_t prepacked;
    int32_t weights, biases; /* the panels' element type, and the floats that come before them */
    /* The epilogue is either an expression, or an optional residual and then a clamp or slopes. */
    int32_t expression, residual, slopes;
    float low, high;
    float cost; /* cycles for each output element */
    ptrdiff_t shared_scratch, worker_scratch;
    NkAxis rounded; /* rows of input as bfloat16, which end the worker's scratch; in floats */
    NkLink link;
    NkPace pace;
} NkPlan;

NK_INLINE ptrdiff_t nk_own_scratch_floats(const NkPlan *plan) {
    return plan->worker_scratch / 4 - plan->rounded.size * plan->rounded.stride;
}

NK_INLINE ptrdiff_t nk_worker_scratch(const NkPlan *plan) {
    return plan->link.followers && !plan->pace.period ? plan->link.scratch : plan->worker_scratch;
}

typedef struct NkLayer {
    const NkOperand *operands; /* the output, the inputs, and from `first_extra` the epilogue's */
    int32_t operand_count, first_extra;
    int32_t scratch_place;
    ptrdiff_t packed_offset;
    NkPlan plan;
    NkAttributes attributes;
    NkExpression expression; /* where it is interpreted */
} NkLayer;

typedef struct NkSpan {
    ptrdiff_t begin, end;
} NkSpan;

typedef struct NkRegion {
    NkSpan rows, columns;
} NkRegion;

/* The last two axes of the operands that an expression reads and writes. */
typedef struct NkPlane {
    float *data[NK_MAX_OPERANDS];
    ptrdiff_t stride[NK_MAX_OPERANDS];
} NkPlane;

typedef struct NkCall NkCall;
typedef void (*NkEvaluate)(const NkCall *call, const NkPlane *plane, const NkRegion *region);

/* A layer with its addresses resolved. */
struct NkCall {
    const NkLayer *layer;
    char *data[NK_MAX_OPERANDS];
    const NkAxis *axes[NK_MAX_OPERANDS];
    const float *packed;
    NkEvaluate evaluate;
};

/* One worker's share of a call. */
typedef struct NkWorker {
    int index, count;
    void *scratch;
    const struct NkBand *band; /* in a chain, all that there is to do */
} NkWorker;

typedef enum NkOutcome {
    NK_DONE,
    NK_BAD_SIZE,
    NK_BAD_INDEX,
    NK_FAILED_CHECK,
    NK_NO_MEMORY
} NkOutcome;
typedef NkOutcome (*NkKernel)(const NkCall *call, const NkWorker *worker);

NK_INLINE int nk_rank(const NkCall *call, int operand) {
    return call->layer->operands[operand].rank;
}

NK_INLINE NkElement nk_element(const NkCall *call, int operand) {
    return (NkElement)call->layer->operands[operand].element;
}

/* Counts back from the innermost axis, which is 0. */
NK_INLINE NkAxis nk_inner(const NkCall *call, int operand, int back) {
    return call->axes[operand][nk_rank(call, operand) - 1 - back];
}

NK_INLINE ptrdiff_t nk_count(const NkAxis *axes, int rank) {
    ptrdiff_t count = 1;
    for (int i = 0; i < rank; i++) count *= axes[i].size;
    return count;
}

/* The address of item `index` of an operand's first `rank` axes, counted in row-major order. */
NK_INLINE void *nk_at(const NkCall *call, int operand, int rank, ptrdiff_t index) {
    const NkAxis *axes = call->axes[operand];
    ptrdiff_t offset = 0;
    for (int i = rank - 1; i > 0 && index; i--) {
        offset += index % axes[i].size * axes[i].stride;
        index /= axes[i].size;
    }
    offset += index * axes[0].stride;
    return call->data[operand] + offset * nk_element_bytes(nk_element(call, operand));
}

NK_INLINE ptrdiff_t nk_length(NkSpan span) { return span.end - span.begin; }

/* Runs the layer's expression. Rows that follow each other in every operand become one, which
 * fills the vectors whatever the width. */
NK_INLINE void nk_evaluate_region(const NkCall *call, const NkPlane *plane, NkRegion region) {
    ptrdiff_t width = region.columns.end;
    bool dense = !region.columns.begin;
    for (int i = 0; dense && i < call->layer->operand_count;
         i = i ? i + 1 : call->layer->first_extra)
        dense = plane->stride[i] == width && nk_inner(call, i, 0).stride == 1;
    if (dense) region = (NkRegion){{0, 1}, {region.rows.begin * width, region.rows.end * width}};
    call->evaluate(call, plane, &region);
}

/* A worker's part of `total`, cut at multiples of `unit`. */
NK_INLINE NkSpan nk_share(const NkWorker *worker, ptrdiff_t total, ptrdiff_t unit) {
    if (worker->count == 1) return (NkSpan){0, total};
    int64_t units = nk_div_up(total, unit);
    return (NkSpan){nk_min((ptrdiff_t)(units * worker->index / worker->count) * unit, total),
                    nk_min((ptrdiff_t)(units * (worker->index + 1) / worker->count) * unit, total)};
}

#endif
