/* Runs layers on the device, without waiting between them. The device always has the true tensors.
 * A layer on the host fetches what it reads into the host's copy of each base, and sends back what
 * it writes. */
#ifndef NK_OPENCL_RUN_H
#define NK_OPENCL_RUN_H

#include "backends/opencl/host/spans.h"
#include "backends/opencl/host/taps.h"
#include "base/arithmetic.h"
#include "kernels/execute.h"

/* The rows of a step that run at once. With a negative count, nothing limits them. */
typedef struct NkClValues {
    const int64_t *slots;
    int64_t first_row, row_count;
} NkClValues;

static inline NkClValues nk_cl_values(char *const *bases) {
    return (NkClValues){(const int64_t *)bases[NK_BASE_SLOTS], 0, -1};
}

static inline int64_t nk_cl_value(NkClValues values, int32_t slot, int64_t fixed) {
    if (slot == NK_CL_FIXED) return fixed;
    return fixed + (slot == NK_CL_FIRST_ROW   ? values.first_row
                    : slot == NK_CL_ROW_COUNT ? values.row_count
                                              : values.slots[slot]);
}

static inline int64_t nk_cl_extent(const NkClPlan *plan, NkClFactors factors, int extent,
                                   NkClValues values) {
    int64_t product = 1;
    for (const NkClFactor *f = plan->factors + factors.first;
         f < plan->factors + factors.first + factors.count; f++)
        if (f->extent == extent)
            product = nk_size_mul(
                product,
                nk_cl_pieces(nk_size_max(nk_cl_value(values, f->slot, f->value), 0), f->unit));
    return product;
}

static inline bool nk_cl_set_arguments(NkClInstance *s, const NkClLaunch *launch,
                                       NkClValues values) {
    NkClKernel kernel = s->kernels[launch->variant];
    uint32_t at = 0;
    int32_t code = 0;
    for (int i = 0; i < launch->argument_count && !code; i++) {
        const NkClArgument *argument = &s->plan->arguments[launch->first_argument + i];
        const int64_t value = nk_cl_value(values, argument->slot, argument->value);
        const int32_t narrow = (int32_t)value;
        if (argument->base == NK_CL_NO_BUFFER && narrow != value)
            return nk_cl_fail(&s->error, NK_BAD_SIZE,
                              "a size is too large for OpenCL, which counts to 2^31");
        if (argument->base == NK_CL_NO_BUFFER)
            code = s->cl->SetKernelArg(kernel, at++, sizeof narrow, &narrow);
        else if (!(code = s->cl->SetKernelArg(kernel, at++, sizeof(NkClMemory),
                                              &s->buffers[argument->base].memory)))
            code = s->cl->SetKernelArg(kernel, at++, sizeof value, &value);
    }
    return nk_cl_check(&s->error, code, "take an argument");
}

static inline void nk_cl_add_time(NkClInstance *s, NkClEvent event, double *seconds) {
    uint64_t start = 0, end = 0;
    nk_cl_check(&s->error, s->cl->Finish(s->queue), "run a kernel");
    s->cl->GetEventProfilingInfo(event, NK_CL_PROFILING_COMMAND_START, sizeof start, &start, NULL);
    s->cl->GetEventProfilingInfo(event, NK_CL_PROFILING_COMMAND_END, sizeof end, &end, NULL);
    s->cl->ReleaseEvent(event);
    *seconds += 1e-9 * (double)(end - start);
}

static inline bool nk_cl_launch(NkClInstance *s, int index, NkClValues values) {
    const NkClLaunch *launch = &s->plan->launches[index];
    const NkClTile tile = s->tiles[launch->variant];
    int64_t extents[NK_CL_EXTENTS];
    for (int i = 0; i < NK_CL_EXTENTS; i++)
        extents[i] = nk_cl_extent(s->plan, launch->factors, i, values);
    if (values.row_count >= 0) extents[NK_CL_ROWS] = values.row_count;
    const int64_t items = nk_cl_tile_count(extents, tile, s->model->machine.lanes) * tile.team;
    if (items > INT32_MAX)
        return nk_cl_fail(&s->error, NK_BAD_SIZE,
                          "a layer is too large for OpenCL, which counts to 2^31");
    const size_t group = (size_t)tile.group,
                 total = (size_t)nk_cl_pieces(items, tile.group) * group;
    NkClEvent event = NULL;
    if (!items || !nk_cl_set_arguments(s, launch, values)) return !s->error.outcome;
    nk_cl_check(&s->error,
                s->cl->EnqueueNDRangeKernel(s->queue, s->kernels[launch->variant], 1, NULL, &total,
                                            &group, 0, NULL, s->seconds ? &event : NULL),
                "start a kernel");
    if (event) nk_cl_add_time(s, event, &s->seconds[index]);
    return !s->error.outcome;
}

