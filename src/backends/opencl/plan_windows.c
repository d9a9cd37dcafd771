/* Launches for pools and resizes, and the macros of kernels/window.cl. */
#include "backends/opencl/draft.h"
#include "kernels/band.h"

static const char *along(const NkClDraft *d, const char *name, int axis) {
    return nk_format(d->context, "%s_%s", name, axis ? "ACROSS" : "DOWN");
}

static void pass_image(NkClDraft *d) {
    const NkScalarAxis *out = d->instruction->operands[0].axes,
                       *in = d->instruction->operands[1].axes;
    nk_cl_pass(d, "in", 1, nk_works_on_levels(d->instruction->op));
    nk_cl_define_scalar(d, "IN_IMAGE", in[NK_BATCH_AXIS].stride);
    nk_cl_define_scalar(
        d, "IN_STEP", nk_cl_is(in[NK_CHANNELS].size, 1) ? nk_cl_fixed(1) : in[NK_CHANNELS].stride);
    for (int axis = 0; axis < 2; axis++) {
        nk_cl_define_scalar(d, along(d, "OUT", axis), out[NK_HEIGHT + axis].size);
        nk_cl_define_scalar(d, along(d, "IN", axis), in[NK_HEIGHT + axis].size);
        nk_cl_define_scalar(d, along(d, "IN_NEXT", axis), in[NK_HEIGHT + axis].stride);
    }
}

void nk_cl_pass_window(NkClDraft *d) {
    const NkWindow *w = &d->instruction->attributes.window;
    pass_image(d);
    nk_cl_define_number(d, "PADDING", w->padding);
    for (int axis = 0; axis < 2; axis++) {
        nk_cl_define_number(d, along(d, "TAPS", axis), w->size[axis]);
        nk_cl_define_number(d, along(d, "STRIDE", axis), w->stride[axis]);
        nk_cl_define_number(d, along(d, "DILATION", axis), w->dilation[axis]);
        nk_cl_define_number(d, along(d, "BEFORE", axis), w->before[axis]);
        nk_cl_define_number(d, along(d, "AFTER", axis), w->after[axis]);
    }
}

void nk_cl_plan_pool(NkClPlanner *p, int layer) {
    NkClDraft *d = nk_cl_draft_rows(p, layer, NK_CL_BY_LINES);
    const NkByteLayer *attributes = &d->instruction->attributes.bytes;
    const bool of_bytes = d->instruction->op == NK_OP_byte_pool;
    d->variant.depth = attributes->window.size[1];
    nk_cl_pass_output(d), nk_cl_pass_window(d);
    nk_cl_define_number(d, "POOLING", attributes->window.pooling),
        nk_cl_define_number(d, "BYTES", of_bytes);
    if (of_bytes)
        nk_cl_define_scaling(d, "SCALING", &attributes->scaling),
            nk_cl_define_number(d, "INPUT_ZERO", attributes->input_zero);
    nk_cl_add_launch(d, "pool");
}

void nk_cl_plan_resize(NkClPlanner *p, int layer) {
    NkClDraft *d = nk_cl_draft_rows(p, layer, NK_CL_BY_VECTORS);
    p->steps[layer].taps = p->plan.base_count++, p->steps[layer].needs_input = true;
    d->variant.depth = 4;
    nk_cl_pass_output(d), pass_image(d);
    nk_cl_pass_buffer(d, "taps", "int", (NkClArgument){p->steps[layer].taps, NK_CL_FIXED, 0});
    nk_cl_define_float(d, "OUTSIDE", d->instruction->attributes.resize.outside);
    nk_cl_add_launch(d, "resize");
}
