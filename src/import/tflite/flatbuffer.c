#include "import/tflite/flatbuffer.h"

#include "base/text.h"
#include "kernels/narrow.h"

enum { OFFSET_BYTES = 4, MAX_NAME = 2000 };

static _Noreturn void damaged(NkContext *context) {
    nk_fail(context, NNKILN_BAD_MODEL,
            "the file is truncated or damaged: an offset leads outside it");
}

NkBytes nk_flat_span(NkFlatTable within, uint64_t at, uint64_t size) {
    if (at > within.file.size || size > within.file.size - at) damaged(within.context);
    return (NkBytes){within.file.data + at, size};
}

uint64_t nk_flat_unsigned_at(NkFlatTable within, uint64_t at, int width) {
    const uint8_t *bytes = nk_flat_span(within, at, (uint64_t)width).data;
    uint64_t value = 0;
    for (int i = width - 1; i >= 0; i--) value = value << 8 | bytes[i];
    return value;
}

int64_t nk_flat_signed_at(NkFlatTable within, uint64_t at, int width) {
    uint64_t sign = (uint64_t)1 << (8 * width - 1);
    return (int64_t)((nk_flat_unsigned_at(within, at, width) ^ sign) - sign);
}

static NkFlatTable follow(NkFlatTable within, uint64_t at) {
    within.at = at + nk_flat_unsigned_at(within, at, OFFSET_BYTES);
    return within;
}

NkFlatTable nk_flat_root(NkContext *context, NkBytes file) {
    return follow((NkFlatTable){context, file, 0}, 0);
}

/* Zero if the field is absent. */
static uint64_t position_of(NkFlatTable table, int field) {
    if (!table.at) return 0;
    uint64_t layout = table.at - (uint64_t)nk_flat_signed_at(table, table.at, OFFSET_BYTES),
             entry = 4 + 2 * (uint64_t)field;
    if (entry >= nk_flat_unsigned_at(table, layout, 2)) return 0;
    uint64_t offset = nk_flat_unsigned_at(table, layout + entry, 2);
    return offset ? table.at + offset : 0;
}

int64_t nk_flat_integer(NkFlatTable table, int field, int width, int64_t fallback) {
    uint64_t at = position_of(table, field);
    return at ? nk_flat_signed_at(table, at, width) : fallback;
}

float nk_flat_float(NkFlatTable table, int field) {
    return nk_float_from_bits((uint32_t)nk_flat_integer(table, field, sizeof(float), 0));
}

NkFlatTable nk_flat_table(NkFlatTable table, int field) {
    uint64_t at = position_of(table, field);
    return at ? follow(table, at) : (NkFlatTable){table.context, table.file, 0};
}

NkFlatVector nk_flat_vector(NkFlatTable table, int field, int width) {
    NkFlatTable start = nk_flat_table(table, field);
    if (!start.at) return (NkFlatVector){start, 0, width};
    uint64_t count = nk_flat_unsigned_at(start, start.at, OFFSET_BYTES);
    nk_flat_span(start, start.at += OFFSET_BYTES, count * (uint64_t)width);
    if (count > INT32_MAX) damaged(table.context);
    return (NkFlatVector){start, (int)count, width};
}

NkBytes nk_flat_bytes(NkFlatTable table, int field) {
    NkFlatVector bytes = nk_flat_vector(table, field, 1);
    return nk_flat_span(table, bytes.first.at, (uint64_t)bytes.count);
}

const char *nk_flat_string(NkFlatTable table, int field) {
    NkBytes text = nk_flat_bytes(table, field);
    size_t length = text.size < MAX_NAME ? text.size : MAX_NAME;
    return memcpy(NK_NEW(table.context, char, length + 1), text.data, length);
}

static uint64_t position_in(NkFlatVector vector, int64_t index, const char *what) {
    if (index < 0 || index >= vector.count)
        nk_fail(vector.first.context, NNKILN_BAD_MODEL, "there is no %s %lld; the model has %d",
                what, (long long)index, vector.count);
    return vector.first.at + (uint64_t)(index * vector.width);
}

NkFlatTable nk_flat_item(NkFlatVector tables, int64_t index, const char *what) {
    return follow(tables.first, position_in(tables, index, what));
}

int64_t nk_flat_integer_at(NkFlatVector vector, int64_t index) {
    return nk_flat_signed_at(vector.first, position_in(vector, index, "list item"), vector.width);
}

float nk_flat_float_at(NkFlatVector vector, int64_t index) {
    return nk_float_from_bits((uint32_t)nk_flat_integer_at(vector, index));
}
