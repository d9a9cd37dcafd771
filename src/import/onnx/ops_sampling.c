/* Operators that read an image at computed positions. */
#include "graph/taps.h"
#include "import/onnx/composite.h"

/* Mirrors at the centres of the edge pixels, or at their outer sides. */
static NkNode *reflected(NkGraph *g, NkNode *x, NkDim size, bool at_centres) {
    double margin = at_centres ? 0 : 0.5;
    NkNode *period = nk_dim_scalar(
        g, x->element, nk_dim_max(nk_dim_times(nk_dim_plus(size, -at_centres), 2), nk_dim(1)));
    x = NK_WITH(g, ADD, x, margin);
    x = NK_MAP(g, SUB, x, NK_MAP(g, MUL, NK_MAP(g, ROUND, NK_MAP(g, DIV, x, period)), period));
    return NK_WITH(g, SUB, NK_MAP(g, ABS, x), margin);
}

static NkSampleTaps grid_taps(NkGraph *g, NkOnnxOp *op, NkNode *coordinate, NkDim size) {
    enum { ZEROS, BORDER, REFLECTION };
    static const int methods[] = {NK_RESIZE_LINEAR, NK_RESIZE_LINEAR, NK_RESIZE_NEAREST,
                                  NK_RESIZE_CUBIC, NK_RESIZE_CUBIC};
    int method = methods[nk_choice(op, "mode", "linear bilinear nearest cubic bicubic")],
        padding = nk_choice(op, "padding_mode", "zeros border reflection");
    bool aligned = nk_int(op, "align_corners", 0);
    NkNode *x = NK_WITH_DIM(g, MUL, NK_WITH(g, ADD, coordinate, 1), nk_dim_plus(size, -aligned));
    x = NK_WITH(g, MUL, NK_WITH(g, SUB, x, !aligned), 0.5);
    // Further out, every tap reads the same, and a huge position would lose its fraction.
    if (padding != REFLECTION)
        x = NK_MAP(g, CLAMP, x, nk_like(g, x, -2),
                   nk_dim_scalar(g, x->element, nk_dim_plus(size, 1)));
    NkSampleTaps taps = nk_taps_around(g, x, method);
    if (padding == REFLECTION) taps.places = reflected(g, taps.places, size, aligned);
    return nk_taps_within(g, taps, size, padding == ZEROS);
}

static NkNode *grid_sample(NkGraph *g, NkOnnxOp *op) {
    NkNode *x = nk_in(op, 0), *grid = nk_real_in(op, 1);
    int count = x->shape.rank - 2;
    if (count < 1) NK_INVALID(g, "it needs a rank of at least 3");
    nk_require_rank(g, grid, x->shape.rank, "the grid");
    NkShape shape = grid->shape;
    shape.dims[0] = nk_size(x, 0), shape.dims[count + 1] = nk_dim(count);
    grid = nk_merge_axes(g, nk_shaped(g, grid, shape, "the grid"), 1, count);
    if (strcmp(nk_string(op, "mode", ""), "nearest") != 0)
        x = nk_cast(g, x, nk_fits_float(x) ? NK_F32 : NK_F64);
    NkSampleTaps taps[NK_MAX_AXES];
    for (int i = 0; i < count; i++)
        taps[i] = grid_taps(g, op, nk_pick(g, grid, 2, nk_dim(count - 1 - i)), nk_size(x, 2 + i));
    shape.dims[count + 1] = nk_size(x, 1);
    x = nk_read_taps(g, nk_move_axis(g, x, 1, -1), nk_ramp(g, NK_I64, shape.dims[0], 0, 2), taps);
    x = nk_reshape(g, nk_collapse(g, x, NK_REDUCE_SUM, 0), &shape);
    return nk_narrowed(op, nk_move_axis(g, x, -1, 1));
}

/* From -1 to 1, at the centres or the outer sides of the edge pixels. */
static NkNode *grid_line(NkGraph *g, NkDim size, bool aligned) {
    NkNode *x = NK_WITH(g, ADD, NK_WITH(g, MUL, nk_ramp(g, NK_F64, size, 0, 1), 2), !aligned);
    return NK_WITH(g, SUB,
                   NK_WITH_DIM(g, DIV, x, nk_dim_max(nk_dim_plus(size, -aligned), nk_dim(1))), 1);
}

static NkNode *affine_grid(NkGraph *g, NkOnnxOp *op) {
    NkShape size = nk_shape_of(g, nk_known(op, NULL, 1));
    int count = size.rank - 2;
    if (count != 2 && count != 3) NK_INVALID(g, "the size must have 4 or 5 values");
    NkNode *theta = nk_shaped(g, nk_real_in(op, 0),
                              NK_SHAPE(size.dims[0], nk_dim(count), nk_dim(count + 1)), "theta");
    for (int i = 0; i < count; i++) theta = nk_unsqueeze(g, theta, 1);
    NkNode *grid = nk_pick(g, theta, -1, nk_dim(count));
    for (int i = 0; i < count; i++) {
        NkNode *line = grid_line(g, size.dims[2 + i], nk_int(op, "align_corners", 0));
        line = nk_along(g, nk_cast(g, line, theta->element), 1 + i, size.rank);
        grid = NK_MAP(g, ADD, grid,
                      NK_MAP(g, MUL, line, nk_pick(g, theta, -1, nk_dim(count - 1 - i))));
    }
    return nk_narrowed(op, grid);
}

