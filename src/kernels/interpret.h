/* The VM's form of an expression: each step runs over a batch of vectors that stays in L1. */
#ifndef NK_KERNELS_INTERPRET_H
#define NK_KERNELS_INTERPRET_H

#include "kernels/functions.h"

enum { NK_BATCH = 32 };

/* A step's values. A constant has one, and a mask of zero. */
typedef struct NkValues {
    const float *data;
    ptrdiff_t mask;
} NkValues;

NK_INLINE vf nk_value(NkValues values, ptrdiff_t at) {
    return vf_load(values.data + (at & values.mask));
}

static void nk_apply(int function, NkValues a, NkValues b, NkValues c, float *out, ptrdiff_t end) {
#define NK_ROW(name, ...)                                                                          \
    case NK_FN_##name:                                                                             \
        for (ptrdiff_t i = 0; i < end; i += NK_LANES)                                              \
            vf_store(out + i, vf_##name(nk_value(a, i), nk_value(b, i), nk_value(c, i)));          \
        break;
    switch (function) { NK_FUNCTIONS(NK_ROW, NK_ROW, NK_ROW, NK_ROW, NK_NO_ROW) }
#undef NK_ROW
}

/* Whether whole vectors of the region follow each other in memory, and need no copy. */
NK_INLINE bool nk_is_packed(const NkPlane *plane, int operand, NkRegion region) {
    ptrdiff_t columns = nk_length(region.columns);
    return columns % NK_LANES == 0 &&
           (nk_length(region.rows) == 1 || plane->stride[operand] == columns);
}

NK_INLINE void nk_transfer(const NkPlane *plane, int operand, NkRegion region, float *batch,
                           const int function) {
    for (ptrdiff_t row = region.rows.begin; row < region.rows.end; row++) {
        float *data = nk_row(plane, operand, row);
        for (ptrdiff_t at = region.columns.begin; at < region.columns.end; at += NK_LANES) {
            int lanes = nk_lanes(region.columns.end - at);
            if (function == NK_FN_SPLAT)
                vf_store(batch, vf_set(*data));
            else if (function == NK_FN_LOAD)
                vf_store(batch, vf_load_n(data + at, lanes));
            else
                vf_store_n(data + at, vf_load(batch), lanes);
            batch += NK_LANES;
        }
    }
}

static void nk_interpret_batch(NkExpression expression, const NkPlane *plane, NkRegion region) {
    _Alignas(64) float batches[NK_MAX_STEPS][NK_BATCH * NK_LANES];
    NkValues values[NK_MAX_STEPS];
    ptrdiff_t end = nk_length(region.rows) * nk_round_up(nk_length(region.columns), NK_LANES);
    for (int i = 0; i < expression.count; i++) {
        NkStep step = expression.steps[i];
        int operand = step.arguments[0];
        float *out = batches[i];
        values[i] = (NkValues){out, -1};
        if (step.function == NK_FN_CONSTANT) {
            vf_store(out, vf_set(step.value));
            values[i].mask = 0;
        } else if (step.function == NK_FN_SPLAT && nk_length(region.rows) == 1) {
            vf_store(out, vf_set(*nk_row(plane, operand, region.rows.begin)));
            values[i].mask = 0;
        } else if (step.function == NK_FN_SPLAT) {
            nk_transfer(plane, operand, region, out, NK_FN_SPLAT);
        } else if (step.function == NK_FN_LOAD && nk_is_packed(plane, operand, region)) {
            values[i].data = nk_row(plane, operand, region.rows.begin) + region.columns.begin;
        } else if (step.function == NK_FN_LOAD) {
            nk_transfer(plane, operand, region, out, NK_FN_LOAD);
        } else {
            bool last = i == expression.count - 1, direct = last && nk_is_packed(plane, 0, region);
            if (direct) out = nk_row(plane, 0, region.rows.begin) + region.columns.begin;
            nk_apply(step.function, values[step.arguments[0]], values[step.arguments[1]],
                     values[step.arguments[2]], out, end);
            if (last && !direct) nk_transfer(plane, 0, region, out, step.function);
        }
    }
}

/* One function of rows and single values needs no batches. Returns whether this is such a case. */
NK_INLINE bool nk_interpret_directly(NkExpression expression, const NkPlane *plane,
                                     NkRegion region) {
    enum { MOST_STEPS = 4 };
    const ptrdiff_t count = nk_length(region.columns);
    const NkStep *steps = expression.steps, last = steps[expression.count - 1];
    if (expression.count > MOST_STEPS) return false;
    for (int i = 0; i < expression.count - 1; i++)
        if (steps[i].function > NK_FN_CONSTANT) return false;
    _Alignas(64) float singles[MOST_STEPS][NK_LANES];
    NkValues values[MOST_STEPS];
    for (ptrdiff_t row = region.rows.begin; row < region.rows.end; row++) {
        for (int i = 0; i < expression.count - 1; i++) {
            const float *from = steps[i].function == NK_FN_CONSTANT
                                    ? &steps[i].value
                                    : nk_row(plane, steps[i].arguments[0], row);
            if (steps[i].function == NK_FN_LOAD)
                values[i] = (NkValues){from + region.columns.begin, -1};
            else
                vf_store(singles[i], vf_set(*from)), values[i] = (NkValues){singles[i], 0};
        }
        nk_apply(last.function, values[last.arguments[0]], values[last.arguments[1]],
                 values[last.arguments[2]], nk_row(plane, 0, row) + region.columns.begin, count);
    }
    return true;
}

static void nk_interpret(const NkCall *call, const NkPlane *plane, const NkRegion *whole) {
    NkRegion region = *whole, most = region;
    most.columns.end -= nk_length(most.columns) % NK_LANES;
    if (nk_length(most.columns) >= 8 * (ptrdiff_t)NK_LANES &&
        nk_interpret_directly(call->layer->expression, plane, most))
        region.columns.begin = most.columns.end;
    if (!nk_length(region.columns)) return;
    ptrdiff_t width = nk_min(nk_length(region.columns), (ptrdiff_t)NK_BATCH * NK_LANES);
    ptrdiff_t height = NK_BATCH / nk_div_up(width, NK_LANES);
    for (ptrdiff_t row = region.rows.begin; row < region.rows.end; row += height)
        for (ptrdiff_t at = region.columns.begin; at < region.columns.end; at += width)
            nk_interpret_batch(call->layer->expression, plane,
                               (NkRegion){{row, nk_min(row + height, region.rows.end)},
                                          {at, nk_min(at + width, region.columns.end)}});
}

#endif
