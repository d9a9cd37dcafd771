/* A bank of windowed cosines, then sines, is how models write a Fourier transform. Each filter is
 * even or odd about the middle, so adding and subtracting mirrored samples halves the weights. */
#include "graph/compose.h"
#include "kernels/band.h"
#include "passes/passes.h"

enum { MIN_TAPS = 64, MIN_FILTERS = 64 };

static double tap_of(const NkNode *bank, int64_t tap, int64_t filter) {
    return nk_real_at(bank, tap * nk_size(bank, 1).constant + filter);
}

/* Whether a filter has that parity, to within rounding, when the taps before `first` are zero. */
static bool mirrors(const NkNode *bank, int64_t filter, int64_t first, double parity,
                    double tolerance) {
    int64_t taps = nk_size(bank, 0).constant;
    bool near = !first || fabs(tap_of(bank, 0, filter)) <= tolerance;
    for (int64_t i = first; i < taps && near; i++)
        near = fabs(tap_of(bank, i, filter) -
                    parity * tap_of(bank, taps - 1 + first - i, filter)) <= tolerance;
    return near;
}

/* How many even filters come before the odd ones, or -1. */
static int64_t count_even(const NkNode *bank, int64_t first) {
    int64_t even = 0, count = nk_size(bank, 1).constant;
    double tolerance = 0; // beside the first filter, which is the window itself in a transform
    for (int64_t i = 0; i < nk_size(bank, 0).constant; i++)
        tolerance = fmax(tolerance, fabs(tap_of(bank, i, 0)) * 0x1p-24);
    while (even < count && mirrors(bank, even, first, 1, tolerance)) even++;
    for (int64_t i = even; i < count; i++)
        if (!mirrors(bank, i, first, -1, tolerance)) return -1;
    return even;
}

static NkNode *folded(NkGraph *g, const NkNode *conv, NkNode *bank, int64_t first, int64_t even) {
    int64_t taps = nk_size(bank, 0).constant;
    NkDim half = nk_dim((taps - first + 1) / 2), count = nk_size(bank, 1);
    NkSlide slide =
        nk_slide(g, &conv->attributes.window, 1, nk_size(conv->inputs[0], NK_WIDTH), false);
    NkNode *frames =
        nk_unfold(g, nk_squeeze(g, conv->inputs[0], 1 << NK_CHANNELS), NK_WIDTH, &slide, 1, 0);
    NkNode *early = nk_slice(g, frames, -1, nk_dim(first), half, 1),
           *late = nk_slice(g, frames, -1, nk_dim(taps - 1), half, -1);
    // A middle sample is its own mirror image, and so counts twice.
    NkNode *middle =
        NK_WITH(g, EQUAL, nk_ramp(g, NK_F32, half, 0, 2), (double)(taps - first - 1) / 2);
    bank = NK_MAP(g, DIV, nk_slice(g, bank, 0, nk_dim(first), half, 1), NK_WITH(g, ADD, middle, 1));
    NkNode *parts[2];
    for (int odd = 0; odd < 2; odd++) {
        NkDim start = nk_dim(odd ? even : 0), size = odd ? nk_dim_sub(count, start) : nk_dim(even);
        NkNode *product =
            nk_matmul(g, nk_map(g, odd ? NK_FN_SUB : NK_FN_ADD, NK_NODES(early, late)),
                      nk_slice(g, bank, 1, start, size, 1));
        parts[odd] = NK_MAP(g, ADD, product, nk_slice(g, conv->inputs[2], 0, start, size, 1));
    }
    return nk_concat(g, parts, 2, NK_CHANNELS);
}

static NkNode *fold(NkGraph *g, NkNode *node, void *state) {
    (void)state;
    const NkWindow *w = &node->attributes.window;
    if (node->op != NK_OP_conv || w->size[0] > 1 || w->stride[0] > 1 || w->before[0] ||
        w->after[0] || w->size[1] < MIN_TAPS ||
        !nk_dim_is(nk_size(node->inputs[0], NK_CHANNELS), 1) ||
        nk_size(node, NK_CHANNELS).constant < MIN_FILTERS || !nk_is_constant(node->inputs[1]) ||
        !nk_is_finite(node->inputs[1]))
        return NULL;
    NkNode *bank = nk_squeeze(g, node->inputs[1], 1 << 0 | 1 << 2);
    for (int64_t first = 0, even; first < 2; first++)
        if ((even = count_even(bank, first)) >= 0) return folded(g, node, bank, first, even);
    return NULL;
}

void nk_fold_symmetry(NkGraph *g) { nk_rewrite(g, fold, NULL); }
