/* Reading an operator's tensors and options. */
#include "import/tflite/operator.h"

NkLiteTensor *nk_lite_source(const NkLiteOp *op, int index) {
    if (!nk_lite_optional(op, index)) NK_INVALID(op->g, "input %d is missing", index);
    return op->sources[index];
}

NkLiteTensor *nk_lite_target(const NkLiteOp *op, int index) {
    if (index >= op->output_count) NK_INVALID(op->g, "output %d is missing", index);
    return op->targets[index];
}

NkNode *nk_lite_in(const NkLiteOp *op, int index) {
    return nk_lite_source(op, index), op->inputs[index];
}

NkNode *nk_lite_real_in(const NkLiteOp *op, int index) {
    if (!nk_is_real(nk_lite_in(op, index)->element))
        NK_INVALID(op->g, "input %d must hold floating-point or quantised numbers", index);
    return op->inputs[index];
}

void nk_lite_give(NkLiteOp *op, int index, NkNode *value) {
    if (index < op->output_count)
        op->outputs[index] = nk_cast(op->g, value, op->targets[index]->element);
}

NkNode *nk_lite_as_declared(const NkLiteOp *op, NkNode *value) {
    return nk_cast(op->g, value, nk_lite_target(op, 0)->element);
}

NkKnown nk_lite_sizes(const NkLiteOp *op, int index, int count) {
    NkKnown sizes = nk_sizes_in(op->g, nk_lite_in(op, index));
    if (count >= 0 && sizes.count != count)
        NK_INVALID(op->g, "input %d must have %d values", index, count);
    return sizes;
}

NkDim nk_lite_size(const NkLiteOp *op, int index) { return nk_lite_sizes(op, index, 1).items[0]; }

NkIntegers nk_lite_integers(const NkLiteOp *op, int index) {
    return nk_integers_in(op->g, nk_lite_in(op, index),
                          nk_format(op->g->context, "the value of input %d", index));
}

int nk_lite_axis(const NkLiteOp *op, int index, int rank) {
    NkIntegers axis = nk_lite_integers(op, index);
    if (axis.count != 1) NK_INVALID(op->g, "input %d must be one axis", index);
    return nk_axis(op->g, axis.items[0], rank);
}

NkIntegers nk_lite_list(const NkLiteOp *op, int field, int width) {
    NkFlatVector list = nk_flat_vector(op->options, field, width);
    int64_t *values = NK_NEW(op->g->context, int64_t, list.count);
    for (int i = 0; i < list.count; i++) values[i] = nk_flat_integer_at(list, i);
    return (NkIntegers){values, list.count, list.first.at != 0};
}

NkBytes nk_lite_custom_options(const NkLiteOp *op) {
    enum { OPTIONS = 5, OFFSET = 9, SIZE };
    uint64_t offset = (uint64_t)nk_flat_integer(op->table, OFFSET, 8, 0);
    if (offset <= 1) return nk_flat_bytes(op->table, OPTIONS);
    return nk_flat_span(op->table, offset, (uint64_t)nk_flat_integer(op->table, SIZE, 8, 0));
}

/* Widths come before heights. */
NkWindow nk_lite_window(const NkLiteOp *op, int dilations) {
    NkWindow window = {.padding = nk_lite_byte(op, 0) ? NK_PAD_EXPLICIT : NK_PAD_SAME_UPPER,
                       .groups = 1};
    for (int i = 0; i < 2; i++) {
        int64_t dilation = dilations ? nk_flat_integer(op->options, dilations + 1 - i, 4, 1) : 1;
        window.stride[i] = nk_bounded(op->g, nk_lite_int(op, 2 - i), 1, "stride");
        window.dilation[i] = nk_bounded(op->g, dilation, 1, "dilation");
    }
    return window;
}

typedef struct Limits {
    float low, high;
} Limits;

static Limits limits_of(NkGraph *g, int activation) {
    switch (activation) {
    case NK_LITE_NONE: return (Limits){-INFINITY, INFINITY};
    case NK_LITE_RELU: return (Limits){0, INFINITY};
    case NK_LITE_RELU_N1_TO_1: return (Limits){-1, 1};
    case NK_LITE_RELU6: return (Limits){0, 6};
    case NK_LITE_RELU_0_TO_1: return (Limits){0, 1};
    default: NK_UNSUPPORTED(g, "fused activation %d is not supported here", activation);
    }
}

NkNode *nk_lite_activate(NkGraph *g, NkNode *x, int activation) {
    if (activation == NK_LITE_TANH) return NK_MAP(g, TANH, x);
    Limits limits = limits_of(g, activation);
    return nk_clamp(g, x, limits.low, limits.high);
}

static int32_t stored_limit(const NkLiteTensor *t, float limit, NkIntegerRange full) {
    return (int32_t)fmin(fmax((double)roundf(limit / t->scale) + t->zero_point, full.low),
                         full.high);
}

NkIntegerRange nk_lite_range(const NkLiteOp *op, int activation) {
    const NkLiteTensor *t = nk_lite_quantized_result(op);
    Limits limits = limits_of(op->g, activation);
    NkIntegerRange full = nk_full_range(t->element, t->zero_point);
    return (NkIntegerRange){t->element, t->zero_point, stored_limit(t, limits.low, full),
                            stored_limit(t, limits.high, full)};
}
