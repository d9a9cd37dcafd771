/* The positions of a line's first elements in sorted order: largest first for NK_REDUCE_ARG_MAX.
 * Equal elements keep their order. A heap in the output holds the best so far. */
#ifndef NK_KERNELS_SORT_H
#define NK_KERNELS_SORT_H

#include "kernels/scalar_lines.h"

typedef struct NkHeap {
    NkScalarLine values;
    int64_t *positions; /* the root comes last in the order */
    ptrdiff_t stride;
    int sign;
} NkHeap;

NK_INLINE NkNumber nk_heap_value(const NkHeap *heap, int64_t position) {
    const void *at = nk_line_at(heap->values, (ptrdiff_t)position);
    return heap->values.element == NK_F32 ? (NkNumber){*(const float *)at}
                                          : nk_number_at(heap->values.element, at, 0);
}

NK_INLINE bool nk_comes_after(const NkHeap *heap, int64_t a, int64_t b) {
    int order = heap->sign *
                nk_compare(heap->values.element, nk_heap_value(heap, a), nk_heap_value(heap, b));
    return order ? order > 0 : a > b;
}

static void nk_sift(const NkHeap *heap, ptrdiff_t at, ptrdiff_t count, int64_t position) {
    int64_t *slots = heap->positions;
    for (ptrdiff_t child; (child = 2 * at + 1) < count; at = child) {
        child += child + 1 < count && nk_comes_after(heap, slots[(child + 1) * heap->stride],
                                                     slots[child * heap->stride]);
        if (!nk_comes_after(heap, slots[child * heap->stride], position)) break;
        slots[at * heap->stride] = slots[child * heap->stride];
    }
    slots[at * heap->stride] = position;
}

static void nk_sort_line(const NkLines *attributes, NkScalarLine in, NkScalarLine out) {
    NkHeap heap = {in, (int64_t *)out.data, out.axis.stride,
                   attributes->reduction == NK_REDUCE_ARG_MAX ? -1 : 1};
    ptrdiff_t count = out.axis.size;
    for (ptrdiff_t i = count - 1; i >= 0; i--) nk_sift(&heap, i, count, i);
    for (ptrdiff_t i = count; i < in.axis.size; i++)
        if (nk_comes_after(&heap, heap.positions[0], i)) nk_sift(&heap, 0, count, i);
    while (--count > 0) {
        int64_t displaced = heap.positions[count * heap.stride];
        heap.positions[count * heap.stride] = heap.positions[0];
        nk_sift(&heap, 0, count, displaced);
    }
}

static NkOutcome nk_run_sort(const NkCall *call, const NkWorker *worker) {
    return nk_for_scalar_lines(call, worker, nk_sort_line);
}

#endif
