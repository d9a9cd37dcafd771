/* The memory that an operand covers. */
#ifndef NK_KERNELS_SPANS_H
#define NK_KERNELS_SPANS_H

#include "kernels/layer.h"

/* From its first byte to its last, within its base. */
static inline NkSpan nk_operand_span(const NkCall *call, int operand) {
    const ptrdiff_t size = nk_element_bytes(nk_element(call, operand)),
                    offset = call->axes[operand][-1].stride;
    NkSpan span = {offset, offset + size};
    for (int i = 0; i < nk_rank(call, operand); i++) {
        const NkAxis axis = call->axes[operand][i];
        if (!axis.size) return (NkSpan){0, 0};
        *(axis.stride < 0 ? &span.begin : &span.end) += (axis.size - 1) * axis.stride * size;
    }
    return span;
}

static inline ptrdiff_t nk_operand_bytes(const NkCall *call, int operand) {
    return nk_count(call->axes[operand], nk_rank(call, operand)) *
           nk_element_bytes(nk_element(call, operand));
}

#endif
