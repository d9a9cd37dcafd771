/* out[..., M, E] = softmax(scale q[..., M, D] k[..., D, L] + mask[..., M, L]) v[..., L, E], where
 * the mask may have no columns. Scores exist only for a few queries and one block of keys, and each
 * query keeps a running maximum and sum. */
#ifndef NK_KERNELS_ATTENTION_H
#define NK_KERNELS_ATTENTION_H

#include "kernels/attention_shape.h"
#include "kernels/lines.h"
#include "kernels/panels.h"
#include "kernels/product.h"

#include <float.h>

typedef struct NkAttending {
    ptrdiff_t plane, first_row;
    NkSpan keys;
    float *largest, *sums, *scores, *key_panels, *value_panels;
} NkAttending;

NK_INLINE void nk_scale_floats(float *values, ptrdiff_t count, vf scale) {
    for (ptrdiff_t i = 0; i < count; i += NK_LANES)
        vf_store_n(values + i, vf_mul(vf_load_n(values + i, nk_lanes(count - i)), scale),
                   nk_lanes(count - i));
}

NK_INLINE float *nk_query_row(const NkCall *call, const NkAttending *a, int operand,
                              ptrdiff_t row) {
    return (float *)nk_plane_at(call, operand, a->plane) + row * nk_inner(call, operand, 1).stride;
}

/* Turns scores into weights that are not yet divided by their sum, and rescales earlier results. */
static void nk_weigh_keys(const NkCall *call, const NkAttending *a, float *scores, NkSpan rows) {
    const ptrdiff_t count = nk_length(a->keys), stride = nk_round_up(count, NK_PANEL);
    const NkLineGroup lines = {scores,
                               scores,
                               stride,
                               stride,
                               NK_LANES,
                               NK_LANES,
                               count / NK_LANES,
                               count,
                               (int)nk_length(rows),
                               NK_LANES,
                               (int)(count % NK_LANES),
                               true};
    float *largest = a->largest + (rows.begin - a->first_row),
          *sums = a->sums + (rows.begin - a->first_row);
    NkPerLine centres, totals;
    nk_fold_rows(lines, NK_ROUGH_MAX, NK_PLAIN, NULL, &centres);
    // A finite floor lets a block be wholly masked.
    for (int i = 0; i < lines.count; i++)
        centres.of[i] = vf_at_least(centres.of[i], vf_set(a->keys.begin ? largest[i] : -FLT_MAX));
    nk_fold_rows(lines, NK_REDUCE_SUM, NK_STORED_EXPONENTIAL, &centres, &totals);
    for (int i = 0; i < lines.count; i++) {
        if (a->keys.begin) {
            vf fade = vf_exp(vf_sub(vf_set(largest[i]), centres.of[i]));
            totals.of[i] = vf_fma(vf_set(sums[i]), fade, totals.of[i]);
            nk_scale_floats(nk_query_row(call, a, 0, rows.begin + i), nk_inner(call, 0, 0).size,
                            fade);
        }
        vf_store_n(largest + i, centres.of[i], 1), vf_store_n(sums + i, totals.of[i], 1);
    }
}

static void nk_attend_rows(const NkCall *call, const NkAttending *a, NkSpan rows) {
    const ptrdiff_t count = nk_length(a->keys), stride = nk_round_up(count, NK_PANEL);
    const ptrdiff_t width = nk_inner(call, 0, 0).size, out_row = nk_inner(call, 0, 1).stride;
    NkProduct p = nk_product(nk_query_row(call, a, 1, rows.begin),
                             (NkAxis){nk_length(rows), nk_inner(call, 1, 1).stride},
                             nk_inner(call, 1, 0), a->scores, count, stride);
    p.b = (const char *)a->key_panels;
    if (nk_inner(call, 4, 0).size)
        p.residual = nk_query_row(call, a, 4, rows.begin) + a->keys.begin,
        p.residual_stride = nk_inner(call, 4, 1).stride;
    nk_multiply(&p);
    for (ptrdiff_t row = rows.begin; row < rows.end; row += NK_LINES_AT_ONCE)
        nk_weigh_keys(call, a, a->scores + (row - rows.begin) * stride,
                      (NkSpan){row, nk_min(row + NK_LINES_AT_ONCE, rows.end)});
    float *out = nk_query_row(call, a, 0, rows.begin);
    p = nk_product(a->scores, (NkAxis){nk_length(rows), stride}, (NkAxis){count, 1}, out, width,
                   out_row);
    p.b = (const char *)a->value_panels;
    if (a->keys.begin) p.initial = out, p.initial_stride = out_row;
    nk_multiply(&p);
    if (!count || a->keys.end < nk_inner(call, 2, 0).size) return;
    for (ptrdiff_t row = rows.begin; row < rows.end; row++, out += out_row)
        nk_scale_floats(out, width, vf_set(1 / a->sums[row - a->first_row]));
}

static NkOutcome nk_attend_plane(const NkCall *call, const NkWorker *worker, ptrdiff_t plane,
                                 const NkRegion *region) {
    const ptrdiff_t depth = nk_inner(call, 2, 1).size, length = nk_inner(call, 2, 0).size,
                    most = call->layer->plan.block[0];
    const ptrdiff_t block = nk_round_up(nk_even_block(length, most), NK_PANEL);
    NkAttending a = {plane, 0, {0, 0}, .largest = worker->scratch};
    a.sums = a.largest + NK_MOST_QUERIES, a.scores = a.sums + NK_MOST_QUERIES;
    a.key_panels = a.scores + NK_QUERIES_AT_ONCE * most,
    a.value_panels = a.key_panels + depth * most;
    for (a.first_row = region->rows.begin; a.first_row < region->rows.end;
         a.first_row += NK_MOST_QUERIES) {
        ptrdiff_t end = nk_min(a.first_row + NK_MOST_QUERIES, region->rows.end);
        ptrdiff_t step = nk_even_block(end - a.first_row, NK_QUERIES_AT_ONCE);
        a.keys.end = 0;
        do {
            a.keys = (NkSpan){a.keys.end, nk_min(a.keys.end + block, length)};
            nk_pack_block(call, 2, plane, (NkSpan){0, depth}, a.keys, a.key_panels);
            nk_scale_floats(a.key_panels, depth * nk_round_up(nk_length(a.keys), NK_PANEL),
                            vf_set(call->layer->attributes.attention.scale));
            nk_pack_block(call, 3, plane, a.keys, region->columns, a.value_panels);
            for (ptrdiff_t row = a.first_row; row < end; row += step)
                nk_attend_rows(call, &a, (NkSpan){row, nk_min(row + step, end)});
        } while (a.keys.end < length);
    }
    return NK_DONE;
}

static NkOutcome nk_run_attention(const NkCall *call, const NkWorker *worker) {
    return nk_for_planes(call, worker, NK_CUT_ROWS, nk_attend_plane);
}

#endif
