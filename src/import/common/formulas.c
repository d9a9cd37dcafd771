/* Composite functions that both formats have. */
#include "import/common/common.h"

NkNode *nk_floor_modulo(NkGraph *g, NkNode *x, NkNode *divisor) {
    NkNode *rest = NK_MAP(g, REMAINDER, x, divisor), *zero = nk_like(g, rest, 0);
    NkNode *differs = NK_MAP(g, SELECT, NK_MAP(g, LESS, divisor, zero), NK_MAP(g, LESS, zero, rest),
                             NK_MAP(g, LESS, rest, zero));
    return NK_MAP(g, SELECT, differs, NK_MAP(g, ADD, rest, divisor), rest);
}

NkNode *nk_sign(NkGraph *g, NkNode *x) {
    NkNode *zero = nk_like(g, x, 0);
    return NK_MAP(g, SELECT, NK_MAP(g, EQUAL, x, x),
                  NK_MAP(g, SUB, NK_MAP(g, LESS, zero, x), NK_MAP(g, LESS, x, zero)), x);
}

NkNode *nk_exponential_unit(NkGraph *g, NkNode *x, float alpha, float width) {
    NkNode *power = NK_MAP(g, EXP, NK_WITH(g, DIV, x, width));
    return NK_MAP(g, SELECT, NK_WITH(g, LESS, x, 0),
                  NK_WITH(g, MUL, NK_WITH(g, SUB, power, 1), alpha), x);
}

NkNode *nk_local_response(NkGraph *g, NkNode *x, int axis, NkLocalResponse r) {
    if (r.size < 1 || r.size > 1024 || x->shape.rank < 2)
        NK_INVALID(g, "it needs channels, and a size from 1 to 1024");
    NkNode *squares = nk_pad(g, NK_MAP(g, MUL, x, x), axis, nk_dim((r.size - 1) / 2),
                             nk_dim(r.size / 2), NK_PAD_CONSTANT, nk_like(g, x, 0));
    NkNode *sum = nk_like(g, x, 0);
    for (int64_t i = 0; i < r.size; i++)
        sum = NK_MAP(g, ADD, sum, nk_slice(g, squares, axis, nk_dim(i), nk_size(x, axis), 1));
    NkNode *base = NK_WITH(g, ADD, NK_WITH(g, MUL, sum, r.alpha), r.bias);
    return NK_MAP(g, MUL, x, NK_MAP(g, EXP, NK_WITH(g, MUL, NK_MAP(g, LOG, base), -r.beta)));
}

NkNode *nk_running_total(NkGraph *g, NkNode *x, int axis, NkReduction kind, bool exclusive,
                         bool reverse) {
    NkDim size = nk_size(x, axis);
    x = nk_accumulate(g, reverse ? nk_flip(g, x, axis) : x,
                      (NkLines){.axes = 1 << axis, .reduction = kind});
    x = nk_pad(g, x, axis, nk_dim(exclusive), nk_dim(0), NK_PAD_CONSTANT,
               nk_like(g, x, kind == NK_REDUCE_PRODUCT));
    x = nk_slice(g, x, axis, nk_dim(0), size, 1);
    return reverse ? nk_flip(g, x, axis) : x;
}

NkNode *nk_reverse_sequences(NkGraph *g, NkNode *x, NkNode *lengths, int64_t batch_axis,
                             int64_t time_axis) {
    int rank = x->shape.rank, batch = nk_axis(g, batch_axis, rank),
        time = nk_axis(g, time_axis, rank);
    if (batch == time) NK_INVALID(g, "the batch axis and the time axis must differ");
    lengths = nk_along(g, lengths, batch, rank);
    NkNode *step = nk_ramp(g, NK_I64, nk_size(x, time), time, rank);
    step = NK_MAP(g, SELECT, NK_MAP(g, LESS, step, lengths),
                  NK_MAP(g, SUB, NK_WITH(g, SUB, lengths, 1), step), step);
    return nk_gather_elements(g, x, nk_broadcast(g, step, &x->shape), time);
}

NkNode *nk_one_hot(NkGraph *g, NkNode *index, NkDim depth, int axis, NkNode *on, NkNode *off) {
    index = nk_unsqueeze(g, nk_cast(g, index, NK_I64), axis);
    NkNode *hot = NK_MAP(g, EQUAL, index, nk_along(g, nk_iota(g, depth), axis, index->shape.rank));
    return nk_is_filled_with(off, 0) && nk_is_filled_with(on, 1) ? nk_cast(g, hot, on->element)
                                                                 : nk_where(g, hot, on, off);
}

NkNode *nk_diagonals(NkGraph *g, const NkNode *x) {
    if (x->shape.rank < 2) NK_INVALID(g, "it needs a matrix");
    return NK_MAP(g, SUB, nk_iota(g, nk_size(x, -1)),
                  nk_unsqueeze(g, nk_iota(g, nk_size(x, -2)), 1));
}
