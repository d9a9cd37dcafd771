/* One elementwise function of any type but float32, or a comparison that gives bool. Its arguments
 * are the inputs, in order. */
#ifndef NK_KERNELS_MAP_SCALAR_H
#define NK_KERNELS_MAP_SCALAR_H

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

static NkOutcome nk_run_map_scalar(const NkCall *call, const NkWorker *worker) {
    return nk_for_runs(call, worker, nk_map_run,
                       NK_LANES > 1 && call->layer->operand_count == 3 ? nk_map_chunks : NULL);
}

#endif
