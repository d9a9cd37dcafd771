/* Element types. */
#ifndef NK_BASE_ELEMENT_H
#define NK_BASE_ELEMENT_H

#include <stdbool.h>
#include <stdint.h>

/* A microcontroller's generated C clears this if its model has no floating point. */
#ifndef NK_REALS
#define NK_REALS 1
#endif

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
/* These take a byte each, as in NumPy's ml_dtypes, however few bits they have. */
#define NK_SMALL_ELEMENTS(X)                                                                       \
    X(F8E4M3FN, 17, uint8_t, "float8_e4m3fn")                                                      \
    X(F8E4M3FNUZ, 18, uint8_t, "float8_e4m3fnuz")                                                  \
    X(F8E5M2, 19, uint8_t, "float8_e5m2")                                                          \
    X(F8E5M2FNUZ, 20, uint8_t, "float8_e5m2fnuz")                                                  \
    X(U4, 21, uint8_t, "uint4")                                                                    \
    X(I4, 22, uint8_t, "int4")                                                                     \
    X(F4E2M1, 23, uint8_t, "float4_e2m1fn")                                                        \
    X(F8E8M0, 24, uint8_t, "float8_e8m0fnu")                                                       \
    X(U2, 25, uint8_t, "uint2")                                                                    \
    X(I2, 26, uint8_t, "int2")                                                                     \
    X(F6E2M3, 27, uint8_t, "float6_e2m3fn")                                                        \
    X(F6E3M2, 28, uint8_t, "float6_e3m2fn")
#define NK_ELEMENTS(X)                                                                             \
    NK_INTEGER_ELEMENTS(X)                                                                         \
    NK_SMALL_ELEMENTS(X)                                                                           \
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

typedef enum NkSpecials {
    NK_IEEE,        /* the top exponent holds the infinities and NaNs */
    NK_NAN_AT_TOP,  /* all ones is NaN */
    NK_NAN_AT_ZERO, /* what would be -0 is NaN */
    NK_ALWAYS_FINITE
} NkSpecials;

/* An integer has no exponent bits. */
typedef struct NkFormat {
    uint8_t bits, is_signed, exponent_bits, specials;
} NkFormat;

static inline NkFormat nk_element_format(NkElement element) {
    static const NkFormat formats[] = {
        [NK_BOOL] = {1, 0, 0, 0},
        [NK_U2] = {2, 0, 0, 0},
        [NK_I2] = {2, 1, 0, 0},
        [NK_U4] = {4, 0, 0, 0},
        [NK_I4] = {4, 1, 0, 0},
        [NK_U8] = {8, 0, 0, 0},
        [NK_I8] = {8, 1, 0, 0},
        [NK_U16] = {16, 0, 0, 0},
        [NK_I16] = {16, 1, 0, 0},
        [NK_U32] = {32, 0, 0, 0},
        [NK_I32] = {32, 1, 0, 0},
        [NK_U64] = {64, 0, 0, 0},
        [NK_I64] = {64, 1, 0, 0},
        [NK_F64] = {64, 1, 11, NK_IEEE},
        [NK_F32] = {32, 1, 8, NK_IEEE},
        [NK_F16] = {16, 1, 5, NK_IEEE},
        [NK_BF16] = {16, 1, 8, NK_IEEE},
        [NK_F8E4M3FN] = {8, 1, 4, NK_NAN_AT_TOP},
        [NK_F8E4M3FNUZ] = {8, 1, 4, NK_NAN_AT_ZERO},
        [NK_F8E5M2] = {8, 1, 5, NK_IEEE},
        [NK_F8E5M2FNUZ] = {8, 1, 5, NK_NAN_AT_ZERO},
        [NK_F8E8M0] = {8, 0, 8, NK_NAN_AT_TOP},
        [NK_F6E2M3] = {6, 1, 2, NK_ALWAYS_FINITE},
        [NK_F6E3M2] = {6, 1, 3, NK_ALWAYS_FINITE},
        [NK_F4E2M1] = {4, 1, 2, NK_ALWAYS_FINITE},
    };
    return formats[element];
}

static inline bool nk_is_real(NkElement element) {
    return NK_REALS && nk_element_format(element).exponent_bits;
}

static inline const char *nk_element_name(NkElement element) {
#define NK_ROW(name, number, storage, text) [number] = (text),
    static const char *const names[] = {NK_ELEMENTS(NK_ROW)};
#undef NK_ROW
    return nk_element_bytes(element) ? names[element] : "unknown";
}

#endif
