/* Finds SiLU, both GELUs and hard swish, however an exporter ordered their arithmetic. Each is
 * x * (a + b * gate(polynomial in x)), so the pass expands the graph into polynomials and compares
 * coefficients. */
#include "passes/passes.h"

enum { X_POWERS = 4, GATE_POWERS = 2, MAX_DEPTH = 6 };

typedef struct Polynomial {
    double terms[GATE_POWERS][X_POWERS];
} Polynomial;

typedef struct Activation {
    NkFunction result, gate;
    Polynomial argument, outer;
} Activation;

/* A clamp to 0..h is scaled to 0..1 before it is compared. */
static const Activation activations[] = {
    {NK_FN_SILU, NK_FN_SIGMOID, {{{0, 1}}}, {{{0}, {0, 1}}}},
    {NK_FN_GELU, NK_FN_ERF, {{{0, 0.70710678}}}, {{{0, 0.5}, {0, 0.5}}}},
    {NK_FN_GELU_TANH, NK_FN_TANH, {{{0, 0.79788456, 0, 0.035677408}}}, {{{0, 0.5}, {0, 0.5}}}},
    {NK_FN_HARD_SWISH, NK_FN_CLAMP, {{{0.5, 1.0 / 6}}}, {{{0}, {0, 1}}}},
};

static bool is_arithmetic(const NkNode *node) {
    return node->op == NK_OP_map && node->function >= NK_FN_ADD && node->function <= NK_FN_DIV;
}

static bool multiply(Polynomial a, Polynomial b, Polynomial *product) {
    *product = (Polynomial){0};
    for (int i = 0; i < GATE_POWERS * X_POWERS; i++) {
        for (int j = 0; j < GATE_POWERS * X_POWERS; j++) {
            double term = a.terms[i / X_POWERS][i % X_POWERS] * b.terms[j / X_POWERS][j % X_POWERS];
            int gate = i / X_POWERS + j / X_POWERS, x = i % X_POWERS + j % X_POWERS;
            if (term == 0) continue;
            if (gate >= GATE_POWERS || x >= X_POWERS) return false;
            product->terms[gate][x] += term;
        }
    }
    return true;
}

typedef struct Variables {
    const NkNode *x, *gate;
    double gate_scale;
} Variables;

static bool expand(const NkNode *node, Variables v, int depth, Polynomial *result) {
    Polynomial a, b = {0};
    *result = b;
    if (node == v.x) return result->terms[0][1] = 1, true;
    if (node == v.gate) return result->terms[1][0] = v.gate_scale, true;
    if (nk_is_uniform(node, &result->terms[0][0])) return true;
    if (!depth || !is_arithmetic(node) || !expand(node->inputs[0], v, depth - 1, &a)) return false;
    if (node->function == NK_FN_DIV) {
        if (!nk_is_uniform(node->inputs[1], &b.terms[0][0])) return false;
        b.terms[0][0] = 1 / b.terms[0][0];
    } else if (!expand(node->inputs[1], v, depth - 1, &b)) {
        return false;
    }
    if (node->function >= NK_FN_MUL) return multiply(a, b, result);
    for (int i = 0; i < GATE_POWERS; i++)
        for (int j = 0; j < X_POWERS; j++)
            result->terms[i][j] =
                a.terms[i][j] + (node->function == NK_FN_ADD ? 1 : -1) * b.terms[i][j];
    return true;
}

static bool equals(const NkNode *node, Variables v, const Polynomial *wanted, double scale) {
    Polynomial actual;
    if (!expand(node, v, MAX_DEPTH, &actual)) return false;
    for (int i = 0; i < GATE_POWERS; i++)
        for (int j = 0; j < X_POWERS; j++)
            if (!(fabs(actual.terms[i][j] / scale - wanted->terms[i][j]) <=
                  2e-6 * wanted->terms[i][j]))
                return false;
    return true;
}

/* Tries each node under the gate as x. */
static NkNode *find_argument(const NkNode *root, NkNode *candidate, Variables v,
                             const Activation *activation, int depth) {
    v.x = candidate;
    if (equals(root, v, &activation->outer, 1) &&
        equals(v.gate->inputs[0], v, &activation->argument, v.gate_scale))
        return candidate;
    NkNode *x = NULL;
    for (int i = 0; i < 2 && !x && depth && is_arithmetic(candidate); i++)
        x = find_argument(root, candidate->inputs[i], v, activation, depth - 1);
    return x;
}

static NkNode *match_gate(NkGraph *g, const NkNode *root, const NkNode *gate) {
    for (const Activation *activation = activations;
         activation < activations + NK_COUNT(activations); activation++) {
        Variables v = {NULL, gate, 1};
        if (!nk_is_map(gate, activation->gate)) continue;
        if (activation->gate == NK_FN_CLAMP &&
            !(nk_is_filled_with(gate->inputs[1], 0) &&
              nk_is_uniform(gate->inputs[2], &v.gate_scale) && v.gate_scale > 0))
            continue;
        NkNode *x = find_argument(root, gate->inputs[0], v, activation, 3);
        if (x) return nk_map(g, activation->result, &x, 1);
    }
    return NULL;
}

static NkNode *find_gate(NkGraph *g, const NkNode *root, const NkNode *node, int depth) {
    if (!is_arithmetic(node)) return match_gate(g, root, node);
    NkNode *result = NULL;
    for (int i = 0; i < 2 && !result && depth; i++)
        result = find_gate(g, root, node->inputs[i], depth - 1);
    return result;
}

static NkNode *recognize(NkGraph *g, NkNode *node, void *state) {
    (void)state;
    return node->element == NK_F32 && is_arithmetic(node) ? find_gate(g, node, node, 3) : NULL;
}

void nk_recognize_activations(NkGraph *g) { nk_rewrite(g, recognize, NULL); }
