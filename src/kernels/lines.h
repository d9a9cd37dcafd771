/* What reductions, softmax and normalisation share. They work along the rows of a plane, with a
 * final fold across the lanes, or down its columns, with one line in each lane. */
#ifndef NK_KERNELS_LINES_H
#define NK_KERNELS_LINES_H

#include "kernels/planes.h"
#include "kernels/vector_math.h"

/* Each stage runs over several lines, which hides the latency of short rows and keeps columns
 * close in memory. Partial sums over blocks of steps keep a long line accurate. */
enum { NK_LINES_AT_ONCE = 8, NK_LINE_BLOCK = 256, NK_GROUP_FLOATS = 2048 };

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

/* A quicker maximum, which may overlook a NaN. */
#define NK_ROUGH_MAX NK_REDUCE_ARG_MAX

NK_INLINE vf nk_identity(const NkReduction kind) {
    return vf_set(kind == NK_REDUCE_MAX || kind == NK_ROUGH_MAX ? -INFINITY
                  : kind == NK_REDUCE_MIN                       ? INFINITY
                  : kind == NK_REDUCE_PRODUCT                   ? 1.0f
                                                                : 0.0f);
}

/* `a` is the total so far. As the second argument of a maximum, it need not wait for a test. */
NK_INLINE vf nk_combine(const NkReduction kind, vf a, vf b) {
    if (kind == NK_ROUGH_MAX) return vf_at_least(a, b);
    if (kind == NK_REDUCE_MAX) return vf_max(b, a);
    if (kind == NK_REDUCE_MIN) return vf_min(b, a);
    return kind == NK_REDUCE_PRODUCT ? vf_mul(a, b) : vf_add(a, b);
}

/* What to fold of each element, given a centre for its line. */
typedef enum NkSummand {
    NK_PLAIN,
    NK_SQUARED_DISTANCE,
    NK_STORED_EXPONENTIAL,
    NK_EXPONENTIAL_BELOW, /* zero at the centre */
    NK_IS_CENTRE,
    NK_POSITION_OF_CENTRE /* a NaN matches, since the centre is then NaN too */
} NkSummand;

NK_INLINE vf nk_summand(const NkLineGroup *g, int line, ptrdiff_t step, int lanes,
                        const NkReduction kind, const NkSummand summand, const NkPerLine *centres) {
    const float *at = g->in + line * g->in_next + step * g->in_step;
    vf x = vf_held(vf_load_n(at, lanes)), zero = vf_set(0);
    if (summand == NK_PLAIN && !g->along_row)
        NK_PREFETCH((uintptr_t)at + (uintptr_t)(8 * g->in_step) * sizeof *at);
    if (summand == NK_PLAIN) return x;
    if (summand == NK_POSITION_OF_CENTRE) {
        vf position = g->along_row ? vf_add(vf_lane_numbers(), vf_set((float)(step * NK_LANES)))
                                   : vf_set((float)step);
        return vf_select(vf_equal(x, x),
                         vf_select(vf_equal(x, centres->of[line]), position, nk_identity(kind)),
                         position);
    }
    // While this computes, memory can deliver the next lines.
    if (g->along_row) NK_PREFETCH((uintptr_t)at + (uintptr_t)(g->count * g->in_next) * sizeof *at);
    if (g->along_row) NK_PREFETCH(g->out + line * g->out_next + step * g->out_step);
    x = vf_sub(x, centres->of[line]);
    if (summand == NK_SQUARED_DISTANCE) return vf_mul(x, x);
    if (summand == NK_IS_CENTRE) return vf_truth(vf_equal(x, zero));
    if (summand == NK_EXPONENTIAL_BELOW) return vf_select(vf_equal(x, zero), zero, vf_exp(x));
    x = vf_exp(x);
    vf_store_n(g->out + line * g->out_next + step * g->out_step, x, lanes);
    return x;
}

