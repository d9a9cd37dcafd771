/* Base64 as in RFC 4648. */
#include "quantize/scheme.h"

#include <string.h>

static const char digits[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";

const char *nk_to_base64(NkContext *context, NkBytes bytes) {
    size_t length = (bytes.size + 2) / 3 * 4;
    char *text = memset(NK_NEW(context, char, length + 1), '=', length);
    for (size_t bit = 0; bit < 8 * bytes.size; bit += 6) {
        size_t at = bit / 8;
        int pair = bytes.data[at] << 8 | (at + 1 < bytes.size ? bytes.data[at + 1] : 0);
        text[bit / 6] = digits[pair >> (10 - bit % 8) & 63];
    }
    return text;
}

NkBytes nk_from_base64(NkContext *context, const char *text) {
    uint8_t values[256] = {0};
    for (int i = 0; digits[i]; i++) values[(int)digits[i]] = (uint8_t)i;
    size_t length = strspn(text, digits), size = length * 6 / 8;
    if (text[length + strspn(text + length, "=")]) NK_BAD_SCHEME(context, "this is not base64");
    uint8_t *data = NK_NEW(context, uint8_t, size + 2);
    for (size_t bit = 0; bit < 6 * length; bit += 6) {
        int pair = values[(int)text[bit / 6]] << (10 - bit % 8);
        data[bit / 8] |= (uint8_t)(pair >> 8), data[bit / 8 + 1] |= (uint8_t)pair;
    }
    return (NkBytes){data, size};
}
