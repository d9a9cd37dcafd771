/* Starts and ends a run: brings the inputs to the device, and the outputs back. */
#ifndef NK_OPENCL_PORTS_H
#define NK_OPENCL_PORTS_H

#include "backends/opencl/host/run.h"

/* Puts a copy on the host in its place in `bases`, for any layers there. */
static inline bool nk_cl_take_buffer(NkClInstance *s, char **bases, int base, int64_t bytes) {
    NkClBuffer *b = &s->buffers[base];
    NkClContext context = NULL;
    size_t size = 0;
    b->memory = (NkClMemory)bases[base];
    if (bytes &&
        (!b->memory ||
         s->cl->GetMemObjectInfo(b->memory, NK_CL_MEM_SIZE, sizeof size, &size, NULL) ||
         s->cl->GetMemObjectInfo(b->memory, NK_CL_MEM_CONTEXT, sizeof context, &context, NULL) ||
         context != s->model->context || size < (uint64_t)bytes || bytes > INT32_MAX))
        return nk_cl_fail(
            &s->error, NK_CL_BAD_ARGUMENT,
            "tensor %d needs a buffer of %lld bytes, under 2 GiB, in the model's context",
            base - NK_BASE_PORTS, (long long)bytes);
    if (s->plan->ports[base - NK_BASE_PORTS].meets_host && bytes > b->staging_bytes) {
        free(b->staging);
        b->staging = nk_cl_allocate(&s->error, (size_t)bytes, 1);
        b->staging_bytes = b->staging ? bytes : 0;
    }
    bases[base] = b->staging;
    return !s->error.outcome;
}

/* With `on_device`, the ports in `bases` are the caller's buffers. nk_cl_end must follow. */
static inline bool nk_cl_begin(NkClInstance *s, char **bases, bool on_device) {
    const NkClPlan *plan = s->plan;
    const NkClValues values = nk_cl_values(bases);
    const int64_t arena =
        nk_cl_value(values, plan->scratch.slot, plan->scratch.value) + plan->scratch_bytes;
    const int64_t slot_bytes = plan->slot_count * (int64_t)sizeof(int64_t);
    s->error.outcome = 0, s->faulty_layer = 0, s->on_device = on_device;
    if (!nk_cl_reserve(s, NK_BASE_ARENA, arena, plan->state_bytes) ||
        (!s->has_state && !(s->has_state = nk_cl_clear(s, NK_BASE_ARENA, plan->state_bytes))))
        return false;
    if (slot_bytes && !(nk_cl_reserve(s, NK_BASE_SLOTS, slot_bytes, 0) &&
                        nk_cl_upload(s, NK_BASE_SLOTS, 0, slot_bytes, values.slots, true)))
        return false;
    for (int i = 0; i < plan->input_count + plan->output_count; i++) {
        const int base = NK_BASE_PORTS + i;
        if (plan->ports[i].start.base != base) continue;
        const int64_t bytes = nk_cl_extent(plan, plan->ports[i].bytes, 0, values);
        if (on_device ? !nk_cl_take_buffer(s, bases, base, bytes)
                      : !nk_cl_reserve(s, base, bytes, 0) ||
                            (i < plan->input_count &&
                             !nk_cl_upload(s, base, 0, bytes, bases[base], false)))
            return false;
    }
    return true;
}

/* `outcome` is the body's. This waits, unless all went well and every output stays on the device.
 */
static inline int nk_cl_end(NkClInstance *s, char *const *bases, int outcome) {
    const NkClPlan *plan = s->plan;
    const NkClValues values = nk_cl_values(bases);
    const bool failed = outcome || s->error.outcome;
    bool waits = failed || !s->on_device;
    for (int i = plan->input_count; i < plan->input_count + plan->output_count && !failed; i++) {
        const NkClArgument start = plan->ports[i].start;
        const int64_t offset = nk_cl_value(values, start.slot, start.value),
                      bytes = nk_cl_extent(plan, plan->ports[i].bytes, 0, values);
        if (!bytes || (s->on_device && start.base == NK_BASE_PORTS + i)) continue;
        nk_cl_download(s, start.base, offset, bytes, bases[start.base] + offset), waits = true;
    }
    if (waits)
        nk_cl_wait(s);
    else
        nk_cl_check(&s->error, s->cl->Flush(s->queue), "start the model");
    if (waits && !failed) nk_cl_save_once(s->model);
    return s->error.outcome ? s->error.outcome : outcome;
}

/* Waits for the runs that nk_cl_end did not wait for. */
static inline int nk_cl_finish(NkClInstance *s) {
    s->error.outcome = 0, s->faulty_layer = 0;
    if (nk_cl_wait(s)) nk_cl_save_once(s->model);
    return s->error.outcome;
}

#endif
