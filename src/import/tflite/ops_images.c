/* Pooling and resizing. */
#include "import/tflite/operator.h"

enum { POOL_WIDTH = 3, POOL_HEIGHT, POOL_ACTIVATION };

static NkWindow pool_window(const NkLiteOp *op) {
    NkWindow window = nk_lite_window(op, 0);
    for (int i = 0; i < 2; i++)
        window.size[i] = nk_bounded(op->g, nk_lite_int(op, POOL_HEIGHT - i), 1, "the filter");
    window.pooling = op->variant;
    return window;
}

static NkNode *pool(NkGraph *g, NkLiteOp *op) {
    NkNode *y = nk_pool(g, nk_lite_real_in(op, 0), pool_window(op), false);
    return nk_lite_activate(g, y, nk_lite_byte(op, POOL_ACTIVATION));
}

static NkNode *l2_pool(NkGraph *g, NkLiteOp *op) {
    NkNode *y = nk_pool(g, NK_WITH(g, POW, nk_lite_real_in(op, 0), 2), pool_window(op), false);
    return nk_lite_activate(g, NK_MAP(g, SQRT, y), nk_lite_byte(op, POOL_ACTIVATION));
}

static NkNode *integer_pool(NkGraph *g, NkLiteOp *op) {
    NkNode *y = nk_integer_pool(g, nk_lite_in(op, 0), pool_window(op));
    NkIntegerRange range = nk_lite_range(op, nk_lite_byte(op, POOL_ACTIVATION)),
                   full = nk_full_range(y->element, 0);
    return nk_clamp(g, y, range.low > full.low ? (double)range.low : -INFINITY,
                    range.high < full.high ? (double)range.high : INFINITY);
}

typedef struct Resizing {
    NkNode *x;
    NkDim sizes[2];
    int grid;
} Resizing;

/* The variant is the field of `align_corners`, and `half_pixel_centers` follows. */
static Resizing read_resizing(NkGraph *g, const NkLiteOp *op) {
    bool corners = nk_lite_byte(op, op->variant), centres = nk_lite_byte(op, op->variant + 1);
    const NkDim *sizes = nk_lite_sizes(op, 1, 2).items;
    nk_require_rank(g, nk_lite_in(op, 0), 4, "the image");
    if (corners && centres) NK_INVALID(g, "set 'align_corners' or 'half_pixel_centers', not both");
    return (Resizing){op->inputs[0],
                      {nk_as_size(g, sizes[0]), nk_as_size(g, sizes[1])},
                      corners   ? NK_GRID_ALIGN_CORNERS
                      : centres ? NK_GRID_HALF_PIXEL
                                : NK_GRID_ASYMMETRIC};
}

/* Each output spans `in` / `out` inputs. */
typedef struct Ratio {
    NkNode *in, *out;
} Ratio;

static Ratio ratio_of(NkGraph *g, const Resizing *r, int axis, NkElement element) {
    int64_t less = r->grid == NK_GRID_ALIGN_CORNERS;
    return (Ratio){
        nk_dim_scalar(g, element, nk_dim_plus(nk_size(r->x, 1 + axis), -less)),
        nk_dim_scalar(g, element, nk_dim_max(nk_dim_plus(r->sizes[axis], -less), nk_dim(1)))};
}

/* In float32, whose rounding decides some positions. */
static NkNode *real_positions(NkGraph *g, const Resizing *r, int axis) {
    Ratio ratio = ratio_of(g, r, axis, NK_F32);
    NkNode *x = nk_cast(g, nk_iota(g, r->sizes[axis]), NK_F32);
    return NK_MAP(g, MUL, NK_WITH(g, ADD, x, r->grid == NK_GRID_HALF_PIXEL ? 0.5 : 0),
                  NK_MAP(g, DIV, ratio.in, ratio.out));
}

static NkNode *inside(NkGraph *g, const Resizing *r, int axis, NkNode *positions) {
    positions = NK_WITH(g, MAX, nk_cast(g, positions, NK_I64), 0);
    return NK_WITH_DIM(g, MIN, positions, nk_dim_plus(nk_size(r->x, 1 + axis), -1));
}

static bool is_doubling(const Resizing *r, int axis) {
    for (int factor = 1; factor <= 32; factor *= 2)
        if (nk_dim_equal(nk_dim_times(nk_size(r->x, 1 + axis), factor), r->sizes[axis]))
            return true;
    return false;
}

