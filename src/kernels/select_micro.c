/* Plans the byte layers of microcontrollers. Costs are in instructions. */
#include "kernels/micro_shape.h"
#include "kernels/select.h"

static int32_t scaling_form(const NkScaling *scaling) {
    return scaling->method == NK_SCALE_FLOAT ? NK_MICRO_AS_FLOAT : 0;
}

#define CHOOSE_MICRO(s, id, flags, cost)                                                           \
    ((s)->plan.kernel = (id), (s)->plan.form = (flags), NK_SET_COST(s, cost))

void nk_select_micro_copy(NkSelection *s) { CHOOSE_MICRO(s, NK_KERNEL_micro_copy, 0, 3); }

void nk_select_micro_map(NkSelection *s) {
    CHOOSE_MICRO(s, NK_KERNEL_micro_map,
                 scaling_form(&s->call->layer->attributes.bytes.combination.scaling), 8);
}

void nk_select_micro_pool(NkSelection *s) {
    const NkByteLayer *layer = &s->call->layer->attributes.bytes;
    CHOOSE_MICRO(s, NK_KERNEL_micro_pool, scaling_form(&layer->scaling),
                 20 + 7 * (float)layer->window.size[0] * (float)layer->window.size[1]);
    if (s->call->layer->operand_count == 2)
        s->plan.worker_scratch = NK_MICRO_CHANNELS * sizeof(int32_t);
}

static int32_t ends_form(const NkCall *call) {
    const NkByteLayer *layer = &call->layer->attributes.bytes;
    const NkScaling *scaling = &layer->scaling;
    int32_t form = (nk_sign_flip(call, 1) ? NK_MICRO_SIGNED : NK_MICRO_UNSIGNED) |
                   scaling_form(scaling) | scaling_form(&layer->combination.scaling);
    if (nk_element(call, 0) == NK_I32) return form;
    if (call->axes[NK_BYTE_TABLE][0].size || call->layer->operand_count > NK_BYTE_OTHER)
        form |= NK_MICRO_FINISHES;
    if (scaling->method != NK_SCALE_FIXED || scaling->low || scaling->high != 255) return form;
    for (ptrdiff_t i = 0; i < call->axes[2][3].size;
         i++) // adding the zero to such a sum could wrap
        if (nk_byte_column(call, NK_ROW_SHIFT, i) == -1 &&
            nk_byte_column(call, NK_ROW_BIAS, i) > 1 << 30 &&
            nk_byte_column(call, NK_ROW_MULTIPLIER, i))
            return form;
    return form | (nk_narrows_plainly(scaling, nk_product_flip(call)) ? NK_MICRO_RECTIFIED
                                                                      : NK_MICRO_SATURATED);
}

static bool is_uniform(const NkCall *call) {
    for (ptrdiff_t i = 1; i < call->axes[2][3].size; i++)
        for (int row = NK_ROW_MULTIPLIER; row <= NK_ROW_SHIFT; row++)
            if (nk_byte_column(call, row, i) != nk_byte_column(call, row, 0)) return false;
    return true;
}

/* The block of sums comes first in scratch, and a pixel of padding at block[1]. */
static void lay_out_scratch(NkSelection *s, ptrdiff_t pixels, ptrdiff_t middle, ptrdiff_t padding) {
    const ptrdiff_t width = s->call->axes[0][NK_WIDTH].size;
    if (s->dynamic || width == 1) s->plan.form |= NK_MICRO_SINGLES;
    if (s->dynamic || (width > 1 && width % 3)) s->plan.form |= NK_MICRO_DOUBLES;
    if (s->dynamic || width >= 3) s->plan.form |= NK_MICRO_TRIPLES;
    s->plan.block[0] = (int32_t)(pixels * NK_MICRO_CHANNELS * (ptrdiff_t)sizeof(int32_t));
    s->plan.block[1] = s->plan.block[0] + (int32_t)middle;
    s->plan.factor = nk_has_padding(s) ? (int32_t)nk_whole_quads(padding) : 0;
    s->plan.worker_scratch = s->plan.block[1] + s->plan.factor;
}

