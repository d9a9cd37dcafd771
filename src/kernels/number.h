/* Reads and writes elements of any type, through doubles or 64-bit integers. */
#ifndef NK_KERNELS_NUMBER_H
#define NK_KERNELS_NUMBER_H

#include "kernels/layer.h"
#include "kernels/narrow.h"

/* `real` holds floating-point elements, and `integer` the others, sign-extended. */
typedef union NkNumber {
    double real;
    uint64_t integer;
} NkNumber;

NK_SHARED void nk_read(NkElement element, const void *data, ptrdiff_t stride, NkNumber *numbers,
                       ptrdiff_t count) {
#define NK_READ(storage, field, value)                                                             \
    for (ptrdiff_t i = 0; i < count; i++) {                                                        \
        storage x = ((const storage *)data)[i * stride];                                           \
        numbers[i].field = (value);                                                                \
    }                                                                                              \
    break;
#define NK_ROW(name, number, storage, text)                                                        \
    case NK_##name: NK_READ(storage, integer, (uint64_t)x)
    switch (element) {
        NK_INTEGER_ELEMENTS(NK_ROW)
#if NK_REALS
    case NK_F32: NK_READ(float, real, x)
    case NK_F64: NK_READ(double, real, x)
    case NK_F16: NK_READ(uint16_t, real, nk_from_f16(x))
    case NK_BF16: NK_READ(uint16_t, real, nk_float_from_bits((uint32_t)x << 16))
#endif
    default:
        if (nk_is_real(element)) {
            NK_READ(uint8_t, real, nk_widen(x, nk_element_format(element)))
        }
        NK_READ(uint8_t, integer, nk_extend(x, nk_element_format(element)))
    }
#undef NK_ROW
#undef NK_READ
}

NK_SHARED void nk_write(NkElement element, void *data, ptrdiff_t stride, const NkNumber *numbers,
                        ptrdiff_t count) {
#define NK_WRITE(storage, value)                                                                   \
    for (ptrdiff_t i = 0; i < count; i++) ((storage *)data)[i * stride] = (storage)(value);        \
    break;
#define NK_ROW(name, number, storage, text)                                                        \
    case NK_##name:                                                                                \
        NK_WRITE(storage, NK_##name == NK_BOOL ? numbers[i].integer != 0 : numbers[i].integer)
    switch (element) {
        NK_INTEGER_ELEMENTS(NK_ROW)
#if NK_REALS
    case NK_F32: NK_WRITE(float, numbers[i].real)
    case NK_F64: NK_WRITE(double, numbers[i].real)
    case NK_F16: NK_WRITE(uint16_t, nk_narrow(numbers[i].real, nk_element_format(NK_F16)))
    case NK_BF16: NK_WRITE(uint16_t, nk_narrow(numbers[i].real, nk_element_format(NK_BF16)))
#endif
    default:
        NK_WRITE(uint8_t, nk_is_real(element)
                              ? nk_narrow(numbers[i].real, nk_element_format(element))
                              : numbers[i].integer & ((1u << nk_element_format(element).bits) - 1))
    }
#undef NK_ROW
#undef NK_WRITE
}

NK_INLINE NkNumber nk_number_at(NkElement element, const void *data, ptrdiff_t index) {
    NkNumber number = {0};
    nk_read(element, (const char *)data + index * nk_element_bytes(element), 0, &number, 1);
    return number;
}

/* Rounds toward zero, and NaN gives 0. ONNX leaves a value out of range undefined: a 4-bit or 2-bit
 * type gives 0, as in NumPy, and the others saturate at 64 bits and then wrap. */
NK_INLINE uint64_t nk_truncate(double value, NkElement to) {
    if (to == NK_BOOL) return value != 0;
    NkFormat format = nk_element_format(to);
    double span = format.bits < 8 ? 1 << (format.bits - format.is_signed) : 0;
    if (span != 0 && (value >= span || value <= -span * format.is_signed - 1)) return 0;
    if (value >= 0x1p63)
        return to != NK_U64 ? INT64_MAX : value >= 0x1p64 ? UINT64_MAX : (uint64_t)value;
    return isnan(value) ? 0 : (uint64_t)(value <= -0x1p63 ? INT64_MIN : (int64_t)value);
}

NK_INLINE NkNumber nk_convert(NkNumber number, NkElement from, NkElement to) {
    if (nk_is_real(from) == nk_is_real(to)) return number;
    if (nk_is_real(from)) return (NkNumber){.integer = nk_truncate(number.real, to)};
    if (to == NK_F32) // through a double it would round twice
        return (NkNumber){from == NK_U64 ? (float)number.integer : (float)(int64_t)number.integer};
    return (NkNumber){from == NK_U64 ? (double)number.integer : (double)(int64_t)number.integer};
}

#endif
