/* A short transform is one product by a matrix. A longer one is factored (Cooley and Tukey), and
 * one whose length is prime or dynamic becomes a convolution of a length that can be (Bluestein).
 */
#include "graph/fourier.h"

enum { MAX_DIRECT = 128, MAX_PRIME = 512, DYNAMIC_RADIX = 32 };

/* exp(-2 pi i steps / n). The remainder keeps large angles exact. */
static NkComplex roots(NkGraph *g, NkNode *steps, NkDim n, NkElement element) {
    NkNode *turns = nk_cast(g, NK_WITH_DIM(g, REMAINDER, steps, n), NK_F64);
    NkNode *angle = NK_WITH(g, MUL, NK_WITH_DIM(g, DIV, turns, n), -NK_TURN);
    return (NkComplex){nk_cast(g, NK_MAP(g, COS, angle), element),
                       nk_cast(g, NK_MAP(g, SIN, angle), element)};
}

static NkComplex root_table(NkGraph *g, NkDim rows, NkDim columns, NkDim n, NkElement element) {
    return roots(g, NK_MAP(g, MUL, nk_ramp(g, NK_I64, rows, 0, 2), nk_iota(g, columns)), n,
                 element);
}

static NkNode *times(NkGraph *g, NkNode *a, NkNode *b) { return NK_MAP(g, MUL, a, b); }

static NkComplex product(NkGraph *g, NkMultiply multiply, NkComplex a, NkComplex b) {
    NkComplex y = {multiply(g, a.real, b.real), multiply(g, a.real, b.imaginary)};
    if (!a.imaginary) return y;
    return (NkComplex){NK_MAP(g, SUB, y.real, multiply(g, a.imaginary, b.imaginary)),
                       NK_MAP(g, ADD, y.imaginary, multiply(g, a.imaginary, b.real))};
}

/* Applies a builder function to both parts. */
#define EACH(g, function, x, ...)                                                                  \
    ((NkComplex){function(g, (x).real, __VA_ARGS__),                                               \
                 (x).imaginary ? function(g, (x).imaginary, __VA_ARGS__) : NULL})

static NkComplex swapped(NkComplex x) { return (NkComplex){x.imaginary, x.real}; }

/* The largest factor up to the square root, or 1. */
static int64_t factor_of(NkDim n) {
    if (n.sum)
        return nk_dim_equal(nk_dim_times(nk_dim_div(n, nk_dim(DYNAMIC_RADIX)), DYNAMIC_RADIX), n)
                   ? DYNAMIC_RADIX
                   : 1;
    int64_t factor = n.constant > MAX_DIRECT ? (int64_t)sqrt((double)n.constant) : 1;
    while (n.constant % factor) factor--;
    return factor;
}

static NkComplex by_convolution(NkGraph *g, NkComplex x, NkDim bins);

/* Of [rows, n]. */
static NkComplex transform(NkGraph *g, NkComplex x, NkDim bins) {
    NkDim rows = nk_size(x.real, 0), n = nk_size(x.real, 1), a = nk_dim(factor_of(n));
    NkElement element = x.real->element;
    if (a.constant == 1 && !n.sum && n.constant > MAX_PRIME) return by_convolution(g, x, bins);
    if (a.constant == 1) return product(g, nk_matmul, x, root_table(g, n, bins, n, element));
    NkDim b = nk_dim_div(n, a), kept = nk_dim_div_up(bins, a.constant);
    x = EACH(g, nk_split_axis, x, 1, a, b), x = EACH(g, nk_move_axis, x, 1, 2);
    x = transform(g, EACH(g, nk_merge_axes, x, 0, 2), a);
    x = product(g, times, EACH(g, nk_split_axis, x, 0, rows, b), root_table(g, b, a, n, element));
    x = EACH(g, nk_move_axis, x, 1, 2);
    x = transform(g, EACH(g, nk_merge_axes, x, 0, 2), kept);
    x = EACH(g, nk_split_axis, x, 0, rows, a), x = EACH(g, nk_move_axis, x, 1, 2);
    x = EACH(g, nk_merge_axes, x, 1, 2);
    return EACH(g, nk_slice, x, 1, nk_dim(0), bins, 1);
}

/* A length of at least `least` that factors well. */
static NkDim smooth_length(NkDim least) {
    int64_t unit = (int64_t)DYNAMIC_RADIX * DYNAMIC_RADIX;
    while (!least.sum && unit * DYNAMIC_RADIX < least.constant) unit *= 2;
    return nk_dim_times(nk_dim_div_up(least, unit), unit);
}

/* jk = (j^2 + k^2 - (k - j)^2) / 2, so the transform is a convolution between two chirps. */
static NkComplex by_convolution(NkGraph *g, NkComplex x, NkDim bins) {
    NkDim n = nk_size(x.real, 1), period = nk_dim_times(n, 2), length = smooth_length(period);
    NkElement element = x.real->element;
    NkNode *at = nk_ramp(g, NK_I64, length, 1, 2);
    at = NK_MAP(g, MIN, at, NK_MAP(g, SUB, nk_dim_scalar(g, NK_I64, length), at));
    NkComplex chirp = roots(g, times(g, at, at), period, element);
    NkComplex filter =
        transform(g, (NkComplex){chirp.real, NK_MAP(g, NEG, chirp.imaginary)}, length);
    filter = EACH(g, times, filter, NK_WITH_DIM(g, DIV, nk_scalar(g, element, 1), length));
    x = product(g, times, x, EACH(g, nk_slice, chirp, 1, nk_dim(0), n, 1));
    x = transform(g, EACH(g, nk_with_length, x, 1, length), length);
    x = swapped(transform(g, swapped(product(g, times, x, filter)), bins));
    return product(g, times, x, EACH(g, nk_slice, chirp, 1, nk_dim(0), bins, 1));
}

NkComplex nk_fourier(NkGraph *g, NkComplex x, NkDim bins) {
    NkShape shape = x.real->shape;
    NkDim n = shape.dims[shape.rank - 1];
    x = EACH(g, nk_merge_axes, x, 0, shape.rank - 1);
    x = n.sum && nk_dim_range(n).high > MAX_PRIME ? by_convolution(g, x, bins)
                                                  : transform(g, x, bins);
    shape.dims[shape.rank - 1] = bins;
    return EACH(g, nk_reshape, x, &shape);
}
