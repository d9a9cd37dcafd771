/* A transposed convolution is one ordinary convolution for each phase of its stride, with every
 * s-th tap of the flipped filter, writing every s-th output. Nothing multiplies an inserted zero.
 */
#include "kernels/band.h"
#include "lower/lowering.h"

enum { MAX_PHASES = 1 << 14 };

static int64_t common_divisor(int64_t a, int64_t b) { return b ? common_divisor(b, a % b) : a; }

static void take_every(NkLayout *layout, int axis, int64_t start, NkDim count, int64_t step) {
    layout->offset = nk_dim_add(layout->offset, nk_dim_times(layout->strides[axis], start));
    layout->strides[axis] = nk_dim_times(layout->strides[axis], step);
    layout->shape.dims[axis] = count;
}

/* Narrows the operands and the window to one phase along one axis. Returns whether any tap
 * reaches it. */
static bool select_phase(NkValue *operands, NkSpan extras, NkWindow *window, int axis,
                         int64_t phase) {
    int64_t stride = window->stride[axis], dilation = window->dilation[axis],
            shifted = phase + window->before[axis];
    int64_t divisor = common_divisor(stride, dilation), step = stride / divisor, first = 0;
    while (first < window->size[axis] && (shifted - first * dilation) % stride) first++;
    int64_t taps = (window->size[axis] - first + step - 1) / step;
    NkDim outputs =
        nk_dim_div_up(nk_dim_plus(operands[0].layout.shape.dims[NK_HEIGHT + axis], -phase), stride);
    for (ptrdiff_t i = 0; i < extras.end; i = i ? i + 1 : extras.begin)
        take_every(&operands[i].layout, NK_HEIGHT + axis, phase, outputs, stride);
    window->size[axis] = (int32_t)nk_size_max(taps, 1), window->stride[axis] = 1,
    window->dilation[axis] = (int32_t)(dilation / divisor);
    take_every(&operands[2].layout, axis, taps ? first + (taps - 1) * step : 0,
               nk_dim(window->size[axis]), -step);
    window->before[axis] =
        (int32_t)(taps ? nk_reach(window, axis) - 1 - (shifted - first * dilation) / stride : 0);
    NkDim surplus = nk_dim_sub(outputs, operands[1].layout.shape.dims[NK_HEIGHT + axis]);
    window->after[axis] =
        (int32_t)(surplus.constant + nk_reach(window, axis) - 1 - window->before[axis]);
    return taps > 0;
}

static NkValue zeros_like(NkLowering *l, const NkValue *filter) {
    static const float zero = 0;
    NkLayout layout = {.shape = filter->layout.shape};
    return nk_data_value(l, &(NkNode){NK_OP_constant, filter->element == NK_I8 ? NK_I8 : NK_F32,
                                      .data = {(const uint8_t *)&zero, sizeof zero},
                                      .layout = &layout});
}

void nk_lower_conv_transpose(NkLowering *l, const NkNode *node, const NkValue *operands) {
    const int32_t *stride = node->attributes.window.stride;
    const NkOp op = nk_instruction_for(node->op);
    const int count = node->input_count + 1;
    const NkSpan extras = {1 + nk_op_info(op)->inputs, count};
    if ((int64_t)stride[0] * stride[1] > MAX_PHASES)
        nk_fail(l->context, NNKILN_UNSUPPORTED, "node '%s': the strides multiply to more than %d",
                node->name, MAX_PHASES);
    for (int phase = 0; phase < stride[0] * stride[1]; phase++) {
        NkValue part[NK_MAX_OPERANDS];
        NkAttributes attributes = node->attributes;
        memcpy(part, operands, (size_t)count * sizeof *part);
        bool down = select_phase(part, extras, &attributes.window, 0, phase / stride[1]);
        bool across = select_phase(part, extras, &attributes.window, 1, phase % stride[1]);
        if (!down || !across) part[2] = zeros_like(l, &part[2]);
        if (!nk_dim_is(nk_elements(&part[0].layout.shape), 0))
            nk_emit_layer(l, node, op, &attributes, part, count);
    }
}
