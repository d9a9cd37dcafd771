/* Activations that take parameters or are built from several functions. */
#include "import/onnx/composite.h"

static NkNode *parameter(NkOnnxOp *op, const char *name, float fallback) {
    return nk_like(op->g, nk_in(op, 0), nk_float(op, name, fallback));
}
static NkNode *relu(NkGraph *g, NkOnnxOp *op) { return nk_clamp(g, nk_in(op, 0), 0, INFINITY); }
static NkNode *leaky_relu(NkGraph *g, NkOnnxOp *op) {
    return NK_MAP(g, LEAKY, nk_in(op, 0), parameter(op, "alpha", 0.01f));
}
static NkNode *parametric_relu(NkGraph *g, NkOnnxOp *op) {
    return NK_MAP(g, LEAKY, nk_in(op, 0), nk_broadcast(g, nk_in(op, 1), &nk_in(op, 0)->shape));
}

static NkNode *hard_sigmoid(NkGraph *g, NkOnnxOp *op) {
    NkNode *scaled = NK_WITH(g, MUL, nk_wide_in(op, 0), nk_float(op, "alpha", 0.2f));
    return nk_narrowed(op, nk_clamp(g, NK_WITH(g, ADD, scaled, nk_float(op, "beta", 0.5f)), 0, 1));
}

static NkNode *exponential_unit(NkGraph *g, NkOnnxOp *op, float alpha, float width, float gain) {
    return nk_narrowed(
        op, NK_WITH(g, MUL, nk_exponential_unit(g, nk_wide_in(op, 0), alpha, width), gain));
}

static NkNode *elu(NkGraph *g, NkOnnxOp *op) {
    return exponential_unit(g, op, nk_float(op, "alpha", 1), 1, 1);
}

static NkNode *celu(NkGraph *g, NkOnnxOp *op) {
    return exponential_unit(g, op, nk_float(op, "alpha", 1), nk_float(op, "alpha", 1), 1);
}

static NkNode *selu(NkGraph *g, NkOnnxOp *op) {
    return exponential_unit(g, op, nk_float(op, "alpha", 1.67326319f), 1,
                            nk_float(op, "gamma", 1.05070102f));
}

/* GeGLU and SwiGLU multiply the activation by a second input. */
static NkNode *gated(NkGraph *g, NkOnnxOp *op, NkNode *y) {
    if (op->variant)
        y = NK_MAP(g, MUL, y, nk_shaped(g, nk_wide_in(op, 1), y->shape, "the second input"));
    return nk_narrowed(op, y);
}

static NkNode *gelu(NkGraph *g, NkOnnxOp *op) {
    NkFunction function = nk_choice(op, "approximate", "none tanh") ? NK_FN_GELU_TANH : NK_FN_GELU;
    return gated(g, op, nk_map(g, function, NK_NODES(nk_wide_in(op, 0))));
}

static NkNode *mish(NkGraph *g, NkOnnxOp *op) {
    NkNode *x = nk_wide_in(op, 0);
    return nk_narrowed(op, NK_MAP(g, MUL, x, NK_MAP(g, TANH, NK_MAP(g, SOFTPLUS, x))));
}

static NkNode *swish(NkGraph *g, NkOnnxOp *op) {
    NkNode *x = nk_wide_in(op, 0);
    return gated(
        g, op, NK_MAP(g, MUL, x, NK_MAP(g, SIGMOID, NK_WITH(g, MUL, x, nk_float(op, "alpha", 1)))));
}

static NkNode *softsign(NkGraph *g, NkOnnxOp *op) {
    NkNode *x = nk_wide_in(op, 0);
    return nk_narrowed(op, NK_MAP(g, DIV, x, NK_WITH(g, ADD, NK_MAP(g, ABS, x), 1)));
}

static NkNode *thresholded_relu(NkGraph *g, NkOnnxOp *op) {
    NkNode *x = nk_in(op, 0);
    return NK_MAP(g, SELECT, NK_MAP(g, LESS, parameter(op, "alpha", 1), x), x, nk_like(g, x, 0));
}

static NkNode *shrink(NkGraph *g, NkOnnxOp *op) {
    NkElement element = nk_in(op, 0)->element;
    NkNode *x = nk_cast(g, nk_in(op, 0), nk_is_real(element) ? element : NK_F64);
    NkNode *bias = nk_like(g, x, nk_float(op, "bias", 0)),
           *limit = nk_like(g, x, nk_float(op, "lambd", 0.5f));
    NkNode *above =
        NK_MAP(g, SELECT, NK_MAP(g, LESS, limit, x), NK_MAP(g, SUB, x, bias), nk_like(g, x, 0));
    return nk_cast(g,
                   NK_MAP(g, SELECT, NK_MAP(g, LESS, x, NK_MAP(g, NEG, limit)),
                          NK_MAP(g, ADD, x, bias), above),
                   element);
}

const NkOnnxOperator nk_onnx_activations[] = {
    {"Celu", celu, 0},

    {"Elu", elu, 0},
    {"GeGLU", gelu, true},
    {"Gelu", gelu, 0},
    {"HardSigmoid", hard_sigmoid, 0},
    {"LeakyRelu", leaky_relu, 0},
    {"Mish", mish, 0},
    {"PRelu", parametric_relu, 0},
    {"Relu", relu, 0},
    {"Selu", selu, 0},
    {"Shrink", shrink, 0},
    {"Softsign", softsign, 0},
    {"SwiGLU", swish, true},
    {"Swish", swish, 0},
    {"ThresholdedRelu", thresholded_relu, 0},
    {0},
};
