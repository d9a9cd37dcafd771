/* The operators that stay whole: products, windows, lines and recurrent cells. */
#include "graph/compose.h"
#include "kernels/band.h"

NkNode *nk_to_float(NkGraph *g, NkNode *x) {
    if (!nk_fits_float(x))
        NK_UNSUPPORTED(g, "%s is not supported here; convert the model to float32",
                       nk_element_name(x->element));
    return nk_cast(g, x, NK_F32);
}

static NkNode *layer(NkGraph *g, NkOp op, NkElement element, const NkShape *shape,
                     NkAttributes attributes, NkNode *const *inputs, int count) {
    NkNode *node = nk_node(g, op, element, shape, inputs, count);
    node->attributes = attributes;
    return nk_finish(g, node);
}

static NkShape with_matrix(NkShape batch, NkDim rows, NkDim columns) {
    batch.dims[batch.rank++] = rows;
    batch.dims[batch.rank++] = columns;
    return batch;
}

NkShape nk_align_matrices(NkGraph *g, NkNode **a, NkNode **b) {
    nk_require_equal(g, nk_size(*a, -1), nk_size(*b, -2), "the inner size of a matrix product");
    NkShape left = (*a)->shape, right = (*b)->shape;
    NkDim rows = nk_size(*a, -2), depth = nk_size(*b, -2), columns = nk_size(*b, -1);
    left.dims[left.rank - 1] = depth;
    *a = nk_view(g, *a, nk_identity_map(left.rank), &left);
    left.rank -= 2, right.rank -= 2;
    NkShape batch = nk_broadcast_shape(g, &left, &right);
    left = with_matrix(batch, rows, depth), right = with_matrix(batch, depth, columns);
    *a = nk_broadcast(g, *a, &left), *b = nk_broadcast(g, *b, &right);
    return with_matrix(batch, rows, columns);
}

NkNode *nk_matmul(NkGraph *g, NkNode *a, NkNode *b) {
    if (a->element != b->element || !a->shape.rank || !b->shape.rank)
        NK_INVALID(g, "cannot multiply %s by %s", nk_type_text(g->context, a),
                   nk_type_text(g->context, b));
    if (nk_is_half(a))
        return nk_cast(g, nk_matmul(g, nk_to_float(g, a), nk_to_float(g, b)), a->element);
    if (b->shape.rank == 1)
        return nk_pick(g, nk_matmul(g, a, nk_unsqueeze(g, b, 1)), -1, nk_dim(0));
    if (a->shape.rank == 1)
        return nk_pick(g, nk_matmul(g, nk_unsqueeze(g, a, 0), b), -2, nk_dim(0));
    NkShape shape = nk_align_matrices(g, &a, &b);
    NkNode *no_bias = nk_constant(g, a->element, &NK_SHAPE(nk_dim(0)), "");
    return layer(g, NK_OP_matmul, a->element, &shape, (NkAttributes){0}, NK_NODES(a, b, no_bias));
}

/* A float32 sum of 256 products of bytes stays below 2^24, so it is exact in any order. */
NkNode *nk_exact_matmul(NkGraph *g, NkNode *a, NkNode *b) {
    enum { RUN = 256, MAX_DEPTH = 256 * RUN };
    int axis = b->shape.rank > 1 ? -2 : -1;
    NkDim depth = a->shape.rank && b->shape.rank ? nk_size(a, -1) : nk_dim(0);
    if (nk_dim_range(depth).high <= RUN) return nk_cast(g, nk_matmul(g, a, b), NK_I32);
    if (depth.sum || depth.constant > MAX_DEPTH)
        return nk_matmul(g, nk_cast(g, a, NK_I32), nk_cast(g, b, NK_I32));
    nk_require_equal(g, depth, nk_size(b, axis), "the inner size of a matrix product");
    NkNode *sum = NULL;
    for (int64_t start = 0; start < depth.constant; start += RUN) {
        NkDim size = nk_dim(nk_size_min(depth.constant - start, RUN));
        NkNode *part = nk_exact_matmul(g, nk_slice(g, a, -1, nk_dim(start), size, 1),
                                       nk_slice(g, b, axis, nk_dim(start), size, 1));
        sum = sum ? NK_MAP(g, ADD, sum, part) : part;
    }
    return sum;
}

