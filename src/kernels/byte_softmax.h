/* Softmax of bytes, along the rows of a matrix. Operand 2 holds the exponentials. */
#ifndef NK_KERNELS_BYTE_SOFTMAX_H
#define NK_KERNELS_BYTE_SOFTMAX_H

#include "kernels/byte_shape.h"
#include "kernels/fixed_softmax.h"

static void nk_byte_softmax_row(const NkCall *call, const uint8_t *in, void *out, ptrdiff_t count) {
    const NkFormat format = nk_element_format(nk_element(call, 0));
    nk_fixed_softmax((const int32_t *)call->data[2], in, nk_sign_flip(call, 1), out, format.bits,
                     format.is_signed, count);
}

static NkOutcome nk_run_byte_softmax(const NkCall *call, const NkWorker *worker) {
    NkSpan rows = nk_share(worker, call->axes[0][0].size, 1);
    for (ptrdiff_t row = rows.begin; row < rows.end; row++)
        nk_byte_softmax_row(call, nk_at(call, 1, 1, row), nk_at(call, 0, 1, row),
                            call->axes[0][1].size);
    return NK_DONE;
}

#endif
