/* RoiAlign. A fixed number of samples is gathered. When that number depends on each region, the
 * samples become weights over whole rows and columns, whose sizes are known. */
#include "graph/taps.h"
#include "import/onnx/composite.h"

/* Along one axis of the image: where each of [regions, bins] starts, and its length. */
typedef struct Bins {
    NkNode *start, *length;
    NkDim size;
} Bins;

static Bins read_bins(NkGraph *g, NkOnnxOp *op, NkNode *boxes, int axis) {
    bool shifted = op->opset >= 16 &&
                   !nk_choice(op, "coordinate_transformation_mode", "half_pixel output_half_pixel");
    int count = nk_count_attribute(op, axis ? "output_width" : "output_height", 1, 1);
    boxes = NK_WITH(g, SUB, NK_WITH(g, MUL, boxes, nk_float(op, "spatial_scale", 1)),
                    shifted ? 0.5 : 0);
    NkNode *start = nk_slice(g, boxes, 1, nk_dim(1 - axis), nk_dim(1), 1);
    NkNode *length = NK_MAP(g, SUB, nk_slice(g, boxes, 1, nk_dim(3 - axis), nk_dim(1), 1), start);
    length = NK_WITH(g, DIV, shifted ? length : NK_WITH(g, MAX, length, 1), count);
    NkNode *offsets = NK_MAP(g, MUL, nk_ramp(g, boxes->element, nk_dim(count), 1, 2), length);
    return (Bins){NK_MAP(g, ADD, start, offsets), length, nk_size(nk_in(op, 0), 2 + axis)};
}

static NkNode *sample_position(NkGraph *g, Bins bins, NkNode *sample, NkNode *count) {
    NkNode *offset = NK_MAP(g, MUL, NK_WITH(g, ADD, sample, 0.5), bins.length);
    return NK_MAP(g, ADD, bins.start, NK_MAP(g, DIV, offset, count));
}

/* A sample within one pixel of the image reads its edge, and one further out is zero. */
static NkNode *on_image(NkGraph *g, NkNode *at, NkDim size) {
    return NK_WITH_DIM(g, MIN, NK_WITH(g, MAX, at, 0), nk_dim_plus(size, -1));
}
static NkNode *is_near(NkGraph *g, NkNode *at, NkDim size) {
    return NK_MAP(g, MUL, NK_MAP(g, LESS_EQUAL, nk_like(g, at, -1), at),
                  NK_WITH_DIM(g, LESS_EQUAL, at, size));
}

/* [taps of all the samples, regions, rows, columns], with one of the last two of size one. */
static NkSampleTaps fixed_taps(NkGraph *g, Bins bins, int count, int axis) {
    NkNode *at = sample_position(g, bins, nk_ramp(g, bins.start->element, nk_dim(count), 0, 3),
                                 nk_like(g, bins.start, count));
    at = nk_unsqueeze(g, at, 3 - axis);
    NkSampleTaps taps = nk_taps_around(g, on_image(g, at, bins.size), NK_RESIZE_LINEAR);
    taps = nk_taps_within(g, taps, bins.size, false);
    taps.weights = nk_weighted(g, taps.weights, is_near(g, at, bins.size));
    return (NkSampleTaps){nk_merge_axes(g, taps.places, 0, 2),
                          nk_merge_axes(g, taps.weights, 0, 2)};
}

/* [candidates, pixels, regions, bins]: the weight on each pixel of the few samples around it, or -1
 * if one does not read it. Samples are over half a pixel apart, so six candidates are enough. */
static NkNode *pixel_weights(NkGraph *g, Bins bins) {
    NkNode *count = NK_MAP(g, CEIL, bins.length),
           *pixel = nk_ramp(g, count->element, bins.size, 1, 4);
    NkNode *first = NK_MAP(g, SUB, NK_WITH(g, SUB, pixel, 1), bins.start);
    first = NK_WITH(g, SUB, NK_MAP(g, DIV, NK_MAP(g, MUL, first, count), bins.length), 0.5);
    NkNode *sample = NK_MAP(g, ADD, NK_WITH(g, MAX, NK_MAP(g, FLOOR, first), 0),
                            nk_ramp(g, count->element, nk_dim(6), 0, 4));
    NkNode *at = sample_position(g, bins, sample, count);
    NkNode *distance = NK_MAP(g, SUB, on_image(g, at, bins.size), pixel);
    NkNode *reads = NK_MAP(g, MUL, NK_MAP(g, LESS, sample, count), is_near(g, at, bins.size));
    reads = NK_MAP(
        g, MUL, reads,
        NK_WITH(g, LESS, NK_MAP(g, ABS, NK_WITH(g, ADD, NK_MAP(g, FLOOR, distance), 0.5)), 1));
    return NK_MAP(g, SELECT, reads, nk_linear_weight(g, distance), nk_like(g, at, -1));
}

