/* Element types. */
#ifndef NK_BASE_ELEMENT_H
#define NK_BASE_ELEMENT_H

#include <stdbool.h>
#include <stdint.h>

/* Name, number (ONNX's, and stored in modules), storage, NumPy's name. */
#define NK_INTEGER_ELEMENTS(X)                                                                     \
    X(U8, 2, uint8_t, "uint8")                                                                     \
    X(I8, 3, int8_t, "int8")                                                                       \
    X(U16, 4, uint16_t, "uint16")                                                                  \
    X(I16, 5, int16_t, "int16")                                                                    \
    X(I32, 6, int32_t, "int32")                                                                    \
    X(I64, 7, int64_t, "int64")                                                                    \
    X(BOOL, 9, uint8_t, "bool")                                                                    \
    X(U32, 12, uint32_t, "uint32")                                                                 \
    X(U64, 13, uint64_t, "uint64")
#define NK_ELEMENTS(X)                                                                             \
    NK_INTEGER_ELEMENTS(X)                                                                         \
    X(F32, 1, float, "float32")                                                                    \
    X(F16, 10, uint16_t, "float16")                                                                \
    X(F64, 11, double, "float64")                                                                  \
    X(BF16, 16, uint16_t, "bfloat16")

#define NK_ROW(name, number, storage, text) NK_##name = (number),
typedef enum NkElement { NK_ELEMENTS(NK_ROW) } NkElement;
#undef NK_ROW

/* Zero for a number that is no element type. */
static inline int nk_element_bytes(int64_t element) {
#define NK_ROW(name, number, storage, text) [number] = sizeof(storage),
    static const uint8_t bytes[] = {NK_ELEMENTS(NK_ROW)};
#undef NK_ROW
    return element >= 0 && element < (int64_t)sizeof bytes ? bytes[element] : 0;
}

static inline bool nk_is_real(NkElement element) {
    return element == NK_F32 || element == NK_F64 || element == NK_F16 || element == NK_BF16;
}

static inline const char *nk_element_name(NkElement element) {
#define NK_ROW(name, number, storage, text) [number] = (text),
    static const char *const names[] = {NK_ELEMENTS(NK_ROW)};
#undef NK_ROW
    return nk_element_bytes(element) ? names[element] : "unknown";
}

#endif
