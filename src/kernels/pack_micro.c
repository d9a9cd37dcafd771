/* Packs the weights of microcontrollers' byte convolutions. */
#include "kernels/micro_shape.h"
#include "kernels/select.h"

/* At position k of [height][width][input]. */
static int weight_at(const NkCall *call, ptrdiff_t output, ptrdiff_t k) {
    return ((const int8_t *)nk_at(call, 2, 3, k))[output * call->axes[2][3].stride];
}

/* A pair must fit int16, and the odd output's sum the 24 bits that are left for it. */
bool nk_suits_micro_pairs(const NkCall *call) {
    const ptrdiff_t depth = nk_count(call->axes[2], 3),
                    zero = *(const uint8_t *)call->data[NK_BYTE_ZERO];
    for (ptrdiff_t odd = 1; odd < call->axes[2][3].size; odd += 2) {
        int64_t above = 0, below = 0;
        for (ptrdiff_t k = 0; k < depth; k++) {
            const int weight = weight_at(call, odd, k);
            if (weight == INT8_MIN && weight_at(call, odd - 1, k) < 0) return false;
            *(weight < 0 ? &below : &above) += weight < 0 ? -weight : weight;
        }
        if (above * (255 - zero) + below * zero >= 1 << 23 ||
            below * (255 - zero) + above * zero >= 1 << 23)
            return false;
    }
    return true;
}

static void put_weight(const NkCall *call, NkCore core, void *weights, ptrdiff_t c, ptrdiff_t k,
                       int weight) {
    const NkPlan *plan = &call->layer->plan;
    const ptrdiff_t depth = nk_count(call->axes[2], 3);
    int16_t *wide = weights;
    if (plan->form & NK_MICRO_WIDE) {
        wide[nk_wide_place(nk_filter_width(core), c, k, depth)] =
            (int16_t)(weight - nk_byte_column(call, NK_ROW_WEIGHT_ZERO, c));
    } else if (plan->form & NK_MICRO_PAIRS) {
        wide += c / 2 * nk_whole_quads(depth) + nk_in_quad_order(k);
        *wide = (int16_t)(*wide + weight * (c % 2 ? 256 : 1));
    } else {
        ((int8_t *)weights)[plan->kernel == NK_KERNEL_micro_conv ? c * depth + k
                                                                 : k * call->axes[2][3].size + c] =
            (int8_t)weight;
    }
}

/* The level that the kernel counts its inputs from. */
static int origin_of(const NkCall *call, NkCore core) {
    if (call->layer->plan.form & NK_MICRO_WIDE) return nk_sign_flip(call, 1);
    return core == NK_CORE_HELIUM ? 128 : *(const uint8_t *)call->data[NK_BYTE_ZERO];
}

void nk_pack_micro(const NkCall *call, NkCore core, void *memory, size_t bytes) {
    const int32_t form = call->layer->plan.form;
    const ptrdiff_t outputs = call->axes[2][3].size, depth = nk_count(call->axes[2], 3);
    const NkMicroPlaces places = nk_micro_places(form, outputs);
    const uint32_t lift =
        (uint32_t)(origin_of(call, core) - *(const uint8_t *)call->data[NK_BYTE_ZERO]);
    int32_t *to = memset(memory, 0, bytes);
    for (ptrdiff_t c = 0; c < outputs; c++) {
        const int32_t zero = nk_byte_column(call, NK_ROW_WEIGHT_ZERO, c);
        const ptrdiff_t scale = form & NK_MICRO_UNIFORM ? 0 : c;
        uint32_t total = 0;
        for (ptrdiff_t k = 0; k < depth; k++) {
            const int weight = weight_at(call, c, k);
            put_weight(call, core, to + places.weights, c, k, weight),
                total += (uint32_t)(weight - zero);
        }
        to[c] = (int32_t)((uint32_t)nk_byte_column(call, NK_ROW_BIAS, c) + lift * total);
        to[outputs + scale] = nk_byte_column(call, NK_ROW_MULTIPLIER, c);
        ((int8_t *)(to + places.shifts))[scale] = (int8_t)nk_byte_column(call, NK_ROW_SHIFT, c);
        if (form & NK_MICRO_WEIGHT_ZEROS) to[places.zeros + c] = zero;
    }
}
