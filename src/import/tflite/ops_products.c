/* Convolutions and matrix products, each in floating point or on integers. */
#include "import/tflite/operator.h"

#include <float.h>

typedef enum Kind { MATMUL, CONV, CONV_TRANSPOSE } Kind;

/* The weights are always input 1, here in the graph's layout. */
typedef struct Layer {
    Kind kind;
    int input;
    NkNode *x, *weights, *bias;
    NkWindow window;
    int activation;
    int bias_type;  /* TFLite's number, or zero */
    bool symmetric; /* how dynamic-range weights have their input rounded */
} Layer;

/* Rounds to 8 bits over the range that each slice has, and stays in floating point. */
static NkNode *rounded_to_bytes(NkGraph *g, NkNode *x, unsigned axes, bool symmetric) {
    NkNode *high = nk_reduce_axes(g, symmetric ? NK_MAP(g, ABS, x) : x, NK_REDUCE_MAX, axes);
    NkNode *low = symmetric ? NK_MAP(g, NEG, high)
                            : NK_WITH(g, MIN, nk_reduce_axes(g, x, NK_REDUCE_MIN, axes), 0);
    int steps = symmetric ? 254 : 255;
    NkNode *step = NK_WITH(g, DIV, NK_MAP(g, SUB, NK_WITH(g, MAX, high, 0), low), steps);
    step = NK_WITH(g, MAX, step, FLT_MIN);
    NkNode *top = NK_WITH(g, ADD, NK_MAP(g, ROUND, NK_MAP(g, DIV, low, step)), steps);
    return NK_MAP(g, MUL, NK_MAP(g, MIN, NK_MAP(g, ROUND, NK_MAP(g, DIV, x, step)), top), step);
}

static NkNode *real_layer(NkGraph *g, Layer l) {
    NkNode *weights = nk_cast(g, l.weights, l.x->element),
           *bias = l.bias ? nk_cast(g, nk_flatten(g, l.bias), l.x->element) : NULL;
    if (l.kind != MATMUL)
        return (l.kind == CONV ? nk_conv : nk_conv_transpose)(g, l.x, weights, bias, l.window);
    NkNode *y = nk_matmul(g, l.x, weights);
    return bias ? NK_MAP(g, ADD, y, nk_shaped(g, bias, NK_SHAPE(nk_size(y, -1)), "the bias")) : y;
}

/* Sums have the bias's type. Without one, int16 inputs get 64 bits unless the options say 32. */
static NkNode *integer_sums(NkGraph *g, const NkLiteOp *op, Layer l) {
    enum { INT32 = 2 };
    const NkLiteTensor *weights = nk_lite_source(op, 1);
    NkElement wide = l.x->element == NK_I16 && l.bias_type != INT32 ? NK_I64 : NK_I32;
    NkIntegerOperands in = {
        l.x, l.weights,
        l.bias ? nk_flatten(g, l.bias) : nk_filled(g, wide, &NK_SHAPE(nk_size(l.weights, -1)), 0),
        nk_like(g, l.x, nk_lite_source(op, l.input)->zero_point),
        nk_like(g, l.weights, weights->scales.count == 1 ? weights->zero_point : 0)};
    if (l.kind == MATMUL) return nk_integer_matmul(g, in);
    return (l.kind == CONV ? nk_integer_conv : nk_integer_conv_transpose)(g, in, l.window);
}

