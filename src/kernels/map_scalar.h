/* One elementwise function of any type but float32, or a comparison that gives bool. Its arguments
 * are the inputs, in order. */
#ifndef NK_KERNELS_MAP_SCALAR_H
#define NK_KERNELS_MAP_SCALAR_H

#include "kernels/planes.h"
#include "kernels/runs.h"
#include "kernels/scalar_functions.h"

static void nk_map_run(const NkCall *call, NkNumber values[][NK_RUN], ptrdiff_t count) {
    int last = call->layer->operand_count - 2, function = call->layer->plan.factor;
    const NkNumber *b = values[last > 0], *c = values[last];
    NkElement element = nk_element(call, 1);
    for (ptrdiff_t i = 0; i < count; i++)
        values[0][i] = nk_convert(nk_compute(function, element, values[0][i], b[i], c[i]), element,
                                  nk_element(call, 0));
}

/* The result goes through a local array, since it may replace an input. */
#define NK_EACH(to, from, value)                                                                   \
    for (ptrdiff_t n = chunks.count; n; n--, nk_next_chunk(&chunks)) {                             \
        to result[NK_CHUNK];                                                                       \
        NK_FOR_CHUNK(i) {                                                                          \
            from a = ((const from *)chunks.data[1])[i], b = ((const from *)chunks.data[2])[i];     \
            result[i] = (to)(value);                                                               \
        }                                                                                          \
        memcpy(chunks.data[0], result, sizeof result);                                             \
    }                                                                                              \
    return chunks.count;
#define NK_CASE(name, to, from)                                                                    \
    case NK_FN_##name:                                                                             \
        NK_EACH(to, from, nk_integer_function(NK_FN_##name, (uint64_t)a, (uint64_t)b, 0, true))
#define NK_ARITHMETIC(type)                                                                        \
    switch (function) {                                                                            \
        NK_CASE(ADD, type, type)                                                                   \
        NK_CASE(SUB, type, type)                                                                   \
        NK_CASE(MUL, type, type)                                                                   \
        NK_CASE(MIN, type, type)                                                                   \
        NK_CASE(MAX, type, type)                                                                   \
        NK_CASE(AND, type, type)                                                                   \
        NK_CASE(OR, type, type) NK_CASE(XOR, type, type) default : return 0;                       \
    }
#define NK_COMPARISONS(type)                                                                       \
    if (function == NK_FN_LESS) {                                                                  \
        NK_EACH(uint8_t, type, a < b)                                                              \
    }                                                                                              \
    if (function == NK_FN_LESS_EQUAL) {                                                            \
        NK_EACH(uint8_t, type, a <= b)                                                             \
    }                                                                                              \
    NK_EACH(uint8_t, type, a == b)

static ptrdiff_t nk_compare_chunks(int function, NkElement element, NkChunks chunks) {
    if (element == NK_F32) {
        NK_COMPARISONS(float)
    }
    if (element == NK_I32) {
        NK_COMPARISONS(int32_t)
    }
    if (element == NK_I64) {
        NK_COMPARISONS(int64_t)
    }
    return 0;
}

static ptrdiff_t nk_map_chunks(const NkCall *call, NkChunks chunks) {
    const int function = call->layer->plan.factor;
    const NkElement element = nk_element(call, 1);
    if (element != nk_element(call, 0)) return nk_compare_chunks(function, element, chunks);
    if (element == NK_I32) NK_ARITHMETIC(int32_t)
    if (element == NK_I64) NK_ARITHMETIC(int64_t)
    if (element == NK_U8 || (element == NK_BOOL && function >= NK_FN_AND)) NK_ARITHMETIC(uint8_t)
    return 0;
}

#undef NK_EACH
#undef NK_CASE
#undef NK_ARITHMETIC
#undef NK_COMPARISONS

NK_INLINE void nk_map_longs(int function, uint64_t *to, const uint64_t *const *from,
                            const ptrdiff_t *steps, ptrdiff_t count) {
    const uint64_t *a = from[0], *b = from[1], *c = from[2];
    const ptrdiff_t a_step = steps[0], b_step = steps[1], c_step = steps[2];
    for (uint64_t *end = to + count; to != end; a += a_step, b += b_step, c += c_step)
        *to++ = nk_integer_function(function, *a, *b, *c, true);
}

/* Fixed-point arithmetic is long chains of functions of int64, so each has a loop of its own. */
static NkOutcome nk_map_long_plane(const NkCall *call, const NkWorker *worker, ptrdiff_t plane,
                                   const NkRegion *region) {
    const int last = call->layer->operand_count - 1, operands[] = {1, (int)nk_min(2, last), last};
    const ptrdiff_t first = plane * nk_inner(call, 0, 1).size, count = nk_length(region->columns);
    for (ptrdiff_t row = first + region->rows.begin; row < first + region->rows.end; row++) {
        uint64_t *to = nk_run_at(call, 0, row, region->columns.begin);
        const uint64_t *from[3];
        ptrdiff_t steps[3];
        for (int i = 0; i < 3; i++)
            from[i] = nk_run_at(call, operands[i], row, region->columns.begin),
            steps[i] = nk_inner(call, operands[i], 0).stride;
#define NK_ROW(name, ...)                                                                          \
    case NK_FN_##name:                                                                             \
        nk_map_longs(NK_FN_##name, to, from, steps, count);                                        \
        break;
#define NK_NONE(...)
        switch (call->layer->plan.factor) { NK_FUNCTIONS(NK_ROW, NK_NONE, NK_NONE, NK_ROW, NK_ROW) }
#undef NK_ROW
#undef NK_NONE
    }
    return (void)worker, NK_DONE;
}

NK_INLINE bool nk_has_chunks(const NkCall *call) {
    const int function = call->layer->plan.factor;
    return function != NK_FN_DIV && NK_LANES > 1 && nk_inner(call, 0, 0).size >= NK_CHUNK &&
           (function <= NK_FN_MAX || (function >= NK_FN_AND && function <= NK_FN_XOR));
}

static NkOutcome nk_run_map_scalar(const NkCall *call, const NkWorker *worker) {
    if (nk_element(call, 0) == NK_I64 && nk_inner(call, 0, 0).stride == 1 && !nk_has_chunks(call))
        return nk_for_planes(call, worker, NK_CUT_EITHER, nk_map_long_plane);
    return nk_for_runs(call, worker, nk_map_run,
                       NK_LANES > 1 && call->layer->operand_count == 3 ? nk_map_chunks : NULL);
}

#endif
