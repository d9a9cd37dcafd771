/* Conversion between element types. A float becomes an integer as in kernels/number.h. */
#include "backends/opencl/kernels/elements.cl"

NK_INLINE OUT_TYPE NAME(element)(OPERANDS, int row, int column) {
    global const IN_TYPE *from = AT(in, IN, row, column);
#if IN_REAL
    const float x = IN_READ(from, 0, 1).s0;
#else
    const IN_TYPE x = *from;
#endif
#if OUT_BOOL
    return x != 0;
#elif OUT_FLOAT16
    ushort bits;
    vstore_half_rte((float)x, 0, (half *)&bits);
    return bits;
#elif OUT_BFLOAT16
    return TO_BFLOAT16(as_uint((float)x));
#elif IN_REAL && !OUT_REAL
    if (x >= 0x1p63f)
        return (OUT_TYPE)(!OUT_UINT64 ? LONG_MAX : x >= 0x1p64f ? ULONG_MAX : (ulong)x);
    return (OUT_TYPE)(x != x ? 0 : x <= -0x1p63f ? LONG_MIN : (long)x);
#else
    return (OUT_TYPE)x;
#endif
}
