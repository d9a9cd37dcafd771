/* Operators that change shapes, as both formats spell them. */
#include "import/common/common.h"

/* 1 if the size is the given number, else 0. */
static NkDim equals(NkDim size, int64_t number) {
    NkDim difference = nk_dim_plus(size, -number);
    return nk_dim_sub(nk_dim(1),
                      nk_dim_min(nk_dim_max(difference, nk_dim_times(difference, -1)), nk_dim(1)));
}

/* A run-time choice between two sizes gets a symbol of its own, which keeps later sizes simple. */
static NkDim chosen(NkGraph *g, NkDim condition, NkDim size, NkDim otherwise) {
    if (!condition.sum) return condition.constant ? size : otherwise;
    NkDim result = nk_dim_add(otherwise, nk_dim_mul(condition, nk_dim_sub(size, otherwise)));
    return nk_snapshot(g, nk_dim_max(result, nk_dim(-2)), NULL);
}

/* A size worked out from the symbols is taken to be neither of the special values 0 and -1. */
static NkDim is_special(NkDim size, int64_t number) {
    return size.sum && !nk_dim_is_late(size) ? nk_dim(0) : equals(size, number);
}

NkDim nk_size_or_rest(NkGraph *g, NkDim size, NkDim rest) {
    return nk_as_size(g, chosen(g, is_special(size, -1), rest, size));
}

NkNode *nk_reshape_inferring(NkGraph *g, NkNode *x, NkKnown sizes, bool zero_copies) {
    NkShape given = nk_shape_of(g, sizes), shape = given;
    NkDim inferred = nk_dim(0);
    for (int i = 0; i < shape.rank; i++) {
        if (zero_copies && i < x->shape.rank)
            given.dims[i] = chosen(g, is_special(given.dims[i], 0), nk_size(x, i), given.dims[i]);
        shape.dims[i] = chosen(g, is_special(given.dims[i], -1), nk_dim(1), given.dims[i]);
        inferred = nk_dim_add(inferred, is_special(given.dims[i], -1));
    }
    if (nk_dim_range(inferred).low > 1) NK_INVALID(g, "only one size can be -1");
    NkDim rest =
        nk_dim_is(inferred, 0) ? inferred : nk_dim_div(nk_elements(&x->shape), nk_elements(&shape));
    for (int i = 0; i < shape.rank; i++) shape.dims[i] = nk_size_or_rest(g, given.dims[i], rest);
    return nk_reshape(g, x, &shape);
}

NkNode *nk_squeeze_listed(NkGraph *g, NkNode *x, NkIntegers axes) {
    unsigned mask = nk_axis_mask(g, axes, x->shape.rank);
    for (int i = 0; i < x->shape.rank && !axes.count; i++) {
        if (nk_size(x, i).sum && nk_dim_range(nk_size(x, i)).low <= 1)
            NK_UNSUPPORTED(g, "the rank depends on %s; fix it with --shape or --dim",
                           nk_dim_text(g->context, nk_size(x, i)));
        mask |= (unsigned)nk_dim_is(nk_size(x, i), 1) << i;
    }
    return nk_squeeze(g, x, mask);
}

NkNode *nk_permute(NkGraph *g, NkNode *x, NkIntegers order) {
    int axes[NK_MAX_AXES] = {0}, rank = x->shape.rank;
    if (order.count && (order.count != rank || nk_axis_mask(g, order, rank) != (1u << rank) - 1))
        NK_INVALID(g, "'perm' must name each axis once");
    for (int i = 0; i < rank; i++)
        axes[i] = order.count ? nk_axis(g, order.items[i], rank) : rank - 1 - i;
    return nk_transpose(g, x, axes, rank);
}

NkNode *nk_tile(NkGraph *g, NkNode *x, NkKnown repeats) {
    if (repeats.count != x->shape.rank)
        NK_INVALID(g, "there must be one repeat count for each axis");
    for (int i = 0; i < repeats.count; i++) {
        x = nk_unsqueeze(g, x, i);
        NkShape shape = x->shape;
        shape.dims[i] = nk_as_size(g, repeats.items[i]);
        x = nk_merge_axes(g, nk_broadcast(g, x, &shape), i, 2);
    }
    return x;
}

