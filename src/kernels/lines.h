/* What reductions, softmax and normalisation share. They work along the rows of a plane, with a
 * final fold across the lanes, or down its columns, with one line in each lane. */
#ifndef NK_KERNELS_LINES_H
#define NK_KERNELS_LINES_H

#include "kernels/planes.h"
#include "kernels/vector_math.h"

/* Each stage runs over several lines, which hides the latency of short rows and keeps columns
 * close in memory. Partial sums over blocks of steps keep a long line accurate. */
enum { NK_LINES_AT_ONCE = 8, NK_LINE_BLOCK = 256 };

/* `count` lines, each of `steps` vectors of `lanes` lanes, then one of `tail` lanes unless that is
 * zero. */
typedef struct NkLineGroup {
    const float *in;
    float *out;
    ptrdiff_t in_next, out_next, in_step, out_step, steps, length;
    int count, lanes, tail;
    bool along_row;
} NkLineGroup;

/* For each line, a vector whose every lane holds that line's value. */
typedef struct NkPerLine {
    vf of[NK_LINES_AT_ONCE];
} NkPerLine;

typedef void (*NkLineTask)(const NkLines *attributes, const NkLineGroup *lines);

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

/* What to fold of each element, given a centre for its line. */
typedef enum NkSummand {
    NK_PLAIN,
    NK_SQUARED_DISTANCE,
    NK_STORED_EXPONENTIAL,
    NK_EXPONENTIAL_BELOW, /* zero at the centre */
    NK_IS_CENTRE
} NkSummand;

NK_INLINE vf nk_summand(const NkLineGroup *g, int line, ptrdiff_t step, int lanes,
                        const NkSummand summand, const NkPerLine *centres) {
    vf x = vf_load_n(g->in + line * g->in_next + step * g->in_step, lanes), zero = vf_set(0);
    if (summand == NK_PLAIN) return x;
    x = vf_sub(x, centres->of[line]);
    if (summand == NK_SQUARED_DISTANCE) return vf_mul(x, x);
    if (summand == NK_IS_CENTRE) return vf_truth(vf_equal(x, zero));
    if (summand == NK_EXPONENTIAL_BELOW) return vf_select(vf_equal(x, zero), zero, vf_exp(x));
    x = vf_exp(x);
    vf_store_n(g->out + line * g->out_next + step * g->out_step, x, lanes);
    return x;
}

NK_INLINE vf nk_fold_block(const NkLineGroup *g, int line, ptrdiff_t i, const NkReduction kind,
                           const NkSummand summand, const NkPerLine *centres) {
    vf even = nk_identity(kind), odd = even;
    ptrdiff_t end = nk_min(i + NK_LINE_BLOCK, g->steps);
    for (; i + 2 <= end; i += 2) {
        even = nk_combine(kind, even, nk_summand(g, line, i, g->lanes, summand, centres));
        odd = nk_combine(kind, odd, nk_summand(g, line, i + 1, g->lanes, summand, centres));
    }
    if (i < end) even = nk_combine(kind, even, nk_summand(g, line, i, g->lanes, summand, centres));
    return nk_combine(kind, even, odd);
}

NK_INLINE void nk_fold(const NkLineGroup *lines, const NkReduction kind, const NkSummand summand,
                       const NkPerLine *centres, NkPerLine *totals) {
    const NkLineGroup g = *lines;
    for (int line = 0; line < g.count; line++)
        totals->of[line] = g.tail
                               ? vf_select(vf_lanes_below(g.tail),
                                           nk_summand(&g, line, g.steps, g.tail, summand, centres),
                                           nk_identity(kind))
                               : nk_identity(kind);
    for (ptrdiff_t i = 0; i < g.steps; i += NK_LINE_BLOCK)
        for (int line = 0; line < g.count; line++)
            totals->of[line] = nk_combine(kind, totals->of[line],
                                          nk_fold_block(&g, line, i, kind, summand, centres));
    for (int line = 0; line < g.count && g.along_row; line++) {
        NK_UNROLL
        for (int round = 0; round < NK_LOG2_LANES; round++) {
            vf low, high;
            vf_zip(totals->of[line], totals->of[line], &low, &high);
            totals->of[line] = nk_combine(kind, low, high);
        }
    }
}

/* out = (in - centre) * scale, where either may be NULL. */
NK_INLINE void nk_rescale(NkLineGroup g, const NkPerLine *centres, const NkPerLine *scales) {
    for (ptrdiff_t block = 0; block < g.steps + (g.tail != 0); block += NK_LINE_BLOCK)
        for (int line = 0; line < g.count; line++) {
            vf centre = centres ? centres->of[line] : vf_set(0),
               scale = scales ? scales->of[line] : vf_set(1);
            for (ptrdiff_t i = block; i < nk_min(block + NK_LINE_BLOCK, g.steps + (g.tail != 0));
                 i++) {
                int lanes = i < g.steps ? g.lanes : g.tail;
                vf x = vf_load_n(g.in + line * g.in_next + i * g.in_step, lanes);
                vf_store_n(g.out + line * g.out_next + i * g.out_step,
                           vf_mul(vf_sub(x, centre), scale), lanes);
            }
        }
}

NK_INLINE NkLineGroup nk_in_place(NkLineGroup g) {
    g.in = g.out, g.in_next = g.out_next, g.in_step = g.out_step;
    return g;
}

NK_INLINE NkOutcome nk_for_lines(const NkCall *call, ptrdiff_t index, const NkRegion *region,
                                 NkLineTask task) {
    const NkLines *attributes = &call->layer->attributes.lines;
    NkPlane plane = nk_expression_plane(call, index);
    const float *in = nk_plane_at(call, 1, index);
    NkAxis rows = nk_inner(call, 1, 1);
    if (!nk_along_rows(call)) {
        for (ptrdiff_t at = region->columns.begin; at < region->columns.end;) {
            int lanes = nk_lanes(region->columns.end - at);
            int count = (int)nk_min((region->columns.end - at) / lanes, NK_LINES_AT_ONCE);
            task(attributes,
                 &(NkLineGroup){in + at, plane.data[0] + at, lanes, lanes, rows.stride,
                                plane.stride[0], rows.size, rows.size, count, lanes, 0, false});
            at += (ptrdiff_t)count * lanes;
        }
        if (call->layer->plan.expression) call->evaluate(call, &plane, region);
        return NK_DONE;
    }
    ptrdiff_t length = nk_inner(call, 1, 0).size;
    for (ptrdiff_t row = region->rows.begin; row < region->rows.end; row += NK_LINES_AT_ONCE) {
        NkRegion done = {{row, nk_min(row + NK_LINES_AT_ONCE, region->rows.end)}, region->columns};
        task(attributes,
             &(NkLineGroup){in + row * rows.stride, plane.data[0] + row * plane.stride[0],
                            rows.stride, plane.stride[0], NK_LANES, NK_LANES, length / NK_LANES,
                            length, (int)nk_length(done.rows), NK_LANES, (int)(length % NK_LANES),
                            true});
        if (call->layer->plan.expression) call->evaluate(call, &plane, &done);
    }
    return NK_DONE;
}

NK_INLINE NkCut nk_line_cut(const NkCall *call) {
    return nk_along_rows(call) ? NK_CUT_ROWS : NK_CUT_COLUMNS;
}

#endif
