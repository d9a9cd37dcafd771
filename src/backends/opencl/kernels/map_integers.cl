/* One elementwise function of integers. FUNCTION is its row of kernels/function_table.h. */
#include "backends/opencl/kernels/elements.cl"
#include "kernels/integer_math.h"

NK_INLINE OUT_TYPE NAME(element)(OPERANDS, int row, int column) {
    const ulong a = *AT(first, FIRST, row, column), b = *AT(second, SECOND, row, column),
                c = *AT(third, THIRD, row, column);
    const bool is_signed = SIGNED;
    const ulong result = FUNCTION;
    return (void)b, (void)c, (void)is_signed, OUT_BOOL ? result != 0 : (OUT_TYPE)result;
}
