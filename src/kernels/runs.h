/* Walks elementwise operands of any type in short runs of numbers. */
#ifndef NK_KERNELS_RUNS_H
#define NK_KERNELS_RUNS_H

#include "kernels/number.h"
#include "kernels/vector_math.h"

enum { NK_RUN = 32 };

/* Gets a run of each input, and leaves the result in the first. */
typedef void (*NkRunTask)(const NkCall *call, NkNumber values[][NK_RUN], ptrdiff_t count);

NK_INLINE void *nk_run_at(const NkCall *call, int operand, ptrdiff_t row, ptrdiff_t column) {
    return (char *)nk_at(call, operand, nk_rank(call, 0) - 1, row) +
           column * nk_inner(call, operand, 0).stride * nk_element_bytes(nk_element(call, operand));
}

/* Loops of this fixed length are ones that compilers vectorise. */
enum { NK_CHUNK = 64 };
#define NK_FOR_CHUNK(i) for (int i = 0; (i) < NK_CHUNK; (i)++)

/* Adjacent elements of the output and of one or two inputs. */
typedef struct NkChunks {
    char *data[3];
    ptrdiff_t bytes[3], count;
} NkChunks;

/* A quick form for common types. Returns how many chunks it did, which may be none. */
typedef ptrdiff_t (*NkChunkTask)(const NkCall *call, NkChunks chunks);

NK_INLINE void nk_next_chunk(NkChunks *chunks) {
    NK_UNROLL
    for (int i = 0; i < 3; i++) chunks->data[i] += chunks->bytes[i];
}

/* Returns how many elements are done. An input that repeats along the row is spread over a chunk.
 */
static inline ptrdiff_t nk_do_chunks(const NkCall *call, ptrdiff_t row, NkSpan columns,
                                     NkChunkTask task) {
    _Alignas(64) char repeated[2][NK_CHUNK * sizeof(NkNumber)];
    NkChunks chunks = {{repeated[0], repeated[0], repeated[0]}, {0}, nk_length(columns) / NK_CHUNK};
    for (int i = 0; i < call->layer->operand_count; i++) {
        ptrdiff_t size = nk_element_bytes(nk_element(call, i)),
                  stride = nk_inner(call, i, 0).stride;
        chunks.data[i] = nk_run_at(call, i, row, columns.begin),
        chunks.bytes[i] = NK_CHUNK * size * stride;
        if (stride == 1) continue;
        if (stride || !i) return 0;
        memcpy(repeated[i - 1], chunks.data[i], (size_t)size);
        for (chunks.data[i] = repeated[i - 1], stride = size; stride < NK_CHUNK * size; stride *= 2)
            memcpy(chunks.data[i] + stride, chunks.data[i], (size_t)stride);
    }
    return task(call, chunks) * NK_CHUNK;
}

/* `quick` may be NULL. */
NK_SHARED NkOutcome nk_for_runs(const NkCall *call, const NkWorker *worker, NkRunTask task,
                                NkChunkTask quick) {
    ptrdiff_t columns = nk_inner(call, 0, 0).size;
    NkSpan span = nk_share(worker, nk_count(call->axes[0], nk_rank(call, 0)), NK_CHUNK);
    NkNumber values[3][NK_RUN];
    for (ptrdiff_t at = span.begin, count; at < span.end; at += count) {
        ptrdiff_t row = at / columns, column = at % columns,
                  left = nk_min(columns - column, span.end - at);
        count = NK_LANES > 1 && quick && left >= NK_CHUNK
                    ? nk_do_chunks(call, row, (NkSpan){column, column + left}, quick)
                    : 0;
        if (count) continue;
        count = nk_min(left, NK_RUN);
        for (int i = 1; i < call->layer->operand_count; i++)
            nk_read(nk_element(call, i), nk_run_at(call, i, row, column),
                    nk_inner(call, i, 0).stride, values[i - 1], count);
        task(call, values, count);
        nk_write(nk_element(call, 0), nk_run_at(call, 0, row, column), nk_inner(call, 0, 0).stride,
                 values[0], count);
    }
    return NK_DONE;
}

#endif
