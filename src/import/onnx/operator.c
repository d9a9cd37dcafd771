/* Reading a node's inputs and attributes. */
#include "import/onnx/operator.h"

#include <strings.h>

enum {
    ATTRIBUTE_FLOAT = 2,
    ATTRIBUTE_INT,
    ATTRIBUTE_STRING,
    ATTRIBUTE_TENSOR,
    ATTRIBUTE_FLOATS = 7,
    ATTRIBUTE_INTS,
    ATTRIBUTE_STRINGS
};

NkOnnxNode *nk_parse_onnx_node(NkContext *context, NkBytes message) {
    enum { INPUT = 1, OUTPUT, NAME, OP_TYPE, ATTRIBUTE, DOMAIN = 7, OVERLOAD };
    NkOnnxNode *node = NK_NEW(context, NkOnnxNode, 1);
    node->name = node->type = node->domain = node->overload = "";
    NK_EACH_FIELD(context, message, field) {
        if (field.number == INPUT) NK_PUSH(context, node->inputs, nk_field_text(context, field));
        if (field.number == OUTPUT) NK_PUSH(context, node->outputs, nk_field_text(context, field));
        if (field.number == NAME) node->name = nk_field_text(context, field);
        if (field.number == OP_TYPE) node->type = nk_field_text(context, field);
        if (field.number == DOMAIN) node->domain = nk_field_text(context, field);
        if (field.number == OVERLOAD) node->overload = nk_field_text(context, field);
        if (field.number == ATTRIBUTE)
            NK_PUSH(
                context, node->attributes,
                (NkOnnxAttribute){nk_field_text(context, nk_find_field(context, field.bytes, 1)),
                                  field.bytes, false});
    }
    if (!strcmp(node->domain, "ai.onnx")) node->domain = "";
    if (!*node->name && node->outputs.count) node->name = node->outputs.items[0];
    return node;
}

NkNode *nk_in(const NkOnnxOp *op, int index) {
    NkNode *input = nk_optional(op, index);
    if (!input) NK_INVALID(op->g, "input %d is missing", index);
    return input;
}

bool nk_wants(const NkOnnxOp *op, int output) {
    return output < op->output_count && *op->node->outputs.items[output];
}

void nk_give(NkOnnxOp *op, int output, NkNode *value) {
    if (output < op->output_count) op->outputs[output] = value;
}

const NkBytes *nk_attribute(NkOnnxOp *op, const char *name) {
    for (int i = 0; name && i < op->node->attributes.count; i++) {
        NkOnnxAttribute *attribute = &op->node->attributes.items[i];
        if (!strcmp(attribute->name, name)) return attribute->read = true, &attribute->message;
    }
    return NULL;
}

/* Like nk_attribute, but fails if it holds only values of another kind. */
static const NkBytes *typed_attribute(NkOnnxOp *op, const char *name, uint64_t kind) {
    const NkBytes *message = nk_attribute(op, name);
    bool has_kind = false, has_other = false;
    NK_EACH_FIELD(op->g->context, message ? *message : (NkBytes){0}, field) {
        has_kind |= field.number == kind;
        has_other |= field.number >= ATTRIBUTE_FLOAT && field.number <= ATTRIBUTE_STRINGS &&
                     (field.value || field.bytes.size);
    }
    if (has_other && !has_kind) NK_INVALID(op->g, "attribute '%s' has the wrong type", name);
    return message;
}

int64_t nk_int(NkOnnxOp *op, const char *name, int64_t fallback) {
    const NkBytes *message = typed_attribute(op, name, ATTRIBUTE_INT);
    return message ? (int64_t)nk_find_field(op->g->context, *message, ATTRIBUTE_INT).value
                   : fallback;
}

int64_t nk_required_int(NkOnnxOp *op, const char *name) {
    if (!nk_attribute(op, name)) NK_INVALID(op->g, "attribute '%s' is missing", name);
    return nk_int(op, name, 0);
}