static void check_window(NkGraph *g, const NkWindow *window) {
    for (int axis = 0; axis < 2; axis++)
        if (window->size[axis] < 1 || window->stride[axis] < 1 || window->dilation[axis] < 1)
            NK_INVALID(g, "window sizes, strides and dilations must be positive");
    if (window->groups < 1) NK_INVALID(g, "the number of groups must be positive");
}

/* SAME padding becomes explicit unless it depends on a dynamic size. */
static void settle_padding(NkWindow *window, const NkNode *x) {
    if (!window->padding) return;
    int64_t totals[2];
    for (int axis = 0; axis < 2; axis++) {
        NkDim size = nk_size(x, NK_HEIGHT + axis),
              last = nk_dim_plus(nk_dim_div_up(size, window->stride[axis]), -1);
        NkDim total = nk_dim_sub(
            nk_dim_plus(nk_dim_times(last, window->stride[axis]), nk_reach(window, axis)), size);
        if (total.sum) return;
        totals[axis] = nk_size_min(nk_size_max(total.constant, 0), INT32_MAX);
    }
    for (int axis = 0; axis < 2; axis++) {
        window->before[axis] =
            (int32_t)((totals[axis] + (window->padding == NK_PAD_SAME_LOWER)) / 2);
        window->after[axis] = (int32_t)totals[axis] - window->before[axis];
    }
    window->padding = NK_PAD_EXPLICIT;
}

static NkDim window_count(NkGraph *g, const NkWindow *window, int axis, NkDim size, bool round_up) {
    int64_t stride = window->stride[axis];
    if (window->padding) return nk_dim_div_up(size, stride);
    NkDim padded = nk_dim_plus(size, (int64_t)window->before[axis] + window->after[axis]);
    NkDim slack = nk_dim_plus(padded, -nk_reach(window, axis));
    nk_require_at_least(g, padded, nk_dim(nk_reach(window, axis) - (round_up ? stride - 1 : 0)),
                        "the padded size under a window");
    if (!round_up) return nk_dim_plus(nk_dim_div(slack, nk_dim(stride)), 1);
    // The last window must start inside the image or its leading padding.
    NkDim last =
        nk_dim_min(nk_dim_plus(slack, stride - 1), nk_dim_plus(size, window->before[axis] - 1));
    return nk_dim_plus(nk_dim_div(last, nk_dim(stride)), 1);
}

NkSlide nk_slide(NkGraph *g, const NkWindow *window, int axis, NkDim size, bool round_up) {
    NkSlide slide = {nk_dim(window->size[axis]), nk_dim(window->stride[axis]),
                     nk_dim(window->before[axis]), window_count(g, window, axis, size, round_up),
                     window->dilation[axis]};
    if (!window->padding) return slide;
    NkDim last = nk_dim_mul(nk_dim_plus(slide.count, -1), slide.stride);
    NkDim total =
        nk_dim_max(nk_dim_sub(nk_dim_plus(last, nk_reach(window, axis)), size), nk_dim(0));
    slide.before = nk_dim_div(nk_dim_plus(total, window->padding == NK_PAD_SAME_LOWER), nk_dim(2));
    return slide;
}

static NkShape windowed_shape(NkGraph *g, const NkNode *x, NkWindow *window, bool round_up) {
    NkShape shape = x->shape;
    settle_padding(window, x);
    for (int axis = 0; axis < 2; axis++)
        shape.dims[NK_HEIGHT + axis] =
            window_count(g, window, axis, nk_size(x, NK_HEIGHT + axis), round_up);
    return shape;
}

/* Also gives the window its size. */
static void check_filter(NkGraph *g, const NkNode *x, const NkNode *filter, const NkNode *bias,
                         NkWindow *window) {
    nk_require_rank(g, x, 4, "an image");
    nk_require_rank(g, filter, 4, "a filter");
    if (!nk_is_static(&filter->shape))
        NK_UNSUPPORTED(g, "a filter's shape must be fixed; set it with --shape");
    for (int axis = 0; axis < 2; axis++)
        window->size[axis] = (int32_t)nk_size_min(nk_size(filter, axis).constant, INT32_MAX);
    check_window(g, window);
    NkDim outputs = nk_size(filter, 3);
    nk_require_equal(g, nk_size(x, NK_CHANNELS), nk_dim_times(nk_size(filter, 2), window->groups),
                     "the number of input channels");
    if (outputs.constant % window->groups)
        NK_INVALID(g, "%d groups do not divide %lld channels", window->groups,
                   (long long)outputs.constant);
    if (bias && !nk_same_shape(&bias->shape, &NK_SHAPE(outputs)))
        NK_INVALID(g, "the bias must have %lld values", (long long)outputs.constant);
}

