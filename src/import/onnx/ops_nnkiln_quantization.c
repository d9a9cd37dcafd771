/* Choosing quantisation parameters inside a graph, and rounding as they would. */
#include "import/onnx/ops_nnkiln.h"

static NkNode *finite_extreme(NkGraph *g, NkNode *x, NkReduction reduction, double ignored) {
    if (nk_is_real(x->element))
        x = NK_MAP(g, SELECT, NK_MAP(g, LESS, NK_MAP(g, ABS, x), nk_like(g, x, INFINITY)), x,
                   nk_like(g, x, ignored));
    return nk_reduce(g, x, (NkLines){.axes = 1, .reduction = reduction});
}

NkNode *nk_import_range_of(NkGraph *g, NkOnnxOp *op) {
    NkNode *x = nk_merge_axes(g, nk_in(op, 0), 0, nk_in(op, 0)->shape.rank);
    return nk_concat(g,
                     NK_NODES(finite_extreme(g, x, NK_REDUCE_MIN, INFINITY),
                              finite_extreme(g, x, NK_REDUCE_MAX, -INFINITY)),
                     0);
}

NkNode *nk_import_quant_param_of(NkGraph *g, NkOnnxOp *op) {
    enum { UNSIGNED, SIGNED, SYMMETRIC };
    static const NkElement stored[2][2] = {{NK_U8, NK_U16}, {NK_I8, NK_I16}};
    int mode = nk_choice(op, "mode", "unsigned signed symmetric");
    int64_t bits = nk_int(op, "bits", 8);
    if (bits < 2 || bits > 16) NK_INVALID(g, "'bits' must be from 2 to 16");
    NkNode *range = nk_cast(g, nk_in(op, 0), NK_F32), *zero = nk_like(g, range, 0);
    nk_require_equal(g, nk_size(range, nk_axis(g, -1, range->shape.rank)), nk_dim(2),
                     "the length of a range");
    NkNode *below = NK_MAP(g, MAX, NK_MAP(g, NEG, nk_pick(g, range, -1, nk_dim(0))), zero),
           *above = NK_MAP(g, MAX, nk_pick(g, range, -1, nk_dim(1)), zero);
    double half = ldexp(1, (int)bits - 1);
    NkNode *scale =
        mode == SYMMETRIC
            ? NK_MAP(g, DIV, NK_MAP(g, MAX, below, above), nk_like(g, zero, half - 1))
            : NK_MAP(g, DIV, NK_MAP(g, ADD, below, above), nk_like(g, zero, 2 * half - 1));
    scale = NK_MAP(g, SELECT, scale, scale, nk_like(g, zero, 1));
    NkNode *point = mode == SYMMETRIC ? nk_broadcast(g, zero, &scale->shape)
                                      : NK_MAP(g, ROUND, NK_MAP(g, DIV, below, scale));
    if (mode == SIGNED) point = NK_MAP(g, SUB, point, nk_like(g, zero, half));
    nk_give(op, 1, nk_cast(g, point, stored[mode != UNSIGNED][bits > 8]));
    return scale;
}

/* Rounding twice changes nothing, so both marks of a pair can do it. */
NkNode *nk_import_fake_quantize(NkGraph *g, NkOnnxOp *op) {
    NkNode *stored = nk_as_operator(op, "QuantizeLinear", op->inputs, op->input_count);
    return nk_cast(g, nk_dequantize(g, stored), nk_in(op, 0)->element);
}
