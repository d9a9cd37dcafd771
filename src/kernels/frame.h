/* What a run gives its layers: their code, and the addresses of their memory. */
#ifndef NK_KERNELS_FRAME_H
#define NK_KERNELS_FRAME_H

#include "kernels/layer.h"

/* The model's inputs and outputs, its heap blocks, and any plain constants follow these. */
enum { NK_BASE_ARENA, NK_BASE_WEIGHTS, NK_BASE_SLOTS, NK_BASE_PORTS };

/* The code for one instruction set. */
typedef struct NkCode {
    NkKernel kernels[NK_KERNEL_COUNT];
    const NkEvaluate *expressions; /* by plan.expression */
} NkCode;

typedef struct NkThreads {
    void (*parallel_for)(void *context, void (*task)(void *data, int index), void *data, int count);
    void *context;
    int count;
} NkThreads;

typedef struct NkFrame {
    const NkCode *code;
    char *const *bases;
    const NkAxis *geometry;
    NkThreads threads;
    void (*pack)(const NkCall *call, float *to); /* for weights that are not constants */
} NkFrame;

NK_INLINE void nk_resolve(NkCall *call, const NkLayer *layer, char *const *bases,
                          const NkAxis *geometry) {
    call->layer = layer;
    for (int i = 0; i < layer->operand_count; i++) {
        const NkAxis *place = geometry + layer->operands[i].place;
        // An empty tensor may have no address at all.
        call->data[i] =
            (char *)((uintptr_t)bases[layer->operands[i].base] + (uintptr_t)place->stride);
        call->axes[i] = place + 1;
    }
}

/* Returns where the layer's scratch starts. */
NK_INLINE char *nk_open_call(NkCall *call, const NkLayer *layer, const NkFrame *frame) {
    char *shared = frame->bases[NK_BASE_ARENA] + frame->geometry[layer->scratch_place].stride;
    nk_resolve(call, layer, frame->bases, frame->geometry);
    call->packed =
        (const float *)(layer->plan.prepacked ? frame->bases[NK_BASE_WEIGHTS] + layer->packed_offset
                                              : shared);
    call->evaluate = frame->code->expressions[layer->plan.expression];
    return shared;
}

/* A scatter into nothing must still find that its indices are out of range. */
NK_INLINE bool nk_has_no_work(const NkCall *call) {
    return !nk_count(call->axes[0], nk_rank(call, 0)) &&
           call->layer->plan.kernel != NK_KERNEL_scatter;
}

#endif
