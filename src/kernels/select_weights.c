/* Chooses the type that a product's panels have, when the model's weights are in half precision. */
#include "kernels/narrow.h"
#include "kernels/select.h"

static bool has_isa(const NkSelection *s, NkIsa isa) {
    return s->target->instruction_sets >> isa & 1 && !s->target->for_size;
}

bool nk_multiplies_pairs(const NkSelection *s, ptrdiff_t rows, ptrdiff_t run) {
    return nk_element(s->call, 2) == NK_BF16 &&
           (has_isa(s, NK_ISA_avx512) || has_isa(s, NK_ISA_neon)) && nk_suits_pairs(rows, run);
}

/* This only spares the widening of the weights, so many columns must share each rounded input. */
static bool multiplies_halves(const NkSelection *s, ptrdiff_t rows, ptrdiff_t run) {
    return nk_element(s->call, 2) == NK_F16 && has_isa(s, NK_ISA_neon) &&
           nk_suits_pairs(rows, run) && nk_inner(s->call, 2, 0).size >= 4 * NK_PANEL;
}

void nk_select_weights(NkSelection *s, ptrdiff_t rows, ptrdiff_t depth, ptrdiff_t run) {
    enum { LEAST_ROWS = 48, MOST_ROWS = 256 };
    NkElement given = nk_element(s->call, 2);
    if (given == NK_F16 || run % 2 == 0) s->plan.weights = given;
    if (!nk_multiplies_pairs(s, rows, run) && !multiplies_halves(s, rows, run)) return;
    // An odd number of cache lines, with room for a store that runs ahead.
    ptrdiff_t stride = nk_round_up(depth / 2 + NK_PANEL / 2, NK_PANEL) | NK_PANEL;
    ptrdiff_t most = nk_min(nk_max(s->target->cache_bytes / 16 / stride, LEAST_ROWS), MOST_ROWS);
    s->plan.rounded = (NkAxis){s->dynamic ? most : nk_min(rows, most), stride};
}

static float largest_bf16(const NkCall *call) {
    float largest = 0;
    NkAxis outputs = call->axes[2][3];
    for (ptrdiff_t i = 0; i < nk_count(call->axes[2], 3); i++) {
        const uint16_t *row = nk_at(call, 2, 3, i);
        for (ptrdiff_t j = 0; j < outputs.size; j++)
            largest = nk_larger_size(largest,
                                     nk_float_from_bits((uint32_t)row[j * outputs.stride] << 16));
    }
    return largest;
}

/* The inverse transform magnifies rounding errors, which bfloat16 has too few digits to bear. */
void nk_select_transformed_weights(NkSelection *s) {
    NkElement given = nk_element(s->call, 2);
    if (given == NK_F16 || (given == NK_BF16 && nk_suits_f16(largest_bf16(s->call))))
        s->plan.weights = NK_F16;
}
