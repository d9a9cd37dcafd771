/* Fourier transforms, their windows, and mel filters. */
#include "graph/fourier.h"
#include "import/onnx/composite.h"

/* The last axis holds a real part, and perhaps an imaginary one. */
static NkComplex parts_of(NkGraph *g, NkNode *x) {
    bool is_complex = nk_dim_is(nk_size(x, -1), 2);
    if (!is_complex)
        nk_require_equal(g, nk_size(x, -1), nk_dim(1), "the last size of a real signal");
    return (NkComplex){nk_pick(g, x, -1, nk_dim(0)),
                       is_complex ? nk_pick(g, x, -1, nk_dim(1)) : NULL};
}

static NkDim unique_bins(NkDim n) { return nk_dim_plus(nk_dim_div(n, nk_dim(2)), 1); }

static NkNode *spectrum(NkGraph *g, NkComplex x, bool one_sided) {
    NkDim n = nk_size(x.real, -1);
    nk_require_at_least(g, n, nk_dim(1), "the length of a transform");
    if (one_sided && x.imaginary) NK_INVALID(g, "a one-sided transform needs a real signal");
    x = nk_fourier(g, x, one_sided ? unique_bins(n) : n);
    return nk_stack(g, NK_NODES(x.real, x.imaginary), -1);
}

/* The conjugate of the transform of the conjugate, over n. */
static NkNode *inverse_spectrum(NkGraph *g, NkComplex x, bool real_only) {
    NkDim n = nk_size(x.real, -1);
    if (x.imaginary) x.imaginary = NK_MAP(g, NEG, x.imaginary);
    x = nk_fourier(g, x, n);
    NkNode *parts[] = {NK_WITH_DIM(g, DIV, x.real, n),
                       NK_WITH_DIM(g, DIV, x.imaginary, nk_dim_times(n, -1))};
    return nk_stack(g, parts, real_only ? 1 : 2, -1);
}

/* In the real part of an inverse, a bin and its missing mirror image count the same. */
static NkNode *with_mirrors_counted(NkGraph *g, NkNode *x, NkDim n) {
    x = nk_with_length(g, x, -2, unique_bins(n));
    NkNode *bin = nk_ramp(g, NK_I64, unique_bins(n), 0, 2);
    NkNode *mirrored = NK_WITH_DIM(g, REMAINDER, NK_WITH(g, MUL, bin, 2), n);
    return NK_MAP(g, MUL, x, nk_where(g, mirrored, nk_like(g, x, 2), nk_like(g, x, 1)));
}

static int signal_axis(NkGraph *g, NkOnnxOp *op, int rank) {
    int axis = nk_optional(op, 2) ? nk_known_axis(op, 2, rank)
               : op->opset < 20   ? nk_axis_attribute(op, 1, rank)
                                  : nk_axis(g, -2, rank);
    if (axis == rank - 1) NK_INVALID(g, "the last axis holds the parts of each number");
    return axis;
}

/* A transform of a fixed length is much faster and more exact, so ask for one that is fed. */
static NkDim given_length(NkOnnxOp *op, int index) {
    if (nk_in(op, index)->op == NK_OP_input) nk_needs_value(op->g, nk_in(op, index), "the length");
    return nk_known_scalar(op, index);
}

static NkNode *dft(NkGraph *g, NkOnnxOp *op) {
    int axis = signal_axis(g, op, nk_in(op, 0)->shape.rank);
    bool inverse = nk_int(op, "inverse", 0), one_sided = nk_int(op, "onesided", 0);
    NkNode *x = nk_move_axis(g, nk_real_in(op, 0), axis, -2);
    NkDim n = nk_optional(op, 1)     ? given_length(op, 1)
              : inverse && one_sided ? nk_dim_times(nk_dim_plus(nk_size(x, -2), -1), 2)
                                     : nk_size(x, -2);
    nk_require_at_least(g, n, nk_dim(1), "the length of a transform");
    if (inverse && one_sided) x = with_mirrors_counted(g, x, n);
    NkComplex parts = parts_of(g, nk_with_length(g, x, -2, n));
    x = (inverse ? inverse_spectrum : spectrum)(g, parts, one_sided);
    return nk_narrowed(op, nk_move_axis(g, x, -2, axis));
}

static NkNode *stft(NkGraph *g, NkOnnxOp *op) {
    NkNode *x = nk_real_in(op, 0), *window = nk_optional(op, 2);
    if (x->shape.rank == 2) x = nk_unsqueeze(g, x, 2); // as PyTorch exports a real signal
    nk_require_rank(g, x, 3, "the signal");
    NkSlide frames = {.size = nk_optional(op, 3) ? given_length(op, 3)
                              : window           ? nk_elements(&window->shape)
                                                 : nk_size(x, 1),
                      .stride = nk_known_scalar(op, 1),
                      .dilation = 1};
    nk_require_at_least(g, frames.stride, nk_dim(1), "the step");
    nk_require_at_least(g, nk_size(x, 1), frames.size, "the length of the signal");
    frames.count =
        nk_dim_plus(nk_dim_div(nk_dim_sub(nk_size(x, 1), frames.size), frames.stride), 1);
    x = nk_unfold(g, x, 1, &frames, 1, 0);
    if (window)
        x = NK_MAP(g, MUL, x, nk_shaped(g, nk_wide_in(op, 2), NK_SHAPE(frames.size), "the window"));
    return nk_narrowed(
        op, spectrum(g, parts_of(g, nk_move_axis(g, x, 2, 3)), nk_int(op, "onesided", 1)));
}