/* The two scales are multiplied in float32, except where a kernel goes channel by channel. */
static NkNode *integer_layer(NkGraph *g, const NkLiteOp *op, Layer l) {
    NkNode *sums = integer_sums(g, op, l);
    if (nk_lite_target(op, 0)->element == NK_I32 && sums->element == NK_I32) return sums;
    const NkLiteTensor *weights = op->sources[1];
    NkIntegerRange range = nk_lite_range(op, l.activation);
    int count = weights->scales.count;
    if (count != 1) nk_require_equal(g, nk_dim(count), nk_size(sums, -1), "the number of scales");
    bool by_channel = count > 1 || (l.kind != MATMUL && l.x->element != NK_U8);
    float input_scale = nk_lite_quantized(op, l.input)->scale;
    double *reals = NK_NEW(g->context, double, count);
    for (int i = 0; i < count; i++) {
        float scale = nk_flat_float_at(weights->scales, i);
        reals[i] = (by_channel ? (double)input_scale * scale : input_scale * scale) /
                   op->targets[0]->scale;
    }
    return nk_lite_requantize(g, sums, 0, reals, count, range);
}

static NkNode *layer(NkGraph *g, const NkLiteOp *op, Layer l) {
    if (!nk_is_real(l.x->element) && nk_element_bytes(l.x->element) <= 2)
        return integer_layer(g, op, l);
    if (nk_lite_is_quantized(nk_lite_source(op, 1)))
        l.x = rounded_to_bytes(g, l.x, l.kind == MATMUL ? 1u << (l.x->shape.rank - 1) : 0xE,
                               l.symmetric);
    return nk_lite_activate(g, real_layer(g, l), l.activation);
}

static NkNode *with_rank(const NkLiteOp *op, int index, int rank, const char *what) {
    nk_require_rank(op->g, nk_lite_in(op, index), rank, what);
    return op->inputs[index];
}

static NkNode *fully_connected(NkGraph *g, NkLiteOp *op) {
    enum { ACTIVATION, WEIGHTS_FORMAT, KEEP_AXES, ASYMMETRIC, BIAS_TYPE };
    NkNode *x = nk_lite_in(op, 0),
           *weights = nk_move_axis(g, with_rank(op, 1, 2, "the weights"), 0, 1);
    NkDim depth = nk_size(weights, 0);
    if (nk_lite_byte(op, WEIGHTS_FORMAT)) NK_UNSUPPORTED(g, "shuffled weights are not supported");
    bool is_vector = nk_lite_byte(op, KEEP_AXES) && x->shape.rank == 1;
    if (!nk_lite_byte(op, KEEP_AXES) || x->shape.rank < 2)
        x = NK_RESHAPE(g, x, nk_dim_div(nk_elements(&x->shape), depth), depth);
    NkNode *y = layer(g, op,
                      (Layer){MATMUL, 0, x, weights, nk_lite_optional(op, 2),
                              .activation = nk_lite_byte(op, ACTIVATION),
                              nk_lite_byte(op, BIAS_TYPE), !nk_lite_byte(op, ASYMMETRIC)});
    return is_vector ? nk_squeeze(g, y, 1) : y;
}

static NkNode *batch_matmul(NkGraph *g, NkLiteOp *op) {
    enum { ASYMMETRIC = 2 };
    NkNode *matrices[2];
    for (int i = 0; i < 2; i++)
        matrices[i] = nk_move_axis(g, nk_lite_in(op, i), -2, nk_lite_byte(op, i) ? -1 : -2);
    return layer(g, op,
                 (Layer){MATMUL, 0, .x = matrices[0], .weights = matrices[1],
                         .symmetric = !nk_lite_byte(op, ASYMMETRIC)});
}

/* From [outputs, H, W, C]. */
static NkNode *filter_of(const NkLiteOp *op) {
    return nk_move_axis(op->g, with_rank(op, 1, 4, "the filter"), 0, 3);
}

static bool has_equal_scales(const NkLiteTensor *t) {
    for (int i = 1; i < t->scales.count; i++)
        if (nk_flat_float_at(t->scales, i) != t->scale) return false;
    return true;
}

