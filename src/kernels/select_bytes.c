/* Plans a convolution of bytes. */
#include "kernels/byte_shape.h"
#include "kernels/select.h"

enum { L1_BYTES = 16 << 10 };

static int kind_of(const NkCall *call) {
    if (!nk_is_byte(nk_element(call, 0)))
        return nk_element(call, 0) == NK_F32 ? NK_KIND_REALS : NK_KIND_SUMS;
    const NkScaling *scaling = &call->layer->attributes.bytes.scaling;
    const bool fixed = scaling->method == NK_SCALE_FIXED;
    bool plain = nk_narrows_plainly(scaling, nk_product_flip(call));
    for (ptrdiff_t i = 0; plain && i < call->axes[2][3].size; i++)
        plain = fixed ? nk_byte_column(call, NK_ROW_SHIFT, i) < 0
                      : fabsf(nk_float_from_bits(
                            (uint32_t)nk_byte_column(call, NK_ROW_MULTIPLIER, i))) < 1;
    return (fixed ? NK_KIND_FIXED : NK_KIND_FLOAT) + plain;
}

/* The quads under a block stay in L1. Narrow pixels stay whole, so that vectors run across them. */
static void select_depthwise(NkSelection *s) {
    enum { WHOLE_PIXEL = 192, PART = 64, MOST_PIXELS = 64, LEAST_PIXELS = 16 };
    const NkWindow *window = &s->call->layer->attributes.window;
    const NkAxis *out = s->call->axes[0];
    ptrdiff_t channels = s->call->axes[2][3].size, down = nk_quads_down(window);
    ptrdiff_t block = channels <= WHOLE_PIXEL && channels % PART ? channels : PART,
              column = 4 * block * down;
    ptrdiff_t pixels =
        nk_min(nk_max(L1_BYTES / column / window->stride[1] / 8 * 8, LEAST_PIXELS), MOST_PIXELS);
    if (!s->dynamic) pixels = nk_min(pixels, nk_max(out[NK_WIDTH].size, 1));
    ptrdiff_t line = column * nk_length(nk_window_input(s->call, 1, (NkSpan){0, pixels}));
    ptrdiff_t lines = s->by_rows ? 1 : nk_max(L1_BYTES / line, 1), quads;
    if (!s->dynamic)
        lines = nk_min(lines, nk_max(nk_div_up(out[NK_HEIGHT].size, nk_rows_per_quad(window)), 1));
    s->plan.kernel = NK_KERNEL_byte_depthwise, s->plan.factor = nk_weight_parts(s->call);
    s->plan.block[0] = (int32_t)block, s->plan.block[1] = (int32_t)pixels;
    s->plan.worker_scratch = lines * line + NK_QUADS_OVERRUN;
    quads = s->plan.factor * down * window->size[1];
    s->packed_floats = nk_depthwise_columns(channels) * (nk_packed_rows(s->plan.form) + quads);
    s->plan.cost = (float)(5 + quads) / 2 / (float)nk_target_lanes(s->target);
}

static bool may_need_staging(const NkSelection *s, const NkByteShape *shape) {
    return nk_has_padding(s) || s->ring_input || s->plan.form & NK_FORM_PLANAR || shape->taps > 1 ||
           shape->inputs % 4 || !nk_sign_flip(s->call, 1) != !(s->plan.form & NK_FORM_SIGNED);
}

/* Each block reads all the weights again, so blocks only fit L1 where those are small. */
static void plan_staging(NkSelection *s, const NkByteShape *shape, ptrdiff_t weights) {
    const NkAxis *out = s->call->axes[0];
    ptrdiff_t limit = s->target->cache_bytes / 4,
              budget = nk_min(nk_max(weights, L1_BYTES * 3 / 2), limit);
    ptrdiff_t pixels = nk_max(out[NK_WIDTH].size, 1) * (s->dynamic ? 8 : 1);
    while (pixels > 32 && nk_staged_bytes(s->call, shape->pixel, 1, pixels) > limit)
        pixels = nk_div_up(pixels, 2);
    ptrdiff_t several = nk_staged_bytes(
        s->call, shape->pixel, 2 * nk_reach(&s->call->layer->attributes.window, 0), pixels);
    ptrdiff_t rows =
        nk_staged_rows(s->call, shape->pixel, nk_max(budget, nk_min(several, limit)), pixels);
    if (!s->dynamic) rows = nk_even_block(nk_max(out[NK_HEIGHT].size, 1), rows);
    s->plan.block[1] = (int32_t)pixels;
    s->plan.worker_scratch = nk_staged_bytes(s->call, shape->pixel, s->by_rows ? 1 : rows, pixels);
}

/* Always, and not as a step of a chain. */
static bool is_one_pixel(const NkSelection *s) {
    return !s->dynamic && !s->ring_input && nk_count(s->call->axes[0], 3) == 1;
}