int nk_axis_attribute(NkOnnxOp *op, int64_t fallback, int rank) {
    return nk_axis(op->g, nk_int(op, "axis", fallback), rank);
}

float nk_float(NkOnnxOp *op, const char *name, float fallback) {
    const NkBytes *message = typed_attribute(op, name, ATTRIBUTE_FLOAT);
    return message ? nk_float_from_bits(
                         (uint32_t)nk_find_field(op->g->context, *message, ATTRIBUTE_FLOAT).value)
                   : fallback;
}

const char *nk_string(NkOnnxOp *op, const char *name, const char *fallback) {
    const NkBytes *message = typed_attribute(op, name, ATTRIBUTE_STRING);
    return message ? nk_field_text(op->g->context,
                                   nk_find_field(op->g->context, *message, ATTRIBUTE_STRING))
                   : fallback;
}

int nk_position(NkOnnxOp *op, const char *what, const char *value, const char *choices) {
    int position = 0;
    for (const char *choice = choices; *choice; position++) {
        size_t length = strcspn(choice, " ");
        if (length == strlen(value) && !strncasecmp(choice, value, length)) return position;
        choice += length + (choice[length] == ' ');
    }
    NK_UNSUPPORTED(op->g, "%s '%s' is not one of: %s", what, value, choices);
}

int nk_choice(NkOnnxOp *op, const char *name, const char *choices) {
    const char *value = nk_string(op, name, "");
    return *value ? nk_position(op, name, value, choices) : 0;
}

NkIntegers nk_ints(NkOnnxOp *op, const char *name) {
    const NkBytes *message = typed_attribute(op, name, ATTRIBUTE_INTS);
    NkProtoNumbers values =
        nk_repeated(op->g->context, message ? *message : (NkBytes){0}, ATTRIBUTE_INTS, NK_VARINT);
    return (NkIntegers){(const int64_t *)values.items, values.count, message != NULL};
}

NkReals nk_floats(NkOnnxOp *op, const char *name) {
    const NkBytes *message = typed_attribute(op, name, ATTRIBUTE_FLOATS);
    NkProtoNumbers bits = nk_repeated(op->g->context, message ? *message : (NkBytes){0},
                                      ATTRIBUTE_FLOATS, NK_FIXED32);
    double *values = NK_NEW(op->g->context, double, bits.count);
    for (int i = 0; i < bits.count; i++) values[i] = nk_float_from_bits((uint32_t)bits.items[i]);
    return (NkReals){values, bits.count};
}

NkStrings nk_strings(NkOnnxOp *op, const char *name) {
    const NkBytes *message = typed_attribute(op, name, ATTRIBUTE_STRINGS);
    NkStrings strings = {0};
    NK_EACH_FIELD(op->g->context, message ? *message : (NkBytes){0}, field) {
        if (field.number == ATTRIBUTE_STRINGS)
            NK_PUSH(op->g->context, strings, nk_field_text(op->g->context, field));
    }
    return strings;
}

NkNode *nk_constant_of(NkGraph *g, nnkiln_tensor tensor) {
    NkShape shape = nk_static_shape(tensor.shape, tensor.rank);
    return nk_constant(g, (NkElement)tensor.element, &shape, tensor.data);
}

NkNode *nk_onnx_constant(NkGraph *g, NkBytes message, NkExternalData *external) {
    enum { DIMS = 1, DATA_TYPE, STRING_DATA = 6 };
    if (nk_find_field(g->context, message, DATA_TYPE).value != NK_ONNX_STRING)
        return nk_constant_of(g, nk_read_onnx_tensor(g->context, message, external).value);
    NkProtoNumbers dims = nk_repeated(g->context, message, DIMS, NK_VARINT);
    NkStrings strings = {0};
    NK_EACH_FIELD(g->context, message, field) {
        if (field.number == STRING_DATA)
            NK_PUSH(g->context, strings, nk_field_text(g->context, field));
    }
    if (dims.count > NNKILN_MAX_RANK)
        NK_UNSUPPORTED(g, "rank %d exceeds the limit of %d", dims.count, NNKILN_MAX_RANK);
    NkShape shape = nk_static_shape((const int64_t *)dims.items, dims.count);
    return nk_labelled(g, nk_reshape(g, nk_iota(g, nk_dim(strings.count)), &shape),
                       (NkLabels){strings.items, .count = strings.count});
}

