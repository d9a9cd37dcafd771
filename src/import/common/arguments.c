/* Reading the sizes, axes and counts that operators take. */
#include "import/common/common.h"

enum { MAX_SIZES = 1024 };

/* The parts of a list are read one by one, so that those already known stay known. */
static NkDim *read_sizes(NkGraph *g, NkNode *list, NkDim *sizes) {
    bool is_joined = list->op == NK_OP_concat && list->shape.rank == 1;
    int64_t count = nk_elements(&list->shape).constant;
    for (int i = 0; is_joined && i < list->input_count; i++)
        is_joined = list->inputs[i]->op != NK_OP_concat && nk_is_static(&list->inputs[i]->shape);
    for (int i = 0; is_joined && i < list->input_count; i++)
        sizes = read_sizes(g, list->inputs[i], sizes);
    if (is_joined) return sizes;
    list = NK_RESHAPE(g, list, nk_dim(count));
    for (int i = 0; i < count; i++) *sizes++ = nk_dim_of(g, nk_pick(g, list, 0, nk_dim(i)));
    return sizes;
}

NkKnown nk_sizes_in(NkGraph *g, NkNode *list) {
    NkDim count = nk_elements(&list->shape);
    const NkDim *known = nk_known_values(g, list);
    if (known) return (NkKnown){known, (int)count.constant};
    if (count.sum) nk_needs_value(g, list, "the length of a list of sizes");
    if (count.constant > MAX_SIZES || nk_is_real(list->element))
        NK_INVALID(g, "expected a short list of integers, not %s", nk_type_text(g->context, list));
    NkDim *sizes = NK_NEW(g->context, NkDim, count.constant);
    read_sizes(g, list, sizes);
    return (NkKnown){sizes, (int)count.constant};
}

NkIntegers nk_integers_in(NkGraph *g, NkNode *list, const char *what) {
    NkKnown known = nk_sizes_in(g, list);
    int64_t *values = NK_NEW(g->context, int64_t, known.count);
    for (int i = 0; i < known.count; i++) {
        if (known.items[i].sum) nk_needs_value(g, list, what);
        values[i] = known.items[i].constant;
    }
    return (NkIntegers){values, known.count, true};
}

NkShape nk_shape_of(NkGraph *g, NkKnown values) {
    NkShape shape = {.rank = values.count};
    if (!values.items) NK_INVALID(g, "the shape is missing");
    if (values.count > NK_MAX_AXES)
        NK_UNSUPPORTED(g, "rank %d exceeds the limit of %d", values.count, NK_MAX_AXES);
    for (int i = 0; i < values.count; i++) shape.dims[i] = values.items[i];
    return shape;
}

NkShape nk_checked_shape_of(NkGraph *g, NkKnown values) {
    NkShape shape = nk_shape_of(g, values);
    for (int i = 0; i < shape.rank; i++) shape.dims[i] = nk_as_size(g, shape.dims[i]);
    return shape;
}

unsigned nk_axis_mask(NkGraph *g, NkIntegers axes, int rank) {
    unsigned mask = 0;
    if (rank > NK_MAX_AXES) NK_UNSUPPORTED(g, "rank %d exceeds the limit of %d", rank, NK_MAX_AXES);
    for (int i = 0; i < axes.count; i++) mask |= 1u << nk_axis(g, axes.items[i], rank);
    return mask;
}

NkNode *nk_as_scalar(NkGraph *g, NkNode *x) { return nk_reshape(g, x, &(NkShape){0}); }

int32_t nk_bounded(NkGraph *g, int64_t value, int64_t least, const char *name) {
    if (value < least || value > NK_MAX_COUNT)
        NK_INVALID(g, "'%s' has %lld, which is out of range", name, (long long)value);
    return (int32_t)value;
}