NK_INLINE vf nk_fold_block(const NkLineGroup *g, int line, ptrdiff_t i, const int lanes,
                           const NkReduction kind, const NkSummand summand,
                           const NkPerLine *centres) {
    vf even = nk_identity(kind), odd = even;
    ptrdiff_t end = nk_min(i + NK_LINE_BLOCK, g->steps);
    for (; i + 2 <= end; i += 2) {
        even = nk_combine(kind, even, nk_summand(g, line, i, lanes, kind, summand, centres));
        odd = nk_combine(kind, odd, nk_summand(g, line, i + 1, lanes, kind, summand, centres));
    }
    if (i < end)
        even = nk_combine(kind, even, nk_summand(g, line, i, lanes, kind, summand, centres));
    return nk_combine(kind, even, odd);
}

/* Each round halves the number of vectors, until one holds the total of every line. */
NK_INLINE void nk_fold_lanes(const NkReduction kind, NkPerLine *totals) {
    const int together = (int)nk_min(NK_LANES, NK_LINES_AT_ONCE);
    NK_UNROLL
    for (int first = 0; first < NK_LINES_AT_ONCE; first += together) {
        vf *v = totals->of + first, low, high;
        NK_UNROLL
        for (int round = 1; round <= NK_LOG2_LANES; round++) {
            const int half = together >> round;
            NK_UNROLL
            for (int i = 0; i < nk_max(half, 1); i++)
                vf_zip(v[i], v[i + half], &low, &high), v[i] = nk_combine(kind, low, high);
        }
        const vf all = v[0];
        NK_UNROLL
        for (int i = 0; i < together; i++)
            v[i] = vf_pick(all, all, vf_set((float)i * NK_LANES / (float)together));
    }
}

NK_INLINE void nk_fold_rows(NkLineGroup g, const NkReduction kind, const NkSummand summand,
                            const NkPerLine *centres, NkPerLine *totals) {
    g.along_row = true, g.in_step = g.out_step = NK_LANES;
    for (int line = 0; line < g.count; line++) {
        vf total = nk_identity(kind);
        if (g.tail)
            total = vf_select(vf_lanes_below(g.tail),
                              nk_summand(&g, line, g.steps, g.tail, kind, summand, centres), total);
        for (ptrdiff_t i = 0; i < g.steps; i += NK_LINE_BLOCK)
            total = nk_combine(kind, total,
                               nk_fold_block(&g, line, i, NK_LANES, kind, summand, centres));
        totals->of[line] = total;
    }
    for (int line = g.count; line < NK_LINES_AT_ONCE; line++) totals->of[line] = nk_identity(kind);
    nk_fold_lanes(kind, totals);
}

/* All the lines advance together, which reads each row in one piece. */
NK_INLINE void nk_fold_columns(NkLineGroup g, const NkReduction kind, const NkSummand summand,
                               const NkPerLine *centres, NkPerLine *totals) {
    g.along_row = false, g.in_next = g.out_next = NK_LANES;
    for (int line = 0; line < g.count; line++) totals->of[line] = nk_identity(kind);
    for (ptrdiff_t block = 0; block < g.steps; block += NK_LINE_BLOCK / 2) {
        vf partial[NK_LINES_AT_ONCE];
        NK_UNROLL
        for (int line = 0; line < NK_LINES_AT_ONCE; line++) partial[line] = nk_identity(kind);
        for (ptrdiff_t i = block, end = nk_min(block + NK_LINE_BLOCK / 2, g.steps); i < end; i++) {
            NK_UNROLL
            for (int line = 0; line < NK_LINES_AT_ONCE; line++)
                if (line < g.count)
                    partial[line] =
                        nk_combine(kind, partial[line],
                                   nk_summand(&g, line, i, g.lanes, kind, summand, centres));
        }
        NK_UNROLL
        for (int line = 0; line < NK_LINES_AT_ONCE; line++)
            if (line < g.count)
                totals->of[line] = nk_combine(kind, totals->of[line], partial[line]);
    }
}