static ptrdiff_t block_pixels(const NkSelection *s) {
    return s->dynamic ? NK_MICRO_PIXELS
                      : nk_min(nk_max(s->call->axes[0][NK_WIDTH].size, 1), NK_MICRO_PIXELS);
}

/* Room is for the largest pointers, so that the code also runs on a host. */
static ptrdiff_t plan_depthwise(NkSelection *s, bool packs) {
    const ptrdiff_t taps = nk_count(s->call->axes[2], 2), channels = s->call->axes[2][3].size;
    const bool wide = packs && (!s->target->for_size || s->plan.form & NK_MICRO_WEIGHT_ZEROS ||
                                s->target->core == NK_CORE_HELIUM);
    s->plan.kernel = NK_KERNEL_micro_depthwise, NK_SET_COST(s, 10 + 2.5f * (float)taps);
    s->plan.form = wide ? (s->plan.form & ~NK_MICRO_WEIGHT_ZEROS) | NK_MICRO_WIDE
                        : s->plan.form | NK_MICRO_ROWS;
    lay_out_scratch(s, block_pixels(s), block_pixels(s) * taps * 8, channels);
    return wide ? 2 * taps * nk_round_up(channels, nk_filter_width(s->target->core))
                : taps * channels;
}

static ptrdiff_t plan_product(NkSelection *s, bool packs) {
    const NkAxis *filter = s->call->axes[2];
    const ptrdiff_t depth = nk_count(filter, 3), quads = nk_whole_quads(depth),
                    pixels = block_pixels(s);
    const int32_t groups = s->call->layer->attributes.window.groups;
    const bool pairs = !NK_DEVICE && packs && s->target->core == NK_CORE_DSP &&
                       (groups == 1 || filter[3].size / groups % 2 == 0) &&
                       nk_suits_micro_pairs(s->call),
               whole = filter[2].size % 4 == 0 && s->channels_last;
    s->plan.kernel = NK_KERNEL_micro_conv, NK_SET_COST(s, 12 + 0.8f * (float)depth);
    s->plan.form |= pairs ? NK_MICRO_PAIRS : NK_MICRO_ROWS;
    if (whole && !s->dynamic && groups == 1 && depth == filter[2].size &&
        nk_count(s->call->axes[0] + NK_HEIGHT, 2) == 1 && !nk_has_padding(s) &&
        !(s->plan.form & NK_MICRO_WEIGHT_ZEROS)) {
        s->plan.form |= NK_MICRO_DIRECT | (packs && is_uniform(s->call) ? NK_MICRO_UNIFORM : 0);
        s->plan.worker_scratch = NK_MICRO_CHANNELS * sizeof(int32_t);
    } else {
        s->plan.form |= NK_MICRO_STAGED | (whole ? 0 : NK_MICRO_GATHERS);
        lay_out_scratch(
            s, pixels,
            pixels * (s->target->core == NK_CORE_HELIUM ? nk_round_up(depth, 16) : 2 * quads),
            filter[2].size);
        if (!whole) s->plan.worker_scratch += pixels * quads;
    }
    // Helium's tiles read on past the last output.
    const ptrdiff_t rows = s->target->core != NK_CORE_HELIUM ? filter[3].size
                           : s->plan.form & NK_MICRO_DIRECT  ? nk_whole_quads(filter[3].size)
                                                             : filter[3].size + 1;
    return pairs ? nk_round_up(rows, 2) * quads : rows * depth;
}

void nk_select_micro_conv(NkSelection *s) {
    const bool packs = !NK_DEVICE && s->constant_weights;
    s->plan.form = ends_form(s->call) | (nk_has_byte_zeros(s->call) ? NK_MICRO_WEIGHT_ZEROS : 0) |
                   (packs ? 0 : NK_MICRO_IN_PLACE) | (s->target->for_size ? 0 : NK_MICRO_UNROLLED);
    const ptrdiff_t bytes =
        (nk_is_byte_depthwise(s->call) ? plan_depthwise : plan_product)(s, packs);
    if (s->target->core == NK_CORE_HELIUM) NK_SET_COST(s, s->plan.cost / 2.5f);
    if (packs)
        s->packed_floats = nk_micro_places(s->plan.form, s->call->axes[2][3].size).weights +
                           nk_whole_quads(bytes) / 4;
}
