#include "import/onnx/protobuf.h"

#include <string.h>

static _Noreturn void damaged(NkContext *context) {
    nk_fail(context, NNKILN_BAD_MODEL,
            "the file is truncated or damaged; download or export it again");
}

static NkBytes take(NkContext *context, NkBytes *message, uint64_t count) {
    if (count > message->size) damaged(context);
    NkBytes taken = {message->data, (size_t)count};
    message->data += count, message->size -= count;
    return taken;
}

static uint64_t take_scalar(NkContext *context, NkBytes *message, NkWire wire) {
    uint64_t value = 0;
    if (wire == NK_FIXED32 || wire == NK_FIXED64) {
        NkBytes bytes = take(context, message, wire == NK_FIXED32 ? 4 : 8);
        memcpy(&value, bytes.data, bytes.size);
        return value;
    }
    for (int shift = 0; shift < 64 && wire == NK_VARINT; shift += 7) {
        uint8_t byte = *take(context, message, 1).data;
        value |= (uint64_t)(byte & 127) << shift;
        if (byte < 128) return value;
    }
    damaged(context);
}

bool nk_next_field(NkContext *context, NkBytes *message, NkProtoField *field) {
    if (!message->size) return false;
    uint64_t key = take_scalar(context, message, NK_VARINT);
    *field = (NkProtoField){.number = key >> 3, .wire = (NkWire)(key & 7)};
    if (!field->number) damaged(context);
    if (field->wire == NK_DELIMITED)
        field->bytes = take(context, message, take_scalar(context, message, NK_VARINT));
    else
        field->value = take_scalar(context, message, field->wire);
    return true;
}

NkProtoField nk_find_field(NkContext *context, NkBytes message, uint64_t number) {
    NkProtoField found = {0};
    NK_EACH_FIELD(context, message, field) {
        if (field.number == number) found = field;
    }
    return found;
}

char *nk_field_text(NkContext *context, NkProtoField field) {
    char *text = NK_NEW(context, char, field.bytes.size + 1);
    // A zero byte would cut a name short, and make it equal to another.
    for (size_t i = 0; i < field.bytes.size; i++)
        text[i] = (char)(field.bytes.data[i] ? field.bytes.data[i] : 0xC0);
    return text;
}

NkProtoNumbers nk_repeated(NkContext *context, NkBytes message, uint64_t number, NkWire wire) {
    NkProtoNumbers values = {0};
    NK_EACH_FIELD(context, message, field) {
        if (field.number != number) continue;
        if (field.wire != NK_DELIMITED) NK_PUSH(context, values, field.value);
        while (field.bytes.size) NK_PUSH(context, values, take_scalar(context, &field.bytes, wire));
    }
    return values;
}