static void select_product(NkSelection *s) {
    enum { LEAST_ROWS = 48, MOST_ROWS = 1008 };
    const ptrdiff_t groups = s->call->layer->attributes.window.groups,
                    inputs = s->call->axes[2][2].size;
    if (!s->channels_last && groups == 1 && inputs > 1 && inputs <= 4)
        s->plan.form |= NK_FORM_PLANAR;
    if (nk_has_byte_zeros(s->call)) s->plan.form |= NK_FORM_ROW_SUMS;
    const NkByteShape shape = nk_byte_shape(s->call, s->plan.form);
    const ptrdiff_t columns = groups * shape.columns, weights = columns * shape.depth;
    const ptrdiff_t row = shape.pixel + columns * nk_element_bytes(nk_element(s->call, 0));
    s->plan.kernel = NK_KERNEL_byte_conv, s->plan.block[1] = INT32_MAX / 2;
    s->plan.block[0] = (int32_t)nk_min(
        nk_max(nk_max(weights, L1_BYTES) / nk_max(row, 1) / LEAST_ROWS, 1) * LEAST_ROWS, MOST_ROWS);
    s->packed_floats = columns * nk_packed_rows(s->plan.form) + weights / 4 +
                       (s->plan.form & NK_FORM_ROW_SUMS ? NK_PANEL * shape.depth / 4 : 0);
    double pixels = (double)nk_max(nk_count(s->call->axes[0], 3), 1);
    s->plan.cost =
        (float)((2 + (double)shape.depth / 4 * (0.5 + 2 / pixels)) / nk_target_lanes(s->target));
    if (may_need_staging(s, &shape)) plan_staging(s, &shape, weights);
    if (groups == 1 && shape.depth == inputs && nk_count(s->call->axes[2], 2) == 1 &&
        !nk_has_padding(s) && !(s->plan.form & (NK_FORM_ROW_SUMS | NK_FORM_PLANAR)))
        s->plan.form |=
            NK_FORM_DENSE |
            (is_one_pixel(s) && nk_target_lanes(s->target) == NK_PANEL ? NK_FORM_WIDE : 0);
}

/* Only x86 multiplies 16 bits at half the speed of 8. The weights grow eightfold, so the gain must
 * be large. Cycles are for a tile of 16 pixels, with 16 lanes. */
static bool suits_winograd(const NkSelection *s) {
    const NkWindow *w = &s->call->layer->attributes.window;
    const NkAxis *out = s->call->axes[0], *filter = s->call->axes[2];
    bool suits = w->groups == 1 && s->channels_last && !s->by_rows && !s->target->for_size &&
                 s->target->instruction_sets & (1u << NK_ISA_avx512 | 1u << NK_ISA_avx2);
    for (int axis = 0; axis < 2; axis++)
        suits &= w->size[axis] == 3 && w->stride[axis] == 1 && w->dilation[axis] == 1;
    const double inputs = (double)filter[2].size,
                 columns = (double)nk_round_up(filter[3].size, NK_WIDE_PANEL);
    const double tiles =
        (double)nk_div_up(out[NK_HEIGHT].size, 4) * (double)nk_div_up(out[NK_WIDTH].size, 4);
    const double cycles = tiles * (inputs * columns * 36 / 64 +
                                   5 * (double)nk_round_up(filter[2].size, 64) + 9 * columns) +
                          inputs * columns * 72 / 40;
    const double direct = (double)out[NK_HEIGHT].size * (double)out[NK_WIDTH].size * inputs *
                          (double)nk_round_up(filter[3].size, NK_PANEL) * 9 / 128;
    return suits && cycles * 1.35 < direct && !nk_has_byte_zeros(s->call) &&
           nk_largest_raw_sum(s->call) < 1 << 25;
}

static void select_winograd(NkSelection *s) {
    enum { TILES = 28 };
    const NkAxis *out = s->call->axes[0], *filter = s->call->axes[2];
    const ptrdiff_t depth = 2 * nk_round_up(filter[2].size, 4),
                    columns = nk_round_up(filter[3].size, NK_WIDE_PANEL);
    const ptrdiff_t across = nk_even_block(nk_div_up(out[NK_WIDTH].size, 4), TILES),
                    down = TILES / across;
    const ptrdiff_t products =
        36 * (down * across * NK_WIDE_PANEL + NK_PANEL) * (ptrdiff_t)sizeof(int32_t);
    s->plan.kernel = NK_KERNEL_byte_winograd;
    s->plan.block[0] = (int32_t)down, s->plan.block[1] = (int32_t)across;
    s->plan.worker_scratch =
        64 + 36 * nk_point_bytes(down * across, depth) +
        nk_max(products, nk_staged_bytes(s->call, filter[2].size, 4 * down, 4 * across));
    s->packed_floats = columns * (nk_packed_rows(s->plan.form) + 9 * depth);
    s->plan.cost = (4 + (float)depth / 3) / (float)nk_target_lanes(s->target);
}

void nk_select_vector_bytes(NkSelection *s) {
    const bool is_arm = s->target->instruction_sets & (1u << NK_ISA_neon | 1u << NK_ISA_neon32);
    s->plan.form = kind_of(s->call) | (is_arm ? NK_FORM_SIGNED : 0) |
                   (s->constant_zero ? 0 : NK_FORM_LATE_ZERO);
    (nk_is_byte_depthwise(s->call) ? select_depthwise
     : suits_winograd(s)           ? select_winograd
                                   : select_product)(s);
}
