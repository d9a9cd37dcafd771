/* FlexBuffers, as far as a flat map of numbers. Offsets point backwards, from the root at the end.
 */
#include "import/tflite/flatbuffer.h"
#include "kernels/number.h"

enum { INTEGER = 1, UNSIGNED, REAL, MAP = 9, TRUTH = 26 };

static _Noreturn void malformed(NkContext *context) {
    nk_fail(context, NNKILN_BAD_MODEL, "the custom options are not a map of numbers");
}

static int width_at(NkFlatTable buffer, uint64_t at, int width) {
    uint64_t value = nk_flat_unsigned_at(buffer, at, width);
    if (value != 1 && value != 2 && value != 4 && value != 8) malformed(buffer.context);
    return (int)value;
}

static uint64_t follow(NkFlatTable buffer, uint64_t at, int width) {
    return at - nk_flat_unsigned_at(buffer, at, width);
}

static bool has_text(NkFlatTable buffer, uint64_t at, const char *text) {
    for (size_t i = 0; nk_flat_unsigned_at(buffer, at + i, 1) == (uint8_t)text[i]; i++)
        if (!text[i]) return true;
    return false;
}

static double number_at(NkFlatTable buffer, uint64_t at, int width, uint64_t type) {
    uint64_t bits = nk_flat_unsigned_at(buffer, at, width);
    if (type == INTEGER) return (double)nk_flat_signed_at(buffer, at, width);
    if (type == UNSIGNED || type == TRUTH) return (double)bits;
    if (type != REAL || width < 4) malformed(buffer.context);
    return width == 4 ? nk_float_from_bits((uint32_t)bits) : (NkNumber){.integer = bits}.real;
}

double nk_flex_number(NkContext *context, NkBytes map, const char *key, double fallback) {
    NkFlatTable buffer = {context, map, 0};
    if (map.size < 3 || map.data[map.size - 2] >> 2 != MAP) malformed(context);
    int root_width = width_at(buffer, map.size - 1, 1), width = 1 << (map.data[map.size - 2] & 3);
    uint64_t step = (uint64_t)width,
             values = follow(buffer, map.size - 2 - (size_t)root_width, root_width);
    uint64_t keys = follow(buffer, values - 3 * step, width),
             count = nk_flat_unsigned_at(buffer, values - step, width);
    int key_width = width_at(buffer, values - 2 * step, width);
    for (uint64_t i = 0; i < count; i++)
        if (has_text(buffer, follow(buffer, keys + i * (uint64_t)key_width, key_width), key))
            return number_at(buffer, values + i * step, width,
                             nk_flat_unsigned_at(buffer, values + count * step + i, 1) >> 2);
    return fallback;
}
