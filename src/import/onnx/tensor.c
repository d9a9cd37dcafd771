/* TensorProto, with its typed fields, raw bytes or external data. */
#include "import/onnx/onnx.h"
#include "import/onnx/protobuf.h"

#include <errno.h>
#include <libgen.h>
#include <limits.h>
#include <stdlib.h>

enum {
    DIMS = 1,
    DATA_TYPE,
    FLOAT_DATA = 4,
    INT32_DATA,
    INT64_DATA = 7,
    NAME,
    RAW_DATA,
    DOUBLE_DATA,
    UINT64_DATA,
    EXTERNAL_DATA = 13,
    DATA_LOCATION
};

NkElement nk_onnx_element(NkContext *context, int64_t number) {
    enum { STRING = 8, COMPLEX64 = 14, COMPLEX128 };
    if (nk_element_bytes(number)) return (NkElement)number;
    const char *kind = number == STRING                              ? " (string)"
                       : number == COMPLEX64 || number == COMPLEX128 ? " (complex)"
                                                                     : "";
    nk_fail(context, NNKILN_UNSUPPORTED, "ONNX element type %lld%s is not supported",
            (long long)number, kind);
}

static const char *resolved(NkContext *context, const char *path) {
    char *result = realpath(path, NK_NEW(context, char, PATH_MAX));
    if (!result) nk_fail_system(context, "open external data", path);
    return result;
}

static bool is_within(const char *path, const char *folder) {
    size_t length = strlen(folder);
    return !strncmp(path, folder, length) && (path[length] == '/' || length == 1);
}

static const char *folder_of(NkContext *context, const char *path) {
    return dirname(nk_format(context, "%s", path));
}

/* A model that is itself a link, as in a download cache, may link its data to the same place. */
static NkBytes map_external(NkContext *context, NkExternalData *external, const char *location) {
    if (!external || !external->model_path)
        nk_fail(context, NNKILN_BAD_MODEL, "it has external data, so load the model by its path");
    NkBytes **file = (NkBytes **)nk_entry(context, &external->files, location, strlen(location));
    if (*file) return **file;
    const char *folder = folder_of(context, external->model_path);
    bool climbs = *location == '/' || strstr(nk_format(context, "/%s/", location), "/../");
    const char *path =
        climbs ? NULL : resolved(context, nk_format(context, "%s/%s", folder, location));
    if (!path || (!is_within(path, resolved(context, folder)) &&
                  !is_within(path, folder_of(context, resolved(context, external->model_path)))))
        nk_fail(context, NNKILN_BAD_MODEL, "external data '%s' lies outside the model's folder",
                location);
    NkBytes bytes = nk_map_file(context, path);
    return *(*file = nk_duplicate(context, &bytes, sizeof bytes));
}

static uint64_t parse_count(NkContext *context, const char *text) {
    char *end;
    errno = 0;
    long long value = strtoll(text, &end, 10);
    if (errno || *end || value < 0)
        nk_fail(context, NNKILN_BAD_MODEL, "'%s' is not a valid offset or length", text);
    return (uint64_t)value;
}

static NkBytes external_bytes(NkContext *context, NkBytes message, NkExternalData *external,
                              uint64_t length) {
    const char *location = "";
    uint64_t offset = 0;
    NK_EACH_FIELD(context, message, field) {
        if (field.number != EXTERNAL_DATA) continue;
        const char *key = nk_field_text(context, nk_find_field(context, field.bytes, 1));
        const char *value = nk_field_text(context, nk_find_field(context, field.bytes, 2));
        if (!strcmp(key, "location")) location = value;
        if (!strcmp(key, "offset")) offset = parse_count(context, value);
        if (!strcmp(key, "length")) length = parse_count(context, value);
    }
    NkBytes file = map_external(context, external, location);
    if (offset > file.size || length > file.size - offset)
        nk_fail(context, NNKILN_BAD_MODEL, "external data '%s' is truncated after %zu bytes",
                location, file.size);
    return (NkBytes){file.data + offset, (size_t)length};
}

