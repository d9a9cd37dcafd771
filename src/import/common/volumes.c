/* Convolution over three axes, through the two-dimensional core. */
#include "import/common/common.h"

NkWindow nk_window_over(const NkGeometry *w, int height, int width) {
    return (NkWindow){{w->size[height], w->size[width]},
                      {w->stride[height], w->stride[width]},
                      {w->dilation[height], w->dilation[width]},
                      {w->before[height], w->before[width]},
                      {w->after[height], w->after[width]},
                      w->padding,
                      .groups = w->groups};
}

NkNode *nk_as_images(NkGraph *g, NkNode *volume) { return nk_merge_axes(g, volume, 0, 2); }

NkNode *nk_as_volume(NkGraph *g, NkNode *images, const NkNode *like) {
    return nk_split_axis(g, images, 0, nk_size(like, 0), nk_size(like, 1));
}

/* One two-dimensional convolution for each tap in depth. */
NkNode *nk_convolve_volume(NkGraph *g, NkConvolve convolve, NkNode *x, NkNode *filter, NkNode *bias,
                           const NkGeometry *w) {
    int64_t taps = w->size[0], reach = (taps - 1) * w->dilation[0] + 1;
    NkDim depth = nk_size(x, 1), before = nk_dim(w->before[0]), after = nk_dim(w->after[0]);
    if (w->padding) {
        NkDim last =
            nk_dim_times(nk_dim_plus(nk_dim_div_up(depth, w->stride[0]), -1), w->stride[0]);
        NkDim total = nk_dim_max(nk_dim_sub(nk_dim_plus(last, reach), depth), nk_dim(0));
        before = nk_dim_div(nk_dim_plus(total, w->padding == NK_PAD_SAME_LOWER), nk_dim(2)),
        after = nk_dim_sub(total, before);
    }
    x = nk_pad(g, x, 1, before, after, NK_PAD_CONSTANT, nk_like(g, x, 0));
    NkDim count =
        nk_dim_plus(nk_dim_div(nk_dim_plus(nk_size(x, 1), -reach), nk_dim(w->stride[0])), 1);
    NkNode *sum = NULL, *part = x;
    for (int64_t tap = 0; tap < taps; tap++) {
        part = nk_slice(g, x, 1, nk_dim(tap * w->dilation[0]), count, w->stride[0]);
        NkNode *y = convolve(g, nk_as_images(g, part), nk_pick(g, filter, 0, nk_dim(tap)),
                             tap ? NULL : bias, nk_window_over(w, 1, 2));
        sum = tap ? NK_MAP(g, ADD, y, sum) : y;
    }
    return nk_as_volume(g, sum, part);
}

/* In depth, this is a convolution by the flipped filter over the input with zeros inserted. */
NkNode *nk_convolve_volume_transposed(NkGraph *g, NkNode *x, NkNode *filter, NkNode *bias,
                                      NkGeometry w) {
    x = nk_pad(g, nk_unsqueeze(g, x, 2), 2, nk_dim(0), nk_dim(w.stride[0] - 1), NK_PAD_CONSTANT,
               nk_like(g, x, 0));
    int32_t span = nk_bounded(g, (int64_t)(w.size[0] - 1) * w.dilation[0], 0, "dilations");
    w.before[0] = span - w.before[0], w.after[0] = span - w.after[0] - (w.stride[0] - 1),
    w.stride[0] = 1;
    return nk_convolve_volume(g, nk_conv_transpose, nk_merge_axes(g, x, 1, 2),
                              nk_flip(g, filter, 0), bias, &w);
}
