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
    return NK_REALS && heap->values.element == NK_F32 ? (NkNumber){*(const float *)at}
                                                      : nk_number_at(heap->values.element, at, 0);
}

NK_INLINE bool nk_comes_after(const NkHeap *heap, int64_t a, int64_t b) {
    if (NK_REALS && heap->values.element == NK_F32) {
        const float *values = (const float *)heap->values.data;
        float difference =
            (values[a * heap->values.axis.stride] - values[b * heap->values.axis.stride]) *
            (float)heap->sign;
        if (fabsf(difference) > 0) return difference > 0;
    }
    int order = heap->sign *
                nk_compare(heap->values.element, nk_heap_value(heap, a), nk_heap_value(heap, b));
    return order ? order > 0 : a > b;
}

static void nk_sift(const NkHeap *shared, ptrdiff_t at, ptrdiff_t count, int64_t position) {
    const NkHeap copy = *shared, *heap = &copy; // which stores to the slots cannot change
    int64_t *slots = heap->positions;
    for (ptrdiff_t child; (child = 2 * at + 1) < count; at = child) {
        child += child + 1 < count && nk_comes_after(heap, slots[(child + 1) * heap->stride],
                                                     slots[child * heap->stride]);
        if (!nk_comes_after(heap, slots[child * heap->stride], position)) break;
        slots[at * heap->stride] = slots[child * heap->stride];
    }
    slots[at * heap->stride] = position;
}

NK_INLINE bool nk_holds_floats(const NkHeap *heap) {
    return NK_REALS && heap->values.element == NK_F32 && heap->values.axis.stride == 1;
}

/* A key that at least `count` elements reach, from the best of each lane. Lower keys come first. */
NK_INLINE float nk_key_bound(const NkHeap *heap, ptrdiff_t count) {
    if (!nk_holds_floats(heap) || count > NK_LANES) return INFINITY;
    vf best = vf_set(INFINITY), reached = vf_set(0);
    for (ptrdiff_t at = 0; at + NK_LANES <= heap->values.axis.size; at += NK_LANES) {
        vf keys = vf_mul(vf_load((const float *)heap->values.data + at), vf_set((float)heap->sign));
        best = vf_select(vf_less(keys, best), keys, best);
    }
    float lanes[NK_LANES], bound = INFINITY;
    vf_store(lanes, best);
    for (int i = 0; i < NK_LANES; i++)
        reached = vf_add(reached, vf_truth(vf_less(best, vf_set(lanes[i]))));
    vf_store(lanes, vf_select(vf_less(reached, vf_set((float)(NK_LANES - count + 1))), best,
                              vf_set(INFINITY)));
    for (int i = 0; i < NK_LANES; i++) bound = lanes[i] < bound ? lanes[i] : bound;
    return bound;
}

/* Skips floats that come after the root or the bound. */
NK_INLINE ptrdiff_t nk_next_candidate(const NkHeap *heap, ptrdiff_t at, float bound) {
    if (!nk_holds_floats(heap)) return at;
    const float *values = (const float *)heap->values.data, sign = (float)heap->sign;
    const float root = values[heap->positions[0]] * sign, limit = root < bound ? root : bound;
    while (at + NK_LANES < heap->values.axis.size &&
           !vf_any(vf_equal(
               vf_truth(vf_less(vf_set(limit), vf_mul(vf_load(values + at), vf_set(sign)))),
               vf_set(0))))
        at += NK_LANES;
    while (at + 1 < heap->values.axis.size && limit < values[at] * sign) at++;
    return at;
}

static void nk_sort_line(const NkLines *attributes, NkScalarLine in, NkScalarLine out) {
    NkHeap heap = {in, (int64_t *)out.data, out.axis.stride,
                   attributes->reduction == NK_REDUCE_ARG_MAX ? -1 : 1};
    ptrdiff_t count = out.axis.size;
    float bound = nk_key_bound(&heap, count);
    for (ptrdiff_t i = count - 1; i >= 0; i--) nk_sift(&heap, i, count, i);
    for (ptrdiff_t i = count; i < in.axis.size; i++) {
        i = nk_next_candidate(&heap, i, bound);
        if (nk_comes_after(&heap, heap.positions[0], i)) nk_sift(&heap, 0, count, i);
    }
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