/* A depthwise filter is [1, H, W, outputs], and its options have one more field. */
static NkNode *conv(NkGraph *g, NkLiteOp *op) {
    enum { ACTIVATION = 3, DILATIONS, BIAS_TYPE = 6 };
    bool is_depthwise = op->variant;
    NkNode *x = with_rank(op, 0, 4, "the image"), *filter = filter_of(op);
    if (is_depthwise) filter = nk_move_axis(g, filter, 2, 3);
    NkWindow window = nk_lite_window(op, DILATIONS + is_depthwise);
    NkDim groups = nk_dim_div(nk_size(x, 3), nk_size(filter, 2));
    if (groups.sum && is_depthwise)
        groups = nk_dim_div(nk_size(filter, 3), nk_dim(nk_lite_int(op, 3)));
    window.groups =
        groups.sum ? 1 : (int32_t)nk_size_min(nk_size_max(groups.constant, 1), INT32_MAX);
    return layer(g, op,
                 (Layer){CONV, 0, x, filter, nk_lite_optional(op, 2), window,
                         nk_lite_byte(op, ACTIVATION + is_depthwise),
                         is_depthwise ? 0 : nk_lite_byte(op, BIAS_TYPE),
                         !is_depthwise && window.groups == 1 && has_equal_scales(op->sources[1])});
}

/* The crops that make a transposed convolution the gradient of one over `wanted` positions. */
static void find_crops(NkGraph *g, const NkWindow *window, int axis, NkDim size, NkDim wanted,
                       int32_t *before, int32_t *after) {
    NkDim start = window->padding ? nk_slide(g, window, axis, wanted, false).before : nk_dim(0);
    NkDim full = nk_dim_plus(nk_dim_times(nk_dim_plus(size, -1), window->stride[axis]),
                             (int64_t)(window->size[axis] - 1) * window->dilation[axis] + 1);
    NkDim end = nk_dim_sub(nk_dim_sub(full, start), wanted);
    if (start.sum || end.sum)
        NK_UNSUPPORTED(g, "the output's size must follow from the input's; fix that with --shape");
    *before = nk_bounded(g, start.constant, 0, "the padding");
    *after = nk_bounded(g, end.constant, -NK_MAX_COUNT, "the output's size");
}

static int32_t filter_size(NkGraph *g, const NkNode *filter, int axis) {
    if (nk_size(filter, axis).sum)
        NK_UNSUPPORTED(g, "a filter's shape must be fixed; set it with --shape");
    return nk_bounded(g, nk_size(filter, axis).constant, 1, "the filter");
}

/* `wanted` is a height and a width. */
static NkNode *transposed_layer(NkGraph *g, const NkLiteOp *op, Layer l, const NkDim *wanted) {
    for (int i = 0; i < 2; i++) {
        l.window.size[i] = filter_size(g, l.weights, i);
        find_crops(g, &l.window, i, nk_size(l.x, 1 + i), wanted[i], &l.window.before[i],
                   &l.window.after[i]);
    }
    l.window.padding = NK_PAD_EXPLICIT;
    return layer(g, op, l);
}

static NkNode *conv_transpose(NkGraph *g, NkLiteOp *op) {
    enum { ACTIVATION = 3, BIAS_TYPE };
    Layer l = {CONV_TRANSPOSE,
               2,
               with_rank(op, 2, 4, "the image"),
               filter_of(op),
               nk_lite_optional(op, 3),
               nk_lite_window(op, 0),
               nk_lite_byte(op, ACTIVATION),
               .bias_type = nk_lite_byte(op, BIAS_TYPE)};
    return transposed_layer(g, op, l, nk_lite_sizes(op, 0, 4).items + 1);
}

