/* Writes a builder's attributes as the AttributeProtos that operators read. An operator reads only
 * the field that it expects, so a value goes into every field that can hold it. */
#include "api/building.h"

enum { FLOAT = 2, INT, STRING, TENSOR, FLOATS = 7, INTS, STRINGS };
enum { TENSOR_DIMS = 1, TENSOR_TYPE, TENSOR_DATA = 9 };

static void put_varint(NkText *message, uint64_t value) {
    for (; value >= 128; value >>= 7) nk_append(message, &(uint8_t){(uint8_t)(value | 128)}, 1);
    nk_append(message, &(uint8_t){(uint8_t)value}, 1);
}

static void put_key(NkText *message, unsigned field, NkWire wire) {
    put_varint(message, field << 3 | wire);
}

static void put_integer(NkText *message, unsigned field, int64_t value) {
    put_key(message, field, NK_VARINT);
    put_varint(message, (uint64_t)value);
}

static void put_float(NkText *message, unsigned field, float value) {
    put_key(message, field, NK_FIXED32);
    nk_append(message, &value, sizeof value);
}

static void put_bytes(NkText *message, unsigned field, const void *bytes, size_t count) {
    put_key(message, field, NK_DELIMITED);
    put_varint(message, count);
    if (count) nk_append(message, bytes, count);
}

static void put_tensor(nnkiln_builder *b, NkText *message, const nnkiln_tensor *tensor) {
    nk_check_tensor(b, tensor);
    NkText inner = nk_text(message->context);
    for (int i = 0; i < tensor->rank; i++) put_integer(&inner, TENSOR_DIMS, tensor->shape[i]);
    put_integer(&inner, TENSOR_TYPE, tensor->element);
    put_bytes(&inner, TENSOR_DATA, tensor->data, nnkiln_tensor_bytes(tensor));
    put_bytes(message, TENSOR, inner.data, inner.length);
}

static void put_item(nnkiln_builder *b, NkText *message, const nnkiln_attribute *attribute, int i,
                     bool listed) {
    if (attribute->kind == NNKILN_ATTRIBUTE_INTS) {
        int64_t value = ((const int64_t *)attribute->items)[i];
        put_integer(message, listed ? INTS : INT, value);
        put_float(message, listed ? FLOATS : FLOAT, (float)value);
    } else if (attribute->kind == NNKILN_ATTRIBUTE_FLOATS) {
        put_float(message, listed ? FLOATS : FLOAT, ((const float *)attribute->items)[i]);
    } else {
        const char *text = ((const char *const *)attribute->items)[i];
        if (!text) NK_MISUSE(b, "attribute '%s' has a NULL string", attribute->name);
        put_bytes(message, listed ? STRINGS : STRING, text, strlen(text));
    }
}

NkOnnxAttribute nk_encode_attribute(nnkiln_builder *b, const nnkiln_attribute *attribute) {
    const char *name = nk_copy_name(b, attribute->name, "an attribute");
    NkText message = nk_text(&b->module.context);
    if (attribute->kind < NNKILN_ATTRIBUTE_INTS || attribute->kind > NNKILN_ATTRIBUTE_TENSOR)
        NK_MISUSE(b, "attribute '%s' has no valid kind", name);
    nk_check_list(b, attribute->items, attribute->count, "an attribute's values");
    if (attribute->kind == NNKILN_ATTRIBUTE_TENSOR) {
        put_tensor(b, &message, attribute->items);
    } else {
        for (int i = 0; i < attribute->count; i++) put_item(b, &message, attribute, i, true);
        if (attribute->count == 1) put_item(b, &message, attribute, 0, false);
    }
    return (NkOnnxAttribute){name, {(const uint8_t *)message.data, message.length}, false};
}
