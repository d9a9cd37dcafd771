/* Constants, and small integer tensors of symbolic values. */
#include "graph/builder.h"

enum { MAX_KNOWN_VALUES = 1024 };

static NkNode *data_node(NkGraph *g, NkOp op, NkElement element, const NkShape *shape,
                         const void *data, size_t size) {
    NkNode *node = nk_node(g, op, element, shape, NULL, 0);
    NkLayout layout = nk_dense_layout(shape, nk_row_major(shape->rank));
    node->data = (NkBytes){data, (size_t)nk_elements(shape).constant * size};
    node->layout = nk_duplicate(g->context, &layout, sizeof layout);
    return nk_finish(g, node);
}

NkNode *nk_constant(NkGraph *g, NkElement element, const NkShape *shape, const void *data) {
    return data_node(g, NK_OP_constant, element, shape, data, (size_t)nk_element_bytes(element));
}

NkNode *nk_scalar(NkGraph *g, NkElement element, double value) {
    NkNumber number = nk_convert((NkNumber){value}, NK_F64, element),
             *data = NK_NEW(g->context, NkNumber, 1);
    nk_write(element, data, 0, &number, 1);
    return nk_constant(g, element, &(NkShape){0}, data);
}

NkNode *nk_filled(NkGraph *g, NkElement element, const NkShape *shape, double value) {
    return nk_broadcast(g, nk_scalar(g, element, value), shape);
}

NkNode *nk_dims(NkGraph *g, NkElement element, const NkShape *shape, const NkDim *values) {
    int64_t count = nk_elements(shape).constant, size = nk_element_bytes(element);
    char *data = NK_NEW(g->context, char, count *size);
    for (int64_t i = 0; i < count; i++) {
        if (values[i].sum)
            return data_node(g, NK_OP_dims, element, shape,
                             nk_duplicate(g->context, values, (size_t)count * sizeof *values),
                             sizeof *values);
        nk_write(element, data + i * size, 0, &(NkNumber){.integer = (uint64_t)values[i].constant},
                 1);
    }
    return nk_constant(g, element, shape, data);
}

NkNode *nk_dim_scalar(NkGraph *g, NkElement element, NkDim value) {
    return nk_cast(g, nk_dims(g, NK_I64, &(NkShape){0}, &value), element);
}

NkNumber nk_constant_at(const NkNode *constant, int64_t position) {
    return nk_number_at(constant->element, constant->data.data,
                        nk_offset_of(constant->layout, position));
}

double nk_real_at(const NkNode *constant, int64_t position) {
    return nk_convert(nk_constant_at(constant, position), constant->element, NK_F64).real;
}

bool nk_is_uniform(const NkNode *x, double *value) {
    if (x->op == NK_OP_view) x = x->inputs[0];
    if (!nk_is_constant(x) || nk_dim_is(nk_elements(&x->shape), 0)) return false;
    for (int i = 0; i < x->shape.rank; i++)
        if (!nk_repeats_along(x, i)) return false;
    *value = nk_real_at(x, 0);
    return true;
}

bool nk_is_filled_with(const NkNode *x, double value) {
    double actual;
    return nk_is_uniform(x, &actual) && actual == value;
}

bool nk_is_finite(const NkNode *constant) {
    int64_t count = (int64_t)constant->data.size / nk_element_bytes(constant->element);
    for (int64_t i = 0; i < count && nk_is_real(constant->element); i++)
        if (!isfinite(nk_number_at(constant->element, constant->data.data, i).real)) return false;
    return true;
}

const NkDim *nk_known_values(NkGraph *g, const NkNode *x) {
    if (x->op != NK_OP_dims && (!nk_is_constant(x) || nk_is_real(x->element))) return NULL;
    int64_t count = nk_elements(&x->shape).constant;
    if (count > MAX_KNOWN_VALUES) return NULL;
    NkDim *values = NK_NEW(g->context, NkDim, count);
    for (int64_t i = 0; i < count; i++)
        values[i] = x->op == NK_OP_dims ? ((const NkDim *)x->data.data)[nk_offset_of(x->layout, i)]
                                        : nk_dim((int64_t)nk_constant_at(x, i).integer);
    return values;
}