/* MediaPipe's. Its options are three int32: the padding, then the strides, width first. */
static NkNode *conv_transpose_with_bias(NkGraph *g, NkLiteOp *op) {
    enum { SAME = 1 };
    NkFlatTable options = {g->context, nk_lite_custom_options(op), 0};
    if (options.file.size < 12) NK_INVALID(g, "its options must hold the padding and two strides");
    Layer l = {CONV_TRANSPOSE,
               0,
               with_rank(op, 0, 4, "the image"),
               filter_of(op),
               nk_lite_in(op, 2),
               .window = {.dilation = {1, 1}, .groups = 1}};
    bool is_same = nk_flat_signed_at(options, 0, 4) == SAME;
    NkDim wanted[2];
    for (int i = 0; i < 2; i++) {
        int32_t stride = nk_bounded(g, nk_flat_signed_at(options, i ? 4 : 8, 4), 1, "stride");
        wanted[i] = nk_dim_plus(nk_dim_times(nk_size(l.x, 1 + i), l.window.stride[i] = stride),
                                is_same ? 0 : filter_size(g, l.weights, i) - stride);
    }
    l.window.padding = is_same ? NK_PAD_SAME_UPPER : NK_PAD_EXPLICIT;
    return transposed_layer(g, op, l, wanted);
}

/* The options have depth, width and height, in that order. */
static NkGeometry volume_geometry(NkGraph *g, const NkLiteOp *op, const NkNode *filter) {
    enum { STRIDES = 1, DILATIONS = 5 };
    static const int fields[] = {0, 2, 1};
    NkGeometry w = {3, .padding = nk_lite_byte(op, 0) ? NK_PAD_EXPLICIT : NK_PAD_SAME_UPPER,
                    .groups = 1};
    for (int i = 0; i < 3; i++) {
        w.size[i] = filter_size(g, filter, i);
        w.stride[i] = nk_bounded(g, nk_lite_int(op, STRIDES + fields[i]), 1, "stride");
        w.dilation[i] =
            nk_bounded(g, nk_flat_integer(op->options, DILATIONS + fields[i], 4, 1), 1, "dilation");
    }
    return w;
}

enum { VOLUME_ACTIVATION = 4 };

static NkNode *conv_3d(NkGraph *g, NkLiteOp *op) {
    NkNode *x = with_rank(op, 0, 5, "the volume"), *filter = with_rank(op, 1, 5, "the filter");
    NkGeometry w = volume_geometry(g, op, filter);
    x = nk_convolve_volume(g, nk_conv, x, filter, nk_lite_optional(op, 2), &w);
    return nk_lite_activate(g, x, nk_lite_byte(op, VOLUME_ACTIVATION));
}

static NkNode *conv_3d_transpose(NkGraph *g, NkLiteOp *op) {
    NkNode *x = with_rank(op, 2, 5, "the volume"),
           *filter = nk_move_axis(g, with_rank(op, 1, 5, "the filter"), 3, 4);
    NkGeometry w = volume_geometry(g, op, filter);
    const NkDim *wanted = nk_lite_sizes(op, 0, 5).items + 1;
    for (int i = 0; i < 3; i++) {
        NkWindow window = nk_window_over(&w, i, i);
        find_crops(g, &window, 0, nk_size(x, 1 + i), wanted[i], &w.before[i], &w.after[i]);
    }
    w.padding = NK_PAD_EXPLICIT;
    x = nk_convolve_volume_transposed(g, x, filter, nk_lite_optional(op, 3), w);
    return nk_lite_activate(g, x, nk_lite_byte(op, VOLUME_ACTIVATION));
}

const NkLiteOperator nk_lite_products[] = {
    {"BATCH_MATMUL", batch_matmul, 0, NK_LITE_REAL, batch_matmul},
    {"CONV_2D", conv, false, NK_LITE_REAL, conv},
    {"CONV_3D", conv_3d, .domain = NK_LITE_REAL},
    {"CONV_3D_TRANSPOSE", conv_3d_transpose, .domain = NK_LITE_REAL},
    {"DEPTHWISE_CONV_2D", conv, true, NK_LITE_REAL, conv},
    {"FULLY_CONNECTED", fully_connected, 0, NK_LITE_REAL, fully_connected},
    {"TRANSPOSE_CONV", conv_transpose, 0, NK_LITE_REAL, conv_transpose},
    {"custom Convolution2DTransposeBias", conv_transpose_with_bias, .domain = NK_LITE_REAL},
    {0},
};