/* [regions, bins, pixels] */
static NkNode *mean_weights(NkGraph *g, Bins bins) {
    NkNode *total = nk_collapse(g, NK_WITH(g, MAX, pixel_weights(g, bins), 0), NK_REDUCE_SUM, 0);
    return nk_move_axis(g, NK_MAP(g, DIV, total, NK_WITH(g, MAX, NK_MAP(g, CEIL, bins.length), 1)),
                        0, 2);
}

/* The weights also choose the image, so that none is copied for each region. */
static NkNode *adaptive_mean(NkGraph *g, NkNode *x, NkNode *images, const Bins *bins) {
    NkNode *down = mean_weights(g, bins[0]), *all = nk_iota(g, nk_size(x, 0));
    images = nk_gather(g, all, images, 0); // checks the range
    NkNode *chosen = nk_cast(g, NK_MAP(g, EQUAL, nk_unsqueeze(g, images, 1), all), x->element);
    down = NK_MAP(g, MUL, nk_unsqueeze(g, down, 2), nk_transpose(g, chosen, NK_AXES(0, -1, 1, -1)));
    NkNode *rows = nk_matmul(g, nk_merge_axes(g, down, 2, 2),
                             nk_merge_axes(g, nk_merge_axes(g, x, 2, 2), 0, 2));
    return nk_matmul(g, nk_unsqueeze(g, mean_weights(g, bins[1]), 1),
                     nk_split_axis(g, rows, 2, nk_size(x, 2), nk_size(x, 3)));
}

/* Whether a bin has a tap of weight zero at an edge, or no samples. */
static NkNode *touches_edge(NkGraph *g, Bins bins) {
    NkNode *count = NK_MAP(g, CEIL, bins.length);
    NkNode *first = sample_position(g, bins, nk_like(g, count, 0), count),
           *last = sample_position(g, bins, NK_WITH(g, SUB, count, 1), count);
    NkNode *low = NK_MAP(g, ADD, NK_WITH(g, LESS_EQUAL, count, 0), NK_WITH(g, LESS, first, 0));
    NkNode *edge = nk_dim_scalar(g, count->element, nk_dim_plus(bins.size, -1));
    return NK_MAP(g, ADD, low, NK_MAP(g, LESS_EQUAL, edge, last));
}

/* Pools axis 1 of [regions, pixels, others, channels], and swaps it with axis 2. The largest
 * product of a pixel comes from its largest weight or its smallest. */
static NkNode *adaptive_maximum(NkGraph *g, NkNode *x, Bins bins) {
    NkNode *weights = nk_transpose(g, pixel_weights(g, bins), NK_AXES(0, 2, 1, -1, 3, -1));
    NkNode *most = nk_collapse(g, weights, NK_REDUCE_MAX, 0), *none = nk_like(g, x, -INFINITY);
    NkNode *least = nk_collapse(g, NK_MAP(g, ABS, weights), NK_REDUCE_MIN, 0);
    x = nk_unsqueeze(g, x, 3);
    x = nk_weighted(g, x, NK_MAP(g, SELECT, NK_WITH(g, LESS, x, 0), least, most));
    x = nk_collapse(g, NK_MAP(g, SELECT, NK_WITH(g, LESS, most, 0), none, x), NK_REDUCE_MAX, 1);
    NkNode *lowest = NK_MAP(g, SELECT, touches_edge(g, bins), nk_like(g, x, 0), none);
    return NK_MAP(g, MAX, x, nk_transpose(g, lowest, NK_AXES(0, -1, 1, -1)));
}

NkNode *nk_onnx_roi_align(NkGraph *g, NkOnnxOp *op) {
    nk_require_rank(g, nk_in(op, 0), 4, "the image"),
        nk_require_rank(g, nk_in(op, 2), 1, "the batch indices");
    NkNode *x = nk_move_axis(g, nk_real_in(op, 0), 1, -1), *images = nk_in(op, 2);
    NkNode *boxes =
        nk_shaped(g, nk_real_in(op, 1), NK_SHAPE(nk_size(images, 0), nk_dim(4)), "the regions");
    Bins bins[] = {read_bins(g, op, boxes, 0), read_bins(g, op, boxes, 1)};
    int samples =
        nk_bounded(g, nk_size_max(nk_int(op, "sampling_ratio", 0), 0), 0, "sampling_ratio");
    bool maximum = nk_choice(op, "mode", "avg max");
    if (samples) {
        NkSampleTaps taps[] = {fixed_taps(g, bins[0], samples, 0),
                               fixed_taps(g, bins[1], samples, 1)};
        x = nk_collapse(g, nk_read_taps(g, x, nk_along(g, images, 0, 3), taps),
                        maximum ? NK_REDUCE_MAX : NK_REDUCE_SUM, 0);
        if (!maximum) x = NK_WITH(g, DIV, x, (double)samples * samples);
    } else if (maximum) {
        x = adaptive_maximum(g, adaptive_maximum(g, nk_gather(g, x, images, 0), bins[0]), bins[1]);
    } else {
        x = adaptive_mean(g, x, images, bins);
    }
    return nk_narrowed(op, nk_move_axis(g, x, -1, 1));
}
