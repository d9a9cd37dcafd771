/* Fits an image to a model's input. The steps are graph operators on a constant, which fold. */
#include "cli/data.h"
#include "graph/compose.h"
#include "lower/lower.h"

typedef struct Layout {
    bool channels_last;
    int64_t batch, height, width, channels; /* a free height or width is negative */
} Layout;

static bool counts_colours(int64_t size) { return size == 1 || size == 3; }

static Layout layout_of(NkContext *context, const nnkiln_port *port) {
    const int64_t *sizes = port->shape + (port->rank == 4);
    int64_t batch = port->rank == 4 ? nk_size_max(port->shape[0], 1) : 1;
    if (port->rank == 3 || port->rank == 4) {
        if (counts_colours(sizes[0]) && sizes[0] >= sizes[2] * counts_colours(sizes[2]))
            return (Layout){false, batch, sizes[1], sizes[2], sizes[0]};
        if (counts_colours(sizes[2])) return (Layout){true, batch, sizes[0], sizes[1], sizes[2]};
    }
    nk_fail(context, NNKILN_BAD_INPUT,
            "input '%s' is %s, and an image needs NCHW or NHWC with 1 or 3 channels; use .npy "
            "files, or --shape if the channels are not fixed",
            port->name, nk_sizes_text(context, port->shape, port->rank));
}

static ImageOptions with_defaults(const nnkiln_port *port, int64_t channels, ImageOptions o) {
    bool is_real = nk_is_real((NkElement)port->element);
    if (!o.scale.count && !o.mean.count && !o.std.count) {
        if (port->element == NNKILN_I8) o.mean = (ChannelValues){1, {128}};
        if (is_real && channels == 3 && !o.bgr) // ImageNet's
            o.mean = (ChannelValues){3, {0.485, 0.456, 0.406}},
            o.std = (ChannelValues){3, {0.229, 0.224, 0.225}};
    }
    if (!o.scale.count) o.scale = (ChannelValues){1, {is_real ? 1.0 / 255 : 1}};
    if (!o.mean.count) o.mean = (ChannelValues){1, {0}};
    if (!o.std.count) o.std = (ChannelValues){1, {1}};
    return o;
}

static const char *values_text(NkContext *context, ChannelValues list) {
    NkText text = nk_text(context);
    for (int i = 0; i < list.count; i++) nk_print(&text, "%s%g", i ? "," : "", list.values[i]);
    return text.data;
}

const char *describe_pixels(NkContext *context, const nnkiln_port *port,
                            const ImageOptions *options) {
    int64_t channels = layout_of(context, port).channels;
    ImageOptions o = with_defaults(port, channels, *options);
    return nk_format(context, "%s with --scale %s --mean %s --std %s",
                     channels == 1 ? "grey"
                     : o.bgr       ? "BGR"
                                   : "RGB",
                     values_text(context, o.scale), values_text(context, o.mean),
                     values_text(context, o.std));
}

static NkNode *reversed(NkGraph *g, NkNode *x, int axis) {
    return nk_slice(g, x, axis, nk_dim_plus(nk_size(x, axis), -1), nk_size(x, axis), -1);
}

/* [height, width, 3] */
static NkNode *upright(NkGraph *g, Image image) {
    NkShape shape = NK_SHAPE(nk_dim(image.height), nk_dim(image.width), nk_dim(4));
    NkNode *x =
        nk_slice(g, nk_constant(g, NK_U8, &shape, image.pixels), 2, nk_dim(0), nk_dim(3), 1);
    int turn = (image.orientation - 1) % 4;
    if (image.orientation > 4) x = nk_move_axis(g, x, 0, 1);
    if (turn == 1 || turn == 2) x = reversed(g, x, 1);
    return turn >= 2 ? reversed(g, x, 0) : x;
}

static int64_t scaled(int64_t size, int64_t numerator, int64_t denominator) {
    return nk_size_max((size * numerator + denominator / 2) / denominator, 1);
}

static NkNode *centre(NkGraph *g, NkNode *x, int axis, int64_t size) {
    int64_t whole = nk_size(x, axis).constant;
    return size < whole ? nk_slice(g, x, axis, nk_dim((whole - size) / 2), nk_dim(size), 1) : x;
}

/* A free size keeps the image's proportions, or with both free its size. */
static NkNode *resized(NkGraph *g, NkNode *x, Layout to, bool stretch) {
    int64_t height = nk_size(x, 0).constant, width = nk_size(x, 1).constant;
    if (to.height < 0) to.height = to.width < 0 ? height : scaled(height, to.width, width);
    if (to.width < 0) to.width = scaled(width, to.height, height);
    if (!stretch)
        x = centre(g, centre(g, x, 0, scaled(width, to.height, to.width)), 1,
                   scaled(height, to.width, to.height));
    return nk_resize(g, nk_unsqueeze(g, nk_cast(g, x, NK_F32), 0),
                     (NkResize){NK_RESIZE_LINEAR, .exclude_outside = true, .antialias = true},
                     nk_dim(to.height), nk_dim(to.width));
}

static NkNode *vector_of(NkGraph *g, ChannelValues list, int64_t channels) {
    if (list.count != 1 && list.count != channels)
        nk_fail(g->context, NNKILN_BAD_OPTION,
                "the input has %d channel(s), so its scale, mean and std cannot have %d numbers",
                (int)channels, list.count);
    const double *values = nk_duplicate(g->context, list.values, sizeof list.values);
    return nk_cast(g, nk_constant(g, NK_F64, &NK_SHAPE(nk_dim(list.count)), values), NK_F32);
}

static NkNode *normalized(NkGraph *g, NkNode *x, int64_t channels, ImageOptions o) {
    static const ChannelValues luma = {3, {0.299, 0.587, 0.114}};
    if (channels == 1) x = nk_matmul(g, x, nk_unsqueeze(g, vector_of(g, luma, 3), 1));
    if (o.bgr) x = reversed(g, x, -1);
    x = NK_MAP(g, MUL, x, vector_of(g, o.scale, channels));
    x = NK_MAP(g, SUB, x, vector_of(g, o.mean, channels));
    return NK_MAP(g, DIV, x, vector_of(g, o.std, channels));
}

nnkiln_tensor image_input(NkContext *context, Image image, const nnkiln_port *port,
                          const ImageOptions *options) {
    Layout layout = layout_of(context, port);
    NkGraph *g = nk_new_graph(context);
    g->fold_allowance = NK_MAX_BYTES;
    NkNode *x = resized(g, upright(g, image), layout, options->stretch);
    x = normalized(g, x, layout.channels, with_defaults(port, layout.channels, *options));
    if (!layout.channels_last) x = nk_move_axis(g, x, -1, 1);
    NkShape shape = x->shape;
    shape.dims[0] = nk_dim(layout.batch);
    x = nk_own_copy(g, nk_broadcast(g, nk_round_to(g, x, (NkElement)port->element), &shape));
    nnkiln_tensor tensor = {port->element, port->rank, .data = (void *)x->data.data};
    for (int i = 0; i < port->rank; i++) tensor.shape[i] = nk_size(x, i - port->rank).constant;
    return tensor;
}