static NkNode *as_requested(NkGraph *g, NkOnnxOp *op, NkNode *y) {
    return nk_cast(g, y, nk_onnx_element(g->context, nk_int(op, "output_datatype", NK_F32)));
}

/* a - b cos(t) + c cos(2t) */
static NkNode *cosine_window(NkGraph *g, NkOnnxOp *op, double a, double b, double c) {
    NkDim size = nk_known_scalar(op, 0), period = nk_dim_plus(size, -!nk_int(op, "periodic", 1));
    NkNode *angle =
        NK_WITH_DIM(g, DIV, NK_WITH(g, MUL, nk_ramp(g, NK_F64, size, 0, 1), NK_TURN), period);
    NkNode *y = NK_WITH(g, ADD, NK_WITH(g, MUL, NK_MAP(g, COS, angle), -b), a);
    if (c != 0)
        y = NK_MAP(g, ADD, y, NK_WITH(g, MUL, NK_MAP(g, COS, NK_WITH(g, MUL, angle, 2)), c));
    return as_requested(g, op, y);
}

static NkNode *hann(NkGraph *g, NkOnnxOp *op) { return cosine_window(g, op, 0.5, 0.5, 0); }
static NkNode *blackman(NkGraph *g, NkOnnxOp *op) { return cosine_window(g, op, 0.42, 0.5, 0.08); }
static NkNode *hamming(NkGraph *g, NkOnnxOp *op) {
    if (op->opset < 29) return cosine_window(g, op, 25.0 / 46, 21.0 / 46, 0);
    return cosine_window(g, op, nk_float(op, "alpha", 0.54f), nk_float(op, "beta", 0.46f), 0);
}

static NkNode *number_in(NkGraph *g, NkOnnxOp *op, int index) {
    return nk_cast(g, nk_as_scalar(g, nk_in(op, index)), NK_F64);
}

/* The bin of each of `count` points that are evenly spaced in mels, whose unit cancels out. */
static NkNode *mel_points(NkGraph *g, NkOnnxOp *op, NkDim count, NkDim length) {
    enum { SAMPLE_RATE = 2, LOWEST, HIGHEST, CORNER_HERTZ = 700 };
    NkNode *low = NK_MAP(g, LOG1P, NK_WITH(g, DIV, number_in(g, op, LOWEST), CORNER_HERTZ)),
           *high = NK_MAP(g, LOG1P, NK_WITH(g, DIV, number_in(g, op, HIGHEST), CORNER_HERTZ));
    NkNode *step = NK_WITH_DIM(g, DIV, NK_MAP(g, SUB, high, low), count);
    NkNode *mels = NK_MAP(g, ADD, NK_MAP(g, MUL, nk_ramp(g, NK_F64, count, 0, 1), step), low);
    NkNode *hertz = NK_WITH(g, MUL, NK_MAP(g, EXPM1, mels), CORNER_HERTZ);
    return NK_MAP(g, FLOOR,
                  NK_MAP(g, DIV, NK_WITH_DIM(g, MUL, hertz, nk_dim_plus(length, 1)),
                         number_in(g, op, SAMPLE_RATE)));
}

static NkNode *mel_weights(NkGraph *g, NkOnnxOp *op) {
    NkDim bands = nk_known_scalar(op, 0), length = nk_known_scalar(op, 1);
    NkNode *points = mel_points(g, op, nk_dim_plus(bands, 2), length);
    NkNode *peak = nk_slice(g, points, 0, nk_dim(1), bands, 1);
    NkNode *offset = NK_MAP(g, SUB, nk_ramp(g, NK_F64, unique_bins(length), 0, 2), peak);
    NkNode *foot =
        NK_MAP(g, SELECT, NK_WITH(g, LESS, offset, 0), nk_slice(g, points, 0, nk_dim(0), bands, 1),
               nk_slice(g, points, 0, nk_dim(2), bands, 1));
    NkNode *width = NK_WITH(g, MAX, NK_MAP(g, ABS, NK_MAP(g, SUB, foot, peak)), 1);
    return as_requested(g, op, nk_linear_weight(g, NK_MAP(g, DIV, offset, width)));
}

const NkOnnxOperator nk_onnx_signal[] = {
    {"BlackmanWindow", blackman, 0},
    {"DFT", dft, 0},
    {"HammingWindow", hamming, 0},
    {"HannWindow", hann, 0},
    {"MelWeightMatrix", mel_weights, 0},
    {"STFT", stft, 0},
    {0},
};