/* first + step * (the position along one axis), over a flattened shape. */
static NkNode *flat_ramp(NkGraph *g, const NkShape *shape, int axis, NkDim first, NkDim step) {
    NkNode *x = NK_WITH_DIM(g, MUL, nk_ramp(g, NK_I64, shape->dims[axis], axis, shape->rank), step);
    return nk_merge_axes(g, nk_broadcast(g, NK_WITH_DIM(g, ADD, x, first), shape), 0, shape->rank);
}

/* Where each tap of each window lies with no offset, as [spatial axes, taps, windows].
 * Also sets the spatial sizes of `output`. */
static NkNode *regular_positions(NkGraph *g, NkOnnxOp *op, NkShape *output) {
    const NkNode *x = nk_in(op, 0), *filter = nk_in(op, 1);
    int count = x->shape.rank - 2;
    NkShape taps = {.rank = count}, windows = taps;
    NkNode *positions[NK_MAX_AXES];
    NkSlide slides[NK_MAX_AXES];
    for (int i = 0; i < count; i++) {
        NkWindow window = nk_axis_window(op, i, count);
        if (!nk_ints(op, "kernel_shape").count)
            window.size[0] =
                nk_bounded(g, nk_dim_range(nk_size(filter, 2 + i)).high, 1, "the filter");
        nk_require_equal(g, nk_size(filter, 2 + i), nk_dim(window.size[0]), "a size of the filter");
        slides[i] = nk_slide(g, &window, 0, nk_size(x, 2 + i), false);
        taps.dims[i] = slides[i].size, output->dims[2 + i] = windows.dims[i] = slides[i].count;
    }
    for (int i = 0; i < count; i++)
        positions[i] = NK_MAP(
            g, ADD,
            nk_unsqueeze(g, flat_ramp(g, &taps, i, nk_dim(0), nk_dim(slides[i].dilation)), 1),
            flat_ramp(g, &windows, i, nk_dim_times(slides[i].before, -1), slides[i].stride));
    return nk_stack(g, positions, count, 0);
}

/* The offsets or the mask, as [images, taps, values, windows]. An image is one offset group. */
static NkNode *per_tap(NkGraph *g, NkNode *x, NkShape output, NkDim groups, NkDim taps,
                       int values) {
    output.dims[1] = nk_dim_times(nk_dim_mul(groups, taps), values);
    x = nk_merge_axes(g, nk_shaped(g, x, output, "the offsets or the mask"), 2, output.rank - 2);
    return NK_RESHAPE(g, x, nk_dim_mul(output.dims[0], groups), taps, nk_dim(values),
                      nk_size(x, 2));
}

/* What each window reads, as [batch, channels, taps, windows]. */
static NkNode *deformed_windows(NkGraph *g, NkOnnxOp *op, NkNode *positions, NkShape output) {
    NkDim groups = nk_dim(nk_count_attribute(op, "offset_group", 1, 1)),
          size = nk_size(positions, 1);
    int count = output.rank - 2;
    NkNode *x = nk_merge_axes(g, nk_split_into(g, nk_real_in(op, 0), 1, groups), 0, 2);
    NkNode *offsets = per_tap(g, nk_real_in(op, 2), output, groups, size, count);
    NkSampleTaps taps[NK_MAX_AXES];
    for (int i = 0; i < count; i++) {
        NkNode *at = NK_MAP(g, ADD, nk_pick(g, offsets, 2, nk_dim(i)),
                            nk_cast(g, nk_pick(g, positions, 0, nk_dim(i)), offsets->element));
        taps[i] =
            nk_taps_within(g, nk_taps_around(g, at, NK_RESIZE_LINEAR), nk_size(x, 2 + i), true);
    }
    x = nk_read_taps(g, nk_move_axis(g, x, 1, -1), nk_ramp(g, NK_I64, nk_size(x, 0), 0, 3), taps);
    x = nk_move_axis(g, nk_collapse(g, x, NK_REDUCE_SUM, 0), 3, 2);
    if (nk_optional(op, 4))
        x = NK_MAP(g, MUL, x, per_tap(g, nk_wide_in(op, 4), output, groups, size, 1));
    return NK_RESHAPE(g, nk_move_axis(g, x, 2, 1), output.dims[0], nk_size(nk_in(op, 0), 1), size,
                      nk_size(x, 3));
}

static NkNode *deform_conv(NkGraph *g, NkOnnxOp *op) {
    int rank = nk_in(op, 0)->shape.rank;
    if (rank < 3) NK_INVALID(g, "it needs a rank of at least 3");
    nk_require_rank(g, nk_in(op, 1), rank, "the filter");
    NkNode *filter = nk_merge_axes(g, nk_wide_in(op, 1), 1, rank - 1);
    NkShape output = {rank, {nk_size(nk_in(op, 0), 0), nk_size(filter, 0)}};
    NkNode *positions = regular_positions(g, op, &output);
    NkDim groups = nk_dim(nk_count_attribute(op, "group", 1, 1));
    NkNode *x = nk_split_into(g, deformed_windows(g, op, positions, output), 1, groups);
    x = nk_matmul(g, nk_split_into(g, filter, 0, groups), nk_merge_axes(g, x, 2, 2));
    x = nk_reshape(g, x, &output);
    if (nk_optional(op, 3))
        x = NK_MAP(g, ADD, x, nk_broadcast(g, nk_along(g, nk_wide_in(op, 3), 1, rank), &output));
    return nk_narrowed(op, x);
}

const NkOnnxOperator nk_onnx_sampling[] = {
    {"AffineGrid", affine_grid, 0},     {"DeformConv", deform_conv, 0},
    {"GridSample", grid_sample, 0},     {"MaxRoiPool", nk_onnx_max_roi_pool, 0},
    {"RoiAlign", nk_onnx_roi_align, 0}, {0},
};
