/* NumPy's .npy format, versions 1 to 3, in either order and byte order. */
#include "cli/cli.h"

#include <stdlib.h>
#include <string.h>

static const char magic[] = "\x93NUMPY";
static const char *const codes[] = {
    [NNKILN_F32] = "f4", [NNKILN_U8] = "u1",  [NNKILN_I8] = "i1",  [NNKILN_U16] = "u2",
    [NNKILN_I16] = "i2", [NNKILN_I32] = "i4", [NNKILN_I64] = "i8", [NNKILN_BOOL] = "b1",
    [NNKILN_F16] = "f2", [NNKILN_F64] = "f8", [NNKILN_U32] = "u4", [NNKILN_U64] = "u8"};

bool is_npy(NkBytes bytes) {
    return bytes.size >= sizeof magic && !memcmp(bytes.data, magic, sizeof magic - 1);
}

static _Noreturn void damaged(NkContext *context) {
    nk_fail(context, NNKILN_BAD_INPUT, "the .npy header is truncated or damaged");
}

static const char *value_of(NkContext *context, const char *header, const char *key) {
    const char *found = strstr(header, key);
    if (!found) damaged(context);
    found += strlen(key);
    return found + strspn(found, "'\": ");
}

static nnkiln_tensor parse_header(NkContext *context, const char *header) {
    const char *type = value_of(context, header, "descr"),
               *text = value_of(context, header, "shape");
    nnkiln_tensor tensor = {0};
    for (int i = 0; i < NK_COUNT(codes); i++)
        if (codes[i] && strcspn(type, "'\"") == 3 && !strncmp(type + 1, codes[i], 2))
            tensor.element = (nnkiln_element)i;
    if (!tensor.element)
        nk_fail(context, NNKILN_BAD_INPUT, "NumPy type '%.*s' is not a number that nnkiln reads",
                (int)strcspn(type, "'\""), type);
    for (text += strspn(text, "( "); *text != ')'; text += strspn(text, "L, ")) {
        char *end;
        if (*text < '0' || *text > '9') damaged(context);
        if (tensor.rank == NNKILN_MAX_RANK)
            nk_fail(context, NNKILN_BAD_INPUT, "the rank exceeds the limit of %d", NNKILN_MAX_RANK);
        tensor.shape[tensor.rank++] = strtoll(text, &end, 10);
        text = end;
    }
    return tensor;
}

typedef struct Array {
    nnkiln_tensor tensor; /* whose data is as the file has it */
    bool column_major, swapped;
} Array;

static Array parse_array(NkContext *context, NkBytes bytes) {
    if (!is_npy(bytes) || bytes.size < 12) damaged(context);
    size_t start = bytes.data[6] == 1 ? 10 : 12;
    uint32_t length = 0;
    memcpy(&length, bytes.data + 8, start - 8);
    if (length > bytes.size - start || length > 1 << 20) damaged(context);
    const char *header = nk_format(context, "%.*s", (int)length, bytes.data + start);
    nnkiln_tensor tensor = parse_header(context, header);
    tensor.data = (void *)(bytes.data + start + length);
    size_t needed = nnkiln_tensor_bytes(&tensor), present = bytes.size - start - length;
    if (needed > present)
        nk_fail(context, NNKILN_BAD_INPUT, "the file is truncated: it has %zu of %zu bytes of data",
                present, needed);
    return (Array){tensor, *value_of(context, header, "fortran_order") == 'T',
                   *value_of(context, header, "descr") == '>'};
}

static void copy_rearranged(uint8_t *to, const Array *array, int64_t first, int64_t count) {
    const nnkiln_tensor *tensor = &array->tensor;
    const uint8_t *from = tensor->data;
    int64_t size = (int64_t)nnkiln_element_bytes(tensor->element);
    for (int64_t i = 0; i < count; i++) {
        int64_t rest = first + i, source = array->column_major ? 0 : rest;
        for (int axis = tensor->rank - 1; array->column_major && axis >= 0;
             rest /= tensor->shape[axis--])
            source = source * tensor->shape[axis] + rest % tensor->shape[axis];
        for (int64_t byte = 0; byte < size; byte++)
            to[i * size + byte] = from[source * size + (array->swapped ? size - 1 - byte : byte)];
    }
}

nnkiln_tensor npy_shape(NkContext *context, NkBytes bytes) {
    nnkiln_tensor tensor = parse_array(context, bytes).tensor;
    return tensor.data = NULL, tensor;
}

nnkiln_tensor npy_part(NkContext *context, NkBytes bytes, nnkiln_tensor part, int64_t index) {
    Array array = parse_array(context, bytes);
    part.data = nk_allocate(context, nnkiln_tensor_bytes(&part), 1);
    copy_rearranged(part.data, &array, index * element_count(&part), element_count(&part));
    return part;
}

nnkiln_tensor parse_npy(NkContext *context, NkBytes bytes) {
    Array array = parse_array(context, bytes);
    bool in_place =
        !array.column_major && !array.swapped && (uintptr_t)array.tensor.data % sizeof(double) == 0;
    return in_place ? array.tensor : npy_part(context, bytes, array.tensor, 0);
}

void write_npy(NkContext *context, NkOutput *output, nnkiln_tensor tensor) {
    enum { PREFIX = 10, ALIGNMENT = 64 };
    if (tensor.element >= NK_COUNT(codes))
        tensor = convert_tensor(context, tensor, NNKILN_F32); // NumPy has no such type
    NkText header = nk_text(context);
    nk_print(&header, "{'descr': '<%s', 'fortran_order': False, 'shape': (", codes[tensor.element]);
    for (int i = 0; i < tensor.rank; i++) nk_print(&header, "%lld, ", (long long)tensor.shape[i]);
    nk_print(&header, ")}");
    nk_print(&header, "%*s\n", (int)(ALIGNMENT - 1 - (PREFIX + header.length) % ALIGNMENT), "");
    nk_output_write(output, magic, sizeof magic - 1);
    nk_output_write(output,
                    (uint8_t[]){1, 0, (uint8_t)header.length, (uint8_t)(header.length >> 8)}, 4);
    nk_output_write(output, header.data, header.length);
    nk_output_write(output, tensor.data, nnkiln_tensor_bytes(&tensor));
}
