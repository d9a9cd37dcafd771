/* Tensors: their types, quantisation and data. */
#include "import/tflite/model.h"

enum { SHAPE, TYPE, BUFFER, NAME, QUANTIZATION, IS_VARIABLE, SPARSITY, SIGNATURE, EXTERNAL = 10 };
enum { STRING = 5, COMPLEX64 = 8, COMPLEX128 = 11, RESOURCE = 13, VARIANT, INT4 = 17 };

static int64_t type_of(const NkLiteTensor *t) { return nk_flat_integer(t->table, TYPE, 1, 0); }

static void read_type(NkGraph *g, NkLiteTensor *t) {
    static const NkElement elements[] = {NK_F32, NK_F16, NK_I32, NK_U8,  NK_I64, 0,      NK_BOOL,
                                         NK_I16, NK_U64, NK_I8,  NK_F64, 0,      NK_U64, NK_I32,
                                         0,      NK_U32, NK_U16, NK_I8,  NK_BF16};
    int64_t type = type_of(t);
    if (type < 0 || type >= NK_COUNT(elements) || !elements[type])
        NK_UNSUPPORTED(g, "tensor '%s' has TFLite type %lld%s, which is not supported", t->name,
                       (long long)type,
                       type == STRING       ? " (string)"
                       : type == VARIANT    ? " (variant)"
                       : type == COMPLEX128 ? " (complex128)"
                                            : "");
    t->element = elements[type];
    t->kind = type == COMPLEX64  ? NK_LITE_COMPLEX
              : type == RESOURCE ? NK_LITE_RESOURCE
                                 : NK_LITE_NUMBERS;
}

static void read_quantization(NkGraph *g, NkLiteTensor *t) {
    enum { SCALES = 2, ZERO_POINTS, DETAILS };
    NkFlatTable table = nk_flat_table(t->table, QUANTIZATION);
    t->scales = nk_flat_vector(table, SCALES, sizeof(float));
    t->zero_points = nk_flat_vector(table, ZERO_POINTS, sizeof(int64_t));
    if (nk_flat_integer(table, DETAILS, 1, 0))
        NK_UNSUPPORTED(g, "tensor '%s' has custom or blockwise quantisation", t->name);
    if (!t->scales.count || nk_is_real(t->element)) return;
    for (int i = 0; i < t->scales.count; i++)
        if (!isfinite(nk_flat_float_at(t->scales, i)) || nk_flat_float_at(t->scales, i) < 0)
            NK_INVALID(g, "tensor '%s' has a scale of %g", t->name, nk_flat_float_at(t->scales, i));
    int64_t zero_point = t->zero_points.count ? nk_flat_integer_at(t->zero_points, 0) : 0;
    if (zero_point < INT16_MIN || zero_point > UINT16_MAX)
        NK_INVALID(g, "tensor '%s' has a zero point of %lld", t->name, (long long)zero_point);
    t->scale = nk_flat_float_at(t->scales, 0), t->zero_point = (int32_t)zero_point;
}

static void attach_state(NkLiteScope *scope, NkLiteTensor *t, int64_t index) {
    NkLiteModel *model = scope->model;
    const char *key =
        nk_format(model->g->context, "%lld:%lld", (long long)scope->subgraph, (long long)index);
    int number = nk_lite_state_number(model, key, t->name);
    t->state = model->states.items[number];
    t->state->initial = t->element == NK_I8 ? t->zero_point : 0;
}

const char *nk_lite_given_name(const NkLiteScope *scope, int64_t index) {
    return nk_flat_string(nk_flat_item(scope->tables, index, "tensor"), NAME);
}

NkLiteTensor *nk_lite_tensor(NkLiteScope *scope, int64_t index) {
    NkGraph *g = scope->model->g;
    NkLiteTensor *t = nk_find(&scope->tensors, &index, sizeof index);
    if (t) return t;
    t = NK_NEW(g->context, NkLiteTensor, 1);
    t->table = nk_flat_item(scope->tables, index, "tensor");
    t->name = nk_lite_given_name(scope, index);
    if (!*t->name) t->name = nk_format(g->context, "#%lld", (long long)index);
    read_type(g, t);
    read_quantization(g, t);
    if (nk_flat_integer(t->table, IS_VARIABLE, 1, 0)) attach_state(scope, t, index);
    return *nk_entry(g->context, &scope->tensors, &index, sizeof index) = t;
}

