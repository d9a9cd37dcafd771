/* Reading the inputs and attributes that composite operators have in common. */
#include "import/onnx/composite.h"

NkNode *nk_real_in(NkOnnxOp *op, int index) {
    if (!nk_is_real(nk_in(op, index)->element))
        NK_INVALID(op->g, "input %d must hold floating-point numbers", index);
    return nk_wide_in(op, index);
}

int32_t nk_count_attribute(NkOnnxOp *op, const char *name, int64_t fallback, int64_t least) {
    return nk_bounded(op->g,
                      fallback < least ? nk_required_int(op, name) : nk_int(op, name, fallback),
                      least, name);
}

NkDim nk_known_scalar(NkOnnxOp *op, int index) {
    NkKnown known = nk_known(op, NULL, index);
    if (known.count != 1) NK_INVALID(op->g, "input %d must be one integer", index);
    return known.items[0];
}

int nk_known_axis(NkOnnxOp *op, int index, int rank) {
    NkIntegers axis = nk_integers(op, NULL, index);
    if (axis.count != 1) NK_INVALID(op->g, "input %d must be one axis", index);
    return nk_axis(op->g, axis.items[0], rank);
}

/* The least value is also the default. */
static int32_t item(NkOnnxOp *op, const char *name, int position, int count, int32_t least) {
    NkIntegers given = nk_ints(op, name);
    if (given.count && given.count != count)
        NK_INVALID(op->g, "'%s' must have %d values", name, count);
    return given.count ? nk_bounded(op->g, given.items[position], least, name) : least;
}

NkWindow nk_axis_window(NkOnnxOp *op, int axis, int count) {
    return (NkWindow){.size = {item(op, "kernel_shape", axis, count, 1)},
                      .stride = {item(op, "strides", axis, count, 1)},
                      .dilation = {item(op, "dilations", axis, count, 1)},
                      .before = {item(op, "pads", axis, 2 * count, 0)},
                      .after = {item(op, "pads", count + axis, 2 * count, 0)}};
}