void nk_split(NkGraph *g, NkNode *x, int axis, NkKnown sizes, NkNode **parts, int count) {
    if (!count || (sizes.count && sizes.count != count))
        NK_INVALID(g, "there must be one size for each output");
    NkDim start = nk_dim(0), total = nk_size(x, axis), even = nk_dim_div_up(total, count);
    for (int i = 0; i < count; i++) {
        NkDim length = sizes.count ? nk_as_size(g, sizes.items[i])
                                   : nk_dim_min(even, nk_dim_sub(total, start));
        parts[i] = nk_slice(g, x, axis, start, length, 1);
        start = nk_dim_add(start, length);
    }
    nk_require_equal(g, start, total, "the sum of the sizes");
}

NkDim nk_from_either_end(NkDim position, NkDim size) {
    position.constant = nk_size_min(nk_size_max(position.constant, -NK_MAX_BYTES), NK_MAX_BYTES);
    NkDim negative = nk_dim_min(nk_dim_max(nk_dim_times(position, -1), nk_dim(0)), nk_dim(1));
    return nk_dim_add(position, nk_dim_mul(negative, size));
}

static NkDim slice_bound(NkDim bound, NkDim size, int64_t low, int64_t high) {
    return nk_dim_min(nk_dim_max(nk_from_either_end(bound, size), nk_dim(low)),
                      nk_dim_plus(size, high));
}

NkNode *nk_slice_between(NkGraph *g, NkNode *x, int axis, NkDim start, NkDim end, int64_t step) {
    int64_t back = step < 0;
    step = nk_size_min(nk_size_max(step, -NK_MAX_BYTES), NK_MAX_BYTES);
    if (!step) NK_INVALID(g, "a step is zero");
    start = slice_bound(start, nk_size(x, axis), 0, -back);
    end = slice_bound(end, nk_size(x, axis), -back, -back);
    NkDim distance = nk_dim_max(back ? nk_dim_sub(start, end) : nk_dim_sub(end, start), nk_dim(0));
    return nk_slice(g, x, axis, start, nk_dim_div_up(distance, back ? -step : step), step);
}

NkNode *nk_flip(NkGraph *g, NkNode *x, int axis) {
    return nk_slice(g, x, axis, nk_dim_plus(nk_size(x, axis), -1), nk_size(x, axis), -1);
}

static NkDim range_length(NkGraph *g, NkNode *start, NkNode *limit, NkNode *step) {
    if (nk_is_real(start->element)) {
        NkNode *span = NK_MAP(g, SUB, nk_cast(g, limit, NK_F64), nk_cast(g, start, NK_F64));
        return nk_dim_max(
            nk_dim_of(g, NK_MAP(g, CEIL, NK_MAP(g, DIV, span, nk_cast(g, step, NK_F64)))),
            nk_dim(0));
    }
    NkDim first = nk_sizes_in(g, start).items[0], end = nk_sizes_in(g, limit).items[0],
          stride = nk_sizes_in(g, step).items[0];
    if (nk_dim_is(stride, 0)) NK_INVALID(g, "the step is zero");
    return nk_dim_max(nk_dim_times(nk_dim_div(nk_dim_sub(first, end), stride), -1), nk_dim(0));
}

NkNode *nk_range(NkGraph *g, NkNode *start, NkNode *limit, NkNode *step) {
    start = nk_as_scalar(g, start), limit = nk_as_scalar(g, limit), step = nk_as_scalar(g, step);
    NkElement element = start->element,
              wide = nk_is_real(element) && element != NK_F64 ? NK_F32 : element;
    NkNode *steps =
        NK_MAP(g, MUL, nk_cast(g, nk_iota(g, range_length(g, start, limit, step)), wide),
               nk_cast(g, step, wide));
    return nk_cast(g, NK_MAP(g, ADD, steps, nk_cast(g, start, wide)), element);
}