NkNode *nk_sparse_constant(NkGraph *g, NkBytes message, NkExternalData *external) {
    enum { VALUES = 1, INDICES, DIMS };
    NkNode *values = nk_constant_of(
        g,
        nk_read_onnx_tensor(g->context, nk_find_field(g->context, message, VALUES).bytes, external)
            .value);
    NkNode *indices = nk_constant_of(
        g,
        nk_read_onnx_tensor(g->context, nk_find_field(g->context, message, INDICES).bytes, external)
            .value);
    NkProtoNumbers dims = nk_repeated(g->context, message, DIMS, NK_VARINT);
    if (dims.count > NNKILN_MAX_RANK)
        NK_UNSUPPORTED(g, "rank %d exceeds the limit of %d", dims.count, NNKILN_MAX_RANK);
    NkShape shape = nk_static_shape((const int64_t *)dims.items, dims.count);
    NkNode *zeros = nk_filled(
        g, values->element, indices->shape.rank == 1 ? &NK_SHAPE(nk_elements(&shape)) : &shape, 0);
    return nk_reshape(
        g,
        nk_scatter_nd(g, zeros, indices->shape.rank == 1 ? nk_unsqueeze(g, indices, 1) : indices,
                      values, 0),
        &shape);
}

NkNode *nk_tensor_attribute(NkOnnxOp *op, const char *name) {
    NkContext *context = op->g->context;
    const NkBytes *message = typed_attribute(op, name, ATTRIBUTE_TENSOR);
    if (!message) return NULL;
    return nk_onnx_constant(op->g, nk_find_field(context, *message, ATTRIBUTE_TENSOR).bytes,
                            op->external);
}

static const char *value_of_input(const NkOnnxOp *op, int index) {
    return nk_format(op->g->context, "the value of input %d", index);
}

NkKnown nk_known(NkOnnxOp *op, const char *name, int index) {
    NkNode *input = index < 0 ? NULL : nk_optional(op, index);
    if (input) return nk_sizes_in(op->g, input);
    NkIntegers integers = nk_ints(op, name);
    NkDim *values = NK_NEW(op->g->context, NkDim, integers.count);
    for (int i = 0; i < integers.count; i++) values[i] = nk_dim(integers.items[i]);
    return (NkKnown){integers.given ? values : NULL, integers.count};
}

NkIntegers nk_integers(NkOnnxOp *op, const char *name, int index) {
    NkNode *input = index < 0 ? NULL : nk_optional(op, index);
    return input ? nk_integers_in(op->g, input, value_of_input(op, index)) : nk_ints(op, name);
}

NkReals nk_reals(NkOnnxOp *op, const char *name, int index) {
    enum { MAX_VALUES = 64 };
    const NkNode *input = index < 0 ? NULL : nk_optional(op, index);
    if (!input || nk_dim_is(nk_elements(&input->shape), 0)) return nk_floats(op, name);
    if (!nk_is_constant(input)) nk_needs_value(op->g, input, value_of_input(op, index));
    int64_t count = nk_elements(&input->shape).constant;
    if (count > MAX_VALUES) NK_INVALID(op->g, "input %d must be a short list of numbers", index);
    double *values = NK_NEW(op->g->context, double, count);
    for (int i = 0; i < count; i++) values[i] = nk_real_at(input, i);
    return (NkReals){values, (int)count};
}