/* A heap block grows on the device when a layer first reaches past its end. */
static inline bool nk_cl_reach_heap(NkClInstance *s, const NkCall *call) {
    const int first = NK_BASE_PORTS + s->plan->input_count + s->plan->output_count;
    for (int i = 0; i < call->layer->operand_count; i++) {
        const int base = call->layer->operands[i].base;
        if (base < first || base >= s->plan->fault_base) continue;
        const int64_t end = nk_operand_span(call, i).end, held = s->buffers[base].bytes;
        if (!nk_cl_reserve(s, base, end > held ? nk_size_max(end, held + held / 2) : end, held))
            return false;
    }
    return true;
}

static inline bool nk_cl_run_on_device(NkClInstance *s, const NkClStep *step, const NkCall *call,
                                       NkClValues values) {
    if (nk_has_no_work(call)) return true;
    if (step->needs_input && !nk_count(call->axes[1], nk_rank(call, 1)))
        return nk_cl_fail(&s->error, NK_BAD_SIZE, "a size is out of range");
    if (step->taps && !nk_cl_update_taps(s, step->taps, call)) return false;
    const int64_t rows = step->chunk
                             ? nk_cl_extent(s->plan, s->plan->launches[step->first_launch].factors,
                                            NK_CL_ROWS, values)
                             : 1;
    for (; values.first_row < rows; values.first_row += step->chunk ? step->chunk : 1) {
        if (step->chunk) values.row_count = nk_size_min(step->chunk, rows - values.first_row);
        for (int i = 0; i < step->launch_count; i++)
            if (!nk_cl_launch(s, step->first_launch + i, values)) return false;
    }
    return true;
}

static inline bool nk_cl_run_on_host(NkClInstance *s, const NkClStep *step, const NkCall *call,
                                     const NkFrame *frame) {
    const NkOperand *operands = call->layer->operands;
    for (int i = 0; i < call->layer->operand_count; i++) {
        const NkSpan span = nk_cl_download_of(s->plan, step, call, i, s->on_device);
        const int base = operands[i].base;
        if (nk_length(span))
            nk_cl_download(s, base, span.begin, nk_length(span), frame->bases[base] + span.begin);
    }
    if (!nk_cl_wait(s)) return false;
    const NkOutcome outcome = nk_execute_layers(call->layer, &(NkSpan){0, 1}, frame);
    if (outcome)
        return nk_cl_fail(&s->error, (int)outcome,
                          outcome == NK_BAD_INDEX ? "an index is out of range"
                                                  : "a size is out of range");
    const NkSpan span = nk_cl_upload_of(call);
    return !nk_length(span) || nk_cl_upload(s, operands->base, span.begin, nk_length(span),
                                            frame->bases[operands->base] + span.begin, true);
}

/* Like nk_execute_layers. */
static inline int nk_cl_execute(NkClInstance *s, const NkLayer *layers, NkSpan *span,
                                const NkFrame *frame) {
    for (; span->begin < span->end; span->begin++) {
        const NkClStep *step = &s->plan->steps[span->begin];
        NkCall call;
        nk_resolve(&call, &layers[span->begin], frame->bases, frame->geometry);
        if ((step->uses_heap && !nk_cl_reach_heap(s, &call)) ||
            !(step->on_host ? nk_cl_run_on_host(s, step, &call, frame)
                            : nk_cl_run_on_device(s, step, &call, nk_cl_values(frame->bases))))
            break;
    }
    return s->error.outcome;
}

#endif