nnkiln_port nk_lite_declaration(const NkLiteTensor *t, bool with_signature) {
    NkFlatVector shape = nk_flat_vector(t->table, SHAPE, 4),
                 signature = nk_flat_vector(t->table, SIGNATURE, 4);
    if (with_signature && signature.count == shape.count) shape = signature;
    if (shape.count > NNKILN_MAX_RANK)
        nk_fail(t->table.context, NNKILN_UNSUPPORTED,
                "the rank of tensor '%s' exceeds the limit of %d", t->name, NNKILN_MAX_RANK);
    nnkiln_port port = {t->name, (nnkiln_element)t->element, .rank = shape.count};
    for (int i = 0; i < shape.count; i++)
        port.shape[i] = nk_size_max(nk_flat_integer_at(shape, i), -1);
    return port;
}

NkShape nk_lite_declared_shape(const NkLiteTensor *t) {
    nnkiln_port port = nk_lite_declaration(t, false);
    return nk_static_shape(port.shape, port.rank);
}

/* A model over 2 GB keeps its data after the FlatBuffers part. */
static NkBytes data_of(const NkLiteModel *model, const NkLiteTensor *t) {
    enum { DATA, OFFSET, SIZE };
    int64_t index = nk_flat_integer(t->table, BUFFER, 4, 0);
    if (nk_flat_integer(t->table, EXTERNAL, 4, 0))
        NK_UNSUPPORTED(model->g, "tensor '%s' keeps its data in another file", t->name);
    if (!index) return (NkBytes){t->table.file.data, 0};
    NkFlatTable buffer = nk_flat_item(model->buffers, index, "buffer");
    uint64_t offset = (uint64_t)nk_flat_integer(buffer, OFFSET, 8, 0);
    return offset > 1 ? nk_flat_span(buffer, offset, (uint64_t)nk_flat_integer(buffer, SIZE, 8, 0))
                      : nk_flat_bytes(buffer, DATA);
}

static NkBytes unpack_nibbles(NkContext *context, NkBytes packed) {
    uint8_t *bytes = NK_NEW(context, uint8_t, 2 * packed.size);
    for (size_t i = 0; i < 2 * packed.size; i++)
        bytes[i] = (uint8_t)(((packed.data[i / 2] >> (i % 2 * 4) & 15) ^ 8) - 8);
    return (NkBytes){bytes, 2 * packed.size};
}

static NkNode *constant_of(const NkLiteModel *model, const NkLiteTensor *t) {
    NkGraph *g = model->g;
    NkShape shape = nk_lite_declared_shape(t);
    NkBytes data = data_of(model, t);
    NkFlatTable sparsity = nk_flat_table(t->table, SPARSITY);
    size_t width = (size_t)nk_element_bytes(t->element);
    int64_t count = nk_elements(&shape).constant;
    if (type_of(t) == INT4) data = unpack_nibbles(g->context, data);
    if ((uintptr_t)data.data % width) data.data = nk_duplicate(g->context, data.data, data.size);
    int64_t stored = (int64_t)(data.size / width);
    if (sparsity.at)
        return nk_lite_densify(g, nk_constant(g, t->element, &NK_SHAPE(nk_dim(stored)), data.data),
                               sparsity, &shape);
    if (!stored && count) NK_INVALID(g, "tensor '%s' is used before anything defines it", t->name);
    if (stored < count)
        NK_INVALID(g, "tensor '%s' has shape %s, but only %lld values", t->name,
                   nk_shape_text(g->context, &shape), (long long)stored);
    return nk_constant(g, t->element, &shape, data.data);
}

NkNode *nk_lite_value(NkLiteScope *scope, NkLiteTensor *t) {
    if (t->value) return t->value;
    if (!t->state) return t->value = constant_of(scope->model, t);
    NkShape shape = nk_lite_declared_shape(t);
    return nk_lite_read_state(scope->model->g, t->state, t->element, &shape);
}

void nk_lite_define(NkGraph *g, NkLiteTensor *t, NkNode *value) {
    if (value->element != t->element)
        NK_INVALID(g, "tensor '%s' is declared as %s, but is %s", t->name,
                   nk_element_name(t->element), nk_type_text(g->context, value));
    t->value = value;
}
