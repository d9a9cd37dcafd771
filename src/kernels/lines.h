/* What reductions, softmax and normalisation share. They work along the rows of a plane, with a
 * final fold across the lanes, or down its columns, with one line in each lane. */
#ifndef NK_KERNELS_LINES_H
#define NK_KERNELS_LINES_H

#include "kernels/planes.h"
#include "kernels/vector_math.h"

/* `steps` vectors of `lanes` lanes, then one of `tail` lanes if that is not zero. */
typedef struct NkLine {
    const float *in;
    float *out;
    ptrdiff_t in_step, out_step, steps, length;
    int lanes, tail;
    bool along_row;
} NkLine;

typedef void (*NkLineTask)(const NkLines *attributes, const NkLine *line);

NK_INLINE bool nk_along_rows(const NkCall *call) {
    return call->layer->attributes.lines.axes >> (nk_rank(call, 0) - 1) & 1;
}

NK_INLINE vf nk_identity(const NkReduction kind) {
    return vf_set(kind == NK_REDUCE_MAX       ? -INFINITY
                  : kind == NK_REDUCE_MIN     ? INFINITY
                  : kind == NK_REDUCE_PRODUCT ? 1.0f
                                              : 0.0f);
}

NK_INLINE vf nk_combine(const NkReduction kind, vf a, vf b) {
    if (kind == NK_REDUCE_MAX) return vf_max(a, b);
    if (kind == NK_REDUCE_MIN) return vf_min(a, b);
    return kind == NK_REDUCE_PRODUCT ? vf_mul(a, b) : vf_add(a, b);
}

/* What to fold of each element, given a value for its line. */
typedef enum NkSummand {
    NK_PLAIN,
    NK_SQUARED_DISTANCE,
    NK_EXPONENTIAL,
    NK_STORED_EXPONENTIAL
} NkSummand;

NK_INLINE vf nk_summand(const NkLine *line, ptrdiff_t step, int lanes, const NkSummand summand,
                        vf centre) {
    vf x = vf_load_n(line->in + step * line->in_step, lanes);
    if (summand == NK_PLAIN) return x;
    x = vf_sub(x, centre);
    x = summand == NK_SQUARED_DISTANCE ? vf_mul(x, x) : vf_exp(x);
    if (summand == NK_STORED_EXPONENTIAL) vf_store_n(line->out + step * line->out_step, x, lanes);
    return x;
}

/* Every lane of the result holds its line's value. */
NK_INLINE vf nk_fold(const NkLine *source, const NkReduction kind, const NkSummand summand,
                     vf centre) {
    enum { BLOCK = 256 }; // partial sums keep a long line accurate
    const NkLine line = *source;
    vf total = nk_identity(kind);
    for (ptrdiff_t i = 0; i < line.steps;) {
        vf even = nk_identity(kind), odd = even;
        ptrdiff_t end = nk_min(i + BLOCK, line.steps);
        for (; i + 2 <= end; i += 2) {
            even = nk_combine(kind, even, nk_summand(&line, i, line.lanes, summand, centre));
            odd = nk_combine(kind, odd, nk_summand(&line, i + 1, line.lanes, summand, centre));
        }
        if (i < end)
            even = nk_combine(kind, even, nk_summand(&line, i++, line.lanes, summand, centre));
        total = nk_combine(kind, total, nk_combine(kind, even, odd));
    }
    if (line.tail)
        total = vf_select(
            vf_lanes_below(line.tail),
            nk_combine(kind, total, nk_summand(&line, line.steps, line.tail, summand, centre)),
            total);
    if (!line.along_row) return total;
    NK_UNROLL
    for (int round = 0; round < NK_LOG2_LANES; round++) {
        vf low, high;
        vf_zip(total, total, &low, &high);
        total = nk_combine(kind, low, high);
    }
    return total;
}

/* out = (from - centre) * scale, where `from` is the line's input or its output. */
NK_INLINE void nk_rescale(const NkLine *source, const float *from, ptrdiff_t step, vf centre,
                          vf scale) {
    const NkLine line = *source;
    for (ptrdiff_t i = 0; i < line.steps + (line.tail != 0); i++) {
        int lanes = i < line.steps ? line.lanes : line.tail;
        vf x = vf_load_n(from + i * step, lanes);
        vf_store_n(line.out + i * line.out_step, vf_mul(vf_sub(x, centre), scale), lanes);
    }
}

NK_INLINE NkOutcome nk_for_lines(const NkCall *call, ptrdiff_t index, const NkRegion *region,
                                 NkLineTask task) {
    enum { ROWS_AT_ONCE = 8 };
    const NkLines *attributes = &call->layer->attributes.lines;
    NkPlane plane = nk_expression_plane(call, index);
    const float *in = nk_plane_at(call, 1, index);
    NkAxis rows = nk_inner(call, 1, 1);
    if (!nk_along_rows(call)) {
        for (ptrdiff_t at = region->columns.begin; at < region->columns.end; at += NK_LANES)
            task(attributes,
                 &(NkLine){in + at, plane.data[0] + at, rows.stride, plane.stride[0], rows.size,
                           rows.size, nk_lanes(region->columns.end - at), 0, false});
        if (call->layer->plan.expression) call->evaluate(call, &plane, region);
        return NK_DONE;
    }
    ptrdiff_t length = nk_inner(call, 1, 0).size;
    for (ptrdiff_t first = region->rows.begin; first < region->rows.end; first += ROWS_AT_ONCE) {
        NkRegion done = {{first, nk_min(first + ROWS_AT_ONCE, region->rows.end)}, region->columns};
        for (ptrdiff_t row = first; row < done.rows.end; row++)
            task(attributes,
                 &(NkLine){in + row * rows.stride, plane.data[0] + row * plane.stride[0], NK_LANES,
                           NK_LANES, length / NK_LANES, length, NK_LANES, (int)(length % NK_LANES),
                           true});
        if (call->layer->plan.expression) call->evaluate(call, &plane, &done);
    }
    return NK_DONE;
}

NK_INLINE NkCut nk_line_cut(const NkCall *call) {
    return nk_along_rows(call) ? NK_CUT_ROWS : NK_CUT_COLUMNS;
}

#endif
