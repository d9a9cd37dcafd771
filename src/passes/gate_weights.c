/* Squeeze-and-excite scales each channel of an image, and then mixes the channels. Where the image
 * is much larger than the weights, the gate scales those instead. */
#include "kernels/band.h"
#include "passes/passes.h"

static bool is_gate(const NkNode *x) {
    return nk_repeats_along(x, NK_HEIGHT) && nk_repeats_along(x, NK_WIDTH);
}

static NkNode *gate_weights(NkGraph *g, NkNode *node, void *state) {
    (void)state;
    if (!nk_is_pointwise(node) || !nk_is_constant(node->inputs[2])) return NULL;
    const NkNode *gated = node->inputs[0];
    if (!nk_is_map(gated, NK_FN_MUL) || gated->uses > 1) return NULL;
    NkDim pixels = nk_dim_mul(nk_size(node, NK_HEIGHT), nk_size(node, NK_WIDTH));
    int side = is_gate(gated->inputs[1]);
    if (!is_gate(gated->inputs[side]) ||
        nk_dim_range(pixels).typical < 4 * nk_size(node, NK_CHANNELS).constant)
        return NULL;
    NkNode *gate = nk_move_axis(g, nk_unbroadcast(g, gated->inputs[side]), NK_CHANNELS, NK_WIDTH);
    NkNode *weights = NK_MAP(g, MUL, node->inputs[1], gate);
    NkNode *product = nk_matmul(g, gated->inputs[!side], weights);
    return NK_MAP(g, ADD, product, node->inputs[2]);
}

void nk_gate_weights(NkGraph *g) { nk_rewrite(g, gate_weights, NULL); }
