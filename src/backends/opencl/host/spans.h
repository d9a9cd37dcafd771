/* The bytes that pass between the device and the host, for a layer that runs there. */
#ifndef NK_OPENCL_SPANS_H
#define NK_OPENCL_SPANS_H

#include "backends/opencl/host/tables.h"

/* From an operand's first byte to its last, within its base. */
static inline NkSpan nk_cl_span(const NkCall *call, int operand) {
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

static inline NkSpan nk_cl_upload_of(const NkCall *call) {
    return call->layer->operands->base == NK_BASE_SLOTS ? (NkSpan){0, 0} : nk_cl_span(call, 0);
}

/* An output with gaps is fetched too, since they go back with it. */
static inline NkSpan nk_cl_download_of(const NkClPlan *plan, const NkClStep *step,
                                       const NkCall *call, int operand, bool ports_on_device) {
    const int port = call->layer->operands[operand].base - NK_BASE_PORTS;
    const bool has_gaps =
        !operand && nk_length(nk_cl_upload_of(call)) > nk_count(call->axes[0], nk_rank(call, 0)) *
                                                           nk_element_bytes(nk_element(call, 0));
    const bool is_on_host = !ports_on_device && port >= 0 && port < plan->input_count;
    return (step->downloads >> operand & 1 || has_gaps) && !is_on_host ? nk_cl_span(call, operand)
                                                                       : (NkSpan){0, 0};
}

#endif
