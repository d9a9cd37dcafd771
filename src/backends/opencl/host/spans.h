/* The bytes that pass between the device and the host, for a layer that runs there. */
#ifndef NK_OPENCL_SPANS_H
#define NK_OPENCL_SPANS_H

#include "backends/opencl/host/tables.h"
#include "kernels/spans.h"

static inline NkSpan nk_cl_upload_of(const NkCall *call) {
    return call->layer->operands->base == NK_BASE_SLOTS ? (NkSpan){0, 0} : nk_operand_span(call, 0);
}

/* An output with gaps is fetched too, since they go back with it. */
static inline NkSpan nk_cl_download_of(const NkClPlan *plan, const NkClStep *step,
                                       const NkCall *call, int operand, bool ports_on_device) {
    const int port = call->layer->operands[operand].base - NK_BASE_PORTS;
    const bool has_gaps = !operand && nk_length(nk_cl_upload_of(call)) > nk_operand_bytes(call, 0);
    const bool is_on_host = !ports_on_device && port >= 0 && port < plan->input_count;
    return (step->downloads >> operand & 1 || has_gaps) && !is_on_host
               ? nk_operand_span(call, operand)
               : (NkSpan){0, 0};
}

#endif
