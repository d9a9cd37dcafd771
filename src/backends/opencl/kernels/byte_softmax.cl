/* Softmax of bytes, a row to each work-item. */
#include "kernels/fixed_softmax.h"

NK_INLINE void NAME(run)(OPERANDS, Work work) {
    nk_fixed_softmax(powers, in + IN_ROW(work.row), IN_FLIP, out + OUT_ROW(work.row),
                     8 * sizeof *out, SIGNED, LENGTH);
}