NK_INLINE void nk_fold(const NkLineGroup *lines, const NkReduction kind, const NkSummand summand,
                       const NkPerLine *centres, NkPerLine *totals) {
    if (lines->along_row)
        nk_fold_rows(*lines, kind, summand, centres, totals);
    else
        nk_fold_columns(*lines, kind, summand, centres, totals);
}

NK_INLINE void nk_rescale_step(const NkLineGroup *g, int line, ptrdiff_t step, int lanes,
                               const NkPerLine *centres, const NkPerLine *scales,
                               const NkPerLine *shifts) {
    vf x = vf_load_n(g->in + line * g->in_next + step * g->in_step, lanes);
    if (centres) x = vf_sub(x, centres->of[line]);
    if (scales) x = vf_mul(x, scales->of[line]);
    if (shifts) x = vf_sub(x, shifts->of[line]);
    vf_store_n(g->out + line * g->out_next + step * g->out_step, x, lanes);
}

/* out = (in - centre) * scale - shift, where any may be NULL. */
NK_INLINE void nk_rescale(NkLineGroup g, const NkPerLine *centres, const NkPerLine *scales,
                          const NkPerLine *shifts) {
    for (ptrdiff_t i = 0; i < g.steps && !g.along_row; i++)
        for (int line = 0; line < g.count; line++)
            nk_rescale_step(&g, line, i, g.lanes, centres, scales, shifts);
    for (int line = 0; line < g.count && g.along_row; line++) {
        for (ptrdiff_t i = 0; i < g.steps; i++)
            nk_rescale_step(&g, line, i, NK_LANES, centres, scales, shifts);
        if (g.tail) nk_rescale_step(&g, line, g.steps, g.tail, centres, scales, shifts);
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
    const ptrdiff_t wide = nk_element_bytes(nk_element(call, 0)) / 4; // positions take two floats
    if (!nk_along_rows(call)) {
        for (ptrdiff_t at = region->columns.begin; at < region->columns.end;) {
            int lanes = nk_lanes(region->columns.end - at);
            int count = (int)nk_min((region->columns.end - at) / lanes, NK_LINES_AT_ONCE);
            task(attributes,
                 &(NkLineGroup){in + at, plane.data[0] + at * wide, lanes, lanes, rows.stride,
                                plane.stride[0], rows.size, rows.size, count, lanes, 0, false});
            at += (ptrdiff_t)count * lanes;
        }
        if (call->layer->plan.expression) call->evaluate(call, &plane, region);
        return NK_DONE;
    }
    ptrdiff_t length = nk_inner(call, 1, 0).size;
    ptrdiff_t together = length <= NK_GROUP_FLOATS / NK_LINES_AT_ONCE
                             ? NK_LINES_AT_ONCE
                             : nk_div_up(NK_GROUP_FLOATS, length);
    for (ptrdiff_t row = region->rows.begin, finished = row; row < region->rows.end;
         row += together) {
        NkRegion done = {{row, nk_min(row + together, region->rows.end)}, region->columns};
        task(attributes,
             &(NkLineGroup){in + row * rows.stride, plane.data[0] + row * plane.stride[0] * wide,
                            rows.stride, plane.stride[0], NK_LANES, NK_LANES, length / NK_LANES,
                            length, (int)nk_length(done.rows), NK_LANES, (int)(length % NK_LANES),
                            true});
        if (!call->layer->plan.expression ||
            (done.rows.end < region->rows.end &&
             (done.rows.end - finished) * length < NK_GROUP_FLOATS))
            continue;
        done.rows.begin = finished, finished = done.rows.end;
        call->evaluate(call, &plane, &done);
    }
    return NK_DONE;
}

NK_INLINE NkCut nk_line_cut(const NkCall *call) {
    return nk_along_rows(call) ? NK_CUT_ROWS : NK_CUT_COLUMNS;
}

#endif
