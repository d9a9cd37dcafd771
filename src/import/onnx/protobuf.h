/* A bounds-checked cursor over a protobuf message. */
#ifndef NK_IMPORT_ONNX_PROTOBUF_H
#define NK_IMPORT_ONNX_PROTOBUF_H

#include "base/file.h"

typedef enum NkWire { NK_VARINT = 0, NK_FIXED64 = 1, NK_DELIMITED = 2, NK_FIXED32 = 5 } NkWire;

typedef struct NkProtoField {
    uint64_t number;
    NkWire wire;
    uint64_t value; /* of a varint or fixed field */
    NkBytes bytes;  /* of a delimited one */
} NkProtoField;

typedef NK_LIST(uint64_t) NkProtoNumbers;

/* Takes the next field off the front of `message`. False at its end. */
bool nk_next_field(NkContext *context, NkBytes *message, NkProtoField *field);
/* The last occurrence wins. An absent field has number zero. */
NkProtoField nk_find_field(NkContext *context, NkBytes message, uint64_t number);
char *nk_field_text(NkContext *context, NkProtoField field);
/* Every value of a repeated scalar field, packed or not. */
NkProtoNumbers nk_repeated(NkContext *context, NkBytes message, uint64_t number, NkWire wire);

#define NK_EACH_FIELD(context, message, field)                                                     \
    for (NkBytes field##_rest = (message), *field##_once = &field##_rest; field##_once;            \
         field##_once = NULL)                                                                      \
        for (NkProtoField field; nk_next_field(context, &field##_rest, &(field));)

#endif
