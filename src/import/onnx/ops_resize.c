/* Resize and Upsample over any axes, two at a time. */
#include "import/onnx/composite.h"

typedef struct ResizedAxis {
    NkDim size;
    int axis;
    float scale, start, end;
} ResizedAxis;

/* floor(size * scale). A dynamic size needs the fraction that the float stands for. */
static NkDim scaled_size(NkGraph *g, NkDim size, float scale) {
    enum { MAX_DENOMINATOR = 4096, EXACT = 1 << 24 };
    if (!(scale > 0 && scale < EXACT)) NK_INVALID(g, "scale %g is out of range", scale);
    if (!size.sum)
        return nk_dim((int64_t)(size.constant < EXACT
                                    ? (float)size.constant * scale
                                    : fmin((double)size.constant * scale, (double)NK_MAX_BYTES)));
    int64_t denominator = 1;
    while (denominator < MAX_DENOMINATOR &&
           (float)(rint((double)scale * (double)denominator) / (double)denominator) != scale)
        denominator++;
    if (denominator == MAX_DENOMINATOR) denominator = EXACT;
    return nk_dim_div(nk_dim_times(size, llrint((double)scale * (double)denominator)),
                      nk_dim(denominator));
}

static void keep_aspect_ratio(NkGraph *g, const NkNode *x, ResizedAxis *axes, int count,
                              bool not_larger) {
    double scale = not_larger ? INFINITY : 0;
    for (int i = 0; i < count; i++) {
        if (axes[i].size.sum || nk_size(x, axes[i].axis).sum)
            NK_UNSUPPORTED(g, "keeping the aspect ratio needs fixed sizes; set them with --shape");
        scale = (not_larger ? fmin : fmax)(
            scale, (double)axes[i].size.constant /
                       (double)nk_size_max(nk_size(x, axes[i].axis).constant, 1));
    }
    for (int i = 0; i < count; i++) {
        axes[i].scale = (float)scale;
        axes[i].size = nk_dim((int64_t)fmin(scale * (double)nk_size(x, axes[i].axis).constant + 0.5,
                                            (double)NK_MAX_BYTES));
    }
}

static int read_axes(NkGraph *g, NkOnnxOp *op, bool crops, ResizedAxis *axes) {
    const NkNode *x = nk_in(op, 0);
    bool legacy = op->variant || op->opset < 11;
    NkIntegers named = nk_ints(op, "axes");
    NkKnown sizes = nk_known(op, NULL, 3);
    NkReals scales = sizes.count ? (NkReals){0} : nk_reals(op, "scales", legacy ? 1 : 2),
            region = nk_reals(op, NULL, crops ? 1 : -1);
    int count = named.count ? named.count : x->shape.rank,
        policy = nk_choice(op, "keep_aspect_ratio_policy", "stretch not_larger not_smaller");
    if (count > x->shape.rank || sizes.count + scales.count != count ||
        (region.count && region.count != 2 * count))
        NK_INVALID(g, "it needs a scale or a size for each of %d axes", count);
    for (int i = 0; i < count; i++) {
        ResizedAxis *a = &axes[i];
        *a = (ResizedAxis){.axis = nk_axis(g, named.count ? named.items[i] : i, x->shape.rank),
                           .scale = scales.count ? (float)scales.items[i] : 0,
                           .start = region.count ? (float)region.items[i] : 0,
                           .end = region.count ? (float)region.items[count + i] : 1};
        a->size = sizes.count ? sizes.items[i] : scaled_size(g, nk_size(x, a->axis), a->scale);
    }
    if (policy && sizes.count) keep_aspect_ratio(g, x, axes, count, policy == 1);
    return count;
}

static NkResize read_method(NkOnnxOp *op) {
    NkResize resize = {.method = nk_choice(op, "mode", "nearest linear cubic bilinear"),
                       .cubic = nk_float(op, "cubic_coeff_a", -0.75f),
                       .rounding = nk_choice(op, "nearest_mode",
                                             "round_prefer_floor round_prefer_ceil floor ceil"),
                       .exclude_outside = nk_int(op, "exclude_outside", 0) != 0,
                       .outside = nk_float(op, "extrapolation_value", 0)};
    resize.grid = nk_choice(op, "coordinate_transformation_mode",
                            "half_pixel half_pixel_symmetric pytorch_half_pixel align_corners "
                            "asymmetric tf_half_pixel_for_nn tf_crop_and_resize");
    if (resize.method > NK_RESIZE_CUBIC) resize.method = NK_RESIZE_LINEAR;
    resize.antialias = nk_int(op, "antialias", 0) && resize.method != NK_RESIZE_NEAREST;
    if (op->variant || op->opset < 11)
        resize.grid = NK_GRID_ASYMMETRIC, resize.rounding = NK_NEAREST_FLOOR;
    return resize;
}

/* The innermost other axis becomes the channels, and the rest the batch. */
static NkNode *resize_pair(NkGraph *g, NkNode *x, NkResize resize, const ResizedAxis *pair,
                           int count) {
    int order[NK_MAX_AXES + 3], back[NK_MAX_AXES] = {0}, rank = 0, channels = -1;
    for (int i = 0; i < x->shape.rank; i++) {
        if (i == pair[0].axis || i == pair[count - 1].axis) continue;
        if (channels >= 0) order[rank++] = channels;
        channels = i;
    }
    int batch = rank;
    order[rank++] = count == 2 ? pair[0].axis : -1, order[rank++] = pair[count - 1].axis,
    order[rank++] = channels;
    resize.crop_end[0] = 1;
    for (int i = 0, at = 2 - count; i < count; i++, at++)
        resize.scale[at] = pair[i].scale, resize.crop_start[at] = pair[i].start,
        resize.crop_end[at] = pair[i].end;
    NkNode *arranged = nk_transpose(g, x, order, rank);
    NkShape shape = arranged->shape;
    shape.dims[batch] = count == 2 ? pair[0].size : nk_dim(1),
    shape.dims[batch + 1] = pair[count - 1].size;
    NkNode *y = nk_resize(g, nk_merge_axes(g, arranged, 0, batch), resize, shape.dims[batch],
                          shape.dims[batch + 1]);
    for (int i = 0; i < rank; i++)
        if (order[i] >= 0) back[order[i]] = i;
    return nk_transpose(g, nk_reshape(g, y, &shape), back, x->shape.rank);
}

static NkNode *resize(NkGraph *g, NkOnnxOp *op) {
    NkNode *x = nk_in(op, 0);
    NkResize method = read_method(op);
    ResizedAxis axes[NK_MAX_AXES];
    int count = 0;
    for (int i = 0, given = read_axes(g, op, method.grid == NK_GRID_CROP, axes); i < given; i++) {
        ResizedAxis a = axes[i];
        if (!nk_dim_equal(a.size, nk_size(x, a.axis)) || (a.scale != 0 && a.scale != 1) ||
            a.start != 0 || a.end != 1)
            axes[count++] = a;
    }
    if (count > 1 && axes[0].axis == axes[1].axis) NK_INVALID(g, "an axis is repeated");
    if (count > 2 && method.method != NK_RESIZE_NEAREST) // round once, after every pass
        x = nk_cast(g, x, nk_fits_float(x) ? NK_F32 : NK_F64);
    for (; count > 0; count -= 2)
        x = count > 1 ? resize_pair(g, x, method, axes + count - 2, 2)
                      : resize_pair(g, x, method, axes, 1);
    return nk_round_to(g, x, nk_in(op, 0)->element);
}

const NkOnnxOperator nk_onnx_resize[] = {
    {"Resize", resize, false}, {"Upsample", resize, true}, {0}};
