/* Activations that take parameters or are built from several functions. */
#include "import/onnx/operator.h"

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
    NkNode *scaled = NK_MAP(g, MUL, nk_in(op, 0), parameter(op, "alpha", 0.2f));
    return nk_clamp(g, NK_MAP(g, ADD, scaled, parameter(op, "beta", 0.5f)), 0, 1);
}

/* x where it is positive, else alpha * (exp(argument) - 1). */
static NkNode *exponential_unit(NkGraph *g, NkNode *x, NkNode *alpha, NkNode *argument) {
    NkNode *negative =
        NK_MAP(g, MUL, NK_MAP(g, SUB, NK_MAP(g, EXP, argument), nk_like(g, x, 1)), alpha);
    return NK_MAP(g, SELECT, NK_MAP(g, LESS, x, nk_like(g, x, 0)), negative, x);
}

static NkNode *elu(NkGraph *g, NkOnnxOp *op) {
    return exponential_unit(g, nk_in(op, 0), parameter(op, "alpha", 1), nk_in(op, 0));
}

static NkNode *celu(NkGraph *g, NkOnnxOp *op) {
    NkNode *alpha = parameter(op, "alpha", 1);
    return exponential_unit(g, nk_in(op, 0), alpha, NK_MAP(g, DIV, nk_in(op, 0), alpha));
}

static NkNode *selu(NkGraph *g, NkOnnxOp *op) {
    NkNode *unit =
        exponential_unit(g, nk_in(op, 0), parameter(op, "alpha", 1.67326319f), nk_in(op, 0));
    return NK_MAP(g, MUL, unit, parameter(op, "gamma", 1.05070102f));
}

static NkNode *gelu(NkGraph *g, NkOnnxOp *op) {
    return nk_map(g, nk_choice(op, "approximate", "none tanh") ? NK_FN_GELU_TANH : NK_FN_GELU,
                  NK_NODES(nk_in(op, 0)));
}

static NkNode *mish(NkGraph *g, NkOnnxOp *op) {
    return NK_MAP(g, MUL, nk_in(op, 0), NK_MAP(g, TANH, NK_MAP(g, SOFTPLUS, nk_in(op, 0))));
}

static NkNode *swish(NkGraph *g, NkOnnxOp *op) {
    return NK_MAP(g, MUL, nk_in(op, 0),
                  NK_MAP(g, SIGMOID, NK_MAP(g, MUL, nk_in(op, 0), parameter(op, "alpha", 1))));
}

static NkNode *softsign(NkGraph *g, NkOnnxOp *op) {
    NkNode *x = nk_in(op, 0);
    return NK_MAP(g, DIV, x, NK_MAP(g, ADD, NK_MAP(g, ABS, x), nk_like(g, x, 1)));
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
    {"Gelu", gelu, 0},
    {"HardSigmoid", hard_sigmoid, 0},
    {"LeakyRelu", leaky_relu, 0},
    {"Mish", mish, 0},
    {"PRelu", parametric_relu, 0},
    {"Relu", relu, 0},
    {"Selu", selu, 0},
    {"Shrink", shrink, 0},
    {"Softsign", softsign, 0},
    {"Swish", swish, 0},
    {"ThresholdedRelu", thresholded_relu, 0},
    {0},
};