/* Positions are exact for powers of two, so the resize kernel then finds the same ones. */
static NkNode *resize_nearest(NkGraph *g, NkLiteOp *op) {
    Resizing r = read_resizing(g, op);
    bool corners = r.grid == NK_GRID_ALIGN_CORNERS;
    if (r.x->element == NK_F32 && !corners && is_doubling(&r, 0) && is_doubling(&r, 1))
        return nk_resize(g, r.x,
                         (NkResize){.grid = NK_GRID_ASYMMETRIC, .rounding = NK_NEAREST_FLOOR},
                         r.sizes[0], r.sizes[1]);
    NkNode *y = r.x;
    for (int axis = 1; axis >= 0; axis--) {
        NkNode *positions = nk_map(g, corners ? NK_FN_ROUND_AWAY : NK_FN_FLOOR,
                                   NK_NODES(real_positions(g, &r, axis)));
        y = nk_gather(g, y, inside(g, &r, axis, positions), 1 + axis);
    }
    return y;
}

static NkNode *resize_bilinear(NkGraph *g, NkLiteOp *op) {
    Resizing r = read_resizing(g, op);
    return nk_resize(g, r.x, (NkResize){.method = NK_RESIZE_LINEAR, .grid = r.grid}, r.sizes[0],
                     r.sizes[1]);
}

enum { UNIT = 1024 };

/* In steps of 1 / UNIT. */
static NkNode *fixed_positions(NkGraph *g, const Resizing *r, int axis) {
    Ratio ratio = ratio_of(g, r, axis, NK_I64);
    NkNode *step = nk_divide_half_away(g, NK_WITH(g, MUL, ratio.in, UNIT), ratio.out);
    NkNode *x = NK_MAP(g, MUL, nk_iota(g, r->sizes[axis]), step);
    if (r->grid != NK_GRID_HALF_PIXEL) return x;
    return NK_MAP(g, ADD, x, NK_WITH(g, SUB, NK_WITH(g, DIV, step, 2), UNIT / 2.0));
}

/* The two inputs around each output, and their weights, which add up to `unit`. */
typedef struct Neighbours {
    NkNode *places[2], *weights[2];
} Neighbours;

static Neighbours neighbours(NkGraph *g, const Resizing *r, int axis, NkNode *positions,
                             double unit) {
    NkNode *whole = NK_MAP(g, FLOOR, NK_WITH(g, DIV, positions, unit));
    NkNode *next = NK_MAP(g, ADD, whole, NK_MAP(g, LESS, NK_WITH(g, MUL, whole, unit), positions));
    Neighbours n = {.places = {inside(g, r, axis, whole), inside(g, r, axis, next)}};
    NkNode *passed = NK_WITH(g, MUL, nk_cast(g, n.places[0], positions->element), unit);
    n.weights[1] = nk_along(g, NK_MAP(g, SUB, positions, passed), 1 + axis, 4);
    n.weights[0] = NK_MAP(g, SUB, nk_like(g, positions, unit), n.weights[1]);
    return n;
}

/* Signed images are blended in fixed point, and uint8 ones in float32, in this very order. */
static NkNode *integer_resize_bilinear(NkGraph *g, NkLiteOp *op) {
    Resizing r = read_resizing(g, op);
    bool in_reals = r.x->element == NK_U8;
    Neighbours n[2];
    for (int i = 0; i < 2; i++)
        n[i] = in_reals ? neighbours(g, &r, i,
                                     NK_WITH(g, SUB, real_positions(g, &r, i),
                                             r.grid == NK_GRID_HALF_PIXEL ? 0.5 : 0),
                                     1)
                        : neighbours(g, &r, i, fixed_positions(g, &r, i), UNIT);
    NkNode *sum = NULL;
    for (int corner = 0; corner < 4; corner++) {
        NkNode *x =
            nk_gather(g, nk_gather(g, r.x, n[1].places[corner / 2], 2), n[0].places[corner % 2], 1);
        x = NK_MAP(g, MUL, nk_cast(g, x, in_reals ? NK_F32 : NK_I64), n[0].weights[corner % 2]);
        x = NK_MAP(g, MUL, x, n[1].weights[corner / 2]);
        sum = sum ? NK_MAP(g, ADD, sum, x) : x;
    }
    sum = in_reals ? NK_WITH(g, ADD, sum, 0.5) : nk_shift_half_away(g, sum, nk_like(g, sum, 20));
    return nk_cast(g, sum, r.x->element);
}

const NkLiteOperator nk_lite_images[] = {
    {"AVERAGE_POOL_2D", pool, NK_POOL_MEAN, NK_LITE_REAL, integer_pool},
    {"L2_POOL_2D", l2_pool, NK_POOL_MEAN, .domain = NK_LITE_REAL},
    {"MAX_POOL_2D", pool, NK_POOL_MAX, NK_LITE_REAL, integer_pool},
    {"RESIZE_BILINEAR", resize_bilinear, 2, NK_LITE_STORED, integer_resize_bilinear},
    {"RESIZE_NEAREST_NEIGHBOR", resize_nearest, 0, .domain = NK_LITE_STORED},
    {0},
};
