/* Operators on images in other layouts than ONNX's. */
#include "import/onnx/ops_nnkiln.h"

typedef enum Layout { NCHW, NHWC, NCHW44, NCHW88 } Layout;

static Layout read_layout(NkOnnxOp *op, const char *name) {
    return (Layout)nk_choice(op, name, "NCHW NHWC NCHW44 NCHW88");
}

static NkDim block_of(Layout layout) { return nk_dim(layout == NCHW44 ? 4 : 8); }

static NkNode *to_nchw(NkGraph *g, NkNode *x, Layout layout) {
    int rank = layout >= NCHW44 ? 5 : 4;
    if (x->shape.rank != rank) NK_INVALID(g, "an image in this layout must have rank %d", rank);
    if (layout < NCHW44) return layout == NHWC ? nk_move_axis(g, x, 3, 1) : x;
    nk_require_equal(g, nk_size(x, 4), block_of(layout), "the size of a block of channels");
    return nk_merge_axes(g, nk_move_axis(g, x, 4, 2), 1, 2);
}

static NkNode *from_nchw(NkGraph *g, NkNode *x, Layout layout) {
    if (layout < NCHW44) return layout == NHWC ? nk_move_axis(g, x, 1, 3) : x;
    NkDim block = block_of(layout);
    return nk_move_axis(g, nk_split_axis(g, x, 1, nk_dim_div(nk_size(x, 1), block), block), 2, 4);
}

NkNode *nk_import_reorder(NkGraph *g, NkOnnxOp *op) {
    return from_nchw(g, to_nchw(g, nk_in(op, 0), read_layout(op, "from")), read_layout(op, "to"));
}

/* A mean in float32 can fall two rounding errors short of an exact half, so it is nudged outward.
 * That is too little to move any other mean of up to 4096 bytes across one. */
static NkNode *rounded_to(NkGraph *g, NkNode *mean, NkElement element) {
    if (nk_is_real(element)) return nk_cast(g, mean, element);
    NkNode *nudged = NK_MAP(g, MUL, mean, nk_like(g, mean, 1 + 0x1p-22));
    return nk_cast(g, NK_MAP(g, ROUND_AWAY, nudged), element);
}

NkNode *nk_import_reduce_window(NkGraph *g, NkOnnxOp *op) {
    Layout layout = read_layout(op, "layout");
    NkNode *x = to_nchw(g, nk_in(op, 0), layout);
    if (!nk_ints(op, "kernel_shape").count) NK_INVALID(g, "attribute 'kernel_shape' is missing");
    nk_attribute(op, "count_include_pad"); // no matter to a maximum
    if (!nk_choice(op, "reduction", "max mean"))
        return from_nchw(g, nk_as_operator(op, "MaxPool", &x, 1), layout);
    NkNode *mean = nk_as_operator(op, "AveragePool", NK_NODES(nk_to_float(g, x)));
    return from_nchw(g, rounded_to(g, mean, x->element), layout);
}

static NkResize tensorflow_method(NkGraph *g, NkOnnxOp *op) {
    bool corners = nk_int(op, "align_corners", 0), centres = nk_int(op, "half_pixel_centers", 0);
    if (corners && centres) NK_INVALID(g, "set 'align_corners' or 'half_pixel_centers', not both");
    return (NkResize){.method = nk_choice(op, "mode", "nearest linear"),
                      .grid = corners   ? NK_GRID_ALIGN_CORNERS
                              : centres ? NK_GRID_HALF_PIXEL
                                        : NK_GRID_ASYMMETRIC,
                      .crop_end = {1, 1}};
}

/* Output position i reads (i * step + start) / divisor. A gather is exact for every type. */
static NkNode *resize_nearest(NkGraph *g, NkNode *x, int axis, NkDim out, int grid) {
    NkDim in = nk_size(x, axis), start = grid == NK_GRID_HALF_PIXEL ? in : nk_dim(0);
    NkNode *positions = nk_iota(g, out);
    if (grid == NK_GRID_ALIGN_CORNERS)
        in = nk_dim_plus(in, -1), start = out = nk_dim_max(nk_dim_plus(out, -1), nk_dim(1));
    positions = NK_MAP(g, MUL, positions, nk_dim_scalar(g, NK_I64, nk_dim_times(in, 2)));
    positions = NK_MAP(g, ADD, positions, nk_dim_scalar(g, NK_I64, start));
    positions = NK_MAP(g, DIV, positions, nk_dim_scalar(g, NK_I64, nk_dim_times(out, 2)));
    return nk_gather(g, x, positions, axis);
}

NkNode *nk_import_resize_image(NkGraph *g, NkOnnxOp *op) {
    Layout layout = read_layout(op, "layout");
    NkResize resize = tensorflow_method(g, op);
    NkNode *x = to_nchw(g, nk_in(op, 0), layout);
    NkKnown size = nk_known(op, NULL, 1);
    if (size.count != 2) NK_INVALID(g, "it needs a height and a width");
    if (resize.method == NK_RESIZE_NEAREST) {
        x = resize_nearest(g, x, 3, size.items[1], resize.grid);
        return from_nchw(g, resize_nearest(g, x, 2, size.items[0], resize.grid), layout);
    }
    NkNode *y =
        nk_resize(g, nk_to_float(g, from_nchw(g, x, NHWC)), resize, size.items[0], size.items[1]);
    return from_nchw(g, to_nchw(g, rounded_to(g, y, x->element), NHWC), layout);
}

NkNode *nk_import_upsample_nearest(NkGraph *g, NkOnnxOp *op) {
    NkNode *x = nk_in(op, 0);
    NkKnown factors = nk_known(op, NULL, 1);
    if (factors.count != x->shape.rank) NK_INVALID(g, "it needs a factor for each axis");
    // The innermost axis goes first, so that the others repeat whole rows.
    for (int i = factors.count - 1; i >= 0; i--) {
        x = nk_unsqueeze(g, x, i + 1);
        NkShape shape = x->shape;
        shape.dims[i + 1] = factors.items[i];
        x = nk_merge_axes(g, nk_broadcast(g, x, &shape), i, 2);
    }
    return x;
}

static NkBlocks read_blocks(NkOnnxOp *op) {
    return (NkBlocks){nk_integers(op, NULL, 1), nk_known(op, NULL, 2),
                      nk_axis_attribute(op, 1, nk_in(op, 0)->shape.rank)};
}

NkNode *nk_import_space_to_batch(NkGraph *g, NkOnnxOp *op) {
    return nk_space_to_batch(g, nk_in(op, 0), read_blocks(op), 0);
}

NkNode *nk_import_batch_to_space(NkGraph *g, NkOnnxOp *op) {
    return nk_batch_to_space(g, nk_in(op, 0), read_blocks(op));
}