static NkNode *plus_bias(NkGraph *g, NkNode *x, NkNode *bias) {
    return bias ? NK_MAP(g, ADD, x, bias) : x;
}

NkShape nk_convolved_shape(NkGraph *g, NkOp op, const NkNode *x, const NkNode *filter,
                           const NkNode *bias, NkWindow *window) {
    check_filter(g, x, filter, bias, window);
    NkShape shape = op == NK_OP_conv ? windowed_shape(g, x, window, false) : x->shape;
    for (int axis = 0; axis < 2 && op != NK_OP_conv; axis++)
        shape.dims[NK_HEIGHT + axis] = nk_dim_plus(
            nk_dim_times(nk_dim_plus(shape.dims[NK_HEIGHT + axis], -1), window->stride[axis]),
            nk_reach(window, axis) - window->before[axis] - window->after[axis]);
    shape.dims[NK_CHANNELS] = nk_size(filter, 3);
    return shape;
}

static NkNode *convolution(NkGraph *g, NkOp op, NkNode *x, NkNode *filter, NkNode *bias,
                           NkWindow window) {
    NkShape shape = nk_convolved_shape(g, op, x, filter, bias, &window);
    if (!nk_fits_float(x))
        return plus_bias(g,
                         op == NK_OP_conv ? nk_wide_conv(g, x, filter, &window, nk_matmul)
                                          : nk_wide_conv_transpose(g, x, filter, &window, &shape),
                         bias);
    if (!bias) bias = nk_filled(g, NK_F32, &NK_SHAPE(nk_size(filter, 3)), 0);
    return nk_cast(g,
                   layer(g, op, NK_F32, &shape, (NkAttributes){window},
                         NK_NODES(nk_to_float(g, x), nk_to_float(g, filter), nk_to_float(g, bias))),
                   x->element);
}

/* Through a matrix product, because the conv kernels may use Winograd's transform, which rounds. */
NkNode *nk_exact_conv(NkGraph *g, NkNode *x, NkNode *filter, NkNode *bias, NkWindow window) {
    check_filter(g, x, filter, bias, &window);
    return plus_bias(g, nk_wide_conv(g, x, filter, &window, nk_exact_matmul), bias);
}

static NkWindow turned(NkWindow w) {
    return (NkWindow){{w.size[1], w.size[0]},
                      {w.stride[1], w.stride[0]},
                      {w.dilation[1], w.dilation[0]},
                      {w.before[1], w.before[0]},
                      {w.after[1], w.after[0]},
                      w.padding,
                      w.groups,
                      w.pooling,
                      w.planar};
}

NkNode *nk_conv(NkGraph *g, NkNode *x, NkNode *filter, NkNode *bias, NkWindow window) {
    // Kernels tile along the width, so an image of one column is better as one row.
    if (x->shape.rank == 4 && nk_dim_is(nk_size(x, NK_WIDTH), 1) &&
        !nk_dim_is(nk_size(x, NK_HEIGHT), 1)) {
        x = convolution(g, NK_OP_conv, nk_move_axis(g, x, 1, 2), nk_move_axis(g, filter, 0, 1),
                        bias, turned(window));
        return nk_move_axis(g, x, 1, 2);
    }
    return convolution(g, NK_OP_conv, x, filter, bias, window);
}

NkNode *nk_conv_transpose(NkGraph *g, NkNode *x, NkNode *filter, NkNode *bias, NkWindow window) {
    return convolution(g, NK_OP_conv_transpose, x, filter, bias, window);
}

NkShape nk_pooled_shape(NkGraph *g, const NkNode *x, NkWindow *window, bool round_up) {
    nk_require_rank(g, x, 4, "an image");
    check_window(g, window);
    return windowed_shape(g, x, window, round_up && !window->padding);
}

NkNode *nk_pool(NkGraph *g, NkNode *x, NkWindow window, bool round_up) {
    NkWindow given = window;
    NkShape shape = nk_pooled_shape(g, x, &window, round_up);
    if (x->element == NK_F64) return nk_wide_pool(g, x, &given, round_up);
    return nk_cast(
        g,
        layer(g, NK_OP_pool, NK_F32, &shape, (NkAttributes){window}, NK_NODES(nk_to_float(g, x))),
        x->element);
}

