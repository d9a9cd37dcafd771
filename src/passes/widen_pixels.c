/* Toom-Cook needs a stride of one along the width, and enough output channels to fill its vectors.
 * Seeing several neighbouring pixels as one gives a long filter both. */
#include "graph/compose.h"
#include "kernels/conv_shape.h"
#include "passes/passes.h"

enum { ENOUGH_OUTPUTS = 32, MIN_WIDTH = 32, MIN_DEPTH = 32, MIN_PIXELS = 192 };

/* `fold` output pixels become one, and so do `fold * stride` input pixels. */
typedef struct Widening {
    int64_t fold, pixels, taps;
} Widening;

static Widening widening_by(const NkWindow *window, int64_t fold) {
    int64_t stride = window->stride[1], pixels = fold * stride;
    return (Widening){fold, pixels, nk_div_up(window->size[1] + (fold - 1) * stride, pixels)};
}

/* Of those that the plain filter needs. */
static double share_of_multiplications(const NkWindow *window, Widening w) {
    if (w.taps < 3) return 1;
    int tile = nk_toom_tile(w.taps);
    return (double)(NK_TOOM_POINTS * nk_div_up(w.taps - 1, tile) * w.pixels) / tile /
           window->size[1];
}

static NkNode *widened_filter(NkGraph *g, NkNode *filter, int64_t stride, Widening w) {
    NkNode *shifted[ENOUGH_OUTPUTS], *zero = nk_like(g, filter, 0);
    for (int i = 0; i < w.fold; i++)
        shifted[i] = nk_pad(g, filter, 1, nk_dim(i * stride),
                            nk_dim(w.taps * w.pixels - i * stride - nk_size(filter, 1).constant),
                            NK_PAD_CONSTANT, zero);
    NkNode *joined = nk_concat(g, shifted, (int)w.fold, 3);
    return NK_RESHAPE(g, joined, nk_size(filter, 0), nk_dim(w.taps),
                      nk_dim_times(nk_size(filter, 2), w.pixels), nk_size(joined, 3));
}

static NkNode *widened(NkGraph *g, const NkNode *conv, Widening w) {
    NkWindow window = conv->attributes.window;
    NkNode *x = conv->inputs[0], *bias = conv->inputs[2];
    NkDim across = nk_dim(nk_size(conv, NK_WIDTH).constant / w.fold + w.taps - 1);
    NkDim after = nk_dim_sub(nk_dim_plus(nk_dim_times(across, w.pixels), -window.before[1]),
                             nk_size(x, NK_WIDTH));
    x = nk_pad(g, x, NK_WIDTH, nk_dim(window.before[1]), after, NK_PAD_CONSTANT, nk_like(g, x, 0));
    x = NK_RESHAPE(g, x, nk_size(x, 0), nk_size(x, NK_HEIGHT), across,
                   nk_dim_times(nk_size(x, NK_CHANNELS), w.pixels));
    bias =
        nk_merge_axes(g, nk_broadcast(g, bias, &NK_SHAPE(nk_dim(w.fold), nk_size(bias, 0))), 0, 2);
    NkNode *filter = widened_filter(g, conv->inputs[1], window.stride[1], w);
    window.stride[1] = 1, window.before[1] = window.after[1] = 0;
    return nk_reshape(g, nk_conv(g, x, filter, bias, window), &conv->shape);
}

static NkNode *widen(NkGraph *g, NkNode *node, void *state) {
    (void)state;
    const NkWindow *window = &node->attributes.window;
    if (node->op != NK_OP_conv || window->groups > 1 || window->dilation[1] > 1 ||
        window->padding || !nk_is_constant(node->inputs[1]) || !nk_is_constant(node->inputs[2]) ||
        nk_size(node->inputs[0], NK_WIDTH).sum)
        return NULL;
    int64_t inputs = nk_size(node->inputs[1], 2).constant,
            outputs = nk_size(node, NK_CHANNELS).constant;
    int64_t width = nk_size(node, NK_WIDTH).constant,
            fold = outputs < 4 ? 0 : nk_div_up(ENOUGH_OUTPUTS, outputs);
    while (fold > 1 && width % fold) fold--;
    if (!fold || width < MIN_WIDTH * fold || fold * outputs < NK_PANEL) return NULL;
    Widening w = widening_by(window, fold);
    int64_t channels = inputs * w.pixels;
    bool pays = w.pixels > 1 &&
                nk_dim_range(nk_size(node, NK_HEIGHT)).typical * width / fold >= MIN_PIXELS &&
                window->size[0] * channels >= MIN_DEPTH &&
                share_of_multiplications(window, w) < 0.65;
    return pays ? widened(g, node, w) : NULL;
}

void nk_widen_pixels(NkGraph *g) { nk_rewrite(g, widen, NULL); }