static NkBytes typed_bytes(NkContext *context, NkBytes message, NkElement element) {
    int field = element == NK_F32                        ? FLOAT_DATA
                : element == NK_F64                      ? DOUBLE_DATA
                : element == NK_I64                      ? INT64_DATA
                : element == NK_U32 || element == NK_U64 ? UINT64_DATA
                                                         : INT32_DATA;
    NkProtoNumbers values = nk_repeated(context, message, (uint64_t)field,
                                        field == FLOAT_DATA    ? NK_FIXED32
                                        : field == DOUBLE_DATA ? NK_FIXED64
                                                               : NK_VARINT);
    size_t size = (size_t)nk_element_bytes(element);
    for (int i = 0; i < values.count; i++)
        memmove((char *)values.items + (size_t)i * size, &values.items[i], size);
    return (NkBytes){(const uint8_t *)values.items, (size_t)values.count * size};
}

/* Elements narrower than a byte are packed from the low bits up. */
static NkBytes unpacked(NkContext *context, NkBytes bytes, size_t count, size_t bits) {
    uint8_t *elements = NK_NEW(context, uint8_t, count);
    for (size_t i = 0; i < count; i++) {
        size_t at = i * bits / 8,
               pair = bytes.data[at] | (at + 1 < bytes.size ? (size_t)bytes.data[at + 1] << 8 : 0);
        elements[i] = (uint8_t)(pair >> i * bits % 8 & ((1u << bits) - 1));
    }
    return (NkBytes){elements, count};
}

NkOnnxTensor nk_read_onnx_tensor(NkContext *context, NkBytes message, NkExternalData *external) {
    NkOnnxTensor tensor = {.name = nk_field_text(context, nk_find_field(context, message, NAME))};
    const char *where = context->where;
    if (!where) context->where = nk_format(context, "tensor '%s'", tensor.name);
    NkElement element =
        nk_onnx_element(context, (int64_t)nk_find_field(context, message, DATA_TYPE).value);
    NkProtoNumbers dims = nk_repeated(context, message, DIMS, NK_VARINT);
    if (dims.count > NNKILN_MAX_RANK)
        nk_fail(context, NNKILN_UNSUPPORTED, "rank %d exceeds the limit of %d", dims.count,
                NNKILN_MAX_RANK);
    tensor.value = (nnkiln_tensor){.element = (nnkiln_element)element, .rank = dims.count};
    for (int i = 0; i < dims.count; i++)
        if ((tensor.value.shape[i] = (int64_t)dims.items[i]) < 0)
            nk_fail(context, NNKILN_BAD_MODEL, "a size is negative");
    size_t whole = nnkiln_tensor_bytes(&tensor.value),
           bits = element == NK_BOOL ? 8 : nk_element_format(element).bits;
    size_t expected = bits < 8 ? whole / 8 * bits + (whole % 8 * bits + 7) / 8 : whole;
    NkBytes bytes = nk_find_field(context, message, DATA_LOCATION).value
                        ? external_bytes(context, message, external, expected)
                        : nk_find_field(context, message, RAW_DATA).bytes;
    if (!bytes.size && bits == 6) expected = whole, bits = 8; // int32_data holds these one by one
    if (!bytes.size) bytes = typed_bytes(context, message, element);
    if (bytes.size != expected)
        nk_fail(context, NNKILN_BAD_MODEL, "it holds %zu bytes, but %s%s takes %zu", bytes.size,
                nk_element_name(element), nk_sizes_text(context, tensor.value.shape, dims.count),
                expected);
    if (bits < 8) bytes = unpacked(context, bytes, whole, bits);
    bool aligned = bytes.data && (uintptr_t)bytes.data % (uintptr_t)nk_element_bytes(element) == 0;
    tensor.value.data =
        aligned ? (void *)bytes.data : nk_duplicate(context, bytes.data, bytes.size);
    context->where = where;
    return tensor;
}