NkNode *nk_resize(NkGraph *g, NkNode *x, NkResize resize, NkDim height, NkDim width) {
    nk_require_rank(g, x, 4, "an image");
    NkShape shape = NK_SHAPE(nk_size(x, 0), height, width, nk_size(x, 3));
    NkNode *y = nk_fits_float(x)
                    ? layer(g, NK_OP_resize, NK_F32, &shape, (NkAttributes){.resize = resize},
                            NK_NODES(nk_to_float(g, x)))
                    : nk_wide_resize(g, x, &resize, &shape);
    return nk_round_to(g, y, x->element);
}

NkNode *nk_reduce(NkGraph *g, NkNode *x, NkLines lines) {
    bool position = lines.reduction >= NK_REDUCE_ARG_MAX;
    NkShape shape = x->shape;
    for (int i = 0; i < shape.rank; i++) {
        if (position && lines.axes >> i & 1)
            nk_require_at_least(g, shape.dims[i], nk_dim(1), "the size of a searched axis");
        if (lines.axes >> i & 1) shape.dims[i] = nk_dim(1);
    }
    if (nk_same_shape(&shape, &x->shape)) return position ? nk_filled(g, NK_I64, &shape, 0) : x;
    if (nk_is_half(x) && !position)
        return nk_cast(g, nk_reduce(g, nk_to_float(g, x), lines), x->element);
    NkNode *known = nk_symbolic_reduce(g, x, (NkReduction)lines.reduction, &shape);
    return known ? known
                 : layer(g, NK_OP_reduce, position ? NK_I64 : x->element, &shape,
                         (NkAttributes){.lines = lines}, &x, 1);
}

NkNode *nk_softmax(NkGraph *g, NkNode *x, NkLines lines) {
    if (x->element == NK_F64) return nk_wide_softmax(g, x, lines);
    return nk_cast(g,
                   layer(g, NK_OP_softmax, NK_F32, &x->shape, (NkAttributes){.lines = lines},
                         NK_NODES(nk_to_float(g, x))),
                   x->element);
}

NkNode *nk_normalize(NkGraph *g, NkNode *x, NkLines lines) {
    if (x->element == NK_F64) return nk_wide_normalize(g, x, lines);
    return nk_cast(g,
                   layer(g, NK_OP_normalize, NK_F32, &x->shape, (NkAttributes){.lines = lines},
                         NK_NODES(nk_to_float(g, x))),
                   x->element);
}

static NkNode *shaped_or_zeros(NkGraph *g, NkNode *x, NkShape shape, const char *what) {
    return x ? nk_shaped(g, x, shape, what) : nk_filled(g, NK_F32, &shape, 0);
}

NkNode *nk_recurrent(NkGraph *g, NkRecurrentInputs in, NkCell cell) {
    nk_require_rank(g, in.gates, 3, "the gates");
    nk_require_rank(g, in.weights, 2, "the recurrent weights");
    if (!nk_is_static(&in.weights->shape))
        NK_UNSUPPORTED(g, "the hidden size must be fixed; set it with --shape");
    NkDim steps = nk_size(in.gates, 0), batch = nk_size(in.gates, 1), size = nk_size(in.weights, 0);
    NkDim width = nk_dim_times(size, nk_gate_count(&cell));
    NkNode *lengths = in.lengths ? nk_cast(g, in.lengths, NK_I32)
                                 : nk_filled(g, NK_I32, &NK_SHAPE(batch), INT32_MAX);
    NkNode *inputs[] = {
        shaped_or_zeros(g, in.gates, NK_SHAPE(steps, batch, width), "the gates"),
        shaped_or_zeros(g, in.weights, NK_SHAPE(size, width), "the recurrent weights"),
        shaped_or_zeros(g, in.extra, NK_SHAPE(nk_dim_times(size, 3)), "the peepholes"),
        shaped_or_zeros(g, in.hidden, NK_SHAPE(batch, size), "the hidden state"),
        shaped_or_zeros(g, in.state, NK_SHAPE(batch, size), "the cell state"),
        shaped_or_zeros(g, lengths, NK_SHAPE(batch), "the sequence lengths")};
    for (int i = 0; i < NK_COUNT(inputs) - 1; i++) inputs[i] = nk_to_float(g, inputs[i]);
    NkShape shape = NK_SHAPE(nk_dim_plus(steps, 2), batch, size);
    return nk_cast(g,
                   layer(g, NK_OP_recurrent, NK_F32, &shape, (NkAttributes){.cell = cell}, inputs,
                         NK_COUNT(inputs)),
                   in.gates->element);
}
